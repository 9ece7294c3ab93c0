/* The store, DIR/trials.db: the hardware, the tasks and every trial. Each call that writes is one
 * transaction, which survives the death of the process. Safe to call from several threads. */
#pragma once

#include "base/arena.h"
#include "hw/device.h"
#include "kernels/op.h"

typedef struct Store Store;

/* A model's term, a counter, or the number of points pruned for a reason. */
typedef struct {
    const char *name;
    double value;
} NamedValue;

typedef struct {
    const NamedValue *items;
    int count;
} NamedValues;

/* NAN if it is absent. */
double named_value(NamedValues values, const char *name);

typedef struct {
    int64_t id; /* given by the store */
    const char *key;
    Op op;
    const char *const *names;
    int name_count;
    int count;
    TargetKind target;
    int threads;
    double bound_us, peak_us;
    const char *default_config; /* JSON; with its prediction, the entry until a trial finishes */
    double default_predicted_us;

    /* Set by store_set_funnel, and ignored by store_set_workload. */
    int64_t enumerated, pruned;
    NamedValues prune_reasons;
} StoredTask;

typedef enum { PHASE_SEARCH, PHASE_FINAL, PHASE_COUNT } Phase;

typedef struct {
    int64_t id; /* given by the store, ascending */
    int64_t task;
    const char *config; /* JSON: knobs by name */
    bool is_default;
    Phase phase;
    int round; /* of finals, from store_next_round; 0 in the search */
    double predicted_us;
    NamedValues terms; /* of the prediction, in microseconds */

    bool finished; /* false if it was started and never heard of again */
    Timing timing; /* with SOURCE_PREDICTED, an OK outcome whose time_us is the prediction */
    NamedValues counters;
    Source source; /* given by the store */

    const char *device; /* the name of the board that ran it, or NULL */
    bool superseded;    /* retaken, or replaced in a merge: kept, but never ranked */
} StoredTrial;

/* Opens FOLDER's store for tuning, making both if need be, and records HARDWARE's description.
 * Refuses a store of other hardware, another source or a newer version, and one that another
 * process is tuning into. */
Store *store_open(const char *folder, const Hardware *hardware, Source source, Error *error);

/* Opens an existing store for reading, which works while a tuner writes to it. */
Store *store_open_existing(const char *folder, Error *error);
void store_close(Store *store); /* accepts NULL */

const Hardware *store_hardware(const Store *store);
Source store_source(const Store *store);
const char *phase_name(Phase phase);

/* Records the start of a run, to which later trials belong. WORKLOAD is the input's path. The
 * store is no longer the shard that an earlier run made it. */
bool store_begin_run(Store *store, const char *workload, const char *strategy, uint64_t seed,
                     Error *error);

/* Makes TASKS, in this order, the current workload and sets their ids. A key seen before keeps its
 * id and trials. Other tasks stay in the store but leave the table. */
bool store_set_workload(Store *store, StoredTask *tasks, int count, Error *error);
bool store_set_funnel(Store *store, int64_t task, int64_t enumerated, int64_t pruned,
                      NamedValues reasons, Error *error);

/* The plan of the current workload, as JSON; store_set_workload drops it. NULL if there is none. */
bool store_set_plan(Store *store, const char *plan, Error *error);
bool store_plan(Store *store, Arena *arena, const char **plan, Error *error);

/* Adds COUNT trials, all or none, and sets their ids. Add a round of finals in one call. A trial
 * that is not yet finished is completed by store_finish_trial, which saves timing and counters. */
bool store_add_trials(Store *store, StoredTrial *trials, int count, Error *error);
bool store_finish_trial(Store *store, const StoredTrial *trial, Error *error);

/* Marks a trial as superseded. One may also be added so. */
bool store_supersede_trial(Store *store, int64_t trial, Error *error);

/* Removes a trial that is not finished. */
bool store_forget_trial(Store *store, int64_t trial, Error *error);

/* Puts what has been written on the disk, so that it also survives a crash of the machine. */
bool store_flush(Store *store, Error *error);

/* The number for TASK's next round of finals, from 1. */
bool store_next_round(Store *store, int64_t task, int *round, Error *error);

/* The current workload in its order, and a task's trials from the oldest. ARENA holds them. */
bool store_tasks(Store *store, Arena *arena, StoredTask **tasks, int *count, Error *error);
bool store_trials(Store *store, int64_t task, Arena *arena, StoredTrial **trials, int *count,
                  Error *error);
