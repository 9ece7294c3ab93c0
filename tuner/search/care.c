#include "tuner/search/care.h"

#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "results/steadiness.h"

enum { MOST_CHANGES = 3 }; /* of one board that a run follows */

/* Pauses double from the first to the longest, until the patience for one batch is spent. */
static const double FIRST_PAUSE_S = 2, LONGEST_PAUSE_S = 30;
static const double HEAT_PATIENCE_S = 120, CLOCK_PATIENCE_S = 6;
/* All of a board's pauses take at most this share of a time limit. Without one, they take at most
 * this many times the rest of the run, beyond the patience for heat. */
static const double LIMIT_SHARE = 0.25, PAUSES_PER_WORK = 3;

static const double REACH = 1.3; /* a change of state may favour one kernel over another so much */
static const double LUCK = 1.1;  /* and an incumbent's first time may flatter it so much */
/* When only times show a change, other work may be the cause, so retakes get little time. */
static const double DRIFT_RETAKE_S = 3, DRIFT_RETAKE_SHARE = 0.05;

static const char *name_of(const Board *board) {
    return board->name ? board->name : "the device";
}

/* The host's state says nothing about an emulated time. */
static bool is_watched(const Batch *batch) {
    return !batch->task->deterministic && batch->board->device->source == SOURCE_MEASURED;
}

static void advise_once(const Conditions *conditions, TargetKind target) {
    static atomic_flag advised = ATOMIC_FLAG_INIT;
    char *advice = care_governor_advice(conditions, target);
    if (advice && !atomic_flag_test_and_set(&advised))
        log_note("%s", advice);
    free(advice);
}

/* Whether a timing was taken outside the board's usual state. NOW gets its conditions, or else
 * those of the last good timing. */
static bool find_trouble(const Tuning *tuning, const Batch *batch, const Timing *timings,
                         const Conditions **now, char reason[CARE_REASON_SIZE]) {
    const Care *care = &batch->board->care;
    for (int index = 0; index < batch->count; index++) {
        if (timings[index].outcome != OUTCOME_OK)
            continue;
        const Conditions *seen = *now = &timings[index].conditions;
        if (care->known &&
            care_clocks_differ(&care->usual, seen, tuning->options->hardware->target, reason))
            return true;
        if (care_is_hot(seen) && !care->runs_hot) {
            snprintf(reason, CARE_REASON_SIZE, "%s at %.0f C",
                     seen->throttled ? "throttled" : "past its trip point", seen->temperature_c);
            return true;
        }
    }
    return false;
}

static bool may_pause(const Tuning *tuning, const Batch *batch, double pause_s) {
    double waited_s = batch->board->care.waited_s, limit_s = tuning->options->time_limit_s;
    double most_s = limit_s > 0
                        ? LIMIT_SHARE * limit_s
                        : HEAT_PATIENCE_S + PAUSES_PER_WORK * (tuning_elapsed_s(tuning) - waited_s);
    return waited_s + pause_s <= most_s &&
           budget_fits(tuning, pause_s + budget_batch_s(tuning, batch) + budget_finals_s(tuning));
}

static bool set_aside(Tuning *tuning, const Batch *batch, const Timing *timings, const char *reason,
                      Error *error) {
    Batch spoilt = {batch->task, batch->phase, .board = batch->board, .superseded = true};
    Timing kept[BATCH_MAX];
    for (int index = 0; index < batch->count; index++) {
        if (timings[index].outcome != OUTCOME_OK)
            continue;
        kept[spoilt.count] = timings[index];
        snprintf(kept[spoilt.count].detail, sizeof kept[0].detail, "%s", reason);
        spoilt.trials[spoilt.count++] = batch->trials[index];
    }
    return record_batch(tuning, &spoilt, kept, error);
}

static bool pause_for(Tuning *tuning, Board *board, double seconds, const char *reason,
                      Error *error) {
    if (!board->care.announced || seconds >= LONGEST_PAUSE_S)
        log_note("%s: %s; waiting for it to recover, and timing again", name_of(board), reason);
    board->care.announced = true;
    board->care.waited_s += seconds;
    tuning->summary->waited_s += seconds;
    tuning_sleep(tuning, seconds);
    return tuning_may_go_on(tuning, error);
}

static void start_state(Tuning *tuning, Board *board, const char *reason) {
    board->care.unsteady = ++board->care.changes > MOST_CHANGES;
    if (board->care.unsteady) {
        log_warning("%s: %s. It keeps changing, so its times are not all of one state",
                    name_of(board), reason);
        return;
    }
    log_warning("%s: %s, and it has not recovered. Tuning goes on in the new state, and times the "
                "leaders again",
                name_of(board), reason);
    tuning->state++;
    for (TaskState *task = tuning->tasks; task < tuning->tasks + tuning->task_count; task++) {
        task->settled = false;
        for (int index = 0; index < task->history.trial_count; index++)
            task->history.trials[index].usual_us = 0;
    }
}

/* Heat that slows nothing starts no state. */
static void adopt(Tuning *tuning, Board *board, const Conditions *now, const char *reason) {
    Care *care = &board->care;
    char ignored[CARE_REASON_SIZE];
    if (care->known &&
        (now->throttled ||
         care_clocks_differ(&care->usual, now, tuning->options->hardware->target, ignored))) {
        start_state(tuning, board, reason);
        tuning->clocks_changed = true;
    } else {
        log_warning("%s: %s, and it has not cooled. Tuning goes on", name_of(board), reason);
    }
    care->runs_hot = care_is_hot(now);
}

bool care_take(Tuning *tuning, const Batch *batch, Take *take, Timing *timings, Error *error) {
    Care *care = &batch->board->care;
    const Conditions *now = NULL;
    double waited_s = 0;
    while (take(tuning, batch, timings, error)) {
        if (!is_watched(batch) || care->unsteady)
            return true;
        char reason[CARE_REASON_SIZE];
        now = NULL;
        bool troubled = find_trouble(tuning, batch, timings, &now, reason);
        if (!now)
            return true;
        advise_once(now, tuning->options->hardware->target);
        double pause_s = fmin(waited_s + FIRST_PAUSE_S, LONGEST_PAUSE_S);
        bool cooling = care_is_hot(now) && !care->runs_hot;
        if (troubled && waited_s + pause_s <= (cooling ? HEAT_PATIENCE_S : CLOCK_PATIENCE_S) &&
            may_pause(tuning, batch, pause_s)) {
            waited_s += pause_s;
            if (!set_aside(tuning, batch, timings, reason, error) ||
                !pause_for(tuning, batch->board, pause_s, reason, error))
                return false;
            continue;
        }
        if (troubled)
            adopt(tuning, batch->board, now, reason);
        if (troubled || !care->known)
            care->usual = *now;
        care->known = true;
        return true;
    }
    return false;
}

/* During a streak, new trials get the time that they would have had before it, so that the streak
 * goes on if one of them becomes the anchor. */
void care_watch_anchor(Tuning *tuning, const Batch *batch, const Timing *timings) {
    Board *board = batch->board;
    Care *care = &board->care;
    Trial *trials = batch->task->history.trials;
    const Trial *anchor = &trials[batch->trials[0]];
    if (!is_watched(batch) || care->unsteady)
        return;
    if (anchor->usual_us > 0 && anchor->usual_on == board && timings[0].outcome == OUTCOME_OK &&
        timings[0].time_us > 0) {
        double shift = care_follow_shift(care, log(timings[0].time_us / anchor->usual_us));
        char reason[CARE_REASON_SIZE];
        snprintf(reason, sizeof reason, "known kernels now take %.0f%% %s time",
                 100 * fabs(expm1(shift)), shift > 0 ? "more" : "less");
        if (shift != 0)
            start_state(tuning, board, reason);
    }
    double undo = care->streak ? exp(-care->streak_sum / care->streak) : 1;
    for (int index = 0; index < batch->count; index++) {
        Trial *trial = &trials[batch->trials[index]];
        if (timings[index].outcome != OUTCOME_OK)
            continue;
        if (trial->usual_us == 0 || trial->usual_on != board)
            trial->usual_us = undo * timings[index].time_us;
        else if (care->streak == 0 && trial->usual_us < timings[index].time_us &&
                 timings[index].time_us < LUCK * trial->usual_us)
            trial->usual_us = (trial->usual_us + timings[index].time_us) / 2;
        trial->usual_on = board;
    }
}

static bool may_retake(const Tuning *tuning) {
    return tuning->clocks_changed ||
           tuning->outdated_s < fmax(DRIFT_RETAKE_S, DRIFT_RETAKE_SHARE * tuning_elapsed_s(tuning));
}

/* The anchor is the best trial of this state, or else the best of all, which keeps its level. */
Batch care_plan_retakes(const Tuning *tuning, TaskState *task) {
    const History *history = &task->history;
    Batch batch = {task, PHASE_SEARCH, .retakes = true};
    if (tuning->state == 0 || task->deterministic || !may_retake(tuning))
        return batch;
    int *ranked = xcalloc((size_t)history->trial_count + 1, sizeof *ranked);
    int count = history_rank(history, ranked, history->trial_count), anchors = 0;
    for (int rank = 0; rank < count && anchors == 0; rank++)
        if (history->trials[ranked[rank]].board_state == tuning->state)
            batch.trials[anchors++] = ranked[rank];
    batch.count = anchors;
    for (int rank = 0; rank < count && batch.count < BATCH_MAX; rank++) {
        const Trial *trial = &history->trials[ranked[rank]];
        if (trial->board_state < tuning->state &&
            trial->levelled_us <= REACH * history->trials[ranked[0]].levelled_us)
            batch.trials[batch.count++] = ranked[rank];
    }
    free(ranked);
    if (batch.count == anchors)
        batch.count = 0;
    return batch;
}

static bool is_in_batch(const Batch *batch, const StoredTrial *stored) {
    const History *history = &batch->task->history;
    Config config;
    if (!record_config(&history->space, stored, &config))
        return false;
    for (int index = 0; index < batch->count; index++)
        if (config_equal(&history->trials[batch->trials[index]].point.config, &config))
            return true;
    return false;
}

bool care_supersede(Tuning *tuning, const Batch *retaken, Error *error) {
    Store *store = tuning->options->store;
    Arena arena = {0};
    StoredTrial *stored = NULL;
    int count = 0;
    bool ok = store_trials(store, retaken->task->id, &arena, &stored, &count, error);
    for (int index = 0; ok && index < count; index++)
        if (!stored[index].superseded && stored[index].timing.outcome == OUTCOME_OK &&
            steadiness_state(&stored[index]) < tuning->state &&
            is_in_batch(retaken, &stored[index]))
            ok = store_supersede_trial(store, stored[index].id, error);
    arena_free(&arena);
    return ok;
}

/* The board of this run that took STORED, or NULL. */
static Board *find_board(const Tuning *tuning, const StoredTrial *stored) {
    for (Board *board = tuning->boards; board < tuning->boards + tuning->board_count; board++)
        if (tuning->board_count == 1 ||
            (board->name && stored->device && strcmp(board->name, stored->device) == 0))
            return board;
    return NULL;
}

void care_load(Tuning *tuning, Trial *trial, const StoredTrial *stored) {
    int state = steadiness_state(stored);
    if (stored->timing.outcome != OUTCOME_OK)
        return;
    if (stored->phase == PHASE_SEARCH && state > trial->board_state) {
        trial->board_state = state;
        trial->time_us = stored->timing.time_us;
        trial->levelled_us = record_levelled_us(stored);
    }
    Board *board = find_board(tuning, stored);
    if (board && state >= tuning->state) {
        board->care.known = true;
        board->care.usual = (Conditions){
            .cpu_limit_mhz = named_value(stored->counters, "cpu_limit_mhz"),
            .npu_mhz = named_value(stored->counters, "npu_mhz"),
            .ddr_mhz = named_value(stored->counters, "ddr_mhz"),
        };
    }
    if (state > tuning->state)
        tuning->state = state;
}

int care_counters(const Tuning *tuning, const Batch *batch, const Timing *timing,
                  NamedValue *counters) {
    const Conditions *conditions = &timing->conditions;
    const NamedValue all[CARE_COUNTERS] = {
        {"cpu_limit_mhz", conditions->cpu_limit_mhz},
        {"npu_mhz", timing->npu_us > 0 || !is_watched(batch) ? 0 : conditions->npu_mhz},
        {STEADINESS_HOT, care_is_hot(conditions)},
        {STEADINESS_STATE, tuning->state},
        {STEADINESS_UNSTEADY, batch->board->care.unsteady},
    };
    int count = 0;
    for (int index = 0; index < CARE_COUNTERS; index++)
        if (all[index].value > 0)
            counters[count++] = all[index];
    return count;
}
