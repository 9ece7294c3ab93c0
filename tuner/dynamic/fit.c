#include "tuner/dynamic/fit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/memory.h"

enum { MAX_GRID_SAMPLES = GRID_POINTS * GRID_POINTS * GRID_POINTS * GRID_POINTS };

void numbers_own(Numbers *numbers, const char *node) {
    numbers->owner = arena_strdup(&numbers->arena, node);
}

int64_t numbers_pass(Numbers *numbers, NumberKind kind, int64_t value) {
    if (numbers->source && kind != NUMBER_FIXED)
        value = fit_value(numbers->source, numbers->count, numbers->sizes);
    *ARRAY_PUSH(numbers->items, numbers->count) = (Number){value, kind, numbers->owner};
    return value;
}

void numbers_fix_bytes(Numbers *numbers, const void *data, size_t size) {
    numbers_pass(numbers, NUMBER_FIXED, size ? (int64_t)hash_bytes(data, size, 0) : 0);
}

void numbers_free(Numbers *numbers) {
    free(numbers->items);
    arena_free(&numbers->arena);
    *numbers = (Numbers){0};
}

static bool fail_at(const Grid *grid, const int64_t *sizes, Error *error) {
    char *shape = xstrdup("at");
    for (int symbol = 0; symbol < grid->symbol_count; symbol++) {
        char *longer = xprintf("%s %s=%" PRId64, shape, grid->names[symbol], sizes[symbol]);
        free(shape);
        shape = longer;
    }
    error_prefix(error, "%s", shape);
    free(shape);
    return false;
}

/* Each walk ends with a fixed number, so lists of unequal length differ before either ends. */
static bool take(const Fit *fit, Probe *probe, void *context, const int64_t *sizes,
                 Numbers *numbers, Error *error) {
    if (!probe(context, sizes, numbers, error))
        return fail_at(&fit->grid, sizes, error);
    numbers_pass(numbers, NUMBER_FIXED, numbers->count);
    for (int i = 0; i < numbers->count && i < fit->first.count; i++) {
        Number own = numbers->items[i], first = fit->first.items[i];
        bool ends_early = (i == numbers->count - 1) != (i == fit->first.count - 1);
        if (ends_early || own.kind != first.kind ||
            (own.kind == NUMBER_FIXED && own.value != first.value)) {
            error_set(error, ERROR_INPUT, "node '%s' is not computed as it is at other sizes",
                      first.owner);
            return fail_at(&fit->grid, sizes, error);
        }
    }
    return true;
}

/* Turns the values at X, STRIDE apart, into the coefficients of 1, x and x squared, by Newton's
 * divided differences. False unless they are integers. */
static bool interpolate(const int64_t *x, int64_t *values, int stride) {
    int64_t slopes[2], bend, product;
    for (int i = 0; i < 2; i++) {
        if (__builtin_sub_overflow(values[(i + 1) * stride], values[i * stride], &slopes[i]) ||
            slopes[i] < -INT64_MAX / 4 || slopes[i] > INT64_MAX / 4 ||
            slopes[i] % (x[i + 1] - x[i]))
            return false;
        slopes[i] /= x[i + 1] - x[i];
    }
    if ((slopes[1] - slopes[0]) % (x[2] - x[0]))
        return false;
    bend = values[2 * stride] = (slopes[1] - slopes[0]) / (x[2] - x[0]);
    return !__builtin_mul_overflow(bend, x[1], &product) &&
           !__builtin_sub_overflow(slopes[0], product, &slopes[0]) &&
           !__builtin_mul_overflow(slopes[0], x[0], &product) &&
           !__builtin_sub_overflow(values[0], product, &values[0]) &&
           !__builtin_mul_overflow(bend, x[0], &product) &&
           !__builtin_sub_overflow(slopes[0], product, &values[stride]);
}

/* VALUES has one for each of the COUNT samples, and is overwritten. */
static bool solve(const Grid *grid, int64_t *values, int count, SizeFormula *formula) {
    int strides[DEPLOYMENT_MAX_SYMBOLS] = {0};
    for (int symbol = 0, stride = 1; symbol < grid->symbol_count; symbol++) {
        if (grid->ranges[symbol].low == grid->ranges[symbol].high)
            continue;
        int64_t units[GRID_POINTS];
        for (int point = 0; point < GRID_POINTS; point++)
            units[point] = grid->points[symbol][point] / grid->ranges[symbol].step;
        for (int i = 0; i < count; i++)
            if (i / stride % GRID_POINTS == 0 && !interpolate(units, values + i, stride))
                return false;
        strides[symbol] = stride;
        stride *= GRID_POINTS;
    }
    for (int i = 0; i < count; i++) {
        if (values[i] == 0)
            continue;
        SizeTerm *term = ARRAY_PUSH(formula->terms, formula->term_count);
        term->coefficient = values[i];
        for (int symbol = 0; symbol < grid->symbol_count; symbol++)
            term->powers[symbol] = strides[symbol] ? i / strides[symbol] % GRID_POINTS : 0;
    }
    return true;
}

static bool fail_to_fit(const Number *number, Error *error) {
    return fail_input(error, "the sizes of node '%s' follow no one formula", number->owner);
}

/* LATER has the numbers at the grid's samples from 1 on. */
static bool solve_all(Fit *fit, const Numbers *later, int count, Error *error) {
    fit->formulas = xcalloc((size_t)fit->first.count, sizeof *fit->formulas);
    for (int i = 0; i < fit->first.count; i++) {
        int64_t values[MAX_GRID_SAMPLES] = {fit->first.items[i].value};
        bool changes = false;
        for (int sample = 1; sample < count; sample++) {
            values[sample] = later[sample].items[i].value;
            changes |= values[sample] != values[0];
        }
        if (changes && !solve(&fit->grid, values, count, &fit->formulas[i]))
            return fail_to_fit(&fit->first.items[i], error);
    }
    return true;
}

bool fit_make(const Grid *grid, Probe *probe, void *context, Fit *fit, Error *error) {
    *fit = (Fit){*grid};
    int count = grid_sample_count(grid) - 1;
    Numbers *taken = xcalloc((size_t)count, sizeof *taken);
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS] = {0};
    bool ok = true;
    for (int sample = 0; ok && sample < count; sample++) {
        grid_sample(grid, sample, sizes);
        ok = take(fit, probe, context, sizes, &taken[sample], error);
        fit->first = taken[0];
    }
    ok = ok && solve_all(fit, taken, count, error);
    for (int sample = 1; sample < count; sample++)
        numbers_free(&taken[sample]);
    free(taken);
    grid_sample(grid, count, sizes);
    return ok && fit_check(fit, probe, context, sizes, error);
}

/* Its arithmetic wraps, and then gives a value that no check accepts. */
int64_t fit_value(const Fit *fit, int index, const int64_t *sizes) {
    const SizeFormula *formula = &fit->formulas[index];
    uint64_t sum = 0;
    for (int i = 0; i < formula->term_count; i++) {
        uint64_t product = (uint64_t)formula->terms[i].coefficient;
        for (int symbol = 0; symbol < fit->grid.symbol_count; symbol++)
            for (int power = 0; power < formula->terms[i].powers[symbol]; power++)
                product *= (uint64_t)(sizes[symbol] / fit->grid.ranges[symbol].step);
        sum += product;
    }
    return formula->term_count ? (int64_t)sum : fit->first.items[index].value;
}

static bool is_inside(const Grid *grid, const int64_t *sizes) {
    for (int symbol = 0; symbol < grid->symbol_count; symbol++)
        if (sizes[symbol] > grid->ranges[symbol].high)
            return false;
    return true;
}

static bool check_numbers(const Fit *fit, const Numbers *numbers, const int64_t *sizes,
                          Error *error) {
    int64_t top[DEPLOYMENT_MAX_SYMBOLS] = {0};
    grid_top(&fit->grid, top);
    for (int i = 0; i < numbers->count; i++) {
        const Number *number = &numbers->items[i];
        if (number->value != fit_value(fit, i, sizes))
            return fail_to_fit(number, error);
        if (number->kind != NUMBER_EXTENT || fit->formulas[i].term_count == 0)
            continue;
        if (number->value < 1)
            return fail_input(error, "node '%s' has an empty tensor", number->owner);
        if (is_inside(&fit->grid, sizes) && number->value > fit_value(fit, i, top))
            return fail_input(error, "node '%s' has a tensor that shrinks as the shape grows",
                              number->owner);
    }
    return true;
}

bool fit_check(const Fit *fit, Probe *probe, void *context, const int64_t *sizes, Error *error) {
    Numbers numbers = {0};
    bool ok = take(fit, probe, context, sizes, &numbers, error) &&
              (check_numbers(fit, &numbers, sizes, error) || fail_at(&fit->grid, sizes, error));
    numbers_free(&numbers);
    return ok;
}

SizeFormula fit_formula(const Fit *fit, int index, int64_t shift) {
    const SizeFormula *own = &fit->formulas[index];
    SizeFormula copy = {0};
    for (int i = 0; i < own->term_count; i++)
        *ARRAY_PUSH(copy.terms, copy.term_count) = own->terms[i];
    shift += own->term_count ? 0 : fit->first.items[index].value;
    if (shift)
        *ARRAY_PUSH(copy.terms, copy.term_count) = (SizeTerm){shift};
    return copy;
}

void fit_free(Fit *fit) {
    for (int i = 0; fit->formulas && i < fit->first.count; i++)
        free(fit->formulas[i].terms);
    free(fit->formulas);
    numbers_free(&fit->first);
    *fit = (Fit){0};
}
