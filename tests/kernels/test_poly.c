/* Cached bands against isl's answers for the concrete operator. */
#include <isl/map.h>

#include "base/memory.h"
#include "kernels/poly/statements.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

/* Whether two dependent instances fall in different tiles of LEVEL. */
static bool crosses_tiles(const Statements *statements, LoopLevel level) {
    char *notation = xprintf("{ [n, g, oy, ox, k, c, ky, kx, rank] -> [floor(%s / %d)] }",
                             loop_dim_name(level.dim), level.step);
    isl_union_map *tile =
        isl_union_map_apply_range(isl_union_map_copy(statements->placement),
                                  isl_union_map_read_from_str(statements->ctx, notation));
    isl_union_map *back = isl_union_map_reverse(isl_union_map_copy(tile));
    isl_union_map *together = isl_union_map_apply_range(tile, back);
    bool crosses = !isl_union_map_is_subset(statements->ordered, together) ||
                   !isl_union_map_is_subset(statements->reduction, together);
    isl_union_map_free(together);
    free(notation);
    return crosses;
}

static void threads_are_refused_exactly_where_a_dependence_crosses(void **state) {
    (void)state;
    Random random = {2};
    for (int i = 0; i < property_cases(10); i++) {
        Op op = random_op(&random, DTYPE_INT8);
        Statements statements;
        Error error;
        assert_ok(statements_build(&op, false, &statements, &error), error);
        for (int dim = 0; dim < DIM_COUNT; dim++) {
            LoopLevel level = {dim, random_between(&random, 1, 3), true};
            assert_int_equal(poly_check_nest(&op, &level, 1, &error),
                             !crosses_tiles(&statements, level));
        }
        statements_free(&statements);
    }
}

static void refusals_name_the_dependence(void **state) {
    (void)state;
    Op op = op_conv2d(DTYPE_FP32, 32, 9, 11, 16, 3, 3);
    LoopLevel nest[] = {{DIM_OY, 2, true}, {DIM_C, 8, false}, {DIM_K, 8, true}};
    Error error;
    assert_ok(poly_check_nest(&op, nest, 3, &error), error);
    assert_ok(poly_check_epilogue(&op, nest, 3, 1, &error), error);
    assert_false(poly_check_epilogue(&op, nest, 3, 2, &error));
    assert_contains(error.message, "level 2 (c in steps of 8): the epilogue would run before");
    nest[1].parallel = true;
    assert_false(poly_check_nest(&op, nest, 3, &error));
    assert_contains(error.message, "threads cannot share the reduction");
}

static void dumps_show_sets_and_bands(void **state) {
    (void)state;
    Op op = op_conv2d(DTYPE_FP32, 32, 9, 11, 16, 3, 3);
    op.residual = true;
    Text text = {0};
    Error error;
    assert_ok(poly_describe_sets(&op, &text, &error), error);
    assert_ok(poly_describe_schedule(&op, &text, &error), error);
    assert_contains(text_string(&text), "0 <= c <= 31");
    assert_contains(text_string(&text), "-> Residual[");
    assert_contains(text_string(&text), "ox           9  yes         yes");
    assert_contains(text_string(&text), "c           32  yes         no");
    text_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_are_refused_exactly_where_a_dependence_crosses),
        cmocka_unit_test(refusals_name_the_dependence),
        cmocka_unit_test(dumps_show_sets_and_bands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
