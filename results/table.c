/* Choosing each task's winner. */
#include "results/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

typedef struct {
    const StoredTrial *items; /* from the oldest */
    int count;
} Trials;

enum { ANY_ROUND = -1 };

/* One that never finished may have taken its board down. */
static bool has_failed(const StoredTrial *trial) {
    return !trial->finished || trial->timing.outcome != OUTCOME_OK;
}

static bool fails_from(Trials trials, int start, const char *config) {
    for (int i = start; i < trials.count; i++)
        if (has_failed(&trials.items[i]) && strcmp(trials.items[i].config, config) == 0)
            return true;
    return false;
}

/* Times of different batches compare only once the drift between them is taken out. */
static double ranking_us(const StoredTrial *trial) {
    for (int i = 0; i < trial->counters.count; i++)
        if (strcmp(trial->counters.items[i].name, "levelled_us") == 0)
            return trial->counters.items[i].value;
    return trial->timing.time_us;
}

/* NULL if there is none. The older wins a tie. */
static const StoredTrial *fastest(Trials trials, int round, bool only_default) {
    const StoredTrial *best = NULL;
    for (int i = 0; i < trials.count; i++) {
        const StoredTrial *trial = &trials.items[i];
        if (trial->finished && (round == ANY_ROUND || trial->round == round) &&
            (trial->is_default || !only_default) &&
            ranking_us(trial) < (best ? ranking_us(best) : INFINITY) &&
            !fails_from(trials, i, trial->config))
            best = trial;
    }
    return best;
}

/* The latest round of finals that ran to its end, unless the search has gone on since. */
static int deciding_round(Trials trials) {
    int broken_round = ANY_ROUND;
    for (int i = trials.count - 1; i >= 0; i--) {
        const StoredTrial *trial = &trials.items[i];
        if (trial->phase == PHASE_SEARCH && trial->finished)
            break;
        if (trial->phase == PHASE_FINAL && !trial->finished)
            broken_round = trial->round;
        else if (trial->phase == PHASE_FINAL && trial->round != broken_round)
            return trial->round;
    }
    return ANY_ROUND;
}

static const StoredTrial *fastest_preferring(Trials trials, int round, bool only_default) {
    const StoredTrial *best = fastest(trials, round, only_default);
    return best ? best : fastest(trials, ANY_ROUND, only_default);
}

static void choose_winner(Trials trials, Arena *arena, TableEntry *entry) {
    int round = deciding_round(trials);
    const StoredTrial *winner = fastest_preferring(trials, round, false);
    const StoredTrial *standard = fastest_preferring(trials, round, true);
    if (!winner)
        return;
    if (standard && ranking_us(standard) <= ranking_us(winner))
        winner = standard;
    entry->config = arena_strdup(arena, winner->config);
    entry->source = winner->source;
    entry->time_us = ranking_us(winner);
    entry->predicted_us = winner->predicted_us;
    entry->default_us = standard ? ranking_us(standard) : NAN;
}

static TableEntry untried_entry(const StoredTask *task) {
    return (TableEntry){
        .key = task->key,
        .op = task->op,
        .names = task->names,
        .name_count = task->name_count,
        .count = task->count,
        .target = task->target,
        .threads = task->threads,
        .config = task->default_config,
        .source = SOURCE_PREDICTED,
        .time_us = task->default_predicted_us,
        .default_us = NAN, /* its configuration may be the model's pick, and not the default */
        .predicted_us = task->default_predicted_us,
        .bound_us = task->bound_us,
        .peak_us = task->peak_us,
    };
}

/* Returns how many are left. */
static int drop_superseded(StoredTrial *trials, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (!trials[i].superseded)
            trials[kept++] = trials[i];
    return kept;
}

/* An emulator that was stopped in a job took no machine down. */
static bool may_hang(Trials trials, const char *config) {
    for (const StoredTrial *trial = trials.items; trial < trials.items + trials.count; trial++)
        if (strcmp(trial->config, config) == 0 &&
            (trial->finished ? trial->timing.outcome == OUTCOME_HUNG
                             : trial->source == SOURCE_MEASURED))
            return true;
    return false;
}

bool table_check_hangs(const Table *table, Error *error) {
    for (const TableEntry *entry = table->entries; entry < table->entries + table->entry_count;
         entry++)
        if (entry->may_hang)
            return fail_work(error,
                             "%s has no good trial, and its configuration was on the NPU when a "
                             "board hung or a run ended; resume the tuning to clear or replace it",
                             entry->name_count ? entry->names[0] : entry->key);
    return true;
}

static bool add_entry(Store *store, const StoredTask *task, Table *table, Error *error) {
    Arena arena = {0};
    StoredTrial *trials;
    int count;
    bool ok = store_trials(store, task->id, &arena, &trials, &count, error);
    if (ok) {
        count = drop_superseded(trials, count);
        TableEntry *entry = &table->entries[table->entry_count++];
        *entry = untried_entry(task);
        choose_winner((Trials){trials, count}, &table->arena, entry);
        entry->may_hang =
            entry->source == SOURCE_PREDICTED && may_hang((Trials){trials, count}, entry->config);
        for (int i = 0; i < count; i++)
            entry->trials += trials[i].finished && trials[i].phase == PHASE_SEARCH;
    }
    arena_free(&arena);
    return ok;
}

bool table_speedup(Store *store, int64_t task, double *speedup, Error *error) {
    Arena arena = {0};
    StoredTrial *trials;
    int count;
    TableEntry entry = {.config = "", .time_us = NAN};
    bool ok = store_trials(store, task, &arena, &trials, &count, error);
    if (ok)
        choose_winner((Trials){trials, drop_superseded(trials, count)}, &arena, &entry);
    *speedup = isnan(entry.default_us) ? INFINITY : entry.default_us / entry.time_us;
    if (isnan(entry.time_us))
        *speedup = 0;
    arena_free(&arena);
    return ok;
}

bool table_from_store(Store *store, Table *table, Error *error) {
    *table = (Table){.hardware = *store_hardware(store)};
    StoredTask *tasks;
    int count;
    if (!store_tasks(store, &table->arena, &tasks, &count, error) ||
        !store_plan(store, &table->arena, &table->plan, error))
        return false;
    table->entries = arena_alloc(&table->arena, count * sizeof *table->entries);
    for (int i = 0; i < count; i++)
        if (!add_entry(store, &tasks[i], table, error))
            return false;
    return true;
}

const char emulated_note[] =
    "Emulated times come from an emulator, not a chip. An NPU emulator predicts its CPU steps.";

bool table_has_source(const Table *table, Source source) {
    for (int i = 0; i < table->entry_count; i++)
        if (table->entries[i].source == source)
            return true;
    return false;
}

const TableEntry *table_find(const Table *table, const char *key) {
    for (int i = 0; i < table->entry_count; i++)
        if (strcmp(table->entries[i].key, key) == 0)
            return &table->entries[i];
    return NULL;
}

void table_free(Table *table) {
    arena_free(&table->arena);
    *table = (Table){0};
}

bool table_read_or_folder(const char *path, Table *table, Error *error) {
    struct stat status;
    bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    char *file = xprintf("%s%s", path, is_folder ? "/table.json" : "");
    bool ok = table_read(file, table, error);
    free(file);
    return ok;
}
