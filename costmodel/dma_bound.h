/* Lower bounds on the cycles of a dma-npu kernel. */
#pragma once

#include "kernels/space.h"

/* As CostModel.bound_us, in cycles. */
double dma_bound_cycles(const Space *space, const Config *config, int fixed);
