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

static const char *name_of(Operand operand) {
    return operand == OPERAND_OUTPUT ? "output" : "residual";
}

static Code address_in(const Kernel *kernel, Operand operand, int pixel, int vector) {
    long offset = vector * kernel->facts->lanes * kernel->element;
    const char *name = name_of(operand);
    return cpu_strides_vary(kernel)
               ? cpu_code("%s + %d * %s_pixel + %ld", name, pixel, name, offset)
               : cpu_code("%s + %ld", name, pixel * kernel->pixel[operand] + offset);
}

static long channels_from(const Kernel *kernel, RegisterTile tile, int vector, int vectors) {
    int lanes = kernel->facts->lanes;
    if (!tile.channels)
        return lanes;
    return min_int(tile.channels - vector * lanes, vectors * lanes);
}

static void emit_float_store(const Kernel *kernel, RegisterTile tile, int pixel, int vector) {
    Text *text = kernel->text;
    const Op *op = kernel->op;
    bool half = op->dtype == DTYPE_FP16;
    Code output = address_in(kernel, OPERAND_OUTPUT, pixel, vector);
    long channels = channels_from(kernel, tile, vector, 1);
    text_line(text, "y = sum%d_%d, y = %s;", pixel, vector, activations[op->activation]);
    if (op->residual)
        text_line(text, "y = %s(y + %s(%s));", op->residual_relu ? "relu" : "",
                  half ? "load_halves" : "*(const vf *)",
                  address_in(kernel, OPERAND_RESIDUAL, pixel, vector).text);
    Code place = tile.channels ? output : cpu_code("place + %d * tile->output_pixel", pixel);
    if (half && kernel->checked)
        text_line(text, "checked_results((vf[]){y}, %s, %s);",
                  tile.channels ? cpu_code("%ld", channels).text : "lanes", place.text);
    const char *type = half ? "half_vs" : "vf", *value = half ? "to_halves(y)" : "y";
    if (channels == kernel->facts->lanes)
        text_line(text, "*(%s *)(%s) = %s;", type, output.text, value);
    else
        text_line(text, "__builtin_memcpy(%s, (%s[]){%s}, %ld);", output.text, type, value,
                  channels * kernel->element);
}

/* Appends the rounded value of the tile's INDEXth vector, counting along pixels' channels. */
static void append_rounded(const Kernel *kernel, RegisterTile tile, int index, bool residual,
                           Text *call) {
    int pixel = index / tile.vectors, vector = index % tile.vectors;
    long record = vector * kernel->record;
    if (residual) {
        text_printf(call, "add_residual((char *)bytes + %d, %s", index * kernel->facts->lanes,
                    address_in(kernel, OPERAND_RESIDUAL, pixel, vector).text);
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
            text_line(kernel->text, "__builtin_memcpy(%s, (char *)bytes + %d, %ld);",
                      address_in(kernel, OPERAND_OUTPUT, pixel, vector).text,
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

static void emit_pointer(const Kernel *kernel, RegisterTile tile, const char *type,
                         Operand operand) {
    Text *text = kernel->text;
    const char *name = name_of(operand);
    long vector = kernel->facts->lanes * kernel->element;
    text_line(text, "%s *%s = tile->%s + (row * %s + column) * %s + panel * %ld;", type, name, name,
              cpu_extent(kernel, "width", kernel->facts->width).text,
              cpu_pixel(kernel, operand).text, kernel->plan.vectors * vector);
    if (cpu_strides_vary(kernel))
        text_line(text, "long %s_pixel = %s;", name, cpu_pixel(kernel, operand).text);
    if (!tile.channels)
        text_line(text, "%s += tile->vector * %ld;", name, vector);
}

static void emit_stores(const Kernel *kernel, RegisterTile tile) {
    if (kernel->op->dtype == DTYPE_INT8) {
        emit_integer_epilogue(kernel, tile);
        return;
    }
    text_line(kernel->text, "vf y;");
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        for (int vector = 0; vector < tile.vectors; vector++)
            emit_float_store(kernel, tile, pixel, vector);
}

/* A vector that overhangs the channels is stored whole on the stack, and copied from there. */
static void emit_stores_of_some_lanes(const Kernel *kernel, RegisterTile tile) {
    Text *text = kernel->text;
    long whole = kernel->facts->lanes * kernel->element;
    text_line(text, "char spare[%ld], *place = output;", tile.pixels * whole);
    text_line(text, "long lanes = tile->lanes;");
    text_line(text, "if (lanes < LANES)");
    text_line(text, "    output = spare, output_pixel = %ld;", whole);
    emit_stores(kernel, tile);
    text_line(text, "if (lanes < LANES)");
    text_line(text, "    store_rows(place, tile->output_pixel, spare, %ld, lanes * %ld, %d);",
              whole, kernel->element, tile.pixels);
}

void cpu_emit_epilogue(const Kernel *kernel, RegisterTile tile) {
    text_line(kernel->text, "const Scalars *scalars = tile->scalars;");
    emit_pointer(kernel, tile, "char", OPERAND_OUTPUT);
    if (kernel->op->residual)
        emit_pointer(kernel, tile, "const char", OPERAND_RESIDUAL);
    (tile.channels ? emit_stores : emit_stores_of_some_lanes)(kernel, tile);
}
