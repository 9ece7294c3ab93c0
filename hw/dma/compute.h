/* The values that the simulator's commands give. Each command has been checked before. */
#pragma once

#include "base/error.h"
#include "hw/dma/npu.h"

enum { NPU_TABLE_BYTES = 256 };

static inline int npu_type_size(NpuType type) {
    return type == NPU_INT8 ? 1 : type == NPU_FP16 ? 2 : 4;
}

static inline int64_t npu_loop_count(int32_t count) {
    return count ? count : 1;
}

static inline bool npu_uses_table(const NpuVector *vector) {
    return vector->operation == NPU_LOOK_UP ||
           (vector->operation >= NPU_SILU && vector->a.type == NPU_INT8);
}

/* Of a, b and c in that order; a table does not count. */
static inline int npu_operand_count(const NpuVector *vector) {
    NpuOperation operation = vector->operation;
    if (operation == NPU_COPY || operation == NPU_EXP || operation >= NPU_LOOK_UP)
        return 1;
    return operation == NPU_REQUANTISE ? 3 : 2;
}

/* With CHECKED, both fail on an int32 sum that overflows. */
bool npu_compute_product(char *sram, const NpuProduct *product, bool checked, Error *error);
bool npu_compute_vector(char *sram, const NpuVector *vector, bool checked, Error *error);
