/* An RK3588's clusters, clocks and temperatures, from mocked system files. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "hw/conditions.h"
#include "hw/runtime/pool.h"
#include "tests/support/support.h"

#define CPU "devices/system/cpu/cpu%d/"
#define ZONE "class/thermal/thermal_zone%d/"
#define COOLER "class/thermal/cooling_device%d/"

/* Writes a file below /sys, and frees PATH. */
static void put(char *path, const char *text) {
    Error error;
    char *full = xprintf("%s/sys/%s", system_root(), path), *slash = strrchr(full, '/');
    *slash = '\0';
    assert_ok(file_make_folder(full, &error), error);
    *slash = '/';
    assert_ok(file_write(full, text, strlen(text), &error), error);
    free(full);
    free(path);
}

static int make_board(void **state) {
    (void)state;
    static const char *const tops[] = {"1800000\n", "1800000\n", "2256000\n", "2352000\n"};
    static const char *const capacities[] = {"405\n", "405\n", "982\n", "1024\n"};
    setenv("NPUTUNE_SYSROOT", scratch_path("board"), 1);
    for (int cpu = 0; cpu < 8; cpu++) {
        put(xprintf(CPU "cpu_capacity", cpu), capacities[cpu / 2]);
        put(xprintf(CPU "online", cpu), "1\n");
        put(xprintf(CPU "cpufreq/scaling_max_freq", cpu), tops[cpu / 2]);
        put(xprintf(CPU "cpufreq/scaling_cur_freq", cpu), tops[cpu / 2]);
        put(xprintf(CPU "cpufreq/scaling_setspeed", cpu), "<unsupported>\n");
    }
    return 0;
}

static int leave_board(void **state) {
    (void)state;
    return unsetenv("NPUTUNE_SYSROOT");
}

/* Sets of processors are bit masks. */
static int chosen(int allowed, bool little) {
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int cpu = 0; cpu < 8; cpu++)
        if (allowed >> cpu & 1)
            CPU_SET(cpu, &set);
    CoreSet cores;
    system_cores_among(&set, &cores, little);
    int mask = 0;
    for (int index = 0; index < cores.count; index++)
        mask |= 1 << cores.ids[index];
    return mask;
}

static void clusters_leave_out_offline_and_forbidden_cores(void **state) {
    (void)state;
    assert_int_equal(chosen(0xff, false), 0xf0);
    assert_int_equal(chosen(0xff, true), 0x0f);
    assert_int_equal(chosen(0x5c, false), 0x50);
    assert_int_equal(chosen(0x5c, true), 0x0c);
    assert_int_equal(chosen(0x03, false), 0x03);
    put(xprintf(CPU "online", 6), "0\n");
    assert_int_equal(chosen(0xff, false), 0xb0);
}

static void throttling_in_the_middle_of_a_timing_is_kept(void **state) {
    (void)state;
    static const char *const zones[] = {"soc-thermal\n", "bigcore0-thermal\n", "npu-thermal\n"};
    for (int zone = 0; zone < COUNT_OF(zones); zone++) {
        put(xprintf(ZONE "type", zone), zones[zone]);
        put(xprintf(ZONE "temp", zone), "60000\n");
        put(xprintf(ZONE "trip_point_0_type", zone), "active\n");
        put(xprintf(ZONE "trip_point_0_temp", zone), "55000\n");
    }
    put(xprintf(ZONE "trip_point_1_type", 1), "passive\n");
    put(xprintf(ZONE "trip_point_1_temp", 1), "85000\n");
    put(xprintf(COOLER "type", 0), "pwm-fan\n");
    put(xprintf(COOLER "cur_state", 0), "3\n");
    put(xprintf(COOLER "type", 1), "cpufreq-cpu6\n");
    put(xstrdup("class/devfreq/dmc/cur_freq"), "2112000000\n");
    put(xstrdup("class/devfreq/dmc/governor"), "dmc_ondemand\n");
    put(xstrdup("class/devfreq/fdab0000.npu/cur_freq"), "1000000000\n");
    CoreSet cores;
    system_cores(&cores, false);
    Watch watch = {0};
    for (int reading = 0; reading < 3; reading++) {
        bool hot = reading == 1;
        put(xprintf(ZONE "temp", 1), hot ? "86500\n" : "70000\n");
        put(xprintf(COOLER "cur_state", 1), hot ? "2\n" : "0\n");
        put(xprintf(CPU "cpufreq/scaling_max_freq", 7), hot ? "1608000\n" : "2352000\n");
        Conditions now = conditions_read(&cores, 4);
        assert_true(now.throttled == hot && now.cpu_limit_mhz == (hot ? 1608 : 2256));
        watch_add(&watch, now);
    }
    const Conditions *worst = &watch.worst;
    assert_true(worst->throttled && worst->cpu_limit_mhz == 1608 && worst->cpu_mhz == 2256);
    assert_true(worst->temperature_c == 86.5 && worst->trip_c == 85);
    assert_true(worst->ddr_mhz == 2112 && worst->npu_mhz == 1000 && worst->npu_temperature_c == 60);
    assert_string_equal(worst->ddr_governor, "dmc_ondemand");
}

static void note_affinity(void *context, int part, int thread) {
    (void)part;
    sched_getaffinity(0, sizeof(cpu_set_t), (cpu_set_t *)context + thread);
}

static void each_thread_is_pinned_to_a_core_of_its_own(void **state) {
    (void)state;
    CoreSet cores;
    system_cores(&cores, false);
    int threads = cores.count > 1 ? 2 : 1;
    Error error;
    Pool *pool = pool_create(threads, &cores, &error);
    assert_ok(pool, error);
    cpu_set_t sets[2] = {0};
    pool_run_on_each(pool, note_affinity, sets);
    pool_destroy(pool);
    for (int thread = 0; thread < threads; thread++)
        assert_int_equal(CPU_COUNT(&sets[thread]), 1);
    assert_false(CPU_EQUAL(&sets[0], &sets[1]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(clusters_leave_out_offline_and_forbidden_cores, make_board,
                                        leave_board),
        cmocka_unit_test_setup_teardown(throttling_in_the_middle_of_a_timing_is_kept, make_board,
                                        leave_board),
        cmocka_unit_test(each_thread_is_pinned_to_a_core_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
