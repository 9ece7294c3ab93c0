#include "tuner/search/hang.h"

#include <stdio.h>
#include <string.h>

#include "base/log.h"

static bool is_guarded(const TaskState *task) {
    return task->history.space.hardware->target == TARGET_RKNPU;
}

/* Whether a board that answers now has been up since MARK was made. */
static bool has_survived(const Tuning *tuning, const StoredTrial *mark) {
    const char *boot = mark->timing.detail;
    for (const Board *board = tuning->boards; board < tuning->boards + tuning->board_count; board++)
        if (*boot && !board->lost && !board->hung && board->device &&
            strcmp(board->device->platform.boot, boot) == 0)
            return true;
    return false;
}

/* Whether MARK is that of a call that another worker is still waiting for. */
static bool is_under_way(const Tuning *tuning, const StoredTrial *mark) {
    for (const Board *board = tuning->boards; board < tuning->boards + tuning->board_count; board++)
        if (board->first_mark <= mark->id && mark->id <= board->last_mark)
            return true;
    return false;
}

static bool convict(Store *store, const TaskState *task, StoredTrial *mark, const char *cause,
                    Error *error) {
    mark->finished = true;
    mark->timing = (Timing){.outcome = OUTCOME_HUNG, .conditions = CONDITIONS_UNKNOWN};
    snprintf(mark->timing.detail, sizeof mark->timing.detail, "%s", cause);
    log_warning("%s: %s is barred: %s; --retry-hung lifts that", task->task->names[0], mark->config,
                cause);
    return store_finish_trial(store, mark, error);
}

/* The agent named the culprit. A wedged core can outlast its reset, so the board gets no more. */
static bool stop_after_hang(Tuning *tuning, const Batch *batch, StoredTrial *mark,
                            const Timing *timing, Error *error) {
    batch->board->hung = true;
    return convict(tuning->options->store, batch->task, mark, timing->detail, error) &&
           fail_work(error,
                     "%s: a candidate hung the NPU. The table holds the best so far. Reboot the "
                     "board; the same command then resumes and skips that candidate",
                     batch->task->task->names[0]);
}

static void bar(Tuning *tuning, TaskState *task, int trial, bool for_good) {
    Trial *barred = &task->history.trials[trial];
    tuning->summary->measured += for_good && barred->state == TRIAL_PENDING;
    tuning->summary->failed += for_good;
    barred->state = TRIAL_FAILED;
    task->has_marks |= !for_good;
}

/* The board never said which of the COUNT candidates, if any, was at fault. */
static bool bar_all(Tuning *tuning, const Batch *batch, const int *trials, StoredTrial *marks,
                    int count, Error *error) {
    TaskState *task = batch->task;
    bool stalled = batch->board->device->stalled, ok = true;
    for (int index = 0; index < count; index++) {
        bar(tuning, task, trials[index], stalled);
        if (stalled)
            ok = ok && convict(tuning->options->store, task, &marks[index],
                               "the board fell silent while it was on the NPU", error);
        else
            log_warning("%s: %s was on the NPU when the link closed; it is barred until the board "
                        "answers without having restarted, or --retry-hung is given",
                        task->task->names[0], marks[index].config);
    }
    return ok;
}

/* The board answered. Only the mark of a candidate that hung it stays, as its trial. */
static bool clear_marks(Tuning *tuning, const Batch *batch, const int *trials, StoredTrial *marks,
                        int count, const Timing *results, Error *error) {
    bool ok = true;
    for (int index = 0; index < count; index++) {
        if (results[index].outcome == OUTCOME_HUNG) {
            bar(tuning, batch->task, trials[index], true);
            ok = stop_after_hang(tuning, batch, &marks[index], &results[index], error);
        } else if (!store_forget_trial(tuning->options->store, marks[index].id, error)) {
            ok = false;
        }
    }
    return ok;
}

static bool time_under_marks(Tuning *tuning, const Batch *batch, const int *trials,
                             const Candidate *candidates, int count, const TimingOptions *options,
                             Timing *results, Error *error) {
    Arena arena = {0};
    StoredTrial marks[BATCH_MAX];
    Error later;
    bool ok = record_marks(tuning, batch, trials, count, marks, &arena, error);
    if (ok) {
        batch->board->first_mark = marks[0].id;
        batch->board->last_mark = marks[count - 1].id;
    }
    if (ok && !board_time(tuning, batch->board, candidates, count, options, results, error)) {
        if (!bar_all(tuning, batch, trials, marks, count, &later))
            log_warning("%s", later.message);
        ok = false;
    }
    batch->board->first_mark = batch->board->last_mark = 0;
    ok = ok && clear_marks(tuning, batch, trials, marks, count, results, error);
    arena_free(&arena);
    return ok;
}

static bool any_in_flight(const History *history, const int *trials, int count) {
    for (int index = 0; index < count; index++)
        if (history->trials[trials[index]].in_flight)
            return true;
    return false;
}

static void set_in_flight(History *history, const int *trials, int count, bool in_flight) {
    for (int index = 0; index < count; index++)
        history->trials[trials[index]].in_flight = in_flight;
}

/* Batches of one task share their anchor. A candidate is on one NPU at a time, so that one that
 * hangs a board reaches no other; and one that was barred meanwhile is left out. */
static bool time_guarded(Tuning *tuning, const Batch *batch, int *trials, Candidate *candidates,
                         int count, const TimingOptions *options, Timing *results, Error *error) {
    History *history = &batch->task->history;
    while (any_in_flight(history, trials, count))
        tuning_await(tuning);
    int places[BATCH_MAX] = {0}, kept = 0;
    for (int index = 0; index < count; index++) {
        results[index] = (Timing){.outcome = OUTCOME_NOT_RUN, .conditions = CONDITIONS_UNKNOWN};
        if (history->trials[trials[index]].state == TRIAL_FAILED)
            continue;
        trials[kept] = trials[index];
        candidates[kept] = candidates[index];
        places[kept++] = index;
    }
    Timing timings[BATCH_MAX] = {0};
    set_in_flight(history, trials, kept, true);
    bool ok = kept == 0 ||
              time_under_marks(tuning, batch, trials, candidates, kept, options, timings, error);
    set_in_flight(history, trials, kept, false);
    tuning_wake(tuning);
    for (int index = 0; index < kept; index++)
        results[places[index]] = timings[index];
    return ok;
}

bool hang_time(Tuning *tuning, const Batch *batch, const int *places, int count,
               const TimingOptions *options, Timing *results, Error *error) {
    TaskState *task = batch->task;
    Candidate candidates[BATCH_MAX] = {0};
    int trials[BATCH_MAX] = {0};
    for (int index = 0; index < count; index++) {
        trials[index] = batch->trials[places[index]];
        candidates[index] = task_kernel(task, trials[index])->made.candidate;
    }
    bool ok = is_guarded(task)
                  ? time_guarded(tuning, batch, trials, candidates, count, options, results, error)
                  : board_time(tuning, batch->board, candidates, count, options, results, error);
    for (int index = 0; ok && index < count; index++)
        trial_take_mean(&task->task->op, &results[index]);
    if (ok || !is_guarded(task))
        return ok;
    Error later;
    if (history_incumbent(&task->history) < 0 && !record_picks(tuning, &later))
        log_warning("%s", later.message);
    return false;
}

bool hang_screen(Tuning *tuning, const Batch *batch, TimingOptions options, Timing *timings,
                 Error *error) {
    options.min_runs = options.max_runs = 1;
    for (int index = 0; is_guarded(batch->task) && index < batch->count; index++)
        if (timings[index].outcome == OUTCOME_OK &&
            batch->task->history.trials[batch->trials[index]].state == TRIAL_PENDING &&
            !(hang_time(tuning, batch, &index, 1, &options, &timings[index], error) &&
              tuning_may_go_on(tuning, error)))
            return false;
    return true;
}

/* Gives back the state that MARK's candidate had. One that has no time yet and is not in BATCH
 * is left for the planner, but only once, since it may be what ends the link. */
static bool acquit(const Batch *batch, StoredTrial mark) {
    History *history = &batch->task->history;
    Config config;
    mark.finished = true;
    int trial =
        record_config(&history->space, &mark, &config) ? history_find(history, &config) : -1;
    if (trial >= 0 && history->trials[trial].time_us > 0) {
        history->trials[trial].state = TRIAL_GOOD;
        batch->task->settled = false;
        return true;
    }
    for (int index = 0; index < batch->count; index++) {
        if (batch->trials[index] == trial) {
            history->trials[trial].state = TRIAL_PENDING;
            return true;
        }
    }
    if (trial < 0 || history->trials[trial].revived)
        return false;
    history->trials[trial].state = TRIAL_PENDING;
    history->trials[trial].revived = true;
    return true;
}

/* With a board, BATCH asks only about the marks that it made: others may be in flight. */
static bool is_asked_about(const Batch *batch, const StoredTrial *mark) {
    return !batch->board || (mark->device && strcmp(mark->device, batch->board->name) == 0);
}

static bool review_marks(Tuning *tuning, const Batch *batch, Error *error) {
    Store *store = tuning->options->store;
    Arena arena = {0};
    StoredTrial *stored = NULL;
    int count = 0;
    bool ok = store_trials(store, batch->task->id, &arena, &stored, &count, error);
    batch->task->has_marks = false;
    for (int index = 0; ok && index < count; index++) {
        if (stored[index].finished || is_under_way(tuning, &stored[index]))
            continue;
        StoredTrial *mark = &stored[index];
        if (is_asked_about(batch, mark) && has_survived(tuning, mark) && acquit(batch, *mark))
            ok = store_forget_trial(store, mark->id, error);
        else
            batch->task->has_marks = true;
    }
    arena_free(&arena);
    return ok;
}

void hang_welcome_back(Tuning *tuning, Board *board) {
    Error error;
    for (TaskState *task = tuning->tasks; task < tuning->tasks + tuning->task_count; task++)
        if (task->has_marks && !review_marks(tuning, &(Batch){task, .board = board}, &error))
            log_warning("%s", error.message);
}

bool hang_admit(Tuning *tuning, Batch *batch, Error *error) {
    Batch anywhere = *batch;
    anywhere.board = NULL;
    if (batch->task->has_marks && !review_marks(tuning, &anywhere, error))
        return false;
    int count = 0;
    for (int index = 0; index < batch->count; index++)
        if (batch->task->history.trials[batch->trials[index]].state != TRIAL_FAILED)
            batch->trials[count++] = batch->trials[index];
    batch->count = count;
    if (count == 0)
        task_keep_finalists(batch->task);
    return true;
}

bool hang_settle(Tuning *tuning, const TaskState *task, StoredTrial *stored, Error *error) {
    Store *store = tuning->options->store;
    bool retry = tuning->options->retry_hung;
    if (stored->finished) {
        if (!retry || stored->superseded || stored->timing.outcome != OUTCOME_HUNG)
            return true;
        stored->superseded = true;
        return store_supersede_trial(store, stored->id, error);
    }
    /* An emulator takes no machine down, so it needs no proof. */
    bool harmless = task->deterministic && !*stored->timing.detail;
    if (retry || harmless || has_survived(tuning, stored))
        return store_forget_trial(store, stored->id, error);
    return convict(store, task, stored,
                   "it was on the NPU when an earlier run lost the board or ended, and nothing "
                   "shows that the board survived",
                   error);
}

bool hang_rules_out(const TaskState *task, const Config *config) {
    const History *history = &task->history;
    int trial = history_find(history, config);
    return is_guarded(task) && trial >= 0 && history->trials[trial].state == TRIAL_FAILED &&
           history_incumbent(history) < 0;
}
