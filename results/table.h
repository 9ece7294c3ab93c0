/* The frozen table: the winner of each task. The same store always gives the same bytes. */
#pragma once

#include "results/store.h"

enum { TABLE_FORMAT = 1, TABLE_MAX_BYTES = 64 << 20 };

/* Times are for one occurrence. */
typedef struct {
    const char *key;
    Op op;
    const char *const *names;
    int name_count;
    int count;
    TargetKind target;
    int threads;
    const char *config; /* JSON: knobs by name */
    Source source;
    double time_us;
    double default_us; /* of the same source; NAN if the default failed */
    double predicted_us, bound_us, peak_us;
    int trials; /* finished in the search, failures included */
    /* From a store only: for want of a good trial, CONFIG is one that may have hung a board. */
    bool may_hang;
} TableEntry;

typedef struct {
    Hardware hardware;
    TableEntry *entries; /* in the workload's order */
    int entry_count;
    const char *plan; /* a model's, as a JSON object with an array of "steps"; or NULL */
    Arena arena;
} Table;

/* A task's winner is the best of its latest round of finals if that is newer than its search
 * trials, and otherwise its best finished trial. A later failure disqualifies a configuration. A
 * task with no good trial gets its default, as predicted. The caller frees TABLE, even after a
 * failure; so too for table_read. */
bool table_from_store(Store *store, Table *table, Error *error);
bool table_read(const char *path, Table *table, Error *error);

/* PATH may also be the folder that holds table.json. */
bool table_read_or_folder(const char *path, Table *table, Error *error);
void table_free(Table *table);

/* How many times faster than its default TASK's winner is: 0 if no trial was good, and infinite if
 * only the default failed. TASK need not be in the current workload. */
bool table_speedup(Store *store, int64_t task, double *speedup, Error *error);

/* False, naming the task, if an entry may hang a board. Tuning on replaces such a configuration. */
bool table_check_hangs(const Table *table, Error *error);

/* Goes with every display of an emulated time. */
extern const char emulated_note[];
bool table_has_source(const Table *table, Source source);

/* NULL if there is none. */
const TableEntry *table_find(const Table *table, const char *key);

/* Each appends the whole file. */
void table_format_json(const Table *table, Text *text);
void table_format_csv(const Table *table, Text *text);

/* Makes TABLE what it would be if it were written and read back. */
bool table_round_as_file(Table *table, Error *error);

bool table_write(const Table *table, const char *path, Error *error);
