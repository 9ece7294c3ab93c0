/* What the parts of the explain command share. */
#pragma once

#include "tuner/cli/planning.h"
#include "tuner/explain/subject.h"

typedef struct {
    const Arguments *arguments;
    const char *path, *op, *config;
    Planning planning;
    Graph graph;
    Plan plan;
    Workload workload;
    Store *store;        /* beside the table, or NULL */
    const char *refusal; /* the first rule that --config broke, or NULL */
    Text text;           /* of the stage in hand */
    cJSON *json;         /* likewise */
} Explaining;

/* Whether --op is absent or among NAMES. */
bool explain_is_chosen(const Explaining *job, const char *const *names, int count);
bool explain_fail_unknown_op(const Explaining *job, Error *error);

/* A stage of an operator list, or of the dense steps of a model that is already planned. */
bool explain_tasks(Explaining *job, Stage stage, Error *error);

/* Fills in the job's workload and store, for explain_tasks. */
bool explain_find_tasks(Explaining *job, Error *error);
