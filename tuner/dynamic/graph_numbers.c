#include "tuner/dynamic/graph_numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tuner/graph/internal.h"

static void fix(Numbers *numbers, int64_t value) {
    numbers_pass(numbers, NUMBER_FIXED, value);
}

static bool is_whole(const Tensor *tensor) {
    for (int64_t i = 0; element_is_real(tensor->type) && i < tensor_count(tensor); i++) {
        double value = tensor_real(tensor, i);
        if (value != floor(value) || fabs(value) > INT32_MAX)
            return false;
    }
    return true;
}

/* A negative index or amount means something else, so signs are part of the structure. */
static void pass_content(Tensor *tensor, Numbers *numbers) {
    if (tensor_count(tensor) > SIZE_LIKE_MAX_ELEMENTS || tensor->symbolic || !is_whole(tensor)) {
        fix(numbers, (int64_t)blob_hash(tensor->content));
        return;
    }
    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        int64_t old = tensor_integer(tensor, i), new = numbers_pass(numbers, NUMBER_FREE, old);
        fix(numbers, new < 0);
        if (new == old)
            continue;
        Blob *shared = tensor->content;
        tensor->content = blob_small(shared->data, shared->size);
        blob_release(shared);
        tensor_set_integer(tensor, i, new);
    }
}

static void pass_value(Graph *graph, ValueId id, bool *seen, Numbers *numbers) {
    fix(numbers, id);
    if (id == NO_VALUE || seen[id])
        return;
    seen[id] = true;
    Tensor *tensor = &graph->values[id].tensor;
    fix(numbers, tensor->type);
    fix(numbers, tensor->rank);
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->dims[axis] = numbers_pass(numbers, tensor->content ? NUMBER_FIXED : NUMBER_EXTENT,
                                          tensor->dims[axis]);
    if (tensor->content)
        pass_content(tensor, numbers);
}

static void pass_attribute(Graph *graph, Attribute *attribute, Numbers *numbers) {
    size_t count = (size_t)attribute->count;
    fix(numbers, attribute->count);
    if (attribute->reals)
        numbers_fix_bytes(numbers, attribute->reals, count * sizeof(float));
    if (attribute->text)
        numbers_fix_bytes(numbers, attribute->text, strlen(attribute->text));
    for (size_t i = 0; attribute->integers && i < count; i++) {
        int64_t new = numbers_pass(numbers, NUMBER_FREE, attribute->integers[i]);
        if (new == attribute->integers[i])
            continue;
        int64_t *copy = arena_copy(&graph->arena, attribute->integers, count * sizeof *copy);
        copy[i] = new;
        attribute->integers = copy;
    }
}

/* COUNT copies of the first of ITEMS, which may be NULL. */
static const void *repeat_first(Graph *graph, const void *items, size_t size, int count) {
    char *copies = items ? arena_alloc(&graph->arena, size * (size_t)count) : NULL;
    for (int i = 0; copies && i < count; i++)
        memcpy(copies + (size_t)i * size, items, size);
    return copies;
}

/* Channels that follow the shape have no constants of their own. */
static void pass_dense(Graph *graph, Node *node, Numbers *numbers) {
    Dense dense = *node_dense(node);
    Op *op = &dense.op;
    int *sizes[] = {&op->batch, &op->in_h, &op->in_w, &op->in_c, &op->out_c};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        bool is_weights = op->const_b && (sizes[i] == &op->in_c || sizes[i] == &op->out_c);
        *sizes[i] = (int)numbers_pass(numbers, is_weights ? NUMBER_FIXED : NUMBER_FREE, *sizes[i]);
    }
    int rest[] = {op->kh,    op->kw,    op->groups, op->stride_h, op->stride_w,  op->pad_t,
                  op->pad_l, op->pad_b, op->pad_r,  op->const_b,  op->activation};
    numbers_fix_bytes(numbers, rest, sizeof rest);
    OpConstants *constants = &dense.constants;
    if (op->out_c != node_dense(node)->op.out_c) {
        constants->bias = repeat_first(graph, constants->bias, sizeof(float), op->out_c);
        constants->weight_scales =
            repeat_first(graph, constants->weight_scales, sizeof(float), op->out_c);
        constants->weight_zero_points =
            repeat_first(graph, constants->weight_zero_points, 1, op->out_c);
    }
    if (!op_equal(op, &node_dense(node)->op))
        node->payload = arena_copy(&graph->arena, &dense, sizeof dense);
}

static void pass_node(Graph *graph, Node *node, bool *seen, Numbers *numbers) {
    numbers_own(numbers, node->name);
    numbers_fix_bytes(numbers, node->type, strlen(node->type));
    int counts[] = {node->input_count, node->output_count, node->attribute_count};
    numbers_fix_bytes(numbers, counts, sizeof counts);
    for (int slot = 0; slot < node->input_count; slot++)
        pass_value(graph, node->inputs[slot], seen, numbers);
    for (int slot = 0; slot < node->output_count; slot++)
        pass_value(graph, node->outputs[slot], seen, numbers);
    for (int i = 0; i < node->attribute_count; i++)
        pass_attribute(graph, &node->attributes[i], numbers);
}

static void pass_graph(Graph *graph, Numbers *numbers, int *dense_numbers) {
    bool *seen = xcalloc((size_t)graph->value_count + 1, sizeof *seen);
    for (int i = 0; i < graph->order_count; i++) {
        Node *node = &graph->nodes[graph->order[i]];
        pass_node(graph, node, seen, numbers);
        if (dense_numbers)
            dense_numbers[graph->order[i]] = numbers->count;
        if (node_dense(node))
            pass_dense(graph, node, numbers);
    }
    for (int i = 0; i < graph->input_count + graph->output_count; i++) {
        ValueId id =
            i < graph->input_count ? graph->inputs[i] : graph->outputs[i - graph->input_count];
        numbers_own(numbers, graph->values[id].name);
        pass_value(graph, id, seen, numbers);
    }
    free(seen);
}

void graph_pass_numbers(Graph *graph, Numbers *numbers) {
    pass_graph(graph, numbers, NULL);
}

int *graph_find_dense_numbers(Graph *graph) {
    Numbers numbers = {0};
    int *dense_numbers = xcalloc((size_t)graph->node_count + 1, sizeof *dense_numbers);
    pass_graph(graph, &numbers, dense_numbers);
    numbers_free(&numbers);
    return dense_numbers;
}
