/* Several mock boards, which differ in speed, get lost and hang. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/support/support.h"
#include "tests/tuner/search/mock_tuning.h"

enum { BOARDS = 4, PATIENCE_MS = 60000 };

typedef struct Farm Farm;

typedef struct {
    Device device;
    Farm *farm;
    double slowness;
    int calls;
    int dies_at;  /* a call, counted from 1; or 0 */
    int refusals; /* of attempts to open it again */
} FarmBoard;

struct Farm {
    Mock mock; /* first, so that the context is both */
    pthread_mutex_t lock;
    FarmBoard members[BOARDS];
    Board boards[BOARDS];
    int timing, most_timing, built, built_while_timing;
    int meeting;      /* calls for several candidates wait until so many were under way at once */
    bool await_build; /* the next such call waits for a kernel to be built */
    bool waited_in_vain;
    int hangs_at; /* the first board to get so many calls hangs; or 0 */
    const FarmBoard *hung;
    int reopened, closed;
    double opened_at[16], slept_s, interrupt_after_s;
    bool comes_back_unlike;
    int away_calls; /* so many calls of board 1 pass while board 0 is lost */
    int back_at;    /* board 1's call at which that is over, or 0 */
    bool (*emit)(const Space *, const Config *, const OpConstants *, const Bindings *, Build *,
                 Error *);
};

static const char *const names[BOARDS] = {"0", "1", "2", "3"};
static Farm *current;

static void pause_unlocked(Farm *farm) {
    pthread_mutex_unlock(&farm->lock);
    usleep(1000);
    pthread_mutex_lock(&farm->lock);
}

/* Whatever makes ARRIVED true must last until the waiter looks, however late that is. */
static void await(Farm *farm, bool (*arrived)(const Farm *)) {
    for (int waited = 0; !arrived(farm) && !farm->waited_in_vain; waited++) {
        farm->waited_in_vain = waited == PATIENCE_MS;
        pause_unlocked(farm);
    }
}

static bool timing_may_end(const Farm *farm) {
    return farm->most_timing >= farm->meeting && (!farm->await_build || farm->built_while_timing);
}

static bool absence_is_over(const Farm *farm) {
    return farm->members[1].calls >= farm->back_at;
}

static bool has_reopened(const Farm *farm) {
    return farm->reopened > 0;
}

static bool build_may_end(const Farm *farm) {
    return farm->timing > 0 || farm->built_while_timing > 0;
}

static bool time_on_board(Device *device, const Candidate *candidates, int count,
                          const TimingOptions *options, Timing *timings, Error *error) {
    FarmBoard *board = (FarmBoard *)device;
    Farm *farm = board->farm;
    pthread_mutex_lock(&farm->lock);
    int call = ++board->calls;
    farm->timing++;
    if (count > 1 && farm->timing > farm->most_timing)
        farm->most_timing = farm->timing;
    pause_unlocked(farm);
    if (count > 1)
        await(farm, timing_may_end);
    if (farm->away_calls && call == board->dies_at)
        farm->back_at = farm->members[1].calls + farm->away_calls;
    if (board == &farm->members[1] && call == farm->back_at)
        await(farm, has_reopened);
    farm->mock.device.time(&farm->mock.device, candidates, count, options, timings, error);
    farm->timing--;
    if (call == farm->hangs_at && !farm->hung) {
        farm->hung = board;
        timings[0].outcome = OUTCOME_HUNG;
    }
    pthread_mutex_unlock(&farm->lock);
    for (int index = 0; index < count; index++)
        timings[index].min_us = timings[index].time_us *= board->slowness;
    return call != board->dies_at || fail_work(error, "the cable fell out");
}

static bool emit_and_count(const Space *space, const Config *config, const OpConstants *constants,
                           const Bindings *bindings, Build *build, Error *error) {
    pthread_mutex_lock(&current->lock);
    /* The default and the first batch come before any call that could wait for a build. */
    if (current->await_build && ++current->built == 6)
        await(current, build_may_end);
    current->built_while_timing += current->timing > 0;
    pthread_mutex_unlock(&current->lock);
    return current->emit(space, config, constants, bindings, build, error);
}

static void close_board(Device *device) {
    Farm *farm = ((FarmBoard *)device)->farm;
    pthread_mutex_lock(&farm->lock);
    farm->closed++;
    pthread_mutex_unlock(&farm->lock);
    free(device);
}

static Device *reopen(const TuneOptions *options, const char *name, Error *error) {
    Farm *farm = options->context;
    FarmBoard *old = &farm->members[name[0] - '0'];
    pthread_mutex_lock(&farm->lock);
    await(farm, absence_is_over);
    farm->opened_at[farm->reopened++ % 16] = farm->slept_s;
    pthread_mutex_unlock(&farm->lock);
    if (old->refusals-- > 0) {
        error_set(error, ERROR_FAILURE, "no route to it");
        return NULL;
    }
    FarmBoard *board = xcalloc(1, sizeof *board);
    *board = (FarmBoard){old->device, farm, old->slowness};
    if (farm->comes_back_unlike)
        snprintf(board->device.hardware.identity, sizeof board->device.hardware.identity, "other");
    return &board->device;
}

static double read_clock(void *context) {
    Farm *farm = context;
    pthread_mutex_lock(&farm->lock);
    double now = farm->mock.now + farm->slept_s;
    pthread_mutex_unlock(&farm->lock);
    return now;
}

static void pass_time(void *context, double seconds) {
    Farm *farm = context;
    pthread_mutex_lock(&farm->lock);
    farm->slept_s += seconds;
    pthread_mutex_unlock(&farm->lock);
}

static bool interrupted(void *context) {
    Farm *farm = context;
    pthread_mutex_lock(&farm->lock);
    bool stop = farm->interrupt_after_s > 0 && farm->slept_s >= farm->interrupt_after_s;
    pthread_mutex_unlock(&farm->lock);
    return stop;
}

static int set_up(void **state) {
    Farm *farm = *state = current = xcalloc(1, sizeof *farm);
    Mock *mock = &farm->mock;
    mock_init(mock);
    pthread_mutex_init(&farm->lock, NULL);
    farm->emit = mock->generator.emit;
    mock->generator.emit = emit_and_count;
    mock->options.clock = read_clock;
    mock->options.sleep = pass_time;
    mock->options.interrupted = interrupted;
    mock->options.reopen = reopen;
    mock->options.strategy = &grid_strategy;
    mock->options.trials = MOCK_POINTS;
    mock->time_us[5][3] = 95;
    for (int index = 0; index < BOARDS; index++)
        farm->members[index] = (FarmBoard){.farm = farm, .slowness = 1};
    mock_add_layer(mock, "layer", 13, 1);
    return 0;
}

/* On COUNT boards like the mock's own device. */
static bool tune_on(Farm *farm, int count) {
    for (int index = 0; index < count; index++) {
        Device *device = &farm->members[index].device;
        *device = farm->mock.device;
        device->time = time_on_board;
        device->close = close_board;
        snprintf(device->platform.boot, sizeof device->platform.boot, "boot %d", index);
        farm->boards[index] = board_new(device, names[index]);
    }
    farm->mock.options.boards = farm->boards;
    farm->mock.options.board_count = count;
    bool ok = mock_tune(&farm->mock);
    for (int index = 0; index < count; index++)
        board_release(&farm->boards[index]);
    assert_false(farm->waited_in_vain);
    return ok;
}

static void assert_tuned_in_full(Farm *farm, int boards) {
    assert_ok(tune_on(farm, boards), farm->mock.error);
    assert_int_equal(mock_count_trials(&farm->mock, PHASE_SEARCH, OUTCOME_OK), MOCK_POINTS);
    for (int index = 0; index < farm->mock.table.entry_count; index++) {
        assert_int_equal(farm->mock.table.entries[index].trials, MOCK_POINTS);
        assert_int_equal(mock_winner(&farm->mock, index), 53);
    }
}

/* The first task's. */
static StoredTrial *read_trials(const Mock *mock, Arena *arena, int *count) {
    Error error;
    StoredTask *tasks;
    StoredTrial *trials;
    Store *store = store_open_existing(mock->folder, &error);
    assert_ok(store && store_tasks(store, arena, &tasks, count, &error) &&
                  store_trials(store, tasks[0].id, arena, &trials, count, &error),
              error);
    store_close(store);
    return trials;
}

static void one_task_keeps_every_board_busy(void **state) {
    Farm *farm = *state;
    farm->meeting = BOARDS;
    assert_tuned_in_full(farm, BOARDS);
    assert_int_equal(farm->most_timing, BOARDS);
}

static void speeds_are_levelled_and_finalists_share_a_board(void **state) {
    Farm *farm = *state;
    farm->members[1].slowness = 1.02;
    farm->members[2].slowness = 1.5;
    farm->mock.options.strategy = &model_strategy;
    farm->meeting = 2;
    assert_tuned_in_full(farm, 3);
    assert_float_equal(farm->boards[0].speed, 1.02, 1e-6);
    assert_float_equal(farm->boards[2].speed, 1.02 / 1.5, 1e-6);
    Arena arena = {0};
    int count, finalists = 0;
    const StoredTrial *trials = read_trials(&farm->mock, &arena, &count);
    for (const StoredTrial *trial = trials; trial < trials + count; trial++) {
        assert_non_null(trial->device);
        if (trial->phase == PHASE_FINAL) {
            assert_string_equal(trial->device, trials[count - 1].device);
            finalists++;
            continue;
        }
        double truth_us = trial->timing.time_us / farm->members[trial->device[0] - '0'].slowness;
        assert_string_equal(trial->counters.items[0].name, "levelled_us");
        assert_float_equal(trial->counters.items[0].value / trials[0].timing.time_us,
                           truth_us / 100, 1e-4);
    }
    assert_true(finalists >= 2);
    arena_free(&arena);
}

static void a_lone_remote_board_times_while_kernels_are_built(void **state) {
    Farm *farm = *state;
    farm->await_build = true;
    assert_tuned_in_full(farm, 1);
    assert_true(farm->built_while_timing > 0);
}

static void a_lone_remote_board_repeats_its_seeded_search(void **state) {
    Arena arena = {0};
    const StoredTrial *runs[2];
    int counts[2];
    for (int run = 0; run < 2; run++) {
        mock_tear_down(state);
        set_up(state);
        Farm *farm = *state;
        mock_add_layer(&farm->mock, "other", 14, 1);
        farm->mock.options.strategy = &bayes_strategy;
        farm->mock.options.trials = 21;
        farm->mock.noise = 0.2;
        assert_ok(tune_on(farm, 1), farm->mock.error);
        runs[run] = read_trials(&farm->mock, &arena, &counts[run]);
    }
    assert_int_equal(counts[0], counts[1]);
    for (int index = 0; index < counts[0]; index++) {
        assert_string_equal(runs[0][index].config, runs[1][index].config);
        assert_true(runs[0][index].timing.time_us == runs[1][index].timing.time_us);
    }
    arena_free(&arena);
}

static void local_devices_time_alone(void **state) {
    Farm *farm = *state;
    farm->mock.device.local = true;
    mock_add_layer(&farm->mock, "other", 14, 1);
    assert_tuned_in_full(farm, 3);
    assert_int_equal(farm->most_timing, 1);
    assert_int_equal(farm->built_while_timing, 0);
}

static void local_emulators_run_side_by_side(void **state) {
    Farm *farm = *state;
    farm->mock.device.local = farm->mock.device.deterministic = true;
    farm->meeting = 2;
    assert_tuned_in_full(farm, 2);
    assert_int_equal(farm->most_timing, 2);
}

static void lost_work_moves_and_no_trial_is_lost_or_repeated(void **state) {
    Random random = {8};
    for (int round = 0; round < property_cases(8); round++) {
        mock_tear_down(state);
        set_up(state);
        Farm *farm = *state;
        mock_add_layer(&farm->mock, "other", 14, 1);
        for (int index = 0; index < BOARDS; index++) {
            farm->members[index].dies_at = 1 + (int)(6 * random_unit(&random));
            farm->members[index].refusals = index == 0 ? 2 : (int)(20 * random_unit(&random));
        }
        assert_tuned_in_full(farm, BOARDS);
        assert_true(farm->reopened > 0);
    }
}

static void the_waits_for_a_lost_board_double(void **state) {
    Farm *farm = *state;
    farm->members[0].dies_at = 3;
    farm->members[0].refusals = 3;
    assert_tuned_in_full(farm, 1);
    assert_int_equal(farm->reopened, 4);
    assert_int_equal(farm->closed, 1);
    const double expected_s[] = {0.25, 0.75, 1.75, 3.75};
    for (int index = 0; index < 4; index++)
        assert_float_equal(farm->opened_at[index], expected_s[index], 1e-4);
}

static void losing_every_board_fails_and_the_next_run_resumes(void **state) {
    Farm *farm = *state;
    farm->members[0].dies_at = farm->members[1].dies_at = 4;
    farm->comes_back_unlike = true;
    assert_false(tune_on(farm, 2));
    assert_int_equal(farm->mock.error.kind, ERROR_FAILURE);
    assert_contains(farm->mock.error.message, "no device is left");
    assert_contains(farm->mock.error.message, "came back as other hardware");
    assert_int_equal(farm->closed, farm->reopened);
    assert_int_equal(farm->mock.table.entries[0].source, SOURCE_MEASURED);
    assert_tuned_in_full(farm, 2);
}

static void an_interrupt_ends_the_wait(void **state) {
    Farm *farm = *state;
    farm->members[0].dies_at = 2;
    farm->members[0].refusals = 100;
    farm->interrupt_after_s = 10;
    assert_false(tune_on(farm, 1));
    assert_int_equal(farm->mock.error.kind, ERROR_INTERRUPT);
    assert_true(farm->slept_s < 10.1);
}

static void the_time_limit_ends_the_wait(void **state) {
    Farm *farm = *state;
    farm->members[0].dies_at = 2;
    farm->members[0].refusals = 100;
    farm->mock.options.time_limit_s = 20;
    assert_false(tune_on(farm, 1));
    assert_contains(farm->mock.error.message, "no route to it");
    assert_true(read_clock(farm) < 20.1);
}

static void a_hung_board_leaves_and_the_others_go_on(void **state) {
    Farm *farm = *state;
    farm->mock.device.hardware = hardware_rk3588(RKNPU_DRIVER_RKNPU);
    farm->hangs_at = 9;
    assert_ok(tune_on(farm, 3), farm->mock.error);
    assert_int_equal(farm->hung ? farm->hung->calls : 0, 9);
    assert_int_equal(mock_count_trials(&farm->mock, PHASE_SEARCH, OUTCOME_HUNG), 1);
    assert_int_equal(farm->mock.table.entries[0].trials, MOCK_POINTS);
}

static void a_candidate_cleared_after_its_batch_is_still_timed(void **state) {
    Farm *farm = *state;
    farm->mock.device.hardware = hardware_rk3588(RKNPU_DRIVER_RKNPU);
    farm->members[0].dies_at = 4;
    farm->away_calls = 14;
    assert_tuned_in_full(farm, 2);
    assert_int_equal(farm->reopened, 1);
}

static void unlike_hardware_is_told_apart(void **state) {
    (void)state;
    Hardware one = hardware_rk3588(RKNPU_DRIVER_RKNPU), others[] = {one, one, one};
    const char *const causes[] = {"rocket", "MHz", "feature"};
    others[0] = hardware_rk3588(RKNPU_DRIVER_ROCKET);
    others[1].rknpu.mhz /= 2;
    others[2].rknpu.features[FEATURE_POOLING] ^= true;
    Error error;
    for (int index = 0; index < 3; index++) {
        assert_false(
            board_check_alike(&one, SOURCE_MEASURED, &others[index], SOURCE_MEASURED, &error));
        assert_contains(error.message, causes[index]);
    }
    assert_false(board_check_alike(&one, SOURCE_MEASURED, &one, SOURCE_EMULATED, &error));
    assert_true(board_check_alike(&one, SOURCE_MEASURED, &one, SOURCE_MEASURED, &error));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, mock_tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(one_task_keeps_every_board_busy),
        TEST(speeds_are_levelled_and_finalists_share_a_board),
        TEST(a_lone_remote_board_times_while_kernels_are_built),
        TEST(a_lone_remote_board_repeats_its_seeded_search),
        TEST(local_devices_time_alone),
        TEST(local_emulators_run_side_by_side),
        TEST(lost_work_moves_and_no_trial_is_lost_or_repeated),
        TEST(the_waits_for_a_lost_board_double),
        TEST(losing_every_board_fails_and_the_next_run_resumes),
        TEST(an_interrupt_ends_the_wait),
        TEST(the_time_limit_ends_the_wait),
        TEST(a_hung_board_leaves_and_the_others_go_on),
        TEST(a_candidate_cleared_after_its_batch_is_still_timed),
        TEST(unlike_hardware_is_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
