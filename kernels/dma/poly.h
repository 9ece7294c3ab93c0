/* isl's proof that a software pipeline respects every dependence through SRAM. Each buffer is
 * proved on its own, for any number of tiles, and remembered. Safe from several threads. */
#pragma once

#include "kernels/dma/pipeline.h"
#include "kernels/poly/schedule.h"

/* A refusal names the dependence, its buffer and a pair of instances that break it. */
bool dma_prove(const DmaPipeline *pipeline, Error *error);

/* The same for a point's pipeline, and that the operator allows its tile loops. */
bool dma_prove_pipeline(const Space *space, const Config *config, Error *error);

/* The operator's loop that LOOP tiles. */
LoopDim dma_loop_dim(DmaLoop loop);

/* The loops over tiles and then over chunks, outermost first. */
void dma_levels(const DmaPlan *plan, LoopLevel levels[DMA_LOOP_COUNT]);

/* As in Generator. */
bool dma_describe(const Space *space, const Config *config, View view, Text *text, Error *error);
