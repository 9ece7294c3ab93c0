/* Faults of the tuner's own machine: a full disk, a kill during a build, and a second tuner. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/faults/proxy.h"
#include "tests/tuner/faults/remains.h"

static Arena strings;

static const char *layers(void) {
    return scratch_file("layers.csv", "name,op,dtype,m,k,n\nlayer,matmul,int8,13,32,48\n");
}

static CliRun start(const char *setting, const char *folder, const char *device) {
    return cli_start(setting, "tune", layers(), "--out", arena_printf(&strings, "%s/out", folder),
                     "--device", device, "--strategy=grid", "--trials=5", "--threads=1");
}

/* The setting of CC for a script that runs BODY, and then the real compiler. */
static const char *compiler(const char *name, const char *body) {
    const char *path =
        scratch_file(name, arena_printf(&strings, "#!/bin/sh\n%s\nexec cc \"$@\"\n", body));
    assert_int_equal(chmod(path, 0700), 0);
    return arena_printf(&strings, "CC=%s", path);
}

static void assert_resumes(const char *folder, const char *device) {
    assert_cli(cli_wait(start("CC=cc", folder, device)), 0, "");
    assert_results_intact(folder);
    char *outcomes =
        store_lines(folder, "SELECT outcome || count(*) FROM trials"
                            " WHERE phase = 'search' AND NOT superseded GROUP BY outcome");
    assert_string_equal(outcomes, "ok5\n");
    free(outcomes);
    assert_nothing_remains();
}

static CliRun run_with_file_limit(rlim_t bytes, const char *folder, const char *device) {
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, usual.rlim_max}), 0);
    CliRun run = start("CC=cc", folder, device);
    setrlimit(RLIMIT_FSIZE, &usual);
    return cli_wait(run);
}

/* As the limit grows, it is met by the new store, its shared memory, and ever later commits. */
static void a_disk_that_fills_at_any_moment_leaves_a_store_that_resumes(void **state) {
    (void)state;
    int failures = 0;
    for (rlim_t bytes = 3000;; bytes += bytes / 2) {
        const char *folder = scratch_path(arena_printf(&strings, "limit%d", failures));
        CliRun run = run_with_file_limit(bytes, folder, "rknpu-emu");
        if (run.status == 0)
            break;
        assert_cli(run, 1,
                   strstr(run.err, "trials.db") ? "the disk may be full" : "File too large");
        assert_resumes(folder, "rknpu-emu");
        assert_in_range(++failures, 1, 20);
    }
    assert_true(failures >= 8);
}

static void a_file_that_does_not_fit_keeps_its_old_content(void **state) {
    (void)state;
    const char *path = scratch_file("table.json", "old");
    struct rlimit usual;
    Error error;
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max}), 0);
    bool written = file_write(path, "much longer", 11, &error);
    setrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_DFL);
    assert_false(written);
    assert_contains(error.message, "table.json: cannot write: File too large");
    assert_int_not_equal(access(scratch_path("table.json.nputune.tmp"), F_OK), 0);
    char *text = file_read(path, 100, NULL, &error);
    assert_string_equal(text, "old");
    free(text);

    const char *left = scratch_file("table.json.nputune.tmp", "what a killed writer left");
    text = file_read(scratch_file("table.json", "new"), 100, NULL, &error);
    assert_string_equal(text, "new");
    assert_int_not_equal(access(left, F_OK), 0);
    free(text);
}

/* After the default, there is room for a trivial module but not for a kernel. */
static void a_build_that_lacks_space_is_no_fault_of_the_candidate(void **state) {
    (void)state;
    const char *folder = scratch_path("cramped");
    const char *setting = compiler("cramped-cc", "for source; do :; done\n"
                                                 "grep -q 'void nothing' \"$source\" ||\n"
                                                 "mkdir \"$0.used\" 2>/dev/null ||\n"
                                                 "exec cat \"$source\" >/dev/full");
    assert_cli(cli_wait(start(setting, folder, "cpu")), 1, "No space left on device");
    char *outcomes = store_lines(folder, "SELECT outcome FROM trials");
    assert_string_equal(outcomes, "ok\n");
    free(outcomes);
    assert_resumes(folder, "cpu");
}

static void a_second_tuner_is_refused_and_a_killed_one_takes_its_compiler_along(void **state) {
    (void)state;
    const char *folder = scratch_path("busy");
    CliRun first = start(compiler("slow-cc", ": >\"$0.runs\"; sleep 30"), folder, "cpu");
    for (int wait = 0; wait < 6000 && access(scratch_path("slow-cc.runs"), F_OK) != 0; wait++)
        usleep(10000);
    CliRun second = cli_wait(start("CC=cc", folder, "cpu"));
    kill(first.pid, SIGKILL);
    assert_int_equal(cli_wait(first).status, 128 + SIGKILL);
    assert_cli(second, 1, "another nputune is tuning into this folder");
    assert_nothing_remains();
    assert_resumes(folder, "cpu");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_disk_that_fills_at_any_moment_leaves_a_store_that_resumes),
        cmocka_unit_test(a_file_that_does_not_fit_keeps_its_old_content),
        cmocka_unit_test(a_build_that_lacks_space_is_no_fault_of_the_candidate),
        cmocka_unit_test(a_second_tuner_is_refused_and_a_killed_one_takes_its_compiler_along),
    };
    return cmocka_run_group_tests(tests, remains_watch, NULL);
}
