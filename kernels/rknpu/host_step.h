/* The CPU steps of NPU programs: finishing tiles and copying between cubes. All share one source
 * and take their geometry as arguments, so it is compiled once however many programs there are. */
#pragma once

#include <math.h>

#include "base/numbers.h"
#include "hw/rknpu/facts.h"
#include "kernels/generator.h"

/* A window into a cube. AT is its first atom, and the pitches count atoms. */
typedef struct {
    BufferRef at;
    int64_t row_pitch, surface_pitch;
} HostView;

/* The window that starts at that surface, row and column of a dense cube of HEIGHT x WIDTH. */
static inline HostView host_view(BufferRef cube, int64_t height, int64_t width, int64_t surface,
                                 int64_t row, int64_t column) {
    cube.offset += (size_t)((surface * height + row) * width + column) * 16;
    return (HostView){cube, width, height * width};
}

/* Values for each channel, in the order of the cube that is finished. Arrays that the epilogue does
 * not use may be NULL. Summed int8 partials become
 *
 *     v = clamp32(rne((sum + bias[k]) * multipliers[k], channel_shift))
 *     q = clamp(rne(v * multiplier, shift) + linear.zero_point) */
typedef struct {
    int count;                  /* channels in the arrays; 64 more may be finished, as padding */
    const void *bias;           /* float, or int32 with the input's zero point folded in */
    const int16_t *multipliers; /* NULL: v is sum + bias[k] */
    int channel_shift, multiplier, shift;
    const float *gains; /* if not NULL, these replace the multipliers and their shift */
} HostChannels;

/* Adds the constant buffer that all finishes of one operator share, whatever their epilogues.
 * CHANNELS may be NULL if none has a bias or partials. */
bool host_add_constants(Build *build, const Space *space, const OpConstants *constants,
                        const HostChannels *channels, BufferRef *result, Error *error);

typedef struct {
    HostEpilogue epilogue;
    BufferRef constants;
    int surfaces, rows, columns; /* of the target */
    int first_surface;           /* which of the constants' surfaces of channels is the first */
    /* SOURCE may be TARGET. Partials have 4 (int32) or 2 (fp32) surfaces for each of the target. */
    HostView source, residual, target;
    int64_t partial_pitch; /* atoms from one partial cube to the next, in the same buffer */
} HostFinish;

/* Writes ROWS x COLUMNS pixels of the target. Those of the inner rectangle come from the source,
 * and the rest are FILL. Along the channels it writes GROUPS runs, each of CHANNELS from the source
 * and then FILL_CHANNELS of FILL. Channels are counted from the views' first surfaces. */
typedef struct {
    DType dtype;
    HostView source, target; /* the source starts at the inner rectangle's first pixel */
    int rows, columns;
    int top, left, inner_rows, inner_columns;
    int column_step; /* source columns for each of the target; for rows, multiply the row pitch */
    int groups, channels, fill_channels;
    int source_channel, source_group_pitch, target_channel;
    int fill; /* an int8 value, or the bits of an fp16 one */
} HostCopy;

/* A copy of whole surfaces with no padding; change its fields for anything more. */
static inline HostCopy host_plain_copy(DType dtype, HostView source, HostView target, int surfaces,
                                       int rows, int columns) {
    return (HostCopy){.dtype = dtype,
                      .source = source,
                      .target = target,
                      .rows = rows,
                      .columns = columns,
                      .inner_rows = rows,
                      .inner_columns = columns,
                      .column_step = 1,
                      .groups = 1,
                      .channels = surfaces * 16 / (int)dtype_size(dtype)};
}

/* Each adds one step to queue 0, with the bytes that it reads and writes and its estimated time,
 * and returns its index. The caller adds what it waits for. */
int host_add_finish(Build *build, const Space *space, const HostFinish *finish);
int host_add_copy(Build *build, const Space *space, const HostCopy *copy);

/* Adds the source of the steps that a tiling rule becomes. */
void host_add_rule_source(Build *build, Isa isa);

/* What one atom of the target costs: operations on 16-byte vectors, and atoms read and written. */
typedef struct {
    double operations, traffic;
} HostCost;

/* The operations are NEON instructions, estimated from the steps' source and not measured. */
static inline HostCost host_finish_cost(const HostEpilogue *epilogue) {
    static const int float_operations[ACTIVATION_COUNT] = {
        [ACTIVATION_RELU] = 1,        [ACTIVATION_RELU6] = 2, [ACTIVATION_CLIP] = 2,
        [ACTIVATION_LEAKY_RELU] = 3,  [ACTIVATION_SILU] = 22, [ACTIVATION_SIGMOID] = 21,
        [ACTIVATION_GELU] = 26,       [ACTIVATION_TANH] = 24, [ACTIVATION_HARDSWISH] = 5,
        [ACTIVATION_HARDSIGMOID] = 4,
    };
    int partials = epilogue->partials, residual = epilogue->residual;
    if (epilogue->dtype == DTYPE_INT8)
        return (HostCost){2 + (partials ? 4 * partials + 120 : 0) +
                              (epilogue->activation > ACTIVATION_CLIP ? 16 : 0) + 69 * residual,
                          1 + (partials ? 4 * partials : 1) + residual};
    return (HostCost){2 * (3 + partials + float_operations[epilogue->activation] + 3 * residual),
                      1 + (partials ? 2 * partials : 1) + residual};
}

/* A copy REGROUPS if it moves channels to other places within their atoms. */
static inline HostCost host_copy_cost(bool regroups) {
    return (HostCost){regroups ? 32 : 1, 2};
}

/* A thread is worth waking for some microseconds of work: so many atoms. */
static inline double host_thread_atoms(HostCost cost) {
    return 16384 / (cost.operations + 8 * cost.traffic);
}

static inline int host_step_threads(int threads, HostCost cost, int64_t atoms) {
    return (int)clamp_int((int64_t)((double)atoms / host_thread_atoms(cost)), 1, threads);
}

/* The time of each atom when USED threads share a step. Its data come from DRAM, as the NPU's do.
 */
static inline double host_atom_us(const CpuDescription *cpu, double used, HostCost cost) {
    double compute = cost.operations / (cpu->vector_ops_per_cycle * cpu->ghz * used);
    double gbps = fmin(cpu->dram_bytes_per_cycle * cpu->ghz * used, cpu->shared_dram_gbps);
    return 1e-3 * fmax(compute, 16 * cost.traffic / gbps);
}

/* The predicted time of a step that writes ATOMS. */
static inline double host_step_us(const CpuDescription *cpu, int threads, HostCost cost,
                                  int64_t atoms) {
    double used = host_step_threads((int)min_int(threads, cpu->cores), cost, atoms);
    return (used > 1 ? cpu->handoff_us : 0) + (double)atoms * host_atom_us(cpu, used, cost);
}
