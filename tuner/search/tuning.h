/* The state of one run, shared by the files of the driver.
 *
 * Threads: a worker holds the run's one lock all the time, and lets go of it only around device
 * calls, compiling, making data, enumerating and sleeping. So the store, the summary and the
 * histories need no lock of their own, but other tasks may change during board_time and
 * tuning_sleep. A batch's board and its pending trials belong to its worker, but other workers
 * may be timing other batches of its task, and the task's trials may move in memory. */
#pragma once

#include "kernels/trial.h"
#include "tuner/search/board.h"
#include "tuner/search/driver.h"
#include "tuner/search/feedback.h"

enum {
    BATCH_TRIALS = 4, /* new candidates timed together */
    FINALISTS = 3,    /* besides the default */
    BATCH_MAX = BATCH_TRIALS + 1,
    ROUND_MAX = 16,
    FINAL_EFFORT = 3, /* a finalist gets this many times the runs of a trial */
};

typedef struct {
    int trial;
    TrialBuild made;
    int users; /* batches that are queued or under way */
} Kernel;

typedef struct {
    const Task *task;
    int64_t id; /* in the store */
    char *key;
    History history;
    Config default_config;
    Config pick;   /* the model's, where a time limit calls for it */
    bool has_pick; /* and it is not the default */
    double bound_us;
    double gain;      /* the strategy's likely_gain after the latest batch, or 0 if unknown */
    double record_us; /* the least time of a sweep's anchor, or 0 */
    size_t network_bytes;
    bool deterministic; /* one run gives the time, so nothing is ever timed again */
    bool has_marks;     /* that a closed link left in the store */
    bool enumerated;
    bool exhausted; /* the strategy has no more points */
    bool settled;   /* its finals are newer than its trials */

    /* Kept from batch to batch while memory allows. */
    TrialData *data;
    Kernel **kernels;
    int kernel_count;
    int last_round;
    int batches; /* being prepared, queued or under way */

    /* What making the data, and timing one candidate, last took; 0 until known. */
    double data_s, timing_s;
    double enumerate_s;
} TaskState;

/* Trials of one task that are timed in turn. In the search, all are pending but the first, which
 * anchors their times. */
struct Batch {
    TaskState *task;
    Phase phase;
    int trials[BATCH_MAX];
    int count;
    Board *board;    /* that times it; NULL while it is planned, and for predictions */
    bool retakes;    /* of trials from an earlier state, after any anchor */
    bool superseded; /* its timings are stored, but count for nothing */
};

/* Batches of different tasks that are compiled together, and then timed. */
typedef struct {
    Batch batches[ROUND_MAX];
    int count;
    int wanted;       /* batches that the boards could use */
    double backlog_s; /* until they have timed what was planned before */
} Round;

typedef struct Pool Pool;

typedef struct {
    const TuneOptions *options;
    TuneSummary *summary;
    TaskState *tasks;
    int task_count;
    Board *boards;
    int board_count;
    Pool *pool; /* while workers run */
    Feedback feedback;
    double start;
    double network_us;   /* the sum of every layer's best, from budget_weigh_network */
    double retake_s;     /* spent on timing disturbed batches again */
    int state;           /* how many lasting changes the boards have made */
    bool clocks_changed; /* one of them showed in the clocks, and not only in times */
    double outdated_s;   /* spent on retaking trials of earlier states */
    int rounds;
    bool ever_built;

    /* The latest costs, for estimates. */
    double build_s; /* of one kernel on one processor */
    double data_s_per_mac;
    double enumerate_s; /* of one task */
} Tuning;

/* driver.c */
void tuning_show_progress(const Tuning *tuning, const char *stage);
bool tuning_check_hope(const Tuning *tuning, Error *error); /* false if all trials keep failing */

/* budget.c: the clock, and what there is room for. */
double tuning_now(const Tuning *tuning);
double tuning_elapsed_s(const Tuning *tuning);
bool tuning_may_go_on(const Tuning *tuning, Error *error); /* false after an interrupt */
void budget_weigh_network(Tuning *tuning);
int budget_trials_left(const Tuning *tuning, const TaskState *task);
double budget_priority(const TaskState *task);
double budget_batch_s(const Tuning *tuning, const Batch *batch);
double budget_timing_s(const Batch *batch);                      /* the part of that on a board */
double budget_share_s(const Tuning *tuning, const Batch *batch); /* with all boards at work */
double budget_finals_s(const Tuning *tuning);
double budget_left_s(const Tuning *tuning);

/* Whether SECONDS more of work end within the time limit. */
bool budget_fits(const Tuning *tuning, double seconds);

/* pool.c: the workers. The caller holds the lock from pool_start, even a failed one, to pool_stop.
 */
bool pool_start(Tuning *tuning, Error *error);
void pool_stop(Tuning *tuning);
void tuning_lock(const Tuning *tuning);
void tuning_unlock(const Tuning *tuning);

/* With the lock held: the first lets go of it until another worker calls the second, or sooner. */
void tuning_await(const Tuning *tuning);
void tuning_wake(const Tuning *tuning);
int pool_width(const Tuning *tuning);        /* how many boards can time at once; at least 1 */
bool tuning_is_ending(const Tuning *tuning); /* so that nothing is worth waiting for */

/* Prepares and times what PLAN gives, until it has nothing more and every board is idle. */
bool pool_run_stage(Tuning *tuning, const char *stage, void (*plan)(Tuning *, Round *),
                    Error *error);

/* Has each working board call reference_time for a prepared batch. */
bool pool_run_reference(Tuning *tuning, const Batch *reference, Error *error);

/* Device.time, without the lock, on BOARD, which is marked as lost if that fails. */
bool board_time(Tuning *tuning, Board *board, const Candidate *candidates, int count,
                const TimingOptions *options, Timing *timings, Error *error);

/* Without the lock. Ends early after an interrupt and at the time limit. */
void tuning_sleep(Tuning *tuning, double seconds);

/* pool_reference.c. Finds the speed of each board of a pool, once, with a kernel that works. */
bool reference_compare(Tuning *tuning, Error *error);
bool reference_time(Tuning *tuning, Board *board, Error *error);

/* board.c. Tries a lost BOARD again and again, until it is back or abandoned, or the run ends. */
void board_recover(Tuning *tuning, Board *board);

/* plan.c: each fills a round with its stage's next work, and leaves it empty when that is done. */
void plan_defaults(Tuning *tuning, Round *round);
void plan_search(Tuning *tuning, Round *round);
void plan_finals(Tuning *tuning, Round *round);
Batch plan_final_batch(TaskState *task);

/* start.c: makes TABLE's winner, if it is legal here, the pick of each task that has no trial. */
void plan_starts(Tuning *tuning, const Table *table);

/* Finds the model's pick for each task that has no trial, the largest first, while time allows. */
void plan_picks(Tuning *tuning);

/* Makes TASK's shortlist, once. Safe for different tasks at the same time. */
void task_enumerate(const Tuning *tuning, TaskState *task);

/* Updates TASK's gain, once it has a shortlist and a batch of trials. */
void task_estimate_gain(const Tuning *tuning, TaskState *task);

/* prepare.c: data and compiled kernels, in bounded memory. */
bool round_prepare(Tuning *tuning, const Round *round, Error *error); /* holds each batch */
void batch_hold(const Batch *batch); /* keeps its data and kernels until batch_let_go */
void batch_let_go(const Batch *batch);
bool tuning_has_spare_memory(const Tuning *tuning); /* to prepare ahead of the boards */
bool round_has_room(const Round *round, const TaskState *task);
Kernel *task_kernel(const TaskState *task, int trial); /* or NULL */
void task_keep_finalists(TaskState *task);
void task_release(TaskState *task);

/* measure.c: times a prepared batch, and records it. */
bool batch_measure(Tuning *tuning, const Batch *batch, Error *error);

/* record.c: to and from the store. */
bool record_workload(Tuning *tuning, Error *error);

/* Stores the tasks again, so that the table gives the pick for those that were never tried. */
bool record_picks(Tuning *tuning, Error *error);
bool record_load(Tuning *tuning, TaskState *task, Error *error);
bool record_funnel(Tuning *tuning, const TaskState *task, Error *error);

/* False for a trial that never finished, and for one whose point has since left the space. */
bool record_config(const Space *space, const StoredTrial *stored, Config *config);
double record_levelled_us(const StoredTrial *stored);

/* Stores that COUNT TRIALS of BATCH's task are about to run on its board, as hang.h describes.
 * ARENA holds the texts of MARKS. */
bool record_marks(Tuning *tuning, const Batch *batch, const int *trials, int count,
                  StoredTrial *marks, Arena *arena, Error *error);

/* Stores a timing for each trial of BATCH, all or none. */
bool record_batch(Tuning *tuning, const Batch *batch, const Timing *timings, Error *error);
