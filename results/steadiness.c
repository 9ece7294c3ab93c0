#include "results/steadiness.h"

#include <math.h>
#include <stdio.h>

#include "base/numbers.h"

int steadiness_state(const StoredTrial *trial) {
    double state = named_value(trial->counters, STEADINESS_STATE);
    return state > 0 ? (int)fmin(state, 1e6) : 0;
}

typedef struct {
    Steadiness *steadiness;
    int64_t cause_id;
} Survey;

/* Returns the state of the task's times in the table: that of its finals if nothing followed them,
 * and otherwise that of its oldest timing, to which the rest are levelled. -1 stands for an
 * unsteady board, and INT32_MAX for no timing. */
static int survey_task(Survey *survey, const StoredTrial *trials, int count) {
    Steadiness *steadiness = survey->steadiness;
    int oldest = INT32_MAX, last = INT32_MAX, good = 0;
    bool decided = false;
    for (const StoredTrial *trial = trials; trial < trials + count; trial++) {
        if (!trial->finished || trial->timing.outcome != OUTCOME_OK)
            continue;
        steadiness->superseded += trial->superseded;
        if (trial->superseded && *trial->timing.detail) {
            if (trial->id > survey->cause_id)
                snprintf(steadiness->cause, sizeof steadiness->cause, "%.150s",
                         trial->timing.detail);
            survey->cause_id = max_int(survey->cause_id, trial->id);
            continue;
        }
        int state =
            named_value(trial->counters, STEADINESS_UNSTEADY) > 0 ? -1 : steadiness_state(trial);
        oldest = (int)min_int(oldest, state);
        if (trial->superseded)
            continue;
        steadiness->changes = (int)max_int(steadiness->changes, steadiness_state(trial));
        steadiness->hot += named_value(trial->counters, STEADINESS_HOT) > 0;
        last = state;
        decided = ++good == 1 || trial->phase == PHASE_FINAL;
    }
    return decided ? last : oldest;
}

bool steadiness_from_store(Store *store, Steadiness *steadiness, Error *error) {
    *steadiness = (Steadiness){0};
    Survey survey = {steadiness};
    Arena arena = {0};
    StoredTask *tasks;
    int task_count = 0;
    bool ok = store_tasks(store, &arena, &tasks, &task_count, error);
    int *states = arena_alloc(&arena, (size_t)task_count * sizeof *states);
    for (int index = 0; ok && index < task_count; index++) {
        Arena scratch = {0};
        StoredTrial *trials;
        int count;
        ok = store_trials(store, tasks[index].id, &scratch, &trials, &count, error);
        if (ok)
            states[index] = survey_task(&survey, trials, count);
        arena_free(&scratch);
    }
    for (int index = 0; ok && index < task_count; index++)
        steadiness->mixed_tasks += states[index] < steadiness->changes;
    arena_free(&arena);
    return ok;
}

static const char *plural(int count) {
    return count == 1 ? "" : "s";
}

void steadiness_describe(const Steadiness *steadiness, Text *text) {
    size_t start = text->length;
    if (steadiness->changes)
        text_printf(text, "The device's speed made %d lasting change%s. ", steadiness->changes,
                    plural(steadiness->changes));
    if (steadiness->superseded)
        text_printf(text, "Timings set aside for throttling or drift: %d%s%s. ",
                    steadiness->superseded, *steadiness->cause ? "; the latest cause: " : "",
                    steadiness->cause);
    if (steadiness->hot)
        text_printf(text, "Timings kept although the device was hot: %d. ", steadiness->hot);
    if (steadiness->mixed_tasks)
        text_printf(text, "The times are not all of one state: those of %d task%s may differ.",
                    steadiness->mixed_tasks, plural(steadiness->mixed_tasks));
    else if (text->length > start)
        text_printf(text, "The table's times are all of one state.");
}

cJSON *steadiness_to_json(const Steadiness *steadiness) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "superseded", steadiness->superseded);
    cJSON_AddNumberToObject(json, "changes", steadiness->changes);
    cJSON_AddNumberToObject(json, "hot", steadiness->hot);
    cJSON_AddNumberToObject(json, "mixed_tasks", steadiness->mixed_tasks);
    cJSON_AddStringToObject(json, "cause", steadiness->cause);
    return json;
}
