/* Writes the functions that start one step's commands. */
#include <stdarg.h>
#include <stdio.h>

#include "kernels/dma/kernel.h"

/* A short piece of C, which lasts to the end of the statement that made it. */
typedef struct {
    char text[128];
} Phrase;

static Phrase phrase(const char *format, ...) PRINTF_LIKE(1);

static Phrase phrase(const char *format, ...) {
    Phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

static Phrase times(const char *value, int64_t factor) {
    return factor == 1 ? phrase("%s", value) : phrase("%s * %lld", value, (long long)factor);
}

static Phrase less(int amount) {
    return amount ? phrase(" - %d", amount) : (Phrase){""};
}

/* VALUE / DIVISOR % COUNT, where VALUE is below LIMIT. */
static Phrase digit(const char *value, int64_t divisor, int64_t count, int64_t limit) {
    Phrase quotient =
        divisor == 1 ? phrase("%s", value) : phrase("%s / %lld", value, (long long)divisor);
    return divisor * count >= limit ? quotient
                                    : phrase("%s %% %lld", quotient.text, (long long)count);
}

const char *dma_element_type(const DmaKernel *kernel) {
    DType dtype = kernel->plan.op->dtype;
    return dtype == DTYPE_INT8 ? "int8_t" : dtype == DTYPE_FP16 ? "uint16_t" : "float";
}

static const char *npu_type(const DmaKernel *kernel) {
    DType dtype = kernel->plan.op->dtype;
    return dtype == DTYPE_INT8 ? "NPU_INT8" : dtype == DTYPE_FP16 ? "NPU_FP16" : "NPU_FP32";
}

/* Where the step AT finds its copy of a buffer. */
static Phrase address(const DmaPlan *plan, DmaBufferKind kind) {
    const DmaBuffer *buffer = &plan->buffers[kind];
    long long base = buffer->address, copies = buffer->copies, chunks = plan->chunks;
    if (copies == 1)
        return phrase("%lld", base);
    Phrase copy = digit("at.tile", buffer->reuse, copies, plan->tiles);
    if (kind <= DMA_WEIGHTS && chunks > 1) {
        if (buffer->reuse == 1)
            copy = digit("step", 1, copies, plan->steps);
        else if (copies == chunks)
            copy = phrase("at.chunk");
        else
            copy = phrase("(at.tile / %lld * %lld + at.chunk) %% %lld", (long long)buffer->reuse,
                          chunks, copies);
    }
    Phrase offset = times(copy.text, buffer->stride);
    return base ? phrase("%lld + %s", base, offset.text) : offset;
}

static void open_if_due(const DmaKernel *kernel, DmaBufferKind kind) {
    long long reuse = kernel->plan.buffers[kind].reuse;
    if (reuse > 1)
        text_line(kernel->text, "if (at.tile %% %lld == 0) {", reuse);
}

static void close_if_due(const DmaKernel *kernel, DmaBufferKind kind) {
    if (kernel->plan.buffers[kind].reuse > 1)
        text_line(kernel->text, "}");
}

static void close_function(const DmaKernel *kernel) {
    text_line(kernel->text, "}\n");
}

static void emit_locate(const DmaKernel *kernel) {
    static const char letters[DMA_LOOP_COUNT] = {
        [DMA_G] = 'g', [DMA_K] = 'k', [DMA_C] = 'c', [DMA_R] = 'r',
        [DMA_X] = 'x', [DMA_Y] = 'y', [DMA_N] = 'n'};
    const DmaPlan *plan = &kernel->plan;
    Text *text = kernel->text;
    text_line(text, "/* The loops, from the outermost. */");
    text_line(text, "static inline DmaWork %s_locate(int step) {", kernel->name);
    text_line(text, "return (DmaWork){");
    text_line(text, ".tile = %s,", digit("step", plan->chunks, plan->tiles, plan->steps).text);
    text_line(text, ".chunk = step %% %lld,", (long long)plan->chunks);
    int64_t inner = plan->steps;
    for (int level = 0; level < DMA_LOOP_COUNT; level++) {
        DmaLoop loop = level == DMA_TILE_LOOPS ? DMA_R : DMA_C;
        if (level < DMA_TILE_LOOPS)
            loop = plan->order[level];
        inner /= plan->count[loop];
        if (plan->count[loop] == 1)
            text_line(text, ".%c = {0, %d},", letters[loop], plan->extent[loop]);
        else
            text_line(text, ".%c = dma_range(%s, %d, %d),", letters[loop],
                      digit("step", inner, plan->count[loop], plan->steps).text, plan->tile[loop],
                      plan->extent[loop]);
    }
    text_line(text, "};");
    close_function(kernel);
}

static Phrase window_rows(const DmaPlan *plan) {
    return phrase("%s + %s + 1", times("(at.y.size - 1)", plan->op->stride_h / plan->skip_y).text,
                  times("(at.r.size - 1)", plan->op->dilation_h).text);
}

static Phrase window_columns(const DmaPlan *plan) {
    const Op *op = plan->op;
    return phrase("%s + %d", times("(at.x.size - 1)", op->stride_w / plan->skip_x).text,
                  (op->kw - 1) * op->dilation_w + 1);
}

/* Opens a function's body with the step AT and the number of its output channels. */
static void emit_step(const DmaKernel *kernel) {
    text_line(kernel->text, "DmaWork at = %s_locate(step);", kernel->name);
    text_line(kernel->text, "int channels = at.g.size * at.k.size;");
}

static void emit_first_channel(const DmaKernel *kernel) {
    text_line(kernel->text, "int64_t first_channel = %s + at.k.first;",
              times("at.g.first", kernel->plan.extent[DMA_K]).text);
}

static void open_transfer(const DmaKernel *kernel, const char *name, DmaBufferKind kind,
                          const char *sram, const char *bytes) {
    text_line(kernel->text, "NpuTransfer %s = {", name);
    text_line(kernel->text, ".channel = %d,", kernel->plan.buffers[kind].channel);
    text_line(kernel->text, ".sram = %s,", sram ? sram : address(&kernel->plan, kind).text);
    text_line(kernel->text, ".bytes = %s,", bytes);
}

static void emit_input_load(const DmaKernel *kernel) {
    const DmaPlan *plan = &kernel->plan;
    const Op *op = plan->op;
    Text *text = kernel->text;
    long long pitch = kernel->pitches[OPERAND_INPUT], pixel = pitch * plan->element;
    text_line(text, "int top = %s + %s%s;", times("at.y.first", op->stride_h).text,
              times("at.r.first", op->dilation_h).text, less(op->pad_t).text);
    text_line(text, "int left = %s%s;", times("at.x.first", op->stride_w).text,
              less(op->pad_l).text);
    text_line(text, "DmaAxis rows = dma_axis(top, %s, %d, %d);", window_rows(plan).text,
              plan->skip_y, op->in_h);
    text_line(text, "DmaAxis columns = dma_axis(left, %s, %d, %d);", window_columns(plan).text,
              plan->skip_x, op->in_w);
    text_line(text, "int sram = %s, inputs = at.g.size * at.c.size;",
              address(plan, DMA_INPUT).text);
    text_line(text, "int point = %s, row = columns.size * point;",
              times("inputs", plan->element).text);
    if (op_is_padded(op)) {
        text_line(text, "loads.fill = dma_fill_padding(npu, %s, %d, layer->input_zero, sram,",
                  npu_type(kernel), plan->element);
        text_line(text, "                              rows, columns, inputs);");
    }
    open_transfer(kernel, "window", DMA_INPUT,
                  op_is_padded(op) ? "sram + rows.before * row + columns.before * point" : "sram",
                  "point");
    text_line(text, ".loops = {{columns.inside, %lld, point}, {rows.inside, %lld, row}},",
              pixel * plan->skip_x, pixel * op->in_w * plan->skip_y);
    text_line(text, "};");
    text_line(text, "int64_t pixel = ((int64_t)at.n.first * %d + rows.first) * %d + columns.first;",
              op->in_h, op->in_w);
    text_line(text, "int64_t offset = pixel * %lld + %s + at.c.first;", pitch,
              times("at.g.first", plan->extent[DMA_C]).text);
    if (op_is_padded(op))
        text_line(text, "if (rows.inside && columns.inside)");
    text_line(text, "%sloads.channel[%d] = npu_start_load(npu, input + offset, &window);",
              op_is_padded(op) ? "    " : "", plan->buffers[DMA_INPUT].channel);
}

static void emit_weights_load(const DmaKernel *kernel) {
    const DmaPlan *plan = &kernel->plan;
    const Op *op = plan->op;
    Text *text = kernel->text;
    long long pitch = kernel->pitches[OPERAND_B];
    Phrase row = times("channels", plan->element);
    if (op->const_b) {
        emit_first_channel(kernel);
        text_line(text, "int64_t earlier = %s + at.r.size * at.c.first;",
                  times("at.r.first", plan->extent[DMA_C]).text);
        text_line(text, "int64_t start = first_channel * %lld + %s;", (long long)op_reduction(op),
                  times("earlier * channels", op->kw).text);
        open_transfer(
            kernel, "chunk", DMA_WEIGHTS, NULL,
            times("at.r.size * at.c.size * channels", (int64_t)op->kw * plan->element).text);
    } else {
        text_line(text,
                  "int64_t start = ((int64_t)at.n.first * %d + at.c.first) * %lld + at.k.first;",
                  op->in_c, pitch);
        open_transfer(kernel, "chunk", DMA_WEIGHTS, NULL, row.text);
        text_line(text, ".loops = {{at.c.size, %lld, %s}},", pitch * plan->element, row.text);
    }
    text_line(text, "};");
    text_line(text, "loads.channel[%d] = npu_start_load(npu, weights + start, &chunk);",
              plan->buffers[DMA_WEIGHTS].channel);
}

static void emit_load(const DmaKernel *kernel) {
    Text *text = kernel->text;
    const char *type = dma_element_type(kernel);
    text_line(text, "/* Starts to load those of a step's operands that SRAM does not hold. */");
    text_line(text, "static DmaLoads %s_load(Npu *npu, const DmaLayer *layer, int step,",
              kernel->name);
    text_line(text, "        const %s *input, const %s *weights) {", type, type);
    emit_step(kernel);
    text_line(text, "DmaLoads loads = {0};");
    open_if_due(kernel, DMA_INPUT);
    emit_input_load(kernel);
    close_if_due(kernel, DMA_INPUT);
    open_if_due(kernel, DMA_WEIGHTS);
    emit_weights_load(kernel);
    close_if_due(kernel, DMA_WEIGHTS);
    text_line(text, "return loads;");
    close_function(kernel);
}

/* Declares TILE, which moves a tile of the output or the residual, and its OFFSET in that tensor.
 */
static void emit_tile_transfer(const DmaKernel *kernel, DmaBufferKind kind, const char *sram) {
    const DmaPlan *plan = &kernel->plan;
    Text *text = kernel->text;
    long long pitch = kernel->pitches[kind == DMA_SUMS ? OPERAND_OUTPUT : OPERAND_RESIDUAL];
    long long pixel = pitch * plan->element;
    text_line(text, "int point = %s;", times("channels", plan->element).text);
    open_transfer(kernel, "tile", kind, sram, "point");
    text_line(text, ".loops = {{at.x.size, %lld, point}, {at.y.size, %lld, at.x.size * point}},",
              pixel, pixel * plan->extent[DMA_X]);
    text_line(text, "};");
    text_line(text, "int64_t pixel = ((int64_t)at.n.first * %d + at.y.first) * %d + at.x.first;",
              plan->extent[DMA_Y], plan->extent[DMA_X]);
    text_line(text, "int64_t offset = pixel * %lld + first_channel;", pitch);
}

static void emit_load_extras(const DmaKernel *kernel) {
    const Op *op = kernel->plan.op;
    Text *text = kernel->text;
    int bytes = op->dtype == DTYPE_INT8 ? 8 : 4;
    text_line(text, "/* Starts to load what a tile's epilogue lacks, and updates LAST. */");
    text_line(text, "static void %s_load_extras(Npu *npu, int step, NpuTicket *last,",
              kernel->name);
    text_line(text, "        const char *constants%s) {",
              op->residual ? phrase(", const %s *residual", dma_element_type(kernel)).text : "");
    emit_step(kernel);
    emit_first_channel(kernel);
    open_if_due(kernel, DMA_CONSTANTS);
    open_transfer(kernel, "records", DMA_CONSTANTS, NULL, times("channels", bytes).text);
    text_line(text, "};");
    text_line(text, "*last = npu_start_load(npu, constants + first_channel * %d, &records);",
              bytes);
    close_if_due(kernel, DMA_CONSTANTS);
    if (op->residual) {
        emit_tile_transfer(kernel, DMA_RESIDUAL, NULL);
        text_line(text, "*last = npu_start_load(npu, residual + offset, &tile);");
    }
    close_function(kernel);
}

static void emit_array_loops(const DmaKernel *kernel) {
    const DmaPlan *plan = &kernel->plan;
    const Op *op = plan->op;
    Text *text = kernel->text;
    int element = plan->element;
    const char *points = plan->spread == DMA_SPREAD_POINTS ? "NPU_ON_COLUMNS" : "NPU_IN_TIME";
    text_line(text, ".loops = {");
    text_line(text, "/* count, and the strides of the input, weights and sums */");
    text_line(text, "{at.k.size, 0, %d, 4, NPU_ON_COLUMNS},", element);
    if (plan->tile[DMA_G] > 1)
        text_line(text, "{at.g.size, %s, %s, at.k.size * 4, NPU_ON_COLUMNS},",
                  times("at.c.size", element).text, times("at.k.size", element).text);
    text_line(text, "{at.c.size, %d, %s, 0, NPU_ON_ROWS},", element,
              times("channels", element).text);
    if (op->kw > 1)
        text_line(text, "{%d, %s, tap, 0, NPU_ON_ROWS},", op->kw,
                  times("point", op->dilation_w).text);
    if (plan->tile[DMA_R] > 1)
        text_line(text, "{at.r.size, %s, %s, 0, NPU_ON_ROWS},", times("row", op->dilation_h).text,
                  times("tap", op->kw).text);
    text_line(text, "{at.x.size, %s, 0, channels * 4, %s},",
              times("point", op->stride_w / plan->skip_x).text, points);
    text_line(text, "{at.y.size, %s, 0, at.x.size * channels * 4, %s},",
              times("row", op->stride_h / plan->skip_y).text, points);
    text_line(text, "},");
}

static void emit_multiply(const DmaKernel *kernel) {
    const DmaPlan *plan = &kernel->plan;
    Text *text = kernel->text;
    text_line(text, "static NpuTicket %s_multiply(Npu *npu, const DmaLayer *layer, int step) {",
              kernel->name);
    emit_step(kernel);
    text_line(text, "int point = %s, row = (%s) * point;",
              times("at.g.size * at.c.size", plan->element).text, window_columns(plan).text);
    if (plan->op->kw > 1 || plan->tile[DMA_R] > 1)
        text_line(text, "int tap = %s;", times("at.c.size * channels", plan->element).text);
    text_line(text, "NpuProduct product = {");
    text_line(text, ".type = %s,", npu_type(kernel));
    for (int kind = DMA_INPUT; kind <= DMA_SUMS; kind++)
        text_line(text, ".%s = %s,", dma_buffer_name(kind), address(plan, kind).text);
    if (plan->op->dtype == DTYPE_INT8)
        text_line(text, ".input_zero = layer->input_zero,");
    text_line(text, ".clear = at.chunk == 0,");
    emit_array_loops(kernel);
    text_line(text, "};");
    text_line(text, "return npu_start_array(npu, &product);");
    close_function(kernel);
}

static void emit_operands(const DmaKernel *kernel) {
    const DmaPlan *plan = &kernel->plan;
    Text *text = kernel->text;
    bool quantised = plan->op->dtype == DTYPE_INT8;
    const char *wide = quantised ? "NPU_INT32" : "NPU_FP32";
    Phrase row = times("channels", plan->element);
    text_line(text, "NpuOperand sums = {%s, %s, channels * 4};", wide,
              address(plan, DMA_SUMS).text);
    text_line(text, "NpuOperand result = {%s, sums.sram, %s};", npu_type(kernel), row.text);
    text_line(text, "NpuOperand bias = {%s, %s};", wide, address(plan, DMA_CONSTANTS).text);
    if (quantised)
        text_line(text, "NpuOperand gain = {NPU_FP32, bias.sram + channels * 4};");
    if (op_uses_table(plan->op))
        text_line(text, "NpuOperand table = {NPU_INT8, %s};", address(plan, DMA_TABLE).text);
    if (plan->op->residual)
        text_line(text, "NpuOperand residual = {%s, %s, %s};", npu_type(kernel),
                  address(plan, DMA_RESIDUAL).text, row.text);
    const DmaBuffer *scratch = &plan->buffers[DMA_SCRATCH];
    for (int i = 0; i < scratch->copies; i++)
        text_line(text, "NpuOperand scratch%d = {NPU_FP32, %d, channels * 4};", i,
                  (int)(scratch->address + i * scratch->stride));
}

/* VALUE as a further member of an initialiser. */
static Phrase operand(DmaValue value) {
    static const char *const names[] = {
        [DMA_AT_SUMS] = "sums",
        [DMA_AT_OUTPUT] = "result",
        [DMA_AT_BIAS] = "bias",
        [DMA_AT_GAIN] = "gain",
        [DMA_AT_TABLE] = "table",
        [DMA_AT_RESIDUAL] = "residual",
        [DMA_AT_ALPHA] = "dma_number(layer->alpha)",
        [DMA_AT_BETA] = "dma_number(layer->beta)",
    };
    if (value.place >= DMA_AT_SCRATCH)
        return phrase(", scratch%d", value.place - DMA_AT_SCRATCH);
    if (value.place == DMA_AT_NUMBER)
        return phrase(", dma_number(%.9g)", value.number);
    return value.place == DMA_AT_NOTHING ? (Phrase){""} : phrase(", %s", names[value.place]);
}

static void emit_vector_op(Text *text, const DmaVectorOp *op) {
    static const char *const names[NPU_OPERATION_COUNT] = {
        "COPY",          "ADD",     "MULTIPLY", "DIVIDE",  "MIN",  "MAX",  "EXP",      "REQUANTISE",
        "ADD_QUANTISED", "LOOK_UP", "SILU",     "SIGMOID", "GELU", "TANH", "HARDSWISH"};
    bool quantises = op->operation == NPU_REQUANTISE || op->operation == NPU_ADD_QUANTISED;
    text_line(text, "{NPU_%s, points, channels%s%s%s%s%s", names[op->operation],
              operand(op->to).text, operand(op->a).text, operand(op->b).text, operand(op->c).text,
              quantises ? "," : "},");
    if (op->operation == NPU_REQUANTISE) {
        text_line(text, " .zero = layer->linear_zero, .low = layer->linear_low, "
                        ".high = layer->linear_high},");
    } else if (quantises) {
        text_line(text, " .zero = layer->output_zero, .low = layer->output_low, .high = 127,");
        text_line(text, " .a_zero = layer->activated_zero, .a_gain = layer->activated_gain,");
        text_line(text, " .b_zero = layer->residual_zero, .b_gain = layer->residual_gain},");
    }
}

static void emit_finish(const DmaKernel *kernel) {
    const DmaEpilogue *epilogue = kernel->plan.epilogue;
    Text *text = kernel->text;
    text_line(text, "/* Turns a tile's sums into its output, in place, and starts the store. */");
    text_line(text, "static NpuTicket %s_finish(Npu *npu, const DmaLayer *layer, int step,",
              kernel->name);
    text_line(text, "        %s *output) {", dma_element_type(kernel));
    emit_step(kernel);
    text_line(text, "int points = at.y.size * at.x.size;");
    emit_operands(kernel);
    text_line(text, "NpuVector epilogue[] = {");
    for (int i = 0; i < epilogue->count; i++)
        emit_vector_op(text, &epilogue->ops[i]);
    text_line(text, "};");
    text_line(text, "NpuTicket last = 0;");
    text_line(text, "for (int i = 0; i < %d; i++)", epilogue->count);
    text_line(text, "    last = npu_start_vector(npu, &epilogue[i]);");
    text_line(text, "npu_wait(npu, last);\n");
    emit_first_channel(kernel);
    emit_tile_transfer(kernel, DMA_SUMS, "result.sram");
    text_line(text, "return npu_start_store(npu, output + offset, &tile);");
    close_function(kernel);
}

void dma_emit_commands(const DmaKernel *kernel) {
    emit_locate(kernel);
    emit_load(kernel);
    emit_load_extras(kernel);
    emit_multiply(kernel);
    emit_finish(kernel);
}
