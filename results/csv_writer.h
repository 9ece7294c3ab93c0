/* Writes CSV that a spreadsheet opens safely. */
#pragma once

#include "base/text.h"

typedef struct {
    Text *text;
    bool in_row;
} CsvWriter;

/* Text that a spreadsheet would run as a formula gets an apostrophe before it. */
void csv_put_text(CsvWriter *writer, const char *value);

/* NAN is an empty cell. */
void csv_put_number(CsvWriter *writer, double value);
void csv_put_texts(CsvWriter *writer, const char *const *values, int count);

/* One cell of NAMES with spaces between them. */
void csv_put_joined(CsvWriter *writer, const char *const *names, int count);
void csv_end_row(CsvWriter *writer);

/* CELL without the apostrophe that csv_put_text puts before a formula. */
const char *csv_unguarded(const char *cell);
