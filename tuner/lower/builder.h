/* The region under construction, and the words in which operators are lowered. An int here is an
 * expression's number, unless it is called an axis or a slot. A failure is remembered in the
 * builder, so that lowering a node need not check each call. */
#pragma once

#include "tuner/lower/lower.h"

/* Stands for an axis of size 1, which has no loop. */
enum { NO_AXIS = -1 };

#define NO_OPERANDS                                                                                \
    { NO_EXPRESSION, NO_EXPRESSION, NO_EXPRESSION }

typedef struct NodeRule NodeRule;

typedef struct {
    const Graph *graph;
    const Lowering *lowering;
    Error *error;
    bool failed;
    NameTable spilled; /* from a value to its index in WORKSPACES */
    Storage *workspaces;
    int workspace_count;

    /* The region. */
    Region region;
    BufferRef *arguments;
    NameTable known_arguments, known_expressions;
    NameTable computed; /* from a value to its expression */

    /* The node. */
    const Node *node;
    const NodeRule *rule;
    int axes[MAX_RANK]; /* the region's axis for each dimension of the node's frame */
} Builder;

/* expression.c. Equal expressions are added once. */

bool scalar_is_real(ScalarType type);
ScalarType type_of(const Builder *builder, int x);
int add_expression(Builder *builder, Expression expression);
int literal(Builder *builder, ScalarType type, double value);
int literal_like(Builder *builder, int x, double value);
int coordinate(Builder *builder, int axis, ScalarType type);
int cast(Builder *builder, int x, ScalarType type);
int as_real(Builder *builder, int x); /* integers become doubles */
int unary(Builder *builder, ExpressionKind kind, int x);
int binary(Builder *builder, ExpressionKind kind, int x, int y); /* in the type of X */
int with_number(Builder *builder, ExpressionKind kind, int x, double y);
int plus(Builder *builder, int x, int y);
int minus(Builder *builder, int x, int y);
int times(Builder *builder, int x, int y);
int over(Builder *builder, int x, int y);
int affine(Builder *builder, int x, double factor, double offset);
int clamped(Builder *builder, int x, double low, double high);
int reciprocal_of(Builder *builder, int x);
int power_of(Builder *builder, int x, double exponent);
int choose(Builder *builder, int condition, int if_true, int if_false);
int activated(Builder *builder, int x, Activation activation, float alpha, float beta);
int reduced(Builder *builder, ExpressionKind kind, int x, uint32_t axes);
int mean_of(Builder *builder, int x, uint32_t axes);

static inline uint32_t axis_bit(int axis) {
    return axis == NO_AXIS ? 0 : 1U << axis;
}

/* access.c. */
const Tensor *input_tensor(const Builder *builder, int slot); /* NULL if absent */
const Tensor *output_tensor(const Builder *builder, int slot);
int new_axis(Builder *builder, int64_t extent);
Position along(int axis);
Position stepped(Position position, int axis, int64_t step);

/* Gives POSITION a table of COUNT entries, for the caller to fill. */
int64_t *position_table(Builder *builder, Position *position, int64_t count);

/* Whether a position without a table or an index is in [0, SIZE). */
int is_inside(Builder *builder, const Position *position, int64_t size);

/* Fills POSITIONS with the dimensions of the node's frame. */
void frame_positions(const Builder *builder, Position *positions);

Storage storage_packed(const Tensor *tensor, BufferRef start);
Storage storage_of(Builder *builder, ValueId value);
Storage new_workspace(Builder *builder, const Tensor *tensor);

/* From now on VALUE is in a workspace. */
void spill(Builder *builder, ValueId value);

/* POSITIONS, with their sizes and strides set, are copied. */
Access access_at(Builder *builder, BufferRef start, ElementType type, const Position *positions,
                 int count);
int load_access(Builder *builder, Access access);
void store_access(Builder *builder, Access access, int x);

/* With a position for each dimension, whose size and stride these supply. */
int load_at(Builder *builder, int slot, const Position *positions, double outside);
void store_at(Builder *builder, int slot, const Position *positions, int x);

/* An input of one element, or a list of them that POSITION runs along. */
int load_list(Builder *builder, int slot, Position position);

/* An input broadcast to the output's dimensions, from memory. */
int load_broadcast(Builder *builder, int slot);

/* An input at the current point of the node's frame, wherever it comes from. */
int operand(Builder *builder, int slot);
void set_result(Builder *builder, int slot, int x);
void store_result(Builder *builder, int slot);

/* Hands over the region, if it stores anything, and starts another. */
void finish_region(Builder *builder);
