/* The commands on a simulated dma-npu, whose cycles are the same on every machine. */
#include "base/memory.h"
#include "results/json.h"
#include "results/table.h"
#include "tests/tuner/cli.h"

static const char naive_point[] =
    "groups=1,out_channels=32,in_channels=16,kernel_rows=3,columns=1,rows=1,keep=none,depth=1";

static const char *grouped_layer(void) {
    return scratch_file("grouped.csv",
                        "name,op,dtype,in_c,in_h,in_w,out_c,kh,kw,stride,pad,groups\n"
                        "grouped,conv2d,int8,128,56,56,128,3,3,1,1,4\n");
}

static const char *small_layer(void) {
    return scratch_file("small.csv", "name,op,dtype,m,k,n\nsmall,matmul,int8,196,384,64\n");
}

static const char *describe(const char *name, DmaDescription (*change)(DmaDescription)) {
    Hardware hardware;
    Error error;
    Arena arena = {0};
    assert_ok(hardware_load("npu-256", &hardware, &error), error);
    hardware.dma = change(hardware.dma);
    const char *path = scratch_file(name, json_take_text(hardware_to_json(&hardware), &arena));
    arena_free(&arena);
    return path;
}

static DmaDescription halve_sram(DmaDescription chip) {
    chip.sram_bytes /= 2;
    return chip;
}

static DmaDescription quadruple_latency(DmaDescription chip) {
    chip.dma_latency_cycles *= 4;
    return chip;
}

static DmaDescription add_fp16(DmaDescription chip) {
    chip.step_cycles[DTYPE_FP16] = 2;
    return chip;
}

static Table tune(const char *layers, const char *folder, const char *device, const char *chip) {
    const char *out = scratch_path(folder);
    assert_cli(
        cli_run("tune", layers, "--out", out, "--device", device, "--hw", chip, "--trials", "2"), 0,
        "(0 failed)");
    Table table;
    Error error;
    Arena arena = {0};
    assert_ok(table_read(arena_printf(&arena, "%s/table.json", out), &table, &error), error);
    arena_free(&arena);
    return table;
}

static double first_number(CliRun run, const char *list, const char *field) {
    cJSON *json = cli_json(run);
    const cJSON *first = cJSON_GetArrayItem(cJSON_GetObjectItem(json, list), 0);
    double number = cJSON_GetNumberValue(cJSON_GetObjectItem(first, field));
    cJSON_Delete(json);
    return number;
}

static void the_grouped_convolution_is_ten_times_its_naive_tile(void **state) {
    (void)state;
    CliRun explained =
        cli_run("explain", grouped_layer(), "--hw", "npu-256", "--config", naive_point);
    assert_contains(explained.out, "4,608 + 144 + 128 = 4,880");

    Table table = tune(grouped_layer(), "grouped", "dma-sim", "npu-256");
    TableEntry *entry = &table.entries[0];
    assert_int_equal(entry->source, SOURCE_EMULATED);
    assert_true(entry->peak_us >= 0.95 * entry->time_us);

    Error error;
    const char *naive = scratch_path("naive.json");
    entry->config = "{\"groups\":1,\"out_channels\":32,\"in_channels\":16,\"kernel_rows\":3,"
                    "\"columns\":1,\"rows\":1,\"keep\":\"none\",\"depth\":1}";
    assert_ok(table_write(&table, naive, &error), error);
    assert_true(first_number(cli_run("time", naive, "--json"), "entries", "time_us") >=
                10 * entry->time_us);
    table_free(&table);
}

static void the_description_decides_the_winner(void **state) {
    (void)state;
    Table tables[] = {
        tune(small_layer(), "usual", "dma-sim", "npu-256"),
        tune(small_layer(), "cramped", "dma-sim", describe("cramped.json", halve_sram)),
        tune(small_layer(), "distant", "dma-sim", describe("distant.json", quadruple_latency)),
    };
    for (int i = COUNT_OF(tables) - 1; i >= 0; i--) {
        if (i > 0) {
            assert_string_not_equal(tables[i].entries[0].config, tables[0].entries[0].config);
            assert_true(tables[i].entries[0].time_us > tables[0].entries[0].time_us);
        }
        table_free(&tables[i]);
    }
}

static void predictions_need_no_device_and_follow_the_clock(void **state) {
    (void)state;
    Table table = tune(small_layer(), "predicted", "none", "npu-256");
    assert_int_equal(table.entries[0].source, SOURCE_PREDICTED);
    const char *slow =
        scratch_file("slow.csv", "op,dtype,m,k,n,npu_mhz\nmatmul,int8,196,384,64,250\n");
    double slow_us =
        first_number(cli_run("predict", slow, "--hw", "npu-256", "--json"), "rows", "predicted_us");
    assert_float_equal(slow_us / table.entries[0].time_us, 2, 0.001);
    table_free(&table);
}

static void what_the_chip_lacks_is_refused_with_a_remedy(void **state) {
    (void)state;
    const char *list = scratch_file("float.csv", "op,dtype,m,k,n\nmatmul,fp32,8,8,8\n");
    const char *out = scratch_path("refused"), *half = describe("half.json", add_fp16);
    assert_cli(cli_run("tune", list, "--out", out, "--device", "dma-sim"), 2, "int8 model");
    assert_cli(cli_run("predict", list, "--hw", half), 2, "--precision fp16");
    assert_cli(cli_run("predict", list, "--hw", half, "--precision", "fp16"), 0, "");
    assert_cli(cli_run("calibrate", list, "--hw", "npu-256", "--out", out), 2,
               "no constant to fit");
}

static void reduce_takes_the_chip_from_a_tuned_folder(void **state) {
    (void)state;
    const char *out = scratch_path("own-chip");
    assert_cli(cli_run("tune", small_layer(), "--out", out, "--hw",
                       describe("own-chip.json", halve_sram), "--trials", "1"),
               0, "");
    CliRun run = cli_run("reduce", out, "--out", scratch_path("bug"));
    assert_cli(run, 0, "");
    assert_contains(run.out, "No trial of the tuning failed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_grouped_convolution_is_ten_times_its_naive_tile),
        cmocka_unit_test(the_description_decides_the_winner),
        cmocka_unit_test(predictions_need_no_device_and_follow_the_clock),
        cmocka_unit_test(what_the_chip_lacks_is_refused_with_a_remedy),
        cmocka_unit_test(reduce_takes_the_chip_from_a_tuned_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
