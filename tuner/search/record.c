/* Moves tasks and trials between the search and the store. */
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "hw/wire.h"
#include "tuner/search/care.h"
#include "tuner/search/hang.h"

static const char LEVELLED[] = "levelled_us";

static const char *config_text(const Space *space, const Config *config, Arena *arena) {
    cJSON *json = config_to_json(space, config);
    char *printed = cJSON_PrintUnformatted(json);
    const char *text = arena_strdup(arena, printed);
    cJSON_free(printed);
    cJSON_Delete(json);
    return text;
}

/* The store's default is what the table gives, as UNTRIED, for a task with no trial. */
static StoredTask describe_task(const TaskState *task, const Config *untried, Arena *arena) {
    const Space *space = &task->history.space;
    const CostModel *model = task->history.model;
    return (StoredTask){
        .key = task->key,
        .op = task->task->op,
        .names = task->task->names,
        .name_count = task->task->name_count,
        .count = task->task->count,
        .target = space->hardware->target,
        .threads = space->threads,
        .bound_us = task->bound_us,
        .peak_us = model->peak_us(space),
        .default_config = config_text(space, untried, arena),
        .default_predicted_us = point_rate(space, model, untried).predicted_us,
    };
}

static bool was_tried(const History *history) {
    return history->trial_count > 0 && history->trials[0].state != TRIAL_PENDING;
}

/* WANTED, or else the model's best point that is not ruled out as well. */
static Config safe_config(const TaskState *task, const Config *wanted) {
    Config config = *wanted;
    if (!hang_rules_out(task, &config))
        return config;
    Shortlist shortlist = enumerate_shortlist(&task->history.space, task->history.model, 2);
    for (int index = 0; index < shortlist.count && hang_rules_out(task, &config); index++)
        config = shortlist.points[index].config;
    shortlist_free(&shortlist);
    return config;
}

static bool record_tasks(Tuning *tuning, bool with_picks, Error *error) {
    Arena arena = {0};
    StoredTask *stored = arena_alloc(&arena, (size_t)tuning->task_count * sizeof *stored);
    for (int index = 0; index < tuning->task_count; index++) {
        const TaskState *task = &tuning->tasks[index];
        bool picked = with_picks && task->has_pick && !was_tried(&task->history);
        Config untried = safe_config(task, picked ? &task->pick : &task->default_config);
        stored[index] = describe_task(task, &untried, &arena);
    }
    bool ok = store_set_workload(tuning->options->store, stored, tuning->task_count, error);
    for (int index = 0; index < tuning->task_count; index++)
        tuning->tasks[index].id = stored[index].id;
    arena_free(&arena);
    return ok;
}

bool record_workload(Tuning *tuning, Error *error) {
    return record_tasks(tuning, false, error);
}

bool record_picks(Tuning *tuning, Error *error) {
    return record_tasks(tuning, true, error);
}

double record_levelled_us(const StoredTrial *stored) {
    for (int index = 0; index < stored->counters.count; index++)
        if (strcmp(stored->counters.items[index].name, LEVELLED) == 0)
            return stored->counters.items[index].value;
    return stored->timing.time_us;
}

bool record_config(const Space *space, const StoredTrial *stored, Config *config) {
    cJSON *json = cJSON_Parse(stored->config);
    Error ignored;
    bool usable = stored->finished && json && config_from_json(space, json, config, &ignored);
    cJSON_Delete(json);
    return usable;
}

static void load_trial(Tuning *tuning, TaskState *task, const StoredTrial *stored) {
    History *history = &task->history;
    Config config;
    if (!record_config(&history->space, stored, &config))
        return;
    int index = history_find(history, &config);
    if (index < 0) {
        index = history_add(history, &config);
        history->trials[index].state = TRIAL_GOOD;
        history->trials[index].time_us = stored->timing.time_us;
        history->trials[index].levelled_us = record_levelled_us(stored);
    }
    if (stored->timing.outcome != OUTCOME_OK)
        history->trials[index].state = TRIAL_FAILED;
    care_load(tuning, &history->trials[index], stored);
    task->settled = stored->phase == PHASE_FINAL;
}

bool record_load(Tuning *tuning, TaskState *task, Error *error) {
    Arena arena = {0};
    StoredTrial *stored = NULL;
    int count = 0;
    bool left_out = false; /* a candidate that was barred may have missed the finals */
    bool ok = store_trials(tuning->options->store, task->id, &arena, &stored, &count, error);
    for (int index = 0; ok && index < count; index++) {
        bool was_mark = !stored[index].finished, was_superseded = stored[index].superseded;
        ok = hang_settle(tuning, task, &stored[index], error);
        if (!stored[index].superseded)
            load_trial(tuning, task, &stored[index]);
        left_out |= was_mark || stored[index].superseded != was_superseded;
    }
    task->settled &= !left_out;
    arena_free(&arena);
    return ok && (!hang_rules_out(task, &task->default_config) || record_picks(tuning, error));
}

bool record_funnel(Tuning *tuning, const TaskState *task, Error *error) {
    const Funnel *funnel = &task->history.shortlist.funnel;
    const Generator *generator = task->history.space.generator;
    NamedValue reasons[FUNNEL_MAX_REASONS + 2] = {
        {"lower bound out of reach", (double)funnel->bounded},
        {"outranked by the model", (double)funnel->outranked},
    };
    int count = 2;
    for (int reason = 1; reason < min_int(generator->reason_count, FUNNEL_MAX_REASONS); reason++)
        if (funnel->illegal[reason] > 0)
            reasons[count++] =
                (NamedValue){generator->reasons[reason], (double)funnel->illegal[reason]};
    return store_set_funnel(tuning->options->store, task->id, funnel->enumerated,
                            funnel->enumerated - funnel->kept, (NamedValues){reasons, count},
                            error);
}

enum { MAX_COUNTERS = 16 + CARE_COUNTERS + COUNTER_COUNT + 2 * MODEL_MAX_COUNTS };

/* What the device told of an NPU program's run. The emulator only predicts CPU steps. */
static int npu_counters(const Timing *timing, Source source, NamedValue *counters) {
    const NpuCounts *counts = &timing->counts;
    bool emulated = source == SOURCE_EMULATED;
    double if_counted = emulated ? 1 : NAN;
    const NamedValue all[] = {
        {"npu_us", timing->npu_us},
        {emulated ? "predicted_cpu_us" : "cpu_us", timing->cpu_us},
        {"job_us", timing->job_us > 0 ? timing->job_us : NAN},
        {"npu_load_pct", emulated ? NAN : timing->conditions.npu_load_pct},
        {"npu_mhz", timing->conditions.npu_mhz > 0 ? timing->conditions.npu_mhz : NAN},
        {"npu_temperature_c", emulated ? NAN : timing->conditions.npu_temperature_c},
        {"macs", if_counted * (double)counts->macs},
        {"read_bytes", if_counted * (double)counts->read_bytes},
        {"written_bytes", if_counted * (double)counts->written_bytes},
        {"tasks", if_counted * (double)counts->tasks},
        {"submits", if_counted * (double)counts->submits},
        {"syncs", if_counted * (double)counts->syncs},
        {"synced_bytes", if_counted * (double)counts->synced_bytes},
    };
    int count = 0;
    for (int index = 0; index < COUNT_OF(all); index++)
        if (!isnan(all[index].value))
            counters[count++] = all[index];
    return count;
}

static int dma_counters(const DmaCounts *counts, NamedValue *counters) {
    int count = 0;
    for (const Field *field = dma_count_fields; field->name; field++)
        counters[count++] = (NamedValue){
            field->name, (double)*(const size_t *)((const char *)counts + field->offset)};
    return count;
}

static int perf_counters(const Counters *counted, NamedValue *counters) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (counted->denied && !atomic_flag_test_and_set(&warned))
        log_warning("some counters are not permitted; to have them, run `sudo sysctl "
                    "kernel.perf_event_paranoid=0` on the device");
    int count = 0;
    for (int index = 0; index < COUNTER_COUNT; index++)
        if (counted->present[index])
            counters[count++] = (NamedValue){counter_name(index), counted->values[index]};
    return count;
}

/* A model's counts that a board's memory controller sees under another name. */
static const struct {
    const char *count;
    Counter counter;
    double bytes;
} ddr_counts[] = {
    {"read_bytes", COUNTER_DDR_READ_BYTES, 1},
    {"written_bytes", COUNTER_DDR_WRITTEN_BYTES, 1},
    {"cache_misses", COUNTER_DDR_READ_BYTES, CACHE_LINE},
};

static int ddr_predictions(const CostModel *model, const Prediction *prediction,
                           const Counters *counted, NamedValue *counters, Arena *arena) {
    int count = 0;
    for (int at = 0; at < model->count_count; at++)
        for (int row = 0; row < COUNT_OF(ddr_counts); row++)
            if (counted->present[ddr_counts[row].counter] &&
                strcmp(model->counts[at], ddr_counts[row].count) == 0)
                counters[count++] = (NamedValue){
                    arena_printf(arena, "model_%s", counter_name(ddr_counts[row].counter)),
                    ddr_counts[row].bytes * prediction->counts[at]};
    return count;
}

static NamedValues describe_counters(const Tuning *tuning, const Batch *batch, int index,
                                     const Timing *timing, Arena *arena) {
    const History *history = &batch->task->history;
    const Trial *trial = &history->trials[batch->trials[index]];
    const Device *device = batch->board ? batch->board->device : NULL;
    NamedValue *counters = arena_alloc(arena, MAX_COUNTERS * sizeof *counters);
    int count = 0;
    bool timed = device && (trial->state == TRIAL_GOOD || batch->superseded);
    if (timed && batch->phase == PHASE_SEARCH && !batch->superseded)
        counters[count++] = (NamedValue){LEVELLED, trial->levelled_us};
    if (timed)
        count += perf_counters(&timing->counters, counters + count);
    if (timed)
        count += care_counters(tuning, batch, timing, counters + count);
    if (timed && timing->conditions.ddr_mhz > 0)
        counters[count++] = (NamedValue){"ddr_mhz", timing->conditions.ddr_mhz};
    if (timed && timing->dma.cycles > 0)
        count += dma_counters(&timing->dma, counters + count);
    else if (timed && timing->npu_us > 0)
        count += npu_counters(timing, device->source, counters + count);
    Prediction prediction = {0};
    history->model->predict(&history->space, &trial->point.config, &prediction);
    for (int at = 0; at < history->model->count_count; at++)
        counters[count++] = (NamedValue){
            arena_printf(arena, "model_%s", history->model->counts[at]), prediction.counts[at]};
    if (timed)
        count += ddr_predictions(history->model, &prediction, &timing->counters, counters + count,
                                 arena);
    return (NamedValues){counters, count};
}

static StoredTrial describe_trial(const TaskState *task, const Config *config, Arena *arena) {
    const CostModel *model = task->history.model;
    Prediction prediction = {0};
    model->predict(&task->history.space, config, &prediction);
    NamedValue *terms = arena_alloc(arena, MODEL_MAX_TERMS * sizeof *terms);
    for (int term = 0; term < model->term_count; term++)
        terms[term] = (NamedValue){model->terms[term], prediction.terms_us[term]};
    return (StoredTrial){
        .task = task->id,
        .config = config_text(&task->history.space, config, arena),
        .is_default = config_equal(config, &task->default_config),
        .predicted_us = prediction.time_us,
        .terms = {terms, model->term_count},
        .finished = true,
    };
}

bool record_marks(Tuning *tuning, const Batch *batch, const int *trials, int count,
                  StoredTrial *marks, Arena *arena, Error *error) {
    Store *store = tuning->options->store;
    const TaskState *task = batch->task;
    const Device *device = batch->board->device;
    for (int index = 0; index < count; index++) {
        StoredTrial *mark = &marks[index];
        *mark = describe_trial(task, &task->history.trials[trials[index]].point.config, arena);
        mark->finished = false;
        mark->device = batch->board->name;
        snprintf(mark->timing.detail, sizeof mark->timing.detail, "%s", device->platform.boot);
    }
    bool shares_fate = device->local && !task->deterministic;
    return store_add_trials(store, marks, count, error) &&
           (!shares_fate || store_flush(store, error));
}

bool record_batch(Tuning *tuning, const Batch *batch, const Timing *timings, Error *error) {
    Store *store = tuning->options->store;
    int round = 0;
    if (batch->phase == PHASE_FINAL && !store_next_round(store, batch->task->id, &round, error))
        return false;
    Arena arena = {0};
    StoredTrial stored[BATCH_MAX];
    for (int index = 0; index < batch->count; index++) {
        const Trial *trial = &batch->task->history.trials[batch->trials[index]];
        stored[index] = describe_trial(batch->task, &trial->point.config, &arena);
        stored[index].phase = batch->phase;
        stored[index].round = round;
        stored[index].superseded = batch->superseded;
        stored[index].device = batch->board ? batch->board->name : NULL;
        stored[index].timing = timings[index];
        stored[index].counters = describe_counters(tuning, batch, index, &timings[index], &arena);
    }
    bool ok = store_add_trials(store, stored, batch->count, error);
    arena_free(&arena);
    return ok;
}
