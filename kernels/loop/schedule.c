/* Chooses a nest's vector axis, the order of its loops, and its parts. */
#include <math.h>

#include "kernels/cpu/prelude.h"
#include "kernels/loop/nest.h"

/* Costs are in instructions. */
enum { LANE_COST = 2, TRANSPOSE_COST = 4, FUNCTION_COST = 12, PARTS_PER_THREAD = 4 };

static const double min_part_us = 2;

int nest_step(const Nest *nest, int axis) {
    if (axis == nest->vector_axis)
        return nest->bytes ? 4 * nest->lanes : nest->lanes;
    return axis == nest->tile_axis ? nest->lanes : 1;
}

static double iterations(const Nest *nest, AxisSet axes) {
    int axis = nest->vector_axis;
    if (!(axes & axis_bit(axis)))
        return nest_volume(nest, axes);
    return nest_volume(nest, axes & ~axis_bit(axis)) *
           ceil((double)nest->extents[axis].value / nest_step(nest, axis));
}

static bool is_byte(ScalarType type) {
    return type == SCALAR_INT8 || type == SCALAR_UINT8;
}

static bool fits_vectors(const Nest *nest, ScalarType type) {
    return nest->bytes ? is_byte(type) : scalar_facts[type].in_lanes;
}

static double access_cost(const Nest *nest, const Address *address) {
    int axis = nest->vector_axis;
    double vectors = iterations(nest, address->axes);
    if (!(address->axes & axis_bit(axis)) || address_is_contiguous(address, axis))
        return vectors;
    if (nest->bytes)
        return INFINITY;
    if (address != nest->stores || nest->tile_axis == NO_AXIS)
        return LANE_COST * nest_volume(nest, address->axes);
    double rows = (double)nest->extents[nest->tile_axis].value;
    return vectors * TRANSPOSE_COST * fmax(1, fmin(2, nest->lanes / rows));
}

static bool works_on_bytes(ExpressionKind kind) {
    return kind == EXPRESSION_LOAD || kind == EXPRESSION_CAST || kind == EXPRESSION_TABLE ||
           kind == EXPRESSION_ADD || kind == EXPRESSION_SUBTRACT || kind == EXPRESSION_XOR ||
           kind == EXPRESSION_MAX || kind == EXPRESSION_GREATEST;
}

static double term_cost(const Nest *nest, int index) {
    const Expression *expression = &nest->region->expressions[index];
    const Term *term = &nest->terms[index];
    ExpressionKind kind = expression->kind;
    AxisSet axes = term->varies | term->reduces, vector = axis_bit(nest->vector_axis);
    if (axes & vector) {
        bool fits = fits_vectors(nest, expression->type);
        for (int i = 0; i < expression_operand_count(kind); i++)
            fits &= fits_vectors(nest, nest->region->expressions[expression->operands[i]].type);
        if (!fits || (nest->bytes && (!works_on_bytes(kind) || term->reduces & vector)))
            return INFINITY;
    }
    if (kind == EXPRESSION_LOAD)
        return access_cost(nest, &term->address);
    bool function = kind == EXPRESSION_ACTIVATION || kind == EXPRESSION_POWER ||
                    (kind >= EXPRESSION_SQRT && kind <= EXPRESSION_COS);
    if (kind == EXPRESSION_TABLE && axes & vector)
        return iterations(nest, axes) * nest->lanes * LANE_COST;
    double folding = term->reduces & vector ? nest->lanes * nest_volume(nest, term->varies) : 0;
    return iterations(nest, axes) * (function ? FUNCTION_COST : 1) + folding;
}

/* Infinite where the types do not fit the vectors. */
static double nest_cost(const Nest *nest) {
    const Region *region = nest->region;
    double cost = 0;
    for (int i = 0; i < region->expression_count; i++)
        cost += nest->terms[i].live ? term_cost(nest, i) : 0;
    for (int i = 0; i < region->store_count; i++) {
        if (nest->stores[i].axes & axis_bit(nest->vector_axis) &&
            !(fits_vectors(nest, region->stores[i].access.type) &&
              fits_vectors(nest, region->expressions[region->stores[i].value].type)))
            return INFINITY;
        cost += access_cost(nest, &nest->stores[i]);
    }
    return cost;
}

/* The reductions that a loop over AXIS would repeat. */
static int repeated_reductions(const Nest *nest, int axis) {
    int count = 0;
    for (int i = 0; i < nest->region->expression_count; i++)
        count += nest->terms[i].reduces && !(nest->terms[i].varies & axis_bit(axis));
    return count;
}

static int find_tile_axis(const Nest *nest) {
    const Address *store = nest->stores;
    int vector = nest->vector_axis;
    if (nest->bytes || nest->region->store_count != 1 || store->irregular_count ||
        !(store->axes & axis_bit(vector)) || number_is(store->strides[vector], 1) ||
        repeated_reductions(nest, vector))
        return NO_AXIS;
    for (int axis = 0; axis < REGION_MAX_AXES; axis++)
        if (number_is(store->strides[axis], 1) && nest->extents[axis].value &&
            !repeated_reductions(nest, axis))
            return axis;
    return NO_AXIS;
}

/* Along an extent that varies, tiles are always whole, and so are vectors unless for any size. */
static bool can_step(const Nest *nest, int axis) {
    if (axis == NO_AXIS || !nest->extents[axis].variable)
        return true;
    if (nest->any_size)
        return axis == nest->vector_axis;
    return number_greatest(nest->samples, nest->extents[axis]) >= nest_step(nest, axis);
}

static void choose_vectors(Nest *nest) {
    nest->operations = nest_cost(nest);
    for (int i = 0; i < 2 * REGION_MAX_AXES; i++) {
        Nest trial = *nest;
        trial.vector_axis = i / 2;
        trial.bytes = i % 2;
        if (nest->extents[trial.vector_axis].value < 2 || !can_step(&trial, trial.vector_axis))
            continue;
        trial.tile_axis = find_tile_axis(&trial);
        if (!can_step(&trial, trial.tile_axis))
            trial.tile_axis = NO_AXIS;
        trial.operations = nest_cost(&trial);
        if (trial.operations < nest->operations)
            *nest = trial;
    }
}

static double distance(const Address *address, int axis) {
    double sum = fabs((double)address->strides[axis].value);
    for (const Coordinate *p = address->irregular;
         p < address->irregular + address->irregular_count; p++)
        sum += fabs((double)p->steps[axis].value * (double)p->stride.value);
    return sum;
}

enum { RANK_FIELDS = 4 };

/* Axes that rank lower go outside. Of a transpose's two axes the longer goes outside, so that the
 * cache lines which a strip leaves half used are few. */
static void rank_axis(const Nest *nest, int axis, double rank[RANK_FIELDS]) {
    rank[0] = nest->extents[axis].value == 1 ? INFINITY : (double)repeated_reductions(nest, axis);
    rank[1] = nest_step(nest, axis) > 1 ? 1 / (double)nest->extents[axis].value : 0;
    rank[2] = rank[3] = 0;
    for (int i = 0; i < nest->region->store_count; i++)
        rank[2] -= distance(&nest->stores[i], axis);
    for (int i = 0; i < nest->region->expression_count; i++)
        if (nest->terms[i].address.access)
            rank[3] -= distance(&nest->terms[i].address, axis);
}

static bool ranks_lower(const double *a, const double *b) {
    int field = 0;
    while (field < RANK_FIELDS - 1 && a[field] == b[field])
        field++;
    return a[field] < b[field];
}

static void order_axes(Nest *nest) {
    double ranks[REGION_MAX_AXES][RANK_FIELDS];
    for (int axis = 0; axis < REGION_MAX_AXES; axis++) {
        rank_axis(nest, axis, ranks[axis]);
        int place = axis;
        for (; place > 0 && ranks_lower(ranks[axis], ranks[nest->order[place - 1]]); place--)
            nest->order[place] = nest->order[place - 1];
        nest->order[place] = axis;
    }
}

static bool is_independent(const Nest *nest, int axis) {
    for (int i = 0; i < nest->region->store_count; i++)
        if (!(nest->stores[i].axes & axis_bit(axis)) || nest->stores[i].irregular_axes)
            return false;
    return nest->extents[axis].value > 1 && !repeated_reductions(nest, axis);
}

double nest_estimate_us(const Nest *nest, const CpuDescription *cpu) {
    return nest->operations / (1e3 * fmax(cpu->ghz, 0.1));
}

static void split(Nest *nest, const CpuDescription *cpu, int threads) {
    double us = nest_estimate_us(nest, cpu), wanted = 1;
    if (threads > 1 && us > 3 * cpu->handoff_us && us > min_part_us * threads)
        wanted = threads * fmin(floor(us / min_part_us / threads), PARTS_PER_THREAD);
    nest->parts = 1;
    for (; nest->outer_count < REGION_MAX_AXES; nest->outer_count++) {
        int axis = nest->order[nest->outer_count];
        if (!is_independent(nest, axis))
            break;
        double steps = ceil((double)nest->extents[axis].value / nest_step(nest, axis));
        nest->splits[axis] = (int)fmin(steps, ceil(wanted / nest->parts));
        nest->parts *= nest->splits[axis];
    }
}

void nest_schedule(Nest *nest, const CpuDescription *cpu, int threads) {
    nest->lanes = cpu_lanes(cpu->isa);
    choose_vectors(nest);
    order_axes(nest);
    split(nest, cpu, threads);
}
