/* One region at several shapes, and the numbers in which they differ. */
#pragma once

#include "kernels/loop/region.h"

typedef struct {
    const int64_t *values; /* one for each sample */
    const char *text;      /* C that works it out from the array "size" */
} Variable;

/* An integer that may be known only at run time. VALUE is then the typical sample's, and may guide
 * choices but must not reach the code. */
typedef struct {
    int64_t value;
    const Variable *variable;
} Number;

/* Set the first three fields, and free ARENA at the end. A static region is one sample. */
typedef struct {
    const Region *regions;
    int count, typical;
    const Variable *sizes[STEP_MAX_SIZES]; /* what the step's sizes stand for */
    int size_count;                        /* more than STEP_MAX_SIZES if they do not fit */
    Arena arena;
} Samples;

/* A Position in all the samples. TABLE is the longest of theirs. */
typedef struct {
    Number start, steps[REGION_MAX_AXES], size, stride;
    const int64_t *table;
    int64_t table_count;
    int index;
    bool clamps;
} Coordinate;

static inline bool number_is(Number number, int64_t constant) {
    return !number.variable && number.value == constant;
}

/* Fails unless the samples differ only in ways that run-time sizes can express. The functions below
 * rely on that. */
bool samples_check(const Samples *samples, Error *error);

Number samples_extent(Samples *samples, int axis);

/* OWNER numbers the expressions and then the stores. */
Coordinate samples_coordinate(Samples *samples, int owner, int position);

/* The integer that constant expression INDEX is, or else is the INVERSE of. It has no variable, and
 * no meaning, if the constant is the same in all samples. */
Number samples_constant(Samples *samples, int index, bool *inverse);

Number number_sum(Samples *samples, Number a, Number b);
Number number_product(Samples *samples, Number a, Number b);
bool numbers_equal(const Samples *samples, Number a, Number b);
int64_t number_greatest(const Samples *samples, Number number);

/* As C of type long. */
const char *number_spell(Samples *samples, Number number);
