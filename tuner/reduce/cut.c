#include "tuner/reduce/cut.h"

#include <string.h>

#include "base/memory.h"
#include "tuner/graph/edit.h"
#include "tuner/passes/passes.h"

bool node_is_weight(const Graph *graph, const Node *node) {
    return node_is(node, "DequantizeLinear") && graph->values[node->inputs[0]].is_constant;
}

static ValueId copy_value(const Graph *graph, ValueId id, Graph *cut) {
    if (id == NO_VALUE)
        return NO_VALUE;
    const Value *from = &graph->values[id];
    ValueId known = graph_find_value(cut, from->name);
    if (known != NO_VALUE)
        return known;
    ValueId copy = graph_value(cut, from->name);
    cut->values[copy].tensor = from->tensor;
    cut->values[copy].is_constant = from->is_constant;
    blob_retain(from->tensor.content);
    return copy;
}

static void copy_node(const Graph *graph, const Node *node, Graph *cut) {
    NodeId id = graph_add_node(cut, node->name, node->type, node->input_count, node->output_count);
    for (int slot = 0; slot < node->input_count; slot++)
        graph_set_input(cut, id, slot, copy_value(graph, node->inputs[slot], cut));
    for (int slot = 0; slot < node->output_count; slot++)
        graph_set_output(cut, id, slot, copy_value(graph, node->outputs[slot], cut));
    for (int i = 0; i < node->attribute_count; i++)
        *ARRAY_PUSH(cut->nodes[id].attributes, cut->nodes[id].attribute_count) =
            node->attributes[i];
}

static bool is_kept(const Graph *graph, const bool *keep, NodeId id) {
    const Node *node = &graph->nodes[id];
    if (!keep || !node_is_weight(graph, node))
        return !keep || keep[id];
    const Value *weight = &graph->values[node->outputs[0]];
    for (int i = 0; i < weight->use_count; i++)
        if (keep[weight->uses[i].node])
            return true;
    return false;
}

static void add_input(Graph *cut, ValueId id) {
    cut->values[id].is_input = true;
    tensor_release(&cut->values[id].tensor);
    *ARRAY_PUSH(cut->inputs, cut->input_count) = id;
}

static void add_output(Graph *cut, ValueId id) {
    cut->values[id].is_output = true;
    *ARRAY_PUSH(cut->outputs, cut->output_count) = id;
}

static void open_edges(const Graph *graph, Graph *cut) {
    for (ValueId id = 0; id < cut->value_count; id++) {
        const Value *value = &cut->values[id];
        const Value *original = &graph->values[graph_find_value(graph, value->name)];
        if (value->producer == NO_NODE && !value->is_constant)
            add_input(cut, id);
        else if (value->producer != NO_NODE && !node_is_weight(cut, &cut->nodes[value->producer]) &&
                 (original->is_output || value->use_count < original->use_count))
            add_output(cut, id);
    }
}

bool graph_cut(const Graph *graph, const bool *keep, Graph *cut, Error *error) {
    *cut = (Graph){0};
    for (int i = 0; i < graph->order_count; i++)
        if (is_kept(graph, keep, graph->order[i]))
            copy_node(graph, &graph->nodes[graph->order[i]], cut);
    for (int i = 0; !keep && i < graph->input_count; i++)
        add_input(cut, copy_value(graph, graph->inputs[i], cut));
    for (int i = 0; !keep && i < graph->output_count; i++)
        add_output(cut, copy_value(graph, graph->outputs[i], cut));
    if (keep)
        open_edges(graph, cut);
    return (cut->output_count > 0 || fail_input(error, "the graph has no output")) &&
           graph_sort(cut, error) && graph_verify(cut, error);
}

bool tensor_crop(const Tensor *from, Tensor *part, Error *error) {
    if (tensor_count(part) == tensor_count(from)) {
        part->content = blob_retain(from->content);
        return true;
    }
    part->content = NULL;
    if (!tensor_allocate(part, error))
        return false;
    int64_t position[MAX_RANK];
    for (int64_t i = 0, count = tensor_count(part); i < count; i++) {
        tensor_position(part, i, position);
        tensor_copy_element(part, i, from, tensor_index(from, position));
    }
    return true;
}

/* Lists of int64 are sizes and axes, and a weight's later axes are its window. */
static bool resize_constant(Tensor *tensor, Resizing resizing, Error *error) {
    if (resizing.axis >= 0 || tensor->type == ELEMENT_INT64 || !tensor->content)
        return true;
    Tensor part = *tensor;
    for (int axis = 0; axis < part.rank && axis < 2; axis++)
        part.dims[axis] = part.dims[axis] == resizing.from ? resizing.to : part.dims[axis];
    if (!tensor_crop(tensor, &part, error))
        return false;
    tensor_release(tensor);
    *tensor = part;
    return true;
}

static bool resize_value(Value *value, Resizing resizing, Error *error) {
    Tensor *tensor = &value->tensor;
    if (value->is_constant)
        return resize_constant(tensor, resizing, error);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->dims[axis] == resizing.from && (resizing.axis < 0 || axis == resizing.axis))
            tensor->dims[axis] = resizing.to;
    if (!value->is_input) {
        tensor_release(tensor);
        tensor->rank = RANK_UNKNOWN;
    }
    return true;
}

bool graph_resize(const Graph *graph, Resizing resizing, Graph *resized, Error *error) {
    if (!graph_cut(graph, NULL, resized, error))
        return false;
    for (ValueId id = 0; id < resized->value_count; id++)
        if (!resize_value(&resized->values[id], resizing, error))
            return false;
    for (NodeId id = 0; resizing.axis < 0 && id < resized->node_count; id++)
        if (node_integer(&resized->nodes[id], "group", 0) == resizing.from)
            node_set_integer(resized, id, "group", resizing.to);
    if (!pass_infer(resized, error))
        return false;
    for (const Value *value = resized->values; value < resized->values + resized->value_count;
         value++)
        if (!value->is_constant &&
            (!tensor_is_sized(&value->tensor) || !tensor_count(&value->tensor)))
            return fail_input(error, "'%s' has no elements", value->name);
    return true;
}
