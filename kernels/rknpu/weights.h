/* An operator's weights and per-channel data, packed for a plan. */
#pragma once

#include "kernels/rknpu/plan.h"
#include "kernels/rknpu/scaling.h"

/* For each partial, all the kernels over that partial's channels. The caller releases it. */
Blob *rknpu_pack_weights(const Op *op, const OpConstants *constants, const RknpuPlan *plan,
                         Error *error);

/* The biases or records that the epilogue of SCALING reads. The caller releases it. */
Blob *rknpu_pack_operands(const Op *op, const OpConstants *constants, const RknpuScaling *scaling,
                          Error *error);
