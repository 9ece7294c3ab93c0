/* Operators that load from computed positions: Resize, Pad and the gathers. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "tuner/lower/rule.h"

/* Output position i samples the input at (i + SHIFT) * FROM / TO + OFFSET. In this order, a
 * position that should fall exactly on or between two elements does. */
typedef struct {
    double shift, from, to, offset;
} Sampling;

/* Sets the scale, as TO / FROM, that the node gives for a dimension. */
static Sampling given_scale(const Builder *builder, int dimension) {
    const Tensor *x = input_tensor(builder, 0), *sizes = input_tensor(builder, 3);
    bool by_size = sizes && tensor_count(sizes) > 0;
    const Tensor *given = by_size ? sizes : input_tensor(builder, 2);
    const char *policy = node_text(builder->node, "keep_aspect_ratio_policy", "stretch");
    Sampling own = {0, 1, 1}, common = {0};
    bool is_listed = false;
    for (int i = 0; i < tensor_count(given); i++) {
        int axis = wrapped_axis(node_integer_at(builder->node, "axes", i, i), x->rank);
        Sampling scale = {0, by_size ? (double)x->dims[axis] : 1, tensor_real(given, i)};
        bool is_less = scale.to * common.from < common.to * scale.from;
        if (i == 0 || is_less == (strcmp(policy, "not_larger") == 0))
            common = scale;
        if (axis == dimension)
            own = scale, is_listed = true;
    }
    return is_listed && by_size && strcmp(policy, "stretch") != 0 ? common : own;
}

static Sampling sampling_of(const Builder *builder, int dimension) {
    const char *mode = node_text(builder->node, "coordinate_transformation_mode", "half_pixel");
    double from = (double)input_tensor(builder, 0)->dims[dimension];
    double to = (double)output_tensor(builder, 0)->dims[dimension];
    Sampling sampling = given_scale(builder, dimension);
    if (strcmp(mode, "asymmetric") == 0 || (from == to && sampling.from == sampling.to))
        return sampling;
    if (to == 1 && (strcmp(mode, "align_corners") == 0 || strcmp(mode, "pytorch_half_pixel") == 0))
        return (Sampling){0, 0, 1};
    if (strcmp(mode, "align_corners") == 0)
        return (Sampling){0, from - 1, to - 1};
    sampling.shift = 0.5;
    sampling.offset = strcmp(mode, "tf_half_pixel_for_nn") == 0 ? 0 : -0.5;
    if (strcmp(mode, "half_pixel_symmetric") == 0)
        sampling.offset += (from - to * sampling.from / sampling.to) / 2;
    return sampling;
}

static bool is_unmoved(Sampling sampling) {
    return sampling.from == sampling.to && sampling.shift == -sampling.offset;
}

static double nearest(const char *mode, double place) {
    if (strcmp(mode, "floor") == 0)
        return floor(place);
    if (strcmp(mode, "ceil") == 0)
        return ceil(place);
    return strcmp(mode, "round_prefer_ceil") == 0 ? floor(place + 0.5) : ceil(place - 0.5);
}

/* Whether a generic region must work the sampling out from the sizes, as it may change with them.
 */
static bool follows_sizes(const Builder *builder) {
    const char *mode = node_text(builder->node, "coordinate_transformation_mode", "half_pixel");
    const Tensor *sizes = input_tensor(builder, 3);
    return builder->lowering->generic &&
           ((sizes && tensor_count(sizes) > 0) || strcmp(mode, "align_corners") == 0 ||
            strcmp(mode, "pytorch_half_pixel") == 0);
}

/* The place that the current output samples, as a float. Its constants are sizes, and it is also
 * right where the output has one element. */
static int sampled_place(Builder *builder, int dimension, Sampling by) {
    int place = coordinate(builder, builder->axes[dimension], SCALAR_DOUBLE);
    int to = literal(builder, SCALAR_DOUBLE, by.to);
    if (node_text_is(builder->node, "coordinate_transformation_mode", "", "align_corners"))
        to = with_number(builder, EXPRESSION_MAX, to, 1);
    place = affine(builder, affine(builder, place, 1, by.shift), by.from, 0);
    place = affine(builder, over(builder, place, to), 1, by.offset);
    if (node_text_is(builder->node, "coordinate_transformation_mode", "", "pytorch_half_pixel")) {
        int last =
            literal(builder, SCALAR_DOUBLE, (double)output_tensor(builder, 0)->dims[dimension] - 1);
        place = times(builder, place, with_number(builder, EXPRESSION_MIN, last, 1));
    }
    return cast(builder, place, SCALAR_FLOAT);
}

static Position nearest_position(Builder *builder, const char *mode, int place) {
    bool floors = strcmp(mode, "floor") == 0 || strcmp(mode, "round_prefer_ceil") == 0;
    if (strcmp(mode, "floor") != 0 && strcmp(mode, "ceil") != 0)
        place = affine(builder, cast(builder, place, SCALAR_DOUBLE), 1, floors ? 0.5 : -0.5);
    place = unary(builder, floors ? EXPRESSION_FLOOR : EXPRESSION_CEIL, place);
    place = with_number(builder, EXPRESSION_MAX, place, 0);
    return (Position){.index = cast(builder, place, SCALAR_INT64), .clamps = true};
}

/* A generic region cuts its tables off at run time, so that each is a prefix of a longer one. */
static int lower_nearest(Builder *builder) {
    const Tensor *x = input_tensor(builder, 0), *y = output_tensor(builder, 0);
    const char *mode = node_text(builder->node, "nearest_mode", "round_prefer_floor");
    Position positions[MAX_RANK];
    frame_positions(builder, positions);
    for (int axis = 0; axis < x->rank; axis++) {
        Sampling by = sampling_of(builder, axis);
        if (is_unmoved(by))
            continue;
        if (follows_sizes(builder)) {
            positions[axis] = nearest_position(builder, mode, sampled_place(builder, axis, by));
            continue;
        }
        positions[axis].clamps = builder->lowering->generic;
        int64_t last = positions[axis].clamps ? INT64_MAX : x->dims[axis] - 1;
        int64_t *table = position_table(builder, &positions[axis], y->dims[axis]);
        for (int64_t i = 0; i < y->dims[axis]; i++) {
            float place = (float)(((double)i + by.shift) * by.from / by.to + by.offset);
            table[i] = clamp_int((int64_t)nearest(mode, place), 0, last);
        }
    }
    return load_at(builder, 0, positions, 0);
}

/* The two neighbours along one dimension, and the weight of the second. */
typedef struct {
    int dimension, indices[2], weight;
} Neighbours;

static Neighbours neighbours_of(Builder *builder, int dimension, Sampling by) {
    double factor = by.from / by.to, last = (double)input_tensor(builder, 0)->dims[dimension] - 1;
    int place = follows_sizes(builder)
                    ? sampled_place(builder, dimension, by)
                    : affine(builder, coordinate(builder, builder->axes[dimension], SCALAR_FLOAT),
                             factor, by.shift * factor + by.offset);
    place = clamped(builder, place, 0, last);
    int whole = unary(builder, EXPRESSION_FLOOR, place), first = cast(builder, whole, SCALAR_INT64);
    return (Neighbours){
        dimension, {first, affine(builder, first, 1, 1)}, minus(builder, place, whole)};
}

static int lower_linear(Builder *builder) {
    Neighbours moved[MAX_RANK];
    Position positions[MAX_RANK];
    int corners[1 << MAX_RANK], count = 0;
    frame_positions(builder, positions);
    for (int i = 0; i < input_tensor(builder, 0)->rank; i++)
        if (!is_unmoved(sampling_of(builder, i)))
            moved[count++] = neighbours_of(builder, i, sampling_of(builder, i));
    for (int corner = 0; corner < 1 << count; corner++) {
        for (int i = 0; i < count; i++)
            positions[moved[i].dimension] =
                (Position){.index = moved[i].indices[corner >> i & 1], .clamps = true};
        corners[corner] = as_real(builder, load_at(builder, 0, positions, 0));
    }
    for (int i = count - 1; i >= 0; i--)
        for (int corner = 0; corner < 1 << i; corner++) {
            int rise = minus(builder, corners[corner + (1 << i)], corners[corner]);
            corners[corner] = plus(builder, corners[corner], times(builder, rise, moved[i].weight));
        }
    return corners[0];
}

static int lower_resize(Builder *builder) {
    return node_text_is(builder->node, "mode", "nearest", "nearest") ? lower_nearest(builder)
                                                                     : lower_linear(builder);
}

static bool is_plain_resize(const Graph *graph, const Node *node) {
    (void)graph;
    return !node_text_is(node, "mode", "", "cubic") && !node_integer(node, "antialias", 0) &&
           !node_text_is(node, "coordinate_transformation_mode", "", "tf_crop_and_resize");
}

/* The element that padding repeats at PLACE, among SIZE. */
static int64_t repeated(const char *mode, int64_t place, int64_t size) {
    if (strcmp(mode, "edge") == 0 || size <= 1)
        return clamp_int(place, 0, max_int(size - 1, 0));
    int64_t period = strcmp(mode, "wrap") == 0 ? size : 2 * size - 2;
    place = (place % period + period) % period;
    return place < size ? place : period - place;
}

/* The same as an expression, for a generic region. */
static int repeated_index(Builder *builder, const char *mode, int place, int64_t size) {
    if (strcmp(mode, "edge") == 0)
        return clamped(builder, place, 0, (double)size - 1);
    bool wraps = strcmp(mode, "wrap") == 0;
    int period = literal(builder, SCALAR_INT64, (double)(wraps ? size : 2 * size - 2));
    place = plus(builder, binary(builder, EXPRESSION_REMAINDER, place, period), period);
    place = binary(builder, EXPRESSION_REMAINDER, place, period);
    return wraps ? place : binary(builder, EXPRESSION_MIN, place, minus(builder, period, place));
}

/* Negative padding crops first, so that only what remains is repeated. */
static void pad_position(Builder *builder, int axis, int64_t before, int64_t after, Position *at) {
    const char *mode = node_text(builder->node, "mode", "constant");
    int64_t count = output_tensor(builder, 0)->dims[axis], cropped = max_int(-before, 0);
    int64_t kept = input_tensor(builder, 0)->dims[axis] - cropped - max_int(-after, 0);
    if (strcmp(mode, "constant") == 0 || (before <= 0 && after <= 0)) {
        at->start = -before;
        return;
    }
    if (builder->lowering->generic) {
        int place = affine(builder, coordinate(builder, builder->axes[axis], SCALAR_INT64), 1,
                           (double)(-before - cropped));
        *at = (Position){.index = affine(builder, repeated_index(builder, mode, place, kept), 1,
                                         (double)cropped)};
        return;
    }
    int64_t *table = position_table(builder, at, count);
    for (int64_t i = 0; i < count; i++)
        table[i] = cropped + repeated(mode, i - before - cropped, kept);
}

static int lower_pad(Builder *builder) {
    const Tensor *x = input_tensor(builder, 0), *pads = input_tensor(builder, 1);
    const Tensor *value = input_tensor(builder, 2), *axes = input_tensor(builder, 3);
    int64_t count = tensor_count(pads) / 2;
    Position positions[MAX_RANK];
    frame_positions(builder, positions);
    for (int i = 0; i < count; i++) {
        int axis = axes && tensor_count(axes) ? wrapped_axis(tensor_integer(axes, i), x->rank) : i;
        pad_position(builder, axis, tensor_integer(pads, i), tensor_integer(pads, count + i),
                     &positions[axis]);
    }
    if (!value || tensor_count(value) == 0 ||
        !node_text_is(builder->node, "mode", "constant", "constant"))
        return load_at(builder, 0, positions, 0);
    if (value->content && fabs(tensor_real(value, 0)) < 0x1p53)
        return load_at(builder, 0, positions, tensor_real(value, 0));
    int result = load_at(builder, 0, positions, 0), fill = load_list(builder, 2, along(NO_AXIS));
    for (int i = 0; i < x->rank; i++)
        result = choose(builder, is_inside(builder, &positions[i], x->dims[i]), result, fill);
    return result;
}

static Position indexed_by(Builder *builder, const Position *positions) {
    return (Position){.index = cast(builder, load_at(builder, 1, positions, 0), SCALAR_INT64)};
}

static int lower_gather(Builder *builder) {
    int rank = input_tensor(builder, 0)->rank, picks = input_tensor(builder, 1)->rank;
    int axis = wrapped_axis(node_integer(builder->node, "axis", 0), rank);
    Position frame[MAX_RANK], positions[MAX_RANK];
    frame_positions(builder, frame);
    for (int i = 0; i < rank; i++)
        positions[i] =
            i == axis ? indexed_by(builder, frame + axis) : frame[i < axis ? i : i + picks - 1];
    return load_at(builder, 0, positions, 0);
}

static int lower_gather_elements(Builder *builder) {
    int axis = wrapped_axis(node_integer(builder->node, "axis", 0), input_tensor(builder, 0)->rank);
    Position positions[MAX_RANK];
    frame_positions(builder, positions);
    positions[axis] = indexed_by(builder, positions);
    return load_at(builder, 0, positions, 0);
}

const NodeRule resample_rules[] = {
    {"Resize", FORM_PRODUCER, lower_resize, .constants = 1 << 2 | 1 << 3,
     .accepts = is_plain_resize},
    {"Pad", FORM_PRODUCER, lower_pad, .constants = 1 << 1 | 1 << 3},
    {"Gather", FORM_PRODUCER, lower_gather},
    {"GatherElements", FORM_PRODUCER, lower_gather_elements},
    {0},
};
