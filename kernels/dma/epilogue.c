#include "kernels/dma/epilogue.h"

#include <assert.h>
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"

static const DmaValue nothing = {DMA_AT_NOTHING}, sums = {DMA_AT_SUMS}, output = {DMA_AT_OUTPUT};
static const DmaValue bias = {DMA_AT_BIAS}, residual = {DMA_AT_RESIDUAL};
static const DmaValue alpha = {DMA_AT_ALPHA}, beta = {DMA_AT_BETA};
static const DmaValue first = {DMA_AT_SCRATCH}, second = {DMA_AT_SCRATCH + 1},
                      third = {DMA_AT_SCRATCH + 2};

static DmaValue number(double value) {
    return (DmaValue){DMA_AT_NUMBER, (float)value};
}

static void add(DmaEpilogue *epilogue, DmaValue to, NpuOperation operation, DmaValue a,
                DmaValue b) {
    assert(epilogue->count < DMA_MAX_EPILOGUE);
    epilogue->ops[epilogue->count++] = (DmaVectorOp){operation, to, a, b};
    epilogue->temporaries = (int)max_int(epilogue->temporaries, to.place - DMA_AT_SCRATCH + 1);
}

/* The operation of the unit for ACTIVATION, or NPU_LOOK_UP if the chip has none. */
static NpuOperation unit_operation(const DmaDescription *chip, Activation activation) {
    static const Activation functions[DMA_UNIT_COUNT] = {
        [DMA_UNIT_SILU] = ACTIVATION_SILU,           [DMA_UNIT_SIGMOID] = ACTIVATION_SIGMOID,
        [DMA_UNIT_GELU] = ACTIVATION_GELU,           [DMA_UNIT_TANH] = ACTIVATION_TANH,
        [DMA_UNIT_HARDSWISH] = ACTIVATION_HARDSWISH,
    };
    for (int unit = 0; unit < DMA_UNIT_COUNT; unit++)
        if (functions[unit] == activation && chip->unit_lanes[unit])
            return (NpuOperation)(NPU_SILU + unit);
    return NPU_LOOK_UP;
}

static void add_clip(DmaEpilogue *epilogue, DmaValue value, DmaValue low, DmaValue high) {
    add(epilogue, value, NPU_MAX, value, low);
    add(epilogue, value, NPU_MIN, value, high);
}

/* TO = SLOPE * sums + OFFSET, clipped to [0, 1]. */
static void add_ramp(DmaEpilogue *epilogue, DmaValue to, DmaValue slope, DmaValue offset) {
    add(epilogue, to, NPU_MULTIPLY, sums, slope);
    add(epilogue, to, NPU_ADD, to, offset);
    add_clip(epilogue, to, number(0), number(1));
}

/* sums = NUMERATOR / (1 + exp(-RATE * sums)), with the denominator in WORK. */
static void add_logistic(DmaEpilogue *epilogue, DmaValue work, DmaValue numerator, double rate) {
    add(epilogue, work, NPU_MULTIPLY, sums, number(-rate));
    add(epilogue, work, NPU_EXP, work, nothing);
    add(epilogue, work, NPU_ADD, work, number(1));
    add(epilogue, sums, NPU_DIVIDE, numerator, work);
}

/* max(x, 0) - |x| erfc(|x| / sqrt 2) / 2, with erfc by Abramowitz and Stegun's 7.1.26. */
static void add_gelu(DmaEpilogue *epilogue) {
    static const double terms[] = {1.061405429, -1.453152027, 1.421413741, -0.284496736,
                                   0.254829592};
    add(epilogue, first, NPU_MULTIPLY, sums, number(-1));
    add(epilogue, first, NPU_MAX, first, sums);
    add(epilogue, second, NPU_MULTIPLY, first, number(0.3275911 * M_SQRT1_2));
    add(epilogue, second, NPU_ADD, second, number(1));
    add(epilogue, third, NPU_DIVIDE, number(-terms[0] / 2), second);
    add(epilogue, second, NPU_DIVIDE, number(1), second);
    for (int i = 1; i < (int)COUNT_OF(terms); i++) {
        add(epilogue, third, NPU_ADD, third, number(-terms[i] / 2));
        add(epilogue, third, NPU_MULTIPLY, third, second);
    }
    add(epilogue, third, NPU_MULTIPLY, third, first);
    add(epilogue, first, NPU_MULTIPLY, first, first);
    add(epilogue, first, NPU_MULTIPLY, first, number(-0.5));
    add(epilogue, first, NPU_EXP, first, nothing);
    add(epilogue, third, NPU_MULTIPLY, third, first);
    add(epilogue, sums, NPU_MAX, sums, number(0));
    add(epilogue, sums, NPU_ADD, sums, third);
}

static void add_expansion(DmaEpilogue *epilogue, Activation activation) {
    switch (activation) {
    case ACTIVATION_RELU:
        add(epilogue, sums, NPU_MAX, sums, number(0));
        break;
    case ACTIVATION_RELU6:
        add_clip(epilogue, sums, number(0), number(6));
        break;
    case ACTIVATION_CLIP:
        add_clip(epilogue, sums, alpha, beta);
        break;
    case ACTIVATION_LEAKY_RELU:
        add(epilogue, first, NPU_MIN, sums, number(0));
        add(epilogue, first, NPU_MULTIPLY, first, alpha);
        add(epilogue, sums, NPU_MAX, sums, number(0));
        add(epilogue, sums, NPU_ADD, sums, first);
        break;
    case ACTIVATION_SILU:
        add_logistic(epilogue, first, sums, 1);
        break;
    case ACTIVATION_SIGMOID:
        add_logistic(epilogue, sums, number(1), 1);
        break;
    case ACTIVATION_GELU:
        add_gelu(epilogue);
        break;
    case ACTIVATION_HARDSWISH:
        add_ramp(epilogue, first, number(1.0 / 6), number(0.5));
        add(epilogue, sums, NPU_MULTIPLY, sums, first);
        break;
    case ACTIVATION_HARDSIGMOID:
        add_ramp(epilogue, sums, alpha, beta);
        break;
    case ACTIVATION_TANH:
        add_logistic(epilogue, sums, number(2), 2);
        add(epilogue, sums, NPU_ADD, sums, number(-1));
        break;
    default:
        break;
    }
}

void dma_epilogue(const Op *op, const DmaDescription *chip, DmaEpilogue *epilogue) {
    *epilogue = (DmaEpilogue){0};
    NpuOperation unit = unit_operation(chip, op->activation);
    if (op->dtype == DTYPE_INT8) {
        add(epilogue, output, NPU_REQUANTISE, sums, bias);
        epilogue->ops[0].c.place = DMA_AT_GAIN;
        if (op_uses_table(op))
            add(epilogue, output, unit, output, (DmaValue){DMA_AT_TABLE});
        if (op->residual)
            add(epilogue, output, NPU_ADD_QUANTISED, output, residual);
        return;
    }
    add(epilogue, sums, NPU_ADD, sums, bias);
    if (unit == NPU_LOOK_UP)
        add_expansion(epilogue, op->activation);
    else
        add(epilogue, sums, unit, sums, nothing);
    if (op->residual)
        add(epilogue, sums, NPU_ADD, sums, residual);
    if (op->residual_relu)
        add(epilogue, sums, NPU_MAX, sums, number(0));
    epilogue->ops[epilogue->count - 1].to = output;
}
