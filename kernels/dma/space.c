#include "kernels/dma/space.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/dma/plan.h"

enum { MAX_STEPS = 1 << 30 }; /* a kernel counts them in an int */

const char *const dma_reasons[DMA_REASON_COUNT] = {
    [DMA_LEGAL] = "legal",
    [DMA_SPLIT_GROUPS] = "a tile of several groups must hold all their channels",
    [DMA_OVER_SRAM] = "the buffers do not fit in SRAM",
    [DMA_TOO_MANY_STEPS] = "the tiles make more than 2^30 steps",
};

static const char *const keep_labels[] = {"none", "weights", "input"};
static const char *const spread_labels[] = {"channels", "points"};

/* Adds tiles of about 1, 2, 3, 4, 6, 8, 12, ... UNITs up to LIMIT, each shrunk as far as it can be
 * without making more tiles. With FINE, the powers of two below UNIT as well. */
static void add_sizes(Space *space, const char *name, int extent, int unit, int64_t limit,
                      bool fine) {
    Knob *knob = space_add_knob(space, name, NULL);
    knob->is_tile = true;
    int64_t units = ceil_div(extent, unit);
    for (int size = 1; fine && size < min_int(unit, extent); size *= 2)
        knob_add(knob, size);
    for (int64_t power = 1; power < 2 * units; power *= 2) {
        for (int halves = 2; halves <= 3; halves++) {
            int64_t even = ceil_div(units, ceil_div(units, power * halves / 2));
            int64_t size = min_int(even * unit, extent);
            if (even == 1 || size <= limit)
                knob_add(knob, (int)size);
        }
    }
}

static bool leaves_columns_idle(const Space *space) {
    const Op *op = &space->op;
    int columns = space->hardware->dma.columns, channels = op->out_c / op->groups;
    int smallest = space->knobs[DMA_G].values[0] * space->knobs[DMA_K].values[0];
    return smallest % columns || op->out_c % columns || (channels > columns && channels % columns);
}

/* Tiles are whole turns of the array and whole kernels, unless FINE. */
static void add_knobs(Space *space, bool fine) {
    const Op *op = &space->op;
    const DmaDescription *chip = &space->hardware->dma;
    int outputs = op->out_c / op->groups, inputs = op->in_c / op->groups;
    int64_t sums = chip->sram_bytes / (int)sizeof(int32_t);
    bool narrow = outputs < chip->columns;
    space->knob_count = 0;
    add_sizes(space, "groups", op->groups, narrow ? chip->columns / outputs : 1,
              narrow ? sums / outputs : 1, fine);
    if (inputs > chip->rows)
        knob_add(&space->knobs[DMA_G], 1);
    add_sizes(space, "out_channels", outputs, chip->columns, sums, fine);
    add_sizes(space, "in_channels", inputs, chip->rows, chip->sram_bytes, fine);
    int64_t turn = (int64_t)op->kh * op->kw * min_int(inputs, chip->rows) * chip->columns;
    bool crowded = turn * (int64_t)dtype_size(op->dtype) > chip->sram_bytes / 4;
    add_sizes(space, "kernel_rows", op->kh, fine || crowded || op->dilation_h > 1 ? 1 : op->kh,
              op->kh, false);
    add_sizes(space, "columns", op_out_w(op), 1, sums, false);
    add_sizes(space, "rows", op_out_h(op), 1, sums, false);

    Knob *keep = space_add_knob(space, "keep", keep_labels);
    for (int value = 0; value < (int)COUNT_OF(keep_labels); value++)
        knob_add(keep, value);
    Knob *depth = space_add_knob(space, "depth", NULL);
    for (int value = 1; value <= DMA_MAX_DEPTH; value++)
        knob_add(depth, value);
    Knob *spread = space_add_knob(space, "spread", spread_labels);
    knob_add(spread, DMA_SPREAD_CHANNELS);
    if (leaves_columns_idle(space))
        knob_add(spread, DMA_SPREAD_POINTS);
}

/* CONFIG's first FIXED knobs, and for the rest the values that take least SRAM. */
static Config least_completion(const Space *space, const Config *config, int fixed) {
    Config least = *config;
    for (int knob = fixed; knob < DMA_KNOB_COUNT; knob++)
        least.values[knob] = space->knobs[knob].values[0];
    return least;
}

static int64_t least_sram(const Space *space) {
    Config least = least_completion(space, &(Config){0}, 0);
    DmaPlan plan;
    dma_plan(space, &least, &plan);
    return plan.sram_bytes;
}

bool dma_open_space(Space *space, Error *error) {
    const Op *op = &space->op;
    const DmaDescription *chip = &space->hardware->dma;
    if (!chip->step_cycles[op->dtype])
        return fail_input(error, "dtype is %s, which this NPU's array does not have",
                          dtype_name(op->dtype));
    if (op->asymmetric_weights)
        return fail_input(error, "dma-npu takes no asymmetric_weights: quantise the weights with "
                                 "a zero point of 0");
    space->facts = malloc(sizeof(DmaEpilogue));
    if (!space->facts)
        return fail_work(error, "not enough memory for a tile space");
    dma_epilogue(op, chip, space->facts);
    add_knobs(space, false);
    if (least_sram(space) > chip->sram_bytes / 4)
        add_knobs(space, true);
    if (least_sram(space) > chip->sram_bytes)
        return fail_input(error, "the smallest tile takes %lld bytes, but the SRAM has %d",
                          (long long)least_sram(space), chip->sram_bytes);
    Config config = dma_default_config(space);
    int reason = dma_check(space, &config, DMA_KNOB_COUNT);
    return !reason || fail_input(error, "too large for this NPU: %s", dma_reasons[reason]);
}

int dma_check(const Space *space, const Config *config, int fixed) {
    Config least = least_completion(space, config, fixed);
    DmaPlan plan;
    dma_plan(space, &least, &plan);
    for (int loop = DMA_K; loop <= DMA_C && loop < fixed; loop++)
        if (plan.tile[DMA_G] > 1 && plan.count[loop] > 1)
            return DMA_SPLIT_GROUPS;
    if (plan.sram_bytes > plan.chip->sram_bytes)
        return DMA_OVER_SRAM;
    return fixed > DMA_Y && plan.steps > MAX_STEPS ? DMA_TOO_MANY_STEPS : DMA_LEGAL;
}

/* Moves a knob to its next value, if it has one and the buffers still fit. */
static bool grow(const Space *space, Config *config, int index) {
    const Knob *knob = &space->knobs[index];
    Config grown = *config;
    for (int i = knob->count - 1; i >= 0 && knob->values[i] > config->values[index]; i--)
        grown.values[index] = knob->values[i];
    int reason = dma_check(space, &grown, DMA_KNOB_COUNT);
    if (config_equal(&grown, config) || (reason && reason != DMA_TOO_MANY_STEPS))
        return false;
    *config = grown;
    return true;
}

/* Double buffers and resident weights if they fit, and then the tiles grow in turn. */
Config dma_default_config(const Space *space) {
    Config config = least_completion(space, &(Config){0}, 0);
    grow(space, &config, DMA_KNOB_SPREAD);
    grow(space, &config, DMA_KNOB_DEPTH);
    grow(space, &config, DMA_KNOB_KEEP);
    for (bool grew = true; grew;) {
        grew = false;
        for (int loop = DMA_Y; loop >= 0; loop--)
            grew |= grow(space, &config, loop);
    }
    return config;
}
