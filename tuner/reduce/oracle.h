/* What a graph must give, and how far a right run may be from that. */
#pragma once

#include "tuner/reduce/finding.h"

typedef struct {
    double largest, mean; /* of the elements' errors */
} Allowance;

/* A graph with its inputs. Zero it to start, and free it even after a failure. */
typedef struct {
    Graph graph;
    Tensor *inputs;        /* in the graph's order */
    Graph computed;        /* each value, under the same name, with its content */
    Allowance *allowances; /* for each output */
} Problem;

/* Evaluates the graph on the host, node by node. Allowances come from further evaluations with the
 * errors that a right run may make: a count here and there after each quantisation, and the
 * rounding of fp32 or, with HALF, of fp16 after every node. So they grow as such errors do. */
bool problem_solve(Problem *problem, bool half, Error *error);
void problem_free(Problem *problem);

/* NULL if the oracle has no such value. */
const Tensor *problem_value(const Problem *problem, const char *name);

/* Whether GOT is near enough to EXPECTED as output INDEX. If not, WHY names the first wrong
 * element. */
bool problem_accepts(const Problem *problem, int index, const Tensor *got, const Tensor *expected,
                     Error *why);
