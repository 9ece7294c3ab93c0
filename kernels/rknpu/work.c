/* The counts of a plan. They equal the emulator's, for weights with a scale for each channel. */
#include "hw/rknpu/driver.h"
#include "hw/rknpu/layout.h"
#include "kernels/rknpu/plan.h"

enum { PAGE_BYTES = 4096 };

/* rocket syncs all that it mapped for a buffer: guards and slack too, in whole pages. */
static int64_t sync_size(const RknpuPlan *plan, int64_t bytes) {
    return plan->facts->separate_spaces
               ? round_up(bytes + 2L * BUFFER_SLACK + NPU_BUFFER_SLACK, PAGE_BYTES)
               : bytes;
}

/* The input rows that a block's row tiles load between them. Only the first and the last tile of an
 * image are clipped, so each cut adds the same halo. */
static int64_t loaded_rows(const RknpuPlan *plan, RknpuBlock block) {
    int64_t halo = plan->facts->extent - plan->facts->stride_h;
    return rknpu_input_rows(plan, block.row, block.row_end).count +
           halo * (block.row_end - block.row - 1);
}

RknpuWork rknpu_block_work(const RknpuPlan *plan, RknpuBlock block) {
    const RknpuFacts *facts = plan->facts;
    int64_t row_tiles = block.row_end - block.row, kernel_tiles = block.kernel_end - block.kernel;
    int64_t row_jobs = ceil_div(row_tiles, plan->job_rows);
    int64_t kernel_jobs = ceil_div(kernel_tiles, plan->job_kernels);
    int64_t pixels = rknpu_block_pixels(plan, block), kernels = rknpu_block_kernels(plan, block);
    int64_t cubes = max_int(plan->partials, 1), passes = cubes / plan->slices;
    int64_t taps = (int64_t)facts->kh * facts->kw, channels = passes * facts->channels;
    int64_t summed = facts->depthwise ? 1 : passes * round_up(facts->channels, RKNPU_CHANNEL_GROUP);
    int64_t loaded =
        facts->depthwise ? kernels : channels * (plan->data_reuse ? kernel_jobs : kernel_tiles);
    RknpuWork work = {
        .jobs = row_jobs * kernel_jobs,
        .tasks = row_tiles * kernel_tiles * cubes,
        .macs = pixels * taps * kernels * summed,
        .cycles = pixels * taps * (kernels / facts->group) * ceil_div(summed, RKNPU_CHANNEL_GROUP),
        .feature_bytes = loaded_rows(plan, block) * plan->in_w * loaded * facts->element,
        .weight_bytes = taps * kernels * (facts->depthwise ? 1 : channels) * facts->element *
                        (plan->weight_reuse ? row_jobs : row_tiles),
        .operand_bytes = (plan->partials ? 0 : row_tiles * kernels * facts->operand_bytes) +
                         (facts->fused.residual ? pixels * kernels * facts->element : 0),
        .output_bytes = pixels * kernels * plan->output_element * cubes,
    };
    if (plan->staged_output)
        work.finish =
            (RknpuHostWork){row_jobs * (facts->shared_cube ? kernel_jobs : kernel_tiles),
                            min_int(pixels, facts->pixels) * kernels * facts->element / RKNPU_ATOM,
                            host_finish_cost(&plan->host)};
    return work;
}

/* One copy for each tap of each bundle. Taps that share an atom both write it. */
static RknpuHostWork unfolding_work(const Op *op, const RknpuPlan *plan, RknpuBlock block) {
    const RknpuFacts *facts = plan->facts;
    int64_t bundles = rknpu_input_channel_range(plan, block).count / facts->channels;
    int64_t taps = (int64_t)op->kh * op->kw;
    int64_t run = (int64_t)op->in_c / facts->bundles * facts->element;
    int64_t period = RKNPU_ATOM / min_int(run & -run, RKNPU_ATOM);
    int64_t shared = taps - 1 - (taps - 1) / period;
    int64_t surfaces = (int64_t)facts->channels * facts->element / RKNPU_ATOM + shared;
    int64_t pixels = (int64_t)rknpu_unfolded_rows(op, plan, block).count * rknpu_unfolded_width(op);
    return (RknpuHostWork){bundles * taps, bundles * surfaces * pixels, host_copy_cost(shared > 0)};
}

/* The copy is synced once, before the first job that reads it. */
static void add_staging(RknpuWork *work, const Op *op, const RknpuPlan *plan, RknpuBlock block) {
    int64_t bytes = (int64_t)rknpu_staged_input_bytes(plan, block);
    work->stage = (RknpuHostWork){1, bytes / RKNPU_ATOM, host_copy_cost(false)};
    if (plan->facts->unfolded) {
        work->stage = unfolding_work(op, plan, block);
        int64_t written =
            (int64_t)rknpu_unfolded_rows(op, plan, block).count * rknpu_unfolded_width(op);
        if (!plan->facts->separate_spaces)
            bytes -= ((int64_t)plan->in_h * plan->in_w - written) * RKNPU_ATOM;
    }
    work->syncs++;
    work->synced_bytes += sync_size(plan, bytes);
}

static void add_job_syncs(RknpuWork *work, const RknpuPlan *plan, RknpuBlock block) {
    int64_t cubes = max_int(plan->partials, 1);
    work->syncs += work->jobs;
    bool even_gaps = RKNPU_CUBE_GAP % (plan->out_w * RKNPU_ATOM) != 0 || plan->job_rows == 1;
    if (!plan->facts->separate_spaces && even_gaps) {
        work->synced_bytes += work->output_bytes + work->finish.steps * cubes * RKNPU_CUBE_GAP;
        return;
    }
    for (int job = 0; job < work->jobs; job++)
        work->synced_bytes += sync_size(
            plan, cubes * (int64_t)rknpu_partial_bytes(plan, rknpu_job_block(plan, block, job)));
}

static void add_host_work(RknpuHostWork *sum, const RknpuHostWork *work, int64_t times) {
    sum->steps += times * work->steps;
    sum->atoms += times * work->atoms;
    if (work->steps)
        sum->cost = work->cost;
}

void rknpu_add_work(RknpuWork *sum, const RknpuWork *work, int64_t times) {
    sum->jobs += times * work->jobs;
    sum->tasks += times * work->tasks;
    sum->macs += times * work->macs;
    sum->cycles += times * work->cycles;
    sum->feature_bytes += times * work->feature_bytes;
    sum->weight_bytes += times * work->weight_bytes;
    sum->operand_bytes += times * work->operand_bytes;
    sum->output_bytes += times * work->output_bytes;
    add_host_work(&sum->stage, &work->stage, times);
    add_host_work(&sum->finish, &work->finish, times);
    sum->syncs += times * work->syncs;
    sum->synced_bytes += times * work->synced_bytes;
}

RknpuWork rknpu_core_work(const Space *space, const RknpuPlan *plan, int core) {
    RknpuBlock block = rknpu_core_block(plan, core);
    RknpuWork image = rknpu_block_work(plan, block), work = {0};
    if (plan->staged_output)
        add_job_syncs(&image, plan, block);
    if (rknpu_stages_input(plan, core))
        add_staging(&image, &space->op, plan, block);
    rknpu_add_work(&work, &image, plan->facts->images);
    return work;
}

/* An output that the CPU wrote is synced at the end, so that the next layer's jobs may read it. */
RknpuWork rknpu_total_work(const Space *space, const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    RknpuWork total = {0};
    for (int core = 0; core < plan->cores; core++) {
        RknpuWork work = rknpu_core_work(space, plan, core);
        rknpu_add_work(&total, &work, 1);
    }
    if (plan->staged_output) {
        int64_t channels = rknpu_output_channels(&space->op);
        int64_t unwritten =
            facts->separate_spaces ? 0 : channels - (int64_t)facts->bundles * facts->kernels;
        total.syncs++;
        total.synced_bytes += sync_size(plan, (facts->images * channels - unwritten) *
                                                  facts->pixels * facts->element);
    }
    return total;
}
