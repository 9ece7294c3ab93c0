#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/hw/specimens.h"
#include "tests/support/support.h"

#define AGENT BINARY_DIR "/nputune-agent"
#define ARM_AGENT SOURCE_DIR "/build-aarch64/nputune-agent"

static Device *device;
static Blob *module;
static const TimingOptions quick = {.min_runs = 5, .max_runs = 5, .deadline_s = 10};

static const struct {
    const char *symbol;
    Outcome outcome;
    const char *detail;
} fates[] = {
    {"crashes", OUTCOME_CRASHED, "signal 11"},
    {"good", OUTCOME_OK, ""},
    {"spins", OUTCOME_TIMED_OUT, "still running after"},
    {"exits", OUTCOME_EXITED, "status 0"},
    {"illegal", OUTCOME_ILLEGAL_INSTRUCTION, "signal 4"},
    {"prints", OUTCOME_OK, ""},
    {"skips_column", OUTCOME_WRONG_RESULT, "13 of 247 elements are wrong; element 18"},
    {"makes_nan", OUTCOME_WRONG_RESULT, "element 5 is nan"},
    {"overruns", OUTCOME_WRONG_RESULT, "outside buffer 'y'"},
    {"underruns", OUTCOME_WRONG_RESULT, "outside buffer 'y'"},
    {"overruns_scratch", OUTCOME_WRONG_RESULT, "outside its scratch"},
    {"trusts_scratch", OUTCOME_WRONG_RESULT, "nan"},
    {"writes_input", OUTCOME_CRASHED, "signal 11"},
    {"crashes_later", OUTCOME_CRASHED, "signal 11"},
    {"absent", OUTCOME_LOAD_FAILED, "no function 'absent'"},
    {"slow", OUTCOME_OK, ""},
};
enum { FATES = COUNT_OF(fates) };

static bool any_timed_out_unduly(const Timing *timings) {
    for (int i = 0; i < FATES; i++)
        if (timings[i].outcome == OUTCOME_TIMED_OUT && fates[i].outcome != OUTCOME_TIMED_OUT)
            return true;
    return false;
}

/* The spinner uses up the deadline, so that starts short, and grows on a busy machine. */
static void check_fates(Device *target, Blob *code) {
    Program programs[FATES];
    Candidate candidates[FATES];
    Timing timings[FATES];
    Error error;
    for (int i = 0; i < FATES; i++)
        candidates[i] = specimen_candidate(&programs[i], code, fates[i].symbol);
    TimingOptions options = quick;
    options.deadline_s = 0.125;
    do {
        options.deadline_s *= 4;
        assert_ok(target->time(target, candidates, FATES, &options, timings, &error), error);
    } while (any_timed_out_unduly(timings) && options.deadline_s < 30);
    for (int i = 0; i < FATES; i++) {
        assert_string_equal(outcome_name(timings[i].outcome), outcome_name(fates[i].outcome));
        assert_contains(timings[i].detail, fates[i].detail);
        assert_int_equal(timings[i].runs, fates[i].outcome == OUTCOME_OK ? 5 : 0);
        specimen_free(&programs[i], &candidates[i]);
    }
    assert_true(timings[1].min_us > 0 && timings[1].min_us < timings[FATES - 1].min_us);
}

static Timing time_one(Device *target, Blob *code, const char *symbol, int threads,
                       TimingOptions options) {
    Program program;
    Candidate candidate = specimen_candidate(&program, code, symbol);
    program.threads = threads;
    Timing timing;
    Error error;
    assert_ok(target->time(target, &candidate, 1, &options, &timing, &error), error);
    specimen_free(&program, &candidate);
    return timing;
}

static void each_bad_kernel_gets_its_reason_and_spoils_no_other(void **state) {
    (void)state;
    assert_int_equal(device->source, SOURCE_MEASURED);
    assert_true(device->local);
    check_fates(device, module);
}

static void threads_and_cold_caches_give_right_results(void **state) {
    (void)state;
    for (int threads = 1; threads <= 3; threads++) {
        TimingOptions options = quick;
        options.network_bytes = (size_t)1 << (10 * threads + 1);
        Timing timing = time_one(device, module, "good", threads, options);
        assert_string_equal(timing.detail, "");
        assert_true(timing.min_us > 0 && timing.min_us <= timing.median_us);
    }
}

static void a_clear_loser_is_dropped(void **state) {
    (void)state;
    TimingOptions options = {50, 50, 1, 10, 1.4};
    assert_false(time_one(device, module, "slow", 1, options).dropped);
    Program programs[2];
    Candidate rivals[] = {specimen_candidate(&programs[0], module, "good"),
                          specimen_candidate(&programs[1], module, "slow")};
    Timing timings[2];
    Error error;
    assert_ok(device->time(device, rivals, 2, &options, timings, &error), error);
    assert_true(!timings[0].dropped && timings[1].dropped);
    for (int i = 0; i < 2; i++)
        specimen_free(&programs[i], &rivals[i]);
}

static void an_invalid_program_fails_alone(void **state) {
    (void)state;
    Timing timing = time_one(device, module, "good", -1, quick);
    assert_int_equal(timing.outcome, OUTCOME_LOAD_FAILED);
    assert_contains(timing.detail, "threads");
}

static off_t file_size(const char *path) {
    struct stat status = {0};
    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

static void blobs_cross_the_link_once(void **state) {
    (void)state;
    Error error;
    const char *log = scratch_path("traffic");
    char *spec = xprintf("cpu@exec:tee '%s' | '" AGENT "'", log);
    Device *logged = device_open(spec, &error);
    free(spec);
    assert_ok(logged, error);
    for (int i = 0; i < 3; i++)
        assert_int_equal(time_one(logged, module, "good", 1, quick).outcome, OUTCOME_OK);
    logged->close(logged);
    assert_in_range(file_size(log), module->size, 2 * module->size);
}

/* Every process below the tuner inherits the pipe, so it closes when the last has gone. */
static void no_process_outlives_a_killed_tuner(void **state) {
    (void)state;
    int ends[2];
    char byte;
    assert_int_equal(pipe(ends), 0);
    pid_t tuner = fork();
    assert_true(tuner >= 0);
    if (tuner == 0) {
        Device *own = device_open("cpu", &(Error){0});
        if (own && write(ends[1], "", 1) == 1)
            time_one(own, module, "spins", 1, (TimingOptions){1, 1, 0, 30});
        _exit(1);
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &byte, 1), 1);
    usleep(200000);
    kill(tuner, SIGKILL);
    waitpid(tuner, NULL, 0);
    assert_int_equal(poll(&(struct pollfd){ends[0], POLLIN}, 1, 10000), 1);
    assert_int_equal(read(ends[0], &byte, 1), 0);
    close(ends[0]);
}

static void expect_refusal(const char *spec, const char *message) {
    Error error;
    assert_null(device_open(spec, &error));
    assert_contains(error.message, message);
}

static void each_bad_agent_gets_its_own_message(void **state) {
    (void)state;
    expect_refusal("gpu", "unknown device 'gpu'");
    expect_refusal("cpu@exec:", "expected @exec:COMMAND");
    expect_refusal("cpu@exec:/no/such/agent 2>/dev/null", "not found");
    expect_refusal("cpu@exec:exit 3", "exited with status 3");
    expect_refusal("cpu@exec:echo Welcome", "sent \"Welc...\" instead of a frame");
    expect_refusal("cpu@exec:printf 'NPUT\\40\\0'", "cut off in the middle of a frame");
    expect_refusal("cpu@exec:printf NPUTzzzzzzzzzzzz", "over the size limit");
    expect_refusal("cpu@exec:printf 'NPUT\\36\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0"
                   "{\"type\":\"hello\",\"protocol\":99}'",
                   "with protocol 99, but");
    expect_refusal("cpu@exec:NPUTUNE_ISA=mmx '" AGENT "'", "NPUTUNE_ISA is 'mmx'");
    setenv("NPUTUNE_AGENT_TIMEOUT", "0.2", 1);
    expect_refusal("cpu@exec:sleep 20", "was silent for 0.2 s");
    unsetenv("NPUTUNE_AGENT_TIMEOUT");
    setenv("NPUTUNE_AGENT", "/no/such/agent", 1);
    expect_refusal("cpu", "cannot start the agent '/no/such/agent'");
    setenv("NPUTUNE_AGENT", AGENT, 1);
}

static void the_probe_runs_once(void **state) {
    (void)state;
    Error error;
    Device *again = device_open("CPU", &error);
    assert_ok(again, error);
    assert_float_equal(again->hardware.cpu.ghz, device->hardware.cpu.ghz, 0);
    assert_float_equal(again->hardware.cpu.handoff_us, device->hardware.cpu.handoff_us, 0);
    again->close(again);
}

static void the_aarch64_agent_works_and_says_that_it_is_emulated(void **state) {
    (void)state;
    if (access(ARM_AGENT, X_OK) != 0 || system("command -v qemu-aarch64 >/dev/null") != 0)
        skip();
    Error error;
    Device *arm = device_open("cpu@exec:qemu-aarch64 -cpu cortex-a76 '" ARM_AGENT "'", &error);
    assert_ok(arm, error);
    assert_int_equal(arm->source, SOURCE_EMULATED);
    assert_int_equal(arm->hardware.cpu.isa, ISA_NEON_DOT);
    Blob *code = specimen_module("aarch64-linux-gnu-gcc");
    check_fates(arm, code);
    assert_int_equal(time_one(arm, code, "good", 2, (TimingOptions){2, 2, 0, 10, 0, 1 << 30}).runs,
                     2);
    if (device->hardware.cpu.arch != ARCH_AARCH64)
        assert_contains(time_one(device, code, "good", 1, quick).detail, "another machine");
    blob_release(code);
    arm->close(arm);
}

static int open_device(void **state) {
    (void)state;
    Error error;
    setenv("XDG_CACHE_HOME", scratch_path("cache"), 1);
    setenv("NPUTUNE_AGENT", AGENT, 1);
    module = specimen_module("cc");
    device = device_open("cpu", &error);
    assert_ok(device, error);
    return 0;
}

static int close_device(void **state) {
    (void)state;
    blob_release(module);
    if (device)
        device->close(device);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_bad_kernel_gets_its_reason_and_spoils_no_other),
        cmocka_unit_test(threads_and_cold_caches_give_right_results),
        cmocka_unit_test(a_clear_loser_is_dropped),
        cmocka_unit_test(an_invalid_program_fails_alone),
        cmocka_unit_test(blobs_cross_the_link_once),
        cmocka_unit_test(no_process_outlives_a_killed_tuner),
        cmocka_unit_test(each_bad_agent_gets_its_own_message),
        cmocka_unit_test(the_probe_runs_once),
        cmocka_unit_test(the_aarch64_agent_works_and_says_that_it_is_emulated),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
