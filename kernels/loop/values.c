/* Expressions as C, on scalars and on vectors. */
#include <inttypes.h>
#include <math.h>

#include "kernels/loop/writer.h"

/* $0, $1 and $2 are the operands. Where a vector form is missing, each lane takes the scalar one.
 */
static const struct {
    const char *real, *integer, *floats, *ints;
} forms[EXPRESSION_KIND_COUNT] = {
    [EXPRESSION_NEGATE] = {"-$0", "-$0", "-$0", "-$0"},
    [EXPRESSION_ABS] = {"__builtin_fabs($0)", "$0 < 0 ? -$0 : $0", "magnitude($0)",
                        "blend_ints($0 < 0, -$0, $0)"},
    [EXPRESSION_NOT] = {"!$0", "~$0", NULL, "~$0"},
    [EXPRESSION_SQRT] = {"__builtin_sqrt($0)", NULL, "sqrt_lanes($0)"},
    [EXPRESSION_EXP] = {"real_exp($0)", NULL, "exp_lanes($0)"},
    [EXPRESSION_LOG] = {"real_log($0)"},
    [EXPRESSION_ERF] = {"real_erf($0)", NULL, "erf_lanes($0)"},
    [EXPRESSION_SIN] = {"real_sine($0, 0)"},
    [EXPRESSION_COS] = {"real_sine($0, 1)"},
    [EXPRESSION_FLOOR] = {"real_floor($0)", "$0", "floor_lanes($0)", "$0"},
    [EXPRESSION_CEIL] = {"-real_floor(-$0)", "$0", "-floor_lanes(-$0)", "$0"},
    [EXPRESSION_ROUND] = {"real_round($0)", "$0", "round_lanes($0)", "$0"},
    [EXPRESSION_ADD] = {"$0 + $1", NULL, "$0 + $1", "$0 + $1"},
    [EXPRESSION_SUBTRACT] = {"$0 - $1", NULL, "$0 - $1", "$0 - $1"},
    [EXPRESSION_MULTIPLY] = {"$0 * $1", NULL, "$0 * $1", "$0 * $1"},
    [EXPRESSION_DIVIDE] = {"$0 / $1", "!$1 ? 0 : $1 < 0 && $1 == -1 ? -$0 : $0 / $1", "$0 / $1"},
    [EXPRESSION_REMAINDER] = {"real_remainder($0, $1)",
                              "!$1 || ($1 < 0 && $1 == -1) ? 0 : $0 % $1"},
    [EXPRESSION_POWER] = {"real_power($0, $1)", "integer_power($0, $1)"},
    [EXPRESSION_MIN] = {"$0 < $1 || $0 != $0 ? $0 : $1", NULL,
                        "blend_floats($1 != $1, $1, at_most($0, $1))",
                        "blend_ints($0 < $1, $0, $1)"},
    [EXPRESSION_MAX] = {"$0 > $1 || $0 != $0 ? $0 : $1", NULL,
                        "blend_floats($1 != $1, $1, at_least($0, $1))",
                        "blend_ints($0 > $1, $0, $1)"},
    [EXPRESSION_AND] = {"$0 && $1", "$0 & $1", NULL, "$0 & $1"},
    [EXPRESSION_OR] = {"$0 || $1", "$0 | $1", NULL, "$0 | $1"},
    [EXPRESSION_XOR] = {"!$0 != !$1", "$0 ^ $1", NULL, "$0 ^ $1"},
    [EXPRESSION_EQUAL] = {"$0 == $1", NULL, "-($0 == $1)", "-($0 == $1)"},
    [EXPRESSION_LESS] = {"$0 < $1", NULL, "-($0 < $1)", "-($0 < $1)"},
    [EXPRESSION_LESS_EQUAL] = {"$0 <= $1", NULL, "-($0 <= $1)", "-($0 <= $1)"},
    [EXPRESSION_SELECT] = {"$0 ? $1 : $2", NULL, "blend_floats(-$0, $1, $2)",
                           "blend_ints(-$0, $1, $2)"},
    [EXPRESSION_SUM] = {"$0 + $1", NULL, "$0 + $1", "$0 + $1"},
    [EXPRESSION_PRODUCT] = {"$0 * $1", NULL, "$0 * $1", "$0 * $1"},
    [EXPRESSION_LEAST] = {"$1 < $0 ? $1 : $0", NULL, "at_most($0, $1)",
                          "blend_ints($0 < $1, $0, $1)"},
    [EXPRESSION_GREATEST] = {"$1 > $0 ? $1 : $0", NULL, "at_least($0, $1)",
                             "blend_ints($0 > $1, $0, $1)"},
};

/* On a vector $0, with alpha $1 and beta $2. */
static const char *const activations[ACTIVATION_COUNT] = {
    [ACTIVATION_NONE] = "$0",
    [ACTIVATION_RELU] = "relu($0)",
    [ACTIVATION_RELU6] = "clip($0, 0, 6)",
    [ACTIVATION_CLIP] = "clip($0, $1, $2)",
    [ACTIVATION_LEAKY_RELU] = "leaky_relu($0, $1)",
    [ACTIVATION_SILU] = "silu($0)",
    [ACTIVATION_SIGMOID] = "sigmoid($0)",
    [ACTIVATION_GELU] = "gelu($0)",
    [ACTIVATION_HARDSWISH] = "$0 * hardsigmoid($0, 1.0F / 6, 0.5F)",
    [ACTIVATION_HARDSIGMOID] = "hardsigmoid($0, $1, $2)",
    [ACTIVATION_TANH] = "tanh_lanes($0)",
};

static const char *fill(const Scope *scope, const char *form, const char *const *operands) {
    if (!form)
        return NULL;
    Text text = {0};
    for (; *form; form++)
        if (*form == '$')
            text_printf(&text, "%s", operands[*++form - '0']);
        else
            text_append(&text, form, 1);
    const char *result = FORMAT(scope, "%s", text_string(&text));
    text_free(&text);
    return result;
}

const char *spell_type(const Scope *scope, ScalarType type, bool vector) {
    if (!vector)
        return scalar_facts[type].value;
    return scope->nest->bytes ? "vb" : scalar_facts[type].real ? "vf" : "vi";
}

static const char *spell_integer(const Scope *scope, ScalarType type, uint64_t bits) {
    return FORMAT(scope, "(%s)0x%" PRIx64, scalar_facts[type].value, bits);
}

/* Integers saturate, so that the infinities stand for the ends of their range. */
const char *spell_number(const Scope *scope, ScalarType type, double number) {
    const ScalarFacts *facts = &scalar_facts[type];
    if (facts->real && isnan(number))
        return "NOT_A_NUMBER";
    if (facts->real && isinf(number))
        return number < 0 ? "-INFINITE" : "INFINITE";
    if (facts->real)
        return FORMAT(scope, "(%s)%a", facts->value, number);
    if (facts->bytes == 8 && number > facts->high)
        return spell_integer(scope, type, type == SCALAR_INT64 ? INT64_MAX : UINT64_MAX);
    number = fmin(fmax(number, facts->low), facts->high);
    return spell_integer(scope, type, number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number);
}

const char *spell_splat(const Scope *scope, ScalarType type, const char *scalar) {
    if (scope->nest->bytes)
        return FORMAT(scope, "((signed char)(%s) + (vb){0})", scalar);
    return FORMAT(scope, "%s(%s)", scalar_facts[type].real ? "splat" : "splat_int", scalar);
}

const char *spell_value(const Scope *scope, int index, bool vector) {
    const char *name = FORMAT(scope, "v%d", scope->known[index].variable);
    if (!is_vector(scope, index))
        return vector ? spell_splat(scope, type_of(scope, index), name) : name;
    return vector ? name : FORMAT(scope, "%s[lane]", name);
}

/* Brings integer lanes back into the range of TYPE, as C's conversions do. */
static const char *wrap(const Scope *scope, ScalarType type, const char *value) {
    const ScalarFacts *facts = &scalar_facts[type];
    if (scope->nest->bytes || facts->real || facts->bytes == 4)
        return value;
    if (type == SCALAR_BOOL)
        return FORMAT(scope, "(-((%s) != 0))", value);
    if (facts->low == 0)
        return FORMAT(scope, "((%s) & %.0f)", value, facts->high);
    return FORMAT(scope, "((%s) << %d >> %d)", value, 32 - 8 * facts->bytes, 32 - 8 * facts->bytes);
}

/* A half is not rounded here. */
const char *spell_cast(const Scope *scope, ScalarType from, ScalarType to, const char *value,
                       bool vector) {
    const ScalarFacts *source = &scalar_facts[from], *target = &scalar_facts[to];
    if (from == to)
        return value;
    if (!vector)
        return FORMAT(scope, "(%s)(%s)", target->value, value);
    if (target->real)
        return source->real ? value : FORMAT(scope, "to_floats(%s)", value);
    if (source->real && to != SCALAR_BOOL)
        value = FORMAT(scope, "__builtin_convertvector(%s, vi)", value);
    return source->low >= target->low && source->high <= target->high ? value
                                                                      : wrap(scope, to, value);
}

static const char *choose_form(const Scope *scope, ExpressionKind kind, ScalarType type,
                               bool vector) {
    bool real = scalar_facts[type].real;
    if (kind == EXPRESSION_NOT && type == SCALAR_BOOL)
        return "$0 ^ 1";
    if (vector && scope->nest->bytes && (kind == EXPRESSION_MAX || kind == EXPRESSION_GREATEST))
        return type == SCALAR_INT8 ? "greater_bytes($0, $1)"
                                   : "greater_bytes($0 ^ -128, $1 ^ -128) ^ -128";
    if (vector)
        return real ? forms[kind].floats : forms[kind].ints;
    return !real && forms[kind].integer ? forms[kind].integer : forms[kind].real;
}

const char *spell_fold(const Scope *scope, const Expression *reduction, const char *sum,
                       const char *value, bool vector) {
    const char *form = choose_form(scope, reduction->kind, reduction->type, vector);
    const char *result = fill(scope, form, (const char *[]){sum, value});
    return vector && reduction->kind <= EXPRESSION_PRODUCT ? wrap(scope, reduction->type, result)
                                                           : result;
}

static const char *spell_conversion(const Scope *scope, const Expression *expression,
                                    const char *value, bool vector) {
    const ScalarFacts *facts = &scalar_facts[expression->type];
    ScalarType from = type_of(scope, expression->operands[0]);
    if (expression->kind == EXPRESSION_SATURATE && !vector)
        return FORMAT(scope, "real_saturate(%s, %a, %a)", value, facts->low, facts->high);
    if (expression->kind == EXPRESSION_SATURATE)
        return facts->bytes > 2 ? NULL
                                : FORMAT(scope, "round_to_ints(clip(%s, %.0f, %.0f))",
                                         spell_cast(scope, from, SCALAR_FLOAT, value, true),
                                         facts->low, facts->high);
    value = spell_cast(scope, from, expression->type, value, vector);
    if (expression->type != SCALAR_HALF)
        return value;
    return vector ? FORMAT(scope, "load_halves((half_vs[]){to_halves(%s)})", value)
                  : FORMAT(scope, "widen_half(to_halves(splat(%s))[0])", value);
}

static const char *spell_activation(const Scope *scope, const Expression *expression,
                                    const char *value, bool vector) {
    if (vector && !scalar_facts[expression->type].real)
        return NULL;
    const char *operands[] = {vector ? value : FORMAT(scope, "splat(%s)", value),
                              spell_number(scope, SCALAR_FLOAT, expression->alpha),
                              spell_number(scope, SCALAR_FLOAT, expression->beta)};
    const char *result = fill(scope, activations[expression->activation], operands);
    return vector ? result : FORMAT(scope, "(%s)[0]", result);
}

static const char *spell_arithmetic(const Scope *scope, const Expression *expression,
                                    const char *const *operands, bool vector) {
    ExpressionKind kind = expression->kind;
    const Expression *last =
        &scope->nest->region->expressions[expression->operands[expression_operand_count(kind) - 1]];
    if (kind == EXPRESSION_POWER && last->kind == EXPRESSION_CONSTANT &&
        !scope->nest->terms[expression->operands[1]].size.variable &&
        scalar_facts[last->type].real && (last->real == 2 || last->real == 3))
        return fill(scope, last->real == 2 ? "$0 * $0" : "$0 * $0 * $0", operands);
    const char *result = fill(scope, choose_form(scope, kind, last->type, vector), operands);
    bool can_overflow = kind <= EXPRESSION_MULTIPLY;
    return result && vector && can_overflow ? wrap(scope, expression->type, result) : result;
}

static const char *spell_constant(const Scope *scope, int index) {
    const Expression *constant = &scope->nest->region->expressions[index];
    const Term *term = &scope->nest->terms[index];
    if (term->size.variable)
        return FORMAT(scope, "%s%s", term->inverse ? "1.0 / " : "", spell_size(scope, term->size));
    return scalar_facts[constant->type].real
               ? spell_number(scope, constant->type, constant->real)
               : spell_integer(scope, constant->type, (uint64_t)constant->integer);
}

/* NULL if there is no such vector form. */
static const char *spell_operation(const Scope *scope, int index, bool vector) {
    const Expression *expression = &scope->nest->region->expressions[index];
    const char *operands[3] = {"", "", ""};
    for (int i = 0; i < expression_operand_count(expression->kind); i++)
        operands[i] = spell_value(scope, expression->operands[i], vector);
    switch (expression->kind) {
    case EXPRESSION_CONSTANT:
        return spell_constant(scope, index);
    case EXPRESSION_AXIS:
        if (!scope->nest->terms[index].varies)
            return "0";
        return FORMAT(scope, vector ? "(int)i%d + LANE_NUMBERS" : "i%d", (int)expression->integer);
    case EXPRESSION_CAST:
    case EXPRESSION_SATURATE:
        return spell_conversion(scope, expression, operands[0], vector);
    case EXPRESSION_TABLE:
        if (!vector)
            return FORMAT(scope, "table%d[(signed char)%s + 128]", index, operands[0]);
        return scope->nest->bytes ? FORMAT(scope, "look_up(%s, table%d)", operands[0], index)
                                  : NULL;
    case EXPRESSION_ACTIVATION:
        return spell_activation(scope, expression, operands[0], vector);
    default:
        return spell_arithmetic(scope, expression, operands, vector);
    }
}

Scope write_lane_loop(const Scope *scope) {
    text_line(scope->text, "%s for (int lane = 0; lane < %s; lane++)",
              scope->partial ? "ROLLED" : "UNROLLED", spell_lanes(scope));
    Scope inner = *scope;
    inner.by_lane = true;
    return inner;
}

void write_conversion_check(const Scope *scope, int value, ScalarType type, bool saturates,
                            const char *place) {
    const ScalarFacts *facts = &scalar_facts[type];
    bool narrows = type == SCALAR_HALF || (!facts->real && type != SCALAR_BOOL &&
                                           scalar_facts[type_of(scope, value)].real);
    if (!scope->nest->checked || !narrows)
        return;
    if (is_vector(scope, value))
        write_lane_loop(scope);
    const char *lane = spell_value(scope, value, false);
    if (type == SCALAR_HALF)
        text_line(scope->text, "checked_half(%s, %s);", lane, place);
    else
        text_line(scope->text, "checked_%s(%s, %a, %a, %s);", saturates ? "quantised" : "integer",
                  lane, facts->low, facts->high, place);
}

void write_operation(const Scope *scope, int index, const char *name) {
    const Region *region = scope->nest->region;
    const Expression *expression = &region->expressions[index];
    if (expression->kind == EXPRESSION_CAST || expression->kind == EXPRESSION_SATURATE)
        write_conversion_check(scope, expression->operands[0], expression->type,
                               expression->kind == EXPRESSION_SATURATE,
                               spell_tensor(scope, &region->stores->access));
    bool vector = is_vector(scope, index);
    ScalarType type = type_of(scope, index);
    const char *value = spell_operation(scope, index, vector);
    text_line(scope->text, "%s %s = %s;", spell_type(scope, type, vector), name,
              value ? value : "{0}");
    if (value)
        return;
    Scope lane = write_lane_loop(scope);
    text_line(scope->text, "    %s[lane] = (%s)(%s);", name, scalar_facts[type].value,
              spell_operation(&lane, index, false));
}
