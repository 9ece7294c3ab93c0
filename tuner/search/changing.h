/* Tunes a model whose shapes change: each hot shape as a model of its own, and then the generic
 * kernels. */
#pragma once

#include "tuner/dynamic/demand.h"
#include "tuner/search/shard.h"

/* Zero it to start. */
typedef struct {
    const char *path;
    const PlanOptions *planning; /* its shapes are not read */
    Shapes shapes;
    Demand demand;

    /* Set by changing_choose. */
    Workload generic, bands[SHAPES_MAX_HOT];
    double costs[SHAPES_MAX_HOT +
                 1]; /* of a run at each hot shape and band, and then of a generic one */
} Changing;

/* Chooses at most MOST hot shapes and bands, and the generic tasks. Refuses shapes that the model
 * cannot take.
 */
bool changing_choose(Changing *changing, int most, Error *error);

/* As with tune_network, once SUMMARY has started the store ends with the best so far for every
 * shape. A time limit is shared out by how often each shape occurs and what it costs. SHARD's count
 * is 0 for all the work. */
bool tune_changing(Changing *changing, Shard shard, const TuneOptions *options,
                   TuneSummary *summary, Error *error);
void changing_free(Changing *changing);
