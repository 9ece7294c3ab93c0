#include <math.h>

#include "costmodel/cpu.h"
#include "kernels/cpu/generator.h"
#include "kernels/cpu/lowering.h"
#include "kernels/cpu/plan.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

static double predicted_us(const Space *space, const Config *config) {
    Prediction prediction;
    cpu_model.predict(space, config, &prediction);
    for (int i = 0; i < cpu_model.term_count; i++)
        assert_true(isfinite(prediction.terms_us[i]) && prediction.terms_us[i] >= 0);
    return prediction.time_us;
}

static void check_prefixes(const Space *space, const Config *config) {
    double time_us = predicted_us(space, config), earlier = cpu_model.peak_us(space) * (1 - 1e-6);
    for (int lowering = LOWERING_WINOGRAD2; lowering < LOWERING_COUNT; lowering++)
        if (cpu_patches(space, lowering)->offered)
            earlier = 0; /* it does fewer products than the peak counts */
    Config prefix = {0};
    for (int fixed = 0; fixed <= space->knob_count; fixed++) {
        double bound = cpu_model.bound_us(space, fixed ? &prefix : NULL, fixed);
        if (!(earlier <= bound && bound <= time_us))
            fail_case(space, config, "bounds must rise from the peak to the prediction");
        earlier = bound * (1 - 1e-12);
        prefix.values[fixed] = config->values[fixed];
    }
}

static void no_point_beats_the_bound_of_its_prefix(void **state) {
    (void)state;
    Random random = {1};
    for (int i = 0; i < property_cases(1500); i++) {
        Hardware hardware = made_up_cpu((Isa)(i % ISA_COUNT));
        hardware.cpu.l3_bytes *= i % 5 > 0;
        Op op = random_op(&random, (DType)random_between(&random, 0, DTYPE_COUNT - 1));
        op.in_w *= random_between(&random, 1, 20);
        op.out_c *= op.groups == 1 ? random_between(&random, 1, 8) : 1;
        Space space;
        Error error;
        int threads = random_between(&random, 1, 5);
        assert_ok(space_open(&space, &cpu_generator, &hardware, &op, threads, &error), error);
        for (int point = 0; point < 20; point++) {
            Config config = random_config(&random, &space);
            check_prefixes(&space, &config);
        }
        space_close(&space);
    }
}

/* The time of a 3x3 layer's default point with one knob changed, over the default's own. */
static double slowdown(int threads, CpuKnob knob, int value) {
    Hardware hardware = made_up_cpu(ISA_AVX2);
    Op op = op_conv2d(DTYPE_FP32, 64, 50, 50, 64, 3, 3);
    Space space;
    Error error;
    assert_ok(space_open(&space, &cpu_generator, &hardware, &op, threads, &error), error);
    Config config = cpu_generator.default_config(&space);
    double default_us = predicted_us(&space, &config);
    assert_true(default_us < 1.25 * cpu_model.peak_us(&space));
    config.values[knob] = value;
    double ratio = predicted_us(&space, &config) / default_us;
    space_close(&space);
    return ratio;
}

static void too_few_sums_wait_for_latency(void **state) {
    (void)state;
    assert_true(slowdown(1, CPU_PIXELS, 2) > 1.7);
}

static void one_part_leaves_threads_idle(void **state) {
    (void)state;
    assert_true(slowdown(4, CPU_TILE_ROWS, 48) > 3.3);
}

/* A depthwise layer's time in tiles of ROWS rows and 32 channels. */
static double depthwise_us(int rows, CpuSplit split) {
    Hardware hardware = made_up_cpu(ISA_AVX2);
    Op op = op_conv2d(DTYPE_FP32, 128, 42, 42, 128, 3, 3);
    op.groups = 128;
    Space space;
    Error error;
    assert_ok(space_open(&space, &cpu_generator, &hardware, &op, 1, &error), error);
    Config config = cpu_generator.default_config(&space);
    config.values[CPU_TILE_ROWS] = rows;
    config.values[CPU_TILE_CHANNELS] = 32;
    config.values[CPU_ORDER] = ORDER_KEEP_WEIGHTS;
    config.values[CPU_SPLIT] = split;
    double time_us = predicted_us(&space, &config);
    space_close(&space);
    return time_us;
}

static void shared_rows_are_lost_while_other_channels_pass(void **state) {
    (void)state;
    assert_true(depthwise_us(1, SPLIT_PIXELS) > 1.1 * depthwise_us(1, SPLIT_CHANNELS));
    assert_true(depthwise_us(1, SPLIT_PIXELS) > 1.1 * depthwise_us(20, SPLIT_PIXELS));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_point_beats_the_bound_of_its_prefix),
        cmocka_unit_test(too_few_sums_wait_for_latency),
        cmocka_unit_test(one_part_leaves_threads_idle),
        cmocka_unit_test(shared_rows_are_lost_while_other_channels_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
