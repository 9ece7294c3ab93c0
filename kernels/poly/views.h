/* The views of a point that follow from its nest alone. */
#pragma once

#include "kernels/generator.h"
#include "kernels/poly/schedule.h"

enum { NEST_MAX_LEVELS = 16 };

typedef struct {
    Op op; /* as the kernel runs it, which may be a reshaped or padded form of the task's */
    LoopLevel levels[NEST_MAX_LEVELS];
    int count;
    int tile_depth; /* the levels above the tile that VIEW_SETS describes */
} TiledNest;

static inline void tiled_nest_add(TiledNest *nest, LoopDim dim, int step, bool parallel) {
    nest->levels[nest->count++] = (LoopLevel){dim, step, parallel};
}

/* Any view but VIEW_FOOTPRINT, of a nest that runs TASK. */
bool poly_describe_view(const Op *task, const TiledNest *nest, View view, Text *text, Error *error);
