#include "kernels/op.h"

#include <stddef.h>
#include <string.h>

#include "base/memory.h"

enum {
    MAX_EXTENT = 1 << 26,
    MAX_WINDOW = 1 << 12, /* of kernels, strides, dilations and padding */
    /* So that an int8 sum fits in int32: each product is at most 255 * 128, or 255 * 255. */
    MAX_INT8_REDUCTION = 1 << 16,
    MAX_ASYMMETRIC_REDUCTION = 1 << 15,
};

typedef struct {
    const char *columns[OP_KIND_COUNT];
    size_t offset;
    int least, most;
} SizeField;

static const SizeField size_fields[] = {
    {{"batch", "batch"}, offsetof(Op, batch), 1, MAX_EXTENT},
    {{"in_c", "k"}, offsetof(Op, in_c), 1, MAX_EXTENT},
    {{"in_h", "in_h"}, offsetof(Op, in_h), 1, MAX_EXTENT},
    {{"in_w", "m"}, offsetof(Op, in_w), 1, MAX_EXTENT},
    {{"out_c", "n"}, offsetof(Op, out_c), 1, MAX_EXTENT},
    {{"kh", "kh"}, offsetof(Op, kh), 1, MAX_WINDOW},
    {{"kw", "kw"}, offsetof(Op, kw), 1, MAX_WINDOW},
    {{"groups", "groups"}, offsetof(Op, groups), 1, MAX_EXTENT},
    {{"stride_h", "stride_h"}, offsetof(Op, stride_h), 1, MAX_WINDOW},
    {{"stride_w", "stride_w"}, offsetof(Op, stride_w), 1, MAX_WINDOW},
    {{"dilation_h", "dilation_h"}, offsetof(Op, dilation_h), 1, MAX_WINDOW},
    {{"dilation_w", "dilation_w"}, offsetof(Op, dilation_w), 1, MAX_WINDOW},
    {{"pad_t", "pad_t"}, offsetof(Op, pad_t), 0, MAX_WINDOW},
    {{"pad_l", "pad_l"}, offsetof(Op, pad_l), 0, MAX_WINDOW},
    {{"pad_b", "pad_b"}, offsetof(Op, pad_b), 0, MAX_WINDOW},
    {{"pad_r", "pad_r"}, offsetof(Op, pad_r), 0, MAX_WINDOW},
};

static int field_value(const Op *op, const SizeField *field) {
    return *(const int *)((const char *)op + field->offset);
}

Op op_conv2d(DType dtype, int in_c, int in_h, int in_w, int out_c, int kh, int kw) {
    return (Op){.kind = OP_CONV2D,
                .dtype = dtype,
                .batch = 1,
                .in_c = in_c,
                .in_h = in_h,
                .in_w = in_w,
                .out_c = out_c,
                .kh = kh,
                .kw = kw,
                .groups = 1,
                .stride_h = 1,
                .stride_w = 1,
                .dilation_h = 1,
                .dilation_w = 1,
                .const_b = true};
}

Op op_matmul(DType dtype, int m, int k, int n) {
    Op op = op_conv2d(dtype, k, 1, m, n, 1, 1);
    op.kind = OP_MATMUL;
    return op;
}

OpShape op_shape(const Op *op) {
    return (OpShape){{op->batch, op->in_h, op->in_w, op->in_c, op->out_c}};
}

Op op_at_shape(const Op *op, const OpShape *shape) {
    Op sized = *op;
    sized.batch = shape->sizes[0];
    sized.in_h = shape->sizes[1];
    sized.in_w = shape->sizes[2];
    sized.in_c = shape->sizes[3];
    sized.out_c = shape->sizes[4];
    sized.shape_count = 0;
    return sized;
}

const char *op_size_name(OpKind kind, int index) {
    static const char *const names[OP_KIND_COUNT][OP_VARYING_SIZES] = {
        [OP_CONV2D] = {"batch", "in_h", "in_w", "in_c", "out_c"},
        [OP_MATMUL] = {"batch", "in_h", "m", "k", "n"},
    };
    return names[kind][index];
}

static bool validate_fields(const Op *op, Error *error) {
    if ((unsigned)op->kind >= OP_KIND_COUNT || (unsigned)op->dtype >= DTYPE_COUNT ||
        (unsigned)op->activation >= ACTIVATION_COUNT)
        return fail_input(error, "unknown op, dtype or activation");
    for (int i = 0; i < COUNT_OF(size_fields); i++) {
        const SizeField *field = &size_fields[i];
        int value = field_value(op, field);
        if (value < field->least || value > field->most)
            return fail_input(error, "%s is %d, but must be from %d to %d",
                              field->columns[op->kind], value, field->least, field->most);
    }
    if (op->kind == OP_CONV2D && !op->const_b)
        return fail_input(error, "const_b is 0, but a convolution's weights must be constant");
    if (op->asymmetric_weights && op->dtype != DTYPE_INT8)
        return fail_input(error, "only int8 weights can have a zero point, and dtype is %s",
                          dtype_name(op->dtype));
    if (op->residual_relu && !op->residual)
        return fail_input(error, "residual_relu is set, but residual is 0");
    return true;
}

static bool validate_window(const Op *op, Error *error) {
    int height = op->in_h + op->pad_t + op->pad_b, rows = (op->kh - 1) * op->dilation_h + 1;
    int width = op->in_w + op->pad_l + op->pad_r, columns = (op->kw - 1) * op->dilation_w + 1;
    if (rows > height)
        return fail_input(error, "kh %d spans %d rows, but in_h with its padding is only %d",
                          op->kh, rows, height);
    if (columns > width)
        return fail_input(error, "kw %d spans %d columns, but in_w with its padding is only %d",
                          op->kw, columns, width);
    if (op->in_c % op->groups)
        return fail_input(error, "groups %d does not divide in_c %d", op->groups, op->in_c);
    if (op->out_c % op->groups)
        return fail_input(error, "groups %d does not divide out_c %d", op->groups, op->out_c);
    bool single_row = op->in_h == 1 && op->kh * op->kw == 1;
    if (op->kind == OP_MATMUL &&
        (!single_row || op->groups != 1 || op_is_padded(op) || op->stride_h * op->stride_w != 1 ||
         op->dilation_h * op->dilation_w != 1))
        return fail_input(error, "a matmul takes no in_h, kh, kw, groups, stride, dilation or pad");
    return true;
}

static bool validate_volume(const Op *op, Error *error) {
    double batch = op->batch, reduction = (double)op_reduction(op);
    const struct {
        const char *names[OP_KIND_COUNT];
        double elements;
    } tensors[] = {
        {{"the padded input (batch, in_c, in_h, in_w)", "the first operand (batch, m, k)"},
         batch * op->in_c * (op->in_h + op->pad_t + op->pad_b) *
             (op->in_w + op->pad_l + op->pad_r)},
        {{"the output (batch, out_c, in_h, in_w)", "the output (batch, m, n)"},
         batch * op->out_c * op_out_h(op) * op_out_w(op)},
        {{"the weight tensor (out_c, in_c, kh, kw)", "the second operand (k, n)"},
         (op->const_b ? 1 : batch) * reduction * op->out_c},
    };
    for (int i = 0; i < COUNT_OF(tensors); i++)
        if (tensors[i].elements > INT32_MAX)
            return fail_input(error, "%s has %.3g elements, but the limit is %d",
                              tensors[i].names[op->kind], tensors[i].elements, INT32_MAX);
    int most = op->asymmetric_weights ? MAX_ASYMMETRIC_REDUCTION : MAX_INT8_REDUCTION;
    if (op->dtype == DTYPE_INT8 && reduction > most)
        return fail_input(error, "%s is %.0f, but an exact int8 sum has at most %d products",
                          op->kind == OP_MATMUL ? "k" : "kh * kw * in_c / groups", reduction, most);
    return true;
}

static bool validate_sizes(const Op *op, Error *error) {
    return validate_fields(op, error) && validate_window(op, error) && validate_volume(op, error);
}

static bool validate_shapes(const Op *op, Error *error) {
    if (op->shape_count < 0 || op->shape_count > (op->varying ? OP_MAX_SHAPES : 0))
        return fail_input(error, "only a generic operator has shapes, and at most %d",
                          OP_MAX_SHAPES);
    OpShape own = op_shape(op);
    for (const OpShape *shape = op->shapes; shape < op->shapes + op->shape_count; shape++) {
        for (int i = 0; i < OP_VARYING_SIZES; i++)
            if (shape->sizes[i] != own.sizes[i] && !(op->varying >> i & 1))
                return fail_input(error, "%s differs among the shapes, but is not varying",
                                  op_size_name(op->kind, i));
        Op sized = op_at_shape(op, shape);
        if (!validate_sizes(&sized, error))
            return fail_within(error, "shapes");
    }
    return true;
}

bool op_validate(const Op *op, Error *error) {
    return validate_sizes(op, error) && validate_shapes(op, error);
}

static void describe_pair(Text *text, char letter, int rows, int columns) {
    if (rows != columns)
        text_printf(text, " %c%dx%d", letter, rows, columns);
    else if (rows != 1)
        text_printf(text, " %c%d", letter, rows);
}

static void describe_convolution(const Op *op, Text *text) {
    text_printf(text, " %dx%dx%dx%d k%d %dx%d", op->batch, op->in_c, op->in_h, op->in_w, op->out_c,
                op->kh, op->kw);
    describe_pair(text, 's', op->stride_h, op->stride_w);
    describe_pair(text, 'd', op->dilation_h, op->dilation_w);
    if (op->pad_t != op->pad_l || op->pad_t != op->pad_b || op->pad_t != op->pad_r)
        text_printf(text, " p%d,%d,%d,%d", op->pad_t, op->pad_l, op->pad_b, op->pad_r);
    else if (op->pad_t)
        text_printf(text, " p%d", op->pad_t);
    if (op->groups > 1)
        text_printf(text, " g%d", op->groups);
}

static void describe_matmul(const Op *op, Text *text) {
    if (op->batch > 1)
        text_printf(text, " b%d", op->batch);
    text_printf(text, " m%d k%d n%d%s", op->in_w, op->in_c, op->out_c,
                op->const_b ? "" : " variable_b");
}

/* Such as " any(m=19,165,265)". */
static void describe_varying(const Op *op, Text *text) {
    const char *before = " any(";
    for (int i = 0; i < OP_VARYING_SIZES; i++) {
        if (!(op->varying >> i & 1))
            continue;
        text_printf(text, "%s%s", before, op_size_name(op->kind, i));
        for (int shape = 0; shape < op->shape_count; shape++)
            text_printf(text, "%c%d", shape ? ',' : '=', op->shapes[shape].sizes[i]);
        before = " ";
    }
    text_printf(text, ")");
}

void op_describe(const Op *op, Text *text) {
    text_printf(text, "%s %s", op_kind_name(op->kind), dtype_name(op->dtype));
    if (op->kind == OP_MATMUL)
        describe_matmul(op, text);
    else
        describe_convolution(op, text);
    if (op->asymmetric_weights)
        text_printf(text, " asymmetric");
    if (op->activation != ACTIVATION_NONE)
        text_printf(text, " %s", activation_name(op->activation));
    if (op->residual)
        text_printf(text, " residual%s", op->residual_relu ? "_relu" : "");
    if (op->varying)
        describe_varying(op, text);
}

bool op_equal(const Op *a, const Op *b) {
    for (int i = 0; i < COUNT_OF(size_fields); i++)
        if (field_value(a, &size_fields[i]) != field_value(b, &size_fields[i]))
            return false;
    return a->kind == b->kind && a->dtype == b->dtype && a->const_b == b->const_b &&
           a->asymmetric_weights == b->asymmetric_weights && a->activation == b->activation &&
           a->residual == b->residual && a->residual_relu == b->residual_relu &&
           a->varying == b->varying && a->shape_count == b->shape_count &&
           memcmp(a->shapes, b->shapes, (size_t)a->shape_count * sizeof *a->shapes) == 0;
}

const char *op_kind_name(OpKind kind) {
    return kind == OP_MATMUL ? "matmul" : "conv2d";
}
