/* The NPU's knobs, which points are legal, and the default. See Generator for the contracts. */
#pragma once

#include "kernels/rknpu/plan.h"

enum { RKNPU_REASON_COUNT = 21 };

extern const char *const rknpu_reasons[RKNPU_REASON_COUNT];

bool rknpu_open_space(Space *space, Error *error);
int rknpu_check(const Space *space, const Config *config, int fixed);

/* Mesa's rule: one core, all kernels at once, resident if they fit, and the fewest row tiles. */
Config rknpu_default_config(const Space *space);

/* The rest is shared with the generic space. */
extern const char *const rknpu_splits[], *const rknpu_orders[];

/* Refuses an operator that the NPU cannot run at any shape. */
bool rknpu_takes(const Op *op, Error *error);

/* 1, 2, 3, 4, 6, 8, 12... */
int rknpu_next_count(int count);

/* The channels of each of so many even slices of the reduction. */
int rknpu_slice_size(const RknpuFacts *facts, int slices);

/* Each adds values to a knob that has just the default's. */
void rknpu_add_slices(Knob *knob, const RknpuFacts *facts);
void rknpu_add_kernel_tiles(Knob *knob, int groups);
