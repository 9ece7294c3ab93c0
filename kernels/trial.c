#include "kernels/trial.h"

#include <stdlib.h>

#include "base/memory.h"
#include "kernels/checked.h"
#include "kernels/reference.h"

struct TrialData {
    const Space *space;
    Sample sample;
    Blob *tensors[OPERAND_COUNT]; /* in the target's layout; the output is the expected one */
    Blob *ignored;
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

TrialData *trial_data_new(const Space *space, uint64_t seed, Error *error) {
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
    blob_release(data->ignored);
    free(data);
}

static Bindings bind_operands(const TrialData *data, Program *program) {
    Bindings bindings = {0};
    for (int i = 0; i < OPERAND_COUNT; i++) {
        Blob *tensor = data->tensors[i];
        bool output = i == OPERAND_OUTPUT;
        if (tensor)
            bindings.tensors[i].buffer =
                program_add_buffer(program, operand_names[i], output ? BUFFER_OUTPUT : BUFFER_INPUT,
                                   tensor->size, output ? NULL : tensor);
    }
    return bindings;
}

static bool emit(const TrialData *data, const Config *config, Build *build, Candidate *candidate,
                 Error *error) {
    const Space *space = data->space;
    build->checked = checked_is_marked(space->hardware);
    build->program.threads = space->threads;
    Bindings bindings = bind_operands(data, &build->program);
    Tolerance tolerance = space->generator->tolerance ? space->generator->tolerance(space)
                                                      : sample_tolerance(&space->op);
    *candidate = (Candidate){
        .program = &build->program,
        .expectation = {.buffer = bindings.tensors[OPERAND_OUTPUT].buffer,
                        .dtype = space->op.dtype,
                        .expected = data->tensors[OPERAND_OUTPUT],
                        .ignored = data->ignored,
                        .absolute = tolerance.absolute,
                        .relative = tolerance.relative},
    };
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
