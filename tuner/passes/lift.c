#include "tuner/passes/lift.h"

#include "tuner/passes/quant_parts.h"

/* Pad has a fill value and Concat further inputs, which are integers too. */
static bool moves_integers(const Graph *graph, const Node *node) {
    if (!quant_only_moves(node) || node_is(node, "Pad") || node_is(node, "Concat"))
        return false;
    const Node *quantise = graph_producer(graph, node->inputs[0], QUANTISE);
    const Tensor *scale = quantise ? graph_known(graph, quantise->inputs[1]) : NULL;
    return scale && tensor_count(scale) == 1;
}

static void lift(Graph *graph, NodeId id) {
    Node node = graph->nodes[id];
    NodeId model = graph->values[node.inputs[0]].producer;
    Node quantise = graph->nodes[model];
    ElementType type = graph->values[quantise.inputs[0]].tensor.type;
    ValueId real = quant_value_like(graph, node.inputs[0], type);
    ValueId inputs[] = {node.inputs[0], quantise.inputs[1], node_input(&quantise, 2)};
    quant_add_node(graph, node.name, DEQUANTISE, inputs, 3, real);
    graph_set_input(graph, id, 0, real);
    for (int slot = 0; slot < node.output_count; slot++) {
        ValueId integers = node.outputs[slot];
        if (integers == NO_VALUE)
            continue;
        ValueId moved = quant_value_like(graph, integers, type);
        graph_set_output(graph, id, slot, moved);
        quant_add_like(graph, model, moved, integers);
    }
}

bool pass_lift_integer_moves(Graph *graph, Error *error) {
    for (int i = 0; i < graph->order_count; i++)
        if (moves_integers(graph, &graph->nodes[graph->order[i]]))
            lift(graph, graph->order[i]);
    return graph_sort(graph, error);
}
