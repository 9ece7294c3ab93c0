#include "kernels/cpu/describe.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "kernels/cpu/lowering.h"
#include "kernels/poly/views.h"

enum { MOST_REGISTER_TILE_SIDE = 64, MOST_TILE_BLOCKS = 1024 };

Sizes cpu_unlisted(const Space *space, int knob) {
    const CpuFacts *facts = cpu_facts(space);
    int chunk = 16 * (int)facts->form;
    switch (knob) {
    case CPU_VECTORS:
    case CPU_PIXELS:
        return (Sizes){1, MOST_REGISTER_TILE_SIDE, 1};
    case CPU_TILE_BLOCKS:
        return (Sizes){1, MOST_TILE_BLOCKS, 1};
    case CPU_TILE_ROWS:
        return (Sizes){1, facts->rows, 1};
    case CPU_TILE_WIDTH:
        return (Sizes){1, facts->width, 1};
    case CPU_TILE_CHANNELS:
        return (Sizes){1, facts->channels, 1};
    case CPU_TILE_REDUCTION:
        return (Sizes){chunk, facts->in_channels, chunk, facts->in_channels};
    default:
        return (Sizes){0};
    }
}

static Op flattened(Op op, const CpuFacts *facts) {
    if (facts->flat) {
        op.batch = facts->images;
        op.in_h = 1;
        op.in_w = facts->width;
    }
    return op;
}

static void add_parts(const CpuFacts *facts, const CpuPlan *plan, bool channels, TiledNest *nest) {
    int width = plan->tile_panels * plan->vectors * facts->lanes;
    if (!channels) {
        tiled_nest_add(nest, DIM_N, 1, true);
        tiled_nest_add(nest, DIM_OY, plan->tile_rows, true);
        tiled_nest_add(nest, DIM_OX, plan->tile_blocks * plan->pixels, true);
    } else if (facts->depthwise) {
        tiled_nest_add(nest, DIM_G, (int)max_int(width / facts->in_channels, 1), true);
    } else {
        tiled_nest_add(nest, DIM_G, 1, true);
        tiled_nest_add(nest, DIM_K, width, true);
    }
}

static void add_panels(const CpuFacts *facts, const CpuPlan *plan, TiledNest *nest) {
    int width = plan->vectors * facts->lanes;
    if (facts->depthwise)
        tiled_nest_add(nest, DIM_G, (int)max_int(width / facts->in_channels, 1), false);
    else
        tiled_nest_add(nest, DIM_K, width, false);
}

TiledNest cpu_nest(const Op *op, const CpuFacts *facts, const CpuPlan *plan) {
    TiledNest nest = {flattened(*op, facts)};
    add_parts(facts, plan, plan->split == SPLIT_CHANNELS, &nest);
    add_parts(facts, plan, plan->split != SPLIT_CHANNELS, &nest);
    tiled_nest_add(&nest, DIM_C, plan->chunk_channels, false);
    nest.tile_depth = nest.count;
    if (plan->order == ORDER_KEEP_WEIGHTS)
        add_panels(facts, plan, &nest);
    tiled_nest_add(&nest, DIM_OY, 1, false);
    tiled_nest_add(&nest, DIM_OX, plan->pixels, false);
    if (plan->order != ORDER_KEEP_WEIGHTS)
        add_panels(facts, plan, &nest);
    return nest;
}

/* PATCHES is NULL for a direct point. */
static void describe_footprint(const Space *space, const CpuPlan *plan, const Patches *patches,
                               Text *text) {
    const CpuFacts *facts = cpu_facts(space);
    const CpuDescription *cpu = &space->hardware->cpu;
    int64_t element = dtype_size(space->op.dtype), points = patches ? patches->points : 1;
    int64_t channels = min_int(plan->tile_panels * plan->vectors * facts->lanes, facts->channels);
    int64_t weights = points * plan->panel_bytes * min_int(plan->tile_panels, plan->panels);
    int64_t input = facts->staged
                        ? points * plan->staged_bytes
                        : element * plan->input_rows * plan->input_columns * plan->input_channels;
    int64_t output = element * plan->tile_rows * channels *
                     min_int(plan->tile_blocks * plan->pixels, facts->width);
    int64_t scratch = points * plan->staged_bytes + plan->partial_bytes;
    if (points > 1) {
        output *= (int64_t)patches->down.outputs * patches->across.outputs;
        scratch += cpu_product_bytes(patches, plan);
    }
    text_printf(text,
                "footprint of a part: %" PRId64 " (weights) + %" PRId64 " (input) + %" PRId64
                " (output) = %" PRId64 " bytes; L1 holds %d and L2 %d\n",
                weights, input, output, weights + input + output, cpu->l1_bytes, cpu->l2_bytes);
    text_printf(text, "scratch: %" PRId64 " bytes, for each of %" PRId64 " parts\n", scratch,
                plan->parts);
    text_printf(text,
                "register tile: %d pixels x %d vectors of %d channels, over %d pixels x %d "
                "channels; it needs %d registers of %d\n",
                plan->pixels, plan->vectors, facts->lanes, facts->width, facts->channels,
                cpu_registers_needed(space, facts, plan->vectors, plan->pixels), facts->registers);
}

static void describe_remarks(const CpuPlan *plan, const Patches *patches, Text *text) {
    if (patches && patches->points > 1)
        text_printf(text, "// ox counts patches; each panel is multiplied at %d Winograd points\n",
                    patches->points);
    else if (patches)
        text_printf(text, "// ox counts patches, which each part gathers first\n");
    if (plan->wide_blocks < plan->blocks)
        text_printf(text, "// a row's blocks are evened out: %d of %d pixels, then %d of %d\n",
                    plan->wide_blocks, plan->pixels, plan->blocks - plan->wide_blocks,
                    plan->pixels - 1);
}

bool cpu_describe(const Space *space, const Config *config, View view, Text *text, Error *error) {
    int lowering = config->values[CPU_LOWERING];
    const Patches *patches = lowering == LOWERING_DIRECT ? NULL : cpu_patches(space, lowering);
    Space inner = *space;
    Config point = *config, given = *config;
    /* An illegal point may have patches and no blocks. */
    given.values[CPU_TILE_BLOCKS] = (int)max_int(given.values[CPU_TILE_BLOCKS], 1);
    if (patches)
        cpu_lower(space, &given, &inner, &point);
    CpuPlan plan = cpu_plan(&inner, &point, 0);
    if (view == VIEW_FOOTPRINT) {
        describe_footprint(&inner, &plan, patches, text);
        return true;
    }
    TiledNest nest = cpu_nest(&inner.op, cpu_facts(&inner), &plan);
    if (!poly_describe_view(&space->op, &nest, view, text, error))
        return false;
    describe_remarks(&plan, patches, text);
    return true;
}
