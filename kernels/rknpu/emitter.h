/* What the parts of the NPU's generator share while they add one operator to a program. */
#pragma once

#include "hw/rknpu/job.h"
#include "kernels/rknpu/weights.h"

typedef struct {
    const Space *space;
    const OpConstants *constants;
    const Bindings *bindings;
    Build *build;
    RknpuPlan plan;
    RknpuScaling scaling;
    BufferRef host_constants;
    int weights[NPU_MAX_CORES], operands[NPU_MAX_CORES]; /* each core's buffers */
} Emitter;

/* One image of the input, residual or output. */
static inline BufferRange emitter_image(const Emitter *emitter, Operand operand, int image) {
    const Op *op = &emitter->space->op;
    const RknpuFacts *facts = emitter->plan.facts;
    size_t elements = operand == OPERAND_INPUT ? (size_t)(op->batch / facts->images) * op->in_h *
                                                     op->in_w * rknpu_input_channels(op)
                                               : (size_t)facts->pixels * rknpu_output_channels(op);
    BufferRef tensor = emitter->bindings->tensors[operand];
    size_t size = elements * facts->element;
    return (BufferRange){tensor.buffer, tensor.offset + image * size, size};
}

/* Adds the weights and operands for each core, and what the CPU needs to finish a staged output. */
bool rknpu_emit_constants(Emitter *emitter, Error *error);

/* Adds the CPU steps, if any, that bring an image's input within a core's reach. */
InputCube rknpu_emit_input(const Emitter *emitter, int core, int image);

/* Adds the CPU steps that take a job's staged output to the operator's. */
void rknpu_emit_finish(const Emitter *emitter, const CoreJob *job);
