#include "tests/kernels/region_oracle.h"

#include <math.h>

#include "base/half.h"
#include "kernels/activation.h"
#include "kernels/loop/nest.h"

typedef struct {
    const Region *region;
    void *const *arguments;
    int64_t at[REGION_MAX_AXES];
} Point;

static double convert(double value, ScalarType type) {
    const ScalarFacts *facts = &scalar_facts[type];
    if (facts->real)
        return type == SCALAR_DOUBLE ? value : (float)value;
    if (type == SCALAR_BOOL)
        return value != 0;
    double span = facts->high - facts->low + 1;
    value = trunc(value);
    return facts->bytes == 8 ? value : value - span * floor((value - facts->low) / span);
}

double element_read(const void *data, ScalarType type, int64_t index) {
    if (type == SCALAR_HALF)
        return half_to_float(((const uint16_t *)data)[index]);
    if (scalar_facts[type].real)
        return type == SCALAR_FLOAT ? ((const float *)data)[index] : ((const double *)data)[index];
    int64_t bits = 0;
    memcpy(&bits, (const char *)data + index * scalar_facts[type].bytes, scalar_facts[type].bytes);
    return convert((double)bits, type);
}

void element_write(void *data, ScalarType type, int64_t index, double value) {
    if (type == SCALAR_HALF) {
        ((uint16_t *)data)[index] = half_from_float((float)value);
    } else if (type == SCALAR_FLOAT) {
        ((float *)data)[index] = (float)value;
    } else if (type == SCALAR_DOUBLE) {
        ((double *)data)[index] = value;
    } else {
        int64_t bits = (int64_t)convert(value, type);
        memcpy((char *)data + index * scalar_facts[type].bytes, &bits, scalar_facts[type].bytes);
    }
}

/* Steps through the box of AXES; false when it is back at the start. */
static bool advance(Point *point, uint32_t axes) {
    for (int axis = 0; axis < point->region->axis_count; axis++) {
        if (!(axes >> axis & 1))
            continue;
        if (++point->at[axis] < point->region->extents[axis])
            return true;
        point->at[axis] = 0;
    }
    return false;
}

static double evaluate(const Point *point, int index);

static bool find(const Point *point, const Access *access, int64_t *offset) {
    *offset = 0;
    for (const Position *p = access->positions; p < access->positions + access->position_count;
         p++) {
        int64_t at = p->start;
        for (int axis = 0; axis < point->region->axis_count; axis++)
            at += p->steps[axis] * point->at[axis];
        if (p->table)
            at = p->clamps && p->table[at] >= p->size ? p->size - 1 : p->table[at];
        if (p->index != NO_EXPRESSION) {
            double index = evaluate(point, p->index), size = (double)p->size;
            at = (int64_t)fmin(fmax(index < 0 ? index + size : index, 0), size - 1);
        }
        if (at < 0 || at >= p->size)
            return false;
        *offset += at * p->stride;
    }
    return true;
}

static double reduce(Point point, const Expression *e) {
    for (int axis = 0; axis < REGION_MAX_AXES; axis++)
        point.at[axis] *= !(e->axes >> axis & 1);
    double total = evaluate(&point, e->operands[0]);
    while (advance(&point, e->axes)) {
        double x = evaluate(&point, e->operands[0]);
        double folds[] = {total + x, total * x, fmin(total, x), fmax(total, x)};
        total = convert(folds[e->kind - EXPRESSION_SUM], e->type);
    }
    return total;
}

static double calculate(const Expression *e, double a, double b, double c) {
    static double (*const functions[])(double) = {sqrt, exp, log, erf, sin, cos, floor, ceil, rint};
    const ScalarFacts *facts = &scalar_facts[e->type];
    switch (e->kind) {
    case EXPRESSION_CAST:
        return e->type == SCALAR_HALF ? half_to_float(half_from_float((float)a)) : a;
    case EXPRESSION_SATURATE:
        return fmin(fmax(rint(a), facts->low), facts->high);
    case EXPRESSION_TABLE:
        return e->table[(int)a + 128];
    case EXPRESSION_ACTIVATION:
        return activation_apply(e->activation, e->alpha, e->beta, (float)a);
    case EXPRESSION_NEGATE:
        return -a;
    case EXPRESSION_ABS:
        return fabs(a);
    case EXPRESSION_NOT:
        return a == 0;
    case EXPRESSION_ADD:
        return a + b;
    case EXPRESSION_SUBTRACT:
        return a - b;
    case EXPRESSION_MULTIPLY:
        return a * b;
    case EXPRESSION_DIVIDE:
        return facts->real || b != 0 ? a / b : 0;
    case EXPRESSION_REMAINDER:
        return facts->real || b != 0 ? fmod(a, b) : 0;
    case EXPRESSION_POWER:
        return pow(a, b);
    case EXPRESSION_MIN:
        return isunordered(a, b) ? NAN : fmin(a, b);
    case EXPRESSION_MAX:
        return isunordered(a, b) ? NAN : fmax(a, b);
    case EXPRESSION_AND:
        return (double)((int64_t)a & (int64_t)b);
    case EXPRESSION_OR:
        return (double)((int64_t)a | (int64_t)b);
    case EXPRESSION_XOR:
        return (double)((int64_t)a ^ (int64_t)b);
    case EXPRESSION_EQUAL:
        return a == b;
    case EXPRESSION_LESS:
        return a < b;
    case EXPRESSION_LESS_EQUAL:
        return a <= b;
    case EXPRESSION_SELECT:
        return a != 0 ? b : c;
    default:
        return functions[e->kind - EXPRESSION_SQRT](a);
    }
}

static double evaluate(const Point *point, int index) {
    const Expression *e = &point->region->expressions[index];
    int64_t offset = 0;
    if (e->kind == EXPRESSION_CONSTANT)
        return scalar_facts[e->type].real ? e->real : (double)e->integer;
    if (e->kind == EXPRESSION_AXIS)
        return (double)point->at[e->integer];
    if (e->kind == EXPRESSION_LOAD)
        return find(point, &e->access, &offset)
                   ? element_read(point->arguments[e->access.argument], e->access.type, offset)
                   : e->access.outside;
    if (is_reduction(e->kind))
        return reduce(*point, e);
    double x[3] = {0};
    for (int i = 0; i < expression_operand_count(e->kind); i++)
        x[i] = evaluate(point, e->operands[i]);
    return convert(calculate(e, x[0], x[1], x[2]), e->type);
}

void region_interpret(const Region *region, void *const *arguments) {
    for (int s = 0; s < region->store_count; s++) {
        const Access *access = &region->stores[s].access;
        Point point = {region, arguments};
        uint32_t axes = 0;
        for (int i = 0; i < access->position_count; i++)
            for (int axis = 0; axis < region->axis_count; axis++)
                axes |= (uint32_t)(access->positions[i].steps[axis] != 0) << axis;
        int64_t offset = 0;
        do {
            if (find(&point, access, &offset))
                element_write(arguments[access->argument], access->type, offset,
                              evaluate(&point, region->stores[s].value));
        } while (advance(&point, axes));
    }
}
