/* Turns a CPU kernel's work into time. The time never falls when any work grows, so the least work
 * of a prefix gives a true lower bound. */
#include "costmodel/cpu.h"

#include <math.h>

#include "base/numbers.h"
#include "costmodel/cpu_work.h"
#include "kernels/cpu/generic_space.h"

enum { MACS, LOOPS, EPILOGUE, STAGING, L2, L3, DRAM, IMBALANCE, HANDOFF, TERM_COUNT };

static const char *const terms[TERM_COUNT] = {"macs", "loops", "epilogue",  "staging", "l2",
                                              "l3",   "dram",  "imbalance", "handoff"};

enum { CYCLES, INSTRUCTIONS, MAC_COUNT, INTO_L1, INTO_L2, FROM_DRAM, COUNT_COUNT };

static const char *const counts[COUNT_COUNT] = {"cycles",     "instructions", "macs",
                                                "l1d_misses", "l2_misses",    "cache_misses"};

/* What prefetching both operands leaves of the exposed time of transfers from DRAM. */
static const double after_prefetch = 0.55;

typedef struct {
    double share;     /* of the work, that the busiest thread does */
    double unfetched; /* 1, or less with prefetching */
    bool pooled;
} Execution;

static double larger(double a, double b) {
    return a > b ? a : b;
}

static int usable_threads(const Space *space) {
    return (int)clamp_int(space->hardware->cpu.cores, 1, space->threads);
}

static double stall_cycles(const CpuDescription *cpu, const Traffic *traffic) {
    return cpu->reload_exposed * traffic->awaited / cpu->l2_bytes_per_cycle +
           (cpu->reload_exposed * traffic->burst + cpu->scattered_exposed * traffic->scattered) /
               cpu->l3_bytes_per_cycle;
}

static void price(const Space *space, const CoreWork *core, const Traffic *traffic,
                  Execution execution, Prediction *prediction) {
    const CpuDescription *cpu = &space->hardware->cpu;
    double cycle_us = execution.share / (1e3 * cpu->ghz), *us = prediction->terms_us;
    *prediction = (Prediction){0};
    us[MACS] = core->macs * cycle_us;
    us[LOOPS] = core->loops * cycle_us;
    us[EPILOGUE] = core->epilogue * cycle_us;
    us[STAGING] = core->staging * cycle_us;
    us[L2] = traffic->l2 / cpu->l2_bytes_per_cycle * cycle_us;
    us[L3] = traffic->l3 > 0 ? traffic->l3 / cpu->l3_bytes_per_cycle * cycle_us : 0;
    us[DRAM] = larger(traffic->dram / cpu->dram_bytes_per_cycle * cycle_us,
                      traffic->dram / (1e3 * cpu->shared_dram_gbps));
    us[HANDOFF] = execution.pooled ? cpu->handoff_us * (space->op.const_b ? 1 : 2) : 0;
    double outer = larger(us[L3], us[DRAM]);
    double busy =
        us[MACS] + us[LOOPS] + us[EPILOGUE] + us[STAGING] + cpu->l2_exposed * us[L2] +
        larger(cpu->l3_exposed * us[L3], cpu->outer_exposed * execution.unfetched * us[DRAM]) +
        stall_cycles(cpu, traffic) * cycle_us;
    /* A stream from L2 that is nearly the limit stalls the arithmetic before it is. */
    busy += cpu->stall_contention * larger(us[L2] - 0.5 * busy, 0);
    prediction->time_us = larger(busy, larger(us[L2], outer)) + us[HANDOFF];
}

/* The busiest thread has the most parts, and a full tile where another has a last, short one. */
static double busiest_share(const Space *space, const CpuPlan *plan) {
    int threads = usable_threads(space);
    if (threads == 1 || plan->parts == 1)
        return 1;
    double fill = cpu_pixel_fill(cpu_facts(space), plan) * plan->panels /
                  ((double)plan->tile_panels * plan->channel_tiles);
    double share = ((double)ceil_div(plan->parts, threads) + 1 / fill - 1) / (double)plan->parts;
    return share < 1 ? share : 1;
}

/* The generator prefetches the next panel of kept weights, and the next whole rows of input. */
static double unfetched_share(const Space *space, const CpuPlan *plan) {
    bool weights = plan->order == ORDER_KEEP_WEIGHTS && plan->panels > 1;
    bool input = cpu_facts(space)->flat ? plan->column_tiles > 1
                                        : plan->column_tiles == 1 && plan->row_tiles > 1;
    int streams = plan->prefetch ? weights + input : 0;
    return 1 - (1 - after_prefetch) * streams / 2;
}

/* GENERIC is NULL, or the generic point that CONFIG stands for. */
static Execution find_work(const Space *space, const Config *config, const Config *generic,
                           CoreWork *core, Traffic *traffic) {
    Space inner;
    Config inner_config;
    bool direct = config->values[CPU_LOWERING] == LOWERING_DIRECT;
    if (!direct)
        cpu_lower(space, config, &inner, &inner_config);
    const Space *tiled = direct ? space : &inner;
    const Patches *patches = cpu_patches(space, config->values[CPU_LOWERING]);
    CpuPlan plan = cpu_plan(tiled, direct ? config : &inner_config, 0);
    *core =
        direct ? cpu_core_work(space, &plan) : cpu_patch_core_work(space, patches, tiled, &plan);
    if (generic)
        cpu_add_edge_work(tiled, &plan, generic,
                          !direct || cpu_facts(cpu_nominal(space))->any_width,
                          direct ? 1 : patches->points, core);
    *traffic = direct ? cpu_traffic(space, &plan) : cpu_patch_traffic(space, patches, tiled, &plan);
    return (Execution){busiest_share(tiled, &plan), unfetched_share(tiled, &plan),
                       usable_threads(space) > 1 && plan.parts > 1};
}

static void predict_as(const Space *space, const Config *config, const Config *generic,
                       Prediction *prediction) {
    CoreWork core;
    Traffic traffic;
    Execution execution = find_work(space, config, generic, &core, &traffic);
    int threads = usable_threads(space);
    price(space, &core, &traffic, execution, prediction);
    double working_us = prediction->time_us - prediction->terms_us[HANDOFF];
    prediction->terms_us[IMBALANCE] = larger(working_us * (1 - 1 / (threads * execution.share)), 0);

    double *count = prediction->counts;
    count[CYCLES] = working_us * 1e3 * space->hardware->cpu.ghz / execution.share;
    count[INSTRUCTIONS] = core.instructions;
    count[MAC_COUNT] = (double)op_macs(&space->op);
    count[INTO_L1] = traffic.l2 / MISS_BYTES;
    count[INTO_L2] = larger(traffic.l3, traffic.dram) / MISS_BYTES;
    count[FROM_DRAM] = traffic.dram / MISS_BYTES;
}

static void predict(const Space *space, const Config *config, Prediction *prediction) {
    predict_as(space, config, NULL, prediction);
}

static double lowering_bound_us(const Space *space, const Config *config, int fixed) {
    CoreWork core = config->values[CPU_LOWERING] == LOWERING_DIRECT
                        ? cpu_least_core_work(space, config, fixed)
                        : cpu_least_patch_core_work(space, config, fixed);
    Traffic traffic = cpu_least_traffic(space);
    int threads = usable_threads(space);
    Prediction alone, pooled;
    price(space, &core, &traffic, (Execution){1, after_prefetch, false}, &alone);
    double least = alone.time_us;
    if (threads > 1) {
        price(space, &core, &traffic, (Execution){1.0 / threads, after_prefetch, true}, &pooled);
        least = pooled.time_us < least ? pooled.time_us : least;
    }
    return least * (1 - 1e-9); /* a prediction sums the same work in another order */
}

static double bound_us(const Space *space, const Config *config, int fixed) {
    if (fixed > CPU_LOWERING)
        return lowering_bound_us(space, config, fixed);
    const Knob *knob = &space->knobs[CPU_LOWERING];
    double least = INFINITY;
    for (int i = 0; i < knob->count; i++)
        least =
            fmin(least, lowering_bound_us(space, &(Config){{[CPU_LOWERING] = knob->values[i]}}, 1));
    return least;
}

static double peak_us(const Space *space) {
    double rate = cpu_macs_per_cycle(space) * space->hardware->cpu.ghz * usable_threads(space);
    return (double)op_macs(&space->op) / (1e3 * rate);
}

const CostModel cpu_model = {
    .terms = terms,
    .term_count = TERM_COUNT,
    .counts = counts,
    .count_count = COUNT_COUNT,
    .predict = predict,
    .bound_us = bound_us,
    .peak_us = peak_us,
};

static void predict_generic(const Space *space, const Config *config, Prediction *prediction) {
    Config concrete = cpu_concrete_config(space, config, CPU_KNOB_COUNT);
    predict_as(space, &concrete, config, prediction);
}

static double generic_bound_us(const Space *space, const Config *config, int fixed) {
    if (fixed == 0)
        return bound_us(space, config, fixed);
    Config concrete = cpu_concrete_config(space, config, fixed);
    return bound_us(space, &concrete, fixed);
}

const CostModel cpu_generic_model = {
    .terms = terms,
    .term_count = TERM_COUNT,
    .counts = counts,
    .count_count = COUNT_COUNT,
    .predict = predict_generic,
    .bound_us = generic_bound_us,
    .peak_us = peak_us,
};
