#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "tuner/search/tuning.h"

enum { HOPELESS_FAILURES = 16 }; /* with no good trial anywhere, so many end the run */

/* Until the first round has shown better. */
static const double GUESSED_BUILD_S = 0.25, GUESSED_DATA_S_PER_MAC = 5e-10;

const Target *task_target(const TuneOptions *options, const Task *task) {
    return task->op.varying ? target_for_op(options->hardware, &task->op) : options->target;
}

static bool open_task(const TuneOptions *options, const Task *task, TaskState *state,
                      Error *error) {
    const Target *target = task_target(options, task);
    Space *space = &state->history.space;
    if (!space_open(space, target->generator, options->hardware, &task->op, options->threads,
                    error))
        return false;
    Text key = {0};
    space_key(space, &key);
    state->task = task;
    state->key = text_take(&key);
    state->history.model = target->model;
    space->network_bytes = state->network_bytes;
    state->default_config = target->generator->default_config(space);
    state->deterministic = options->device && options->device->deterministic;
    state->bound_us = target->model->bound_us(space, &state->default_config, 0);
    return true;
}

static bool open_tasks(Tuning *tuning, const Workload *workload, Error *error) {
    tuning->tasks = xcalloc((size_t)workload->task_count, sizeof *tuning->tasks);
    const TuneOptions *options = tuning->options;
    size_t bytes =
        options->network_bytes ? options->network_bytes : workload_network_bytes(workload);
    for (const Task *task = workload->tasks; task < workload->tasks + workload->task_count;
         task++) {
        bool last_hope =
            tuning->task_count == 0 && task == &workload->tasks[workload->task_count - 1];
        tuning->tasks[tuning->task_count].network_bytes =
            task->network_bytes ? task->network_bytes : bytes;
        if (open_task(options, task, &tuning->tasks[tuning->task_count], error))
            tuning->task_count++;
        else if (error->kind != ERROR_INPUT || last_hope || !options->refused)
            return fail_within(error, "%s", task->names[0]);
        else
            options->refused(options->context, task, error->message);
    }
    if (!record_workload(tuning, error))
        return false;
    tuning->summary->started = true;
    for (int index = 0; index < tuning->task_count; index++)
        if (!record_load(tuning, &tuning->tasks[index], error))
            return false;
    return true;
}

static void close_tasks(Tuning *tuning) {
    for (int index = 0; index < tuning->task_count; index++) {
        task_release(&tuning->tasks[index]);
        history_free(&tuning->tasks[index].history);
        free(tuning->tasks[index].key);
    }
    free(tuning->tasks);
}

static void enumerate_one(void *context, int index) {
    const Tuning *tuning = context;
    TaskState *task = &tuning->tasks[index];
    Error ignored;
    bool wanted = !tuning->options->device || budget_trials_left(tuning, task) > 0;
    if (wanted && tuning_may_go_on(tuning, &ignored) && budget_fits(tuning, 0))
        task_enumerate(tuning, task);
}

static bool enumerate_all(Tuning *tuning, Error *error) {
    parallel_for(tuning->task_count, enumerate_one, tuning);
    return tuning_may_go_on(tuning, error);
}

static bool record_funnels(Tuning *tuning, Error *error) {
    for (int index = 0; index < tuning->task_count; index++) {
        const TaskState *task = &tuning->tasks[index];
        if (task->enumerated && !record_funnel(tuning, task, error))
            return false;
        funnel_add(&tuning->summary->funnel, &task->history.shortlist.funnel);
        tuning->summary->enumerate_s += task->enumerate_s;
    }
    return true;
}

/* Stores the default and the model's pick as a round of finals, so that the latest model wins. */
static bool predict_task(Tuning *tuning, TaskState *task, Error *error) {
    History *history = &task->history;
    const Config *picks[] = {&task->default_config, history->shortlist.count
                                                        ? &history->shortlist.points[0].config
                                                        : &task->default_config};
    Batch batch = {task, PHASE_FINAL};
    Timing timings[BATCH_MAX];
    for (; batch.count < (config_equal(picks[0], picks[1]) ? 1 : 2); batch.count++) {
        int trial = history_find(history, picks[batch.count]);
        if (trial < 0)
            trial = history_add(history, picks[batch.count]);
        double time_us = history->trials[trial].point.predicted_us;
        batch.trials[batch.count] = trial;
        timings[batch.count] = (Timing){
            .time_us = time_us, .min_us = time_us, .median_us = time_us, .conditions = {NAN, NAN}};
    }
    return record_batch(tuning, &batch, timings, error);
}

static bool predict_all(Tuning *tuning, Error *error) {
    if (!enumerate_all(tuning, error))
        return false;
    for (int index = 0; index < tuning->task_count; index++) {
        tuning->summary->out_of_time |= !tuning->tasks[index].enumerated;
        if (!predict_task(tuning, &tuning->tasks[index], error))
            return false;
    }
    return true;
}

bool tuning_check_hope(const Tuning *tuning, Error *error) {
    for (int index = 0; index < tuning->task_count; index++)
        if (history_incumbent(&tuning->tasks[index].history) >= 0)
            return true;
    return tuning->summary->failed < HOPELESS_FAILURES ||
           fail_work(error, "all %d candidates so far failed; report.csv has the reasons",
                     tuning->summary->failed);
}

static bool check_every_task_works(const Tuning *tuning, Error *error) {
    for (int index = 0; index < tuning->task_count; index++) {
        const TaskState *task = &tuning->tasks[index];
        if (task->history.trial_count > 0 && task->history.trials[0].state != TRIAL_PENDING &&
            history_incumbent(&task->history) < 0)
            return fail_work(error, "%s: every candidate failed; report.csv has the reasons",
                             task->task->names[0]);
    }
    return true;
}

void tuning_show_progress(const Tuning *tuning, const char *stage) {
    const TuneOptions *options = tuning->options;
    if (options->progress)
        options->progress(options->context,
                          &(Progress){stage, tuning->summary->measured, tuning_elapsed_s(tuning),
                                      budget_left_s(tuning)});
}

static bool run_stages(Tuning *tuning, Error *error) {
    /* Against the clock, each task first gets a pick, and a shortlist only when its turn comes. */
    bool lazy = tuning->options->time_limit_s > 0;
    if (tuning->options->start_from)
        plan_starts(tuning, tuning->options->start_from);
    if (lazy && tuning->options->strategy->guided)
        plan_picks(tuning);
    bool ok = pool_run_stage(tuning, "defaults", plan_defaults, error);
    Error later;
    return (!lazy || record_picks(tuning, ok ? error : &later)) && ok &&
           reference_compare(tuning, error) && (lazy || enumerate_all(tuning, error)) &&
           pool_run_stage(tuning, "search", plan_search, error) &&
           pool_run_stage(tuning, "finals", plan_finals, error) &&
           check_every_task_works(tuning, error);
}

static bool measure_all(Tuning *tuning, Error *error) {
    bool ok = pool_start(tuning, error) && run_stages(tuning, error);
    pool_stop(tuning);
    return ok;
}

void summary_add(TuneSummary *sum, const TuneSummary *more) {
    funnel_add(&sum->funnel, &more->funnel);
    sum->enumerate_s += more->enumerate_s;
    sum->measured += more->measured;
    sum->failed += more->failed;
    sum->retimed += more->retimed;
    sum->waited_s += more->waited_s;
}

bool tune_workload(const Workload *workload, const TuneOptions *options, TuneSummary *summary,
                   Error *error) {
    *summary = (TuneSummary){0};
    Board board = board_new(options->device, NULL);
    Tuning tuning = {.options = options,
                     .boards = options->boards ? options->boards : &board,
                     .board_count =
                         options->boards ? options->board_count : options->device != NULL,
                     .summary = summary,
                     .state = options->first_state,
                     .build_s = GUESSED_BUILD_S,
                     .data_s_per_mac = GUESSED_DATA_S_PER_MAC};
    tuning.start = tuning_now(&tuning);
    feedback_init(&tuning.feedback, options->hardware);
    bool remembers = options->feedback_path && options->strategy->advised;
    if (remembers)
        feedback_load(&tuning.feedback, options->feedback_path);
    bool ok = open_tasks(&tuning, workload, error) &&
              (options->device ? measure_all : predict_all)(&tuning, error);
    Error later;
    ok = record_funnels(&tuning, ok ? error : &later) && ok;
    if (remembers && summary->measured > 0 &&
        !feedback_save(&tuning.feedback, options->feedback_path, &later))
        log_warning("later runs will not learn from this one: %s", later.message);
    summary->last_state = tuning.state;
    close_tasks(&tuning);
    board_release(&board);
    feedback_free(&tuning.feedback);
    return ok;
}
