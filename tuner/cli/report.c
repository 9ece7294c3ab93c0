#include "results/report.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "results/html/document.h"
#include "tuner/cli/command.h"
#include "tuner/explain/code.h"

static bool run_report(const Arguments *arguments, Error *error) {
    const char *folder = arguments->operands[0];
    Store *store = store_open_existing(folder, error);
    bool ok = store && report_write(store, folder, error) &&
              report_write_html(store, code_replay, folder, error);
    store_close(store);
    if (!ok)
        return false;
    char *path = xprintf("%s/report.csv", folder);
    char *page = xprintf("%s/report.html", folder);
    log_note("Wrote %s and %s", page, path);
    if (arguments->json) {
        cJSON *json = cJSON_CreateObject();
        cJSON_AddStringToObject(json, "csv", path);
        cJSON_AddStringToObject(json, "html", page);
        command_print_json(json);
    }
    free(page);
    free(path);
    return true;
}

const Command report_command = {
    .name = "report",
    .operands = "DIR",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "set predictions beside times, in DIR/report.html and DIR/report.csv",
    .examples = (const char *const[]){"nputune report tuned", NULL},
    .run = run_report,
};
