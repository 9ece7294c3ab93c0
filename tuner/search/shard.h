/* One machine's part of a farm's work. */
#pragma once

#include "tuner/plan/model.h"
#include "tuner/search/driver.h"

enum { MAX_SHARDS = 100000 };

typedef struct {
    int index; /* from 0 */
    int count; /* 0 if the work is not split */
} Shard;

/* Reads "I/N". A NULL TEXT leaves SHARD alone. */
bool shard_parse(const char *text, Shard *shard, Error *error);

/* Tunes SHARD's tasks of WORKLOAD, and stores what a merge needs to put the whole together. GRAPH
 * is NULL for an operator list. Otherwise as tune_workload, but there may be no task. */
bool tune_shard(Shard shard, const Graph *graph, const PlanOptions *planning,
                const Workload *workload, const TuneOptions *options, TuneSummary *summary,
                Error *error);

/* The same for the tasks of a frozen PLAN that every shard agrees on. */
bool tune_planned_shard(Shard shard, const char *plan, const Workload *workload,
                        const TuneOptions *options, TuneSummary *summary, Error *error);
