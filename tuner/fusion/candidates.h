/* The ways in which a graph's nodes could be grouped into steps. */
#pragma once

#include "tuner/graph/internal.h"

typedef enum {
    GROUP_DENSE, /* one tuned kernel */
    GROUP_LOOPS, /* generated regions: one, unless partitioning cuts it */
    GROUP_VIEW,  /* one node that moves nothing if the strides allow */
} GroupKind;

/* Nodes that could be one step. No path leaves the group and comes back. */
typedef struct {
    GroupKind kind;
    const char *rule;    /* its name, for explanations */
    int priority;        /* greedy selection takes the highest first */
    const NodeId *nodes; /* producers first */
    int node_count;

    /* GROUP_DENSE: the kernel with its epilogue, and its operands (NO_VALUE where absent). After a
     * horizontal merge there are several OUTPUTS, which are consecutive runs of its channels. The
     * weights of a merge are joined only by group_dense. */
    Op op;
    ValueId operands[DENSE_SLOTS];

    /* The values that the step must write: those used outside it, or outputs of the graph. */
    const ValueId *outputs;
    int output_count;
} Group;

typedef struct {
    Group *groups; /* every node is also a group of its own */
    int count;
    Arena arena;
} Candidates;

/* Applies the rules that are always good, to their fixed point. GRAPH is sorted, and stays so. */
bool fusion_simplify(Graph *graph, Error *error);

/* The names of those rules and of the rules that fuse, from index 0; NULL past the last. */
const char *fusion_rewrite_name(int index);
const char *fusion_rule_name(int index);

/* As fusion_simplify and fusion_find_candidates, without the rules whose bits are set in SKIPPED.
 */
bool fusion_simplify_without(Graph *graph, unsigned skipped, Error *error);
bool fusion_find_without(const Graph *graph, unsigned skipped, Candidates *candidates,
                         Error *error);

/* The caller frees CANDIDATES, even after a failure. */
bool fusion_find_candidates(const Graph *graph, Candidates *candidates, Error *error);
void candidates_free(Candidates *candidates);

bool group_holds(const Group *group, NodeId node);

/* The operator and constants of a GROUP_DENSE. What is new in them belongs to ARENA. */
bool group_dense(const Graph *graph, const Group *group, Arena *arena, Dense *dense, Error *error);
