/* What the simulator of a dma-npu counts. */
#pragma once

#include <stddef.h>

typedef struct {
    size_t cycles;
    size_t mac_busy_cycles;    /* of the array's steps, without the start of its commands */
    size_t dma_busy_cycles;    /* of the bus */
    size_t vector_busy_cycles; /* without the start of its commands */
    size_t stall_cycles;       /* in which the array takes no step: cycles - mac_busy_cycles */
    size_t macs;               /* the points of the array's commands; idle cells do not count */
    size_t read_bytes, written_bytes; /* that transfers ask for, not rounded to bursts */
    size_t transfers;
    size_t sram_bytes; /* the high-water mark: one past the highest address written */
} DmaCounts;
