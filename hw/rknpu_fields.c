#include "hw/rknpu_fields.h"

#include "hw/names.h"

/* A row that allows one value is a fact on which the layouts and the registers rest. Priors are
 * wide for what differs between boards, and narrow for the silicon, which is the same on all. */
const Field rknpu_fields[] = {
    {FIELD_OF(RknpuDescription, driver), FIELD_ENUM, .choices = rknpu_driver_names},
    {FIELD_OF(RknpuDescription, cores), FIELD_INT, 1, NPU_MAX_CORES},
    {FIELD_OF(RknpuDescription, mhz), FIELD_DOUBLE, 10, 5000},
    {FIELD_OF(RknpuDescription, ddr_mhz), FIELD_DOUBLE, 10, 10000},
    {FIELD_OF(RknpuDescription, array_channels), FIELD_INT, 32, 32},
    {FIELD_OF(RknpuDescription, int8_kernels), FIELD_INT, 32, 32},
    {FIELD_OF(RknpuDescription, fp16_kernels), FIELD_INT, 16, 16},
    {FIELD_OF(RknpuDescription, banks), FIELD_INT, 12, 12},
    {FIELD_OF(RknpuDescription, bank_bytes), FIELD_INT, 32768, 32768},
    {FIELD_OF(RknpuDescription, entry_bytes), FIELD_INT, 64, 64},
    {FIELD_OF(RknpuDescription, depthwise_bytes_per_cycle), FIELD_DOUBLE, 0.1, 1024, FIELD_FITTABLE,
     .prior_width = 0.5},
    {FIELD_OF(RknpuDescription, read_bytes_per_cycle), FIELD_DOUBLE, 0.1, 1024, FIELD_FITTABLE,
     .prior_width = 0.2},
    {FIELD_OF(RknpuDescription, write_bytes_per_cycle), FIELD_DOUBLE, 0.1, 1024, FIELD_FITTABLE,
     .prior_width = 0.2},
    {FIELD_OF(RknpuDescription, shared_dram_gbps), FIELD_DOUBLE, 0.1, 1000, FIELD_FITTABLE,
     .prior_width = 0.5},
    {FIELD_OF(RknpuDescription, turnaround_share), FIELD_DOUBLE, 0, 1, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(RknpuDescription, unhidden_share), FIELD_DOUBLE, 0, 1, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(RknpuDescription, task_cycles), FIELD_DOUBLE, 0, 1e6, FIELD_FITTABLE,
     .prior_width = 0.5},
    {FIELD_OF(RknpuDescription, clock_ratio), FIELD_DOUBLE, 0.02, 2, FIELD_FITTABLE,
     .prior_width = 0.5},
    {FIELD_OF(RknpuDescription, outputs_per_cycle), FIELD_DOUBLE, 0.1, 1024, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(RknpuDescription, table_bytes_per_cycle), FIELD_DOUBLE, 0.1, 1024, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(RknpuDescription, fp16_table_stall_share), FIELD_DOUBLE, 0, 1, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(RknpuDescription, fp16_add_stall_cycles), FIELD_DOUBLE, 0, 100,
     FIELD_FITTABLE | FIELD_OPTIONAL, .prior_width = 0.5},
    {FIELD_OF(RknpuDescription, dram_write_cost), FIELD_DOUBLE, 0.1, 100, FIELD_FITTABLE,
     .prior_width = 0.2},
    {FIELD_OF(RknpuDescription, layer_us), FIELD_DOUBLE, 0, 1e5, FIELD_FITTABLE,
     .prior_width = 1.5},
    {FIELD_OF(RknpuDescription, join_us), FIELD_DOUBLE, 0, 1e5, FIELD_FITTABLE, .prior_width = 1},
    {FIELD_OF(RknpuDescription, emulated_proof), FIELD_BOOL, .flags = FIELD_OPTIONAL},
    {FIELD_OF(RknpuDescription, cpu_scaling), FIELD_BOOL, .flags = FIELD_OPTIONAL},
    {0},
};

const Field rknpu_limit_fields[] = {
    {FIELD_OF(RknpuLimits, width), FIELD_INT, 1, 2047},
    {FIELD_OF(RknpuLimits, rows), FIELD_INT, 1, 2047},
    {FIELD_OF(RknpuLimits, channels), FIELD_INT, 1, 16384},
    {FIELD_OF(RknpuLimits, kernels), FIELD_INT, 1, 8192},
    {FIELD_OF(RknpuLimits, kernel_side), FIELD_INT, 1, 31},
    {FIELD_OF(RknpuLimits, stride), FIELD_INT, 1, 7},
    {FIELD_OF(RknpuLimits, dilation), FIELD_INT, 1, 32},
    {FIELD_OF(RknpuLimits, pad), FIELD_INT, 1, 15},
    {FIELD_OF(RknpuLimits, row_entries), FIELD_INT, 1, 8191},
    {FIELD_OF(RknpuLimits, kernel_bytes), FIELD_INT, 1, 32768},
    {FIELD_OF(RknpuLimits, job_tasks), FIELD_INT, 1, 4095},
    {0},
};

const Field rknpu_cost_fields[] = {
    {FIELD_OF(RknpuDriverCosts, submit_us), FIELD_DOUBLE, 0, 1e5, FIELD_FITTABLE},
    {FIELD_OF(RknpuDriverCosts, job_us), FIELD_DOUBLE, 0, 1e5, FIELD_FITTABLE},
    {FIELD_OF(RknpuDriverCosts, task_us), FIELD_DOUBLE, 0, 1e5, FIELD_FITTABLE},
    {FIELD_OF(RknpuDriverCosts, sync_us), FIELD_DOUBLE, 0, 1e5, FIELD_FITTABLE},
    {FIELD_OF(RknpuDriverCosts, sync_gbps), FIELD_DOUBLE, 0.01, 1000, FIELD_FITTABLE},
    {0},
};

#define FEATURE_ROW(feature, name)                                                                 \
    [feature] = {name, (feature) * sizeof(bool), FIELD_BOOL, .flags = FIELD_OPTIONAL}

const Field rknpu_feature_fields[] = {
    FEATURE_ROW(FEATURE_EXACT_DATA_BANKS, "exact_data_banks"),
    FEATURE_ROW(FEATURE_SHORT_TILES, "short_tiles"),
    FEATURE_ROW(FEATURE_PARTIAL_GROUPS, "partial_groups"),
    FEATURE_ROW(FEATURE_ODD_CHANNELS, "odd_channels"),
    FEATURE_ROW(FEATURE_HARDWARE_CLIP, "hardware_clip"),
    FEATURE_ROW(FEATURE_FP16_BIAS, "fp16_bias"),
    FEATURE_ROW(FEATURE_INT8_RESIDUAL, "int8_residual"),
    FEATURE_ROW(FEATURE_SHARED_CUBE, "shared_cube"),
    FEATURE_ROW(FEATURE_COLUMN_TILES, "column_tiles"),
    FEATURE_ROW(FEATURE_FP16_SIGNED_TABLE, "fp16_signed_table"),
    FEATURE_ROW(FEATURE_INT8_TABLE, "int8_table"),
    FEATURE_ROW(FEATURE_POOLING, "pooling"),
    FEATURE_ROW(FEATURE_INT32_SUMS, "int32_sums"),
    FEATURE_ROW(FEATURE_ANY_KERNEL, "any_kernel"),
    FEATURE_ROW(FEATURE_LARGE_STRIDES, "large_strides"),
    FEATURE_ROW(FEATURE_EXACT_WEIGHT_BANKS, "exact_weight_banks"),
    FEATURE_ROW(FEATURE_LINKED_LAYERS, "linked_layers"),
    FEATURE_ROW(FEATURE_MULTI_CORE_SUBMIT, "multi_core_submit"),
    FEATURE_ROW(FEATURE_WINDOW_DATA_REUSE, "window_data_reuse"),
    {0},
};

const char *rknpu_feature_name(RknpuFeature feature) {
    return rknpu_feature_fields[feature].name;
}
