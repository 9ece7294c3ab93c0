#include "tuner/precision/promote.h"

#include <math.h>

#include "base/memory.h"
#include "tuner/accuracy/pairing_parts.h"
#include "tuner/passes/passes.h"
#include "tuner/passes/quant_parts.h"

/* A quantiser is replaced if it spans this many times its values' range, or holds less than this
 * share of it. The new one leaves room for larger values than the samples have. */
static const double TOO_COARSE = 4, TOO_NARROW = 0.75, HEADROOM = 1.25;

/* The int8 graph's values keep their ids in the mixed one. */
typedef struct {
    const Pairing *pairing;
    const Accuracy *accuracy;
    Graph *graph;
    int *leaders;
    ValueId *copies;    /* of each of the float graph's values, or NO_VALUE */
    bool *needs_levels; /* for each node copied from the int8 graph: it is an int8 dense layer's */
    int kept_count;     /* of those nodes, which come first */
    Error *error;
} Promotion;

bool layer_is_dense(const Layer *layer) {
    return node_is_product(&(Node){.type = layer->type});
}

void promote_find_leaders(const Pairing *pairing, const bool *moved, int *leaders) {
    for (int index = 0; index < pairing->layer_count; index++) {
        const Layer *layer = &pairing->layers[index];
        int leader = moved[index] ? index : NO_LAYER;
        for (int i = 0; layer->keeps_scale && leader == NO_LAYER && i < layer->input_count; i++)
            if (layer->inputs[i].producer != NO_LAYER)
                leader = leaders[layer->inputs[i].producer];
        leaders[index] = leader;
    }
}

bool promote_rescale(const LayerValue *output, ValueRange range, Quantisation *quantisation) {
    double low = fmin(range.low, 0), high = fmax(range.high, 0), width = high - low;
    double least = (output->lowest - output->zero_point) * output->scale;
    double most = (output->highest - output->zero_point) * output->scale;
    float scale = (float)(width * HEADROOM / (LEVELS - 1));
    if (output->integers == NO_VALUE || !isnormal(scale) ||
        (most - least < TOO_COARSE * width &&
         fmin(most, high) - fmax(least, low) >= TOO_NARROW * width))
        return false;
    *quantisation = (Quantisation){scale, INT8_MIN + (int)lrint(-low / width * (LEVELS - 1))};
    return true;
}

static void copy_content(Value *to, const Value *from) {
    to->tensor = from->tensor;
    to->is_constant = from->is_constant;
    if (from->tensor.content)
        blob_retain(from->tensor.content);
}

/* Without its edges. */
static NodeId copy_node(Graph *graph, const Node *from) {
    NodeId id =
        graph_add_node(graph, from->name, from->type, from->input_count, from->output_count);
    Node *node = &graph->nodes[id];
    for (int i = 0; i < from->attribute_count; i++)
        *ARRAY_PUSH(node->attributes, node->attribute_count) = from->attributes[i];
    return id;
}

static void copy_int8_values(Graph *graph, const Graph *from) {
    for (const Value *value = from->values; value < from->values + from->value_count; value++) {
        ValueId id = graph_value(graph, value->name);
        copy_content(&graph->values[id], value);
        graph->values[id].is_input = value->is_input;
        graph->values[id].is_output = value->is_output;
    }
    for (int i = 0; i < from->input_count; i++)
        *ARRAY_PUSH(graph->inputs, graph->input_count) = from->inputs[i];
    for (int i = 0; i < from->output_count; i++)
        *ARRAY_PUSH(graph->outputs, graph->output_count) = from->outputs[i];
}

static void copy_int8_nodes(Promotion *job) {
    const Graph *from = &job->pairing->quantised;
    for (int i = 0; i < from->order_count; i++) {
        const Node *node = &from->nodes[from->order[i]];
        NodeId id = copy_node(job->graph, node);
        for (int slot = 0; slot < node->input_count; slot++)
            graph_set_input(job->graph, id, slot, node->inputs[slot]);
        for (int slot = 0; slot < node->output_count; slot++)
            graph_set_output(job->graph, id, slot, node->outputs[slot]);
        int layer = job->pairing->layer_of[from->order[i]];
        job->needs_levels[job->kept_count++] = layer != NO_LAYER &&
                                               job->leaders[layer] == NO_LAYER &&
                                               layer_is_dense(&job->pairing->layers[layer]);
    }
}

static ValueId copy_float_value(Promotion *job, ValueId id) {
    const Value *value = &job->pairing->reference.values[id];
    ValueId copy = graph_fresh_value(job->graph, value->name);
    copy_content(&job->graph->values[copy], value);
    return job->copies[id] = copy;
}

/* What VALUE was before it was quantised and dequantised. */
static ValueId unrounded(const Graph *graph, ValueId value) {
    const Node *dequantise = graph_producer(graph, value, DEQUANTISE);
    const Node *quantise =
        dequantise ? graph_producer(graph, dequantise->inputs[0], QUANTISE) : NULL;
    return quantise ? quantise->inputs[0] : value;
}

/* What LAYER reads in place of the float graph's value ID; NO_VALUE if nothing stands for it. */
static ValueId find_operand(Promotion *job, const Layer *layer, ValueId id) {
    if (job->copies[id] != NO_VALUE)
        return job->copies[id];
    if (job->pairing->reference.values[id].is_constant)
        return copy_float_value(job, id);
    for (const LayerValue *input = layer->inputs; input < layer->inputs + layer->input_count;
         input++)
        if (input->twin == id)
            return input->producer == NO_LAYER ? unrounded(job->graph, input->value) : input->value;
    return NO_VALUE;
}

static bool add_float_node(Promotion *job, const Layer *layer, const Node *node) {
    NodeId id = copy_node(job->graph, node);
    for (int slot = 0; slot < node->input_count; slot++) {
        if (node->inputs[slot] == NO_VALUE)
            continue;
        ValueId operand = find_operand(job, layer, node->inputs[slot]);
        if (operand == NO_VALUE)
            return fail_input(job->error,
                              "layer '%s' cannot move to float: nothing in the int8 model stands "
                              "for the float model's '%s'",
                              layer->name, job->pairing->reference.values[node->inputs[slot]].name);
        graph_set_input(job->graph, id, slot, operand);
    }
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] != NO_VALUE)
            graph_set_output(job->graph, id, slot, copy_float_value(job, node->outputs[slot]));
    return true;
}

/* REAL, quantised and dequantised; NO_VALUE for want of memory. */
static ValueId add_rounding(Promotion *job, ValueId real, Quantisation quantisation) {
    Graph *graph = job->graph;
    const char *name = graph->values[real].name;
    ValueId inputs[] = {real, quant_scalar(graph, ELEMENT_FLOAT, quantisation.scale, job->error),
                        quant_scalar(graph, ELEMENT_INT8, quantisation.zero_point, job->error)};
    if (inputs[1] == NO_VALUE || inputs[2] == NO_VALUE)
        return NO_VALUE;
    Tensor reals = graph->values[real].tensor, levels = reals;
    levels.type = ELEMENT_INT8;
    inputs[0] = graph_apply(graph, name, QUANTISE, inputs, COUNT_OF(inputs), levels);
    return graph_apply(graph, name, DEQUANTISE, inputs, COUNT_OF(inputs), reals);
}

/* Makes the readers of OLD read REAL, but those that need levels ROUNDED. A graph's output is
 * computed anew, under its name. */
static void redirect(Promotion *job, ValueId old, ValueId real, ValueId rounded) {
    Graph *graph = job->graph;
    for (int i = graph->values[old].use_count - 1; i >= 0; i--) {
        Use use = graph->values[old].uses[i];
        bool needs_levels = use.node < job->kept_count && job->needs_levels[use.node];
        if (!needs_levels || rounded != old)
            graph_set_input(graph, use.node, use.slot, needs_levels ? rounded : real);
    }
    if (!graph->values[old].is_output)
        return;
    if (rounded == old && graph->values[old].use_count > 0) {
        ValueId spare = quant_value_like(graph, old, graph->values[old].tensor.type);
        graph_set_output(graph, graph->values[old].producer, 0, spare);
        while (graph->values[old].use_count > 0)
            graph_set_input(graph, graph->values[old].uses[0].node, graph->values[old].uses[0].slot,
                            spare);
    }
    quant_add_node(graph, graph->values[old].name, "Identity", &real, 1, old);
}

/* Redirects the readers of all that the int8 graph makes of VALUE by quantising and dequantising.
 * RESCALED replaces their rounding, unless it is NO_VALUE. */
static void bypass_quantisers(Promotion *job, ValueId value, ValueId real, ValueId rescaled) {
    const Graph *from = &job->pairing->quantised;
    for (int i = 0; i < from->values[value].use_count; i++) {
        Use use = from->values[value].uses[i];
        const Node *node = &from->nodes[use.node];
        if (use.slot != 0 || !(node_is(node, QUANTISE) || node_is(node, DEQUANTISE)))
            continue;
        ValueId next = node->outputs[0];
        if (node_is(node, DEQUANTISE))
            redirect(job, next, real, rescaled == NO_VALUE ? next : rescaled);
        bypass_quantisers(job, next, real, rescaled);
    }
}

static bool connect_output(Promotion *job, int index, int slot) {
    const Layer *layer = &job->pairing->layers[index];
    const LayerValue *output = &layer->outputs[slot];
    ValueId real = output->twin == NO_VALUE ? NO_VALUE : job->copies[output->twin];
    if (real == NO_VALUE)
        return fail_input(job->error, "layer '%s' cannot move: the float model lacks its result",
                          layer->name);
    ValueId rescaled = NO_VALUE;
    Quantisation quantisation;
    if (job->accuracy &&
        promote_rescale(output, job->accuracy->layers[index].output_ranges[slot], &quantisation)) {
        rescaled = add_rounding(job, real, quantisation);
        if (rescaled == NO_VALUE)
            return false;
    }
    redirect(job, output->value, real, real);
    bypass_quantisers(job, output->value, real, rescaled);
    return true;
}

static bool move_layer(Promotion *job, int index) {
    const Layer *layer = &job->pairing->layers[index];
    for (int i = 0; i < layer->float_node_count; i++)
        if (!add_float_node(job, layer, &job->pairing->reference.nodes[layer->float_nodes[i]]))
            return false;
    for (int slot = 0; slot < layer->output_count; slot++)
        if (!connect_output(job, index, slot))
            return false;
    return true;
}

bool promote_layers(const Pairing *pairing, const bool *moved, const Accuracy *accuracy,
                    Graph *mixed, Error *error) {
    *mixed = (Graph){0};
    Arena arena = {0};
    Promotion job = {pairing, accuracy, mixed, .error = error};
    job.leaders = arena_alloc(&arena, (size_t)pairing->layer_count * sizeof(int));
    job.copies = arena_alloc(&arena, (size_t)pairing->reference.value_count * sizeof(ValueId));
    job.needs_levels = arena_alloc(&arena, (size_t)pairing->quantised.order_count * sizeof(bool));
    for (ValueId id = 0; id < pairing->reference.value_count; id++)
        job.copies[id] = NO_VALUE;
    promote_find_leaders(pairing, moved, job.leaders);
    copy_int8_values(mixed, &pairing->quantised);
    copy_int8_nodes(&job);
    mixed->weight_bytes = pairing->quantised.weight_bytes + pairing->reference.weight_bytes;
    bool ok = true;
    for (int index = 0; ok && index < pairing->layer_count; index++)
        ok = job.leaders[index] == NO_LAYER || move_layer(&job, index);
    arena_free(&arena);
    return ok && quant_tidy(mixed, error) && pass_infer(mixed, error) && graph_verify(mixed, error);
}
