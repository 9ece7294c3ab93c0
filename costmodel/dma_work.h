/* What each step of a dma-npu kernel asks of the engines. */
#pragma once

#include "kernels/dma/plan.h"

/* Sums over commands. Those before DMA_SUM_TURNS are the cycles for which something that does one
 * thing at a time is occupied, so no kernel is faster than any of them. */
typedef enum {
    DMA_SUM_ARRAY,
    DMA_SUM_BUS,
    DMA_SUM_VECTOR,
    DMA_SUM_ISSUE,
    DMA_SUM_CHANNEL, /* the first of them; without waiting for the bus */
    DMA_SUM_TURNS = DMA_SUM_CHANNEL + DMA_MAX_CHANNELS,
    DMA_SUM_READ_BYTES,
    DMA_SUM_WRITTEN_BYTES,
    DMA_SUM_TRANSFERS,
    DMA_SUM_COUNT
} DmaSum;

typedef struct {
    int64_t of[DMA_SUM_COUNT];
} DmaSums;

/* Vector commands that are issued together. */
typedef struct {
    int commands;
    int64_t cycles;
} DmaVectorWork;

/* In cycles. */
typedef struct {
    bool opens, closes;            /* whether it is its tile's first chunk, and its last */
    int64_t bus[DMA_BUFFER_COUNT]; /* 0 for a transfer that the step does not make */
    int64_t array;
    DmaVectorWork fills, epilogue;
} DmaWork;

/* Also adds the step's commands to SUMS. */
DmaWork dma_work(const DmaPlan *plan, int64_t step, DmaSums *sums);

/* The elements a cycle of a vector operation. */
int dma_operation_lanes(const DmaDescription *chip, NpuOperation operation);
