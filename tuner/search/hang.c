#include "tuner/search/hang.h"

static bool is_guarded(const Tuning *tuning) {
    return tuning->options->hardware->target == TARGET_RKNPU;
}

/* A wedged core can outlast its reset, so nothing more is submitted. */
static bool stop_after_hang(Tuning *tuning, const Batch *whole, int trial, const Timing *timing,
                            Error *error) {
    TaskState *task = whole->task;
    whole->board->hung = true;
    task->history.trials[trial].state = TRIAL_FAILED;
    tuning->summary->failed++;
    return record_batch(tuning, &(Batch){task, PHASE_SEARCH, {trial}, 1, whole->board}, timing,
                        error) &&
           fail_work(
               error,
               "%s: a candidate hung the NPU, so tuning stopped. The table holds the best so "
               "far. Reboot the board; the same command then resumes and skips that candidate",
               task->task->names[0]);
}

bool hang_time(Tuning *tuning, const Batch *batch, const int *places, int count,
               const TimingOptions *options, Timing *results, Error *error) {
    Candidate candidates[BATCH_MAX] = {0};
    for (int index = 0; index < count; index++)
        candidates[index] = task_kernel(batch->task, batch->trials[places[index]])->made.candidate;
    if (!board_time(tuning, batch->board, candidates, count, options, results, error))
        return false;
    for (int index = 0; index < count; index++)
        if (results[index].outcome == OUTCOME_HUNG)
            return stop_after_hang(tuning, batch, batch->trials[places[index]], &results[index],
                                   error);
    return true;
}

bool hang_screen(Tuning *tuning, const Batch *batch, TimingOptions options, Timing *timings,
                 Error *error) {
    options.min_runs = options.max_runs = 1;
    for (int index = 0; is_guarded(tuning) && index < batch->count; index++) {
        int trial = batch->trials[index];
        if (timings[index].outcome != OUTCOME_OK ||
            batch->task->history.trials[trial].state != TRIAL_PENDING)
            continue;
        int64_t mark;
        if (!record_start(tuning, batch->task, trial, &mark, error))
            return false;
        bool ok = hang_time(tuning, batch, &index, 1, &options, &timings[index], error);
        if (batch->board->lost || !store_forget_trial(tuning->options->store, mark, error) || !ok ||
            !tuning_may_go_on(tuning, error))
            return false;
    }
    return true;
}

bool hang_admit(Tuning *tuning, Batch *batch, Error *error) {
    (void)tuning, (void)error;
    int count = 0;
    for (int index = 0; index < batch->count; index++)
        if (batch->task->history.trials[batch->trials[index]].state != TRIAL_FAILED)
            batch->trials[count++] = batch->trials[index];
    batch->count = count;
    return true;
}
