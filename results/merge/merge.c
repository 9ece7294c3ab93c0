/* A merge's inputs and output. The result is built apart, and then saved in one transaction. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "results/merge/parts.h"
#include "results/table.h"

static bool read_signature(sqlite3_stmt *row, void *context, Error *error) {
    (void)error;
    Part *part = context;
    part->runs = sqlite3_column_int64(row, 0);
    part->signature = xstrdup(sql_text(row, 1));
    return true;
}

static bool check_alike(const Store *first, const Store *other, Error *error) {
    if (strcmp(first->hardware.identity, other->hardware.identity) != 0)
        return fail_input(
            error, "%s holds trials of '%s', but %s of '%s'; unlike hardware cannot be merged",
            first->path, first->hardware.identity, other->path, other->hardware.identity);
    return first->source == other->source ||
           fail_input(error, "%s holds %s times, but %s holds %s ones; they cannot be merged",
                      first->path, source_name(first->source), other->path,
                      source_name(other->source));
}

/* Takes STORE, which may be NULL after a failure. */
static bool add_part(Merge *merge, Store *store, Error *error) {
    if (!store)
        return false;
    Part *part = ARRAY_PUSH(merge->parts, merge->part_count);
    part->store = store;
    return check_alike(merge->parts[0].store, store, error) &&
           sql_integer(store, "SELECT count(*) FROM trials", NULL, &part->trials, error) &&
           sql_query(store,
                     "SELECT count(*), json_array(group_concat(" RUN_IDENTITY "),"
                     " (SELECT total(time_us) || ' ' || count(outcome) FROM trials),"
                     " (SELECT group_concat(key) FROM tasks)) FROM runs",
                     NULL, read_signature, part, error);
}

/* A folder that is being tuned is refused: its candidate in flight would pass for a hung one. */
static bool add_input(Merge *merge, const char *folder, Error *error) {
    return add_part(merge, store_open_copy(folder, true, error), error);
}

static int compare_parts(const void *left, const void *right) {
    const Part *a = left, *b = right;
    if (a->runs != b->runs)
        return a->runs > b->runs ? -1 : 1;
    if (a->trials != b->trials)
        return a->trials > b->trials ? -1 : 1;
    return strcmp(a->signature, b->signature);
}

static bool check_table(Store *store, Error *error) {
    Table table;
    bool ok = table_from_store(store, &table, error);
    table_free(&table);
    return ok;
}

static bool merge_into(Merge *merge, const char *out, Error *error) {
    merge->result = store_open_draft(out, error);
    if (!merge->result)
        return false;
    if (access(merge->result->path, F_OK) == 0 &&
        !add_part(merge, store_open_copy(out, false, error), error))
        return false;
    qsort(merge->parts, (size_t)merge->part_count, sizeof *merge->parts, compare_parts);
    const Store *first = merge->parts[0].store;
    return store_set_hardware(merge->result, &first->hardware, first->source, error) &&
           merge_trials(merge, error) && merge_workload(merge, error) &&
           check_table(merge->result, error) && store_save_draft(merge->result, error);
}

Store *store_merge(const char *const *folders, int count, const char *out, MergeSummary *summary,
                   Error *error) {
    *summary = (MergeSummary){0};
    Merge merge = {.summary = summary};
    bool is_new = access(out, F_OK) != 0;
    bool ok = count > 0 || fail_input(error, "no folder to merge");
    for (int index = 0; ok && index < count; index++)
        ok = add_input(&merge, folders[index], error);
    ok = ok && merge_into(&merge, out, error);
    for (int index = 0; index < merge.part_count; index++) {
        store_close(merge.parts[index].store);
        free(merge.parts[index].signature);
    }
    free(merge.parts);
    if (ok)
        return merge.result;
    if (is_new && merge.result)
        rmdir(out);
    store_close(merge.result);
    return NULL;
}
