#include "tuner/accuracy/accuracy.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "tuner/accuracy/meter.h"
#include "tuner/accuracy/pairing_parts.h"
#include "tuner/accuracy/pieces.h"

enum { SAMPLES_FOR_PARTS = 8, MOST_EFFECT_SAMPLES = 16, MACS_PER_VALUE = 64 };

/* The values that all runs for the effects may compute together, with products counted as above. */
static const double effect_budget = 1.5e10;

static ValueRange *empty_ranges(Arena *arena, int count) {
    ValueRange *ranges = arena_alloc(arena, ((size_t)count + 1) * sizeof *ranges);
    for (int i = 0; i < count; i++)
        ranges[i] = (ValueRange){INFINITY, -INFINITY};
    return ranges;
}

static void lay_out(Meter *meter) {
    Accuracy *accuracy = meter->accuracy;
    Arena *arena = &accuracy->arena;
    size_t count = (size_t)meter->pairing->layer_count;
    meter->layers = arena_alloc(arena, count * sizeof *meter->layers);
    accuracy->layers = arena_alloc(arena, count * sizeof *accuracy->layers);
    LayerState next = {0};
    for (size_t i = 0; i < count; i++) {
        const Layer *layer = &meter->pairing->layers[i];
        size_t values =
            (size_t)layer->input_count + (size_t)layer->output_count + (size_t)layer->inner_count;
        next.alone.clipped = arena_alloc(arena, values * sizeof(int64_t));
        next.accumulated.clipped = arena_alloc(arena, values * sizeof(int64_t));
        meter->layers[i] = next;
        accuracy->layers[i].input_ranges = empty_ranges(arena, layer->input_count);
        accuracy->layers[i].output_ranges = empty_ranges(arena, layer->output_count);
        next.tap += layer->input_count + layer->output_count;
        if (layer->keeps_scale)
            continue;
        meter->has_pieces = true;
        next.piece_input += layer->input_count;
        next.int8_output += layer->output_count;
        next.float_output += layer->output_count + layer->inner_count;
    }
}

static ValueId tap_of(const LayerValue *value, bool quantised) {
    if (!quantised)
        return value->twin;
    return value->integers != NO_VALUE ? value->integers : value->value;
}

static bool open_tapped(Meter *meter, bool quantised, Device *device, Error *error) {
    const Pairing *pairing = meter->pairing;
    ValueId *taps = NULL;
    int count = 0;
    for (const Layer *layer = pairing->layers; layer < pairing->layers + pairing->layer_count;
         layer++) {
        for (int i = 0; i < layer->input_count; i++)
            *ARRAY_PUSH(taps, count) = tap_of(&layer->inputs[i], quantised);
        for (int i = 0; i < layer->output_count; i++)
            *ARRAY_PUSH(taps, count) = tap_of(&layer->outputs[i], quantised);
    }
    bool ok = session_open(&meter->sessions[quantised ? PROGRAM_INT8 : PROGRAM_FLOAT],
                           quantised ? &pairing->quantised : &pairing->reference, taps, count,
                           device, NULL, error);
    free(taps);
    return ok;
}

static bool open_made(Meter *meter, ProgramKind kind,
                      bool (*make)(const Pairing *, Graph *, Error *), Device *device,
                      Error *error) {
    Graph graph = {0};
    bool ok = make(meter->pairing, &graph, error) &&
              session_open(&meter->sessions[kind], &graph, NULL, 0, device, NULL, error);
    graph_free(&graph);
    return ok;
}

static bool open_sessions(Meter *meter, Device *host, Device *device, Error *error) {
    log_status("Compiling both models and their layers");
    return session_open(&meter->sessions[PROGRAM_WHOLE], &meter->pairing->quantised, NULL, 0,
                        device, NULL, error) &&
           open_tapped(meter, false, host, error) && open_tapped(meter, true, device, error) &&
           open_made(meter, PROGRAM_WITH_ERRORS, reference_with_errors, host, error) &&
           (!meter->has_pieces ||
            (open_made(meter, PROGRAM_FLOAT_PIECES, pieces_of_reference, host, error) &&
             open_made(meter, PROGRAM_INT8_PIECES, pieces_of_quantised, device, error)));
}

static bool find_parts(Meter *meter, Error *error) {
    Accuracy *accuracy = meter->accuracy;
    Session *session = &meter->sessions[PROGRAM_WITH_ERRORS];
    int count =
        accuracy->sample_count < SAMPLES_FOR_PARTS ? accuracy->sample_count : SAMPLES_FOR_PARTS;
    Tensor *inputs = tensors_new(session->input_count),
           *outputs = tensors_new(count * session->output_count);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        ok = samples_read(meter->samples, i, inputs, error) &&
             session_run(session, inputs, &outputs[(ptrdiff_t)i * session->output_count], error);
        tensors_release(inputs, session->input_count);
    }
    if (ok)
        output_parts_find(&meter->pairing->reference, outputs, count, &accuracy->parts);
    tensors_free(inputs, session->input_count);
    tensors_free(outputs, count * session->output_count);
    size_t size = ((size_t)accuracy->parts.count + 1) * sizeof(PartSums);
    accuracy->outputs = arena_alloc(&accuracy->arena, size);
    for (int i = 0; i < accuracy->layer_count; i++)
        accuracy->layers[i].effect = arena_alloc(&accuracy->arena, size);
    return ok;
}

/* Roughly, in values computed. */
static double work_of(const Graph *graph, const Node *node) {
    const Tensor *result = &graph->values[node->outputs[0]].tensor;
    const Tensor *left = &graph->values[node->inputs[0]].tensor;
    double depth = 0;
    if (node_is(node, "Conv") || node_is(node, "ConvTranspose")) {
        const Tensor *weights = &graph->values[node->inputs[1]].tensor;
        depth = (double)tensor_span(weights, 1, weights->rank);
    } else if (node_is_product(node) && left->rank > 0) {
        depth = (double)left->dims[left->rank - 1];
    }
    return (double)tensor_count(result) * (1 + depth / MACS_PER_VALUE);
}

static int count_effect_samples(const Pairing *pairing, int sample_count) {
    double work = 1;
    for (const Layer *layer = pairing->layers; layer < pairing->layers + pairing->layer_count;
         layer++)
        work += work_of(&pairing->reference, &pairing->reference.nodes[layer->float_nodes[0]]);
    double affordable = fmax(1, effect_budget / (work * pairing->layer_count));
    return (int)fmin(affordable, fmin(sample_count, MOST_EFFECT_SAMPLES));
}

/* The samples for the effects are spread evenly. */
static bool add_samples(Meter *meter, Error *error) {
    int count = meter->accuracy->sample_count, wanted = meter->accuracy->effect_sample_count;
    for (int i = 0; i < count; i++) {
        char status[64];
        snprintf(status, sizeof status, "Sample %d of %d", i + 1, count);
        log_status(status);
        if (!meter_add_sample(meter, i, (int64_t)i * wanted % count < wanted, error))
            return false;
    }
    return true;
}

static Figures figures_of(const Meter *meter, const Layer *layer, const Tally *tally) {
    Figures figures = {1, PART_SNR_LIMIT};
    if (tally->sums.count > 0)
        figures = (Figures){part_cosine(&tally->sums), part_snr(&tally->sums)};
    const LayerValue *lists[] = {layer->inputs, layer->outputs, layer->inner};
    const int counts[] = {layer->input_count, layer->output_count, layer->inner_count};
    const int64_t *clipped = tally->clipped;
    for (int list = 0; list < COUNT_OF(lists); list++)
        for (int i = 0; i < counts[list]; i++) {
            const Tensor *tensor = &meter->pairing->reference.values[lists[list][i].twin].tensor;
            double values = fmax(1, (double)tensor_count(tensor)) * meter->accuracy->sample_count;
            figures.saturated = fmax(figures.saturated, (double)*clipped++ / values);
        }
    return figures;
}

static bool is_worse(const LayerAccuracy *a, const LayerAccuracy *b) {
    return a->effect_snr_db != b->effect_snr_db ? a->effect_snr_db < b->effect_snr_db
                                                : a->alone.snr_db < b->alone.snr_db;
}

static void conclude(const Meter *meter) {
    Accuracy *accuracy = meter->accuracy;
    int *ranking = accuracy->ranking =
        arena_alloc(&accuracy->arena, (size_t)accuracy->layer_count * sizeof(int));
    for (int i = 0; i < accuracy->layer_count; i++) {
        LayerAccuracy *layer = &accuracy->layers[i];
        layer->alone = figures_of(meter, &meter->pairing->layers[i], &meter->layers[i].alone);
        layer->accumulated =
            figures_of(meter, &meter->pairing->layers[i], &meter->layers[i].accumulated);
        layer->effect_part = output_parts_worst(&accuracy->parts, layer->effect);
        layer->effect_snr_db = part_snr(&layer->effect[layer->effect_part]);
        int at = i;
        for (; at > 0 && is_worse(layer, &accuracy->layers[ranking[at - 1]]); at--)
            ranking[at] = ranking[at - 1];
        ranking[at] = i;
    }
}

bool accuracy_measure(const Pairing *pairing, const Samples *samples, Device *device,
                      Accuracy *accuracy, Error *error) {
    *accuracy = (Accuracy){.layer_count = pairing->layer_count, .sample_count = samples->count};
    Meter meter = {pairing, samples, accuracy};
    lay_out(&meter);
    Device *host = device_open("cpu", error);
    bool ok = host && open_sessions(&meter, host, device, error) && find_parts(&meter, error);
    if (ok)
        accuracy->effect_sample_count = count_effect_samples(pairing, samples->count);
    ok = ok && add_samples(&meter, error);
    log_status("");
    if (ok)
        conclude(&meter);
    for (ProgramKind kind = 0; kind < PROGRAM_COUNT; kind++)
        session_close(&meter.sessions[kind]);
    if (host)
        host->close(host);
    return ok;
}

void accuracy_free(Accuracy *accuracy) {
    output_parts_free(&accuracy->parts);
    arena_free(&accuracy->arena);
    *accuracy = (Accuracy){0};
}
