#include "kernels/rknpu/space.h"

#include "base/memory.h"
#include "hw/rknpu/task.h"
#include "kernels/poly/schedule.h"

enum {
    MAX_TASK_ROWS = 1022,
    MAX_TASK_WIDTH = 2047,
    MAX_TASK_CHANNELS = 8192,
    MAX_JOB_TILES = 1024,
    MAX_JOBS = 32, /* of a core, for one image */
};

enum {
    LEGAL,
    TOO_WIDE,
    KERNEL_TOO_LARGE,
    FUSED_PARTIALS,
    TOO_MANY_ROW_TILES,
    TOO_TALL,
    TOO_SHORT,
    INNER_PADDING,
    TOO_MANY_CHANNELS,
    TOO_LONG,
    BANKS_OVERFLOW,
    TOO_FEW_DATA_BANKS,
    TOO_FEW_WEIGHT_BANKS,
    BANKS_MOOT,
    FUSED_RESIDUAL_STAGED,
    IDLE_CORE,
    SPLIT_MOOT,
    ORDER_MOOT,
    JOB_MOOT,
    TOO_MANY_JOBS,
    DEPTH_MOOT,
};

const char *const rknpu_reasons[RKNPU_REASON_COUNT] = {
    [LEGAL] = "legal",
    [TOO_WIDE] = "a row has over 2047 pixels",
    [KERNEL_TOO_LARGE] = "one kernel has over 8192 channels or 32 KiB",
    [FUSED_PARTIALS] = "a fused table or residual needs the whole reduction in one task",
    [TOO_MANY_ROW_TILES] = "there are more row tiles than rows",
    [TOO_TALL] = "a tile has over 1022 input rows",
    [TOO_SHORT] = "a tile has too few input rows",
    [INNER_PADDING] = "a tile other than the first or last reaches into the padding",
    [TOO_MANY_CHANNELS] = "a tile has over 8192 kernels",
    [TOO_LONG] = "a job would take over 25 million cycles, and risk the driver's timeout",
    [BANKS_OVERFLOW] = "no split of the banks holds both the input tile and the weights",
    [TOO_FEW_DATA_BANKS] = "the input tile overflows its banks",
    [TOO_FEW_WEIGHT_BANKS] = "the weight banks cannot hold a kernel group and a spare",
    [BANKS_MOOT] = "banks that neither side needs are divided between both",
    [FUSED_RESIDUAL_STAGED] = "a fused residual needs the output written in place",
    [IDLE_CORE] = "a core would have no tile",
    [SPLIT_MOOT] = "one core leaves no split to choose",
    [ORDER_MOOT] = "one kernel tile to a core leaves no order to choose",
    [JOB_MOOT] = "fewer tasks to a job give the same jobs",
    [TOO_MANY_JOBS] = "a core would have over 32 jobs",
    [DEPTH_MOOT] = "there are no more jobs to overlap with the CPU",
};

const char *const rknpu_splits[] = {"rows", "kernels"};
const char *const rknpu_orders[] = {"keep_weights", "keep_data"};
static const int job_sizes[] = {1, 2, 3, 4, 6, 8, 16, 32, MAX_JOB_TILES};

typedef struct {
    RknpuFacts facts; /* first, for rknpu_facts */
    Config mesa;
} SpaceFacts;

static int check_reduction(const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    if (plan->in_w > MAX_TASK_WIDTH || plan->out_w > MAX_TASK_WIDTH)
        return TOO_WIDE;
    if (!facts->depthwise &&
        (plan->slice_channels > MAX_TASK_CHANNELS ||
         (int64_t)facts->kh * facts->kw * plan->slice_channels * facts->element > RKNPU_BANK_BYTES))
        return KERNEL_TOO_LARGE;
    return plan->partials && (facts->fused.table || facts->fused.residual) ? FUSED_PARTIALS : LEGAL;
}

static int check_rows(const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    int tiles = plan->row_tiles;
    if (tiles > plan->out_h)
        return TOO_MANY_ROW_TILES;
    if (rknpu_tallest_input(plan) > MAX_TASK_ROWS || ceil_div(plan->out_h, tiles) > MAX_TASK_ROWS)
        return TOO_TALL;
    /* The first tile is among the shortest before any clipping. */
    if (rknpu_input_rows(plan, 0, 1).count < facts->min_rows ||
        rknpu_input_rows(plan, tiles - 1, tiles).count < facts->min_rows)
        return TOO_SHORT;
    int64_t second_top = (int64_t)rknpu_tile_row(plan, 1) * facts->stride_h - facts->pad_t;
    int64_t inner_bottom = (int64_t)(rknpu_tile_row(plan, tiles - 1) - 1) * facts->stride_h -
                           facts->pad_t + facts->extent;
    return tiles > 1 && (second_top < 0 || inner_bottom > plan->in_h) ? INNER_PADDING : LEGAL;
}

static int fewest_weight_banks(const RknpuPlan *plan) {
    return (int)min_int(rknpu_resident_banks(plan), rknpu_streaming_banks(plan));
}

static int check_kernels(const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    int kernels = rknpu_widest_tile(plan);
    if (kernels > MAX_TASK_CHANNELS)
        return TOO_MANY_CHANNELS;
    if (rknpu_tile_cycles(plan) > RKNPU_MAX_JOB_CYCLES)
        return TOO_LONG;
    if (facts->depthwise && facts->kh * facts->kw * kernels * facts->element > RKNPU_BANK_BYTES)
        return KERNEL_TOO_LARGE;
    if (facts->fused.residual && plan->staged_output)
        return FUSED_RESIDUAL_STAGED;
    return rknpu_data_banks_needed(plan) + fewest_weight_banks(plan) > RKNPU_BANKS ? BANKS_OVERFLOW
                                                                                   : LEGAL;
}

/* Banks to spare all go to one side. */
static int check_banks(const RknpuPlan *plan) {
    int data = rknpu_data_banks_needed(plan), resident = rknpu_resident_banks(plan);
    if (plan->data_banks < data)
        return TOO_FEW_DATA_BANKS;
    if (plan->weight_banks < fewest_weight_banks(plan))
        return TOO_FEW_WEIGHT_BANKS;
    int weights = data + resident <= RKNPU_BANKS ? resident : rknpu_streaming_banks(plan);
    return plan->data_banks == data || plan->weight_banks == weights ? LEGAL : BANKS_MOOT;
}

static int check_split(const RknpuPlan *plan) {
    if (plan->cores == 1)
        return plan->split == RKNPU_SPLIT_ROWS ? LEGAL : SPLIT_MOOT;
    int tiles = plan->split == RKNPU_SPLIT_ROWS ? plan->row_tiles : plan->kernel_tiles;
    return tiles < plan->cores ? IDLE_CORE : LEGAL;
}

/* The last core has the most tiles. */
static RknpuBlock largest_block(const RknpuPlan *plan) {
    return rknpu_core_block(plan, plan->cores - 1);
}

static int check_order(const RknpuPlan *plan) {
    RknpuBlock block = largest_block(plan);
    return plan->order == RKNPU_KEEP_DATA && block.kernel_end - block.kernel == 1 ? ORDER_MOOT
                                                                                  : LEGAL;
}

static int check_jobs(const RknpuPlan *plan, int job_tasks) {
    int jobs = rknpu_job_count(plan, largest_block(plan));
    if (jobs > MAX_JOBS && job_tasks < MAX_JOB_TILES)
        return TOO_MANY_JOBS;
    int smaller = 0;
    for (int i = 0; i < COUNT_OF(job_sizes) && job_sizes[i] < job_tasks; i++)
        smaller = job_sizes[i];
    return plan->job_rows * plan->job_kernels <= smaller && jobs <= MAX_JOBS ? JOB_MOOT : LEGAL;
}

static int check_depth(const RknpuPlan *plan) {
    int64_t jobs = (int64_t)rknpu_job_count(plan, largest_block(plan)) * plan->facts->images;
    return plan->depth > (plan->staged_output ? jobs : 1) ? DEPTH_MOOT : LEGAL;
}

int rknpu_check(const Space *space, const Config *config, int fixed) {
    static const Config neutral = {{1, 32, 1, 1, 1, 1, 0, 0, 1, 1}};
    if (fixed <= RKNPU_KNOB_TILE_REDUCTION)
        return LEGAL;
    Config point = *config;
    for (int knob = fixed; knob < RKNPU_KNOB_COUNT; knob++)
        point.values[knob] = neutral.values[knob];
    RknpuPlan plan = rknpu_plan(space, &point);
    int reason = check_reduction(&plan);
    if (!reason && fixed > RKNPU_KNOB_ROW_TILES)
        reason = check_rows(&plan);
    if (!reason && fixed > RKNPU_KNOB_KERNEL_TILES)
        reason = check_kernels(&plan);
    if (!reason && fixed > RKNPU_KNOB_DATA_BANKS)
        reason = check_banks(&plan);
    if (!reason && fixed > RKNPU_KNOB_SPLIT)
        reason = check_split(&plan);
    if (!reason && fixed > RKNPU_KNOB_ORDER)
        reason = check_order(&plan);
    if (!reason && fixed > RKNPU_KNOB_JOB_TASKS)
        reason = check_jobs(&plan, point.values[RKNPU_KNOB_JOB_TASKS]);
    return !reason && fixed > RKNPU_KNOB_DEPTH ? check_depth(&plan) : reason;
}

int rknpu_next_count(int count) {
    return count < 2 ? 2 : count % 3 ? count * 3 / 2 : count * 4 / 3;
}

int rknpu_slice_size(const RknpuFacts *facts, int slices) {
    return (int)min_int(round_up(ceil_div(facts->channels, slices), RKNPU_CHANNEL_GROUP),
                        facts->channels);
}

/* Gives the weights WEIGHT_BANKS and finds the fewest row tiles that fit the others. */
static bool fit_rows(const Space *space, Config *config, int weight_banks) {
    int *knobs = config->values;
    if (weight_banks >= RKNPU_BANKS)
        return false;
    knobs[RKNPU_KNOB_DATA_BANKS] = RKNPU_BANKS - weight_banks;
    RknpuPlan plan = rknpu_plan(space, config);
    int low = 1, high = plan.out_h;
    while (low < high) {
        plan.row_tiles = low + (high - low) / 2;
        if (rknpu_data_banks_needed(&plan) <= plan.data_banks && check_rows(&plan) != TOO_TALL)
            high = plan.row_tiles;
        else
            low = plan.row_tiles + 1;
    }
    knobs[RKNPU_KNOB_ROW_TILES] = low;
    int reason = rknpu_check(space, config, RKNPU_KNOB_DATA_BANKS + 1);
    if (reason == BANKS_MOOT) {
        plan.row_tiles = low;
        knobs[RKNPU_KNOB_DATA_BANKS] = rknpu_data_banks_needed(&plan);
    }
    return reason == LEGAL || reason == BANKS_MOOT;
}

/* With the width and reduction of CONFIG, the fewest kernel tiles that leave a legal point. */
static bool fit_tiles(const Space *space, Config *config) {
    const RknpuFacts *facts = rknpu_facts(space);
    int groups = facts->kernels / facts->group;
    for (int tiles = 1;; tiles = rknpu_next_count(tiles)) {
        config->values[RKNPU_KNOB_KERNEL_TILES] = (int)min_int(tiles, groups);
        RknpuPlan plan = rknpu_plan(space, config);
        if (fit_rows(space, config, rknpu_resident_banks(&plan)) ||
            fit_rows(space, config, rknpu_streaming_banks(&plan)))
            return true;
        if (tiles >= groups)
            return false;
    }
}

static bool find_mesa_point(const Space *space, int width, Config *config) {
    const RknpuFacts *facts = rknpu_facts(space);
    *config = (Config){{width, facts->channels, 1, 1, 1, 1, 0, 0, 1, 1}};
    for (int slices = 1; !fit_tiles(space, config);) {
        if (facts->depthwise || rknpu_slice_size(facts, slices) <= RKNPU_CHANNEL_GROUP)
            return false;
        slices = rknpu_next_count(slices);
        config->values[RKNPU_KNOB_TILE_REDUCTION] = rknpu_slice_size(facts, slices);
    }
    for (int i = COUNT_OF(job_sizes) - 1; i >= 0; i--) {
        config->values[RKNPU_KNOB_JOB_TASKS] = job_sizes[i];
        if (rknpu_check(space, config, RKNPU_KNOB_COUNT) == LEGAL)
            return true;
    }
    return false;
}

/* Takes the first way to run the operator that has a legal point, preferring less CPU work. */
static bool settle_facts(Space *space, SpaceFacts *settled) {
    const Op *op = &space->op;
    for (int way = 0; way < 4; way++) {
        RknpuFacts *facts = &settled->facts;
        *facts = rknpu_derive_facts(op, space->hardware, way >= 2, way % 2 == 0);
        if (!rknpu_fits_fields(facts, &space->hardware->rknpu))
            continue;
        bool image = facts->flat && op->kind == OP_CONV2D && facts->pixels == facts->out_h;
        int width = facts->flat ? 1 : facts->out_w;
        if ((image && find_mesa_point(space, op_out_w(op), &settled->mesa)) ||
            find_mesa_point(space, width, &settled->mesa))
            return true;
    }
    return false;
}

static void add_widths(Knob *knob, const Space *space) {
    const RknpuFacts *facts = rknpu_facts(space);
    int widest = space->op.kind == OP_MATMUL ? 128 : 8;
    for (int limit = 8; facts->flat && facts->pixels == facts->out_h && limit <= widest;
         limit *= 4) {
        int width = (int)clamp_int(facts->pixels / (3 * facts->min_rows), 1, limit);
        while (facts->pixels % width)
            width--;
        knob_add(knob, width);
    }
}

/* Partial sums pay only where a kernel group crowds the input out of the banks. */
void rknpu_add_slices(Knob *knob, const RknpuFacts *facts) {
    int64_t channel_bytes = (int64_t)facts->group * facts->kh * facts->kw * facts->element;
    int size = knob->values[0], first = (int)ceil_div(facts->channels, size);
    for (int slices = first + 1; !facts->depthwise && slices <= first + 3; slices++) {
        if (channel_bytes * size <= 2L * RKNPU_BANK_BYTES)
            break;
        size = rknpu_slice_size(facts, slices);
        knob_add(knob, size);
    }
}

/* Counts around the default's, with those that two and three cores share evenly. */
static void add_row_tiles(Knob *knob, int rows) {
    int mesa = knob->values[0];
    int64_t most = min_int(rows, max_int(24, 4L * mesa));
    for (int count = 1; count <= most; count += count < 6 ? 1 : 3 * (int)ceil_div(count, 12))
        if (count >= mesa / 16)
            knob_add(knob, count);
    for (int cores = 2; cores <= 3; cores++)
        knob_add(knob, (int)min_int(round_up(mesa, cores), rows));
}

void rknpu_add_kernel_tiles(Knob *knob, int groups) {
    int64_t most = max_int(48, 4L * knob->values[0]);
    for (int count = 1; count < 2 * groups && count <= most; count = rknpu_next_count(count))
        knob_add(knob, (int)min_int(count, groups));
}

static void add_range(Knob *knob, int low, int high) {
    for (int value = low; value <= high; value++)
        knob_add(knob, value);
}

/* Tiles of the output go to different cores, so their loops must be parallel as well. */
static void add_knobs(Space *space, const Config *mesa, const Bands *bands) {
    static const char *const names[RKNPU_KNOB_COUNT] = {
        "width", "tile_reduction", "row_tiles", "kernel_tiles", "data_banks",
        "cores", "split",          "order",     "job_tasks",    "depth"};
    const RknpuFacts *facts = rknpu_facts(space);
    for (int i = 0; i < RKNPU_KNOB_COUNT; i++) {
        const char *const *labels = i == RKNPU_KNOB_SPLIT   ? rknpu_splits
                                    : i == RKNPU_KNOB_ORDER ? rknpu_orders
                                                            : NULL;
        knob_add(space_add_knob(space, names[i], labels), mesa->values[i]);
    }
    bool cut[DIM_COUNT];
    for (int dim = 0; dim < DIM_COUNT; dim++)
        cut[dim] = bands->tileable[dim] && bands->parallel[dim];
    Knob *knobs = space->knobs;
    knobs[RKNPU_KNOB_WIDTH].is_tile = knobs[RKNPU_KNOB_TILE_REDUCTION].is_tile = true;
    if (cut[DIM_OX])
        add_widths(&knobs[RKNPU_KNOB_WIDTH], space);
    if (bands->tileable[DIM_C])
        rknpu_add_slices(&knobs[RKNPU_KNOB_TILE_REDUCTION], facts);
    if (cut[DIM_OY] && (!facts->flat || cut[DIM_OX]))
        add_row_tiles(&knobs[RKNPU_KNOB_ROW_TILES], facts->out_h);
    if (cut[facts->depthwise ? DIM_G : DIM_K])
        rknpu_add_kernel_tiles(&knobs[RKNPU_KNOB_KERNEL_TILES], facts->kernels / facts->group);
    add_range(&knobs[RKNPU_KNOB_DATA_BANKS], 1, RKNPU_BANKS - 1);
    add_range(&knobs[RKNPU_KNOB_CORES], 1, space->hardware->rknpu.cores);
    add_range(&knobs[RKNPU_KNOB_SPLIT], 0, RKNPU_SPLIT_KERNELS);
    add_range(&knobs[RKNPU_KNOB_ORDER], 0, RKNPU_KEEP_DATA);
    for (int i = 0; i < COUNT_OF(job_sizes); i++)
        knob_add(&knobs[RKNPU_KNOB_JOB_TASKS], job_sizes[i]);
    add_range(&knobs[RKNPU_KNOB_DEPTH], 1, RKNPU_MAX_DEPTH);
}

bool rknpu_takes(const Op *op, Error *error) {
    if (op->dtype != DTYPE_INT8 && op->dtype != DTYPE_FP16)
        return fail_input(error,
                          "the NPU has no fp32: add --precision fp16, or quantise the model to "
                          "int8, for example with onnxruntime.quantization.quantize_static");
    if (!op->const_b)
        return fail_input(error, "the NPU needs a constant second operand, to pack as weights");
    return true;
}

bool rknpu_open_space(Space *space, Error *error) {
    const Op *op = &space->op;
    Bands bands;
    if (!rknpu_takes(op, error) || !poly_bands(op, &bands, error))
        return false;
    SpaceFacts *settled = xcalloc(1, sizeof *settled);
    space->facts = settled;
    if (!settle_facts(space, settled))
        return fail_input(error, "the operator is too large for the NPU's 4 GiB of addresses");
    add_knobs(space, &settled->mesa, &bands);
    return true;
}

Config rknpu_default_config(const Space *space) {
    const SpaceFacts *settled = space->facts;
    return settled->mesa;
}
