#include "kernels/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/checked.h"
#include "kernels/reference.h"

struct TrialData {
    const Space *space;
    Sample sample;
    Blob *tensors[OPERAND_COUNT]; /* in the target's layout; the output is the expected one */
    Blob *ignored;

    /* Of a generic task. Its own expected output is then all of theirs, at these offsets. */
    TrialData *shapes[OP_MAX_SHAPES];
    size_t offsets[OP_MAX_SHAPES];
};

static const char *const operand_names[OPERAND_COUNT] = {"input", "b", "residual", "output"};

static bool arrange_operand(TrialData *data, Operand operand, Blob *plain, Error *error) {
    if (!plain)
        return true;
    const Generator *generator = data->space->generator;
    Blob **padding = operand == OPERAND_OUTPUT ? &data->ignored : NULL;
    data->tensors[operand] =
        generator->arrange ? generator->arrange(data->space, operand, plain->data, padding, error)
                           : blob_retain(plain);
    return data->tensors[operand] != NULL;
}

static bool compute_expected(TrialData *data, Error *error) {
    const Space *space = data->space;
    const Op *op = &space->op;
    const Sample *sample = &data->sample;
    Blob *plain = blob_new((size_t)op_output_elements(op) * (size_t)dtype_size(op->dtype), error);
    if (!plain)
        return false;
    bool ok = space->generator->reference
                  ? space->generator->reference(space, &sample->constants, &sample->inputs,
                                                plain->data, error)
                  : reference_run(op, &sample->constants, &sample->inputs, plain->data, error);
    ok = ok && arrange_operand(data, OPERAND_OUTPUT, plain, error);
    blob_release(plain);
    return ok;
}

TrialData *trial_data_of_sample(const Space *space, const Sample *sample, Error *error) {
    TrialData *data = xcalloc(1, sizeof *data);
    data->space = space;
    data->sample = *sample;
    if (arrange_operand(data, OPERAND_INPUT, sample->input, error) &&
        arrange_operand(data, OPERAND_B, space->op.const_b ? NULL : sample->weights, error) &&
        arrange_operand(data, OPERAND_RESIDUAL, sample->residual, error) &&
        compute_expected(data, error))
        return data;
    trial_data_free(data);
    return NULL;
}

static bool join_outputs(TrialData *data, Error *error) {
    const Op *op = &data->space->op;
    size_t total = 0, element = (size_t)dtype_size(op->dtype);
    for (int i = 0; i < op->shape_count; i++) {
        data->offsets[i] = (size_t)round_up((int64_t)total, BUFFER_ALIGNMENT);
        total = data->offsets[i] + data->shapes[i]->tensors[OPERAND_OUTPUT]->size;
    }
    Blob *joined = data->tensors[OPERAND_OUTPUT] = blob_new(total, error);
    data->ignored = joined ? blob_new(total / element, error) : NULL;
    if (!data->ignored)
        return false;
    memset(joined->data, 0, total);
    memset(data->ignored->data, 1, total / element);
    for (int i = 0; i < op->shape_count; i++) {
        const Blob *output = data->shapes[i]->tensors[OPERAND_OUTPUT];
        char *ignored = (char *)data->ignored->data + data->offsets[i] / element;
        memcpy((char *)joined->data + data->offsets[i], output->data, output->size);
        memset(ignored, 0, output->size / element);
        if (data->shapes[i]->ignored)
            memcpy(ignored, data->shapes[i]->ignored->data, output->size / element);
    }
    return true;
}

static TrialData *draw_shapes(const Space *space, uint64_t seed, Error *error) {
    TrialData *data = xcalloc(1, sizeof *data);
    data->space = space;
    bool ok = true;
    for (int i = 0; ok && i < space->op.shape_count; i++) {
        data->shapes[i] = trial_data_new(&space->shapes[i], seed + (uint64_t)i, error);
        ok = data->shapes[i] != NULL;
    }
    if (ok && join_outputs(data, error))
        return data;
    trial_data_free(data);
    return NULL;
}

TrialData *trial_data_new(const Space *space, uint64_t seed, Error *error) {
    if (space->shapes)
        return draw_shapes(space, seed, error);
    Sample sample;
    if (sample_draw(&space->op, seed, &sample, error))
        return trial_data_of_sample(space, &sample, error);
    sample_free(&sample);
    return NULL;
}

void trial_data_free(TrialData *data) {
    if (!data)
        return;
    sample_free(&data->sample);
    for (int i = 0; i < OPERAND_COUNT; i++)
        blob_release(data->tensors[i]);
    for (int i = 0; i < OP_MAX_SHAPES; i++)
        trial_data_free(data->shapes[i]);
    blob_release(data->ignored);
    free(data);
}

/* The first COUNT operands. */
static Bindings bind_operands(const TrialData *data, int count, Program *program) {
    Bindings bindings = {0};
    for (int i = 0; i < count; i++) {
        Blob *tensor = data->tensors[i];
        bool output = i == OPERAND_OUTPUT;
        if (tensor)
            bindings.tensors[i].buffer =
                program_add_buffer(program, operand_names[i], output ? BUFFER_OUTPUT : BUFFER_INPUT,
                                   tensor->size, output ? NULL : tensor);
    }
    return bindings;
}

static Tolerance find_tolerance(const Space *space) {
    Tolerance tolerance = space->generator->tolerance ? space->generator->tolerance(space)
                                                      : sample_tolerance(&space->op);
    for (int i = 0; i < space->op.shape_count; i++) {
        Tolerance own = find_tolerance(&space->shapes[i]);
        tolerance.absolute = fmax(tolerance.absolute, own.absolute);
        tolerance.relative = fmax(tolerance.relative, own.relative);
    }
    return tolerance;
}

/* Every shape starts from the same source and must end with the same, so that one compiled kernel
 * serves them all. Each has weights of its own, which none before it has left in a cache. */
static bool emit_shapes(const TrialData *data, const Config *config, int output, Build *build,
                        Error *error) {
    Text before = build->source, first = {0};
    int functions = build->functions;
    bool ok = true;
    for (int i = 0; ok && i < data->space->op.shape_count; i++) {
        const TrialData *shape = data->shapes[i];
        Bindings bindings = bind_operands(shape, OPERAND_OUTPUT, &build->program);
        bindings.tensors[OPERAND_OUTPUT] = (BufferRef){output, data->offsets[i]};
        build->source = (Text){0};
        build->functions = functions;
        if (before.length > 0)
            text_append(&build->source, before.data, before.length);
        ok = shape->space->generator->emit(shape->space, config, &shape->sample.constants,
                                           &bindings, build, error);
        if (i == 0) {
            first = build->source;
            continue;
        }
        ok = ok && (strcmp(text_string(&first), text_string(&build->source)) == 0 ||
                    fail_work(error, "the generic kernel's source depends on its shape"));
        text_free(&build->source);
    }
    build->source = first;
    text_free(&before);
    return ok;
}

static bool emit(const TrialData *data, const Config *config, Build *build, Candidate *candidate,
                 Error *error) {
    const Space *space = data->space;
    build->checked = checked_is_marked(space->hardware);
    build->untimed = space->hardware->target == TARGET_DMA; /* its commands' cycles count */
    build->program.threads = space->threads;
    Bindings bindings = bind_operands(data, OPERAND_COUNT, &build->program);
    Tolerance tolerance = find_tolerance(space);
    *candidate = (Candidate){
        .program = &build->program,
        .expectation = {.buffer = bindings.tensors[OPERAND_OUTPUT].buffer,
                        .dtype = space->op.dtype,
                        .expected = data->tensors[OPERAND_OUTPUT],
                        .ignored = data->ignored,
                        .absolute = tolerance.absolute,
                        .relative = tolerance.relative},
    };
    if (space->shapes)
        return emit_shapes(data, config, candidate->expectation.buffer, build, error);
    return space->generator->emit(space, config, &data->sample.constants, &bindings, build, error);
}

bool trial_build(const TrialData *data, const Config *config, Build *build, Candidate *candidate,
                 Error *error) {
    return emit(data, config, build, candidate, error) &&
           build_compile(build, &data->space->hardware->cpu, error);
}

static void hand_over_source(Build *from, Build *to) {
    to->source = from->source;
    to->functions = from->functions;
    from->source = (Text){0};
}

static bool build_as_one(const TrialData *data, TrialBuild *const *trials, int count) {
    Build shared = {.checked = checked_is_marked(data->space->hardware)};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        TrialBuild *trial = trials[i];
        hand_over_source(&shared, &trial->build);
        ok = emit(data, &trial->config, &trial->build, &trial->candidate, &trial->error);
        hand_over_source(&trial->build, &shared);
        shared.untimed = trial->build.untimed;
    }
    ok = ok && build_compile(&shared, &data->space->hardware->cpu, &(Error){0});
    for (int i = 0; i < count && shared.program.module_count > 0; i++)
        program_add_module(&trials[i]->build.program, shared.program.modules[0]);
    build_free(&shared);
    return ok;
}

void trial_build_together(const TrialData *data, TrialBuild *const *trials, int count) {
    bool together = count > 1 && build_as_one(data, trials, count);
    for (int i = 0; i < count; i++) {
        TrialBuild *trial = trials[i];
        if (!together)
            build_free(&trial->build);
        trial->built = together || trial_build(data, &trial->config, &trial->build,
                                               &trial->candidate, &trial->error);
    }
}

void trial_take_mean(const Op *op, Timing *timing) {
    int shapes = op->shape_count;
    if (shapes == 0)
        return;
    double *times[] = {&timing->time_us, &timing->min_us, &timing->median_us,
                       &timing->npu_us,  &timing->cpu_us, &timing->job_us};
    for (int i = 0; i < COUNT_OF(times); i++)
        *times[i] /= shapes;
    for (int i = 0; i < COUNTER_COUNT; i++)
        timing->counters.values[i] /= shapes;
    NpuCounts *npu = &timing->counts;
    size_t *counts[] = {&npu->macs,    &npu->read_bytes, &npu->written_bytes, &npu->tasks,
                        &npu->submits, &npu->syncs,      &npu->synced_bytes};
    for (int i = 0; i < COUNT_OF(counts); i++)
        *counts[i] /= (size_t)shapes;
}
