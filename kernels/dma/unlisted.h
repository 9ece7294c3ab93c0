/* The tiles that a dma-npu's kernels take beyond those that the search lists: any size. */
#pragma once

#include "kernels/dma/plan.h"

static inline Sizes dma_unlisted(const Space *space, int knob) {
    Config config = dma_default_config(space);
    DmaPlan plan;
    dma_plan(space, &config, &plan);
    return knob < DMA_N ? (Sizes){1, plan.extent[knob], 1} : (Sizes){0};
}
