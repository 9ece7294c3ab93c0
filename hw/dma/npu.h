/* What a chip team implements so that nputune's dma-npu kernels run on their NPU. This header
 * needs only C99.
 *
 * The chip has an SRAM, DMA channels, a MAC array and a vector unit. Each npu_start_* call queues a
 * command for one of those engines and returns at once. An engine runs its commands in order, but
 * nothing orders two engines: the kernel must wait for a command before it starts one, on another
 * engine, that reads what the first writes, or writes what the first touches. Each DMA channel is
 * an engine. Commands are copied by the call. Addresses in SRAM and strides are in bytes. */
#ifndef NPUTUNE_NPU_H
#define NPUTUNE_NPU_H

#include <stdint.h>

typedef struct Npu Npu;

/* Names a command. Waiting for one twice is harmless, and 0 is never pending. */
typedef uint32_t NpuTicket;

typedef enum { NPU_INT8, NPU_INT32, NPU_FP16, NPU_FP32 } NpuType;

enum { NPU_TRANSFER_LOOPS = 4, NPU_ARRAY_LOOPS = 8 };

typedef struct {
    int32_t count; /* 0 is taken as 1, so that unused loops may be left out */
    int32_t dram, sram;
} NpuTransferLoop;

/* Copies BYTES adjacent bytes for each point of LOOPS, of which the first is the innermost. */
typedef struct {
    int32_t channel;
    int32_t sram, bytes;
    NpuTransferLoop loops[NPU_TRANSFER_LOOPS];
} NpuTransfer;

NpuTicket npu_start_load(Npu *npu, const void *dram, const NpuTransfer *transfer);
NpuTicket npu_start_store(Npu *npu, void *dram, const NpuTransfer *transfer);

/* Where a loop runs. The loops on one side of the array are flattened, and fill it in turns. */
typedef enum {
    NPU_IN_TIME,
    NPU_ON_ROWS,    /* rows are added together, so the stride of SUMS must be 0 */
    NPU_ON_COLUMNS, /* each column has a sum of its own, so it must not be */
} NpuSpread;

typedef struct {
    int32_t count; /* 0 is taken as 1 */
    int32_t input, weights, sums;
    NpuSpread spread;
} NpuArrayLoop;

/* For each point of LOOPS, sum += (input - input_zero) * weight. Sums are int32 for NPU_INT8, and
 * otherwise fp32. */
typedef struct {
    NpuType type;
    int32_t input, weights, sums;
    int32_t input_zero; /* of int8 */
    int32_t clear;      /* if not 0, the sums start from zero */
    NpuArrayLoop loops[NPU_ARRAY_LOOPS];
} NpuProduct;

NpuTicket npu_start_array(Npu *npu, const NpuProduct *product);

/* Arithmetic is in fp32 with no fused rounding, except as stated. A value that is stored as an
 * integer is rounded, ties to even, and saturated. */
typedef enum {
    NPU_COPY,     /* a; from a constant, it fills */
    NPU_ADD,      /* a + b */
    NPU_MULTIPLY, /* a * b */
    NPU_DIVIDE,   /* a / b */
    NPU_MIN,
    NPU_MAX,
    NPU_EXP, /* of a */
    /* clamp(round((a + b) * c) + zero, low, high), where a + b is exact in int32. */
    NPU_REQUANTISE,
    /* clamp(round((a - a_zero) * a_gain + (b - b_zero) * b_gain) + zero, low, high). */
    NPU_ADD_QUANTISED,
    /* Entry a + 128 of the 256 int8 values at b's address. */
    NPU_LOOK_UP,
    /* A special unit's function of a, where the chip has the unit. For int8 a unit is programmed
     * with the function's table, which b gives as for NPU_LOOK_UP. */
    NPU_SILU,
    NPU_SIGMOID,
    NPU_GELU,
    NPU_TANH,
    NPU_HARDSWISH,
    NPU_OPERATION_COUNT
} NpuOperation;

/* Rows of adjacent elements in SRAM, or else one constant. A stride of 0 repeats a row. */
typedef struct {
    NpuType type;
    int32_t sram, stride;
    int32_t is_constant;
    float constant;
} NpuOperand;

/* Elements are taken in order, and each is read before it is written. So TO may be an operand
 * itself, or start where one does and be narrower. */
typedef struct {
    NpuOperation operation;
    int32_t rows, width;
    NpuOperand to, a, b, c;
    int32_t zero, low, high, a_zero, b_zero;
    float a_gain, b_gain;
} NpuVector;

NpuTicket npu_start_vector(Npu *npu, const NpuVector *vector);

/* Returns once that command has ended, and with it the earlier ones of its engine. A kernel waits
 * for all its commands before it returns. */
void npu_wait(Npu *npu, NpuTicket ticket);

#endif
