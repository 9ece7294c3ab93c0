#include "tuner/accuracy/output_parts_seams.h"

#include <stdlib.h>

#include "base/memory.h"

enum { MAX_VISITS = 512 }; /* bounds the walk, since Concats may share their inputs */

static Seams follow(const Graph *graph, ValueId value, int *visits);

static void add_seam(Seams *seams, const Tensor *tensor, int axis, int64_t position) {
    if (position <= 0 || position >= tensor->dims[axis])
        return;
    for (int i = 0; i < seams->count; i++)
        if (seams->items[i].axis == axis && seams->items[i].position == position)
            return;
    *ARRAY_PUSH(seams->items, seams->count) = (Seam){axis, position};
}

static Seams of_concat(const Graph *graph, const Node *node, const Tensor *result, int *visits) {
    Seams seams = {0};
    int axis = (int)node_integer(node, "axis", 0);
    axis += axis < 0 ? result->rank : 0;
    int64_t start = 0;
    for (int slot = 0; slot < node->input_count && slot < MAX_VISITS; slot++) {
        const Tensor *piece = &graph->values[node->inputs[slot]].tensor;
        if (!tensor_is_sized(piece) || piece->rank != result->rank)
            break;
        add_seam(&seams, result, axis, start);
        Seams inner = follow(graph, node->inputs[slot], visits);
        for (int i = 0; i < inner.count; i++) {
            Seam seam = inner.items[i];
            add_seam(&seams, result, seam.axis, seam.position + (seam.axis == axis ? start : 0));
        }
        free(inner.items);
        start += piece->dims[axis];
    }
    return seams;
}

/* A seam recurs in row-major order, and survives along an axis that has the same period. */
static void add_reshaped(Seams *seams, Seam seam, const Tensor *source, const Tensor *result) {
    int64_t period = tensor_span(source, seam.axis, source->rank);
    int64_t offset = seam.position * tensor_span(source, seam.axis + 1, source->rank);
    for (int axis = 0; axis < result->rank; axis++) {
        int64_t stride = tensor_span(result, axis + 1, result->rank);
        if (stride > 0 && tensor_span(result, axis, result->rank) == period && offset % stride == 0)
            add_seam(seams, result, axis, offset / stride);
    }
}

static void add_transposed(Seams *seams, Seam seam, const Node *node, const Tensor *result) {
    for (int axis = 0; axis < result->rank; axis++)
        if (node_integer_at(node, "perm", axis, result->rank - 1 - axis) == seam.axis)
            add_seam(seams, result, axis, seam.position);
}

static bool keeps_order(const Node *node) {
    static const char *const types[] = {"Cast",    "DequantizeLinear", "Flatten", "Identity",
                                        "Reshape", "QuantizeLinear",   "Squeeze", "Unsqueeze"};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (node_is(node, types[i]))
            return true;
    return false;
}

static Seams follow(const Graph *graph, ValueId value, int *visits) {
    const Tensor *result = &graph->values[value].tensor;
    Seams seams = {0};
    if (graph->values[value].producer == NO_NODE || !tensor_is_sized(result) ||
        ++*visits > MAX_VISITS)
        return seams;
    const Node *node = &graph->nodes[graph->values[value].producer];
    if (node_is(node, "Concat"))
        return of_concat(graph, node, result, visits);
    if (!node_is(node, "Transpose") && !keeps_order(node))
        return seams;
    Seams inner = follow(graph, node->inputs[0], visits);
    for (int i = 0; i < inner.count; i++) {
        if (node_is(node, "Transpose"))
            add_transposed(&seams, inner.items[i], node, result);
        else
            add_reshaped(&seams, inner.items[i], &graph->values[node->inputs[0]].tensor, result);
    }
    free(inner.items);
    return seams;
}

Seams seams_find(const Graph *graph, ValueId value) {
    int visits = 0;
    return follow(graph, value, &visits);
}
