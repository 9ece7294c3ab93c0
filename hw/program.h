/* A program is the one thing that a device runs: buffers, compiled code, and steps. A candidate is
 * a short program and a network is a long one. It holds no addresses; they are given at load. */
#pragma once

#include <stdint.h>

#include "base/blob.h"
#include "hw/rknpu/rule.h"

enum {
    BUFFER_ALIGNMENT = 64,
    BUFFER_SLACK = 256, /* bytes after every buffer that kernels may read but not write */
    STEP_MAX_SIZES = 48,
    PROGRAM_MAX_THREADS = 1024,
    NPU_MAX_CORES = 3, /* they are queues 1 to 3 */
    CACHE_LINE = 64,
};

/* CPU steps reach every space. Under rknpu all jobs use SPACE_NPU; under rocket the jobs of queue Q
 * use space Q alone. */
enum { SPACE_CPU, SPACE_NPU };

#define BUFFER_MAX_BYTES ((size_t)1 << 32)

typedef enum {
    BUFFER_CONSTANT, /* weights: has content, and is never written */
    BUFFER_INPUT,    /* a trial's inputs have content; a network's get it at each run */
    BUFFER_OUTPUT,
    BUFFER_TEMPORARY,
} BufferRole;

typedef struct {
    char *name;
    BufferRole role;
    int space; /* the address space */
    size_t size;
    Blob *content; /* or NULL */
} Buffer;

typedef struct {
    int buffer;
    size_t offset;
} BufferRef;

typedef struct {
    int buffer;
    size_t offset, size;
} BufferRange;

/* Every CPU step calls one of these once for each PART below PARTS, in any order and on any thread.
 * SCRATCH belongs to the calling thread, is aligned and has slack like a buffer, and may hold any
 * bytes. */
typedef void CpuFunction(void *const *arguments, const int64_t *sizes, void *scratch, int part,
                         int parts);

typedef struct {
    int module;
    char *symbol;
    BufferRef *arguments;
    int argument_count;
    int64_t sizes[STEP_MAX_SIZES];
    size_t scratch_bytes;
    int parts;
    double estimated_us; /* on the chip's own CPU: how far it advances an emulated clock */
    bool drives_npu;     /* it runs a dma-npu in one part, and its SCRATCH is that chip's Npu */
} CpuCall;

/* Both count the 64-bit words of the job's command buffer. WORDS includes the trailer. */
typedef struct {
    int first_word, words;
} JobTask;

/* At load, the value (bits 16 to 47) of this command word becomes the device address of TARGET. */
typedef struct {
    int word;
    BufferRef target;
} Relocation;

/* One submit. Jobs may share a command buffer, which is a constant in the jobs' own space. */
typedef struct {
    int commands;
    JobTask *tasks;
    int task_count;
    Relocation *relocations;
    int relocation_count;
} NpuJob;

/* A STEP_RULE is a layer on the NPU at whatever shape its call's sizes give. It stands on queue 0
 * like a CPU step, and becomes jobs and CPU steps at load: a change of its sizes or arguments takes
 * effect at the next load. */
typedef enum { STEP_CPU, STEP_NPU, STEP_RULE } StepKind;

/* The steps of one queue run in order. A step also waits for the earlier steps that it lists, and
 * for no others. One thread takes the steps in the program's order: it waits as needed, and then
 * runs a CPU step to its end or submits a job and moves on. So the jobs placed before a CPU step
 * that does not wait for them overlap it.
 *
 * READS and WRITES must cover what the step touches in NPU spaces, apart from constants; a range
 * may be the hull of a tile. Cache syncs follow from them: before a step, one for each buffer in
 * which it touches what the other side (CPU or NPU) has written since the last sync, and at the end
 * one for each buffer that CPU steps have left dirty. Under rocket a sync takes the whole buffer
 * and waits for every job that writes it. The CPU must not write a cache line that a job in flight
 * writes too. */
typedef struct {
    char *name;
    StepKind kind;
    int queue; /* 0 is the CPU's */
    int *waits;
    int wait_count;
    BufferRange *reads, *writes;
    int read_count, write_count;
    CpuCall call;   /* of a STEP_CPU or STEP_RULE */
    NpuJob job;     /* of a STEP_NPU */
    RknpuRule rule; /* of a STEP_RULE */
} Step;

/* A zeroed Program is empty and ready. It owns its strings and arrays, and a reference to each
 * blob. */
typedef struct {
    int threads; /* that its CPU steps share; 0 means 1 */
    Buffer *buffers;
    int buffer_count;
    Blob **modules; /* freestanding ELF shared objects */
    int module_count;
    Step *steps;
    int step_count;
} Program;

/* Each returns the index of what it added. They copy or retain what they are given. */
int program_add_buffer(Program *program, const char *name, BufferRole role, size_t size,
                       Blob *content);
int program_add_npu_buffer(Program *program, const char *name, BufferRole role, int space,
                           size_t size, Blob *content);
int program_add_module(Program *program, Blob *code);
int program_add_call(Program *program, const char *name, const CpuCall *call);
int program_add_job(Program *program, const char *name, int queue, const NpuJob *job);
int program_add_rule(Program *program, const char *name, const CpuCall *call,
                     const RknpuRule *rule);

void program_add_wait(Program *program, int step, int earlier_step);
void program_add_read(Program *program, int step, BufferRange range);
void program_add_write(Program *program, int step, BufferRange range);

/* Whether it has a buffer in an NPU space, as any job needs. */
bool program_uses_npu(const Program *program);
void program_free(Program *program);

/* Checks every index, offset and size. An error names the buffer or step. */
bool program_validate(const Program *program, Error *error);
