/* Finds what varies along which axes, flattens addresses and merges axes. */
#include "kernels/loop/nest.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

const ScalarFacts scalar_facts[SCALAR_COUNT] = {
    [SCALAR_FLOAT] = {"float", "float", 4, true, true, -INFINITY, INFINITY},
    [SCALAR_HALF] = {"float", "short", 2, true, true, -INFINITY, INFINITY},
    [SCALAR_DOUBLE] = {"double", "double", 8, true, false, -INFINITY, INFINITY},
    [SCALAR_BOOL] = {"_Bool", "unsigned char", 1, false, true, 0, 1},
    [SCALAR_INT8] = {"signed char", "signed char", 1, false, true, INT8_MIN, INT8_MAX},
    [SCALAR_UINT8] = {"unsigned char", "unsigned char", 1, false, true, 0, UINT8_MAX},
    [SCALAR_INT16] = {"short", "short", 2, false, true, INT16_MIN, INT16_MAX},
    [SCALAR_UINT16] = {"unsigned short", "unsigned short", 2, false, true, 0, UINT16_MAX},
    [SCALAR_INT32] = {"int", "int", 4, false, true, INT32_MIN, INT32_MAX},
    [SCALAR_UINT32] = {"unsigned", "unsigned", 4, false, false, 0, UINT32_MAX},
    [SCALAR_INT64] = {"long", "long", 8, false, false, -0x1p63, 0x1p63 - 1024},
    [SCALAR_UINT64] = {"unsigned long", "unsigned long", 8, false, false, 0, 0x1p64 - 2048},
};

int expression_operand_count(ExpressionKind kind) {
    if (kind <= EXPRESSION_LOAD)
        return 0;
    if (kind == EXPRESSION_SELECT)
        return 3;
    return kind >= EXPRESSION_ADD && !is_reduction(kind) ? 2 : 1;
}

double nest_volume(const Nest *nest, AxisSet axes) {
    double volume = 1;
    for (int axis = 0; axis < REGION_MAX_AXES; axis++)
        volume *= axes & axis_bit(axis) ? (double)nest->extents[axis].value : 1;
    return volume;
}

bool address_is_contiguous(const Address *address, int axis) {
    return number_is(address->strides[axis], 1) && !(address->irregular_axes & axis_bit(axis));
}

/* SUM + A * B. */
static Number plus_product(const Nest *nest, Number sum, Number a, Number b) {
    return number_sum(nest->samples, sum, number_product(nest->samples, a, b));
}

/* A margin that changes with the shape may be gone at a shape that is no sample. */
static bool stays_inside(const Nest *nest, const Coordinate *position) {
    const Number minus_one = {-1};
    Number low = position->start, high = position->start;
    for (int axis = 0; axis < nest->region->axis_count; axis++) {
        Number *end = position->steps[axis].value < 0 ? &low : &high;
        *end = plus_product(nest, *end, position->steps[axis],
                            number_sum(nest->samples, nest->extents[axis], minus_one));
    }
    Number margin = plus_product(nest, position->size, high, minus_one);
    return !low.variable && low.value >= 0 && !margin.variable && margin.value > 0;
}

static void add_position(Nest *nest, Address *address, Coordinate position) {
    AxisSet axes = 0;
    for (int axis = 0; axis < REGION_MAX_AXES; axis++) {
        if (number_is(nest->extents[axis], 1))
            position.steps[axis] = (Number){0};
        axes |= number_is(position.steps[axis], 0) ? 0 : axis_bit(axis);
    }
    if (position.index != NO_EXPRESSION)
        axes |= nest->terms[position.index].varies;
    address->axes |= axes;
    if (position.table || position.index != NO_EXPRESSION || !stays_inside(nest, &position)) {
        address->irregular[address->irregular_count++] = position;
        address->irregular_axes |= axes;
        return;
    }
    address->offset = plus_product(nest, address->offset, position.start, position.stride);
    for (int axis = 0; axis < nest->region->axis_count; axis++)
        address->strides[axis] =
            plus_product(nest, address->strides[axis], position.steps[axis], position.stride);
}

/* OWNER numbers the expressions and then the stores. Indices must precede it. */
static bool flatten(Nest *nest, const Access *access, int owner, Address *address, Error *error) {
    int earlier = (int)min_int(owner, nest->region->expression_count);
    if (access->argument < 0 || access->argument >= nest->region->argument_count)
        return fail_work(error, "there is no argument %d", access->argument);
    address->access = access;
    address->irregular = arena_alloc(&nest->arena, access->position_count * sizeof(Coordinate));
    for (int i = 0; i < access->position_count; i++) {
        if (access->positions[i].index < NO_EXPRESSION || access->positions[i].index >= earlier)
            return fail_work(error, "an index is no earlier expression");
        add_position(nest, address, samples_coordinate(nest->samples, owner, i));
    }
    return true;
}

static bool describe_term(Nest *nest, int index, AxisSet loops, Error *error) {
    const Expression *expression = &nest->region->expressions[index];
    Term *term = &nest->terms[index];
    for (int i = 0; i < expression_operand_count(expression->kind); i++) {
        if (expression->operands[i] < 0 || expression->operands[i] >= index)
            return fail_work(error, "an operand of expression %d does not precede it", index);
        term->varies |= nest->terms[expression->operands[i]].varies;
    }
    if (expression->kind == EXPRESSION_LOAD &&
        !flatten(nest, &expression->access, index, &term->address, error))
        return false;
    if (expression->kind == EXPRESSION_CONSTANT)
        term->size = samples_constant(nest->samples, index, &term->inverse);
    if (expression->kind == EXPRESSION_AXIS)
        term->varies = axis_bit((int)expression->integer) & loops;
    term->reduces = is_reduction(expression->kind) ? expression->axes & loops : 0;
    term->varies = (term->varies | term->address.axes) & ~term->reduces;
    return true;
}

static void use(Nest *nest, int index) {
    if (index != NO_EXPRESSION) {
        nest->terms[index].live = true;
        nest->terms[index].uses++;
    }
}

static void use_indices(Nest *nest, const Address *address) {
    for (int i = 0; i < address->irregular_count; i++)
        use(nest, address->irregular[i].index);
}

static void find_live_terms(Nest *nest) {
    const Region *region = nest->region;
    for (int i = 0; i < region->store_count; i++) {
        use(nest, region->stores[i].value);
        use_indices(nest, &nest->stores[i]);
    }
    for (int i = region->expression_count - 1; i >= 0; i--) {
        if (!nest->terms[i].live) {
            nest->terms[i] = (Term){0};
            continue;
        }
        for (int k = 0; k < expression_operand_count(region->expressions[i].kind); k++)
            use(nest, region->expressions[i].operands[k]);
        use_indices(nest, &nest->terms[i].address);
    }
}

static bool has_both_or_neither(AxisSet set, AxisSet pair) {
    return (set & pair) == 0 || (set & pair) == pair;
}

static bool steps_continue(const Nest *nest, const Number *steps, int outer, int inner) {
    return numbers_equal(nest->samples, steps[outer],
                         number_product(nest->samples, steps[inner], nest->extents[inner]));
}

static bool address_continues(const Nest *nest, const Address *address, int outer, int inner) {
    for (int i = 0; i < address->irregular_count; i++)
        if (!steps_continue(nest, address->irregular[i].steps, outer, inner))
            return false;
    return has_both_or_neither(address->axes, axis_bit(outer) | axis_bit(inner)) &&
           steps_continue(nest, address->strides, outer, inner);
}

static bool can_merge(const Nest *nest, int outer, int inner) {
    AxisSet pair = axis_bit(outer) | axis_bit(inner);
    if (outer == inner || nest->extents[outer].value <= 1 || nest->extents[inner].value <= 1)
        return false;
    for (int i = 0; i < nest->region->store_count; i++)
        if (!address_continues(nest, &nest->stores[i], outer, inner))
            return false;
    for (int i = 0; i < nest->region->expression_count; i++) {
        const Term *term = &nest->terms[i];
        if ((nest->region->expressions[i].kind == EXPRESSION_AXIS && term->varies & pair) ||
            !has_both_or_neither(term->reduces, pair) ||
            !address_continues(nest, &term->address, outer, inner))
            return false;
    }
    return true;
}

static void drop_axis(Address *address, int axis) {
    address->strides[axis] = (Number){0};
    address->axes &= ~axis_bit(axis);
    address->irregular_axes &= ~axis_bit(axis);
    for (int i = 0; i < address->irregular_count; i++)
        address->irregular[i].steps[axis] = (Number){0};
}

/* An extent that varies needs a loop, whatever it typically is. */
static void set_extent(Nest *nest, int axis, Number extent) {
    if (extent.variable)
        extent.value = max_int(extent.value, 2);
    nest->extents[axis] = extent;
}

static void merge(Nest *nest, int outer, int inner) {
    set_extent(nest, inner,
               number_product(nest->samples, nest->extents[inner], nest->extents[outer]));
    nest->extents[outer] = (Number){1};
    for (int i = 0; i < nest->region->store_count; i++)
        drop_axis(&nest->stores[i], outer);
    for (Term *term = nest->terms; term < nest->terms + nest->region->expression_count; term++) {
        drop_axis(&term->address, outer);
        term->varies &= ~axis_bit(outer);
        term->reduces &= ~axis_bit(outer);
    }
}

static bool describe_store(Nest *nest, int index, Error *error) {
    const RegionStore *store = &nest->region->stores[index];
    int count = nest->region->expression_count;
    if (store->value < 0 || store->value >= count)
        return fail_work(error, "store %d has no value", index);
    Address *address = &nest->stores[index];
    if (!flatten(nest, &store->access, count + index, address, error))
        return false;
    if (nest->terms[store->value].varies & ~address->axes)
        return fail_work(error, "the value of store %d varies along an axis that it lacks", index);
    return true;
}

bool nest_open_samples(Nest *nest, Samples *samples, Error *error) {
    const Region *region = &samples->regions[samples->typical];
    *nest = (Nest){samples, region, .vector_axis = NO_AXIS, .tile_axis = NO_AXIS};
    nest->terms = arena_alloc(&nest->arena, region->expression_count * sizeof(Term));
    nest->stores = arena_alloc(&nest->arena, region->store_count * sizeof(Address));
    AxisSet loops = 0;
    for (int axis = 0; axis < REGION_MAX_AXES; axis++) {
        set_extent(nest, axis,
                   axis < region->axis_count ? samples_extent(samples, axis) : (Number){1});
        loops |= nest->extents[axis].value != 1 ? axis_bit(axis) : 0;
    }
    for (int i = 0; i < region->expression_count; i++)
        if (!describe_term(nest, i, loops, error))
            return false;
    for (int i = 0; i < region->store_count; i++)
        if (!describe_store(nest, i, error))
            return false;
    find_live_terms(nest);
    for (int outer = 0; outer < region->axis_count; outer++)
        for (int inner = 0; inner < region->axis_count; inner++)
            if (can_merge(nest, outer, inner))
                merge(nest, outer, inner);
    return true;
}

/* One sample has no variables, so nothing is put in its arena. */
bool nest_open(Nest *nest, const Region *region, Error *error) {
    Samples only = {region, 1};
    bool ok = nest_open_samples(nest, &only, error);
    nest->samples = arena_copy(&nest->arena, &only, sizeof only);
    return ok;
}
