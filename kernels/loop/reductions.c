/* The loops and accumulators of a region's reductions. */

#include <math.h>

#include "base/numbers.h"
#include "kernels/loop/writer.h"

enum { ACCUMULATORS = 4, LONG_REDUCTION = 8, MAX_ROW_BYTES = 1 << 18, MAX_UNROLLED_WINDOW = 25 };

typedef struct {
    const Expression *expression;
    AxisSet axes;
    const char *name, *identity;
    bool vector;
    int accumulators;
    long row; /* where the operand is kept for its other users, as in Known */
} Reduction;

static double identity_of(ExpressionKind kind) {
    if (kind == EXPRESSION_SUM || kind == EXPRESSION_PRODUCT)
        return kind == EXPRESSION_PRODUCT;
    return kind == EXPRESSION_LEAST ? INFINITY : -INFINITY;
}

/* The accumulators take turns, so that one step need not wait for the last. COUNTED is a mask of
 * the lanes to take in, or NULL for all. */
static void write_step(Scope *scope, const Reduction *reduction, const char *counted) {
    const Expression *expression = reduction->expression;
    int operand = expression->operands[0];
    const char *type = spell_type(scope, expression->type, reduction->vector);
    const char *name = reduction->name;
    provide_term(scope, operand, NULL);
    const char *value =
        spell_cast(scope, type_of(scope, operand), expression->type,
                   spell_value(scope, operand, reduction->vector), reduction->vector);
    if (reduction->row)
        text_line(scope->text, "%s = %s;",
                  spell_row(scope, reduction->row, __builtin_ctz(reduction->axes)), value);
    if (counted)
        value = FORMAT(scope, "(%s)blend_ints(%s, (vi)%s, (vi)%s)", type, counted, value,
                       reduction->identity);
    text_line(scope->text, "%s next = %s;", type,
              spell_fold(scope, expression, FORMAT(scope, "%s_0", name), value, reduction->vector));
    for (int i = 1; i < reduction->accumulators; i++)
        text_line(scope->text, "%s_%d = %s_%d;", name, i - 1, name, i);
    text_line(scope->text, "%s_%d = next;", name, reduction->accumulators - 1);
}

static bool outside_is_neutral(const Expression *reduction, const Access *access) {
    const ScalarFacts *facts = &scalar_facts[reduction->type];
    double identity = fmin(fmax(identity_of(reduction->kind), facts->low), facts->high);
    return access->type == reduction->type && !isnan(access->outside) &&
           fmin(fmax(access->outside, facts->low), facts->high) == identity;
}

/* Unrolled, the accumulators take their turns without being moved. Exponentials gain nothing. */
static const char *unrolling_of(const Reduction *reduction, AxisSet left) {
    return reduction->accumulators > 1 && !reduction->row && __builtin_popcount(left) == 1
               ? "UNROLLED_BY_4 "
               : "";
}

static bool is_small_window(const Nest *nest, AxisSet axes) {
    for (int axis = 0; axis < REGION_MAX_AXES; axis++)
        if (axes & axis_bit(axis) && nest->extents[axis].variable)
            return false;
    return nest_volume(nest, axes) <= MAX_UNROLLED_WINDOW;
}

/* A small window's extreme is unrolled. At a border it takes its last element several times. */
static void write_window_loop(const Scope *scope, const Reduction *reduction, int axis,
                              AxisSet left, const char *low, const char *high) {
    const Expression *expression = reduction->expression;
    if (expression->kind < EXPRESSION_LEAST || !is_vector(scope, expression->operands[0]) ||
        scope->nest->region->expressions[expression->operands[0]].kind != EXPRESSION_LOAD ||
        reduction->axes & axis_bit(scope->nest->vector_axis) ||
        !is_small_window(scope->nest, reduction->axes)) {
        text_line(scope->text, "%sfor (long i%d = %s, end = %s; i%d < end; i%d++) {",
                  unrolling_of(reduction, left), axis, low, high, axis, axis);
        return;
    }
    text_line(scope->text, "long first = %s, last = %s - 1;", low, high);
    text_line(scope->text, "if (first <= last) UNROLLED for (int k = 0; k < %d; k++) {",
              (int)scope->nest->extents[axis].value);
    text_line(scope->text, "long i%d = min(first + k, last);", axis);
}

/* Opens the loop over AXIS, the first of LEFT. A window over a load skips its padding, which then
 * needs no guard. */
static void open_window(Scope *inner, const Reduction *reduction, int axis, AxisSet left) {
    int operand = reduction->expression->operands[0];
    const Address *address = &inner->nest->terms[operand].address;
    const char *low = "0", *high = spell_size(inner, inner->nest->extents[axis]);
    AxisSet unknown = (left & ~axis_bit(axis)) | axis_bit(inner->nest->vector_axis);
    for (int i = 0; i < address->irregular_count; i++) {
        const Coordinate *position = &address->irregular[i];
        bool known = !position->table && position->index == NO_EXPRESSION;
        for (int other = 0; other < REGION_MAX_AXES; other++)
            known &= !(unknown & axis_bit(other) && !number_is(position->steps[other], 0));
        long step = position->steps[axis].value;
        if (!known || position->steps[axis].variable || step <= 0 ||
            !outside_is_neutral(reduction->expression, address->access))
            continue;
        const char *start = spell_position(inner, position, axis);
        low = FORMAT(inner, "max(%s, -floord(%s, %ld))", low, start, step);
        high = FORMAT(inner, "min(%s, -floord(%s - %s, %ld))", high, start,
                      spell_size(inner, position->size), step);
        inner->known[operand].trimmed |= 1U << i;
    }
    write_window_loop(inner, reduction, axis, left, low, high);
}

static void write_vector_steps(const Scope *scope, const Reduction *reduction) {
    int axis = scope->nest->vector_axis, lanes = scope->nest->lanes;
    long extent = scope->nest->extents[axis].value, whole = extent - extent % lanes;
    for (int tail = whole == 0; tail <= (whole < extent); tail++) {
        Scope inner = bind_axis(scope, axis);
        inner.lanes = tail ? (int)(extent - whole) : lanes;
        text_line(scope->text, "%sfor (long i%d = %ld; i%d < %ld; i%d += %d) {",
                  unrolling_of(reduction, axis_bit(axis)), axis, tail ? whole : 0, axis,
                  tail ? extent : whole, axis, lanes);
        write_step(&inner, reduction,
                   tail ? FORMAT(scope, "LANE_NUMBERS < %d", inner.lanes) : NULL);
        text_line(scope->text, "}");
    }
}

static void write_partial_steps(const Scope *scope, const Reduction *reduction) {
    Scope inner = open_partial_loop(
        scope, "0", spell_size(scope, scope->nest->extents[scope->nest->vector_axis]));
    write_step(&inner, reduction, "LANE_NUMBERS < live");
    text_line(scope->text, "}");
}

/* Along an extent that varies, the last vector steps back and leaves out what was counted. */
static void write_varying_steps(const Scope *scope, const Reduction *reduction) {
    int axis = scope->nest->vector_axis, lanes = scope->nest->lanes;
    const char *extent = spell_size(scope, scope->nest->extents[axis]);
    Scope whole = bind_axis(scope, axis), tail = bind_axis(scope, axis);
    whole.lanes = tail.lanes = lanes;
    text_line(scope->text, "%sfor (long i%d = 0, end = %s & -%d; i%d < end; i%d += %d) {",
              unrolling_of(reduction, axis_bit(axis)), axis, extent, lanes, axis, axis, lanes);
    write_step(&whole, reduction, NULL);
    text_line(scope->text, "}");
    text_line(scope->text, "if (%s & %d) {", extent, lanes - 1);
    text_line(scope->text, "long i%d = %s - %d;", axis, extent, lanes);
    write_step(&tail, reduction,
               FORMAT(scope, "LANE_NUMBERS >= (int)(-%s & %d)", extent, lanes - 1));
    text_line(scope->text, "}");
}

static void write_reduction_loops(Scope *scope, const Reduction *reduction, AxisSet left) {
    int axis = first_axis(scope->nest, left & ~axis_bit(scope->nest->vector_axis));
    if (!left) {
        write_step(scope, reduction, NULL);
        return;
    }
    scope->bound &= ~left;
    provide_term(scope, reduction->expression->operands[0], NULL);
    if (axis == NO_AXIS) {
        if (has_partial_vectors(scope->nest))
            write_partial_steps(scope, reduction);
        else if (scope->nest->extents[scope->nest->vector_axis].variable)
            write_varying_steps(scope, reduction);
        else
            write_vector_steps(scope, reduction);
        return;
    }
    Scope inner = bind_axis(scope, axis);
    open_window(&inner, reduction, axis, left);
    write_reduction_loops(&inner, reduction, left & ~axis_bit(axis));
    text_line(scope->text, "}");
}

/* Keeps exponentials that are summed and then used again, as by a softmax. */
static long reserve_row(const Scope *scope, const Reduction *reduction) {
    const Nest *nest = scope->nest;
    int operand = reduction->expression->operands[0];
    if (nest->region->expressions[operand].kind != EXPRESSION_EXP || !is_vector(scope, operand) ||
        nest->terms[operand].uses < 2 || __builtin_popcount(reduction->axes) != 1 ||
        type_of(scope, operand) != SCALAR_FLOAT || reduction->expression->type != SCALAR_FLOAT)
        return 0;
    int axis = __builtin_ctz(reduction->axes);
    Number extent = nest->extents[axis];
    long longest = number_greatest(nest->samples, extent);
    long bytes = 4 * longest * (axis == nest->vector_axis ? 1 : nest->lanes);
    if (bytes > MAX_ROW_BYTES || !(nest->terms[operand].varies & reduction->axes) ||
        (extent.variable && nest->any_size))
        return 0;
    if (extent.variable)
        text_printf(scope->assumptions, "%s <= %ld && ", spell_size(scope, extent), longest);
    long row = *scope->scratch_bytes + 1;
    *scope->scratch_bytes += round_up(bytes, BUFFER_ALIGNMENT);
    return row;
}

/* Folds the accumulators, and then the lanes if they lie along a reduced axis. */
static void write_total(const Scope *scope, const Reduction *reduction, bool vector) {
    const Expression *expression = reduction->expression;
    const char *sum = FORMAT(scope, "%s_0", reduction->name);
    for (int i = 1; i < reduction->accumulators; i++)
        text_line(scope->text, "%s = %s;", sum,
                  spell_fold(scope, expression, sum, FORMAT(scope, "%s_%d", reduction->name, i),
                             reduction->vector));
    bool across = reduction->vector && !vector;
    for (int bit = scope->nest->lanes / 2; across && bit; bit /= 2)
        text_line(scope->text, "%s = %s;", sum,
                  spell_fold(scope, expression, sum,
                             FORMAT(scope, "MIX(%s, %s, LANE_FLIPPED, %d)", sum, sum, bit), true));
    text_line(scope->text, "%s %s = %s%s;", spell_type(scope, expression->type, vector),
              reduction->name, sum, across ? "[0]" : "");
}

void write_reduction(Scope *scope, int index, const char *name) {
    const Nest *nest = scope->nest;
    const Expression *expression = &nest->region->expressions[index];
    Reduction reduction = {expression, nest->terms[index].reduces, name};
    bool along = reduction.axes & axis_bit(nest->vector_axis);
    double steps = nest_volume(nest, reduction.axes) / (along ? nest->lanes : 1);
    bool slow_steps = scalar_facts[expression->type].real;
    reduction.vector = along || is_vector(scope, index);
    reduction.accumulators =
        slow_steps && steps >= LONG_REDUCTION && !(along && has_partial_vectors(nest))
            ? ACCUMULATORS
            : 1;
    reduction.row = reserve_row(scope, &reduction);
    reduction.identity = spell_number(scope, expression->type, identity_of(expression->kind));
    if (reduction.vector)
        reduction.identity = spell_splat(scope, expression->type, reduction.identity);
    for (int i = 0; i < reduction.accumulators; i++)
        text_line(scope->text, "%s %s_%d = %s;",
                  spell_type(scope, expression->type, reduction.vector), name, i,
                  reduction.identity);
    Scope inner = copy_scope(scope);
    text_line(scope->text, "{");
    write_reduction_loops(&inner, &reduction, reduction.axes);
    text_line(scope->text, "}");
    write_total(scope, &reduction, is_vector(scope, index));
    if (reduction.row) {
        scope->known[expression->operands[0]].row = reduction.row;
        scope->known[expression->operands[0]].row_axis = __builtin_ctz(reduction.axes);
    }
}
