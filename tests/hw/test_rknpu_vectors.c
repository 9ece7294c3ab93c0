/* Given other generators' tilings, the encoder and the packers must write what those wrote. */
#include "base/half.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "hw/rknpu/registers.h"
#include "hw/rknpu/task.h"
#include "tests/hw/vectors.h"
#include "tests/support/support.h"

enum { OFFSETS = 0x6000, SIMPLE_RECORD_SHIFT = 14 };

static bool is(const char *text, const char *other) {
    return strcmp(text, other) == 0;
}

static bool is_convolution(const VectorCase *vector) {
    return is(vector->op, "conv") || is(vector->op, "depthwise") || is(vector->op, "matmul");
}

static bool is_per_channel(const VectorCase *vector) {
    return strstr(vector->epilogue, "perchannel") != NULL;
}

static RknpuMode mode_of(const VectorCase *vector) {
    if (is(vector->in_type, "int8"))
        return is(vector->out_type, "int8") ? RKNPU_INT8 : RKNPU_INT8_TO_INT32;
    return is(vector->out_type, "fp16") ? RKNPU_FP16 : RKNPU_FP16_TO_FP32;
}

static RknpuEpilogue int8_epilogue(const VectorCase *vector) {
    RknpuEpilogue epilogue = {
        .operands = is_per_channel(vector) ? RKNPU_RECORDS : RKNPU_BIAS,
        .record_shift = SIMPLE_RECORD_SHIFT,
        .clamp.relu = strstr(vector->epilogue, "relu") != NULL,
        .weight_zero_point = vector->weight_zero,
        .output_zero_point = vector->out_zero,
    };
    float gain = vector->in_scale * vector->weight_scale / vector->out_scale;
    assert_true(rknpu_gain_encode(gain, &epilogue.gain));
    if (vector->add_address)
        assert_true(rknpu_add_residual(&epilogue, 1, -7));
    return epilogue;
}

/* The table is the case's choice, like its tiling. */
static void read_table(const VectorCase *vector, RknpuLut *lut) {
    bool silu = is(vector->epilogue, "lut_silu");
    *lut = (RknpuLut){.index_scale = half_from_float(silu ? 1024 : 5216),
                      .offset = silu ? -512 : -16384,
                      .exponent = silu ? 10 : 14};
    for (int i = 0, entry = 0; i < vector->tasks[0].word_count; i++) {
        uint64_t word = vector->tasks[0].words[i];
        if ((word & 0xFFFF) != DPU_LUT_ACCESS_DATA)
            continue;
        lut->entries[entry / RKNPU_LUT_ENTRIES][entry % RKNPU_LUT_ENTRIES] =
            (int16_t)rknpu_word_value(word);
        entry++;
    }
}

static RknpuEpilogue epilogue_of(const VectorCase *vector, RknpuLut *lut) {
    if (mode_of(vector) == RKNPU_INT8)
        return int8_epilogue(vector);
    if (strstr(vector->epilogue, "lut_")) {
        read_table(vector, lut);
        return (RknpuEpilogue){.lut = lut};
    }
    if (vector->add_address)
        return (RknpuEpilogue){.combine =
                                   is(vector->epilogue, "ew_add") ? RKNPU_ADD : RKNPU_MULTIPLY};
    return (RknpuEpilogue){0};
}

/* Makes TASK a layer of its own, on the cubes numbered INDEX. */
static void use_own_cubes(RknpuConv *task, int index) {
    task->in_h = task->out_h = task->out_rows;
    task->out_row = 0;
    task->at[RKNPU_AT_INPUT] += (uint32_t)(index * task->in_h * task->channels * 2);
    task->at[RKNPU_AT_OUTPUT] += (uint32_t)(index * task->out_h * task->kernels * 2);
}

static RknpuConv task_of(const VectorCase *vector, int index, RknpuLut *lut) {
    const VectorTask *tile = &vector->tasks[index];
    const VectorTask *next = index + 1 < vector->task_count ? tile + 1 : NULL;
    RknpuConv task = {
        .mode = mode_of(vector),
        .depthwise = is(vector->op, "depthwise"),
        .in_h = vector->height,
        .in_w = vector->width,
        .out_h = vector->out_height,
        .out_w = vector->out_width,
        .channels = vector->channels,
        .kh = vector->kernel_height,
        .kw = vector->kernel_width,
        .stride_h = vector->stride_y,
        .stride_w = vector->stride_x,
        .dilation_h = vector->dilation_y,
        .dilation_w = vector->dilation_x,
        .pad_t = vector->pad_top,
        .pad_l = vector->pad_left,
        .pad_value = vector->in_zero,
        .partial_groups = strstr(vector->flags, "partial_") != NULL,
        .epilogue = epilogue_of(vector, lut),
        .out_row = tile->out_row,
        .out_rows = tile->out_rows,
        .first_kernel = tile->first_kernel,
        .kernels = tile->kernels,
        .in_rows = tile->in_rows,
        .data_banks = tile->data_banks,
        .weight_reuse = tile->weight_reuse,
        .data_reuse = tile->data_reuse,
        .at = {vector->in_address, vector->weight_address, vector->bias_address,
               vector->out_address, vector->add_address, next ? next->address : 0},
        .next_words = next ? next->word_count : 0,
    };
    if (vector_has_flag(vector, "cube_per_task"))
        use_own_cubes(&task, index);
    return task;
}

/* The differences of docs/internals/npu-kernels.md. Each allows one value, where that can be
 * stated. */
typedef struct {
    const VectorCase *vector;
    int offset;
    int64_t ours, theirs; /* -1 if not written */
} Difference;

static bool pad_lanes(const Difference *d) {
    return d->offset == CNA_PAD_CON1 && is(d->vector->generator, "L") &&
           ((d->ours & 0xFFFF) == (d->theirs & 0xFFFF) || vector_has_flag(d->vector, "pad_lanes") ||
            d->vector->kernel_height == 1);
}

static bool residual_gain(const Difference *d) {
    return d->offset == DPU_EW_CVT_SCALE_VALUE && vector_has_flag(d->vector, "ew_gain_1") &&
           d->theirs == 1;
}

static bool zero_point_operand(const Difference *d) {
    return d->offset == DPU_BS_OW_OP && vector_has_flag(d->vector, "bad_ow_op") && d->ours == 0 &&
           d->theirs == d->vector->kernels - 1;
}

static bool missing_reader(const Difference *d) {
    return vector_has_flag(d->vector, "no_rdma") &&
           ((d->offset >= RDMA_S_POINTER && d->theirs < 0) ||
            (d->offset == PC_OPERATION_ENABLE && d->theirs == 0x0D));
}

static bool last_link(const Difference *d) {
    if (d->offset == PC_REGISTER_AMOUNTS)
        return d->ours == 0 && d->theirs == 126 / 2 - 1 && is(d->vector->generator, "R");
    return d->offset == PC_BASE_ADDRESS && d->ours < 0 && d->theirs == 0;
}

static bool table_slope(const Difference *d) {
    return (d->offset == 0x4120 || d->offset == 0x4124) && is(d->vector->epilogue, "lut_tanh") &&
           d->ours == 0;
}

static bool (*const known_differences[])(const Difference *) = {
    pad_lanes, residual_gain, zero_point_operand, missing_reader, last_link, table_slope};

/* The value and the target of the last write to each register. */
static void read_registers(const uint64_t *words, int count, int64_t *values, int *targets) {
    for (int i = 0; i < OFFSETS; i++)
        values[i] = -1;
    for (int i = 0; i < count; i++) {
        values[words[i] & 0xFFFF] = rknpu_word_value(words[i]);
        targets[words[i] & 0xFFFF] = (int)(words[i] >> 48);
    }
}

static int count_surprises(const VectorCase *vector, int index, int *uses) {
    static int64_t ours[OFFSETS], theirs[OFFSETS];
    static int our_targets[OFFSETS], their_targets[OFFSETS];
    uint64_t words[RKNPU_LUT_TASK_WORDS];
    RknpuLut lut;
    RknpuConv task = task_of(vector, index, &lut);
    Error error;
    assert_ok(rknpu_task_encode(&task, words, NULL, &error), error);
    const VectorTask *tile = &vector->tasks[index];
    read_registers(words, rknpu_task_words(&task), ours, our_targets);
    read_registers(tile->words, tile->word_count, theirs, their_targets);
    if (task.epilogue.lut) /* the tables, in place, 4 words later for Mesa's head */
        assert_memory_equal(words + 97, tile->words + 93, 8 * 2 * (RKNPU_LUT_ENTRIES + 1));
    int surprises = 0;
    for (int offset = 0; offset < OFFSETS; offset++) {
        Difference d = {vector, offset, ours[offset], theirs[offset]};
        if (d.ours >= 0 && d.theirs >= 0)
            assert_int_equal(our_targets[offset], their_targets[offset]);
        bool explained = d.ours == d.theirs;
        for (int i = 0; i < COUNT_OF(known_differences) && !explained; i++)
            uses[i] += explained = known_differences[i](&d);
        if (!explained)
            print_error("%s task %d, 0x%04X: ours %llX, theirs %llX\n", vector->name, index, offset,
                        (long long)d.ours, (long long)d.theirs);
        surprises += !explained;
    }
    return surprises;
}

static void registers_match_but_for_known_differences(void **state) {
    (void)state;
    int count, tasks = 0, surprises = 0, uses[COUNT_OF(known_differences)] = {0};
    const VectorCase *vectors = vector_cases(&count);
    for (const VectorCase *vector = vectors; vector < vectors + count; vector++)
        for (int i = 0; is_convolution(vector) && i < vector->task_count; i++, tasks++)
            surprises += count_surprises(vector, i, uses);
    assert_int_equal(surprises, 0);
    assert_int_equal(tasks, 134);
    for (int i = 0; i < COUNT_OF(uses); i++)
        if (!uses[i])
            fail_msg("known difference %d never occurs", i);
}

static void *source_tensor(const VectorCase *vector, size_t count,
                           float (*value)(const VectorCase *, size_t)) {
    bool int8 = is(vector->in_type, "int8");
    void *data = xcalloc(count, int8 ? 1 : 2);
    for (size_t i = 0; i < count; i++)
        if (int8)
            ((int8_t *)data)[i] = (int8_t)value(vector, i);
        else
            ((uint16_t *)data)[i] = half_from_float(value(vector, i));
    return data;
}

/* Frees PACKED. */
static void expect_buffer(const VectorCase *vector, VectorBufferKind kind, void *packed,
                          size_t size) {
    const VectorBuffer *buffer = &vector->buffers[kind];
    if (size != buffer->size || vector_crc(packed, size) != buffer->crc)
        fail_msg("%s: buffer %d differs (%zu bytes, theirs %zu)", vector->name, kind, size,
                 buffer->size);
    if (buffer->data)
        assert_memory_equal(packed, buffer->data, size);
    free(packed);
}

static void expect_input(const VectorCase *vector) {
    RknpuCube cube = {(int64_t)vector->height * vector->width, vector->channels,
                      (int)round_up(vector->channels, 16), rknpu_input_element(mode_of(vector))};
    void *plain = source_tensor(vector, (size_t)cube.pixels * (size_t)cube.channels, vector_input);
    void *packed = xcalloc(rknpu_cube_bytes(&cube), 1);
    rknpu_pack_cube(&cube, plain, vector->in_zero, packed);
    free(plain);
    expect_buffer(vector, VECTOR_INPUT, packed, rknpu_cube_bytes(&cube));
}

static void expect_bias(const VectorCase *vector, const RknpuWeights *weights) {
    size_t count = (size_t)vector->kernels;
    int32_t *bias = xcalloc(count, sizeof *bias);
    int16_t *multipliers = xcalloc(count, sizeof *multipliers);
    for (int k = 0; k < vector->kernels; k++) {
        bias[k] = vector_bias(vector, k);
        multipliers[k] = (int16_t)((16 - k % 13) << (SIMPLE_RECORD_SHIFT - 4));
    }
    assert_true(rknpu_fold_bias(weights, bias, vector->in_zero, bias, NULL));
    void *packed = xcalloc(count, 8);
    if (is_per_channel(vector))
        rknpu_pack_records(&(RknpuRecords){bias, multipliers, NULL, vector->kernels},
                           vector->kernels, packed);
    else
        rknpu_pack_bias(bias, vector->kernels, vector->kernels, packed);
    free(bias);
    free(multipliers);
    expect_buffer(vector, VECTOR_BIAS, packed, count * (is_per_channel(vector) ? 8 : 4));
}

static void expect_constants(const VectorCase *vector) {
    bool depthwise = is(vector->op, "depthwise");
    int element = rknpu_input_element(mode_of(vector)), kernels = vector->kernels;
    size_t taps = (size_t)vector->kernel_height * (size_t)vector->kernel_width;
    size_t count = taps * (size_t)vector->channels * (size_t)(depthwise ? 1 : kernels);
    char *source = source_tensor(vector, count, vector_weight),
         *plain = xcalloc(count, (size_t)element);
    for (size_t i = 0; depthwise && i < count; i++) /* theirs are [tap][channel] */
        memcpy(plain + i * element, source + (i % taps * kernels + i / taps) * element,
               (size_t)element);
    int8_t *zero_points = memset(xcalloc((size_t)kernels, 1), vector->weight_zero, (size_t)kernels);
    RknpuWeights weights = {depthwise ? plain : source,
                            element,
                            kernels,
                            vector->kernel_height,
                            vector->kernel_width,
                            vector->channels,
                            depthwise ? kernels : 1,
                            zero_points};
    RknpuWindow window = {0,          (int)round_up(kernels, 2),
                          0,          (int)round_up(vector->channels, 16),
                          weights.kh, weights.kw};
    size_t size = (depthwise ? rknpu_depthwise_bytes : rknpu_direct_bytes)(&window, element);
    void *packed = xcalloc(size, 1);
    (depthwise ? rknpu_pack_depthwise : rknpu_pack_direct)(&weights, &window, packed);
    expect_buffer(vector, VECTOR_WEIGHTS, packed, size);
    if (vector->buffers[VECTOR_BIAS].size)
        expect_bias(vector, &weights);
    free(source);
    free(plain);
    free(zero_points);
}

static void buffers_match(void **state) {
    (void)state;
    int count, buffers = 0;
    const VectorCase *vectors = vector_cases(&count);
    for (const VectorCase *vector = vectors; vector < vectors + count; vector++) {
        if (!is_convolution(vector))
            continue;
        if (vector->buffers[VECTOR_INPUT].size)
            expect_input(vector);
        if (vector->buffers[VECTOR_WEIGHTS].size)
            expect_constants(vector);
        for (int kind = 0; kind < VECTOR_BUFFER_KINDS; kind++)
            buffers += vector->buffers[kind].size > 0;
    }
    assert_int_equal(buffers, 213);
}

/* S02 is what Mesa submitted on a board. */
static void words_come_in_the_order_captured_on_silicon(void **state) {
    (void)state;
    RknpuConv task = {.mode = RKNPU_INT8,
                      .in_h = 4,
                      .in_w = 4,
                      .out_h = 4,
                      .out_w = 4,
                      .channels = 8,
                      .kh = 1,
                      .kw = 1,
                      .stride_h = 1,
                      .stride_w = 1,
                      .dilation_h = 1,
                      .dilation_w = 1,
                      .pad_value = -128,
                      .partial_groups = true,
                      .out_rows = 4,
                      .kernels = 8,
                      .data_banks = 1,
                      .epilogue = {.operands = RKNPU_BIAS,
                                   .weight_zero_point = -128,
                                   .gain = {0x7754, 23},
                                   .output_zero_point = 116},
                      .at = {0x4000, 0x2000, 0x3000, 0x6000}};
    int count;
    const uint64_t *captured = vector_silicon_stream("S02_conv1x1.stream.csv", &count);
    uint64_t words[RKNPU_TASK_WORDS];
    Error error;
    assert_ok(rknpu_task_encode(&task, words, NULL, &error), error);
    assert_int_equal(rknpu_words_patch(words, RKNPU_TASK_WORDS, CNA_PAD_CON1, 0xFFFFFF80), 1);
    assert_int_equal(count, RKNPU_TASK_WORDS);
    assert_memory_equal(words, captured, sizeof words);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(registers_match_but_for_known_differences),
        cmocka_unit_test(buffers_match),
        cmocka_unit_test(words_come_in_the_order_captured_on_silicon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
