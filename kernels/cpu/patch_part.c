/* The parts of kernels that work on patches. Under Winograd a part is:
 *
 *     transform each of its patches into scratch
 *     for each panel of output channels
 *         for each point and each block of patches: a register tile of products, into scratch
 *         for each patch: transform its products into outputs, and finish them */
#include <stdio.h>

#include "kernels/cpu/kernel.h"

/* Counts its way through the patches, as divisions by sizes that vary would be slow. */
static void open_generic_patch_loop(Text *text) {
    text_line(text, "unsigned across = tile->patch_columns, down = tile->patch_rows;");
    text_line(text, "unsigned index = tile->column, count = tile->end_column - index;");
    text_line(text, "ROLLED for (long patch = 0, x = index %% across, y = index / across %% down, "
                    "image = index / across / down; patch < count; patch++, x++) {");
    text_line(text, "if (x == across && (x = 0, ++y == down))");
    text_line(text, "    y = 0, image++;");
}

/* Opens a loop over the part's patches, which gives each its IMAGE, and its place Y and X there. */
static void open_patch_loop(const Kernel *inner, const Patches *patches) {
    const CpuPlan *plan = &inner->plan;
    Text *text = inner->text;
    if (inner->generic) {
        open_generic_patch_loop(text);
        return;
    }
    text_line(text, "long end = min(tile->block + %d, %d);", plan->tile_blocks, plan->blocks);
    text_line(text, "long count = end * %d + min(end, %d) - tile->column;", plan->pixels - 1,
              plan->wide_blocks);
    text_line(text, "ROLLED for (long patch = 0; patch < count; patch++) {");
    text_line(text, "unsigned index = tile->column + patch;");
    text_line(text, "long x = index %% %d, y = index / %d %% %d, image = index / %d;",
              patches->patch_columns, patches->patch_columns, patches->patch_rows,
              patches->patch_columns * patches->patch_rows);
}

static void emit_patch_origin(const Kernel *gather, int rows, int columns) {
    const Op *op = gather->op;
    text_line(gather->text, "const char *input = (char *)arguments[%d] + image * %s * %s * %ld;",
              ARGUMENT_INPUT, cpu_extent(gather, "in_h", op->in_h).text,
              cpu_extent(gather, "in_w", op->in_w).text, gather->pixel[OPERAND_INPUT]);
    text_line(gather->text, "long top = y * %d - %d, left = x * %d - %d;", rows * op->stride_h,
              op->pad_t, columns * op->stride_w, op->pad_l);
}

static void emit_gather(const Kernel *gather, const char *to) {
    text_line(gather->text,
              "%s_stage(tile, input, %s, tile->scalars->input_zero, top, %d, left, %d);",
              gather->name, to, gather->plan.input_rows, gather->plan.input_columns);
}

void cpu_emit_im2col(const Kernel *kernel) {
    open_patch_loop(kernel, kernel->patches);
    emit_patch_origin(kernel->gather, 1, 1);
    text_line(kernel->text, "char *staged = (char *)scratch + patch * %ld;", kernel->source_pixel);
    emit_gather(kernel->gather, "staged");
    text_line(kernel->text, "}");
    text_line(kernel->text, "tile->input = scratch;");
}

/* A patch of fp32 that meets no padding is transformed where it lies. */
static void emit_transforms(const WinogradKernel *kernel) {
    const Kernel *gather = kernel->inner.gather;
    const Winograd *down = &kernel->patches->down, *across = &kernel->patches->across;
    const Op *op = gather->op;
    long pixel = gather->pixel[OPERAND_INPUT];
    Text *text = gather->text;
    open_patch_loop(&kernel->inner, kernel->patches);
    emit_patch_origin(gather, down->outputs, across->outputs);
    text_line(text, "char *to = (char *)scratch + patch * %ld;", kernel->inner.source_pixel);
    if (op->dtype == DTYPE_FP32) {
        Code width = cpu_extent(gather, "in_w", op->in_w);
        text_line(text, "if (top >= 0 && top <= %s - %d && left >= 0 && left <= %s - %d) {",
                  cpu_extent(gather, "in_h", op->in_h).text, down->window, width.text,
                  across->window);
        text_line(text, "%s_transform(input + (top * %s + left) * %ld, %s * %ldL, %ld, to);",
                  gather->name, width.text, pixel, width.text, pixel, pixel);
        text_line(text, "continue;");
        text_line(text, "}");
    }
    text_line(text, "char *staged = (char *)scratch + %ld;", kernel->patch_offset);
    emit_gather(gather, "staged");
    text_line(text, "%s_transform(staged, %ld, %ld, to);", gather->name, gather->source_row,
              gather->source_pixel);
    text_line(text, "}");
    text_line(text, "tile->input = scratch, tile->partial = (char *)scratch + %ld;",
              kernel->product_offset);
}

static void emit_products(const void *context, const char *name, RegisterTile tile) {
    const WinogradKernel *kernel = context;
    const Kernel *inner = &kernel->inner;
    const CpuPlan *plan = &inner->plan;
    Text *text = inner->text;
    text_line(text,
              "static __attribute__((noinline)) void %s(Tile *tile, long panel, long point, long "
              "block) {",
              name);
    text_line(text, "long row = 0, patch = %s - tile->column;",
              cpu_column(inner, tile.pixels).text);
    text_line(text, "const char *input = tile->input + point * %ld + patch * %ld;",
              kernel->transformed_point, inner->source_pixel);
    text_line(text, "const char *weights = tile->weights + panel * %ld + %s_filters[point] * %ld;",
              (long)plan->panel_bytes * kernel->patches->filters, inner->name,
              plan->run_steps * tile.vectors * inner->vector);
    for (int i = 0; i < tile.pixels * tile.vectors; i++)
        text_line(text, "%s sum%d_%d = {0};", inner->facts->form == WORD_FLOAT ? "vf" : "vi",
                  i / tile.vectors, i % tile.vectors);
    cpu_emit_dense_reduction(inner, tile);
    text_line(text, "vi *products = (vi *)(tile->partial + point * %ld) + patch * %d;",
              kernel->product_point, plan->vectors);
    for (int i = 0; i < tile.pixels * tile.vectors; i++)
        text_line(text, "products[%d] = (vi)sum%d_%d;",
                  i / tile.vectors * plan->vectors + i % tile.vectors, i / tile.vectors,
                  i % tile.vectors);
    text_line(text, "}\n");
}

/* The last patch of a row may overhang the output, and then has a narrower transform. */
static void emit_finish(const WinogradKernel *kernel, const char *name, RegisterTile tile) {
    const Patches *patches = kernel->patches;
    const CpuFacts *facts = kernel->outer.facts;
    Text *text = kernel->outer.text;
    int whole = patches->across.outputs;
    int last = kernel->outer.generic && whole > 1 ? 0 : (facts->width - 1) % whole + 1;
    Code rows = cpu_extent(&kernel->outer, "rows", facts->rows);
    char names[2][160];
    for (int edge = 0; edge < 2; edge++) {
        tile.pixels = edge ? last : whole;
        snprintf(names[edge], sizeof names[edge], "%s_%d", name, tile.pixels);
        if (!edge || last < whole)
            cpu_emit_output_transform(kernel, names[edge], tile);
    }
    text_line(text, "static void %s(Tile *tile, long panel) {", name);
    open_patch_loop(&kernel->inner, patches);
    text_line(
        text,
        "(x < %s / %d ? %s : %s)(tile, tile->partial + patch * %ld, image * %s + y * %d, min(%d, "
        "%s - y * %d), x * %d, panel);",
        cpu_extent(&kernel->outer, "width", facts->width).text, whole, names[0], names[1],
        kernel->inner.plan.vectors * kernel->inner.vector, rows.text, patches->down.outputs,
        patches->down.outputs, rows.text, patches->down.outputs, whole);
    text_line(text, "}");
    text_line(text, "}\n");
}

/* Emits the function that finishes the PANELS, and adds its calls to the isl schedule. */
static void add_finish(const WinogradKernel *kernel, RegisterTile tile, const char *panels,
                       Text *schedule) {
    Code name = cpu_code("%s_finish%d", kernel->inner.name, tile.channels);
    emit_finish(kernel, name.text, tile);
    text_printf(schedule, "%s[panel] -> [panel, 1, 0, 0] : %s; ", name.text, panels);
}

static void add_generic_products(const WinogradKernel *kernel, Text *schedule) {
    MicroFamily family = {emit_products, kernel, "long panel, long point, long block",
                          "panel, point, block"};
    text_printf(schedule,
                "%s[panel, point, block] -> [panel, 0, point, block] : first_panel <= panel < "
                "end_panel and 0 <= point < %d and first_block <= block < end_block; ",
                cpu_emit_any_block(&kernel->inner, &family).text, kernel->patches->points);
}

/* Emits the functions for panels FIRST to END, and adds their calls to the isl schedule. */
static void add_statements(const WinogradKernel *kernel, RegisterTile tile, int first, int end,
                           Text *schedule) {
    const CpuPlan *plan = &kernel->inner.plan;
    char name[64], panels[128];
    if (first == end)
        return;
    if (kernel->inner.generic) {
        add_finish(
            kernel, tile,
            cpu_code("%d <= panel < %d and first_panel <= panel < end_panel", first, end).text,
            schedule);
        return;
    }
    snprintf(panels, sizeof panels, "%d <= panel < %d and 0 <= panel - %d * channel_tile < %d",
             first, end, plan->tile_panels, plan->tile_panels);
    int bounds[] = {0, plan->wide_blocks, plan->blocks};
    for (int narrow = 0; narrow < 2 && bounds[narrow] < plan->blocks; narrow++, tile.pixels--) {
        snprintf(name, sizeof name, "%s_%dx%d", kernel->inner.name, tile.pixels, tile.channels);
        emit_products(kernel, name, tile);
        text_printf(
            schedule,
            "%s[panel, point, block] -> [panel, 0, point, block] : %s and 0 <= point < %d and "
            "%d <= block < %d and 0 <= block - %d * column_tile < %d; ",
            name, panels, kernel->patches->points, bounds[narrow], bounds[narrow + 1],
            plan->tile_blocks, plan->tile_blocks);
    }
    add_finish(kernel, tile, panels, schedule);
}

static void emit_filter_numbers(const WinogradKernel *kernel) {
    const Winograd *down = &kernel->patches->down, *across = &kernel->patches->across;
    text_printf(kernel->inner.text, "static const unsigned char %s_filters[] = {",
                kernel->inner.name);
    for (int y = 0; y < down->points; y++)
        for (int x = 0; x < across->points; x++)
            text_printf(kernel->inner.text, "%d,",
                        down->filter_of[y] * across->filters + across->filter_of[x]);
    text_printf(kernel->inner.text, "};\n\n");
}

bool cpu_emit_winograd_part(const WinogradKernel *kernel, Error *error) {
    const Kernel *inner = &kernel->inner;
    const CpuPlan *plan = &inner->plan;
    int width = plan->vectors * inner->facts->lanes, channels = inner->facts->channels;
    Text schedule = {0};
    cpu_emit_input_transform(kernel);
    emit_filter_numbers(kernel);
    if (inner->generic)
        add_generic_products(kernel, &schedule);
    add_statements(kernel, (RegisterTile){plan->pixels, plan->vectors, width}, 0, channels / width,
                   &schedule);
    add_statements(kernel, (RegisterTile){plan->pixels, plan->last_vectors, channels % width},
                   channels / width, plan->panels, &schedule);
    cpu_open_part(inner);
    emit_transforms(kernel);
    bool ok = cpu_close_part(inner, text_string(&schedule), error);
    text_free(&schedule);
    return ok;
}
