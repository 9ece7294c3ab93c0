/* Seeded faults between the real nputune and the real agent. Each case is a run that meets one
 * fault, and then the same command again. NPUTUNE_FAULT_SEED runs one case alone. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/memory.h"
#include "base/random.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/faults/proxy.h"
#include "tests/tuner/faults/remains.h"

enum { QUICK_CASES = 20, TASKS = 2, TRIALS = 6, MAX_BOARDS = 3, HASH_DIGITS = 16 };

typedef struct {
    Fault fault;
    bool on_npu;
    int boards;
    int delay_us; /* from the fault's moment to the tuner's death */
    const char *folder, *layers;
    Arena arena;
} Case;

static int below(Random *random, int limit) {
    return (int)(random_unit(random) * limit);
}

/* Twenty successive seeds cover each kind on each unit, with one board and with several. */
static Case draw_case(int seed) {
    Random random = {(uint64_t)seed};
    Case test = {.fault.kind = seed % FAULT_KINDS, .on_npu = seed / FAULT_KINDS % 2};
    test.boards = seed / FAULT_KINDS / 2 % 2 ? MAX_BOARDS : 1;
    test.fault.as_board = test.on_npu && below(&random, 2);
    int requests = !test.on_npu ? 6 : TASKS * TRIALS + 8 * test.fault.as_board;
    test.fault.moment = below(&random, requests + 1);
    test.fault.percent = below(&random, 101);
    test.fault.restarts = below(&random, 2);
    test.fault.remote = below(&random, 2);
    test.delay_us = below(&random, 1000) * below(&random, test.on_npu ? 10 : 100);
    test.folder = scratch_path(arena_printf(&test.arena, "case%d", seed));
    assert_int_equal(mkdir(test.folder, 0700), 0);
    /* A shape that no cache holds, so that a kill may meet a compiler. */
    int rows = test.fault.kind == FAULT_KILL_TUNER ? 14 + seed / FAULT_KINDS : 13;
    test.layers = scratch_file("layers.csv", arena_printf(&test.arena,
                                                          "name,op,dtype,m,k,n\n"
                                                          "first,matmul,int8,%d,32,48\n"
                                                          "second,matmul,int8,8,64,64\n",
                                                          rows));
    return test;
}

static const char *keep(Case *test, char *text) {
    const char *kept = arena_strdup(&test->arena, text);
    free(text);
    return kept;
}

static CliRun start(Case *test, bool impatient) {
    const char *words[16 + 2 * MAX_BOARDS] = {impatient ? "NPUTUNE_AGENT_TIMEOUT=2"
                                                        : "NPUTUNE_AGENT_TIMEOUT=60",
                                              "tune",
                                              test->layers,
                                              "--out",
                                              arena_printf(&test->arena, "%s/out", test->folder),
                                              "--strategy=random",
                                              arena_printf(&test->arena, "--trials=%d", TRIALS),
                                              "--threads=1",
                                              "--json"};
    int count = 9;
    for (int board = 0; board < test->boards; board++) {
        words[count++] = "--device";
        words[count++] = keep(test, proxy_device(test->on_npu ? "rknpu-emu" : "cpu", test->folder,
                                                 board, &test->fault));
    }
    return cli_start_words(words);
}

static bool has_ended(pid_t process) {
    siginfo_t ended = {0};
    waitid(P_PID, (id_t)process, &ended, WEXITED | WNOHANG | WNOWAIT);
    return ended.si_pid != 0;
}

/* Returns the trials that were finished when the fault came. */
static const char *run_into_fault(Case *test) {
    CliRun run = start(test, test->fault.kind == FAULT_STALL);
    if (test->fault.kind != FAULT_KILL_TUNER) {
        run = cli_wait(run);
        assert_cli(run, test->fault.moment > 0 ? 0 : run.status, ""); /* a lost link is retried */
        if (!*keep(test, proxy_read(test->folder, "fired")))
            fail_msg("the fault never came:\n%s", run.err);
        return keep(test, proxy_read(test->folder, "finished"));
    }
    while (proxy_count_requests(test->folder) < test->fault.moment && !has_ended(run.pid))
        usleep(500);
    usleep((useconds_t)test->delay_us);
    const char *finished = keep(test, finished_trials(test->folder));
    kill(run.pid, SIGKILL);
    if (cli_wait(run).status == 0)
        print_message("the run ended before the kill\n");
    return finished;
}

static int count(Case *test, const char *query) {
    return (int)strtol(keep(test, store_lines(test->folder, query)), NULL, 10);
}

static void assert_kept(Case *test, const char *earlier) {
    const char *now = keep(test, finished_trials(test->folder));
    char *rest = arena_strdup(&test->arena, earlier);
    for (const char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n"))
        assert_contains(now, line);
}

static void assert_each_tried_once(Case *test) {
    assert_int_equal(count(test, "SELECT count(*) FROM (SELECT DISTINCT task, config FROM trials)"),
                     TASKS * TRIALS);
    assert_int_equal(count(test, "SELECT count(*) - count(DISTINCT task || config) FROM trials"
                                 " WHERE phase = 'search' AND outcome = 'ok' AND NOT superseded"),
                     0);
    assert_int_equal(
        count(test, "SELECT count(*) FROM trials WHERE ifnull(outcome, '') NOT IN ('ok', 'hung')"),
        0);
}

/* What was in flight is barred exactly if the NPU's board stalled or restarted. */
static void assert_bars(Case *test) {
    const char *fired = strchr(keep(test, proxy_read(test->folder, "fired")), ' ');
    bool hung = test->on_npu && fired && fired[1] &&
                (test->fault.kind == FAULT_STALL || test->fault.restarts);
    int in_flight = hung ? (int)strlen(fired + 1) / (HASH_DIGITS + 1) : 0;
    assert_int_equal(count(test, "SELECT count(*) FROM trials WHERE outcome = 'hung'"), in_flight);
    assert_int_equal(count(test, "SELECT count(*) FROM trials a JOIN trials b USING (task, config)"
                                 " WHERE a.outcome = 'hung' AND b.id > a.id"),
                     0);
    if (!hung)
        return;
    const char *later = strstr(keep(test, proxy_read(test->folder, "requests")), "fault");
    assert_non_null(later);
    for (const char *hash = fired + 1; *hash != '\n'; hash += HASH_DIGITS + 1)
        assert_null(strstr(later, arena_printf(&test->arena, "%.*s", HASH_DIGITS, hash)));
}

static void run_case(int seed) {
    Case test = draw_case(seed);
    print_message("seed %d: fault %d at request %d, %d %s\n", seed, test.fault.kind,
                  test.fault.moment, test.boards, test.on_npu ? "rknpu-emu" : "cpu");
    const char *finished = run_into_fault(&test);
    assert_nothing_remains();
    if (*finished)
        assert_store_intact(test.folder);
    assert_kept(&test, finished);
    finished = keep(&test, finished_trials(test.folder));
    const char *tried_query =
        "SELECT count(DISTINCT task || config) FROM trials WHERE outcome NOT NULL";
    int tried = count(&test, tried_query);
    FaultKind kind = test.fault.kind;
    bool comes_back = kind != FAULT_KILL_TUNER && test.fault.moment > 0 && test.boards == 1;
    if (comes_back && !test.fault.restarts)
        assert_int_equal(tried, TASKS * TRIALS);

    cJSON *summary = cli_json(cli_wait(start(&test, false)));
    assert_true(cJSON_GetNumberValue(cJSON_GetObjectItem(summary, "measured")) <=
                TASKS * TRIALS - tried);
    cJSON_Delete(summary);
    assert_nothing_remains();
    assert_results_intact(test.folder);
    assert_kept(&test, finished);
    assert_each_tried_once(&test);
    assert_bars(&test);
    arena_free(&test.arena);
}

static void no_fault_loses_repeats_or_leaves_anything(void **state) {
    (void)state;
    /* The CPU's probe, which no fault is to wait for. */
    assert_cli(cli_run("tune", scratch_file("one.csv", "op,dtype,m,k,n\nmatmul,int8,4,4,4\n"),
                       "--out", scratch_path("probe"), "--trials=1"),
               0, "");
    const char *only = getenv("NPUTUNE_FAULT_SEED");
    int first = only ? (int)strtol(only, NULL, 10) : 0;
    for (int seed = first; seed < (only ? first + 1 : property_cases(QUICK_CASES)); seed++)
        run_case(seed);
}

int main(int argc, char **argv) {
    if (argc > 1)
        proxy_main(argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_fault_loses_repeats_or_leaves_anything)};
    return cmocka_run_group_tests(tests, remains_watch, NULL);
}
