#include "tests/tuner/accuracy/small_network.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/random.h"
#include "tests/support/support.h"
#include "tests/tuner/model_builder.h"
#include "tuner/runner/files.h"

enum { WEIGHTS = SMALL_CHANNELS * SMALL_CHANNELS };

void small_network_apply(const SmallNetwork *network, int layer, bool quantised, const float *input,
                         float *output) {
    for (int at = 0; at < SMALL_VALUES; at++) {
        double sum = 0;
        for (int channel = 0; channel < SMALL_CHANNELS; channel++) {
            int index = at / SMALL_PIXELS * SMALL_CHANNELS + channel;
            double weight =
                quantised ? network->integers[layer][index] * (double)network->weight_scales[layer]
                          : network->weights[layer][index];
            sum += weight * input[channel * SMALL_PIXELS + at % SMALL_PIXELS];
        }
        output[at] = (float)(layer < SMALL_LAYERS - 1 ? fmax(sum, 0) : sum);
    }
}

static void calibrate(SmallNetwork *network) {
    float low[SMALL_LAYERS + 1] = {0}, high[SMALL_LAYERS + 1] = {0};
    for (int sample = 0; sample < SMALL_SAMPLES; sample++) {
        float values[SMALL_LAYERS + 1][SMALL_VALUES];
        memcpy(values[0], network->samples[sample], sizeof values[0]);
        for (int i = 0; i <= SMALL_LAYERS; i++) {
            if (i > 0)
                small_network_apply(network, i - 1, false, values[i - 1], values[i]);
            for (int at = 0; at < SMALL_VALUES; at++) {
                low[i] = fminf(low[i], values[i][at]);
                high[i] = fmaxf(high[i], values[i][at]);
            }
        }
    }
    for (int i = 0; i <= SMALL_LAYERS; i++) {
        float scale = (high[i] - low[i]) / UINT8_MAX;
        network->scales[i] = (SmallScale){scale, INT8_MIN - (int)lrintf(low[i] / scale)};
    }
}

void small_network_make(SmallNetwork *network, uint64_t seed, Ruin ruin, int ruined) {
    Random random = {seed};
    for (int sample = 0; sample < SMALL_SAMPLES; sample++)
        for (int at = 0; at < SMALL_VALUES; at++)
            network->samples[sample][at] = (float)(2 * random_unit(&random) - 1);
    for (int layer = 0; layer < SMALL_LAYERS; layer++) {
        float scale = 0.5F / (ruin == RUIN_WEIGHTS && layer == ruined ? 1 : INT8_MAX);
        network->weight_scales[layer] = scale;
        for (int i = 0; i < WEIGHTS; i++) {
            network->weights[layer][i] = (float)(random_unit(&random) - 0.5);
            network->integers[layer][i] = (int8_t)lrintf(network->weights[layer][i] / scale);
        }
    }
    calibrate(network);
    if (ruin == RUIN_COARSE || ruin == RUIN_CLIPPING)
        network->scales[ruined + 1].scale *= ruin == RUIN_COARSE ? 40 : 0.2F;
}

/* The inputs of a conversion of VALUE by STEM's scale and zero point. */
static const char *scaled(ModelBuilder *model, const char *value, const char *stem) {
    return arena_printf(&model->arena, "%s,%s_scale,%s_zero", value, stem, stem);
}

static void add_scale(ModelBuilder *model, const char *stem, SmallScale scale) {
    int8_t zero = (int8_t)scale.zero_point;
    model_constant(model, arena_printf(&model->arena, "%s_scale", stem), ELEMENT_FLOAT, "",
                   &scale.scale, sizeof(float));
    model_constant(model, arena_printf(&model->arena, "%s_zero", stem), ELEMENT_INT8, "", &zero, 1);
}

static void add_rounding(ModelBuilder *model, const char *from, const char *to, SmallScale scale) {
    const char *integers = arena_printf(&model->arena, "%s_integers", from);
    add_scale(model, from, scale);
    model_node(model, "QuantizeLinear", scaled(model, from, from), integers, "");
    model_node(model, "DequantizeLinear", scaled(model, integers, from), to, "");
}

static void add_weights(ModelBuilder *model, const SmallNetwork *network, int layer, bool quantised,
                        const char *name) {
    const char *shape = arena_printf(&model->arena, "%d,%d,1,1", SMALL_CHANNELS, SMALL_CHANNELS);
    if (!quantised) {
        model_constant(model, name, ELEMENT_FLOAT, shape, network->weights[layer],
                       WEIGHTS * sizeof(float));
        return;
    }
    const char *integers = arena_printf(&model->arena, "%s_integers", name);
    model_constant(model, integers, ELEMENT_INT8, shape, network->integers[layer], WEIGHTS);
    add_scale(model, name, (SmallScale){network->weight_scales[layer]});
    model_node(model, "DequantizeLinear", scaled(model, integers, name), name, "");
}

const char *small_network_save(const SmallNetwork *network, bool quantised, const char *name) {
    ModelBuilder model = {.opset = 13};
    Arena *arena = &model.arena;
    model_input(&model, "x",
                arena_printf(arena, "batch,%d,%d,%d", SMALL_CHANNELS, SMALL_SIDE, SMALL_SIDE));
    const char *value = quantised ? "x_rounded" : "x";
    if (quantised)
        add_rounding(&model, "x", value, network->scales[0]);
    for (int layer = 0; layer < SMALL_LAYERS; layer++) {
        const char *weights = arena_printf(arena, "w%d", layer),
                   *conv = arena_printf(arena, "conv%d", layer);
        bool last = layer == SMALL_LAYERS - 1;
        add_weights(&model, network, layer, quantised, weights);
        model_node(&model, "Conv", arena_printf(arena, "%s,%s", value, weights), conv, "");
        value = last ? "y" : arena_printf(arena, "relu%d", layer);
        if (quantised)
            add_rounding(&model, conv, value, network->scales[layer + 1]);
        else
            model_node(&model, last ? "Identity" : "Relu", conv, value, "");
    }
    model_output(&model, "y");
    return model_save(&model, name);
}

const char *small_network_save_samples(const SmallNetwork *network, const char *name) {
    const char *folder = scratch_path(name);
    Error error;
    Arena arena = {0};
    assert_true(file_make_folder(folder, &error));
    for (int i = 0; i < SMALL_SAMPLES; i++) {
        Tensor sample = {ELEMENT_FLOAT,
                         4,
                         {1, SMALL_CHANNELS, SMALL_SIDE, SMALL_SIDE},
                         blob_small(network->samples[i], sizeof network->samples[i])};
        assert_true(
            tensor_write_npy(arena_printf(&arena, "%s/%d.npy", folder, i), &sample, &error));
        tensor_release(&sample);
    }
    arena_free(&arena);
    return folder;
}
