/* Which candidates are barred after a board hangs or vanishes, and which are not. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/support/support.h"
#include "tests/tuner/search/mock_tuning.h"

typedef enum { NO_MISHAP, HANGS, FALLS_SILENT, CLOSES_LINK, TUNER_DIES } Mishap;

typedef struct {
    Mock mock; /* first, so that the device's functions can find the rest */
    bool (*time)(Device *, const Candidate *, int, const TimingOptions *, Timing *, Error *);
    Mishap mishap;
    int victim, victim_runs; /* the point, as digits, whose submission of that number meets it */
    int submitted[100];      /* by point */
} Npu;

static int point_of(const Candidate *candidate) {
    const Program *program = candidate->program;
    const Config *config = program->buffers[program->buffer_count - 1].content->data;
    return 10 * config->values[0] + config->values[1];
}

static bool time_with_mishap(Device *device, const Candidate *candidates, int count,
                             const TimingOptions *options, Timing *timings, Error *error) {
    Npu *npu = (Npu *)device;
    int struck = -1;
    for (int index = 0; index < count; index++) {
        int point = point_of(&candidates[index]);
        if (++npu->submitted[point] == npu->victim_runs && point == npu->victim && npu->mishap)
            struck = index;
    }
    if (struck >= 0 && npu->mishap == TUNER_DIES)
        raise(SIGKILL);
    device->stalled = npu->mishap == FALLS_SILENT;
    if (struck >= 0 && npu->mishap != HANGS)
        return fail_work(error, "the agent is gone");
    npu->time(device, candidates, count, options, timings, error);
    if (struck >= 0)
        timings[struck] = (Timing){.outcome = OUTCOME_HUNG, .detail = "the job never ended"};
    return true;
}

static void boot(Npu *npu, const char *id) {
    snprintf(npu->mock.device.platform.boot, PLATFORM_TEXT_SIZE, "%s", id);
}

/* Point 7 is the fastest. It runs alone, then in its batch, and then in the finals. */
static int set_up(void **state) {
    Npu *npu = *state = xcalloc(1, sizeof *npu);
    Mock *mock = &npu->mock;
    mock_init_npu(mock);
    npu->time = mock->device.time;
    mock->device.time = time_with_mishap;
    boot(npu, "first");
    return 0;
}

static void meet(Npu *npu, Mishap mishap, int victim, int runs) {
    npu->mishap = mishap;
    npu->victim = victim;
    npu->victim_runs = runs;
    if (mishap != TUNER_DIES) {
        assert_false(mock_tune(&npu->mock));
        assert_int_not_equal(mock_winner(&npu->mock, 0), victim);
    } else {
        pid_t child = fork();
        if (child == 0)
            _exit(mock_tune(&npu->mock));
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status));
    }
    npu->mishap = NO_MISHAP;
}

static int resume(Npu *npu) {
    memset(npu->submitted, 0, sizeof npu->submitted);
    assert_ok(mock_tune(&npu->mock), npu->mock.error);
    return mock_winner(&npu->mock, 0);
}

static void check_mishap(Mishap mishap, int runs, const char *next_boot) {
    void *state;
    set_up(&state);
    Npu *npu = state;
    meet(npu, mishap, 7, runs);
    boot(npu, next_boot);
    if (mishap == HANGS || mishap == FALLS_SILENT || strcmp(next_boot, "first") != 0) {
        assert_int_not_equal(resume(npu), 7);
        assert_int_equal(npu->submitted[7], 0);
        boot(npu, "first");
        assert_int_not_equal(resume(npu), 7);
        npu->mock.options.retry_hung = true;
    }
    assert_int_equal(resume(npu), 7);
    npu->mock.options.retry_hung = false;
    assert_int_equal(resume(npu), 7);
    assert_int_equal(npu->mock.summary.measured, 0);
    mock_tear_down(&state);
}

static void only_a_board_known_to_have_survived_clears_a_candidate(void **state) {
    (void)state;
    static const char *const boots[] = {"first", "second", ""};
    for (Mishap mishap = HANGS; mishap <= TUNER_DIES; mishap++)
        for (int runs = 1; runs <= 3; runs++)
            for (int index = 0; index < COUNT_OF(boots); index++)
                check_mishap(mishap, runs, boots[index]);
}

static void a_named_culprit_takes_no_other_finalist_along(void **state) {
    Npu *npu = *state;
    meet(npu, HANGS, 7, 3);
    assert_int_equal(mock_count_trials(&npu->mock, PHASE_SEARCH, OUTCOME_HUNG), 1);
    assert_int_equal(mock_count_trials(&npu->mock, PHASE_FINAL, OUTCOME_OK), 0);
}

static void a_default_that_hung_is_never_in_the_table(void **state) {
    Npu *npu = *state;
    meet(npu, HANGS, 0, 1);
    npu->mock.options.trials = 1;
    assert_false(mock_tune(&npu->mock));
    assert_int_not_equal(mock_winner(&npu->mock, 0), 0);
    assert_int_equal(npu->mock.table.entries[0].source, SOURCE_PREDICTED);
    npu->mock.options.trials = 9;
    assert_int_equal(resume(npu), 7);
    assert_int_equal(npu->submitted[0], 0);
}

#define NPU_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, mock_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_board_known_to_have_survived_clears_a_candidate),
        NPU_TEST(a_named_culprit_takes_no_other_finalist_along),
        NPU_TEST(a_default_that_hung_is_never_in_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
