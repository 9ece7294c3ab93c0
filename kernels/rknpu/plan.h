/* The plan of a point of the NPU's space, and the work in it. The generator and the cost model both
 * read it. */
#pragma once

#include "hw/rknpu/tiling.h"
#include "kernels/rknpu/facts.h"

RknpuPlan rknpu_plan(const Space *space, const Config *config);

/* The output rows that the CPU unfolds for a block, in the operator's own shape. */
RknpuRange rknpu_unfolded_rows(const Op *op, const RknpuPlan *plan, RknpuBlock block);

static inline int rknpu_unfolded_width(const Op *op) {
    return op->kind == OP_MATMUL ? 1 : op_out_w(op);
}

/* Whether the core reads a copy of the input, which the CPU makes before the core's first job. */
static inline bool rknpu_stages_input(const RknpuPlan *plan, int core) {
    return plan->facts->unfolded || (plan->facts->separate_spaces && core > 0);
}

/* CPU steps of one kind, and the atoms that they write in all. */
typedef struct {
    int64_t steps, atoms;
    HostCost cost;
} RknpuHostWork;

typedef struct {
    int64_t jobs, tasks;
    int64_t macs;   /* of the array, padding included */
    int64_t cycles; /* the floor: one for each pixel, tap, 32 channels and group of kernels */
    int64_t feature_bytes, weight_bytes; /* read, with halos and after reuse */
    int64_t operand_bytes;               /* biases, records and the residual, read by the DPU */
    int64_t output_bytes;
    RknpuHostWork stage, finish; /* before the first job, and after the jobs */
    int64_t syncs, synced_bytes;
} RknpuWork;

void rknpu_add_work(RknpuWork *sum, const RknpuWork *work, int64_t times);

/* The work of one image on a core's block, or on one of its jobs; without staging and syncs. */
RknpuWork rknpu_block_work(const RknpuPlan *plan, RknpuBlock block);

/* All the work of one core, and of the whole operator. */
RknpuWork rknpu_core_work(const Space *space, const RknpuPlan *plan, int core);
RknpuWork rknpu_total_work(const Space *space, const RknpuPlan *plan);
