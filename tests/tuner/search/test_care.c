/* Boards that slow down, change their clocks or heat up, on a mock clock. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "results/html/document.h"
#include "results/report.h"
#include "results/steadiness.h"
#include "tests/support/support.h"
#include "tests/tuner/search/mock_tuning.h"
#include "tuner/search/care_state.h"

enum { SEEDS = 10, CHANGE_AFTER = 20, OLD_BEST = 3, NEW_BEST = 12 };

typedef enum { STEADY, SLOWS, DDR_FALLS, DDR_FLAPS, COOLS, NEVER_COOLS } Fate;

typedef struct {
    Mock mock; /* first, so that the device's functions can find the rest */
    Device plain;
    Fate fate;
    double usual_us[MOCK_VALUES][MOCK_VALUES], slow_us[MOCK_VALUES][MOCK_VALUES];
    double slept_s;
    bool stops_asleep;
    Steadiness steadiness;
} Rig;

static bool is_slow(const Rig *rig) {
    if (rig->fate == STEADY || rig->mock.timings < CHANGE_AFTER)
        return false;
    if (rig->fate == DDR_FLAPS)
        return rig->mock.timings / CHANGE_AFTER % 2;
    return rig->fate != COOLS || rig->slept_s < 10;
}

static bool time_on_board(Device *device, const Candidate *candidates, int count,
                          const TimingOptions *options, Timing *timings, Error *error) {
    Rig *rig = (Rig *)device;
    bool slow = is_slow(rig), hot = slow && rig->fate >= COOLS;
    memcpy(rig->mock.time_us, slow ? rig->slow_us : rig->usual_us, sizeof rig->usual_us);
    bool ok = rig->plain.time(device, candidates, count, options, timings, error);
    for (int index = 0; index < count && rig->fate > SLOWS; index++)
        timings[index].conditions = (Conditions){.ddr_mhz = slow && !hot ? 1560 : 2112,
                                                 .npu_mhz = 1000,
                                                 .cpu_limit_mhz = hot ? 1608 : 2256,
                                                 .temperature_c = hot ? 86 : 60,
                                                 .trip_c = 85,
                                                 .throttled = hot};
    return ok;
}

static void sleep_on_board(void *context, double seconds) {
    Rig *rig = context;
    rig->slept_s += seconds;
    rig->mock.now += seconds;
    if (rig->stops_asleep)
        rig->mock.stop_after = 1;
}

/* Kernels slow by 20 to 40%. Both bests are among the first trials, and they change places. */
static void rig_init(Rig *rig, Fate fate, int seed) {
    *rig = (Rig){.fate = fate};
    Mock *mock = &rig->mock;
    mock_init(mock);
    mock_add_layer(mock, "layer", 13, 1);
    rig->plain = mock->device;
    mock->device.time = time_on_board;
    mock->options.sleep = sleep_on_board;
    mock->options.strategy = &grid_strategy;
    mock->options.trials = 45;
    mock->noise = 0.03;
    mock->random.state = (uint64_t)seed;
    for (int a = 0; a < MOCK_VALUES; a++) {
        for (int b = 0; b < MOCK_VALUES; b++) {
            int point = 10 * a + b;
            double usual_us = 105 + 60 * random_unit(&mock->random);
            double slowing = 1.2 + 0.2 * random_unit(&mock->random);
            rig->usual_us[a][b] = point == OLD_BEST ? 90 : point == NEW_BEST ? 96 : usual_us;
            rig->slow_us[a][b] = point == OLD_BEST   ? 126
                                 : point == NEW_BEST ? 115
                                                     : usual_us * slowing;
        }
    }
}

static bool tune(Rig *rig) {
    bool ok = mock_tune(&rig->mock);
    Error error;
    Store *store = store_open_existing(rig->mock.folder, &error);
    assert_ok(store && steadiness_from_store(store, &rig->steadiness, &error), error);
    store_close(store);
    return ok;
}

static void assert_outcome(const Rig *rig, int changes) {
    assert_int_equal(rig->steadiness.changes, changes);
    assert_int_equal(rig->steadiness.mixed_tasks, 0);
    assert_int_equal(mock_winner(&rig->mock, 0), changes ? NEW_BEST : OLD_BEST);
    assert_float_equal(rig->mock.table.entries[0].time_us, changes ? 115 : 90, 4);
}

static void assert_reported(const Rig *rig, const char *words) {
    Error error;
    Text html = {0}, csv = {0};
    Store *store = store_open_existing(rig->mock.folder, &error);
    assert_ok(store && report_format_html(store, NULL, &html, &error) &&
                  report_format_csv(store, &csv, &error),
              error);
    assert_contains(text_string(&html), words);
    static const char *const columns[] = {"superseded", "cpu_limit_mhz", "npu_mhz", "ddr_mhz"};
    for (int index = 0; index < COUNT_OF(columns); index++)
        assert_contains(text_string(&csv), columns[index]);
    store_close(store);
    text_free(&html);
    text_free(&csv);
}

static void a_lasting_change_is_noticed_and_the_true_best_wins(void **state) {
    (void)state;
    for (int seed = 0; seed < 2 * SEEDS; seed++) {
        Rig rig;
        rig_init(&rig, seed % 2 ? DDR_FALLS : SLOWS, seed);
        if (seed % 2 == 0) /* no sweep, so no take is repeated */
            rig.mock.options.time_limit_s = 1000;
        assert_ok(tune(&rig), rig.mock.error);
        assert_outcome(&rig, 1);
        assert_true(rig.steadiness.superseded > 0);
        assert_true(seed % 2 ? rig.slept_s < 7 : rig.slept_s == 0);
        assert_int_equal(rig.mock.summary.measured, 45);

        int timings = rig.mock.timings;
        assert_ok(tune(&rig), rig.mock.error);
        assert_int_equal(rig.mock.timings, timings);
        assert_outcome(&rig, 1);
        if (seed == 1)
            assert_reported(&rig, "the DDR clock went from 2112 to 1560 MHz");
        mock_free(&rig.mock);
    }
}

static void a_change_between_runs_is_noticed(void **state) {
    (void)state;
    Rig rig;
    rig_init(&rig, DDR_FALLS, 0);
    rig.mock.options.trials = 13;
    rig.mock.timings = -1000;
    assert_ok(tune(&rig), rig.mock.error);
    assert_outcome(&rig, 0);
    rig.mock.options.trials = 21;
    rig.mock.timings = CHANGE_AFTER;
    assert_ok(tune(&rig), rig.mock.error);
    assert_outcome(&rig, 1);
    mock_free(&rig.mock);
}

static void a_hot_board_is_waited_for(void **state) {
    (void)state;
    Rig rig;
    rig_init(&rig, COOLS, 0);
    assert_ok(tune(&rig), rig.mock.error);
    assert_outcome(&rig, 0);
    assert_in_range(rig.slept_s, 10, 20);
    assert_float_equal(rig.mock.summary.waited_s, rig.slept_s, 1e-3);
    assert_true(rig.steadiness.superseded > 0 && rig.steadiness.hot == 0);
    mock_free(&rig.mock);
}

static void a_board_that_never_cools_is_tuned_hot(void **state) {
    (void)state;
    for (int limit_s = 0; limit_s <= 30; limit_s += 30) {
        Rig rig;
        rig_init(&rig, NEVER_COOLS, 0);
        rig.mock.options.time_limit_s = limit_s;
        assert_ok(tune(&rig), rig.mock.error);
        assert_outcome(&rig, 1);
        assert_in_range(rig.slept_s, 1, limit_s ? limit_s / 4 : 120);
        assert_true(limit_s == 0 || rig.mock.now < limit_s);
        assert_reported(&rig, "although the device was hot");
        mock_free(&rig.mock);
    }
}

static void an_interrupt_ends_a_wait_and_loses_no_trial(void **state) {
    (void)state;
    Rig rig;
    rig_init(&rig, COOLS, 0);
    rig.stops_asleep = true;
    assert_false(tune(&rig));
    assert_int_equal(rig.mock.error.kind, ERROR_INTERRUPT);
    assert_true(rig.slept_s < 0.1);
    rig.stops_asleep = false;
    rig.mock.stop_after = 0;
    assert_ok(tune(&rig), rig.mock.error);
    assert_outcome(&rig, 0);
    assert_int_equal(rig.mock.table.entries[0].trials, 45);
    mock_free(&rig.mock);
}

static void a_board_that_keeps_changing_is_said_to(void **state) {
    (void)state;
    Rig rig;
    rig_init(&rig, DDR_FLAPS, 0);
    rig.mock.options.time_limit_s = 7; /* too little to wait */
    rig.mock.options.trials = MOCK_POINTS;
    assert_ok(tune(&rig), rig.mock.error);
    assert_reported(&rig, "not all of one state");
    mock_free(&rig.mock);
}

static void noise_raises_no_alarm(void **state) {
    (void)state;
    for (int seed = 0; seed < SEEDS; seed++) {
        Rig rig;
        rig_init(&rig, STEADY, seed);
        rig.mock.noise = 0.03 * sqrt(5); /* 3% in a trial of five runs */
        if (seed % 2)
            rig.mock.options.strategy = &model_strategy;
        assert_ok(tune(&rig), rig.mock.error);
        assert_true(rig.steadiness.changes == 0 && rig.steadiness.superseded == 0);
        assert_true(rig.slept_s == 0);
        mock_free(&rig.mock);
    }
}

static void clocks_that_follow_the_load_get_advice_and_no_alarm(void **state) {
    (void)state;
    Conditions usual = {.governor = "performance", .ddr_mhz = 2112};
    Conditions now = {.governor = "schedutil",
                      .ddr_mhz = 528,
                      .npu_governor = "rknpu_ondemand",
                      .ddr_governor = "dmc_ondemand"};
    char reason[CARE_REASON_SIZE], *advice = care_governor_advice(&now, TARGET_RKNPU);
    assert_false(care_clocks_differ(&usual, &now, TARGET_RKNPU, reason));
    assert_null(care_governor_advice(&usual, TARGET_RKNPU));
    assert_contains(advice, "echo performance | sudo tee /sys/devices/system/cpu/cpu*/cpufreq/"
                            "scaling_governor /sys/class/devfreq/fdab0000.npu/governor "
                            "/sys/class/devfreq/dmc/governor");
    free(advice);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lasting_change_is_noticed_and_the_true_best_wins),
        cmocka_unit_test(a_change_between_runs_is_noticed),
        cmocka_unit_test(a_hot_board_is_waited_for),
        cmocka_unit_test(a_board_that_never_cools_is_tuned_hot),
        cmocka_unit_test(an_interrupt_ends_a_wait_and_loses_no_trial),
        cmocka_unit_test(a_board_that_keeps_changing_is_said_to),
        cmocka_unit_test(noise_raises_no_alarm),
        cmocka_unit_test(clocks_that_follow_the_load_get_advice_and_no_alarm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
