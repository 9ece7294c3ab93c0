/* The constant buffers of a layer. */
#include "kernels/rknpu/emitter.h"

/* Adds BLOB, if it was made, to every address space in use, and releases it. */
static bool share(Emitter *emitter, const char *name, Blob *blob, int *buffers) {
    if (!blob)
        return false;
    for (int core = 0; core < emitter->plan.cores; core++) {
        int space = rknpu_core_space(&emitter->plan, core);
        buffers[core] = core > 0 && space == SPACE_NPU
                            ? buffers[0]
                            : program_add_npu_buffer(&emitter->build->program, name,
                                                     BUFFER_CONSTANT, space, blob->size, blob);
    }
    blob_release(blob);
    return true;
}

static bool add_host_constants(Emitter *emitter, Error *error) {
    const RknpuScaling *scaling = &emitter->scaling;
    const RknpuEpilogue *epilogue = &scaling->epilogue;
    HostChannels channels = {.count = emitter->space->op.out_c,
                             .bias = scaling->bias ? scaling->bias : emitter->constants->bias,
                             .multipliers =
                                 epilogue->operands == RKNPU_RECORDS ? scaling->multipliers : NULL,
                             .channel_shift = epilogue->record_shift,
                             .multiplier = epilogue->gain.multiplier,
                             .shift = epilogue->gain.shift,
                             .gains = scaling->cpu_gains};
    return host_add_constants(emitter->build, emitter->space, emitter->constants, &channels,
                              &emitter->host_constants, error);
}

bool rknpu_emit_constants(Emitter *emitter, Error *error) {
    const Op *op = &emitter->space->op;
    const OpConstants *constants = emitter->constants;
    const RknpuPlan *plan = &emitter->plan;
    if (!share(emitter, "weights", rknpu_pack_weights(op, constants, plan, error),
               emitter->weights))
        return false;
    if (!plan->partials && plan->facts->fused.bias &&
        !share(emitter, "bias", rknpu_pack_operands(op, constants, &emitter->scaling, error),
               emitter->operands))
        return false;
    return !plan->staged_output || add_host_constants(emitter, error);
}
