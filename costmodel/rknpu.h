/* The analytic model of the RK3588's NPU, its kernel drivers and the CPU steps beside it. */
#pragma once

#include "costmodel/model.h"

/* The order of its Prediction.counts. */
typedef enum {
    RKNPU_COUNT_MACS,
    RKNPU_COUNT_READ_BYTES,
    RKNPU_COUNT_WRITTEN_BYTES,
    RKNPU_COUNT_TASKS,
    RKNPU_COUNT_SUBMITS,
    RKNPU_COUNT_SYNCS,
    RKNPU_COUNT_SYNCED_BYTES,
    RKNPU_COUNTS
} RknpuCount;

extern const CostModel rknpu_model;
extern const CostModel rknpu_generic_model; /* of a tiling rule at the operator's own shape */

/* Makes HARDWARE the same chip with so many NPU cores, at other clocks. What DRAM delivers, to the
 * NPU and to the CPU, follows its clock. */
void rknpu_set_conditions(Hardware *hardware, int cores, double npu_mhz, double ddr_mhz);
