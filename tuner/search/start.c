/* Takes starting points from a table, which may be of other hardware. Only its configurations carry
 * over: they are checked and timed like any other. */
#include "base/log.h"
#include "results/table.h"
#include "tuner/search/tuning.h"

static bool find_start(const Table *table, const TaskState *task, Config *config) {
    const Space *space = &task->history.space;
    bool found = false;
    for (int index = 0; !found && index < table->entry_count; index++) {
        const TableEntry *entry = &table->entries[index];
        if (entry->target != space->hardware->target || !op_equal(&entry->op, &task->task->op))
            continue;
        cJSON *json = cJSON_Parse(entry->config);
        found = json && config_from_json(space, json, config, &(Error){0});
        cJSON_Delete(json);
    }
    return found;
}

void plan_starts(Tuning *tuning, const Table *table) {
    int count = 0;
    for (TaskState *task = tuning->tasks; task < tuning->tasks + tuning->task_count; task++) {
        if (task->history.trial_count > 0 || !find_start(table, task, &task->pick))
            continue;
        task->has_pick = !config_equal(&task->pick, &task->default_config);
        count++;
    }
    log_note("%d of %d tasks start from the table for '%s'", count, tuning->task_count,
             table->hardware.identity);
}
