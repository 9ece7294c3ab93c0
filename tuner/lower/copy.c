/* Operators that only rearrange elements, as strided copies. */
#include "base/numbers.h"
#include "tuner/lower/rule.h"

typedef struct {
    int64_t extent, from, to; /* the last two are strides */
} CopyAxis;

/* One region, unless there is nothing to move or it is in place already. */
static void copy_axes(Builder *builder, BufferRef from, BufferRef to, const CopyAxis *axes,
                      int count) {
    ElementType type = output_tensor(builder, 0)->type;
    Position source[2 * MAX_RANK], target[2 * MAX_RANK];
    bool moves = from.buffer != to.buffer || from.offset != to.offset;
    for (int i = 0; i < count; i++) {
        if (axes[i].extent == 0)
            return;
        moves |= axes[i].extent > 1 && axes[i].from != axes[i].to;
    }
    if (!moves)
        return;
    for (int i = 0; i < count; i++) {
        source[i] = along(new_axis(builder, axes[i].extent));
        source[i].size = axes[i].extent;
        target[i] = source[i];
        source[i].stride = axes[i].from;
        target[i].stride = axes[i].to;
    }
    int x = load_access(builder, access_at(builder, from, type, source, count));
    store_access(builder, access_at(builder, to, type, target, count), x);
    finish_region(builder);
}

static void copy(Builder *builder, const Tensor *shape, Storage from, Storage to) {
    CopyAxis axes[MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        axes[i] = (CopyAxis){shape->dims[i], from.strides[i], to.strides[i]};
    copy_axes(builder, from.start, to.start, axes, shape->rank);
}

static Storage source_of(Builder *builder, int slot) {
    return storage_of(builder, builder->node->inputs[slot]);
}

static Storage target_of(Builder *builder, int slot) {
    return storage_of(builder, builder->node->outputs[slot]);
}

static Storage advanced(const Builder *builder, Storage storage, int axis, int64_t count) {
    int64_t bytes = count * storage.strides[axis] * element_size(output_tensor(builder, 0)->type);
    storage.start.offset += (size_t)bytes;
    return storage;
}

static int lower_same(Builder *builder) {
    return operand(builder, 0);
}

/* Whether the node only adds or drops dimensions of size 1. */
static bool keeps_dimensions(const Graph *graph, const Node *node) {
    const Tensor *x = node_tensor(graph, node, 0), *y = &graph->values[node->outputs[0]].tensor;
    for (int i = 0, j = 0;; i++, j++) {
        while (i < x->rank && x->dims[i] == 1)
            i++;
        while (j < y->rank && y->dims[j] == 1)
            j++;
        if (i == x->rank || j == y->rank)
            return i == x->rank && j == y->rank;
        if (x->dims[i] != y->dims[j])
            return false;
    }
}

static bool is_not_training(const Graph *graph, const Node *node) {
    const Tensor *training = node_tensor(graph, node, 2);
    return !training || (tensor_count(training) == 1 && !tensor_integer(training, 0));
}

/* Splits both shapes into the factors that they share, innermost first, joining dimensions whose
 * strides allow it. Gives the number of axes, or -1 if no such split exists. */
static int shared_factors(const Tensor *const shapes[2], const Storage storages[2],
                          CopyAxis *axes) {
    int next[2] = {shapes[0]->rank, shapes[1]->rank}, count = 0;
    int64_t left[2] = {1, 1}, stride[2] = {0, 0};
    for (;;) {
        for (int side = 0; side < 2; side++)
            for (; next[side] > 0; next[side]--) {
                int64_t size = shapes[side]->dims[next[side] - 1];
                int64_t step = storages[side].strides[next[side] - 1];
                if (left[side] == 1)
                    stride[side] = step;
                else if (size != 1 && step != stride[side] * left[side])
                    break;
                left[side] *= size;
            }
        int64_t extent = min_int(left[0], left[1]);
        if (extent == 1)
            return count;
        if (left[0] % extent || left[1] % extent)
            return -1;
        axes[count++] = (CopyAxis){extent, stride[0], stride[1]};
        for (int side = 0; side < 2; side++)
            left[side] /= extent, stride[side] *= extent;
    }
}

/* Whether EXTENT is the product of some neighbouring dimensions. */
static bool spans_dimensions(const Tensor *shape, int64_t extent) {
    for (int first = 0; first < shape->rank; first++)
        for (int end = first + 1; end <= shape->rank; end++)
            if (tensor_span(shape, first, end) == extent)
                return true;
    return false;
}

/* A factor that is neither shape's own divides a size by chance, and will not at other shapes. */
static bool factors_persist(const Tensor *const shapes[2], const CopyAxis *axes, int count) {
    for (int i = 0; i < count; i++)
        if (!spans_dimensions(shapes[0], axes[i].extent) &&
            !spans_dimensions(shapes[1], axes[i].extent))
            return false;
    return true;
}

static int lower_reshape(Builder *builder) {
    const Tensor *const shapes[2] = {input_tensor(builder, 0), output_tensor(builder, 0)};
    Storage ends[2] = {source_of(builder, 0), target_of(builder, 0)};
    CopyAxis axes[2 * MAX_RANK];
    int count = shared_factors(shapes, ends, axes);
    if (count >= 0 && (!builder->lowering->generic || factors_persist(shapes, axes, count))) {
        copy_axes(builder, ends[0].start, ends[1].start, axes, count);
    } else {
        Storage packed = new_workspace(builder, shapes[0]);
        copy(builder, shapes[0], ends[0], packed);
        copy(builder, shapes[1], storage_packed(shapes[1], packed.start), ends[1]);
    }
    return NO_EXPRESSION;
}

static int joined_axis(const Builder *builder) {
    return wrapped_axis(node_integer(builder->node, "axis", 0), output_tensor(builder, 0)->rank);
}

static int lower_concat(Builder *builder) {
    Storage whole = target_of(builder, 0);
    for (int slot = 0, axis = joined_axis(builder); slot < builder->node->input_count; slot++) {
        const Tensor *part = input_tensor(builder, slot);
        if (tensor_count(part) > 0)
            copy(builder, part, source_of(builder, slot), whole);
        whole = advanced(builder, whole, axis, part->dims[axis]);
    }
    return NO_EXPRESSION;
}

static int lower_split(Builder *builder) {
    Storage whole = source_of(builder, 0);
    for (int slot = 0, axis = joined_axis(builder); slot < builder->node->output_count; slot++) {
        const Value *part = &builder->graph->values[builder->node->outputs[slot]];
        if (tensor_count(&part->tensor) > 0 && (part->use_count > 0 || part->is_output))
            copy(builder, &part->tensor, whole, target_of(builder, slot));
        whole = advanced(builder, whole, axis, part->tensor.dims[axis]);
    }
    return NO_EXPRESSION;
}

static bool has_every_output(const Graph *graph, const Node *node) {
    (void)graph;
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] == NO_VALUE)
            return false;
    return true;
}

static int64_t listed(const Builder *builder, int slot, int index, int64_t fallback) {
    const Tensor *list = input_tensor(builder, slot);
    return list && index < tensor_count(list) ? tensor_integer(list, index) : fallback;
}

static int lower_slice(Builder *builder) {
    const Tensor *x = input_tensor(builder, 0), *y = output_tensor(builder, 0);
    Storage source = source_of(builder, 0);
    for (int i = 0; i < tensor_count(input_tensor(builder, 1)); i++) {
        int axis = wrapped_axis(listed(builder, 3, i, i), x->rank);
        int64_t start = listed(builder, 1, i, 0), size = x->dims[axis];
        start = clamp_int(start < 0 ? start + size : start, 0, size - 1);
        source = advanced(builder, source, axis, start);
        source.strides[axis] *= y->dims[axis] > 1 ? listed(builder, 4, i, 1) : 1;
    }
    copy(builder, y, source, target_of(builder, 0));
    return NO_EXPRESSION;
}

/* Expand and Tile. */
static int lower_repeat(Builder *builder) {
    const Tensor *x = input_tensor(builder, 0), *y = output_tensor(builder, 0);
    Storage from = source_of(builder, 0), to = target_of(builder, 0);
    CopyAxis axes[2 * MAX_RANK];
    for (int i = 0, own = x->rank - y->rank; i < y->rank; i++, own++) {
        int64_t size = own < 0 ? 1 : x->dims[own];
        axes[2 * i] = (CopyAxis){y->dims[i] / size, 0, size * to.strides[i]};
        axes[2 * i + 1] = (CopyAxis){size, own < 0 ? 0 : from.strides[own], to.strides[i]};
    }
    copy_axes(builder, from.start, to.start, axes, 2 * y->rank);
    return NO_EXPRESSION;
}

/* DepthToSpace, or with a variant its inverse. */
static int lower_blocks(Builder *builder) {
    bool inverse = builder->rule->variant;
    Storage from = source_of(builder, 0), to = target_of(builder, 0);
    const Dim *deep = (inverse ? output_tensor(builder, 0) : input_tensor(builder, 0))->dims;
    const int64_t *depth = inverse ? to.strides : from.strides;
    const int64_t *space = inverse ? from.strides : to.strides;
    int64_t block = node_integer(builder->node, "blocksize", 1), channels = deep[1] / block / block;
    bool channels_first = node_text_is(builder->node, "mode", "DCR", "CRD");
    int64_t column = depth[1] * (channels_first ? 1 : channels);
    CopyAxis axes[] = {{deep[0], depth[0], space[0]},
                       {channels, depth[1] * (channels_first ? block * block : 1), space[1]},
                       {deep[2], depth[2], space[2] * block},
                       {block, column * block, space[2]},
                       {deep[3], depth[3], space[3] * block},
                       {block, column, space[3]}};
    for (int i = 0; inverse && i < COUNT_OF(axes); i++)
        axes[i] = (CopyAxis){axes[i].extent, axes[i].to, axes[i].from};
    copy_axes(builder, from.start, to.start, axes, COUNT_OF(axes));
    return NO_EXPRESSION;
}

const NodeRule copy_rules[] = {
    {"Transpose", FORM_PERMUTATION, lower_same},
    {"Identity", FORM_PERMUTATION, lower_same},
    {"Dropout", FORM_PERMUTATION, lower_same, .constants = 1 << 2, .accepts = is_not_training},
    {"Squeeze", FORM_PERMUTATION, lower_same},
    {"Unsqueeze", FORM_PERMUTATION, lower_same},
    {"Reshape", FORM_PERMUTATION, lower_same, .accepts = keeps_dimensions},
    {"Flatten", FORM_PERMUTATION, lower_same, .accepts = keeps_dimensions},
    {"Reshape", FORM_ALONE, lower_reshape},
    {"Flatten", FORM_ALONE, lower_reshape},
    {"Concat", FORM_ALONE, lower_concat},
    {"Split", FORM_ALONE, lower_split, .accepts = has_every_output},
    {"Slice", FORM_ALONE, lower_slice, .constants = 1 << 1 | 1 << 3 | 1 << 4},
    {"Expand", FORM_ALONE, lower_repeat},
    {"Tile", FORM_ALONE, lower_repeat},
    {"DepthToSpace", FORM_ALONE, lower_blocks},
    {"SpaceToDepth", FORM_ALONE, lower_blocks, .variant = true},
    {0},
};
