/* One task at one point, and what explain says of it at each stage. */
#pragma once

#include "results/table.h"
#include "tuner/explain/point.h"

typedef enum {
    STAGE_GRAPH,
    STAGE_FUSED,
    STAGE_LOOPS,
    STAGE_ISL,
    STAGE_SCHEDULE,
    STAGE_CODE,
    STAGE_COST,
    STAGE_ALL
} Stage;

typedef struct {
    Space space;
    Config point, winner;
    bool typed;                /* POINT is the user's, and is set beside the winner */
    const TableEntry *entry;   /* NULL if the winner is the model's pick */
    const StoredTrial *trials; /* of the task, from the oldest */
    int trial_count;
} Subject;

/* Appends STAGE, from STAGE_LOOPS to STAGE_COST, and adds its fields to the object JSON. An illegal
 * point gets only the reason. */
bool subject_describe(const Subject *subject, Stage stage, Text *text, cJSON *json, Error *error);

/* The stage STAGE_COST of a legal point. */
bool cost_describe(const Subject *subject, Text *text, cJSON *json, Error *error);

/* Appends the point's footprint, and adds it to JSON. */
bool footprint_describe(const Subject *subject, Text *text, cJSON *json, Error *error);

/* Appends OP as the operations of a graph, one a line, or FUSED into one step. */
void operator_describe(const Op *op, bool fused, Text *text);
