/* Turns graph nodes into regions. */
#pragma once

#include "kernels/loop/region.h"
#include "tuner/fusion/candidates.h"

/* Where a value's elements are. Strides are in elements, and the offset is in bytes. */
typedef struct {
    BufferRef start;
    int64_t strides[MAX_RANK];
} Storage;

/* What lowering asks of the program's builder. */
typedef struct {
    /* Of a value that a group reads (a constant too) or must write. */
    bool (*storage)(void *context, ValueId value, Storage *storage, Error *error);
    /* Memory that lasts until the group ends, for a value that crosses a cut between its regions.
     */
    bool (*workspace)(void *context, size_t size, BufferRef *start, Error *error);
    /* Takes each region in order, with its arguments. Both are borrowed. */
    bool (*emit)(void *context, const Region *region, const BufferRef *arguments, Error *error);
    void *context;
    /* The regions are samples for region_emit_generic, so no choice may depend on a size. */
    bool generic;
} Lowering;

typedef enum {
    FUSES_NEVER,       /* it is lowered, but only as a group of its own */
    FUSES_ELEMENTWISE, /* with broadcasting */
    FUSES_PERMUTATION, /* Transpose, and adding or dropping axes of size 1 */
    FUSES_REDUCTION,   /* also Softmax and the normalisations */
    FUSES_AS_PRODUCER, /* pools, Resize, Pad, Gather: their inputs must be in memory */
    FUSES_UNSUPPORTED,
} Fusibility;

Fusibility lower_fusibility(const Graph *graph, NodeId node);

/* Lowers any convex group of supported nodes, cutting it into several regions where one will not
 * do. A view's node is lowered as the copy that it stands for. */
bool lower_group(const Graph *graph, const Group *group, const Lowering *lowering, Error *error);

ScalarType scalar_type(ElementType type); /* SCALAR_COUNT if there is none */
