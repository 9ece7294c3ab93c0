#include <math.h>

#include "costmodel/rknpu_chip.h"
#include "costmodel/rknpu_core.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

static void no_layer_beats_the_peak_or_gains_from_more_work(void **state) {
    (void)state;
    Random random = {1};
    for (int i = 0; i < property_cases(2000); i++) {
        RknpuDescription npu = hardware_rk3588(RKNPU_DRIVER_RKNPU).rknpu;
        npu.cores = random_between(&random, 1, 3);
        Op op = random_op(&random, i % 2 ? DTYPE_INT8 : DTYPE_FP16);
        op.in_w *= random_between(&random, 1, 50);
        op.activation = ACTIVATION_RELU;
        double relu_us = rknpu_chip_us(&npu, &op);
        double peak_us = (double)op_macs(&op) / (1024 * npu.cores * rknpu_clock_mhz(&npu));
        assert_true(isfinite(relu_us) && relu_us > npu.layer_us + peak_us);
        op.activation = ACTIVATION_SILU;
        double silu_us = rknpu_chip_us(&npu, &op);
        assert_true(silu_us >= relu_us);
        npu.mhz /= 2;
        assert_true(rknpu_chip_us(&npu, &op) > silu_us);
    }
}

static void the_table_slows_a_shallow_layer_but_not_a_deep_one(void **state) {
    (void)state;
    RknpuDescription npu = hardware_rk3588(RKNPU_DRIVER_RKNPU).rknpu;
    Op shallow = op_conv2d(DTYPE_INT8, 32, 96, 96, 32, 1, 1);
    Op deep = op_conv2d(DTYPE_INT8, 256, 24, 24, 256, 3, 3);
    double shallow_us = rknpu_chip_us(&npu, &shallow), deep_us = rknpu_chip_us(&npu, &deep);
    shallow.activation = deep.activation = ACTIVATION_SILU;
    assert_true(rknpu_chip_us(&npu, &shallow) > 1.5 * shallow_us);
    assert_true(rknpu_chip_us(&npu, &deep) < 1.01 * deep_us);
}

static double stall_us(DType dtype, bool residual) {
    RknpuDescription npu = hardware_rk3588(RKNPU_DRIVER_RKNPU).rknpu;
    npu.cores = 1;
    Op op = op_conv2d(dtype, 256, 24, 24, 256, 3, 3);
    op.residual = residual;
    npu.fp16_add_stall_cycles = 2;
    double stalled_us = rknpu_chip_us(&npu, &op);
    npu.fp16_add_stall_cycles = 0;
    return stalled_us - rknpu_chip_us(&npu, &op);
}

static void the_array_waits_only_for_an_fp16_residual(void **state) {
    (void)state;
    RknpuDescription npu = hardware_rk3588(RKNPU_DRIVER_RKNPU).rknpu;
    double expected_us = 2.0 * 22 * 22 * 256 / rknpu_clock_mhz(&npu);
    assert_true(fabs(stall_us(DTYPE_FP16, true) - expected_us) < 1e-6);
    assert_true(stall_us(DTYPE_FP16, false) == 0);
    assert_true(stall_us(DTYPE_INT8, true) == 0);
}

static void a_description_without_the_adders_stall_loads(void **state) {
    (void)state;
    Hardware hardware = hardware_rk3588(RKNPU_DRIVER_RKNPU);
    assert_true(hardware.rknpu.fp16_add_stall_cycles > 0);
    cJSON *json = hardware_to_json(&hardware);
    cJSON_DeleteItemFromObject(cJSON_GetObjectItem(json, "rknpu"), "fp16_add_stall_cycles");
    Error error;
    assert_ok(hardware_from_json(json, &hardware, &error), error);
    assert_true(hardware.rknpu.fp16_add_stall_cycles == 0);
    cJSON_Delete(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_layer_beats_the_peak_or_gains_from_more_work),
        cmocka_unit_test(the_table_slows_a_shallow_layer_but_not_a_deep_one),
        cmocka_unit_test(the_array_waits_only_for_an_fp16_residual),
        cmocka_unit_test(a_description_without_the_adders_stall_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
