/* How generic kernels divide their work, on random extents and thread counts. */
#include "base/memory.h"
#include "base/random.h"
#include "kernels/cpu/prelude/walk.h"
#include "tests/support/support.h"

/* Counts a visit to each unit of the tile, along the axes from LEVEL on. Returns how many. */
static long visit(const Walk *whole, const Walk *walk, int level, size_t index, int *visits) {
    if (level == AXIS_COUNT) {
        visits[index]++;
        return 1;
    }
    const Axis *axis = &walk->axes[level];
    assert_in_range(axis->end - axis->first, 1, axis->most);
    long count = 0;
    for (unsigned unit = axis->first; unit < axis->end; unit++)
        count += visit(whole, walk, level + 1, index * whole->axes[level].high + unit, visits);
    return count;
}

/* Asserts that the parts cover each unit once, and returns the busiest thread's share of them. */
static double walk_all(const Walk *whole, int fastest, unsigned threads) {
    size_t units = 1;
    for (int level = 0; level < AXIS_COUNT; level++)
        units *= whole->axes[level].high;
    int *visits = xcalloc(units, sizeof *visits);
    unsigned parts = threads > 1 ? threads * RUNS_IN_BOX : 1;
    long most = 0, count = 0;
    for (unsigned part = 0; part < parts; part++) {
        Walk walk = *whole;
        count = part % RUNS_IN_BOX ? count : 0;
        for (walk_start(&walk, fastest, part, parts); walk.left; walk_on(&walk))
            count += visit(whole, &walk, 0, 0, visits);
        most = count > most ? count : most;
    }
    for (size_t i = 0; i < units; i++)
        assert_int_equal(visits[i], 1);
    free(visits);
    return (double)most / (double)units;
}

static void parts_cover_the_output_once(void **state) {
    (void)state;
    Random random = {1};
    for (int i = 0; i < property_cases(500); i++) {
        Walk walk = {0};
        for (int level = 0; level < AXIS_COUNT; level++) {
            int unit = random_between(&random, 1, 6), most = random_between(&random, 1, 5);
            walk_set(&walk.axes[level], random_between(&random, 1, 6 * unit), unit, most);
        }
        walk_all(&walk, i % 2 ? AXIS_PANEL : AXIS_BLOCK, random_between(&random, 1, 18));
    }
}

/* One tile would hold the whole of this product, whose 16 panels must then be shared. */
static void threads_share_a_short_matmul_evenly(void **state) {
    (void)state;
    for (unsigned rows = 1; rows <= 100; rows++)
        for (unsigned threads = 2; threads <= 8; threads *= 2) {
            Walk walk = {0};
            for (int level = 0; level < AXIS_COUNT; level++)
                walk_set(&walk.axes[level], 1, 1, 1);
            walk_set(&walk.axes[AXIS_PANEL], 1024, 64, 16);
            walk_set(&walk.axes[AXIS_BLOCK], rows, 1, 100);
            assert_true(walk_all(&walk, AXIS_PANEL, threads) * threads < 1.2);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(parts_cover_the_output_once),
                                       cmocka_unit_test(threads_share_a_short_matmul_evenly)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
