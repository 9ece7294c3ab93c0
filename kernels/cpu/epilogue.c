/* Code that takes a register tile's sums through activation, residual and requantisation. */
#include "base/numbers.h"
#include "kernels/cpu/kernel.h"

/* Expressions in y. */
static const char *const activations[ACTIVATION_COUNT] = {
    [ACTIVATION_NONE] = "y",
    [ACTIVATION_RELU] = "relu(y)",
    [ACTIVATION_RELU6] = "clip(y, 0, 6)",
    [ACTIVATION_CLIP] = "clip(y, scalars->alpha, scalars->beta)",
    [ACTIVATION_LEAKY_RELU] = "leaky_relu(y, scalars->alpha)",
    [ACTIVATION_SILU] = "silu(y)",
    [ACTIVATION_SIGMOID] = "sigmoid(y)",
    [ACTIVATION_GELU] = "gelu(y)",
    [ACTIVATION_HARDSWISH] = "y * hardsigmoid(y, 1.0F / 6, 0.5F)",
    [ACTIVATION_HARDSIGMOID] = "hardsigmoid(y, scalars->alpha, scalars->beta)",
    [ACTIVATION_TANH] = "hyperbolic_tangent(y)",
};

static long offset_in(const Kernel *kernel, Operand operand, int pixel, int vector) {
    return pixel * kernel->pixel[operand] + vector * kernel->facts->lanes * kernel->element;
}

static long channels_from(const Kernel *kernel, RegisterTile tile, int vector, int vectors) {
    int lanes = kernel->facts->lanes;
    return min_int(tile.channels - vector * lanes, vectors * lanes);
}

static void emit_float_store(const Kernel *kernel, RegisterTile tile, int pixel, int vector) {
    Text *text = kernel->text;
    const Op *op = kernel->op;
    bool half = op->dtype == DTYPE_FP16;
    long offset = offset_in(kernel, OPERAND_OUTPUT, pixel, vector);
    long channels = channels_from(kernel, tile, vector, 1);
    text_line(text, "y = sum%d_%d, y = %s;", pixel, vector, activations[op->activation]);
    if (op->residual)
        text_line(text, "y = %s(y + %s(residual + %ld));", op->residual_relu ? "relu" : "",
                  half ? "load_halves" : "*(const vf *)",
                  offset_in(kernel, OPERAND_RESIDUAL, pixel, vector));
    if (half && kernel->checked)
        text_line(text, "checked_results((vf[]){y}, %ld, output + %ld);", channels, offset);
    if (channels == kernel->facts->lanes)
        text_line(text, "*(%s *)(output + %ld) = %s;", half ? "half_vs" : "vf", offset,
                  half ? "to_halves(y)" : "y");
    else
        text_line(text, "__builtin_memcpy(output + %ld, (%s[]){%s}, %ld);", offset,
                  half ? "half_vs" : "vf", half ? "to_halves(y)" : "y", channels * kernel->element);
}

/* Appends the rounded value of the tile's INDEXth vector, counting along pixels' channels. */
static void append_rounded(const Kernel *kernel, RegisterTile tile, int index, bool residual,
                           Text *call) {
    int pixel = index / tile.vectors, vector = index % tile.vectors;
    long record = vector * kernel->record;
    if (residual) {
        text_printf(call, "add_residual((char *)bytes + %d, residual + %ld",
                    index * kernel->facts->lanes,
                    offset_in(kernel, OPERAND_RESIDUAL, pixel, vector));
    } else {
        if (kernel->facts->depthwise)
            text_printf(call, "rescale(sum%d_%d + *(const vf *)(records + %ld)", pixel, vector,
                        record + RECORD_HIGH_BIAS * kernel->vector);
        else
            text_printf(call, "rescale(to_floats(sum%d_%d)", pixel, vector);
        text_printf(call, ", records + %ld", record + RECORD_GAIN * kernel->vector);
    }
    text_printf(call, ", scalars), ");
}

/* Four vectors of sums narrow to one of bytes. */
static void emit_narrowing(const Kernel *kernel, RegisterTile tile, bool residual) {
    int count = tile.pixels * tile.vectors;
    const char *stage = residual ? "output" : "linear";
    for (int first = 0; first < count; first += 4) {
        Text call = {0};
        for (int i = first; i < first + 4; i++)
            append_rounded(kernel, tile, (int)min_int(i, count - 1), residual, &call);
        text_line(kernel->text, "bytes[%d] = narrow(%sscalars->%s_zero, scalars->%s_low);",
                  first / 4, text_string(&call), stage, stage);
        text_free(&call);
    }
}

static void emit_byte_stores(const Kernel *kernel, RegisterTile tile) {
    /* A piece that straddled two vectors of bytes would wait for both to reach the cache. */
    int piece = tile.vectors % 4 == 0 ? 4 : tile.vectors % 2 == 0 ? 2 : 1;
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        for (int vector = 0; vector < tile.vectors; vector += piece)
            text_line(kernel->text, "__builtin_memcpy(output + %ld, (char *)bytes + %d, %ld);",
                      offset_in(kernel, OPERAND_OUTPUT, pixel, vector),
                      (pixel * tile.vectors + vector) * kernel->facts->lanes,
                      channels_from(kernel, tile, vector, piece));
}

static void emit_integer_epilogue(const Kernel *kernel, RegisterTile tile) {
    int quads = (int)ceil_div(tile.pixels * tile.vectors, 4);
    text_line(kernel->text, "vb bytes[%d];", quads);
    emit_narrowing(kernel, tile, false);
    for (int i = 0; op_uses_table(kernel->op) && i < quads; i++)
        text_line(kernel->text, "bytes[%d] = look_up(bytes[%d], scalars->table);", i, i);
    if (kernel->op->residual)
        emit_narrowing(kernel, tile, true);
    emit_byte_stores(kernel, tile);
}

static void emit_pointer(const Kernel *kernel, const char *type, const char *name,
                         Operand operand) {
    text_line(kernel->text, "%s *%s = tile->%s + (row * %d + column) * %ld + panel * %ld;", type,
              name, name, kernel->facts->width, kernel->pixel[operand],
              offset_in(kernel, operand, 0, kernel->plan.vectors));
}

void cpu_emit_epilogue(const Kernel *kernel, RegisterTile tile) {
    text_line(kernel->text, "const Scalars *scalars = tile->scalars;");
    emit_pointer(kernel, "char", "output", OPERAND_OUTPUT);
    if (kernel->op->residual)
        emit_pointer(kernel, "const char", "residual", OPERAND_RESIDUAL);
    if (kernel->op->dtype == DTYPE_INT8) {
        emit_integer_epilogue(kernel, tile);
        return;
    }
    text_line(kernel->text, "vf y;");
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        for (int vector = 0; vector < tile.vectors; vector++)
            emit_float_store(kernel, tile, pixel, vector);
}
