#include "kernels/loop/samples.h"

#include <inttypes.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/loop/nest.h"

static const Access *access_of(const Region *region, int owner) {
    return owner < region->expression_count
               ? &region->expressions[owner].access
               : &region->stores[owner - region->expression_count].access;
}

static bool reals_match(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

static bool accesses_match(const Access *a, const Access *b) {
    if (a->argument != b->argument || a->type != b->type ||
        a->position_count != b->position_count || !reals_match(a->outside, b->outside))
        return false;
    for (int i = 0; i < a->position_count; i++) {
        const Position *p = &a->positions[i], *q = &b->positions[i];
        if (p->index != q->index || p->clamps != q->clamps || !p->table != !q->table)
            return false;
    }
    return true;
}

static bool expressions_match(const Expression *a, const Expression *b) {
    if (a->kind != b->kind || a->type != b->type || a->axes != b->axes ||
        memcmp(a->operands, b->operands, expression_operand_count(a->kind) * sizeof(int)) != 0)
        return false;
    switch (a->kind) {
    case EXPRESSION_AXIS:
        return a->integer == b->integer;
    case EXPRESSION_TABLE:
        return memcmp(a->table, b->table, UINT8_MAX + 1) == 0;
    case EXPRESSION_ACTIVATION:
        return a->activation == b->activation && reals_match(a->alpha, b->alpha) &&
               reals_match(a->beta, b->beta);
    default:
        return accesses_match(&a->access, &b->access);
    }
}

static bool check_structure(const Region *a, const Region *b, Error *error) {
    if (a->axis_count != b->axis_count)
        return fail_work(error, "it has %d loops at one shape and %d at another", a->axis_count,
                         b->axis_count);
    if (a->argument_count != b->argument_count || a->expression_count != b->expression_count ||
        a->store_count != b->store_count)
        return fail_work(error, "its number of tensors or operations changes with the shape");
    for (int i = 0; i < a->expression_count; i++)
        if (!expressions_match(&a->expressions[i], &b->expressions[i]))
            return fail_work(error, "expression %d changes with the shape", i);
    for (int i = 0; i < a->store_count; i++)
        if (a->stores[i].value != b->stores[i].value ||
            !accesses_match(&a->stores[i].access, &b->stores[i].access))
            return fail_work(error, "store %d changes with the shape", i);
    return true;
}

static const Position *position_of(const Samples *samples, int sample, int owner, int position) {
    return &access_of(&samples->regions[sample], owner)->positions[position];
}

static const Position *with_longest_table(const Samples *samples, int owner, int position) {
    const Position *longest = position_of(samples, 0, owner, position);
    for (int i = 1; i < samples->count; i++)
        if (position_of(samples, i, owner, position)->table_count > longest->table_count)
            longest = position_of(samples, i, owner, position);
    return longest;
}

static bool tables_are_prefixes(const Samples *samples, int owner) {
    for (int position = 0; position < access_of(samples->regions, owner)->position_count;
         position++) {
        const int64_t *longest = with_longest_table(samples, owner, position)->table;
        for (int i = 0; longest && i < samples->count; i++) {
            const Position *own = position_of(samples, i, owner, position);
            if (memcmp(own->table, longest, own->table_count * sizeof *longest) != 0)
                return false;
        }
    }
    return true;
}

typedef enum { CONSTANT_FIXED, CONSTANT_WHOLE, CONSTANT_INVERSE, CONSTANT_OTHER } ConstantForm;

static bool is_whole(double real) {
    return fabs(real) < 0x1p53 && real == floor(real);
}

static ConstantForm constant_form(const Samples *samples, int index) {
    const Expression *first = &samples->regions->expressions[index];
    bool real = scalar_facts[first->type].real, fixed = true, whole = true, inverse = true;
    for (int i = 0; i < samples->count; i++) {
        const Expression *own = &samples->regions[i].expressions[index];
        fixed &= real ? reals_match(own->real, first->real) : own->integer == first->integer;
        whole &= !real || is_whole(own->real);
        double divisor = own->real == 0 ? 0 : round(1 / own->real);
        inverse &= divisor != 0 && is_whole(divisor) &&
                   (own->real == 1 / divisor || own->real == (float)(1 / divisor));
    }
    if (fixed || whole)
        return fixed ? CONSTANT_FIXED : CONSTANT_WHOLE;
    return inverse ? CONSTANT_INVERSE : CONSTANT_OTHER;
}

bool samples_check(const Samples *samples, Error *error) {
    const Region *first = samples->regions;
    if (samples->typical < 0 || samples->typical >= samples->count)
        return fail_work(error, "there is no sample %d", samples->typical);
    for (int i = 1; i < samples->count; i++)
        if (!check_structure(first, &samples->regions[i], error))
            return false;
    for (int owner = 0; owner < first->expression_count + first->store_count; owner++)
        if (!tables_are_prefixes(samples, owner))
            return fail_work(error, "a table of positions changes with the shape");
    for (int i = 0; i < first->expression_count; i++)
        if (first->expressions[i].kind == EXPRESSION_CONSTANT &&
            constant_form(samples, i) == CONSTANT_OTHER)
            return fail_work(error,
                             "the constant %g changes with the shape, and is neither a size nor "
                             "the reciprocal of one",
                             first->expressions[i].real);
    return true;
}

static int64_t *new_values(Samples *samples) {
    return arena_alloc(&samples->arena, samples->count * sizeof(int64_t));
}

static bool are_all_equal(const Samples *samples, const int64_t *values) {
    return memcmp(values, values + 1, (samples->count - 1) * sizeof *values) == 0;
}

static Number new_number(Samples *samples, const int64_t *values, const char *text) {
    if (are_all_equal(samples, values))
        return (Number){values[0]};
    return (Number){values[samples->typical],
                    arena_copy(&samples->arena, &(Variable){values, text}, sizeof(Variable))};
}

/* Makes VALUES one of the step's sizes, unless they are constant or one already. */
static Number size_of(Samples *samples, const int64_t *values) {
    for (int i = 0; i < samples->size_count && i < STEP_MAX_SIZES; i++)
        if (memcmp(samples->sizes[i]->values, values, samples->count * sizeof *values) == 0)
            return (Number){values[samples->typical], samples->sizes[i]};
    Number number =
        new_number(samples, values, arena_printf(&samples->arena, "size[%d]", samples->size_count));
    if (number.variable && samples->size_count++ < STEP_MAX_SIZES)
        samples->sizes[samples->size_count - 1] = number.variable;
    return number;
}

Number samples_extent(Samples *samples, int axis) {
    if (samples->count == 1)
        return (Number){samples->regions->extents[axis]};
    int64_t *values = new_values(samples);
    for (int i = 0; i < samples->count; i++)
        values[i] = samples->regions[i].extents[axis];
    return size_of(samples, values);
}

/* The integer at OFFSET in a Position. */
static Number field_of(Samples *samples, int owner, int position, size_t offset) {
    int64_t only, *values = samples->count == 1 ? &only : new_values(samples);
    for (int i = 0; i < samples->count; i++)
        memcpy(&values[i], (const char *)position_of(samples, i, owner, position) + offset,
               sizeof *values);
    return samples->count == 1 ? (Number){values[0]} : size_of(samples, values);
}

Coordinate samples_coordinate(Samples *samples, int owner, int position) {
    const Position *longest = with_longest_table(samples, owner, position);
    Coordinate at = {.table = longest->table,
                     .table_count = longest->table_count,
                     .index = longest->index,
                     .clamps = longest->clamps};
    at.start = field_of(samples, owner, position, offsetof(Position, start));
    at.size = field_of(samples, owner, position, offsetof(Position, size));
    at.stride = field_of(samples, owner, position, offsetof(Position, stride));
    for (int axis = 0; axis < samples->regions->axis_count; axis++)
        at.steps[axis] =
            field_of(samples, owner, position, offsetof(Position, steps) + axis * sizeof(int64_t));
    return at;
}

Number samples_constant(Samples *samples, int index, bool *inverse) {
    ConstantForm form = constant_form(samples, index);
    *inverse = form == CONSTANT_INVERSE;
    if (form == CONSTANT_FIXED)
        return (Number){0};
    int64_t *values = new_values(samples);
    for (int i = 0; i < samples->count; i++) {
        const Expression *own = &samples->regions[i].expressions[index];
        values[i] = scalar_facts[own->type].real ? llround(*inverse ? 1 / own->real : own->real)
                                                 : own->integer;
    }
    return size_of(samples, values);
}

static int64_t value_in(Number number, int sample) {
    return number.variable ? number.variable->values[sample] : number.value;
}

static Number combine(Samples *samples, Number a, char sign, Number b) {
    int64_t *values = new_values(samples);
    for (int i = 0; i < samples->count; i++)
        values[i] = sign == '+' ? value_in(a, i) + value_in(b, i) : value_in(a, i) * value_in(b, i);
    return new_number(samples, values,
                      arena_printf(&samples->arena, "(%s %c %s)", number_spell(samples, a), sign,
                                   number_spell(samples, b)));
}

Number number_sum(Samples *samples, Number a, Number b) {
    if (!a.variable && !b.variable)
        return (Number){a.value + b.value};
    if (number_is(a, 0) || number_is(b, 0))
        return a.variable ? a : b;
    return combine(samples, a, '+', b);
}

Number number_product(Samples *samples, Number a, Number b) {
    if ((!a.variable && !b.variable) || number_is(a, 0) || number_is(b, 0))
        return (Number){a.value * b.value};
    if (number_is(a, 1) || number_is(b, 1))
        return a.variable ? a : b;
    return combine(samples, a, '*', b);
}

bool numbers_equal(const Samples *samples, Number a, Number b) {
    for (int i = 0; i < samples->count; i++)
        if (value_in(a, i) != value_in(b, i))
            return false;
    return true;
}

int64_t number_greatest(const Samples *samples, Number number) {
    int64_t greatest = value_in(number, 0);
    for (int i = 1; i < samples->count; i++)
        greatest = max_int(greatest, value_in(number, i));
    return greatest;
}

const char *number_spell(Samples *samples, Number number) {
    return number.variable ? number.variable->text
                           : arena_printf(&samples->arena, "%" PRId64 "L", number.value);
}
