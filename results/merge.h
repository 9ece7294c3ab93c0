/* Merging stores, such as those of a farm's shards. */
#pragma once

#include <cjson/cJSON.h>

#include "results/store.h"

typedef struct {
    int shared_tasks;    /* that were timed apart in several stores, of which one is ranked */
    int missing_tasks;   /* of a sharded workload, that no store has */
    int *missing_shards; /* the caller frees it, even after a failure */
    int missing_shard_count;
    int64_t trials;
} MergeSummary;

/* Makes OUT's store the union of itself, if there is one, and those of COUNT FOLDERS, or changes
 * nothing. The order of FOLDERS does not matter, and only OUT is written. Logs a warning for what
 * is missing. Returns the result for reading; until it is closed, nobody can tune into OUT. */
Store *store_merge(const char *const *folders, int count, const char *out, MergeSummary *summary,
                   Error *error);

/* Records that the current run is a shard. JSON has its "index" and "count", the name of its
 * "split", and "choices" of the whole workload, the best first: each has "tasks" and may have a
 * "plan". */
bool store_set_shard(Store *store, const char *json, Error *error);

/* Warns if STORE, in FOLDER, holds just one shard of its workload. */
bool store_warn_if_shard(Store *store, const char *folder, Error *error);

/* One of those tasks. */
cJSON *merge_task_json(const char *key, const char *const *names, int name_count, int count);
