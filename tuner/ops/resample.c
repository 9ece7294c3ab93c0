/* Operators that change an image's size. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "tuner/ops/rules.h"

bool infer_pad(Call *call) {
    DimList pads, axes;
    if ((call->in[1]->content && tensor_count(call->in[1]) > 2 * MAX_RANK) ||
        (call->in[3] && call->in[3]->content && tensor_count(call->in[3]) > MAX_RANK))
        return fail_input(call->error, "it has more pads or axes than its input's rank allows");
    if (!call_list(call, 1, 2 * MAX_RANK, &pads) || !call_list(call, 3, MAX_RANK, &axes))
        return true;
    infer_same(call);
    int count = axes.count ? axes.count : call->out->rank;
    for (int i = 0, axis; i < count; i++) {
        if (!call_axis(call, axes.count ? axes.items[i] : i, call->out->rank, &axis))
            return false;
        Dim added = dim_add(call->pool, pads.items[i], pads.items[count + i]);
        call->out->dims[axis] = dim_add(call->pool, call->out->dims[axis], added);
    }
    return call_agree(call, pads.count, 2 * count, "pads and twice the rank");
}

/* Only constant padding of every axis. */
bool evaluate_pad(Call *call) {
    const Tensor *x = call->in[0];
    int64_t position[MAX_RANK] = {0};
    if (call->in[3] || strcmp(node_text(call->node, "mode", "constant"), "constant") != 0)
        return false;
    for (int64_t i = 0, count = tensor_count(call->out); i < count; i++) {
        bool inside = true;
        tensor_position(call->out, i, position);
        for (int axis = 0; axis < x->rank; axis++) {
            position[axis] -= tensor_dim(call->pool, call->in[1], axis);
            inside &= position[axis] >= 0 && position[axis] < x->dims[axis];
        }
        if (inside || call->in[2])
            tensor_copy_element(call->out, i, inside ? x : call->in[2],
                                inside ? tensor_index(x, position) : 0);
    }
    return true;
}

static Dim scaled_size(DimPool *pool, Dim size, float scale) {
    enum { DENOMINATOR = 1 << 24 };
    if (dim_is_number(size))
        return (Dim)fminf((float)size * scale, 0x1p62F);
    if (scale == floorf(scale))
        return dim_multiply(pool, size, (Dim)scale);
    return dim_divide(pool, dim_multiply(pool, size, (Dim)(scale * DENOMINATOR)), DENOMINATOR);
}

bool infer_resize(Call *call) {
    const Tensor *sizes = call->in[3], *given = sizes ? sizes : call->in[2];
    const Attribute *axes = node_attribute(call->node, "axes");
    if (!given)
        return fail_input(call->error, "it has neither scales nor sizes");
    if (!given->content || (!sizes && given->symbolic) ||
        strcmp(node_text(call->node, "keep_aspect_ratio_policy", "stretch"), "stretch") != 0)
        return true;
    infer_same(call);
    int count = axes ? axes->count : call->out->rank;
    if (!call_agree(call, tensor_count(given), count, "scales or sizes and the rank"))
        return false;
    for (int i = 0, axis; i < count; i++) {
        if (!call_axis(call, node_integer_at(call->node, "axes", i, i), call->out->rank, &axis))
            return false;
        float scale = sizes ? 1 : (float)tensor_real(given, i);
        if (!(scale > 0 && scale < 0x1p31F))
            return fail_input(call->error, "scale %g is impossible", scale);
        call->out->dims[axis] = sizes ? tensor_dim(call->pool, sizes, i)
                                      : scaled_size(call->pool, call->out->dims[axis], scale);
    }
    return true;
}

/* Only the nearest neighbour at or before each position, which is how networks upsample. */
bool evaluate_resize(Call *call) {
    const Tensor *x = call->in[0];
    int64_t position[MAX_RANK] = {0};
    if (strcmp(node_text(call->node, "mode", "nearest"), "nearest") != 0 ||
        strcmp(node_text(call->node, "nearest_mode", ""), "floor") != 0 ||
        strcmp(node_text(call->node, "coordinate_transformation_mode", ""), "asymmetric") != 0 ||
        node_attribute(call->node, "axes") || tensor_count(x) == 0)
        return false;
    for (int64_t i = 0, count = tensor_count(call->out); i < count; i++) {
        tensor_position(call->out, i, position);
        for (int axis = 0; axis < x->rank; axis++) {
            int64_t source =
                call->in[3] ? position[axis] * x->dims[axis] / call->out->dims[axis]
                            : (int64_t)((double)position[axis] / tensor_real(call->in[2], axis));
            position[axis] = min_int(source, x->dims[axis] - 1);
        }
        tensor_copy_element(call->out, i, x, tensor_index(x, position));
    }
    return true;
}

static bool infer_blocks(Call *call, DimKind channels, DimKind space) {
    Dim block = node_integer(call->node, "blocksize", 0), *dims = call->out->dims;
    if (call->in[0]->rank != 4 || block < 1)
        return fail_input(call->error, "it needs an input of rank 4 and a positive blocksize");
    infer_same(call);
    dims[1] = dim_apply(call->pool, channels, dims[1], dim_multiply(call->pool, block, block));
    dims[2] = dim_apply(call->pool, space, dims[2], block);
    dims[3] = dim_apply(call->pool, space, dims[3], block);
    return true;
}

bool infer_depth_to_space(Call *call) {
    return infer_blocks(call, DIM_DIVIDE, DIM_MULTIPLY);
}

bool infer_space_to_depth(Call *call) {
    return infer_blocks(call, DIM_MULTIPLY, DIM_DIVIDE);
}
