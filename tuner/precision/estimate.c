#include "tuner/precision/estimate.h"

#include <math.h>
#include <string.h>

#include "tuner/plan/price.h"

/* How many times its root mean square an activation's range is taken to span. */
static const double USUAL_SPREAD = 20;

static double noise_of(double snr_db) {
    return pow(10, -snr_db / 10);
}

/* Rounding to steps of S adds a power of S * S / 12. */
static double rounding_share(const Layer *layer, const LayerAccuracy *measured) {
    double noise = 0;
    for (int slot = 0; slot < layer->output_count; slot++) {
        const LayerValue *output = &layer->outputs[slot];
        ValueRange range = measured->output_ranges[slot];
        Quantisation fitted;
        double step = promote_rescale(output, range, &fitted) ? fitted.scale : output->scale;
        if (output->integers != NO_VALUE && range.high > range.low)
            noise = fmax(noise, pow(step * USUAL_SPREAD / (range.high - range.low), 2) / 12);
    }
    return noise / (noise + noise_of(measured->alone.snr_db));
}

static double conversion_us(const Pairing *pairing, const Layer *layer,
                            const PlanOptions *options) {
    double sum = 0;
    for (int slot = 0; slot < layer->output_count; slot++)
        sum += price_conversion_us(&pairing->quantised.values[layer->outputs[slot].value].tensor,
                                   options);
    return sum;
}

void estimator_open(Estimator *estimator, const Pairing *pairing, const Accuracy *accuracy,
                    const double *int8_us, const double *float_us, const PlanOptions *options) {
    *estimator = (Estimator){pairing, accuracy};
    Arena *arena = &estimator->arena;
    size_t count = (size_t)pairing->layer_count, parts = (size_t)accuracy->parts.count;
    estimator->prices = arena_alloc(arena, count * sizeof(LayerPrice));
    estimator->noises = arena_alloc(arena, count * parts * sizeof(double));
    estimator->leaders = arena_alloc(arena, count * sizeof(int));
    estimator->converted = arena_alloc(arena, count * sizeof(bool));
    estimator->rounded = arena_alloc(arena, count * sizeof(bool));
    estimator->sums = arena_alloc(arena, parts * sizeof(double));
    for (size_t index = 0; index < count; index++) {
        const Layer *layer = &pairing->layers[index];
        const LayerAccuracy *measured = &accuracy->layers[index];
        estimator->prices[index] =
            (LayerPrice){fmax(float_us[index] - int8_us[index], 0),
                         conversion_us(pairing, layer, options), rounding_share(layer, measured)};
        for (size_t part = 0; measured->effect && part < parts; part++)
            estimator->noises[index * parts + part] = noise_of(part_snr(&measured->effect[part]));
    }
}

void estimator_close(Estimator *estimator) {
    arena_free(&estimator->arena);
}

static void mark_borders(Estimator *estimator) {
    const Pairing *pairing = estimator->pairing;
    const int *leaders = estimator->leaders;
    memset(estimator->converted, 0, (size_t)pairing->layer_count * sizeof(bool));
    memset(estimator->rounded, 0, (size_t)pairing->layer_count * sizeof(bool));
    for (int index = 0; index < pairing->layer_count; index++) {
        const Layer *layer = &pairing->layers[index];
        for (int slot = 0; slot < layer->input_count; slot++) {
            int producer = layer->inputs[slot].producer;
            if (producer == NO_LAYER ||
                (leaders[producer] == NO_LAYER) == (leaders[index] == NO_LAYER))
                continue;
            estimator->converted[producer] = true;
            if (leaders[producer] != NO_LAYER && layer_is_dense(layer))
                estimator->rounded[leaders[producer]] = true;
        }
    }
}

Estimate estimate_choice(Estimator *estimator, const bool *moved, double aim_db) {
    int parts = estimator->accuracy->parts.count;
    promote_find_leaders(estimator->pairing, moved, estimator->leaders);
    mark_borders(estimator);
    memset(estimator->sums, 0, (size_t)parts * sizeof(double));
    Estimate estimate = {0};
    for (int index = 0; index < estimator->pairing->layer_count; index++) {
        const LayerPrice *price = &estimator->prices[index];
        bool in_float = estimator->leaders[index] != NO_LAYER;
        estimate.extra_us += (in_float ? price->extra_us : 0) +
                             (estimator->converted[index] ? price->conversion_us : 0);
        double share = !in_float ? 1 : estimator->rounded[index] ? price->rounding : 0;
        for (int part = 0; part < parts; part++)
            estimator->sums[part] += share * estimator->noises[index * parts + part];
    }
    double worst = noise_of(PART_SNR_LIMIT), allowed = noise_of(aim_db);
    for (int part = 0; part < parts; part++) {
        worst = fmax(worst, estimator->sums[part]);
        estimate.excess += fmax(estimator->sums[part] - allowed, 0);
    }
    estimate.snr_db = -10 * log10(worst);
    return estimate;
}
