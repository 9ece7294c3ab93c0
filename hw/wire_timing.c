/* The options and the results of timing, as JSON. */
#include <limits.h>
#include <math.h>

#include "hw/names.h"
#include "hw/wire.h"

static const Field option_fields[] = {
    {FIELD_OF(TimingOptions, min_runs), FIELD_INT, 0, INT_MAX},
    {FIELD_OF(TimingOptions, max_runs), FIELD_INT, 0, INT_MAX},
    {FIELD_OF(TimingOptions, seconds), FIELD_DOUBLE, 0, INFINITY},
    {FIELD_OF(TimingOptions, deadline_s), FIELD_DOUBLE, 1e-6, INFINITY},
    {FIELD_OF(TimingOptions, drop_ratio), FIELD_DOUBLE, 0, INFINITY},
    {FIELD_OF(TimingOptions, network_bytes), FIELD_SIZE, 0, 1e18},
    {0},
};
const Field run_option_fields[] = {
    {FIELD_OF(RunOptions, warm_up), FIELD_INT, 0, RUN_MAX_REPEAT},
    {FIELD_OF(RunOptions, repeat), FIELD_INT, 1, RUN_MAX_REPEAT},
    {FIELD_OF(RunOptions, time_steps), FIELD_BOOL},
    {0},
};
static const Field timing_fields[] = {
    {FIELD_OF(Timing, outcome), FIELD_ENUM, .choices = outcome_names},
    {FIELD_OF(Timing, detail), FIELD_TEXT, 0, sizeof(((Timing *)0)->detail)},
    {FIELD_OF(Timing, time_us), FIELD_DOUBLE, 0, INFINITY},
    {FIELD_OF(Timing, min_us), FIELD_DOUBLE, 0, INFINITY},
    {FIELD_OF(Timing, median_us), FIELD_DOUBLE, 0, INFINITY},
    {FIELD_OF(Timing, spread), FIELD_DOUBLE, 0, INFINITY},
    {FIELD_OF(Timing, runs), FIELD_INT, 0, INT_MAX},
    {FIELD_OF(Timing, dropped), FIELD_BOOL},
    {"counters_denied", offsetof(Timing, counters.denied), FIELD_BOOL, .flags = FIELD_OPTIONAL},
    {FIELD_OF(Timing, npu_us), FIELD_DOUBLE, 0, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Timing, job_us), FIELD_DOUBLE, 0, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Timing, cpu_us), FIELD_DOUBLE, 0, INFINITY, FIELD_OPTIONAL},
    {0},
};
static const Field count_fields[] = {
    {FIELD_OF(NpuCounts, macs), FIELD_SIZE, 0, 1e18, FIELD_OPTIONAL},
    {FIELD_OF(NpuCounts, read_bytes), FIELD_SIZE, 0, 1e18, FIELD_OPTIONAL},
    {FIELD_OF(NpuCounts, written_bytes), FIELD_SIZE, 0, 1e18, FIELD_OPTIONAL},
    {FIELD_OF(NpuCounts, tasks), FIELD_SIZE, 0, 1e18, FIELD_OPTIONAL},
    {FIELD_OF(NpuCounts, submits), FIELD_SIZE, 0, 1e18, FIELD_OPTIONAL},
    {FIELD_OF(NpuCounts, syncs), FIELD_SIZE, 0, 1e18, FIELD_OPTIONAL},
    {FIELD_OF(NpuCounts, synced_bytes), FIELD_SIZE, 0, 1e18, FIELD_OPTIONAL},
    {0},
};
const Field dma_count_fields[] = {
    {FIELD_OF(DmaCounts, cycles), FIELD_SIZE, 0, 1e18},
    {FIELD_OF(DmaCounts, mac_busy_cycles), FIELD_SIZE, 0, 1e18},
    {FIELD_OF(DmaCounts, dma_busy_cycles), FIELD_SIZE, 0, 1e18},
    {FIELD_OF(DmaCounts, vector_busy_cycles), FIELD_SIZE, 0, 1e18},
    {FIELD_OF(DmaCounts, stall_cycles), FIELD_SIZE, 0, 1e18},
    {FIELD_OF(DmaCounts, macs), FIELD_SIZE, 0, 1e18},
    {FIELD_OF(DmaCounts, read_bytes), FIELD_SIZE, 0, 1e18},
    {FIELD_OF(DmaCounts, written_bytes), FIELD_SIZE, 0, 1e18},
    {FIELD_OF(DmaCounts, transfers), FIELD_SIZE, 0, 1e18},
    {FIELD_OF(DmaCounts, sram_bytes), FIELD_SIZE, 0, 1e18},
    {0},
};
static const Field condition_fields[] = {
    {FIELD_OF(Conditions, cpu_mhz), FIELD_DOUBLE, -INFINITY, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, temperature_c), FIELD_DOUBLE, -INFINITY, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, governor), FIELD_TEXT, 0, sizeof(((Conditions *)0)->governor)},
    {FIELD_OF(Conditions, ddr_mhz), FIELD_DOUBLE, -INFINITY, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, npu_mhz), FIELD_DOUBLE, -INFINITY, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, npu_load_pct), FIELD_DOUBLE, -INFINITY, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, npu_temperature_c), FIELD_DOUBLE, -INFINITY, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, cpu_limit_mhz), FIELD_DOUBLE, -INFINITY, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, trip_c), FIELD_DOUBLE, -INFINITY, INFINITY, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, throttled), FIELD_BOOL, 0, 1, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, npu_governor), FIELD_TEXT, 0, GOVERNOR_SIZE, FIELD_OPTIONAL},
    {FIELD_OF(Conditions, ddr_governor), FIELD_TEXT, 0, GOVERNOR_SIZE, FIELD_OPTIONAL},
    {0},
};

cJSON *timing_options_to_json(const TimingOptions *options) {
    TimingOptions finite = *options; /* JSON has no infinity */
    finite.seconds = fmin(finite.seconds, 1e9);
    finite.deadline_s = fmin(finite.deadline_s, 1e9);
    finite.drop_ratio = fmin(finite.drop_ratio, 1e15);
    return fields_write(option_fields, &finite, cJSON_CreateObject());
}

bool timing_options_from_json(const cJSON *json, TimingOptions *options, Error *error) {
    return fields_read(option_fields, json, options, error);
}

cJSON *timing_to_json(const Timing *timing) {
    cJSON *json = fields_write(timing_fields, timing, cJSON_CreateObject());
    fields_write(count_fields, &timing->counts, json);
    if (timing->dma.cycles)
        fields_write(dma_count_fields, &timing->dma, cJSON_AddObjectToObject(json, "dma"));
    for (int i = 0; i < COUNTER_COUNT; i++)
        if (timing->counters.present[i])
            cJSON_AddNumberToObject(json, counter_name(i), timing->counters.values[i]);
    return fields_write(condition_fields, &timing->conditions, json);
}

bool timing_from_json(const cJSON *json, Timing *timing, Error *error) {
    *timing = (Timing){.conditions = CONDITIONS_UNKNOWN};
    for (int i = 0; i < COUNTER_COUNT; i++) {
        const cJSON *item = cJSON_GetObjectItemCaseSensitive(json, counter_name(i));
        timing->counters.present[i] = cJSON_IsNumber(item);
        timing->counters.values[i] = cJSON_IsNumber(item) ? item->valuedouble : 0;
    }
    const cJSON *dma = cJSON_GetObjectItem(json, "dma");
    return fields_read(timing_fields, json, timing, error) &&
           (!dma || fields_read(dma_count_fields, dma, &timing->dma, error)) &&
           fields_read(count_fields, json, &timing->counts, error) &&
           fields_read(condition_fields, json, &timing->conditions, error);
}
