/* Instruction work. The counts are read off the generated code, and the description prices them. */
#include "base/numbers.h"
#include "costmodel/cpu_work.h"

/* Scalar instructions, and what a staged row costs besides its vectors, in vectors. */
enum { PASS_INSTRUCTIONS = 4, CALL_INSTRUCTIONS = 40, STAGED_INSTRUCTIONS = 5, ROW_VECTORS = 8 };

/* Vector operations for each vector of output; a division counts as four. */
static const int activation_operations[ACTIVATION_COUNT] = {
    [ACTIVATION_RELU] = 1,       [ACTIVATION_RELU6] = 2,     [ACTIVATION_CLIP] = 2,
    [ACTIVATION_LEAKY_RELU] = 3, [ACTIVATION_SILU] = 16,     [ACTIVATION_SIGMOID] = 15,
    [ACTIVATION_GELU] = 19,      [ACTIVATION_HARDSWISH] = 4, [ACTIVATION_HARDSIGMOID] = 3,
    [ACTIVATION_TANH] = 18,
};
enum {
    STORE_OPERATIONS = 2,
    REQUANTISE_OPERATIONS = 6,
    TABLE_OPERATIONS = 9,
    X86_TABLE_OPERATIONS = 13, /* three for each 16 entries, shared by four vectors */
    WIDEN_OPERATIONS = 4
};

/* Cycles to fetch each multiply of a loop's body again, at every call. */
static const double body_fetch_cycles = 0.01;

static double larger(double a, double b) {
    return a > b ? a : b;
}

static int group_vectors(const CpuFacts *facts) {
    return (facts->channels + facts->lanes - 1) / facts->lanes;
}

static double row_count(const CpuFacts *facts) {
    return (double)facts->images * facts->groups * facts->rows;
}

static double output_vectors(const CpuFacts *facts) {
    return row_count(facts) * facts->width * group_vectors(facts);
}

static double least_steps(const Space *space) {
    const CpuFacts *facts = cpu_facts(space);
    return (double)space->op.kh * space->op.kw * facts->in_channels / facts->form;
}

static double issue_cycles(const Space *space) {
    const CpuFacts *facts = cpu_facts(space);
    return facts->lanes * (int)facts->form / cpu_macs_per_cycle(space);
}

static double step_loads(const Space *space, int vectors, double pixels) {
    const CpuFacts *facts = cpu_facts(space);
    if (!facts->depthwise)
        return vectors + pixels / facts->reach;
    double span = (pixels - 1) * facts->column_step + facts->column_window;
    double inputs = span / space->op.kw;
    /* A row tests its outer columns for padding, each at about the cost of a load. */
    double guards = (double)(space->op.pad_l + space->op.pad_r) / space->op.kw;
    return vectors * (1 + guards + (inputs < pixels ? inputs : pixels));
}

/* A depthwise kernel converts int8 or fp16 as it loads, on the units that also multiply. */
static double conversion_cycles(const Space *space, int vectors, int pixels) {
    if (!cpu_facts(space)->depthwise || space->op.dtype == DTYPE_FP32)
        return 0;
    double operations =
        (step_loads(space, vectors, pixels) - vectors) * (space->op.dtype == DTYPE_INT8 ? 3 : 1);
    return (operations + vectors * pixels) / space->hardware->cpu.vector_ops_per_cycle;
}

/* Two limits are never both met, once the lesser is over ONSET times the greater. */
static double contended(double a, double b, double onset, double contention) {
    double greater = larger(a, b), lesser = a + b - greater;
    return greater + contention * larger(lesser - onset * greater, 0);
}

/* A step waits for its multiplies to issue, for its loads, or for the step before. */
static double step_cycles(const Space *space, int vectors, int pixels) {
    const CpuDescription *cpu = &space->hardware->cpu;
    double latency = cpu_facts(space)->form == WORD_PAIR ? 1 : cpu->mac_latency;
    if (cpu_facts(space)->halves) { /* two rounds, in which an odd vector takes a whole register */
        latency = 2 * cpu->mac_latency;
        vectors += vectors % 2;
    }
    double issue =
        larger(vectors * pixels * issue_cycles(space), conversion_cycles(space, vectors, pixels));
    double load = step_loads(space, vectors, pixels) / cpu->loads_per_cycle;
    double throughput = contended(issue, load, 0.5, cpu->contention);
    return contended(throughput, latency, 2.0 / 3, cpu->stall_contention);
}

/* One step of every micro-kernel, wide and narrow, of full and last panels. */
static double sweep_cycles(const Space *space, int vectors, int pixels, double *calls) {
    const CpuFacts *facts = cpu_facts(space);
    int blocks = (facts->width + pixels - 1) / pixels, wide = facts->width - blocks * (pixels - 1);
    int full = group_vectors(facts) / vectors, rest = group_vectors(facts) % vectors;
    double cycles = 0;
    for (int narrow = 0; narrow < 2; narrow++) {
        int count = narrow ? blocks - wide : wide;
        if (count)
            cycles += count * (full * step_cycles(space, vectors, pixels - narrow) +
                               (rest ? step_cycles(space, rest, pixels - narrow) : 0));
    }
    *calls = row_count(facts) * blocks * (full + (rest > 0));
    return row_count(facts) * cycles;
}

static double epilogue_operations(const Space *space) {
    const Op *op = &space->op;
    int operations = STORE_OPERATIONS;
    int table = space->hardware->cpu.arch == ARCH_X86_64 ? X86_TABLE_OPERATIONS : TABLE_OPERATIONS;
    if (op->dtype == DTYPE_INT8)
        operations +=
            REQUANTISE_OPERATIONS * (op->residual ? 3 : 1) + (op_uses_table(op) ? table : 0);
    else
        operations += activation_operations[op->activation] + op->residual + op->residual_relu +
                      2 * (op->dtype == DTYPE_FP16);
    return output_vectors(cpu_facts(space)) * operations;
}

/* Of a second operand that is not constant. */
static double packed_vectors(const Space *space) {
    return space->op.const_b
               ? 0
               : space->op.batch * least_steps(space) * group_vectors(cpu_facts(space));
}

/* Each tile of channels stages its input again, halo included. */
static double staged_vectors(const Space *space, const CpuPlan *plan) {
    const CpuFacts *facts = cpu_facts(space);
    if (!facts->staged)
        return 0;
    bool by_pixel = facts->column_skip > 1 || plan->input_channels != space->op.in_c;
    double vectors = (double)plan->staged_bytes / (4 * facts->lanes) +
                     (by_pixel ? plan->input_rows * (double)plan->input_columns : 0);
    return (double)plan->parts * cpu_pixel_fill(facts, plan) *
           (vectors + plan->input_rows * ROW_VECTORS);
}

static double step_instructions(const Space *space, const CpuPlan *plan, double calls) {
    const CpuFacts *facts = cpu_facts(space);
    bool two =
        facts->form == WORD_PAIR && !facts->halves && space->hardware->cpu.isa != ISA_AVX512_VNNI;
    return output_vectors(facts) * (1 + two) +
           calls * step_loads(space, plan->vectors, (double)facts->width / plan->blocks);
}

/* Each widening of a vector of half-precision sums converts, adds and clears. */
static double widening_operations(const CpuFacts *facts, const CpuPlan *plan) {
    if (!facts->halves)
        return 0;
    int64_t each =
        cpu_widens_once(plan) ? 1 : plan->runs * ceil_div(2L * plan->run_steps, HALF_SPAN);
    return output_vectors(facts) * plan->chunks * (double)each * WIDEN_OPERATIONS;
}

CoreWork cpu_core_work(const Space *space, const CpuPlan *plan) {
    const CpuFacts *facts = cpu_facts(space);
    const CpuDescription *cpu = &space->hardware->cpu;
    double tiles, sweep = sweep_cycles(space, plan->vectors, plan->pixels, &tiles);
    double steps = (double)plan->chunks * plan->runs * plan->run_steps;
    double calls = tiles * plan->chunks;
    double runs = calls * (facts->depthwise ? (double)space->op.kh / plan->unroll : plan->runs);
    int run_passes = facts->depthwise ? 0 : (plan->run_steps + plan->unroll - 1) / plan->unroll;
    double passes = runs * run_passes * (plan->prefetch ? 1.5 : 1);
    int body = plan->unroll * plan->vectors * plan->pixels * (facts->depthwise ? space->op.kw : 1);
    /* Between chunks each sum is stored and loaded. */
    double partial_sums = 2 * (plan->chunks - 1) * output_vectors(facts);
    double epilogue = epilogue_operations(space);
    /* The last vector of each register tile finishes with nothing to overlap it. */
    double drain = tiles * epilogue / output_vectors(facts);
    double staged = staged_vectors(space, plan) + packed_vectors(space);
    return (CoreWork){
        .macs = sweep * steps + widening_operations(facts, plan) / cpu->vector_ops_per_cycle,
        .loops = calls * (cpu->call_cycles + body * body_fetch_cycles) + runs * cpu->run_cycles +
                 passes * cpu->pass_cycles + (double)plan->parts * cpu->part_cycles + partial_sums,
        .epilogue = (epilogue + drain) / cpu->vector_ops_per_cycle,
        .staging = staged * cpu->staging_cycles,
        .instructions = steps * step_instructions(space, plan, tiles) + calls * CALL_INSTRUCTIONS +
                        (runs + passes) * PASS_INSTRUCTIONS + partial_sums + epilogue +
                        staged * STAGED_INSTRUCTIONS,
    };
}

/* One step of the micro-kernels that cover a row in a generic kernel, for one panel. */
static double generic_row_cycles(const Space *space, int vectors, int pixels, bool any_width) {
    int blocks = cpu_facts(space)->width / pixels, rest = cpu_facts(space)->width % pixels;
    double cycles = blocks * step_cycles(space, vectors, pixels);
    for (int width; rest; rest -= width) {
        width = any_width ? rest & -rest : rest;
        cycles += step_cycles(space, vectors, width);
    }
    return cycles;
}

void cpu_add_edge_work(const Space *space, const CpuPlan *plan, const Config *config,
                       bool any_width, int points, CoreWork *work) {
    const CpuFacts *facts = cpu_facts(space);
    int vectors = config->values[CPU_VECTORS], pixels = config->values[CPU_PIXELS];
    int full = facts->channels / (vectors * facts->lanes),
        rest = group_vectors(facts) - full * vectors;
    double row = full * generic_row_cycles(space, vectors, pixels, any_width), calls;
    if (space->op.varying & VARY_OUT_C)
        row += rest * generic_row_cycles(space, 1, pixels, any_width);
    else if (rest)
        row += generic_row_cycles(space, rest, pixels, any_width);
    double even = sweep_cycles(space, plan->vectors, plan->pixels, &calls);
    double steps = (double)points * plan->chunks * plan->runs * plan->run_steps;
    work->macs += steps * larger(row_count(facts) * row - even, 0);
    int pieces = any_width ? __builtin_popcount((unsigned)(facts->width % pixels)) : 0;
    work->loops += calls / plan->blocks * points * plan->chunks * larger(pieces - 1, 0) *
                   space->hardware->cpu.call_cycles;
}

CoreWork cpu_least_core_work(const Space *space, const Config *config, int fixed) {
    const CpuFacts *facts = cpu_facts(space);
    const CpuDescription *cpu = &space->hardware->cpu;
    double steps = least_steps(space);
    CoreWork work = {.macs = output_vectors(facts) * steps * issue_cycles(space),
                     .loops = cpu->part_cycles,
                     .epilogue = epilogue_operations(space) / cpu->vector_ops_per_cycle,
                     .staging = packed_vectors(space) * cpu->staging_cycles};
    if (fixed <= CPU_PIXELS)
        return work;
    const int *knobs = config->values;
    double calls, each = cpu->call_cycles;
    work.macs = steps * sweep_cycles(space, knobs[CPU_VECTORS], knobs[CPU_PIXELS], &calls);
    if (!facts->depthwise)
        each += cpu->run_cycles * space->op.kh +
                (fixed > CPU_UNROLL ? cpu->pass_cycles * steps / knobs[CPU_UNROLL] : 0);
    work.loops += calls * each;
    return work;
}

/* Vector operations, loads and stores of a transform: about four for each value that a pass reads.
 */
enum { TRANSFORM_OPERATIONS = 4, PATCH_CYCLES = 20 };

static double input_transform_cycles(const Space *space, const Patches *patches,
                                     const CpuPlan *plan) {
    const CpuDescription *cpu = &space->hardware->cpu;
    const Winograd *down = &patches->down, *across = &patches->across;
    double vectors = (double)ceil_div((int64_t)space->op.in_c * patches->facts.operand_bytes,
                                      4L * patches->facts.lanes);
    double values = (down->window + down->points) * across->window;
    double edges = 2.0 / patches->patch_rows + 2.0 / patches->patch_columns;
    double gathered = space->op.dtype != DTYPE_FP32 || edges > 1 ? 1 : edges;
    return (double)plan->channel_tiles * patches->facts.width *
           (PATCH_CYCLES +
            vectors * (values * TRANSFORM_OPERATIONS / cpu->vector_ops_per_cycle +
                       gathered * down->window * across->window * cpu->staging_cycles));
}

static double output_transform_cycles(const Space *space, const Patches *patches,
                                      const CpuPlan *plan) {
    double values = (patches->down.points + patches->down.outputs) * patches->across.points;
    return (double)patches->facts.width * plan->panels * PATCH_CYCLES +
           output_vectors(&patches->facts) * values * TRANSFORM_OPERATIONS /
               space->hardware->cpu.vector_ops_per_cycle;
}

CoreWork cpu_patch_core_work(const Space *space, const Patches *patches, const Space *inner,
                             const CpuPlan *plan) {
    const CpuDescription *cpu = &space->hardware->cpu;
    CoreWork work = cpu_core_work(inner, plan);
    if (patches->points == 1) {
        work.staging += (double)plan->channel_tiles * patches->facts.width * space->op.kh *
                        ROW_VECTORS * cpu->staging_cycles / 2;
        return work;
    }
    work.macs *= patches->points;
    work.loops = (work.loops + output_vectors(&patches->facts) / 2) * patches->points;
    work.staging = input_transform_cycles(space, patches, plan);
    work.epilogue = epilogue_operations(space) / cpu->vector_ops_per_cycle +
                    output_transform_cycles(space, patches, plan);
    double tiles = (double)plan->blocks * plan->panels;
    work.instructions = patches->points * (plan->run_steps * step_instructions(inner, plan, tiles) +
                                           tiles * CALL_INSTRUCTIONS) +
                        (work.staging + work.epilogue) * cpu->vector_ops_per_cycle;
    return work;
}

CoreWork cpu_least_patch_core_work(const Space *space, const Config *config, int fixed) {
    Space inner;
    Config inner_config;
    cpu_lower(space, config, &inner, &inner_config);
    CoreWork work = cpu_least_core_work(&inner, &inner_config, fixed);
    int points = cpu_patches(space, config->values[CPU_LOWERING])->points;
    work.macs *= points;
    work.loops *= points;
    work.epilogue = epilogue_operations(space) / space->hardware->cpu.vector_ops_per_cycle;
    return work;
}
