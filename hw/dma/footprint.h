/* The bytes that nested loops touch: a run of adjacent bytes for each point. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FOOTPRINT_MAX_LOOPS = 8 };

typedef struct {
    int64_t count, stride;
} FootprintLoop;

typedef struct {
    int64_t first, end; /* the lowest address, and one past the highest */
    int64_t run;
    FootprintLoop loops[FOOTPRINT_MAX_LOOPS]; /* by rising stride, each above RUN */
    int loop_count;
} Footprint;

/* The bytes from FIRST up to END. */
typedef struct {
    int64_t first, end;
} ByteRange;

/* RUN and the counts are positive, and their product is below 2^31. Strides are any int32. */
Footprint footprint_make(int64_t base, int64_t run, const FootprintLoop *loops, int loop_count);

/* Whether they have a byte in common. If so, SHARED is a range of such bytes. */
bool footprints_meet(const Footprint *a, const Footprint *b, ByteRange *shared);

/* MAP has a byte for each address. */
void footprint_mark(const Footprint *footprint, char *map);
bool footprint_find_unmarked(const Footprint *footprint, const char *map, ByteRange *found);
