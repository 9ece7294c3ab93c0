/* Memory work. Every tensor crosses each level once, and again at each reuse before which more
 * was touched than that level holds. */
#include "base/numbers.h"
#include "costmodel/cpu_work.h"
#include "kernels/poly/footprint.h"

/* BYTES are read again after BETWEEN bytes have been touched. */
typedef struct {
    double bytes, between;
} Reuse;

enum {
    WEIGHTS_IN_PART,
    INPUT_IN_PART,
    WEIGHTS_ACROSS,
    INPUT_ACROSS,
    SCRATCH,
    SUMS,
    INPUT_ROWS,
    HALO_ROWS,
    REUSE_COUNT
};

/* The stores that a core queues behind misses, in lines, and the stride at which its prefetcher
 * stops following a load. */
enum { QUEUED_LINES = 16, LOST_STRIDE_BYTES = 2048 };

/* The share of such a load's lines that the prefetcher of adjacent lines does not bring either. */
static const double lost_share = 0.2;

/* Bytes of each tensor that the operator touches. */
typedef struct {
    double input, weights, output;
} Volumes;

static Volumes volumes_of(const Space *space) {
    const Op *op = &space->op;
    const CpuFacts *facts = cpu_facts(space);
    double element = dtype_size(op->dtype), pixels = (double)facts->rows * facts->width;
    double touched = pixels;
    if (!facts->flat) {
        int64_t rows = footprint_of_window(facts->rows, op->stride_h, op->kh, op->dilation_h);
        int64_t columns = footprint_of_window(facts->width, op->stride_w, op->kw, op->dilation_w);
        touched = (double)(min_int(rows, op->in_h) * min_int(columns, op->in_w));
    }
    return (Volumes){
        .input = facts->images * touched * op->in_c * element,
        .weights = (double)op->kh * op->kw * facts->in_channels * op->out_c * facts->operand_bytes,
        .output = facts->images * pixels * op->out_c * element * (1 + op->residual),
    };
}

/* Conflicts and other data begin to evict well before a cache is full. */
static double miss_rate(double working_set, double capacity) {
    double rate = (working_set - 0.6 * capacity) / (0.7 * capacity);
    return rate < 0 ? 0 : rate > 1 ? 1 : rate;
}

/* As in a network: the weights start outside the core's own caches, in DRAM if the network
 * overflows the last level, and the activations wherever they fit. */
static Traffic first_touches(const Space *space, const Volumes *volumes) {
    const CpuDescription *cpu = &space->hardware->cpu;
    double weights = volumes->weights * (space->op.const_b ? 1 : space->op.batch);
    double activations = volumes->input + volumes->output, all = weights + activations;
    double outer = weights + activations * miss_rate(all, (double)cpu->l2_bytes * space->threads);
    if (!cpu->l3_bytes)
        return (Traffic){all, 0, outer};
    bool evicted = space->network_bytes > (size_t)cpu->l2_bytes + (size_t)cpu->l3_bytes;
    double cold = evicted && space->op.const_b ? weights : 0;
    return (Traffic){all, outer, cold + (outer - cold) * miss_rate(all, cpu->l3_bytes)};
}

Traffic cpu_least_traffic(const Space *space) {
    Volumes volumes = volumes_of(space);
    return first_touches(space, &volumes);
}

static void list_reuses(const Space *space, const CpuPlan *plan, const Volumes *volumes,
                        Reuse reuses[REUSE_COUNT]) {
    const CpuFacts *facts = cpu_facts(space);
    double pixel_tiles = (double)facts->images * plan->row_tiles * plan->column_tiles;
    double blocks = (double)facts->images * facts->rows * plan->blocks;
    double pixel = (double)plan->input_channels *
                   (facts->staged ? facts->operand_bytes : dtype_size(space->op.dtype));
    double tile_input = pixel * plan->input_rows * plan->input_columns;
    double tile_weights = (double)plan->panel_bytes * plan->tile_panels;
    double tile_output = volumes->output / (double)plan->parts;
    double tile = tile_input + tile_weights + tile_output;
    double block_input =
        pixel * space->op.kh * ((plan->pixels - 1) * facts->column_step + facts->column_window);
    double all_input = tile_input * pixel_tiles * facts->groups * cpu_pixel_fill(facts, plan);
    double shared = facts->depthwise ? 0 : 1; /* whether panels read the same input */
    double chunk = 1.0 / plan->chunks, panel = (double)plan->panel_bytes;
    bool keep_weights = plan->order == ORDER_KEEP_WEIGHTS, by_pixels = plan->split == SPLIT_PIXELS;

    reuses[WEIGHTS_IN_PART] =
        (Reuse){volumes->weights * (blocks - pixel_tiles),
                chunk * (block_input + (keep_weights ? panel : tile_weights))};
    reuses[INPUT_IN_PART] = (Reuse){shared * all_input * (plan->panels - plan->channel_tiles),
                                    chunk * (panel + (keep_weights ? tile_input : block_input)) +
                                        (keep_weights ? tile_output / plan->tile_panels : 0)};
    /* Each input row is read again for every output row whose window covers it: soon within a
     * tile, and at its upper edge only after the tiles in between. */
    double rereads = facts->depthwise ? (double)space->op.kh / space->op.stride_h - 1 : 0;
    double row_work = tile_input * space->op.kh / plan->input_rows + tile_output / plan->tile_rows;
    double reread = rereads > 0 ? rereads * volumes->input / facts->rows : 0;
    reuses[HALO_ROWS] = (Reuse){reread * (plan->row_tiles - 1),
                                tile * plan->column_tiles * (by_pixels ? plan->channel_tiles : 1)};
    reuses[INPUT_ROWS] = (Reuse){reread * (facts->rows - plan->row_tiles),
                                 row_work / (keep_weights ? plan->tile_panels : 1)};
    reuses[WEIGHTS_ACROSS] =
        (Reuse){volumes->weights * (pixel_tiles - 1),
                by_pixels ? volumes->weights + tile_input + tile_output : tile};
    reuses[INPUT_ACROSS] = (Reuse){shared * volumes->input * (plan->channel_tiles - 1),
                                   by_pixels ? tile : volumes->input + tile};
    reuses[SCRATCH] = (Reuse){2.0 * (double)plan->staged_bytes * (double)plan->parts, tile_input};
    reuses[SUMS] =
        (Reuse){2.0 * (plan->chunks - 1) * (double)plan->partial_bytes * (double)plan->parts,
                (double)plan->partial_bytes + chunk * (tile_input + tile_weights)};
}

static double missed_bytes(Reuse reuse, double capacity) {
    return reuse.between > 0.6 * capacity ? reuse.bytes * miss_rate(reuse.between, capacity) : 0;
}

static double reloaded_bytes(const Reuse reuses[REUSE_COUNT], double capacity) {
    double bytes = 0;
    for (int i = 0; i < REUSE_COUNT; i++)
        bytes += missed_bytes(reuses[i], capacity);
    return bytes;
}

/* Each further thread fetches its own copy of the operand that the split does not divide. */
static double copied_bytes(const Space *space, const CpuPlan *plan, const Volumes *volumes) {
    const CpuFacts *facts = cpu_facts(space);
    int64_t pixel_tiles = (int64_t)facts->images * plan->row_tiles * plan->column_tiles;
    int64_t channel_tiles = (int64_t)facts->groups * plan->channel_tiles;
    int64_t threads = min_int(space->threads, plan->parts);
    bool by_pixels = plan->split == SPLIT_PIXELS;
    double outer = (double)min_int(threads, by_pixels ? pixel_tiles : channel_tiles);
    double inner = (double)threads / outer;
    return volumes->weights * ((by_pixels ? outer : inner) - 1) +
           (facts->depthwise ? 0 : volumes->input * ((by_pixels ? inner : outer) - 1));
}

/* A tile of some of the channels walks the output in strided pieces. A depthwise kernel reads with
 * the same stride at a steady pace, and shows no such cost. */
static double scattered_bytes(const Space *space, const CpuPlan *plan, const Volumes *volumes) {
    const CpuFacts *facts = cpu_facts(space);
    int panels = plan->order == ORDER_KEEP_WEIGHTS ? 1 : plan->tile_panels;
    int channels = panels * plan->vectors * facts->lanes;
    if (channels >= space->op.out_c || facts->depthwise)
        return 0;
    return volumes->output * MISS_BYTES / (channels * dtype_size(space->op.dtype));
}

/* A micro-kernel begins by loading these in short runs; half of the scratch's bytes are stores. Its
 * weights are a stream, unless a pass of the unrolled loop takes too many. */
static double awaited_bytes(const Space *space, const CpuPlan *plan,
                            const Reuse reuses[REUSE_COUNT]) {
    const CpuFacts *facts = cpu_facts(space);
    double l1 = space->hardware->cpu.l1_bytes;
    double bytes = missed_bytes(reuses[INPUT_ROWS], l1) + missed_bytes(reuses[HALO_ROWS], l1) +
                   (missed_bytes(reuses[SCRATCH], l1) + missed_bytes(reuses[SUMS], l1)) / 2;
    if (!facts->depthwise && plan->unroll * plan->vectors * facts->lanes * 4 >= LOST_STRIDE_BYTES)
        bytes += lost_share * missed_bytes(reuses[WEIGHTS_IN_PART], l1);
    return bytes;
}

/* A register tile is stored all at once. What the queue holds drains during the next one's
 * multiplies, and the rest is waited for. As above, a depthwise kernel shows no such cost. */
static double burst_bytes(const Space *space, const CpuPlan *plan, const Volumes *volumes) {
    const CpuFacts *facts = cpu_facts(space);
    double lines = (double)facts->width * plan->vectors * facts->lanes *
                   dtype_size(space->op.dtype) / ((double)plan->blocks * MISS_BYTES);
    if (lines <= QUEUED_LINES || facts->depthwise)
        return 0;
    double all = volumes->input + volumes->weights + volumes->output;
    return volumes->output * (1 - QUEUED_LINES / lines) *
           miss_rate(all, (double)space->hardware->cpu.l2_bytes * space->threads);
}

static Traffic add_up(const Space *space, const CpuPlan *plan, const Volumes *volumes,
                      const Reuse reuses[REUSE_COUNT]) {
    const CpuDescription *cpu = &space->hardware->cpu;
    Traffic traffic = first_touches(space, volumes);
    double past_l2 = reloaded_bytes(reuses, cpu->l2_bytes) + copied_bytes(space, plan, volumes);
    traffic.l2 += reloaded_bytes(reuses, cpu->l1_bytes);
    traffic.l3 += cpu->l3_bytes ? past_l2 : 0;
    traffic.dram += cpu->l3_bytes ? reloaded_bytes(reuses, cpu->l3_bytes) : past_l2;
    traffic.scattered =
        scattered_bytes(space, plan, volumes) + missed_bytes(reuses[INPUT_ACROSS], cpu->l2_bytes);
    traffic.awaited = awaited_bytes(space, plan, reuses);
    traffic.burst = burst_bytes(space, plan, volumes);
    return traffic;
}

Traffic cpu_traffic(const Space *space, const CpuPlan *plan) {
    Volumes volumes = volumes_of(space);
    Reuse reuses[REUSE_COUNT];
    list_reuses(space, plan, &volumes, reuses);
    return add_up(space, plan, &volumes, reuses);
}

/* A panel meets all of a part's transformed patches, and leaves products that are read back. */
static void list_winograd_reuses(const Patches *patches, const CpuPlan *plan,
                                 const Volumes *volumes, Reuse reuses[REUSE_COUNT]) {
    double fill = cpu_pixel_fill(&patches->facts, plan), parts = (double)plan->parts * fill;
    double transformed = (double)cpu_transformed_bytes(patches, plan);
    double products = (double)cpu_product_bytes(patches, plan), filter = (double)plan->panel_bytes;
    double pass = transformed + products + filter * patches->filters;
    double every_point = volumes->weights * patches->points / patches->filters;
    reuses[WEIGHTS_IN_PART] = (Reuse){every_point * (plan->blocks - plan->column_tiles),
                                      filter + (double)plan->staged_bytes / plan->tile_blocks};
    reuses[INPUT_IN_PART] = (Reuse){transformed * parts * plan->tile_panels, pass};
    reuses[WEIGHTS_ACROSS] = (Reuse){
        volumes->weights * (plan->column_tiles - 1),
        transformed + volumes->weights / (plan->split == SPLIT_PIXELS ? 1 : plan->channel_tiles)};
    reuses[INPUT_ACROSS] =
        (Reuse){volumes->input * (plan->channel_tiles - 1), volumes->input + pass};
    reuses[SCRATCH] = (Reuse){transformed * parts, pass};
    reuses[SUMS] = (Reuse){2 * products * parts * plan->tile_panels, pass};
}

Traffic cpu_patch_traffic(const Space *space, const Patches *patches, const Space *inner,
                          const CpuPlan *plan) {
    Volumes volumes = volumes_of(space);
    Reuse reuses[REUSE_COUNT] = {0};
    if (patches->points == 1) {
        list_reuses(inner, plan, &volumes, reuses);
    } else {
        volumes.weights *= (double)patches->filters / (space->op.kh * space->op.kw);
        list_winograd_reuses(patches, plan, &volumes, reuses);
    }
    return add_up(inner, plan, &volumes, reuses);
}
