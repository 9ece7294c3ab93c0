/* The generic kernel: one step, whose rule becomes commands when the program is loaded. */
#include "kernels/checked.h"
#include "kernels/rknpu/data.h"
#include "kernels/rknpu/describe.h"
#include "kernels/rknpu/emitter.h"
#include "kernels/rknpu/generator.h"
#include "kernels/rknpu/generic_space.h"

static RulePace pace_of(const Space *space, HostCost cost) {
    const CpuDescription *cpu = &space->hardware->cpu;
    return (RulePace){.atom_us = host_atom_us(cpu, fmin(space->threads, cpu->cores), cost),
                      .lone_atom_us = host_atom_us(cpu, 1, cost),
                      .handoff_us = cpu->handoff_us,
                      .shared_atoms = (int)ceil(host_thread_atoms(cost))};
}

static int pitch_of(const Op *op, const Bindings *bindings, Operand operand) {
    if (bindings->pitches[operand])
        return bindings->pitches[operand];
    return operand == OPERAND_INPUT ? op->in_c : op->out_c;
}

static void add_step(const Emitter *emitter, const RknpuRule *rule) {
    const Space *space = emitter->space;
    const Op *op = &space->op;
    const Bindings *bindings = emitter->bindings;
    BufferRef arguments[RULE_WEIGHTS + 2 * NPU_MAX_CORES] = {
        [RULE_INPUT] = bindings->tensors[OPERAND_INPUT],
        [RULE_OUTPUT] = bindings->tensors[OPERAND_OUTPUT],
        [RULE_CONSTANTS] = emitter->host_constants,
        [RULE_RESIDUAL] = bindings->tensors[op->residual ? OPERAND_RESIDUAL : OPERAND_INPUT]};
    bool has_operands = !emitter->plan.partials && rule->facts.fused.bias;
    for (int core = 0; core < rule->cores; core++) {
        arguments[RULE_WEIGHTS + 2 * core].buffer = emitter->weights[core];
        arguments[RULE_OPERANDS + 2 * core].buffer =
            has_operands ? emitter->operands[core] : emitter->weights[core];
    }
    CpuCall call = {.symbol = "npu_unpack",
                    .arguments = arguments,
                    .argument_count = RULE_WEIGHTS + 2 * rule->cores,
                    .sizes = {[RULE_BATCH] = op->batch,
                              [RULE_HEIGHT] = op->in_h,
                              [RULE_WIDTH] = op->in_w,
                              [RULE_INPUT_PITCH] = pitch_of(op, bindings, OPERAND_INPUT),
                              [RULE_OUTPUT_PITCH] = pitch_of(op, bindings, OPERAND_OUTPUT),
                              [RULE_RESIDUAL_PITCH] = pitch_of(op, bindings, OPERAND_RESIDUAL)},
                    .parts = space->threads};
    host_add_rule_source(emitter->build, space->hardware->cpu.isa);
    program_add_rule(&emitter->build->program, "tiling_rule", &call, rule);
}

/* EMITTER has all but its plan and buffers. */
static bool emit_rule(Emitter emitter, const Config *config, Error *error) {
    const Space *space = emitter.space;
    RknpuRule rule = rknpu_generic_rule(space, config);
    RknpuFacts facts;
    emitter.plan = rknpu_rule_least_plan(&rule, &facts);
    emitter.plan.cores = rule.cores;
    if (!emitter.plan.partials)
        rule.epilogue = emitter.scaling.epilogue;
    rule.pad_value = space->op.dtype == DTYPE_INT8 ? emitter.constants->input.zero_point : 0;
    rule.pack = pace_of(space, rknpu_pack_cost(&space->op, &facts));
    rule.finish = pace_of(space, rknpu_unpack_cost(&facts.host));
    if (!rknpu_rule_validate(&rule, error) || !rknpu_emit_constants(&emitter, error))
        return false;
    add_step(&emitter, &rule);
    return true;
}

/* The same point with int32 output, or the default where that has no such point. */
static bool emit_scaled_by_cpu(Emitter emitter, const Config *config, Error *error) {
    const Space *space = emitter.space;
    Hardware hardware = *space->hardware;
    hardware.rknpu.cpu_scaling = true;
    Space other;
    if (!space_open(&other, space->generator, &hardware, &space->op, space->threads, error))
        return false;
    bool kept = rknpu_facts(&other)->unfolded == rknpu_facts(space)->unfolded &&
                rknpu_generic_check(&other, config, other.knob_count) == 0;
    Config point = kept ? *config : rknpu_generic_default(&other);
    emitter.space = &other;
    bool ok = emit_rule(emitter, &point, error);
    space_close(&other);
    return ok;
}

static TensorPitches plain_pitches(int64_t pixels, int pitch) {
    return (TensorPitches){pixels, pixels * pitch, pitch, RKNPU_ATOM};
}

static bool emit(const Space *space, const Config *config, const OpConstants *constants,
                 const Bindings *bindings, Build *build, Error *error) {
    const Op *op = &space->op;
    Emitter emitter = {space, constants, bindings, build};
    TensorPitches input =
        plain_pitches((int64_t)op->in_h * op->in_w, pitch_of(op, bindings, OPERAND_INPUT));
    TensorPitches output =
        plain_pitches((int64_t)op_out_h(op) * op_out_w(op), pitch_of(op, bindings, OPERAND_OUTPUT));
    bool ok = checked_add_sums(space, constants, bindings, input, output, build, error) &&
              rknpu_scaling_init(&emitter.scaling, space, constants, error);
    bool needs_cpu = emitter.scaling.cpu_gains && !rknpu_facts(space)->cpu_scaling;
    ok = ok && (needs_cpu ? emit_scaled_by_cpu : emit_rule)(emitter, config, error);
    rknpu_scaling_free(&emitter.scaling);
    return ok;
}

static bool describe(const Space *space, const Config *config, View view, Text *text,
                     Error *error) {
    RuleTiling tiling;
    if (!rknpu_generic_tiling(space, config, &tiling))
        return fail_input(error, "at this shape the operator is too large for the NPU");
    return rknpu_describe_plan(space, &tiling.plan, view, text, error);
}

const Generator rknpu_generic_generator = {
    .layout = "nhwc",
    .reasons = rknpu_generic_reasons,
    .reason_count = GENERIC_REASON_COUNT,
    .open = rknpu_generic_open,
    .check = rknpu_generic_check,
    .default_config = rknpu_generic_default,
    .emit = emit,
    .reference = rknpu_reference,
    .tolerance = rknpu_tolerance,
    .describe = describe,
};
