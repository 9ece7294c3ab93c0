#include "hw/rknpu/expand.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "hw/rknpu/job.h"

enum { MAX_RULE_TASKS = 1 << 17 };

static_assert(sizeof(PackShape) <= sizeof(int64_t[STEP_MAX_SIZES]) &&
                  sizeof(UnpackShape) <= sizeof(int64_t[STEP_MAX_SIZES]),
              "a shape travels in a step's sizes");

/* Whether argument INDEX is in SPACE and has BYTES. */
static bool holds(const Program *program, const Step *step, int index, int space, double bytes,
                  Error *error) {
    BufferRef argument = step->call.arguments[index];
    const Buffer *buffer = &program->buffers[argument.buffer];
    if (buffer->space != space)
        return fail_input(error, "buffer '%s' must be in space %d", buffer->name, space);
    if (space != SPACE_CPU && (buffer->role != BUFFER_CONSTANT || argument.offset))
        return fail_input(error, "buffer '%s' must be a whole constant", buffer->name);
    return bytes <= (double)(buffer->size - argument.offset) ||
           fail_input(error, "%.0f bytes from offset %zu overrun buffer '%s'", bytes,
                      argument.offset, buffer->name);
}

static bool holds_tensor(const Program *program, const Step *step, int index, double pixels,
                         int channels, int64_t pitch, Error *error) {
    int element = step->rule.facts.element;
    if (pitch < channels || pitch > INT32_MAX / element || pixels * channels >= 0x1p31)
        return fail_input(error, "%.0f pixels of %d channels cannot have a pitch of %lld", pixels,
                          channels, (long long)pitch);
    return holds(program, step, index, SPACE_CPU,
                 ((pixels - 1) * (double)pitch + channels) * element, error);
}

static bool validate_tensors(const Program *program, const Step *step, Error *error) {
    const RknpuRule *rule = &step->rule;
    const int64_t *sizes = step->call.sizes;
    for (int i = RULE_BATCH; i <= RULE_WIDTH; i++)
        if (sizes[i] < 1 || sizes[i] > INT32_MAX)
            return fail_input(error, "size %d cannot be %lld", i, (long long)sizes[i]);
    double batch = (double)sizes[RULE_BATCH];
    double inputs = batch * (double)sizes[RULE_HEIGHT] * (double)sizes[RULE_WIDTH];
    double outputs = batch * (double)rknpu_rule_out_h(rule, sizes[RULE_HEIGHT]) *
                     (double)rknpu_rule_out_w(rule, sizes[RULE_WIDTH]);
    if (outputs < 1)
        return fail_input(error, "the input is smaller than the window");
    if (program->buffers[step->call.arguments[RULE_OUTPUT].buffer].role == BUFFER_CONSTANT)
        return fail_input(error, "its output is a constant");
    return holds_tensor(program, step, RULE_INPUT, inputs, rule->in_c, sizes[RULE_INPUT_PITCH],
                        error) &&
           holds_tensor(program, step, RULE_OUTPUT, outputs, rule->out_c, sizes[RULE_OUTPUT_PITCH],
                        error) &&
           (!rule->facts.host.residual ||
            holds_tensor(program, step, RULE_RESIDUAL, outputs, rule->out_c,
                         sizes[RULE_RESIDUAL_PITCH], error));
}

static bool validate_constants(const Program *program, const Step *step, Error *error) {
    RknpuFacts facts;
    RknpuPlan plan = rknpu_rule_least_plan(&step->rule, &facts);
    const RknpuEpilogue *epilogue = &step->rule.epilogue;
    double weights = (double)rknpu_weight_offset(&plan, (int)max_int(plan.partials, 1), 0);
    double operands = plan.partials || epilogue->operands == RKNPU_NO_BIAS
                          ? 0
                          : (double)rknpu_operand_bytes(epilogue) * facts.bundles * facts.kernels;
    bool ok = holds(program, step, RULE_CONSTANTS, SPACE_CPU, 0, error);
    for (int core = 0; ok && core < step->rule.cores; core++) {
        int space = rknpu_core_space(&plan, core);
        ok = holds(program, step, RULE_WEIGHTS + 2 * core, space, weights, error) &&
             holds(program, step, RULE_OPERANDS + 2 * core, space, operands, error);
    }
    return ok;
}

bool rknpu_validate_rule_step(const Program *program, const Step *step, Error *error) {
    if (!rknpu_rule_validate(&step->rule, error))
        return fail_within(error, "rule");
    int arguments = RULE_WEIGHTS + 2 * step->rule.cores;
    if (step->call.argument_count != arguments)
        return fail_input(error, "its rule needs %d arguments, not %d", arguments,
                          step->call.argument_count);
    return validate_tensors(program, step, error) && validate_constants(program, step, error);
}

/* A piece of the stacked input that the CPU has packed. */
typedef struct {
    InputCube cube;
    int space;
} Packed;

typedef struct {
    Program *program;
    const Step *step;
    RuleTiling tiling;
    Packed *packed;
    int packed_count;
} Expansion;

/* Completes CALL, whose symbol, arguments and sizes are set. */
static int add_call(const Expansion *expansion, CpuCall *call, const RulePace *pace,
                    int64_t atoms) {
    const CpuCall *model = &expansion->step->call;
    call->module = model->module;
    call->parts = rule_pace_parts(pace, atoms, model->parts);
    call->estimated_us = rule_pace_us(pace, atoms, model->parts);
    return program_add_call(expansion->program, expansion->step->name, call);
}

static void add_pack(const Expansion *expansion, const InputCube *cube, int channels) {
    const RknpuRule *rule = &expansion->step->rule;
    const CpuCall *model = &expansion->step->call;
    const RknpuFacts *facts = &expansion->tiling.facts;
    int element = facts->element, first = cube->first_channel;
    PackShape shape = {.panels = expansion->tiling.panels,
                       .window = rule->window,
                       .first_pixel = cube->first_row * facts->in_w,
                       .pixels = cube->rows * facts->in_w,
                       .columns = facts->in_w,
                       .pitch = (int)model->sizes[RULE_INPUT_PITCH] * element,
                       .fill = rule->pad_value};
    if (facts->depthwise) {
        shape.bundles = 1;
        shape.first_byte = first * element;
        shape.bundle_bytes = channels * element;
        shape.run = (int)min_int(channels, rule->in_c - first) * element;
    } else {
        shape.bundles = channels / facts->channels;
        shape.bundle_bytes = facts->channels * element;
        shape.run = rule->in_c / facts->bundles * element;
        shape.first_byte = first / facts->channels * shape.run;
    }
    BufferRef arguments[] = {model->arguments[RULE_INPUT], {cube->range.buffer}};
    CpuCall call = {.symbol = "npu_pack", .arguments = arguments, .argument_count = 2};
    memcpy(call.sizes, &shape, sizeof shape);
    int step = add_call(expansion, &call, &rule->pack, (int64_t)cube->range.size / RKNPU_ATOM);
    program_add_write(expansion->program, step, cube->range);
}

/* The cube that a block reads. Jobs that need the same one in the same space share it. */
static InputCube pack_input(Expansion *expansion, int core, RknpuBlock block) {
    const RknpuPlan *plan = &expansion->tiling.plan;
    RknpuRange rows = rknpu_input_rows(plan, block.row, block.row_end);
    RknpuRange channels = rknpu_input_channel_range(plan, block);
    size_t size = (size_t)rows.count * plan->in_w * channels.count * plan->facts->element;
    int space = rknpu_core_space(plan, core);
    for (int i = 0; i < expansion->packed_count; i++) {
        InputCube cube = expansion->packed[i].cube;
        if (expansion->packed[i].space == space && cube.first_row == rows.first &&
            cube.rows == rows.count && cube.first_channel == channels.first &&
            cube.range.size == size)
            return cube;
    }
    int buffer = program_add_npu_buffer(expansion->program, "packed_input", BUFFER_TEMPORARY, space,
                                        size, NULL);
    InputCube cube = {{buffer, 0, size}, rows.first, rows.count, channels.first};
    add_pack(expansion, &cube, channels.count);
    *ARRAY_PUSH(expansion->packed, expansion->packed_count) = (Packed){cube, space};
    return cube;
}

static void unpack_cube(const Expansion *expansion, const CoreJob *job, RknpuBlock cube) {
    const RknpuRule *rule = &expansion->step->rule;
    const CpuCall *model = &expansion->step->call;
    const RknpuPlan *plan = &expansion->tiling.plan;
    int element = plan->facts->element, kernel = rknpu_tile_kernel(plan, cube.kernel);
    int kernels = rknpu_block_kernels(plan, cube);
    UnpackShape shape = {.panels = expansion->tiling.panels,
                         .first_pixel = rknpu_tile_row(plan, cube.row) * plan->out_w,
                         .pixels = (int)rknpu_block_pixels(plan, cube),
                         .first_byte = kernel * element,
                         .bytes = (int)min_int(kernels, rule->out_c - kernel) * element,
                         .output_pitch = (int)model->sizes[RULE_OUTPUT_PITCH] * element,
                         .residual_pitch = plan->host.residual
                                               ? (int)model->sizes[RULE_RESIDUAL_PITCH] * element
                                               : 0,
                         .element = element,
                         .partials = plan->partials,
                         .partial_pitch = (int)(rknpu_partial_bytes(plan, job->block) / RKNPU_ATOM),
                         .activation = plan->host.activation,
                         .has_bias = plan->host.bias,
                         .has_residual = plan->host.residual,
                         .residual_relu = plan->host.residual_relu};
    BufferRef arguments[] = {
        {job->output.buffer, rknpu_staged_offset(plan, job->block, cube.kernel)},
        model->arguments[RULE_OUTPUT],
        model->arguments[RULE_CONSTANTS],
        model->arguments[RULE_RESIDUAL]};
    CpuCall call = {.symbol = "npu_unpack",
                    .arguments = arguments,
                    .argument_count = 3 + plan->host.residual,
                    .scratch_bytes = UNPACK_SCRATCH_BYTES};
    memcpy(call.sizes, &shape, sizeof shape);
    int step = add_call(expansion, &call, &rule->finish,
                        (int64_t)shape.pixels * kernels * element / RKNPU_ATOM);
    program_add_read(expansion->program, step, job->output);
    program_add_wait(expansion->program, step, job->step);
}

static void unpack_output(const Expansion *expansion, const CoreJob *job) {
    RknpuBlock cube = job->block;
    for (; cube.kernel < job->block.kernel_end; cube.kernel = cube.kernel_end) {
        cube.kernel_end =
            expansion->tiling.facts.shared_cube ? job->block.kernel_end : cube.kernel + 1;
        unpack_cube(expansion, job, cube);
    }
}

/* Finishes the core's job that is a whole pipeline behind, and then adds job INDEX. */
static bool advance(Expansion *expansion, int core, int index, CoreJob *in_flight, Error *error) {
    const Step *step = expansion->step;
    const RknpuPlan *plan = &expansion->tiling.plan;
    RknpuBlock block = rknpu_core_block(plan, core);
    int jobs = rknpu_job_count(plan, block);
    CoreJob *job = &in_flight[index % plan->depth];
    if (index >= plan->depth && index - plan->depth < jobs)
        unpack_output(expansion, job);
    if (index >= jobs)
        return true;
    *job = (CoreJob){.block = rknpu_job_block(plan, block, index)};
    job->input = pack_input(expansion, core, job->block);
    JobLayer layer = {.plan = plan,
                      .epilogue = &step->rule.epilogue,
                      .pad_value = step->rule.pad_value,
                      .core = core,
                      .weights = step->call.arguments[RULE_WEIGHTS + 2 * core].buffer,
                      .operands = step->call.arguments[RULE_OPERANDS + 2 * core].buffer};
    return rknpu_add_job(expansion->program, &layer, job, error);
}

/* The cores take turns. The last has the most jobs. */
static bool add_rule(Program *program, const Step *step, Error *error) {
    Expansion expansion = {program, step};
    const RknpuPlan *plan = &expansion.tiling.plan;
    if (!rknpu_rule_tile(&step->rule, step->call.sizes, &expansion.tiling) ||
        (double)plan->row_tiles * plan->kernel_tiles * (double)max_int(plan->partials, 1) >
            MAX_RULE_TASKS)
        return fail_input(error, "at this shape it is too large: a rule makes up to %d tasks",
                          MAX_RULE_TASKS);
    CoreJob in_flight[NPU_MAX_CORES][RKNPU_MAX_DEPTH] = {0};
    int turns = rknpu_job_count(plan, rknpu_core_block(plan, plan->cores - 1)) + plan->depth;
    bool ok = true;
    for (int index = 0; ok && index < turns; index++)
        for (int core = 0; ok && core < plan->cores; core++)
            ok = advance(&expansion, core, index, in_flight[core], error);
    free(expansion.packed);
    return ok;
}

static void copy_step(Program *program, const Step *step) {
    int index = step->kind == STEP_NPU
                    ? program_add_job(program, step->name, step->queue, &step->job)
                    : program_add_call(program, step->name, &step->call);
    for (int i = 0; i < step->read_count; i++)
        program_add_read(program, index, step->reads[i]);
    for (int i = 0; i < step->write_count; i++)
        program_add_write(program, index, step->writes[i]);
}

static void copy_memory(const Program *program, Program *copy) {
    copy->threads = program->threads;
    for (int i = 0; i < program->buffer_count; i++) {
        const Buffer *buffer = &program->buffers[i];
        program_add_npu_buffer(copy, buffer->name, buffer->role, buffer->space, buffer->size,
                               buffer->content);
    }
    for (int i = 0; i < program->module_count; i++)
        program_add_module(copy, program->modules[i]);
}

bool program_has_rules(const Program *program) {
    for (int i = 0; i < program->step_count; i++)
        if (program->steps[i].kind == STEP_RULE)
            return true;
    return false;
}

/* A rule's first and last steps are the CPU's, so they stand for it in waits. */
bool program_expand(const Program *program, Program *expanded, int **origins, Error *error) {
    copy_memory(program, expanded);
    int *lasts = xcalloc((size_t)program->step_count + 1, sizeof *lasts), known = 0;
    *origins = NULL;
    for (int i = 0; i < program->step_count; i++) {
        const Step *step = &program->steps[i];
        if (step->kind != STEP_RULE) {
            copy_step(expanded, step);
        } else if (!add_rule(expanded, step, error)) {
            free(lasts);
            error->kind = ERROR_INPUT;
            return fail_within(error, "step '%s'", step->name);
        }
        for (int wait = 0; wait < step->wait_count; wait++)
            program_add_wait(expanded, known, lasts[step->waits[wait]]);
        while (known < expanded->step_count)
            *ARRAY_PUSH(*origins, known) = i;
        lasts[i] = known - 1;
    }
    free(lasts);
    return program_validate(expanded, error);
}
