/* The merged store's current workload: the union of the workloads of the parts that are no shards,
 * and for each split, of the best choice among those that its shards offer. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "results/json.h"
#include "results/merge/parts.h"
#include "results/table.h"

enum { MOST_SHARDS = 1000000, SHARDS_NAMED = 20 };

typedef struct {
    Merge *merge;
    cJSON *shards; /* the records of store_set_shard */
    cJSON *plan;   /* the first that was met, or NULL */
    int64_t placed;
    bool has_whole; /* some part is no shard */
    Arena arena;
} Assembly;

bool store_set_shard(Store *store, const char *json, Error *error) {
    bool ok = sql_begin(store, error) && sql_run(store, "UPDATE runs SET shard = ? WHERE id = ?",
                                                 VALUES(TEXT(json), INT(store->run)), error);
    return sql_end(store, ok, error);
}

cJSON *merge_task_json(const char *key, const char *const *names, int name_count, int count) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "key", key);
    cJSON_AddItemToObject(json, "names", json_from_names(names, name_count));
    cJSON_AddNumberToObject(json, "count", count);
    return json;
}

static const char *text_of(const cJSON *json, const char *name) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(json, name));
    return text ? text : "";
}

/* -1 if there is none. */
static int number_of(const cJSON *json, const char *name) {
    const cJSON *item = cJSON_GetObjectItem(json, name);
    return cJSON_IsNumber(item) ? item->valueint : -1;
}

static const cJSON *first_of(const cJSON *json, const char *name) {
    return cJSON_GetArrayItem(cJSON_GetObjectItem(json, name), 0);
}

/* Appends those of CHOICE's tasks that the result has, and has not placed yet. */
static bool place(Assembly *assembly, const cJSON *choice, Error *error) {
    Store *result = assembly->merge->result;
    int64_t before = assembly->placed;
    for (const cJSON *task = first_of(choice, "tasks"); task; task = task->next) {
        cJSON *names = cJSON_Duplicate(cJSON_GetObjectItem(task, "names"), true);
        if (!names)
            return fail_input(error, "a shard's record is damaged");
        if (!sql_run(result,
                     "UPDATE tasks SET position = ?, names = ?, count = ? WHERE key = ? AND "
                     "position IS NULL",
                     VALUES(INT(assembly->placed), TEXT(json_take_text(names, &assembly->arena)),
                            INT(number_of(task, "count")), TEXT(text_of(task, "key"))),
                     error))
            return false;
        assembly->placed += sqlite3_changes(result->db);
    }
    const cJSON *plan = cJSON_GetObjectItem(choice, "plan");
    if (plan && !assembly->plan)
        assembly->plan = cJSON_Duplicate(plan, true);
    else if (plan && assembly->placed > before)
        log_warning("the folders hold different plans, and a table has one; to choose a model's "
                    "again, tune it in the result");
    return true;
}

static bool place_whole(Assembly *assembly, Store *store, Error *error) {
    StoredTask *tasks;
    int count;
    const char *plan;
    if (!store_tasks(store, &assembly->arena, &tasks, &count, error) ||
        !store_plan(store, &assembly->arena, &plan, error))
        return false;
    cJSON *choice = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(choice, "tasks");
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(list, merge_task_json(tasks[i].key, tasks[i].names,
                                                   tasks[i].name_count, tasks[i].count));
    if (plan)
        cJSON_AddItemToObject(choice, "plan", cJSON_Parse(plan));
    assembly->has_whole |= count > 0;
    bool ok = place(assembly, choice, error);
    cJSON_Delete(choice);
    return ok;
}

static bool read_shard(sqlite3_stmt *row, void *context, Error *error) {
    cJSON *shard = cJSON_Parse(sql_text(row, 0));
    cJSON_AddItemToArray(context, shard);
    int index = number_of(shard, "index"), count = number_of(shard, "count");
    return (index >= 0 && index < count && count <= MOST_SHARDS && first_of(shard, "choices")) ||
           fail_input(error, "the record of its shard is damaged");
}

static bool read_shards(Store *store, cJSON *shards, Error *error) {
    return sql_query(store, "SELECT shard FROM runs WHERE shard IS NOT NULL ORDER BY id", NULL,
                     read_shard, shards, error);
}

static bool read_part(Assembly *assembly, Store *store, Error *error) {
    int before = cJSON_GetArraySize(assembly->shards);
    return read_shards(store, assembly->shards, error) &&
           (cJSON_GetArraySize(assembly->shards) > before || place_whole(assembly, store, error));
}

static bool same_split(const cJSON *shard, const cJSON *other) {
    return strcmp(text_of(shard, "split"), text_of(other, "split")) == 0 &&
           number_of(shard, "count") == number_of(other, "count");
}

bool store_warn_if_shard(Store *store, const char *folder, Error *error) {
    cJSON *shards = cJSON_CreateArray();
    bool ok = read_shards(store, shards, error);
    const cJSON *first = shards->child;
    bool alone = ok && first && number_of(first, "count") > 1;
    for (const cJSON *shard = first; alone && shard; shard = shard->next)
        alone = number_of(shard, "index") == number_of(first, "index");
    if (alone)
        log_warning("%s is only shard %d/%d; join it to the others with 'nputune merge'", folder,
                    number_of(first, "index"), number_of(first, "count"));
    cJSON_Delete(shards);
    return ok;
}

typedef struct {
    const cJSON *json;
    int missing, rank, shard;
} Choice;

static bool is_better(Choice choice, Choice best) {
    if (!best.json || choice.missing != best.missing)
        return !best.json || choice.missing < best.missing;
    return choice.rank != best.rank ? choice.rank < best.rank : choice.shard < best.shard;
}

static bool weigh_choices(Store *result, const cJSON *shard, Choice *best, Error *error) {
    int rank = 0;
    for (const cJSON *json = first_of(shard, "choices"); json; json = json->next) {
        Choice choice = {json, 0, rank++, number_of(shard, "index")};
        if (best->json && !is_better(choice, *best))
            continue;
        for (const cJSON *task = first_of(json, "tasks"); task; task = task->next) {
            int64_t found;
            if (!sql_integer(result, "SELECT count(*) FROM tasks WHERE key = ?",
                             VALUES(TEXT(text_of(task, "key"))), &found, error))
                return false;
            choice.missing += !found;
        }
        if (is_better(choice, *best))
            *best = choice;
    }
    return true;
}

static void warn_of_gaps(MergeSummary *summary, const bool *present, int count, int missing_tasks) {
    Text list = {0};
    int absent = 0;
    for (int index = 0; index < count; index++) {
        if (present[index])
            continue;
        *ARRAY_PUSH(summary->missing_shards, summary->missing_shard_count) = index;
        if (absent++ < SHARDS_NAMED)
            text_printf(&list, "%s%d/%d", absent > 1 ? ", " : "", index, count);
    }
    if (absent > 0)
        log_warning("missing shard%s %s%s", absent == 1 ? "" : "s", text_string(&list),
                    absent > SHARDS_NAMED ? " and more" : "");
    if (missing_tasks > 0)
        log_warning("the table lacks %d task%s; merge the rest, or tune in the result",
                    missing_tasks, missing_tasks == 1 ? "" : "s");
    summary->missing_tasks += missing_tasks;
    text_free(&list);
}

/* FIRST is the first record of its split. */
static bool place_split(Assembly *assembly, const cJSON *first, Error *error) {
    int count = number_of(first, "count");
    bool *present = xcalloc((size_t)count, sizeof *present);
    Choice best = {0};
    bool ok = true;
    for (const cJSON *shard = first; ok && shard; shard = shard->next) {
        if (!same_split(first, shard))
            continue;
        present[number_of(shard, "index")] = true;
        ok = weigh_choices(assembly->merge->result, shard, &best, error);
    }
    if (ok && (best.missing > 0 || !assembly->has_whole))
        warn_of_gaps(assembly->merge->summary, present, count, best.missing);
    if (ok && best.rank > 0 && best.missing == 0 && !assembly->plan)
        log_warning("the shards chose different plans, so the greedy one is used; tune in the "
                    "result to choose by cost");
    free(present);
    return ok && place(assembly, best.json, error);
}

static bool place_splits(Assembly *assembly, Error *error) {
    int splits = 0;
    for (const cJSON *shard = assembly->shards->child; shard; shard = shard->next) {
        const cJSON *first = assembly->shards->child;
        while (first != shard && !same_split(first, shard))
            first = first->next;
        splits += first == shard;
        if (first == shard && !place_split(assembly, shard, error))
            return false;
    }
    if (splits > 1)
        log_warning(
            "the shards come from %d different splits: their workloads, thread counts or N differ",
            splits);
    return true;
}

/* A shard's plan was made before any trial, so its steps take their times from the table. */
static bool save_plan(Assembly *assembly, Error *error) {
    Store *result = assembly->merge->result;
    Table table;
    bool ok = table_from_store(result, &table, error);
    cJSON *step = cJSON_GetArrayItem(cJSON_GetObjectItem(assembly->plan, "steps"), 0);
    for (; ok && step; step = step->next) {
        const TableEntry *entry = table_find(&table, text_of(step, "key"));
        if (!entry || !cJSON_HasObjectItem(step, "time_us") || !cJSON_HasObjectItem(step, "source"))
            continue;
        cJSON_ReplaceItemInObject(step, "time_us",
                                  cJSON_CreateNumber(round_for_output(entry->time_us)));
        cJSON_ReplaceItemInObject(step, "source", cJSON_CreateString(source_name(entry->source)));
    }
    table_free(&table);
    return ok &&
           store_set_plan(result,
                          json_take_text(cJSON_Duplicate(assembly->plan, true), &assembly->arena),
                          error);
}

bool merge_workload(Merge *merge, Error *error) {
    Assembly assembly = {merge, cJSON_CreateArray()};
    bool ok = true;
    for (int part = 0; ok && part < merge->part_count; part++)
        ok = read_part(&assembly, merge->parts[part].store, error);
    /* With a whole workload in it, the result is more than its shards describe. */
    ok = ok && place_splits(&assembly, error) && (!assembly.plan || save_plan(&assembly, error)) &&
         (!assembly.has_whole || sql_script(merge->result, "UPDATE runs SET shard = NULL", error));
    cJSON_Delete(assembly.shards);
    cJSON_Delete(assembly.plan);
    arena_free(&assembly.arena);
    return ok;
}
