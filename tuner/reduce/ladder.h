/* The steps between a model and its program, in order, and runs with only the first few of them. */
#pragma once

#include "tuner/reduce/oracle.h"

enum { MAX_RUNGS = 64 };

typedef struct {
    FaultKind kind;
    const char *name;
    int index; /* of a rule */
} Rung;

/* A run at height N has rungs 1 to N switched on. The last rung stands for the first dense step's
 * configuration, and each height above it adds another step's. */
typedef struct {
    const Reducer *reducer;
    const SuspectModel *model;
    Rung rungs[MAX_RUNGS];
    int count;
    const char *const *switches; /* of passes: the user's, or the table's */
    int switch_count;
    bool half; /* fp32 layers may run in fp16 */
} Ladder;

enum { LADDER_TOP = 1 << 30 };

typedef struct {
    Verdict verdict;
    int top;          /* the least height with everything on; 0 unless the model got a plan */
    const char *node; /* the dense step whose configuration came last, or NULL */
    Suspect kernel;   /* that step's */
    TargetKind target;
} Attempt;

/* ARENA holds the strings of LADDER and of ATTEMPT. */
void ladder_init(Ladder *ladder, const Reducer *reducer, const SuspectModel *model, Arena *arena);

/* Runs PROBLEM and compares it with the oracle, or with those of EXPECTED, which may be NULL, that
 * have content. False only if the device itself fails. */
bool ladder_run(const Ladder *ladder, const Problem *problem, int height, const Tensor *expected,
                Arena *arena, Attempt *attempt, Error *error);
