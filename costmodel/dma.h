/* The cycles and traffic of a dma-npu kernel, by the rules of hw/dma/description.h. */
#pragma once

#include "costmodel/model.h"

typedef enum {
    DMA_COUNT_CYCLES,
    DMA_COUNT_MAC_BUSY_CYCLES,
    DMA_COUNT_DMA_BUSY_CYCLES,
    DMA_COUNT_STALL_CYCLES,
    DMA_COUNT_MACS,
    DMA_COUNT_READ_BYTES,
    DMA_COUNT_WRITTEN_BYTES,
    DMA_COUNT_TRANSFERS,
    DMA_COUNT_SRAM_BYTES,
    DMA_COUNT_COUNT
} DmaCount;

extern const CostModel dma_model;
