/* The CPU steps of NPU programs, on random windows of cubes, against scalar formulas. */
#include "base/half.h"
#include "base/memory.h"
#include "base/random.h"
#include "hw/device.h"
#include "kernels/activation.h"
#include "kernels/reference.h"
#include "kernels/rknpu/host_step.h"
#include "kernels/sample.h"
#include "tests/support/support.h"

enum { SURFACES = 6, CHANNEL_SHIFT = 14, MULTIPLIER = 20011, SHIFT = 22 };

typedef struct {
    Random random;
    Space space;
    Sample sample;
    Build build;
    int element, lanes, height, width;
    Blob *source, *residual, *before, *expected;
    int32_t bias[SURFACES * 16];
    int16_t multipliers[SURFACES * 16];
} Case;

static int draw(Case *test, int low, int high) {
    return random_between(&test->random, low, high);
}

static Blob *draw_cube(Case *test, int surfaces, int element) {
    Error error;
    Blob *cube = blob_new((size_t)surfaces * (size_t)(test->height * test->width) * 16, &error);
    assert_ok(cube, error);
    for (size_t i = 0; i < cube->size / (size_t)element; i++) {
        int value = draw(test, -20000, 20000);
        if (element == 1)
            ((uint8_t *)cube->data)[i] = (uint8_t)value;
        else if (element == 2)
            ((uint16_t *)cube->data)[i] = half_from_float((float)value / 4000);
        else if (test->element == 1)
            ((int32_t *)cube->data)[i] = value;
        else
            ((float *)cube->data)[i] = (float)value / 4000;
    }
    return cube;
}

static void *element_of(const Case *test, const Blob *cube, int element, int channel, int y,
                        int x) {
    int lanes = 16 / element, atom = (channel / lanes * test->height + y) * test->width + x;
    return (char *)cube->data + (size_t)atom * 16 + (size_t)(channel % lanes * element);
}

static HostView add_cube(Case *test, Blob *content, BufferRole role, int surface, int y, int x) {
    int buffer = program_add_buffer(&test->build.program, "cube", role, content->size,
                                    role == BUFFER_OUTPUT ? NULL : content);
    return host_view((BufferRef){buffer, 0}, test->height, test->width, surface, y, x);
}

/* Buffer 0 is the output. A first step fills it, so that a write outside a window shows. */
static void open_case(Case *test, const Hardware *hardware, int seed) {
    Error error;
    *test = (Case){.random = {(uint64_t)seed}};
    Op op = op_matmul(seed % 2 ? DTYPE_INT8 : DTYPE_FP16, 1, 1, SURFACES * 16);
    op.activation = (Activation)draw(test, 0, ACTIVATION_COUNT - 1);
    op.residual = draw(test, 0, 1);
    op.residual_relu = op.residual && draw(test, 0, 1);
    test->space = (Space){.hardware = hardware, .op = op, .threads = 2};
    assert_ok(sample_draw(&op, (uint64_t)seed, &test->sample, &error), error);
    test->element = (int)dtype_size(op.dtype);
    test->lanes = 16 / test->element;
    test->height = draw(test, 1, 23);
    test->width = draw(test, 1, 31);
    test->before = draw_cube(test, SURFACES, test->element);
    test->residual = draw_cube(test, SURFACES, test->element);
    test->expected = blob_copy(test->before->data, test->before->size, &error);
    assert_ok(test->expected, error);
    test->build.program.threads = 2;
    HostView output = add_cube(test, test->before, BUFFER_OUTPUT, 0, 0, 0);
    HostCopy copy = host_plain_copy(op.dtype, add_cube(test, test->before, BUFFER_INPUT, 0, 0, 0),
                                    output, SURFACES, test->height, test->width);
    host_add_copy(&test->build, &test->space, &copy);
}

static void run_and_close(Case *test, Device *device, Tolerance tolerance) {
    Error error;
    Program *program = &test->build.program;
    program->steps[1].call.parts = draw(test, 1, 7);
    assert_true(program->steps[1].call.estimated_us > 0);
    assert_ok(build_compile(&test->build, &test->space.hardware->cpu, &error), error);
    Candidate candidate = {program,
                           {.dtype = test->space.op.dtype,
                            .expected = test->expected,
                            .absolute = tolerance.absolute,
                            .relative = tolerance.relative}};
    TimingOptions options = {.min_runs = 1, .max_runs = 1, .deadline_s = 60};
    Timing timing;
    assert_ok(device->time(device, &candidate, 1, &options, &timing, &error), error);
    if (timing.outcome != OUTCOME_OK)
        fail_msg("%s on %s: %s", program->steps[1].name, isa_name(test->space.hardware->cpu.isa),
                 timing.detail);
    Blob *blobs[] = {test->source, test->residual, test->before, test->expected};
    for (int i = 0; i < COUNT_OF(blobs); i++)
        blob_release(blobs[i]);
    sample_free(&test->sample);
    build_free(&test->build);
}

static int64_t shift_to_even(int64_t value, int shift) {
    return (value + ((int64_t)1 << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

static void expect_int8(const Case *test, int partials, int k, int y, int x) {
    const OpConstants *constants = &test->sample.constants;
    const Op *op = &test->space.op;
    int8_t *output = element_of(test, test->expected, 1, k, y, x);
    int64_t level = (int64_t) * (int8_t *)element_of(test, test->source, 1, k, y, x);
    if (partials) {
        int64_t sum = test->bias[k];
        for (int i = 0; i < partials; i++)
            sum += *(int32_t *)element_of(test, test->source, 4, i * SURFACES * 16 + k, y, x);
        sum = shift_to_even(sum * test->multipliers[k], CHANNEL_SHIFT);
        level = shift_to_even(sum * MULTIPLIER, SHIFT) + constants->linear.zero_point;
    }
    level = clamp_int(level, constants->q_min, constants->q_max);
    *output = (int8_t)(op_uses_table(op) ? constants->table[level + 128] : level);
    if (op->residual)
        *output = reference_add_residual(op, constants, *output,
                                         *(int8_t *)element_of(test, test->residual, 1, k, y, x));
}

static void expect_fp16(const Case *test, int partials, int k, int y, int x) {
    const OpConstants *constants = &test->sample.constants;
    const Op *op = &test->space.op;
    float value =
        partials ? 0 : half_to_float(*(uint16_t *)element_of(test, test->source, 2, k, y, x));
    for (int i = 0; i < partials; i++)
        value += *(float *)element_of(test, test->source, 4, i * SURFACES * 8 + k, y, x);
    value = activation_apply(op->activation, constants->alpha, constants->beta,
                             value + ((const float *)constants->bias)[k]);
    if (op->residual)
        value += half_to_float(*(uint16_t *)element_of(test, test->residual, 2, k, y, x));
    *(uint16_t *)element_of(test, test->expected, 2, k, y, x) =
        half_from_float(op->residual_relu ? fmaxf(value, 0) : value);
}

static BufferRef add_constants(Case *test) {
    for (int k = 0; k < SURFACES * 16; k++) {
        test->bias[k] = draw(test, -9000, 9000);
        test->multipliers[k] = (int16_t)(k % 3 ? draw(test, 2048, 32767) : 8192); /* ties */
    }
    HostChannels channels = {
        SURFACES * 16,     test->element == 1 ? test->bias : test->sample.constants.bias,
        test->multipliers, CHANNEL_SHIFT,
        MULTIPLIER,        SHIFT};
    Error error;
    BufferRef constants;
    assert_ok(host_add_constants(&test->build, &test->space, &test->sample.constants, &channels,
                                 &constants, &error),
              error);
    return constants;
}

static void check_finish(Case *test, Device *device) {
    const Op *op = &test->space.op;
    int partials = draw(test, 0, 1) ? draw(test, 1, 3) : 0,
        widening = partials ? 4 / test->element : 1;
    int first = draw(test, 0, SURFACES - 1), y = draw(test, 0, test->height - 1);
    int x = draw(test, 0, 1) ? draw(test, 0, test->width - 1) : 0;
    bool in_place = !partials && draw(test, 0, 1);
    test->source = in_place ? blob_retain(test->before)
                            : draw_cube(test, SURFACES * widening * (partials ? partials : 1),
                                        partials ? 4 : test->element);
    HostFinish finish = {
        .epilogue = {op->dtype, partials, op->dtype == DTYPE_FP16, op->activation, op->residual,
                     op->residual_relu},
        .surfaces = draw(test, 1, SURFACES - first),
        .first_surface = first,
        .target = host_view((BufferRef){0}, test->height, test->width, first, y, x),
        .partial_pitch = (int64_t)SURFACES * widening * test->height * test->width};
    finish.rows = draw(test, 1, test->height - y);
    finish.columns = x ? draw(test, 1, test->width - x) : test->width;
    finish.constants = add_constants(test);
    finish.residual = add_cube(test, test->residual, BUFFER_INPUT, first, y, x);
    finish.source = in_place ? finish.target
                             : add_cube(test, test->source, BUFFER_INPUT, first * widening, y, x);
    host_add_finish(&test->build, &test->space, &finish);
    for (int k = first * test->lanes; k < (first + finish.surfaces) * test->lanes; k++)
        for (int i = 0; i < finish.rows * finish.columns; i++)
            (test->element == 1 ? expect_int8 : expect_fp16)(
                test, partials, k, y + i / finish.columns, x + i % finish.columns);
    run_and_close(test, device, sample_tolerance(op));
}

static void expect_copy(const Case *test, const HostCopy *copy, int y, int x) {
    int run = copy->channels + copy->fill_channels, row = y - copy->top, column = x - copy->left;
    bool inner = row >= 0 && row < copy->inner_rows && column >= 0 && column < copy->inner_columns;
    for (int k = 0; k < copy->groups * run; k++) {
        int channel = copy->source_channel + k / run * copy->source_group_pitch + k % run;
        const void *from = &copy->fill;
        if (inner && k % run < copy->channels)
            from = element_of(test, test->source, test->element, channel, row,
                              column * copy->column_step);
        memcpy(element_of(test, test->expected, test->element, copy->target_channel + k, y, x),
               from, (size_t)test->element);
    }
}

static void check_copy(Case *test, Device *device) {
    test->source = draw_cube(test, SURFACES, test->element);
    HostCopy copy =
        host_plain_copy(test->space.op.dtype, add_cube(test, test->source, BUFFER_INPUT, 0, 0, 0),
                        host_view((BufferRef){0}, test->height, test->width, 0, 0, 0), 1,
                        draw(test, 1, test->height), test->width);
    copy.top = draw(test, 0, copy.rows / 3);
    copy.inner_rows = draw(test, 0, copy.rows - copy.top);
    if (draw(test, 0, 1)) {
        copy.columns = draw(test, 1, test->width);
        copy.column_step = draw(test, 1, 3);
        copy.left = draw(test, 0, copy.columns / 3);
        copy.inner_columns = (copy.columns - copy.left) / copy.column_step;
    }
    int unit = draw(test, 0, 1) ? test->lanes : 1, most = test->lanes / unit;
    copy.groups = draw(test, 1, 2);
    copy.channels = draw(test, 1, test->lanes);
    copy.fill_channels = unit > 1 ? unit - copy.channels : draw(test, 0, test->lanes);
    copy.source_channel = unit * draw(test, 0, 2 * most);
    copy.source_group_pitch = unit * draw(test, 1, 2 * most);
    copy.target_channel = unit * draw(test, 0, 2 * most);
    copy.fill = draw(test, 0, 0x4000);
    host_add_copy(&test->build, &test->space, &copy);
    for (int i = 0; i < copy.rows * copy.columns; i++)
        expect_copy(test, &copy, i / copy.columns, i % copy.columns);
    run_and_close(test, device, (Tolerance){0, 0});
}

/* Tries every instruction set from FIRST to the device's own. */
static void check_on(const char *spec, Isa first) {
    Error error;
    Device *device = device_open(spec, &error);
    assert_ok(device, error);
    Hardware hardware = device->hardware;
    if (hardware.cpu.isa >= ISA_NEON)
        first = ISA_NEON;
    for (hardware.cpu.isa = first; hardware.cpu.isa <= device->hardware.cpu.isa;
         hardware.cpu.isa++) {
        for (int i = 0; i < property_cases(120); i++) {
            Case test;
            open_case(&test, &hardware, i + 1000 * (int)hardware.cpu.isa);
            (i % 3 ? check_finish : check_copy)(&test, device);
        }
    }
    device->close(device);
}

static void steps_match_their_formulas(void **state) {
    (void)state;
    check_on("cpu", ISA_PORTABLE);
}

static void aarch64_steps_match_their_formulas(void **state) {
    (void)state;
    const char *spec = aarch64_device("cpu");
    check_on(spec, ISA_NEON);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_match_their_formulas),
        cmocka_unit_test(aarch64_steps_match_their_formulas),
    };
    setenv("NPUTUNE_AGENT", BINARY_DIR "/nputune-agent", 0);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
