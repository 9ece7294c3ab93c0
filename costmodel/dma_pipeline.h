/* The recurrence of a dma-npu kernel's waits, in the order that kernels/dma/plan.h gives. */
#pragma once

#include "costmodel/dma_work.h"

/* Powers of two above the steps, and the transfers of a channel, that are ever in flight. */
enum { DMA_STEPS_HELD = 8, DMA_TRANSFERS_HELD = 32 };

typedef struct {
    int64_t free;
    unsigned issued, served; /* a transfer's ticket is ISSUED just after it */
    struct {
        int64_t issue, bus;
    } queue[DMA_TRANSFERS_HELD];
} DmaChannelState;

typedef struct {
    DmaWork work;
    unsigned tickets[DMA_BUFFER_COUNT];
    int64_t fills_end, array_end;
} DmaStepState;

typedef struct {
    const DmaPlan *plan;
    int64_t clock; /* the controller's */
    int64_t array_free, vector_free, bus_free;
    int64_t array_first;         /* when the array's first command is issued */
    int64_t fed, opened, closed; /* counts of steps, of tiles begun and of tiles stored */
    unsigned
        extras[DMA_STEPS_HELD]; /* by tile: its constants and residual, which share a channel */
    unsigned stores[DMA_STEPS_HELD];
    DmaStepState steps[DMA_STEPS_HELD];
    int channel_count; /* that the plan uses */
    DmaChannelState channels[DMA_MAX_CHANNELS];
} DmaPipeline;

void dma_pipeline_start(DmaPipeline *pipeline, const DmaPlan *plan);

/* Goes on until the loads of WORK's step are issued. Steps may be left out, a whole tile or a chunk
 * in the middle of one at a time. */
void dma_pipeline_feed(DmaPipeline *pipeline, const DmaWork *work);

/* Ends the kernel, and returns the clock. */
int64_t dma_pipeline_drain(DmaPipeline *pipeline);
