/* Groups the int8 graph's quantised nodes into layers, and finds the float nodes of each. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tuner/accuracy/pairing_parts.h"
#include "tuner/passes/quant_parts.h"

#define ACTIVATIONS "Relu Clip LeakyRelu PRelu Sigmoid HardSigmoid HardSwish Tanh Gelu Elu Mish"

/* The node that quantises the value, or NULL. */
static const Node *quantiser_of(const Graph *graph, ValueId id) {
    for (int i = 0; id != NO_VALUE && i < graph->values[id].use_count; i++) {
        const Node *node = &graph->nodes[graph->values[id].uses[i].node];
        if (node_is(node, QUANTISE) && node->inputs[0] == id)
            return node;
    }
    return NULL;
}

static bool reads_integers(const Graph *graph, const Node *node, bool constant) {
    for (int slot = 0; slot < node->input_count; slot++) {
        ValueId id = node->inputs[slot];
        if (id != NO_VALUE && graph_producer(graph, id, DEQUANTISE) &&
            value_varies(graph, id) != constant)
            return true;
    }
    return false;
}

/* Whether a quantiser follows, at once or after one activation. */
static bool ends_quantised(const Graph *graph, const Node *node) {
    for (int slot = 0; slot < node->output_count; slot++)
        if (quantiser_of(graph, node->outputs[slot]))
            return true;
    NodeId next =
        node->outputs[0] == NO_VALUE ? NO_NODE : quant_only_reader(graph, node->outputs[0]);
    return next != NO_NODE && node_is_among(&graph->nodes[next], "Relu Clip") &&
           quantiser_of(graph, graph->nodes[next].outputs[0]);
}

static bool starts_layer(const Graph *graph, const Node *node) {
    if (node_is_conversion(node) || node->output_count == 0)
        return false;
    return (node_is_product(node) && reads_integers(graph, node, true)) ||
           (reads_integers(graph, node, false) && ends_quantised(graph, node));
}

static void add_node(Pairing *pairing, Layer *layer, NodeId id) {
    *ARRAY_PUSH(layer->nodes, layer->node_count) = id;
    pairing->layer_of[id] = (int)(layer - pairing->layers);
}

/* As in SiLU and hard swish: PRODUCT multiplies the value by its GATE. */
static bool is_gated(const Graph *graph, NodeId gate, NodeId product) {
    if (!node_is_among(&graph->nodes[gate], "Sigmoid HardSigmoid") ||
        !node_is(&graph->nodes[product], "Mul"))
        return false;
    Readers readers = value_readers(graph, graph->nodes[gate].outputs[0]);
    return readers.count == 1 && !readers.escapes && readers.nodes[0] == product &&
           quantiser_of(graph, graph->nodes[product].outputs[0]);
}

static bool is_bias(const Graph *graph, const Node *node) {
    return node_is(node, "BatchNormalization") ||
           (node_is(node, "Add") &&
            value_varies(graph, node->inputs[0]) != value_varies(graph, node->inputs[1]));
}

/* Takes in what follows the layer's first node, up to an activation. */
static void grow_layer(Pairing *pairing, Layer *layer) {
    const Graph *graph = &pairing->quantised;
    const Node *last = &graph->nodes[layer->nodes[0]];
    bool is_product = node_is_product(last);
    while (last->output_count == 1 && last->outputs[0] != NO_VALUE) {
        Readers readers = value_readers(graph, last->outputs[0]);
        if (readers.escapes)
            return;
        for (int gate = 0; is_product && readers.count == 2 && gate < 2; gate++)
            if (is_gated(graph, readers.nodes[gate], readers.nodes[!gate])) {
                add_node(pairing, layer, readers.nodes[gate]);
                add_node(pairing, layer, readers.nodes[!gate]);
            }
        if (readers.count != 1)
            return;
        last = &graph->nodes[readers.nodes[0]];
        bool belongs = is_product ? is_bias(graph, last) || node_is_among(last, ACTIVATIONS)
                                  : node_is_among(last, "Relu Clip");
        if (!belongs || !ends_quantised(graph, last))
            return;
        add_node(pairing, layer, readers.nodes[0]);
        if (!is_bias(graph, last))
            return;
    }
}

/* CONVERSION, which may be NULL, quantises the value or has dequantised it. */
static bool describe_value(const Pairing *pairing, ValueId id, const Node *conversion,
                           LayerValue *value, Error *error) {
    const Graph *graph = &pairing->quantised;
    *value = (LayerValue){id, NO_VALUE, pairing->twins[id], .producer = NO_LAYER};
    if (!conversion)
        return true;
    value->integers =
        node_is(conversion, QUANTISE) ? conversion->outputs[0] : conversion->inputs[0];
    ElementType type = graph->values[value->integers].tensor.type;
    const Tensor *scale = graph_known(graph, conversion->inputs[1]);
    const Tensor *zero_point = graph_known(graph, node_input(conversion, 2));
    if (!scale || tensor_count(scale) != 1 || !(tensor_real(scale, 0) > 0) ||
        !isfinite(tensor_real(scale, 0)) ||
        (node_input(conversion, 2) != NO_VALUE && (!zero_point || tensor_count(zero_point) != 1)) ||
        (type != ELEMENT_INT8 && type != ELEMENT_UINT8))
        return fail_input(error,
                          "node '%s': an activation must have 8 bits, and one constant, "
                          "positive scale",
                          conversion->name);
    value->scale = tensor_real(scale, 0);
    value->zero_point = zero_point ? (int)tensor_integer(zero_point, 0) : 0;
    value->lowest = type == ELEMENT_INT8 ? INT8_MIN : 0;
    value->highest = value->lowest + UINT8_MAX;
    return true;
}

static int layer_that_gives(const Pairing *pairing, ValueId id) {
    NodeId producer = pairing->quantised.values[value_origin(&pairing->quantised, id)].producer;
    return producer == NO_NODE ? NO_LAYER : pairing->layer_of[producer];
}

static bool add_inputs(Pairing *pairing, Layer *layer, const Node *node, Error *error) {
    const Graph *graph = &pairing->quantised;
    for (int slot = 0; slot < node->input_count; slot++) {
        ValueId id = node->inputs[slot];
        bool is_new =
            value_varies(graph, id) && layer_that_gives(pairing, id) != layer - pairing->layers;
        for (int i = 0; i < layer->input_count; i++)
            is_new &= layer->inputs[i].value != id;
        if (!is_new)
            continue;
        LayerValue *input = ARRAY_PUSH(layer->inputs, layer->input_count);
        if (!describe_value(pairing, id, graph_producer(graph, id, DEQUANTISE), input, error))
            return false;
        input->producer = layer_that_gives(pairing, id);
    }
    return true;
}

static bool add_results(Pairing *pairing, Layer *layer, const Node *node, Error *error) {
    bool is_last = node == &pairing->quantised.nodes[layer->nodes[layer->node_count - 1]];
    for (int slot = 0; slot < node->output_count; slot++) {
        ValueId id = node->outputs[slot];
        const Node *quantiser = quantiser_of(&pairing->quantised, id);
        if (id == NO_VALUE || !element_is_real(pairing->quantised.values[id].tensor.type) ||
            (!is_last && (!quantiser || pairing->twins[id] == NO_VALUE)))
            continue;
        LayerValue *result = is_last ? ARRAY_PUSH(layer->outputs, layer->output_count)
                                     : ARRAY_PUSH(layer->inner, layer->inner_count);
        if (!describe_value(pairing, id, quantiser, result, error))
            return false;
    }
    return true;
}

static bool is_input_twin(const Layer *layer, ValueId id) {
    for (int i = 0; i < layer->input_count; i++)
        if (layer->inputs[i].twin == id)
            return true;
    return false;
}

/* The float nodes between the twins of the inputs and of the outputs. False if there is no such
 * set. */
static bool find_float_nodes(const Graph *graph, Layer *layer) {
    bool *needed = xcalloc((size_t)graph->value_count, sizeof *needed);
    bool *member = xcalloc((size_t)graph->node_count + 1, sizeof *member);
    bool closed = layer->output_count > 0;
    for (int i = 0; closed && i < layer->output_count; i++) {
        ValueId twin = layer->outputs[i].twin;
        closed = twin != NO_VALUE && !is_input_twin(layer, twin);
        if (closed)
            needed[twin] = true;
    }
    for (int i = graph->order_count - 1; closed && i >= 0; i--) {
        const Node *node = &graph->nodes[graph->order[i]];
        for (int slot = 0; slot < node->output_count; slot++)
            member[graph->order[i]] |=
                node->outputs[slot] != NO_VALUE && needed[node->outputs[slot]];
        for (int slot = 0; member[graph->order[i]] && slot < node->input_count; slot++)
            if (node->inputs[slot] != NO_VALUE && !is_input_twin(layer, node->inputs[slot]))
                needed[node->inputs[slot]] = true;
    }
    for (int i = 0; i < graph->input_count; i++)
        closed &= !needed[graph->inputs[i]];
    for (int i = 0; i < layer->input_count; i++)
        closed &= layer->inputs[i].twin != NO_VALUE;
    for (int i = 0; closed && i < graph->order_count; i++)
        if (member[graph->order[i]])
            *ARRAY_PUSH(layer->float_nodes, layer->float_node_count) = graph->order[i];
    free(needed);
    free(member);
    return closed;
}

static bool keeps_scale(const Graph *graph, const Layer *layer) {
    bool keeps = layer->node_count == 1 && quant_only_moves(&graph->nodes[layer->nodes[0]]);
    for (int i = 0; i < layer->input_count; i++)
        for (int j = 0; j < layer->output_count; j++)
            keeps &= layer->inputs[i].scale == layer->outputs[j].scale &&
                     layer->inputs[i].zero_point == layer->outputs[j].zero_point;
    return keeps;
}

static bool add_layer(Pairing *pairing, NodeId first, Error *error) {
    const Graph *graph = &pairing->quantised;
    Layer *layer = ARRAY_PUSH(pairing->layers, pairing->layer_count);
    *layer = (Layer){graph->nodes[first].name, graph->nodes[first].type};
    add_node(pairing, layer, first);
    grow_layer(pairing, layer);
    for (int i = 0; i < layer->node_count; i++) {
        const Node *node = &graph->nodes[layer->nodes[i]];
        if (!add_inputs(pairing, layer, node, error) || !add_results(pairing, layer, node, error))
            return false;
    }
    layer->keeps_scale = keeps_scale(graph, layer);
    return find_float_nodes(&pairing->reference, layer) ||
           fail_input(error,
                      "their layers differ: the float model has nothing like node '%s' (%s) at "
                      "that place",
                      layer->name, layer->type);
}

bool pairing_find_layers(Pairing *pairing, Error *error) {
    const Graph *graph = &pairing->quantised;
    pairing->layer_of = xcalloc((size_t)graph->node_count + 1, sizeof(int));
    for (NodeId id = 0; id < graph->node_count; id++)
        pairing->layer_of[id] = NO_LAYER;
    for (int i = 0; i < graph->order_count; i++) {
        NodeId id = graph->order[i];
        if (pairing->layer_of[id] == NO_LAYER && starts_layer(graph, &graph->nodes[id]) &&
            !add_layer(pairing, id, error))
            return false;
    }
    return true;
}
