/* The stages of a merge. All work on private copies, and number the parts by their place. */
#pragma once

#include "results/database.h"
#include "results/merge.h"

typedef struct {
    Store *store;
    int64_t runs, trials;
    char *signature; /* orders the parts that those leave tied */
} Part;

typedef struct {
    Part *parts; /* in an order that follows from their contents, the fullest first */
    int part_count;
    Store *result;
    MergeSummary *summary;
} Merge;

/* What tells a run from every other. Stores before version 3 have no tokens. */
#define RUN_IDENTITY                                                                               \
    "coalesce(token, json_array(started, version, workload, strategy, seed, hardware))"

/* Fills the result's runs, tasks and trials. */
bool merge_trials(Merge *merge, Error *error);

/* Then gives it a current workload and a plan. */
bool merge_workload(Merge *merge, Error *error);
