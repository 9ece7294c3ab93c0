/* The function that computes one part: it finds its tile, stages it, and runs isl's loops. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/cpu/kernel.h"
#include "kernels/poly/loops.h"

typedef struct {
    int first, end;
} Range;

static const char *loop_order(const CpuPlan *plan) {
    return plan->order == ORDER_KEEP_WEIGHTS ? "panel, row, block" : "row, block, panel";
}

/* Emits the micro-kernel for some blocks and panels, and adds its calls to the isl schedule. */
static void add_statement(const Kernel *kernel, RegisterTile tile, Range blocks, Range panels,
                          Text *schedule) {
    const CpuPlan *plan = &kernel->plan;
    if (blocks.first == blocks.end || panels.first == panels.end)
        return;
    char name[64];
    snprintf(name, sizeof name, "%s_%dx%d", kernel->name, tile.pixels, tile.channels);
    cpu_emit_micro_kernel(kernel, name, tile);
    text_printf(schedule,
                "%s[chunk, row, block, panel] -> [chunk, %s] : 0 <= chunk < %d and 0 <= row < %d "
                "and %d <= block < %d and %d <= panel < %d and 0 <= row - %d * row_tile < %d and "
                "0 <= block - %d * column_tile < %d and 0 <= panel - %d * channel_tile < %d; ",
                name, loop_order(plan), plan->chunks, kernel->facts->rows, blocks.first, blocks.end,
                panels.first, panels.end, plan->tile_rows, plan->tile_rows, plan->tile_blocks,
                plan->tile_blocks, plan->tile_panels, plan->tile_panels);
}

/* Up to four micro-kernels cover the output: wide and narrow blocks, of full and last panels. */
static void add_statements(const Kernel *kernel, Text *schedule) {
    const CpuPlan *plan = &kernel->plan;
    int width = plan->vectors * kernel->facts->lanes, full = kernel->facts->channels / width;
    Range blocks[2] = {{0, plan->wide_blocks}, {plan->wide_blocks, plan->blocks}};
    for (int narrow = 0; narrow < 2; narrow++) {
        RegisterTile tile = {plan->pixels - narrow, plan->vectors, width};
        add_statement(kernel, tile, blocks[narrow], (Range){0, full}, schedule);
        tile.vectors = plan->last_vectors;
        tile.channels = kernel->facts->channels % width;
        add_statement(kernel, tile, blocks[narrow], (Range){full, plan->panels}, schedule);
    }
}

static void emit_family_member(const void *kernel, const char *name, RegisterTile tile) {
    cpu_emit_micro_kernel(kernel, name, tile);
}

static void add_generic_statement(const Kernel *kernel, Text *schedule) {
    MicroFamily family = {emit_family_member, kernel,
                          "long chunk, long row, long block, long panel",
                          "chunk, row, block, panel"};
    text_printf(
        schedule,
        "%s[chunk, row, block, panel] -> [chunk, %s] : 0 <= chunk < %d and first_row <= row < "
        "end_row and first_block <= block < end_block and first_panel <= panel < end_panel; ",
        cpu_emit_any_block(kernel, &family).text, loop_order(&kernel->plan), kernel->plan.chunks);
}

static void emit_coordinates(const Kernel *kernel) {
    const CpuPlan *plan = &kernel->plan;
    const struct {
        const char *name;
        int count;
    } fastest_first[] = {{"channel_tile", plan->channel_tiles},
                         {"group", kernel->facts->groups},
                         {"column_tile", plan->column_tiles},
                         {"row_tile", plan->row_tiles},
                         {"image", kernel->facts->images}};
    int start = plan->split == SPLIT_PIXELS ? 0 : 2;
    long divisor = 1;
    for (int i = 0; i < 5; i++) {
        int level = (start + i) % 5;
        text_line(kernel->text, "long %s = (unsigned)part / %ld %% %d;", fastest_first[level].name,
                  divisor, fastest_first[level].count);
        divisor *= fastest_first[level].count;
    }
}

static void emit_origin(const Kernel *kernel) {
    Text *text = kernel->text;
    const CpuPlan *plan = &kernel->plan;
    emit_coordinates(kernel);
    text_line(text, "Tile tile[1];");
    text_line(text, "tile->row = row_tile * %d, tile->block = column_tile * %d;", plan->tile_rows,
              plan->tile_blocks);
    text_line(text, "tile->column = tile->block * %d + min(tile->block, %d);", plan->pixels - 1,
              plan->wide_blocks);
    text_line(text, "tile->panel = channel_tile * %d;", plan->tile_panels);
}

static void emit_tensor(const Kernel *kernel, const char *name, int argument, Operand operand) {
    const CpuFacts *facts = kernel->facts;
    text_line(kernel->text,
              "tile->%s = (char *)arguments[%d] + image * %s * %s * %s + group * %ld;", name,
              argument, cpu_extent(kernel, "rows", facts->rows).text,
              cpu_extent(kernel, "width", facts->width).text, cpu_pixel(kernel, operand).text,
              facts->channels * kernel->element);
}

static void emit_tile(const Kernel *kernel) {
    Text *text = kernel->text;
    const CpuPlan *plan = &kernel->plan;
    const CpuFacts *facts = kernel->facts;
    text_line(text, "tile->weights = (char *)arguments[%d] + %s * %s;", ARGUMENT_WEIGHTS,
              kernel->op->const_b ? "group" : "image",
              cpu_stride(kernel, "group_weights", kernel->group_weights).text);
    text_line(text, "tile->scalars = arguments[%d];", ARGUMENT_CONSTANTS);
    text_line(text, "tile->records = (const char *)(tile->scalars + 1) + group * %ld;",
              (long)ceil_div(facts->channels, facts->lanes) * kernel->record);
    emit_tensor(kernel, "output", ARGUMENT_OUTPUT, OPERAND_OUTPUT);
    if (kernel->op->residual)
        emit_tensor(kernel, "residual", ARGUMENT_RESIDUAL, OPERAND_RESIDUAL);
    if (plan->chunks > 1)
        text_line(text, "tile->partial = (char *)scratch + %ld;", kernel->partial_offset);
}

static void emit_staging(const Kernel *kernel) {
    Text *text = kernel->text;
    const CpuPlan *plan = &kernel->plan;
    const CpuFacts *facts = kernel->facts;
    if (kernel->generic) {
        text_line(text,
                  "long rows = end_row - first_row, columns = tile->end_column - tile->column;");
    } else {
        text_line(text, "long rows = min(%d, %d - tile->row), end = min(tile->block + %d, %d);",
                  plan->tile_rows, facts->rows, plan->tile_blocks, plan->blocks);
        text_line(text, "long columns = end * %d + min(end, %d) - tile->column;", plan->pixels - 1,
                  plan->wide_blocks);
    }
    text_line(
        text,
        "%s_stage(tile, input, scratch, tile->scalars->input_zero, top, (rows - 1) * %d + %d, "
        "left, (columns - 1) * %d + %d);",
        kernel->name, facts->row_step, facts->row_window, facts->column_step, facts->column_window);
    text_line(text, "__asm__ volatile(\"\" ::: \"memory\");");
    text_line(text, "tile->input = scratch;");
}

/* The input of the next tile, less the rows that it shares with this one. */
static void emit_ahead(const Kernel *kernel) {
    const Op *op = kernel->op;
    long pixel = kernel->pixel[OPERAND_INPUT];
    long overlap = kernel->facts->flat ? 0 : max_int(kernel->facts->row_window - op->stride_h, 0);
    Code bytes =
        cpu_code("%ld", overlap * op->in_w * pixel + kernel->plan.prefetch * kernel->input_advance);
    if (kernel->generic && kernel->facts->flat)
        bytes = cpu_code("(tile->end_column - tile->column) * %ld", pixel);
    else if (kernel->generic)
        bytes = cpu_code("((end_row - first_row) * %d + %ld) * tile->in_w * %ld", op->stride_h,
                         overlap, pixel);
    text_line(kernel->text, "tile->ahead = tile->input + %s;", bytes.text);
}

static void emit_input(const Kernel *kernel) {
    Text *text = kernel->text;
    const Op *op = kernel->op;
    const CpuFacts *facts = kernel->facts;
    Code pixel = cpu_pixel(kernel, OPERAND_INPUT), width = cpu_extent(kernel, "in_w", op->in_w);
    text_line(text, "const char *input = (char *)arguments[%d] + image * %s * %s * %s + %s * %ld;",
              ARGUMENT_INPUT, cpu_extent(kernel, "in_h", op->in_h).text, width.text, pixel.text,
              facts->depthwise ? "tile->panel" : "group",
              kernel->element *
                  (facts->depthwise ? kernel->plan.vectors * facts->lanes : facts->in_channels));
    text_line(text, "long top = tile->row * %d - %d, left = tile->column * %d - %d;", op->stride_h,
              op->pad_t, op->stride_w, op->pad_l);
    text_line(text, "tile->input = input + (top * %s + left) * %s;", width.text, pixel.text);
    if (kernel->input_advance)
        emit_ahead(kernel);
    if (facts->staged)
        emit_staging(kernel);
}

void cpu_open_part(const Kernel *kernel) {
    text_line(kernel->text,
              "EXPORT void %s(void *const *arguments, const long *sizes, void *scratch, int part, "
              "int parts) {",
              kernel->name);
    (kernel->generic ? cpu_open_walk : emit_origin)(kernel);
    emit_tile(kernel);
}

bool cpu_close_part(const Kernel *kernel, const char *statements, Error *error) {
    if (kernel->generic)
        return cpu_close_walk(kernel, statements, error);
    const CpuPlan *plan = &kernel->plan;
    const char *parameters = "[row_tile, column_tile, channel_tile]";
    char *schedule = xprintf("%s -> { %s}", parameters, statements);
    char *context = xprintf(
        "%s -> { : 0 <= row_tile < %d and 0 <= column_tile < %d and 0 <= channel_tile < %d }",
        parameters, plan->row_tiles, plan->column_tiles, plan->channel_tiles);
    bool ok = poly_emit_loops(schedule, context, "tile", kernel->text, error);
    text_line(kernel->text, "}\n");
    free(schedule);
    free(context);
    return ok;
}

bool cpu_emit_part(const Kernel *kernel, Error *error) {
    Text schedule = {0};
    (kernel->generic ? add_generic_statement : add_statements)(kernel, &schedule);
    cpu_open_part(kernel);
    (kernel->patches ? cpu_emit_im2col : emit_input)(kernel);
    bool ok = cpu_close_part(kernel, text_string(&schedule), error);
    text_free(&schedule);
    return ok;
}
