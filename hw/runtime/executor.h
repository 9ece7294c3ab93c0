/* A program made ready to run in this process. Nothing here exits, prints or forks. */
#pragma once

#include "hw/dma/simulator.h"
#include "hw/program.h"
#include "hw/rknpu/driver.h"
#include "hw/runtime/pool.h"

typedef struct Executor Executor;

/* LENT is NULL, or has for each buffer NULL or memory of the caller's to use as it is: aligned,
 * with slack, and already holding any content. It, PROGRAM and POOL must outlive the executor. */
Executor *executor_load(const Program *program, void *const *lent, Pool *pool, Error *error);

/* The same for a program with NPU jobs. DRIVER must outlive the executor. Buffers in NPU spaces
 * cannot be lent. */
Executor *executor_load_npu(const Program *program, void *const *lent, Pool *pool,
                            NpuDriver *driver, Error *error);

/* The same for a program whose steps drive a dma-npu. SIMULATOR serves this executor alone, and
 * must outlive it. */
Executor *executor_load_dma(const Program *program, void *const *lent, Pool *pool,
                            DmaSimulator *simulator, Error *error);

/* Takes up changes to the sizes and offsets of the program's calls. A program with tiling
 * rules must be loaded again instead. */
void executor_rebind(Executor *executor);

/* Where the CPU reads or writes a buffer between runs. */
void *executor_buffer(const Executor *executor, int buffer);

/* Runs every step. STEP_SECONDS is NULL or receives the time of each, which for a job is its time
 * on its core, and includes the syncs of what the step wrote. No job is in flight afterwards, even
 * after a failure; npu_driver_hung then tells whether the NPU may be used again. */
bool executor_run(Executor *executor, double *step_seconds, Error *error);

/* The three parts of executor_run. The first and last sync the inputs and outputs that lie in NPU
 * spaces, which a layer between two other NPU layers does not need. */
bool executor_send_inputs(Executor *executor, Error *error);
bool executor_run_steps(Executor *executor, double *step_seconds, Error *error);
bool executor_fetch_outputs(Executor *executor, Error *error);

typedef struct {
    double seconds;
    double cpu_seconds; /* the part spent in CPU steps */
} RunTimes;

/* Of the steps of the last run, by the NPU driver's clock; zero without an NPU. On the emulator
 * and the simulator the clock is virtual, and CPU steps take their estimates. */
RunTimes executor_times(const Executor *executor);

/* After a run that succeeded: the time of the busiest core's jobs, each from dispatch to interrupt
 * by the kernel's clock. Zero where the driver does not tell. */
double executor_job_seconds(const Executor *executor);

/* Fills scratch, and the executor's own buffers that have no content, with NaN. */
void executor_poison(Executor *executor);

/* Fails, naming the buffer, if a step wrote just outside one that the executor owns. */
bool executor_check_guards(const Executor *executor, Error *error);

/* Accepts NULL. */
void executor_free(Executor *executor);
