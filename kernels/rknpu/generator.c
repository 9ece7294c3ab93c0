#include "kernels/rknpu/generator.h"

#include "kernels/checked.h"
#include "kernels/rknpu/data.h"
#include "kernels/rknpu/describe.h"
#include "kernels/rknpu/emitter.h"
#include "kernels/rknpu/space.h"

/* A core's progress through the jobs of all images. */
typedef struct {
    RknpuBlock block;
    int image_jobs, jobs;
    InputCube input;
    CoreJob in_flight[RKNPU_MAX_DEPTH];
} Lane;

static bool claim_tensors(const Emitter *emitter, Error *error) {
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        if (operand == OPERAND_B || (operand == OPERAND_RESIDUAL && !emitter->space->op.residual))
            continue;
        if (emitter->bindings->pitches[operand])
            return fail_work(error, "the NPU takes whole cubes, not views of wider tensors");
        emitter->build->program.buffers[emitter->bindings->tensors[operand].buffer].space =
            SPACE_NPU;
    }
    return true;
}

/* Finishes the job that is a whole pipeline behind, and then submits job INDEX. */
static bool advance(const Emitter *emitter, int core, Lane *lane, int index, Error *error) {
    const RknpuPlan *plan = &emitter->plan;
    CoreJob *job = &lane->in_flight[index % plan->depth];
    if (plan->staged_output && index >= plan->depth && index - plan->depth < lane->jobs)
        rknpu_emit_finish(emitter, job);
    if (index >= lane->jobs)
        return true;
    int image = index / lane->image_jobs;
    if (index % lane->image_jobs == 0)
        lane->input = rknpu_emit_input(emitter, core, image);
    *job = (CoreJob){.image = image,
                     .block = rknpu_job_block(plan, lane->block, index % lane->image_jobs),
                     .input = lane->input,
                     .output = emitter_image(emitter, OPERAND_OUTPUT, image)};
    bool int8 = plan->facts->element == 1;
    JobLayer layer = {.plan = plan,
                      .epilogue = &emitter->scaling.epilogue,
                      .pad_value = int8 ? emitter->constants->input.zero_point : 0,
                      .core = core,
                      .weights = emitter->weights[core],
                      .operands = emitter->operands[core],
                      .residual = emitter_image(emitter, OPERAND_RESIDUAL, image)};
    return rknpu_add_job(&emitter->build->program, &layer, job, error);
}

/* The cores take turns. The last has the most jobs. */
static bool add_steps(const Emitter *emitter, Error *error) {
    const RknpuPlan *plan = &emitter->plan;
    Lane lanes[NPU_MAX_CORES] = {0};
    for (int core = 0; core < plan->cores; core++) {
        lanes[core].block = rknpu_core_block(plan, core);
        lanes[core].image_jobs = rknpu_job_count(plan, lanes[core].block);
        lanes[core].jobs = lanes[core].image_jobs * plan->facts->images;
    }
    for (int index = 0; index < lanes[plan->cores - 1].jobs + plan->depth; index++)
        for (int core = 0; core < plan->cores; core++)
            if (!advance(emitter, core, &lanes[core], index, error))
                return false;
    return true;
}

/* Quantisers usually fit the output's range to a ReLU or clip, which then costs nothing. */
static bool saturation_clamps(const Op *op, const OpConstants *constants) {
    return op->dtype == DTYPE_INT8 && !op_uses_table(op) && constants->q_min == INT8_MIN &&
           constants->q_max == INT8_MAX;
}

/* Sets *NEEDS_CPU, and emits nothing, if the gains need a space in which the CPU scales. */
static bool emit_point(const Space *space, const Config *config, const OpConstants *constants,
                       const Bindings *bindings, Build *build, bool *needs_cpu, Error *error) {
    RknpuFacts facts = *rknpu_facts(space);
    if (saturation_clamps(&space->op, constants))
        facts.host.activation = ACTIVATION_NONE;
    Space known = *space;
    known.facts = &facts;
    Emitter emitter = {.space = space,
                       .constants = constants,
                       .bindings = bindings,
                       .build = build,
                       .plan = rknpu_plan(&known, config)};
    bool ok = rknpu_scaling_init(&emitter.scaling, space, constants, error);
    *needs_cpu = emitter.scaling.cpu_gains && !facts.cpu_scaling;
    if (ok && !*needs_cpu)
        ok = claim_tensors(&emitter, error) && rknpu_emit_constants(&emitter, error) &&
             add_steps(&emitter, error);
    rknpu_scaling_free(&emitter.scaling);
    return ok;
}

/* The same point with int32 output, or the default where that has no such point. */
static bool emit_scaled_by_cpu(const Space *space, const Config *config,
                               const OpConstants *constants, const Bindings *bindings, Build *build,
                               Error *error) {
    Hardware hardware = *space->hardware;
    hardware.rknpu.cpu_scaling = true;
    Space other;
    if (!space_open(&other, &rknpu_generator, &hardware, &space->op, space->threads, error))
        return false;
    bool kept = rknpu_facts(&other)->unfolded == rknpu_facts(space)->unfolded &&
                rknpu_check(&other, config, other.knob_count) == 0;
    Config point = kept ? *config : rknpu_default_config(&other);
    bool ok = emit_point(&other, &point, constants, bindings, build, &(bool){false}, error);
    space_close(&other);
    return ok;
}

static TensorPitches cube_pitches(const Op *op, int64_t pixels, int padded_channels) {
    pixels /= rknpu_images(op);
    return (TensorPitches){pixels, pixels * padded_channels, RKNPU_ATOM, pixels * RKNPU_ATOM};
}

static bool check_sums(const Space *space, const OpConstants *constants, const Bindings *bindings,
                       Build *build, Error *error) {
    const Op *op = &space->op;
    return checked_add_sums(
        space, constants, bindings,
        cube_pitches(op, op_input_elements(op) / op->in_c, rknpu_input_channels(op)),
        cube_pitches(op, op_output_elements(op) / op->out_c, rknpu_output_channels(op)), build,
        error);
}

static bool emit(const Space *space, const Config *config, const OpConstants *constants,
                 const Bindings *bindings, Build *build, Error *error) {
    bool needs_cpu;
    return check_sums(space, constants, bindings, build, error) &&
           emit_point(space, config, constants, bindings, build, &needs_cpu, error) &&
           (!needs_cpu || emit_scaled_by_cpu(space, config, constants, bindings, build, error));
}

const Generator rknpu_generator = {
    .layout = "cube",
    .reasons = rknpu_reasons,
    .reason_count = RKNPU_REASON_COUNT,
    .open = rknpu_open_space,
    .check = rknpu_check,
    .default_config = rknpu_default_config,
    .emit = emit,
    .arrange = rknpu_arrange,
    .reference = rknpu_reference,
    .tolerance = rknpu_tolerance,
    .unlisted = rknpu_unlisted,
    .describe = rknpu_describe,
};
