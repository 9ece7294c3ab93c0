/* Tiled operators as trees, loops and counted footprints. */
#include <isl/map.h>
#include <isl/schedule.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/poly/statements.h"
#include "kernels/poly/tiling.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

static void a_nest_shows_only_the_levels_that_cut(void **state) {
    (void)state;
    Op op = op_matmul(DTYPE_FP32, 13, 17, 19);
    LoopLevel levels[] = {{DIM_K, 8, true}, {DIM_C, 32, false}, {DIM_OX, 4, false}};
    Text text = {0};
    poly_describe_nest(&op, levels, COUNT_OF(levels), &text);
    assert_string_equal(text_string(&text), "parallel for k in 0..19 step 8\n"
                                            "  for ox in 0..13 step 4\n"
                                            "    tile of 4 ox x 8 k x 17 c\n");
    text_free(&text);
}

static void a_printed_tree_respects_the_dependences(void **state) {
    (void)state;
    Op op = op_conv2d(DTYPE_FP32, 7, 9, 9, 19, 3, 3);
    LoopLevel levels[] = {{DIM_K, 8, true}, {DIM_C, 4, false}, {DIM_K, 3, false}};
    Text text = {0};
    Error error;
    Statements statements;
    assert_ok(poly_describe_tree(&op, levels, COUNT_OF(levels), &text, &error), error);
    assert_ok(statements_build(&op, false, &statements, &error), error);
    isl_schedule *tree = isl_schedule_read_from_str(statements.ctx, text_string(&text));
    isl_union_map *times = isl_schedule_get_map(tree);
    isl_union_map *earlier = isl_union_map_lex_lt_union_map(isl_union_map_copy(times), times);
    assert_int_equal(isl_union_map_is_subset(statements.ordered, earlier), isl_bool_true);
    assert_non_null(strstr(text_string(&text), "floor((k)/8)"));
    isl_union_map_free(earlier);
    isl_schedule_free(tree);
    statements_free(&statements);
    text_free(&text);
}

static void footprints_equal_isls_counts_and_are_clipped_at_the_edge(void **state) {
    (void)state;
    Random random = {2};
    for (int i = 0; i < property_cases(80); i++) {
        Op op = random_op(&random, DTYPE_FP32);
        int first[DIM_COUNT], size[DIM_COUNT], clipped[DIM_COUNT];
        for (int dim = 0; dim < DIM_COUNT; dim++) {
            first[dim] = random_between(&random, 0, loop_dim_extent(&op, dim) - 1);
            size[dim] = random_between(&random, 1, 5);
            clipped[dim] = (int)min_int(size[dim], loop_dim_extent(&op, dim) - first[dim]);
        }
        Footprint counted, expected = footprint_of_tile(&op, clipped);
        Error error;
        assert_ok(poly_count_footprint(&op, first, size, &counted, &error), error);
        assert_memory_equal(&counted, &expected, sizeof counted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_nest_shows_only_the_levels_that_cut),
        cmocka_unit_test(a_printed_tree_respects_the_dependences),
        cmocka_unit_test(footprints_equal_isls_counts_and_are_clipped_at_the_edge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
