/* A plan: the groups chosen to cover a graph, where each runs, and in what order. */
#pragma once

#include "hw/device.h"
#include "tuner/fusion/candidates.h"

typedef struct {
    Group group; /* under --precision fp16 its op is fp16, while the graph's values stay fp32 */
    TargetKind target;
    const char *key, *config; /* of a dense step: its task, and its knobs as JSON */
    bool from_table;          /* or else the configuration is the model's pick */
    double time_us;
    Source source;
    double transfer_us;  /* predicted, to convert what it reads or writes across the NPU's border */
    bool fallback;       /* a dense step that runs on the CPU beside an NPU */
    const char *refusal; /* of a fallback that the NPU cannot run at all; otherwise NULL */
    uint64_t id;         /* finds it again in a model of the same structure */
    const char *reason; /* why this group and this target; for a fallback, the rule that it broke */
} PlanStep;

typedef struct {
    PlanStep *steps; /* producers first */
    int step_count;
    int threads;
    bool fp16; /* as asked for, or as the table's plan says */
    Arena arena;
    bool unshared; /* each temporary keeps a buffer of its own */
} Plan;

/* Whether the table lacks the step. A layer that falls back to the CPU is not its business. */
static inline bool plan_step_is_miss(const PlanStep *step) {
    return step->group.kind == GROUP_DENSE && !step->from_table && !step->fallback;
}

void plan_free(Plan *plan);
