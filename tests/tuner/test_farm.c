/* Shards and their merge, against a single run on a deterministic device. */
#include "base/file.h"
#include "results/table.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/model_builder.h"

static Error error;

static CliRun tune_list(const char *out, const char *shard) {
    const char *list = scratch_file("layers.csv", "name,op,dtype,m,k,n,const_b,count\n"
                                                  "small,matmul,int8,13,17,19,1,3\n"
                                                  "refused,matmul,int8,8,8,8,0,1\n"
                                                  "large,matmul,int8,24,64,40,1,1\n"
                                                  "twin,matmul,int8,13,17,19,1,1\n");
    return cli_run("tune", list, "--out", scratch_path(out), "--device", "rknpu-emu", "--strategy",
                   "random", "--trials", "2", shard ? "--shard" : NULL, shard);
}

static void assert_same_entries(const char *one, const char *other) {
    cJSON *tables[2];
    for (int index = 0; index < 2; index++) {
        char *text = file_read(scratch_path(index ? other : one), TABLE_MAX_BYTES, NULL, &error);
        assert_ok(text, error);
        tables[index] = cJSON_Parse(text);
        free(text);
    }
    assert_true(cJSON_Compare(cJSON_GetObjectItem(tables[0], "entries"),
                              cJSON_GetObjectItem(tables[1], "entries"), true));
    cJSON_Delete(tables[0]);
    cJSON_Delete(tables[1]);
}

static void wrong_shards_are_explained(void **state) {
    (void)state;
    assert_cli(tune_list("no", "4/4"), 2, "--array=0-3");
    assert_cli(tune_list("no", "0/0"), 2, "N must be");
    static const char *const malformed[] = {"/", "1", "1/", "-1/2", "1/2x"};
    for (size_t index = 0; index < sizeof malformed / sizeof *malformed; index++)
        assert_cli(tune_list("no", malformed[index]), 2, "expected I/N");
}

static void shards_of_a_list_equal_one_run(void **state) {
    (void)state;
    assert_cli(tune_list("whole", NULL), 0, "4 trials");
    assert_cli(tune_list("0", "0/3"), 0, "has 1 task");
    assert_cli(tune_list("1", "1/3"), 0, "has 1 task");
    assert_cli(tune_list("2", "2/3"), 0, "has 0 tasks");
    const char *out = scratch_path("merged");
    CliRun run = cli_run("merge", scratch_path("1"), "--out", out, "--json");
    assert_cli(run, 0, "missing shards 0/3, 2/3");
    assert_contains(run.out, "\"missing_tasks\":1,\"missing_shards\":[0,2]");
    run = cli_run("merge", scratch_path("2"), scratch_path("0"), out, "--out", out, "--json");
    assert_contains(run.out, "\"tasks\":2,\"trials\":4,");
    assert_contains(run.out, "\"missing_shards\":[]");
    assert_same_entries("whole/table.json", "merged/table.json");
    assert_cli(tune_list("merged", NULL), 0, "0 trials");
    assert_cli(cli_run("merge", scratch_path("0"), "--out", out), 0, "2 tasks and 4 trials");
    assert_same_entries("whole/table.json", "merged/table.json");
}

static void shards_of_a_model_give_a_plan(void **state) {
    (void)state;
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "1,8,6,6");
    model_constant(&model, "w", 1, "16,8,1,1", NULL, sizeof(float[16][8]));
    model_constant(&model, "v", 1, "8,16,1,1", NULL, sizeof(float[16][8]));
    model_node(&model, "Conv", "x,w", "a", "");
    model_node(&model, "Relu", "a", "b", "");
    model_node(&model, "Conv", "b,v", "c", "");
    model_node(&model, "Add", "c,x", "y", "");
    model_output(&model, "y");
    const char *path = model_save(&model, "model.onnx");
    const char *folders[] = {scratch_path("m0"), scratch_path("m1")};
    for (int index = 0; index < 2; index++)
        assert_cli(cli_run("tune", path, "--out", folders[index], "--device", "rknpu-emu",
                           "--precision", "fp16", "--trials", "1", "--shard",
                           index ? "1/2" : "0/2"),
                   0, "shard");
    assert_cli(cli_run("merge", folders[1], folders[0], "--out", scratch_path("m")), 0, "2 tasks");
    Table table;
    assert_ok(table_read(scratch_path("m/table.json"), &table, &error), error);
    assert_contains(table.plan, "\"source\":\"emulated\"");
    table_free(&table);
    assert_cli(cli_run("run", path, "--table", scratch_path("m/table.json"), "--strict", "--device",
                       "rknpu-emu"),
               0, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_shards_are_explained),
        cmocka_unit_test(shards_of_a_list_equal_one_run),
        cmocka_unit_test(shards_of_a_model_give_a_plan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
