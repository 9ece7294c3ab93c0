/* A device checks, times and runs programs. The real one is a link to nputune-agent; tests put
 * mocks behind the same functions. */
#pragma once

#include <math.h>

#include "hw/counters.h"
#include "hw/dma/counts.h"
#include "hw/dtype.h"
#include "hw/hardware.h"
#include "hw/platform.h"
#include "hw/program.h"

typedef enum { SOURCE_MEASURED, SOURCE_EMULATED, SOURCE_PREDICTED, SOURCE_COUNT } Source;

typedef enum {
    OUTCOME_OK,
    OUTCOME_BUILD_FAILED,
    OUTCOME_LOAD_FAILED,
    OUTCOME_WRONG_RESULT, /* also a write outside a buffer */
    OUTCOME_CRASHED,
    OUTCOME_ILLEGAL_INSTRUCTION,
    OUTCOME_EXITED,
    OUTCOME_TIMED_OUT,
    OUTCOME_BROKE_RULE, /* of an emulator or a checked kernel; the detail names it */
    OUTCOME_HUNG,       /* an NPU job never ended, and the device refuses all further work */
    OUTCOME_NOT_RUN,    /* another of its group hung first; no verdict, so not to be stored */
    OUTCOME_COUNT
} Outcome;

const char *source_name(Source source);
const char *outcome_name(Outcome outcome);

/* What an output buffer must hold: |got - expected| <= absolute + relative * |expected| for each
 * element. The blobs are borrowed. */
typedef struct {
    int buffer;
    DType dtype;
    Blob *expected;
    Blob *ignored; /* NULL, or a byte for each element: 1 where a layout's padding may hold any */
    double absolute, relative;
} Expectation;

typedef struct {
    const Program *program;
    Expectation expectation;
} Candidate;

typedef struct {
    int min_runs, max_runs; /* of each candidate */
    double seconds;         /* of timed runs of each candidate, after which min_runs are enough */
    double deadline_s;      /* for one run */
    double drop_ratio;      /* stop once clearly this many times the group's best; 0 never does */
    /* What the rest of the network touches between two runs of this layer. The agent leaves weights
     * as cold as that would, and the input as warm as its producer would. 0 times a hot loop. */
    size_t network_bytes;
} TimingOptions;

enum { GOVERNOR_SIZE = 24 };

/* What the device was doing. NAN or "" where the machine does not say. */
typedef struct {
    double cpu_mhz, temperature_c;
    char governor[GOVERNOR_SIZE];
    double npu_mhz, npu_temperature_c;
    double ddr_mhz;
    double npu_load_pct;  /* by the driver: the last second, averaged over the cores */
    double cpu_limit_mhz; /* the most that the slowest of the cores in use may run at */
    double trip_c;        /* the temperature_c from which the kernel may lower clocks */
    bool throttled;       /* it is doing so */
    char npu_governor[GOVERNOR_SIZE], ddr_governor[GOVERNOR_SIZE];
} Conditions;

#define CONDITIONS_UNKNOWN                                                                         \
    { NAN, NAN, "", NAN, NAN, NAN, NAN, NAN, NAN }

/* What one run made the emulated NPU do, counted exactly. */
typedef struct {
    size_t macs;                      /* with padding */
    size_t read_bytes, written_bytes; /* by DMA; commands are not counted */
    size_t tasks, submits;
    size_t syncs, synced_bytes;
} NpuCounts;

typedef struct {
    Outcome outcome;
    char detail[512]; /* why it failed */
    double time_us;   /* the robust estimate that ranks candidates */
    double min_us, median_us;
    double spread; /* relative standard error of time_us */
    int runs;
    bool dropped; /* cut short by drop_ratio */
    Conditions conditions;

    /* The two parts of an NPU program's time_us. CPU_US is that of its CPU steps, and on the
     * emulator it is predicted. NPU_US is the rest: submits, syncs and waiting for jobs. */
    double npu_us, cpu_us;
    double job_us;    /* executor_job_seconds of the fastest run */
    NpuCounts counts; /* all 0 except on the emulator */
    DmaCounts dma;    /* all 0 except on dma-sim */
    Counters counters;
} Timing;

enum { RUN_MAX_REPEAT = 1000000 };

typedef struct {
    int warm_up, repeat; /* untimed runs, and then timed ones */
    bool time_steps; /* in further runs, so that the clock's readings add nothing to the whole */
} RunOptions;

/* Zero it to start. */
typedef struct {
    double min_us, median_us;
    double *step_us; /* the median of each step; all 0 without time_steps */
    Blob **buffers;  /* by buffer: the content of an output, and otherwise NULL */
    int buffer_count;
} RunResult;

void run_result_free(RunResult *result);

typedef struct Device Device;
struct Device {
    const char *name; /* its --device value, for messages; a mock may have none */
    Hardware hardware;
    Platform platform;
    Source source;
    bool deterministic; /* its clock is virtual: one run is enough, and a second says the same */
    bool local;         /* on this machine, so nothing may be compiled while it times */
    bool stalled;       /* its latest timing failed because it fell silent */

    /* Checks each candidate and then times the right ones in turn, run by run, so that drift meets
     * all alike. A candidate's failure is its Timing; false means that the device itself failed. */
    bool (*time)(Device *device, const Candidate *candidates, int count,
                 const TimingOptions *options, Timing *timings, Error *error);

    /* Loads a network, whose inputs have content, once and runs it. PROGRAM gives up its buffers'
     * contents as soon as the device has them. The caller frees RESULT, even after a failure. */
    bool (*run)(Device *device, Program *program, const RunOptions *options, RunResult *result,
                Error *error);
    void (*close)(Device *device);
};

/* SPEC is the value of --device. The caller closes the result. */
Device *device_open(const char *spec, Error *error);

/* The same, where dma-sim simulates CHIP, or npu-256 if that is NULL. Other devices ignore it. */
Device *device_open_for(const char *spec, const Hardware *chip, Error *error);

/* The devices that a SPEC may name; NULL past the last. */
const char *device_known_name(int index);

/* Whether SPEC names dma-sim. */
bool device_takes_chip(const char *spec);
