#include "hw/agent/dma_bench.h"

#include <stdio.h>

#include "base/clock.h"
#include "hw/agent/check.h"
#include "hw/runtime/executor.h"

/* Added to each deadline, since the simulator is slower than its chip. */
static const double grace_s = 60;

/* CPU steps are priced as the description's CPU, but built for this machine. */
bool dma_identify(Machine *machine, const cJSON *description, Error *error) {
    Hardware chip;
    if (!hardware_from_json(description, &chip, error))
        return false;
    if (chip.target != TARGET_DMA)
        return fail_input(error, "device dma-sim needs a dma-npu, but the target of '%s' is %s",
                          chip.name, target_name(chip.target));
    chip.cpu.arch = machine->hardware.cpu.arch;
    chip.cpu.isa = machine->hardware.cpu.isa;
    machine->hardware = chip;
    machine->source = SOURCE_EMULATED;
    machine->emulated_npu = true;
    return true;
}

static Outcome run_and_check(Executor *executor, const Expectation *expectation, Error *error) {
    void *output = executor_buffer(executor, expectation->buffer);
    executor_poison(executor);
    check_poison(expectation, output);
    if (!executor_run(executor, NULL, error))
        return OUTCOME_BROKE_RULE;
    return executor_check_guards(executor, error) && check_output(expectation, output, error)
               ? OUTCOME_OK
               : OUTCOME_WRONG_RESULT;
}

static void record_times(RunTimes times, Timing *timing) {
    timing->time_us = timing->min_us = timing->median_us = fmax(1e6 * times.seconds, 1e-3);
    timing->cpu_us = 1e6 * times.cpu_seconds;
    timing->npu_us = fmax(1e6 * (times.seconds - times.cpu_seconds), 0);
    timing->runs = 1;
}

static bool time_candidate(const Machine *machine, const Candidate *candidate, Timing *timing) {
    Error error;
    DmaSimulator *simulator = dma_simulator_new(&machine->hardware.dma, NULL);
    Pool *pool = pool_create(1, NULL, &error);
    Executor *executor =
        pool ? executor_load_dma(candidate->program, NULL, pool, simulator, &error) : NULL;
    Outcome outcome =
        executor ? run_and_check(executor, &candidate->expectation, &error) : OUTCOME_LOAD_FAILED;
    if (outcome == OUTCOME_OK) {
        timing->dma = dma_simulator_counts(simulator);
        timing->conditions.npu_mhz = machine->hardware.dma.mhz;
        record_times(executor_times(executor), timing);
    } else {
        snprintf(timing->detail, sizeof timing->detail, "%.500s", error.message);
    }
    timing->outcome = outcome;
    executor_free(executor);
    pool_destroy(pool);
    dma_simulator_free(simulator);
    return outcome == OUTCOME_OK;
}

void dma_bench_run(const Group *group, Progress *progress) {
    for (int i = 0; i < group->count; i++) {
        Timing *timing = &progress->timings[i];
        if (timing->outcome != OUTCOME_OK || timing->runs > 0)
            continue;
        progress->current = i;
        progress->deadline = clock_seconds() + group->options.deadline_s + grace_s;
        if (!time_candidate(group->machine, &group->candidates[i], timing))
            return;
    }
    progress->finished = true;
}
