/* The store's trials. One that has no outcome was started and never finished. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "results/database.h"

const char *phase_name(Phase phase) {
    return phase == PHASE_FINAL ? "final" : "search";
}

double named_value(NamedValues values, const char *name) {
    for (int i = 0; i < values.count; i++)
        if (strcmp(values.items[i].name, name) == 0)
            return values.items[i].value;
    return NAN;
}

static bool write_result(Store *store, const StoredTrial *trial, Error *error) {
    const Timing *timing = &trial->timing;
    const Conditions *conditions = &timing->conditions;
    double if_timed = timing->outcome == OUTCOME_OK ? 1 : NAN;
    Arena arena = {0};
    const char *counters = named_values_to_json(trial->counters, &arena);
    bool ok =
        sql_run(store,
                "UPDATE trials SET outcome = ?, detail = ?, time_us = ?, min_us = ?, median_us = ?,"
                " spread = ?, runs = ?, dropped = ?, cpu_mhz = ?, temperature_c = ?, governor = ?,"
                " counters = ? WHERE id = ?",
                VALUES(TEXT(outcome_name(timing->outcome)), TEXT(timing->detail),
                       REAL(if_timed * timing->time_us), REAL(if_timed * timing->min_us),
                       REAL(if_timed * timing->median_us), REAL(if_timed * timing->spread),
                       INT(timing->runs), INT(timing->dropped), REAL(conditions->cpu_mhz),
                       REAL(conditions->temperature_c), TEXT(conditions->governor), TEXT(counters),
                       INT(trial->id)),
                error);
    arena_free(&arena);
    return ok;
}

static bool write_trial(Store *store, StoredTrial *trial, Error *error) {
    Arena arena = {0};
    const char *terms = named_values_to_json(trial->terms, &arena);
    bool ok = sql_run(
        store,
        "INSERT INTO trials (task, run, config, is_default, phase, round, source,"
        " predicted_us, terms, device, superseded)"
        " VALUES (?, nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        VALUES(INT(trial->task), INT(store->run), TEXT(trial->config), INT(trial->is_default),
               TEXT(phase_name(trial->phase)), INT(trial->round), TEXT(source_name(store->source)),
               REAL(trial->predicted_us), TEXT(terms), TEXT(trial->device), INT(trial->superseded)),
        error);
    arena_free(&arena);
    trial->id = sqlite3_last_insert_rowid(store->db);
    trial->source = store->source;
    return ok &&
           (trial->finished ? write_result(store, trial, error)
                            : sql_run(store, "UPDATE trials SET detail = ? WHERE id = ?",
                                      VALUES(TEXT(trial->timing.detail), INT(trial->id)), error));
}

bool store_add_trials(Store *store, StoredTrial *trials, int count, Error *error) {
    bool ok = sql_begin(store, error);
    for (int i = 0; ok && i < count; i++)
        ok = write_trial(store, &trials[i], error);
    return sql_end(store, ok, error);
}

bool store_finish_trial(Store *store, const StoredTrial *trial, Error *error) {
    bool ok = sql_begin(store, error) && write_result(store, trial, error);
    return sql_end(store, ok, error);
}

bool store_supersede_trial(Store *store, int64_t trial, Error *error) {
    bool ok =
        sql_begin(store, error) &&
        sql_run(store, "UPDATE trials SET superseded = 1 WHERE id = ?", VALUES(INT(trial)), error);
    return sql_end(store, ok, error);
}

bool store_forget_trial(Store *store, int64_t trial, Error *error) {
    bool ok = sql_begin(store, error) &&
              sql_run(store, "DELETE FROM trials WHERE id = ? AND outcome IS NULL",
                      VALUES(INT(trial)), error);
    return sql_end(store, ok, error);
}

bool store_next_round(Store *store, int64_t task, int *round, Error *error) {
    int64_t last = 0;
    bool ok = sql_begin(store, error) &&
              sql_integer(store, "SELECT max(round) FROM trials WHERE task = ?", VALUES(INT(task)),
                          &last, error);
    *round = (int)last + 1;
    return sql_end(store, ok, error);
}

typedef struct {
    Arena *arena;
    StoredTrial *trials;
    int count;
} TrialList;

static bool read_timing(sqlite3_stmt *row, int first, Timing *timing, Error *error) {
    *timing = (Timing){
        .time_us = sql_real(row, first + 2),
        .min_us = sql_real(row, first + 3),
        .median_us = sql_real(row, first + 4),
        .spread = sql_real(row, first + 5),
        .runs = sqlite3_column_int(row, first + 6),
        .dropped = sqlite3_column_int(row, first + 7),
        .conditions = {sql_real(row, first + 8), sql_real(row, first + 9)},
    };
    snprintf(timing->detail, sizeof timing->detail, "%s", sql_text(row, first + 1));
    snprintf(timing->conditions.governor, sizeof timing->conditions.governor, "%s",
             sql_text(row, first + 10));
    const char *outcome = sql_text(row, first);
    for (; timing->outcome < OUTCOME_COUNT; timing->outcome++)
        if (!*outcome || strcmp(outcome, outcome_name(timing->outcome)) == 0)
            return true;
    return fail_input(error, "unknown outcome '%s'", outcome);
}

static bool read_trial(sqlite3_stmt *row, void *context, Error *error) {
    enum { OUTCOME_COLUMN = 10, DEVICE_COLUMN = 21 };
    const char *device = sql_text(row, DEVICE_COLUMN);
    TrialList *list = context;
    StoredTrial *trial = ARRAY_PUSH(list->trials, list->count);
    *trial = (StoredTrial){
        .id = sqlite3_column_int64(row, 0),
        .task = sqlite3_column_int64(row, 1),
        .config = arena_strdup(list->arena, sql_text(row, 2)),
        .is_default = sqlite3_column_int(row, 3),
        .phase = strcmp(sql_text(row, 4), phase_name(PHASE_FINAL)) ? PHASE_SEARCH : PHASE_FINAL,
        .round = sqlite3_column_int(row, 5),
        .predicted_us = sql_real(row, 6),
        .terms = named_values_from_json(sql_text(row, 7), list->arena),
        .counters = named_values_from_json(sql_text(row, 8), list->arena),
        .finished = *sql_text(row, OUTCOME_COLUMN) != '\0',
        .device = *device ? arena_strdup(list->arena, device) : NULL,
        .superseded = sqlite3_column_int(row, DEVICE_COLUMN + 1),
    };
    if (!source_from_name(sql_text(row, 9), &trial->source))
        return fail_input(error, "unknown source '%s'", sql_text(row, 9));
    return read_timing(row, OUTCOME_COLUMN, &trial->timing, error);
}

bool store_trials(Store *store, int64_t task, Arena *arena, StoredTrial **trials, int *count,
                  Error *error) {
    TrialList list = {.arena = arena};
    bool ok =
        sql_begin(store, error) &&
        sql_query(store,
                  "SELECT id, task, config, is_default, phase, round, predicted_us, terms,"
                  " counters, source, outcome, detail, time_us, min_us, median_us, spread, runs,"
                  " dropped, cpu_mhz, temperature_c, governor, device, superseded FROM trials"
                  " WHERE task = ? ORDER BY id",
                  VALUES(INT(task)), read_trial, &list, error);
    *trials = arena_copy(arena, list.trials, list.count * sizeof *list.trials);
    *count = list.count;
    free(list.trials);
    return sql_end(store, ok, error);
}
