/* One RK3588 NPU core at register level. It sees only command words and memory, and refuses what
 * silicon would answer with wrong data or a hang. See docs/internals/emulator.md. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef enum { CORE_READ_COMMANDS, CORE_READ_DATA, CORE_WRITE_DATA } CoreAccess;

/* The core's address space. MAP returns the bytes [ADDRESS, ADDRESS + SIZE), valid until the task
 * ends, or NULL. If it leaves ERROR's message empty, the range is reported as outside every buffer;
 * it may instead name a rule of its own. Every mapped byte is really read or written. */
typedef struct {
    uint8_t *(*map)(void *context, uint32_t address, uint32_t size, CoreAccess access,
                    Error *error);
    void *context;
} CoreMemory;

/* Exact work. A task makes OW x oh pixels of Kp channels (the DPU's count, whole groups) of oe
 * bytes each, from r rows of W pixels of Cp channels (DATAIN_CHANNEL) of e bytes, with T taps and
 * nk kernels (WEIGHT_KERNELS, 1 for depthwise). Bursts are not rounded up. */
typedef struct {
    int64_t tasks;
    int64_t macs;          /* OW*oh*T*Kp, times up(Cp,32) unless depthwise */
    int64_t feature_bytes; /* W*r*Cp*e; 0 under DATA_REUSE */
    int64_t weight_bytes;  /* T*Cp*e*nk, resident or streamed; 0 under WEIGHT_REUSE */
    int64_t other_bytes;   /* 4*Kp of bias or 8*Kp of records, plus OW*oh*Kp*e of residual */
    int64_t written_bytes; /* OW*oh*Kp*oe */
    int64_t command_bytes; /* 8 for each word, trailer included; in none of the sums above */
} CoreCounts;

/* What one task did, for the board's clock. */
typedef struct {
    CoreCounts counts;
    int64_t compute_cycles; /* the array's: macs over 1024 (int8) or 512 (fp16); depthwise, one
                             * cycle for each pixel, tap and group; DPU alone, each atom */
    int64_t lead_bytes;     /* of the bytes read, those that must arrive before the array starts */
    uint32_t next_address;  /* the link */
    int next_words;         /* 0 without a link */
} CoreTask;

/* Behaviours that no board has settled. The core has them all, until a test takes some away. A task
 * that relies on a missing one then gives wrong data without an error, or hangs where noted. */
typedef enum {
    CORE_EXACT_INT8_BANKS = 1 << 0,    /* U1: int8 features with no spare bank */
    CORE_SHORT_TILES = 1 << 1,         /* U2: fewer than 4 input rows */
    CORE_PARTIAL_GROUPS = 1 << 2,      /* U3: fewer kernels than CORE's channel count; hangs */
    CORE_ODD_CHANNELS = 1 << 3,        /* U4: Cp no multiple of 32, other than 16 in int8 */
    CORE_PER_CHANNEL = 1 << 4,         /* U5: the multiplier of per-channel records */
    CORE_RELU = 1 << 5,                /* U6: ReLU and clipping in BS, BN or EW */
    CORE_FP16_BIAS = 1 << 6,           /* U7 */
    CORE_INT8_RESIDUAL = 1 << 7,       /* U9 */
    CORE_KERNEL_TILES = 1 << 8,        /* U10: output that continues the last task's cube at a later
                                        * kernel, in the same job */
    CORE_LUT_ZERO = 1 << 9,            /* U11: a table result of 0 survives MINUS_EXP */
    CORE_INT8_LUT = 1 << 10,           /* U12 */
    CORE_INT32_PARTIALS = 1 << 11,     /* U14: an int32 EW operand behind a convolution */
    CORE_KERNEL_6X6 = 1 << 12,         /* U15: a kernel side other than 1, 3, 5 or 7 */
    CORE_LARGE_STRIDES = 1 << 13,      /* U15: strides above 2 */
    CORE_EXACT_WEIGHT_BANKS = 1 << 14, /* U16: no spare weight bank; hangs */
    CORE_LINKED_DEPENDENCE = 1 << 15,  /* U17: features that the last task of the chain wrote */
    CORE_NO_RDMA = 1 << 16,            /* U19: enable 0x0D; hangs */
    CORE_WIDE_REUSE = 1 << 17,         /* U21: DATA_REUSE above 1x1 or in depthwise */
    CORE_LUT_KEPT = 1 << 18,           /* U11: tables that an earlier task of the job loaded */
    CORE_ALL_BEHAVIOURS = (1 << 19) - 1,
} CoreBehaviour;

typedef enum {
    CORE_DONE,
    CORE_HUNG,      /* a missing behaviour hung the task: only a timeout would show on a board */
    CORE_VIOLATION, /* the message reads "task at ADDRESS: rule NAME: what happened" */
} CoreOutcome;

typedef struct Core Core;

/* A core with every register poisoned. LACKS is a set of CoreBehaviour. */
Core *core_new(unsigned lacks);
void core_free(Core *core);
void core_set_lacks(Core *core, unsigned lacks);

/* Makes the core compute as it does on a processor without AVX2. */
void core_use_generic_loops(Core *core);

/* Call before each rocket job and each rknpu kick. Others may have used the core since the last,
 * so registers, tables and CBUF contents become poison. */
void core_begin_job(Core *core);

/* Runs the task of WORDS words (trailer included) at ADDRESS, without following its link. ERROR is
 * set unless the outcome is CORE_DONE. */
CoreOutcome core_run_task(Core *core, const CoreMemory *memory, uint32_t address, int words,
                          CoreTask *task, Error *error);

/* Runs COUNT tasks by following links, and fills TASKS[0..COUNT). Tasks that did not finish are
 * zeroed. A chain that ends early breaks the rule missing-link. */
CoreOutcome core_run_chain(Core *core, const CoreMemory *memory, uint32_t address, int words,
                           int count, CoreTask *tasks, Error *error);

void core_counts_add(CoreCounts *sum, const CoreCounts *counts);
