/* Turns the work of an NPU plan into time. One thread stages the input, submits every job and
 * finishes what the jobs leave, while the cores run and share the DRAM. */
#include "costmodel/rknpu.h"

#include "costmodel/rknpu_core.h"
#include "kernels/rknpu/generic_space.h"

enum { MACS, DPU, DMA, DRAM, TASKS, JOBS, SUBMITS, SYNCS, STAGING, FINISH, TERM_COUNT };

static const char *const terms[TERM_COUNT] = {"macs", "dpu",     "dma",   "dram",    "tasks",
                                              "jobs", "submits", "syncs", "staging", "finish"};

static const char *const counts[RKNPU_COUNTS] = {"macs",    "read_bytes", "written_bytes", "tasks",
                                                 "submits", "syncs",      "synced_bytes"};

static double larger(double a, double b) {
    return a > b ? a : b;
}

static int64_t read_bytes(const RknpuWork *work) {
    return work->feature_bytes + work->weight_bytes + work->operand_bytes;
}

/* The load of a core that does a PART of WORK, and has DRAM_SHARE of the memory. */
static RknpuCoreLoad core_load(const Space *space, const RknpuWork *work, int output_element,
                               double part, double dram_share) {
    const RknpuFacts *facts = rknpu_facts(space);
    double written = part * (double)work->output_bytes;
    return (RknpuCoreLoad){
        .fp16 = space->op.dtype == DTYPE_FP16,
        .depthwise = facts->depthwise,
        .tasks = part * (double)work->tasks,
        .cycles = part * (double)work->cycles,
        .feature_bytes = part * (double)work->feature_bytes,
        .streamed_bytes = part * (double)(work->weight_bytes + work->operand_bytes),
        .outputs = written / output_element,
        .output_bytes = written,
        .table_bytes = facts->fused.table ? written / output_element : 0,
        .dram_share = dram_share,
    };
}

static double syncs_us(const RknpuDescription *npu, int64_t syncs, int64_t bytes) {
    const RknpuDriverCosts *costs = &npu->costs[npu->driver];
    return (double)syncs * costs->sync_us + (double)bytes / (1e3 * costs->sync_gbps);
}

static double host_us(const Space *space, const RknpuHostWork *work) {
    if (work->steps == 0)
        return 0;
    return (double)work->steps * host_step_us(&space->hardware->cpu, space->threads, work->cost,
                                              ceil_div(work->atoms, work->steps));
}

static void set_counts(const RknpuWork *total, double *count) {
    count[RKNPU_COUNT_MACS] = (double)total->macs;
    count[RKNPU_COUNT_READ_BYTES] = (double)read_bytes(total);
    count[RKNPU_COUNT_WRITTEN_BYTES] = (double)total->output_bytes;
    count[RKNPU_COUNT_TASKS] = (double)total->tasks;
    count[RKNPU_COUNT_SUBMITS] = (double)total->jobs;
    count[RKNPU_COUNT_SYNCS] = (double)total->syncs;
    count[RKNPU_COUNT_SYNCED_BYTES] = (double)total->synced_bytes;
}

/* The terms that all cores share. */
static void price_shared(const Space *space, const RknpuWork *total, double *us) {
    const RknpuDescription *npu = &space->hardware->rknpu;
    us[SUBMITS] = (double)total->jobs * npu->costs[npu->driver].submit_us;
    us[SYNCS] = syncs_us(npu, total->syncs, total->synced_bytes);
    us[STAGING] = host_us(space, &total->stage);
    us[FINISH] = host_us(space, &total->finish);
}

/* Sets a core's own terms, so the last core, which has the most tiles, leaves its own. Returns how
 * long its jobs keep it busy. */
static double price_core(const Space *space, const RknpuPlan *plan, const RknpuWork *work,
                         double *us) {
    const RknpuDescription *npu = &space->hardware->rknpu;
    const RknpuDriverCosts *costs = &npu->costs[npu->driver];
    RknpuCoreLoad load = core_load(space, work, plan->output_element, 1, 1.0 / plan->cores);
    if (plan->facts->fused.residual && !plan->partials)
        load.added_values = load.outputs;
    RknpuCoreTime time = rknpu_core_time(npu, &load);
    double between_tasks = (double)(work->tasks - work->jobs) * costs->task_us;
    us[MACS] = time.array_us;
    us[DPU] = time.dpu_us;
    us[DMA] = time.dma_us;
    us[DRAM] = time.dram_us;
    us[TASKS] = time.tasks_us + between_tasks;
    us[JOBS] = (double)work->jobs * costs->job_us;
    return time.busy_us + between_tasks + us[JOBS];
}

/* When the last of a core's jobs is finished, counted from its first submit. They come round at the
 * pace of the core, or of the loop from submit to finish with DEPTH of them under way. */
static double lane_us(const RknpuPlan *plan, double jobs, double busy, double submit,
                      double finish) {
    double job = busy / jobs;
    double loop = plan->staged_output ? (submit + job + finish) / plan->depth : 0;
    return submit + job + (jobs - 1) * larger(job, loop) + finish;
}

/* The thread's work for a core before its first job can be submitted. */
static double staging_us(const Space *space, const RknpuPlan *plan, const RknpuWork *work) {
    const RknpuDescription *npu = &space->hardware->rknpu;
    int64_t syncs = work->stage.steps ? plan->facts->images : 0;
    return host_us(space, &work->stage) + syncs_us(npu, syncs, 16 * work->stage.atoms);
}

/* The layer ends when the slowest core's jobs are finished, or when the thread, which idles until
 * the first job ends, has done all its work. */
static void predict_work(const Space *space, const RknpuPlan *plan, const RknpuWork *cores,
                         const RknpuWork *total, Prediction *prediction) {
    const RknpuDescription *npu = &space->hardware->rknpu;
    *prediction = (Prediction){0};
    double *us = prediction->terms_us;
    set_counts(total, prediction->counts);
    price_shared(space, total, us);

    double submit = npu->costs[npu->driver].submit_us, jobs = (double)total->jobs;
    double finish = plan->staged_output
                        ? (us[FINISH] + syncs_us(npu, total->jobs, total->output_bytes)) / jobs
                        : 0;
    double start = 0, first_end = INFINITY, last_end = 0;
    for (int core = 0; core < plan->cores; core++) {
        const RknpuWork *work = &cores[core];
        double busy = price_core(space, plan, work, us);
        start += staging_us(space, plan, work);
        first_end = fmin(first_end, start + submit + busy / (double)work->jobs);
        last_end =
            larger(last_end, start + lane_us(plan, (double)work->jobs, busy, submit, finish));
        start += submit;
    }
    double ahead = plan->staged_output ? fmin(plan->cores * plan->depth, jobs) : jobs;
    double thread = larger(first_end, start + (ahead - plan->cores) * submit) +
                    (jobs - ahead) * submit + jobs * finish;
    prediction->time_us = larger(last_end, thread);
}

/* At the end, what the CPU wrote is synced. */
static void predict(const Space *space, const Config *config, Prediction *prediction) {
    RknpuPlan plan = rknpu_plan(space, config);
    RknpuWork total = rknpu_total_work(space, &plan), cores[NPU_MAX_CORES];
    for (int core = 0; core < plan.cores; core++)
        cores[core] = rknpu_core_work(space, &plan, core);
    predict_work(space, &plan, cores, &total, prediction);
    if (plan.staged_output)
        prediction->time_us += syncs_us(&space->hardware->rknpu, 1, 16 * total.finish.atoms);
}

/* The least that the cores do together, whatever the knobs after the first FIXED. */
static RknpuWork least_work(const Space *space, const Config *config, int fixed) {
    const RknpuFacts *facts = rknpu_facts(space);
    const int *knobs = config->values;
    int64_t slices = fixed > RKNPU_KNOB_TILE_REDUCTION
                         ? ceil_div(facts->channels, knobs[RKNPU_KNOB_TILE_REDUCTION])
                         : 1;
    int64_t row_tiles = fixed > RKNPU_KNOB_ROW_TILES ? knobs[RKNPU_KNOB_ROW_TILES] : 1;
    int64_t kernel_tiles = fixed > RKNPU_KNOB_KERNEL_TILES ? knobs[RKNPU_KNOB_KERNEL_TILES] : 1;
    int64_t cubes = (int64_t)facts->images * facts->bundles, taps = (int64_t)facts->kh * facts->kw;
    int64_t pixels = (int64_t)facts->out_h * facts->out_w,
            outputs = cubes * pixels * facts->kernels;
    int64_t depth = facts->depthwise ? 1 : facts->channels;
    /* Tiles leave out the rows that a stride skips. */
    int64_t rows = facts->extent < facts->stride_h
                       ? 0
                       : clamp_int((int64_t)(facts->out_h - 1) * facts->stride_h + facts->extent -
                                       facts->pad_t,
                                   0, facts->in_h);
    return (RknpuWork){
        .tasks = cubes * row_tiles * kernel_tiles * slices,
        .cycles =
            outputs / facts->group * taps * ceil_div(depth, space->hardware->rknpu.array_channels),
        .feature_bytes = cubes * rows * facts->in_w * facts->channels * facts->element,
        .weight_bytes = cubes * facts->kernels * taps * depth * facts->element,
        .output_bytes = outputs * (slices > 1 ? 4 * slices : facts->element),
    };
}

/* Some core has at least an even share of the least work, in at least one job. */
static double bound_us(const Space *space, const Config *config, int fixed) {
    const RknpuDescription *npu = &space->hardware->rknpu;
    const RknpuDriverCosts *costs = &npu->costs[npu->driver];
    RknpuWork work = least_work(space, config, fixed);
    double cores = fixed > RKNPU_KNOB_CORES ? config->values[RKNPU_KNOB_CORES] : npu->cores;
    const RknpuFacts *facts = rknpu_facts(space);
    bool sliced = fixed > RKNPU_KNOB_TILE_REDUCTION &&
                  config->values[RKNPU_KNOB_TILE_REDUCTION] < facts->channels;
    RknpuCoreLoad load = core_load(space, &work, sliced ? 4 : facts->element, 1 / cores, 1 / cores);
    double busy = rknpu_core_time(npu, &load).busy_us;
    return (costs->submit_us + costs->job_us + busy) * (1 - 1e-9);
}

static double peak_us(const Space *space) {
    const RknpuDescription *npu = &space->hardware->rknpu;
    double kernels = space->op.dtype == DTYPE_INT8 ? npu->int8_kernels : npu->fp16_kernels;
    return (double)op_macs(&space->op) /
           (kernels * npu->array_channels * npu->cores * rknpu_clock_mhz(npu));
}

const CostModel rknpu_model = {
    .terms = terms,
    .term_count = TERM_COUNT,
    .counts = counts,
    .count_count = RKNPU_COUNTS,
    .predict = predict,
    .bound_us = bound_us,
    .peak_us = peak_us,
};

static void predict_generic(const Space *space, const Config *config, Prediction *prediction) {
    RuleTiling tiling;
    if (!rknpu_generic_tiling(space, config, &tiling)) {
        *prediction = (Prediction){.time_us = INFINITY};
        return;
    }
    RknpuWork total = {0}, cores[NPU_MAX_CORES];
    for (int core = 0; core < tiling.plan.cores; core++) {
        cores[core] = rknpu_generic_core_work(&space->op, &tiling.plan, core);
        rknpu_add_work(&total, &cores[core], 1);
    }
    predict_work(space, &tiling.plan, cores, &total, prediction);
}

/* One job, with an even share of the operator's own products. */
static double bound_generic_us(const Space *space, const Config *config, int fixed) {
    const RknpuDescription *npu = &space->hardware->rknpu;
    const RknpuDriverCosts *costs = &npu->costs[npu->driver];
    double cores = fixed > GENERIC_CORES ? config->values[GENERIC_CORES] : npu->cores;
    return (costs->submit_us + costs->job_us + peak_us(space) * npu->cores / cores) * (1 - 1e-9);
}

const CostModel rknpu_generic_model = {
    .terms = terms,
    .term_count = TERM_COUNT,
    .counts = counts,
    .count_count = RKNPU_COUNTS,
    .predict = predict_generic,
    .bound_us = bound_generic_us,
    .peak_us = peak_us,
};

void rknpu_set_conditions(Hardware *hardware, int cores, double npu_mhz, double ddr_mhz) {
    RknpuDescription *npu = &hardware->rknpu;
    double ratio = ddr_mhz / npu->ddr_mhz;
    npu->shared_dram_gbps *= ratio;
    hardware->cpu.shared_dram_gbps *= ratio;
    npu->cores = cores;
    npu->mhz = npu_mhz;
    npu->ddr_mhz = ddr_mhz;
}
