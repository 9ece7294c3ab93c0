#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "results/database.h"
#include "results/merge.h"
#include "results/table.h"
#include "tests/support/support.h"

#define STANDARD "{\"tile\":1}"
#define SECOND "{\"tile\":2}"
#define THIRD "{\"tile\":3}"
#define MERGE(out, ...) merge(out, (const char *const[]){__VA_ARGS__, NULL})

static Error error;

static Store *open_on(const char *folder, const char *chip, Source source, const char *key) {
    static const char *const names[] = {"layer"};
    Hardware hardware;
    assert_ok(hardware_load(chip, &hardware, &error), error);
    Store *store = store_open(scratch_path(folder), &hardware, source, &error);
    assert_ok(store, error);
    StoredTask task = {.key = key,
                       .op = op_matmul(DTYPE_FP32, 3, 4, 5),
                       .names = names,
                       .name_count = 1,
                       .count = 1,
                       .threads = 1,
                       .default_config = STANDARD,
                       .default_predicted_us = 77};
    assert_ok(store_begin_run(store, "ops.csv", "model", 0, &error), error);
    assert_ok(store_set_workload(store, &task, 1, &error), error);
    assert_ok(store_set_funnel(store, task.id, 90, 80, (NamedValues){0}, &error), error);
    return store;
}

static Store *open_board(const char *folder) {
    return open_on(folder, "rk3588-a76", SOURCE_MEASURED, "key");
}

/* A time of NAN is a hang, and one of 0 a trial that never finishes. */
static void add(Store *store, const char *config, int round, double time_us) {
    StoredTrial trial = {.task = 1,
                         .config = config,
                         .is_default = strcmp(config, STANDARD) == 0,
                         .phase = round ? PHASE_FINAL : PHASE_SEARCH,
                         .round = round,
                         .finished = time_us != 0,
                         .timing = {isnan(time_us) ? OUTCOME_HUNG : OUTCOME_OK, .time_us = time_us},
                         .device = "board"};
    assert_ok(store_add_trials(store, &trial, 1, &error), error);
}

/* A search and its finals. */
static void tune(const char *folder, double default_us, const char *config, double time_us) {
    Store *store = open_board(folder);
    int round;
    assert_ok(store_next_round(store, 1, &round, &error), error);
    for (int final = 0; final <= 1; final++) {
        add(store, STANDARD, final * round, default_us + 1 - final);
        add(store, config, final * round, time_us + 1 - final);
    }
    store_close(store);
}

static bool merge(const char *out, const char *const *names) {
    const char *folders[4];
    int count = 0;
    for (; names[count]; count++)
        folders[count] = scratch_path(names[count]);
    MergeSummary summary;
    Store *store = store_merge(folders, count, scratch_path(out), &summary, &error);
    bool ok = store != NULL;
    free(summary.missing_shards);
    store_close(store);
    return ok;
}

static int64_t ask(const char *folder, const char *sql) {
    Store *store = store_open_existing(scratch_path(folder), &error);
    int64_t answer;
    assert_ok(store && sql_integer(store, sql, NULL, &answer, &error), error);
    store_close(store);
    return answer;
}

static void assert_winner(const char *folder, const char *config, int time_us, int default_us,
                          int trials) {
    Store *store = store_open_existing(scratch_path(folder), &error);
    Table table;
    assert_ok(store && table_from_store(store, &table, &error), error);
    assert_string_equal(table.entries[0].config, config);
    assert_int_equal((int)table.entries[0].time_us, time_us);
    assert_int_equal((int)table.entries[0].default_us, default_us);
    table_free(&table);
    store_close(store);
    assert_int_equal(ask(folder, "SELECT count(*) FROM trials WHERE device = 'board'"), trials);
}

static void boards_are_not_one_ranking(void **state) {
    (void)state;
    tune("fast", 100, SECOND, 90);
    tune("slow", 200, THIRD, 120);
    size_t size, size_after;
    char *before = file_read(scratch_path("slow/trials.db"), 1 << 20, &size, &error);
    for (int again = 0; again < 2; again++) {
        assert_ok(MERGE("one", "fast", "slow", "fast") && MERGE("other", "slow", "fast"), error);
        assert_winner("one", THIRD, 120, 200, 8);
        assert_winner("other", THIRD, 120, 200, 8);
    }
    char *after = file_read(scratch_path("slow/trials.db"), 1 << 20, &size_after, &error);
    assert_int_equal(size, size_after);
    assert_memory_equal(before, after, size);
    free(before);
    free(after);
    assert_int_equal(ask("one", "SELECT count(*) FROM runs"), 2);
    assert_int_equal(ask("one", "SELECT count(DISTINCT round) FROM trials WHERE round"), 2);
    assert_int_equal(ask("one", "SELECT enumerated FROM tasks"), 90);

    tune("slow", 200, THIRD, 150);
    assert_ok(MERGE("one", "slow"), error);
    assert_winner("one", THIRD, 150, 200, 12);
    tune("fast", 100, SECOND, 50);
    assert_ok(MERGE("one", "fast", "one"), error);
    assert_winner("one", SECOND, 50, 100, 16);
}

static void failures_and_marks_are_kept(void **state) {
    (void)state;
    tune("lucky", 100, SECOND, 50);
    Store *store = open_board("hung");
    add(store, SECOND, 0, NAN);
    add(store, THIRD, 0, 0);
    assert_false(MERGE("marks", "lucky", "hung"));
    assert_contains(error.message, "another nputune");
    store_close(store);
    for (int again = 0; again < 2; again++) {
        assert_ok(MERGE("marks", "lucky", "hung"), error);
        assert_winner("marks", STANDARD, 100, 100, 6);
        assert_int_equal(
            ask("marks", "SELECT count(*) FROM trials WHERE outcome IS NULL AND NOT superseded"),
            1);
    }
}

static void unlike_folders_change_nothing(void **state) {
    (void)state;
    tune("good", 100, SECOND, 50);
    store_close(open_on("chip", "rk3588", SOURCE_MEASURED, "key"));
    store_close(open_on("guess", "rk3588-a76", SOURCE_PREDICTED, "key"));
    assert_false(MERGE("never", "good", "chip"));
    assert_contains(error.message, "chip/trials.db of '");
    assert_false(MERGE("good", "guess"));
    assert_contains(error.message, "holds predicted times");
    assert_false(MERGE("never", "good", "absent"));
    assert_contains(error.message, "absent/trials.db");
    assert_int_equal(error.kind, ERROR_INPUT);
    assert_int_not_equal(access(scratch_path("never"), F_OK), 0);
    assert_winner("good", SECOND, 50, 100, 4);
}

/* The shard tunes KEY. Its own plan needs WANTED, and the common one "a" and "b". */
static void make_shard(const char *folder, int index, const char *key, const char *wanted) {
#define TASK(key) "{\"key\":\"" key "\",\"names\":[\"n\"],\"count\":1}"
    char *json = xprintf("{\"index\":%d,\"count\":2,\"split\":\"s\",\"choices\":["
                         "{\"tasks\":[" TASK("%s") "],\"plan\":{\"steps\":[],\"own\":1}},"
                                                   "{\"tasks\":[" TASK("a") "," TASK(
                                                       "b") "],\"plan\":{\"steps\":[]}}]}",
                         index, wanted);
    Store *store = open_on(folder, "rk3588-a76", SOURCE_MEASURED, key);
    assert_ok(store_set_shard(store, json, &error), error);
    store_close(store);
    free(json);
}

static void only_a_covered_plan_is_chosen(void **state) {
    (void)state;
    make_shard("s0", 0, "a", "nobody's");
    make_shard("s1", 1, "b", "another");
    make_shard("t1", 1, "b", "a");
    assert_ok(MERGE("common", "s0", "s1") && MERGE("own", "s0", "t1"), error);
    assert_int_equal(ask("common", "SELECT count(position) FROM tasks"), 2);
    assert_int_equal(ask("common", "SELECT count(*) FROM plan WHERE description NOT LIKE '%own%'"),
                     1);
    assert_int_equal(ask("own", "SELECT count(position) FROM tasks"), 1);
    assert_int_equal(ask("own", "SELECT count(*) FROM plan WHERE description LIKE '%own%'"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(boards_are_not_one_ranking),
        cmocka_unit_test(failures_and_marks_are_kept),
        cmocka_unit_test(unlike_folders_change_nothing),
        cmocka_unit_test(only_a_covered_plan_is_chosen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
