/* The knobs of a tiling rule, which points are legal, and the default. None of that depends on the
 * operator's batch, height or width. See Generator for the contracts. */
#pragma once

#include "kernels/rknpu/plan.h"

typedef enum {
    GENERIC_TILE_REDUCTION,
    GENERIC_KERNEL_TILES,
    GENERIC_DATA_BANKS,
    GENERIC_WIDTH,
    GENERIC_TASK_PIXELS,
    GENERIC_CORES,
    GENERIC_SPLIT,
    GENERIC_ORDER,
    GENERIC_JOB_TASKS,
    GENERIC_KNOB_COUNT
} GenericKnob;

enum { GENERIC_REASON_COUNT = 7 };

extern const char *const rknpu_generic_reasons[GENERIC_REASON_COUNT];

bool rknpu_generic_open(Space *space, Error *error);
int rknpu_generic_check(const Space *space, const Config *config, int fixed);
Config rknpu_generic_default(const Space *space);

/* The rule of a point, but for what the operator's values and the CPU's pace decide. */
RknpuRule rknpu_generic_rule(const Space *space, const Config *config);

/* That rule at the operator's own shape; false as for rknpu_rule_tile. */
bool rknpu_generic_tiling(const Space *space, const Config *config, RuleTiling *tiling);

/* What packing an atom of the input costs, and finishing and unpacking one of the output. */
HostCost rknpu_pack_cost(const Op *op, const RknpuFacts *facts);
HostCost rknpu_unpack_cost(const HostEpilogue *epilogue);

/* All the work of one core of such a tiling. */
RknpuWork rknpu_generic_core_work(const Op *op, const RknpuPlan *plan, int core);
