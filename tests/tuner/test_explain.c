/* The explain command and the report's timelines, as a user meets them. */
#include "base/file.h"
#include "tests/tuner/cli.h"

static const char *layer(void) {
    return scratch_file("layer.csv", "name,op,dtype,in_c,in_h,in_w,out_c,kh,kw,pad,activation\n"
                                     "<conv>,conv2d,int8,32,12,12,32,3,3,1,relu\n");
}

static const cJSON *field(const cJSON *json, const char *name) {
    const cJSON *item = cJSON_GetObjectItem(json, name);
    assert_non_null(item);
    return item;
}

static void every_target_has_every_stage(void **state) {
    (void)state;
    static const char *const targets[] = {"rk3588-a76", "rk3588", "npu-256"};
    static const char *const parts[] = {
        "t3 = relu(t2)", "requantise + relu}", "tile of",   "dependences",
        "child:",        "// step 0",          "bottleneck"};
    for (int target = 0; target < 3; target++) {
        cJSON *json = cli_json(cli_run("explain", layer(), "--hw", targets[target], "--json"));
        for (int stage = 0; stage < 7; stage++)
            assert_contains(
                field(cJSON_GetArrayItem(field(json, "stages"), stage), "text")->valuestring,
                parts[stage]);
        cJSON_Delete(json);
    }
}

static void later_npu_tasks_are_differences(void **state) {
    (void)state;
    CliRun run = cli_run("explain", layer(), "--hw", "rk3588", "--stage", "code", "--config",
                         "default row_tiles=2 job_tasks=2");
    assert_cli(run, 0, "");
    assert_contains(run.out, "WEIGHT_KERNELS=32");
    const char *second = strstr(run.out, "task 1: 130 words, as in the task before");
    assert_non_null(second);
    assert_contains(second, "-> input#0 + 960"); /* 5 rows of 12 atoms */
    assert_null(strstr(second, "WEIGHT_KERNELS"));
}

static void an_illegal_point_gets_its_numbers(void **state) {
    (void)state;
    CliRun run = cli_run("explain", layer(), "--hw", "npu-256", "--json", "--config",
                         "out_channels=32,in_channels=32,rows=12,columns=12,depth=4,keep=none");
    assert_cli(run, 2, "do not fit in SRAM");
    assert_contains(run.out, "\"legal\":false");
    assert_contains(run.out, "32,768");
    assert_cli(cli_run("explain", layer(), "--hw", "npu-256", "--config", "depth=9"), 2,
               "one of 1, 2, 3, 4");
    assert_cli(cli_run("explain", layer(), "--stage", "graph", "--config", "default"), 2,
               "no bearing");
}

static void assert_report_has(const char *part) {
    Error error;
    size_t size;
    char *page = file_read(scratch_path("tuned/report.html"), 1 << 20, &size, &error);
    assert_ok(page, error);
    assert_contains(page, part);
    free(page);
}

static void a_tuned_folder_gives_times_and_timelines(void **state) {
    (void)state;
    const char *folder = scratch_path("tuned");
    assert_cli(cli_run("tune", layer(), "--device", "dma-sim", "--trials", "3", "--out", folder), 0,
               "");
    cJSON *json = cli_json(cli_run("explain", layer(), "--device", "dma-sim", "--table", folder,
                                   "--config", "default", "--json"));
    const cJSON *task = field(json, "tasks")->child;
    assert_string_equal(field(field(task, "trial"), "source")->valuestring, "emulated");
    assert_float_equal(field(field(task, "trial"), "time_us")->valuedouble,
                       field(field(field(task, "cost"), "emulated"), "time_us")->valuedouble, 0.01);
    cJSON_Delete(json);
    CliRun run = cli_run("explain", layer(), "--hw", "npu-256", "--table", folder, "--config",
                         "depth=1,rows=1,columns=5");
    assert_cli(run, 0, "");
    assert_contains(run.out, "-> 5");
    assert_contains(run.out, "times the winner's");
    assert_contains(run.out, "trials.db: not tried");

    assert_cli(cli_run("report", folder), 0, "");
    assert_report_has("&lt;conv&gt;, simulated");
    assert_report_has("<rect class='load latency'");
    assert_report_has("<rect class='array'");
    assert_report_has("<rect class='store'");
}

/* Together the layers outgrow the caches, which the prediction for each allows for. */
static void a_cpus_prediction_is_the_tunings(void **state) {
    (void)state;
    const char *list = scratch_file("many.csv", "op,dtype,m,k,n,count\nmatmul,fp32,2,256,256,99\n");
    const char *folder = scratch_path("predicted");
    assert_cli(cli_run("tune", list, "--device", "none", "--hw", "rk3588-a76", "--threads", "1",
                       "--out", folder),
               0, "");
    cJSON *json = cli_json(cli_run("explain", list, "--hw", "rk3588-a76", "--table", folder,
                                   "--stage", "cost", "--json"));
    const cJSON *task = field(json, "tasks")->child;
    assert_float_equal(field(field(task, "table"), "time_us")->valuedouble,
                       field(field(task, "cost"), "predicted_us")->valuedouble, 0.01);
    cJSON_Delete(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_target_has_every_stage),
        cmocka_unit_test(later_npu_tasks_are_differences),
        cmocka_unit_test(an_illegal_point_gets_its_numbers),
        cmocka_unit_test(a_tuned_folder_gives_times_and_timelines),
        cmocka_unit_test(a_cpus_prediction_is_the_tunings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
