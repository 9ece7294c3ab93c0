#include "kernels/rknpu/generic_space.h"

#include "base/memory.h"
#include "kernels/rknpu/space.h"

enum { ANY_PIXELS = 1 << 20, ANY_TASKS = 1024 };

enum { LEGAL, NO_FIT, BANKS_MOOT, WIDTH_MOOT, IDLE_CORE, SPLIT_MOOT, ORDER_MOOT };

const char *const rknpu_generic_reasons[GENERIC_REASON_COUNT] = {
    [LEGAL] = "legal",
    [NO_FIT] = "not even a task of one column fits the banks and the fields",
    [BANKS_MOOT] = "the weights get just the banks that hold them, or that stream them",
    [WIDTH_MOOT] = "a task of so few pixels has narrower rows",
    [IDLE_CORE] = "a core would have no tile",
    [SPLIT_MOOT] = "one core leaves no split to choose",
    [ORDER_MOOT] = "one kernel tile to a core leaves no order to choose",
};

typedef struct {
    RknpuFacts facts; /* first, for rknpu_facts */
    Config first;
} GenericFacts;

RknpuRule rknpu_generic_rule(const Space *space, const Config *config) {
    const Op *op = &space->op;
    const int *knobs = config->values;
    RknpuRule rule = {.window = {op->kh, op->kw, op->stride_h, op->stride_w, op->dilation_h,
                                 op->dilation_w, op->pad_t, op->pad_l},
                      .pad_b = op->pad_b,
                      .pad_r = op->pad_r,
                      .in_c = op->in_c,
                      .out_c = op->out_c,
                      .facts = *rknpu_facts(space),
                      .most_job_tasks = space->hardware->rknpu.limits.job_tasks,
                      .width = knobs[GENERIC_WIDTH],
                      .task_pixels = knobs[GENERIC_TASK_PIXELS],
                      .slice_channels = knobs[GENERIC_TILE_REDUCTION],
                      .kernel_tiles = knobs[GENERIC_KERNEL_TILES],
                      .data_banks = knobs[GENERIC_DATA_BANKS],
                      .cores = knobs[GENERIC_CORES],
                      .split = knobs[GENERIC_SPLIT],
                      .order = knobs[GENERIC_ORDER],
                      .job_tiles = knobs[GENERIC_JOB_TASKS]};
    const RknpuFacts *facts = &rule.facts;
    int slices = (int)ceil_div(facts->channels, rule.slice_channels);
    if (slices > 1 || facts->cpu_scaling)
        rule.facts.host = rknpu_whole_epilogue(op, slices * facts->passes);
    return rule;
}

bool rknpu_generic_tiling(const Space *space, const Config *config, RuleTiling *tiling) {
    const Op *op = &space->op;
    RknpuRule rule = rknpu_generic_rule(space, config);
    return rknpu_rule_tile(&rule, (int64_t[]){op->batch, op->in_h, op->in_w}, tiling);
}

static int check_banks(const RknpuRule *rule) {
    if (!rknpu_rule_fits(rule))
        return NO_FIT;
    RknpuFacts facts;
    RknpuPlan plan = rknpu_rule_least_plan(rule, &facts);
    int resident = rknpu_resident_banks(&plan);
    return plan.weight_banks == resident ||
                   plan.weight_banks == min_int(resident, rknpu_streaming_banks(&plan))
               ? LEGAL
               : BANKS_MOOT;
}

static int check_cores(const RknpuRule *rule) {
    int tiles = rule->kernel_tiles * rule->facts.bundles;
    int sharers = rule->split == RKNPU_SPLIT_KERNELS ? rule->cores : 1;
    if (rule->cores == 1 && rule->split != RKNPU_SPLIT_ROWS)
        return SPLIT_MOOT;
    if (tiles < sharers)
        return IDLE_CORE;
    return rule->order == RKNPU_KEEP_DATA && tiles == sharers ? ORDER_MOOT : LEGAL;
}

int rknpu_generic_check(const Space *space, const Config *config, int fixed) {
    static const Config neutral = {{32, 1, 1, 1, ANY_PIXELS, 1, 0, 0, 1}};
    if (fixed <= GENERIC_DATA_BANKS)
        return LEGAL;
    Config point = *config;
    for (int knob = fixed; knob < GENERIC_KNOB_COUNT; knob++)
        point.values[knob] = neutral.values[knob];
    RknpuRule rule = rknpu_generic_rule(space, &point);
    if (rule.width * 4 > rule.task_pixels)
        return WIDTH_MOOT;
    int reason = check_cores(&rule);
    return reason ? reason : check_banks(&rule);
}

/* Keeps the weights in their banks if that leaves the input a third of them. */
static bool fit_banks(const Space *space, Config *config) {
    RknpuFacts facts;
    RknpuRule rule = rknpu_generic_rule(space, config);
    RknpuPlan plan = rknpu_rule_least_plan(&rule, &facts);
    int resident = rknpu_resident_banks(&plan);
    int fewest = (int)min_int(resident, rknpu_streaming_banks(&plan));
    const int choices[] = {resident <= RKNPU_BANKS * 2 / 3 ? resident : fewest, fewest};
    for (int i = 0; i < COUNT_OF(choices); i++) {
        config->values[GENERIC_DATA_BANKS] = rule.data_banks = RKNPU_BANKS - choices[i];
        if (rule.data_banks > 0 && rknpu_rule_fits(&rule))
            return true;
    }
    return false;
}

/* One core, and the fewest slices and then the fewest kernel tiles that fit. */
static bool find_default(const Space *space, Config *config) {
    const RknpuFacts *facts = rknpu_facts(space);
    int groups = facts->kernels / facts->group;
    *config = (Config){{0, 1, 1, facts->flat ? 32 : 128, ANY_PIXELS, 1, 0, 0, ANY_TASKS}};
    for (int slices = 1;; slices = rknpu_next_count(slices)) {
        int size = rknpu_slice_size(facts, slices);
        config->values[GENERIC_TILE_REDUCTION] = size;
        for (int tiles = 1; tiles < 2 * groups; tiles = rknpu_next_count(tiles)) {
            config->values[GENERIC_KERNEL_TILES] = (int)min_int(tiles, groups);
            if (fit_banks(space, config))
                return true;
        }
        if (facts->depthwise || size <= RKNPU_CHANNEL_GROUP)
            return false;
    }
}

/* The CPU pads the input and visits every output, so the NPU does neither padding nor what would
 * need a table or a residual's cube. */
static bool settle_facts(const Space *space, GenericFacts *settled) {
    RknpuFacts *facts = &settled->facts;
    for (int unfolded = 0; unfolded < 2; unfolded++) {
        *facts = rknpu_derive_facts(&space->op, space->hardware, unfolded, false);
        facts->images = facts->pixels = facts->pad_t = facts->pad_l = 0;
        facts->in_h = facts->in_w = facts->out_h = facts->out_w = 0;
        if (rknpu_fits_fields(facts, &space->hardware->rknpu) &&
            find_default(space, &settled->first))
            return true;
    }
    return false;
}

static void add_knobs(Space *space, const Config *first) {
    static const struct {
        const char *name;
        const char *const *labels;
        int values[RKNPU_BANKS]; /* beside the default's, up to a 0 */
    } rows[GENERIC_KNOB_COUNT] = {
        {"tile_reduction"},
        {"kernel_tiles"},
        {"data_banks", NULL, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}},
        {"width", NULL, {8, 32, 128, 1024}},
        {"task_pixels", NULL, {64, 256, 1024, 4096}},
        {"cores"},
        {"split", rknpu_splits, {RKNPU_SPLIT_KERNELS}},
        {"order", rknpu_orders, {RKNPU_KEEP_DATA}},
        {"job_tasks", NULL, {1, 4}},
    };
    for (int i = 0; i < GENERIC_KNOB_COUNT; i++) {
        Knob *knob = space_add_knob(space, rows[i].name, rows[i].labels);
        knob_add(knob, first->values[i]);
        for (const int *value = rows[i].values; *value; value++)
            knob_add(knob, *value);
    }
    const RknpuFacts *facts = rknpu_facts(space);
    Knob *knobs = space->knobs;
    knobs[GENERIC_TILE_REDUCTION].is_tile = knobs[GENERIC_WIDTH].is_tile =
        knobs[GENERIC_TASK_PIXELS].is_tile = true;
    rknpu_add_slices(&knobs[GENERIC_TILE_REDUCTION], facts);
    rknpu_add_kernel_tiles(&knobs[GENERIC_KERNEL_TILES], facts->kernels / facts->group);
    for (int cores = 2; cores <= space->hardware->rknpu.cores; cores++)
        knob_add(&knobs[GENERIC_CORES], cores);
}

bool rknpu_generic_open(Space *space, Error *error) {
    if (!rknpu_takes(&space->op, error))
        return false;
    GenericFacts *settled = xcalloc(1, sizeof *settled);
    space->facts = settled;
    RuleTiling tiling;
    if (!settle_facts(space, settled) || !rknpu_generic_tiling(space, &settled->first, &tiling))
        return fail_input(error, "no tiling rule fits the operator to the NPU's banks and fields");
    add_knobs(space, &settled->first);
    return true;
}

Config rknpu_generic_default(const Space *space) {
    const GenericFacts *settled = space->facts;
    return settled->first;
}

/* Runs of channels that are not whole atoms are moved byte by byte. */
HostCost rknpu_pack_cost(const Op *op, const RknpuFacts *facts) {
    int run = op->in_c / facts->bundles * facts->element;
    HostCost cost = host_copy_cost(facts->unfolded && run % RKNPU_ATOM);
    cost.operations += 3;
    return cost;
}

HostCost rknpu_unpack_cost(const HostEpilogue *epilogue) {
    HostCost cost = host_finish_cost(epilogue);
    cost.operations += 4 * (1 + epilogue->residual);
    return cost;
}

/* Jobs of the same rows share a packed input, unless they read other channels. So do cores that
 * share the kernels and an address space. */
RknpuWork rknpu_generic_core_work(const Op *op, const RknpuPlan *plan, int core) {
    const RknpuFacts *facts = plan->facts;
    RknpuBlock block = rknpu_core_block(plan, core);
    RknpuWork work = rknpu_block_work(plan, block);
    work.finish.cost = rknpu_unpack_cost(&plan->host);
    bool same_channels = !facts->depthwise && facts->bundles == 1;
    if (core == 0 || plan->split == RKNPU_SPLIT_ROWS || facts->separate_spaces || !same_channels) {
        int64_t row_jobs = ceil_div(block.row_end - block.row, plan->job_rows);
        int64_t rows = rknpu_input_rows(plan, block.row, block.row_end).count +
                       (row_jobs - 1) * (facts->extent - facts->stride_h);
        int64_t bytes =
            rows * plan->in_w * rknpu_input_channel_range(plan, block).count * facts->element;
        work.stage = (RknpuHostWork){same_channels ? row_jobs : work.jobs, bytes / RKNPU_ATOM,
                                     rknpu_pack_cost(op, facts)};
    }
    work.syncs = work.stage.steps + work.jobs;
    work.synced_bytes = work.stage.atoms * RKNPU_ATOM + work.output_bytes;
    return work;
}
