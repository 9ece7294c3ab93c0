/* Micro-kernels: the code that keeps one tile of sums in registers. */
#include "base/numbers.h"
#include "kernels/cpu/kernel.h"

static const char *sum_type(const Kernel *kernel) {
    return kernel->facts->form == WORD_FLOAT || kernel->facts->halves ? "vf" : "vi";
}

static void emit_pointers(const Kernel *kernel, RegisterTile tile) {
    Text *text = kernel->text;
    const CpuPlan *plan = &kernel->plan;
    const CpuFacts *facts = kernel->facts;
    long chunk_weights = (long)plan->runs * plan->run_steps * tile.vectors * kernel->vector;
    text_line(text, "long column = %s;", cpu_column(kernel, tile.pixels).text);
    text_line(text,
              "const char *input = tile->input + (row - tile->row) * %s * %d + (column - "
              "tile->column) * %s * %d + %s * %ld;",
              cpu_source_row(kernel).text, facts->row_step, cpu_source_pixel(kernel).text,
              facts->column_step, facts->depthwise ? "(panel - tile->panel)" : "chunk",
              facts->depthwise ? plan->vectors * facts->lanes * kernel->element
                               : (long)plan->chunk_channels * facts->operand_bytes);
    text_line(text, "const char *weights = tile->weights + panel * %s + chunk * %ld;",
              cpu_stride(kernel, "panel_bytes", plan->panel_bytes).text, chunk_weights);
    if (!tile.channels)
        text_line(text, "weights += tile->vector * tile->steps * %ld;", kernel->vector);
    text_line(text, "const char *records = tile->records + panel * %ld;",
              cpu_outputs_vary(kernel) ? 0 : plan->vectors * kernel->record);
    if (cpu_strides_vary(kernel))
        text_line(text, "long source_pixel = tile->source_pixel;");
}

static void emit_first_sums(const Kernel *kernel, RegisterTile tile) {
    Text *text = kernel->text;
    const CpuPlan *plan = &kernel->plan;
    const char *type = sum_type(kernel);

    if (plan->chunks > 1)
        text_line(text,
                  "%s *partial = (%s *)tile->partial + (((row - tile->row) * %d + block - "
                  "tile->block) * %d + panel - tile->panel) * %d;",
                  type, type, plan->tile_blocks, plan->tile_panels, plan->pixels * plan->vectors);
    if (plan->chunks > 1 && kernel->generic && tile.pixels < plan->pixels)
        text_line(text, "partial += tile->covered * %d;", tile.vectors);
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        for (int vector = 0; vector < tile.vectors; vector++)

            text_line(text, "%s sum%d_%d = *(const %s *)(records + %ld);", type, pixel, vector,
                      type, vector * kernel->record);
    if (plan->chunks == 1)
        return;
    text_line(text, "if (chunk > 0) {");
    for (int i = 0; i < tile.pixels * tile.vectors; i++)
        text_line(text, "sum%d_%d = partial[%d];", i / tile.vectors, i % tile.vectors, i);
    text_line(text, "}");
}

static void emit_partial_exit(const Kernel *kernel, RegisterTile tile) {
    text_line(kernel->text, "if (chunk < %d) {", kernel->plan.chunks - 1);
    for (int i = 0; i < tile.pixels * tile.vectors; i++)
        text_line(kernel->text, "partial[%d] = sum%d_%d;", i, i / tile.vectors, i % tile.vectors);
    text_line(kernel->text, "return;");
    text_line(kernel->text, "}");
}

const char *cpu_mac_name(const CpuFacts *facts) {
    if (facts->form == WORD_PAIR)
        return facts->halves ? "HALF" : "PAIR";
    return facts->form == WORD_FLOAT ? "FLOAT" : "QUAD";
}

static void emit_mac(const Kernel *kernel, int pixel, int vector, int w, int x, int lane) {
    text_line(kernel->text, "MAC_%s(held%d_%d, w[%d], x[%d], %d);", cpu_mac_name(kernel->facts),
              pixel, vector, w, x, lane);
}

static void emit_weight_load(const Kernel *kernel, RegisterTile tile, int step, int vector, int w) {
    text_line(kernel->text, "LOAD_WEIGHTS(w[%d], weights + %ld);", w,
              (step * tile.vectors + vector) * kernel->vector);
}

static void emit_word_load(const Kernel *kernel, int step, int pixel, int x) {
    text_line(kernel->text, "LOAD_WORDS(x[%d], words + %s);", x,
              cpu_word_offset(kernel, pixel, step * 4L).text);
}

/* The weights wait in registers while each pixel's word is broadcast. */
static void emit_broadcast_step(const Kernel *kernel, RegisterTile tile, int step) {
    for (int vector = 0; vector < tile.vectors; vector++)
        emit_weight_load(kernel, tile, step, vector, vector);
    for (int pixel = 0; pixel < tile.pixels; pixel++) {
        emit_word_load(kernel, step, pixel, 0);
        for (int vector = 0; vector < tile.vectors; vector++)
            emit_mac(kernel, pixel, vector, vector, 0, 0);
    }
}

static void emit_steps(const Kernel *kernel, RegisterTile tile, int count) {
    if (kernel->facts->reach > 1)
        cpu_emit_element_rounds(kernel, tile, count * (1 + kernel->facts->halves));
    else
        for (int step = 0; step < count; step++)
            emit_broadcast_step(kernel, tile, step);
    text_line(kernel->text, "words += %d, weights += %ld;", 4 * count,
              count * tile.vectors * kernel->vector);
}

/* A prefetch stream covers some bytes evenly over the reduction loops of some micro-kernels. */
typedef struct {
    const char *name;
    long step; /* bytes for each pass of the loop; 0 if the stream is off */
} Stream;

static long passes_per_call(const Kernel *kernel) {
    return kernel->plan.runs * max_int(kernel->plan.run_steps / kernel->plan.unroll, 1);
}

static long stream_step(const Kernel *kernel, long bytes, long calls) {
    return min_int(ceil_div(bytes, calls * passes_per_call(kernel)), CACHE_LINE);
}

/* While one panel is kept, a later one is fetched. */
static Stream start_weight_stream(const Kernel *kernel) {
    const CpuPlan *plan = &kernel->plan;
    Stream stream = {"next_weights", 0};
    if (!plan->prefetch || plan->order != ORDER_KEEP_WEIGHTS ||
        (plan->panels == 1 && !kernel->patches))
        return stream;
    stream.step =
        stream_step(kernel, plan->panel_bytes / plan->chunks, plan->tile_rows * plan->tile_blocks);
    text_line(kernel->text,
              "const char *next_weights = weights + %ld + ((row - tile->row) * %d + block - "
              "tile->block) * %ld;",
              plan->prefetch * (long)plan->panel_bytes, plan->tile_blocks,
              stream.step * passes_per_call(kernel));
    return stream;
}

/* While one part is computed, a later one's input is fetched. */
static Stream start_input_stream(const Kernel *kernel) {
    const CpuPlan *plan = &kernel->plan;
    Stream stream = {"next_input", 0};
    if (!kernel->input_advance)
        return stream;
    long calls = (long)plan->chunks * plan->tile_rows * plan->tile_blocks * plan->tile_panels;
    stream.step = stream_step(kernel, kernel->input_advance, calls);
    text_line(kernel->text, "const char *next_input = tile->ahead;");
    text_line(kernel->text, "tile->ahead += %ld;", stream.step * passes_per_call(kernel));
    return stream;
}

static void emit_run(const Kernel *kernel, RegisterTile tile, const Stream streams[2], int steps) {
    Text *text = kernel->text;
    int unroll = (int)min_int(kernel->plan.unroll, steps);
    text_line(text, "ROLLED for (long i = 0; i < %d; i++) {", steps / unroll);
    for (int i = 0; i < 2; i++)
        if (streams[i].step)
            text_line(text, "__builtin_prefetch(%s, 0, 2), %s += %ld;", streams[i].name,
                      streams[i].name, streams[i].step);
    emit_steps(kernel, tile, unroll);
    text_line(text, "}");
    if (steps % unroll)
        emit_steps(kernel, tile, steps % unroll);
}

static void emit_run_of_any_length(const Kernel *kernel, RegisterTile tile) {
    Text *text = kernel->text;
    text_line(text, "long steps = tile->steps;");
    text_line(text, "ROLLED for (; steps >= %d; steps -= %d) {", kernel->plan.unroll,
              kernel->plan.unroll);
    emit_steps(kernel, tile, kernel->plan.unroll);
    text_line(text, "}");
    text_line(text, "ROLLED for (; steps > 0; steps--) {");
    emit_steps(kernel, tile, 1);
    text_line(text, "}");
}

/* Sums of halves are widened after each span of a run, and at its end. An odd run's last word holds
 * one input, and whatever follows it in memory, which might be infinite, is not multiplied. */
static void emit_half_run(const Kernel *kernel, RegisterTile tile, const Stream streams[2]) {
    const CpuPlan *plan = &kernel->plan;
    int length = plan->chunk_channels * (plan->joined ? kernel->op->kw : 1);
    int rest = length % HALF_SPAN;
    if (length >= HALF_SPAN) {
        text_line(kernel->text, "ROLLED for (long span = 0; span < %d; span++) {",
                  length / HALF_SPAN);
        emit_run(kernel, tile, streams, HALF_SPAN / 2);
        cpu_emit_widening(kernel, tile);
        text_line(kernel->text, "}");
    }
    if (rest > 1)
        emit_run(kernel, tile, streams, rest / 2);
    if (rest % 2) {
        cpu_emit_element_rounds(kernel, tile, 1);
        text_line(kernel->text, "weights += %ld;", tile.vectors * kernel->vector);
    }
    if (rest && !cpu_widens_once(plan))
        cpu_emit_widening(kernel, tile);
}

/* Left to itself, a compiler moves and spills sums when they fill the registers. Operands of some
 * instructions must be low registers, so the sums take the high ones. */
static void emit_hold(const Kernel *kernel, RegisterTile tile) {
    for (int i = 0; i < tile.pixels * tile.vectors; i++) {
        int pixel = i / tile.vectors, vector = i % tile.vectors;
        text_line(kernel->text, "register %s held%d_%d IN_REGISTER(%d) = sum%d_%d;",
                  sum_type(kernel), pixel, vector, kernel->facts->registers - 1 - i, pixel, vector);
    }
}

static void emit_release(const Kernel *kernel, RegisterTile tile) {
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        for (int vector = 0; vector < tile.vectors; vector++)
            text_line(kernel->text, "sum%d_%d = held%d_%d;", pixel, vector, pixel, vector);
}

void cpu_emit_dense_reduction(const Kernel *kernel, RegisterTile tile) {
    Text *text = kernel->text;
    const Op *op = kernel->op;
    Stream streams[2];
    streams[0] = start_weight_stream(kernel);
    streams[1] = start_input_stream(kernel);
    text_line(text, "vi w[%d], x[%d], product;", tile.vectors + 1, tile.pixels);
    bool halves = kernel->facts->halves;
    (halves ? cpu_emit_half_hold : emit_hold)(kernel, tile);
    text_line(text, "ROLLED for (long ky = 0; ky < %d; ky++) {", op->kh);
    text_line(text, "ROLLED for (long kx = 0; kx < %d; kx++) {", kernel->plan.joined ? 1 : op->kw);
    text_line(text, "const char *words = input + ky * %d * %s + kx * %ld;", op->dilation_h,
              cpu_source_row(kernel).text, op->dilation_w * kernel->source_pixel);
    if (halves)
        emit_half_run(kernel, tile, streams);
    else if (kernel->generic && op->varying & VARY_IN_C)
        emit_run_of_any_length(kernel, tile);
    else
        emit_run(kernel, tile, streams, kernel->plan.run_steps);
    text_line(text, "}");
    text_line(text, "}");
    if (halves && cpu_widens_once(&kernel->plan))
        cpu_emit_widening(kernel, tile);
    (halves ? cpu_emit_half_release : emit_release)(kernel, tile);
}

void cpu_emit_micro_kernel(const Kernel *kernel, const char *name, RegisterTile tile) {
    text_line(kernel->text,
              "static __attribute__((noinline)) void %s(Tile *tile, long chunk, long row, long "
              "block, long panel) {",
              name);
    emit_pointers(kernel, tile);
    emit_first_sums(kernel, tile);
    (kernel->facts->depthwise ? cpu_emit_depthwise_reduction : cpu_emit_dense_reduction)(kernel,
                                                                                         tile);
    if (kernel->plan.chunks > 1)
        emit_partial_exit(kernel, tile);
    cpu_emit_epilogue(kernel, tile);
    text_line(kernel->text, "}\n");
}
