/* A choice of precisions as a tuned folder keeps it. The record is JSON, which docs/formats.md
 * describes. It is the field "mixed" of the table's plan, and names by their checksums the int8
 * model that it is for and the mixed model, which lies beside the table. */
#pragma once

#include <cjson/cJSON.h>

#include "results/table.h"
#include "tuner/graph/graph.h"
#include "tuner/workload.h"

enum { MIXED_FORMAT = 1 };
#define MIXED_MODEL_NAME "mixed-precision.onnx"
#define MIXED_RECORD_NAME "mixed-precision.json" /* the record, from before there is a table */

typedef struct {
    char digits[17];
} Checksum;

Checksum checksum_digits(uint64_t hash);

/* Of an ONNX file and of its weights, which may lie in other files. */
bool model_checksum(const char *path, Checksum *checksum, Error *error);

/* TABLE's record, for the caller to delete. NULL if it has none, or TABLE is NULL. */
cJSON *mixed_record(const Table *table);

/* Whether FOLDER has a record of its own, as it has from the end of a search. */
bool mixed_is_chosen_in(const char *folder);

/* Appends one sentence, with no full stop: what was moved, and to what effect. */
void mixed_describe(const cJSON *record, Text *text);

/* As model_load, but if TABLE moves layers of the model at PATH, loads the mixed model and says so.
 * SOURCE is the table's file or folder. TABLE may be NULL. */
bool mixed_load_model(const Table *table, const char *source, const char *path,
                      const ShapeOptions *shapes, Graph *graph, Error *error);
