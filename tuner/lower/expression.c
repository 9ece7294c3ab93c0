/* Builds a region's expressions. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tuner/lower/builder.h"

ScalarType scalar_type(ElementType type) {
    static const ScalarType types[ELEMENT_COUNT] = {
        [ELEMENT_UNKNOWN] = SCALAR_COUNT, [ELEMENT_STRING] = SCALAR_COUNT,
        [ELEMENT_FLOAT] = SCALAR_FLOAT,   [ELEMENT_HALF] = SCALAR_HALF,
        [ELEMENT_DOUBLE] = SCALAR_DOUBLE, [ELEMENT_BOOL] = SCALAR_BOOL,
        [ELEMENT_INT8] = SCALAR_INT8,     [ELEMENT_UINT8] = SCALAR_UINT8,
        [ELEMENT_INT16] = SCALAR_INT16,   [ELEMENT_UINT16] = SCALAR_UINT16,
        [ELEMENT_INT32] = SCALAR_INT32,   [ELEMENT_UINT32] = SCALAR_UINT32,
        [ELEMENT_INT64] = SCALAR_INT64,   [ELEMENT_UINT64] = SCALAR_UINT64};
    return types[type];
}

bool scalar_is_real(ScalarType type) {
    return type == SCALAR_FLOAT || type == SCALAR_HALF || type == SCALAR_DOUBLE;
}

static ScalarType computed_as(ScalarType type) {
    return type == SCALAR_HALF ? SCALAR_FLOAT : type;
}

ScalarType type_of(const Builder *builder, int x) {
    return computed_as(builder->region.expressions[x].type);
}

static void append_fields(Text *key, const int64_t *fields, size_t size) {
    text_append(key, (const char *)fields, size);
}

/* Field by field, because padding is unspecified. Tables are equal only if they are the same. */
static void append_key(Text *key, const Expression *x) {
    const Access *access = &x->access;
    int64_t integers[] = {
        x->kind,    x->type,       x->operands[0], x->operands[1],     x->operands[2],  x->axes,
        x->integer, x->activation, access->type,   (intptr_t)x->table, access->argument};
    double reals[] = {x->real, x->alpha, x->beta, access->outside};
    append_fields(key, integers, sizeof integers);
    text_append(key, (const char *)reals, sizeof reals);
    for (int i = 0; i < access->position_count; i++) {
        const Position *at = &access->positions[i];
        int64_t fields[] = {at->start, (intptr_t)at->table, at->index, at->size, at->stride};
        append_fields(key, fields, sizeof fields);
        append_fields(key, at->steps, sizeof at->steps);
    }
}

/* A size may equal another constant at one shape alone, so a generic region shares none. */
int add_expression(Builder *builder, Expression expression) {
    if (builder->lowering->generic && expression.kind == EXPRESSION_CONSTANT)
        return region_add(&builder->region, expression);
    Text key = {0};
    append_key(&key, &expression);
    int found = names_find(&builder->known_expressions, key.data, key.length);
    if (found < 0) {
        found = region_add(&builder->region, expression);
        names_add(&builder->known_expressions, key.data, key.length, found);
    }
    text_free(&key);
    return found;
}

static int apply(Builder *builder, ExpressionKind kind, ScalarType type, int x, int y) {
    return add_expression(builder, (Expression){kind, type, {x, y, NO_EXPRESSION}});
}

int literal(Builder *builder, ScalarType type, double value) {
    Expression constant = {EXPRESSION_CONSTANT, computed_as(type), NO_OPERANDS, .real = value};
    constant.integer = scalar_is_real(type) ? 0 : (int64_t)value;
    return add_expression(builder, constant);
}

int literal_like(Builder *builder, int x, double value) {
    return literal(builder, type_of(builder, x), value);
}

int coordinate(Builder *builder, int axis, ScalarType type) {
    if (axis == NO_AXIS)
        return literal(builder, type, 0);
    Expression expression = {EXPRESSION_AXIS, SCALAR_INT64, NO_OPERANDS, .integer = axis};
    return cast(builder, add_expression(builder, expression), type);
}

int cast(Builder *builder, int x, ScalarType type) {
    const Expression *given = &builder->region.expressions[x];
    if (type_of(builder, x) == type)
        return x;
    if (given->kind == EXPRESSION_CONSTANT && (type == SCALAR_FLOAT || type == SCALAR_DOUBLE))
        return literal(builder, type, type == SCALAR_FLOAT ? (float)given->real : given->real);
    return apply(builder, EXPRESSION_CAST, type, x, NO_EXPRESSION);
}

int as_real(Builder *builder, int x) {
    return scalar_is_real(type_of(builder, x)) ? x : cast(builder, x, SCALAR_DOUBLE);
}

int unary(Builder *builder, ExpressionKind kind, int x) {
    return apply(builder, kind, type_of(builder, x), x, NO_EXPRESSION);
}

static bool is_literal(const Builder *builder, int x, double value) {
    const Expression *expression = &builder->region.expressions[x];
    return expression->kind == EXPRESSION_CONSTANT && expression->real == value;
}

/* Whether X is a real constant whose reciprocal is exact, even as a float. */
static bool is_power_of_two(const Expression *x) {
    int exponent = 0;
    return x->kind == EXPRESSION_CONSTANT && scalar_is_real(x->type) &&
           frexp(x->real, &exponent) == 0.5 && abs(exponent) < FLT_MAX_EXP - 2;
}

int binary(Builder *builder, ExpressionKind kind, int x, int y) {
    ScalarType type = type_of(builder, x);
    bool compares =
        kind == EXPRESSION_EQUAL || kind == EXPRESSION_LESS || kind == EXPRESSION_LESS_EQUAL;
    if (((kind == EXPRESSION_ADD || kind == EXPRESSION_SUBTRACT) && is_literal(builder, y, 0)) ||
        ((kind == EXPRESSION_MULTIPLY || kind == EXPRESSION_DIVIDE) && is_literal(builder, y, 1)))
        return x;
    const Expression *right = &builder->region.expressions[y];
    if (kind == EXPRESSION_DIVIDE && scalar_is_real(type) && is_power_of_two(right) &&
        !builder->lowering->generic)
        return apply(builder, EXPRESSION_MULTIPLY, type, x,
                     literal(builder, type, 1 / right->real));
    return apply(builder, kind, compares ? SCALAR_BOOL : type, x, cast(builder, y, type));
}

int with_number(Builder *builder, ExpressionKind kind, int x, double y) {
    return binary(builder, kind, x, literal_like(builder, x, y));
}

int plus(Builder *builder, int x, int y) {
    return binary(builder, EXPRESSION_ADD, x, y);
}

int minus(Builder *builder, int x, int y) {
    return binary(builder, EXPRESSION_SUBTRACT, x, y);
}

int times(Builder *builder, int x, int y) {
    return binary(builder, EXPRESSION_MULTIPLY, x, y);
}

int over(Builder *builder, int x, int y) {
    return binary(builder, EXPRESSION_DIVIDE, x, y);
}

int affine(Builder *builder, int x, double factor, double offset) {
    int scaled = with_number(builder, EXPRESSION_MULTIPLY, x, factor);
    return with_number(builder, EXPRESSION_ADD, scaled, offset);
}

int clamped(Builder *builder, int x, double low, double high) {
    return with_number(builder, EXPRESSION_MIN, with_number(builder, EXPRESSION_MAX, x, low), high);
}

int reciprocal_of(Builder *builder, int x) {
    return over(builder, literal_like(builder, x, 1), x);
}

int power_of(Builder *builder, int x, double exponent) {
    enum { MOST_MULTIPLIED = 16 };
    double size = fabs(exponent);
    int result = NO_EXPRESSION;
    if (size == 0)
        return literal_like(builder, x, 1);
    if (size == 0.5 || size == 0.75) {
        result = unary(builder, EXPRESSION_SQRT, x);
        if (size == 0.75)
            result = times(builder, result, unary(builder, EXPRESSION_SQRT, result));
    } else if (size <= MOST_MULTIPLIED && size == floor(size)) {
        for (int bits = (int)size; bits; bits >>= 1, x = bits ? times(builder, x, x) : x)
            if (bits & 1)
                result = result == NO_EXPRESSION ? x : times(builder, result, x);
    } else {
        return with_number(builder, EXPRESSION_POWER, x, exponent);
    }
    return exponent < 0 ? reciprocal_of(builder, result) : result;
}

int choose(Builder *builder, int condition, int if_true, int if_false) {
    ScalarType type = type_of(builder, if_true);
    return add_expression(builder,
                          (Expression){EXPRESSION_SELECT, type, {condition, if_true, if_false}});
}

int activated(Builder *builder, int x, Activation activation, float alpha, float beta) {
    Expression expression = {EXPRESSION_ACTIVATION,
                             SCALAR_FLOAT,
                             {cast(builder, x, SCALAR_FLOAT), NO_EXPRESSION, NO_EXPRESSION},
                             .activation = activation,
                             .alpha = alpha,
                             .beta = beta};
    return cast(builder, add_expression(builder, expression), type_of(builder, x));
}

int reduced(Builder *builder, ExpressionKind kind, int x, uint32_t axes) {
    Expression expression = {kind, type_of(builder, x), {x, NO_EXPRESSION, NO_EXPRESSION}, axes};
    return axes ? add_expression(builder, expression) : x;
}

int mean_of(Builder *builder, int x, uint32_t axes) {
    double count = 1;
    for (int axis = 0; axis < builder->region.axis_count; axis++)
        count *= axes >> axis & 1 ? (double)builder->region.extents[axis] : 1;
    int sum = reduced(builder, EXPRESSION_SUM, as_real(builder, x), axes);
    return with_number(builder, EXPRESSION_DIVIDE, sum, count);
}
