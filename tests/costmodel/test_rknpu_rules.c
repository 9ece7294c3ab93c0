/* Tiling rules: one generic kernel at many shapes on the emulated NPU, and rules that are damaged.
 */
#include <stdio.h>

#include "base/memory.h"
#include "costmodel/rknpu.h"
#include "hw/emulator/core.h"
#include "hw/rknpu/expand.h"
#include "hw/wire.h"
#include "kernels/rknpu/generator.h"
#include "kernels/rknpu/generic_space.h"
#include "kernels/trial.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

enum { QUICK_KERNELS = 12, SHAPES = 5 };

/* Some have long sums, many kernels, wide rows, or windows past the NPU's fields. */
static Op random_generic_op(Random *random) {
    Op op;
    Error error;
    do {
        op = random_op(random, random_between(random, 0, 2) ? DTYPE_INT8 : DTYPE_FP16);
        op.const_b = true;
        int way = random_between(random, 0, op.kind == OP_MATMUL ? 3 : 7);
        if (way == 0) {
            op.groups = 1;
            op.in_c = random_between(random, 2000, 20000) / (op.kh * op.kw);
        } else if (way == 1) {
            op.in_w = random_between(random, 100, 2500);
        } else if (way == 2) {
            op.out_c = random_between(random, 100, 500) / op.groups * op.groups;
        } else if (way == 4) {
            op.stride_h = random_between(random, 1, 9);
            op.pad_t = random_between(random, 0, 18);
        } else if (way == 5) {
            op.in_c = op.out_c = op.groups = random_between(random, 2, 200);
        } else if (way == 6) {
            op.groups = random_between(random, 2, 4);
            op.in_c = op.out_c = 32 * op.groups;
        }
        op.varying = VARY_BATCH | VARY_IN_W | (op.kind == OP_MATMUL ? 0 : VARY_IN_H);
    } while (!op_validate(&op, &error) || op_macs(&op) > 10000000 ||
             op_output_elements(&op) > 200000);
    return op;
}

/* The first is the operator's own, and the second the least. */
static Op smaller_shape(Random *random, Op op, int index) {
    Op small = op;
    Error error;
    if (index == 0)
        return op;
    small.batch = index == 1 ? 1 : random_between(random, 1, op.batch);
    small.in_h = index == 1 ? 1 : random_between(random, 1, op.in_h);
    small.in_w = index == 1 ? 1 : random_between(random, 1, op.in_w);
    while (!op_validate(&small, &error)) {
        small.in_h = (int)min_int(small.in_h + 1, op.in_h);
        small.in_w = (int)min_int(small.in_w + 1, op.in_w);
    }
    return small;
}

/* A kernel built for the largest shape. Smaller ones are views of the start of its tensors. */
typedef struct {
    Space space;
    Config config;
    Sample sample;
    TrialData *data;
    Build build;
    Candidate candidate;
} Kernel;

/* GAIN multiplies the first channel's scale. */
static void build_kernel(Kernel *kernel, const Hardware *hardware, const Op *op, uint64_t seed,
                         float gain) {
    Random random = {~seed};
    Error error;
    *kernel = (Kernel){0};
    assert_ok(space_open(&kernel->space, &rknpu_generic_generator, hardware, op, 2, &error) &&
                  sample_draw(op, seed, &kernel->sample, &error),
              error);
    if (op->dtype == DTYPE_INT8)
        *(float *)kernel->sample.scales->data *= gain;
    kernel->config = seed % 4 ? random_config(&random, &kernel->space)
                              : rknpu_generic_generator.default_config(&kernel->space);
    kernel->data = trial_data_of_sample(&kernel->space, &kernel->sample, &error);
    assert_ok(kernel->data && trial_build(kernel->data, &kernel->config, &kernel->build,
                                          &kernel->candidate, &error),
              error);
}

static void free_kernel(Kernel *kernel) {
    build_free(&kernel->build);
    trial_data_free(kernel->data);
    space_close(&kernel->space);
}

static void copy_rows(void *to, int64_t to_pitch, const void *from, int64_t from_pitch,
                      int64_t rows, int64_t bytes) {
    for (int64_t row = 0; row < rows; row++)
        memcpy((char *)to + row * to_pitch, (const char *)from + row * from_pitch, (size_t)bytes);
}

/* Sets the kernel's sizes to those of SPACE, with pitches as wide as there is room for, and gives
 * the output that is then expected. IGNORED gets the mask of all other elements. */
static Blob *resize(Kernel *kernel, const Space *space, Blob **ignored) {
    const Op *op = &space->op, *largest = &kernel->space.op;
    int64_t element = (int64_t)dtype_size(op->dtype);
    int64_t inputs = op_input_elements(op) / op->in_c, outputs = op_output_elements(op) / op->out_c;
    int64_t in_pitch = min_int(op->in_c + 3, op_input_elements(largest) / inputs);
    int64_t out_pitch = min_int(op->out_c + 5, op_output_elements(largest) / outputs);
    int64_t residual_pitch = min_int(op->out_c + 2, out_pitch);
    const int64_t sizes[] = {op->batch, op->in_h, op->in_w, in_pitch, out_pitch, residual_pitch};
    memcpy(kernel->build.program.steps[0].call.sizes, sizes, sizeof sizes);

    int64_t in_row = op->in_c * element, row = op->out_c * element;
    char *input = xcalloc((size_t)inputs, (size_t)in_row);
    char *residual = xcalloc((size_t)outputs, 2 * (size_t)row), *output = residual + outputs * row;
    copy_rows(input, in_row, kernel->sample.inputs.input, in_pitch * element, inputs, in_row);
    if (op->residual)
        copy_rows(residual, row, kernel->sample.inputs.residual, residual_pitch * element, outputs,
                  row);
    Error error;
    OpInputs tensors = {.input = input, .residual = op->residual ? residual : NULL};
    assert_ok(
        space->generator->reference(space, &kernel->sample.constants, &tensors, output, &error),
        error);
    Blob *expected = blob_new((size_t)(op_output_elements(largest) * element), &error);
    *ignored = blob_new((size_t)op_output_elements(largest), &error);
    copy_rows(expected->data, out_pitch * element, output, row, outputs, row);
    for (int64_t i = 0; i < op_output_elements(largest); i++)
        ((char *)(*ignored)->data)[i] =
            (char)(i / out_pitch >= outputs || i % out_pitch >= op->out_c);
    free(input);
    free(residual);
    return expected;
}

static void check_counts(const Space *space, const Config *config, const NpuCounts *counts) {
    Prediction prediction;
    rknpu_generic_model.predict(space, config, &prediction);
    assert_int_equal(prediction.counts[RKNPU_COUNT_MACS], counts->macs);
    assert_int_equal(prediction.counts[RKNPU_COUNT_TASKS], counts->tasks);
    assert_int_equal(prediction.counts[RKNPU_COUNT_SUBMITS], counts->submits);
    assert_int_equal(prediction.counts[RKNPU_COUNT_WRITTEN_BYTES], counts->written_bytes);
    for (int fixed = 0; fixed <= space->knob_count; fixed++)
        assert_true(rknpu_generic_model.bound_us(space, config, fixed) <= prediction.time_us);
}

static NpuCounts check_shape(Device *device, Kernel *kernel, const Space *space) {
    Candidate candidate = kernel->candidate;
    candidate.expectation.expected = resize(kernel, space, &candidate.expectation.ignored);
    TimingOptions options = {.min_runs = 1, .max_runs = 1, .deadline_s = 120};
    Timing timing;
    Error error;
    if (!device->time(device, &candidate, 1, &options, &timing, &error))
        fail_case(space, &kernel->config, error.message);
    if (timing.outcome != OUTCOME_OK)
        fail_case(space, &kernel->config, timing.detail);
    blob_release(candidate.expectation.expected);
    blob_release(candidate.expectation.ignored);
    return timing.counts;
}

static void check_kernel(Device *device, bool unproved, uint64_t seed) {
    Random random = {seed};
    Hardware hardware = device->hardware;
    for (int i = 0; i < FEATURE_COUNT; i++)
        hardware.rknpu.features[i] = !unproved && random_between(&random, 0, 1);
    hardware.rknpu.cpu_scaling = random_between(&random, 0, 5) == 0;
    Op largest = random_generic_op(&random);
    bool far_gains = random_between(&random, 0, 5) == 0;
    Kernel kernel;
    build_kernel(&kernel, &hardware, &largest, seed, far_gains ? 1e5F : 1);
    for (int i = 0; i < SHAPES; i++) {
        Op op = smaller_shape(&random, largest, i);
        Space space;
        Error error;
        assert_ok(space_open(&space, &rknpu_generic_generator, &hardware, &op, 2, &error), error);
        assert_memory_equal(space.knobs, kernel.space.knobs, sizeof space.knobs);
        assert_int_equal(space.generator->check(&space, &kernel.config, space.knob_count), 0);
        NpuCounts counts = check_shape(device, &kernel, &space);
        if (!far_gains)
            check_counts(&space, &kernel.config, &counts);
        space_close(&space);
    }
    free_kernel(&kernel);
}

/* With no feature proved, the chip lacks them all. */
static void check_driver(const char *spec, uint64_t first_seed) {
    for (int unproved = 0; unproved < 2; unproved++) {
        char lacks[16];
        snprintf(lacks, sizeof lacks, "%u",
                 unproved ? CORE_ALL_BEHAVIOURS & ~CORE_PER_CHANNEL : 0U);
        setenv("NPUTUNE_EMULATED_LACKS", lacks, 1);
        Error error;
        Device *device = device_open(spec, &error);
        assert_ok(device, error);
        for (int i = 0; i < property_cases(QUICK_KERNELS); i++)
            check_kernel(device, unproved, first_seed + (uint64_t)(3 * i + unproved));
        device->close(device);
    }
}

static void one_kernel_is_right_at_every_shape_under_rknpu(void **state) {
    (void)state;
    check_driver("rknpu-emu:rknpu", 0);
}

static void one_kernel_is_right_at_every_shape_under_rocket(void **state) {
    (void)state;
    check_driver("rknpu-emu:rocket", 1000000);
}

static void what_cannot_run_is_refused_by_name(void **state) {
    (void)state;
    Hardware hardware = hardware_rk3588(RKNPU_DRIVER_RKNPU);
    Op op = op_matmul(DTYPE_FP16, 8, 8, 8);
    op.const_b = false;
    op.varying = VARY_IN_W;
    Space space;
    Error error;
    assert_false(space_open(&space, &rknpu_generic_generator, &hardware, &op, 1, &error));
    assert_contains(error.message, "constant second operand");
}

static bool loads(const cJSON *json, const BlobList *blobs, Error *error) {
    Program program, expanded = {0};
    int *origins = NULL;
    bool ok = program_from_json(json, blobs, &program, error) &&
              program_expand(&program, &expanded, &origins, error);
    program_free(&program);
    program_free(&expanded);
    free(origins);
    return ok;
}

/* Every number of the rule takes wild values in turn. Each either still makes a valid program, or
 * is an input error that names the step. */
static int damage_fields(cJSON *json, cJSON *rule, const BlobList *blobs) {
    static const double values[] = {-1, 0, 1, 2, 3, 7, 16, 31, 64, 2047, 1 << 24, 1e10};
    int refused = 0;
    for (cJSON *field = rule->child; field; field = field->next) {
        double kept = field->valuedouble;
        for (int i = 0; cJSON_IsNumber(field) && i <= COUNT_OF(values); i++) {
            cJSON_SetNumberValue(field, i < COUNT_OF(values) ? values[i] : kept);
            Error error;
            if (loads(json, blobs, &error))
                continue;
            assert_int_equal(error.kind, ERROR_INPUT);
            assert_contains(error.message, "step 'tiling_rule'");
            refused++;
        }
    }
    return refused;
}

static void assert_refused(const Program *program, const char *reason) {
    Error error;
    assert_false(program_validate(program, &error));
    assert_contains(error.message, reason);
}

static void a_damaged_rule_is_refused(void **state) {
    (void)state;
    Error error;
    Device *device = device_open("rknpu-emu:rocket", &error);
    assert_ok(device, error);
    Hardware hardware = device->hardware;
    device->close(device);
    Op op = op_conv2d(DTYPE_INT8, 40, 9, 13, 70, 3, 3);
    op.varying = VARY_IN_H | VARY_IN_W;
    Kernel kernel;
    build_kernel(&kernel, &hardware, &op, 0, 1);
    Program *program = &kernel.build.program;
    BlobList blobs = {0};
    cJSON *json = program_to_json(program, &blobs);
    cJSON *step = cJSON_GetArrayItem(cJSON_GetObjectItem(json, "steps"), 0);
    assert_true(damage_fields(json, cJSON_GetObjectItem(step, "rule"), &blobs) > 100);
    assert_ok(loads(json, &blobs, &error), error);
    cJSON_Delete(json);
    free(blobs.items);

    CpuCall *call = &program->steps[0].call;
    call->sizes[RULE_HEIGHT] = 10;
    assert_refused(program, "overrun buffer 'input'");
    call->sizes[RULE_HEIGHT] = 2;
    assert_refused(program, "smaller than the window");
    call->sizes[RULE_HEIGHT] = 9;
    call->arguments[RULE_WEIGHTS] = call->arguments[RULE_OPERANDS];
    assert_refused(program, "overrun buffer 'bias'");
    call->argument_count--;
    assert_refused(program, "needs 6 arguments");
    program->steps[0].rule.facts.kernels = 32;
    assert_refused(program, "field 'kernels'");
    free_kernel(&kernel);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_kernel_is_right_at_every_shape_under_rknpu),
        cmocka_unit_test(one_kernel_is_right_at_every_shape_under_rocket),
        cmocka_unit_test(what_cannot_run_is_refused_by_name),
        cmocka_unit_test(a_damaged_rule_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
