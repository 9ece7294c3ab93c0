/* What a group would cost on a target. */
#pragma once

#include "tuner/plan/model.h"

/* One operator on one target. */
typedef struct {
    Op op;
    TargetKind target;
    const char *refusal; /* why the target cannot run it, or NULL; then nothing below is set */
    const char *key;
    double predicted_us;     /* of a good point, found quickly */
    const TableEntry *entry; /* or NULL */
    const char *config;      /* once price_config has been asked */
} DensePrice;

/* Remembers each price. Set the first two fields, and zero the rest. */
typedef struct {
    const PlanOptions *options;
    Arena *arena; /* holds the prices and their strings */
    DensePrice **prices;
    int count;
    NameTable index;
} Pricer;

DensePrice *price_dense(Pricer *pricer, const Op *op, TargetKind target);
void pricer_free(Pricer *pricer);

/* The table's configuration, or else the model's pick. */
const char *price_config(Pricer *pricer, DensePrice *price);

static inline bool price_is_timed(const DensePrice *price) {
    return price && price->entry && price->entry->source != SOURCE_PREDICTED;
}

/* Of a group that is not dense. SEEN has an int for each value, none yet equal to STAMP. */
double price_loops_us(const Graph *graph, const Group *group, const PlanOptions *options, int *seen,
                      int stamp);

/* Of the copies that a dense group's results need in the plain layout, where they share rows. */
double price_merge_copies_us(const Graph *graph, const Group *group, const PlanOptions *options);

/* To copy TENSOR between a cube and its plain layout. */
double price_conversion_us(const Tensor *tensor, const PlanOptions *options);
