/* From a table for changing shapes to a bundle and a diff, as a user types it. */
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/deploy/small_bundle.h"

static const char *model(void) {
    return small_model("model.onnx", "batch,8,6,width", 16);
}

static void predict(const char *folder, const char *dim, const char *most) {
    assert_cli(cli_run("tune", model(), "--out", folder, "--device", "none", "--hw", "rk3588-a76",
                       "--dim", dim, "--max-shapes", most, "--threads", "1"),
               0, "assuming --dim batch=1");
}

static void tune(const char *folder, const char *option, const char *value) {
    assert_cli(cli_run("tune", model(), "--out", folder, "--dim", "width=8..24", "--max-shapes",
                       "1", "--trials", "1", "--threads", "1", option, value),
               0, "");
}

static CliRun export(const char *folder, const char *from, const char *path) {
    return cli_run("export", folder, "--format", "bundle", "--model", from, "--out", path);
}

static void a_folder_gives_the_same_bundle_without_its_store(void **state) {
    (void)state;
    const char *folder = scratch_path("tuned"), *paths[] = {scratch_path("a"), scratch_path("b")};
    tune(folder, NULL, NULL);
    assert_cli(export(folder, model(), paths[0]), 0, "for width=24\n  for width=1..24");
    assert_int_equal(remove(scratch_path("tuned/trials.db")), 0);
    assert_cli(export(folder, model(), paths[1]), 0, "");
    size_t sizes[2];
    char *first = file_read(paths[0], 1 << 24, &sizes[0], &(Error){0});
    char *second = file_read(paths[1], 1 << 24, &sizes[1], &(Error){0});
    assert_int_equal(sizes[0], sizes[1]);
    assert_memory_equal(first, second, sizes[0]);
    free(first);
    free(second);

    CliRun other = export(folder, small_model("other.onnx", "batch,8,6,width", 24), paths[1]);
    assert_cli(other, 2, "another model");
    assert_contains(other.err, "k24");
    assert_cli(cli_run("explain", model(), "--table", folder, "--dim", "batch=1", "--dim",
                       "width=9", "--stage", "fused"),
               0, "width=9 is no hot shape");
}

static void a_lone_shard_is_told_to_merge(void **state) {
    (void)state;
    const char *folder = scratch_path("shard");
    tune(folder, "--shard", "0/2");
    assert_cli(cli_run("export", folder, "--out", "-"), 0, "nputune merge");
}

static double number_at(const cJSON *json, const char *const *path) {
    for (; *path; path++)
        json = cJSON_GetObjectItem(json, *path);
    assert_true(cJSON_IsNumber(json));
    return json->valuedouble;
}

static void another_range_changes_the_generic_entries(void **state) {
    (void)state;
    const char *before = scratch_path("before"), *after = scratch_path("after");
    predict(before, "width=8..24", "1");
    predict(after, "width=16..24", "1");
    cJSON *json = cli_json(cli_run("diff", before, after, "--json"));
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(json, "added")), 0);
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(json, "removed")), 0);
    assert_true(cJSON_GetArraySize(cJSON_GetObjectItem(json, "incomparable")) > 0);
    assert_true(
        number_at(json, (const char *[]){"totals", "predicted", "after_us", NULL}) ==
        number_at(json, (const char *[]){"shapes", "width=24", "predicted", "after_us", NULL}));
    cJSON_Delete(json);
}

static void printed_json_is_valid_utf8(void **state) {
    (void)state;
    const char *folder = scratch_path("names");
    predict(folder, "width=8,16", "2");
    CliRun run = cli_run("export", folder, "--out", scratch_path("caf\xe9.json"), "--json");
    assert_cli(run, 0, "");
    assert_contains(run.out, "caf\xef\xbf\xbd.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_gives_the_same_bundle_without_its_store),
        cmocka_unit_test(a_lone_shard_is_told_to_merge),
        cmocka_unit_test(another_range_changes_the_generic_entries),
        cmocka_unit_test(printed_json_is_valid_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
