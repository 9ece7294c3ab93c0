/* Faults planted in checked kernels, and the messages that they give. */
#include "base/memory.h"
#include "kernels/checked.h"
#include "kernels/cpu/generator.h"
#include "kernels/cpu/prelude/sum_shape.h"
#include "kernels/loop/region.h"
#include "kernels/reference.h"
#include "kernels/rknpu/generator.h"
#include "kernels/trial.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

static Device *cpu, *npu;

/* Takes SAMPLE, and leaves the kernel in BUILD. */
static Candidate build_layer(const Space *space, const Sample *sample, TrialData **data,
                             Build *build) {
    Error error;
    Candidate candidate;
    Config config = space->generator->default_config(space);
    *data = trial_data_of_sample(space, sample, &error);
    assert_ok(*data && trial_build(*data, &config, build, &candidate, &error), error);
    return candidate;
}

static Timing time_once(Device *device, const Candidate *candidate) {
    Error error;
    Timing timing;
    TimingOptions options = {.min_runs = 1, .max_runs = 1, .deadline_s = 60};
    assert_ok(device->time(device, candidate, 1, &options, &timing, &error), error);
    return timing;
}

/* Each may be NULL. */
typedef struct {
    void (*in_sample)(const Op *op, Sample *sample);
    void (*in_program)(Program *program);
} Fault;

static Timing run_layer(Device *device, Op op, Fault fault) {
    Error error;
    Space space;
    Sample sample;
    TrialData *data;
    Build build = {0};
    const Generator *generator = device == cpu ? &cpu_generator : &rknpu_generator;
    assert_ok(space_open(&space, generator, &device->hardware, &op, 1, &error) &&
                  sample_draw(&op, 1, &sample, &error),
              error);
    if (fault.in_sample)
        fault.in_sample(&op, &sample);
    Candidate candidate = build_layer(&space, &sample, &data, &build);
    if (fault.in_program)
        fault.in_program(&build.program);
    Timing timing = time_once(device, &candidate);
    build_free(&build);
    trial_data_free(data);
    space_close(&space);
    return timing;
}

static void shift_input(Program *program) {
    program->steps[0].call.arguments[0].offset = 512;
}

static void shift_output(Program *program) {
    program->steps[0].call.arguments[3].offset = 4;
}

static void accesses_past_a_tensor_are_caught(void **state) {
    (void)state;
    Op op = op_matmul(DTYPE_FP32, 8, 64, 5);
    Timing timing = run_layer(cpu, op, (Fault){.in_program = shift_input});
    assert_int_equal(timing.outcome, OUTCOME_BROKE_RULE);
    assert_contains(timing.detail, "step 'matmul_");
    assert_contains(timing.detail, "assertion failed: bounds: read of");
    assert_contains(timing.detail, "of 'input', which has 2048 bytes");
    timing = run_layer(cpu, op, (Fault){.in_program = shift_output});
    assert_contains(timing.detail, "assertion failed: bounds: write of");
    assert_contains(timing.detail, "of 'output', which has 160 bytes");
}

/* An operator's sums without their bias, in the output's order. */
static void keep_sum(void *context, double total, int channel, int index) {
    (void)channel;
    ((double *)context)[index] = total;
}

/* Sets one bias so that the sum of greatest size ends EXCESS past that end of int32. */
static void plant_sum(const Op *op, Sample *sample, int excess) {
    Error error;
    int64_t count = op_output_elements(op), extreme = 0;
    double *sums = xcalloc((size_t)count, sizeof *sums);
    assert_ok(reference_sum(op, &sample->constants, &sample->inputs, keep_sum, sums, &error),
              error);
    for (int64_t i = 0; i < count; i++)
        extreme = fabs(sums[i]) > fabs(sums[extreme]) ? i : extreme;
    double end = sums[extreme] > 0 ? 0x1p31 - 1 + excess : -0x1p31 - excess;
    ((int32_t *)sample->bias->data)[extreme % op->out_c] = (int32_t)(end - sums[extreme]);
    free(sums);
}

static void plant_greatest_sum(const Op *op, Sample *sample) {
    plant_sum(op, sample, 0);
}

static void plant_overflow(const Op *op, Sample *sample) {
    plant_sum(op, sample, 1);
}

static void check_sums_on(Device *device, Op op) {
    Timing timing = run_layer(device, op, (Fault){plant_overflow});
    assert_contains(timing.detail, "assertion failed: int32 overflow: sum ");
    assert_true(strstr(timing.detail, "sum 2147483648 is") ||
                strstr(timing.detail, "sum -2147483649 is"));
    assert_contains(timing.detail, " of 'output'");
    assert_null(strstr(run_layer(device, op, (Fault){plant_greatest_sum}).detail, "assertion"));
}

static void a_sum_past_int32_is_caught_and_the_greatest_is_not(void **state) {
    (void)state;
    Random random = {1};
    for (int i = 0; i < property_cases(4); i++)
        check_sums_on(cpu, random_op(&random, DTYPE_INT8));
    Op op = op_conv2d(DTYPE_INT8, 40, 5, 7, 24, 3, 3);
    op.batch = 2;
    op.pad_t = op.pad_r = 1;
    check_sums_on(npu, op);
}

static void the_sums_follow_the_pitch_of_a_second_operand(void **state) {
    (void)state;
    Error error;
    Sample sample;
    Space space = {.op = op_matmul(DTYPE_INT8, 3, 8, 5), .hardware = &cpu->hardware};
    space.op.const_b = false;
    assert_ok(sample_draw(&space.op, 1, &sample, &error), error);
    ((int32_t *)sample.bias->data)[0] = INT32_MAX;
    Build build = {.checked = true};
    Bindings bindings = {.pitches[OPERAND_B] = 40};
    assert_ok(checked_add_sums(&space, &sample.constants, &bindings, (TensorPitches){0},
                               (TensorPitches){0}, &build, &error),
              error);
    SumShape shape;
    memcpy(&shape, build.program.steps[0].call.sizes, sizeof shape);
    assert_int_equal(shape.weight_pitch, 40);
    assert_int_equal(shape.weight_image_pitch, 8 * 40);
    build_free(&build);
    sample_free(&sample);
}

static void plant_large_bias(const Op *op, Sample *sample) {
    (void)op;
    ((float *)sample->bias->data)[2] = 1e6F;
}

static void a_result_past_fp16_is_caught(void **state) {
    (void)state;
    Timing timing = run_layer(cpu, op_matmul(DTYPE_FP16, 1, 8, 5), (Fault){plant_large_bias});
    assert_contains(timing.detail, "range: fp16 value ");
    assert_contains(timing.detail, "at offset 4 of 'output'");
}

static void the_npus_cpu_steps_raise_no_false_alarm(void **state) {
    (void)state;
    Op op = op_conv2d(DTYPE_INT8, 20, 5, 7, 24, 3, 3);
    op.activation = ACTIVATION_SILU;
    op.residual = true;
    assert_string_equal(run_layer(npu, op, (Fault){0}).detail, "");
    op.dtype = DTYPE_FP16;
    assert_string_equal(run_layer(npu, op, (Fault){0}).detail, "");
}

/* Runs result[0] = table[(int8)VALUE], by a conversion of that KIND, for a table of 4 floats. */
static Error look_up(ExpressionKind kind, float value) {
    Error error = {0};
    Build build = {.checked = true};
    Blob *content = blob_copy((float[4]){value}, 16, &error);
    BufferRef arguments[] = {
        {program_add_buffer(&build.program, "table", BUFFER_INPUT, 16, content)},
        {program_add_buffer(&build.program, "result", BUFFER_OUTPUT, 4, NULL)}};
    blob_release(content);
    Region region = {.argument_count = 2};
    int real = region_add(&region, (Expression){EXPRESSION_LOAD, SCALAR_FLOAT});
    Position position = {.index = region_add(&region, (Expression){kind, SCALAR_INT8, {real}}),
                         .size = 4,
                         .stride = 1};
    int found = region_add(&region, (Expression){EXPRESSION_LOAD, SCALAR_FLOAT,
                                                 .access = {0, SCALAR_FLOAT, &position, 1}});
    *ARRAY_PUSH(region.stores, region.store_count) = (RegionStore){found, {1, SCALAR_FLOAT}};
    assert_ok(region_emit(&region, &cpu->hardware.cpu, 1, arguments, "gather", &build, &error) &&
                  build_compile(&build, &cpu->hardware.cpu, &error),
              error);
    RunResult result = {0};
    cpu->run(cpu, &build.program, &(RunOptions){.repeat = 1}, &result, &error);
    run_result_free(&result);
    region_free(&region);
    build_free(&build);
    return error;
}

static void indices_and_conversions_out_of_range_are_caught(void **state) {
    (void)state;
    assert_string_equal(look_up(EXPRESSION_CAST, -4.5F).message, "");
    assert_contains(
        look_up(EXPRESSION_CAST, 4).message,
        "broke_rule: step 'gather': assertion failed: range: index 4 is outside [-4, 3], at offset "
        "0 of 'table'");
    assert_contains(look_up(EXPRESSION_CAST, 128).message,
                    "range: value cast to an integer 128 is outside [-128, 127]");
    assert_contains(look_up(EXPRESSION_SATURATE, NAN).message, "range: quantised value nan");
}

static void the_mark_makes_another_identity_once(void **state) {
    (void)state;
    Hardware plain = made_up_cpu(ISA_PORTABLE), once = plain;
    checked_mark(&once);
    Hardware twice = once;
    checked_mark(&twice);
    assert_false(checked_is_marked(&plain));
    assert_string_not_equal(plain.identity, once.identity);
    assert_string_equal(once.identity, twice.identity);
}

static int open_devices(void **state) {
    (void)state;
    Error error;
    cpu = device_open("cpu", &error);
    npu = device_open("rknpu-emu", &error);
    assert_ok(cpu && npu, error);
    checked_mark(&cpu->hardware);
    checked_mark(&npu->hardware);
    return 0;
}

static int close_devices(void **state) {
    (void)state;
    npu->close(npu);
    cpu->close(cpu);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accesses_past_a_tensor_are_caught),
        cmocka_unit_test(a_sum_past_int32_is_caught_and_the_greatest_is_not),
        cmocka_unit_test(a_result_past_fp16_is_caught),
        cmocka_unit_test(the_npus_cpu_steps_raise_no_false_alarm),
        cmocka_unit_test(indices_and_conversions_out_of_range_are_caught),
        cmocka_unit_test(the_mark_makes_another_identity_once),
        cmocka_unit_test(the_sums_follow_the_pitch_of_a_second_operand),
    };
    setenv("NPUTUNE_AGENT", BINARY_DIR "/nputune-agent", 0);
    return cmocka_run_group_tests(tests, open_devices, close_devices);
}
