/* Random generic kernels, each compiled once and checked against the reference at several shapes.
 */
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "hw/device.h"
#include "kernels/cpu/generator.h"
#include "kernels/cpu/lowering.h"
#include "kernels/reference.h"
#include "kernels/sample.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

/* The first shape is the largest, and the second the least. */
enum { SHAPES = 5 };

typedef struct {
    Space space;
    Build build;
    Blob *expected, *ignored;
    int output;
} Run;

typedef struct {
    Run runs[SHAPES];
    Config config;
    int margins[OPERAND_COUNT]; /* by which each pitch passes the channels */
    bool built;
    Error error;
} Case;

static void draw_extent(Random *random, int shape, int least, int most, int *extent) {
    least = (int)max_int(least, 1);
    most += least;
    *extent = shape == 0 ? most : shape == 1 ? least : random_between(random, least, most);
}

static Op draw_shape(Random *random, Op op, int shape) {
    bool matmul = op.kind == OP_MATMUL;
    if (op.varying & VARY_BATCH)
        draw_extent(random, shape, 1, 2, &op.batch);
    if (op.varying & VARY_IN_H)
        draw_extent(random, shape, (op.kh - 1) * op.dilation_h + 1 - op.pad_t - op.pad_b, 9,
                    &op.in_h);
    if (op.varying & VARY_IN_W)
        draw_extent(random, shape, (op.kw - 1) * op.dilation_w + 1 - op.pad_l - op.pad_r,
                    matmul ? 70 : 42, &op.in_w);
    if (op.varying & VARY_IN_C)
        draw_extent(random, shape, 1, 300, &op.in_c);
    if (op.varying & VARY_OUT_C)
        draw_extent(random, shape, 1, 280, &op.out_c);
    return op;
}

/* Few random operators suit Winograd or have channels that may vary, so some cases are drawn until
 * they do. */
static bool draw_case(Random *random, const Hardware *hardware, int index, Case *test) {
    Op op = random_op(random, (DType[]){DTYPE_FP32, DTYPE_INT8, DTYPE_FP16}[index % 3]);
    unsigned allowed = VARY_BATCH | VARY_IN_W | (op.kind == OP_CONV2D ? VARY_IN_H : 0) |
                       (op.const_b ? 0 : VARY_IN_C | VARY_OUT_C);
    uint64_t bits = random_next(random);
    op.varying = allowed & (unsigned)(bits | bits >> 32);
    if (!op.varying || (index % 4 == 1 && !cpu_channels_vary(&op)))
        return false;
    int threads = random_between(random, 1, 6);
    for (int shape = 0; shape < SHAPES; shape++) {
        Op sized = draw_shape(random, op, shape);
        assert_ok(space_open(&test->runs[shape].space, &cpu_generic_generator, hardware, &sized,
                             threads, &test->error),
                  test->error);
    }
    test->config = random_config(random, &test->runs[0].space);
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        test->margins[operand] = random_between(random, 0, 1) * random_between(random, 1, 9);
    if (index % 4 != 2 || is_winograd(test->config.values[CPU_LOWERING]))
        return true;
    for (int shape = 0; shape < SHAPES; shape++)
        space_close(&test->runs[shape].space);
    return false;
}

/* PLAIN, with MARGIN bytes of FILL after every WIDTH bytes. */
static Blob *spread(const Blob *plain, size_t width, size_t margin, int fill) {
    size_t rows = plain->size / width;
    Blob *blob = blob_new(rows * (width + margin), &(Error){0});
    memset(blob->data, fill, blob->size);
    for (size_t row = 0; row < rows; row++)
        memcpy((char *)blob->data + row * (width + margin), (char *)plain->data + row * width,
               width);
    return blob;
}

static Bindings bind(const Case *test, Run *run, Blob *const *plain) {
    const Op *op = &run->space.op;
    size_t element = (size_t)dtype_size(op->dtype);
    Bindings bindings = {0};
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (!plain[operand])
            continue;
        int channels = operand == OPERAND_INPUT ? op->in_c : op->out_c;
        size_t margin = (size_t)test->margins[operand];
        Blob *tensor = spread(plain[operand], element * (size_t)channels, element * margin, 0x55);
        bool output = operand == OPERAND_OUTPUT;
        bindings.pitches[operand] = channels + test->margins[operand];
        bindings.tensors[operand].buffer =
            program_add_buffer(&run->build.program, "tensor", output ? BUFFER_OUTPUT : BUFFER_INPUT,
                               tensor->size, output ? NULL : tensor);
        if (output) {
            Blob *none = blob_new((size_t)op_output_elements(op), &(Error){0});
            run->ignored = spread(none, (size_t)channels, margin, 1);
            run->expected = blob_retain(tensor);
            run->output = bindings.tensors[operand].buffer;
            blob_release(none);
        }
        blob_release(tensor);
    }
    return bindings;
}

static bool emit_run(Case *test, Run *run, const OpConstants *constants) {
    const Op *op = &run->space.op;
    Sample sample;
    Blob *output = blob_new((size_t)(op_output_elements(op) * dtype_size(op->dtype)), &test->error);
    bool ok = sample_draw(op, 7, &sample, &test->error) &&
              reference_run(op, constants, &sample.inputs, output->data, &test->error);
    if (ok) {
        Blob *plain[] = {sample.input, op->const_b ? NULL : sample.weights, sample.residual,
                         output};
        Bindings bindings = bind(test, run, plain);
        run->build.program.threads = run->space.threads;
        ok = cpu_generic_generator.emit(&run->space, &test->config, constants, &bindings,
                                        &run->build, &test->error);
    }
    blob_release(output);
    sample_free(&sample);
    return ok;
}

static void build_case(void *context, int index) {
    Case *test = (Case *)context + index;
    Run *first = test->runs;
    Sample sample;
    test->built = sample_draw(&first->space.op, (uint64_t)index, &sample, &test->error);
    for (Run *run = first; test->built && run < first + SHAPES; run++)
        test->built = emit_run(test, run, &sample.constants);
    sample_free(&sample);
}

static void compile_case(void *context, int index) {
    Case *test = (Case *)context + index;
    test->built =
        build_compile(&test->runs[0].build, &test->runs[0].space.hardware->cpu, &test->error);
}

static void assert_same_kernel(const Run *largest, const Run *run) {
    const Program *a = &largest->build.program, *b = &run->build.program;
    assert_memory_equal(largest->space.knobs, run->space.knobs, sizeof run->space.knobs);
    assert_string_equal(text_string(&largest->build.source), text_string(&run->build.source));
    assert_int_equal(a->step_count, b->step_count);
    assert_int_equal(a->buffer_count, b->buffer_count);
    for (int i = 0; i < a->step_count; i++) {
        assert_string_equal(a->steps[i].call.symbol, b->steps[i].call.symbol);
        assert_int_equal(a->steps[i].call.parts, b->steps[i].call.parts);
        assert_true(a->steps[i].call.scratch_bytes >= b->steps[i].call.scratch_bytes);
    }
    for (int i = 0; i < a->buffer_count; i++) {
        assert_true(a->buffers[i].size >= b->buffers[i].size);
        if (a->buffers[i].role != BUFFER_CONSTANT)
            continue;
        assert_int_equal(a->buffers[i].size, b->buffers[i].size);
        assert_memory_equal(a->buffers[i].content->data, b->buffers[i].content->data,
                            a->buffers[i].size);
    }
}

static void check_run(Device *device, Case *test, Run *run) {
    Tolerance tolerance = cpu_generic_generator.tolerance(&run->space);
    Candidate candidate = {&run->build.program,
                           {.buffer = run->output,
                            .dtype = run->space.op.dtype,
                            .expected = run->expected,
                            .ignored = run->ignored,
                            .absolute = tolerance.absolute,
                            .relative = tolerance.relative}};
    TimingOptions options = {.min_runs = 1, .max_runs = 1, .deadline_s = 60};
    Timing timing;
    if (run != test->runs)
        program_add_module(&run->build.program, test->runs[0].build.program.modules[0]);
    assert_ok(device->time(device, &candidate, 1, &options, &timing, &test->error), test->error);
    if (timing.outcome != OUTCOME_OK)
        fail_case(&run->space, &test->config, timing.detail);
}

static void assert_built(const Case *cases, int count) {
    for (const Case *test = cases; test < cases + count; test++)
        if (!test->built)
            fail_case(&test->runs[0].space, &test->config, test->error.message);
}

static void free_case(Case *test) {
    for (Run *run = test->runs; run < test->runs + SHAPES; run++) {
        build_free(&run->build);
        blob_release(run->expected);
        blob_release(run->ignored);
        space_close(&run->space);
    }
}

/* ISA_COUNT stands for the device's own. One that the device lacks is only compiled. */
static void check_on(const char *spec, Isa isa, bool checked, int count) {
    Error error;
    Device *device = device_open(spec, &error);
    assert_ok(device, error);
    Hardware hardware = device->hardware;
    hardware.cpu.isa = isa == ISA_COUNT ? hardware.cpu.isa : isa;
    Random random = {1 + isa + 16 * checked};
    count = property_cases(count);
    Case *cases = xcalloc((size_t)count, sizeof *cases);
    for (int i = 0; i < count;)
        i += draw_case(&random, &hardware, i, &cases[i]);
    for (int i = 0; i < count * SHAPES; i++)
        cases[i / SHAPES].runs[i % SHAPES].build.checked = checked;
    parallel_for(count, build_case, cases);
    assert_built(cases, count);
    for (int i = 0; i < count * SHAPES; i++) {
        const Case *test = &cases[i / SHAPES];
        assert_same_kernel(test->runs, &test->runs[i % SHAPES]);
        const Space *space = &test->runs[i % SHAPES].space;
        assert_int_equal(cpu_generic_generator.check(space, &test->config, space->knob_count), 0);
    }
    parallel_for(count, compile_case, cases);
    assert_built(cases, count);
    for (Case *test = cases; test < cases + count; test++) {
        for (int shape = 0; hardware.cpu.isa <= device->hardware.cpu.isa && shape < SHAPES; shape++)
            check_run(device, test, &test->runs[shape]);
        free_case(test);
    }
    free(cases);
    device->close(device);
}

static void host_kernels_match_the_reference_at_every_shape(void **state) {
    (void)state;
    check_on("cpu", ISA_COUNT, false, 16);
}

static void other_instruction_sets_match_too(void **state) {
    (void)state;
    check_on("cpu", ISA_PORTABLE, false, 3);
#ifdef __x86_64__
    check_on("cpu", ISA_AVX2, false, 4);
    check_on("cpu", ISA_AVX512, false, 2);
#endif
}

static void checked_kernels_raise_no_false_alarm(void **state) {
    (void)state;
    check_on("cpu", ISA_COUNT, true, 2);
}

static void aarch64_kernels_match_too(void **state) {
    (void)state;
    const char *spec = aarch64_device("cpu");
    check_on(spec, ISA_NEON, false, 3);
    check_on(spec, ISA_NEON_DOT, false, 9);
}

static void channels_that_vary_must_be_alike(void **state) {
    (void)state;
    Hardware hardware = made_up_cpu(ISA_AVX2);
    Op op = op_matmul(DTYPE_FP32, 4, 4, 2);
    op.const_b = false;
    op.varying = VARY_OUT_C;
    Space space;
    Error error;
    assert_ok(space_open(&space, &cpu_generic_generator, &hardware, &op, 1, &error), error);
    Config config = cpu_generic_generator.default_config(&space);
    Build build = {0};
    OpConstants constants = {.bias = (float[]){1, 2}};
    assert_false(
        cpu_generic_generator.emit(&space, &config, &constants, &(Bindings){0}, &build, &error));
    assert_non_null(strstr(error.message, "share one bias"));
    build_free(&build);
    space_close(&space);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_kernels_match_the_reference_at_every_shape),
        cmocka_unit_test(other_instruction_sets_match_too),
        cmocka_unit_test(checked_kernels_raise_no_false_alarm),
        cmocka_unit_test(aarch64_kernels_match_too),
        cmocka_unit_test(channels_that_vary_must_be_alike),
    };
    setenv("NPUTUNE_AGENT", BINARY_DIR "/nputune-agent", 0);
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
