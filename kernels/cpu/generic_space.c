#include "kernels/cpu/generic_space.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/cpu/prelude/walk.h"
#include "kernels/cpu/space.h"

/* Of output. They are the largest tiles, and wide enough for any register tile to be legal. */
enum { NOMINAL_ROWS = 32, NOMINAL_WIDTH = 192, NOMINAL_FLAT_WIDTH = 512, NOMINAL_CHANNELS = 256 };

static int input_extent(int outputs, int stride, int window, int padding) {
    return (int)max_int((int64_t)(outputs - 1) * stride + window - padding, 1);
}

/* The sizes that make up a row of output. */
static unsigned width_bits(const Op *op, const CpuFacts *facts) {
    return !facts->flat ? VARY_IN_W : VARY_IN_W | VARY_IN_H | (op->const_b ? VARY_BATCH : 0);
}

static Op nominal_op(const Op *op, const CpuFacts *facts) {
    Op nominal = *op;
    nominal.shape_count = 0;
    nominal.least = nominal.most = (OpShape){0};
    if (op->varying & VARY_BATCH)
        nominal.batch = 2;
    if (op->varying & VARY_IN_H)
        nominal.in_h =
            input_extent(NOMINAL_ROWS, op->stride_h, facts->row_window, op->pad_t + op->pad_b);
    if (op->varying & VARY_IN_W)
        nominal.in_w =
            input_extent(NOMINAL_WIDTH, op->stride_w, facts->column_window, op->pad_l + op->pad_r);
    if (facts->flat && op->varying & width_bits(op, facts)) {
        nominal.batch = op->const_b ? 1 : nominal.batch;
        nominal.in_h = 1;
        nominal.in_w = NOMINAL_FLAT_WIDTH;
    }
    if (op->varying & VARY_IN_C)
        nominal.in_c = NOMINAL_CHANNELS;
    if (op->varying & VARY_OUT_C)
        nominal.out_c = NOMINAL_CHANNELS;
    return nominal;
}

bool cpu_open_generic_space(Space *space, Error *error) {
    const Op *op = &space->op;
    if (!op->varying || (op->const_b && cpu_channels_vary(op)))
        return fail_input(error, "a generic kernel needs a size that varies, and constant weights "
                                 "fix the channels");
    GenericFacts *facts = xcalloc(1, sizeof *facts);
    cpu_derive_lowerings(op, space->hardware->cpu.isa, &facts->concrete);
    Space *nominal = &facts->nominal;
    *nominal = *space;
    nominal->op = nominal_op(op, &facts->concrete.direct);
    space->facts = facts;
    if (!cpu_open_space(nominal, error))
        return false;
    facts->nominal_facts = *(CpuLowerings *)nominal->facts;
    free(nominal->facts);
    nominal->facts = &facts->nominal_facts;
    facts->nominal_facts.direct.any_width = op->varying & width_bits(op, cpu_facts(space));
    for (int lowering = 0; lowering < LOWERING_COUNT; lowering++)
        facts->nominal_facts.patches[lowering].facts.any_width = true;
    memcpy(space->knobs, nominal->knobs, sizeof space->knobs);
    space->knob_count = nominal->knob_count;
    return true;
}

int cpu_generic_parts(const Space *space) {
    return space->threads > 1 ? space->threads * RUNS_IN_BOX : 1;
}

/* The least size that covers EXTENT in as many pieces as SIZE does. */
static int tightened(int extent, int size) {
    return (int)ceil_div(extent, ceil_div(extent, size));
}

/* The tiles of the last thread, which has the largest box. */
static void cut_tiles(const Space *space, const CpuFacts *facts, const int *limits, int *knobs) {
    bool direct = limits[CPU_LOWERING] == LOWERING_DIRECT;
    int panel = limits[CPU_VECTORS] * facts->lanes, parts = cpu_generic_parts(space);
    int blocks = direct ? (int)ceil_div(limits[CPU_TILE_WIDTH], limits[CPU_PIXELS])
                        : limits[CPU_TILE_BLOCKS];
    Walk walk;
    Axis *axes = walk.axes;
    walk_set(&axes[AXIS_PANEL], facts->channels, panel, ceil_div(limits[CPU_TILE_CHANNELS], panel));
    walk_set(&axes[AXIS_GROUP], facts->groups, 1, 1);
    walk_set(&axes[AXIS_BLOCK], facts->width, limits[CPU_PIXELS], blocks);
    walk_set(&axes[AXIS_ROW], facts->rows, 1, limits[CPU_TILE_ROWS]);
    walk_set(&axes[AXIS_IMAGE], facts->images, 1, 1);
    walk_start(&walk, limits[CPU_SPLIT] == SPLIT_PIXELS ? AXIS_PANEL : AXIS_BLOCK, parts - 1,
               parts);
    knobs[CPU_TILE_BLOCKS] = direct ? 0 : (int)axes[AXIS_BLOCK].step;
    knobs[CPU_TILE_WIDTH] = (int)axes[AXIS_BLOCK].step * knobs[CPU_PIXELS];
    knobs[CPU_TILE_ROWS] = (int)axes[AXIS_ROW].step;
    knobs[CPU_TILE_CHANNELS] = (int)axes[AXIS_PANEL].step * knobs[CPU_VECTORS] * facts->lanes;
}

Config cpu_concrete_config(const Space *space, const Config *config, int fixed) {
    Config concrete = *config;
    if (fixed <= CPU_PIXELS)
        return concrete;
    int *knobs = concrete.values, lowering = knobs[CPU_LOWERING];
    const CpuFacts *facts =
        lowering == LOWERING_DIRECT ? cpu_facts(space) : &cpu_patches(space, lowering)->facts;
    knobs[CPU_VECTORS] = (int)min_int(knobs[CPU_VECTORS], ceil_div(facts->channels, facts->lanes));
    knobs[CPU_PIXELS] = tightened(facts->width, knobs[CPU_PIXELS]);
    if (fixed < CPU_KNOB_COUNT)
        return concrete;
    cut_tiles(space, facts, config->values, knobs);
    if (space->op.varying & VARY_IN_C)
        knobs[CPU_TILE_REDUCTION] = facts->in_channels;
    return concrete;
}
