/* Prints the predicted time of one tiling of a matmul, for bench_npu_model.py. The tiling and the
 * order of the steps are another library's, so the tuner's schedule does not apply. Each step is
 * priced as the tuner prices it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "costmodel/rknpu_core.h"
#include "hw/rknpu/layout.h"
#include "kernels/rknpu/generator.h"
#include "kernels/rknpu/plan.h"

enum { M, K, N, TILE_M, TILE_K, TILE_N, JOB_TILES, CORES, MHZ, NUMBER_COUNT };
enum { HARDWARE = 1, TYPE, SUMS, FIRST_NUMBER };

typedef struct {
    bool npu_sums; /* each slice writes an fp16 cube, which the next reads as its residual */
    bool sliced, first;
} Slice;

/* A core's jobs, from their submits to their ends. */
static double jobs_us(const RknpuDescription *npu, const RknpuCoreLoad *load, double jobs) {
    const RknpuDriverCosts *costs = &npu->costs[npu->driver];
    return rknpu_core_time(npu, load).busy_us + jobs * (costs->submit_us + costs->job_us) +
           (load->tasks - jobs) * costs->task_us;
}

static double syncs_us(const RknpuDescription *npu, double syncs, double bytes) {
    const RknpuDriverCosts *costs = &npu->costs[npu->driver];
    return syncs * costs->sync_us + bytes / (1e3 * costs->sync_gbps);
}

/* The library that sums on the NPU takes a job's output and hands it back, before the job and after
 * it. Its packing and unpacking are left out, since they do not depend on the slices. */
static double npu_summing_host_us(const Space *space, double jobs, double written) {
    return syncs_us(&space->hardware->rknpu, 4 * jobs, 4 * written);
}

/* The other copies a job's input, syncs that, the commands and the output, and then copies the
 * output or adds it to the sums so far. */
static double cpu_summing_host_us(const Space *space, double jobs, double written, bool sliced) {
    const CpuDescription *cpu = &space->hardware->cpu;
    int64_t input = (int64_t)space->op.in_w * space->op.in_c * rknpu_facts(space)->element;
    HostCost copy = host_copy_cost(false), add = {.operations = 1, .traffic = 3};
    return host_step_us(cpu, 1, copy, input / RKNPU_ATOM) +
           syncs_us(&space->hardware->rknpu, 3 * jobs, (double)input + written) +
           host_step_us(cpu, 1, sliced ? add : copy, (int64_t)written / RKNPU_ATOM);
}

/* Each core has a thread, which waits for a job before it goes on. */
static double core_us(const Space *space, const RknpuPlan *plan, int core, Slice slice) {
    RknpuWork work = rknpu_core_work(space, plan, core);
    double outputs = (double)work.output_bytes / plan->output_element, jobs = (double)work.jobs;
    double written = outputs * (slice.npu_sums ? plan->facts->element : 4);
    bool adds = slice.npu_sums && !slice.first;
    RknpuCoreLoad load = {
        .fp16 = space->op.dtype == DTYPE_FP16,
        .tasks = (double)work.tasks,
        .cycles = (double)work.cycles,
        .feature_bytes = (double)work.feature_bytes,
        .streamed_bytes = (double)work.weight_bytes + (adds ? written : 0),
        .outputs = outputs,
        .output_bytes = written,
        .added_values = adds ? outputs : 0,
        .dram_share = 1.0 / plan->cores,
    };
    return jobs_us(&space->hardware->rknpu, &load, jobs) +
           (slice.npu_sums ? npu_summing_host_us(space, jobs, written)
                           : cpu_summing_host_us(space, jobs, written, slice.sliced));
}

/* The cores divide the kernels. An input tile stays in its banks. */
static double slice_us(const Space *space, const int *numbers, Slice slice) {
    Config config = {{
        [RKNPU_KNOB_WIDTH] = 1,
        [RKNPU_KNOB_TILE_REDUCTION] = rknpu_facts(space)->channels,
        [RKNPU_KNOB_ROW_TILES] = (int)ceil_div(numbers[M], numbers[TILE_M]),
        [RKNPU_KNOB_KERNEL_TILES] =
            (int)max_int(ceil_div(numbers[N], numbers[TILE_N]), numbers[CORES]),
        [RKNPU_KNOB_ORDER] = RKNPU_KEEP_DATA,
        [RKNPU_KNOB_CORES] = numbers[CORES],
        [RKNPU_KNOB_SPLIT] = RKNPU_SPLIT_KERNELS,
        [RKNPU_KNOB_JOB_TASKS] = numbers[JOB_TILES],
        [RKNPU_KNOB_DEPTH] = 1,
    }};
    RknpuPlan plan = rknpu_plan(space, &config);
    config.values[RKNPU_KNOB_DATA_BANKS] = rknpu_data_banks_needed(&plan);
    plan = rknpu_plan(space, &config);
    double slowest = 0;
    for (int core = 0; core < plan.cores; core++)
        slowest = fmax(slowest, core_us(space, &plan, core, slice));
    return slowest;
}

/* Each slice is a matmul of its own, which ends before the next starts. NAN if one is refused. */
static double slices_us(const Hardware *hardware, DType dtype, const int *numbers, bool npu_sums) {
    double total = 0;
    for (int done = 0; done < numbers[K]; done += numbers[TILE_K]) {
        int depth = (int)min_int(numbers[TILE_K], numbers[K] - done);
        Op op = op_matmul(dtype, numbers[M], depth, numbers[N]);
        Space space;
        Error error;
        if (!space_open(&space, &rknpu_generator, hardware, &op, numbers[CORES], &error))
            return NAN;
        Slice slice = {.npu_sums = npu_sums, .sliced = depth < numbers[K], .first = done == 0};
        total += slice_us(&space, numbers, slice);
        space_close(&space);
    }
    return total;
}

int main(int argc, char **argv) {
    if (argc != FIRST_NUMBER + NUMBER_COUNT) {
        fputs("usage: bench_npu_tiling HW int8|fp16 cpu|npu M K N MT KT NT JOB_TILES CORES MHZ\n",
              stderr);
        return 2;
    }
    int numbers[NUMBER_COUNT];
    for (int i = 0; i < NUMBER_COUNT; i++)
        numbers[i] = (int)clamp_int(strtol(argv[FIRST_NUMBER + i], NULL, 10), 1, 1 << 15);
    DType dtype = strcmp(argv[TYPE], "int8") == 0 ? DTYPE_INT8 : DTYPE_FP16;
    Hardware hardware;
    Error error;
    if (!hardware_load(argv[HARDWARE], &hardware, &error))
        return 1;
    hardware.rknpu.mhz = numbers[MHZ];
    hardware.rknpu.cpu_scaling = true; /* an int8 matmul library returns int32 */
    hardware.rknpu.features[FEATURE_EXACT_DATA_BANKS] = true;
    hardware.rknpu.features[FEATURE_EXACT_WEIGHT_BANKS] = true;
    double time_us = slices_us(&hardware, dtype, numbers, strcmp(argv[SUMS], "npu") == 0);
    if (isnan(time_us))
        return 1;
    printf("%.1f\n", time_us);
    return 0;
}
