#include "tuner/accuracy/causes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tuner/accuracy/magnitudes.h"
#include "tuner/accuracy/session.h"
#include "tuner/passes/quant_parts.h"

enum {
    HARMLESS_DB = 30,  /* a layer that leaves the outputs this clean is not examined */
    FEWEST_LEVELS = 8, /* a range that spans fewer steps is starved */
    WIDE_RATIO = 16,   /* between ranges that are very different */
    MAX_EXCLUDED = 8,  /* nodes that a remedy names */
    MAX_SUSPECTS = 16, /* layers whose channels are measured */
    MAX_SAMPLES = 8,   /* on which they are measured */
};
static const double heavy_clipping = 0.005; /* the share of values */

#define OR_TUNE ", or tune with --min-snr."

typedef struct {
    const Pairing *pairing;
    const Accuracy *accuracy;
    Causes *causes;
} Inquiry;

static void add_cause(Inquiry *inquiry, CauseKind kind, int layer, const char *evidence,
                      const char *remedy) {
    *ARRAY_PUSH(inquiry->causes->items, inquiry->causes->count) =
        (Cause){kind, layer, evidence, remedy};
}

static double width_of(ValueRange range) {
    return range.high - range.low;
}

/* The node that alone reads ID's result and only moves it, or NO_NODE. */
static NodeId next_mover(const Graph *graph, NodeId id) {
    NodeId reader = quant_only_reader(graph, graph->nodes[id].outputs[0]);
    return reader != NO_NODE && quant_only_moves(&graph->nodes[reader]) ? reader : NO_NODE;
}

/* The movers after the layer are named too, since they would put the same values under one scale
 * again. */
static const char *advise_exclusion(Inquiry *inquiry, const Layer *layer) {
    const Graph *graph = &inquiry->pairing->reference;
    Text names = {0};
    NodeId id = NO_NODE;
    for (int i = 0; i < layer->float_node_count; i++) {
        id = layer->float_nodes[i];
        text_printf(&names, "%s'%s'", i ? ", " : "", graph->nodes[id].name);
    }
    for (int i = 0; id != NO_NODE && i < MAX_EXCLUDED; i++) {
        id = next_mover(graph, id);
        if (id != NO_NODE)
            text_printf(&names, ", '%s'", graph->nodes[id].name);
    }
    const char *remedy =
        arena_printf(&inquiry->causes->arena, "Quantise again with nodes_to_exclude=[%s]" OR_TUNE,
                     text_string(&names));
    text_free(&names);
    return remedy;
}

static const char *float_name(const Inquiry *inquiry, const LayerValue *value) {
    return value->twin != NO_VALUE ? inquiry->pairing->reference.values[value->twin].name
                                   : inquiry->pairing->quantised.values[value->value].name;
}

static bool check_concat(Inquiry *inquiry, int index) {
    const Layer *layer = &inquiry->pairing->layers[index];
    const ValueRange *ranges = inquiry->accuracy->layers[index].input_ranges;
    if (strcmp(layer->type, "Concat") != 0 || layer->output_count != 1 ||
        layer->outputs[0].integers == NO_VALUE)
        return false;
    int narrow = -1, wide = 0;
    for (int i = 0; i < layer->input_count; i++) {
        double width = width_of(ranges[i]);
        if (width > 0 && (narrow < 0 || width < width_of(ranges[narrow])))
            narrow = i;
        if (width > width_of(ranges[wide]))
            wide = i;
    }
    double step = layer->outputs[0].scale;
    if (narrow < 0 || width_of(ranges[narrow]) >= FEWEST_LEVELS * step ||
        width_of(ranges[wide]) < WIDE_RATIO * width_of(ranges[narrow]))
        return false;
    add_cause(inquiry, CAUSE_UNLIKE_RANGES, index,
              arena_printf(&inquiry->causes->arena,
                           "'%s' runs from %.3g to %.3g and '%s' from %.3g to %.3g, but one step "
                           "is %.3g.",
                           float_name(inquiry, &layer->inputs[wide]), ranges[wide].low,
                           ranges[wide].high, float_name(inquiry, &layer->inputs[narrow]),
                           ranges[narrow].low, ranges[narrow].high, step),
              advise_exclusion(inquiry, layer));
    return true;
}

/* The axis of NODE's weights that has its output channels, or -1. */
static int channel_axis(const Node *node, const Tensor *weights) {
    if (weights->rank < 2)
        return -1;
    if (node_is(node, "Conv"))
        return 0;
    if (node_is(node, "ConvTranspose"))
        return 1;
    if (node_is(node, "Gemm"))
        return node_integer(node, "transB", 0) ? 0 : 1;
    return node_is(node, "MatMul") ? weights->rank - 1 : -1;
}

/* How far each channel of NODE's weights reaches from the zero point, in steps. False unless they
 * have one scale. */
static bool weigh_channels(const Graph *graph, const Node *node, Magnitudes *steps) {
    ValueId real = node_input(node, 1);
    const Node *source = real == NO_VALUE ? NULL : graph_producer(graph, real, DEQUANTISE);
    if (!source)
        return false;
    const Tensor *weights = graph_known(graph, source->inputs[0]);
    const Tensor *scale = graph_known(graph, source->inputs[1]);
    const Tensor *zero = graph_known(graph, node_input(source, 2));
    if (!weights || !scale || tensor_count(scale) != 1 || channel_axis(node, weights) < 0)
        return false;
    *steps = magnitudes_new(weights, channel_axis(node, weights));
    magnitudes_add(steps, weights, zero && tensor_count(zero) == 1 ? tensor_real(zero, 0) : 0);
    return true;
}

static void check_weights(Inquiry *inquiry, int index) {
    const Graph *graph = &inquiry->pairing->quantised;
    const Layer *layer = &inquiry->pairing->layers[index];
    Magnitudes steps = {0};
    if (!weigh_channels(graph, &graph->nodes[layer->nodes[0]], &steps))
        return;
    double widest = magnitudes_peak(&steps, 0, steps.length);
    int64_t starved = 0;
    for (int64_t at = 0; at < steps.length; at++)
        starved += WIDE_RATIO * magnitudes_peak(&steps, at, at + 1) < widest;
    if (starved > 0 && 4 * starved >= steps.length)
        add_cause(inquiry, CAUSE_PER_TENSOR_WEIGHTS, index,
                  arena_printf(&inquiry->causes->arena,
                               "The largest weight is %.0f steps, but in %" PRId64 " of %" PRId64
                               " channels none reaches %.0f.",
                               widest, starved, steps.length, ceil(widest / WIDE_RATIO)),
                  "Quantise again with per_channel=True" OR_TUNE);
    magnitudes_free(&steps);
}

static ValueRange range_held(const LayerValue *value) {
    return (ValueRange){(value->lowest - value->zero_point) * value->scale,
                        (value->highest - value->zero_point) * value->scale};
}

/* A value that goes past its quantiser's range by EXCESS times that range's width. */
typedef struct {
    const LayerValue *value;
    ValueRange seen;
    double excess;
} Overrun;

static void keep_worse_overrun(const LayerValue *value, ValueRange seen, Overrun *worst) {
    if (value->integers == NO_VALUE)
        return;
    ValueRange held = range_held(value);
    double excess = fmax(seen.high - held.high, held.low - seen.low) / width_of(held);
    if (excess > worst->excess)
        *worst = (Overrun){value, seen, excess};
}

static void check_clipping(Inquiry *inquiry, int index) {
    const Layer *layer = &inquiry->pairing->layers[index];
    const LayerAccuracy *figures = &inquiry->accuracy->layers[index];
    Overrun worst = {.excess = 0.1};
    for (int i = 0; i < layer->output_count; i++)
        keep_worse_overrun(&layer->outputs[i], figures->output_ranges[i], &worst);
    for (int i = 0; i < layer->input_count; i++)
        if (layer->inputs[i].producer == NO_LAYER)
            keep_worse_overrun(&layer->inputs[i], figures->input_ranges[i], &worst);
    if (figures->alone.saturated < heavy_clipping || !worst.value)
        return;
    ValueRange held = range_held(worst.value);
    add_cause(inquiry, CAUSE_CLIPPING, index,
              arena_printf(&inquiry->causes->arena,
                           "%.1f%% of the values are clipped: '%s' runs from %.3g to %.3g, but its "
                           "scale holds %.3g to %.3g.",
                           100 * figures->alone.saturated, float_name(inquiry, worst.value),
                           worst.seen.low, worst.seen.high, held.low, held.high),
              "Calibrate again on inputs like these, with "
              "calibrate_method=CalibrationMethod.MinMax" OR_TUNE);
}

/* One axis of a layer's first output, in the float model. */
typedef struct {
    int layer, tap;
    Magnitudes magnitudes;
} Suspect;

typedef struct {
    Suspect items[2 * MAX_SUSPECTS];
    ValueId taps[MAX_SUSPECTS];
    int count, tap_count;
} Suspects;

/* Channels come second or last. */
static void add_suspect(const Pairing *pairing, int index, Suspects *suspects) {
    const Layer *layer = &pairing->layers[index];
    if (suspects->tap_count == MAX_SUSPECTS || layer->output_count == 0 ||
        layer->outputs[0].integers == NO_VALUE || layer->outputs[0].twin == NO_VALUE)
        return;
    const Tensor *tensor = &pairing->reference.values[layer->outputs[0].twin].tensor;
    if (!tensor_is_sized(tensor) || tensor->rank < 2)
        return;
    int tap = suspects->tap_count++;
    suspects->taps[tap] = layer->outputs[0].twin;
    suspects->items[suspects->count++] = (Suspect){index, tap, magnitudes_new(tensor, 1)};
    if (tensor->rank > 2)
        suspects->items[suspects->count++] =
            (Suspect){index, tap, magnitudes_new(tensor, tensor->rank - 1)};
}

static bool measure_suspects(const Graph *graph, const Samples *samples, Device *host,
                             Suspects *suspects, Error *error) {
    Session session = {0};
    int result_count = graph->output_count + suspects->tap_count;
    bool ok = session_open(&session, graph, suspects->taps, suspects->tap_count, host, NULL, error);
    for (int sample = 0; ok && sample < samples->count && sample < MAX_SAMPLES; sample++) {
        Tensor *inputs = tensors_new(samples->input_count), *results = tensors_new(result_count);
        ok = samples_read(samples, sample, inputs, error) &&
             session_run(&session, inputs, results, error);
        for (int i = 0; ok && i < suspects->count; i++)
            magnitudes_add(&suspects->items[i].magnitudes,
                           &results[graph->output_count + suspects->items[i].tap], 0);
        tensors_free(inputs, samples->input_count);
        tensors_free(results, result_count);
    }
    session_close(&session);
    return ok;
}

/* Blames channels of two kinds whose smaller is starved, or a starved majority beside a wide one.
 */
static bool check_channels(Inquiry *inquiry, const Suspect *suspect) {
    const Magnitudes *magnitudes = &suspect->magnitudes;
    const Layer *layer = &inquiry->pairing->layers[suspect->layer];
    double step = layer->outputs[0].scale,
           widest = magnitudes_peak(magnitudes, 0, magnitudes->length);
    MagnitudeGap gap = magnitudes_gap(magnitudes);
    bool two_kinds = gap.ratio > 0 && gap.small < FEWEST_LEVELS * step;
    double limit = two_kinds ? gap.small : fmin(FEWEST_LEVELS * step / 2, widest / WIDE_RATIO);
    int64_t starved = 0;
    for (int64_t at = 0; at < magnitudes->length; at++) {
        double peak = magnitudes_peak(magnitudes, at, at + 1);
        starved += peak > 0 && peak <= limit;
    }
    if (!two_kinds && !(magnitudes_are_telling(magnitudes) && 2 * starved > magnitudes->length))
        return false;
    add_cause(inquiry, CAUSE_UNLIKE_CHANNELS, suspect->layer,
              arena_printf(&inquiry->causes->arena,
                           "'%s' reaches %.3g, but %" PRId64 " of its %" PRId64
                           " channels on axis %d stay within %.3g, and one step is %.3g.",
                           float_name(inquiry, &layer->outputs[0]), widest, starved,
                           magnitudes->length, magnitudes->axis, limit, step),
              advise_exclusion(inquiry, layer));
    return true;
}

/* Stable, so that one layer's causes keep their order. */
static void sort_by_harm(Causes *causes, const Accuracy *accuracy) {
    Cause *sorted = NULL;
    int count = 0;
    for (int rank = 0; rank < accuracy->layer_count; rank++)
        for (int i = 0; i < causes->count; i++)
            if (causes->items[i].layer == accuracy->ranking[rank])
                *ARRAY_PUSH(sorted, count) = causes->items[i];
    free(causes->items);
    causes->items = sorted;
    causes->count = count;
}

bool causes_find(const Pairing *pairing, const Samples *samples, const Accuracy *accuracy,
                 Device *host, Causes *causes, Error *error) {
    *causes = (Causes){0};
    Inquiry inquiry = {pairing, accuracy, causes};
    Suspects suspects = {0};
    for (int rank = 0; rank < accuracy->layer_count; rank++) {
        int index = accuracy->ranking[rank];
        if (accuracy->layers[index].effect_snr_db >= HARMLESS_DB)
            continue;
        if (!check_concat(&inquiry, index))
            add_suspect(pairing, index, &suspects);
        check_weights(&inquiry, index);
        check_clipping(&inquiry, index);
    }
    bool ok =
        !suspects.count || measure_suspects(&pairing->reference, samples, host, &suspects, error);
    int blamed = NO_LAYER;
    for (Suspect *suspect = suspects.items; suspect < suspects.items + suspects.count; suspect++) {
        if (ok && suspect->layer != blamed && check_channels(&inquiry, suspect))
            blamed = suspect->layer;
        magnitudes_free(&suspect->magnitudes);
    }
    sort_by_harm(causes, accuracy);
    return ok;
}

void causes_free(Causes *causes) {
    free(causes->items);
    arena_free(&causes->arena);
    *causes = (Causes){0};
}
