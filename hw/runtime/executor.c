#include "hw/runtime/executor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "hw/rknpu/expand.h"
#include "hw/runtime/checker.h"
#include "hw/runtime/module.h"
#include "hw/runtime/npu_program.h"
#include "hw/runtime/region.h"
#include "hw/runtime/schedule.h"

typedef struct {
    void *address;
    Region owned;
} LoadedBuffer;

typedef struct {
    const CpuCall *call;
    CpuFunction *function;
    void **arguments;
    const Region *scratch;
    bool checked;
} LoadedStep;

struct Executor {
    const Program *program; /* that runs: the given one, or EXPANDED if that has rules */
    Pool *pool;
    NpuDriver *driver;       /* or NULL */
    DmaSimulator *simulator; /* or NULL */
    const Program *given;
    Program expanded;
    int *origins; /* NULL, or the given step of each expanded one */
    NpuProgram npu;
    Schedule schedule;
    RunTimes times;
    bool poisoned; /* since the inputs were last sent */
    Module *modules;
    LoadedBuffer *buffers;
    LoadedStep *steps;
    Region *scratch; /* for each thread, as large as any step needs */
};

static void bind_arguments(const Executor *executor, const LoadedStep *step) {
    for (int i = 0; i < step->call->argument_count; i++) {
        BufferRef argument = step->call->arguments[i];
        step->arguments[i] = (char *)executor_buffer(executor, argument.buffer) + argument.offset;
    }
}

void executor_rebind(Executor *executor) {
    for (int i = 0; i < executor->program->step_count; i++)
        if (executor->steps[i].call)
            bind_arguments(executor, &executor->steps[i]);
}

static bool load_call(Executor *executor, const Step *step, LoadedStep *loaded, Error *error) {
    const CpuCall *call = &step->call;
    *loaded =
        (LoadedStep){call, module_function(&executor->modules[call->module], call->symbol),
                     calloc((size_t)call->argument_count + 1, sizeof(void *)), executor->scratch};
    if (!loaded->arguments)
        return fail_work(error, "out of memory");
    bind_arguments(executor, loaded);
    loaded->checked = checker_attach(&executor->modules[call->module]) && !call->drives_npu;
    return loaded->function || fail_input(error, "its module has no function '%s'", call->symbol);
}

static void run_part(void *context, int part, int thread) {
    const LoadedStep *step = context;
    step->function(step->arguments, step->call->sizes, step->scratch[thread].data, part,
                   step->call->parts);
}

static bool load_buffer(Executor *executor, int index, void *lent, Error *error) {
    const Buffer *buffer = &executor->program->buffers[index];
    LoadedBuffer *loaded = &executor->buffers[index];
    if (buffer->space != SPACE_CPU) {
        loaded->address = npu_program_data(&executor->npu, index);
        return !lent || fail_input(error, "it is in an NPU's memory, which cannot be lent");
    }
    loaded->address = lent;
    if (lent)
        return true;
    if (!region_map(&loaded->owned, buffer->size, index, error))
        return false;
    loaded->address = loaded->owned.data;
    if (buffer->content)
        memcpy(loaded->address, buffer->content->data, buffer->size);
    if (buffer->role == BUFFER_CONSTANT)
        region_seal(&loaded->owned);
    return true;
}

static bool load_scratch(Executor *executor, Error *error) {
    const Program *program = executor->program;
    size_t size = 0;
    for (int i = 0; i < program->step_count; i++)
        if (program->steps[i].call.scratch_bytes > size)
            size = program->steps[i].call.scratch_bytes;
    for (int i = 0; i < pool_threads(executor->pool); i++)
        if (!region_map(&executor->scratch[i], size, program->buffer_count, error))
            return fail_within(error, "scratch");
    return true;
}

static bool expand_rules(Executor *executor, Error *error) {
    if (!program_has_rules(executor->given))
        return true;
    executor->program = &executor->expanded;
    return program_expand(executor->given, &executor->expanded, &executor->origins, error);
}

static int given_step(const Executor *executor, int step) {
    return executor->origins ? executor->origins[step] : step;
}

static bool load(Executor *executor, void *const *lent, Error *error) {
    const Program *program = executor->program;
    executor->modules = calloc((size_t)program->module_count + 1, sizeof(Module));
    executor->buffers = calloc((size_t)program->buffer_count + 1, sizeof(LoadedBuffer));
    executor->steps = calloc((size_t)program->step_count + 1, sizeof(LoadedStep));
    executor->scratch = calloc((size_t)pool_threads(executor->pool), sizeof(Region));
    if (!executor->modules || !executor->buffers || !executor->steps || !executor->scratch)
        return fail_work(error, "out of memory");
    for (int i = 0; i < program->module_count; i++)
        if (!module_load(&executor->modules[i], program->modules[i], error))
            return fail_within(error, "module %d", i);
    if (!npu_program_load(&executor->npu, program, executor->driver, error))
        return false;
    for (int i = 0; i < program->buffer_count; i++)
        if (!load_buffer(executor, i, lent && i < executor->given->buffer_count ? lent[i] : NULL,
                         error))
            return fail_within(error, "buffer '%s'", program->buffers[i].name);
    for (int i = 0; i < program->step_count; i++) {
        const Step *step = &program->steps[i];
        if (step->kind == STEP_CPU && !load_call(executor, step, &executor->steps[i], error))
            return fail_within(error, "step '%s'", step->name);
    }
    bool whole_syncs = executor->driver && npu_driver_info(executor->driver)->whole_syncs;
    return load_scratch(executor, error) &&
           schedule_make(program, whole_syncs, &executor->schedule, error);
}

Executor *executor_load(const Program *program, void *const *lent, Pool *pool, Error *error) {
    return executor_load_npu(program, lent, pool, NULL, error);
}

Executor *executor_load_npu(const Program *program, void *const *lent, Pool *pool,
                            NpuDriver *driver, Error *error) {
    if (!program_validate(program, error))
        return NULL;
    Executor *executor = malloc(sizeof *executor);
    if (!executor) {
        error_set(error, ERROR_FAILURE, "out of memory");
        return NULL;
    }
    *executor = (Executor){program, pool, driver, .given = program};
    if (expand_rules(executor, error) && load(executor, lent, error))
        return executor;
    executor_free(executor);
    return NULL;
}

Executor *executor_load_dma(const Program *program, void *const *lent, Pool *pool,
                            DmaSimulator *simulator, Error *error) {
    Executor *executor = executor_load(program, lent, pool, error);
    if (!executor)
        return NULL;
    executor->simulator = simulator;
    for (int i = 0; i < program->buffer_count; i++) {
        const Buffer *buffer = &program->buffers[i];
        dma_simulator_allow(simulator, buffer->name, executor_buffer(executor, i), buffer->size,
                            buffer->role == BUFFER_OUTPUT || buffer->role == BUFFER_TEMPORARY);
    }
    return executor;
}

void *executor_buffer(const Executor *executor, int buffer) {
    return executor->buffers[buffer].address;
}

static double now(const Executor *executor) {
    if (executor->simulator)
        return executor->times.seconds;
    return executor->driver ? 1e-9 * (double)npu_driver_now_ns(executor->driver) : clock_seconds();
}

static bool run_parts(Executor *executor, LoadedStep *step, Error *error) {
    if (step->checked)
        return checker_run(&(CheckedCall){executor->program, step->call,
                                          &executor->modules[step->call->module], step->function,
                                          step->arguments, step->scratch},
                           executor->pool, error);
    pool_run(executor->pool, step->call->parts, run_part, step);
    return true;
}

static bool call(Executor *executor, LoadedStep *step, Error *error) {
    NpuDriver *driver = executor->driver;
    int64_t start = driver ? npu_driver_now_ns(driver) : 0;
    bool ok = run_parts(executor, step, error);
    if (executor->simulator) {
        executor->times.seconds += 1e-6 * step->call->estimated_us;
        executor->times.cpu_seconds += 1e-6 * step->call->estimated_us;
    }
    if (!driver)
        return ok;
    npu_driver_advance(driver, llround(1e3 * fmin(step->call->estimated_us, 1e12)));
    executor->times.cpu_seconds += 1e-9 * (double)(npu_driver_now_ns(driver) - start);
    return ok;
}

static bool drive_npu(Executor *executor, const LoadedStep *step, Error *error) {
    DmaSimulator *simulator = executor->simulator;
    if (!simulator)
        return fail_input(error, "it drives a dma-npu, which this device is not");
    double start = dma_simulator_seconds(simulator);
    step->function(step->arguments, step->call->sizes, dma_simulator_begin(simulator), 0, 1);
    bool ok = dma_simulator_end(simulator, error);
    executor->times.seconds += dma_simulator_seconds(simulator) - start;
    return ok;
}

static bool perform(Executor *executor, const Action *action, Error *error) {
    switch (action->kind) {
    case ACTION_CALL:
        if (executor->program->steps[action->step].call.drives_npu)
            return drive_npu(executor, &executor->steps[action->step], error);
        if (!npu_program_check_reads(&executor->npu, &executor->program->steps[action->step],
                                     error))
            return false;
        return call(executor, &executor->steps[action->step], error);
    case ACTION_SUBMIT:
        return npu_submit(executor->driver, executor->npu.jobs[action->step], error);
    case ACTION_WAIT:
        return npu_wait(executor->driver, executor->npu.jobs[action->step], NULL, error);
    case ACTION_TO_DEVICE:
        return npu_program_send(&executor->npu, action->range, error);
    default:
        return npu_program_fetch(&executor->npu, action->range, error);
    }
}

static bool perform_all(Executor *executor, double *step_seconds, Error *error) {
    for (int i = 0; i < executor->schedule.count; i++) {
        const Action *action = &executor->schedule.actions[i];
        bool timed = step_seconds && action->kind != ACTION_SUBMIT && action->kind != ACTION_WAIT;
        double start = timed ? now(executor) : 0;
        if (!perform(executor, action, error))
            return fail_within(error, "step '%s'", executor->program->steps[action->step].name);
        if (timed)
            step_seconds[given_step(executor, action->step)] += now(executor) - start;
    }
    return true;
}

static bool add_job_times(const Executor *executor, double *step_seconds, Error *error) {
    for (int i = 0; i < executor->program->step_count; i++) {
        NpuWorkTimes times = {0};
        if (executor->npu.jobs[i] &&
            !npu_wait(executor->driver, executor->npu.jobs[i], &times, error))
            return false;
        step_seconds[given_step(executor, i)] +=
            1e-9 *
            (double)(times.hardware_ns ? times.hardware_ns : times.finished_ns - times.started_ns);
    }
    return true;
}

bool executor_run_steps(Executor *executor, double *step_seconds, Error *error) {
    NpuDriver *driver = executor->driver;
    if (step_seconds)
        memset(step_seconds, 0, (size_t)executor->given->step_count * sizeof *step_seconds);
    executor->times = (RunTimes){0};
    if (!driver)
        return perform_all(executor, step_seconds, error);
    int64_t start = npu_driver_now_ns(driver);
    if (!perform_all(executor, step_seconds, error)) {
        npu_drain(driver);
        return false;
    }
    executor->times.seconds = 1e-9 * (double)(npu_driver_now_ns(driver) - start);
    return !step_seconds || add_job_times(executor, step_seconds, error);
}

bool executor_send_inputs(Executor *executor, Error *error) {
    for (int i = 0; executor->driver && i < executor->program->buffer_count; i++) {
        const Buffer *buffer = &executor->program->buffers[i];
        bool changed = buffer->role == BUFFER_INPUT || (executor->poisoned && !buffer->content);
        if (changed && buffer->space != SPACE_CPU &&
            !npu_program_send(&executor->npu, (BufferRange){i, 0, buffer->size}, error))
            return fail_within(error, "buffer '%s'", buffer->name);
    }
    executor->poisoned = false;
    return true;
}

bool executor_fetch_outputs(Executor *executor, Error *error) {
    for (int i = 0; executor->driver && i < executor->program->buffer_count; i++) {
        const Buffer *buffer = &executor->program->buffers[i];
        if (buffer->role == BUFFER_OUTPUT && buffer->space != SPACE_CPU &&
            !npu_program_fetch(&executor->npu, (BufferRange){i, 0, buffer->size}, error))
            return fail_within(error, "buffer '%s'", buffer->name);
    }
    return true;
}

bool executor_run(Executor *executor, double *step_seconds, Error *error) {
    return executor_send_inputs(executor, error) &&
           executor_run_steps(executor, step_seconds, error) &&
           executor_fetch_outputs(executor, error);
}

RunTimes executor_times(const Executor *executor) {
    return executor->times;
}

double executor_job_seconds(const Executor *executor) {
    double busy[NPU_MAX_CORES + 1] = {0}, longest = 0;
    for (int i = 0; executor->driver && i < executor->program->step_count; i++) {
        NpuWorkTimes times;
        Error ignored;
        if (!executor->npu.jobs[i] ||
            !npu_wait(executor->driver, executor->npu.jobs[i], &times, &ignored))
            continue;
        int queue = executor->program->steps[i].queue;
        busy[queue] += 1e-9 * (double)times.hardware_ns;
        longest = fmax(longest, busy[queue]);
    }
    return longest;
}

void executor_poison(Executor *executor) {
    for (int i = 0; i < executor->program->buffer_count; i++) {
        const Buffer *buffer = &executor->program->buffers[i];
        if (buffer->content)
            continue;
        if (buffer->space == SPACE_CPU)
            region_fill(&executor->buffers[i].owned, 0xFF);
        else
            memset(executor->buffers[i].address, 0xFF, buffer->size);
    }
    executor->poisoned = true;
    for (int i = 0; i < pool_threads(executor->pool); i++)
        region_fill(&executor->scratch[i], 0xFF);
}

bool executor_check_guards(const Executor *executor, Error *error) {
    for (int i = 0; i < executor->program->buffer_count; i++)
        if (!region_guards_intact(&executor->buffers[i].owned))
            return fail_work(error, "wrote outside buffer '%s'",
                             executor->program->buffers[i].name);
    for (int i = 0; i < pool_threads(executor->pool); i++)
        if (!region_guards_intact(&executor->scratch[i]))
            return fail_work(error, "wrote outside its scratch");
    return npu_program_check_guards(&executor->npu, error);
}

void executor_free(Executor *executor) {
    if (!executor)
        return;
    const Program *program = executor->program;
    for (int i = 0; executor->modules && i < program->module_count; i++)
        module_unload(&executor->modules[i]);
    for (int i = 0; executor->buffers && i < program->buffer_count; i++)
        region_unmap(&executor->buffers[i].owned);
    for (int i = 0; executor->steps && i < program->step_count; i++)
        free(executor->steps[i].arguments);
    for (int i = 0; executor->scratch && i < pool_threads(executor->pool); i++)
        region_unmap(&executor->scratch[i]);
    npu_program_unload(&executor->npu);
    program_free(&executor->expanded);
    free(executor->origins);
    free(executor->schedule.actions);
    free(executor->modules);
    free(executor->buffers);
    free(executor->steps);
    free(executor->scratch);
    free(executor);
}
