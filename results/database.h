/* The inside of a Store: its connection, and short ways to run SQL on it. */
#pragma once

#include <pthread.h>
#include <sqlite3.h>

#include "results/store.h"

struct Store {
    sqlite3 *db;
    char *path;
    int folder_lock;       /* a descriptor, or -1 for a reader */
    pthread_mutex_t mutex; /* held from sql_begin to sql_end */
    Hardware hardware;
    Source source;
    int64_t run;
    bool writing;
};

/* A private copy of FOLDER's store, whose file is only read. With MUST_BE_IDLE, refuses a folder
 * that is being tuned. */
Store *store_open_copy(const char *folder, bool must_be_idle, Error *error);

/* Makes and locks FOLDER, and gives an empty private store. Saving it replaces FOLDER's in one
 * transaction. */
Store *store_open_draft(const char *folder, Error *error);
bool store_save_draft(Store *draft, Error *error);
bool store_set_hardware(Store *store, const Hardware *hardware, Source source, Error *error);

/* A statement's parameter. SQLite stores NAN as NULL, and sql_real gives it back. */
typedef struct {
    enum { SQL_END, SQL_INT, SQL_REAL, SQL_TEXT } type;
    int64_t integer;
    double real;
    const char *text;
} SqlValue;

#define INT(value)                                                                                 \
    { SQL_INT, .integer = (value) }
#define REAL(value)                                                                                \
    { SQL_REAL, .real = (value) }
#define TEXT(value)                                                                                \
    { SQL_TEXT, .text = (value) }
#define VALUES(...) ((const SqlValue[]){__VA_ARGS__, {SQL_END}})

typedef bool SqlRowReader(sqlite3_stmt *row, void *context, Error *error);

/* Runs one statement, and calls READ (which may be NULL) for each row. VALUES may be NULL. */
bool sql_query(Store *store, const char *sql, const SqlValue *values, SqlRowReader *read,
               void *context, Error *error);
bool sql_run(Store *store, const char *sql, const SqlValue *values, Error *error);

/* The first column of the result. */
bool sql_integer(Store *store, const char *sql, const SqlValue *values, int64_t *result,
                 Error *error);
bool sql_script(Store *store, const char *sql, Error *error);

/* Call sql_end whatever sql_begin returns. It commits if OK, and otherwise rolls back. */
bool sql_begin(Store *store, Error *error);
bool sql_end(Store *store, bool ok, Error *error);

double sql_real(sqlite3_stmt *row, int column);
const char *sql_text(sqlite3_stmt *row, int column); /* never NULL */

/* Named values are kept as a JSON object. ARENA holds both results. */
const char *named_values_to_json(NamedValues values, Arena *arena);
NamedValues named_values_from_json(const char *text, Arena *arena);

/* Each is false if TEXT is not a name that this version knows. */
bool source_from_name(const char *text, Source *source);
bool target_from_name(const char *text, TargetKind *target);
