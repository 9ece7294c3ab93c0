#include "hw/dma/commands.h"

#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "hw/dma/compute.h"

/* Multiplies TOTAL by COUNT, unless that is not positive or makes it too large. */
static bool count_points(int64_t count, int64_t *total, Error *error) {
    if (count < 1)
        return fail_work(error, "a count or size is %" PRId64, count);
    *total *= count;
    return *total <= INT32_MAX || fail_work(error, "it has 2^31 points or more");
}

static void add_access(DmaCommand *command, Footprint bytes, bool reads, bool writes) {
    command->accesses[command->access_count++] = (Access){bytes, reads, writes};
}

static int64_t bus_cycles(const DmaDescription *chip, const NpuTransfer *transfer, int64_t bytes) {
    int64_t run = transfer->bytes;
    for (int i = 0; i < NPU_TRANSFER_LOOPS; i++) {
        const NpuTransferLoop *loop = &transfer->loops[i];
        if (loop->count > 1 && loop->dram != run)
            break;
        run *= npu_loop_count(loop->count);
    }
    int64_t moved = bytes / run * round_up(run, chip->dma_burst_bytes);
    return (int64_t)ceil((double)moved / chip->dma_bytes_per_cycle);
}

bool command_of_transfer(const DmaDescription *chip, const NpuTransfer *transfer, const void *dram,
                         DmaCommand *command, int64_t *bytes, Error *error) {
    if (transfer->channel < 0 || transfer->channel >= chip->dma_channels)
        return fail_work(error, "the chip has no such channel, only %d", chip->dma_channels);
    FootprintLoop in_sram[NPU_TRANSFER_LOOPS], in_dram[NPU_TRANSFER_LOOPS];
    *bytes = 1;
    if (!count_points(transfer->bytes, bytes, error))
        return false;
    for (int i = 0; i < NPU_TRANSFER_LOOPS; i++) {
        const NpuTransferLoop *loop = &transfer->loops[i];
        in_sram[i] = (FootprintLoop){npu_loop_count(loop->count), loop->sram};
        in_dram[i] = (FootprintLoop){npu_loop_count(loop->count), loop->dram};
        if (!count_points(in_sram[i].count, bytes, error))
            return false;
    }
    bool stores = command->event.kind == DMA_EVENT_STORE;
    add_access(command,
               footprint_make(transfer->sram, transfer->bytes, in_sram, NPU_TRANSFER_LOOPS), stores,
               !stores);
    add_access(command,
               footprint_make((intptr_t)dram, transfer->bytes, in_dram, NPU_TRANSFER_LOOPS),
               !stores, stores);
    command->work_cycles = bus_cycles(chip, transfer, *bytes);
    return true;
}

static bool find_step_cycles(const DmaDescription *chip, const NpuProduct *product, int *cycles,
                             Error *error) {
    NpuType type = product->type;
    if (type != NPU_INT8 && type != NPU_FP16 && type != NPU_FP32)
        return fail_work(error, "no array multiplies type %d", (int)type);
    if (type == NPU_INT8 && product->input_zero != (int8_t)product->input_zero)
        return fail_work(error, "input_zero is %d, which is no int8", product->input_zero);
    DType dtype = type == NPU_INT8 ? DTYPE_INT8 : type == NPU_FP16 ? DTYPE_FP16 : DTYPE_FP32;
    *cycles = chip->step_cycles[dtype];
    return *cycles > 0 || fail_work(error, "the chip's array has no %s", dtype_name(dtype));
}

static bool check_spread(const NpuArrayLoop *loop, int index, Error *error) {
    if ((unsigned)loop->spread > NPU_ON_COLUMNS)
        return fail_work(error, "loop %d has no valid spread", index);
    if (loop->count > 1 && loop->spread == NPU_ON_ROWS && loop->sums)
        return fail_work(error, "loop %d is on rows, so its stride of sums must be 0", index);
    if (loop->count > 1 && loop->spread == NPU_ON_COLUMNS && !loop->sums)
        return fail_work(error, "loop %d is on columns, so its stride of sums must not be 0",
                         index);
    return true;
}

static void add_product_accesses(const NpuProduct *product, DmaCommand *command) {
    FootprintLoop input[NPU_ARRAY_LOOPS], weights[NPU_ARRAY_LOOPS], sums[NPU_ARRAY_LOOPS];
    for (int i = 0; i < NPU_ARRAY_LOOPS; i++) {
        const NpuArrayLoop *loop = &product->loops[i];
        input[i] = (FootprintLoop){npu_loop_count(loop->count), loop->input};
        weights[i] = (FootprintLoop){input[i].count, loop->weights};
        sums[i] = (FootprintLoop){input[i].count, loop->sums};
    }
    int size = npu_type_size(product->type);
    add_access(command, footprint_make(product->sums, sizeof(int32_t), sums, NPU_ARRAY_LOOPS),
               !product->clear, true);
    add_access(command, footprint_make(product->input, size, input, NPU_ARRAY_LOOPS), true, false);
    add_access(command, footprint_make(product->weights, size, weights, NPU_ARRAY_LOOPS), true,
               false);
}

bool command_of_product(const DmaDescription *chip, const NpuProduct *product, DmaCommand *command,
                        int64_t *macs, Error *error) {
    int step_cycles;
    if (!find_step_cycles(chip, product, &step_cycles, error))
        return false;
    int64_t points[] = {[NPU_IN_TIME] = 1, [NPU_ON_ROWS] = 1, [NPU_ON_COLUMNS] = 1};
    *macs = 1;
    for (int i = 0; i < NPU_ARRAY_LOOPS; i++) {
        const NpuArrayLoop *loop = &product->loops[i];
        if (!check_spread(loop, i, error) ||
            !count_points(npu_loop_count(loop->count), macs, error))
            return false;
        points[loop->spread] *= npu_loop_count(loop->count);
    }
    command->work_cycles = step_cycles * ceil_div(points[NPU_ON_ROWS], chip->rows) *
                           ceil_div(points[NPU_ON_COLUMNS], chip->columns) * points[NPU_IN_TIME];
    add_product_accesses(product, command);
    ByteRange shared;
    for (int i = 1; i < command->access_count; i++)
        if (footprints_meet(&command->accesses[0].bytes, &command->accesses[i].bytes, &shared))
            return fail_work(error, "its sums overlap its %s in SRAM [%" PRId64 ", %" PRId64 ")",
                             i == 1 ? "input" : "weights", shared.first, shared.end);
    return true;
}

static bool find_lanes(const DmaDescription *chip, NpuOperation operation, int *lanes,
                       Error *error) {
    static const char *const units[DMA_UNIT_COUNT] = {"silu", "sigmoid", "gelu", "tanh",
                                                      "hardswish"};
    if ((unsigned)operation >= NPU_OPERATION_COUNT)
        return fail_work(error, "there is no operation %d", (int)operation);
    bool slow = operation == NPU_DIVIDE || operation == NPU_EXP || operation == NPU_LOOK_UP;
    *lanes = slow ? chip->slow_lanes : chip->vector_lanes;
    if (operation < NPU_SILU)
        return true;
    *lanes = chip->unit_lanes[operation - NPU_SILU];
    return *lanes > 0 || fail_work(error, "the chip has no %s unit", units[operation - NPU_SILU]);
}

static bool add_operand(const NpuVector *vector, const NpuOperand *operand, DmaCommand *command,
                        Error *error) {
    bool writes = operand == &vector->to;
    if ((unsigned)operand->type > NPU_FP32)
        return fail_work(error, "there is no type %d", (int)operand->type);
    if (operand->is_constant)
        return !writes || fail_work(error, "it writes to a constant");
    int64_t run = (int64_t)vector->width * npu_type_size(operand->type);
    add_access(
        command,
        footprint_make(operand->sram, run, &(FootprintLoop){vector->rows, operand->stride}, 1),
        !writes, writes);
    return true;
}

static bool add_table(const NpuVector *vector, DmaCommand *command, Error *error) {
    if (vector->a.type != NPU_INT8 || vector->a.is_constant || vector->b.is_constant)
        return fail_work(error, "a look-up needs int8 values and a table, both in SRAM");
    add_access(command, footprint_make(vector->b.sram, NPU_TABLE_BYTES, &(FootprintLoop){1}, 1),
               true, false);
    return true;
}

bool command_of_vector(const DmaDescription *chip, const NpuVector *vector, DmaCommand *command,
                       Error *error) {
    int lanes;
    int64_t elements = 1;
    if (!find_lanes(chip, vector->operation, &lanes, error) ||
        !count_points(vector->rows, &elements, error) ||
        !count_points(vector->width, &elements, error))
        return false;
    command->work_cycles = ceil_div(elements, lanes);
    const NpuOperand *operands[] = {&vector->to, &vector->a, &vector->b, &vector->c};
    for (int i = 0; i <= npu_operand_count(vector); i++)
        if (!add_operand(vector, operands[i], command, error))
            return false;
    return !npu_uses_table(vector) || add_table(vector, command, error);
}
