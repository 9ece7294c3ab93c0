/* The union of the parts' runs, tasks and trials.
 *
 * A trial is known by its run and by its id in the store that first held it. Times that were taken
 * apart do not compare, so each task has a leading part, whose trials are ranked. The good trials
 * of the others are kept as superseded, and their failures count as ever. */
#include "results/merge/parts.h"
#include "results/table.h"

#define RUN_COLUMNS "started, version, workload, strategy, seed, hardware, token, shard"
#define TASK_COLUMNS                                                                               \
    "key, op, names, count, target, threads, bound_us, peak_us, default_config,"                   \
    " default_predicted_us, enumerated, pruned, prune_reasons"
#define TRIAL_COLUMNS                                                                              \
    "config, is_default, phase, source, predicted_us, terms, outcome, detail, time_us, min_us,"    \
    " median_us, spread, runs, dropped, cpu_mhz, temperature_c, governor, counters, device"

static const char staging[] =
    "CREATE TEMP TABLE all_runs (part INTEGER, identity TEXT, " RUN_COLUMNS ");"
    "CREATE TEMP TABLE all_tasks (part INTEGER, id INTEGER, " TASK_COLUMNS ");"
    "CREATE TEMP TABLE all_trials (part INTEGER, id INTEGER, key, identity, run, first_id, round,"
    " superseded, " TRIAL_COLUMNS ");"
    "CREATE INDEX temp.tasks_by_key ON all_tasks (key);"
    "CREATE INDEX temp.trials_by_part ON all_trials (key, part, config);"
    "CREATE TEMP TABLE run_ids (id INTEGER PRIMARY KEY, identity TEXT UNIQUE);";

/* A run's long identity would be in each of its trials, so those get the result's id instead. */
static const char number_runs[] =
    "INSERT OR IGNORE INTO run_ids (identity) SELECT identity FROM all_runs"
    " ORDER BY started, part, rowid;"
    "INSERT INTO runs (id, " RUN_COLUMNS ") SELECT id, " RUN_COLUMNS " FROM"
    " (SELECT *, min(part) FROM all_runs JOIN run_ids USING (identity) GROUP BY id);"
    "UPDATE all_trials SET run = (SELECT id FROM run_ids WHERE identity = all_trials.run);"
    "UPDATE all_trials SET identity = json_array(run, identity);";

typedef struct {
    Store *into;
    const char *table;
    sqlite3_stmt *insert;
} Staging;

static bool stage_row(sqlite3_stmt *row, void *context, Error *error) {
    Staging *to = context;
    int count = sqlite3_column_count(row);
    if (!to->insert) {
        Text sql = {0};
        text_printf(&sql, "INSERT INTO %s VALUES (?", to->table);
        for (int column = 1; column < count; column++)
            text_printf(&sql, ", ?");
        text_printf(&sql, ")");
        sqlite3_prepare_v2(to->into->db, text_string(&sql), -1, &to->insert, NULL);
        text_free(&sql);
    }
    for (int column = 0; to->insert && column < count; column++)
        sqlite3_bind_value(to->insert, column + 1, sqlite3_column_value(row, column));
    return (to->insert && sqlite3_step(to->insert) == SQLITE_DONE &&
            sqlite3_reset(to->insert) == SQLITE_OK) ||
           fail_work(error, "cannot copy to a temporary file: %s", sqlite3_errmsg(to->into->db));
}

/* Adds the rows of QUERY, whose parameter is the PART's number, to a TABLE of the result. */
static bool stage(Merge *merge, int part, const char *table, const char *query, Error *error) {
    Staging to = {merge->result, table};
    bool ok = sql_query(merge->parts[part].store, query, VALUES(INT(part)), stage_row, &to, error);
    sqlite3_finalize(to.insert);
    return ok;
}

static bool stage_part(Merge *merge, int part, Error *error) {
    return stage(merge, part, "all_runs",
                 "SELECT ?, " RUN_IDENTITY ", " RUN_COLUMNS " FROM runs ORDER BY id", error) &&
           stage(merge, part, "all_tasks", "SELECT ?, id, " TASK_COLUMNS " FROM tasks", error) &&
           stage(
               merge, part, "all_trials",
               "SELECT ?, trials.id, key,"
               " json_array(coalesce(first_id, trials.id), config, iif(token IS NULL, time_us, 0)),"
               " " RUN_IDENTITY ", coalesce(first_id, trials.id), round, superseded, " TRIAL_COLUMNS
               " FROM trials JOIN tasks ON tasks.id = task LEFT JOIN runs ON runs.id = run",
               error);
}

/* Whether PART ranks a trial of KEY that OTHER has never seen. */
static bool has_news(Merge *merge, const char *key, int part, int other, int64_t *news,
                     Error *error) {
    return sql_integer(merge->result,
                       "SELECT EXISTS (SELECT identity FROM all_trials WHERE key = ?1 AND part = ?2"
                       " AND superseded = 0 EXCEPT"
                       " SELECT identity FROM all_trials WHERE key = ?1 AND part = ?3)",
                       VALUES(TEXT(key), INT(part), INT(other)), news, error);
}

typedef struct {
    Merge *merge;
    const char *key;
    int part; /* -1 at first */
    double speedup;
    bool contested;
} Leader;

/* A part that went on from the leader's trials replaces it. Of two that tuned apart, the one whose
 * winner gains more over its own default leads: that ratio was taken on one board. */
static bool challenge(sqlite3_stmt *row, void *context, Error *error) {
    Leader *leader = context;
    Merge *merge = leader->merge;
    int part = sqlite3_column_int(row, 0);
    int64_t ahead = 1, behind = 0;
    double speedup;
    if (!table_speedup(merge->parts[part].store, sqlite3_column_int64(row, 1), &speedup, error))
        return false;
    if (leader->part >= 0 && (!has_news(merge, leader->key, part, leader->part, &ahead, error) ||
                              !has_news(merge, leader->key, leader->part, part, &behind, error)))
        return false;
    leader->contested |= ahead && behind;
    if (ahead && (!behind || speedup > leader->speedup)) {
        leader->part = part;
        leader->speedup = speedup;
    }
    return true;
}

/* Parameters: the key, its leader, whether all times compare, and the task's id. Of a trial's
 * copies, a finished one is taken, the leader's if possible. The leader's trials come last, so that
 * its finals decide, except for failures of what it found good, which must come later to count. */
static const char insert_trials[] =
    "WITH copies AS (SELECT *, row_number() OVER (PARTITION BY identity"
    "   ORDER BY outcome IS NULL, part <> ?2, superseded <> 1, part) AS copy"
    "  FROM all_trials WHERE key = ?1),"
    " placed AS (SELECT *, row_number() OVER (ORDER BY CASE WHEN part = ?2 THEN 1"
    "   WHEN outcome <> ?5 AND config IN (SELECT config FROM all_trials"
    "    WHERE key = ?1 AND part = ?2 AND outcome = ?5) THEN 2 ELSE 0 END, part, id) AS place"
    "  FROM copies WHERE copy = 1),"
    " rounds AS (SELECT *, iif(round = 0, 0, min(place) OVER (PARTITION BY part, run, round))"
    "  AS start FROM placed)"
    "INSERT INTO trials (task, run, first_id, round, superseded, " TRIAL_COLUMNS ")"
    " SELECT ?4, run, first_id,"
    "  iif(round = 0, 0, dense_rank() OVER (PARTITION BY round = 0 ORDER BY start)),"
    "  superseded OR (part <> ?2 AND outcome IS ?5 AND NOT ?3), " TRIAL_COLUMNS
    " FROM rounds ORDER BY place";

/* An emulator that needs no finals gives the same times everywhere. */
static bool times_compare(Merge *merge, const char *key, bool *compare, Error *error) {
    int64_t finals;
    bool ok =
        sql_integer(merge->result, "SELECT count(*) FROM all_trials WHERE key = ? AND round > 0",
                    VALUES(TEXT(key)), &finals, error);
    *compare = merge->result->source == SOURCE_EMULATED && finals == 0;
    return ok;
}

static bool merge_task(sqlite3_stmt *row, void *context, Error *error) {
    Merge *merge = context;
    Store *result = merge->result;
    const char *key = sql_text(row, 0);
    Leader leader = {merge, key, -1};
    bool compare;
    if (!sql_query(result, "SELECT part, id FROM all_tasks WHERE key = ? ORDER BY part",
                   VALUES(TEXT(key)), challenge, &leader, error) ||
        !times_compare(merge, key, &compare, error) ||
        !sql_run(result,
                 "INSERT INTO tasks (" TASK_COLUMNS ") SELECT " TASK_COLUMNS " FROM all_tasks"
                 " WHERE key = ? ORDER BY enumerated IS NULL, part <> ?, part LIMIT 1",
                 VALUES(TEXT(key), INT(leader.part)), error))
        return false;
    merge->summary->shared_tasks += leader.contested && !compare;
    return sql_run(result, insert_trials,
                   VALUES(TEXT(key), INT(leader.part), INT(compare),
                          INT(sqlite3_last_insert_rowid(result->db)),
                          TEXT(outcome_name(OUTCOME_OK))),
                   error);
}

bool merge_trials(Merge *merge, Error *error) {
    Store *result = merge->result;
    bool ok = sql_begin(result, error) && sql_script(result, staging, error);
    for (int part = 0; ok && part < merge->part_count; part++)
        ok = stage_part(merge, part, error);
    ok = ok && sql_script(result, number_runs, error) &&
         sql_query(result, "SELECT DISTINCT key FROM all_tasks ORDER BY key", NULL, merge_task,
                   merge, error) &&
         sql_integer(result, "SELECT count(*) FROM trials", NULL, &merge->summary->trials, error);
    return sql_end(result, ok, error);
}
