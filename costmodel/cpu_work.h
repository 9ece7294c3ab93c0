/* What a CPU kernel asks of the chip, summed over all threads. */
#pragma once

#include "kernels/cpu/lowering.h"

enum { MISS_BYTES = 64 }; /* a cache line */

/* Cycles of one core. */
typedef struct {
    double macs, loops, epilogue, staging;
    double instructions; /* an estimate, which the time does not depend on */
} CoreWork;

/* Bytes that each level delivers or takes. */
typedef struct {
    double l2, l3, dram;
    /* Of those, the bytes that are no steady stream. */
    double scattered; /* at the starts of strided pieces, which no prefetcher foresees */
    double awaited;   /* that come from L2 only when a load asks for them */
    double burst;     /* stored past L2, at a moment when the core can queue no more */
} Traffic;

CoreWork cpu_core_work(const Space *space, const CpuPlan *plan);
Traffic cpu_traffic(const Space *space, const CpuPlan *plan);

/* The same for a point over PATCHES, whose product is INNER under PLAN. */
CoreWork cpu_patch_core_work(const Space *space, const Patches *patches, const Space *inner,
                             const CpuPlan *plan);
Traffic cpu_patch_traffic(const Space *space, const Patches *patches, const Space *inner,
                          const CpuPlan *plan);

/* Adds what a generic kernel's narrower micro-kernels cost beyond PLAN, which is the static plan
 * most like its point CONFIG. SPACE is the one that is tiled, and is multiplied at POINTS points.
 */
void cpu_add_edge_work(const Space *space, const CpuPlan *plan, const Config *config,
                       bool any_width, int points, CoreWork *work);

/* In each field, no more than for any point that begins with CONFIG's first FIXED knobs. */
CoreWork cpu_least_core_work(const Space *space, const Config *config, int fixed);
CoreWork cpu_least_patch_core_work(const Space *space, const Config *config, int fixed);
Traffic cpu_least_traffic(const Space *space);

/* The peak of the instructions that the space's kernels multiply with. */
static inline double cpu_macs_per_cycle(const Space *space) {
    const CpuDescription *cpu = &space->hardware->cpu;
    if (cpu_facts(space)->halves)
        return 2 * cpu->fp32_macs_per_cycle;
    return cpu_facts(space)->form == WORD_FLOAT ? cpu->fp32_macs_per_cycle
                                                : cpu->int8_macs_per_cycle;
}

/* The average tile's pixels as a share of a full tile's. */
static inline double cpu_pixel_fill(const CpuFacts *facts, const CpuPlan *plan) {
    return (double)facts->rows * plan->blocks /
           ((double)plan->tile_rows * plan->row_tiles * plan->tile_blocks * plan->column_tiles);
}
