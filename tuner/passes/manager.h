/* Runs the list of passes that turns a loaded model into the graph that fusion works on. */
#pragma once

#include "tuner/passes/list.h"

enum { PASS_COUNT = 13 };

typedef enum {
    PASS_ONCE = 1,     /* runs in the first round only */
    PASS_REQUIRED = 2, /* cannot be switched off */
} PassFlag;

typedef struct {
    const char *name;
    Pass *run;
    unsigned flags;
} PassRow;

extern const PassRow pass_list[PASS_COUNT];

/* Zeroed, the defaults. */
typedef struct {
    const char *const *switches; /* as --pass takes them: "NAME=on", "NAME=off" or "NAME=default" */
    int switch_count;
    int rounds;          /* how often the list runs; 0 for twice */
    const PassRow *list; /* pass_list with other functions in it, or NULL */
} PassOptions;

/* Refuses an unknown pass or setting, listing the valid ones, as passes_run does. */
bool passes_check(const PassOptions *options, Error *error);

/* Rewrites a graph from model_load. OPTIONS may be NULL. Renumbers nodes and values, so that ids
 * are in a canonical topological order; inputs and outputs keep their names and positions.
 * Warns of the convolutions and products that no dense node can express. */
bool passes_run(Graph *graph, const PassOptions *options, Error *error);
