#include "hw/rknpu/tiling.h"

#include "base/numbers.h"

/* The start of piece INDEX of EXTENT cut into COUNT even pieces. The last is among the largest. */
static int cut(int extent, int count, int index) {
    return (int)((int64_t)extent * index / count);
}

static int even_size(int extent, int most) {
    return (int)ceil_div(extent, ceil_div(extent, most));
}

/* A job runs along the inner loop, and takes several turns of the outer one if it has room. */
static void shape_jobs(RknpuPlan *plan, int tiles) {
    RknpuBlock block = rknpu_core_block(plan, plan->cores - 1);
    int rows = block.row_end - block.row, kernels = block.kernel_end - block.kernel;
    bool by_rows = plan->order == RKNPU_KEEP_WEIGHTS;
    int inner = by_rows ? rows : kernels, outer = by_rows ? kernels : rows;
    int along = even_size(inner, tiles), across = even_size(outer, (int)max_int(tiles / inner, 1));
    plan->job_rows = by_rows ? along : across;
    plan->job_kernels = by_rows ? across : along;
}

RknpuPlan rknpu_tile(const RknpuFacts *facts, const int *knobs, int most_tasks) {
    int fold = facts->flat ? knobs[RKNPU_KNOB_WIDTH] : 1;
    RknpuPlan plan = {
        .facts = facts,
        .in_h = facts->in_h / fold,
        .in_w = facts->in_w * fold,
        .out_h = facts->out_h / fold,
        .out_w = facts->out_w * fold,
        .slice_channels = knobs[RKNPU_KNOB_TILE_REDUCTION],
        .slices = (int)ceil_div(facts->channels, knobs[RKNPU_KNOB_TILE_REDUCTION]),
        .row_tiles = knobs[RKNPU_KNOB_ROW_TILES],
        .bundle_tiles = knobs[RKNPU_KNOB_KERNEL_TILES],
        .kernel_tiles = knobs[RKNPU_KNOB_KERNEL_TILES] * facts->bundles,
        .data_banks = knobs[RKNPU_KNOB_DATA_BANKS],
        .weight_banks = RKNPU_BANKS - knobs[RKNPU_KNOB_DATA_BANKS],
        .cores = knobs[RKNPU_KNOB_CORES],
        .split = (RknpuSplit)knobs[RKNPU_KNOB_SPLIT],
        .order = (RknpuOrder)knobs[RKNPU_KNOB_ORDER],
        .depth = knobs[RKNPU_KNOB_DEPTH],
    };
    plan.partials = plan.slices > 1 || facts->cpu_scaling ? plan.slices * facts->passes : 0;
    plan.weights_resident = rknpu_resident_banks(&plan) <= plan.weight_banks;
    plan.weight_reuse =
        plan.weights_resident && facts->weight_reuse && plan.order == RKNPU_KEEP_WEIGHTS;
    plan.data_reuse = plan.weights_resident && facts->data_reuse && plan.order == RKNPU_KEEP_DATA;
    int64_t most_tiles = most_tasks / max_int(plan.partials, 1);
    most_tiles = min_int(most_tiles, RKNPU_MAX_JOB_CYCLES / rknpu_tile_cycles(&plan));
    shape_jobs(&plan, (int)max_int(min_int(knobs[RKNPU_KNOB_JOB_TASKS], most_tiles), 1));
    return plan;
}

RknpuBlock rknpu_core_block(const RknpuPlan *plan, int core) {
    int rows = plan->row_tiles, kernels = plan->kernel_tiles, cores = plan->cores;
    if (plan->split == RKNPU_SPLIT_ROWS)
        return (RknpuBlock){cut(rows, cores, core), cut(rows, cores, core + 1), 0, kernels};
    return (RknpuBlock){0, rows, cut(kernels, cores, core), cut(kernels, cores, core + 1)};
}

int rknpu_job_count(const RknpuPlan *plan, RknpuBlock core) {
    return (int)min_int(ceil_div(core.row_end - core.row, plan->job_rows) *
                            ceil_div(core.kernel_end - core.kernel, plan->job_kernels),
                        INT32_MAX);
}

RknpuBlock rknpu_job_block(const RknpuPlan *plan, RknpuBlock core, int job) {
    int rows = (int)ceil_div(core.row_end - core.row, plan->job_rows);
    int kernels = (int)ceil_div(core.kernel_end - core.kernel, plan->job_kernels);
    bool by_rows = plan->order == RKNPU_KEEP_WEIGHTS;
    int row = core.row + (by_rows ? job % rows : job / kernels) * plan->job_rows;
    int kernel = core.kernel + (by_rows ? job / rows : job % kernels) * plan->job_kernels;
    return (RknpuBlock){row, (int)min_int(row + plan->job_rows, core.row_end), kernel,
                        (int)min_int(kernel + plan->job_kernels, core.kernel_end)};
}

int rknpu_tile_row(const RknpuPlan *plan, int tile) {
    return cut(plan->out_h, plan->row_tiles, tile);
}

int rknpu_tile_kernel(const RknpuPlan *plan, int tile) {
    const RknpuFacts *facts = plan->facts;
    return cut(facts->kernels / facts->group, plan->bundle_tiles, tile) * facts->group;
}

int64_t rknpu_block_pixels(const RknpuPlan *plan, RknpuBlock block) {
    return (int64_t)(rknpu_tile_row(plan, block.row_end) - rknpu_tile_row(plan, block.row)) *
           plan->out_w;
}

int rknpu_block_kernels(const RknpuPlan *plan, RknpuBlock block) {
    return rknpu_tile_kernel(plan, block.kernel_end) - rknpu_tile_kernel(plan, block.kernel);
}

RknpuRange rknpu_input_rows(const RknpuPlan *plan, int tile, int end) {
    const RknpuFacts *facts = plan->facts;
    int64_t top = (int64_t)rknpu_tile_row(plan, tile) * facts->stride_h - facts->pad_t;
    int64_t bottom =
        (int64_t)(rknpu_tile_row(plan, end) - 1) * facts->stride_h - facts->pad_t + facts->extent;
    top = clamp_int(top, 0, plan->in_h);
    return (RknpuRange){(int)top, (int)(clamp_int(bottom, 0, plan->in_h) - top)};
}

RknpuRange rknpu_input_channel_range(const RknpuPlan *plan, RknpuBlock block) {
    if (plan->facts->depthwise) {
        int first = rknpu_tile_kernel(plan, block.kernel);
        return (RknpuRange){first, rknpu_tile_kernel(plan, block.kernel_end) - first};
    }
    int first = block.kernel / plan->bundle_tiles;
    int end = (int)ceil_div(block.kernel_end, plan->bundle_tiles);
    return (RknpuRange){first * plan->facts->channels, (end - first) * plan->facts->channels};
}

int rknpu_tallest_input(const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    if (plan->row_tiles <= 2)
        return (int)max_int(rknpu_input_rows(plan, 0, 1).count,
                            rknpu_input_rows(plan, plan->row_tiles - 1, plan->row_tiles).count);
    int64_t rows = (ceil_div(plan->out_h, plan->row_tiles) - 1) * facts->stride_h + facts->extent;
    return (int)min_int(rows, plan->in_h);
}

int rknpu_widest_tile(const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    return (int)ceil_div(facts->kernels / facts->group, plan->bundle_tiles) * facts->group;
}

int64_t rknpu_tile_cycles(const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    int64_t pixels = ceil_div(plan->out_h, plan->row_tiles) * plan->out_w;
    int64_t passes = plan->partials ? facts->passes : 1;
    int64_t sums = facts->depthwise ? 1 : passes * ceil_div(facts->channels, RKNPU_CHANNEL_GROUP);
    return max_int(pixels * facts->kh * facts->kw * (rknpu_widest_tile(plan) / facts->group) * sums,
                   1);
}

size_t rknpu_staged_input_bytes(const RknpuPlan *plan, RknpuBlock block) {
    int rows =
        plan->facts->unfolded ? plan->in_h : rknpu_input_rows(plan, block.row, block.row_end).count;
    return (size_t)rows * plan->in_w * rknpu_input_channel_range(plan, block).count *
           plan->facts->element;
}

/* The first task of a cube must not start just one cube after the last task of the cube before. */
static int64_t cube_gap(const RknpuPlan *plan, RknpuBlock job) {
    job.row_end--;
    bool continues = rknpu_block_pixels(plan, job) * RKNPU_ATOM == RKNPU_CUBE_GAP;
    return RKNPU_CUBE_GAP + (continues && !plan->facts->shared_cube ? RKNPU_ENTRY_BYTES : 0);
}

size_t rknpu_partial_bytes(const RknpuPlan *plan, RknpuBlock job) {
    int64_t elements = rknpu_block_pixels(plan, job) * rknpu_block_kernels(plan, job);
    int64_t cubes = plan->facts->shared_cube ? 1 : job.kernel_end - job.kernel;
    return (size_t)(elements * plan->output_element + cubes * cube_gap(plan, job));
}

static int banks_for(int64_t bytes) {
    return (int)min_int(ceil_div(bytes, RKNPU_BANK_BYTES), RKNPU_BANKS);
}

int rknpu_data_banks_needed(const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    int64_t channels = facts->depthwise ? rknpu_widest_tile(plan) : plan->slice_channels;
    int64_t row = round_up(plan->in_w * channels * facts->element, RKNPU_ENTRY_BYTES);
    return banks_for(row * rknpu_tallest_input(plan)) + facts->spare_data_banks;
}

static int64_t kernel_bytes(const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    return (int64_t)facts->kh * facts->kw * facts->element *
           (facts->depthwise ? 1 : plan->slice_channels);
}

int rknpu_resident_banks(const RknpuPlan *plan) {
    return banks_for(rknpu_widest_tile(plan) * kernel_bytes(plan)) +
           plan->facts->spare_weight_banks;
}

int rknpu_streaming_banks(const RknpuPlan *plan) {
    if (plan->facts->depthwise)
        return rknpu_resident_banks(plan);
    return banks_for(plan->facts->group * kernel_bytes(plan)) + 1;
}

size_t rknpu_staged_offset(const RknpuPlan *plan, RknpuBlock job, int kernel_tile) {
    job.kernel_end = kernel_tile;
    return rknpu_partial_bytes(plan, job) - (plan->facts->shared_cube ? RKNPU_CUBE_GAP : 0);
}

RknpuRange rknpu_partial_channels(const RknpuPlan *plan, int partial) {
    int first = partial % plan->slices * plan->slice_channels;
    return (RknpuRange){first, (int)min_int(plan->slice_channels, plan->facts->channels - first)};
}

size_t rknpu_weight_offset(const RknpuPlan *plan, int partial, int kernel) {
    const RknpuFacts *facts = plan->facts;
    size_t channel_bytes = (size_t)facts->kh * facts->kw * facts->element;
    if (facts->depthwise)
        return channel_bytes * ((size_t)partial * facts->kernels + kernel);
    RknpuRange slice = rknpu_partial_channels(plan, partial);
    size_t before = (size_t)(partial / plan->slices) * facts->channels + slice.first;
    return channel_bytes *
           (before * facts->bundles * facts->kernels + (size_t)kernel * slice.count);
}
