/* Opening a store: its schema, version, lock and hardware. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "results/database.h"
#include "results/json.h"

enum { APPLICATION_ID = 0x4E505554 /* "NPUT" */, BUSY_MS = 5000 };

/* Step N takes a store from version N to N + 1. Change the schema only by adding a step. */
static const char *const migrations[] = {
    "CREATE TABLE hardware ("
    " id INTEGER PRIMARY KEY CHECK (id = 1), source TEXT NOT NULL, description TEXT NOT NULL);"
    "CREATE TABLE runs ("
    " id INTEGER PRIMARY KEY, started TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,"
    " version TEXT NOT NULL, workload TEXT, strategy TEXT, seed INTEGER, hardware TEXT);"
    "CREATE TABLE tasks ("
    " id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, position INTEGER, op TEXT NOT NULL,"
    " names TEXT NOT NULL, count INTEGER NOT NULL, target TEXT NOT NULL, threads INTEGER NOT NULL,"
    " bound_us REAL, peak_us REAL, default_config TEXT NOT NULL, default_predicted_us REAL,"
    " enumerated INTEGER, pruned INTEGER, prune_reasons TEXT);"
    "CREATE TABLE trials ("
    " id INTEGER PRIMARY KEY, task INTEGER NOT NULL REFERENCES tasks, run INTEGER REFERENCES runs,"
    " config TEXT NOT NULL, is_default INTEGER NOT NULL, phase TEXT NOT NULL,"
    " round INTEGER NOT NULL, source TEXT NOT NULL, predicted_us REAL, terms TEXT,"
    " outcome TEXT, detail TEXT, time_us REAL, min_us REAL, median_us REAL, spread REAL,"
    " runs INTEGER, dropped INTEGER, cpu_mhz REAL, temperature_c REAL, governor TEXT,"
    " counters TEXT);"
    "CREATE INDEX trials_by_task ON trials (task);",

    "CREATE TABLE plan (id INTEGER PRIMARY KEY CHECK (id = 1), description TEXT NOT NULL);",

    "ALTER TABLE trials ADD COLUMN device TEXT;"
    "ALTER TABLE trials ADD COLUMN superseded INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE trials ADD COLUMN first_id INTEGER;"
    "ALTER TABLE runs ADD COLUMN token TEXT;"
    "ALTER TABLE runs ADD COLUMN shard TEXT;",
};

static Store *new_store(const char *folder) {
    Store *store = xcalloc(1, sizeof *store);
    store->path = xprintf("%s/trials.db", folder);
    store->folder_lock = -1;
    pthread_mutex_init(&store->mutex, NULL);
    return store;
}

/* The kernel drops the lock when the process dies, so none is ever stale. */
static bool lock_folder(Store *store, const char *folder, Error *error) {
    if (access(folder, W_OK) != 0)
        return fail_work(error, "%s: cannot write to the folder: %s", folder, strerror(errno));
    store->folder_lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->folder_lock >= 0 && flock(store->folder_lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return fail_work(error, "%s: another nputune is tuning into this folder", folder);
    return fail_work(error, "%s: cannot lock the folder: %s", folder, strerror(errno));
}

/* Gives the store's VERSION, which is 0 for an empty database. */
static bool open_database(Store *store, int flags, int64_t *version, Error *error) {
    if (sqlite3_open_v2(store->path, &store->db, flags, NULL) != SQLITE_OK)
        return fail_work(error, "%s: %s", store->path, sqlite3_errmsg(store->db));
    sqlite3_busy_timeout(store->db, BUSY_MS);
    int64_t application, tables;
    if (!sql_integer(store, "PRAGMA application_id", NULL, &application, error) ||
        !sql_integer(store, "PRAGMA user_version", NULL, version, error) ||
        !sql_integer(store, "SELECT count(*) FROM sqlite_master", NULL, &tables, error))
        return false;
    if (*version < 0 || (application != APPLICATION_ID && (application || tables || *version)))
        return fail_input(error, "%s: a database of another program", store->path);
    if (*version > COUNT_OF(migrations))
        return fail_input(error, "%s: made by a newer nputune (store version %lld; this reads %d)",
                          store->path, (long long)*version, COUNT_OF(migrations));
    return true;
}

static bool migrate(Store *store, int64_t version, Error *error) {
    if (version == COUNT_OF(migrations))
        return true;
    for (; version < COUNT_OF(migrations); version++)
        if (!sql_script(store, migrations[version], error))
            return false;
    char *stamp = xprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID,
                          COUNT_OF(migrations));
    bool ok = sql_script(store, stamp, error);
    free(stamp);
    return ok;
}

static bool read_hardware_row(sqlite3_stmt *row, void *context, Error *error) {
    Store *store = context;
    if (!source_from_name(sql_text(row, 0), &store->source))
        return fail_input(error, "unknown source '%s'", sql_text(row, 0));
    cJSON *json = cJSON_Parse(sql_text(row, 1));
    bool ok = hardware_from_json(json, &store->hardware, error);
    cJSON_Delete(json);
    return ok;
}

static bool read_hardware(Store *store, Error *error) {
    return sql_query(store, "SELECT source, description FROM hardware", NULL, read_hardware_row,
                     store, error);
}

static bool check_same_device(Store *store, const Hardware *hardware, Source source, Error *error) {
    if (!read_hardware(store, error))
        return false;
    if (strcmp(store->hardware.identity, hardware->identity) != 0)
        return fail_input(error, "%s: holds trials of '%s', not of '%s'; tune into another folder",
                          store->path, store->hardware.identity, hardware->identity);
    if (store->source != source)
        return fail_input(error, "%s: holds %s times, not %s ones; tune into another folder",
                          store->path, source_name(store->source), source_name(source));
    return true;
}

bool store_set_hardware(Store *store, const Hardware *hardware, Source source, Error *error) {
    store->hardware = *hardware;
    store->source = source;
    Arena arena = {0};
    const char *description = json_take_text(hardware_to_json(hardware), &arena);
    bool ok = sql_run(store, "INSERT OR REPLACE INTO hardware VALUES (1, ?, ?)",
                      VALUES(TEXT(source_name(source)), TEXT(description)), error);
    arena_free(&arena);
    return ok;
}

static bool prepare_for_tuning(Store *store, const Hardware *hardware, Source source,
                               Error *error) {
    int64_t version;
    if (!open_database(store, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, &version, error) ||
        (version > 0 && !check_same_device(store, hardware, source, error)))
        return false;
    /* A commit is then one append with no wait for the disk, and outlives the process. */
    if (!sql_script(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error))
        return false;
    bool ok = sql_begin(store, error) && migrate(store, version, error) &&
              store_set_hardware(store, hardware, source, error);
    return sql_end(store, ok, error);
}

Store *store_open(const char *folder, const Hardware *hardware, Source source, Error *error) {
    Store *store = new_store(folder);
    if (file_make_folder(folder, error) && lock_folder(store, folder, error) &&
        prepare_for_tuning(store, hardware, source, error)) {
        store->writing = true;
        return store;
    }
    store_close(store);
    return NULL;
}

/* In one transaction. Returns SQLite's status, which is SQLITE_DONE for success. */
static int copy_database(sqlite3 *from, sqlite3 *to) {
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
    int status = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(to);
    sqlite3_backup_finish(backup);
    return status;
}

/* Goes on with a private copy of the database, so that the file is never written. */
static bool move_to_copy(Store *store, Error *error) {
    sqlite3 *copy;
    int status = sqlite3_open("", &copy);
    if (status == SQLITE_OK)
        status = copy_database(store->db, copy);
    sqlite3_close(store->db);
    store->db = copy;
    return status == SQLITE_DONE ||
           fail_work(error, "%s: cannot copy: %s", store->path, sqlite3_errstr(status));
}

static bool prepare_for_reading(Store *store, bool as_copy, Error *error) {
    if (access(store->path, R_OK) != 0)
        return fail_input(error, "%s: cannot read: %s (give the --out folder of 'nputune tune')",
                          store->path, strerror(errno));
    int64_t version;
    if (!open_database(store, as_copy ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE, &version,
                       error))
        return false;
    if (version == 0)
        return fail_input(error, "%s: holds nothing yet", store->path);
    if ((as_copy || version < COUNT_OF(migrations)) && !move_to_copy(store, error))
        return false;
    bool ok =
        sql_begin(store, error) && migrate(store, version, error) && read_hardware(store, error);
    return sql_end(store, ok, error);
}

Store *store_open_existing(const char *folder, Error *error) {
    Store *store = new_store(folder);
    if (prepare_for_reading(store, false, error))
        return store;
    store_close(store);
    return NULL;
}

Store *store_open_copy(const char *folder, bool must_be_idle, Error *error) {
    Store *store = new_store(folder);
    int lock = must_be_idle ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    bool busy = lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    bool ok = busy ? fail_work(error, "%s: another nputune is tuning into this folder", folder)
                   : prepare_for_reading(store, true, error);
    if (lock >= 0)
        close(lock);
    if (ok)
        return store;
    store_close(store);
    return NULL;
}

Store *store_open_draft(const char *folder, Error *error) {
    Store *store = new_store(folder);
    if (file_make_folder(folder, error) && lock_folder(store, folder, error) &&
        (sqlite3_open("", &store->db) == SQLITE_OK ||
         fail_work(error, "cannot make a temporary database")) &&
        migrate(store, 0, error))
        return store;
    store_close(store);
    return NULL;
}

bool store_save_draft(Store *draft, Error *error) {
    bool is_new = access(draft->path, F_OK) != 0;
    sqlite3 *file;
    int status = sqlite3_open(draft->path, &file);
    sqlite3_busy_timeout(file, BUSY_MS);
    if (status == SQLITE_OK)
        status = copy_database(draft->db, file);
    sqlite3_close(file);
    if (status != SQLITE_DONE && is_new)
        unlink(draft->path);
    return status == SQLITE_DONE ||
           fail_work(error, "%s: cannot write: %s", draft->path, sqlite3_errstr(status));
}

void store_close(Store *store) {
    if (!store)
        return;
    if (store->writing) {
        /* Out of WAL mode the file can be read from a read-only folder. It stays in that mode,
         * harmlessly, if a reader has it open. */
        sqlite3_busy_timeout(store->db, 0);
        sqlite3_exec(store->db, "PRAGMA journal_mode = DELETE", NULL, NULL, NULL);
    }
    sqlite3_close(store->db);
    if (store->folder_lock >= 0)
        close(store->folder_lock);
    pthread_mutex_destroy(&store->mutex);
    free(store->path);
    free(store);
}

bool store_flush(Store *store, Error *error) {
    pthread_mutex_lock(&store->mutex);
    bool ok = sql_script(store, "PRAGMA wal_checkpoint(FULL)", error);
    pthread_mutex_unlock(&store->mutex);
    return ok;
}

const Hardware *store_hardware(const Store *store) {
    return &store->hardware;
}

Source store_source(const Store *store) {
    return store->source;
}

bool store_begin_run(Store *store, const char *workload, const char *strategy, uint64_t seed,
                     Error *error) {
    bool ok =
        sql_begin(store, error) &&
        sql_script(store, "UPDATE runs SET shard = NULL WHERE shard IS NOT NULL", error) &&
        sql_run(store,
                "INSERT INTO runs (version, workload, strategy, seed, hardware, token)"
                " SELECT ?, ?, ?, ?, description, hex(randomblob(16)) FROM hardware",
                VALUES(TEXT(NPUTUNE_VERSION), TEXT(workload), TEXT(strategy), INT((int64_t)seed)),
                error);
    if (ok)
        store->run = sqlite3_last_insert_rowid(store->db);
    return sql_end(store, ok, error);
}
