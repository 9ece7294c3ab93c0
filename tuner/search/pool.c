/* Shares a stage's batches among the boards. The calling thread plans and compiles them into a
 * queue, from which one worker for each board takes them. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "tuner/search/tuning.h"

static const double NAP_S = 0.05; /* between two looks for an interrupt */

typedef struct {
    Tuning *tuning;
    Board *board;
    pthread_t thread;
    Batch batch; /* under way, if it has a task */
} Worker;

struct Pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Worker *workers;
    int worker_count;
    Batch *queue; /* compiled, the oldest first */
    int queued, running;
    bool overlaps;   /* batches are prepared while others are timed */
    bool host_taken; /* by the planner, or by a board that needs this machine quiet */
    bool unseen;     /* the planner has yet to look at the latest change */
    unsigned changes;
    bool stopping, failed;
    Error error; /* the first, if FAILED */
};

void tuning_lock(const Tuning *tuning) {
    if (tuning->pool)
        pthread_mutex_lock(&tuning->pool->lock);
}

void tuning_unlock(const Tuning *tuning) {
    if (tuning->pool)
        pthread_mutex_unlock(&tuning->pool->lock);
}

static void await_change(Pool *pool) {
    pthread_cond_wait(&pool->changed, &pool->lock);
}

void tuning_await(const Tuning *tuning) {
    await_change(tuning->pool);
}

void tuning_wake(const Tuning *tuning) {
    if (tuning->pool)
        pthread_cond_broadcast(&tuning->pool->changed);
}

static void announce(Pool *pool) {
    pool->unseen = true;
    pool->changes++;
    pthread_cond_broadcast(&pool->changed);
}

static void fail_pool(Pool *pool, const Error *error) {
    if (!pool->failed)
        pool->error = *error;
    pool->failed = true;
}

bool board_time(Tuning *tuning, Board *board, const Candidate *candidates, int count,
                const TimingOptions *options, Timing *timings, Error *error) {
    tuning_unlock(tuning);
    bool answered = board->device->time(board->device, candidates, count, options, timings, error);
    tuning_lock(tuning);
    board->lost = !answered;
    if (!answered && error->kind == ERROR_INPUT) /* a garbled frame, at either end of the link */
        error->kind = ERROR_FAILURE;
    return answered;
}

bool tuning_is_ending(const Tuning *tuning) {
    const Pool *pool = tuning->pool;
    return (pool && (pool->stopping || pool->failed)) || !tuning_may_go_on(tuning, &(Error){0}) ||
           !budget_fits(tuning, 0);
}

void tuning_sleep(Tuning *tuning, double seconds) {
    const TuneOptions *options = tuning->options;
    int naps = (int)ceil(seconds / NAP_S);
    for (int nap = 0; nap < naps && !tuning_is_ending(tuning); nap++) {
        tuning_unlock(tuning);
        if (options->sleep)
            options->sleep(options->context, seconds / naps);
        else
            usleep((useconds_t)(1e6 * seconds / naps));
        tuning_lock(tuning);
    }
}

int pool_width(const Tuning *tuning) {
    int remote = 0;
    for (const Board *board = tuning->boards; board < tuning->boards + tuning->board_count; board++)
        remote += board_works(board) && !board_needs_quiet(board);
    return (int)max_int(remote, 1);
}

static Batch dequeue(Pool *pool) {
    Batch batch = pool->queue[0];
    memmove(pool->queue, pool->queue + 1, (size_t)--pool->queued * sizeof batch);
    return batch;
}

/* A batch that its board could not finish goes first, and hang_admit says what is left of it. */
static void requeue(Pool *pool, const Batch *batch) {
    batch_hold(batch);
    *ARRAY_PUSH(pool->queue, pool->queued) = *batch;
    memmove(pool->queue + 1, pool->queue, (size_t)(pool->queued - 1) * sizeof *batch);
    pool->queue[0] = *batch;
}

static bool any_board_left(const Tuning *tuning) {
    for (int index = 0; index < tuning->board_count; index++)
        if (!tuning->boards[index].hung && !tuning->boards[index].abandoned)
            return true;
    return false;
}

/* Whether the run can go on without BOARD, which failed with ERROR. */
static bool survive(Tuning *tuning, Board *board, const Error *error) {
    if (error->kind != ERROR_FAILURE || board_works(board))
        return false;
    board->error = *error;
    if (board->hung && any_board_left(tuning))
        log_warning("%s leaves the pool, because its NPU hung; reboot it", board->name);
    return any_board_left(tuning);
}

static void time_next_batch(Worker *worker) {
    Tuning *tuning = worker->tuning;
    Pool *pool = tuning->pool;
    Batch held = worker->batch = dequeue(pool);
    worker->batch.board = worker->board;
    announce(pool);
    /* A lone board lets the planner go first, so that no race decides what the search knows. */
    while (tuning->board_count == 1 && pool->unseen && !pool->failed)
        await_change(pool);
    Error error;
    if (pool->overlaps && !budget_fits(tuning, 0))
        tuning->summary->out_of_time = true;
    else if (batch_measure(tuning, &worker->batch, &error))
        worker->board->retries = 0;
    else if (survive(tuning, worker->board, &error))
        requeue(pool, &held);
    else
        fail_pool(pool, &error);
    batch_let_go(&held);
    worker->batch.task = NULL;
}

static bool has_work(const Pool *pool, const Board *board) {
    if (pool->failed || !board_works(board) || (pool->queued == 0 && !board->reference))
        return false;
    /* NPUs time the reference in turn, so that a kernel that hangs one reaches no other. */
    if (board->reference && board->device->hardware.target == TARGET_RKNPU && pool->running > 0)
        return false;
    return !board_needs_quiet(board) || (!pool->host_taken && !pool->unseen);
}

static void work_once(Worker *worker) {
    Pool *pool = worker->tuning->pool;
    bool quiet = board_needs_quiet(worker->board);
    pool->host_taken |= quiet;
    pool->running++;
    Error error;
    if (!worker->board->reference)
        time_next_batch(worker);
    else if (!reference_time(worker->tuning, worker->board, &error) &&
             !survive(worker->tuning, worker->board, &error))
        fail_pool(pool, &error);
    pool->running--;
    pool->host_taken &= !quiet;
    announce(pool);
}

static void *work(void *argument) {
    Worker *worker = argument;
    Tuning *tuning = worker->tuning;
    Pool *pool = tuning->pool;
    Board *board = worker->board;
    tuning_lock(tuning);
    while (!pool->stopping) {
        if (board->lost && !board->hung && !board->abandoned && !tuning_is_ending(tuning)) {
            board_recover(tuning, board);
            announce(pool);
        } else if (has_work(pool, board)) {
            work_once(worker);
        } else {
            await_change(pool);
        }
    }
    tuning_unlock(tuning);
    return NULL;
}

bool pool_start(Tuning *tuning, Error *error) {
    Pool *pool = tuning->pool = xcalloc(1, sizeof *pool);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    pool->overlaps =
        tuning->board_count > 1 || (tuning->options->boards && !tuning->boards->device->local);
    pool->workers = xcalloc((size_t)tuning->board_count, sizeof *pool->workers);
    tuning_lock(tuning);
    for (; pool->worker_count < tuning->board_count; pool->worker_count++) {
        Worker *worker = &pool->workers[pool->worker_count];
        *worker = (Worker){tuning, &tuning->boards[pool->worker_count]};
        int failure = pthread_create(&worker->thread, NULL, work, worker);
        if (failure)
            return fail_work(error, "cannot start a thread for a device: %s", strerror(failure));
    }
    return true;
}

void pool_stop(Tuning *tuning) {
    Pool *pool = tuning->pool;
    pool->stopping = true;
    announce(pool);
    tuning_unlock(tuning);
    for (int index = 0; index < pool->worker_count; index++)
        pthread_join(pool->workers[index].thread, NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool->workers);
    free(pool->queue);
    free(pool);
    tuning->pool = NULL;
}

static int count_working_boards(const Tuning *tuning) {
    int count = 0;
    for (int index = 0; index < tuning->board_count; index++)
        count += board_works(&tuning->boards[index]);
    return count;
}

/* Whether queued work can still be done: a board works, or one may come back in time. */
static bool check_boards(const Tuning *tuning, Error *error) {
    if (tuning->pool->queued == 0 || count_working_boards(tuning) > 0 ||
        (any_board_left(tuning) && budget_fits(tuning, 0)))
        return true;
    const Board *last = &tuning->boards[tuning->board_count - 1];
    *error = last->error;
    return last->name && fail_within(error,
                                     "no device is left, so tuning stopped. The table holds the "
                                     "best so far, and the same command resumes. %s",
                                     last->name);
}

/* How long the boards need for what is planned already. */
static double backlog_s(const Tuning *tuning) {
    const Pool *pool = tuning->pool;
    double seconds = 0;
    for (int index = 0; index < pool->queued; index++)
        seconds += budget_timing_s(&pool->queue[index]);
    for (int index = 0; index < pool->worker_count; index++)
        if (pool->workers[index].batch.task)
            seconds += budget_timing_s(&pool->workers[index].batch);
    return seconds / pool_width(tuning);
}

/* How many batches the queue lacks: one for each board, while memory allows that many. */
static int count_wanted(const Tuning *tuning) {
    const Pool *pool = tuning->pool;
    if (!pool->overlaps)
        return pool->queued + pool->running == 0;
    int boards = (int)max_int(count_working_boards(tuning), 1);
    return boards - pool->queued - (tuning_has_spare_memory(tuning) ? 0 : pool->running);
}

/* False if PLAN has nothing to add for now. */
static bool add_round(Tuning *tuning, const char *stage, void (*plan)(Tuning *, Round *)) {
    Pool *pool = tuning->pool;
    Round round = {.wanted = (int)min_int(count_wanted(tuning), parallel_processors()),
                   .backlog_s = backlog_s(tuning)};
    Error error;
    pool->host_taken = true;
    plan(tuning, &round);
    if (round.count > 0) {
        if (tuning->board_count == 1) {
            pool->unseen = false;
            pthread_cond_broadcast(&pool->changed);
        }
        tuning_show_progress(tuning, stage);
        if (!round_prepare(tuning, &round, &error))
            fail_pool(pool, &error);
    }
    pool->host_taken = false;
    for (int index = 0; index < round.count && !pool->failed; index++)
        *ARRAY_PUSH(pool->queue, pool->queued) = round.batches[index];
    pthread_cond_broadcast(&pool->changed);
    return round.count > 0;
}

static void await_workers(Pool *pool) {
    pool->unseen = false;
    pthread_cond_broadcast(&pool->changed);
    while (!pool->unseen)
        await_change(pool);
}

/* Lets the batches under way end, so that none is lost. */
static bool conclude(Pool *pool, Error *error) {
    while (pool->running > 0)
        await_workers(pool);
    if (pool->failed)
        *error = pool->error;
    return !pool->failed;
}

bool pool_run_stage(Tuning *tuning, const char *stage, void (*plan)(Tuning *, Round *),
                    Error *error) {
    Pool *pool = tuning->pool;
    while (!pool->failed) {
        bool idle = pool->queued + pool->running == 0;
        if (!tuning_may_go_on(tuning, error) || !check_boards(tuning, error) ||
            ((idle || pool->overlaps) && !tuning_check_hope(tuning, error))) {
            fail_pool(pool, error);
            break;
        }
        unsigned seen = pool->changes; /* planning may let go of the lock */
        if (!pool->host_taken && count_wanted(tuning) > 0 && add_round(tuning, stage, plan))
            continue;
        if (idle)
            break;
        if (pool->changes == seen)
            await_workers(pool);
    }
    return conclude(pool, error);
}

static bool reference_is_due(const Tuning *tuning) {
    for (int index = 0; index < tuning->board_count; index++)
        if (tuning->boards[index].reference && board_works(&tuning->boards[index]))
            return true;
    return false;
}

bool pool_run_reference(Tuning *tuning, const Batch *reference, Error *error) {
    Pool *pool = tuning->pool;
    for (int index = 0; index < tuning->board_count; index++)
        tuning->boards[index].reference = reference;
    while (!pool->failed && reference_is_due(tuning))
        await_workers(pool);
    for (int index = 0; index < tuning->board_count; index++)
        tuning->boards[index].reference = NULL;
    return conclude(pool, error);
}
