/* The banks have no double buffer, so a task mostly loads its input first. Then the weights, the
 * array, the DPU and the writes form a pipeline, which runs at the pace of its slowest stage. */
#include "costmodel/rknpu_core.h"

#include <math.h>

typedef struct {
    double load_us, stream_us;
} Transfers;

static double larger(double a, double b) {
    return a > b ? a : b;
}

/* Two things at once, of which the longer hides all but a share of the shorter. */
static double overlapped_us(double a, double b, double unhidden_share) {
    return larger(a, b) + unhidden_share * (a < b ? a : b);
}

/* Requests queue as the DRAM nears its peak, so it slows the DMA before it becomes the limit. */
static double queued_us(double dma_us, double dram_us) {
    return sqrt(sqrt(dma_us * dma_us * dma_us * dma_us + dram_us * dram_us * dram_us * dram_us));
}

static Transfers through_dma(const RknpuDescription *npu, const RknpuCoreLoad *load) {
    double read_rate = npu->read_bytes_per_cycle * rknpu_clock_mhz(npu);
    double write_rate = npu->write_bytes_per_cycle * rknpu_clock_mhz(npu);
    return (Transfers){load->feature_bytes / read_rate,
                       overlapped_us(load->streamed_bytes / read_rate,
                                     load->output_bytes / write_rate, npu->turnaround_share)};
}

static Transfers through_dram(const RknpuDescription *npu, const RknpuCoreLoad *load) {
    double rate = 1e3 * npu->shared_dram_gbps * load->dram_share;
    return (Transfers){load->feature_bytes / rate,
                       (load->streamed_bytes + npu->dram_write_cost * load->output_bytes) / rate};
}

static double array_cycles(const RknpuDescription *npu, const RknpuCoreLoad *load) {
    double group_bytes = load->fp16 ? 2 * npu->fp16_kernels : npu->int8_kernels;
    return load->cycles * (load->depthwise ? group_bytes / npu->depthwise_bytes_per_cycle : 1);
}

/* The array waits while fp16 values pass through the DPU's element-wise stage. That stage holds
 * both the table and the adder, so one pass serves both. */
static double stall_us(const RknpuDescription *npu, const RknpuCoreLoad *load, double table_us) {
    double adding_us = load->added_values * npu->fp16_add_stall_cycles / rknpu_clock_mhz(npu);
    return load->fp16 ? larger(npu->fp16_table_stall_share * table_us, adding_us) : 0;
}

RknpuCoreTime rknpu_core_time(const RknpuDescription *npu, const RknpuCoreLoad *load) {
    double mhz = rknpu_clock_mhz(npu);
    double table_us = load->table_bytes / npu->table_bytes_per_cycle / mhz;
    Transfers dma = through_dma(npu, load), dram = through_dram(npu, load);
    RknpuCoreTime time = {
        .array_us = array_cycles(npu, load) / mhz,
        .dpu_us = larger(load->outputs / npu->outputs_per_cycle / mhz, table_us),
        .dma_us = dma.load_us + dma.stream_us,
        .dram_us = dram.load_us + dram.stream_us,
        .tasks_us = load->tasks * npu->task_cycles / mhz,
    };
    double pipeline_us = larger(larger(time.array_us + stall_us(npu, load, table_us), time.dpu_us),
                                queued_us(dma.stream_us, dram.stream_us));
    time.busy_us = time.tasks_us + overlapped_us(pipeline_us, queued_us(dma.load_us, dram.load_us),
                                                 npu->unhidden_share);
    return time;
}
