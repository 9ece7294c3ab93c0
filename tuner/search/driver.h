/* Tunes a workload into a store: every task's default, then the search, then the finals. */
#pragma once

#include "results/table.h"
#include "tuner/search/board.h"
#include "tuner/search/strategy.h"
#include "tuner/targets.h"
#include "tuner/workload.h"

typedef struct {
    const char *stage; /* "defaults", "search" or "finals" */
    int measured;      /* in this run */
    double elapsed_s, left_s;
} Progress;

typedef struct TuneOptions {
    const Target *target;
    const Hardware *hardware;
    Device *device; /* NULL for predictions only */
    Store *store;
    const Strategy *strategy;
    int threads;
    uint64_t seed;
    const Table *start_from; /* whose winners are tried first; or NULL */
    bool retry_hung;         /* lift the bars of earlier runs */

    /* With neither limit, the workload gets a budget that suits its number of tasks. */
    int trials;          /* the most for one task, stored ones included; or 0 */
    double time_limit_s; /* or 0 */
    double spent_s;      /* of that limit, before the call */

    int first_state;      /* the last_state of a call that this one follows, or 0 */
    size_t network_bytes; /* as in TimingOptions, if the workload is only a part of it; or 0 */

    /* Where feedback is kept between runs, or NULL to share it within this run only. */
    const char *feedback_path;

    /* A pool of like devices, of which DEVICE is the first; or NULL for DEVICE alone. */
    Board *boards;
    int board_count;
    /* Opens a lost board again, on that board's thread. If NULL, a lost board stays lost. */
    Device *(*reopen)(const struct TuneOptions *options, const char *name, Error *error);

    /* Each may be NULL. CLOCK, SLEEP (in seconds) and INTERRUPTED are called from several threads.
     */
    double (*clock)(void *context);
    void (*sleep)(void *context, double seconds);
    bool (*interrupted)(void *context);
    void (*progress)(void *context, const Progress *progress);
    void (*refused)(void *context, const Task *task, const char *reason);
    void *context;
} TuneOptions;

/* Of this run alone. */
typedef struct {
    bool started; /* the store holds the workload, so a table can be made of it */
    Funnel funnel;
    double enumerate_s; /* summed over threads */
    int measured;       /* new configurations, failed ones included */
    int failed;
    int retimed;     /* finalists */
    double waited_s; /* for boards to cool or recover */
    int last_state;  /* the number of the boards' state at the end */
    bool out_of_time;
} TuneSummary;

const Target *task_target(const TuneOptions *options, const Task *task);

/* Adds the counts of MORE, which followed SUM's run. */
void summary_add(TuneSummary *sum, const TuneSummary *more);

/* Goes on from what the store holds. SUMMARY is filled, and finished trials are in the store, even
 * after a failure or an interrupt. A task whose every candidate failed is a failure, and so is the
 * loss or hang of the last board. A task that the target refuses is left out, unless it refuses
 * them all. */
bool tune_workload(const Workload *workload, const TuneOptions *options, TuneSummary *summary,
                   Error *error);
