/* A region is one fused kernel of element-wise, reduction and movement operators: expressions over
 * a box of axes.
 *
 * An expression varies along the axes that its operands vary along, less those that it reduces. So
 * in exp(x - max(x)) the maximum is worked out once for each row, and a later expression may run
 * over the reduced axis again. A pool reduces window axes, which appear in its load's positions. */
#pragma once

#include "base/arena.h"
#include "base/memory.h"
#include "kernels/generator.h"

enum { REGION_MAX_AXES = 16, ACCESS_MAX_TERMS = 12, NO_EXPRESSION = -1 };

/* Halves are only stored: they load as floats, and a cast to one rounds and stays a float. */
typedef enum {
    SCALAR_FLOAT,
    SCALAR_HALF,
    SCALAR_DOUBLE,
    SCALAR_BOOL,
    SCALAR_INT8,
    SCALAR_UINT8,
    SCALAR_INT16,
    SCALAR_UINT16,
    SCALAR_INT32,
    SCALAR_UINT32,
    SCALAR_INT64,
    SCALAR_UINT64,
    SCALAR_COUNT
} ScalarType;

/* A position along one dimension of a tensor: START plus each axis times its step. It is then
 * replaced by TABLE[position] if there is a table, or by the value of expression INDEX (counted
 * from the end if negative, and clamped to the dimension) if there is one. */
typedef struct {
    int64_t start, steps[REGION_MAX_AXES];
    const int64_t *table;
    int64_t table_count;
    int index;      /* or NO_EXPRESSION */
    int64_t size;   /* a load from a position outside [0, SIZE) gives the access's OUTSIDE */
    int64_t stride; /* in elements; may be 0 or negative */
    bool clamps; /* INDEX may leave the dimension, even in a checked build; TABLE is cut off at its
                    end */
} Position;

/* The element at the sum of each position times its stride, from argument ARGUMENT. */
typedef struct {
    int argument;
    ScalarType type;
    Position *positions;
    int position_count;
    double outside;
} Access;

typedef enum {
    EXPRESSION_CONSTANT, /* real or integer */
    EXPRESSION_AXIS,     /* the int64 coordinate along axis number INTEGER */
    EXPRESSION_LOAD,
    EXPRESSION_CAST,       /* as in C; to bool, whether it is not 0 */
    EXPRESSION_SATURATE,   /* a float, rounded to even and clamped to the integer type */
    EXPRESSION_TABLE,      /* table[operand + 128], int8 to int8 */
    EXPRESSION_ACTIVATION, /* activation, with alpha and beta */
    /* One operand. */
    EXPRESSION_NEGATE,
    EXPRESSION_ABS,
    EXPRESSION_NOT,
    EXPRESSION_SQRT,
    EXPRESSION_EXP,
    EXPRESSION_LOG,
    EXPRESSION_ERF,
    EXPRESSION_SIN,
    EXPRESSION_COS,
    EXPRESSION_FLOOR,
    EXPRESSION_CEIL,
    EXPRESSION_ROUND,
    /* Two, of one type. Integers divide as in C, but give 0 for a divisor of 0. */
    EXPRESSION_ADD,
    EXPRESSION_SUBTRACT,
    EXPRESSION_MULTIPLY,
    EXPRESSION_DIVIDE,
    EXPRESSION_REMAINDER,
    EXPRESSION_POWER,
    EXPRESSION_MIN,
    EXPRESSION_MAX,
    EXPRESSION_AND,
    EXPRESSION_OR,
    EXPRESSION_XOR,
    EXPRESSION_EQUAL,
    EXPRESSION_LESS,
    EXPRESSION_LESS_EQUAL,
    EXPRESSION_SELECT, /* a bool, the value if true, and the value if false */
    /* One operand, reduced over AXES. */
    EXPRESSION_SUM,
    EXPRESSION_PRODUCT,
    EXPRESSION_LEAST,
    EXPRESSION_GREATEST,
    EXPRESSION_KIND_COUNT
} ExpressionKind;

typedef struct {
    ExpressionKind kind;
    ScalarType type; /* of the result */
    int operands[3]; /* earlier expressions */
    uint32_t axes;   /* a bit for each reduced axis */
    double real;
    int64_t integer;
    Activation activation;
    float alpha, beta;
    const int8_t *table;
    Access access;
} Expression;

/* Written at every point of the axes that its positions use. */
typedef struct {
    int value;
    Access access;
} RegionStore;

/* A zeroed Region is empty and ready. ARENA holds positions and tables. */
typedef struct {
    int64_t extents[REGION_MAX_AXES];
    int axis_count, argument_count;
    Expression *expressions;
    RegionStore *stores;
    int expression_count, store_count;
    Arena arena;
} Region;

static inline int region_add(Region *region, Expression expression) {
    *ARRAY_PUSH(region->expressions, region->expression_count) = expression;
    return region->expression_count - 1;
}

/* Shares nothing with REGION. The caller frees it. */
Region region_copy(const Region *region);
void region_free(Region *region);

/* Adds the region's source and one step, whose pointers are ARGUMENTS. The generator orders, merges
 * and vectorises the loops by the strides. Equal regions share one function. */
bool region_emit(const Region *region, const CpuDescription *cpu, int threads,
                 const BufferRef *arguments, const char *name, Build *build, Error *error);

/* Likewise, for a call whose shape is known only at run time. The COUNT SAMPLES are its region at
 * several shapes, the largest among them. They must differ only in their numbers, and no extent
 * that changes may be 1. The function is right at every shape up to the largest, and its loops suit
 * sample TYPICAL.
 *
 * Fills a row of SIZES for each sample, with what the step's sizes must be at its shape: the
 * extents, strides and other integers that differ among the samples, and then zeros. The step
 * starts with the typical sample's. */
bool region_emit_generic(const Region *samples, int count, int typical, const CpuDescription *cpu,
                         int threads, const BufferRef *arguments, const char *name, Build *build,
                         int64_t (*sizes)[STEP_MAX_SIZES], Error *error);
