/* Times one batch on the device, and enters the results in the history and the store. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "tuner/search/care.h"
#include "tuner/search/hang.h"

enum { MIN_RUNS = 5, MAX_RUNS = 50, FAILURES_SHOWN = 5, SWEEP_RETAKES = 60 };

static const double TRIAL_SECONDS = 0.02;
static const double SWEEP_SECONDS = 0.006; /* of a candidate in one take */
static const double QUIET = 1.12;          /* clocks alone move a time by less than this */
static const double RETAKE_SHARE = 0.25;   /* of a run's time, at most */
static const double CLEAR_LOSS = 1.4, LEAST_NOISE = 0.01;
static const double EMULATION_DEADLINE_S =
    120; /* of the host, of which emulated times say little */

/* An unguided search of a CPU, with no clock to beat. */
static bool is_sweep(const Tuning *tuning, const Batch *batch) {
    const TuneOptions *options = tuning->options;
    return options->hardware->target == TARGET_CPU && !options->strategy->guided &&
           options->time_limit_s == 0 && batch->phase == PHASE_SEARCH && !batch->retakes;
}

/* Unguided strategies are baselines and sweeps, whose slow candidates need true times too. */
static TimingOptions timing_options(const Tuning *tuning, const Batch *batch) {
    const History *history = &batch->task->history;
    int effort = batch->phase == PHASE_FINAL ? FINAL_EFFORT : 1;
    TimingOptions options = {
        .min_runs = effort * MIN_RUNS,
        .max_runs = effort * MAX_RUNS,
        .seconds = is_sweep(tuning, batch) ? SWEEP_SECONDS : effort * TRIAL_SECONDS,
        .deadline_s = 10 + 200e-6 * history->trials[batch->trials[0]].point.predicted_us,
        .network_bytes = batch->task->network_bytes,
    };
    int incumbent = history_incumbent(history);
    if (batch->task->deterministic) {
        options.min_runs = options.max_runs = 1;
        options.deadline_s = EMULATION_DEADLINE_S;
    } else if (incumbent >= 0 && batch->phase == PHASE_SEARCH) {
        options.deadline_s = 2 + 30e-6 * history->trials[incumbent].time_us;
        if (tuning->options->strategy->guided)
            options.drop_ratio = CLEAR_LOSS;
    }
    return options;
}

static Timing build_failure(const Kernel *kernel) {
    Timing timing = {.outcome = OUTCOME_BUILD_FAILED, .conditions = {NAN, NAN}};
    snprintf(timing.detail, sizeof timing.detail, "%.*s", (int)sizeof timing.detail - 1,
             kernel->made.error.message);
    return timing;
}

/* A terminal's interrupt also reaches the agent, whose death is no candidate's fault. */
static bool time_together(Tuning *tuning, const Batch *batch, Timing *timings, Error *error) {
    Timing results[BATCH_MAX] = {0};
    int places[BATCH_MAX], count = 0;
    for (int index = 0; index < batch->count; index++)
        if (timings[index].outcome == OUTCOME_OK)
            places[count++] = index;
    TimingOptions options = timing_options(tuning, batch);
    bool ok = count == 0 || hang_time(tuning, batch, places, count, &options, results, error);
    if (!tuning_may_go_on(tuning, error) || !ok)
        return false;
    for (int index = 0; index < count; index++)
        timings[places[index]] = results[index];
    return true;
}

/* The least time that a sweep's anchor has shown, this timing included; 0 if there is no anchor. */
static double anchor_record_us(const Batch *batch, const Timing *timing) {
    const TaskState *task = batch->task;
    const Trial *anchor = &task->history.trials[batch->trials[0]];
    if (anchor->state != TRIAL_GOOD || timing->outcome != OUTCOME_OK)
        return 0;
    return fmin(timing->time_us, task->record_us > 0 ? task->record_us : anchor->time_us);
}

/* Whether other work slowed the batch: a timing is unsteady, or the anchor is behind its record. */
static bool is_disturbed(const Batch *batch, const Timing *timings) {
    for (int index = 0; index < batch->count; index++)
        if (timings[index].outcome == OUTCOME_OK &&
            timings[index].time_us > QUIET * timings[index].min_us)
            return true;
    double record_us = anchor_record_us(batch, timings);
    return record_us > 0 && timings[0].time_us > QUIET * record_us;
}

/* Other work and unlucky memory slow kernels unequally, which levelling cannot undo. So a sweep
 * times each batch twice, and a disturbed one again while it can afford to. It keeps each
 * candidate's best timing, or its failure. */
static bool retake(Tuning *tuning, const Batch *batch, Timing *timings, Error *error) {
    for (int take = 0; take < SWEEP_RETAKES && (take == 0 || is_disturbed(batch, timings));
         take++) {
        double start = tuning_now(tuning);
        if (take > 0 && tuning->retake_s >= RETAKE_SHARE * (start - tuning->start))
            break;
        Timing again[BATCH_MAX];
        memcpy(again, timings, sizeof again);
        int state = tuning->state;
        if (!care_take(tuning, batch, time_together, again, error))
            return false;
        tuning->retake_s += take > 0 ? tuning_now(tuning) - start : 0;
        for (int index = 0; index < batch->count; index++)
            if (again[index].outcome != OUTCOME_OK || tuning->state != state ||
                again[index].time_us < timings[index].time_us)
                timings[index] = again[index];
    }
    return true;
}

static bool time_batch(Tuning *tuning, const Batch *batch, Timing *timings, Error *error) {
    TaskState *task = batch->task;
    bool on_npu = tuning->options->hardware->target == TARGET_RKNPU;
    for (int index = 0; index < batch->count; index++) {
        const Kernel *kernel = task_kernel(task, batch->trials[index]);
        if (!kernel->made.built)
            timings[index] = build_failure(kernel);
    }
    if (!hang_screen(tuning, batch, timing_options(tuning, batch), timings, error))
        return false;
    if (on_npu && task->deterministic)
        return true;
    return care_take(tuning, batch, time_together, timings, error) &&
           (!is_sweep(tuning, batch) || retake(tuning, batch, timings, error));
}

static void note_failure(Tuning *tuning, const TaskState *task, const Trial *trial,
                         const Timing *timing) {
    if (++tuning->summary->failed > FAILURES_SHOWN)
        return;
    Text config = {0};
    config_describe(&task->history.space, &trial->point.config, &config);
    log_warning("%s: rejected %s: %s: %s", task->task->names[0], text_string(&config),
                outcome_name(timing->outcome), timing->detail);
    text_free(&config);
}

/* What takes the drift out of the batch's times. The anchor's time then, over its time now, says
 * it, but with noise that would add up from anchor to anchor. So the factor of the batch before is
 * changed only as far as the change stands out from that noise. */
static double level(const Batch *batch, const Timing *timings) {
    const History *history = &batch->task->history;
    double before = 1;
    for (int index = 0; index < history->trial_count; index++) {
        const Trial *trial = &history->trials[index];
        if (trial->state == TRIAL_GOOD && trial->time_us > 0)
            before = trial->levelled_us / trial->time_us * board_ratio(batch->board, trial->board);
    }
    const Trial *anchor = &history->trials[batch->trials[0]];
    if (anchor->state != TRIAL_GOOD || timings[0].outcome != OUTCOME_OK || timings[0].time_us <= 0)
        return before;
    double change = log(anchor->levelled_us / timings[0].time_us / before);
    double noise = 3 * hypot(timings[0].spread, LEAST_NOISE);
    return before * exp(change * change * change / (change * change + noise * noise));
}

/* The same for a sweep, whose anchor is fixed, so that no error passes from batch to batch. */
static double level_to_record(const Batch *batch, const Timing *timings) {
    double record_us = anchor_record_us(batch, timings);
    if (record_us == 0)
        return 1;
    batch->task->record_us = record_us;
    const Trial *anchor = &batch->task->history.trials[batch->trials[0]];
    double to_first_state = anchor->board_state > 0 ? anchor->levelled_us / anchor->time_us : 1;
    return to_first_state * record_us / timings[0].time_us;
}

/* And for retakes, whose anchor keeps its level. A lone trial has nothing to be compared with. */
static double level_retakes(const Batch *batch, const Timing *timings) {
    if (batch->count == 1 || timings[0].outcome != OUTCOME_OK || timings[0].time_us <= 0)
        return batch->board->speed;
    return batch->task->history.trials[batch->trials[0]].levelled_us / timings[0].time_us;
}

/* Updates the history. What is news, which an anchor that still works is not, goes to NEWS with
 * its timing moved to the same place in TIMINGS. */
static void enter_results(Tuning *tuning, const Batch *batch, Timing *timings, Batch *news) {
    double factor = batch->retakes            ? level_retakes(batch, timings)
                    : is_sweep(tuning, batch) ? level_to_record(batch, timings)
                                              : level(batch, timings);
    for (int index = 0; index < batch->count; index++) {
        Trial *trial = &batch->task->history.trials[batch->trials[index]];
        const Timing *timing = &timings[index];
        if (timing->outcome == OUTCOME_NOT_RUN)
            continue;
        bool good = timing->outcome == OUTCOME_OK;
        bool is_new = trial->state == TRIAL_PENDING;
        if (is_new || (batch->retakes && trial->board_state < tuning->state)) {
            if (!is_new && batch->trials[index] == history_first_good(&batch->task->history))
                batch->task->record_us = 0; /* a sweep's anchor, whose record is outdated too */
            trial->board_state = tuning->state;
            trial->time_us = timing->time_us;
            trial->board = batch->board;
            trial->levelled_us = factor * timing->time_us;
            tuning->summary->measured += is_new;
        } else if (batch->phase == PHASE_FINAL) {
            tuning->summary->retimed++;
        } else if (good) {
            continue;
        }
        trial->state = good ? TRIAL_GOOD : TRIAL_FAILED;
        if (!good)
            note_failure(tuning, batch->task, trial, timing);
        timings[news->count] = *timing;
        news->trials[news->count++] = batch->trials[index];
    }
}

bool batch_measure(Tuning *tuning, const Batch *planned, Error *error) {
    Batch admitted = *planned, *batch = &admitted;
    if (!hang_admit(tuning, batch, error))
        return false;
    if (batch->count == 0)
        return true;
    TaskState *task = batch->task;
    Timing timings[BATCH_MAX] = {0};
    double start = tuning_now(tuning) - batch->board->care.waited_s;
    if (!time_batch(tuning, batch, timings, error))
        return false;
    double spent_s = fmax(tuning_now(tuning) - batch->board->care.waited_s - start, 0);
    task->timing_s = spent_s / batch->count;
    if (batch->retakes)
        tuning->outdated_s += spent_s + task->data_s;
    care_watch_anchor(tuning, batch, timings);
    Batch news = {task, batch->phase, .board = batch->board};
    enter_results(tuning, batch, timings, &news);
    if (batch->phase == PHASE_SEARCH && !batch->retakes && tuning->options->strategy->advised)
        for (int index = 0; index < news.count; index++)
            feedback_learn(&tuning->feedback, &task->history, news.trials[index]);
    task_estimate_gain(tuning, task);
    task->settled = batch->phase == PHASE_FINAL;
    if (task->settled)
        task_release(task);
    else
        task_keep_finalists(task);
    return record_batch(tuning, &news, timings, error) &&
           (!batch->retakes || care_supersede(tuning, &news, error));
}
