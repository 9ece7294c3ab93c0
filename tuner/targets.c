#include "tuner/targets.h"

#include <pthread.h>

#include "costmodel/cpu.h"
#include "costmodel/dma.h"
#include "costmodel/rknpu.h"
#include "kernels/cpu/generator.h"
#include "kernels/dma/generator.h"
#include "kernels/rknpu/generator.h"
#include "tuner/mean_model.h"

static const Target targets[TARGET_COUNT] = {
    [TARGET_CPU] = {&cpu_generator, &cpu_model},
    [TARGET_RKNPU] = {&rknpu_generator, &rknpu_model},
    [TARGET_DMA] = {&dma_generator, &dma_model},
};

/* For one shape of a generic operator. A dma-npu is given none. */
static const Target generic_targets[TARGET_COUNT] = {
    [TARGET_CPU] = {&cpu_generic_generator, &cpu_generic_model},
    [TARGET_RKNPU] = {&rknpu_generic_generator, &rknpu_generic_model},
    [TARGET_DMA] = {&dma_generator, &dma_model},
};

const char *const precision_names[] = {"fp16", NULL};

const Target *target_for(const Hardware *hardware) {
    return &targets[hardware->target];
}

static CostModel mean_models[TARGET_COUNT];
static Target mean_targets[TARGET_COUNT];

static void make_mean_targets(void) {
    for (int kind = 0; kind < TARGET_COUNT; kind++) {
        mean_models[kind] = mean_model(generic_targets[kind].model);
        mean_targets[kind] = (Target){generic_targets[kind].generator, &mean_models[kind]};
    }
}

const Target *target_for_op(const Hardware *hardware, const Op *op) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!op->varying)
        return target_for(hardware);
    pthread_once(&once, make_mean_targets);
    return &(op->shape_count > 0 ? mean_targets : generic_targets)[hardware->target];
}

static bool refuse_array_type(const Hardware *hardware, DType dtype, Error *error) {
    const int *steps = hardware->dma.step_cycles;
    const char *remedy = "Use a model in a type that it has";
    if (dtype == DTYPE_FP32 && steps[DTYPE_FP16])
        remedy = "Add --precision fp16 to run it in half precision";
    else if (steps[DTYPE_INT8])
        remedy = "Make an int8 model with onnxruntime.quantization.quantize_static (QDQ format)";
    return fail_input(error, "the array of %s has no %s. %s, or add the type to the description",
                      hardware->name, dtype_name(dtype), remedy);
}

bool target_check_type(const Hardware *hardware, DType dtype, Error *error) {
    if (hardware->target == TARGET_DMA)
        return hardware->dma.step_cycles[dtype] || refuse_array_type(hardware, dtype, error);
    return hardware->target != TARGET_RKNPU || dtype != DTYPE_FP32 ||
           fail_input(
               error,
               "the NPU has no fp32. Add --precision fp16 to run it in half precision, or "
               "make an int8 model with onnxruntime.quantization.quantize_static (QDQ format)");
}
