#include "base/random.h"
#include "tests/support/support.h"
#include "tuner/dynamic/fit.h"

typedef struct {
    int64_t coefficients[GRID_POINTS][GRID_POINTS];
    int64_t steps[2];
} Polynomial;

static int64_t evaluate(const Polynomial *polynomial, const int64_t *sizes) {
    int64_t sum = 0, x = sizes[0] / polynomial->steps[0], y = sizes[1] / polynomial->steps[1];
    for (int i = GRID_POINTS - 1; i >= 0; i--) {
        const int64_t *row = polynomial->coefficients[i];
        sum = sum * x + (row[2] * y + row[1]) * y + row[0];
    }
    return sum;
}

static bool probe_polynomial(void *context, const int64_t *sizes, Numbers *numbers, Error *error) {
    (void)error;
    numbers_own(numbers, "node");
    numbers_pass(numbers, NUMBER_FREE, evaluate(context, sizes));
    return true;
}

static int64_t below(Random *random, int limit) {
    return (int64_t)(random_unit(random) * limit);
}

static void polynomials_are_recovered(void **state) {
    (void)state;
    Random random = {1};
    for (int trial = 0; trial < property_cases(300); trial++) {
        Grid grid = {2, {"a", "b"}};
        Polynomial polynomial;
        for (int i = 0; i < GRID_POINTS * GRID_POINTS; i++)
            polynomial.coefficients[i / GRID_POINTS][i % GRID_POINTS] =
                below(&random, 2) * (below(&random, 2000) - 1000);
        int64_t sizes[DEPLOYMENT_MAX_SYMBOLS] = {0}, value;
        for (int symbol = 0; symbol < 2; symbol++) {
            int64_t step = polynomial.steps[symbol] = 1 << below(&random, 6);
            int64_t units = 1 + below(&random, trial % 2 ? 5 : 600);
            grid.ranges[symbol] = (SizeRange){step, units * step, step};
            sizes[symbol] = step * (1 + below(&random, (int)units));
        }
        grid_place(&grid, trial % GRID_STYLES);
        Fit fit;
        Error error;
        assert_ok(fit_make(&grid, probe_polynomial, &polynomial, &fit, &error), error);
        assert_int_equal(fit_value(&fit, 0, sizes), evaluate(&polynomial, sizes));
        SizeFormula formula = fit_formula(&fit, 0, 5);
        assert_true(
            formula_value(&formula, &(Variant){{grid.ranges[0], grid.ranges[1]}}, sizes, &value));
        assert_int_equal(value, evaluate(&polynomial, sizes) + 5);
        free(formula.terms);
        fit_free(&fit);
    }
}

static bool probe_cube(void *context, const int64_t *sizes, Numbers *numbers, Error *error) {
    (void)context, (void)error;
    numbers_own(numbers, "cubic");
    numbers_pass(numbers, NUMBER_FREE, sizes[0] * sizes[0] * sizes[0]);
    return true;
}

static void a_higher_power_is_refused(void **state) {
    (void)state;
    Grid grid = {1, {"n"}, {{1, 100, 1}}};
    grid_place(&grid, 0);
    Fit fit;
    Error error;
    assert_false(fit_make(&grid, probe_cube, NULL, &fit, &error));
    assert_contains(error.message, "node 'cubic'");
    fit_free(&fit);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(polynomials_are_recovered),
                                       cmocka_unit_test(a_higher_power_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
