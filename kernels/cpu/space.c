#include "kernels/cpu/space.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/poly/schedule.h"

enum {
    MAX_VECTORS = 6,
    MAX_PIXELS = 14,
    MAX_FULL_UNROLL = 24,   /* steps */
    MIN_TILE_WIDTH = 12,    /* pixels */
    MIN_CHUNK_STEPS = 96,   /* below which moving partial sums costs more than a cache miss */
    MAX_SCRATCH = 16 << 20, /* bytes, unless the smallest tile needs more */
};

enum {
    LEGAL,
    TOO_MANY_REGISTERS,
    TOO_FEW_SUMS,
    NARROWER_PANEL,
    NARROWER_BLOCK,
    TILE_BELOW_REGISTER_TILE,
    TOO_MUCH_SCRATCH,
    ORDER_MOOT,
    SPLIT_MOOT,
    KNOB_MOOT,
    UNEVEN_PARTS,
};

const char *const cpu_reasons[CPU_REASON_COUNT] = {
    [LEGAL] = "legal",
    [TOO_MANY_REGISTERS] = "the register tile would spill",
    [TOO_FEW_SUMS] = "the register tile uses under a third of the registers that it could",
    [NARROWER_PANEL] = "fewer vectors cover the channels in as many panels",
    [NARROWER_BLOCK] = "fewer pixels cover the row in as many blocks",
    [TILE_BELOW_REGISTER_TILE] = "the cache tile is smaller than the register tile",
    [TOO_MUCH_SCRATCH] = "the tile needs over 16 MiB of scratch",
    [ORDER_MOOT] = "one panel to a tile leaves no loop order to choose",
    [KNOB_MOOT] = "the knob does not apply to this lowering",
    [UNEVEN_PARTS] = "fewer blocks cover the patches in as many parts",
    [SPLIT_MOOT] = "one tile of channels or of pixels leaves no split to choose",
};

static const char *const lowerings[] = {"direct", "im2col", "winograd2", "winograd4"};
static const int tile_blocks[] = {1, 2, 3, 4, 5, 6, 7, 9, 12, 17, 24};
static const char *const orders[] = {"keep_weights", "keep_input"};
static const char *const splits[] = {"pixels", "channels"};

/* EXTENT cut into 1, 2, 3, 4, 6, 8, 12... even tiles that are multiples of UNIT, down to SMALLEST.
 * A dimension that isl does not let us tile stays whole. */
static void add_tiles(Knob *knob, bool tileable, int extent, int unit, int smallest) {
    knob->is_tile = true;
    knob_add(knob, extent);
    for (int64_t count = 2; tileable && knob->count < KNOB_MAX_VALUES / 2;) {
        int size = (int)round_up(ceil_div(extent, count), unit);
        if (size < smallest)
            break;
        if (size < extent)
            knob_add(knob, size);
        if (size == unit)
            break;
        count = count >= 16 && extent > 1024 ? 2 * count
                : count % 3                  ? count * 3 / 2
                                             : count * 4 / 3;
    }
}

static void add_unrolls(Space *space) {
    const CpuFacts *facts = cpu_facts(space);
    Knob *knob = space_add_knob(space, "unroll", NULL);
    if (facts->depthwise) {
        knob_add(knob, 1);
        if (op_reduction(&space->op) <= 25)
            knob_add(knob, space->op.kh);
        return;
    }
    int steps = (int)ceil_div((int64_t)space->op.kw * facts->in_channels, facts->form);
    for (int unroll = facts->reach > 1 ? facts->reach : 2; unroll <= 8; unroll *= 2)
        if (unroll < steps)
            knob_add(knob, unroll);
    if (steps <= 8 || (steps <= MAX_FULL_UNROLL && steps % 8))
        knob_add(knob, (int)round_up(steps, facts->reach));
}

static void add_chunks(Space *space, bool tileable) {
    const CpuFacts *facts = cpu_facts(space);
    Knob *knob = space_add_knob(space, "tile_reduction", NULL);
    knob->is_tile = true;
    int64_t taps = (int64_t)space->op.kh * space->op.kw;
    knob_add(knob, facts->in_channels);
    for (int chunks = 2; tileable && chunks <= 64; chunks += chunks < 4 ? 1 : chunks) {
        int channels = facts->in_channels / chunks;
        if (facts->in_channels % (chunks * 16 * (int)facts->form) == 0 &&
            taps * channels / facts->form >= MIN_CHUNK_STEPS)
            knob_add(knob, channels);
    }
}

static void add_range(Space *space, const char *name, const char *const *labels, int low,
                      int high) {
    Knob *knob = space_add_knob(space, name, labels);
    for (int value = low; value <= high; value++)
        knob_add(knob, value);
}

/* In the order of CpuKnob. Tiles of the output become parts, so they must be parallel too. */
static void add_knobs(Space *space, const Bands *bands) {
    const CpuFacts *facts = cpu_facts(space);
    bool cut[DIM_COUNT];
    for (int dim = 0; dim < DIM_COUNT; dim++)
        cut[dim] = bands->tileable[dim] && bands->parallel[dim];
    int vectors = (int)ceil_div(facts->channels, facts->lanes);
    Knob *lowering = space_add_knob(space, "lowering", lowerings);
    for (int value = 0; value < LOWERING_COUNT; value++)
        if (value == LOWERING_DIRECT || cpu_patches(space, value)->offered)
            knob_add(lowering, value);
    add_range(space, "vectors", NULL, 1, (int)min_int(vectors, facts->depthwise ? 4 : MAX_VECTORS));
    add_range(space, "pixels", NULL, 1, (int)min_int(facts->width, MAX_PIXELS));
    add_unrolls(space);
    Knob *blocks = space_add_knob(space, "tile_blocks", NULL);
    knob_add(blocks, 0);
    for (int i = 0; lowering->count > 1 && i < COUNT_OF(tile_blocks); i++)
        knob_add(blocks, tile_blocks[i]);
    add_tiles(space_add_knob(space, "tile_rows", NULL), cut[DIM_OY], facts->rows, 1, 1);
    add_tiles(space_add_knob(space, "tile_width", NULL), cut[DIM_OX], facts->width, 1,
              facts->rows > 1 ? 3 * MIN_TILE_WIDTH : MIN_TILE_WIDTH);
    add_tiles(space_add_knob(space, "tile_channels", NULL), cut[facts->depthwise ? DIM_G : DIM_K],
              facts->channels, 2 * facts->lanes, 2 * facts->lanes);
    bool fixed_channels = !cpu_channels_vary(&space->op);
    add_chunks(space, bands->tileable[DIM_C] && fixed_channels);
    add_range(space, "order", orders, 0, ORDER_KEEP_INPUT);
    add_range(space, "split", splits, 0, SPLIT_CHANNELS);
    add_range(space, "prefetch", NULL, 0, !facts->depthwise && fixed_channels);
}

bool cpu_open_space(Space *space, Error *error) {
    Bands bands;
    if (!poly_bands(&space->op, &bands, error))
        return false;
    space->facts = xcalloc(1, sizeof(CpuLowerings));
    cpu_derive_lowerings(&space->op, space->hardware->cpu.isa, space->facts);
    add_knobs(space, &bands);
    return true;
}

/* True if SIZE is the smallest that covers EXTENT in its number of pieces. */
static bool is_tight(int extent, int size) {
    return (extent + size - 1) / size * (size - 1) < extent;
}

static int check_register_tile(const Space *space, const CpuFacts *facts, int vectors, int pixels) {
    int all_vectors = (facts->channels + facts->lanes - 1) / facts->lanes;
    int possible =
        (int)min_int(min_int(all_vectors, 2) *
                         min_int(cpu_facts(space)->width, min_int(facts->width, MAX_PIXELS)),
                     facts->registers);
    if (cpu_registers_needed(space, facts, vectors, pixels) > facts->registers)
        return TOO_MANY_REGISTERS;
    if (!is_tight(all_vectors, vectors))
        return NARROWER_PANEL;
    if (!is_tight(facts->width, pixels))
        return NARROWER_BLOCK;
    return 3 * vectors * pixels < possible ? TOO_FEW_SUMS : LEGAL;
}

static bool is_smallest_tile(const Space *space, const int *knobs) {
    return knobs[CPU_TILE_ROWS] == 1 &&
           knobs[CPU_TILE_WIDTH] == space->knobs[CPU_TILE_WIDTH].values[0];
}

static int check_parts(const CpuFacts *facts, const CpuPlan *plan, int fixed) {
    if (fixed > CPU_ORDER && plan->order != ORDER_KEEP_WEIGHTS && plan->tile_panels == 1)
        return ORDER_MOOT;
    int64_t channel_parts = (int64_t)plan->channel_tiles * facts->groups;
    if (fixed > CPU_SPLIT && plan->split != SPLIT_PIXELS &&
        (channel_parts == 1 || channel_parts == plan->parts))
        return SPLIT_MOOT;
    return LEGAL;
}

static int check_direct_tiles(const Space *space, const Config *config, int fixed) {
    CpuPlan plan = cpu_plan(space, config, 0);
    if (plan.staged_bytes + plan.partial_bytes > MAX_SCRATCH &&
        !is_smallest_tile(space, config->values))
        return TOO_MUCH_SCRATCH;
    return check_parts(cpu_facts(space), &plan, fixed);
}

static int check_patch_tiles(const Space *space, const Config *config, int fixed) {
    Space inner;
    Config inner_config;
    cpu_lower(space, config, &inner, &inner_config);
    CpuPlan plan = cpu_plan(&inner, &inner_config, 0);
    int lowering = config->values[CPU_LOWERING];
    if (cpu_transformed_bytes(cpu_patches(space, lowering), &plan) > MAX_SCRATCH)
        return TOO_MUCH_SCRATCH;
    if (fixed > CPU_ORDER && is_winograd(lowering) && plan.order != ORDER_KEEP_WEIGHTS)
        return KNOB_MOOT;
    return check_parts(cpu_facts(&inner), &plan, fixed);
}

/* Patches are tiled by their blocks alone, so the knobs that tile direct kernels stay whole. */
static int check_patch_knobs(const Space *space, const int *knobs, int fixed) {
    static const CpuKnob unused[] = {CPU_TILE_ROWS, CPU_TILE_WIDTH, CPU_TILE_REDUCTION};
    for (int i = 0; i < COUNT_OF(unused); i++) {
        const Knob *knob = &space->knobs[unused[i]];
        if (fixed > (int)unused[i] && knobs[unused[i]] != knob->values[knob->count - 1])
            return KNOB_MOOT;
    }
    int blocks =
        (int)ceil_div(cpu_patches(space, knobs[CPU_LOWERING])->facts.width, knobs[CPU_PIXELS]);
    int size = knobs[CPU_TILE_BLOCKS], smaller = 0;
    for (int i = 0; i < COUNT_OF(tile_blocks) && tile_blocks[i] < size; i++)
        smaller = tile_blocks[i];
    return smaller && ceil_div(blocks, smaller) == ceil_div(blocks, size) ? UNEVEN_PARTS : LEGAL;
}

int cpu_check(const Space *space, const Config *config, int fixed) {
    const int *knobs = config->values;
    if (fixed <= CPU_PIXELS)
        return LEGAL;
    bool direct = knobs[CPU_LOWERING] == LOWERING_DIRECT;
    const CpuFacts *facts =
        direct ? cpu_facts(space) : &cpu_patches(space, knobs[CPU_LOWERING])->facts;
    int reason = check_register_tile(space, facts, knobs[CPU_VECTORS], knobs[CPU_PIXELS]);
    if (reason != LEGAL || fixed <= CPU_TILE_BLOCKS)
        return reason;
    if (direct != (knobs[CPU_TILE_BLOCKS] == 0))
        return KNOB_MOOT;
    reason = direct ? LEGAL : check_patch_knobs(space, knobs, fixed);
    if (reason != LEGAL || fixed <= CPU_TILE_CHANNELS)
        return reason;
    if (knobs[CPU_TILE_CHANNELS] < min_int(knobs[CPU_VECTORS] * facts->lanes, facts->channels))
        return TILE_BELOW_REGISTER_TILE;
    if (fixed <= CPU_TILE_REDUCTION)
        return LEGAL;
    return (direct ? check_direct_tiles : check_patch_tiles)(space, config, fixed);
}

/* The largest value of a knob that is at most LIMIT, or else its smallest. */
static int at_most(const Space *space, CpuKnob which, int64_t limit) {
    const Knob *knob = &space->knobs[which];
    int index = knob->count - 1;
    while (index > 0 && knob->values[index] > limit)
        index--;
    return knob->values[index];
}

/* What a library would do for every layer: the largest legal register tile that is two vectors
 * wide, over a row or about a hundred pixels at a time. */
Config cpu_default_config(const Space *space) {
    Config config = {0};
    int *knobs = config.values, best = 0;
    knobs[CPU_VECTORS] = knobs[CPU_PIXELS] = 1;
    for (int vectors = at_most(space, CPU_VECTORS, 2); vectors > 0; vectors--)
        for (int pixels = at_most(space, CPU_PIXELS, MAX_PIXELS); pixels > 0; pixels--)
            if (best == 0 &&
                check_register_tile(space, cpu_facts(space), vectors, pixels) == LEGAL) {
                best = vectors * pixels;
                knobs[CPU_VECTORS] = vectors;
                knobs[CPU_PIXELS] = pixels;
            }
    knobs[CPU_UNROLL] = at_most(space, CPU_UNROLL, 4);
    knobs[CPU_TILE_ROWS] = at_most(space, CPU_TILE_ROWS, 1);
    knobs[CPU_TILE_WIDTH] = at_most(space, CPU_TILE_WIDTH, 128);
    knobs[CPU_TILE_CHANNELS] = at_most(space, CPU_TILE_CHANNELS, INT32_MAX);
    knobs[CPU_TILE_REDUCTION] = at_most(space, CPU_TILE_REDUCTION, INT32_MAX);
    if (cpu_check(space, &config, CPU_KNOB_COUNT) == TOO_MUCH_SCRATCH)
        knobs[CPU_TILE_WIDTH] = at_most(space, CPU_TILE_WIDTH, 0);
    return config;
}
