/* From a model to its plan. */
#pragma once

#include "results/table.h"
#include "tuner/plan/plan.h"
#include "tuner/workload.h"

typedef enum { SELECTION_COST, SELECTION_GREEDY } Selection;

/* Beside an NPU: whether it takes every dense step that it can run, or only those that pay. */
typedef enum { PLACEMENT_NPU, PLACEMENT_COST } Placement;

/* The values of --selection and --placement, in those orders, with a NULL after them. */
extern const char *const selection_names[], *const placement_names[];

typedef struct {
    ShapeOptions shapes;
    const char *const *passes; /* the values of --pass, as typed */
    int pass_count;

    const Hardware *hardware;
    int threads;
    /* Or NULL. Its entries give costs and configurations, and its plan is followed where it fits.
     * The caller checks that it is for this hardware. */
    const Table *table;
    bool fp16;         /* --precision fp16: fp32 dense steps take half precision */
    const char *mixed; /* the record of a choice of precisions, for plan_freeze; or NULL */
    Selection selection;
    Placement placement;
    unsigned skipped_fusions; /* a bit for each of fusion_rule_name's */

    bool skip_configs;     /* leave the model's picks NULL: each takes a walk of a tile space */
    bool keep_unsupported; /* plan an unsupported node as a step of its own, and do not refuse */

    /* For tuning, of the chip's dense steps that the table lacks. */
    double optimism; /* the share taken off their predictions, to find the close calls */
    bool tuned_only; /* they are a last resort */
} PlanOptions;

/* Imports PATH, runs the passes and the rules, and selects. A model that cannot run is refused
 * with one message that lists every missing operator. The caller frees GRAPH and PLAN, even after
 * a failure; PLAN points into GRAPH, but not into the table. */
bool model_plan(const char *path, const PlanOptions *options, Graph *graph, Plan *plan,
                Error *error);

/* The same for a graph as model_load leaves it: bound, inferred and sorted. */
bool graph_plan(Graph *graph, const PlanOptions *options, Plan *plan, Error *error);

/* Only the first stage: the passes and fusion_simplify. */
bool graph_prepare(Graph *graph, const PlanOptions *options, Error *error);

/* As asked for, or as the table's plan says. */
bool plan_is_fp16(const PlanOptions *options);

/* Only the last stage, for a graph that graph_prepare has been through. */
bool plan_select(const Graph *graph, const PlanOptions *options, Plan *plan, Error *error);

/* Refuses such a graph if it cannot run, listing every missing operator. */
bool graph_check_support(const Graph *graph, Error *error);

/* Adds the dense steps on TARGET. Each counts once, and brings the names of its dense nodes. */
void plan_add_tasks(const Graph *graph, const Plan *plan, TargetKind target, Workload *workload);

/* PLAN as JSON for Table.plan, held by ARENA. */
const char *plan_freeze(const Graph *graph, const Plan *plan, const PlanOptions *options,
                        Arena *arena);
