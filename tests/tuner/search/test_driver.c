#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/support/support.h"
#include "tests/tuner/search/mock_tuning.h"

static int set_up(void **state) {
    Mock *mock = *state = xcalloc(1, sizeof *mock);
    mock_init(mock);
    mock_add_layer(mock, "layer", 13, 1);
    return 0;
}

static void equal_layers_share_a_task_and_most_trials(void **state) {
    Mock *mock = *state;
    for (int layer = 0; layer < 12; layer++)
        mock_add_layer(mock, "twin", 5, 1);
    assert_tunes(mock);
    assert_int_equal(mock->table.entry_count, 2);
    assert_int_equal(mock->table.entries[1].count, 12);
    assert_true(mock->table.entries[1].trials > 4 * mock->table.entries[0].trials);
    assert_true(mock->last_options.network_bytes >= sizeof(float) * 13 * 17 * 19);
    assert_tunes(mock);
    assert_int_equal(mock->summary.measured + mock->summary.retimed, 0);
}

static void a_time_limit_ends_on_time_with_a_full_table(void **state) {
    Mock *mock = *state;
    for (int m = 1; m < 10; m++)
        mock_add_layer(mock, "other", m, m);
    mock->options.time_limit_s = 10;
    assert_tunes(mock);
    assert_true(mock->now > 7 && mock->now <= 10);
    assert_true(mock->summary.out_of_time && mock->summary.retimed > 0);
    assert_int_equal(mock->table.entry_count, 10);
    for (int index = 0; index < 10; index++)
        assert_int_equal(mock->table.entries[index].source, SOURCE_MEASURED);
}

static void what_there_was_no_time_to_measure_is_predicted(void **state) {
    Mock *mock = *state;
    mock->options.time_limit_s = 0.001;
    assert_tunes(mock);
    assert_int_equal(mock->timings, 0);
    assert_int_equal(mock->table.entries[0].source, SOURCE_PREDICTED);
    assert_int_equal(mock_winner(mock, 0), 67);
}

static void a_short_run_tries_picks_largest_first_and_keeps_the_rest(void **state) {
    Mock *mock = *state;
    mock_add_layer(mock, "common", 5, 9);
    mock->time_us[6][7] = 60;
    mock->options.time_limit_s = 100;
    mock->stop_after = 3;
    assert_false(mock_tune(mock));
    const TableEntry *entries = mock->table.entries;
    assert_int_equal(entries[1].source, SOURCE_MEASURED);
    assert_float_equal(entries[1].default_us, 100, 1e-9);
    assert_int_equal(mock_winner(mock, 1), 67);
    assert_int_equal(entries[0].source, SOURCE_PREDICTED);
    assert_int_equal(mock_winner(mock, 0), 67);

    mock->time_us[6][7] = 300;
    mock->stop_after = 0;
    mock->options.trials = 2;
    assert_tunes(mock);
    assert_int_equal(mock->table.entries[0].source, SOURCE_MEASURED);
    assert_int_equal(mock_winner(mock, 0), 0);
}

static void four_bad_candidates_are_recorded_and_a_fifth_wins(void **state) {
    static const Outcome faults[] = {OUTCOME_CRASHED, OUTCOME_TIMED_OUT, OUTCOME_EXITED,
                                     OUTCOME_ILLEGAL_INSTRUCTION};
    Mock *mock = *state;
    memcpy(mock->outcomes[0], faults, sizeof faults);
    mock->options.strategy = &grid_strategy;
    mock->options.trials = 5;
    assert_tunes(mock);
    assert_int_equal(mock->summary.failed, 4);
    for (int index = 0; index < COUNT_OF(faults); index++)
        assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, faults[index]), 1);
    assert_int_equal(mock_winner(mock, 0), 4);
}

static void a_run_in_which_everything_fails_stops_early(void **state) {
    Mock *mock = *state;
    for (int a = 0; a < MOCK_VALUES; a++)
        for (int b = 0; b < MOCK_VALUES; b++)
            mock->outcomes[a][b] = OUTCOME_WRONG_RESULT;
    assert_false(mock_tune(mock));
    assert_contains(mock->error.message, "failed");
    assert_true(mock->timings < 20);
}

static void a_killed_run_resumes_and_repeats_nothing(void **state) {
    Mock *mock = *state;
    mock->options.trials = 30;
    mock->time_us[0][0] = 150;
    for (int moment = 1; moment <= 11; moment += 2) {
        pid_t child = fork();
        if (child == 0) {
            mock->kill_after = moment;
            _exit(mock_tune(mock));
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
    int finished = mock_count_trials(mock, PHASE_SEARCH, OUTCOME_OK);
    assert_in_range(finished, 10, 29);
    assert_tunes(mock);
    assert_int_equal(mock->summary.measured, 30 - finished);
    assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, OUTCOME_OK), 30);
    int timings = mock->timings;
    assert_tunes(mock);
    assert_int_equal(mock->timings, timings);
}

static void an_interrupt_leaves_the_best_so_far(void **state) {
    Mock *mock = *state;
    mock->time_us[6][7] = 60;
    mock->time_us[7][6] = 60;
    mock->stop_after = 8;
    assert_false(mock_tune(mock));
    assert_int_equal(mock->error.kind, ERROR_INTERRUPT);
    assert_int_equal(mock->table.entries[0].trials, 5);
    assert_float_equal(mock->table.entries[0].time_us, 60, 1e-9);
}

static void the_default_wins_when_only_it_is_fast(void **state) {
    Mock *mock = *state;
    mock->time_us[0][0] = 50;
    mock->options.trials = 9;
    assert_tunes(mock);
    assert_int_equal(mock_winner(mock, 0), 0);
}

static void a_near_tie_never_goes_to_the_slow_one(void **state) {
    (void)state;
    for (int seed = 0; seed < 50; seed++) {
        Mock mock;
        mock_init(&mock);
        mock_add_layer(&mock, "layer", 13, 1);
        mock.time_us[0][0] = 110;
        mock.time_us[0][1] = 101;
        mock.noise = 0.03;
        mock.random.state = (uint64_t)seed;
        mock.options.strategy = &grid_strategy;
        mock.options.trials = 3;
        assert_tunes(&mock);
        assert_int_not_equal(mock_winner(&mock, 0), 0);
        assert_int_equal(mock.summary.retimed, 3);
        mock_free(&mock);
    }
}

static void the_best_wins_on_a_device_that_slows_down(void **state) {
    Mock *mock = *state;
    mock->time_us[5][0] = 90;
    mock->slow_after = 20;
    mock->options.strategy = &grid_strategy;
    mock->options.trials = 50;
    assert_tunes(mock);
    assert_int_equal(mock_winner(mock, 0), 50);
}

/* The interrupt leaves no finals, so the table has only levelled times to go by. */
static void a_table_without_finals_takes_the_drift_out(void **state) {
    Mock *mock = *state;
    mock->time_us[1][0] = 90;
    mock->slow_after = 12;
    mock->stop_after = 40;
    mock->options.strategy = &grid_strategy;
    assert_false(mock_tune(mock));
    assert_int_equal(mock_winner(mock, 0), 10);
    assert_float_equal(mock->table.entries[0].time_us, 90, 1);
    assert_float_equal(mock->table.entries[0].default_us, 100, 1e-9);
}

/* Every point takes 100 us, with a deviation of 4.5% in one trial. */
static void levelled_times_do_not_sink_over_a_noisy_sweep(void **state) {
    (void)state;
    enum { SEEDS = 8 };
    double sum_us = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        Mock mock;
        mock_init(&mock);
        mock_add_layer(&mock, "layer", 13, 1);
        mock.noise = 0.1;
        mock.random.state = (uint64_t)seed;
        mock.stop_after = 144;
        mock.options.strategy = &grid_strategy;
        mock.options.trials = MOCK_POINTS;
        assert_false(mock_tune(&mock));
        sum_us += mock.table.entries[0].time_us;
        mock_free(&mock);
    }
    assert_in_range((int)(sum_us / SEEDS), 82, 100);
}

static void a_later_run_starts_from_what_was_learnt(void **state) {
    (void)state;
    double best_us[4];
    for (int run = 0; run < COUNT_OF(best_us); run++) {
        Mock mock;
        mock_init(&mock);
        mock_add_layer(&mock, "layer", 13, 1);
        for (int a = 0; a < MOCK_VALUES; a++)
            for (int b = 0; b < MOCK_VALUES; b++)
                mock.time_us[a][b] = 120 - a + 8 * abs(b - 2);
        mock.options.strategy = &bayes_strategy;
        mock.options.feedback_path = scratch_path("learnt/feedback.json");
        mock.options.trials = run == 1 || run == 2 ? 30 : 4;
        assert_tunes(&mock);
        best_us[run] = mock.table.entries[0].time_us;
        mock_free(&mock);
    }
    assert_true(best_us[3] < best_us[0]);
}

static void a_sweep_waits_for_quiet_but_not_for_long(void **state) {
    Mock *mock = *state;
    mock->options.strategy = &grid_strategy;
    mock->options.trials = MOCK_POINTS;
    mock->slow_after = 20;
    assert_tunes(mock);
    int undisturbed = 2 * (MOCK_POINTS + 16) + mock->summary.retimed; /* twice, with anchors */
    int retaken = 25; /* the trials from before the change, with their anchors */
    assert_in_range(mock->timings, undisturbed + 10, 1.45 * (undisturbed + retaken));
}

static void a_task_near_its_bound_stops(void **state) {
    Mock *mock = *state;
    mock->time_us[0][0] = 10.1;
    mock->options.trials = 40;
    assert_tunes(mock);
    assert_int_equal(mock->summary.measured, 5);
}

/* The model is wrong about b, whose truth has its minimum at 2. */
static void measurements_overrule_the_model(void **state) {
    Mock *mock = *state;
    for (int a = 0; a < MOCK_VALUES; a++)
        for (int b = 0; b < MOCK_VALUES; b++)
            mock->time_us[a][b] = 120 - a + 8 * abs(b - 2);
    mock->options.trials = 21;
    assert_tunes(mock);
    assert_int_equal(mock_winner(mock, 0), 72);
}

static void bayes_finds_the_best_and_stops_by_itself(void **state) {
    Mock *mock = *state;
    for (int a = 0; a < MOCK_VALUES; a++)
        for (int b = 0; b < MOCK_VALUES; b++)
            mock->time_us[a][b] = 120 - a + 8 * abs(b - 2);
    mock->options.strategy = &bayes_strategy;
    mock->options.trials = MOCK_POINTS;
    assert_tunes(mock);
    assert_int_equal(mock_winner(mock, 0), 72);
    assert_in_range(mock->summary.measured, 5, 25);
}

/* With distinct times, the winner of a short run shows which points were tried. */
static int winner_after(const Strategy *strategy, uint64_t seed, int trials) {
    Mock mock;
    mock_init(&mock);
    mock_add_layer(&mock, "layer", 13, 1);
    for (int a = 0; a < MOCK_VALUES; a++)
        for (int b = 0; b < MOCK_VALUES; b++)
            mock.time_us[a][b] = 200 - 10 * a - b;
    mock.options.strategy = strategy;
    mock.options.seed = seed;
    mock.options.trials = trials;
    assert_tunes(&mock);
    assert_int_equal(mock.summary.measured, trials < MOCK_POINTS ? trials : MOCK_POINTS);
    int winner = mock_winner(&mock, 0);
    mock_free(&mock);
    return winner;
}

static void strategies_follow_the_seed_and_cover_the_space(void **state) {
    (void)state;
    for (int index = 0; strategy_names[index]; index++) {
        if (!strategies[index]->likely_gain)
            assert_int_equal(winner_after(strategies[index], 0, 100), 76);
        assert_int_equal(winner_after(strategies[index], 7, 3),
                         winner_after(strategies[index], 7, 3));
    }
    assert_int_not_equal(winner_after(&random_strategy, 1, 2),
                         winner_after(&random_strategy, 2, 2));
}

static void no_device_gives_the_models_pick(void **state) {
    Mock *mock = *state;
    mock->options.device = NULL;
    assert_tunes(mock);
    const TableEntry *entry = &mock->table.entries[0];
    assert_int_equal(entry->source, SOURCE_PREDICTED);
    assert_float_equal(entry->time_us, 107, 1e-9);
    assert_float_equal(entry->default_us, 120, 1e-9);
    assert_int_equal(mock->summary.measured, 0);
    assert_int_equal(funnel_rated(&mock->summary.funnel), MOCK_POINTS);
}

/* A real matmul of plain tensors. With b = 1 it is quick, and skips the last column. With
 * b = 2 it does not compile. */
static bool emit_matmul(const Space *space, const Config *config, const OpConstants *constants,
                        const Bindings *bindings, Build *build, Error *error) {
    static const char slow[] = "for (volatile int wait = 0; wait < 20000; wait++) {}";
    int b = config->values[1];
    const char *start = b == 2 ? "\n#error boom\n" : slow;
    return mock_emit_matmul(space, constants, bindings, b == 1 ? "" : start, b == 1 ? 18 : 19,
                            build, error);
}

static void a_wrong_kernel_and_a_broken_one_cost_only_their_trials(void **state) {
    Mock *mock = *state;
    Device *device = device_open("cpu", &mock->error);
    assert_ok(device, mock->error);
    mock->generator.emit = emit_matmul;
    mock->options.device = device;
    mock->options.hardware = &device->hardware;
    mock->options.strategy = &grid_strategy;
    mock->options.trials = 5;
    assert_tunes(mock);
    device->close(device);
    assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, OUTCOME_BUILD_FAILED), 1);
    assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, OUTCOME_OK), 3);
    assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, OUTCOME_WRONG_RESULT), 1);
    assert_int_not_equal(mock_winner(mock, 0), 1);
}

static void a_broken_compiler_stops_the_run_and_spoils_no_trial(void **state) {
    Mock *mock = *state;
    Generator working = mock->generator;
    mock->generator.emit = emit_matmul;
    char *saved = xstrdup(getenv("CC") ? getenv("CC") : "");
    setenv("CC", "false", 1);
    bool ok = mock_tune(mock);
    *saved ? setenv("CC", saved, 1) : unsetenv("CC");
    free(saved);
    assert_false(ok);
    assert_contains(mock->error.message, "false ");
    assert_int_equal(mock->table.entries[0].trials, 0);

    mock->generator = working;
    mock->options.trials = 1;
    assert_tunes(mock);
    assert_int_equal(mock->table.entries[0].source, SOURCE_MEASURED);
}

#define MOCK_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, mock_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        MOCK_TEST(equal_layers_share_a_task_and_most_trials),
        MOCK_TEST(a_time_limit_ends_on_time_with_a_full_table),
        MOCK_TEST(what_there_was_no_time_to_measure_is_predicted),
        MOCK_TEST(a_short_run_tries_picks_largest_first_and_keeps_the_rest),
        MOCK_TEST(four_bad_candidates_are_recorded_and_a_fifth_wins),
        MOCK_TEST(a_run_in_which_everything_fails_stops_early),
        MOCK_TEST(a_killed_run_resumes_and_repeats_nothing),
        MOCK_TEST(an_interrupt_leaves_the_best_so_far),
        MOCK_TEST(the_default_wins_when_only_it_is_fast),
        cmocka_unit_test(a_near_tie_never_goes_to_the_slow_one),
        MOCK_TEST(the_best_wins_on_a_device_that_slows_down),
        MOCK_TEST(a_sweep_waits_for_quiet_but_not_for_long),
        MOCK_TEST(a_table_without_finals_takes_the_drift_out),
        cmocka_unit_test(levelled_times_do_not_sink_over_a_noisy_sweep),
        cmocka_unit_test(a_later_run_starts_from_what_was_learnt),
        MOCK_TEST(a_task_near_its_bound_stops),
        MOCK_TEST(measurements_overrule_the_model),
        MOCK_TEST(bayes_finds_the_best_and_stops_by_itself),
        cmocka_unit_test(strategies_follow_the_seed_and_cover_the_space),
        MOCK_TEST(no_device_gives_the_models_pick),
        MOCK_TEST(a_wrong_kernel_and_a_broken_one_cost_only_their_trials),
        MOCK_TEST(a_broken_compiler_stops_the_run_and_spoils_no_trial),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
