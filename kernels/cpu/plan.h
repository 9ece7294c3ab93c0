/* The geometry that a point of the CPU's tile space implies. The generator emits it, and the cost
 * model prices it.
 *
 * A kernel is cut into parts, which threads share in contiguous runs. A part is one tile of output
 * rows, columns and channels, of one image and one group:
 *
 *     copy the tile's input to scratch, padded and converted       (only if staged)
 *     for each chunk of input channels                             (partial sums wait in scratch)
 *         for each panel of output channels and each block of pixels, in the order chosen
 *             micro-kernel: a register tile of pixels x vectors, and then its epilogue
 *
 * A step of the micro-kernel takes one 4-byte word of input for each pixel and one vector of
 * weights for each column of the register tile. */
#pragma once

#include "kernels/space.h"

typedef enum {
    CPU_LOWERING,       /* CpuLowering */
    CPU_VECTORS,        /* register tile: vectors of output channels */
    CPU_PIXELS,         /* register tile: pixels of one row */
    CPU_UNROLL,         /* steps in the reduction loop's body; kernel rows for depthwise */
    CPU_TILE_BLOCKS,    /* of patches; 0 if direct, which has rows and width instead */
    CPU_TILE_ROWS,      /* of output */
    CPU_TILE_WIDTH,     /* output pixels of a row */
    CPU_TILE_CHANNELS,  /* of output */
    CPU_TILE_REDUCTION, /* input channels in a chunk */
    CPU_ORDER,          /* CpuOrder */
    CPU_SPLIT,          /* CpuSplit */
    CPU_PREFETCH,       /* blocks ahead at which a micro-kernel prefetches; 0 for none */
    CPU_KNOB_COUNT
} CpuKnob;

/* See lowering.h. The number is a patch's outputs along each dimension. */
typedef enum {
    LOWERING_DIRECT,
    LOWERING_IM2COL,
    LOWERING_WINOGRAD2,
    LOWERING_WINOGRAD4,
    LOWERING_COUNT
} CpuLowering;

/* What stays in the nearest cache while the other operand streams past it. */
typedef enum { ORDER_KEEP_WEIGHTS, ORDER_KEEP_INPUT } CpuOrder;

/* What varies slowest from part to part, and so what threads divide. */
typedef enum { SPLIT_PIXELS, SPLIT_CHANNELS } CpuSplit;

/* What a word holds. The value is the number of products that a step adds to each lane. */
typedef enum { WORD_FLOAT = 1, WORD_PAIR = 2, WORD_QUAD = 4 } WordForm;

/* The most products that are summed in half precision before the sum is added to one in fp32. */
enum { HALF_SPAN = 64 };

/* What holds at every point of a space: Space.facts. */
typedef struct {
    /* Lanes are channels of the input too, in groups of 1, 2 or 4. Its int8 products are summed
     * exactly, as floats. */
    bool depthwise;
    WordForm form;
    bool halves; /* the pairs are fp16, and one register sums two vectors of channels */
    int lanes, registers;
    int reach;         /* steps served by one load of input: 1 (broadcast) or 4 (by element) */
    int operand_bytes; /* of a staged input element, and of a packed weight */
    bool staged;

    /* An unpadded 1x1 operator of stride 1 is flat: all its pixels are one row. */
    bool flat;
    bool any_width;                /* WIDTH is only nominal */
    int images, rows, width;       /* of output */
    int groups;                    /* 1 for depthwise */
    int in_channels, channels;     /* of one group, in and out; all outputs, for depthwise */
    int row_skip, column_skip;     /* input between staged neighbours: the stride under one tap */
    int row_step, column_step;     /* staged rows and columns between output neighbours */
    int row_window, column_window; /* staged rows and columns under one output */
} CpuFacts;

typedef struct {
    int vectors, pixels, unroll, prefetch;
    CpuOrder order;
    CpuSplit split;

    /* A row is BLOCKS blocks. The first WIDE_BLOCKS have PIXELS pixels, and the rest one fewer. */
    int blocks, wide_blocks;
    /* A group is PANELS panels of VECTORS vectors, but its last has LAST_VECTORS. */
    int panels, last_vectors;

    int tile_rows, tile_blocks, tile_panels;
    int row_tiles, column_tiles, channel_tiles;
    int64_t parts;

    /* A chunk is RUNS runs of RUN_STEPS steps. A run is a whole row of taps if they are adjacent in
     * memory (JOINED), and otherwise one tap. */
    int chunks, chunk_channels, runs, run_steps;
    bool joined;

    /* The input under a whole tile, staged or not. */
    int input_rows, input_columns, input_channels;
    int64_t staged_bytes, partial_bytes; /* of scratch; 0 where unused */
    int64_t panel_bytes;                 /* packed weights of a full panel, all chunks */
} CpuPlan;

static inline const CpuFacts *cpu_facts(const Space *space) {
    return space->facts;
}

static inline bool cpu_channels_vary(const Op *op) {
    return op->varying & (VARY_IN_C | VARY_OUT_C);
}

/* The registers that hold one pixel's sums. */
static inline int cpu_sum_columns(const CpuFacts *facts, int vectors) {
    return facts->halves ? (vectors + 1) / 2 : vectors;
}

/* True if a whole chunk of halves is shorter than a span. */
static inline bool cpu_widens_once(const CpuPlan *plan) {
    return 2L * plan->runs * plan->run_steps < HALF_SPAN;
}

CpuFacts cpu_derive_facts(const Op *op, Isa isa);

/* The vector registers that a register tile needs, under the FACTS of its lowering. */
int cpu_registers_needed(const Space *space, const CpuFacts *facts, int vectors, int pixels);

/* Of a direct point. INPUT_PITCH is as in Bindings. */
CpuPlan cpu_plan(const Space *space, const Config *config, int input_pitch);
