/* Ranges and lists of sizes, counts of shapes, and the choice of hot shapes and samples. */
#include "base/memory.h"
#include "base/random.h"
#include "tests/support/support.h"
#include "tuner/dynamic/demand.h"

static bool parse(const char *first, const char *second, Shapes *shapes, Error *error) {
    const char *dims[] = {first, second};
    return shapes_parse(&(ShapeOptions){.dims = dims, .dim_count = second ? 2 : 1}, shapes, error);
}

/* As for a model that takes every multiple of STEP. */
static void open_shapes(const char *first, const char *second, int step, Shapes *shapes) {
    Error error;
    assert_ok(parse(first, second, shapes, &error), error);
    shapes->has_generic = true;
    for (int i = 0; i < shapes->symbol_count; i++)
        shapes->served[i] = (SizeRange){step, shapes->symbols[i].range.high / step * step, step};
}

static double first_size(const void *context, const int64_t *sizes) {
    (void)context;
    return (double)sizes[0];
}

static void assert_hot(const Demand *demand, int most, Shapes *shapes, const char *expected) {
    Error error;
    assert_ok(demand_choose_hot(demand, most, first_size, NULL, shapes, &error), error);
    Text text = {0};
    for (int i = 0; i < shapes->hot_count; i++)
        text_printf(&text, "%s;", shapes_describe(shapes, shapes->hot[i].sizes, &shapes->arena));
    assert_string_equal(text_string(&text), expected);
    text_free(&text);
}

static void sizes_are_read_or_refused(void **state) {
    (void)state;
    static const char *const good[][2] = {
        {"s=16..512", "16..512"}, {"s=320..640:32", "320..640:32"}, {"s=8, 1,4,8", "1,4,8"}};
    static const char *const bad[][2] = {{"s=9..3", "empty"},
                                         {"s=0..3", "expected"},
                                         {"s=1..", "expected"},
                                         {"s=1,,2", "expected"},
                                         {"s=1.5", "expected"},
                                         {"s=10..64:32", "multiples"},
                                         {"s=2..4:0", "expected"},
                                         {"s=1..4,8", "expected"},
                                         {"s=1..99999999999999999999", "expected"}};
    Shapes shapes;
    Error error;
    for (int i = 0; i < COUNT_OF(good); i++) {
        assert_ok(parse(good[i][0], "b=2..2", &shapes, &error), error);
        assert_int_equal(shapes.symbol_count, 1);
        assert_string_equal(symbol_describe(shapes.symbols, &shapes.arena), good[i][1]);
        assert_string_equal(shapes.fixed.dims[0], "b=2");
        shapes_free(&shapes);
    }
    for (int i = 0; i < COUNT_OF(bad); i++) {
        assert_false(parse(bad[i][0], NULL, &shapes, &error));
        assert_contains(error.message, bad[i][0]);
        assert_contains(error.message, bad[i][1]);
        shapes_free(&shapes);
    }
    assert_false(parse("s=1..4", "s=1,2", &shapes, &error));
    shapes_free(&shapes);
}

static void round_sizes_are_hot_without_counts(void **state) {
    (void)state;
    Shapes shapes;
    open_shapes("s=16..512", NULL, 1, &shapes);
    assert_hot(&(Demand){0}, 4, &shapes, "s=512;s=256;s=128;s=64;");
    shapes_free(&shapes);
    open_shapes("h=320..640", "w=320..640", 32, &shapes);
    assert_hot(&(Demand){0}, 4, &shapes, "h=640 w=640;h=512 w=512;h=320 w=320;");
    shapes_free(&shapes);
}

static void a_shape_off_the_step_needs_a_place(void **state) {
    (void)state;
    Shapes shapes;
    Error error;
    open_shapes("h=50,64,96", NULL, 32, &shapes);
    assert_false(demand_choose_hot(&(Demand){0}, 0, first_size, NULL, &shapes, &error));
    assert_contains(error.message, "h=50");
    assert_hot(&(Demand){0}, 2, &shapes, "h=50;h=96;");
    shapes_free(&shapes);
}

static void the_corners_of_ranges_need_places(void **state) {
    (void)state;
    Shapes shapes;
    Error error;
    open_shapes("h=32..97", "w=31..64", 8, &shapes);
    assert_false(demand_choose_hot(&(Demand){0}, 0, first_size, NULL, &shapes, &error));
    assert_contains(error.message, "--max-shapes 3");
    assert_hot(&(Demand){0}, 4, &shapes, "h=97 w=64;h=97 w=31;h=32 w=31;h=96 w=64;");
    shapes_free(&shapes);
    open_shapes("h=33,64", "w=32..512", 8, &shapes);
    assert_hot(&(Demand){0}, 3, &shapes, "h=33 w=512;h=33 w=32;h=64 w=512;");
    shapes_free(&shapes);
}

static void counts_choose_hot_shapes_and_samples(void **state) {
    (void)state;
    Shapes shapes;
    Demand demand;
    Error error;
    open_shapes("s=16..512", NULL, 1, &shapes);
    const char *path = scratch_file("counts.csv", "Lengths\nCount;note;S\n400;a;32\n1;;512\n"
                                                  "90;;128\n400;;32\n7;;9999\n100;;20\n9;;40\n");
    assert_ok(demand_read(path, &shapes, &demand, &error), error);
    assert_hot(&demand, 2, &shapes, "s=32;s=128;");
    assert_float_equal(shapes.hot[0].share, 0.8, 1e-6);
    Shape samples[OP_MAX_SHAPES];
    demand_choose_samples(&demand, &shapes, samples);
    assert_int_equal(samples[0].sizes[0], 3);
    assert_int_equal(samples[OP_MAX_SHAPES - 1].sizes[0], 20);
    assert_float_equal(shapes.generic.share, 0.11, 1e-6);
    demand_free(&demand);
    shapes_free(&shapes);
}

static void bad_counts_name_their_place(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"t,count\n1,1\n", "row 1: the header has no column s"},
        {"s,count,count\n1,1,1\n", "count twice"},
        {"s,count\n20,1\n20,-1\n", "row 3: column count"},
        {"s,count\n20,1,000\n", "row 2: 3 cells"},
        {"s,count\n# Monday\n#N/A,5\n", "row 3: column s"},
        {"s,count\n2,1\n20,0\n", "no row counts"},
    };
    Shapes shapes;
    open_shapes("s=16..512", NULL, 1, &shapes);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Demand demand;
        Error error;
        assert_false(demand_read(scratch_file("bad.csv", cases[i][0]), &shapes, &demand, &error));
        assert_contains(error.message, "bad.csv");
        assert_contains(error.message, cases[i][1]);
        demand_free(&demand);
    }
    shapes_free(&shapes);
}

static void choices_fit_any_range_and_survive_a_table(void **state) {
    (void)state;
    Random random = {9};
    for (int round = 0; round < property_cases(200); round++) {
        int step = random_between(&random, 1, 40), low = random_between(&random, 1, 20);
        char *dim = xprintf("a\"b=%d..%d:%d", low * step,
                            (low + random_between(&random, 1, 50)) * step, step);
        Shapes shapes, read;
        Error error;
        open_shapes(dim, "n=2", step, &shapes);
        assert_ok(demand_choose_hot(&(Demand){0}, round % 6, first_size, NULL, &shapes, &error),
                  error);
        Shape samples[OP_MAX_SHAPES];
        demand_choose_samples(&(Demand){0}, &shapes, samples);
        for (int i = 0; i < OP_MAX_SHAPES; i++)
            assert_true(symbol_holds(&(Symbol){.range = shapes.served[0]}, samples[i].sizes[0]));
        Table table = {.plan = shapes_freeze(&shapes, "{}", &shapes.arena)};
        assert_ok(shapes_from_table(&table, &read, &error), error);
        assert_int_equal(read.hot_count, shapes.hot_count);
        assert_int_equal(read.generic.sizes[0], shapes.generic.sizes[0]);
        assert_string_equal(read.fixed.dims[0], "n=2");
        for (int i = 0; i < shapes.hot_count; i++) {
            assert_true(symbol_holds(read.symbols, shapes.hot[i].sizes[0]));
            assert_ptr_equal(shapes_find_hot(&read, shapes.hot[i].sizes), &read.hot[i]);
        }
        shapes_free(&read);
        shapes_free(&shapes);
        free(dim);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_or_refused),
        cmocka_unit_test(round_sizes_are_hot_without_counts),
        cmocka_unit_test(a_shape_off_the_step_needs_a_place),
        cmocka_unit_test(the_corners_of_ranges_need_places),
        cmocka_unit_test(counts_choose_hot_shapes_and_samples),
        cmocka_unit_test(bad_counts_name_their_place),
        cmocka_unit_test(choices_fit_any_range_and_survive_a_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
