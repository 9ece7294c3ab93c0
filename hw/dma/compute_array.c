/* Whatever its strides, a product is a batch of matrix products. Rows of the input and kernels of
 * the weights are gathered, so that every sum is a dot product of adjacent values. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/half.h"
#include "base/numbers.h"
#include "hw/dma/compute.h"

enum {
    LANES = 8,           /* gathered rows are padded with zeros to a multiple of it */
    KERNELS = 4,         /* that share one pass over a row */
    EXACT_TERMS = 32768, /* of int8, which cannot overflow an int32 */
};

typedef enum { AXIS_TERMS, AXIS_ROWS, AXIS_KERNELS, AXIS_BATCH, AXIS_COUNT } AxisKind;

typedef struct {
    int32_t input, weights, sums;
} Offsets;

/* The points of all the loops of one kind. */
typedef struct {
    Offsets *points;
    int64_t count;
} Axis;

typedef struct {
    char *sram;
    const NpuProduct *product;
    Axis axes[AXIS_COUNT];
    int64_t length;     /* of a gathered row */
    char *row, *matrix; /* int16 for int8, and otherwise float */
    int64_t overflow;   /* the address of a sum that overflowed, or -1 */
} Work;

static AxisKind axis_of(const NpuArrayLoop *loop) {
    if (!loop->sums)
        return AXIS_TERMS;
    return !loop->weights ? AXIS_ROWS : !loop->input ? AXIS_KERNELS : AXIS_BATCH;
}

static bool list_points(const NpuProduct *product, AxisKind kind, Axis *axis) {
    const NpuArrayLoop *end = product->loops + NPU_ARRAY_LOOPS;
    int64_t total = 1;
    for (const NpuArrayLoop *loop = product->loops; loop < end; loop++)
        total *= axis_of(loop) == kind ? npu_loop_count(loop->count) : 1;
    *axis = (Axis){calloc((size_t)total, sizeof(Offsets)), 1};
    for (const NpuArrayLoop *loop = product->loops; axis->points && loop < end; loop++) {
        int64_t added = axis_of(loop) == kind ? axis->count * (npu_loop_count(loop->count) - 1) : 0;
        for (const Offsets *from = axis->points; from < axis->points + added; from++)
            axis->points[axis->count++] = (Offsets){
                from->input + loop->input, from->weights + loop->weights, from->sums + loop->sums};
    }
    return axis->points != NULL;
}

static float read_float(const char *at, NpuType type) {
    float value;
    uint16_t half;
    if (type == NPU_FP16)
        return half_to_float(*(uint16_t *)memcpy(&half, at, sizeof half));
    memcpy(&value, at, sizeof value);
    return value;
}

static void gather(const Work *work, int64_t base, bool weights, void *to) {
    const Offsets *terms = work->axes[AXIS_TERMS].points;
    int64_t count = work->axes[AXIS_TERMS].count;
    const int8_t *from = (const int8_t *)work->sram + base;
    NpuType type = work->product->type;
    int zero = work->product->input_zero;
    if (type != NPU_INT8)
        for (int64_t i = 0; i < count; i++)
            ((float *)to)[i] = read_float(
                (const char *)from + (weights ? terms[i].weights : terms[i].input), type);
    else if (weights)
        for (int64_t i = 0; i < count; i++)
            ((int16_t *)to)[i] = (int16_t)from[terms[i].weights];
    else
        for (int64_t i = 0; i < count; i++)
            ((int16_t *)to)[i] = (int16_t)(from[terms[i].input] - zero);
}

/* Adds the products of ROW with KERNELS rows of MATRIX to SUMS. */
static void multiply_integers(const int16_t *row, const int16_t *matrix, int64_t length,
                              int64_t *sums) {
    for (int64_t first = 0; first < length; first += EXACT_TERMS) {
        int32_t a = 0, b = 0, c = 0, d = 0;
        int64_t end = min_int(first + EXACT_TERMS, length);
        for (int64_t i = first; i < end; i++) {
            a += row[i] * matrix[i];
            b += row[i] * matrix[length + i];
            c += row[i] * matrix[2 * length + i];
            d += row[i] * matrix[3 * length + i];
        }
        sums[0] += a, sums[1] += b, sums[2] += c, sums[3] += d;
    }
}

static void add_integer_row(Work *work, int64_t base) {
    const Axis *kernels = &work->axes[AXIS_KERNELS];
    for (int64_t first = 0; first < kernels->count; first += KERNELS) {
        int64_t sums[KERNELS] = {0};
        multiply_integers((const int16_t *)work->row,
                          (const int16_t *)work->matrix + first * work->length, work->length, sums);
        for (int64_t i = 0; i < min_int(KERNELS, kernels->count - first); i++) {
            int64_t address = base + kernels->points[first + i].sums;
            int32_t sum;
            memcpy(&sum, work->sram + address, sizeof sum);
            if (__builtin_add_overflow(sum, sums[i], &sum))
                work->overflow = address;
            memcpy(work->sram + address, &sum, sizeof sum);
        }
    }
}

static void add_float_row(Work *work, int64_t base) {
    const Axis *kernels = &work->axes[AXIS_KERNELS];
    const float *row = (const float *)work->row, *kernel = (const float *)work->matrix;
    for (int64_t index = 0; index < kernels->count; index++, kernel += work->length) {
        float lanes[LANES] = {0};
        for (int64_t first = 0; first < work->length; first += LANES)
            for (int lane = 0; lane < LANES; lane++)
                lanes[lane] += row[first + lane] * kernel[first + lane];
        char *at = work->sram + base + kernels->points[index].sums;
        float sum = read_float(at, NPU_FP32);
        for (int lane = 0; lane < LANES; lane++)
            sum += lanes[lane];
        memcpy(at, &sum, sizeof sum);
    }
}

static int64_t row_bytes(const Work *work) {
    return work->length * (work->product->type == NPU_INT8 ? 2 : 4);
}

static void multiply_matrices(Work *work, Offsets batch) {
    const NpuProduct *product = work->product;
    const Axis *kernels = &work->axes[AXIS_KERNELS], *rows = &work->axes[AXIS_ROWS];
    for (int64_t i = 0; i < kernels->count; i++)
        gather(work, product->weights + batch.weights + kernels->points[i].weights, true,
               work->matrix + i * row_bytes(work));
    for (const Offsets *row = rows->points; row < rows->points + rows->count; row++) {
        gather(work, product->input + batch.input + row->input, false, work->row);
        (product->type == NPU_INT8 ? add_integer_row
                                   : add_float_row)(work, product->sums + batch.sums + row->sums);
    }
}

static void clear_sums(const Work *work, Offsets batch) {
    const Axis *kernels = &work->axes[AXIS_KERNELS], *rows = &work->axes[AXIS_ROWS];
    char *sums = work->sram + work->product->sums + batch.sums;
    for (const Offsets *row = rows->points; row < rows->points + rows->count; row++)
        for (int64_t i = 0; i < kernels->count; i++)
            memset(sums + row->sums + kernels->points[i].sums, 0, sizeof(int32_t));
}

static bool allocate(Work *work) {
    for (int kind = 0; kind < AXIS_COUNT; kind++)
        if (!list_points(work->product, kind, &work->axes[kind]))
            return false;
    work->length = round_up(work->axes[AXIS_TERMS].count, LANES);
    work->row = calloc(1, (size_t)row_bytes(work));
    work->matrix =
        calloc((size_t)round_up(work->axes[AXIS_KERNELS].count, KERNELS), (size_t)row_bytes(work));
    return work->row && work->matrix;
}

bool npu_compute_product(char *sram, const NpuProduct *product, bool checked, Error *error) {
    Work work = {.product = product, .overflow = -1};
    work.sram = sram;
    bool ok = allocate(&work) || fail_work(error, "out of memory");
    const Axis *batch = &work.axes[AXIS_BATCH];
    for (int64_t i = 0; ok && product->clear && i < batch->count; i++)
        clear_sums(&work, batch->points[i]);
    for (int64_t i = 0; ok && i < batch->count; i++)
        multiply_matrices(&work, batch->points[i]);
    for (int kind = 0; kind < AXIS_COUNT; kind++)
        free(work.axes[kind].points);
    free(work.row);
    free(work.matrix);
    return ok && (!checked || work.overflow < 0 ||
                  fail_work(error, "int32 overflow of the sum at SRAM %" PRId64, work.overflow));
}
