#include <stdio.h>

#include "base/log.h"
#include "hw/device.h"
#include "results/json.h"
#include "results/op_columns.h"
#include "tuner/cli/command.h"
#include "tuner/rows.h"
#include "tuner/targets.h"

/* Leaves the prediction in time_us of ROWS[INDEX], which is closed. */
static bool predict_row(const RowOptions *options, OpList *list, int index, Observation *rows,
                        Error *error) {
    Observation *row = &rows[index];
    if (!row_open(options, list, &list->rows[index], &list->arena, row, error))
        return false;
    for (int i = 0; row->space && i < index && row->time_us == 0; i++)
        if (rows_agree(&rows[i], row))
            row->time_us = rows[i].time_us;
    FitProblem problem = rows_problem(&options->hardware);
    if (row->time_us == 0)
        row->time_us = fit_predict_us(&problem, &options->hardware, row);
    row_close(row);
    return true;
}

/* An old predicted_us column gives way to the new one. */
static void put_cells(CsvWriter *writer, const OpList *list, const char *const *cells) {
    int old = oplist_column(list, "predicted_us");
    for (int i = 0; i < list->column_count; i++)
        if (i != old)
            csv_put_text(writer, cells[i]);
}

static void print_csv(const OpList *list, const Observation *results) {
    Text text = {0};
    CsvWriter writer = {&text};
    put_cells(&writer, list, list->columns);
    csv_put_text(&writer, "predicted_us");
    csv_end_row(&writer);
    for (int i = 0; i < list->row_count; i++) {
        put_cells(&writer, list, list->rows[i].cells);
        csv_put_number(&writer, results[i].time_us);
        csv_end_row(&writer);
    }
    fputs(text_string(&text), stdout);
    text_free(&text);
}

static void print_json(const Hardware *hardware, const OpList *list, const Observation *results) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "hardware", hardware->name);
    cJSON_AddStringToObject(json, "source", source_name(SOURCE_PREDICTED));
    cJSON *rows = cJSON_AddArrayToObject(json, "rows");
    for (int i = 0; i < list->row_count; i++) {
        cJSON *row = cJSON_CreateObject();
        cJSON_AddStringToObject(row, "name", list->rows[i].name);
        cJSON_AddItemToObject(row, "op", op_to_json(&list->rows[i].op));
        cJSON_AddNumberToObject(row, "count", list->rows[i].count);
        cJSON_AddNumberToObject(row, "cores", results[i].row.cores);
        cJSON_AddNumberToObject(row, "predicted_us", round_for_output(results[i].time_us));
        cJSON_AddItemToArray(rows, row);
    }
    command_print_json(json);
}

static bool predict_list(const Arguments *arguments, OpList *list, int threads, Error *error) {
    RowOptions request = {.threads = threads,
                          .fp16 = option_given(arguments, "precision"),
                          .with_driver = option_given(arguments, "with-driver")};
    if (!rows_describe_hardware(option_text(arguments, "hw", "cpu"), &request.hardware, error))
        return false;
    Observation *results = arena_alloc(&list->arena, list->row_count * sizeof *results);
    for (int i = 0; i < list->row_count; i++)
        if (!predict_row(&request, list, i, results, error))
            return false;
    if (results[0].kind == OBSERVED_CHIP)
        log_note("These predictions are for the NPU alone; --with-driver predicts what tune would "
                 "time.");
    if (arguments->json)
        print_json(&request.hardware, list, results);
    else
        print_csv(list, results);
    return true;
}

static bool run_predict(const Arguments *arguments, Error *error) {
    int threads = 0;
    OpList list = {0};
    bool ok = option_int(arguments, "threads", 1, ROW_MAX_CORES, &threads, error) &&
              oplist_read(arguments->operands[0], &list, error) &&
              predict_list(arguments, &list, threads, error);
    oplist_free(&list);
    return ok;
}

const Command predict_command = {
    .name = "predict",
    .operands = "OPS.csv",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "predict the best time of each row of an operator list",
    .description = "Prints the same rows as CSV, with predicted_us added. No kernel is run.",
    .options =
        (const Option[]){
            {"hw", "HW", "a built-in name, a JSON file, or cpu for this machine (default)"},
            {"threads", "N",
             "for rows with no 'cores' (default: 1), or an NPU's CPU steps (default: all)"},
            {"precision", "TYPE", "predict fp32 rows in this type, as an NPU needs",
             precision_names},
            {"with-driver", NULL, "for an NPU: only what tune can build, with driver and CPU time"},
            {0},
        },
    .examples = (const char *const[]){"nputune predict ops.csv --hw rk3588-a76", NULL},
    .run = run_predict,
};
