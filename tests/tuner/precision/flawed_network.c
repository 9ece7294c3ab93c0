#include "tests/tuner/precision/flawed_network.h"

#include <math.h>
#include <stdio.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/random.h"
#include "tests/support/support.h"
#include "tests/tuner/model_builder.h"
#include "tuner/runner/files.h"

enum { CHANNELS = 16, WEIGHTS = CHANNELS * CHANNELS, SAMPLES = 2 };

typedef struct {
    ModelBuilder model;
    NetworkForm form;
} Maker;

#define FORMAT(maker, ...) arena_printf(&(maker)->model.arena, __VA_ARGS__)

static void add_scale(Maker *maker, const char *name, double scale, int8_t zero_point) {
    float narrow = (float)scale;
    model_constant(&maker->model, FORMAT(maker, "%s_s", name), ELEMENT_FLOAT, "", &narrow, 4);
    model_constant(&maker->model, FORMAT(maker, "%s_z", name), ELEMENT_INT8, "", &zero_point, 1);
}

/* NAME_q are the integers, and NAME their real values, under the scale of SCALE. */
static void dequantise(Maker *maker, const char *name, const char *scale) {
    model_node(&maker->model, "DequantizeLinear",
               FORMAT(maker, "%s_q,%s_s,%s_z", name, scale, scale), name, "");
}

static void round_value(Maker *maker, const char *real, const char *name, const char *scale) {
    model_node(&maker->model, "QuantizeLinear", FORMAT(maker, "%s,%s_s,%s_z", real, scale, scale),
               FORMAT(maker, "%s_q", name), "");
    dequantise(maker, name, scale);
}

/* Adds the node NAME, and gives its result, from 0 to TOP, the name RESULT. */
static void add_layer(Maker *maker, const char *type, const char *inputs, const char *name,
                      const char *attributes, const char *result, double top) {
    model_node(&maker->model, type, inputs, maker->form == FORM_FLOAT ? result : name, attributes);
    if (maker->form == FORM_FLOAT)
        return;
    add_scale(maker, result, top / 255, INT8_MIN);
    round_value(maker, name, result, result);
}

/* Near the identity, so that values stay between 0 and 2. */
static void add_weights(Maker *maker, const char *name, double scale) {
    Random random = {hash_bytes(name, strlen(name), 0)};
    float reals[WEIGHTS];
    int8_t levels[WEIGHTS];
    for (int i = 0; i < WEIGHTS; i++) {
        reals[i] = (float)(0.3 * (random_unit(&random) - 0.5) + (i % (CHANNELS + 1) ? 0 : 0.8));
        levels[i] = (int8_t)lrint(reals[i] / scale);
    }
    if (maker->form == FORM_FLOAT) {
        model_constant(&maker->model, name, ELEMENT_FLOAT, "16,16,1,1", reals, sizeof reals);
        return;
    }
    model_constant(&maker->model, FORMAT(maker, "%s_q", name), ELEMENT_INT8, "16,16,1,1", levels,
                   sizeof levels);
    add_scale(maker, name, scale, 0);
    dequantise(maker, name, name);
}

/* With a Relu, for which an int8 model has only its quantiser. */
static void add_conv(Maker *maker, const char *name, const char *input, const char *result,
                     Flaw flaw) {
    const char *weights = FORMAT(maker, "%s_w", name);
    double top = flaw == FLAW_COARSE_OUTPUT ? 300 : flaw == FLAW_NARROW_OUTPUT ? 0.2 : 2;
    add_weights(maker, weights, flaw == FLAW_WEIGHTS ? 0.5 : 1.0 / 127);
    if (maker->form == FORM_FLOAT) {
        model_node(&maker->model, "Conv", FORMAT(maker, "%s,%s", input, weights), name, "");
        model_node(&maker->model, "Relu", name, result, "");
    } else if (maker->form == FORM_QDQ) {
        add_layer(maker, "Conv", FORMAT(maker, "%s,%s", input, weights), name, "", result, top);
    } else {
        add_scale(maker, result, top / 255, INT8_MIN);
        const char *scale = strcmp(input, "pooled") == 0 ? "b" : input;
        model_node(&maker->model, "QLinearConv",
                   FORMAT(maker, "%s_q,%s_s,%s_z,%s_q,%s_s,%s_z,%s_s,%s_z", input, scale, scale,
                          weights, weights, weights, result, result),
                   FORMAT(maker, "%s_q", result), "");
        Onnx__GraphProto *graph = maker->model.graph;
        graph->node[graph->n_node - 1]->name = (char *)name;
        dequantise(maker, result, result);
    }
}

static void add_pool(Maker *maker) {
    static const char *const inputs[] = {"b", "b", "b_q"};
    static const char *const outputs[] = {"pooled", "pool", "pooled_q"};
    model_node(&maker->model, "MaxPool", inputs[maker->form], outputs[maker->form],
               "kernel_shape=2,2 strides=2,2");
    if (maker->form == FORM_QDQ)
        round_value(maker, "pool", "pooled", "b");
}

/* Returns the name that the first layer reads. */
static const char *add_input(Maker *maker) {
    model_input(&maker->model, "x", "batch,16,8,8");
    if (maker->form == FORM_FLOAT)
        return "x";
    add_scale(maker, "in", 1.0 / 255, INT8_MIN);
    round_value(maker, "x", "in", "in");
    return "in";
}

static const char *save(Maker *maker, const char *stem, Flaw flaw) {
    char name[64];
    snprintf(name, sizeof name, "%s-%d-%d.onnx", stem, maker->form, flaw);
    model_output(&maker->model, "y");
    return model_save(&maker->model, name);
}

const char *chain_network(NetworkForm form, Flaw flaw) {
    Maker maker = {{.opset = 13}, form};
    add_conv(&maker, "conv0", add_input(&maker), "a", FLAW_NONE);
    add_conv(&maker, "conv1", "a", "b", flaw);
    add_pool(&maker);
    add_conv(&maker, "conv2", "pooled", "c", FLAW_NONE);
    add_conv(&maker, "conv3", "c", "y", FLAW_NONE);
    return save(&maker, "chain", flaw);
}

const char *decode_network(NetworkForm form) {
    Maker maker = {{.opset = 13}, form};
    float stride = 300;
    model_constant(&maker.model, "stride", ELEMENT_FLOAT, "", &stride, sizeof stride);
    add_conv(&maker, "conv0", add_input(&maker), "a", FLAW_NONE);
    add_conv(&maker, "conv1", "a", "scores", FLAW_NONE);
    add_layer(&maker, "Mul", "a,stride", "widen", "", "boxes", 600);
    add_layer(&maker, "Concat", "boxes,scores", "inner", "axis=1", "level", 600);
    add_layer(&maker, "Concat", "level,level", "outer", "axis=2", "y", 610);
    return save(&maker, "decode", FLAW_NONE);
}

const char *network_samples(void) {
    Error error;
    assert_ok(file_make_folder(scratch_path("samples"), &error), error);
    for (int i = 0; i < SAMPLES; i++) {
        char name[32];
        snprintf(name, sizeof name, "samples/%d.npy", i);
        Tensor tensor = {ELEMENT_FLOAT, 4, {1, CHANNELS, 8, 8}};
        assert_ok(tensor_randomise(&tensor, (uint64_t)i, &error), error);
        assert_ok(tensor_write_npy(scratch_path(name), &tensor, &error), error);
        tensor_release(&tensor);
    }
    return scratch_path("samples");
}
