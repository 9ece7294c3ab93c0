/* A table as it lives in git: its bytes, its checksum, and nputune diff. */
#include <math.h>

#include "base/memory.h"
#include "results/table.h"
#include "results/table_checksum.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/sshd.h"

#define COLUMNS "name,op,dtype,m,k,n\n"
#define FIRST_ROW "z,matmul,fp32,9,8,7\n"
#define LAST_ROW "a,matmul,fp32,3,4,5\n"
#define STEP(node) "{\"nodes\":[\"" node "\"],\"rule\":\"dense\",\"target\":\"cpu\"}"
#define PLAN(range, node)                                                                          \
    "{\"steps\":[],\"shapes\":{\"ranges\":{\"s\":\"" range "\"},\"hot\":[{\"sizes\":{\"s\":8},"    \
    "\"serves\":\"s=8\",\"tasks\":{\"m1\":1,\"m2\":10,\"m3\":1,\"m4\":1,\"m5\":1,\"m6\":1,\"m7\":" \
    "1},"                                                                                          \
    "\"plan\":{\"steps\":[" STEP("kept") "," STEP(node) "]}}]}}"

static Error error;
static Arena arena;

static TableEntry entry_of(int m, int count, double time_us, Source source, const char *config) {
    return (TableEntry){.key = arena_printf(&arena, "m%d", m),
                        .op = op_matmul(DTYPE_FP32, m, 8, 8),
                        .count = count,
                        .threads = 1,
                        .config = config,
                        .source = source,
                        .time_us = time_us,
                        .default_us = NAN};
}

static const char *save(const char *name, const char *chip, TableEntry *entries, int count,
                        const char *plan) {
    Table table = {.entries = entries, .entry_count = count, .plan = plan};
    assert_ok(hardware_load(chip, &table.hardware, &error), error);
    assert_ok(table_write(&table, scratch_path(name), &error), error);
    return scratch_path(name);
}

static void tune(const char *list, const char *rows, const char *folder) {
    assert_cli(cli_run("tune", scratch_file(list, rows), "--device=none", "--hw=rk3588-a76",
                       "--out", scratch_path(folder)),
               0, "");
}

static void bytes_are_stable(void **state) {
    (void)state;
    tune("a.csv", COLUMNS FIRST_ROW LAST_ROW, "a");
    tune("b.csv", COLUMNS FIRST_ROW LAST_ROW, "b");
    tune("c.csv", COLUMNS FIRST_ROW "new,matmul,fp32,64,64,64\n" LAST_ROW, "c");
    assert_cli(cli_run("export", scratch_path("a"), "--out", scratch_path("again.json")), 0, "");
    const char *folder = scratch_path("");
    expect_shell(0, "cd '%s' && cmp a/table.json b/table.json && cmp a/table.json again.json",
                 folder);
    expect_shell(1, "cd '%s' && diff a/table.json c/table.json | grep '^<' | grep -v checksum",
                 folder);
    assert_contains(cli_run("diff", scratch_path("a"), scratch_path("b")).out, "No differences");
    assert_contains(cli_run("diff", scratch_path("a"), scratch_path("c")).out, "Added (1):\n  new");
}

/* Reads the table at PATH after the sed script EDIT. */
static bool opens_after(const char *path, const char *edit) {
    expect_shell(0, "sed -e '%s' '%s' > '%s'", edit, path, scratch_path("edited.json"));
    expect_shell(1, "cmp -s '%s' '%s'", path, scratch_path("edited.json"));
    Table table;
    bool ok = table_read(scratch_path("edited.json"), &table, &error);
    table_free(&table);
    return ok;
}

static void checksum_follows_values_only(void **state) {
    (void)state;
    static const char *const harmless[] = {
        "s/$/\\r/",
        "s/^ */\\t/",
        "1s/^/\\xef\\xbb\\xbf/",
        "s/\"a\":1,\"b\":2/\"b\":2,\"a\":1/",
        "s/12\\.5/1.250e1/",
        "s/\"m1\"/\"\\\\u006d1\"/",
        "/\"checksum\"/d",
    };
    static const char *const harmful[] = {
        "s/12\\.5/12.6/", "s/\"a\":1,\"b\":2/\"a\":2,\"b\":1/", "s/measured/emulated/",
        "s/kept/lost/",   "s/\"cores\":4/\"cores\":2/",         "s/\"b\":2/\"c\":2/",
    };
    TableEntry entry = entry_of(1, 1, 12.5, SOURCE_MEASURED, "{\"a\":1,\"b\":2}");
    const char *path = save("t.json", "rk3588-a76", &entry, 1, PLAN("1..9", "x"));
    for (int i = 0; i < COUNT_OF(harmless); i++)
        assert_ok(opens_after(path, harmless[i]), error);
    for (int i = 0; i < COUNT_OF(harmful); i++) {
        assert_false(opens_after(path, harmful[i]));
        assert_contains(error.message, "edited.json: damaged or edited");
        const char *advice = strstr(error.message, "\"checksum\" to \"");
        assert_non_null(advice);
        assert_ok(
            opens_after(path, arena_printf(&arena, "%s;/checksum/s/[0-9a-f]\\{16\\}/%.16s/",
                                           harmful[i], advice + strlen("\"checksum\" to \""))),
            error);
    }
    assert_false(opens_after(path, "2s/1/2/"));
    assert_contains(error.message, "edited.json: made by a newer nputune");
    assert_cli(cli_run("diff", path, SOURCE_DIR "/hw/descriptions/npu-256.json"), 2,
               "npu-256.json: not a table");
    expect_shell(0, "test $(grep -c '\"rule\"' '%s') = 2", path);
}

/* Tables that users hold stop opening if this changes. */
static void checksum_is_frozen(void **state) {
    (void)state;
    cJSON *json = cJSON_Parse("{\"a\":[1.5,\"b\",null,true,false,{}]}");
    assert_string_equal(table_checksum(json).digits, "76ff8d09e8228c53");
    cJSON_Delete(json);
}

static const cJSON *at(const cJSON *json, const char *list, int index, const char *name) {
    return cJSON_GetObjectItem(cJSON_GetArrayItem(cJSON_GetObjectItem(json, list), index), name);
}

static void changes_are_sorted_and_weighted(void **state) {
    (void)state;
    const Source real = SOURCE_MEASURED;
    TableEntry before[] = {
        entry_of(1, 1, 100, real, "{\"a\":1,\"b\":\"x\"}"),
        entry_of(2, 10, 100, real, "{}"),
        entry_of(3, 1, 100, real, "{}"),
        entry_of(4, 1, 100, real, "{\"a\":1,\"b\":2}"),
        entry_of(5, 1, 100, real, "{}"),
        entry_of(6, 1, 100, real, "{}"),
    };
    TableEntry after[] = {
        entry_of(7, 1, 7, real, "{}"),
        entry_of(1, 1, 150, real, "{\"a\":1,\"b\":\"y\"}"),
        entry_of(2, 10, 110, real, "{}"),
        entry_of(3, 1, 50, real, "{}"),
        entry_of(4, 1, 101, real, "{\"b\":2,\"a\":1}"),
        entry_of(5, 1, 900, SOURCE_EMULATED, "{}"),
    };
    const char *a = save("a.json", "rk3588-a76", before, COUNT_OF(before), PLAN("1..9", "x"));
    const char *b = save("b.json", "rk3588-a76", after, COUNT_OF(after), PLAN("1..99", "y"));
    cJSON *json = cli_json(cli_run("diff", a, b, "--json"));
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(json, "slower")), 2);
    assert_string_equal(at(json, "slower", 0, "key")->valuestring, "m2");
    assert_int_equal(at(json, "slower", 0, "weighted_us")->valueint, 100);
    assert_int_equal(at(json, "faster", 0, "change_pct")->valueint, -50);
    assert_true(cJSON_IsNull(at(json, "incomparable", 0, "change_pct")));
    assert_string_equal(at(json, "removed", 0, "key")->valuestring, "m6");
    assert_string_equal(at(json, "added", 0, "key")->valuestring, "m7");
    assert_int_equal(cJSON_GetObjectItem(json, "unchanged")->valueint, 1);
    cJSON_Delete(json);
    CliRun run = cli_run("diff", a, b);
    assert_cli(run, 0, "");
    assert_contains(run.out, "b: \"x\" -> \"y\"");
    assert_contains(run.out, "100 us measured -> 900 us emulated\n");
    assert_contains(run.out, "the 4 in both tables: 1300 -> 1401 us");
    assert_contains(run.out, "Plan:\n  shapes.ranges.s: \"1..9\" -> \"1..99\"\n"
                             "  - s=8: x (dense, on cpu)\n  + s=8: y (dense, on cpu)\n\n");
    assert_cli(cli_run("diff", a, b, "--fail-if-slower", "--threshold=20"), 1, "1 entry is slower");
    assert_cli(cli_run("diff", a, b, "--fail-if-slower", "--threshold=60"), 1,
               "cannot be compared");
    assert_cli(cli_run("diff", a, a, "--fail-if-slower", "--threshold=0"), 0, "");
    after[1].key = "m1 elsewhere";
    run = cli_run("diff", a, save("c.json", "rk3588-a55", after, COUNT_OF(after), NULL));
    assert_contains(run.out, "Other hardware");
    assert_contains(run.out, "key: \"m1\" -> \"m1 elsewhere\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_are_stable),
        cmocka_unit_test(checksum_follows_values_only),
        cmocka_unit_test(checksum_is_frozen),
        cmocka_unit_test(changes_are_sorted_and_weighted),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
