#include "tests/tuner/search/mock_tuning.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>

#include "tests/support/support.h"

static bool open_space(Space *space, Error *error) {
    if (!space->op.const_b)
        return fail_input(error, "the second operand is not constant");
    Knob *a = space_add_knob(space, "a", NULL), *b = space_add_knob(space, "b", NULL);
    for (int value = 0; value < MOCK_VALUES; value++) {
        knob_add(a, value);
        knob_add(b, value);
    }
    return true;
}

static int check(const Space *space, const Config *config, int fixed) {
    (void)space;
    return fixed == 2 && config->values[0] == 7 && config->values[1] == 7;
}

static Config default_config(const Space *space) {
    (void)space;
    return (Config){0};
}

/* The program's last buffer tells the device which point it is. */
static bool emit(const Space *space, const Config *config, const OpConstants *constants,
                 const Bindings *bindings, Build *build, Error *error) {
    (void)space, (void)constants, (void)bindings;
    Blob *blob = blob_copy(config, sizeof *config, error);
    if (!blob)
        return false;
    program_add_buffer(&build->program, "config", BUFFER_CONSTANT, blob->size, blob);
    blob_release(blob);
    return true;
}

static void predict(const Space *space, const Config *config, Prediction *prediction) {
    (void)space;
    prediction->time_us = prediction->terms_us[0] = 120 - config->values[0] - config->values[1];
}

static double bound_us(const Space *space, const Config *config, int fixed) {
    (void)space, (void)config, (void)fixed;
    return 10;
}

static double peak_us(const Space *space) {
    (void)space;
    return 5;
}

static Timing time_point(Mock *mock, const Config *config, int runs) {
    int a = config->values[0], b = config->values[1];
    double deviation = 0; /* twelve uniform draws sum to a deviation of 1 */
    for (int draw = 0; draw < 12; draw++)
        deviation += random_unit(&mock->random) - 0.5;
    double time_us = mock->time_us[a][b] * (1 + mock->noise * deviation / sqrt(runs));
    mock->now += 0.01 * runs;
    return (Timing){.outcome = mock->outcomes[a][b], .time_us = time_us, .runs = runs};
}

static bool time_candidates(Device *device, const Candidate *candidates, int count,
                            const TimingOptions *options, Timing *timings, Error *error) {
    (void)error;
    Mock *mock = (Mock *)device;
    double drift = mock->slow_after && mock->timings >= mock->slow_after ? 1.3 : 1;
    for (int index = 0; index < count; index++) {
        const Program *program = candidates[index].program;
        const Blob *config = program->buffers[program->buffer_count - 1].content;
        timings[index] = time_point(mock, config->data, options->min_runs);
        timings[index].time_us *= drift;
        timings[index].min_us = timings[index].time_us;
        if (++mock->timings == mock->kill_after)
            raise(SIGKILL);
    }
    mock->last_options = *options;
    return true;
}

static double read_clock(void *context) {
    return ((Mock *)context)->now;
}

static bool interrupted(void *context) {
    const Mock *mock = context;
    return mock->stop_after && mock->timings >= mock->stop_after;
}

static void refused(void *context, const Task *task, const char *reason) {
    Mock *mock = context;
    snprintf(mock->refusal, sizeof mock->refusal, "%s: %s", task->names[0], reason);
}

void mock_init(Mock *mock) {
    static const char *const reasons[] = {"legal", "both too large"}, *const terms[] = {"work"};
    static const CostModel model = {.terms = terms,
                                    .term_count = 1,
                                    .predict = predict,
                                    .bound_us = bound_us,
                                    .peak_us = peak_us};
    static int folders;
    char name[32];
    snprintf(name, sizeof name, "tuned%d", folders++);
    *mock = (Mock){
        .device = {.source = SOURCE_MEASURED, .time = time_candidates},
        .generator = {"plain", reasons, 2, open_space, check, default_config, emit},
        .target = {&mock->generator, &model},
        .options = {&mock->target, &mock->device.hardware, &mock->device,
                    .strategy = &model_strategy, .threads = 1, .clock = read_clock,
                    .interrupted = interrupted, .refused = refused, .context = mock},
        .folder = scratch_path(name),
    };
    assert_ok(hardware_load("rk3588-a76", &mock->device.hardware, &mock->error), mock->error);
    for (int a = 0; a < MOCK_VALUES; a++)
        for (int b = 0; b < MOCK_VALUES; b++)
            mock->time_us[a][b] = 100;
}

void mock_init_npu(Mock *mock) {
    mock_init(mock);
    mock->device.hardware = hardware_rk3588(RKNPU_DRIVER_RKNPU);
    mock->options.strategy = &grid_strategy;
    mock->options.trials = 9;
    mock->time_us[0][1] = 80;
    mock->time_us[0][7] = 60;
    mock_add_layer(mock, "layer", 13, 1);
}

void mock_free(Mock *mock) {
    workload_free(&mock->workload);
    table_free(&mock->table);
}

int mock_tear_down(void **state) {
    mock_free(*state);
    free(*state);
    return 0;
}

void mock_add_layer(Mock *mock, const char *name, int m, int count) {
    Op op = op_matmul(DTYPE_FP32, m, 17, 19);
    workload_add(&mock->workload, &op, name, count);
}

bool mock_tune(Mock *mock) {
    Error error;
    TuneOptions *options = &mock->options;
    Source source = options->device ? options->device->source : SOURCE_PREDICTED;
    options->store = store_open(mock->folder, options->hardware, source, &error);
    assert_ok(options->store, error);
    assert_ok(store_begin_run(options->store, "mock", "mock", options->seed, &error), error);
    bool ok = tune_workload(&mock->workload, options, &mock->summary, &mock->error);
    table_free(&mock->table);
    assert_ok(table_from_store(options->store, &mock->table, &error), error);
    store_close(options->store);
    return ok;
}

void assert_tunes(Mock *mock) {
    assert_ok(mock_tune(mock), mock->error);
}

int mock_winner(const Mock *mock, int entry) {
    cJSON *json = cJSON_Parse(mock->table.entries[entry].config);
    double digits = 10 * cJSON_GetNumberValue(cJSON_GetObjectItem(json, "a")) +
                    cJSON_GetNumberValue(cJSON_GetObjectItem(json, "b"));
    cJSON_Delete(json);
    return (int)digits;
}

int mock_count_trials(const Mock *mock, Phase phase, Outcome outcome) {
    Error error;
    Arena arena = {0};
    StoredTask *tasks;
    StoredTrial *trials;
    int count, matches = 0;
    Store *store = store_open_existing(mock->folder, &error);
    assert_ok(store && store_tasks(store, &arena, &tasks, &count, &error) &&
                  store_trials(store, tasks[0].id, &arena, &trials, &count, &error),
              error);
    for (int index = 0; index < count; index++)
        matches += trials[index].phase == phase && trials[index].timing.outcome == outcome;
    store_close(store);
    arena_free(&arena);
    return matches;
}

bool mock_emit_matmul(const Space *space, const OpConstants *constants, const Bindings *bindings,
                      const char *start, int columns, Build *build, Error *error) {
    const Op *op = &space->op;
    const void *values[] = {constants->weights, constants->bias};
    size_t counts[] = {(size_t)op_weight_elements(op), (size_t)op->out_c};
    BufferRef arguments[4] = {bindings->tensors[OPERAND_INPUT], bindings->tensors[OPERAND_OUTPUT]};
    for (int index = 0; index < 2; index++) {
        Blob *blob = blob_copy(values[index], counts[index] * sizeof(float), error);
        if (!blob)
            return false;
        arguments[2 + index].buffer =
            program_add_buffer(&build->program, "constant", BUFFER_CONSTANT, blob->size, blob);
        blob_release(blob);
    }
    char symbol[32];
    snprintf(symbol, sizeof symbol, "matmul%d", build->functions++);
    text_printf(&build->source,
                "void %s(float *const *t) {\n"
                "  %s\n"
                "  for (int m = 0; m < 13; m++) for (int n = 0; n < %d; n++) {\n"
                "    float sum = t[3][n];\n"
                "    for (int k = 0; k < 17; k++) sum += t[0][m * 17 + k] * t[2][n * 17 + k];\n"
                "    t[1][m * 19 + n] = sum;\n"
                "  }\n}\n",
                symbol, start, columns);
    program_add_call(&build->program, symbol, &(CpuCall){0, symbol, arguments, 4, .parts = 1});
    return true;
}
