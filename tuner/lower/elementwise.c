/* Element-wise operators of several inputs, conversions and quantisation. */
#include <math.h>

#include "tuner/lower/rule.h"

static int lower_fold(Builder *builder) {
    int result = operand(builder, 0);
    for (int slot = 1; slot < builder->node->input_count; slot++)
        result = binary(builder, builder->rule->kind, result, operand(builder, slot));
    return result;
}

static int lower_swapped(Builder *builder) {
    int x = operand(builder, 0);
    return binary(builder, builder->rule->kind, operand(builder, 1), x);
}

static int lower_mean(Builder *builder) {
    return with_number(builder, EXPRESSION_DIVIDE, lower_fold(builder), builder->node->input_count);
}

static int lower_power(Builder *builder) {
    int base = operand(builder, 0), exponent = operand(builder, 1);
    Expression given = builder->region.expressions[exponent];
    if (given.kind != EXPRESSION_CONSTANT)
        return binary(builder, EXPRESSION_POWER, as_real(builder, base), exponent);
    return power_of(builder, as_real(builder, base), given.real);
}

/* Without "fmod", the result has the divisor's sign. */
static int lower_modulo(Builder *builder) {
    int remainder = lower_fold(builder), divisor = operand(builder, 1);
    if (node_integer(builder->node, "fmod", 0))
        return remainder;
    int is_negative = with_number(builder, EXPRESSION_LESS, remainder, 0);
    int differs = binary(builder, EXPRESSION_XOR, is_negative,
                         with_number(builder, EXPRESSION_LESS, divisor, 0));
    int moves = binary(builder, EXPRESSION_AND, differs, remainder);
    return choose(builder, moves, plus(builder, remainder, divisor), remainder);
}

static int lower_where(Builder *builder) {
    int condition = operand(builder, 0), if_true = operand(builder, 1);
    return choose(builder, condition, if_true, operand(builder, 2));
}

static int lower_prelu(Builder *builder) {
    int x = operand(builder, 0), scaled = times(builder, x, operand(builder, 1));
    return choose(builder, with_number(builder, EXPRESSION_LESS, x, 0), scaled, x);
}

static int lower_clip(Builder *builder) {
    int x = operand(builder, 0);
    for (int slot = 1; slot <= 2; slot++)
        if (input_tensor(builder, slot))
            x = binary(builder, slot == 1 ? EXPRESSION_MAX : EXPRESSION_MIN, x,
                       load_list(builder, slot, along(NO_AXIS)));
    return x;
}

static int lower_cast(Builder *builder) {
    return cast(builder, operand(builder, 0), scalar_type(output_tensor(builder, 0)->type));
}

static int lower_table(Builder *builder) {
    enum { ENTRIES = 256 };
    const int64_t *entries = node_attribute(builder->node, "table")->integers;
    int8_t *table = arena_alloc(&builder->region.arena, ENTRIES);
    for (int i = 0; i < ENTRIES; i++)
        table[i] = (int8_t)entries[i];
    return add_expression(builder, (Expression){EXPRESSION_TABLE,
                                                SCALAR_INT8,
                                                {operand(builder, 0), NO_EXPRESSION, NO_EXPRESSION},
                                                .table = table});
}

/* A scale or zero point as a float: for the tensor, along an axis, or for blocks along an axis. */
static int quantisation_parameter(Builder *builder, int slot) {
    const Tensor *frame = output_tensor(builder, 0), *given = input_tensor(builder, slot);
    int64_t block = node_integer(builder->node, "block_size", 0);
    Position positions[MAX_RANK];
    if (!given)
        return literal(builder, SCALAR_FLOAT, 0);
    if (tensor_count(given) == 1)
        return cast(builder, load_list(builder, slot, along(NO_AXIS)), SCALAR_FLOAT);
    int axis = wrapped_axis(node_integer(builder->node, "axis", 1), frame->rank);
    frame_positions(builder, positions);
    if (block <= 0)
        return cast(builder, load_list(builder, slot, positions[axis]), SCALAR_FLOAT);
    int64_t *table = position_table(builder, &positions[axis], frame->dims[axis]);
    for (int64_t i = 0; i < frame->dims[axis]; i++)
        table[i] = i / block;
    return cast(builder, load_at(builder, slot, positions, 0), SCALAR_FLOAT);
}

/* It divides, and rounds before adding the zero point, so that ties fall as ONNX says. */
static int lower_quantise(Builder *builder) {
    int x = cast(builder, operand(builder, 0), SCALAR_FLOAT);
    int steps = over(builder, x, quantisation_parameter(builder, 1));
    int zero = quantisation_parameter(builder, 2);
    const Expression *given = &builder->region.expressions[zero];
    if (given->kind != EXPRESSION_CONSTANT || given->real != 0)
        steps = plus(builder, unary(builder, EXPRESSION_ROUND, steps), zero);
    return add_expression(builder, (Expression){EXPRESSION_SATURATE,
                                                scalar_type(output_tensor(builder, 0)->type),
                                                {steps, NO_EXPRESSION, NO_EXPRESSION}});
}

static int lower_dequantise(Builder *builder) {
    int x = cast(builder, operand(builder, 0), SCALAR_FLOAT);
    int steps = minus(builder, x, quantisation_parameter(builder, 2));
    return times(builder, steps, quantisation_parameter(builder, 1));
}

static int lower_batch_norm(Builder *builder) {
    Position channel = along(builder->axes[1]);
    int x = operand(builder, 0), scale = load_list(builder, 1, channel);
    int variance = affine(builder, load_list(builder, 4, channel), 1,
                          node_real(builder->node, "epsilon", 1e-5F));
    int factor = over(builder, scale, unary(builder, EXPRESSION_SQRT, variance));
    int centred = minus(builder, x, load_list(builder, 3, channel));
    int scaled = times(builder, centred, factor);
    return plus(builder, scaled, load_list(builder, 2, channel));
}

static bool is_inference(const Graph *graph, const Node *node) {
    (void)graph;
    return !node_integer(node, "training_mode", 0) && node_integer(node, "spatial", 1);
}

static int lower_triangle(Builder *builder) {
    int x = operand(builder, 0), rank = output_tensor(builder, 0)->rank;
    int diagonal = coordinate(builder, builder->axes[rank - 2], SCALAR_INT64);
    int column = coordinate(builder, builder->axes[rank - 1], SCALAR_INT64);
    if (input_tensor(builder, 1))
        diagonal = plus(builder, diagonal, load_list(builder, 1, along(NO_AXIS)));
    int is_kept = node_integer(builder->node, "upper", 1)
                      ? binary(builder, EXPRESSION_LESS_EQUAL, diagonal, column)
                      : binary(builder, EXPRESSION_LESS_EQUAL, column, diagonal);
    return choose(builder, is_kept, x, literal_like(builder, x, 0));
}

static bool has_rows(const Graph *graph, const Node *node) {
    return node_tensor(graph, node, 0)->rank >= 2;
}

static int lower_range(Builder *builder) {
    int start = load_list(builder, 0, along(NO_AXIS)),
        delta = load_list(builder, 2, along(NO_AXIS));
    ScalarType type =
        scalar_is_real(type_of(builder, start)) ? SCALAR_DOUBLE : type_of(builder, start);
    int distance = times(builder, coordinate(builder, builder->axes[0], type), delta);
    return plus(builder, distance, start);
}

/* ConstantOfShape, whose value the importer has made an input. */
static int lower_fill(Builder *builder) {
    return input_tensor(builder, 1) ? load_list(builder, 1, along(NO_AXIS))
                                    : literal(builder, SCALAR_FLOAT, 0);
}

const NodeRule elementwise_rules[] = {
    {"Add", FORM_BROADCAST, lower_fold, EXPRESSION_ADD},
    {"Sub", FORM_BROADCAST, lower_fold, EXPRESSION_SUBTRACT},
    {"Mul", FORM_BROADCAST, lower_fold, EXPRESSION_MULTIPLY},
    {"Div", FORM_BROADCAST, lower_fold, EXPRESSION_DIVIDE},
    {"Sum", FORM_BROADCAST, lower_fold, EXPRESSION_ADD},
    {"Min", FORM_BROADCAST, lower_fold, EXPRESSION_MIN},
    {"Max", FORM_BROADCAST, lower_fold, EXPRESSION_MAX},
    {"Mean", FORM_BROADCAST, lower_mean, EXPRESSION_ADD},
    {"Pow", FORM_BROADCAST, lower_power},
    {"Mod", FORM_BROADCAST, lower_modulo, EXPRESSION_REMAINDER},
    {"And", FORM_BROADCAST, lower_fold, EXPRESSION_AND},
    {"Or", FORM_BROADCAST, lower_fold, EXPRESSION_OR},
    {"Xor", FORM_BROADCAST, lower_fold, EXPRESSION_XOR},
    {"BitwiseAnd", FORM_BROADCAST, lower_fold, EXPRESSION_AND},
    {"BitwiseOr", FORM_BROADCAST, lower_fold, EXPRESSION_OR},
    {"BitwiseXor", FORM_BROADCAST, lower_fold, EXPRESSION_XOR},
    {"Equal", FORM_BROADCAST, lower_fold, EXPRESSION_EQUAL},
    {"Less", FORM_BROADCAST, lower_fold, EXPRESSION_LESS},
    {"LessOrEqual", FORM_BROADCAST, lower_fold, EXPRESSION_LESS_EQUAL},
    {"Greater", FORM_BROADCAST, lower_swapped, EXPRESSION_LESS},
    {"GreaterOrEqual", FORM_BROADCAST, lower_swapped, EXPRESSION_LESS_EQUAL},
    {"Where", FORM_BROADCAST, lower_where},
    {"PRelu", FORM_BROADCAST, lower_prelu},
    {"Clip", FORM_FIRST, lower_clip},
    {"Cast", FORM_FIRST, lower_cast},
    {"CastLike", FORM_FIRST, lower_cast},
    {TABLE_NODE, FORM_FIRST, lower_table},
    {"QuantizeLinear", FORM_FIRST, lower_quantise},
    {"DequantizeLinear", FORM_FIRST, lower_dequantise},
    {"BatchNormalization", FORM_FIRST, lower_batch_norm, .accepts = is_inference},
    {"Trilu", FORM_FIRST, lower_triangle, .accepts = has_rows},
    {"Range", FORM_PRODUCER, lower_range},
    {"ConstantOfShape", FORM_PRODUCER, lower_fill},
    {0},
};
