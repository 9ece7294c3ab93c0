/* Makes a round's data and kernels on all processors, and keeps what later rounds will need. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "kernels/command.h"
#include "tuner/search/tuning.h"

enum { KEPT_BYTES = 320 << 20, ROUND_BYTES = 160 << 20 };

/* The making of a task's data, or of those of its kernels that share a call of the compiler. */
typedef struct {
    Tuning *tuning;
    TaskState *task;
    TrialBuild *builds[BATCH_MAX];
    int build_count;
    Error error;
} Job;

Kernel *task_kernel(const TaskState *task, int trial) {
    for (int index = 0; index < task->kernel_count; index++)
        if (task->kernels[index]->trial == trial)
            return task->kernels[index];
    return NULL;
}

static void drop_kernel(TaskState *task, int index) {
    build_free(&task->kernels[index]->made.build);
    free(task->kernels[index]);
    task->kernels[index] = task->kernels[--task->kernel_count];
}

void task_keep_finalists(TaskState *task) {
    Batch keep = plan_final_batch(task);
    if (!task->deterministic)
        keep.trials[keep.count++] = history_incumbent(&task->history);
    for (int index = task->kernel_count - 1; index >= 0; index--) {
        bool wanted = task->kernels[index]->users > 0;
        for (int kept = 0; kept < keep.count; kept++)
            wanted |= keep.trials[kept] == task->kernels[index]->trial;
        if (!wanted)
            drop_kernel(task, index);
    }
}

void task_release(TaskState *task) {
    while (task->kernel_count > 0)
        drop_kernel(task, 0);
    if (task->data)
        trial_data_free(task->data);
    task->data = NULL;
    free(task->kernels);
    task->kernels = NULL;
}

void batch_hold(const Batch *batch) {
    batch->task->batches++;
    for (int index = 0; index < batch->count; index++)
        task_kernel(batch->task, batch->trials[index])->users++;
}

void batch_let_go(const Batch *batch) {
    batch->task->batches--;
    for (int index = 0; index < batch->count; index++) {
        Kernel *kernel = task_kernel(batch->task, batch->trials[index]);
        if (kernel) /* A settled task has none. */
            kernel->users--;
    }
    task_keep_finalists(batch->task);
}

/* An estimate: each tensor plain and in the target's layout, and packed weights for each kernel. */
static int64_t task_bytes(const TaskState *task, int kernels) {
    const Op *op = &task->task->op;
    int64_t tensors = op_input_elements(op) + (1 + op->residual) * op_output_elements(op);
    int copies = task->history.space.generator->arrange ? 2 : 1;
    return max_int(op->shape_count, 1) * dtype_size(op->dtype) *
           (copies * tensors + (1 + kernels) * op_weight_elements(op));
}

static int64_t round_bytes(const Round *round) {
    int64_t bytes = 0;
    for (int index = 0; index < round->count; index++)
        bytes += task_bytes(round->batches[index].task, BATCH_MAX + FINALISTS);
    return bytes;
}

bool round_has_room(const Round *round, const TaskState *task) {
    return round->count == 0 ||
           round_bytes(round) + task_bytes(task, BATCH_MAX + FINALISTS) <= ROUND_BYTES;
}

bool tuning_has_spare_memory(const Tuning *tuning) {
    int64_t bytes = 0;
    for (const TaskState *task = tuning->tasks; task < tuning->tasks + tuning->task_count; task++)
        if (task->batches > 0)
            bytes += task_bytes(task, task->kernel_count);
    return bytes <= KEPT_BYTES || tuning->board_count == 1;
}

/* Releases the idle tasks outside ROUND that have waited longest, until all fits. */
static void make_room(Tuning *tuning, const Round *round) {
    for (;;) {
        int64_t bytes = round_bytes(round);
        TaskState *oldest = NULL;
        for (int index = 0; index < tuning->task_count; index++) {
            TaskState *task = &tuning->tasks[index];
            if (!task->data || task->last_round == tuning->rounds)
                continue;
            bytes += task_bytes(task, task->kernel_count);
            if (task->batches == 0 && (!oldest || task->last_round < oldest->last_round))
                oldest = task;
        }
        if (!oldest || bytes <= KEPT_BYTES)
            return;
        task_release(oldest);
    }
}

static void run_job(void *context, int index) {
    Job *job = (Job *)context + index;
    TaskState *task = job->task;
    if (!tuning_may_go_on(job->tuning, &job->error))
        return;
    if (job->build_count > 0) {
        trial_build_together(task->data, job->builds, job->build_count);
    } else {
        double start = tuning_now(job->tuning);
        task->data = trial_data_new(&task->history.space, job->tuning->options->seed, &job->error);
        task->data_s = tuning_now(job->tuning) - start;
    }
}

static void run_jobs(Tuning *tuning, Job *jobs, int count) {
    tuning_unlock(tuning);
    parallel_for(count, run_job, jobs);
    tuning_lock(tuning);
}

static bool make_data(Tuning *tuning, const Round *round, Job *jobs, Error *error) {
    int count = 0;
    for (int index = 0; index < round->count; index++)
        if (!round->batches[index].task->data)
            jobs[count++] = (Job){tuning, round->batches[index].task};
    run_jobs(tuning, jobs, count);
    if (!tuning_may_go_on(tuning, error))
        return false;
    for (int index = 0; index < count; index++) {
        const TaskState *task = jobs[index].task;
        if (!task->data) {
            *error = jobs[index].error;
            return fail_within(error, "%s", task->task->names[0]);
        }
        tuning->data_s_per_mac = task->data_s / (double)op_macs(&task->task->op);
    }
    return true;
}

static bool compiler_works(const Tuning *tuning, Error *error) {
    Build build = {.uncached = true};
    text_line(&build.source, "void nothing(void) {}");
    bool works = build_compile(&build, &tuning->options->hardware->cpu, error);
    build_free(&build);
    return works;
}

/* A failed build is the candidate's fault, unless the compiler can build nothing. That stops the
 * run with nothing recorded, so that the same candidates are tried once it is mended. */
static bool check_builds(Tuning *tuning, const Job *jobs, int count, Error *error) {
    const TrialBuild *failed = NULL;
    bool is_default = false;
    for (const Job *job = jobs; job < jobs + count; job++) {
        for (int index = 0; index < job->build_count; index++) {
            const TrialBuild *made = job->builds[index];
            if (!made->built && command_lacked_space(&made->error))
                return fail_work(error, "no room to build kernels: %s", made->error.message);
            tuning->ever_built |= made->built;
            if (!made->built && !failed) {
                failed = made;
                is_default = config_equal(&made->config, &job->task->default_config);
            }
        }
    }
    if (!failed)
        return true;
    if ((tuning->ever_built || !is_default) &&
        (failed->build.source.length == 0 || compiler_works(tuning, error)))
        return true;
    *error = failed->error;
    return fail_within(error, "cannot build kernels");
}

static int count_missing_kernels(const Round *round) {
    int count = 0;
    for (const Batch *batch = round->batches; batch < round->batches + round->count; batch++)
        for (int index = 0; index < batch->count; index++)
            count += !task_kernel(batch->task, batch->trials[index]);
    return count;
}

static TrialBuild *add_kernel(TaskState *task, int trial) {
    Kernel *kernel = xcalloc(1, sizeof *kernel);
    kernel->trial = trial;
    kernel->made.config = task->history.trials[trial].point.config;
    *ARRAY_PUSH(task->kernels, task->kernel_count) = kernel;
    return &kernel->made;
}

/* A job takes up to one processor's share of the kernels, so that sharing leaves none idle. */
static bool make_kernels(Tuning *tuning, const Round *round, Job *jobs, Error *error) {
    int share = (int)ceil_div(count_missing_kernels(round), parallel_processors()), count = 0;
    for (const Batch *batch = round->batches; batch < round->batches + round->count; batch++) {
        Job *job = NULL;
        for (int index = 0; index < batch->count; index++) {
            if (task_kernel(batch->task, batch->trials[index]))
                continue;
            if (!job || job->build_count == share) {
                job = &jobs[count++];
                *job = (Job){tuning, batch->task};
            }
            job->builds[job->build_count++] = add_kernel(batch->task, batch->trials[index]);
        }
        batch_hold(batch);
    }
    double start = tuning_now(tuning);
    run_jobs(tuning, jobs, count);
    if (share > 0) /* A round that the cache supplied says little of the next. */
        tuning->build_s = fmax((tuning_now(tuning) - start) / share, tuning->build_s / 2);
    return tuning_may_go_on(tuning, error) && check_builds(tuning, jobs, count, error);
}

bool round_prepare(Tuning *tuning, const Round *round, Error *error) {
    tuning->rounds++;
    for (int index = 0; index < round->count; index++)
        round->batches[index].task->last_round = tuning->rounds;
    make_room(tuning, round);
    Job *jobs = xcalloc((size_t)round->count * BATCH_MAX, sizeof *jobs);
    bool ok = make_data(tuning, round, jobs, error) && make_kernels(tuning, round, jobs, error);
    free(jobs);
    return ok;
}
