#include "results/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "results/csv_writer.h"
#include "results/json.h"

typedef struct {
    const char **items;
    int count;
} Names;

typedef struct {
    StoredTrial *items;
    int count;
} Trials;

/* Terms and counters differ by target, so the trials decide which columns there are. */
typedef struct {
    Arena arena;
    StoredTask *tasks;
    Trials *trials; /* of each task */
    int task_count;
    Names terms, counters;
} Report;

static void collect_names(NamedValues values, Names *names) {
    for (int i = 0; i < values.count; i++) {
        int known = 0;
        while (known < names->count && strcmp(names->items[known], values.items[i].name) != 0)
            known++;
        if (known == names->count)
            *ARRAY_PUSH(names->items, names->count) = values.items[i].name;
    }
}

/* Moves each model_NAME to the right of NAME. */
static void pair_with_predictions(Names *names) {
    static const char prefix[] = "model_";
    const char **items = names->items;
    for (int counter = 0; counter < names->count; counter++)
        for (int from = 0; from < names->count; from++) {
            const char *name = items[from];
            if (strncmp(name, prefix, strlen(prefix)) != 0 ||
                strcmp(name + strlen(prefix), items[counter]) != 0)
                continue;
            int to = from < counter ? counter : counter + 1, step = from < to ? 1 : -1;
            for (int at = from; at != to; at += step)
                items[at] = items[at + step];
            items[to] = name;
            break;
        }
}

static bool load(Store *store, Report *report, Error *error) {
    if (!store_tasks(store, &report->arena, &report->tasks, &report->task_count, error))
        return false;
    report->trials = arena_alloc(&report->arena, report->task_count * sizeof(Trials));
    for (int task = 0; task < report->task_count; task++) {
        Trials *trials = &report->trials[task];
        if (!store_trials(store, report->tasks[task].id, &report->arena, &trials->items,
                          &trials->count, error))
            return false;
        for (int i = 0; i < trials->count; i++) {
            collect_names(trials->items[i].terms, &report->terms);
            collect_names(trials->items[i].counters, &report->counters);
        }
    }
    pair_with_predictions(&report->counters);
    return true;
}

static void put_header(CsvWriter *writer, Report *report) {
    static const char *const headings[] = {
        "name",    "key",       "config",   "phase",         "source",     "outcome",
        "detail",  "governor",  "trial",    "round",         "default",    "predicted_us",
        "time_us", "error_pct", "bound_us", "min_us",        "median_us",  "spread",
        "runs",    "dropped",   "cpu_mhz",  "temperature_c", "superseded", "device",
    };
    csv_put_texts(writer, headings, COUNT_OF(headings));
    for (int i = 0; i < report->terms.count; i++)
        csv_put_text(writer, arena_printf(&report->arena, "model_%s_us", report->terms.items[i]));
    csv_put_texts(writer, report->counters.items, report->counters.count);
    csv_end_row(writer);
}

static void put_named(CsvWriter *writer, const Names *names, NamedValues values) {
    for (int column = 0; column < names->count; column++) {
        double value = NAN;
        for (int i = 0; i < values.count; i++)
            if (strcmp(values.items[i].name, names->items[column]) == 0)
                value = values.items[i].value;
        csv_put_number(writer, value);
    }
}

static void put_timing(CsvWriter *writer, const StoredTask *task, const StoredTrial *trial) {
    const Timing *timing = &trial->timing;
    /* A prediction has no time to be compared with. */
    double if_run = trial->source == SOURCE_PREDICTED || !trial->finished ? NAN : 1;
    double time_us = if_run * timing->time_us;
    const double numbers[] = {
        trial->predicted_us,
        time_us,
        100 * (trial->predicted_us / time_us - 1),
        task->bound_us,
        if_run * timing->min_us,
        if_run * timing->median_us,
        if_run * timing->spread,
        if_run * timing->runs,
        if_run * timing->dropped,
        timing->runs ? timing->conditions.cpu_mhz : NAN,
        timing->runs ? timing->conditions.temperature_c : NAN,
    };
    for (int i = 0; i < COUNT_OF(numbers); i++)
        csv_put_number(writer, numbers[i]);
}

static void put_trial(CsvWriter *writer, Report *report, const StoredTask *task,
                      const StoredTrial *trial) {
    const char *texts[] = {
        task->name_count ? task->names[0] : "",
        task->key,
        json_describe_config(trial->config, &report->arena),
        phase_name(trial->phase),
        source_name(trial->source),
        trial->finished ? outcome_name(trial->timing.outcome) : "unfinished",
        trial->timing.detail,
        trial->timing.conditions.governor,
    };
    csv_put_texts(writer, texts, COUNT_OF(texts));
    csv_put_number(writer, (double)trial->id);
    csv_put_number(writer, trial->round);
    csv_put_number(writer, trial->is_default);
    put_timing(writer, task, trial);
    csv_put_number(writer, trial->superseded);
    csv_put_text(writer, trial->device ? trial->device : "");
    put_named(writer, &report->terms, trial->terms);
    put_named(writer, &report->counters, trial->counters);
    csv_end_row(writer);
}

bool report_format_csv(Store *store, Text *text, Error *error) {
    Report report = {0};
    CsvWriter writer = {text};
    bool ok = load(store, &report, error);
    if (ok)
        put_header(&writer, &report);
    for (int task = 0; ok && task < report.task_count; task++)
        for (int i = 0; i < report.trials[task].count; i++)
            put_trial(&writer, &report, &report.tasks[task], &report.trials[task].items[i]);
    free((void *)report.terms.items);
    free((void *)report.counters.items);
    arena_free(&report.arena);
    return ok;
}

bool report_write(Store *store, const char *folder, Error *error) {
    Text text = {0};
    char *path = xprintf("%s/report.csv", folder);
    bool ok =
        report_format_csv(store, &text, error) && file_write(path, text.data, text.length, error);
    free(path);
    text_free(&text);
    return ok;
}
