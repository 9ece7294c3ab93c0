/* Known causes and the chart, on small models with one planted fault each. */
#include <math.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/random.h"
#include "results/npy.h"
#include "tests/support/support.h"
#include "tests/tuner/model_builder.h"
#include "tuner/accuracy/chart.h"

enum { CHANNELS = 8, PIXELS = 64 };

typedef enum { HEALTHY, JOINED, UNLIKE_CHANNELS, UNLIKE_WEIGHTS, CLIPPED } Fault;

typedef struct {
    ModelBuilder model;
    bool quantised;
} Builder;

static const char *suffixed(Builder *builder, const char *name, const char *suffix) {
    return arena_printf(&builder->model.arena, "%s%s", name, suffix);
}

/* Adds NAME's scale, for values within +-LIMIT, and its zero point; gives their list. */
static const char *parameters(Builder *builder, const char *name, float limit) {
    float scale = limit / 127;
    model_constant(&builder->model, suffixed(builder, name, ".s"), ELEMENT_FLOAT, "", &scale,
                   sizeof scale);
    model_constant(&builder->model, suffixed(builder, name, ".z"), ELEMENT_INT8, "", NULL, 1);
    return arena_printf(&builder->model.arena, ",%s.s,%s.z", name, name);
}

/* The name by which the next node reads NAME. */
static const char *rounded(Builder *builder, const char *name, float limit) {
    if (!builder->quantised)
        return name;
    const char *list = parameters(builder, name, limit), *integers = suffixed(builder, name, ".q");
    model_node(&builder->model, "QuantizeLinear", suffixed(builder, name, list), integers, "");
    model_node(&builder->model, "DequantizeLinear", suffixed(builder, integers, list),
               suffixed(builder, name, ".d"), "");
    return suffixed(builder, name, ".d");
}

/* Multiplies the first two channels by FIRST and the others by REST. */
static void scale_channels(Builder *builder, const char *input, const char *name, float first,
                           float rest) {
    const char *weights = suffixed(builder, name, ".w");
    float reals[CHANNELS][CHANNELS] = {0}, limit = fmaxf(first, rest);
    int8_t levels[CHANNELS][CHANNELS] = {0};
    for (int i = 0; i < CHANNELS; i++) {
        reals[i][i] = i < 2 ? first : rest;
        levels[i][i] = (int8_t)lroundf(127 * reals[i][i] / limit);
    }
    if (builder->quantised) {
        const char *integers = suffixed(builder, weights, ".q");
        model_constant(&builder->model, integers, ELEMENT_INT8, "8,8,1,1", levels, sizeof levels);
        model_node(&builder->model, "DequantizeLinear",
                   suffixed(builder, integers, parameters(builder, weights, limit)), weights, "");
    } else {
        model_constant(&builder->model, weights, ELEMENT_FLOAT, "8,8,1,1", reals, sizeof reals);
    }
    model_node(&builder->model, "Conv",
               arena_printf(&builder->model.arena, "%s,%s", input, weights), name, "");
}

/* Adds the layer "<faulty>" over X, which lies within +-1, and gives its result. */
static const char *add_fault(Builder *builder, Fault fault, const char *x) {
    static const float gains[CHANNELS] = {500, 500, 1, 1, 1, 1, 1, 1};
    ModelBuilder *model = &builder->model;
    if (fault == JOINED) {
        scale_channels(builder, x, "boxes", 500, 500);
        model_node(model, "Concat",
                   arena_printf(&model->arena, "%s,%s", rounded(builder, "boxes", 500), x),
                   "<faulty>", "axis=1");
    } else if (fault == UNLIKE_CHANNELS) {
        model_constant(model, "gains", ELEMENT_FLOAT, "1,8,1,1", gains, sizeof gains);
        model_node(model, "Mul", suffixed(builder, x, ",gains"), "<faulty>", "");
    } else {
        scale_channels(builder, x, "<faulty>", fault == UNLIKE_WEIGHTS ? 500 : 1, 1);
    }
    return rounded(builder, "<faulty>", fault == HEALTHY ? 1 : fault == CLIPPED ? 0.5F : 500);
}

static const char *save_model(Fault fault, bool quantised) {
    Builder builder = {{.opset = 17}, quantised};
    model_input(&builder.model, "x", "1,8,8,8");
    scale_channels(&builder, rounded(&builder, "x", 1), "stem", 1, 1);
    const char *result = add_fault(&builder, fault, rounded(&builder, "stem", 1));
    model_node(&builder.model, "Identity", result, "y", "");
    model_output(&builder.model, "y");
    return model_save(&builder.model, quantised ? "int8.onnx" : "float.onnx");
}

static const char *save_sample(void) {
    float values[CHANNELS * PIXELS];
    Random random = {1};
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = (float)random_between(&random, -1000, 1000) / 1000;
    Error error;
    mkdir(scratch_path("samples"), 0700);
    NpyArray array = {
        'f', sizeof(float), 4, {1, CHANNELS, 8, 8}, blob_small(values, sizeof values)};
    assert_ok(npy_write(scratch_path("samples/0.npy"), &array, &error), error);
    blob_release(array.content);
    return scratch_path("samples");
}

/* What is said of a model with FAULT. */
typedef struct {
    Text terminal, page;
    cJSON *json;
} Verdict;

static Verdict examine(Fault fault) {
    const char *reference = save_model(fault, false), *quantised = save_model(fault, true);
    Samples samples = {0};
    Pairing pairing = {0};
    Accuracy accuracy = {0};
    Causes causes = {0};
    Error error;
    Device *device = device_open("cpu", &error);
    assert_ok(device && samples_open(save_sample(), reference, &samples, &error) &&
                  pairing_load(reference, quantised, &samples.shapes, &pairing, &error) &&
                  accuracy_measure(&pairing, &samples, device, &accuracy, &error) &&
                  causes_find(&pairing, &samples, &accuracy, device, &causes, &error),
              error);
    Verdict verdict = {.json = causes_to_json(&causes, &pairing, &accuracy)};
    causes_describe(&causes, &pairing, &accuracy, &verdict.terminal);
    accuracy_format_html("a & b", &pairing, &accuracy, &causes, &verdict.page);
    causes_free(&causes);
    accuracy_free(&accuracy);
    pairing_free(&pairing);
    samples_free(&samples);
    device->close(device);
    return verdict;
}

static void verdict_free(Verdict *verdict) {
    text_free(&verdict->terminal);
    text_free(&verdict->page);
    cJSON_Delete(verdict->json);
}

static void expect_cause(Fault fault, const char *kind, const char *evidence, const char *remedy) {
    Verdict verdict = examine(fault);
    assert_contains(verdict.terminal.data, "1. <faulty>");
    assert_contains(verdict.terminal.data, evidence);
    assert_contains(verdict.terminal.data, remedy);
    const cJSON *first = cJSON_GetArrayItem(verdict.json, 0);
    assert_string_equal(cJSON_GetStringValue(cJSON_GetObjectItem(first, "kind")), kind);
    assert_contains(verdict.page.data, "<b>&lt;faulty&gt;");
    assert_null(strstr(verdict.page.data, "<faulty>"));
    verdict_free(&verdict);
}

static void a_concat_of_unlike_ranges(void **state) {
    (void)state;
    expect_cause(JOINED, "unlike_ranges", "one step is 3.94", "nodes_to_exclude=['<faulty>'");
}

static void a_tensor_of_unlike_channels(void **state) {
    (void)state;
    expect_cause(UNLIKE_CHANNELS, "unlike_channels", "6 of its 8 channels on axis 1",
                 "nodes_to_exclude=['<faulty>'");
}

static void weights_of_unlike_channels(void **state) {
    (void)state;
    expect_cause(UNLIKE_WEIGHTS, "per_tensor_weights", "6 of 8 channels", "per_channel=True");
}

static void heavy_clipping(void **state) {
    (void)state;
    expect_cause(CLIPPED, "clipping", "holds -0.504 to 0.5", "CalibrationMethod.MinMax");
}

static void a_healthy_model_has_charts_and_no_cause(void **state) {
    (void)state;
    Verdict verdict = examine(HEALTHY);
    assert_int_equal(cJSON_GetArraySize(verdict.json), 0);
    assert_contains(verdict.page.data, "a &amp; b");
    assert_contains(verdict.page.data, "aria-label='Effect on the outputs'");
    assert_contains(verdict.page.data, "aria-label='SNR along the network'");
    assert_contains(verdict.page.data, "aria-label='Saturation'");
    verdict_free(&verdict);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_concat_of_unlike_ranges),
        cmocka_unit_test(a_tensor_of_unlike_channels),
        cmocka_unit_test(weights_of_unlike_channels),
        cmocka_unit_test(heavy_clipping),
        cmocka_unit_test(a_healthy_model_has_charts_and_no_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
