/* nputune merge */
#include "results/merge.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "results/html/document.h"
#include "results/report.h"
#include "tuner/cli/command.h"
#include "tuner/explain/code.h"

static void show_summary(const Arguments *arguments, const MergeSummary *summary,
                         const Table *table, const char *path) {
    if (summary->shared_tasks > 0)
        log_note(
            "%d task%s timed in several folders; each is ranked in the one where it gained most",
            summary->shared_tasks, summary->shared_tasks == 1 ? " was" : "s were");
    log_note("%d task%s and %lld trials; wrote %s", table->entry_count,
             table->entry_count == 1 ? "" : "s", (long long)summary->trials, path);
    if (!arguments->json)
        return;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "table", path);
    cJSON_AddNumberToObject(json, "tasks", table->entry_count);
    cJSON_AddNumberToObject(json, "trials", (double)summary->trials);
    cJSON_AddNumberToObject(json, "shared_tasks", summary->shared_tasks);
    cJSON_AddNumberToObject(json, "missing_tasks", summary->missing_tasks);
    cJSON *missing = cJSON_AddArrayToObject(json, "missing_shards");
    for (int index = 0; index < summary->missing_shard_count; index++)
        cJSON_AddItemToArray(missing, cJSON_CreateNumber(summary->missing_shards[index]));
    command_print_json(json);
}

static bool run_merge(const Arguments *arguments, Error *error) {
    const char *folder = option_text(arguments, "out", NULL);
    MergeSummary summary;
    Table table = {0};
    char *path = xprintf("%s/table.json", folder);
    Store *store =
        store_merge(arguments->operands, arguments->operand_count, folder, &summary, error);
    bool ok = store && table_from_store(store, &table, error) && table_write(&table, path, error) &&
              report_write(store, folder, error) &&
              report_write_html(store, code_replay, folder, error);
    Error hazard;
    if (ok && !table_check_hangs(&table, &hazard))
        log_warning("%s", hazard.message);
    if (ok)
        show_summary(arguments, &summary, &table, path);
    store_close(store);
    table_free(&table);
    free(summary.missing_shards);
    free(path);
    return ok;
}

const Command merge_command = {
    .name = "merge",
    .operands = "DIR...",
    .min_operands = 1,
    .max_operands = 100000,
    .summary = "join the folders of a farm's shards, or of any runs on like hardware",
    .options =
        (const Option[]){
            {"out", "DIR", "the folder for the result; what it already holds is kept",
             .required = true},
            {NULL},
        },
    .examples = (const char *const[]){"nputune merge shards/* --out tuned", NULL},
    .run = run_merge,
};
