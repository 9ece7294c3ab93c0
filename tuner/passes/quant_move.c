/* Movement in int8: dequantisation sinks below it, and quantisation rises above a Concat. */
#include <math.h>

#include "tuner/passes/quant_parts.h"

static int data_count(const Node *node) {
    return node_is(node, "Concat") ? node->input_count : 1;
}

/* Whether all that NODE moves was dequantised in one way. */
static bool shares_quantisation(const Graph *graph, const Node *node, Quantisation *shared) {
    for (int slot = 0; slot < data_count(node); slot++) {
        Quantisation own;
        if (!quant_per_tensor(graph, graph_producer(graph, node->inputs[slot], DEQUANTISE), &own) ||
            (slot > 0 && (own.scale != shared->scale || own.zero_point != shared->zero_point)))
            return false;
        *shared = own;
    }
    return true;
}

/* Whether the value that PAD fills with is exactly one of the levels. */
static bool fill_level(const Graph *graph, const Node *pad, Quantisation quantisation, int *level) {
    *level = quantisation.zero_point;
    if (node_input(pad, 2) == NO_VALUE)
        return true;
    const Tensor *fill = &graph->values[pad->inputs[2]].tensor;
    if (!tensor_is_constant(fill) || tensor_count(fill) != 1)
        return false;
    float real = (float)tensor_real(fill, 0);
    *level = quant_round(real, quantisation);
    return (float)(*level - quantisation.zero_point) * quantisation.scale == real;
}

/* Returns the last DequantizeLinear that it adds. */
static NodeId sink_dequantise(Graph *graph, NodeId id) {
    Node node = graph->nodes[id];
    NodeId model = graph->values[node.inputs[0]].producer, added = NO_NODE;
    for (int slot = 0; slot < data_count(&node); slot++)
        graph_set_input(graph, id, slot,
                        graph_producer(graph, node.inputs[slot], DEQUANTISE)->inputs[0]);
    for (int slot = 0; slot < node.output_count; slot++) {
        ValueId real = node.outputs[slot];
        if (real == NO_VALUE)
            continue;
        ValueId integers = quant_value_like(graph, real, ELEMENT_INT8);
        tensor_release(&graph->values[real].tensor);
        graph_set_output(graph, id, slot, integers);
        added = quant_add_like(graph, model, integers, real);
    }
    return added;
}

/* Exporters transpose weights after dequantising them, and the scales' axis moves too. */
static void sink_per_axis(Graph *graph, NodeId id) {
    const Node *node = &graph->nodes[id];
    const Node *dequantise = graph_producer(graph, node->inputs[0], DEQUANTISE);
    if (!dequantise || node_integer(dequantise, "block_size", 0))
        return;
    const Tensor *weights = &graph->values[dequantise->inputs[0]].tensor;
    if (weights->type != ELEMENT_INT8 || !tensor_is_constant(weights) || weights->rank < 2)
        return;
    int rank = weights->rank;
    int64_t from = (node_integer(dequantise, "axis", 1) + rank) % rank;
    for (int axis = 0; axis < rank; axis++)
        if (node_integer_at(node, "perm", axis, rank - 1 - axis) == from) {
            node_set_integer(graph, sink_dequantise(graph, id), "axis", axis);
            return;
        }
}

/* The QuantizeLinear that alone reads the Concat's result, or NO_NODE. */
static NodeId concat_quantiser(const Graph *graph, const Node *concat, Quantisation *quantisation) {
    NodeId reader = quant_only_reader(graph, concat->outputs[0]);
    return reader != NO_NODE && node_is(&graph->nodes[reader], QUANTISE) &&
                   quant_per_tensor(graph, &graph->nodes[reader], quantisation)
               ? reader
               : NO_NODE;
}

static void raise_quantise(Graph *graph, NodeId id, NodeId quantiser) {
    Node concat = graph->nodes[id];
    for (int slot = 0; slot < concat.input_count; slot++) {
        ValueId integers = quant_value_like(graph, concat.inputs[slot], ELEMENT_INT8);
        quant_add_like(graph, quantiser, concat.inputs[slot], integers);
        graph_set_input(graph, id, slot, integers);
    }
    ValueId result = graph->nodes[quantiser].outputs[0];
    graph_remove_node(graph, quantiser);
    graph_set_output(graph, id, 0, result);
}

static bool move_node(Graph *graph, NodeId id, Error *error) {
    const Node *node = &graph->nodes[id];
    Quantisation quantisation = {0};
    NodeId quantiser =
        node_is(node, "Concat") ? concat_quantiser(graph, node, &quantisation) : NO_NODE;
    int level;
    if (quantiser != NO_NODE) {
        raise_quantise(graph, id, quantiser);
    } else if (!shares_quantisation(graph, node, &quantisation)) {
        if (node_is(node, "Transpose"))
            sink_per_axis(graph, id);
    } else if (!node_is(node, "Pad")) {
        sink_dequantise(graph, id);
    } else if (fill_level(graph, node, quantisation, &level)) {
        ValueId fill = quant_scalar(graph, ELEMENT_INT8, level, error);
        node_replace_input(graph, id, 2, fill);
        sink_dequantise(graph, id);
        return fill != NO_VALUE;
    }
    return true;
}

bool quant_move_integers(Graph *graph, Error *error) {
    for (int i = 0; i < graph->order_count; i++) {
        const Node *node = &graph->nodes[graph->order[i]];
        if (!node->removed && quant_only_moves(node) && !move_node(graph, graph->order[i], error))
            return false;
    }
    return true;
}
