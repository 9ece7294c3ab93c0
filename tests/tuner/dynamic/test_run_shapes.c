/* The run command on a table for changing shapes. */
#include <math.h>
#include <stdio.h>

#include "tests/tuner/cli.h"
#include "tests/tuner/deploy/small_bundle.h"
#include "tuner/runner/files.h"

static const char *tune(const char *model, const char *name, const char *device) {
    const char *folder = scratch_path(name);
    assert_cli(cli_run("tune", model, "--out", folder, "--device", device, "--dim", "batch=1",
                       "--dim", "width=8..24", "--max-shapes", "1", "--trials", "1", "--threads",
                       "1", strcmp(device, "cpu") == 0 ? NULL : "--precision", "fp16"),
               0, "");
    return folder;
}

static Tensor read_output(cJSON *json, const char *program) {
    assert_string_equal(cJSON_GetStringValue(cJSON_GetObjectItem(json, "program")), program);
    Tensor tensor;
    Error error;
    const char *path = cJSON_GetStringValue(cJSON_GetObjectItem(json, "outputs")->child);
    assert_ok(tensor_read_npy(path, &tensor, &error), error);
    cJSON_Delete(json);
    return tensor;
}

/* Random inputs are the same for the same shape. */
static void check_generic(const char *model, const char *table, const char *device,
                          double tolerance) {
    const char *out = scratch_path("out");
    Tensor got =
        read_output(cli_json(cli_run("run", model, "--table", table, "--device", device, "--strict",
                                     "--dim", "width=5", "--output-dir", out, "--json")),
                    "generic");
    Tensor wanted = read_output(cli_json(cli_run("run", model, "--dim", "batch=1", "--dim",
                                                 "width=5", "--output-dir", out, "--json")),
                                "static");
    assert_memory_equal(got.dims, wanted.dims, 4 * sizeof(Dim));
    for (int64_t i = 0; i < tensor_count(&got); i++)
        assert_true(fabs(tensor_real(&got, i) - tensor_real(&wanted, i)) < tolerance);
    tensor_release(&got);
    tensor_release(&wanted);
}

static void each_shape_takes_its_program(void **state) {
    (void)state;
    const char *model = small_model("cpu.onnx", "batch,8,6,width", 16);
    const char *table = tune(model, "cpu", "cpu");
    check_generic(model, table, "cpu", 1e-5);
    CliRun hot = cli_run("run", model, "--table", table, "--strict");
    assert_cli(hot, 0, "");
    assert_contains(hot.out, "Program: specialised, at width=24");
    assert_cli(cli_run("run", model, "--table", table, "--strict", "--dim", "width=25"), 2,
               "no program for this shape");
    assert_cli(cli_run("run", model, "--table", table, "--strict", "--shape", "x=2x8x6x9"), 2,
               "no program for this shape");
}

static void a_busy_band_gets_its_own_program(void **state) {
    (void)state;
    const char *model = small_model("band.onnx", "batch,8,6,width", 16);
    const char *counts = scratch_path("counts.csv"), *table = scratch_path("band");
    FILE *file = fopen(counts, "w");
    assert_non_null(file);
    fputs("width,count\n4,90\n5,90\n6,90\n7,90\n8,90\n9,90\n40,5\n64,900\n", file);
    fclose(file);
    assert_cli(cli_run("tune", model, "--out", table, "--dim", "batch=1", "--dim", "width=2..64",
                       "--max-shapes", "2", "--shape-counts", counts, "--trials", "1", "--threads",
                       "1"),
               0, "generic kernels for width=4..9");
    check_generic(model, table, "cpu", 1e-5);
    assert_contains(cli_run("run", model, "--table", table, "--dim", "width=5", "--json").out,
                    "=4,5,7,8,9)");
    const char *bundle = scratch_path("band.bundle");
    assert_cli(cli_run("export", table, "--format", "bundle", "--model", model, "--out", bundle), 0,
               "for width=64\n  for width=4..9\n  for width=1..64");
    assert_cli(cli_run("run", bundle, "--dim", "width=9"), 0, "");
    assert_contains(cli_run("export", table, "--format", "c", "--out", "-").out, "\n     2, {");
    assert_cli(cli_run("diff", table, table), 0, "");
}

static void the_npu_runs_a_generic_program(void **state) {
    (void)state;
    const char *model = small_model("npu.onnx", "batch,8,6,width", 16);
    check_generic(model, tune(model, "npu", "rknpu-emu"), "rknpu-emu", 3e-3);
}

static void the_cpu_runs_the_generic_layers_of_a_dma_npu(void **state) {
    (void)state;
    const char *model = small_model("dma.onnx", "batch,8,6,width", 16);
    const char *folder = scratch_path("dma");
    assert_cli(cli_run("tune", model, "--out", folder, "--device", "dma-sim", "--hw", float_chip(),
                       "--dim", "batch=1", "--dim", "width=8..24", "--max-shapes", "1", "--trials",
                       "1"),
               0, "2 of 2 layers run on the CPU");
    check_generic(model, folder, "dma-sim", 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_shape_takes_its_program),
        cmocka_unit_test(a_busy_band_gets_its_own_program),
        cmocka_unit_test(the_npu_runs_a_generic_program),
        cmocka_unit_test(the_cpu_runs_the_generic_layers_of_a_dma_npu)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
