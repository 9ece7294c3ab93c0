#pragma once

#include "tuner/dynamic/fit.h"
#include "tuner/graph/graph.h"

enum { SIZE_LIKE_MAX_ELEMENTS = 64 }; /* in a constant that may follow the shape */

/* Passes all that defines a sorted graph through NUMBERS, node by node. Shapes, integer attributes
 * and the whole numbers in small constants may follow the shape; with a source they are changed. */
void graph_pass_numbers(Graph *graph, Numbers *numbers);

/* By node: where a dense one's OpShape starts among those numbers. The caller frees it. */
int *graph_find_dense_numbers(Graph *graph);
