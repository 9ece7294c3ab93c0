/* Tuning a model whose shapes change, and the commands that read its table. */
#include <math.h>

#include "base/memory.h"
#include "kernels/trial.h"
#include "results/networks.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/model_builder.h"
#include "tuner/targets.h"

static const char *two_layers(void) {
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "rows,16");
    model_constant(&model, "v", 1, "16,24", NULL, sizeof(float[16][24]));
    model_constant(&model, "w", 1, "24,8", NULL, sizeof(float[24][8]));
    model_node(&model, "MatMul", "x,v", "first", "");
    model_node(&model, "Relu", "first", "positive", "");
    model_node(&model, "MatMul", "positive,w", "second", "");
    model_output(&model, "second");
    return model_save(&model, "two.onnx");
}

/* EXPECTED has what each network serves, followed by a semicolon. Each must have both layers. */
static void assert_networks(const char *folder, const char *expected) {
    Table table;
    Error error;
    assert_ok(table_read_or_folder(folder, &table, &error), error);
    TableNetworks networks = table_networks(&table, &table.arena);
    const char *found = "";
    for (int i = 0; i < networks.count; i++) {
        found = arena_printf(&table.arena, "%s%s;", found, networks.items[i].serves);
        int layers = 0;
        for (int entry = 0; entry < table.entry_count; entry++)
            if (networks.items[i].generic == (table.entries[entry].op.varying != 0))
                layers += networks.items[i].counts[entry];
        assert_int_equal(layers, 2);
    }
    assert_string_equal(found, expected);
    assert_int_equal(table.entry_count, 2 * networks.count);
    table_free(&table);
}

static void a_range_is_tuned_resumed_and_timed(void **state) {
    (void)state;
    const char *out = scratch_path("range");
    const char *counts = scratch_file("counts.csv", "rows,count\n12,90\n40,5\n9,5\n500,1\n");
    for (int run = 0; run < 2; run++) {
        CliRun tuned =
            cli_run("tune", two_layers(), "--out", out, "--dim", "rows=8..40", "--threads", "1",
                    "--trials", "2", "--max-shapes", "1", "--shape-counts", counts);
        assert_cli(tuned, 0, run ? "0 trials (0 failed)" : "8 trials (0 failed)");
        assert_contains(tuned.err, "the first is row 5");
        assert_contains(tuned.out, "rows=12, 90% of runs: specialised");
        assert_contains(tuned.out, "any(m=3,9,9,40,40)");
        assert_networks(out, "rows=12;rows=1..40;");
    }
    cJSON *json = cli_json(cli_run("time", out, "--seconds", "0", "--json"));
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(json, "totals_us")), 2);
    cJSON_Delete(json);
    assert_cli(cli_run("replay", out), 0, "left out 2 generic tasks");
}

static void a_short_list_needs_no_generic_kernel(void **state) {
    (void)state;
    const char *out = scratch_path("list");
    assert_cli(cli_run("tune", two_layers(), "--out", out, "--dim", "rows=1,4,8", "--device",
                       "none", "--hw", "rk3588", "--precision", "fp16"),
               0, "3 of 3: specialised kernels for rows=1");
    assert_networks(out, "rows=8;rows=4;rows=1;");
}

static void no_time_still_gives_every_shape(void **state) {
    (void)state;
    const char *out = scratch_path("hurried");
    assert_cli(cli_run("tune", two_layers(), "--out", out, "--dim", "rows=16..32:8", "--time-limit",
                       "0.001"),
               0, "ended by --time-limit");
    assert_networks(out, "rows=32;rows=16;rows=8..32:8;");
}

static void shards_merge_into_the_whole(void **state) {
    (void)state;
    const char *shards[] = {"0/2", "1/2"}, *folders[] = {scratch_path("a"), scratch_path("b")};
    for (int i = 0; i < COUNT_OF(shards); i++)
        assert_cli(cli_run("tune", two_layers(), "--out", folders[i], "--dim", "rows=8..40",
                           "--max-shapes", "1", "--device", "none", "--hw", "rk3588-a76", "--shard",
                           shards[i]),
                   0, "has 2 tasks");
    assert_cli(cli_run("merge", folders[0], folders[1], "--out", scratch_path("all")), 0,
               "4 tasks");
    assert_networks(scratch_path("all"), "rows=40;rows=1..40;");
}

static void bad_options_are_refused(void **state) {
    (void)state;
    const char *out = scratch_path("bad");
    assert_cli(cli_run("tune", two_layers(), "--out", out, "--dim", "rows=4", "--max-shapes", "2"),
               2, "need a --dim with a range");
    assert_cli(cli_run("tune", two_layers(), "--out", out, "--dim", "row=4..8"), 2,
               "no dimension of that name");
}

/* With CHANGE added to one ELEMENT of what is expected. */
static bool passes_when_off(Device *device, Candidate candidate, size_t element, float change) {
    Error error;
    const Blob *right = candidate.expectation.expected;
    Blob *changed = candidate.expectation.expected = blob_new(right->size, &error);
    assert_ok(changed, error);
    memcpy(changed->data, right->data, right->size);
    ((float *)changed->data)[element] += change;
    Timing timing;
    TimingOptions options = {.min_runs = 1, .max_runs = 1, .deadline_s = 10};
    assert_ok(device->time(device, &candidate, 1, &options, &timing, &error), error);
    blob_release(changed);
    return timing.outcome == OUTCOME_OK;
}

/* The kernel must be checked at each shape, and predicted by their mean. */
static void a_generic_task_stands_for_all_its_shapes(void **state) {
    (void)state;
    Error error;
    Device *device = device_open("cpu", &error);
    assert_ok(device, error);
    Op op = op_matmul(DTYPE_FP32, 7, 5, 3);
    op.varying = VARY_IN_W;
    op.shapes[op.shape_count++] = op_shape(&op);
    op.in_w = 33;
    op.shapes[op.shape_count++] = op_shape(&op);
    const Target *target = target_for_op(&device->hardware, &op);
    Space space;
    assert_ok(space_open(&space, target->generator, &device->hardware, &op, 1, &error), error);
    Config config = target->generator->default_config(&space);
    Prediction mean, small, large;
    const CostModel *single = target_for_op(&device->hardware, &space.shapes[0].op)->model;
    target->model->predict(&space, &config, &mean);
    single->predict(&space.shapes[0], &config, &small);
    single->predict(&space.shapes[1], &config, &large);
    assert_true(fabs(2 * mean.time_us - small.time_us - large.time_us) < 1e-9);

    TrialData *data = trial_data_new(&space, 1, &error);
    Build build = {0};
    Candidate candidate;
    assert_ok(data && trial_build(data, &config, &build, &candidate, &error), error);
    size_t last = candidate.expectation.expected->size / sizeof(float) - 1;
    assert_true(passes_when_off(device, candidate, 0, 0));
    assert_false(passes_when_off(device, candidate, 0, 8));
    assert_false(passes_when_off(device, candidate, last, 8));
    build_free(&build);
    trial_data_free(data);
    space_close(&space);
    device->close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_is_tuned_resumed_and_timed),
        cmocka_unit_test(a_short_list_needs_no_generic_kernel),
        cmocka_unit_test(no_time_still_gives_every_shape),
        cmocka_unit_test(shards_merge_into_the_whole),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(a_generic_task_stands_for_all_its_shapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
