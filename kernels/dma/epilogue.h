/* The vector commands that turn a tile's sums into its output, in place. */
#pragma once

#include "hw/dma/description.h"
#include "hw/dma/npu.h"
#include "kernels/op.h"

enum { DMA_MAX_EPILOGUE = 28 };

typedef enum {
    DMA_AT_NOTHING,
    DMA_AT_SUMS,   /* int32 or fp32 */
    DMA_AT_OUTPUT, /* the start of the same buffer, in the operator's type */
    DMA_AT_BIAS,
    DMA_AT_GAIN,
    DMA_AT_TABLE,
    DMA_AT_RESIDUAL,
    DMA_AT_ALPHA,
    DMA_AT_BETA,
    DMA_AT_NUMBER,
    DMA_AT_SCRATCH, /* the first of the fp32 temporaries */
} DmaPlace;

typedef struct {
    int place; /* a DmaPlace, or DMA_AT_SCRATCH + i */
    float number;
} DmaValue;

/* Covers the whole tile: a row for each point, as wide as the tile's channels. */
typedef struct {
    NpuOperation operation;
    DmaValue to, a, b, c;
} DmaVectorOp;

typedef struct {
    DmaVectorOp ops[DMA_MAX_EPILOGUE];
    int count; /* at least 1 */
    int temporaries;
} DmaEpilogue;

/* An activation takes the chip's unit if it has one, and is otherwise expanded. */
void dma_epilogue(const Op *op, const DmaDescription *chip, DmaEpilogue *epilogue);
