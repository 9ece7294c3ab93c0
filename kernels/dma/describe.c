/* The views of a dma-npu point that explain prints. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <isl/options.h>
#include <isl/set.h>
#include <isl/union_map.h>
#include <isl/union_set.h>

#include "base/memory.h"
#include "kernels/dma/poly.h"
#include "kernels/dma/poly_model.h"
#include "kernels/poly/print.h"
#include "kernels/poly/tiling.h"

typedef struct {
    char text[32];
} Digits;

/* With commas between thousands. */
static Digits digits(int64_t value) {
    Digits result = {0};
    int64_t unit = 1;
    while (value / unit >= 1000)
        unit *= 1000;
    int length = snprintf(result.text, sizeof result.text, "%d", (int)(value / unit));
    while ((unit /= 1000) > 0)
        length += snprintf(result.text + length, sizeof result.text - (size_t)length, ",%03d",
                           (int)(value / unit % 1000));
    return result;
}

static void describe_buffers(const DmaPlan *plan, Text *text) {
    text_printf(text, "%-10s %10s %7s %10s\n", "buffer", "bytes", "copies", "in SRAM");
    for (int kind = 0; kind < DMA_BUFFER_COUNT; kind++) {
        const DmaBuffer *buffer = &plan->buffers[kind];
        if (!buffer->bytes)
            continue;
        text_printf(text, "%-10s %10s %7s %10s", dma_buffer_name(kind), digits(buffer->bytes).text,
                    digits(buffer->copies).text, digits(buffer->copies * buffer->stride).text);
        if (buffer->reuse > 1)
            text_printf(text, "  kept for %s tiles", digits(buffer->reuse).text);
        text_printf(text, "\n");
    }
    text_printf(text, "SRAM: %s of %s bytes (%.0f%%)\n", digits(plan->sram_bytes).text,
                digits(plan->chip->sram_bytes).text,
                100.0 * (double)plan->sram_bytes / plan->chip->sram_bytes);
}

static bool describe_footprint(const DmaPlan *plan, Text *text, Error *error) {
    int first[DIM_COUNT] = {0}, size[DIM_COUNT] = {[DIM_KX] = plan->op->kw};
    for (int loop = 0; loop < DMA_LOOP_COUNT; loop++)
        size[dma_loop_dim(loop)] = plan->tile[loop];
    Footprint touched;
    if (!poly_count_footprint(plan->op, first, size, &touched, error))
        return false;
    int64_t weights = touched.weights * plan->element, input = touched.input * plan->element;
    int64_t sums = touched.output * (int64_t)sizeof(int32_t);
    text_printf(text, "weights + input + sums of one step: %s + %s + %s = %s bytes\n",
                digits(weights).text, digits(input).text, digits(sums).text,
                digits(weights + input + sums).text);
    if (plan->buffers[DMA_INPUT].bytes > input)
        text_printf(text, "The input's buffer also holds the gaps between those elements.\n");
    describe_buffers(plan, text);
    return true;
}

static void describe_statement(const DmaPipeline *pipeline, DmaCommandKind kind, bool wait,
                               Text *text) {
    const DmaCommand *command = &pipeline->commands[kind];
    int64_t shift = wait ? command->wait.shift : command->start.shift;
    text_printf(text, "  %-5s %-13s of step s", wait ? "wait" : "start", dma_kind_name(kind));
    if (shift)
        text_printf(text, " %c %" PRId64, shift > 0 ? '-' : '+', imaxabs(shift));
    if (pipeline->chunks > 1 && command->first_chunk == command->last_chunk)
        text_printf(text, ", at a tile's %s chunk", command->first_chunk ? "last" : "first");
    if (command->reuse > 1)
        text_printf(text, ", in one tile of %s", digits(command->reuse).text);
    text_printf(text, "\n");
}

static void describe_loops(const DmaPlan *plan, const DmaPipeline *pipeline, Text *text) {
    LoopLevel levels[DMA_LOOP_COUNT];
    dma_levels(plan, levels);
    poly_describe_nest(plan->op, levels, DMA_LOOP_COUNT, text);
    text_printf(text, "steps: %s (tiles: %s, chunks in a tile: %s)\n", digits(plan->steps).text,
                digits(plan->tiles).text, digits(plan->chunks).text);
    text_printf(text, "for each step s, at depth %d:\n", plan->depth);
    for (int rank = 0; rank < 2 * DMA_COMMAND_COUNT; rank++)
        for (int kind = 0; kind < DMA_COMMAND_COUNT; kind++) {
            const DmaCommand *command = &pipeline->commands[kind];
            if (command->reuse && (command->start.rank == rank || command->wait.rank == rank))
                describe_statement(pipeline, kind, command->wait.rank == rank, text);
        }
}

static isl_set *instances(isl_ctx *ctx, const DmaPipeline *pipeline, DmaCommandKind command) {
    return isl_map_domain(dma_fix_tiles(dma_times(ctx, pipeline, command, false), pipeline));
}

static void describe_accesses(isl_ctx *ctx, const DmaPipeline *pipeline, int access, Text *text) {
    isl_union_map *all = isl_union_map_empty_ctx(ctx);
    for (int buffer = 0; buffer < DMA_BUFFER_COUNT; buffer++)
        for (int command = 0; command < DMA_COMMAND_COUNT; command++) {
            if (!pipeline->rings[buffer].copies || !(dma_access(command, buffer) & access))
                continue;
            isl_map *slots = dma_fix_tiles(dma_slots(ctx, pipeline, command, buffer), pipeline);
            all = isl_union_map_add_map(
                all, isl_map_gist_domain(slots, instances(ctx, pipeline, command)));
        }
    poly_print_notation(access == DMA_READS ? "SRAM slots read" : "SRAM slots written",
                        isl_union_map_to_str(all), text);
    isl_union_map_free(all);
}

typedef struct {
    isl_ctx *ctx;
    const DmaPipeline *pipeline;
    Text *text;
} Listing;

/* Shows only each source's first sink, which is enough to read the distance from. */
static bool describe_dependence(const DmaDependence *dependence, void *user) {
    const Listing *listing = user;
    isl_map *pairs = dma_fix_tiles(isl_map_copy(dependence->pairs), listing->pipeline);
    if (isl_map_is_empty(pairs) == isl_bool_false) {
        pairs = isl_map_gist_domain(isl_map_coalesce(isl_map_lexmin(pairs)),
                                    instances(listing->ctx, listing->pipeline, dependence->source));
        char *title = xprintf("%s dependence on the %s buffer, nearest", dependence->kind,
                              dma_buffer_name(dependence->buffer));
        poly_print_notation(title, isl_map_to_str(pairs), listing->text);
        free(title);
    }
    isl_map_free(pairs);
    return true;
}

static void describe_sets(isl_ctx *ctx, const DmaPipeline *pipeline, Text *text) {
    isl_union_set *domain = isl_union_set_empty_ctx(ctx);
    for (int command = 0; command < DMA_COMMAND_COUNT; command++)
        if (pipeline->commands[command].reuse)
            domain = isl_union_set_add_set(domain, instances(ctx, pipeline, command));
    poly_print_notation("commands, for chunk c of tile t", isl_union_set_to_str(domain), text);
    isl_union_set_free(domain);
    describe_accesses(ctx, pipeline, DMA_READS, text);
    describe_accesses(ctx, pipeline, DMA_WRITES, text);
    for (int buffer = 0; buffer < DMA_BUFFER_COUNT; buffer++)
        dma_each_dependence(ctx, pipeline, buffer, describe_dependence,
                            &(Listing){ctx, pipeline, text});
}

static bool describe_in_isl(const DmaPipeline *pipeline, View view, Text *text, Error *error) {
    isl_ctx *ctx = isl_ctx_alloc();
    if (!ctx)
        return fail_work(error, "not enough memory for isl");
    isl_options_set_on_error(ctx, ISL_ON_ERROR_CONTINUE);
    if (view == VIEW_SETS)
        describe_sets(ctx, pipeline, text);
    else
        poly_print_tree(dma_schedule(ctx, pipeline), text);
    bool ok = isl_ctx_last_error(ctx) == isl_error_none ||
              fail_work(error, "isl failed to describe the pipeline");
    isl_ctx_free(ctx);
    return ok;
}

static bool describe_schedule(const DmaPlan *plan, const DmaPipeline *pipeline, Text *text,
                              Error *error) {
    LoopLevel levels[DMA_LOOP_COUNT];
    dma_levels(plan, levels);
    text_printf(text, "# The operator in tiles and chunks\n");
    if (!poly_describe_tree(plan->op, levels, DMA_LOOP_COUNT, text, error) ||
        !dma_prove(pipeline, error))
        return false;
    text_printf(text, "# The pipeline of depth %d, which isl has proved legal\n", plan->depth);
    return describe_in_isl(pipeline, VIEW_SCHEDULE, text, error);
}

bool dma_describe(const Space *space, const Config *config, View view, Text *text, Error *error) {
    DmaPlan plan;
    dma_plan(space, config, &plan);
    DmaPipeline pipeline = dma_pipeline(&plan);
    switch (view) {
    case VIEW_LOOPS:
        describe_loops(&plan, &pipeline, text);
        return true;
    case VIEW_SETS:
        return describe_in_isl(&pipeline, view, text, error);
    case VIEW_SCHEDULE:
        return describe_schedule(&plan, &pipeline, text, error);
    default:
        return describe_footprint(&plan, text, error);
    }
}
