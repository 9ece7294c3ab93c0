/* Compares the boards of a pool by timing one kernel on each. */
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "tuner/search/hang.h"

static const double OUTLIER = 1.1; /* like boards differ by less than this */

bool reference_time(Tuning *tuning, Board *board, Error *error) {
    const Batch *batch = board->reference;
    TaskState *task = batch->task;
    TimingOptions options = {
        .min_runs = 15,
        .max_runs = 150,
        .seconds = 0.06,
        .deadline_s = 10 + 30e-6 * task->history.trials[batch->trials[0]].time_us,
        .network_bytes = task->network_bytes,
    };
    Batch own = {task, batch->phase, {batch->trials[0]}, 1, board};
    Timing timing = {0};
    bool answered = hang_time(tuning, &own, &(int){0}, 1, &options, &timing, error);
    board->reference = NULL;
    if (!answered || timing.outcome == OUTCOME_NOT_RUN)
        return answered;
    if (timing.outcome == OUTCOME_OK) {
        board->reference_us = timing.time_us;
        return true;
    }
    board->hung = timing.outcome == OUTCOME_HUNG;
    log_warning("%s fails at a kernel that worked before: %s: %s", board->name,
                outcome_name(timing.outcome), timing.detail);
    return !board->hung || fail_work(error, "%s: the NPU hung; reboot the board", board->name);
}

/* The task that weighs most in the network, among those with a kernel that works; or NULL. */
static TaskState *choose_task(const Tuning *tuning) {
    TaskState *chosen = NULL;
    double most_us = 0;
    for (TaskState *task = tuning->tasks; task < tuning->tasks + tuning->task_count; task++) {
        int best = history_incumbent(&task->history);
        double weight_us = best < 0 ? 0 : task->task->count * task->history.trials[best].time_us;
        if (weight_us > most_us) {
            most_us = weight_us;
            chosen = task;
        }
    }
    return chosen;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Of the boards that have timed the reference; 0 if none has. */
static double median_us(const Tuning *tuning) {
    double *times = xcalloc((size_t)tuning->board_count, sizeof *times);
    int count = 0;
    for (int index = 0; index < tuning->board_count; index++)
        if (tuning->boards[index].reference_us > 0)
            times[count++] = tuning->boards[index].reference_us;
    qsort(times, (size_t)count, sizeof *times, compare_times);
    double median = times[(count - 1) / 2];
    free(times);
    return median;
}

static void set_speeds(Tuning *tuning) {
    double usual_us = median_us(tuning);
    for (Board *board = tuning->boards; board < tuning->boards + tuning->board_count; board++) {
        if (board->reference_us <= 0)
            continue;
        board->speed = usual_us / board->reference_us;
        log_note("%s: the reference kernel takes %.1f us, speed %.3f", board->name,
                 board->reference_us, board->speed);
        if (board->speed > OUTLIER || board->speed < 1 / OUTLIER)
            log_warning("%s runs at %.2f times the pool's usual speed; check its cooling, its "
                        "governor and its other work",
                        board->name, board->speed);
    }
}

bool reference_compare(Tuning *tuning, Error *error) {
    TaskState *task = choose_task(tuning);
    if (tuning->board_count < 2 || !task || task->deterministic || median_us(tuning) > 0)
        return true;
    Round round = {{{task, PHASE_FINAL, {history_incumbent(&task->history)}, 1}}, 1};
    if (!budget_fits(tuning, budget_batch_s(tuning, round.batches)))
        return true;
    if (!round_prepare(tuning, &round, error))
        return false;
    bool ok = !task_kernel(task, round.batches[0].trials[0])->made.built ||
              pool_run_reference(tuning, round.batches, error);
    batch_let_go(round.batches);
    set_speeds(tuning);
    return ok;
}
