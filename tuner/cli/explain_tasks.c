/* The stages that explain shows for each task. */
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "results/json.h"
#include "tuner/cli/explain.h"
#include "tuner/targets.h"

bool explain_is_chosen(const Explaining *job, const char *const *names, int count) {
    for (int i = 0; job->op && i < count; i++)
        if (strcmp(names[i], job->op) == 0)
            return true;
    return !job->op;
}

bool explain_fail_unknown_op(const Explaining *job, Error *error) {
    return fail_input(error, "%s: --op: nothing at this stage is called '%s'", job->path, job->op);
}

static void add_dense_steps(Explaining *job) {
    for (int i = 0; i < job->plan.step_count; i++) {
        const PlanStep *step = &job->plan.steps[i];
        for (int node = 0;
             step->group.kind == GROUP_DENSE && !step->fallback && node < step->group.node_count;
             node++)
            workload_add(&job->workload, &step->group.op,
                         job->graph.nodes[step->group.nodes[node]].name, node == 0);
    }
}

/* A table may have been copied away from its store. */
static bool open_store(Explaining *job, const char *table, Error *error) {
    Arena *arena = &job->workload.arena;
    struct stat status;
    bool is_folder = stat(table, &status) == 0 && S_ISDIR(status.st_mode);
    const char *folder = is_folder ? table : dirname(arena_strdup(arena, table));
    if (stat(arena_printf(arena, "%s/trials.db", folder), &status) != 0)
        return true;
    job->store = store_open_existing(folder, error);
    return job->store != NULL;
}

bool explain_find_tasks(Explaining *job, Error *error) {
    const PlanOptions *options = &job->planning.options;
    const char *table = option_text(job->arguments, "table", NULL);
    if (workload_is_model(job->path))
        add_dense_steps(job);
    else if (!workload_load(job->path, &options->shapes, &job->workload, error))
        return false;
    else if (options->fp16)
        workload_to_fp16(&job->workload);
    return !table || !job->config || open_store(job, table, error);
}

static bool load_trials(const Explaining *job, Subject *subject, Arena *arena, Error *error) {
    if (!job->store || !subject->entry ||
        strcmp(store_hardware(job->store)->identity, job->planning.hardware.identity) != 0)
        return true;
    StoredTask *tasks;
    StoredTrial *trials = NULL;
    int count;
    bool ok = store_tasks(job->store, arena, &tasks, &count, error);
    for (int i = 0; ok && i < count; i++)
        if (strcmp(tasks[i].key, subject->entry->key) == 0)
            ok =
                store_trials(job->store, tasks[i].id, arena, &trials, &subject->trial_count, error);
    int kept = 0;
    for (int at = 0; ok && trials && at < subject->trial_count; at++)
        if (!trials[at].superseded)
            trials[kept++] = trials[at];
    subject->trial_count = kept;
    subject->trials = trials;
    return ok;
}

static bool choose_point(const Explaining *job, Subject *subject, Error *error) {
    Space *space = &subject->space;
    /* A tuning predicts each layer amid the rest. A model's plan prices an untuned one alone. */
    size_t network_bytes = workload_network_bytes(&job->workload);
    space->network_bytes = workload_is_model(job->path) ? 0 : network_bytes;
    if (!point_winner(space, &job->planning.table, &subject->winner, &subject->entry, error))
        return false;
    if (subject->entry)
        space->network_bytes = network_bytes;
    subject->point = subject->winner;
    return !job->config ||
           point_parse(space, job->config, &subject->winner, &subject->point, error) ||
           fail_within(error, "--config");
}

static bool describe_kernel(Explaining *job, const Op *op, Stage stage, cJSON *json, Error *error) {
    const Hardware *hardware = &job->planning.hardware;
    Subject subject = {.typed = job->config != NULL};
    if (!space_open(&subject.space, target_for(hardware)->generator, hardware, op,
                    job->planning.options.threads, error))
        return false;
    Arena arena = {0};
    bool ok = choose_point(job, &subject, error) && load_trials(job, &subject, &arena, error) &&
              subject_describe(&subject, stage, &job->text, json, error);
    if (ok && !job->refusal)
        job->refusal = point_refusal(&subject.space, &subject.point);
    arena_free(&arena);
    space_close(&subject.space);
    return ok;
}

static bool describe_task(Explaining *job, const Task *task, Stage stage, cJSON *json,
                          Error *error) {
    text_printf(&job->text, "%s// ", job->text.length ? "\n" : "");
    size_t start = job->text.length;
    op_describe(&task->op, &job->text);
    cJSON_AddItemToObject(json, "names", json_from_names(task->names, task->name_count));
    cJSON_AddStringToObject(json, "operator", job->text.data + start);
    text_printf(&job->text, "\n");
    if (stage > STAGE_FUSED)
        return describe_kernel(job, &task->op, stage, json, error);
    for (int i = 0; i < task->name_count; i++)
        text_printf(&job->text, "%s%s", i ? ", " : "rows: ", task->names[i]);
    text_printf(&job->text, "\n");
    operator_describe(&task->op, stage == STAGE_FUSED, &job->text);
    return true;
}

bool explain_tasks(Explaining *job, Stage stage, Error *error) {
    cJSON *tasks = cJSON_AddArrayToObject(job->json, "tasks");
    for (int i = 0; i < job->workload.task_count; i++) {
        const Task *task = &job->workload.tasks[i];
        if (!explain_is_chosen(job, task->names, task->name_count))
            continue;
        cJSON *json = cJSON_CreateObject();
        cJSON_AddItemToArray(tasks, json);
        if (!describe_task(job, task, stage, json, error))
            return fail_within(error, "%s", task->names[0]);
    }
    return tasks->child || !job->op || explain_fail_unknown_op(job, error);
}
