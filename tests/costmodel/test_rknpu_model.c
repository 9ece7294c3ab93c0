#include <math.h>

#include "costmodel/rknpu.h"
#include "kernels/rknpu/generator.h"
#include "kernels/rknpu/plan.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

static void check_prefixes(const Space *space, const Config *config) {
    Prediction prediction;
    rknpu_model.predict(space, config, &prediction);
    for (int i = 0; i < rknpu_model.term_count; i++)
        assert_true(isfinite(prediction.terms_us[i]) && prediction.terms_us[i] >= 0);
    double earlier = rknpu_model.peak_us(space);
    Config prefix = {0};
    for (int fixed = 0; fixed <= space->knob_count; fixed++) {
        double bound = rknpu_model.bound_us(space, &prefix, fixed);
        if (!(earlier <= bound && bound <= prediction.time_us))
            fail_case(space, config, "bounds must rise from the peak to the prediction");
        earlier = bound * (1 - 1e-12);
        prefix.values[fixed] = config->values[fixed];
    }
}

/* With no overheads, only the work itself keeps a prediction above its bound. */
static Hardware random_chip(Random *random) {
    Hardware hardware = hardware_rk3588((RknpuDriverKind)random_between(random, 0, 1));
    RknpuDescription *npu = &hardware.rknpu;
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        npu->features[feature] = random_between(random, 0, 1);
    if (random_between(random, 0, 1)) {
        npu->costs[npu->driver] = (RknpuDriverCosts){.sync_gbps = 1e9};
        npu->task_cycles = 0;
        npu->turnaround_share = random_unit(random);
        npu->unhidden_share = random_unit(random);
    }
    return hardware;
}

static void no_point_beats_the_bound_of_its_prefix(void **state) {
    (void)state;
    Random random = {1};
    for (int i = 0; i < property_cases(400); i++) {
        Hardware hardware = random_chip(&random);
        Op op = random_op(&random, i % 2 ? DTYPE_INT8 : DTYPE_FP16);
        op.const_b = true;
        op.in_h *= op.kind == OP_CONV2D ? random_between(&random, 1, 8) : 1;
        op.out_c *= op.groups == 1 ? random_between(&random, 1, 8) : 1;
        Space space;
        Error error;
        assert_ok(space_open(&space, &rknpu_generator, &hardware, &op, 4, &error), error);
        for (int point = 0; point < 10; point++) {
            Config config = random_config(&random, &space);
            check_prefixes(&space, &config);
        }
        space_close(&space);
    }
}

typedef struct {
    Config config;
    double predicted_us;
} Point;

static void sweep(const Space *space, Config config, int fixed, Point *best) {
    if (rknpu_generator.check(space, &config, fixed) != 0)
        return;
    if (fixed == space->knob_count) {
        Prediction prediction;
        rknpu_model.predict(space, &config, &prediction);
        if (prediction.time_us < best->predicted_us)
            *best = (Point){config, prediction.time_us};
        return;
    }
    for (int index = 0; index < space->knobs[fixed].count; index++) {
        config.values[fixed] = space->knobs[fixed].values[index];
        sweep(space, config, fixed + 1, best);
    }
}

static Point best_point(const Hardware *hardware, int side, int channels) {
    Op op = op_conv2d(DTYPE_INT8, channels, side, side, channels, 3, 3);
    op.pad_t = op.pad_l = op.pad_b = op.pad_r = 1;
    Space space;
    Error error;
    assert_ok(space_open(&space, &rknpu_generator, hardware, &op, 4, &error), error);
    Point point = {.predicted_us = INFINITY};
    sweep(&space, point.config, 0, &point);
    space_close(&space);
    return point;
}

static void a_small_layer_takes_one_core_and_a_large_one_three(void **state) {
    (void)state;
    for (RknpuDriverKind driver = 0; driver < RKNPU_DRIVER_COUNT; driver++) {
        Hardware hardware = hardware_rk3588(driver);
        assert_int_equal(best_point(&hardware, 7, 32).config.values[RKNPU_KNOB_CORES], 1);
        assert_int_equal(best_point(&hardware, 160, 64).config.values[RKNPU_KNOB_CORES], 3);
    }
}

static double time_under(int cores, double npu_mhz, double ddr_mhz) {
    Hardware hardware = hardware_rk3588(RKNPU_DRIVER_RKNPU);
    rknpu_set_conditions(&hardware, cores, npu_mhz, ddr_mhz);
    return best_point(&hardware, 160, 64).predicted_us;
}

static void fewer_cores_and_slower_clocks_take_longer(void **state) {
    (void)state;
    double usual_us = time_under(3, 1000, 2112);
    assert_true(time_under(1, 1000, 2112) > 2 * usual_us);
    assert_true(time_under(3, 500, 2112) > 1.6 * usual_us);
    assert_true(time_under(3, 1000, 528) > 1.2 * usual_us);
}

static double residual_layer_us(double stall_cycles) {
    Hardware hardware = hardware_rk3588(RKNPU_DRIVER_RKNPU);
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        hardware.rknpu.features[feature] = true;
    hardware.rknpu.fp16_add_stall_cycles = stall_cycles;
    Op op = op_conv2d(DTYPE_FP16, 64, 24, 24, 64, 3, 3);
    op.residual = true;
    Space space;
    Error error;
    assert_ok(space_open(&space, &rknpu_generator, &hardware, &op, 4, &error), error);
    Point point = {.predicted_us = INFINITY};
    sweep(&space, point.config, 0, &point);
    space_close(&space);
    return point.predicted_us;
}

static void a_fused_fp16_residual_pays_the_adders_stall(void **state) {
    (void)state;
    assert_true(residual_layer_us(0.5) > residual_layer_us(0) + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_point_beats_the_bound_of_its_prefix),
        cmocka_unit_test(a_small_layer_takes_one_core_and_a_large_one_three),
        cmocka_unit_test(fewer_cores_and_slower_clocks_take_longer),
        cmocka_unit_test(a_fused_fp16_residual_pays_the_adders_stall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
