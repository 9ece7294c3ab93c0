/* Faults that users of other tuners report, where no other test shows them from end to end. */
#include <stdio.h>

#include "base/memory.h"
#include "base/random.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/model_builder.h"
#include "tests/tuner/search/mock_tuning.h"

/* A product of plain tensors that first misbehaves in the way that b chooses. */
static bool emit_misbehaving(const Space *space, const Config *config, const OpConstants *constants,
                             const Bindings *bindings, Build *build, Error *error) {
    static const char *const misdeeds[] = {
        "",
        "*(volatile int *)8 = 1;",
        "for (;;) __asm__ volatile(\"\");",
#ifdef __x86_64__
        "__asm__ volatile(\"syscall\" : : \"a\"(231), \"D\"(0));",
        "__asm__ volatile(\"ud2\");",
#else
        "__asm__ volatile(\"mov x8, 94; mov x0, 0; svc 0\");",
        "__asm__ volatile(\".inst 0\");",
#endif
        "",
    };
    char *source = xprintf("%s for (volatile int wait = 0; wait < %d; wait++) {}",
                           misdeeds[config->values[1]], config->values[1] == 0 ? 1000000 : 0);
    bool ok = mock_emit_matmul(space, constants, bindings, source, 19, build, error);
    free(source);
    return ok;
}

static void four_real_kernels_fail_for_four_reasons_and_a_fifth_wins(void **state) {
    (void)state;
    static const Outcome reasons[] = {OUTCOME_CRASHED, OUTCOME_TIMED_OUT, OUTCOME_EXITED,
                                      OUTCOME_ILLEGAL_INSTRUCTION};
    Mock mock;
    mock_init(&mock);
    mock_add_layer(&mock, "layer", 13, 1);
    Device *device = mock.options.device = device_open("cpu", &mock.error);
    assert_ok(device, mock.error);
    mock.generator.emit = emit_misbehaving;
    mock.options.hardware = &device->hardware;
    mock.options.strategy = &grid_strategy;
    mock.options.trials = 6;
    assert_ok(mock_tune(&mock), mock.error);
    device->close(device);
    for (int index = 0; index < COUNT_OF(reasons); index++)
        assert_int_equal(mock_count_trials(&mock, PHASE_SEARCH, reasons[index]), 1);
    assert_int_equal(mock_winner(&mock, 0), 5);
    mock_free(&mock);
}

static void another_chips_winner_is_timed_again_as_a_starting_point(void **state) {
    (void)state;
    Mock other, here;
    mock_init(&other);
    mock_add_layer(&other, "theirs", 13, 1);
    other.time_us[3][4] = 50;
    other.options.strategy = &grid_strategy;
    other.options.trials = 40;
    assert_ok(mock_tune(&other), other.error);
    for (int time_us = 70; time_us <= 130; time_us += 60) {
        mock_init(&here);
        assert_ok(hardware_load("rk3588-a55", &here.device.hardware, &here.error), here.error);
        mock_add_layer(&here, "ours", 13, 1);
        here.time_us[3][4] = time_us;
        here.options.start_from = &other.table;
        here.options.trials = 2;
        assert_ok(mock_tune(&here), here.error);
        assert_int_equal(mock_winner(&here, 0), time_us < 100 ? 34 : 0);
        assert_int_equal((int)here.table.entries[0].time_us, time_us < 100 ? time_us : 100);
        mock_free(&here);
    }
    mock_free(&other);
}

/* Two convolutions, whose names and weights follow from LETTER. */
static const char *two_layers(char letter, const char *second_attributes) {
    enum { FLOAT = 1 };
    ModelBuilder model = {.opset = 13};
    Arena *arena = &model.arena;
    Random random = {(uint64_t)letter};
    const char *value = arena_printf(arena, "%c_input", letter);
    model_input(&model, value, "1,8,8,8");
    for (int layer = 0; layer < 2; layer++) {
        float weights[8 * 8 * 3 * 3];
        for (int index = 0; index < COUNT_OF(weights); index++)
            weights[index] = (float)(random_unit(&random) - 0.5);
        const char *constant = arena_printf(arena, "%c_weights%d", letter, layer);
        const char *inputs = arena_printf(arena, "%s,%s", value, constant);
        model_constant(&model, constant, FLOAT, "8,8,3,3", weights, sizeof weights);
        value = arena_printf(arena, "%c_layer%d", letter, layer);
        model_node(&model, "Conv", inputs, value, layer ? second_attributes : "");
    }
    model_output(&model, value);
    return model_save(&model, "layers.onnx");
}

static double number(const cJSON *json, const char *name) {
    return cJSON_GetNumberValue(cJSON_GetObjectItem(json, name));
}

static void new_names_and_weights_hit_and_a_new_stride_is_one_miss(void **state) {
    (void)state;
    const char *table = scratch_path("tuned");
    assert_cli(cli_run("tune", two_layers('a', ""), "--out", table, "--trials=1", "--threads=1"), 0,
               "");
    assert_cli(cli_run("run", two_layers('b', ""), "--table", table, "--strict"), 0, "");
    const char *path = two_layers('c', "strides=2,2");
    assert_cli(cli_run("run", path, "--table", table, "--strict"), 2, "c_layer1 (conv2d");
    cJSON *json = cli_json(cli_run("run", path, "--table", table, "--json"));
    assert_int_equal((int)number(json, "table_misses"), 1);
    cJSON_Delete(json);
}

static void a_table_of_other_hardware_is_only_a_start(void **state) {
    (void)state;
    const char *table = scratch_path("foreign"), *path = two_layers('a', "");
    assert_cli(cli_run("tune", path, "--out", table, "--device=none", "--hw=rk3588-a55"), 0, "");
    Table foreign;
    Error error;
    assert_ok(table_read(scratch_path("foreign/table.json"), &foreign, &error), error);
    assert_cli(cli_run("run", path, "--table", table), 2, foreign.hardware.identity);
    assert_cli(cli_run("tune", path, "--out", scratch_path("started"), "--start-from", table,
                       "--trials=2", "--threads=1"),
               0, foreign.hardware.identity);
    assert_cli(cli_run("tune", path, "--out", scratch_path("no"), "--start-from", path), 2, path);
    table_free(&foreign);
}

static void a_run_puts_the_sum_of_its_steps_beside_the_whole(void **state) {
    (void)state;
    const char *path = two_layers('a', "");
    CliRun run = cli_run("run", path, "--threads=1");
    assert_contains(strstr(run.out, "Sum of steps: "), " ms\nWhole model: ");
    cJSON *json = cli_json(cli_run("run", path, "--threads=1", "--json"));
    const cJSON *step;
    double sum_ms = 0;
    cJSON_ArrayForEach(step, cJSON_GetObjectItem(json, "steps")) sum_ms +=
        number(step, "time_us") / 1e3;
    assert_true(sum_ms > 0 && fabs(number(json, "steps_ms") - sum_ms) <= 0.01 * sum_ms);
    cJSON_Delete(json);
}

/* The mock's device sees what a real one would be sent. */
static bool inspect_data(Device *device, const Candidate *candidates, int count,
                         const TimingOptions *options, Timing *timings, Error *error) {
    (void)error;
    Mock *mock = (Mock *)device;
    const Program *program = candidates[0].program;
    for (int index = 0; index < program->buffer_count; index++) {
        const Blob *content = program->buffers[index].content;
        if (program->buffers[index].role != BUFFER_INPUT)
            continue;
        const float *values = content->data;
        for (size_t at = 1; at < content->size / sizeof *values; at++)
            mock->timings += values[at] != values[at - 1];
    }
    for (int index = 0; index < count; index++)
        timings[index] = (Timing){.time_us = 100, .min_us = 100, .runs = 1};
    mock->last_options = *options;
    return true;
}

static void a_layer_is_timed_on_random_data_and_after_the_rest_of_its_network(void **state) {
    (void)state;
    enum { INPUTS = (13 + 500) * 17 };
    Mock mock;
    mock_init(&mock);
    mock_add_layer(&mock, "heavy", 500, 100);
    mock_add_layer(&mock, "light", 13, 1);
    mock.device.time = inspect_data;
    mock.options.trials = 1;
    assert_ok(mock_tune(&mock), mock.error);
    assert_true(mock.timings > 0.9 * INPUTS);
    assert_true(mock.last_options.network_bytes >= sizeof(float) * 101 * 17 * 19);
    mock_free(&mock);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(four_real_kernels_fail_for_four_reasons_and_a_fifth_wins),
        cmocka_unit_test(another_chips_winner_is_timed_again_as_a_starting_point),
        cmocka_unit_test(new_names_and_weights_hit_and_a_new_stride_is_one_miss),
        cmocka_unit_test(a_table_of_other_hardware_is_only_a_start),
        cmocka_unit_test(a_run_puts_the_sum_of_its_steps_beside_the_whole),
        cmocka_unit_test(a_layer_is_timed_on_random_data_and_after_the_rest_of_its_network),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
