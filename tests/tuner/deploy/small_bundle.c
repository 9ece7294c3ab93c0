#include "tests/tuner/deploy/small_bundle.h"

#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"
#include "hw/hardware.h"
#include "tests/tuner/model_builder.h"

enum { MAX_WORDS = 24 };

static void fill(float *values, size_t count, double scale) {
    Random random = {count};
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(scale * (random_unit(&random) - 0.5));
}

static void add_weights(ModelBuilder *model, const char *name, int out, int in, int side) {
    char shape[64];
    size_t count = (size_t)out * in * side * side;
    float *values = xcalloc(count, sizeof *values);
    fill(values, count, 0.5);
    snprintf(shape, sizeof shape, "%d,%d,%d,%d", out, in, side, side);
    model_constant(model, name, 1, shape, values, count * sizeof *values);
    free(values);
}

const char *small_model(const char *name, const char *shape, int channels) {
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", shape);
    add_weights(&model, "w1", channels, 8, 3);
    add_weights(&model, "w2", channels, channels, 1);
    model_node(&model, "Conv", "x,w1", "first", "pads=1,1,1,1");
    model_node(&model, "Relu", "first", "active", "");
    model_node(&model, "Conv", "active,w2", "second", "");
    model_node(&model, "Sigmoid", "second", "y", "");
    model_output(&model, "y");
    return model_save(&model, name);
}

const char *tuned_bundle(const char *name, const char *model, const char *const *options) {
    const char *folder = scratch_path(name);
    const char *words[MAX_WORDS] = {"tune", model, "--out", folder, "--trials", "1"};
    for (int count = 6; *options; options++)
        words[count++] = *options;
    assert_cli(cli_wait(cli_start_words(words)), 0, "");
    char file[64];
    snprintf(file, sizeof file, "%s.bundle", name);
    const char *path = scratch_path(file);
    assert_cli(cli_run("export", folder, "--format", "bundle", "--model", model, "--out", path,
                       "--strict"),
               0, "Wrote");
    return path;
}

const char *float_chip(void) {
    Hardware chip;
    Error error;
    assert_ok(hardware_load("npu-256", &chip, &error), error);
    chip.dma.step_cycles[DTYPE_FP32] = 4;
    cJSON *json = hardware_to_json(&chip);
    char *text = cJSON_Print(json);
    const char *path = scratch_file("chip.json", text);
    free(text);
    cJSON_Delete(json);
    return path;
}

NputuneModel *open_bundle(const char *path, unsigned flags) {
    NputuneModel *model;
    if (nputune_open(path, &(NputuneOptions){sizeof(NputuneOptions), flags}, &model)) {
        fail_msg("%s", nputune_error());
        abort();
    }
    return model;
}

void fill_input(const NputuneModel *model) {
    const NputuneTensor *input = nputune_input(model, 0);
    fill(input->data, input->bytes / sizeof(float), 2);
}
