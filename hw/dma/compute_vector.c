/* A piece of a row at a time is widened to doubles, which hold every type exactly. */
#include <math.h>
#include <string.h>

#include "base/half.h"
#include "base/numbers.h"
#include "hw/dma/compute.h"

enum { PIECE = 64 };

typedef int32_t LooseInt32 __attribute__((aligned(1), may_alias));
typedef uint16_t LooseHalf __attribute__((aligned(1), may_alias));
typedef float LooseFloat __attribute__((aligned(1), may_alias));

typedef struct {
    double a[PIECE], b[PIECE], c[PIECE]; /* the result replaces A */
    int count;
} Piece;

#define EACH(count) for (int i = 0; i < (count); i++)

static int64_t address_of(const NpuOperand *operand, int64_t row, int64_t column) {
    return operand->sram + row * operand->stride + column * npu_type_size(operand->type);
}

static void widen(const char *from, NpuType type, int count, double *restrict values) {
    if (type == NPU_INT8)
        EACH (count)
            values[i] = ((const int8_t *)from)[i];
    else if (type == NPU_INT32)
        EACH (count)
            values[i] = ((const LooseInt32 *)from)[i];
    else if (type == NPU_FP16)
        EACH (count)
            values[i] = half_to_float(((const LooseHalf *)from)[i]);
    else
        EACH (count)
            values[i] = ((const LooseFloat *)from)[i];
}

/* Ties go to even, and NaN to LOW. */
static double round_within(double value, double low, double high) {
    value = value > low ? value : low;
    return (value < high ? value : high) + 0x1.8p52 - 0x1.8p52;
}

static void narrow(const double *restrict values, int count, NpuType type, void *to) {
    if (type == NPU_INT8)
        EACH (count)
            ((int8_t *)to)[i] = (int8_t)round_within(values[i], INT8_MIN, INT8_MAX);
    else if (type == NPU_INT32)
        EACH (count)
            ((LooseInt32 *)to)[i] = (int32_t)round_within(values[i], INT32_MIN, INT32_MAX);
    else if (type == NPU_FP16)
        EACH (count)
            ((LooseHalf *)to)[i] = half_from_float((float)values[i]);
    else
        EACH (count)
            ((LooseFloat *)to)[i] = (float)values[i];
}

static float apply_float(NpuOperation operation, float a, float b) {
    switch (operation) {
    case NPU_ADD:
        return a + b;
    case NPU_MULTIPLY:
        return a * b;
    case NPU_DIVIDE:
        return a / b;
    case NPU_MIN:
        return b < a ? b : a;
    case NPU_MAX:
        return b > a ? b : a;
    case NPU_EXP:
        return expf(a);
    case NPU_SILU:
        return a / (1 + expf(-a));
    case NPU_SIGMOID:
        return 1 / (1 + expf(-a));
    case NPU_GELU:
        return 0.5F * a * (1 + erff(a * (float)M_SQRT1_2));
    case NPU_TANH:
        return tanhf(a);
    default:
        return a * fminf(fmaxf(a + 3, 0), 6) / 6;
    }
}

/* Scales a + b by c. False if such a sum is no int32; it then wraps. */
static bool scale_sums(Piece *piece) {
    bool fits = true;
    EACH (piece->count) {
        int64_t sum = (int64_t)(piece->a[i] + piece->b[i]);
        fits &= sum == (int32_t)sum;
        piece->a[i] = (float)(int32_t)sum * (float)piece->c[i];
    }
    return fits;
}

/* False after an int32 overflow. */
static bool apply(const char *sram, const NpuVector *vector, Piece *piece) {
    NpuOperation operation = vector->operation;
    double *a = piece->a, *b = piece->b, zero = vector->zero;
    int count = piece->count;
    bool fits = true;
    if (npu_uses_table(vector))
        EACH (count)
            a[i] = (int8_t)sram[vector->b.sram + 128 + (int)a[i]];
    else if (operation == NPU_REQUANTISE)
        fits = scale_sums(piece);
    else if (operation == NPU_ADD_QUANTISED)
        EACH (count)
            a[i] = (float)(a[i] - vector->a_zero) * vector->a_gain +
                   (float)(b[i] - vector->b_zero) * vector->b_gain;
    else if (operation != NPU_COPY)
        EACH (count)
            a[i] = apply_float(operation, (float)a[i], (float)b[i]);
    if (operation == NPU_REQUANTISE || operation == NPU_ADD_QUANTISED)
        EACH (count)
            a[i] = round_within(a[i], vector->low - zero, vector->high - zero) + zero;
    return fits;
}

/* 1 where an element of ROW may read what an earlier one of that row writes. */
static int piece_length(const NpuVector *vector, int row) {
    const NpuOperand *operands[] = {&vector->a, &vector->b, &vector->c}, *to = &vector->to;
    int64_t first = address_of(to, row, 0), end = address_of(to, row, vector->width);
    for (int i = 0; i < npu_operand_count(vector); i++) {
        int64_t from = address_of(operands[i], row, 0),
                from_end = address_of(operands[i], row, vector->width);
        if (!operands[i]->is_constant && first < from_end && from < end &&
            (first > from || end > from_end))
            return 1;
    }
    return PIECE;
}

static void read_piece(const char *sram, const NpuVector *vector, int row, int64_t column,
                       Piece *piece) {
    const NpuOperand *operands[] = {&vector->a, &vector->b, &vector->c};
    double *values[] = {piece->a, piece->b, piece->c};
    for (int index = 0; index < npu_operand_count(vector); index++) {
        const NpuOperand *operand = operands[index];
        if (operand->is_constant)
            EACH (piece->count)
                values[index][i] = operand->constant;
        else
            widen(sram + address_of(operand, row, column), operand->type, piece->count,
                  values[index]);
    }
}

bool npu_compute_vector(char *sram, const NpuVector *vector, bool checked, Error *error) {
    Piece piece = {0};
    for (int row = 0; row < vector->rows; row++) {
        int length = piece_length(vector, row);
        for (int64_t column = 0; column < vector->width; column += length) {
            piece.count = (int)min_int(length, vector->width - column);
            read_piece(sram, vector, row, column, &piece);
            if (!apply(sram, vector, &piece) && checked)
                return fail_work(error, "int32 overflow of a + b in row %d", row);
            narrow(piece.a, piece.count, vector->to.type,
                   sram + address_of(&vector->to, row, column));
        }
    }
    return true;
}
