/* Turns a block of tiles into a job of a program. */
#pragma once

#include "hw/program.h"
#include "hw/rknpu/tiling.h"

/* The rows and channels of an image's input from FIRST_ROW and FIRST_CHANNEL on, as a cube. */
typedef struct {
    BufferRange range;
    int first_row, rows, first_channel;
} InputCube;

typedef struct {
    int image;
    RknpuBlock block;
    InputCube input;
    BufferRange output; /* the image's cube, or the job's own buffer if the output is staged */
    int step;
} CoreJob;

/* What a job needs to know of its layer. The pointers are borrowed. */
typedef struct {
    const RknpuPlan *plan;
    const RknpuEpilogue *epilogue; /* of a task with the whole reduction */
    int pad_value;
    int core;
    int weights, operands; /* buffers in the core's space */
    BufferRange residual;  /* the image's, if that is fused */
} JobLayer;

static inline int rknpu_core_space(const RknpuPlan *plan, int core) {
    return SPACE_NPU + (plan->facts->separate_spaces ? core : 0);
}

/* Adds JOB with its commands, and sets its step. Its block and input are set, and so is its output
 * unless that is staged. */
bool rknpu_add_job(Program *program, const JobLayer *layer, CoreJob *job, Error *error);
