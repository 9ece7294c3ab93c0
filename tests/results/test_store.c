#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "results/database.h"
#include "results/report.h"
#include "results/table.h"
#include "tests/support/support.h"

#define STANDARD "{\"tile\":1}"
#define SECOND "{\"tile\":2}"
#define THIRD "{\"tile\":3}"

static Error error;
static Hardware hardware;

static Store *open_with_task(const char *folder, const char *key) {
    static const char *const names[] = {"=*/ \"x\" <b>"};
    assert_ok(hardware_load("rk3588-a76", &hardware, &error), error);
    Store *store = store_open(scratch_path(folder), &hardware, SOURCE_MEASURED, &error);
    assert_ok(store, error);
    StoredTask task = {.key = key,
                       .op = op_matmul(DTYPE_FP32, 3, 4, 5),
                       .names = names,
                       .name_count = 1,
                       .count = 2,
                       .threads = 1,
                       .default_config = STANDARD,
                       .default_predicted_us = 77};
    assert_ok(store_begin_run(store, "ops.csv", "model", 0, &error), error);
    assert_ok(store_set_workload(store, &task, 1, &error), error);
    return store;
}

/* A time of NAN is a crash, and one of 0 a trial that never finishes. */
static void add(Store *store, const char *config, int round, double time_us) {
    static const NamedValue terms[] = {{"mac", 12.5}};
    StoredTrial trial = {
        .task = 1,
        .config = config,
        .is_default = strcmp(config, STANDARD) == 0,
        .phase = round ? PHASE_FINAL : PHASE_SEARCH,
        .round = round,
        .predicted_us = 50,
        .terms = {terms, 1},
        .finished = time_us != 0,
        .timing = {isnan(time_us) ? OUTCOME_CRASHED : OUTCOME_OK, .time_us = time_us},
    };
    assert_ok(store_add_trials(store, &trial, 1, &error), error);
}

static void assert_winner(Store *store, const char *config, int time_us, double default_us,
                          Source source) {
    Table table;
    assert_ok(table_from_store(store, &table, &error), error);
    assert_int_equal(table.entry_count, 1);
    assert_string_equal(table.entries[0].config, config);
    assert_int_equal((int)table.entries[0].time_us, time_us);
    assert_true(isnan(default_us) ? isnan(table.entries[0].default_us)
                                  : table.entries[0].default_us == default_us);
    assert_int_equal(table.entries[0].source, source);
    table_free(&table);
}

static void winner_follows_the_trials(void **state) {
    (void)state;
    Store *store = open_with_task("winner", "key");
    add(store, SECOND, 0, 0);
    assert_winner(store, STANDARD, 77, NAN, SOURCE_PREDICTED);
    add(store, STANDARD, 0, 100);
    add(store, SECOND, 0, 80);
    add(store, THIRD, 0, 81);
    assert_winner(store, SECOND, 80, 100, SOURCE_MEASURED);
    add(store, STANDARD, 1, 130);
    add(store, SECOND, 1, 120);
    add(store, THIRD, 1, 110);
    assert_winner(store, THIRD, 110, 130, SOURCE_MEASURED);
    add(store, "{\"tile\":4}", 0, 70);
    assert_winner(store, "{\"tile\":4}", 70, 100, SOURCE_MEASURED);
    add(store, "{\"tile\":4}", 2, NAN);
    assert_winner(store, SECOND, 80, 100, SOURCE_MEASURED);
    add(store, SECOND, 3, 105);
    assert_winner(store, STANDARD, 100, 100, SOURCE_MEASURED);
    store_close(store);

    store = open_with_task("winner", "another key");
    assert_winner(store, STANDARD, 77, NAN, SOURCE_PREDICTED);
    store_close(store);
}

static void a_default_left_in_flight_is_named(void **state) {
    (void)state;
    Store *store = open_with_task("in-flight", "key");
    const char *const configs[] = {SECOND, STANDARD, THIRD};
    for (int step = 0; step < 3; step++) {
        Table table;
        add(store, configs[step], 0, step < 2 ? 0 : 80);
        assert_ok(table_from_store(store, &table, &error), error);
        assert_int_equal(table_check_hangs(&table, &error), step != 1);
        table_free(&table);
    }
    store_close(store);
}

static void trials_survive_a_kill(void **state) {
    (void)state;
    store_close(open_with_task("killed", "key"));
    pid_t child = fork();
    if (child == 0) {
        add(open_with_task("killed", "key"), STANDARD, 0, 42);
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    Store *store = open_with_task("killed", "key");
    assert_winner(store, STANDARD, 42, 42, SOURCE_MEASURED);
    store_close(store);
}

static void superseded_trials_are_kept_but_not_ranked(void **state) {
    (void)state;
    Store *store = open_with_task("superseded", "key");
    add(store, STANDARD, 0, 100);
    StoredTrial trial = {
        .task = 1, .config = SECOND, .finished = true, .timing.time_us = 60, .device = "board"};
    assert_ok(store_add_trials(store, &trial, 1, &error), error);
    assert_winner(store, SECOND, 60, 100, SOURCE_MEASURED);
    assert_ok(store_supersede_trial(store, trial.id, &error), error);
    assert_winner(store, STANDARD, 100, 100, SOURCE_MEASURED);
    Arena arena = {0};
    StoredTrial *trials;
    int count;
    assert_ok(store_trials(store, 1, &arena, &trials, &count, &error), error);
    assert_int_equal(count, 2);
    assert_true(!trials[0].device && !trials[0].superseded && trials[1].superseded);
    assert_string_equal(trials[1].device, "board");
    arena_free(&arena);
    store_close(store);
}

static void older_stores_open_whole(void **state) {
    (void)state;
    for (int version = 1; version <= 2; version++) {
        Store *store = open_with_task(version == 1 ? "first" : "second", "key");
        add(store, STANDARD, 0, 100);
        add(store, SECOND, 0, 80);
        assert_ok(sql_script(store,
                             "ALTER TABLE trials DROP device; ALTER TABLE trials DROP superseded;"
                             "ALTER TABLE trials DROP first_id; ALTER TABLE runs DROP token;"
                             "ALTER TABLE runs DROP shard; PRAGMA user_version = 2",
                             &error),
                  error);
        if (version == 1)
            assert_ok(sql_script(store, "DROP TABLE plan; PRAGMA user_version = 1", &error), error);
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s", store->path);
        store_close(store);

        struct stat before, after;
        assert_int_equal(chmod(path, 0444) | stat(path, &before), 0);
        store = store_open_existing(scratch_path(version == 1 ? "first" : "second"), &error);
        assert_ok(store, error);
        assert_winner(store, SECOND, 80, 100, SOURCE_MEASURED);
        store_close(store);
        assert_int_equal(stat(path, &after) | chmod(path, 0644), 0);
        assert_memory_equal(&before.st_mtim, &after.st_mtim, sizeof after.st_mtim);

        store = open_with_task(version == 1 ? "first" : "second", "key");
        add(store, THIRD, 0, 90);
        assert_winner(store, SECOND, 80, 100, SOURCE_MEASURED);
        store_close(store);
    }
}

static void assert_refused(const Hardware *other, Source source, const char *message) {
    assert_null(store_open(scratch_path("refusing"), other, source, &error));
    assert_contains(error.message, message);
}

static void wrong_stores_are_refused(void **state) {
    (void)state;
    Store *store = open_with_task("refusing", "key");
    assert_refused(&hardware, SOURCE_MEASURED, "another nputune");
    store_close(store);
    assert_refused(&(Hardware){.identity = "Other chip"}, SOURCE_MEASURED, "not of 'Other chip'");
    assert_refused(&hardware, SOURCE_PREDICTED, "holds measured times");
    store = open_with_task("refusing", "key");
    assert_ok(sql_script(store, "PRAGMA user_version = 99", &error), error);
    store_close(store);
    assert_refused(&hardware, SOURCE_MEASURED, "newer");
    scratch_file("refusing/trials.db", "Some text that is no database at all.");
    assert_refused(&hardware, SOURCE_MEASURED, "not a store");
}

static void table_reads_back_and_report_compares(void **state) {
    (void)state;
    Store *store = open_with_task("files", "key");
    add(store, SECOND, 0, 40);
    Table table, back;
    Text first = {0}, second = {0}, report = {0};
    assert_ok(table_from_store(store, &table, &error), error);
    table_format_json(&table, &first);
    assert_contains(first.data, "\"default_us\": null");
    assert_ok(table_read(scratch_file("table.json", first.data), &back, &error), error);
    table_format_json(&back, &second);
    assert_string_equal(first.data, second.data);
    table_free(&back);

    first.data[first.length / 2] = '\0';
    assert_false(table_read(scratch_file("cut.json", first.data), &back, &error));
    assert_contains(error.message, "cut short");
    assert_false(table_read(scratch_file("new.json", "{\"format\":2}"), &back, &error));
    assert_contains(error.message, "newer");

    assert_ok(report_format_csv(store, &report, &error), error);
    assert_contains(report.data, "model_mac_us\n\"'=*/ ");
    assert_contains(report.data, ",50,40,25,");
    text_free(&first);
    text_free(&second);
    text_free(&report);
    table_free(&table);
    store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(winner_follows_the_trials),
        cmocka_unit_test(trials_survive_a_kill),
        cmocka_unit_test(superseded_trials_are_kept_but_not_ranked),
        cmocka_unit_test(older_stores_open_whole),
        cmocka_unit_test(wrong_stores_are_refused),
        cmocka_unit_test(table_reads_back_and_report_compares),
        cmocka_unit_test(a_default_left_in_flight_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
