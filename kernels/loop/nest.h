/* A region with its addresses flattened and its axes merged, and the loops chosen for it. */
#pragma once

#include "kernels/loop/samples.h"

enum { NO_AXIS = -1 };

typedef uint32_t AxisSet;

typedef struct {
    const char *value, *memory; /* in C */
    int bytes;
    bool real, in_lanes; /* whether a 32-bit lane holds it */
    double low, high;
} ScalarFacts;

extern const ScalarFacts scalar_facts[SCALAR_COUNT];

/* OFFSET, plus each axis times its stride, plus the positions that have a table, an index or a
 * bound that they can pass. */
typedef struct {
    const Access *access;
    Number offset, strides[REGION_MAX_AXES];
    Coordinate *irregular;
    int irregular_count;
    AxisSet axes, irregular_axes;
} Address;

typedef struct {
    bool live;
    int uses;
    AxisSet varies, reduces;
    Address address; /* of a load */
    Number size;     /* that a constant is, if it has a variable, */
    bool inverse;    /* or is the reciprocal of */
} Term;

typedef struct {
    Samples *samples;
    const Region *region; /* the typical sample */
    Arena arena;
    Number extents[REGION_MAX_AXES]; /* 1 for an axis that was merged into another */
    Term *terms;                     /* one for each expression */
    Address *stores;

    int lanes, vector_axis;
    bool bytes;        /* a vector holds 4 * LANES bytes instead of LANES words */
    int tile_axis;     /* along which the one store is contiguous, if it transposes vectors */
    double operations; /* instructions, roughly */
    int order[REGION_MAX_AXES];  /* outermost first */
    int outer_count;             /* leading axes of ORDER whose iterations are independent */
    int splits[REGION_MAX_AXES]; /* the parts along each of those */
    int parts;
    bool checked;  /* its code asserts ranges */
    bool any_size; /* an extent that varies may be shorter than a vector */
} Nest;

static inline AxisSet axis_bit(int axis) {
    return axis == NO_AXIS ? 0 : 1U << axis;
}

static inline bool is_reduction(ExpressionKind kind) {
    return kind >= EXPRESSION_SUM;
}

int expression_operand_count(ExpressionKind kind);

/* The caller frees the nest's arena, even after a failure. */
bool nest_open(Nest *nest, const Region *region, Error *error);

/* Likewise. SAMPLES have passed samples_check, and outlive the nest. */
bool nest_open_samples(Nest *nest, Samples *samples, Error *error);

/* The points in the box of AXES. */
double nest_volume(const Nest *nest, AxisSet axes);

/* Whether neighbours along AXIS are neighbours in memory. */
bool address_is_contiguous(const Address *address, int axis);

/* Sets the fields from LANES to PARTS. */
void nest_schedule(Nest *nest, const CpuDescription *cpu, int threads);

/* How far AXIS advances in one iteration. */
int nest_step(const Nest *nest, int axis);
double nest_estimate_us(const Nest *nest, const CpuDescription *cpu);
