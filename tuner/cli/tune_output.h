/* What `nputune tune` shows while it works and when it ends. */
#pragma once

#include "results/steadiness.h"
#include "results/table.h"
#include "tuner/search/driver.h"

/* The context of the two functions below. Zero it to start, and delete REFUSED at the end. */
typedef struct {
    double last_line_s;
    cJSON *refused; /* an array, or NULL while every task is accepted */
    Steadiness steadiness;
} TuneDisplay;

/* A bar on a terminal, and otherwise a plain line now and then. */
void tune_show_progress(void *context, const Progress *progress);
void tune_show_refusal(void *context, const Task *task, const char *reason);

/* Appends the closing table: a row for each layer, and a total for each source. A changing
 * model has one for each hot shape, and one for its generic kernels. */
void tune_format_table(const Table *table, const TuneDisplay *display, Text *text);

/* The caller deletes the result. */
cJSON *tune_summary_json(const Table *table, const TuneSummary *summary, const TuneDisplay *display,
                         double elapsed_s);
