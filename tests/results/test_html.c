#include "results/html/document.h"
#include "tests/support/support.h"

static Error error;

/* Trial I takes 100 - I * STEP_US, as predicted, and the first is the default. */
static void format_page(const char *folder, int trials, double step_us, Text *page) {
    static const char *const names[] = {"*/ \"x\" <b>=1"};
    Hardware hardware;
    assert_ok(hardware_load("rk3588-a76", &hardware, &error), error);
    Store *store = store_open(scratch_path(folder), &hardware, SOURCE_MEASURED, &error);
    assert_ok(store, error);
    StoredTask task = {.key = "key",
                       .op = op_matmul(DTYPE_FP32, 3, 4, 5),
                       .names = names,
                       .name_count = 1,
                       .count = 1,
                       .threads = 1,
                       .peak_us = 1,
                       .default_config = "{\"rows\":0}",
                       .default_predicted_us = 100};
    assert_ok(store_begin_run(store, "ops.csv", "model", 0, &error), error);
    assert_ok(store_set_workload(store, &task, 1, &error), error);
    Arena arena = {0};
    StoredTrial *stored = arena_alloc(&arena, trials * sizeof *stored);
    for (int i = 0; i < trials; i++) {
        NamedValue term = {"l2", 100 - i * step_us};
        stored[i] = (StoredTrial){.task = task.id,
                                  .config = arena_printf(&arena, "{\"rows\":%d}", i),
                                  .is_default = i == 0,
                                  .predicted_us = term.value,
                                  .terms = {arena_copy(&arena, &term, sizeof term), 1},
                                  .finished = true,
                                  .timing = {.time_us = term.value}};
    }
    assert_ok(store_add_trials(store, stored, trials, &error), error);
    assert_ok(report_format_html(store, NULL, page, &error), error);
    assert_contains(page->data, "*/ &quot;x&quot; &lt;b&gt;=1");
    assert_null(strstr(page->data, "<b>=1"));
    assert_null(strstr(page->data, "nan"));
    arena_free(&arena);
    store_close(store);
}

static void sentences_follow_the_trials(void **state) {
    (void)state;
    Text page = {0};
    format_page("untried", 0, 0, &page);
    assert_contains(page.data, "Not tried yet");
    text_free(&page);
    format_page("tie", 3, 0.1, &page);
    assert_contains(page.data, "the default was as good, within 0.2% (measured)");
    text_free(&page);
    format_page("gain", 3, 25, &page);
    assert_contains(page.data, "rows 0 → 2 it is 2.00× as fast as the default (measured), as L2 "
                               "traffic falls from 100 µs to 50 µs (predicted)");
    assert_contains(page.data, "cycles</td>\n<td class='n'>absent");
    assert_contains(page.data, ">1.00</td>");
    text_free(&page);
}

static void a_large_sweep_makes_a_small_page(void **state) {
    (void)state;
    Text page = {0};
    format_page("sweep", 3000, 0.01, &page);
    assert_in_range(page.length, 1, 64 << 10);
    text_free(&page);
}

static void changing_shapes_are_told_apart(void **state) {
    (void)state;
    static const char *const names[] = {"fc"};
    static const char plan[] =
        "{\"steps\":[],\"shapes\":{\"ranges\":{\"<s>\":\"1..64\"},"
        "\"generic\":{\"sizes\":{\"<s>\":20},\"share\":0.75},"
        "\"hot\":[{\"sizes\":{\"<s>\":8},\"share\":0.25,\"plan\":{\"steps\":["
        "{\"time_us\":5,\"source\":\"measured\",\"transfer_us\":2}]}}]}}";
    Hardware hardware;
    assert_ok(hardware_load("rk3588-a76", &hardware, &error), error);
    Store *store = store_open(scratch_path("changing"), &hardware, SOURCE_MEASURED, &error);
    assert_ok(store, error);
    StoredTask task = {.key = "key",
                       .op = op_matmul(DTYPE_FP32, 20, 4, 5),
                       .names = names,
                       .name_count = 1,
                       .count = 1,
                       .threads = 1,
                       .default_config = "{}",
                       .default_predicted_us = 100};
    task.op.varying = VARY_IN_W;
    task.op.least.sizes[2] = 1;
    task.op.most.sizes[2] = 64;
    Text page = {0};
    assert_ok(store_begin_run(store, "model.onnx", "model", 0, &error) &&
                  store_set_workload(store, &task, 1, &error) &&
                  store_set_plan(store, plan, &error) &&
                  report_format_html(store, NULL, &page, &error),
              error);
    assert_contains(page.data, "Tuned for &lt;s&gt;=1..64");
    assert_contains(page.data, "5 µs measured + 2 µs predicted");
    assert_contains(page.data, "<td>fc (generic)</td>\n<td>m=1..64</td>");
    text_free(&page);
    store_close(store);
}

static void mixed_precision_is_plotted(void **state) {
    (void)state;
    static const char plan[] =
        "{\"steps\":[],\"mixed\":{\"min_snr_db\":20,\"snr_db\":21.5,\"worst_part\":\"y[:, 4:9]\","
        "\"int8_mac_share\":0.9,\"time_source\":\"predicted\","
        "\"layers\":[{\"name\":\"<join>\",\"type\":\"fp32\",\"target\":\"cpu\"}],\"curve\":["
        "{\"time_us\":100,\"snr_db\":-3,\"int8_mac_share\":1,\"moved\":0},"
        "{\"time_us\":120,\"snr_db\":21.5,\"int8_mac_share\":0.9,\"moved\":1,\"chosen\":true},"
        "{\"time_us\":300,\"snr_db\":200,\"int8_mac_share\":0,\"moved\":9}]}}";
    Hardware hardware;
    assert_ok(hardware_load("rk3588-a76", &hardware, &error), error);
    Store *store = store_open(scratch_path("mixed"), &hardware, SOURCE_MEASURED, &error);
    assert_ok(store, error);
    Text page = {0};
    assert_ok(store_begin_run(store, "model.onnx", "model", 0, &error) &&
                  store_set_plan(store, plan, &error) &&
                  report_format_html(store, NULL, &page, &error),
              error);
    assert_contains(page.data, "y[:, 4:9], has an SNR of 21.5 dB, for a limit of 20 dB");
    assert_contains(page.data, ">time, predicted<");
    assert_contains(page.data, "r='3'><title>21.5 dB, 120 µs predicted, 1 moved");
    assert_contains(page.data, "<td>&lt;join&gt;</td>\n<td>fp32</td>");
    text_free(&page);
    store_close(store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sentences_follow_the_trials),
        cmocka_unit_test(changing_shapes_are_told_apart),
        cmocka_unit_test(mixed_precision_is_plotted),
        cmocka_unit_test(a_large_sweep_makes_a_small_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
