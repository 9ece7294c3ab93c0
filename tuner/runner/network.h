/* A plan as one program. */
#pragma once

#include "kernels/generator.h"
#include "tuner/plan/plan.h"

typedef enum { WORK_DENSE, WORK_LOOPS, WORK_VIEW, WORK_COPY, WORK_CONVERSION } WorkKind;

/* What users see as one step: a step of the plan, or a copy or conversion that it needs. */
typedef struct {
    WorkKind kind;
    TargetKind target;
    int plan_step;      /* or -1 for a copy or conversion */
    const char **nodes; /* for those, the node that needs it, if any */
    int node_count;
    const char *detail; /* a dense step's key, the rule of a fusion, or the purpose of a copy */
    double time_us;     /* the plan's, or else predicted */
    Source source;
    int first_call, call_count; /* its steps in the program */
    uint64_t code_hash;         /* in a generic program, of the source that it added */
} NetworkStep;

typedef struct {
    const char *name;
    Tensor tensor; /* without content */
    int buffer;
} NetworkOutput;

/* It points into neither the graph nor the plan, so they may be freed before it runs. */
typedef struct {
    Build build;
    NetworkStep *steps;
    NetworkOutput *outputs;
    int step_count, output_count;
    size_t arena_bytes; /* of the CPU's temporaries */
    Arena arena;
} Network;

const char *work_kind_name(WorkKind kind);

/* Builds and compiles PLAN around INPUTS, which are in the graph's order. The caller frees NETWORK,
 * even after a failure. */
bool network_build(const Graph *graph, const Plan *plan, const Hardware *hardware,
                   const Tensor *inputs, Network *network, Error *error);

/* Gives the same steps, but generates no code. */
bool network_outline(const Graph *graph, const Plan *plan, const Hardware *hardware,
                     Network *network, Error *error);
void network_free(Network *network);

/* Output INDEX after a run, for the caller to release. */
Tensor network_output(const Network *network, const RunResult *result, int index);

/* The time of STEP in a run. Jobs on different cores overlap, so only the busiest core counts. */
double network_step_us(const Network *network, const RunResult *result, const NetworkStep *step);
