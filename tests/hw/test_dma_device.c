/* The description of a dma-npu, and device dma-sim. */
#include "base/file.h"
#include "base/memory.h"
#include "hw/dma/simulator.h"
#include "tests/hw/specimens.h"
#include "tests/support/support.h"

/* npu-256 with one edit. */
static bool load_edited(const char *old, const char *new, Hardware *chip, Error *error) {
    char *good = file_read(SOURCE_DIR "/hw/descriptions/npu-256.json", 1 << 20, NULL, error);
    assert_ok(good, *error);
    const char *at = strstr(good, old);
    char *text = xprintf("%.*s%s%s", (int)(at - good), good, new, at + strlen(old));
    bool ok = hardware_load(scratch_file("chip.json", text), chip, error);
    free(text);
    free(good);
    return ok;
}

static void a_mistake_names_its_field(void **state) {
    (void)state;
    static const char *const edits[][3] = {
        {"\"sram_bytes\": 32768, ", "", "chip: field 'sram_bytes' is missing"},
        {"32768", "\"32 KB\"", "chip: field 'sram_bytes': must be a number"},
        {"latency_cycles", "latency", "dma: unknown field 'latency'"},
        {"\"channels\": 2", "\"channels\": 9", "dma: field 'channels': 9 is not between 1 and 8"},
        {", \"int8_cycles\": 1", "", "array: it has no type: field 'int8_cycles'"},
        {"silu_lanes", "relu_lanes", "units: unknown field 'relu_lanes'"},
        {"{\"lanes\": 16, \"slow_lanes\": 4}", "16", "field 'vector' must be an object"},
    };
    for (int i = 0; i < COUNT_OF(edits); i++) {
        Error error;
        assert_false(load_edited(edits[i][0], edits[i][1], &(Hardware){0}, &error));
        assert_int_equal(error.kind, ERROR_INPUT);
        assert_contains(error.message, "chip.json");
        assert_contains(error.message, edits[i][2]);
    }
}

static void the_identity_follows_every_number(void **state) {
    (void)state;
    Hardware chip, copy;
    Error error;
    assert_ok(load_edited("500", "333.33333333333337", &chip, &error), error);
    cJSON *json = hardware_to_json(&chip);
    char *text = cJSON_Print(json);
    assert_ok(hardware_load(scratch_file("saved.json", text), &copy, &error), error);
    assert_string_equal(copy.identity, chip.identity);
    int edited = 0;
    for (cJSON *section = json->child; section; section = section->next)
        for (cJSON *item = section->child; item; item = item->next) {
            if (!cJSON_IsNumber(item))
                continue;
            double value = item->valuedouble;
            item->valuedouble += value == floor(value) ? 1 : 0.01;
            assert_ok(hardware_from_json(json, &copy, &error), error);
            assert_string_not_equal(copy.identity, chip.identity);
            item->valuedouble = value;
            edited++;
        }
    assert_true(edited > 20);
    free(text);
    cJSON_Delete(json);
}

/* Kernels that add one, as the specimens do. */
static Blob *compile_kernels(void) {
    Error error;
    char *interface = file_read(SOURCE_DIR "/hw/dma/npu.h", 1 << 20, NULL, &error);
    char *calls = file_read(SOURCE_DIR "/hw/dma/calls.h", 1 << 20, NULL, &error);
    assert_ok(interface && calls, error);
    char *source = xprintf(
        "%s%s\nenum { N = %d };\n"
        "static const NpuTransfer all = {0, 0, 4 * N};\n"
        "static const NpuVector add = {NPU_ADD, 1, N, {NPU_FP32}, {NPU_FP32}, {0, 0, 0, 1, 1}};\n"
        "#define KERNEL(name, mask) void name(void **arguments, void *sizes, Npu *npu) {"
        "  npu_wait(npu, mask & npu_start_load(npu, arguments[0], &all));"
        "  npu_wait(npu, npu_start_vector(npu, &add));"
        "  npu_wait(npu, npu_start_store(npu, arguments[1], &all)); }\n"
        "KERNEL(good, ~0U) KERNEL(hasty, 0)\n"
        "void idle(void) {}\n",
        interface, calls, SPECIMEN_COUNT);
    Blob *module = specimen_compile("cc", source);
    free(source);
    free(calls);
    free(interface);
    return module;
}

static void the_device_times_checks_and_runs_on_the_given_chip(void **state) {
    (void)state;
    /* Two transfers of 62 bursts with a latency of 400, and 247 elements on 16 lanes. */
    enum { CYCLES = 2 * (2 + 400 + 124) + 2 + 4 + 16 };
    Hardware chip;
    Error error;
    assert_ok(load_edited("\": 100", "\": 400", &chip, &error), error);
    Device *device = device_open_for("dma-sim", &chip, &error);
    assert_ok(device, error);
    assert_true(device->deterministic && device->source == SOURCE_EMULATED);
    assert_string_equal(device->hardware.identity, chip.identity);

    Blob *module = compile_kernels();
    const char *symbols[] = {"hasty", "good", "idle"};
    Program programs[3];
    Candidate candidates[3];
    Timing timings[3];
    for (int i = 0; i < 3; i++) {
        candidates[i] = specimen_candidate(&programs[i], module, symbols[i]);
        programs[i].steps[0].call.drives_npu = true;
    }
    TimingOptions options = {1, 1, .deadline_s = 10};
    assert_ok(device->time(device, candidates, 3, &options, timings, &error), error);
    assert_int_equal(timings[0].outcome, OUTCOME_BROKE_RULE);
    assert_contains(timings[0].detail, "read before its wait");
    assert_int_equal(timings[1].dma.cycles, CYCLES);
    assert_float_equal(timings[1].time_us, CYCLES / 500.0, 1e-6);
    assert_int_equal(timings[2].outcome, OUTCOME_WRONG_RESULT);

    DmaCounts counts;
    assert_ok(dma_simulate(&programs[1], &chip.dma, NULL, &counts, NULL, &error), error);
    assert_memory_equal(&counts, &timings[1].dma, sizeof counts);

    program_add_call(&programs[1], "on the CPU",
                     &(CpuCall){.symbol = "idle", .parts = 1, .estimated_us = 7});
    RunResult result = {0};
    assert_ok(device->run(device, &programs[1], &(RunOptions){2, 3}, &result, &error), error);
    assert_float_equal(result.median_us, CYCLES / 500.0 + 7, 1e-5);
    assert_float_equal(result.step_us[1], 7, 1e-5);
    const Expectation *expectation = &candidates[1].expectation;
    assert_memory_equal(result.buffers[expectation->buffer]->data, expectation->expected->data,
                        expectation->expected->size);
    run_result_free(&result);
    for (int i = 0; i < 3; i++)
        specimen_free(&programs[i], &candidates[i]);
    blob_release(module);
    device->close(device);
}

static void the_device_refuses_another_kind_of_chip(void **state) {
    (void)state;
    Error error;
    Hardware chip = hardware_rk3588(RKNPU_DRIVER_RKNPU);
    assert_null(device_open_for("dma-sim", &chip, &error));
    assert_int_equal(error.kind, ERROR_INPUT);
    assert_contains(error.message, "needs a dma-npu");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_names_its_field),
        cmocka_unit_test(the_identity_follows_every_number),
        cmocka_unit_test(the_device_times_checks_and_runs_on_the_given_chip),
        cmocka_unit_test(the_device_refuses_another_kind_of_chip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
