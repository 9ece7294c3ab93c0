/* Generated dma-npu kernels, run in the simulator against the reference. */
#include <stdio.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "hw/agent/check.h"
#include "hw/dma/simulator.h"
#include "kernels/dma/generator.h"
#include "kernels/dma/plan.h"
#include "kernels/reference.h"
#include "kernels/trial.h"
#include "tests/kernels/dma/random_chips.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

typedef struct {
    Hardware hardware;
    Space space;
    Config config;
    TrialData *data;
    Build build;
    Candidate candidate;
    DmaCounts counts;
    bool right;
    Error error;
} Case;

static void open_case(Case *test, const Op *op) {
    assert_ok(space_open(&test->space, &dma_generator, &test->hardware, op, 1, &test->error),
              test->error);
}

static void close_case(Case *test) {
    build_free(&test->build);
    trial_data_free(test->data);
    space_close(&test->space);
}

static bool simulate(Case *test, const Program *program) {
    const Expectation *expectation = &test->candidate.expectation;
    void **outputs = xcalloc((size_t)program->buffer_count, sizeof *outputs);
    void *output = outputs[expectation->buffer] = xcalloc(1, expectation->expected->size);
    bool right =
        dma_simulate(program, &test->hardware.dma, outputs, &test->counts, NULL, &test->error) &&
        check_output(expectation, output, &test->error);
    free(output);
    free(outputs);
    return right;
}

static void run_case(void *context, int index) {
    Case *test = (Case *)context + index;
    test->data = trial_data_new(&test->space, (uint64_t)index, &test->error);
    test->right =
        test->data &&
        trial_build(test->data, &test->config, &test->build, &test->candidate, &test->error) &&
        simulate(test, &test->build.program);
}

static void expect_right(const Case *test) {
    if (!test->right)
        fail_case(&test->space, &test->config, test->error.message);
    DmaPlan plan;
    dma_plan(&test->space, &test->config, &plan);
    assert_int_equal(test->counts.macs, op_macs(&test->space.op));
    assert_true(test->counts.sram_bytes <= (size_t)plan.sram_bytes);
}

static void random_kernels_match_the_reference(void **state) {
    (void)state;
    Random random = {7};
    int count = property_cases(48);
    Case *cases = xcalloc((size_t)count, sizeof *cases);
    for (int i = 0; i < count; i++) {
        Op op = random_op(&random, i % 2 ? DTYPE_INT8 : i % 4 ? DTYPE_FP32 : DTYPE_FP16);
        op.asymmetric_weights = false;
        op.activation = (Activation)(i % ACTIVATION_COUNT);
        cases[i].hardware = random_dma_npu(&random);
        cases[i].build.checked = i % 3 == 0;
        open_case(&cases[i], &op);
        cases[i].config = i % 5 ? random_config(&random, &cases[i].space)
                                : dma_generator.default_config(&cases[i].space);
    }
    parallel_for(count, run_case, cases);
    for (int i = 0; i < count; i++) {
        expect_right(&cases[i]);
        close_case(&cases[i]);
    }
    free(cases);
}

static Op padded_convolution(int channels, int size, int groups) {
    Op op = op_conv2d(DTYPE_INT8, channels, size, size, channels, 3, 3);
    op.groups = groups;
    op.pad_t = op.pad_l = op.pad_b = op.pad_r = 1;
    return op;
}

static void choose(Case *test, const char *point) {
    cJSON *json = cJSON_Parse(point);
    assert_ok(config_from_json(&test->space, json, &test->config, &test->error), test->error);
    cJSON_Delete(json);
}

/* Runs the kernel without the line of its source that holds WAIT. */
static bool survives_without(Case *test, const char *wait) {
    const char *source = text_string(&test->build.source);
    Build mutant = {0};
    text_append(&mutant.source, source, (size_t)(wait - source));
    text_printf(&mutant.source, "%s", strchr(wait, '\n'));
    assert_ok(build_compile(&mutant, &test->hardware.cpu, &test->error), test->error);
    Program program = test->build.program;
    program.modules = mutant.program.modules;
    bool survives = simulate(test, &program);
    build_free(&mutant);
    return survives;
}

static void expect_every_wait_needed(Case *test) {
    run_case(test, 0);
    expect_right(test);
    int waits = 0;
    for (const char *wait = text_string(&test->build.source);
         (wait = strstr(wait + 1, "npu_wait(npu,")); waits++) {
        if (survives_without(test, wait))
            fail_case(&test->space, &test->config, xprintf("needs no %.40s", wait));
        const char *message = test->error.message;
        assert_true(strstr(message, "wait") || strstr(message, "pending"));
    }
    assert_true(waits >= 4);
}

static void removing_any_wait_is_caught(void **state) {
    (void)state;
    Random random = {3};
    for (int i = 0; i < property_cases(8); i++) {
        Case test = {.hardware = npu_256()};
        test.hardware.dma.dma_channels = random_between(&random, 1, 4);
        test.hardware.dma.sram_bytes *= 4;
        Op op = padded_convolution(32, 6, 1);
        op.residual = random_between(&random, 0, 1);
        open_case(&test, &op);
        test.config = random_config(&random, &test.space);
        test.config.values[DMA_KNOB_DEPTH] = 1 + i % DMA_MAX_DEPTH;
        expect_every_wait_needed(&test);
        close_case(&test);
    }
}

static void the_grouped_convolution_has_its_small_tile_and_a_busy_one(void **state) {
    (void)state;
    Op op = padded_convolution(128, 56, 4);
    Case test = {.hardware = npu_256()};
    open_case(&test, &op);
    choose(&test, "{\"out_channels\": 32, \"in_channels\": 16, \"rows\": 1, \"columns\": 1, "
                  "\"keep\": \"none\", \"depth\": 1}");
    DmaPlan plan;
    dma_plan(&test.space, &test.config, &plan);
    assert_int_equal(plan.buffers[DMA_WEIGHTS].bytes, 4608);
    assert_int_equal(plan.buffers[DMA_INPUT].bytes, 144);
    assert_int_equal(plan.buffers[DMA_SUMS].bytes, 128);

    choose(&test, "{\"out_channels\": 32, \"in_channels\": 32, \"rows\": 4, \"columns\": 8, "
                  "\"keep\": \"weights\", \"depth\": 2}");
    run_case(&test, 0);
    expect_right(&test);
    assert_true(test.counts.mac_busy_cycles >= test.counts.cycles * 95 / 100);
    close_case(&test);
}

/* Adds a buffer that holds PLAIN's pixels PITCH apart, from the second element of each. */
static BufferRef add_view(Program *program, BufferRole role, const int8_t *plain, int64_t elements,
                          int channels, int pitch) {
    Blob *wide = blob_new((size_t)(elements / channels * pitch), &(Error){0});
    for (int64_t i = 0; plain && i < elements; i++)
        ((int8_t *)wide->data)[i / channels * pitch + 1 + i % channels] = plain[i];
    int buffer = program_add_buffer(program, "view", role, wide->size, plain ? wide : NULL);
    blob_release(wide);
    return (BufferRef){buffer, 1};
}

static void check_views(const Op *op) {
    Case test = {.hardware = npu_256()};
    test.hardware.dma.sram_bytes = 2048;
    open_case(&test, op);
    Sample sample;
    assert_ok(sample_draw(op, 1, &sample, &test.error), test.error);
    int64_t outputs = op_output_elements(op);
    int8_t *expected = xcalloc((size_t)outputs, 1);
    assert_ok(reference_run(op, &sample.constants, &sample.inputs, expected, &test.error),
              test.error);

    const int8_t *plain[] = {sample.inputs.input, sample.inputs.b, sample.inputs.residual, NULL};
    int64_t elements[] = {op_input_elements(op), op_weight_elements(op), outputs, outputs};
    Bindings bindings = {0};
    Program *program = &test.build.program;
    program->threads = 1;
    for (int i = 0; i < OPERAND_COUNT; i++) {
        int channels = i == OPERAND_INPUT ? op->in_c : op->out_c;
        bindings.pitches[i] = channels + 2 + i;
        bindings.tensors[i] = add_view(program, i == OPERAND_OUTPUT ? BUFFER_OUTPUT : BUFFER_INPUT,
                                       plain[i], elements[i], channels, bindings.pitches[i]);
    }
    test.config = dma_generator.default_config(&test.space);
    assert_ok(dma_generator.emit(&test.space, &test.config, &sample.constants, &bindings,
                                 &test.build, &test.error) &&
                  build_compile(&test.build, &test.hardware.cpu, &test.error),
              test.error);

    Program wanted = {0};
    add_view(&wanted, BUFFER_INPUT, expected, outputs, op->out_c, bindings.pitches[OPERAND_OUTPUT]);
    test.candidate.expectation = (Expectation){bindings.tensors[OPERAND_OUTPUT].buffer, DTYPE_INT8,
                                               wanted.buffers[0].content};
    assert_ok(simulate(&test, program), test.error);
    program_free(&wanted);
    free(expected);
    sample_free(&sample);
    close_case(&test);
}

static void operands_may_be_views_of_wider_tensors(void **state) {
    (void)state;
    Op convolution = padded_convolution(12, 7, 3), product = op_matmul(DTYPE_INT8, 19, 70, 37);
    convolution.residual = product.residual = true;
    convolution.batch = product.batch = 2;
    product.const_b = false;
    check_views(&convolution);
    check_views(&product);
}

static void expect_refusal(const Hardware *hardware, const Op *op, const char *cause) {
    Space space;
    Error error;
    assert_false(space_open(&space, &dma_generator, hardware, op, 1, &error));
    assert_contains(error.message, cause);
}

static void refusals_name_their_cause(void **state) {
    (void)state;
    Hardware hardware = npu_256();
    Op op = op_matmul(DTYPE_FP32, 8, 8, 8);
    expect_refusal(&hardware, &op, "dtype is fp32");
    op.dtype = DTYPE_INT8;
    op.asymmetric_weights = true;
    expect_refusal(&hardware, &op, "asymmetric_weights");
    op = op_conv2d(DTYPE_INT8, 1, 1, 200, 1, 1, 200);
    hardware.dma.sram_bytes = 256;
    expect_refusal(&hardware, &op, "SRAM has 256");
}

static void a_refused_prefix_has_no_legal_point(void **state) {
    (void)state;
    Random random = {11};
    for (int i = 0; i < property_cases(300); i++) {
        Op op = random_op(&random, DTYPE_INT8);
        op.asymmetric_weights = false;
        Case test = {.hardware = random_dma_npu(&random)};
        open_case(&test, &op);
        for (int draw = 0; draw < 50; draw++) {
            for (int k = 0; k < DMA_KNOB_COUNT; k++) {
                const Knob *knob = &test.space.knobs[k];
                test.config.values[k] = knob->values[random_between(&random, 0, knob->count - 1)];
            }
            bool legal = !dma_check(&test.space, &test.config, DMA_KNOB_COUNT);
            for (int fixed = 0; legal && fixed < DMA_KNOB_COUNT; fixed++)
                assert_int_equal(dma_check(&test.space, &test.config, fixed), DMA_LEGAL);
        }
        close_case(&test);
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_kernels_match_the_reference),
        cmocka_unit_test(removing_any_wait_is_caught),
        cmocka_unit_test(the_grouped_convolution_has_its_small_tile_and_a_busy_one),
        cmocka_unit_test(operands_may_be_views_of_wider_tensors),
        cmocka_unit_test(refusals_name_their_cause),
        cmocka_unit_test(a_refused_prefix_has_no_legal_point),
    };
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
