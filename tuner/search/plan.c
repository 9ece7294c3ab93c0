/* Decides what is measured next. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "tuner/search/care.h"

static const double SHORTLIST_SLACK = 1.3; /* the model may be this wrong about a winner */
static const double FINALIST_SLACK = 1.15; /* and one trial this wrong */

typedef struct {
    TaskState *task;
    double priority;
} Claim;

static Shortlist make_shortlist(const Tuning *tuning, TaskState *task) {
    double start = tuning_now(tuning);
    Shortlist shortlist =
        enumerate_shortlist(&task->history.space, task->history.model, SHORTLIST_SLACK);
    task->enumerate_s = tuning_now(tuning) - start;
    return shortlist;
}

static void adopt_shortlist(const Tuning *tuning, TaskState *task, Shortlist shortlist) {
    task->history.shortlist = shortlist;
    task->enumerated = true;
    task_estimate_gain(tuning, task);
}

void task_enumerate(const Tuning *tuning, TaskState *task) {
    if (!task->enumerated)
        adopt_shortlist(tuning, task, make_shortlist(tuning, task));
}

void task_estimate_gain(const Tuning *tuning, TaskState *task) {
    const Strategy *strategy = tuning->options->strategy;
    if (!strategy->likely_gain || !task->enumerated || task->history.trial_count <= BATCH_TRIALS)
        return;
    feedback_advise(&tuning->feedback, &task->history);
    task->gain = fmax(strategy->likely_gain(&task->history), DBL_MIN);
}

static int compare_claims(const void *left, const void *right) {
    const Claim *a = left, *b = right;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    return (a->task > b->task) - (a->task < b->task); /* both are in one array */
}

/* One for each task, the most promising first, for the caller to free. */
static Claim *rank_tasks(Tuning *tuning) {
    Claim *claims = xcalloc((size_t)tuning->task_count, sizeof *claims);
    for (int index = 0; index < tuning->task_count; index++) {
        TaskState *task = &tuning->tasks[index];
        claims[index] = (Claim){task, budget_priority(task) / (1 + task->batches)};
    }
    qsort(claims, (size_t)tuning->task_count, sizeof *claims, compare_claims);
    return claims;
}

typedef struct {
    const Tuning *tuning;
    Claim *claims;
} Picking;

static void pick_one(void *context, int index) {
    const Picking *picking = context;
    TaskState *task = picking->claims[index].task;
    const History *history = &task->history;
    if (history->trial_count > 0 || task->has_pick || !budget_fits(picking->tuning, 0) ||
        !tuning_may_go_on(picking->tuning, &(Error){0}))
        return;
    task->pick = enumerate_best(&history->space, history->model).config;
    task->has_pick = !config_equal(&task->pick, &task->default_config);
}

void plan_picks(Tuning *tuning) {
    Picking picking = {tuning, rank_tasks(tuning)};
    parallel_for(tuning->task_count, pick_one, &picking);
    free(picking.claims);
}

/* Offers ROUND to each task, the most promising first, until it has WIDTH batches, or as many as
 * it wants. */
static void fill_round(Tuning *tuning, Round *round, int width,
                       void (*offer)(Tuning *tuning, Round *round, TaskState *task)) {
    Claim *claims = rank_tasks(tuning);
    int64_t most = min_int(max_int(width, round->wanted), ROUND_MAX);
    for (int index = 0; index < tuning->task_count; index++)
        if (round->count < most && round_has_room(round, claims[index].task))
            offer(tuning, round, claims[index].task);
    free(claims);
}

/* Whether ROUND, BATCH and RESERVE_S more all end within the time limit. */
static bool has_time(Tuning *tuning, const Round *round, const Batch *batch, double reserve_s) {
    double seconds = round->backlog_s + reserve_s + budget_batch_s(tuning, batch);
    for (int index = 0; index < round->count; index++)
        seconds += budget_share_s(tuning, &round->batches[index]);
    bool fits = budget_fits(tuning, seconds);
    if (!fits && round->count == 0 && round->backlog_s == 0)
        tuning->summary->out_of_time = true;
    return fits;
}

/* A pick is timed beside the default or not at all: a default alone would displace it. */
static void offer_default(Tuning *tuning, Round *round, TaskState *task) {
    History *history = &task->history;
    bool with_pick = task->has_pick && tuning->options->trials != 1;
    int first = history->trial_count;
    Batch batch = {task, PHASE_SEARCH, {first, first + 1}, 1 + with_pick};
    if (history_find(history, &task->default_config) >= 0 || !has_time(tuning, round, &batch, 0))
        return;
    history_add(history, &task->default_config);
    if (with_pick)
        history_add(history, &task->pick);
    round->batches[round->count++] = batch;
}

void plan_defaults(Tuning *tuning, Round *round) {
    fill_round(tuning, round, parallel_processors(), offer_default);
}

/* Each choice has a random stream of its own, whatever was tuned before it or in which run. */
static bool propose(const Tuning *tuning, TaskState *task) {
    History *history = &task->history;
    uint64_t seed = hash_bytes(task->key, strlen(task->key), tuning->options->seed);
    Random random = {hash_bytes(&history->trial_count, sizeof history->trial_count, seed)};
    Config config;
    task->exhausted = !tuning->options->strategy->propose(history, &random, &config);
    if (!task->exhausted)
        history_add(history, &config);
    return !task->exhausted;
}

/* The time to keep for the finals if TASK gets more trials, which may all become finalists. */
static double search_reserve_s(const Tuning *tuning, TaskState *task) {
    if (tuning->options->time_limit_s == 0 || task->deterministic)
        return 0;
    Batch finals = {task, PHASE_FINAL, {-1, -1, -1, -1}, FINALISTS + 1};
    return budget_finals_s(tuning) + budget_batch_s(tuning, &finals) +
           (task->enumerated ? 0 : tuning->enumerate_s);
}

/* The trial to time again beside new ones, or -1. An incumbent often owes its place to luck, which
 * it hands on to every batch that it anchors, so over a long sweep levelled times would sink. A
 * sweep therefore keeps its first good trial. */
static int choose_anchor(const Tuning *tuning, const History *history) {
    return tuning->options->strategy->guided ? history_incumbent(history)
                                             : history_first_good(history);
}

/* A batch of the search, with no new trial yet. */
static Batch anchored_batch(const Tuning *tuning, TaskState *task) {
    Batch batch = {task, PHASE_SEARCH};
    int anchor = choose_anchor(tuning, &task->history);
    if (anchor >= 0 && !task->deterministic)
        batch.trials[batch.count++] = anchor;
    return batch;
}

/* A guided search learns from its results, so it runs ahead of them only as they add up. */
static bool may_run_ahead(const Tuning *tuning, const TaskState *task) {
    int finished = 0;
    for (int index = 0; index < task->history.trial_count; index++)
        finished += task->history.trials[index].state != TRIAL_PENDING;
    return !tuning->options->strategy->guided || task->batches <= finished;
}

/* After a board has changed, a task's leaders come before its other work. */
static bool offer_retakes(Tuning *tuning, Round *round, TaskState *task) {
    Batch batch = care_plan_retakes(tuning, task);
    if (batch.count == 0 || !has_time(tuning, round, &batch, budget_finals_s(tuning)))
        return false;
    if (task->batches == 0) /* or one under way may hold the same trials */
        round->batches[round->count++] = batch;
    return true;
}

/* A candidate that was barred with a lost link may be cleared after its batch has gone on. */
static bool offer_revived(Tuning *tuning, Round *round, TaskState *task) {
    const History *history = &task->history;
    for (int index = 0; index < history->trial_count && task->batches == 0; index++) {
        if (!history->trials[index].revived || history->trials[index].state != TRIAL_PENDING)
            continue;
        Batch batch = anchored_batch(tuning, task);
        batch.trials[batch.count++] = index;
        if (!has_time(tuning, round, &batch, search_reserve_s(tuning, task)))
            return false;
        round->batches[round->count++] = batch;
        return true;
    }
    return false;
}

static void offer_search(Tuning *tuning, Round *round, TaskState *task) {
    if (offer_retakes(tuning, round, task) || offer_revived(tuning, round, task))
        return;
    History *history = &task->history;
    int wanted = (int)min_int(budget_trials_left(tuning, task), BATCH_TRIALS);
    if (wanted == 0 || !may_run_ahead(tuning, task) ||
        history_find(history, &task->default_config) < 0)
        return;
    Batch batch = anchored_batch(tuning, task);
    for (int index = 0; index < wanted; index++)
        batch.trials[batch.count++] = history->trial_count + index;
    if (!has_time(tuning, round, &batch, search_reserve_s(tuning, task)))
        return;

    if (tuning->options->strategy->guided && !task->enumerated) {
        tuning_unlock(tuning);
        Shortlist shortlist = make_shortlist(tuning, task);
        tuning_lock(tuning);
        adopt_shortlist(tuning, task, shortlist);
        tuning->enumerate_s = task->enumerate_s;
        if (budget_trials_left(tuning, task) == 0)
            return;
    }
    feedback_advise(&tuning->feedback, history);
    int found = 0;
    while (found < wanted && propose(tuning, task))
        found++;
    batch.count -= wanted - found;
    if (found > 0)
        round->batches[round->count++] = batch;
}

void plan_search(Tuning *tuning, Round *round) {
    budget_weigh_network(tuning);
    fill_round(tuning, round, (int)ceil_div(parallel_processors(), BATCH_TRIALS), offer_search);
}

Batch plan_final_batch(TaskState *task) {
    const Trial *trials = task->history.trials;
    Batch batch = {task, PHASE_FINAL};
    int best[FINALISTS];
    int count = history_rank(&task->history, best, FINALISTS);
    if (task->settled || task->deterministic || count < 2)
        return batch;
    int standard = history_find(&task->history, &task->default_config);
    if (standard >= 0 && trials[standard].state == TRIAL_GOOD)
        batch.trials[batch.count++] = standard;
    for (int rank = 0; rank < count; rank++)
        if (best[rank] != standard &&
            trials[best[rank]].levelled_us <= FINALIST_SLACK * trials[best[0]].levelled_us)
            batch.trials[batch.count++] = best[rank];
    return batch;
}

static void offer_finals(Tuning *tuning, Round *round, TaskState *task) {
    if (offer_retakes(tuning, round, task) || offer_revived(tuning, round, task))
        return;
    Batch batch = plan_final_batch(task);
    if (batch.count > 0 && task->batches == 0 && has_time(tuning, round, &batch, 0))
        round->batches[round->count++] = batch;
}

void plan_finals(Tuning *tuning, Round *round) {
    fill_round(tuning, round, parallel_processors(), offer_finals);
}
