/* A scratchpad NPU that software drives through hw/dma/npu.h, and the cycles of its commands. The
 * simulator and the cost model both follow these rules.
 *
 * The controller spends issue_cycles on each npu_start_* call, and nothing on anything else but
 * waiting. A command begins once it is issued and its engine is free.
 *
 *   transfer  dma_latency_cycles, and then the bus, which the channels share and which serves whole
 *             transfers in the order in which their latencies end. The bus moves each run of bytes
 *             that are adjacent in DRAM as whole bursts, whatever its address. A run is BYTES,
 *             extended by each next loop whose DRAM stride is the run's length; a loop of one
 *             point is passed over. The bus's cycles are rounded up once for the transfer. The
 *             channel is busy throughout.
 *   array     start_cycles + step_cycles[type] * ceil(points on rows / rows)
 *                          * ceil(points on columns / columns) * points in time
 *   vector    start_cycles + ceil(rows * width / lanes), with the lanes of its operation */
#pragma once

#include "hw/dtype.h"

enum { DMA_MAX_CHANNELS = 8 };

/* In the order of NpuOperation, from NPU_SILU. */
typedef enum {
    DMA_UNIT_SILU,
    DMA_UNIT_SIGMOID,
    DMA_UNIT_GELU,
    DMA_UNIT_TANH,
    DMA_UNIT_HARDSWISH,
    DMA_UNIT_COUNT
} DmaUnit;

typedef struct {
    double mhz;
    int rows, columns;            /* of the array */
    int step_cycles[DTYPE_COUNT]; /* 0 for a type that the array lacks */
    int sram_bytes;
    int dma_channels, dma_latency_cycles, dma_burst_bytes;
    double dma_bytes_per_cycle;
    int vector_lanes;               /* elements a cycle */
    int slow_lanes;                 /* for NPU_DIVIDE, NPU_EXP and NPU_LOOK_UP */
    int unit_lanes[DMA_UNIT_COUNT]; /* 0 for a unit that the chip lacks */
    int issue_cycles, start_cycles;
} DmaDescription;
