/* The dma-npu's model against the simulator, and its bounds against itself, on random shapes,
 * descriptions and points. */
#include "base/memory.h"
#include "costmodel/dma.h"
#include "hw/dma/simulator.h"
#include "kernels/dma/generator.h"
#include "kernels/trial.h"
#include "tests/kernels/dma/random_chips.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

enum { POINTS = 4 };

/* Some images are large enough for long runs of equal tiles. SPACE borrows HARDWARE. */
static void open_random_space(Random *random, Hardware *hardware, Space *space) {
    Op op;
    do {
        *hardware = random_dma_npu(random);
        op = random_op(random, (DType)random_between(random, 0, DTYPE_COUNT - 1));
        op.in_w += 12 * random_between(random, 0, 2);
        op.in_h += op.kind == OP_CONV2D ? 12 * random_between(random, 0, 1) : 0;
    } while (op_macs(&op) > 2000000 ||
             !space_open(space, &dma_generator, hardware, &op, 1, &(Error){0}));
}

static void expect_equal(const Space *space, const Config *config, const Prediction *prediction,
                         DmaCount count, size_t simulated) {
    if (prediction->counts[count] == (double)simulated)
        return;
    Error error;
    error_set(&error, ERROR_FAILURE, "the model's %s are %.0f, and the simulator's %zu",
              dma_model.counts[count], prediction->counts[count], simulated);
    fail_case(space, config, error.message);
}

/* Returns the relative error of the cycles. */
static double compare(const Space *space, const TrialBuild *trial) {
    const Config *config = &trial->config;
    DmaCounts counts;
    Error error;
    assert_ok(trial->built, trial->error);
    if (!dma_simulate(&trial->build.program, &space->hardware->dma, NULL, &counts, NULL, &error))
        fail_case(space, config, error.message);
    Prediction model;
    dma_model.predict(space, config, &model);
    expect_equal(space, config, &model, DMA_COUNT_READ_BYTES, counts.read_bytes);
    expect_equal(space, config, &model, DMA_COUNT_WRITTEN_BYTES, counts.written_bytes);
    expect_equal(space, config, &model, DMA_COUNT_TRANSFERS, counts.transfers);
    expect_equal(space, config, &model, DMA_COUNT_MACS, counts.macs);
    expect_equal(space, config, &model, DMA_COUNT_MAC_BUSY_CYCLES, counts.mac_busy_cycles);
    expect_equal(space, config, &model, DMA_COUNT_DMA_BUSY_CYCLES, counts.dma_busy_cycles);
    assert_true(model.counts[DMA_COUNT_SRAM_BYTES] >= (double)counts.sram_bytes);
    assert_true(dma_model.bound_us(space, config, space->knob_count) <=
                (double)counts.cycles / space->hardware->dma.mhz);
    return fabs(model.counts[DMA_COUNT_CYCLES] / (double)counts.cycles - 1);
}

static void compare_points(uint64_t seed, double errors[POINTS]) {
    Random random = {seed};
    Hardware hardware;
    Space space;
    Error error;
    open_random_space(&random, &hardware, &space);
    TrialData *data = trial_data_new(&space, seed, &error);
    assert_ok(data, error);
    TrialBuild *trials = xcalloc(POINTS, sizeof *trials), *pointers[POINTS];
    for (int i = 0; i < POINTS; i++) {
        trials[i].config = random_config(&random, &space);
        pointers[i] = &trials[i];
    }
    trial_build_together(data, pointers, POINTS);
    for (int i = 0; i < POINTS; i++) {
        errors[i] = compare(&space, &trials[i]);
        build_free(&trials[i].build);
    }
    free(trials);
    trial_data_free(data);
    space_close(&space);
}

static void counts_are_exact_and_cycles_close(void **state) {
    (void)state;
    int shapes = property_cases(12), within = 0;
    double worst = 0;
    for (int seed = 0; seed < shapes; seed++) {
        double errors[POINTS];
        compare_points((uint64_t)seed, errors);
        for (int i = 0; i < POINTS; i++) {
            within += errors[i] <= 0.03;
            worst = fmax(worst, errors[i]);
        }
    }
    print_message("%d of %d within 3%%; the worst is %.1f%% off\n", within, shapes * POINTS,
                  100 * worst);
    assert_true(within >= 0.9 * shapes * POINTS);
}

static void no_point_beats_the_bound_of_its_prefix(void **state) {
    (void)state;
    for (int seed = 0; seed < property_cases(300); seed++) {
        Random random = {(uint64_t)seed};
        Hardware hardware;
        Space space;
        open_random_space(&random, &hardware, &space);
        for (int point = 0; point < 10; point++) {
            Config config = random_config(&random, &space);
            Prediction prediction;
            dma_model.predict(&space, &config, &prediction);
            assert_true(dma_model.peak_us(&space) <= prediction.time_us);
            for (int fixed = 0; fixed <= space.knob_count; fixed++)
                if (dma_model.bound_us(&space, fixed ? &config : NULL, fixed) > prediction.time_us)
                    fail_case(&space, &config, "a bound is above the prediction");
        }
        space_close(&space);
    }
}

static double default_us(const Hardware *hardware, const Op *op) {
    Space space;
    Error error;
    Prediction prediction;
    assert_ok(space_open(&space, &dma_generator, hardware, op, 1, &error), error);
    Config config = dma_generator.default_config(&space);
    dma_model.predict(&space, &config, &prediction);
    space_close(&space);
    return prediction.time_us;
}

static void an_activation_without_a_unit_costs_its_expansion(void **state) {
    (void)state;
    Hardware without = npu_256();
    without.dma.step_cycles[DTYPE_FP32] = 1;
    without.dma.dma_bytes_per_cycle = 64;
    Hardware with = without;
    with.dma.unit_lanes[DMA_UNIT_GELU] = 16;
    for (int integer = 0; integer <= 1; integer++) {
        Op op = op_matmul(integer ? DTYPE_INT8 : DTYPE_FP32, 2048, 16, 32);
        op.activation = ACTIVATION_GELU;
        assert_true(default_us(&without, &op) > 1.5 * default_us(&with, &op));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_exact_and_cycles_close),
        cmocka_unit_test(no_point_beats_the_bound_of_its_prefix),
        cmocka_unit_test(an_activation_without_a_unit_costs_its_expansion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
