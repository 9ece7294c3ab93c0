/* The reduction of a layer whose lanes are channels of the input as well as of the output. In
 * groups of two or four channels, each lane meets its group's other inputs through swaps of lanes.
 */
#include "kernels/cpu/kernel.h"

/* Input is converted as it is loaded: a staged copy would be four times the bytes of int8. */
static const char *const loads[DTYPE_COUNT] = {
    [DTYPE_FP32] = "LOAD_WEIGHTS(x, input + %ld);",
    [DTYPE_FP16] = "x = (vi)load_halves(input + %ld);",
    [DTYPE_INT8] = "x = (vi)to_floats(load_bytes(input + %ld) - zero);",
};

static bool reads_column(const Kernel *kernel, int pixel, int column, int *kx) {
    int distance = column - pixel * kernel->facts->column_step;
    *kx = distance / kernel->op->dilation_w;
    return distance >= 0 && distance % kernel->op->dilation_w == 0 && *kx < kernel->op->kw;
}

/* The input has no padding in memory, and only a block's outer columns can fall in it. */
static bool may_be_padding(const Kernel *kernel, int column, int span) {
    const Op *op = kernel->op;
    int overhang = (kernel->facts->width - 1) * op->stride_w + kernel->facts->column_window -
                   op->pad_l - op->in_w;
    if (kernel->generic)
        overhang = op->pad_r;
    return !kernel->facts->flat && (column < op->pad_l || column >= span - overhang);
}

/* An input vector is loaded once, and meets every tap of the row that falls on it. */
static void emit_column(const Kernel *kernel, RegisterTile tile, int vector, int swap, int column) {
    Text *text = kernel->text;
    int span = (tile.pixels - 1) * kernel->facts->column_step + kernel->facts->column_window, kx;
    bool guarded = may_be_padding(kernel, column, span), loaded = false;
    for (int pixel = 0; pixel < tile.pixels; pixel++) {
        if (!reads_column(kernel, pixel, column, &kx))
            continue;
        if (!loaded && guarded)
            text_line(text, "if (__builtin_expect((unsigned long)(left + %d) < %s, 1)) {", column,
                      cpu_extent(kernel, "in_w", kernel->op->in_w).text);
        if (!loaded)
            text_line(text, loads[kernel->op->dtype],
                      column * kernel->source_pixel +
                          vector * kernel->facts->lanes * kernel->element);
        if (!loaded && swap)
            text_line(text, "x = SWAP_LANES(x, %d);", swap);
        loaded = true;
        text_line(text, "MAC_LANES(sum%d_%d, w[%d], x);", pixel, vector, kx);
    }
    if (loaded && guarded)
        text_line(text, "}");
}

static void emit_row(const Kernel *kernel, RegisterTile tile) {
    int swaps = kernel->facts->in_channels;
    int span = (tile.pixels - 1) * kernel->facts->column_step + kernel->facts->column_window;
    for (int vector = 0; vector < tile.vectors; vector++)
        for (int swap = 0; swap < swaps; swap++) {
            for (int kx = 0; kx < kernel->op->kw; kx++)
                text_line(kernel->text, "LOAD_WEIGHTS(w[%d], weights + %ld);", kx,
                          ((kx * swaps + swap) * tile.vectors + vector) * kernel->vector);
            for (int column = 0; column < span; column++)
                emit_column(kernel, tile, vector, swap, column);
        }
}

void cpu_emit_depthwise_reduction(const Kernel *kernel, RegisterTile tile) {
    Text *text = kernel->text;
    const Op *op = kernel->op;
    bool guarded = op->pad_t || op->pad_b;
    text_line(text, "vi w[%d], x, zero = splat_int(tile->scalars->input_zero);", op->kw);
    text_line(text, "long top = row * %d - %d, left = column * %d - %d;", op->stride_h, op->pad_t,
              op->stride_w, op->pad_l);
    text_line(text, "ROLLED for (long ky = 0; ky < %d; ky += %d) {", op->kh, kernel->plan.unroll);
    for (int row = 0; row < kernel->plan.unroll; row++) {
        if (guarded)
            text_line(text, "if (__builtin_expect((unsigned long)top < %s, 1)) {",
                      cpu_extent(kernel, "in_h", op->in_h).text);
        emit_row(kernel, tile);
        if (guarded)
            text_line(text, "}");
        text_line(text, "top += %d, input += %d * %s, weights += %ld;", op->dilation_h,
                  op->dilation_h, cpu_source_row(kernel).text,
                  op->kw * kernel->facts->in_channels * tile.vectors * kernel->vector);
    }
    text_line(text, "}");
}
