/* What differs between two tables. */
#pragma once

#include "results/table.h"

/* In the order in which they are listed. */
typedef enum {
    CHANGE_SLOWER,
    CHANGE_FASTER,
    CHANGE_INCOMPARABLE, /* the times have different sources or shapes, or one is unknown */
    CHANGE_ADDED,
    CHANGE_REMOVED,
    CHANGE_OTHER, /* the time is within the threshold, but something else differs */
    CHANGE_KIND_COUNT
} ChangeKind;

/* A field that differs. Its values are JSON, and NULL where it is absent. */
typedef struct {
    const char *name, *before, *after;
} FieldChange;

typedef struct {
    FieldChange *items; /* by name */
    int count;
} FieldChanges;

typedef struct {
    ChangeKind kind;
    const TableEntry *before, *after; /* one is NULL if it was added or removed */
    /* The change of time, times the later count, or the whole time of an entry that only one table
     * has. NAN if incomparable. */
    double weighted_us;
    FieldChanges knobs, fields; /* the latter: its key, names, count and ranges */
} EntryChange;

/* Times multiplied by counts, for the entries of one source in a table's hottest shape. */
typedef struct {
    double before_us, after_us;
    int before_entries, after_entries;
    double shared_before_us, shared_after_us; /* of those in both tables, at the later counts */
    int shared_entries;
} DiffTotal;

/* The same for one hot shape, or for the generic program, of a model whose shapes change. */
typedef struct {
    const char *serves;
    double before_us[SOURCE_COUNT], after_us[SOURCE_COUNT]; /* 0 in a table that lacks it */
} ShapeTotal;

typedef struct {
    const char **items;
    int count;
} StepList;

typedef struct {
    EntryChange *changes; /* by kind, and then the heaviest first */
    int change_count, kind_counts[CHANGE_KIND_COUNT], unchanged;
    DiffTotal totals[SOURCE_COUNT];
    ShapeTotal *shapes;
    int shape_count;
    bool other_hardware;   /* the identities differ */
    FieldChanges hardware; /* of the descriptions */
    FieldChanges plan;     /* its settings and ranges */
    StepList added_steps, removed_steps;
    Arena arena;
} TableDiff;

/* Pairs entries by key, and those left over by operator, or by layer if they are generic. A time
 * has changed if it differs by more than THRESHOLD, a share of the earlier one. DIFF borrows from
 * the tables; the caller frees it. */
void table_diff(const Table *before, const Table *after, double threshold, TableDiff *diff);
void table_diff_free(TableDiff *diff);

/* Whether nothing differs, beyond times within the threshold. */
bool table_diff_is_empty(const TableDiff *diff);
