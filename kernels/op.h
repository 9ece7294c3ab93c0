/* The operators that are tuned: a convolution or matrix product with its epilogue.
 *
 * Plain tensors are dense and channels-last: input [batch][in_h][in_w][in_c], output and residual
 * [batch][out_h][out_w][out_c], weights [out_c][kh][kw][in_c / groups]. A matmul is the 1x1
 * convolution with in_h = 1, in_w = m, in_c = k and out_c = n. Its second operand is such weights
 * if constant, and otherwise a tensor [batch][k][n]. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"
#include "hw/dtype.h"

typedef enum { OP_CONV2D, OP_MATMUL, OP_KIND_COUNT } OpKind;

typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_RELU6,
    ACTIVATION_CLIP,       /* to [alpha, beta] */
    ACTIVATION_LEAKY_RELU, /* slope alpha */
    ACTIVATION_SILU,
    ACTIVATION_SIGMOID,
    ACTIVATION_GELU, /* by erf */
    ACTIVATION_HARDSWISH,
    ACTIVATION_HARDSIGMOID, /* alpha * x + beta, clipped to [0, 1] */
    ACTIVATION_TANH,
    ACTIVATION_COUNT
} Activation;

/* The sizes that a generic kernel takes at run time. Channels vary only without const_b. */
enum { VARY_BATCH = 1, VARY_IN_H = 2, VARY_IN_W = 4, VARY_IN_C = 8, VARY_OUT_C = 16 };

enum { OP_VARYING_SIZES = 5, OP_MAX_SHAPES = 5 };

/* One shape of a generic operator, in the order of the VARY_ bits. */
typedef struct {
    int sizes[OP_VARYING_SIZES];
} OpShape;

/* Everything that decides which kernel is fastest; never a name or a weight's value. */
typedef struct {
    OpKind kind;
    DType dtype;
    int batch, in_c, in_h, in_w, out_c, kh, kw, groups;
    int stride_h, stride_w, dilation_h, dilation_w;
    int pad_t, pad_l, pad_b, pad_r;
    bool const_b;            /* true for every convolution */
    bool asymmetric_weights; /* int8 weights with a zero point */
    Activation activation;
    bool residual;      /* added after the activation */
    bool residual_relu; /* a ReLU follows that sum */
    unsigned varying;   /* VARY_ bits; 0 for a kernel of one shape */
    /* Only a generic task has these. Its time is the mean over them. Generators ignore them. */
    OpShape shapes[OP_MAX_SHAPES];
    int shape_count;
    OpShape least, most; /* the ends of its ranges, for look-ups in exported tables; or zeros */
} Op;

typedef struct {
    float scale;
    int zero_point;
} Quantisation;

/* An operator's values; the pointers are borrowed. In floating point, with fp32 arithmetic whatever
 * the stored type,
 *
 *     y = activation(sum(x * w) + bias) + residual
 *
 * In int8 each line is exact, in int32 or fp32 with no fused rounding, and rounds ties to even:
 *
 *     a = sum((x - input.zero_point) * (w - weight_zero_points[k])) + bias[k]
 *     q = clamp(round(a * op_gain(k)) + linear.zero_point, q_min, q_max)
 *     t = table[q + 128] if op_uses_table, and otherwise q
 *     y = t without a residual, and otherwise, no lower than output.zero_point if residual_relu,
 *         saturate(round((t - activated.zero_point) * (activated.scale / output.scale) +
 *                        (r - residual.zero_point) * (residual.scale / output.scale))
 *                  + output.zero_point) */
typedef struct {
    const void *weights; /* of the operator's type; NULL unless const_b */
    const void *bias;    /* [out_c] of float, or of int32 for int8; never NULL */
    float alpha, beta;   /* see Activation */

    Quantisation input, linear, activated, residual, output;
    const float *weight_scales;       /* [out_c] */
    const int8_t *weight_zero_points; /* [out_c]; NULL unless asymmetric_weights */
    int q_min, q_max;                 /* ReLU, ReLU6 and clip in int8 are this clamp */
    int8_t table[256];
} OpConstants;

static inline int op_out_h(const Op *op) {
    return (op->in_h + op->pad_t + op->pad_b - (op->kh - 1) * op->dilation_h - 1) / op->stride_h +
           1;
}

static inline int op_out_w(const Op *op) {
    return (op->in_w + op->pad_l + op->pad_r - (op->kw - 1) * op->dilation_w - 1) / op->stride_w +
           1;
}

/* The products summed into one output. */
static inline int64_t op_reduction(const Op *op) {
    return (int64_t)op->kh * op->kw * (op->in_c / op->groups);
}

static inline int64_t op_input_elements(const Op *op) {
    return (int64_t)op->batch * op->in_h * op->in_w * op->in_c;
}

static inline int64_t op_output_elements(const Op *op) {
    return (int64_t)op->batch * op_out_h(op) * op_out_w(op) * op->out_c;
}

static inline int64_t op_weight_elements(const Op *op) {
    return (op->const_b ? 1 : op->batch) * op_reduction(op) * op->out_c;
}

static inline int64_t op_macs(const Op *op) {
    return op_output_elements(op) * op_reduction(op);
}

static inline bool op_is_depthwise(const Op *op) {
    return op->groups > 1 && op->groups == op->in_c && op->groups == op->out_c;
}

static inline bool op_is_padded(const Op *op) {
    return op->pad_t || op->pad_l || op->pad_b || op->pad_r;
}

static inline bool op_uses_table(const Op *op) {
    return op->dtype == DTYPE_INT8 && op->activation > ACTIVATION_CLIP;
}

static inline float op_gain(const OpConstants *constants, int channel) {
    return constants->input.scale * constants->weight_scales[channel] / constants->linear.scale;
}

/* With batch, groups, strides and dilations of 1, and no padding or epilogue. */
Op op_conv2d(DType dtype, int in_c, int in_h, int in_w, int out_c, int kh, int kw);
Op op_matmul(DType dtype, int m, int k, int n);

OpShape op_shape(const Op *op);

/* OP with the sizes of SHAPE, and no list of shapes. */
Op op_at_shape(const Op *op, const OpShape *shape);

/* The column of an OpShape's size number INDEX, such as "in_w" or "m". */
const char *op_size_name(OpKind kind, int index);

/* Refuses an impossible shape, or one past the limits, naming the column. Every tensor of a valid
 * operator, padding included, has fewer than 2^31 elements. */
bool op_validate(const Op *op, Error *error);

/* Appends a readable line that differs between any two unequal operators, such as
 * "conv2d fp32 1x64x80x80 k128 3x3 s2 p1 silu". */
void op_describe(const Op *op, Text *text);
bool op_equal(const Op *a, const Op *b);

const char *op_kind_name(OpKind kind);
const char *activation_name(Activation activation);
