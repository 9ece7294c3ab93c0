/* Counts from the meter, over the wire and through the store to report.csv. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "costmodel/cpu.h"
#include "costmodel/rknpu.h"
#include "hw/conditions.h"
#include "hw/wire.h"
#include "results/report.h"
#include "tests/hw/mock_counters.h"
#include "tests/support/support.h"
#include "tests/tuner/search/mock_tuning.h"

enum { THREADS = 2, RUNS = 2, PREDICTED = 1000 };

typedef struct {
    Mock mock; /* first, so that the device's function can find the rest */
    CostModel model;
    Timing timing; /* of every candidate */
    Text report;
} Rig;

static void keep_busy(void *context, int part, int thread) {
    (void)context, (void)part, (void)thread;
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 4000000);
}

/* Each thread works for 2 ms a run. */
static Timing measure(EventOpener *open_event) {
    Error error;
    CoreSet cores;
    system_cores(&cores, false);
    Pool *pool = pool_create(THREADS, &cores, &error);
    assert_ok(pool, error);
    Meter *meter = meter_open(pool, open_event);
    meter_start(meter);
    pool_run_on_each(pool, keep_busy, NULL);
    Timing got, sent = {.time_us = 100,
                        .runs = RUNS,
                        .conditions = conditions_read(&(CoreSet){0}, 0),
                        .counters = meter_finish(meter, RUNS)};
    pool_destroy(pool);
    cJSON *json = timing_to_json(&sent);
    assert_ok(timing_from_json(json, &got, &error), error);
    cJSON_Delete(json);
    return got;
}

static Timing measure_mock_board(void) {
    mock_board_begin();
    Timing timing = measure(mock_open_event);
    mock_board_end();
    return timing;
}

static bool time_all(Device *device, const Candidate *candidates, int count,
                     const TimingOptions *options, Timing *timings, Error *error) {
    (void)candidates, (void)options, (void)error;
    for (int i = 0; i < count; i++)
        timings[i] = ((Rig *)device)->timing;
    return true;
}

static void predict(const Space *space, const Config *config, Prediction *prediction) {
    (void)space, (void)config;
    prediction->time_us = prediction->terms_us[0] = 100;
    for (int i = 0; i < MODEL_MAX_COUNTS; i++)
        prediction->counts[i] = PREDICTED + i;
}

/* Tunes the mock target with the names of REAL's counts, and makes the report. */
static void tune(Rig *rig, const CostModel *real) {
    Mock *mock = &rig->mock;
    mock_init(mock);
    mock_add_layer(mock, "layer", 13, 1);
    rig->model = *mock->target.model;
    rig->model.counts = real->counts;
    rig->model.count_count = real->count_count;
    rig->model.predict = predict;
    mock->target.model = &rig->model;
    mock->device.time = time_all;
    assert_ok(mock_tune(mock), mock->error);
    Store *store = store_open_existing(mock->folder, &mock->error);
    assert_ok(store && report_format_csv(store, &rig->report, &mock->error), mock->error);
    store_close(store);
    mock_free(mock);
}

/* The first trial's cell, or NAN without such a column. Commas are counted from the right, where
 * no cell is quoted. */
static double cell(const Rig *rig, const char *column) {
    const char *text = text_string(&rig->report), *heading_end = text + strcspn(text, "\r\n");
    const char *at = strchr(text, '\n') + 1;
    at += strcspn(at, "\r\n");
    for (const char *heading = heading_end; heading > text; heading--) {
        if (heading[-1] != ',')
            continue;
        while (*--at != ',')
            continue;
        if (strcspn(heading, ",\r\n") == strlen(column) &&
            strncmp(heading, column, strlen(column)) == 0)
            return strchr(",\r\n", at[1]) ? NAN : strtod(at + 1, NULL);
    }
    return NAN;
}

static void assert_paired(const Rig *rig, const char *counter, const char *count, int scale) {
    char text[96];
    snprintf(text, sizeof text, ",%s,model_%s", counter, counter);
    assert_contains(text_string(&rig->report), text);
    snprintf(text, sizeof text, "model_%s", count);
    double predicted = cell(rig, text);
    snprintf(text, sizeof text, "model_%s", counter);
    assert_true(predicted >= PREDICTED && cell(rig, text) == scale * predicted);
}

/* Runs first, since the remedy is printed once in a process. */
static void a_denied_counter_prints_its_remedy_once(void **state) {
    (void)state;
    Rig rig = {.timing = measure_mock_board()};
    int saved = dup(STDERR_FILENO), log = open(scratch_file("log", ""), O_RDWR);
    if (saved < 0 || log < 0)
        abort();
    dup2(log, STDERR_FILENO);
    tune(&rig, &cpu_model);
    dup2(saved, STDERR_FILENO);
    char printed[4096] = "";
    assert_true(pread(log, printed, sizeof printed - 1, 0) > 0);
    close(log);
    close(saved);
    static const char remedy[] = "sysctl kernel.perf_event_paranoid=0";
    const char *first = strstr(printed, remedy);
    assert_true(first && !strstr(first + 1, remedy));
    assert_true(rig.mock.summary.measured > 1);
    text_free(&rig.report);
}

static void cpu_counts_stand_beside_their_predictions(void **state) {
    (void)state;
    Rig rig = {.timing = measure_mock_board()};
    tune(&rig, &cpu_model);
    assert_true(RUNS * cell(&rig, "cycles") == THREADS * MOCK_CYCLES);
    assert_true(RUNS * cell(&rig, "cache_misses") == THREADS * MOCK_CACHE_MISSES);
    assert_paired(&rig, "cycles", "cycles", 1);
    assert_paired(&rig, "cache_misses", "cache_misses", 1);
    assert_paired(&rig, "ddr_read_bytes", "cache_misses", CACHE_LINE);
    for (Counter absent = COUNTER_INSTRUCTIONS; absent <= COUNTER_L1D_MISSES; absent++) {
        char predicted[64];
        snprintf(predicted, sizeof predicted, "model_%s", counter_name(absent));
        assert_true(isnan(cell(&rig, counter_name(absent))) && cell(&rig, predicted) >= PREDICTED);
    }
    assert_true(isnan(cell(&rig, "job_us")));
    text_free(&rig.report);
}

static void ddr_counts_stand_beside_the_predicted_dma(void **state) {
    (void)state;
    Rig rig = {.timing = measure_mock_board()};
    rig.timing.npu_us = 90;
    rig.timing.job_us = 70;
    rig.timing.conditions.npu_load_pct = 40;
    tune(&rig, &rknpu_model);
    assert_paired(&rig, "ddr_read_bytes", "read_bytes", 1);
    assert_paired(&rig, "ddr_written_bytes", "written_bytes", 1);
    /* The idle time is never shorter than the run, so at most all of its traffic goes. */
    double bytes = RUNS * cell(&rig, "ddr_read_bytes");
    assert_true(bytes >= MOCK_READ_BYTES - MOCK_IDLE_READ_BYTES && bytes < MOCK_READ_BYTES);
    assert_true(RUNS * cell(&rig, "ddr_written_bytes") == MOCK_WRITTEN_BYTES);
    assert_true(cell(&rig, "ddr_mhz") == 2112);
    assert_true(cell(&rig, "job_us") == 70 && cell(&rig, "npu_load_pct") == 40);
    assert_true(isnan(cell(&rig, "read_bytes")) && cell(&rig, "npu_temperature_c") == 61.5);
    text_free(&rig.report);
}

static void a_software_event_goes_through_the_kernel(void **state) {
    (void)state;
    struct perf_event_attr event = {PERF_TYPE_SOFTWARE, sizeof event, PERF_COUNT_SW_TASK_CLOCK,
                                    .exclude_kernel = 1};
    int descriptor = meter_open_event(&event, -1);
    if (descriptor < 0 && (errno == EACCES || errno == EPERM || errno == ENOSYS))
        skip();
    if (descriptor >= 0)
        close(descriptor);
    Rig rig = {.timing = measure(meter_open_event)};
    tune(&rig, &cpu_model);
    assert_true(cell(&rig, "task_clock_us") > 0.9 * THREADS * 2000);
    text_free(&rig.report);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_denied_counter_prints_its_remedy_once),
        cmocka_unit_test(cpu_counts_stand_beside_their_predictions),
        cmocka_unit_test(ddr_counts_stand_beside_the_predicted_dma),
        cmocka_unit_test(a_software_event_goes_through_the_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
