/* What the files that write a region's C share. Strings belong to the nest's arena. */
#pragma once

#include "kernels/loop/nest.h"

/* What the code so far has made of one expression. */
typedef struct {
    int variable;     /* 0 if there is none */
    uint32_t trimmed; /* a load's irregular positions, which the loops keep in bounds */
    int row_axis;     /* along which its values lie in scratch, */
    long row;         /* from this byte, plus one; 0 if they do not */
} Known;

/* One block of C. An inner block works on a copy. */
typedef struct {
    Nest *nest;
    Text *text;
    Known *known;
    AxisSet bound; /* axes that have a coordinate */
    int lanes;     /* of each vector that hold elements */
    bool partial;  /* only the first "live" of those do, a number known at run time */
    bool by_lane;  /* the code is scalar, for the element in "lane" */
    int *variables;
    long *scratch_bytes;
    Text *assumptions; /* conditions on the sizes, each followed by "&&" */
} Scope;

#define FORMAT(scope, ...) arena_printf(&(scope)->nest->arena, __VA_ARGS__)

static inline int term_count(const Scope *scope) {
    return scope->nest->region->expression_count;
}

static inline bool is_vector(const Scope *scope, int index) {
    return scope->nest->terms[index].varies & axis_bit(scope->nest->vector_axis);
}

static inline ScalarType type_of(const Scope *scope, int index) {
    return scope->nest->region->expressions[index].type;
}

static inline const char *spell_size(const Scope *scope, Number number) {
    return number_spell(scope->nest->samples, number);
}

static inline const char *spell_lanes(const Scope *scope) {
    return scope->partial ? "live" : FORMAT(scope, "%d", scope->lanes);
}

/* values.c */

const char *spell_type(const Scope *scope, ScalarType type, bool vector);
const char *spell_number(const Scope *scope, ScalarType type, double number);
const char *spell_splat(const Scope *scope, ScalarType type, const char *scalar);
const char *spell_value(const Scope *scope, int index, bool vector);
const char *spell_cast(const Scope *scope, ScalarType from, ScalarType to, const char *value,
                       bool vector);
/* The step of REDUCTION that takes VALUE into SUM. */
const char *spell_fold(const Scope *scope, const Expression *reduction, const char *sum,
                       const char *value, bool vector);
/* Opens a loop over the lanes, whose one statement follows, and returns its scope. */
Scope write_lane_loop(const Scope *scope);

/* A pointer to the tensor of ACCESS. */
const char *spell_tensor(const Scope *scope, const Access *access);

/* In a checked nest, asserts that each live lane of expression VALUE can become a TYPE. PLACE is C
 * for a pointer into the tensor that messages name. */
void write_conversion_check(const Scope *scope, int value, ScalarType type, bool saturates,
                            const char *place);
/* Declares NAME as expression INDEX, which is neither a load nor a reduction. */
void write_operation(const Scope *scope, int index, const char *name);

/* accesses.c */

/* A position's START plus its steps, leaving out axis WITHOUT. */
const char *spell_position(const Scope *scope, const Coordinate *position, int without);
void write_tables(const Scope *scope, Isa isa);
void write_load(const Scope *scope, int index, const char *name);
void write_store(const Scope *scope, int store);
/* Stores the ROWS vectors of "tile", which follow one another along the tile axis. */
void write_tile_store(const Scope *scope, int rows);

/* scope.c */

Scope copy_scope(const Scope *scope);
/* The block in which AXIS has a new coordinate. It may hide an outer one. */
Scope bind_axis(const Scope *scope, int axis);
const char *spell_row(const Scope *scope, long row, int axis);
/* Writes as much of expression VALUE, and of ADDRESS's indices, as the bound axes allow. */
void provide_term(Scope *scope, int value, const Address *address);
/* Whether the vectors may be longer than their axis, which only shows at run time. */
bool has_partial_vectors(const Nest *nest);
/* Opens a loop along the vector axis whose last vector is cut short. */
Scope open_partial_loop(const Scope *scope, const char *low, const char *high);
int first_axis(const Nest *nest, AxisSet axes);

/* reductions.c */

void write_reduction(Scope *scope, int index, const char *name);

/* body.c */

/* Writes the loops over the axes that SCOPE has not bound, and all the work inside them. */
void write_body(Scope *scope);
