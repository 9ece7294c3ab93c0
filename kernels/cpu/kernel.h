/* One kernel while it is being generated: shared by the files of this folder. */
#pragma once

#include "kernels/cpu/code.h"
#include "kernels/cpu/lowering.h"
#include "kernels/generator.h"

/* The arguments of a kernel's function. */
enum { ARGUMENT_INPUT, ARGUMENT_WEIGHTS, ARGUMENT_CONSTANTS, ARGUMENT_OUTPUT, ARGUMENT_RESIDUAL };

/* The vectors of a channel record. Floats have only the first. */
enum { RECORD_BIAS, RECORD_GAIN, RECORD_WEIGHT_ZERO, RECORD_VECTORS };

/* Depthwise weights are packed without their zero points, which frees that vector. */
enum { RECORD_HIGH_BIAS = RECORD_WEIGHT_ZERO };

typedef struct Kernel {
    const Op *op;
    const CpuFacts *facts;
    Isa isa;
    CpuPlan plan;
    char name[32];
    Text *text;
    bool checked;
    bool generic; /* OP is of a nominal shape, and code.h has the sizes */

    /* Sizes in bytes. */
    long element, vector, record;
    long pixel[OPERAND_COUNT];     /* between neighbouring pixels of each tensor */
    long source_pixel, source_row; /* of the input as micro-kernels read it, staged or not */
    long group_weights;            /* packed, of one group */
    long partial_offset, scratch;  /* scratch holds the staged input and then partial sums */
    long input_advance; /* from one part's input to the next one's, or 0 if it is not prefetched */

    /* Of a product over patches: those, and the kernel whose staging copies one of them. */
    const Patches *patches;
    const struct Kernel *gather;
} Kernel;

typedef struct {
    const Patches *patches;
    Kernel outer;                          /* the convolution, for its epilogue */
    Kernel inner;                          /* one point's product */
    long transformed_point, product_point; /* bytes from one point to the next in scratch */
    long product_offset, patch_offset;     /* in scratch, after the transformed patches */
} WinogradKernel;

/* A point's kernels. They point to each other, so it stays where it is laid out. */
typedef struct {
    Space inner_space;
    CpuFacts gather_facts;
    Kernel gather;
    WinogradKernel kernels; /* only OUTER if direct, and no offsets under im2col */
    Kernel *main;           /* the one whose parts are run */
} Layout;

/* The shape of one micro-kernel. CHANNELS is short of whole vectors in a group's last panel.
 * Where the channels vary, that panel is taken a vector at a time, and CHANNELS is 0. */
typedef struct {
    int pixels, vectors, channels;
} RegisterTile;

/* Micro-kernels that differ only in their register tile. After the Tile they take PARAMETERS, among
 * them block and panel, whose bare names are ARGUMENTS. */
typedef struct {
    void (*emit)(const void *context, const char *name, RegisterTile tile);
    const void *context;
    const char *parameters, *arguments;
} MicroFamily;

/* True if channels and pitches are given at run time. */
static inline bool cpu_strides_vary(const Kernel *kernel) {
    return kernel->generic && cpu_channels_vary(kernel->op);
}

/* Then every channel has the same record, and only one panel of them is read. */
static inline bool cpu_outputs_vary(const Kernel *kernel) {
    return kernel->generic && kernel->op->varying & VARY_OUT_C;
}

/* In elements. */
static inline int cpu_pitch(const Op *op, const Bindings *bindings, int operand) {
    int dense = operand == OPERAND_INPUT ? op->in_c : op->out_c;
    return bindings->pitches[operand] ? bindings->pitches[operand] : dense;
}

/* layout.c: for a kernel called NAME, whose source will go to TEXT. */
void cpu_lay_out(const Space *space, const Config *config, const Bindings *bindings,
                 const char *name, Text *text, Layout *layout);

/* pack.c: each returns a blob for the caller to release. */
Blob *cpu_pack_weights(const Kernel *kernel, const OpConstants *constants, Error *error);
Blob *cpu_pack_filters(const WinogradKernel *kernel, const OpConstants *constants, Error *error);
Blob *cpu_pack_constants(const Kernel *kernel, const OpConstants *constants, Error *error);

/* stage.c: NAME_stage(tile, input, scratch, zero, first row, rows, first column, columns) copies a
 * tile's input; NAME_pack is the step that packs a second operand which is not constant. */
void cpu_emit_stage(const Kernel *kernel);
void cpu_emit_pack(const Kernel *kernel);

/* micro.c: NAME(tile, chunk, row, block, panel) computes one register tile. */
void cpu_emit_micro_kernel(const Kernel *kernel, const char *name, RegisterTile tile);

/* micro.c and depthwise.c: the loops that add every tap to the sums sumPIXEL_VECTOR. */
void cpu_emit_dense_reduction(const Kernel *kernel, RegisterTile tile);
void cpu_emit_depthwise_reduction(const Kernel *kernel, RegisterTile tile);

/* micro.c: the prelude's MAC_NAME that suits the operands. */
const char *cpu_mac_name(const CpuFacts *facts);

/* element.c: a round multiplies by one lane of each pixel's input; a step of halves is two. */
void cpu_emit_element_rounds(const Kernel *kernel, RegisterTile tile, int rounds);

/* element.c: while sums of halves fill the registers, the fp32 sums wait in memory. Widening adds
 * the former to the latter, and clears them. */
void cpu_emit_half_hold(const Kernel *kernel, RegisterTile tile);
void cpu_emit_widening(const Kernel *kernel, RegisterTile tile);
void cpu_emit_half_release(const Kernel *kernel, RegisterTile tile);

/* epilogue.c: the statements that finish and store the sums sumPIXEL_VECTOR. */
void cpu_emit_epilogue(const Kernel *kernel, RegisterTile tile);

/* part.c: the micro-kernels, and the function that runs one part. */
bool cpu_emit_part(const Kernel *kernel, Error *error);

/* The start of that function, which finds the part's tile, and its end: the loops of STATEMENTS, an
 * isl schedule whose parameters are the tile's coordinates. */
void cpu_open_part(const Kernel *kernel);
bool cpu_close_part(const Kernel *kernel, const char *statements, Error *error);

/* generic_part.c: a generic step's sizes, and the statements that derive a Tile's from them. */
void cpu_fill_sizes(const Op *op, const Bindings *bindings, int64_t *sizes);
void cpu_emit_sizes(const Kernel *kernel);

/* The loop over a generic part's tiles. The parameters of STATEMENTS are height, width and
 * channels, and the tile's first_row and end_row, and the same for block and panel. */
void cpu_open_walk(const Kernel *kernel);
bool cpu_close_walk(const Kernel *kernel, const char *statements, Error *error);

/* Emits FAMILY, and a function of the same parameters that takes any block and panel. Returns its
 * name. */
Code cpu_emit_any_block(const Kernel *kernel, const MicroFamily *family);

/* patch_part.c: the statements that stage a part's patches, and the whole of a Winograd kernel. */
void cpu_emit_im2col(const Kernel *kernel);
bool cpu_emit_winograd_part(const WinogradKernel *kernel, Error *error);

/* transform.c: NAME_transform(patch, row stride, pixel stride, to), and NAME(tile, products, row,
 * rows, column, panel), which finishes TILE.PIXELS columns of one patch, or if that is 0 those
 * that the row has left. */
void cpu_emit_input_transform(const WinogradKernel *kernel);
void cpu_emit_output_transform(const WinogradKernel *kernel, const char *name, RegisterTile tile);
