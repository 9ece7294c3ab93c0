/* A plan walked at several shapes, for programs that differ only in their numbers. */
#pragma once

#include "kernels/loop/region.h"
#include "tuner/runner/network.h"

/* Of an operand of a dense step. A kernel's pitch is fixed unless its channels vary, so an operand
 * whose pitch MOVES with the shape gets compact rows. */
typedef struct {
    int first; /* at sample 0 */
    bool moves;
} TracedPitch;

/* Set the first two fields, and zero the rest. */
typedef struct {
    int sample_count, typical;
    Region **calls; /* for each call of loops, its region at every sample */
    int call_count;
    TracedPitch (*pitches)[OPERAND_COUNT]; /* by step of the plan */
    bool stale; /* a pitch was found to move, so all must be recorded again */
} Trace;

/* Keeps the regions of SAMPLE, at whose shape GRAPH and PLAN are. Start with sample 0. */
bool trace_record(const Graph *graph, const Plan *plan, const Hardware *hardware, Trace *trace,
                  int sample, Error *error);

/* Once all are recorded, makes the network of SAMPLE from generic code. Its temporaries are left
 * for arena_plan, and it has modules only if it COMPILES. The caller frees NETWORK, even after a
 * failure. */
bool trace_build(const Graph *graph, const Plan *plan, const Hardware *hardware, Trace *trace,
                 int sample, bool compiles, Network *network, Error *error);
void trace_free(Trace *trace);
