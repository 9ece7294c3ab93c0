/* The shapes that a model is tuned for: the ranges of --dim, and the hot shapes among them. A
 * table keeps them in its plan, as "shapes". Throughout, SIZES has a size for each symbol. */
#pragma once

#include "hw/deployment.h"
#include "tuner/plan/model.h"

enum { SYMBOL_MAX_VALUES = 64, SHAPES_MAX_HOT = 64 };

/* A dimension that changes. A list's range is the least one that holds its values. */
typedef struct {
    const char *name;
    SizeRange range;
    bool has_step; /* it was typed; otherwise it is 1 here, and tracing finds it */
    int64_t values[SYMBOL_MAX_VALUES]; /* of a list, ascending */
    int value_count;                   /* 0 for a range */
} Symbol;

typedef struct {
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS];
    double share;     /* of all runs, or 0 if that is unknown */
    const char *plan; /* as plan_freeze gives it; NULL until it is tuned, and for the generic one */
    SizeRange band;   /* of a band: the sizes of the one symbol; otherwise zeroed */
    /* Written for results/networks.h, and not read back. */
    const StoredTask *tasks;
    int task_count;
    size_t network_bytes;
} Shape;

/* A zeroed one is empty and ready. A static model has no symbols and no hot shapes. */
typedef struct {
    ShapeOptions fixed; /* the values of --shape, and those of --dim that give one size */
    Symbol symbols[DEPLOYMENT_MAX_SYMBOLS];
    int symbol_count;
    Shape hot[SHAPES_MAX_HOT]; /* the specialised shapes, the hottest first */
    int hot_count;
    Shape bands[SHAPES_MAX_HOT]; /* with generic kernels of their own; each at its typical shape */
    int band_count;
    bool has_generic; /* false if the hot shapes are all that there are */
    Shape generic;    /* the typical shape, which the generic entries' operators have */
    SizeRange served[DEPLOYMENT_MAX_SYMBOLS]; /* by the generic entries; not read back */
    Arena arena;
} Shapes;

/* Reads NAME=N, NAME=A..B, NAME=A..B:STEP and NAME=A,B,C. The caller frees SHAPES, even after a
 * failure; so too for shapes_from_table. */
bool shapes_parse(const ShapeOptions *typed, Shapes *shapes, Error *error);

/* Leaves SHAPES empty if TABLE records none. */
bool shapes_from_table(const Table *table, Shapes *shapes, Error *error);

/* PLAN with SHAPES added, as JSON for Table.plan, held by ARENA. */
const char *shapes_freeze(const Shapes *shapes, const char *plan, Arena *arena);
void shapes_free(Shapes *shapes);

/* The options that bind the model at SIZES, held by ARENA and SHAPES. */
ShapeOptions shapes_bind(const Shapes *shapes, const int64_t *sizes, Arena *arena);

/* Such as "height=320 width=640", held by ARENA. */
const char *shapes_describe(const Shapes *shapes, const int64_t *sizes, Arena *arena);

/* The same for the generic entries, such as "sequence=1..512". */
const char *shapes_describe_served(const Shapes *shapes, Arena *arena);

/* Such as "16..512", "320..640:32" or "1,4,8", held by ARENA. */
const char *symbol_describe(const Symbol *symbol, Arena *arena);
bool symbol_holds(const Symbol *symbol, int64_t size);

/* NULL if SIZES is not a hot shape. */
const Shape *shapes_find_hot(const Shapes *shapes, const int64_t *sizes);

/* The band that holds SIZES, hot or not; or NULL. */
const Shape *shapes_find_band(const Shapes *shapes, const int64_t *sizes);

/* What SHAPE, which is hot, a band or the generic one, serves. Held by ARENA. */
const char *shapes_describe_part(const Shapes *shapes, const Shape *shape, Arena *arena);

/* TABLE with the plan of SHAPE, for PlanOptions. It borrows from both, and is not freed. */
Table shape_table(const Table *table, const Shape *shape);

/* The entry for a generic OP that has its sizes at the typical shape; or NULL. */
const TableEntry *table_find_generic(const Table *table, const Op *op);
