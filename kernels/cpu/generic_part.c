/* What only a generic kernel has: the sizes that it derives, its walk over the tiles of a part, and
 * the narrower micro-kernels that finish a row or the channels. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/cpu/kernel.h"
#include "kernels/poly/loops.h"

/* A step's sizes. The pitches are in elements. */
enum { SIZE_BATCH, SIZE_IN_H, SIZE_IN_W, SIZE_IN_C, SIZE_OUT_C, SIZE_PITCHES };

void cpu_fill_sizes(const Op *op, const Bindings *bindings, int64_t *sizes) {
    sizes[SIZE_BATCH] = op->batch;
    sizes[SIZE_IN_H] = op->in_h;
    sizes[SIZE_IN_W] = op->in_w;
    sizes[SIZE_IN_C] = op->in_c;
    sizes[SIZE_OUT_C] = op->out_c;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        sizes[SIZE_PITCHES + operand] = cpu_pitch(op, bindings, operand);
}

static void emit_channel_sizes(const Kernel *kernel) {
    Text *text = kernel->text;
    const CpuFacts *facts = kernel->facts;
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        text_line(text, "%s = sizes[%d] * %ld;", cpu_pixel(kernel, operand).text,
                  SIZE_PITCHES + operand, kernel->element);
    text_line(text, "tile->depth = sizes[%d], tile->channels = sizes[%d];", SIZE_IN_C, SIZE_OUT_C);
    text_line(text, "tile->steps = (tile->depth + %d) / %d;", facts->form - 1, facts->form);
    text_line(text, "tile->panel_bytes = tile->steps * %ld;",
              kernel->plan.vectors * kernel->vector);
    text_line(text, "tile->group_weights = tile->steps * ((tile->channels + %d) / %d) * %ld;",
              facts->lanes - 1, facts->lanes, kernel->vector);
    if (facts->staged)
        text_line(text, "tile->source_pixel = tile->depth * %d;", facts->operand_bytes);
    else
        text_line(text, "tile->source_pixel = tile->input_pixel;");
}

static void emit_patch_sizes(const Kernel *kernel) {
    const Patches *patches = kernel->patches;
    int down = (int)max_int(patches->down.outputs, 1);
    int across = (int)max_int(patches->across.outputs, 1);
    text_line(kernel->text, "tile->patch_rows = (tile->rows + %d) / %d;", down - 1, down);
    text_line(kernel->text, "tile->patch_columns = (tile->width + %d) / %d;", across - 1, across);
    text_line(kernel->text, "long width = images * tile->patch_rows * tile->patch_columns;");
    text_line(kernel->text, "long height = images = 1;");
}

void cpu_emit_sizes(const Kernel *kernel) {
    Text *text = kernel->text;
    const Kernel *outer = kernel->gather ? kernel->gather : kernel;
    const Op *op = outer->op;
    text_line(text, "Tile tile[1];");
    text_line(text, "long images = sizes[%d];", SIZE_BATCH);
    text_line(text, "tile->in_h = sizes[%d], tile->in_w = sizes[%d];", SIZE_IN_H, SIZE_IN_W);
    if (outer->facts->flat)
        text_line(text, "tile->in_w *= tile->in_h%s, tile->in_h = 1;",
                  op->const_b ? " * images, images = 1" : "");
    text_line(text, "tile->rows = (tile->in_h + %d) / %d + 1;",
              op->pad_t + op->pad_b - outer->facts->row_window, op->stride_h);
    text_line(text, "tile->width = (tile->in_w + %d) / %d + 1;",
              op->pad_l + op->pad_r - outer->facts->column_window, op->stride_w);
    if (kernel->patches)
        emit_patch_sizes(kernel);
    else
        text_line(text, "long height = tile->rows, width = tile->width;");
    if (cpu_channels_vary(op))
        emit_channel_sizes(kernel);
}

void cpu_open_walk(const Kernel *kernel) {
    Text *text = kernel->text;
    const CpuPlan *plan = &kernel->plan;
    const CpuFacts *facts = kernel->facts;
    cpu_emit_sizes(kernel);
    text_line(text, "long channels = %s;", cpu_stride(kernel, "channels", facts->channels).text);
    text_line(text, "Walk walk;");
    text_line(text, "Axis *axes = walk.axes;");
    text_line(text, "walk_set(&axes[AXIS_PANEL], channels, %d, %d);", plan->vectors * facts->lanes,
              plan->tile_panels);
    text_line(text, "walk_set(&axes[AXIS_GROUP], %d, 1, 1);", facts->groups);
    text_line(text, "walk_set(&axes[AXIS_BLOCK], width, %d, %d);", plan->pixels, plan->tile_blocks);
    text_line(text, "walk_set(&axes[AXIS_ROW], height, 1, %d);", plan->tile_rows);
    text_line(text, "walk_set(&axes[AXIS_IMAGE], images, 1, 1);");
    text_line(text, "for (walk_start(&walk, %s, part, parts); walk.left; walk_on(&walk)) {",
              plan->split == SPLIT_PIXELS ? "AXIS_PANEL" : "AXIS_BLOCK");
    text_line(text, "long image = axes[AXIS_IMAGE].first, group = axes[AXIS_GROUP].first;");
    static const char *const names[][2] = {{"row", "ROW"}, {"block", "BLOCK"}, {"panel", "PANEL"}};
    for (int i = 0; i < COUNT_OF(names); i++)
        text_line(text,
                  "long first_%s = tile->%s = axes[AXIS_%s].first, end_%s = axes[AXIS_%s].end;",
                  names[i][0], names[i][0], names[i][1], names[i][0], names[i][1]);
    text_line(text, "tile->column = first_block * %d;", plan->pixels);
    text_line(text, "tile->end_column = min(end_block * %d, width);", plan->pixels);
}

bool cpu_close_walk(const Kernel *kernel, const char *statements, Error *error) {
    const char *parameters = "[height, width, channels, first_row, end_row, first_block, "
                             "end_block, first_panel, end_panel]";
    char *schedule = xprintf("%s -> { %s}", parameters, statements);
    char *context =
        xprintf("%s -> { : 0 <= first_row < end_row <= height and 0 <= first_block < "
                "end_block and %d * (end_block - 1) < width and 0 <= first_panel < "
                "end_panel and %d * (end_panel - 1) < channels }",
                parameters, kernel->plan.pixels, kernel->plan.vectors * kernel->facts->lanes);
    bool ok = poly_emit_loops(schedule, context, "tile", kernel->text, error);
    text_line(kernel->text, "}");
    text_line(kernel->text, "}\n");
    free(schedule);
    free(context);
    return ok;
}

static Code emit_micro(const Kernel *kernel, const MicroFamily *family, RegisterTile tile) {
    Code name = cpu_code("%s_%dx%d", kernel->name, tile.pixels, tile.channels);
    family->emit(family->context, name.text, tile);
    return name;
}

/* A row's last block is covered by powers of two, or by one micro-kernel if its width is known. */
static Code emit_block(const Kernel *kernel, const MicroFamily *family, RegisterTile tile) {
    Text *text = kernel->text;
    Code whole = emit_micro(kernel, family, tile), narrow[32];
    int widths[COUNT_OF(narrow)], count = 0, rest = kernel->facts->width % tile.pixels;
    for (int width = 1; kernel->facts->any_width && width < tile.pixels; width *= 2)
        widths[count++] = width;
    if (!kernel->facts->any_width && rest)
        widths[count++] = rest;
    for (int i = 0; i < count; i++)
        narrow[i] =
            emit_micro(kernel, family, (RegisterTile){widths[i], tile.vectors, tile.channels});
    Code name = cpu_code("%s_block%d", kernel->name, tile.channels);
    text_line(text, "INLINE void %s(Tile *tile, %s) {", name.text, family->parameters);
    text_line(text, "long pixels = tile->end_column - block * %d;", tile.pixels);
    text_line(text, "if (__builtin_expect(pixels >= %d, 1))", tile.pixels);
    text_line(text, "    return %s(tile, %s);", whole.text, family->arguments);
    text_line(text, "tile->covered = 0;");
    while (count--) {
        text_line(text, "if (pixels & %d)", widths[count]);
        text_line(text, "    %s(tile, %s), tile->covered += %d;", narrow[count].text,
                  family->arguments, widths[count]);
    }
    text_line(text, "}\n");
    return name;
}

Code cpu_emit_any_block(const Kernel *kernel, const MicroFamily *family) {
    Text *text = kernel->text;
    const CpuPlan *plan = &kernel->plan;
    int lanes = kernel->facts->lanes, width = plan->vectors * lanes;
    int channels = kernel->facts->channels;
    bool loose = cpu_outputs_vary(kernel);
    RegisterTile full = {plan->pixels, plan->vectors, width};
    RegisterTile last = {plan->pixels, plan->last_vectors, channels % width};
    if (!loose && (channels < width || !last.channels))
        return emit_block(kernel, family, last.channels ? last : full);
    Code first = emit_block(kernel, family, full);
    Code second = emit_block(kernel, family, loose ? (RegisterTile){plan->pixels, 1, 0} : last);
    Code name = cpu_code("%s_block", kernel->name);
    text_line(text, "INLINE void %s(Tile *tile, %s) {", name.text, family->parameters);
    text_line(text, "long left = %s - panel * %d;", cpu_stride(kernel, "channels", channels).text,
              width);
    text_line(text, "if (left >= %d)", width);
    text_line(text, "    return %s(tile, %s);", first.text, family->arguments);
    if (loose) {
        text_line(text, "for (tile->vector = 0; left > 0; tile->vector++, left -= %d) {", lanes);
        text_line(text, "tile->lanes = min(left, %d);", lanes);
    }
    text_line(text, "%s(tile, %s);", second.text, family->arguments);
    if (loose)
        text_line(text, "}");
    text_line(text, "}\n");
    return name;
}
