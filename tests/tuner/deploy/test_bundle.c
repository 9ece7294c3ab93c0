/* Bundles, from export to the library and to run. */
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "hw/bundle/bundle.h"
#include "tests/tuner/deploy/small_bundle.h"
#include "tuner/runner/files.h"

static const char *model_path, *cpu_bundle;

static int export_once(void **state) {
    (void)state;
    model_path = small_model("small.onnx", "1,8,10,12", 16);
    cpu_bundle = tuned_bundle("cpu", model_path, (const char *[]){NULL});
    return 0;
}

static char *read_whole(const char *path, size_t *size) {
    Error error;
    char *bytes = file_read(path, 1 << 26, size, &error);
    assert_ok(bytes, error);
    return bytes;
}

static const char *write_whole(const char *name, const void *bytes, size_t size) {
    Error error;
    assert_ok(file_write(scratch_path(name), bytes, size, &error), error);
    return scratch_path(name);
}

/* Runs MODEL, and returns the --input that gives nputune the same values. */
static const char *run_in_library(NputuneModel *model) {
    static char option[512];
    Error error;
    fill_input(model);
    if (nputune_run(model))
        fail_msg("%s", nputune_error());
    const NputuneTensor *input = nputune_input(model, 0);
    Tensor tensor = {ELEMENT_FLOAT, input->rank, .content = &(Blob){input->data, input->bytes}};
    memcpy(tensor.dims, input->dims, (size_t)input->rank * sizeof(Dim));
    assert_ok(tensor_write_npy(scratch_path("x.npy"), &tensor, &error), error);
    snprintf(option, sizeof option, "x=%s", scratch_path("x.npy"));
    return option;
}

/* RUN wrote its output to the folder "out". */
static void assert_same_output(const NputuneModel *model, CliRun run, float tolerance) {
    Error error;
    Tensor tensor;
    assert_cli(run, 0, "");
    assert_ok(tensor_read_npy(scratch_path("out/y.npy"), &tensor, &error), error);
    const NputuneTensor *output = nputune_output(model, 0);
    assert_int_equal(tensor.content->size, output->bytes);
    assert_memory_equal(tensor.dims, output->dims, (size_t)output->rank * sizeof(Dim));
    for (int64_t i = 0; i < tensor_count(&tensor); i++)
        assert_true(fabs(tensor_real(&tensor, i) - ((float *)output->data)[i]) <= tolerance);
    tensor_release(&tensor);
    unlink(scratch_path("out/y.npy"));
}

#define run_once(...)                                                                              \
    cli_run("run", __VA_ARGS__, "--repeat", "1", "--output-dir", scratch_path("out"))

static void the_library_and_run_agree(void **state) {
    (void)state;
    NputuneModel *model = open_bundle(cpu_bundle, 0);
    const NputuneTensor *input = nputune_input(model, 0);
    assert_string_equal(input->name, "x");
    assert_int_equal(input->type, NPUTUNE_FLOAT);
    assert_memory_equal(input->dims, ((int64_t[]){1, 8, 10, 12}), 4 * sizeof(int64_t));
    assert_string_equal(nputune_output(model, 0)->name, "y");
    assert_null(nputune_input(model, 1));
    assert_null(nputune_output(model, -1));
    assert_null(nputune_symbol(model, 0));
    const char *given = run_in_library(model);
    assert_string_equal(nputune_time_source(model), "measured");
    assert_same_output(model,
                       run_once(model_path, "--table", scratch_path("cpu"), "--input", given), 0);
    nputune_close(model);
    model = open_bundle(cpu_bundle, NPUTUNE_MAP_FILE | NPUTUNE_NO_PINNING);
    assert_same_output(model, run_once(cpu_bundle, "--input", run_in_library(model)), 0);
    nputune_close(model);
    assert_cli(run_once(cpu_bundle, "--shape", "x=1x8x11x12"), 2, "takes float[1,8,10,12]");
    assert_cli(run_once(cpu_bundle, "--input", "z=z.npy"), 2, "no such input");
    assert_cli(run_once(cpu_bundle, "--table", "table.json"), 2, "is a bundle");
}

#define export_cpu(...) cli_run("export", scratch_path("cpu"), "--format", "bundle", __VA_ARGS__)

static void the_same_inputs_give_the_same_bytes(void **state) {
    (void)state;
    char cache[512];
    snprintf(cache, sizeof cache, "XDG_CACHE_HOME=%s", scratch_path("other-cache"));
    assert_cli(cli_run(cache, "export", scratch_path("cpu"), "--format", "bundle", "--model",
                       model_path, "--out", scratch_path("again")),
               0, "Wrote");
    size_t size, size_again;
    char *first = read_whole(cpu_bundle, &size),
         *again = read_whole(scratch_path("again"), &size_again);
    assert_int_equal(size, size_again);
    assert_memory_equal(first, again, size);
    free(first);
    free(again);
}

static void a_table_alone_is_enough(void **state) {
    (void)state;
    const char *table = scratch_path("cpu/table.json"), *path = scratch_path("alone");
    assert_cli(cli_run("export", table, "--format", "bundle", "--model", model_path, "--out", path),
               0, "Wrote");
    NputuneModel *model = open_bundle(path, 0);
    assert_same_output(model, run_once(cpu_bundle, "--input", run_in_library(model)), 0);
    nputune_close(model);
    assert_cli(cli_run("export", table, "--format", "csv", "--out", table), 2, "the table itself");
}

static void export_names_what_is_wrong(void **state) {
    (void)state;
    const char *out = scratch_path("never");
    const char *other = small_model("other.onnx", "1,8,10,12", 24);
    assert_cli(export_cpu("--out", out), 2, "needs --model");
    assert_cli(export_cpu("--model", other, "--out", out), 2, "another model or shape");
    assert_cli(export_cpu("--model", small_model("tall.onnx", "1,8,height,12", 16), "--dim",
                          "height=7", "--out", out),
               2, "another model or shape");
    assert_cli(export_cpu("--model", model_path, "--out", model_path), 2, "the model itself");
    assert_cli(export_cpu("--model", model_path, "--out", "-"), 2, "not text");
    assert_cli(export_cpu("--model", model_path, "--hw", "rk3588", "--out", out), 2,
               "beside an NPU");
    assert_int_not_equal(access(out, F_OK), 0);
}

static void assert_refused(const char *path, unsigned flags, const char *message) {
    NputuneModel *model;
    assert_int_equal(nputune_open(path, &(NputuneOptions){sizeof(NputuneOptions), flags}, &model),
                     NPUTUNE_REFUSED);
    assert_null(model);
    assert_contains(nputune_error(), path);
    assert_contains(nputune_error(), message);
}

static void spoilt_files_are_refused(void **state) {
    (void)state;
    size_t size;
    char *bytes = read_whole(cpu_bundle, &size);
    assert_refused(scratch_path("absent"), 0, "cannot read");
    assert_refused(scratch_path("cpu"), 0, "not a regular file");
    assert_refused(model_path, 0, "not a bundle");
    assert_refused(write_whole("spoilt", bytes, 0), 0, "not a bundle");
    assert_refused(write_whole("spoilt", bytes, 20), 0, "truncated");
    assert_refused(write_whole("spoilt", bytes, size - 1), NPUTUNE_MAP_FILE, "truncated");
    assert_refused(write_whole("spoilt", bytes, size + 1), 0, "damaged");
    for (size_t at = offsetof(BundleHeader, blob_count); at < size; at += size / 7) {
        bytes[at] ^= 4;
        assert_refused(write_whole("spoilt", bytes, size), 0, "damaged: its checksum");
        bytes[at] ^= 4;
    }
    assert_cli(run_once(scratch_path("spoilt")), 2, "damaged: its checksum");
    ((BundleHeader *)bytes)->format = BUNDLE_FORMAT + 1;
    assert_refused(write_whole("spoilt", bytes, size), 0, "a newer bundle, of format 3");
    free(bytes);
}

static const char *rewritten(const char *path, void (*change)(Hardware *hardware)) {
    Bundle bundle;
    Error error;
    size_t size;
    assert_ok(bundle_read(path, false, &bundle, &error), error);
    change(&bundle.deployment.hardware);
    assert_ok(bundle_write(&bundle.deployment, scratch_path("foreign"), &size, &error), error);
    bundle_free(&bundle);
    return scratch_path("foreign");
}

static void rename_cpu(Hardware *hardware) {
    snprintf(hardware->identity, sizeof hardware->identity, "Other CPU");
}

static void change_arch(Hardware *hardware) {
    hardware->cpu.arch = hardware->cpu.arch == ARCH_X86_64 ? ARCH_AARCH64 : ARCH_X86_64;
}

static void widen_isa(Hardware *hardware) {
    hardware->cpu.isa = hardware->cpu.arch == ARCH_X86_64 ? ISA_AVX512_VNNI : ISA_NEON_DOT;
}

static void foreign_bundles_are_refused(void **state) {
    (void)state;
    const char *path = rewritten(cpu_bundle, rename_cpu);
    assert_refused(path, 0, "tuned for 'Other CPU'");
    nputune_close(open_bundle(path, NPUTUNE_OTHER_CPU));
    assert_cli(run_once(path), 2, "--other-cpu");
    assert_cli(run_once(path, "--other-cpu"), 0, "");
    assert_refused(rewritten(cpu_bundle, change_arch), NPUTUNE_OTHER_CPU, "its code needs");
    setenv("NPUTUNE_ISA", "portable", 1);
    assert_refused(rewritten(cpu_bundle, widen_isa), NPUTUNE_OTHER_CPU, "its code needs");
    unsetenv("NPUTUNE_ISA");
    assert_cli(run_once(cpu_bundle, "--device", "rknpu-emu"), 2, "not for 'RK3588");
}

static void options_may_grow(void **state) {
    (void)state;
    struct {
        NputuneOptions known;
        int32_t later;
    } options = {{sizeof options}};
    NputuneModel *model;
    assert_int_equal(nputune_open(cpu_bundle, &options.known, &model), NPUTUNE_OK);
    assert_int_equal(nputune_set_sizes(model, &(int64_t){1}, 1), NPUTUNE_REFUSED);
    nputune_close(model);
    options.later = 1;
    assert_int_equal(nputune_open(cpu_bundle, &options.known, &model), NPUTUNE_REFUSED);
    assert_contains(nputune_error(), "unknown to release");
    assert_int_equal(nputune_open(cpu_bundle, &(NputuneOptions){0}, &model), NPUTUNE_REFUSED);
    assert_int_equal(nputune_open(NULL, NULL, &model), NPUTUNE_REFUSED);
    assert_int_equal(nputune_run(NULL), NPUTUNE_REFUSED);
}

/* Returns the model if every run left the thread as it was. */
static void *run_with_odd_rounding(void *model) {
    cpu_set_t before, after;
    sched_getaffinity(0, sizeof before, &before);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    bool ok = true;
    for (int i = 0; i < 20; i++)
        ok &= nputune_run(model) == NPUTUNE_OK;
    sched_getaffinity(0, sizeof after, &after);
    ok &= CPU_EQUAL(&before, &after) && fegetround() == FE_UPWARD && !fetestexcept(FE_ALL_EXCEPT);
    return ok ? model : NULL;
}

static void models_run_on_several_threads(void **state) {
    (void)state;
    cpu_set_t before, after;
    sched_getaffinity(0, sizeof before, &before);
    NputuneModel *alone = open_bundle(cpu_bundle, 0), *models[3];
    run_in_library(alone);
    pthread_t threads[COUNT_OF(models)];
    for (int i = 0; i < COUNT_OF(models); i++) {
        NputuneOptions options = {sizeof options, .threads = i + 1};
        assert_int_equal(nputune_open(cpu_bundle, &options, &models[i]), NPUTUNE_OK);
        fill_input(models[i]);
        assert_int_equal(pthread_create(&threads[i], NULL, run_with_odd_rounding, models[i]), 0);
    }
    for (int i = 0; i < COUNT_OF(models); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
        assert_memory_equal(nputune_output(models[i], 0)->data, nputune_output(alone, 0)->data,
                            nputune_output(alone, 0)->bytes);
        nputune_close(models[i]);
    }
    sched_getaffinity(0, sizeof after, &after);
    assert_true(CPU_EQUAL(&before, &after));
    nputune_close(alone);
}

static const char *check_emulated(const char *name, const char *device, const char *option,
                                  const char *value) {
    const char *path =
        tuned_bundle(name, model_path, (const char *[]){"--device", device, option, value, NULL});
    NputuneModel *model = open_bundle(path, NPUTUNE_EMULATE);
    const char *given = run_in_library(model);
    assert_string_equal(nputune_time_source(model), "emulated");
    assert_true(nputune_run_seconds(model) > 0);
    assert_same_output(
        model,
        run_once(model_path, "--table", scratch_path(name), "--device", device, "--input", given),
        0);
    CliRun run = run_once(path, "--device", device, "--input", given);
    assert_same_output(model, run, 0);
    assert_contains(run.out, "emulated");
    nputune_close(model);
    return path;
}

static void rk3588_bundles_run_on_the_emulator(void **state) {
    (void)state;
    check_emulated("vendor", "rknpu-emu:rknpu", "--precision", "fp16");
    const char *path = check_emulated("rocket", "rknpu-emu:rocket", "--precision", "fp16");
    assert_cli(run_once(path, "--device", "rknpu-emu:rknpu"), 2, "driver is rknpu");
    NputuneModel *model;
    setenv("NPUTUNE_SYSROOT", scratch_path("cpu"), 1);
    assert_int_not_equal(nputune_open(path, NULL, &model), NPUTUNE_OK);
    unsetenv("NPUTUNE_SYSROOT");
    assert_contains(nputune_error(), "NPUTUNE_EMULATE");
    Error error;
    assert_false(
        bundle_check_npu(&(Hardware){.rknpu.emulated_proof = true}, "rknpu", true, &error));
    assert_contains(error.message, "proved on the emulator");
}

static void dma_bundles_run_on_the_simulator(void **state) {
    (void)state;
    check_emulated("dma", "dma-sim", "--hw", float_chip());
}

static void a_table_gives_its_shape(void **state) {
    (void)state;
    const char *path = tuned_bundle("bound", small_model("tall.onnx", "1,8,height,12", 16),
                                    (const char *[]){"--dim", "height=3", NULL});
    NputuneModel *model = open_bundle(path, 0);
    assert_int_equal(nputune_symbol_count(model), 0);
    assert_int_equal(nputune_input(model, 0)->dims[2], 3);
    nputune_close(model);
}

/* Each shape is compared with the model as the CPU runs it without a table. */
static void check_changing(const char *name, const char *const *options, const char *device,
                           float tolerance) {
    static const int64_t heights[] = {24, 1, 17};
    const char *source = small_model("tall.onnx", "1,8,height,12", 16);
    const char *path = tuned_bundle(name, source, options);
    NputuneModel *model = open_bundle(path, NPUTUNE_EMULATE);
    const NputuneSymbol *symbol = nputune_symbol(model, 0);
    assert_string_equal(symbol->name, "height");
    assert_true(symbol->low == 1 && symbol->high == 24 && symbol->step == 1);
    assert_true(nputune_is_specialised(model));
    int64_t hot = symbol->size;
    for (int i = 0; i <= COUNT_OF(heights); i++) {
        int64_t height = i < COUNT_OF(heights) ? heights[i] : hot;
        assert_int_equal(nputune_set_sizes(model, &height, 1), NPUTUNE_OK);
        assert_int_equal(nputune_set_sizes(model, &(int64_t){25}, 1), NPUTUNE_REFUSED);
        assert_contains(nputune_error(), "height=1..24");
        assert_int_equal(symbol->size, height);
        assert_int_equal(nputune_is_specialised(model), height == hot);
        const char *given = run_in_library(model);
        assert_same_output(model, run_once(path, "--device", device, "--input", given), 0);
        if (height != hot)
            assert_same_output(model, run_once(source, "--input", given), tolerance);
    }
    nputune_close(model);
    assert_cli(run_once(path, "--dim", "height=25"), 2, "no program takes height=25");
}

static void one_bundle_takes_a_range_of_shapes(void **state) {
    (void)state;
    check_changing("range", (const char *[]){"--dim", "height=4..24", "--max-shapes", "1", NULL},
                   "cpu", 1e-5F);
}

static void rk3588_commands_follow_the_shape(void **state) {
    (void)state;
    check_changing("rule",
                   (const char *[]){"--dim", "height=4..24", "--max-shapes", "1", "--device",
                                    "rknpu-emu", "--precision", "fp16", NULL},
                   "rknpu-emu", 1e-2F);
}

static void the_library_exports_only_its_own_names(void **state) {
    (void)state;
    /* NOLINTNEXTLINE(cert-env33-c) */
    FILE *names = popen("nm -g --defined-only -j '" BINARY_DIR "/libnputune-rt.a'", "r");
    assert_non_null(names);
    int count = 0;
    for (char line[256]; fgets(line, sizeof line, names);) {
        count += strncmp(line, "nputune_", strlen("nputune_")) == 0;
        if (strcspn(line, ".\n") && strncmp(line, "nputune_", strlen("nputune_")) != 0 &&
            strncmp(line, "__", 2) != 0)
            fail_msg("it exports %s", line);
    }
    assert_int_equal(pclose(names), 0);
    assert_true(count > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_library_and_run_agree),
        cmocka_unit_test(the_same_inputs_give_the_same_bytes),
        cmocka_unit_test(a_table_alone_is_enough),
        cmocka_unit_test(export_names_what_is_wrong),
        cmocka_unit_test(spoilt_files_are_refused),
        cmocka_unit_test(foreign_bundles_are_refused),
        cmocka_unit_test(options_may_grow),
        cmocka_unit_test(models_run_on_several_threads),
        cmocka_unit_test(rk3588_bundles_run_on_the_emulator),
        cmocka_unit_test(dma_bundles_run_on_the_simulator),
        cmocka_unit_test(a_table_gives_its_shape),
        cmocka_unit_test(one_bundle_takes_a_range_of_shapes),
        cmocka_unit_test(rk3588_commands_follow_the_shape),
        cmocka_unit_test(the_library_exports_only_its_own_names),
    };
    return cmocka_run_group_tests(tests, export_once, NULL);
}
