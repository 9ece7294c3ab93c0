/* What the files that write one dma-npu kernel share. */
#pragma once

#include "kernels/dma/plan.h"

/* The order of a kernel's pointers. */
typedef enum {
    DMA_ARGUMENT_INPUT,
    DMA_ARGUMENT_WEIGHTS,
    DMA_ARGUMENT_CONSTANTS,
    DMA_ARGUMENT_LAYER,
    DMA_ARGUMENT_OUTPUT,
    DMA_ARGUMENT_RESIDUAL,
} DmaArgument;

/* The waits of plan.h that others may imply, and whether each is written. */
typedef struct {
    bool operands[DMA_MAX_CHANNELS + 1]; /* for each channel, and then for the fills */
    bool sums, extras;
} DmaWaits;

/* None that it keeps can be left out, except in a kernel of over 2^18 steps, which keeps all. */
DmaWaits dma_needed_waits(const DmaPlan *plan);

typedef struct {
    DmaPlan plan;
    DmaWaits waits;
    char name[32];
    int pitches[OPERAND_COUNT]; /* never 0 */
    bool checked;
    Text *text;
} DmaKernel;

/* The C type of the operator's elements. */
const char *dma_element_type(const DmaKernel *kernel);

/* Writes the functions NAME_load, NAME_load_extras, NAME_multiply and NAME_finish, which start the
 * commands of one step. */
void dma_emit_commands(const DmaKernel *kernel);

/* Writes the kernel, which orders those, and the CpuFunction NAME_call. */
void dma_emit_loop(const DmaKernel *kernel);

/* The caller releases each. Tiles of channels, and their chunks, lie one after another, each as it
 * will in SRAM. */
Blob *dma_pack_weights(const DmaPlan *plan, const OpConstants *constants, Error *error);
Blob *dma_pack_constants(const DmaPlan *plan, const OpConstants *constants, Error *error);
Blob *dma_pack_layer(const Op *op, const OpConstants *constants, Error *error);
