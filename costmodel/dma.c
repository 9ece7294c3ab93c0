/* Each tile loop is a few odd tiles at its ends and a run of equal ones. A run is followed until
 * the pipeline has settled, and the rest of it is a product. So counts are exact, and the cost of a
 * prediction does not grow with the layer. */
#include "costmodel/dma.h"

#include <math.h>

#include "base/numbers.h"
#include "costmodel/dma_bound.h"
#include "costmodel/dma_pipeline.h"

enum { TERM_ARRAY, TERM_DMA, TERM_CHANNEL, TERM_VECTOR, TERM_ISSUE, TERM_FILL, TERM_COUNT };

static const char *const terms[TERM_COUNT] = {"array", "dma", "channel", "vector", "issue", "fill"};
static const char *const counts[DMA_COUNT_COUNT] = {
    "cycles",     "mac_busy_cycles", "dma_busy_cycles", "stall_cycles", "macs",
    "read_bytes", "written_bytes",   "transfers",       "sram_bytes"};

/* A loop of more than one tile. */
typedef struct {
    int count;
    int64_t steps;          /* of one turn */
    int run_first, run_end; /* the equal turns */
    int warm_up, sample;    /* how many of them are followed, and how many more give their period */
} Level;

typedef struct {
    DmaPlan plan;
    Level levels[DMA_LOOP_COUNT];
    int level_count;
    DmaSums sums;
    double skipped; /* cycles */
    DmaPipeline pipeline;
} Walk;

/* Leaves in LEVEL's run the tiles whose windows hold no padding. */
static void leave_out_padding(Level *level, int64_t tile, int stride, int reach, int pad,
                              int extent) {
    int64_t inside = max_int((int64_t)extent + pad - reach + stride - 1, 0) / stride;
    level->run_first = (int)max_int(level->run_first, ceil_div(pad, tile * stride));
    level->run_end = (int)min_int(level->run_end, inside / tile);
}

/* The first turn loads what the others reuse. The last may be short, or end a tile. */
static Level plan_level(const DmaPlan *plan, DmaLoop loop, int64_t steps) {
    const Op *op = plan->op;
    int tile = plan->tile[loop], count = plan->count[loop];
    Level level = {count, steps, 1, loop == DMA_C ? count - 1 : plan->extent[loop] / tile};
    if (loop == DMA_R)
        level.run_end = 0;
    else if (loop == DMA_Y)
        leave_out_padding(&level, tile, op->stride_h, (op->kh - 1) * op->dilation_h, op->pad_t,
                          op->in_h);
    else if (loop == DMA_X)
        leave_out_padding(&level, tile, op->stride_w, (op->kw - 1) * op->dilation_w, op->pad_l,
                          op->in_w);
    int settling = 2 * (plan->depth + 1); /* steps: a stall is met by the loads, then the stores */
    bool settles_within = plan->depth == 1 || steps >= plan->chunks + settling;
    level.warm_up = settles_within ? 0 : (int)ceil_div(settling, steps);
    level.sample = settles_within || steps > plan->depth ? 1 : 2;
    return level;
}

static void plan_levels(Walk *walk) {
    const DmaPlan *plan = &walk->plan;
    int64_t steps = plan->steps;
    walk->level_count = 0;
    for (int index = 0; index < DMA_LOOP_COUNT; index++) {
        DmaLoop loop =
            index < DMA_TILE_LOOPS ? plan->order[index] : (index == DMA_TILE_LOOPS ? DMA_R : DMA_C);
        steps /= plan->count[loop];
        if (plan->count[loop] > 1)
            walk->levels[walk->level_count++] = plan_level(plan, loop, steps);
    }
}

static double elapsed(const Walk *walk) {
    return (double)walk->pipeline.clock + walk->skipped;
}

static void follow_loop(Walk *walk, int depth, int64_t step);

static void follow_turns(Walk *walk, int depth, int64_t step, int first, int end) {
    for (int turn = first; turn < end; turn++)
        follow_loop(walk, depth + 1, step + turn * walk->levels[depth].steps);
}

/* Follows a sample from turn FIRST, and repeats it to the end of the run. Loads that are ahead may
 * hide a slow engine for longer than the sample, so no period is shorter than an engine's work. */
static void repeat_sample(Walk *walk, int depth, int64_t step, int first) {
    const Level *level = &walk->levels[depth];
    DmaSums before = walk->sums;
    double start = elapsed(walk);
    follow_turns(walk, depth, step, first, first + level->sample);
    double period = (elapsed(walk) - start) / level->sample;
    int64_t rest = level->run_end - first - level->sample;
    for (int sum = 0; sum < DMA_SUM_COUNT; sum++) {
        int64_t each = (walk->sums.of[sum] - before.of[sum]) / level->sample;
        walk->sums.of[sum] += rest * each;
        if (sum < DMA_SUM_TURNS && (double)each > period)
            period = (double)each;
    }
    walk->skipped += (double)rest * period;
}

/* The loop at DEPTH, from its first STEP. */
static void follow_loop(Walk *walk, int depth, int64_t step) {
    if (depth == walk->level_count) {
        DmaWork work = dma_work(&walk->plan, step, &walk->sums);
        dma_pipeline_feed(&walk->pipeline, &work);
        return;
    }
    const Level *level = &walk->levels[depth];
    int settled = level->run_first + level->warm_up;
    if (settled + level->sample >= level->run_end) {
        follow_turns(walk, depth, step, 0, level->count);
        return;
    }
    follow_turns(walk, depth, step, 0, settled);
    repeat_sample(walk, depth, step, settled);
    follow_turns(walk, depth, step, level->run_end, level->count);
}

static double greatest(const DmaSums *sums, int first, int end) {
    int64_t most = 0;
    for (int sum = first; sum < end; sum++)
        most = max_int(most, sums->of[sum]);
    return (double)most;
}

static Prediction summarise(const Walk *walk, double cycles, double fill) {
    const DmaDescription *chip = walk->plan.chip;
    const int64_t *sums = walk->sums.of;
    double busy = (double)sums[DMA_SUM_TURNS] * chip->step_cycles[walk->plan.op->dtype];
    return (Prediction){
        cycles / chip->mhz,
        {[TERM_ARRAY] = (double)sums[DMA_SUM_ARRAY] / chip->mhz,
         [TERM_DMA] = (double)sums[DMA_SUM_BUS] / chip->mhz,
         [TERM_CHANNEL] = greatest(&walk->sums, DMA_SUM_CHANNEL, DMA_SUM_TURNS) / chip->mhz,
         [TERM_VECTOR] = (double)sums[DMA_SUM_VECTOR] / chip->mhz,
         [TERM_ISSUE] = (double)sums[DMA_SUM_ISSUE] / chip->mhz,
         [TERM_FILL] = fill / chip->mhz},
        {[DMA_COUNT_CYCLES] = cycles,
         [DMA_COUNT_MAC_BUSY_CYCLES] = busy,
         [DMA_COUNT_DMA_BUSY_CYCLES] = (double)sums[DMA_SUM_BUS],
         [DMA_COUNT_STALL_CYCLES] = cycles - busy,
         [DMA_COUNT_MACS] = (double)op_macs(walk->plan.op),
         [DMA_COUNT_READ_BYTES] = (double)sums[DMA_SUM_READ_BYTES],
         [DMA_COUNT_WRITTEN_BYTES] = (double)sums[DMA_SUM_WRITTEN_BYTES],
         [DMA_COUNT_TRANSFERS] = (double)sums[DMA_SUM_TRANSFERS],
         [DMA_COUNT_SRAM_BYTES] = (double)walk->plan.sram_bytes}};
}

static void predict(const Space *space, const Config *config, Prediction *prediction) {
    Walk walk;
    dma_plan(space, config, &walk.plan);
    plan_levels(&walk);
    walk.sums = (DmaSums){0};
    walk.skipped = 0;
    DmaPipeline *pipeline = &walk.pipeline;
    dma_pipeline_start(pipeline, &walk.plan);
    follow_loop(&walk, 0, 0);
    int64_t end = dma_pipeline_drain(pipeline);
    double least = fmax(greatest(&walk.sums, 0, DMA_SUM_TURNS),
                        (double)walk.sums.of[DMA_SUM_BUS] + walk.plan.chip->dma_latency_cycles);
    *prediction = summarise(&walk, fmax(round((double)end + walk.skipped), least),
                            (double)(pipeline->array_first + end - pipeline->array_free));
}

static double bound_us(const Space *space, const Config *config, int fixed) {
    return floor(dma_bound_cycles(space, config, fixed)) / space->hardware->dma.mhz;
}

static double peak_us(const Space *space) {
    const DmaDescription *chip = &space->hardware->dma;
    return (double)op_macs(&space->op) * chip->step_cycles[space->op.dtype] /
           ((double)chip->rows * chip->columns * chip->mhz);
}

const CostModel dma_model = {terms,   TERM_COUNT, counts, DMA_COUNT_COUNT,
                             predict, bound_us,   peak_us};
