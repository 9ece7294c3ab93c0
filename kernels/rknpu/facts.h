/* What is settled about an operator on the RK3588's NPU before any knob is chosen. */
#pragma once

#include "kernels/rknpu/host_step.h"

/* Channels of the operator's own cubes. Each image of a batch is one cube, and the next follows it
 * directly; a matmul is a single cube of batch * m pixels. The residual is shaped like the output.
 * Padding channels of an input may hold anything finite. */
int rknpu_input_channels(const Op *op);
int rknpu_output_channels(const Op *op);
int rknpu_images(const Op *op);

static inline const RknpuFacts *rknpu_facts(const Space *space) {
    return space->facts;
}

/* With MAY_FUSE false, the CPU does all that it would have to do after a split reduction. */
RknpuFacts rknpu_derive_facts(const Op *op, const Hardware *hardware, bool unfolded, bool may_fuse);

/* Whether the NPU's fields hold, and its features allow, the window and its padding. */
bool rknpu_fits_fields(const RknpuFacts *facts, const RknpuDescription *npu);

/* The whole epilogue, as the CPU does it to summed PARTIALS. */
HostEpilogue rknpu_whole_epilogue(const Op *op, int partials);
