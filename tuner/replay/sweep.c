#include "tuner/replay/sweep.h"

#include <stdlib.h>
#include <string.h>

#include "tuner/search/tuning.h"

int sweep_find(const SweepTask *task, const Config *config) {
    for (int index = 0; index < task->count; index++)
        if (config_equal(&task->points[index].point.config, config))
            return index;
    return -1;
}

double sweep_regret(const SweepTask *task, int point) {
    return task->points[point].time_us / task->points[task->best].time_us - 1;
}

double sweep_pick_regret(const SweepTask *task) {
    double sum = 0;
    int ties = 0;
    while (ties < task->count &&
           task->points[ties].point.predicted_us == task->points[0].point.predicted_us)
        sum += sweep_regret(task, ties++);
    return sum / ties;
}

/* As in a resumed search, a point keeps its first time, and any failure counts. */
static void add_trial(SweepTask *task, const CostModel *model, const StoredTrial *stored) {
    Config config;
    if (!record_config(&task->space, stored, &config))
        return;
    int index = sweep_find(task, &config);
    if (index < 0) {
        index = task->count++;
        task->points[index] = (Recorded){point_rate(&task->space, model, &config),
                                         record_levelled_us(stored), stored->timing.spread};
    }
    if (stored->timing.outcome != OUTCOME_OK || !(task->points[index].time_us > 0))
        task->points[index].time_us = INFINITY;
}

static int compare_recorded(const void *left, const void *right) {
    return point_compare(&((const Recorded *)left)->point, &((const Recorded *)right)->point);
}

static bool rank_points(SweepTask *task, Error *error) {
    qsort(task->points, (size_t)task->count, sizeof *task->points, compare_recorded);
    for (int index = 0; index < task->count; index++)
        if (task->points[index].time_us < task->points[task->best].time_us)
            task->best = index;
    if (task->count == 0 || isinf(task->points[task->best].time_us))
        return fail_input(error, "no good trial is recorded");
    Config standard = task->space.generator->default_config(&task->space);
    task->standard = sweep_find(task, &standard);
    return task->standard >= 0 ||
           fail_input(error, "its default is not recorded; tune into this folder again");
}

static bool load_points(Store *store, int64_t id, Sweep *sweep, SweepTask *task, Error *error) {
    StoredTrial *trials = NULL;
    int count = 0;
    if (!store_trials(store, id, &sweep->arena, &trials, &count, error))
        return false;
    task->points = arena_alloc(&sweep->arena, (size_t)(count + 1) * sizeof *task->points);
    for (int index = 0; index < count; index++)
        if (!trials[index].superseded)
            add_trial(task, sweep->target->model, &trials[index]);
    return rank_points(task, error);
}

bool sweep_load(Store *store, const Target *target, const Hardware *hardware, Sweep *sweep,
                Error *error) {
    *sweep = (Sweep){.target = target, .source = store_source(store)};
    StoredTask *tasks = NULL;
    int count = 0;
    if (!store_tasks(store, &sweep->arena, &tasks, &count, error))
        return false;
    if (count == 0 || sweep->source == SOURCE_PREDICTED)
        return fail_input(error, "nothing was timed; record a sweep with 'tune --strategy random'");
    sweep->tasks = arena_alloc(&sweep->arena, (size_t)count * sizeof *sweep->tasks);
    const size_t *bytes = stored_network_bytes(store, tasks, count, &sweep->arena, error);
    if (!bytes)
        return false;
    note_generic_tasks(tasks, count);
    for (const StoredTask *stored = tasks; stored < tasks + count; stored++) {
        if (stored->op.varying)
            continue;
        SweepTask *task = &sweep->tasks[sweep->task_count];
        *task = (SweepTask){
            {stored->op, stored->count, (const char **)stored->names, stored->name_count},
            stored->key};
        if (!space_open(&task->space, target->generator, hardware, &stored->op, stored->threads,
                        error))
            return fail_within(error, "%s", stored->key);
        sweep->task_count++;
        task->space.network_bytes = bytes[stored - tasks];
        if (!load_points(store, stored->id, sweep, task, error))
            return fail_within(error, "%s", stored->key);
    }
    return sweep->task_count > 0 || fail_input(error, "it has only generic tasks");
}

void sweep_free(Sweep *sweep) {
    for (int index = 0; index < sweep->task_count; index++)
        space_close(&sweep->tasks[index].space);
    arena_free(&sweep->arena);
}
