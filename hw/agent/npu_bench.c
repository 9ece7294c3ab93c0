#include "hw/agent/npu_bench.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "hw/agent/check.h"
#include "hw/agent/samples.h"
#include "hw/conditions.h"
#include "hw/runtime/executor.h"

/* Added to each deadline, so that the driver reports a hung job first and the emulator has time. */
static const double grace_s = 60;

typedef struct {
    const Candidate *candidate;
    Timing *timing;
    Pool *pool;
    Executor *executor; /* NULL once it has its result */
    Samples samples;
    double cpu_share; /* summed over the samples */
} Entrant;

typedef struct {
    const Group *group;
    Progress *progress;
    Entrant *entrants;
    Npu npu;
    EventOpener *open_event;
    double best_us; /* of any run so far, or 0 */
    Watch watch;
    Error error;
} Bench;

static bool fail(Bench *bench, Entrant *entrant, Outcome outcome) {
    snprintf(entrant->timing->detail, sizeof entrant->timing->detail, "%.500s",
             bench->error.message);
    bool hung = bench->npu.driver && npu_driver_hung(bench->npu.driver);
    entrant->timing->outcome = hung ? OUTCOME_HUNG : outcome;
    return false;
}

/* On the emulator one thread runs all the parts, since their real time does not count. */
static bool load(Bench *bench, Entrant *entrant) {
    const Program *program = entrant->candidate->program;
    int threads = program->threads && !bench->npu.board ? program->threads : 1;
    for (const Entrant *other = bench->entrants; other < entrant; other++)
        if (other->pool && pool_threads(other->pool) == threads)
            entrant->pool = other->pool;
    if (!entrant->pool)
        entrant->pool = pool_create(threads, &bench->group->machine->cores, &bench->error);
    if (entrant->pool)
        entrant->executor =
            executor_load_npu(program, NULL, entrant->pool, bench->npu.driver, &bench->error);
    return entrant->executor || fail(bench, entrant, OUTCOME_LOAD_FAILED);
}

static bool run_steps(Bench *bench, Entrant *entrant) {
    NpuCounts before = npu_counts(&bench->npu);
    bench->progress->deadline = clock_seconds() + bench->group->options.deadline_s + grace_s;
    bool ok = executor_run_steps(entrant->executor, NULL, &bench->error);
    entrant->timing->counts = npu_counts_since(&bench->npu, before);
    return ok;
}

static Outcome run_failure(const Bench *bench) {
    return bench->npu.board ? OUTCOME_BROKE_RULE : OUTCOME_CRASHED;
}

static bool check(Bench *bench, Entrant *entrant) {
    const Expectation *expectation = &entrant->candidate->expectation;
    Executor *executor = entrant->executor;
    void *output = executor_buffer(executor, expectation->buffer);
    executor_poison(executor);
    check_poison(expectation, output);
    if (!executor_send_inputs(executor, &bench->error) || !run_steps(bench, entrant))
        return fail(bench, entrant, run_failure(bench));
    if (!executor_check_guards(executor, &bench->error) ||
        !executor_fetch_outputs(executor, &bench->error) ||
        !check_output(expectation, output, &bench->error))
        return fail(bench, entrant, OUTCOME_WRONG_RESULT);
    return true;
}

static void add_sample(Entrant *entrant, double spent_s) {
    RunTimes times = executor_times(entrant->executor);
    double seconds = fmax(times.seconds, 1e-9), us = 1e6 * seconds;
    samples_add(&entrant->samples, us, spent_s);
    if (us <= entrant->samples.min_us)
        entrant->timing->job_us = 1e6 * executor_job_seconds(entrant->executor);
    entrant->cpu_share += times.cpu_seconds / seconds;
}

static void read_conditions(Bench *bench) {
    watch_add(&bench->watch,
              npu_conditions(&bench->npu, &bench->group->machine->cores, sched_getcpu()));
}

static void retire(Bench *bench, Entrant *entrant) {
    Timing *timing = entrant->timing;
    read_conditions(bench);
    timing->conditions = bench->watch.worst;
    samples_summarise(&entrant->samples, timing);
    timing->cpu_us = timing->time_us * entrant->cpu_share / timing->runs;
    timing->npu_us = fmax(timing->time_us - timing->cpu_us, 0);
    if (bench->npu.board)
        timing->spread = 0;
    executor_free(entrant->executor);
    entrant->executor = NULL;
}

/* On a board the checked run wakes the cores and is not counted. On the emulator it is the only
 * one. */
static bool admit(Bench *bench, Entrant *entrant) {
    bench->progress->deadline = clock_seconds() + grace_s;
    if (!load(bench, entrant) || !check(bench, entrant))
        return false;
    if (bench->npu.board) {
        add_sample(entrant, 0);
        retire(bench, entrant);
    }
    return true;
}

/* The threads are woken first, as the layer before would leave them. */
static void do_nothing(void *context, int part, int thread) {
    (void)context, (void)part, (void)thread;
}

/* Counters get a run of their own, so that they disturb no time. */
static bool count_run(Bench *bench, Entrant *entrant) {
    Meter *meter = meter_open(entrant->pool, bench->open_event);
    meter_start(meter);
    bool ok = run_steps(bench, entrant);
    entrant->timing->counters = meter_finish(meter, 1);
    return ok || fail(bench, entrant, run_failure(bench));
}

static bool take_sample(Bench *bench, Entrant *entrant) {
    const TimingOptions *options = &bench->group->options;
    double start = clock_seconds();
    pool_run_on_each(entrant->pool, do_nothing, NULL);
    if (!run_steps(bench, entrant))
        return fail(bench, entrant, run_failure(bench));
    add_sample(entrant, clock_seconds() - start);
    if (watch_is_due(&bench->watch))
        read_conditions(bench);
    if (bench->best_us == 0 || entrant->samples.min_us < bench->best_us)
        bench->best_us = entrant->samples.min_us;
    bool enough = samples_enough(&entrant->samples, options);
    entrant->timing->dropped =
        !enough && samples_clearly_slower(&entrant->samples, options->drop_ratio * bench->best_us);
    if (enough && !count_run(bench, entrant))
        return false;
    if (enough || entrant->timing->dropped)
        retire(bench, entrant);
    return true;
}

/* A candidate that an earlier child has timed keeps its result. */
static bool admit_all(Bench *bench) {
    for (int i = 0; i < bench->group->count; i++) {
        Entrant *entrant = &bench->entrants[i];
        *entrant = (Entrant){&bench->group->candidates[i], &bench->progress->timings[i]};
        if (entrant->timing->outcome != OUTCOME_OK || entrant->timing->runs > 0)
            continue;
        bench->progress->current = i;
        if (!bench->npu.driver && !npu_open(&bench->npu, bench->group->machine, &bench->error))
            return fail(bench, entrant, OUTCOME_LOAD_FAILED);
        if (!admit(bench, entrant))
            return false;
    }
    return true;
}

static bool sample_all(Bench *bench) {
    for (bool any = true; any;) {
        any = false;
        for (int i = 0; i < bench->group->count; i++) {
            if (!bench->entrants[i].executor)
                continue;
            any = true;
            bench->progress->current = i;
            if (!take_sample(bench, &bench->entrants[i]))
                return false;
        }
    }
    return true;
}

void npu_bench_run_on(const Group *group, Progress *progress, Npu npu, EventOpener *open_event) {
    Bench bench = {group, progress, xcalloc((size_t)group->count, sizeof(Entrant)), npu,
                   open_event};
    progress->deadline = clock_seconds() + grace_s;
    progress->finished = admit_all(&bench) && sample_all(&bench);
    free(bench.entrants);
}

void npu_bench_run(const Group *group, Progress *progress) {
    npu_bench_run_on(group, progress, (Npu){0}, meter_open_event);
}
