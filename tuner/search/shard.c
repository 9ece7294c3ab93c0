/* Shards never talk, and each probes its own machine, so a model's cheapest plan may differ between
 * them. They therefore divide the tasks of the greedy plan, which follows from no rate. A task that
 * only a cheapest plan has belongs to the shard that its key hashes to. Each shard stores both
 * plans, and a merge takes a cheapest one if all its tasks were tuned. */
#include "tuner/search/shard.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "results/json.h"
#include "results/merge.h"

/* Compiling and checking a candidate takes about as long as timing one of so many MACs. */
static const double OVERHEAD_MACS = 2e8;

typedef struct {
    const Task *task;
    const char *key;
    double work;
    int owner;
} Piece;

typedef struct {
    Piece *items;
    int count;
} Pieces;

typedef struct {
    Shard shard;
    const TuneOptions *options;
    Workload share;
    cJSON *choices;
    uint64_t fingerprint; /* of the pieces that were divided */
    Arena arena;
} Split;

bool shard_parse(const char *text, Shard *shard, Error *error) {
    if (!text)
        return true;
    const char *slash = text + strspn(text, "0123456789");
    if (slash == text || *slash != '/' || !slash[1] || slash[1 + strspn(slash + 1, "0123456789")])
        return fail_input(error, "--shard '%s': expected I/N, such as 0/4 for the first of four",
                          text);
    long index = strtol(text, NULL, 10), count = strtol(slash + 1, NULL, 10);
    if (count < 1 || count > MAX_SHARDS)
        return fail_input(error, "--shard %s: N must be from 1 to %d", text, MAX_SHARDS);
    if (index >= count)
        return fail_input(
            error,
            "--shard %s: shards count from 0, so the last is %ld/%ld (with Slurm, --array=0-%ld)",
            text, count - 1, count, count - 1);
    *shard = (Shard){(int)index, (int)count};
    return true;
}

/* The tasks that the target accepts, in order. As in tune_workload, it must accept one. */
static bool find_pieces(Split *split, const Workload *workload, Pieces *pieces, Error *error) {
    const TuneOptions *options = split->options;
    *pieces = (Pieces){arena_alloc(&split->arena, (size_t)workload->task_count * sizeof(Piece))};
    for (int index = 0; index < workload->task_count; index++) {
        const Task *task = &workload->tasks[index];
        Space space;
        if (!space_open(&space, task_target(options, task)->generator, options->hardware, &task->op,
                        options->threads, error)) {
            bool last_hope = pieces->count == 0 && index == workload->task_count - 1;
            if (error->kind != ERROR_INPUT || last_hope || !options->refused)
                return fail_within(error, "%s", task->names[0]);
            options->refused(options->context, task, error->message);
            continue;
        }
        Text key = {0};
        space_key(&space, &key);
        pieces->items[pieces->count++] =
            (Piece){task, arena_strdup(&split->arena, text_string(&key)),
                    OVERHEAD_MACS + (double)op_macs(&task->op)};
        text_free(&key);
        space_close(&space);
    }
    return true;
}

static int compare_pieces(const void *left, const void *right) {
    const Piece *a = left, *b = right;
    if (a->work != b->work)
        return a->work > b->work ? -1 : 1;
    return strcmp(a->key, b->key);
}

static int compare_places(const void *left, const void *right) {
    const Piece *a = left, *b = right;
    return (a->task > b->task) - (a->task < b->task); /* both are in one array */
}

static void take(Split *split, const Task *task) {
    workload_include(&split->share, task, task->network_bytes);
}

/* Gives each piece, from the largest, to the shard with the least work so far. */
static void divide(Split *split, Pieces pieces) {
    double *loads = xcalloc((size_t)split->shard.count, sizeof *loads);
    qsort(pieces.items, (size_t)pieces.count, sizeof(Piece), compare_pieces);
    for (int index = 0; index < pieces.count; index++) {
        Piece *piece = &pieces.items[index];
        for (int shard = 1; shard < split->shard.count && shard <= index; shard++)
            if (loads[shard] < loads[piece->owner])
                piece->owner = shard;
        loads[piece->owner] += piece->work;
        split->fingerprint = hash_bytes(piece->key, strlen(piece->key), split->fingerprint);
    }
    free(loads);
    qsort(pieces.items, (size_t)pieces.count, sizeof(Piece), compare_places);
    for (int index = 0; index < pieces.count; index++)
        if (pieces.items[index].owner == split->shard.index)
            take(split, pieces.items[index].task);
}

static void take_extras(Split *split, Pieces wanted, Pieces divided) {
    for (int index = 0; index < wanted.count; index++) {
        const char *key = wanted.items[index].key;
        int owner = (int)(hash_bytes(key, strlen(key), 0) % (uint64_t)split->shard.count);
        bool mine = owner == split->shard.index;
        for (int other = 0; mine && other < divided.count; other++)
            mine = strcmp(key, divided.items[other].key) != 0;
        if (mine)
            take(split, wanted.items[index].task);
    }
}

/* Offers the merge PIECES as the whole workload. PLAN may be NULL. */
static void add_choice(Split *split, Pieces pieces, const char *plan) {
    cJSON *choice = cJSON_CreateObject(), *tasks = cJSON_AddArrayToObject(choice, "tasks");
    for (int index = 0; index < pieces.count; index++) {
        const Task *task = pieces.items[index].task;
        cJSON_AddItemToArray(tasks, merge_task_json(pieces.items[index].key, task->names,
                                                    task->name_count, task->count));
    }
    if (plan)
        cJSON_AddItemToObject(choice, "plan", cJSON_Parse(plan));
    cJSON_AddItemToArray(split->choices, choice);
}

static bool split_list(Split *split, const Workload *workload, const char *plan, Error *error) {
    Pieces pieces;
    if (!find_pieces(split, workload, &pieces, error))
        return false;
    divide(split, pieces);
    add_choice(split, pieces, plan);
    return true;
}

static bool has_fallback(const Plan *plan) {
    for (int index = 0; index < plan->step_count; index++)
        if (plan->steps[index].fallback)
            return true;
    return false;
}

/* Adds a plan as a choice. WORKLOAD receives its tasks, to which PIECES point. */
static bool offer_plan(Split *split, const Graph *graph, PlanOptions planning, Workload *workload,
                       Pieces *pieces, Error *error) {
    Plan plan;
    planning.skip_configs = true;
    bool ok = plan_select(graph, &planning, &plan, error);
    if (ok && has_fallback(&plan)) { /* such a step keeps its configuration in the plan */
        plan_free(&plan);
        planning.skip_configs = false;
        ok = plan_select(graph, &planning, &plan, error);
    }
    plan_add_tasks(graph, &plan, planning.hardware->target, workload);
    ok = ok && find_pieces(split, workload, pieces, error);
    if (ok)
        add_choice(split, *pieces, plan_freeze(graph, &plan, &planning, &split->arena));
    plan_free(&plan);
    return ok;
}

static bool split_model(Split *split, const Graph *graph, const PlanOptions *planning,
                        Error *error) {
    PlanOptions greedy = *planning;
    greedy.selection = SELECTION_GREEDY;
    greedy.placement = PLACEMENT_NPU;
    Workload own_tasks = {0}, common_tasks = {0};
    Pieces own, common;
    bool ok = offer_plan(split, graph, *planning, &own_tasks, &own, error) &&
              offer_plan(split, graph, greedy, &common_tasks, &common, error);
    if (ok) {
        divide(split, common);
        take_extras(split, own, common);
    }
    workload_free(&own_tasks);
    workload_free(&common_tasks);
    return ok;
}

static bool record_split(Split *split, Error *error) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "index", split->shard.index);
    cJSON_AddNumberToObject(json, "count", split->shard.count);
    cJSON_AddStringToObject(
        json, "split",
        arena_printf(&split->arena, "%016" PRIx64 "/%d", split->fingerprint, split->shard.count));
    cJSON_AddItemReferenceToObject(json, "choices", split->choices);
    return store_set_shard(split->options->store, json_take_text(json, &split->arena), error);
}

static bool tune_share(const Split *split, const Workload *whole, TuneSummary *summary,
                       Error *error) {
    int count = split->share.task_count;
    log_note("shard %d/%d has %d task%s", split->shard.index, split->shard.count, count,
             count == 1 ? "" : "s");
    TuneOptions options = *split->options;
    options.network_bytes = workload_network_bytes(whole);
    if (count > 0)
        return tune_workload(&split->share, &options, summary, error);
    summary->started = store_set_workload(options.store, NULL, 0, error);
    return summary->started;
}

static bool split_and_tune(Shard shard, const Graph *graph, const PlanOptions *planning,
                           const char *plan, const Workload *workload, const TuneOptions *options,
                           TuneSummary *summary, Error *error) {
    *summary = (TuneSummary){0};
    TuneOptions timed = *options;
    double start = clock_seconds();
    Split split = {shard, &timed, .choices = cJSON_CreateArray()};
    bool ok = (graph ? split_model(&split, graph, planning, error)
                     : split_list(&split, workload, plan, error)) &&
              record_split(&split, error);
    timed.spent_s += clock_seconds() - start;
    ok = ok && tune_share(&split, workload, summary, error);
    cJSON_Delete(split.choices);
    workload_free(&split.share);
    arena_free(&split.arena);
    return ok;
}

bool tune_shard(Shard shard, const Graph *graph, const PlanOptions *planning,
                const Workload *workload, const TuneOptions *options, TuneSummary *summary,
                Error *error) {
    return split_and_tune(shard, graph, planning, NULL, workload, options, summary, error);
}

bool tune_planned_shard(Shard shard, const char *plan, const Workload *workload,
                        const TuneOptions *options, TuneSummary *summary, Error *error) {
    return split_and_tune(shard, NULL, NULL, plan, workload, options, summary, error);
}
