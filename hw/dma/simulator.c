/* A command takes effect when it is issued. Without a hazard, that gives what any timing would. */
#include "hw/dma/simulator.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "hw/dma/calls.h"
#include "hw/dma/commands.h"
#include "hw/dma/compute.h"

/* A ticket is a command's number, and then its engine. */
enum { ENGINE_BITS = 4, MAX_COMMANDS = (1 << (32 - ENGINE_BITS)) - 1 };

struct DmaSimulator {
    Npu npu;
    DmaDescription chip;
    DmaTrace *trace;
    DramBuffer *buffers;
    int buffer_count;
    char *sram, *written; /* the second has a flag for each byte */
    Engines engines;
    DmaCounts counts;

    /* Of the kernel that is running. */
    int issued;
    bool checked, failed;
    Error error;
};

static bool find_buffer(const DmaSimulator *simulator, Access *access, Error *error) {
    const Footprint *bytes = &access->bytes;
    for (int i = 0; i < simulator->buffer_count; i++) {
        const DramBuffer *buffer = &simulator->buffers[i];
        if (bytes->end <= buffer->first || bytes->first >= buffer->end)
            continue;
        if (bytes->first < buffer->first || bytes->end > buffer->end)
            return fail_work(error,
                             "DRAM access to [%" PRId64 ", %" PRId64 ") of '%s', which has %" PRId64
                             " bytes",
                             bytes->first - buffer->first, bytes->end - buffer->first, buffer->name,
                             buffer->end - buffer->first);
        access->buffer = buffer;
        return buffer->writable || !access->writes ||
               fail_work(error, "'%s' may only be read", buffer->name);
    }
    return fail_work(error, "DRAM access outside the program's buffers");
}

static bool check_sram(const DmaSimulator *simulator, const DmaCommand *command,
                       const Access *access, Error *error) {
    const Footprint *bytes = &access->bytes;
    ByteRange gap;
    if (bytes->first < 0 || bytes->end > simulator->chip.sram_bytes)
        return fail_work(
            error, "SRAM overflow: %s touches SRAM [%" PRId64 ", %" PRId64 ") of %d bytes",
            dma_command_name(command).text, bytes->first, bytes->end, simulator->chip.sram_bytes);
    if (access->reads && footprint_find_unmarked(bytes, simulator->written, &gap))
        return fail_work(error,
                         "read of SRAM never written: %s reads SRAM [%" PRId64 ", %" PRId64 ")",
                         dma_command_name(command).text, gap.first, gap.end);
    return true;
}

static DmaEvent *trace_command(DmaTrace *trace, const DmaCommand *command) {
    if (!trace)
        return NULL;
    trace->truncated = trace->count == trace->capacity;
    if (trace->truncated)
        return NULL;
    trace->events[trace->count] = command->event;
    return &trace->events[trace->count++];
}

/* Issues COMMAND unless it has a hazard, which fails the kernel. */
static bool issue(DmaSimulator *simulator, DmaCommand *command) {
    const Access *end = command->accesses + command->access_count;
    bool ok =
        command->number < MAX_COMMANDS ||
        fail_work(&simulator->error, "a kernel must have fewer than %d commands", MAX_COMMANDS);
    for (const Access *access = command->accesses; ok && access < end; access++)
        ok = access->buffer || check_sram(simulator, command, access, &simulator->error);
    simulator->failed = !ok || !engines_check(&simulator->engines, command, &simulator->error);
    if (simulator->failed)
        return false;
    size_t *high_water = &simulator->counts.sram_bytes;
    for (const Access *access = command->accesses; access < end; access++) {
        if (!access->buffer && access->writes) {
            footprint_mark(&access->bytes, simulator->written);
            *high_water = (size_t)max_int((int64_t)*high_water, access->bytes.end);
        }
    }
    command->traced = trace_command(simulator->trace, command);
    engines_issue(&simulator->engines, command);
    return true;
}

/* Passes OK on. If it is false, the kernel has failed at COMMAND. */
static bool expect(DmaSimulator *simulator, const DmaCommand *command, bool ok) {
    simulator->failed = !ok;
    return ok || fail_within(&simulator->error, "%s", dma_command_name(command).text);
}

/* False once the kernel has failed. */
static bool open_command(DmaSimulator *simulator, int engine, DmaEventKind kind,
                         DmaCommand *command) {
    if (simulator->failed)
        return false;
    command->event = (DmaEvent){engine, kind};
    command->number = ++simulator->issued;
    command->access_count = 0;
    return true;
}

static NpuTicket ticket_of(const DmaCommand *command) {
    return (NpuTicket)command->number << ENGINE_BITS | (NpuTicket)command->event.engine;
}

static void copy(char *to, const char *from, const NpuTransfer *transfer, int depth, bool stores) {
    while (depth > 0 && transfer->loops[depth - 1].count <= 1)
        depth--;
    if (depth == 0) {
        memcpy(to, from, (size_t)transfer->bytes);
        return;
    }
    const NpuTransferLoop *loop = &transfer->loops[depth - 1];
    for (int64_t i = 0; i < loop->count; i++)
        copy(to + i * (stores ? loop->dram : loop->sram),
             from + i * (stores ? loop->sram : loop->dram), transfer, depth - 1, stores);
}

/* Does all but the copy. 0 after a failure. */
static NpuTicket start_transfer(DmaSimulator *simulator, DmaEventKind kind, const void *dram,
                                const NpuTransfer *transfer) {
    DmaCommand command;
    int64_t bytes = 0;
    Error *error = &simulator->error;
    if (!open_command(simulator, transfer->channel, kind, &command) ||
        !expect(simulator, &command,
                command_of_transfer(&simulator->chip, transfer, dram, &command, &bytes, error) &&
                    find_buffer(simulator, &command.accesses[1], error)) ||
        !issue(simulator, &command))
        return 0;
    DmaCounts *counts = &simulator->counts;
    *(kind == DMA_EVENT_STORE ? &counts->written_bytes : &counts->read_bytes) += (size_t)bytes;
    counts->dma_busy_cycles += (size_t)command.work_cycles;
    counts->transfers++;
    return ticket_of(&command);
}

static NpuTicket start_load(Npu *npu, const void *dram, const NpuTransfer *transfer) {
    DmaSimulator *simulator = (DmaSimulator *)npu;
    NpuTicket ticket = start_transfer(simulator, DMA_EVENT_LOAD, dram, transfer);
    if (ticket)
        copy(simulator->sram + transfer->sram, dram, transfer, NPU_TRANSFER_LOOPS, false);
    return ticket;
}

static NpuTicket start_store(Npu *npu, void *dram, const NpuTransfer *transfer) {
    DmaSimulator *simulator = (DmaSimulator *)npu;
    NpuTicket ticket = start_transfer(simulator, DMA_EVENT_STORE, dram, transfer);
    if (ticket)
        copy(dram, simulator->sram + transfer->sram, transfer, NPU_TRANSFER_LOOPS, true);
    return ticket;
}

static NpuTicket start_array(Npu *npu, const NpuProduct *product) {
    DmaSimulator *simulator = (DmaSimulator *)npu;
    DmaCommand command;
    int64_t macs = 0;
    Error *error = &simulator->error;
    if (!open_command(simulator, DMA_ENGINE_ARRAY, DMA_EVENT_ARRAY, &command) ||
        !expect(simulator, &command,
                command_of_product(&simulator->chip, product, &command, &macs, error)) ||
        !issue(simulator, &command) ||
        !expect(simulator, &command,
                npu_compute_product(simulator->sram, product, simulator->checked, error)))
        return 0;
    simulator->counts.macs += (size_t)macs;
    simulator->counts.mac_busy_cycles += (size_t)command.work_cycles;
    return ticket_of(&command);
}

static NpuTicket start_vector(Npu *npu, const NpuVector *vector) {
    DmaSimulator *simulator = (DmaSimulator *)npu;
    DmaCommand command;
    Error *error = &simulator->error;
    if (!open_command(simulator, DMA_ENGINE_VECTOR, DMA_EVENT_VECTOR, &command) ||
        !expect(simulator, &command,
                command_of_vector(&simulator->chip, vector, &command, error)) ||
        !issue(simulator, &command) ||
        !expect(simulator, &command,
                npu_compute_vector(simulator->sram, vector, simulator->checked, error)))
        return 0;
    simulator->counts.vector_busy_cycles += (size_t)command.work_cycles;
    return ticket_of(&command);
}

static void wait_for(Npu *npu, NpuTicket ticket) {
    DmaSimulator *simulator = (DmaSimulator *)npu;
    int number = (int)(ticket >> ENGINE_BITS), engine = (int)(ticket % (1 << ENGINE_BITS));
    if (simulator->failed)
        return;
    simulator->failed = number > simulator->issued || engine >= DMA_ENGINE_COUNT;
    if (simulator->failed)
        error_set(&simulator->error, ERROR_FAILURE,
                  "the wait after command %d is for ticket %u, which no command has",
                  simulator->issued, ticket);
    else
        engines_wait(&simulator->engines, engine, number);
}

static void check_overflow(Npu *npu) {
    ((DmaSimulator *)npu)->checked = true;
}

DmaSimulator *dma_simulator_new(const DmaDescription *chip, DmaTrace *trace) {
    DmaSimulator *simulator = xcalloc(1, sizeof *simulator);
    simulator->npu.calls =
        (NpuCalls){start_load, start_store, start_array, start_vector, wait_for, check_overflow};
    simulator->chip = *chip;
    simulator->engines.chip = &simulator->chip;
    simulator->sram = xcalloc((size_t)chip->sram_bytes, 1);
    simulator->written = xcalloc((size_t)chip->sram_bytes, 1);
    simulator->trace = trace;
    if (trace)
        *trace = (DmaTrace){trace->events, trace->capacity};
    return simulator;
}

void dma_simulator_free(DmaSimulator *simulator) {
    if (!simulator)
        return;
    engines_free(&simulator->engines);
    free(simulator->buffers);
    free(simulator->sram);
    free(simulator->written);
    free(simulator);
}

void dma_simulator_allow(DmaSimulator *simulator, const char *name, const void *data, size_t size,
                         bool writable) {
    DramBuffer buffer = {name, (intptr_t)data, (intptr_t)data + (int64_t)size, writable};
    *ARRAY_PUSH(simulator->buffers, simulator->buffer_count) = buffer;
}

void *dma_simulator_begin(DmaSimulator *simulator) {
    memset(simulator->written, 0, simulator->counts.sram_bytes);
    simulator->issued = 0;
    simulator->checked = simulator->failed = false;
    return &simulator->npu;
}

bool dma_simulator_end(DmaSimulator *simulator, Error *error) {
    const DmaCommand *pending = engines_pending(&simulator->engines);
    if (simulator->failed)
        *error = simulator->error;
    else if (pending)
        error_set(error, ERROR_FAILURE, "the kernel returned with %s pending",
                  dma_command_name(pending).text);
    for (int engine = 0; engine < DMA_ENGINE_COUNT; engine++)
        engines_wait(&simulator->engines, engine, MAX_COMMANDS);
    DmaCounts *counts = &simulator->counts;
    counts->cycles = (size_t)simulator->engines.now;
    counts->stall_cycles = counts->cycles - counts->mac_busy_cycles;
    return !simulator->failed && !pending;
}

DmaCounts dma_simulator_counts(const DmaSimulator *simulator) {
    return simulator->counts;
}

double dma_simulator_seconds(const DmaSimulator *simulator) {
    return 1e-6 * (double)simulator->counts.cycles / simulator->chip.mhz;
}
