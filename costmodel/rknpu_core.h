/* How long one NPU core takes over its work. Tuning and the chip alone share these formulas. */
#pragma once

#include "hw/hardware.h"

/* What one core does for a layer. The time never falls when an amount grows. */
typedef struct {
    bool fp16, depthwise;
    double tasks;
    double cycles;         /* of the array: one for each pixel, tap and group of channels */
    double feature_bytes;  /* loaded into the banks before the array can use them */
    double streamed_bytes; /* weights and the DPU's operands, read while the array runs */
    double outputs;        /* values that pass through the DPU, padding included */
    double output_bytes;
    double table_bytes;  /* of the outputs, if they pass through the activation table */
    double added_values; /* outputs to which the DPU adds a residual or an earlier partial sum */
    double dram_share;   /* of the layer's traffic that is this core's, above 0 */
} RknpuCoreLoad;

/* Each resource alone, and all of them as they overlap. */
typedef struct {
    double array_us, dpu_us, dma_us, dram_us, tasks_us;
    double busy_us;
} RknpuCoreTime;

RknpuCoreTime rknpu_core_time(const RknpuDescription *npu, const RknpuCoreLoad *load);

/* The cycles that really pass in a microsecond. */
static inline double rknpu_clock_mhz(const RknpuDescription *npu) {
    return npu->mhz * npu->clock_ratio;
}
