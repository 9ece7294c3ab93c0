#include "hw/agent/bench.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "hw/agent/check.h"
#include "hw/agent/meter.h"
#include "hw/agent/samples.h"
#include "hw/agent/warmth.h"
#include "hw/conditions.h"
#include "hw/runtime/checker.h"

static const double housekeeping_s = 60; /* the deadline of our own work between runs */
static const double batch_s = 20e-6;     /* shorter runs are timed several at once */
static const double long_run_s = 2e-3;   /* the check is warm-up enough for longer runs */

typedef struct {
    const Candidate *candidate;
    Timing *timing;
    Pool *pool;
    Executor *executor;
    Region output;
    Samples samples;
    int batch;
    bool active;
} Entrant;

typedef struct {
    const Group *group;
    Progress *progress;
    Entrant *entrants;
    Warmth warmth;
    Entrant *last_run;
    double best_us; /* of any run so far, or 0 */
    Watch watch;
    Error error;
} Bench;

static bool fail(Bench *bench, Entrant *entrant, Outcome outcome) {
    snprintf(entrant->timing->detail, sizeof entrant->timing->detail, "%.500s",
             bench->error.message);
    entrant->timing->outcome = outcome;
    return false;
}

static Outcome run_failure(const Bench *bench) {
    return checker_gave(&bench->error) ? OUTCOME_BROKE_RULE : OUTCOME_CRASHED;
}

/* Rivals share threads and the output, which bounds memory and gives each the same cache state. */
static bool find_resources(Bench *bench, Entrant *entrant) {
    const Program *program = entrant->candidate->program;
    int threads = program->threads ? program->threads : 1;
    size_t size = entrant->candidate->expectation.expected->size;
    for (const Entrant *other = bench->entrants; other < entrant; other++) {
        if (other->pool && pool_threads(other->pool) == threads)
            entrant->pool = other->pool;
        if (other->output.data && other->output.size == size)
            entrant->output = other->output;
    }
    if (!entrant->pool)
        entrant->pool = pool_create(threads, &bench->group->machine->cores, &bench->error);
    return entrant->pool &&
           (entrant->output.data || region_map(&entrant->output, size, 0, &bench->error));
}

static bool load(Bench *bench, Entrant *entrant) {
    if (!find_resources(bench, entrant))
        return fail(bench, entrant, OUTCOME_LOAD_FAILED);
    const Program *program = entrant->candidate->program;
    void **lent = xcalloc((size_t)program->buffer_count, sizeof *lent);
    for (int i = 0; i < program->buffer_count; i++) {
        const Buffer *buffer = &program->buffers[i];
        if (buffer->content && (buffer->role == BUFFER_CONSTANT || buffer->role == BUFFER_INPUT))
            lent[i] = buffer->content->data;
    }
    lent[entrant->candidate->expectation.buffer] = entrant->output.data;
    entrant->executor = executor_load(program, lent, entrant->pool, &bench->error);
    free(lent);
    return entrant->executor || fail(bench, entrant, OUTCOME_LOAD_FAILED);
}

static bool guards_intact(Bench *bench, const Entrant *entrant) {
    const Candidate *candidate = entrant->candidate;
    if (!region_guards_intact(&entrant->output))
        return fail_work(&bench->error, "wrote outside buffer '%s'",
                         candidate->program->buffers[candidate->expectation.buffer].name);
    return executor_check_guards(entrant->executor, &bench->error);
}

/* Runs the program TIMES times under the deadline, and gives the seconds of one. */
static bool run(Bench *bench, Entrant *entrant, int times, double *seconds) {
    bench->last_run = entrant;
    bench->progress->deadline = clock_seconds() + bench->group->options.deadline_s;
    double start = clock_seconds();
    for (int i = 0; i < times; i++)
        if (!executor_run(entrant->executor, NULL, &bench->error))
            return fail(bench, entrant, run_failure(bench));
    double end = clock_seconds();
    bench->progress->deadline = end + housekeeping_s;
    *seconds = fmax(end - start, 1e-9) / times;
    return guards_intact(bench, entrant) || fail(bench, entrant, OUTCOME_WRONG_RESULT);
}

static bool check_and_warm_up(Bench *bench, Entrant *entrant) {
    const Expectation *expectation = &entrant->candidate->expectation;
    double seconds;
    executor_poison(entrant->executor);
    check_poison(expectation, entrant->output.data);
    if (!run(bench, entrant, 1, &seconds))
        return false;
    if (!check_output(expectation, entrant->output.data, &bench->error))
        return fail(bench, entrant, OUTCOME_WRONG_RESULT);
    if (seconds < long_run_s && !run(bench, entrant, 1, &seconds))
        return false;
    entrant->batch = bench->warmth.sweep.data ? 1 : (int)fmin(ceil(batch_s / seconds), 1000);
    return true;
}

/* Counters get a run of their own, so that they disturb no time. */
static bool count_run(Bench *bench, Entrant *entrant) {
    Meter *meter = meter_open(entrant->pool, meter_open_event);
    warmth_prepare(&bench->warmth, entrant->candidate->program, entrant->executor, entrant->pool);
    bench->progress->deadline = clock_seconds() + bench->group->options.deadline_s;
    bool ok = true;
    meter_start(meter);
    for (int i = 0; ok && i < entrant->batch; i++)
        ok = executor_run(entrant->executor, NULL, &bench->error);
    bench->progress->deadline = clock_seconds() + housekeeping_s;
    entrant->timing->counters = meter_finish(meter, entrant->batch);
    return ok || fail(bench, entrant, run_failure(bench));
}

static bool take_sample(Bench *bench, Entrant *entrant) {
    const TimingOptions *options = &bench->group->options;
    double start = clock_seconds(), seconds;
    bool rewarm = !bench->warmth.sweep.data && bench->last_run != entrant &&
                  entrant->samples.min_us < 1e6 * long_run_s && entrant->samples.count > 0;
    if (rewarm && !run(bench, entrant, 1, &seconds))
        return false;
    warmth_prepare(&bench->warmth, entrant->candidate->program, entrant->executor, entrant->pool);
    if (!run(bench, entrant, entrant->batch, &seconds))
        return false;
    samples_add(&entrant->samples, 1e6 * seconds, clock_seconds() - start);
    if (bench->best_us == 0 || entrant->samples.min_us < bench->best_us)
        bench->best_us = entrant->samples.min_us;
    bool enough = samples_enough(&entrant->samples, options);
    entrant->timing->dropped =
        !enough && samples_clearly_slower(&entrant->samples, options->drop_ratio * bench->best_us);
    entrant->active = !enough && !entrant->timing->dropped;
    return !enough || count_run(bench, entrant);
}

static bool admit(Bench *bench, Entrant *entrant) {
    return load(bench, entrant) && check_and_warm_up(bench, entrant);
}

/* Applies ACTION to each active entrant. Returns how many there were, or -1 after a failure. */
static int each_active(Bench *bench, bool (*action)(Bench *bench, Entrant *entrant)) {
    int visited = 0;
    for (int i = 0; i < bench->group->count; i++) {
        if (!bench->entrants[i].active)
            continue;
        bench->progress->current = i;
        if (!action(bench, &bench->entrants[i]))
            return -1;
        visited++;
    }
    return visited;
}

static void read_conditions(Bench *bench) {
    watch_add(&bench->watch, conditions_read(&bench->group->machine->cores, sched_getcpu()));
}

static void summarise(Bench *bench) {
    read_conditions(bench);
    for (int i = 0; i < bench->group->count; i++) {
        Entrant *entrant = &bench->entrants[i];
        if (entrant->samples.count > 0)
            samples_summarise(&entrant->samples, entrant->timing);
        entrant->timing->conditions = bench->watch.worst;
    }
    bench->progress->finished = true;
}

void bench_run(const Group *group, Progress *progress) {
    progress->deadline = clock_seconds() + housekeeping_s;
    Bench bench = {group, progress, xcalloc((size_t)group->count, sizeof(Entrant))};
    for (int i = 0; i < group->count; i++)
        bench.entrants[i] = (Entrant){&group->candidates[i], &progress->timings[i],
                                      .active = progress->timings[i].outcome == OUTCOME_OK};
    int active = -1;
    if (warmth_init(&bench.warmth, &group->machine->hardware.cpu, group->options.network_bytes,
                    &bench.error))
        active = each_active(&bench, admit);
    else
        fail(&bench, &bench.entrants[progress->current], OUTCOME_LOAD_FAILED);
    while (active > 0) {
        if (watch_is_due(&bench.watch))
            read_conditions(&bench);
        active = each_active(&bench, take_sample);
    }
    if (active == 0)
        summarise(&bench);
    free(bench.entrants);
}
