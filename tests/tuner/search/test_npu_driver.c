/* What the search does differently on an NPU, which can hang or be emulated. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/support/support.h"
#include "tests/tuner/search/mock_tuning.h"

static int set_up(void **state) {
    Mock *mock = *state = xcalloc(1, sizeof *mock);
    mock_init_npu(mock);
    return 0;
}

static void a_hang_ends_the_run_and_is_skipped_by_the_next(void **state) {
    Mock *mock = *state;
    mock->outcomes[0][6] = OUTCOME_HUNG;
    assert_false(mock_tune(mock));
    assert_contains(mock->error.message, "hung the NPU");
    assert_int_equal(mock->last_options.max_runs, 1);
    assert_int_equal(mock_winner(mock, 0), 1);
    assert_tunes(mock);
    assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, OUTCOME_HUNG), 1);
    assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, OUTCOME_OK), 8);
    assert_int_equal(mock_winner(mock, 0), 7);
}

static void die_at_timing(Mock *mock, int moment) {
    pid_t child = fork();
    if (child == 0) {
        mock->kill_after = moment;
        _exit(mock_tune(mock));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
}

static void a_candidate_that_took_the_board_down_is_skipped(void **state) {
    Mock *mock = *state;
    mock->options.trials = 5;
    die_at_timing(mock, 3); /* the default runs alone, and is timed; then (0, 1) runs */
    assert_tunes(mock);
    assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, OUTCOME_HUNG), 1);
    assert_int_equal(mock_winner(mock, 0), 0);
}

static void an_interrupt_blames_no_candidate(void **state) {
    Mock *mock = *state;
    mock->stop_after = 3;
    assert_false(mock_tune(mock));
    mock->stop_after = 0;
    assert_tunes(mock);
    assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, OUTCOME_OK), 9);
}

static void an_emulator_runs_each_candidate_once(void **state) {
    Mock *mock = *state;
    mock->device.source = SOURCE_EMULATED;
    mock->device.deterministic = true;
    die_at_timing(mock, 2);
    assert_tunes(mock);
    assert_int_equal(mock->timings, 8);
    assert_int_equal(mock->last_options.max_runs, 1);
    assert_int_equal(mock_count_trials(mock, PHASE_SEARCH, OUTCOME_OK), 9);
    assert_int_equal(mock_count_trials(mock, PHASE_FINAL, OUTCOME_OK), 0);
    assert_int_equal(mock_winner(mock, 0), 7);
}

static void a_refused_task_is_named_and_the_rest_are_tuned(void **state) {
    Mock *mock = *state;
    Op op = op_matmul(DTYPE_INT8, 4, 5, 6);
    op.const_b = false;
    workload_add(&mock->workload, &op, "attention", 1);
    mock_add_layer(mock, "last", 7, 1);
    assert_tunes(mock);
    assert_string_equal(mock->refusal, "attention: the second operand is not constant");
    assert_int_equal(mock->table.entry_count, 2);

    workload_free(&mock->workload);
    workload_add(&mock->workload, &op, "attention", 1);
    assert_false(mock_tune(mock));
    assert_contains(mock->error.message, "attention");
}

#define MOCK_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, mock_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        MOCK_TEST(a_hang_ends_the_run_and_is_skipped_by_the_next),
        MOCK_TEST(a_candidate_that_took_the_board_down_is_skipped),
        MOCK_TEST(an_interrupt_blames_no_candidate),
        MOCK_TEST(an_emulator_runs_each_candidate_once),
        MOCK_TEST(a_refused_task_is_named_and_the_rest_are_tuned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
