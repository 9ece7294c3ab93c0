/* An operator as named columns: the one form that operator lists, tables and the store share. */
#pragma once

#include <cjson/cJSON.h>

#include "kernels/op.h"
#include "results/csv_writer.h"

enum { OP_COLUMN_COUNT = 29 };

const char *op_column_name(int column);

/* CELLS has a text for each column, NULL or empty where none is given. An error names the column.
 * The result is valid. */
bool op_from_cells(const char *const cells[OP_COLUMN_COUNT], Op *op, Error *error);
bool op_from_json(const cJSON *json, Op *op, Error *error);

/* Only the columns that OP needs, and "varying" if it is generic. The caller deletes the result. */
cJSON *op_to_json(const Op *op);

/* A cell for every column. */
void op_put_header(CsvWriter *writer);
void op_put_cells(CsvWriter *writer, const Op *op);

/* Reads a whole number from LOW to HIGH, also as spreadsheets write it: "64.0". */
bool cell_to_int(const char *column, const char *cell, int low, int high, int *value, Error *error);

/* Whether two words are the same but for letter case, spaces, hyphens and underscores. */
bool same_word(const char *a, const char *b);
