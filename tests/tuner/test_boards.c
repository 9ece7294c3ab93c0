/* Tuning on other machines: through a real sshd, and through qemu. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "hw/device.h"
#include "results/table.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/sshd.h"

#define AGENT BINARY_DIR "/nputune-agent"
#define INSTALL "'" SOURCE_DIR "/scripts/install-agent.sh'"
#define INSTALLED "home/.local/bin/nputune-agent"

static pid_t sshd;

static const char *layers(void) {
    return scratch_file("layers.csv", "name,op,dtype,m,k,n\n"
                                      "first,matmul,fp32,13,17,19\n"
                                      "other,matmul,int8,8,32,24\n");
}

static void assert_tuned(CliRun run, const char *table_name, Source source) {
    cJSON *json = cli_json(run);
    assert_true(cJSON_GetNumberValue(cJSON_GetObjectItem(json, "measured")) == 4);
    assert_true(cJSON_GetNumberValue(cJSON_GetObjectItem(json, "failed")) == 0);
    assert_string_equal(json_text(json, "source"), source_name(source));
    cJSON_Delete(json);
    Table table = {0};
    Error error;
    assert_ok(table_read(scratch_path(table_name), &table, &error), error);
    assert_int_equal(table.entry_count, 2);
    for (int index = 0; index < table.entry_count; index++)
        assert_int_equal(table.entries[index].source, source);
    table_free(&table);
}

static void installs_and_tunes_through_sshd_past_a_banner(void **state) {
    (void)state;
    const char *banner = scratch_file("home/.bashrc", "printf 'Welcome\\nNPUT, no newline'\n");
    expect_shell(0, INSTALL " board '" AGENT "'");
    const char *old = scratch_script("old-agent", "#!/bin/sh\necho nputune-agent 0.0.1\n");
    expect_shell(1, INSTALL " board '%s'", old);
    expect_shell(0, "cd '%s' && cmp nputune-agent '" AGENT "' && [ $(ls -A | wc -l) = 1 ]",
                 scratch_path("home/.local/bin"));
    assert_tuned(cli_run("tune", layers(), "--out", scratch_path("real"), "--trials", "2", "--json",
                         "--device", "cpu@ssh:board"),
                 "real/table.json", SOURCE_MEASURED);
    CliRun run = cli_run("doctor", "--device", "cpu@ssh:far");
    assert_cli(run, 0, "");
    assert_contains(run.out, "answers from this machine");
    unlink(banner);
}

static void an_installed_copy_puts_its_own_agent_on_a_board(void **state) {
    (void)state;
    const char *native = scratch_script("a prefix/bin/nputune-agent", "#!/bin/sh\necho native\n");
    const char *prefix = scratch_path("a prefix"), *link = scratch_path("linked");
    expect_shell(0,
                 "cd '%s' && install '" BINARY_DIR "/installed/nputune-install-agent' bin && "
                 "ln -s \"$PWD/bin/nputune-install-agent\" '%s'",
                 prefix, link);
    expect_shell(0, "'%s' board && cmp '%s' '%s'", link, native, scratch_path(INSTALLED));
    expect_shell(0,
                 "cd '%s' && agent=share/nputune/agents/$(uname -m)/nputune-agent && "
                 "install -D '%s' $agent && echo '# static' >>$agent && "
                 "'%s' board && cmp $agent '%s'",
                 prefix, native, link, scratch_path(INSTALLED));
    scratch_script("other/ssh", "#!/bin/sh\n[ $(uname -m) = aarch64 ] && other=x86_64\n"
                                "echo nputune-machine Linux ${other:-aarch64}\n");
    expect_shell(0, "PATH='%s':$PATH '%s' board 2>&1 | grep -q 'installed with no agent for'",
                 scratch_path("other"), link);
}

static void *open_board(void *error) {
    return device_open("cpu@ssh:board", error);
}

static void a_device_outlives_the_thread_that_opened_it(void **state) {
    (void)state;
    expect_shell(0, INSTALL " board '" AGENT "'");
    pthread_t threads[2];
    Error errors[2];
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, open_board, &errors[i]), 0);
    for (int i = 0; i < 2; i++) {
        void *result;
        pthread_join(threads[i], &result);
        Device *device = result;
        assert_ok(device, errors[i]);
        assert_string_equal(device->name, "cpu@ssh:board");
        assert_true(device->local);
        TimingOptions options = {1, 1, 0, 1};
        assert_ok(device->time(device, NULL, 0, &options, NULL, &errors[i]), errors[i]);
        device->close(device);
    }
}

static void expect_refusal(const char *spec, const char *cause, const char *more) {
    Error error;
    assert_null(device_open(spec, &error));
    assert_contains(error.message, cause);
    assert_contains(error.message, more);
}

static void each_failure_has_its_cause_and_remedy(void **state) {
    (void)state;
    const char *board = "cpu@ssh:board", *remedy = "nputune-install-agent board";
    expect_refusal("cpu@ssh:locked", "ssh-copy-id locked", "Permission denied (publickey)");
    expect_refusal("cpu@ssh:stranger", "is unknown or has changed", "Host key verification");
    expect_refusal("cpu@ssh:off", "ssh cannot reach off", "ssh said:");
    scratch_script(INSTALLED, "#!/bin/sh\nprintf 'NPUT\\36\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0"
                              "{\"type\":\"hello\",\"protocol\":99}'");
    expect_refusal(board, "with protocol 99", remedy);
    const char *agent = scratch_path(INSTALLED);
    /* An ELF file for a VAX, which no machine here runs or emulates. */
    expect_shell(0, "{ head -c 18 /bin/true; printf 'K\\0'; tail -c +21 /bin/true; } >'%s'", agent);
    expect_refusal(board, "another architecture", remedy);
    unlink(agent);
    if (system("PATH=/usr/local/bin:/usr/bin command -v nputune-agent") != 0)
        expect_refusal(board, "has no nputune-agent", remedy);
}

static void a_host_name_is_never_an_option_or_shell_text(void **state) {
    (void)state;
    static const char *const names[][2] = {{"-oProxyCommand=x", "'-'"},
                                           {"me@-v", "'-'"},
                                           {"a b", "white space"},
                                           {"a\nb", "white"},
                                           {"a;b", "';'"},
                                           {"$(x)", "'$'"},
                                           {"`x`", "'`'"},
                                           {"a|b", "'|'"},
                                           {"ssh://-v", "'-'"},
                                           {"a\"", "'\"'"},
                                           {"", "needs a host"}};
    const char *fake = scratch_script("fake/ssh", "#!/bin/sh\nprintf '%s\\n' \"$@\" >\"$0.log\"\n");
    char *path = xprintf("PATH=%s:%s", scratch_path("fake"), getenv("PATH"));
    for (int i = 0; i < COUNT_OF(names); i++) {
        char *spec = xprintf("cpu@ssh:%s", names[i][0]);
        assert_cli(cli_run(path, "tune", layers(), "--out", scratch_path("no"), "--device", spec),
                   2, names[i][1]);
        expect_shell(2, "env '%s' " INSTALL " '%s' 2>/dev/null", path, names[i][0]);
        free(spec);
    }
    assert_int_not_equal(access(scratch_path("fake/ssh.log"), F_OK), 0);
    assert_cli(cli_run(path, "doctor", "--device", "cpu@ssh:me@board-1.lab"), 1, "");
    expect_shell(0, "grep -x -B1 me@board-1.lab '%s.log' | grep -qx -e --", fake);
    expect_shell(0, "grep -qx -e -oBatchMode=yes '%s.log'", fake);
    free(path);
}

static void a_slow_start_has_its_own_limit(void **state) {
    (void)state;
    const char *spec = "cpu@exec:sleep 30";
    const char *slower = "cpu@exec:sleep 2.3; exec '" AGENT "'";
    setenv("NPUTUNE_START_TIMEOUT", "0.1", 1);
    expect_refusal(spec, "silent for 0.1 s", "NPUTUNE_START_TIMEOUT");
    setenv("NPUTUNE_START_TIMEOUT", "soon", 1);
    expect_refusal(spec, "NPUTUNE_START_TIMEOUT", "positive number");
    unsetenv("NPUTUNE_START_TIMEOUT");
    CliRun run = cli_run("NPUTUNE_START_TIMEOUT=60", "NPUTUNE_AGENT_TIMEOUT=2", "doctor",
                         "--device", slower);
    assert_cli(run, 0, "");
}

/* All descendants hold the pipe, so it ends when the last of them does. */
static void a_killed_tuner_leaves_no_command_waiting(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    char *spec = xprintf("cpu@exec:trap '' TERM; sleep 0.2; echo >/dev/fd/%d; sleep 60", ends[1]);
    CliRun run = cli_start("doctor", "--device", spec);
    close(ends[1]);
    char byte;
    assert_int_equal(read(ends[0], &byte, 1), 1);
    kill(run.pid, SIGKILL);
    cli_wait(run);
    assert_int_equal(poll(&(struct pollfd){ends[0], POLLIN}, 1, 20000), 1);
    assert_int_equal(read(ends[0], &byte, 1), 0);
    close(ends[0]);
    free(spec);
}

/* The cross-built agent, copied alone to a board whose root is empty. The caller frees it. */
static char *qemu_device(void) {
    const char *agent = getenv("NPUTUNE_AARCH64_AGENT");
    if (!agent && access(agent = SOURCE_DIR "/build-aarch64/nputune-agent", X_OK) != 0)
        skip();
    const char *root = scratch_path("empty"), *copy = scratch_path("arm-agent");
    expect_shell(0, "mkdir -p '%s' && cp '%s' '%s'", root, agent, copy);
    return xprintf("cpu@exec:\"$(command -pv qemu-aarch64)\" -L '%s' -cpu cortex-a76 '%s'", root,
                   copy);
}

static void tunes_under_qemu_and_calls_every_time_emulated(void **state) {
    (void)state;
    char *spec = qemu_device();
    const char *out = scratch_path("arm");
    assert_tuned(
        cli_run("CC=", "tune", layers(), "--out", out, "--trials", "2", "--json", "--device", spec),
        "arm/table.json", SOURCE_EMULATED);
    expect_shell(0, "cd '%s' && [ $(grep -c ,emulated, report.csv) -ge 4 ]", out);
    expect_shell(1, "sed 1d '%s/report.csv' | grep -v ,emulated,", out);
    expect_shell(0, "cd '%s' && grep -q emulated report.html && grep -q aarch64 table.json", out);
    expect_shell(1, "cd '%s' && grep -E '[\">,]measured[\"<,]' table.json report.*", out);
    CliRun run = cli_run("CC=", "tune", layers(), "--out", out, "--trials", "2", "--device", spec);
    assert_cli(run, 0, "");
    assert_contains(run.out, "emulated");
    free(spec);
}

static void the_cross_compiler_is_found_or_named(void **state) {
    (void)state;
#ifdef __aarch64__
    skip();
#endif
    char *spec = qemu_device(), *path = xprintf("PATH=%s", scratch_path("tools"));
    const char *out = scratch_path("uncompiled");
    assert_cli(cli_run("CC=cc", "tune", layers(), "--out", out, "--device", spec), 1,
               "but the device is aarch64");
    assert_cli(cli_run("CC=", path, "tune", layers(), "--out", out, "--device", spec), 1,
               "install gcc-aarch64-linux-gnu");
    if (access("/usr/bin/clang", X_OK) == 0 && access("/usr/bin/ld.lld", X_OK) == 0) {
        expect_shell(0, "mkdir '%1$s' && ln -s /usr/bin/clang /usr/bin/ld.lld '%1$s'",
                     scratch_path("tools"));
        CliRun run = cli_run("CC=", path, "doctor", "--device", spec);
        assert_cli(run, 0, "");
        assert_contains(run.out, "answers from this machine");
    }
    free(path);
    free(spec);
}

static void cached_rates_do_not_freeze_the_assumed_overheads(void **state) {
    (void)state;
    double call_cycles[2];
    for (int i = 0; i < 2; i++) {
        Error error;
        Device *device = device_open("cpu", &error);
        assert_ok(device, error);
        call_cycles[i] = device->hardware.cpu.call_cycles;
        device->close(device);
        expect_shell(0,
                     "cd '%s' && sed -i 's/\"call_cycles\":[^,]*/\"call_cycles\":77/' cpu-*.json "
                     "&& grep -q :77, cpu-*.json",
                     scratch_path("cache/nputune"));
    }
    assert_float_equal(call_cycles[0], call_cycles[1], 0);
}

static int start(void **state) {
    (void)state;
    setenv("XDG_CACHE_HOME", scratch_path("cache"), 1);
    sshd = sshd_start();
    return 0;
}

static int stop(void **state) {
    (void)state;
    if (sshd)
        sshd_stop(sshd);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(installs_and_tunes_through_sshd_past_a_banner),
        cmocka_unit_test(an_installed_copy_puts_its_own_agent_on_a_board),
        cmocka_unit_test(a_device_outlives_the_thread_that_opened_it),
        cmocka_unit_test(each_failure_has_its_cause_and_remedy),
        cmocka_unit_test(a_host_name_is_never_an_option_or_shell_text),
        cmocka_unit_test(a_slow_start_has_its_own_limit),
        cmocka_unit_test(a_killed_tuner_leaves_no_command_waiting),
        cmocka_unit_test(tunes_under_qemu_and_calls_every_time_emulated),
        cmocka_unit_test(the_cross_compiler_is_found_or_named),
        cmocka_unit_test(cached_rates_do_not_freeze_the_assumed_overheads),
    };
    return cmocka_run_group_tests(tests, start, stop);
}
