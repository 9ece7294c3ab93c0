#include <sched.h>

#include "hw/runtime/pool.h"
#include "tests/support/support.h"

enum { MAX_THREADS = 4 };

static void read_affinity(void *sets, int part, int thread) {
    (void)part;
    sched_getaffinity(0, sizeof(cpu_set_t), (cpu_set_t *)sets + thread);
}

static void each_thread_is_pinned_to_a_processor_of_its_own(void **state) {
    (void)state;
    CoreSet cores;
    cpu_set_t before, after, sets[MAX_THREADS];
    Error error;
    system_cores(&cores, false);
    int threads = cores.count < MAX_THREADS ? cores.count : MAX_THREADS;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    Pool *pool = pool_create(threads, &cores, &error);
    assert_ok(pool, error);
    pool_run_on_each(pool, read_affinity, sets);
    pool_destroy(pool);
    for (int thread = 0; thread < threads; thread++) {
        assert_int_equal(CPU_COUNT(&sets[thread]), 1);
        for (int other = 0; other < thread; other++)
            assert_false(CPU_EQUAL(&sets[thread], &sets[other]));
    }
    assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
    assert_true(CPU_EQUAL(&before, &after));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_thread_is_pinned_to_a_processor_of_its_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
