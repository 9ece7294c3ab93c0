#include "results/database.h"

#include <math.h>
#include <string.h>

#include "results/json.h"

static bool fail_sql(const Store *store, Error *error) {
    int code = sqlite3_errcode(store->db);
    if (code == SQLITE_NOTADB || code == SQLITE_CORRUPT)
        return fail_input(error, "%s: damaged, or not a store of trials: %s", store->path,
                          sqlite3_errmsg(store->db));
    if (code == SQLITE_IOERR)
        return fail_work(error, "%s: %s; the disk may be full, or a quota or size limit reached",
                         store->path, sqlite3_errmsg(store->db));
    return fail_work(error, "%s: %s", store->path, sqlite3_errmsg(store->db));
}

static void bind_values(sqlite3_stmt *statement, const SqlValue *values) {
    for (int i = 0; values && values[i].type != SQL_END; i++) {
        if (values[i].type == SQL_INT)
            sqlite3_bind_int64(statement, i + 1, values[i].integer);
        else if (values[i].type == SQL_REAL)
            sqlite3_bind_double(statement, i + 1, values[i].real);
        else
            sqlite3_bind_text(statement, i + 1, values[i].text, -1, SQLITE_STATIC);
    }
}

bool sql_query(Store *store, const char *sql, const SqlValue *values, SqlRowReader *read,
               void *context, Error *error) {
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL) != SQLITE_OK)
        return fail_sql(store, error);
    bind_values(statement, values);
    int status = SQLITE_ROW;
    bool ok = true;
    while (ok && (status = sqlite3_step(statement)) == SQLITE_ROW)
        ok = !read || read(statement, context, error) || fail_within(error, "%s", store->path);
    ok = ok && (status == SQLITE_DONE || fail_sql(store, error));
    sqlite3_finalize(statement);
    return ok;
}

bool sql_run(Store *store, const char *sql, const SqlValue *values, Error *error) {
    return sql_query(store, sql, values, NULL, NULL, error);
}

static bool read_integer(sqlite3_stmt *row, void *context, Error *error) {
    (void)error;
    *(int64_t *)context = sqlite3_column_int64(row, 0);
    return true;
}

bool sql_integer(Store *store, const char *sql, const SqlValue *values, int64_t *result,
                 Error *error) {
    *result = 0;
    return sql_query(store, sql, values, read_integer, result, error);
}

bool sql_script(Store *store, const char *sql, Error *error) {
    return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK || fail_sql(store, error);
}

bool sql_begin(Store *store, Error *error) {
    pthread_mutex_lock(&store->mutex);
    return sql_script(store, "BEGIN", error);
}

bool sql_end(Store *store, bool ok, Error *error) {
    ok = ok && sql_script(store, "COMMIT", error);
    if (!ok)
        sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    pthread_mutex_unlock(&store->mutex);
    return ok;
}

double sql_real(sqlite3_stmt *row, int column) {
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NAN
                                                           : sqlite3_column_double(row, column);
}

const char *sql_text(sqlite3_stmt *row, int column) {
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? text : "";
}

const char *named_values_to_json(NamedValues values, Arena *arena) {
    cJSON *json = cJSON_CreateObject();
    for (int i = 0; i < values.count; i++)
        cJSON_AddNumberToObject(json, values.items[i].name, values.items[i].value);
    return json_take_text(json, arena);
}

NamedValues named_values_from_json(const char *text, Arena *arena) {
    cJSON *json = cJSON_Parse(text);
    NamedValue *items = arena_alloc(arena, cJSON_GetArraySize(json) * sizeof *items);
    int count = 0;
    for (const cJSON *item = cJSON_IsObject(json) ? json->child : NULL; item; item = item->next)
        items[count++] =
            (NamedValue){arena_strdup(arena, item->string), cJSON_GetNumberValue(item)};
    cJSON_Delete(json);
    return (NamedValues){items, count};
}

bool source_from_name(const char *text, Source *source) {
    for (*source = 0; *source < SOURCE_COUNT; ++*source)
        if (strcmp(text, source_name(*source)) == 0)
            return true;
    return false;
}

bool target_from_name(const char *text, TargetKind *target) {
    for (*target = 0; *target < TARGET_COUNT; ++*target)
        if (strcmp(text, target_name(*target)) == 0)
            return true;
    return false;
}
