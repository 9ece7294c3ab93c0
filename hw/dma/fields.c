#include "hw/dma/fields.h"

#include "hw/dma/description.h"

#define NAMED(name, member) name, offsetof(DmaDescription, member)

enum { MAX_SIDE = 4096, MAX_CYCLES = 1000000 };

const Field dma_chip_fields[] = {
    {FIELD_OF(DmaDescription, mhz), FIELD_DOUBLE, 0.001, 100000},
    {FIELD_OF(DmaDescription, sram_bytes), FIELD_INT, 256, 1 << 26},
    {FIELD_OF(DmaDescription, issue_cycles), FIELD_INT, 0, MAX_CYCLES, FIELD_OPTIONAL},
    {FIELD_OF(DmaDescription, start_cycles), FIELD_INT, 0, MAX_CYCLES, FIELD_OPTIONAL},
    {0},
};

const Field dma_array_fields[] = {
    {FIELD_OF(DmaDescription, rows), FIELD_INT, 1, MAX_SIDE},
    {FIELD_OF(DmaDescription, columns), FIELD_INT, 1, MAX_SIDE},
    {NAMED("int8_cycles", step_cycles[DTYPE_INT8]), FIELD_INT, 0, 1024, FIELD_OPTIONAL},
    {NAMED("fp16_cycles", step_cycles[DTYPE_FP16]), FIELD_INT, 0, 1024, FIELD_OPTIONAL},
    {NAMED("fp32_cycles", step_cycles[DTYPE_FP32]), FIELD_INT, 0, 1024, FIELD_OPTIONAL},
    {0},
};

const Field dma_transfer_fields[] = {
    {NAMED("channels", dma_channels), FIELD_INT, 1, DMA_MAX_CHANNELS},
    {NAMED("latency_cycles", dma_latency_cycles), FIELD_INT, 0, MAX_CYCLES},
    {NAMED("bytes_per_cycle", dma_bytes_per_cycle), FIELD_DOUBLE, 0.01, 65536},
    {NAMED("burst_bytes", dma_burst_bytes), FIELD_INT, 1, 65536},
    {0},
};

const Field dma_vector_fields[] = {
    {NAMED("lanes", vector_lanes), FIELD_INT, 1, MAX_SIDE},
    {FIELD_OF(DmaDescription, slow_lanes), FIELD_INT, 1, MAX_SIDE},
    {0},
};

#define UNIT(name, unit)                                                                           \
    { NAMED(name, unit_lanes[unit]), FIELD_INT, 0, MAX_SIDE, FIELD_OPTIONAL }

const Field dma_unit_fields[] = {
    UNIT("silu_lanes", DMA_UNIT_SILU),           UNIT("sigmoid_lanes", DMA_UNIT_SIGMOID),
    UNIT("gelu_lanes", DMA_UNIT_GELU),           UNIT("tanh_lanes", DMA_UNIT_TANH),
    UNIT("hardswish_lanes", DMA_UNIT_HARDSWISH), {0},
};
