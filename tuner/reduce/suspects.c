#include "tuner/reduce/suspects.h"

#include <string.h>

#include "base/memory.h"
#include "kernels/checked.h"
#include "tuner/targets.h"

static bool is_asked_for(const Suspects *suspects, const char *const *names, int count) {
    for (int i = 0; suspects->only && i < count; i++)
        if (strcmp(names[i], suspects->only) == 0)
            return true;
    return !suspects->only;
}

/* Under --precision fp16, an fp32 row was tuned as an fp16 one. */
static bool is_wanted(const Suspects *suspects, const Workload *workload, const Op *op,
                      const char *const *names, int name_count) {
    Op wide = *op;
    wide.dtype = op->dtype == DTYPE_FP16 ? DTYPE_FP32 : op->dtype;
    for (int i = 0; workload && i < workload->task_count; i++) {
        const Task *task = &workload->tasks[i];
        if ((op_equal(&task->op, op) || op_equal(&task->op, &wide)) &&
            is_asked_for(suspects, task->names, task->name_count))
            return true;
    }
    return !workload && is_asked_for(suspects, names, name_count);
}

static void add(Suspects *suspects, const char *name, const Op *op, int threads,
                const char *config) {
    *ARRAY_PUSH(suspects->items, suspects->count) =
        (NamedSuspect){suspects->only ? suspects->only : name,
                       {target_for(suspects->hardware)->generator, *op, threads, config}};
}

bool suspects_from_config(Suspects *suspects, const Workload *workload, const char *config,
                          int threads, Error *error) {
    for (const Task *task = workload->tasks; task < workload->tasks + workload->task_count; task++)
        if (is_asked_for(suspects, task->names, task->name_count))
            add(suspects, task->names[0], &task->op, threads, config);
    if (suspects->count == 0 && suspects->only)
        return fail_input(error, "no operator is called '%s'", suspects->only);
    return suspects->count == 1 ||
           fail_input(error, "--config is for one operator, and there are %d; choose with --op",
                      suspects->count);
}

bool suspects_from_table(Suspects *suspects, const Workload *workload, const Table *table,
                         Error *error) {
    for (const TableEntry *entry = table->entries; entry < table->entries + table->entry_count;
         entry++)
        if (is_wanted(suspects, workload, &entry->op, entry->names, entry->name_count))
            add(suspects, entry->name_count ? entry->names[0] : entry->key, &entry->op,
                entry->threads, entry->config);
    return suspects->count > 0 || fail_input(error, "the table has no entry for '%s'",
                                             suspects->only ? suspects->only : "any operator");
}

static bool add_failed_trials(Suspects *suspects, Store *store, const StoredTask *task,
                              Error *error) {
    StoredTrial *trials;
    int count;
    if (!store_trials(store, task->id, &suspects->arena, &trials, &count, error))
        return false;
    for (int i = 0; i < count; i++)
        if (trials[i].finished && !trials[i].superseded && trials[i].timing.outcome != OUTCOME_OK)
            add(suspects, task->name_count ? task->names[0] : task->key, &task->op, task->threads,
                trials[i].config);
    return true;
}

bool suspects_from_store(Suspects *suspects, const Workload *workload, const char *folder,
                         Hardware *hardware, Error *error) {
    Store *store = store_open_existing(folder, error);
    if (!store)
        return fail_within(error,
                           "without --config or --table, a tuning's failed trials are needed");
    Hardware tuned = *store_hardware(store);
    if (checked_is_marked(hardware))
        checked_mark(&tuned);
    StoredTask *tasks = NULL;
    int count = 0, wanted = 0;
    bool ok = strcmp(tuned.identity, hardware->identity) == 0
                  ? store_tasks(store, &suspects->arena, &tasks, &count, error)
                  : fail_input(error, "%s: tuned for '%s', not for '%s'", folder, tuned.identity,
                               hardware->identity);
    *hardware = tuned;
    for (int i = 0; ok && i < count; i++)
        if (is_wanted(suspects, workload, &tasks[i].op, tasks[i].names, tasks[i].name_count)) {
            wanted++;
            ok = add_failed_trials(suspects, store, &tasks[i], error);
        }
    store_close(store);
    return ok && (wanted > 0 || fail_input(error, "%s has no trials of '%s'", folder,
                                           suspects->only ? suspects->only : "any operator"));
}
