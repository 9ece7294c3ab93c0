/* The interface of hw/dma/npu.h for a module, which can import no symbol: each call goes through a
 * table at the start of the Npu. Generated source embeds that header and then this one. */
#ifndef NPUTUNE_NPU_CALLS_H
#define NPUTUNE_NPU_CALLS_H

#ifndef NPUTUNE_NPU_H
#include "hw/dma/npu.h"
#endif

typedef struct {
    NpuTicket (*start_load)(Npu *npu, const void *dram, const NpuTransfer *transfer);
    NpuTicket (*start_store)(Npu *npu, void *dram, const NpuTransfer *transfer);
    NpuTicket (*start_array)(Npu *npu, const NpuProduct *product);
    NpuTicket (*start_vector)(Npu *npu, const NpuVector *vector);
    void (*wait)(Npu *npu, NpuTicket ticket);
    void (*check_overflow)(Npu *npu);
} NpuCalls;

struct Npu {
    NpuCalls calls;
};

/* A definition that is always inlined and leaves no symbol. */
#define NPU_INLINE extern inline __attribute__((gnu_inline, always_inline))

NPU_INLINE NpuTicket npu_start_load(Npu *npu, const void *dram, const NpuTransfer *transfer) {
    return npu->calls.start_load(npu, dram, transfer);
}

NPU_INLINE NpuTicket npu_start_store(Npu *npu, void *dram, const NpuTransfer *transfer) {
    return npu->calls.start_store(npu, dram, transfer);
}

NPU_INLINE NpuTicket npu_start_array(Npu *npu, const NpuProduct *product) {
    return npu->calls.start_array(npu, product);
}

NPU_INLINE NpuTicket npu_start_vector(Npu *npu, const NpuVector *vector) {
    return npu->calls.start_vector(npu, vector);
}

NPU_INLINE void npu_wait(Npu *npu, NpuTicket ticket) {
    npu->calls.wait(npu, ticket);
}

/* A checked build's glue calls this first. Until the kernel returns, the simulator then fails on an
 * int32 sum that overflows, which otherwise wraps. It costs no cycles. */
static inline void npu_check_overflow(Npu *npu) {
    npu->calls.check_overflow(npu);
}

#endif
