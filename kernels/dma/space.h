/* The knobs of a dma-npu kernel, and which points are legal. */
#pragma once

#include "kernels/generator.h"

/* The loops that are tiled. Channels count within a group. All but DMA_N have a knob. */
typedef enum {
    DMA_G, /* groups */
    DMA_K, /* output channels */
    DMA_C, /* input channels */
    DMA_R, /* kernel rows */
    DMA_X, /* output columns */
    DMA_Y, /* output rows */
    DMA_N, /* images, one at a time */
    DMA_LOOP_COUNT
} DmaLoop;

/* The knobs before these are tile sizes, indexed by DmaLoop. */
enum { DMA_KNOB_KEEP = DMA_N, DMA_KNOB_DEPTH, DMA_KNOB_SPREAD, DMA_KNOB_COUNT };

enum { DMA_MAX_DEPTH = 4 };

/* The operand of which all chunks stay in SRAM while the inner tile loops run. */
typedef enum { DMA_KEEP_NONE, DMA_KEEP_WEIGHTS, DMA_KEEP_INPUT } DmaKeep;

/* What lies on the array's columns: a tile's channels, or its channels at all its points. The rows
 * always take a chunk's kernel rows, kernel columns and input channels. */
typedef enum { DMA_SPREAD_CHANNELS, DMA_SPREAD_POINTS } DmaSpread;

enum { DMA_LEGAL, DMA_SPLIT_GROUPS, DMA_OVER_SRAM, DMA_TOO_MANY_STEPS, DMA_REASON_COUNT };

extern const char *const dma_reasons[DMA_REASON_COUNT];

/* As in Generator. */
bool dma_open_space(Space *space, Error *error);
int dma_check(const Space *space, const Config *config, int fixed);
Config dma_default_config(const Space *space);
