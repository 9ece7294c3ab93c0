/* What one point of the space does: its tiles, its SRAM, and its commands in order.
 *
 * The output is cut into TILES, numbered in the plan's loop order. A tile's reduction is cut into
 * CHUNKS, by kernel rows and, within those, by input channels. Step s is one array command: chunk
 * s % CHUNKS of tile s / CHUNKS. The last tile of a loop may be short, and its commands are too.
 *
 *   load(s)     if the input is due: fill its padding (a vector command for each of the top,
 *                   bottom, left and right that has any), then load the rest, if there is any
 *               if the weights are due: load them
 *   compute(s)  at the first chunk of tile t:
 *                   wait for the store of tile t - (the copies of the sums)
 *                   load the constants if they are due, then the residual
 *               wait for all that load(s) started
 *               start the array, which clears the sums at the first chunk
 *   finish(s)   at the last chunk of tile t:
 *                   wait for its constants and residual
 *                   start each command of the epilogue, wait for the last, start the store
 *
 * A kernel first loads the table, if it has one, which the wait for the first constants covers.
 * At a depth D of 2 or more it goes on
 *
 *   load(0) ... load(D - 2)
 *   for s in 0 ... STEPS:
 *       compute(s); wait for the array of s - 1; load(s + D - 1); finish(s - 1)
 *   wait for the last store
 *
 * leaving out the steps that do not exist. At depth 1 the array overlaps nothing:
 *
 *   for s in 0 ... STEPS - 1:
 *       load(s); compute(s), which also waits for the constants and residual before the array;
 *       wait for the array; finish(s); wait for its store
 *
 * The source leaves out a wait that others imply at every step.
 *
 * Each buffer is a ring of COPIES. It is due in the tiles t with t % REUSE == 0. The input and
 * weights of step s are in copy (t / REUSE * CHUNKS + chunk) % COPIES, and the others' in copy
 * t / REUSE % COPIES. A copy is dense, in the sizes of the step that it serves:
 *
 *   input      [window rows][window columns][groups][input channels]
 *   weights    [kernel rows][kernel columns][input channels][groups][output channels]
 *   sums       [rows][columns][groups][output channels], as are the residual and the scratch
 *   constants  the channels' biases, and then for int8 their gains */
#pragma once

#include "kernels/dma/epilogue.h"
#include "kernels/dma/space.h"

typedef enum {
    DMA_INPUT,
    DMA_WEIGHTS,
    DMA_SUMS, /* its transfer is the store of the output */
    DMA_CONSTANTS,
    DMA_RESIDUAL,
    DMA_TABLE,
    DMA_SCRATCH, /* a copy for each temporary of the epilogue; never transferred */
    DMA_BUFFER_COUNT
} DmaBufferKind;

enum { DMA_TILE_LOOPS = 5, DMA_TABLE_BYTES = 256 };

typedef struct {
    int64_t bytes;           /* of one copy for a whole tile; 0 if the kernel has no such buffer */
    int64_t address, stride; /* copy i is at address + i * stride */
    int64_t copies, reuse;
    int channel;
} DmaBuffer;

typedef struct {
    const Op *op; /* these three are borrowed from the space */
    const DmaDescription *chip;
    const DmaEpilogue *epilogue;
    DmaKeep keep;
    DmaSpread spread;
    int depth;
    int element; /* bytes */
    int extent[DMA_LOOP_COUNT], tile[DMA_LOOP_COUNT], count[DMA_LOOP_COUNT];
    DmaLoop order[DMA_TILE_LOOPS]; /* outermost first; DMA_R and DMA_C follow */
    int64_t tiles, chunks, steps;
    /* A window holds every such row and column of the input: the stride where a chunk is one
     * kernel row high or one column wide, and otherwise 1. */
    int skip_y, skip_x;
    DmaBuffer buffers[DMA_BUFFER_COUNT];
    int64_t sram_bytes;
} DmaPlan;

/* CONFIG need not be legal. */
void dma_plan(const Space *space, const Config *config, DmaPlan *plan);

const char *dma_buffer_name(DmaBufferKind kind);

/* One axis of a step's input window: padding, then elements of the input, then padding. */
typedef struct {
    int first; /* the input's row or column at which INSIDE begins */
    int before, inside, after;
} DmaSpan;

typedef struct {
    int64_t tile, chunk;
    int first[DMA_LOOP_COUNT], size[DMA_LOOP_COUNT];
    DmaSpan rows, columns;
} DmaStep;

DmaStep dma_step(const DmaPlan *plan, int64_t step);

/* The shape of STEP's transfer for a buffer, were it due and the tensors dense. Its SRAM address
 * and strides are left 0, and so is BYTES if there is nothing to move. */
NpuTransfer dma_transfer(const DmaPlan *plan, const DmaStep *step, DmaBufferKind kind);

/* The elements of the top, bottom, left and right fills of STEP's input. Those of 0 are skipped. */
void dma_fills(const DmaStep *step, int64_t elements[4]);

/* How many times the array steps for STEP. */
int64_t dma_array_turns(const DmaPlan *plan, const DmaStep *step);
