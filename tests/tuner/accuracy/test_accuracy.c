#include <math.h>

#include "base/file.h"
#include "tests/tuner/accuracy/small_network.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/model_builder.h"
#include "tuner/runner/files.h"

static SmallNetwork network;

static cJSON *measure(Ruin ruin, int ruined, const char *device) {
    small_network_make(&network, 1, ruin, ruined);
    return cli_json(cli_run("accuracy", small_network_save(&network, false, "float.onnx"),
                            small_network_save(&network, true, "int8.onnx"), "--inputs",
                            small_network_save_samples(&network, "samples"), "--device", device,
                            "--json"));
}

static double number(const cJSON *json, const char *name) {
    return cJSON_GetNumberValue(cJSON_GetObjectItem(json, name));
}

static void the_ruined_layer_ranks_first(void **state) {
    (void)state;
    for (int ruined = 0; ruined < SMALL_LAYERS; ruined++)
        for (Ruin ruin = RUIN_WEIGHTS; ruin < RUIN_COUNT; ruin++) {
            cJSON *json = measure(ruin, ruined, ruin == RUIN_COARSE ? "rknpu-emu" : "cpu");
            const cJSON *layers = cJSON_GetObjectItem(json, "layers"),
                        *first = cJSON_GetArrayItem(layers, 0);
            char name[] = {'c', 'o', 'n', 'v', (char)('0' + ruined), 0};
            assert_int_equal(cJSON_GetArraySize(layers), SMALL_LAYERS);
            assert_string_equal(
                cJSON_GetStringValue(cJSON_GetArrayItem(cJSON_GetObjectItem(first, "nodes"), 0)),
                name);
            assert_true(number(first, "effect_snr_db") + 10 <
                        number(cJSON_GetArrayItem(layers, 1), "effect_snr_db"));
            cJSON_Delete(json);
        }
}

/* Returns how many it clips. */
static int round_values(float *values, SmallScale scale) {
    int clipped = 0;
    for (int i = 0; i < SMALL_VALUES; i++) {
        float level = rintf(values[i] / scale.scale) + (float)scale.zero_point;
        clipped += level < INT8_MIN || level > INT8_MAX;
        values[i] =
            (fminf(fmaxf(level, INT8_MIN), INT8_MAX) - (float)scale.zero_point) * scale.scale;
    }
    return clipped;
}

typedef struct {
    double signal, noise, energy, product, clipped;
} Sums;

static void add_values(Sums *sums, const float *actual, const float *reference) {
    for (int i = 0; i < SMALL_VALUES; i++) {
        sums->signal += pow(reference[i], 2);
        sums->noise += pow(actual[i] - reference[i], 2);
        sums->energy += pow(actual[i], 2);
        sums->product += (double)actual[i] * reference[i];
    }
}

static void assert_figures(const cJSON *figures, const Sums *sums) {
    assert_float_equal(number(figures, "snr_db"), 10 * log10(sums->signal / sums->noise), 0.05);
    assert_float_equal(number(figures, "cosine"), sums->product / sqrt(sums->signal * sums->energy),
                       1e-4);
    assert_float_equal(number(figures, "saturated"), sums->clipped / (SMALL_SAMPLES * SMALL_VALUES),
                       3e-3);
}

/* Of layer 1. */
static void work_out(const float *sample, Sums *alone, Sums *accumulated, Sums *effect) {
    float real[SMALL_LAYERS][SMALL_VALUES], input[SMALL_VALUES], ours[SMALL_VALUES],
        theirs[SMALL_VALUES];
    for (int i = 0; i < SMALL_LAYERS; i++)
        small_network_apply(&network, i, false, i ? real[i - 1] : sample, real[i]);
    memcpy(input, real[0], sizeof input);
    round_values(input, network.scales[1]);
    small_network_apply(&network, 1, false, input, theirs);
    small_network_apply(&network, 1, true, input, ours);
    alone->clipped += round_values(ours, network.scales[2]);
    add_values(alone, ours, theirs);

    for (int i = 0; i < SMALL_VALUES; i++)
        ours[i] += real[1][i] - theirs[i];
    small_network_apply(&network, 2, false, ours, input);
    small_network_apply(&network, 3, false, input, ours);
    add_values(effect, ours, real[3]);

    memcpy(ours, sample, sizeof ours);
    round_values(ours, network.scales[0]);
    small_network_apply(&network, 0, true, ours, input);
    round_values(input, network.scales[1]);
    small_network_apply(&network, 1, true, input, ours);
    accumulated->clipped += round_values(ours, network.scales[2]);
    add_values(accumulated, ours, real[1]);
}

static void figures_match_a_plain_evaluation(void **state) {
    (void)state;
    cJSON *json = measure(RUIN_CLIPPING, 1, "cpu");
    Sums alone = {0}, accumulated = {0}, effect = {0};
    for (int i = 0; i < SMALL_SAMPLES; i++)
        work_out(network.samples[i], &alone, &accumulated, &effect);
    const cJSON *layer = cJSON_GetArrayItem(cJSON_GetObjectItem(json, "layers"), 0);
    assert_figures(cJSON_GetObjectItem(layer, "alone"), &alone);
    assert_figures(cJSON_GetObjectItem(layer, "accumulated"), &accumulated);
    assert_float_equal(number(layer, "effect_snr_db"), 10 * log10(effect.signal / effect.noise),
                       0.05);
    for (layer = layer->next; layer; layer = layer->next)
        assert_true(number(cJSON_GetObjectItem(layer, "alone"), "saturated") < 0.002);
    cJSON_Delete(json);
}

static const char *save_plain(const char *shape, const char *type, const char *name) {
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", shape);
    model_node(&model, type, "x", "y", "");
    model_output(&model, "y");
    return model_save(&model, name);
}

static const char *save_sample(const char *name, Tensor sample) {
    Error error;
    Arena arena = {0};
    const char *folder = scratch_path(name);
    assert_ok(file_make_folder(folder, &error) && tensor_allocate(&sample, &error) &&
                  tensor_write_npy(arena_printf(&arena, "%s/a.npy", folder), &sample, &error),
              error);
    tensor_release(&sample);
    arena_free(&arena);
    return folder;
}

static void refused(const char *first, const char *second, const char *samples,
                    const char *message) {
    assert_cli(cli_run("accuracy", first, second, "--inputs", samples), 2, message);
}

static void bad_models_and_samples_are_refused(void **state) {
    (void)state;
    small_network_make(&network, 2, RUIN_NONE, 0);
    const char *stranger = small_network_save(&network, false, "stranger.onnx");
    small_network_make(&network, 1, RUIN_NONE, 0);
    const char *real = small_network_save(&network, false, "float.onnx");
    const char *int8 = small_network_save(&network, true, "int8.onnx");
    const char *samples = small_network_save_samples(&network, "samples");
    const char *narrow = save_sample("narrow", (Tensor){ELEMENT_DOUBLE, 3, {3, 8, 8}});
    refused(int8, real, samples, "swapped");
    refused(real, real, samples, "is not quantised");
    refused(int8, int8, samples, "quantised too");
    refused(stranger, int8, samples, "their weights differ");
    refused(save_plain("1,16,8,8", "Relu", "relu.onnx"), int8, samples, "their layers differ");
    refused(save_plain("1,16,8,8", "Flatten", "flat.onnx"), int8, samples, "their outputs differ");
    refused(save_plain("1,3,8,8", "Relu", "narrow.onnx"), int8, narrow, "their inputs differ");
    refused(real, int8, narrow, "a.npy: wrong shape");
    refused(real, int8, save_sample("bytes", (Tensor){ELEMENT_UINT8, 3, {16, 8, 8}}),
            "after any scaling");
    refused(real, int8, scratch_path("absent"), "cannot read the folder");
    Error error;
    assert_ok(file_make_folder(scratch_path("empty"), &error), error);
    refused(real, int8, scratch_path("empty"), "no samples");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ruined_layer_ranks_first),
        cmocka_unit_test(figures_match_a_plain_evaluation),
        cmocka_unit_test(bad_models_and_samples_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
