/* Typed points: their syntax, and that the sizes which generators take unlisted really work. */
#include "kernels/trial.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"
#include "tuner/explain/point.h"
#include "tuner/targets.h"

static void open_space(Space *space, const Hardware *hardware, const Op *op) {
    Error error;
    assert_ok(space_open(space, target_for(hardware)->generator, hardware, op, 1, &error), error);
}

static void assert_parsed(const Space *space, const Config *base, const char *typed,
                          const char *part) {
    Config config;
    Error error;
    Text text = {0};
    assert_ok(point_parse(space, typed, base, &config, &error), error);
    config_describe(space, &config, &text);
    assert_contains(text.data, part);
    text_free(&text);
}

static void every_syntax_names_a_point(void **state) {
    (void)state;
    Hardware hardware = made_up_cpu(ISA_AVX2);
    Op op = op_conv2d(DTYPE_FP32, 16, 30, 30, 32, 3, 3);
    Space space;
    Error error;
    open_space(&space, &hardware, &op);
    Config base = space.generator->default_config(&space), config;
    assert_ok(point_parse(&space, "prefetch=1", &base, &base, &error), error);
    assert_parsed(&space, &base, "tile_rows=13,order=keep_input", "tile_rows=13");
    assert_parsed(&space, &base, " tile_rows=13, order=keep_input ", "order=keep_input");
    assert_parsed(&space, &base, "{\"tile_rows\": 13, \"order\": \"keep_input\"}", "rows=13");
    assert_parsed(&space, &base, "tile_rows=13", "prefetch=1");
    assert_parsed(&space, &base, "tile_rows=13 default", "prefetch=0");
    assert_parsed(&space, &base, "tile_rows=13 default", "tile_rows=13");
    static const char *const mistakes[][2] = {
        {"rows=1", "the knobs are lowering, vectors"},
        {"order=1", "keep_weights, keep_input"},
        {"tile_rows=29", "any number from 1 to 28"},
        {"tile_rows=0", "must be one of"},
        {"tile_rows=4294967297", "must be one of"},
        {"tile_rows=", "must be one of"},
        {"{\"tile_rows\": 1.5}", "'1.5'"},
        {"tile_rows", "KNOB=VALUE"},
        {"pixels=1,pixels=2", "twice"},
        {"{\"pixels\"", "not valid JSON"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        assert_false(point_parse(&space, mistakes[i][0], &base, &config, &error));
        assert_int_equal(error.kind, ERROR_INPUT);
        assert_contains(error.message, mistakes[i][1]);
    }
    assert_ok(point_parse(&space, "vectors=4 pixels=14", &base, &config, &error), error);
    assert_false(point_check(&space, &config, &error));
    assert_contains(error.message, "needs 61 registers of 16");
    space_close(&space);
}

/* Types random sizes into a legal point, keeping each that leaves it legal. */
static Config wander(Random *random, const Space *space) {
    Config config = random_config(random, space), next;
    for (int i = 0; i < 60; i++) {
        Text typed = {0};
        Error error;
        text_printf(&typed, "%s=%d",
                    space->knobs[random_between(random, 0, space->knob_count - 1)].name,
                    random_between(random, 0, i % 2 ? 8 : 64));
        if (point_parse(space, typed.data, &config, &next, &error)) {
            if (point_check(space, &next, &error))
                config = next;
            else
                assert_contains(error.message, " bytes");
        }
        text_free(&typed);
    }
    return config;
}

static void check_point(Device *device, const Space *space, const Config *config) {
    Error error;
    Text text = {0};
    for (View view = VIEW_LOOPS; view <= VIEW_FOOTPRINT; view++)
        if (!space->generator->describe(space, config, view, &text, &error))
            fail_case(space, config, error.message);
    assert_contains(text.data, "child:");
    Prediction prediction;
    target_for(space->hardware)->model->predict(space, config, &prediction);
    assert_true(prediction.time_us > 0 && isfinite(prediction.time_us));
    TrialData *data = trial_data_new(space, 1, &error);
    assert_ok(data, error);
    Build build = {0};
    Candidate candidate;
    Timing timing;
    assert_ok(trial_build(data, config, &build, &candidate, &error), error);
    assert_ok(device->time(device, &candidate, 1, &(TimingOptions){1, 1, 0, 20}, &timing, &error),
              error);
    if (timing.outcome != OUTCOME_OK)
        fail_case(space, config, timing.detail);
    build_free(&build);
    trial_data_free(data);
    text_free(&text);
}

static void unlisted_points_are_described_and_right(void **state) {
    Error error;
    Device *device = device_open(*state, &error);
    assert_ok(device, error);
    Random random = {7};
    int checked = 0;
    for (int i = 0; i < 100 * property_cases(4) && checked < property_cases(4); i++) {
        Op op = random_op(&random, (const DType[]){DTYPE_INT8, DTYPE_FP32, DTYPE_FP16}[i % 3]);
        Space space;
        const Hardware *hardware = &device->hardware;
        if (!space_open(&space, target_for(hardware)->generator, hardware, &op, 1, &error))
            continue;
        Config config = wander(&random, &space);
        check_point(device, &space, &config);
        space_close(&space);
        checked++;
    }
    assert_int_equal(checked, property_cases(4));
    device->close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_syntax_names_a_point),
        cmocka_unit_test_prestate(unlisted_points_are_described_and_right, "cpu"),
        cmocka_unit_test_prestate(unlisted_points_are_described_and_right, "rknpu-emu"),
        cmocka_unit_test_prestate(unlisted_points_are_described_and_right, "dma-sim"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
