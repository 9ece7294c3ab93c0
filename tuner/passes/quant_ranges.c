/* The warning about unlike ranges under one scale, which needs no samples. */
#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "tuner/passes/quant_parts.h"

enum { MAX_STEPS = 16, FEWEST_LEVELS = 8, MAX_NAMED = 8 };

/* The distance between a quantiser's levels; 0 unless it has 8 bits and one constant scale. */
static double step_of(const Graph *graph, const Node *node) {
    const Tensor *scale = &graph->values[node->inputs[1]].tensor;
    ValueId integers = node_is(node, QUANTISE) ? node->outputs[0] : node->inputs[0];
    return element_size(graph->values[integers].tensor.type) == 1 && tensor_is_constant(scale) &&
                   tensor_count(scale) == 1
               ? tensor_real(scale, 0)
               : 0;
}

/* A bound on the width of the range that VALUE covers. */
static double width_of(const Graph *graph, ValueId value) {
    double width = INFINITY;
    for (int step = 0; step < MAX_STEPS && graph->values[value].producer != NO_NODE; step++) {
        const Node *node = &graph->nodes[graph->values[value].producer];
        if (node_is(node, "Sigmoid") || node_is(node, "HardSigmoid") || node_is(node, "Softmax"))
            return fmin(width, 1);
        if (node_is(node, "Tanh"))
            return fmin(width, 2);
        if (node_is(node, QUANTISE) || node_is(node, DEQUANTISE)) {
            if (step_of(graph, node) > 0)
                width = fmin(width, step_of(graph, node) * (LEVELS - 1));
        } else if (!quant_only_moves(node) || (node_is(node, "Concat") && node->input_count > 1)) {
            break;
        }
        value = node->inputs[0];
    }
    return width;
}

/* The Concat whose result QUANTISER rounds, perhaps after some movement, or NO_NODE. */
static NodeId concat_before(const Graph *graph, const Node *quantiser) {
    const Node *node = quantiser;
    for (int step = 0; step < MAX_STEPS; step++) {
        NodeId producer = graph->values[node->inputs[0]].producer;
        if (producer == NO_NODE || !quant_only_moves(&graph->nodes[producer]))
            break;
        node = &graph->nodes[producer];
        if (node_is(node, "Concat"))
            return producer;
    }
    return NO_NODE;
}

/* The first input that STEP leaves only a few levels, or NO_VALUE. */
static ValueId starved_input(const Graph *graph, const Node *concat, double step) {
    for (int slot = 0; slot < concat->input_count; slot++)
        if (width_of(graph, concat->inputs[slot]) < FEWEST_LEVELS * step)
            return concat->inputs[slot];
    return NO_VALUE;
}

void pass_check_ranges(const Graph *graph) {
    bool *named = xcalloc((size_t)graph->node_count + 1, sizeof *named);
    Text first = {0}, others = {0};
    int count = 0;
    for (int i = 0; i < graph->order_count; i++) {
        const Node *node = &graph->nodes[graph->order[i]];
        NodeId id = node_is(node, QUANTISE) ? concat_before(graph, node) : NO_NODE;
        if (id == NO_NODE || named[id])
            continue;
        const Node *concat = &graph->nodes[id];
        ValueId input = starved_input(graph, concat, step_of(graph, node));
        if (input == NO_VALUE)
            continue;
        named[id] = true;
        if (++count == 1)
            text_printf(&first,
                        "node '%s' (Concat) puts very different ranges under one 8-bit scale: its "
                        "input '%s' spans %.3g, but one step is %.3g",
                        concat->name, graph->values[input].name, width_of(graph, input),
                        step_of(graph, node));
        else if (count <= MAX_NAMED)
            text_printf(&others, "%s'%s'", count == 2 ? ". The same holds for " : ", ",
                        concat->name);
    }
    if (count > MAX_NAMED)
        text_printf(&others, " and %d more", count - MAX_NAMED);
    if (count)
        log_warning("%s%s. Leave %s and what follows out of quantisation; 'nputune accuracy' "
                    "measures the harm",
                    text_string(&first), text_string(&others),
                    count > 1 ? "these nodes" : "this node");
    text_free(&first);
    text_free(&others);
    free(named);
}
