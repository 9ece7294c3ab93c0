/* A dma-npu in software. It computes real results, counts cycles by the rules of description.h, and
 * fails on a command that breaks a rule of npu.h. Hazards follow from the waits, never from timing.
 *
 * This header leaves out npu.h, some of whose names the RK3588's driver has too. */
#pragma once

#include "base/error.h"
#include "hw/dma/counts.h"
#include "hw/dma/description.h"
#include "hw/program.h"

/* Engines below DMA_MAX_CHANNELS are the channels. */
enum { DMA_ENGINE_ARRAY = DMA_MAX_CHANNELS, DMA_ENGINE_VECTOR, DMA_ENGINE_COUNT };

typedef enum { DMA_EVENT_LOAD, DMA_EVENT_STORE, DMA_EVENT_ARRAY, DMA_EVENT_VECTOR } DmaEventKind;

/* One command, in cycles. From START to WORK is its latency, with any wait for the bus. */
typedef struct {
    int engine;
    DmaEventKind kind;
    int64_t start, work, end;
} DmaEvent;

/* The caller gives EVENTS and CAPACITY. It receives the first commands, in the order of issue. */
typedef struct {
    DmaEvent *events;
    int capacity, count;
    bool truncated;
} DmaTrace;

/* "load", "store", "array" or "vector". */
const char *dma_event_name(DmaEventKind kind);

/* Loads PROGRAM in this process and runs it once on CHIP. Inputs without content are zero. TRACE
 * may be NULL. OUTPUTS is NULL, or has for each buffer NULL or memory that receives a copy. */
bool dma_simulate(const Program *program, const DmaDescription *chip, void *const *outputs,
                  DmaCounts *counts, DmaTrace *trace, Error *error);

typedef struct DmaSimulator DmaSimulator;

/* TRACE is NULL, or outlives the result. */
DmaSimulator *dma_simulator_new(const DmaDescription *chip, DmaTrace *trace);
void dma_simulator_free(DmaSimulator *simulator);

/* Lets transfers reach a buffer. NAME is borrowed. */
void dma_simulator_allow(DmaSimulator *simulator, const char *name, const void *data, size_t size,
                         bool writable);

/* Starts a kernel with nothing in SRAM, and gives the Npu for the calls of hw/dma/calls.h. */
void *dma_simulator_begin(DmaSimulator *simulator);

/* Once the kernel has returned. An error names the first rule that it broke; the commands after
 * that one were ignored. */
bool dma_simulator_end(DmaSimulator *simulator, Error *error);

/* Of all the kernels that have ended, as if run one after another. */
DmaCounts dma_simulator_counts(const DmaSimulator *simulator);
double dma_simulator_seconds(const DmaSimulator *simulator);
