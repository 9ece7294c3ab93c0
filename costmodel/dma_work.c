#include "costmodel/dma_work.h"

#include <math.h>

#include "base/numbers.h"

int dma_operation_lanes(const DmaDescription *chip, NpuOperation operation) {
    if (operation >= NPU_SILU)
        return chip->unit_lanes[operation - NPU_SILU];
    bool slow = operation == NPU_DIVIDE || operation == NPU_EXP || operation == NPU_LOOK_UP;
    return slow ? chip->slow_lanes : chip->vector_lanes;
}

static int64_t bus_cycles(const DmaDescription *chip, const NpuTransfer *transfer, int64_t *bytes) {
    int64_t run = transfer->bytes, runs = 1;
    for (const NpuTransferLoop *loop = transfer->loops; loop < transfer->loops + NPU_TRANSFER_LOOPS;
         loop++) {
        if (loop->count > 1 && runs == 1 && loop->dram == run)
            run *= loop->count;
        else if (loop->count > 1)
            runs *= loop->count;
    }
    *bytes = run * runs;
    int64_t moved = round_up(run, chip->dma_burst_bytes) * runs;
    return (int64_t)ceil((double)moved / chip->dma_bytes_per_cycle);
}

static void add_transfer(const DmaPlan *plan, const DmaStep *step, DmaBufferKind kind,
                         DmaWork *work, DmaSums *sums) {
    NpuTransfer transfer = dma_transfer(plan, step, kind);
    if (!transfer.bytes)
        return;
    int64_t bytes, bus = work->bus[kind] = bus_cycles(plan->chip, &transfer, &bytes);
    sums->of[kind == DMA_SUMS ? DMA_SUM_WRITTEN_BYTES : DMA_SUM_READ_BYTES] += bytes;
    sums->of[DMA_SUM_BUS] += bus;
    sums->of[DMA_SUM_CHANNEL + transfer.channel] += plan->chip->dma_latency_cycles + bus;
    sums->of[DMA_SUM_ISSUE] += plan->chip->issue_cycles;
    sums->of[DMA_SUM_TRANSFERS]++;
}

static void add_vector(const DmaDescription *chip, NpuOperation operation, int64_t elements,
                       DmaVectorWork *work) {
    work->commands++;
    work->cycles += chip->start_cycles + ceil_div(elements, dma_operation_lanes(chip, operation));
}

static bool is_due(const DmaPlan *plan, const DmaStep *step, DmaBufferKind kind) {
    const DmaBuffer *buffer = &plan->buffers[kind];
    return buffer->bytes && (buffer->reuse == 1 || step->tile % buffer->reuse == 0);
}

static void add_input(const DmaPlan *plan, const DmaStep *step, DmaWork *work, DmaSums *sums) {
    int64_t fills[4];
    dma_fills(step, fills);
    for (int side = 0; side < 4; side++)
        if (fills[side])
            add_vector(plan->chip, NPU_COPY, fills[side], &work->fills);
    add_transfer(plan, step, DMA_INPUT, work, sums);
}

static void add_output(const DmaPlan *plan, const DmaStep *step, DmaWork *work, DmaSums *sums) {
    const int *size = step->size;
    int64_t outputs = (int64_t)size[DMA_G] * size[DMA_K] * size[DMA_Y] * size[DMA_X];
    for (int index = 0; index < plan->epilogue->count; index++)
        add_vector(plan->chip, plan->epilogue->ops[index].operation, outputs, &work->epilogue);
    add_transfer(plan, step, DMA_SUMS, work, sums);
}

DmaWork dma_work(const DmaPlan *plan, int64_t step, DmaSums *sums) {
    const DmaDescription *chip = plan->chip;
    DmaStep at = dma_step(plan, step);
    int64_t turns = dma_array_turns(plan, &at);
    DmaWork work = {.opens = at.chunk == 0,
                    .closes = at.chunk == plan->chunks - 1,
                    .array = chip->start_cycles + turns * chip->step_cycles[plan->op->dtype]};
    if (is_due(plan, &at, DMA_INPUT))
        add_input(plan, &at, &work, sums);
    if (is_due(plan, &at, DMA_WEIGHTS))
        add_transfer(plan, &at, DMA_WEIGHTS, &work, sums);
    for (int kind = DMA_CONSTANTS; work.opens && kind <= DMA_TABLE; kind++)
        if (is_due(plan, &at, kind))
            add_transfer(plan, &at, kind, &work, sums);
    if (work.closes)
        add_output(plan, &at, &work, sums);
    sums->of[DMA_SUM_TURNS] += turns;
    sums->of[DMA_SUM_ARRAY] += work.array;
    sums->of[DMA_SUM_VECTOR] += work.fills.cycles + work.epilogue.cycles;
    sums->of[DMA_SUM_ISSUE] +=
        (int64_t)chip->issue_cycles * (1 + work.fills.commands + work.epilogue.commands);
    return work;
}
