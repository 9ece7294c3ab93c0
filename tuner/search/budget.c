/* Shares trials and time among the tasks. */
#include <math.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "tuner/search/tuning.h"

enum {
    /* With no limit given: the mean for a task, and the most for one. */
    MEAN_TRIALS = 13,
    MOST_TRIALS = 49,
    MOST_TRIALS_BY_TIME = 1001, /* with a time limit alone */
    GUESSED_RUNS = 12,          /* of a candidate, with its check, before any was timed */
};

static const double NEAR_BOUND = 1.03;
/* A trial must be likely to save this share of its task, and this share of the network. */
static const double LEAST_TASK_GAIN = 0.002, LEAST_NETWORK_GAIN = 0.0001;
static const double ESTIMATE_MARGIN = 1.25;

double tuning_now(const Tuning *tuning) {
    const TuneOptions *options = tuning->options;
    return options->clock ? options->clock(options->context) : clock_seconds();
}

double tuning_elapsed_s(const Tuning *tuning) {
    return tuning_now(tuning) - tuning->start + tuning->options->spent_s;
}

bool tuning_may_go_on(const Tuning *tuning, Error *error) {
    const TuneOptions *options = tuning->options;
    if (!options->interrupted || !options->interrupted(options->context))
        return true;
    error_set(error, ERROR_INTERRUPT, "interrupted; the same command resumes");
    return false;
}

bool budget_fits(const Tuning *tuning, double seconds) {
    double limit = tuning->options->time_limit_s;
    return limit == 0 || tuning_elapsed_s(tuning) + ESTIMATE_MARGIN * seconds < limit;
}

/* The incumbent's time, or failing that the default's prediction. */
static double best_us(const TaskState *task) {
    const History *history = &task->history;
    int incumbent = history_incumbent(history);
    if (incumbent >= 0)
        return history->trials[incumbent].time_us;
    return point_rate(&history->space, history->model, &task->default_config).predicted_us;
}

/* The bound is only the model's, so it stops no task before one batch has been tried. */
static bool near_bound(const TaskState *task) {
    return task->history.trial_count > BATCH_TRIALS && history_incumbent(&task->history) >= 0 &&
           best_us(task) <= NEAR_BOUND * task->bound_us;
}

static bool gain_unlikely(const Tuning *tuning, const TaskState *task) {
    if (task->gain == 0)
        return false;
    return task->gain < LEAST_TASK_GAIN ||
           task->gain * task->task->count * best_us(task) < LEAST_NETWORK_GAIN * tuning->network_us;
}

void budget_weigh_network(Tuning *tuning) {
    tuning->network_us = 0;
    for (const TaskState *task = tuning->tasks; task < tuning->tasks + tuning->task_count; task++)
        tuning->network_us += task->task->count * best_us(task);
}

static int64_t shared_trials_left(const Tuning *tuning) {
    if (tuning->options->trials || tuning->options->time_limit_s > 0)
        return INT32_MAX;
    int64_t left = max_int((int64_t)MEAN_TRIALS * tuning->task_count, MOST_TRIALS);
    for (int index = 0; index < tuning->task_count; index++)
        left -= tuning->tasks[index].history.trial_count;
    return max_int(left, 0);
}

static int own_trials_left(const Tuning *tuning, const TaskState *task) {
    const TuneOptions *options = tuning->options;
    if (task->exhausted || gain_unlikely(tuning, task) ||
        (options->strategy->guided && near_bound(task)))
        return 0;
    int usual = options->time_limit_s > 0 ? MOST_TRIALS_BY_TIME : MOST_TRIALS;
    return (int)max_int((options->trials ? options->trials : usual) - task->history.trial_count, 0);
}

int budget_trials_left(const Tuning *tuning, const TaskState *task) {
    return (int)min_int(own_trials_left(tuning, task), shared_trials_left(tuning));
}

/* Always serving the highest makes a task's trials proportional to what the network could gain. */
double budget_priority(const TaskState *task) {
    double time_us = best_us(task);
    double gap_us = fmax(time_us - task->bound_us, (NEAR_BOUND - 1) * time_us);
    if (task->gain > 0)
        return task->task->count * fmin(task->gain * time_us, gap_us);
    return task->task->count * gap_us / (task->history.trial_count + 1);
}

static double timing_s(const TaskState *task) {
    return task->timing_s > 0 ? task->timing_s : GUESSED_RUNS * 1e-6 * best_us(task);
}

double budget_timing_s(const Batch *batch) {
    return batch->count * timing_s(batch->task) * (batch->phase == PHASE_FINAL ? FINAL_EFFORT : 1);
}

double budget_batch_s(const Tuning *tuning, const Batch *batch) {
    const TaskState *task = batch->task;
    if (batch->count == 0)
        return 0;
    int builds = 0;
    for (int index = 0; index < batch->count; index++)
        builds += !task_kernel(task, batch->trials[index]);
    double seconds = (double)ceil_div(builds, parallel_processors()) * tuning->build_s;
    if (!task->data)
        seconds += task->data_s > 0 ? task->data_s
                                    : tuning->data_s_per_mac * (double)op_macs(&task->task->op);
    return seconds + budget_timing_s(batch);
}

double budget_share_s(const Tuning *tuning, const Batch *batch) {
    double elsewhere = 1 - 1.0 / pool_width(tuning);
    return budget_batch_s(tuning, batch) - (elsewhere > 0 ? elsewhere * budget_timing_s(batch) : 0);
}

double budget_finals_s(const Tuning *tuning) {
    double seconds = 0;
    for (int index = 0; index < tuning->task_count; index++) {
        Batch batch = plan_final_batch(&tuning->tasks[index]);
        seconds += budget_share_s(tuning, &batch);
    }
    return seconds;
}

double budget_left_s(const Tuning *tuning) {
    double trials = 0, seconds = 0, finals_s = 0;
    int width = pool_width(tuning);
    double build_s = tuning->build_s / parallel_processors();
    for (int index = 0; index < tuning->task_count; index++) {
        const TaskState *task = &tuning->tasks[index];
        int left = own_trials_left(tuning, task);
        trials += left;
        seconds += left * (build_s + timing_s(task) * BATCH_MAX / BATCH_TRIALS / width);
        if (!task->settled && !task->deterministic)
            finals_s += FINALISTS * FINAL_EFFORT * timing_s(task) / width;
    }
    seconds *= fmin(1, (double)shared_trials_left(tuning) / fmax(trials, 1));
    seconds += fmax(finals_s, budget_finals_s(tuning));
    double limit = tuning->options->time_limit_s;
    return limit > 0 ? fmax(0, fmin(seconds, limit - tuning_elapsed_s(tuning))) : seconds;
}
