/* How a layer is cut into tiles, tasks and jobs, in closed form.
 *
 * An image's output is a grid of row tiles and kernel tiles, each as even as can be. A core takes a
 * rectangle of the grid and cuts it into jobs, again rectangles. A job has a task for each of its
 * tiles and each slice of the reduction. */
#pragma once

#include "hw/rknpu/facts.h"
#include "hw/rknpu/task.h"

typedef enum {
    RKNPU_KNOB_WIDTH,
    RKNPU_KNOB_TILE_REDUCTION,
    RKNPU_KNOB_ROW_TILES,
    RKNPU_KNOB_KERNEL_TILES, /* in each bundle */
    RKNPU_KNOB_DATA_BANKS,
    RKNPU_KNOB_CORES,
    RKNPU_KNOB_SPLIT,
    RKNPU_KNOB_ORDER,
    RKNPU_KNOB_JOB_TASKS,
    RKNPU_KNOB_DEPTH,
    RKNPU_KNOB_COUNT
} RknpuKnob;

enum { RKNPU_MAX_DEPTH = 3 };

/* rocket resets a core after 500 ms, and may run it at 200 MHz. This is a quarter of that time,
 * which leaves the rest for waiting on memory. */
enum { RKNPU_MAX_JOB_CYCLES = 25000000 };

typedef enum { RKNPU_SPLIT_ROWS, RKNPU_SPLIT_KERNELS } RknpuSplit;

/* Rows innermost, so that weights may stay in their banks, or kernels, so that the input may. */
typedef enum { RKNPU_KEEP_WEIGHTS, RKNPU_KEEP_DATA } RknpuOrder;

typedef struct {
    const RknpuFacts *facts;
    int in_h, in_w, out_h, out_w;
    int slice_channels, slices; /* the last slice may be narrower */
    int partials;               /* cubes that the CPU sums: 0, or slices times passes */
    int row_tiles;
    int kernel_tiles, bundle_tiles; /* in all, and in each bundle */
    int data_banks, weight_banks;
    bool weights_resident; /* the largest tile's fit their banks; otherwise they are streamed */
    bool weight_reuse, data_reuse;
    int cores;
    RknpuSplit split;
    RknpuOrder order;
    int job_rows, job_kernels; /* tiles in a whole job */
    int depth;                 /* jobs of a core that may be unfinished by the CPU */
    /* Jobs write to buffers of their own, from which the CPU finishes the output. */
    bool staged_output;
    HostEpilogue host;
    int output_element; /* bytes, as the NPU writes them */
} RknpuPlan;

/* The plan for a value of each RknpuKnob, all but where its epilogue is done. The driver takes up
 * to MOST_TASKS in a job. */
RknpuPlan rknpu_tile(const RknpuFacts *facts, const int *knobs, int most_tasks);

/* Row tiles [row, row_end) by kernel tiles [kernel, kernel_end). */
typedef struct {
    int row, row_end, kernel, kernel_end;
} RknpuBlock;

RknpuBlock rknpu_core_block(const RknpuPlan *plan, int core);

/* The jobs of one image, in the order in which the core runs them. */
int rknpu_job_count(const RknpuPlan *plan, RknpuBlock core);
RknpuBlock rknpu_job_block(const RknpuPlan *plan, RknpuBlock core, int job);

/* Where a tile starts, and for the tile after the last, the end. */
int rknpu_tile_row(const RknpuPlan *plan, int tile);
int rknpu_tile_kernel(const RknpuPlan *plan, int tile);

/* The output pixels and the kernels of a block, padding included. */
int64_t rknpu_block_pixels(const RknpuPlan *plan, RknpuBlock block);
int rknpu_block_kernels(const RknpuPlan *plan, RknpuBlock block);

typedef struct {
    int first, count;
} RknpuRange;

/* The input rows under the row tiles [TILE, END), and the input channels that a block reads. */
RknpuRange rknpu_input_rows(const RknpuPlan *plan, int tile, int end);
RknpuRange rknpu_input_channel_range(const RknpuPlan *plan, RknpuBlock block);

/* The most input rows and kernels that any tile has. */
int rknpu_tallest_input(const RknpuPlan *plan);
int rknpu_widest_tile(const RknpuPlan *plan);

/* The array's cycles for the largest tile, over all slices of its reduction. */
int64_t rknpu_tile_cycles(const RknpuPlan *plan);

/* A core's copy of the input holds its channels, and its rows or, if unfolded, room for all. */
size_t rknpu_staged_input_bytes(const RknpuPlan *plan, RknpuBlock block);

/* The buffer of a job with staged output: for each partial, a cube for each finish, set apart by
 * gaps. A finish takes one kernel tile, or with a shared cube all the job's. */
enum { RKNPU_CUBE_GAP = 320 };
size_t rknpu_partial_bytes(const RknpuPlan *plan, RknpuBlock job);

/* The banks that the tallest tile's input needs, spare ones included. */
int rknpu_data_banks_needed(const RknpuPlan *plan);
/* The banks that hold the largest tile's weights, and the fewest that can stream them. */
int rknpu_resident_banks(const RknpuPlan *plan);
int rknpu_streaming_banks(const RknpuPlan *plan);

/* Where a kernel tile's surfaces start in a job's own buffer, within each partial. */
size_t rknpu_staged_offset(const RknpuPlan *plan, RknpuBlock job, int kernel_tile);

/* The channels of its bundle that a partial sums. Without partials, 0 stands for them all. */
RknpuRange rknpu_partial_channels(const RknpuPlan *plan, int partial);

/* Where KERNEL, the first of a group, starts in the packed weights. */
size_t rknpu_weight_offset(const RknpuPlan *plan, int partial, int kernel);

/* Of bias or record for each kernel. */
static inline size_t rknpu_operand_bytes(const RknpuEpilogue *epilogue) {
    return epilogue->operands == RKNPU_RECORDS ? 8 : 4;
}
