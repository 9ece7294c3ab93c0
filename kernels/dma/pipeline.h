/* A plan's commands as statements, and the software pipeline that orders them.
 *
 * Instance X[t, c] starts command X for chunk c of tile t, and WaitX[t, c] is the wait that covers
 * it. Both run in one loop over steps, each a fixed number of iterations from its own step. A
 * kernel may wait sooner, or through a later command of the same engine, but never later. */
#pragma once

#include "kernels/dma/plan.h"

/* In the order in which one step's data passes through them. */
typedef enum {
    DMA_LOAD_TABLE,
    DMA_LOAD_INPUT, /* with the fills of its padding */
    DMA_LOAD_WEIGHTS,
    DMA_LOAD_CONSTANTS,
    DMA_LOAD_RESIDUAL,
    DMA_RUN_ARRAY,
    DMA_RUN_EPILOGUE, /* all its vector commands */
    DMA_STORE_OUTPUT,
    DMA_COMMAND_COUNT
} DmaCommandKind;

/* The instance for step s runs in iteration s + SHIFT, after statements of a lower RANK. */
typedef struct {
    int64_t shift, rank;
} DmaMoment;

/* Has an instance for each of those chunks of every REUSE-th tile, and none if REUSE is 0. */
typedef struct {
    int64_t reuse, first_chunk, last_chunk;
    DmaMoment start, wait;
} DmaCommand;

/* Successive contents of a buffer are numbered, and content v is in slot v % COPIES. */
typedef struct {
    int64_t copies; /* 0 if the kernel has no such buffer */
    int64_t reuse;  /* the tiles that share their contents */
    int64_t parts;  /* the contents of a tile: one, or one for each chunk */
} DmaRing;

typedef struct {
    int64_t tiles, chunks;
    DmaCommand commands[DMA_COMMAND_COUNT];
    DmaRing rings[DMA_BUFFER_COUNT];
} DmaPipeline;

DmaPipeline dma_pipeline(const DmaPlan *plan);
static inline const char *dma_kind_name(DmaCommandKind kind) {
    static const char *const names[DMA_COMMAND_COUNT] = {
        "LoadTable",    "LoadInput", "LoadWeights", "LoadConstants",
        "LoadResidual", "Array",     "Epilogue",    "Store"};
    return names[kind];
}

enum { DMA_READS = 1, DMA_WRITES = 2 };

/* Those flags, for what COMMAND does to BUFFER. */
int dma_access(DmaCommandKind command, DmaBufferKind buffer);
