/* Where the pieces that Concats joined meet in a value. */
#pragma once

#include "tuner/graph/graph.h"

/* One piece ends before POSITION along AXIS, and the next starts there. */
typedef struct {
    int axis;
    int64_t position;
} Seam;

/* In no particular order, and each once. */
typedef struct {
    Seam *items;
    int count;
} Seams;

/* Follows VALUE back through reshapes, transposes and Concats. The caller frees the items. */
Seams seams_find(const Graph *graph, ValueId value);
