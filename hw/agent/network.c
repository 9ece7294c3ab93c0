#include "hw/agent/network.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "hw/agent/npu.h"
#include "hw/agent/supervisor.h"
#include "hw/runtime/checker.h"
#include "hw/runtime/executor.h"

enum { MAX_STEP_SAMPLES = 25 };
static const double deadline_s = 600; /* for loading, and for each run */

/* In memory that the child shares with the agent. The outputs follow the steps' times. */
typedef struct {
    double min_us, median_us;
    double step_us[];
} Findings;

typedef struct {
    const Program *program;
    RunOptions options;
    Findings *findings;

    /* The child's. It leaves what it allocates for the process's end. */
    Progress *progress;
    Npu npu;
    DmaSimulator *simulator; /* or NULL */
    bool emulated;           /* the clock is virtual */
    Executor *executor;
    Region *outputs; /* by buffer */
    Error error;
} Run;

static size_t with_slack(size_t size) {
    return (size_t)round_up((int64_t)size + BUFFER_SLACK, BUFFER_ALIGNMENT);
}

static bool lay_out_blobs(HeldNetwork *network, const cJSON *sizes, BlobList *list, Error *error) {
    network->blobs = xcalloc((size_t)cJSON_GetArraySize(sizes) + 1, sizeof(Blob));
    size_t total = 0;
    for (const cJSON *item = cJSON_GetArrayItem(sizes, 0); item; item = item->next) {
        double size = cJSON_GetNumberValue(item);
        if (!(size >= 0 && size <= (double)BUFFER_MAX_BYTES))
            return fail_work(error, "blob %d has no valid size", list->count);
        Blob *blob = &network->blobs[list->count];
        *blob = (Blob){NULL, (size_t)size, 1};
        *ARRAY_PUSH(list->items, list->count) = blob;
        total += with_slack(blob->size);
    }
    if (!region_map(&network->memory, total, 0, error))
        return false;
    char *next = network->memory.data;
    for (int i = 0; i < list->count; i++) {
        network->blobs[i].data = next;
        next += with_slack(network->blobs[i].size);
    }
    return true;
}

bool held_network_receive(HeldNetwork *network, Channel *channel, const cJSON *request,
                          Error *error) {
    BlobList list = {0};
    cJSON *need = frame_new("need");
    cJSON_AddItemToObject(need, "blobs",
                          cJSON_Duplicate(cJSON_GetObjectItem(request, "blobs"), true));
    bool ok = frame_send(channel, need, NULL, error) &&
              lay_out_blobs(network, cJSON_GetObjectItem(request, "sizes"), &list, error);
    for (int i = 0; ok && i < list.count; i++)
        ok = frame_receive_blob(channel, list.items[i]->data, list.items[i]->size, error);
    if (ok)
        region_seal(&network->memory);
    ok = ok && program_from_json(cJSON_GetObjectItem(request, "program"), &list, &network->program,
                                 error);
    free(list.items);
    return ok;
}

void held_network_free(HeldNetwork *network) {
    program_free(&network->program);
    region_unmap(&network->memory);
    free(network->blobs);
    *network = (HeldNetwork){0};
}

static bool lend_buffers(Run *run, void **lent) {
    for (int i = 0; i < run->program->buffer_count; i++) {
        const Buffer *buffer = &run->program->buffers[i];
        if (buffer->role == BUFFER_OUTPUT) {
            if (!region_map(&run->outputs[i], buffer->size, i, &run->error))
                return false;
            lent[i] = run->outputs[i].data;
        } else if (buffer->content && buffer->space == SPACE_CPU &&
                   buffer->role != BUFFER_TEMPORARY) {
            lent[i] = buffer->content->data;
        }
    }
    return true;
}

/* On the emulator one thread runs all the parts, since their real time does not count. */
static bool load(Run *run, const Machine *machine) {
    const Program *program = run->program;
    if (machine->hardware.target == TARGET_RKNPU && !npu_open(&run->npu, machine, &run->error))
        return false;
    if (machine->hardware.target == TARGET_DMA)
        run->simulator = dma_simulator_new(&machine->hardware.dma, NULL);
    run->emulated = machine->emulated_npu;
    int threads = program->threads && !run->emulated ? program->threads : 1;
    Pool *pool = pool_create(threads, &machine->cores, &run->error);
    void **lent = xcalloc((size_t)program->buffer_count + 1, sizeof *lent);
    if (pool && lend_buffers(run, lent))
        run->executor = run->simulator
                            ? executor_load_dma(program, lent, pool, run->simulator, &run->error)
                            : executor_load_npu(program, lent, pool, run->npu.driver, &run->error);
    free(lent);
    return run->executor != NULL;
}

static bool run_once(Run *run, double *step_seconds, double *seconds) {
    double start = clock_seconds();
    run->progress->deadline = start + deadline_s;
    bool ok = executor_run(run->executor, step_seconds, &run->error);
    *seconds = run->emulated ? executor_times(run->executor).seconds : clock_seconds() - start;
    return ok;
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts SECONDS. */
static double median_us(double *seconds, int count) {
    qsort(seconds, (size_t)count, sizeof *seconds, compare_doubles);
    return 1e6 * (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
}

/* A virtual clock is not disturbed by readings, so there one run gives the whole and the steps. */
static bool time_steps(Run *run) {
    size_t steps = (size_t)run->program->step_count;
    int runs = run->emulated ? 1 : (int)min_int(run->options.repeat, MAX_STEP_SAMPLES);
    double *seconds = xcalloc(steps * (size_t)runs + 1, sizeof *seconds);
    double whole = 0, column[MAX_STEP_SAMPLES];
    bool ok = true;
    for (int i = 0; ok && i < runs; i++)
        ok = run_once(run, seconds + (size_t)i * steps, &whole);
    for (size_t step = 0; step < steps; step++) {
        for (int i = 0; i < runs; i++)
            column[i] = seconds[(size_t)i * steps + step];
        run->findings->step_us[step] = median_us(column, runs);
    }
    if (run->emulated)
        run->findings->min_us = run->findings->median_us = 1e6 * whole;
    free(seconds);
    return ok;
}

static bool time_whole(Run *run) {
    double *seconds = xcalloc((size_t)run->options.repeat, sizeof *seconds);
    bool ok = true;
    for (int i = -run->options.warm_up; ok && i < run->options.repeat; i++)
        ok = run_once(run, NULL, &seconds[max_int(i, 0)]);
    run->findings->median_us = median_us(seconds, run->options.repeat);
    run->findings->min_us = 1e6 * seconds[0];
    free(seconds);
    return ok;
}

static char *shared_outputs(const Run *run) {
    return (char *)&run->findings->step_us[run->program->step_count];
}

/* The arena goes first, so that the copies do not raise the peak of memory. */
static bool hand_over_outputs(Run *run) {
    if (!executor_check_guards(run->executor, &run->error))
        return false;
    executor_free(run->executor);
    char *next = shared_outputs(run);
    for (int i = 0; i < run->program->buffer_count; i++) {
        Region *output = &run->outputs[i];
        if (!output->data)
            continue;
        if (!region_guards_intact(output))
            return fail_work(&run->error, "wrote outside buffer '%s'",
                             run->program->buffers[i].name);
        memcpy(next, output->data, output->size);
        next += output->size;
        region_unmap(output);
    }
    return true;
}

static Outcome perform(Run *run, const Machine *machine) {
    if (!load(run, machine))
        return OUTCOME_LOAD_FAILED;
    if (run->emulated && !time_steps(run))
        return OUTCOME_BROKE_RULE;
    if (!run->emulated && !(time_whole(run) && (!run->options.time_steps || time_steps(run))))
        return checker_gave(&run->error) ? OUTCOME_BROKE_RULE : OUTCOME_CRASHED;
    return hand_over_outputs(run) ? OUTCOME_OK : OUTCOME_WRONG_RESULT;
}

static void work_in_child(const Group *group, Progress *progress) {
    Run *run = group->context;
    run->progress = progress;
    progress->deadline = clock_seconds() + deadline_s;
    run->outputs = xcalloc((size_t)run->program->buffer_count + 1, sizeof(Region));
    Timing *verdict = &progress->timings[0];
    Outcome outcome = perform(run, group->machine);
    snprintf(verdict->detail, sizeof verdict->detail, "%.500s", run->error.message);
    verdict->outcome = run->npu.driver && npu_driver_hung(run->npu.driver) ? OUTCOME_HUNG : outcome;
    progress->finished = true;
}

static bool send_findings(const Run *run, const Timing *verdict, Channel *channel, Error *error) {
    const Program *program = run->program;
    cJSON *reply = frame_new("ran");
    if (verdict->outcome != OUTCOME_OK) {
        char *failure = xprintf("%s: %s", outcome_name(verdict->outcome), verdict->detail);
        cJSON_AddStringToObject(reply, "failure", failure);
        free(failure);
        return frame_send(channel, reply, NULL, error);
    }
    cJSON_AddNumberToObject(reply, "min_us", run->findings->min_us);
    cJSON_AddNumberToObject(reply, "median_us", run->findings->median_us);
    cJSON_AddItemToObject(reply, "step_us",
                          cJSON_CreateDoubleArray(run->findings->step_us, program->step_count));
    bool ok = frame_send(channel, reply, NULL, error);
    char *next = shared_outputs(run);
    for (int i = 0; ok && i < program->buffer_count; i++) {
        if (program->buffers[i].role != BUFFER_OUTPUT)
            continue;
        ok = frame_send(channel, frame_new("blob"), &(Blob){next, program->buffers[i].size}, error);
        next += program->buffers[i].size;
    }
    return ok;
}

bool held_network_run(const HeldNetwork *network, const Machine *machine, const RunOptions *options,
                      Channel *channel, Timing *verdict, Error *error) {
    const Program *program = &network->program;
    size_t size = sizeof(Findings) + (size_t)program->step_count * sizeof(double);
    for (int i = 0; i < program->buffer_count; i++)
        size += program->buffers[i].role == BUFFER_OUTPUT ? program->buffers[i].size : 0;
    Run run = {program, *options,
               mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    if (run.findings == MAP_FAILED)
        return fail_work(error, "out of memory for %zu bytes of outputs", size);
    Group group = {machine, .count = 1, .options.deadline_s = deadline_s, .work = work_in_child,
                   .context = &run};
    bool ok =
        supervise(&group, channel, verdict, error) && send_findings(&run, verdict, channel, error);
    munmap(run.findings, size);
    return ok;
}
