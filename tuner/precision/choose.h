/* Chooses the layers to move: estimates propose, and runs on the samples decide. */
#pragma once

#include "tuner/precision/trial.h"

typedef struct {
    double min_snr_db;
    double settle_s; /* by clock_seconds; from then on, a choice that meets the limit is final */
    bool (*interrupted)(void *context); /* or NULL; it gets no context */
} ChoiceLimits;

typedef struct {
    ChoiceTrial *trials; /* in the order in which they ran */
    int trial_count, chosen;
    Accuracy accuracy; /* zeroed if the int8 model meets the limit */
} Choosing;

/* Refuses a limit that even the whole model in float misses. BENCH gets CHOOSING's accuracy. The
 * caller frees CHOOSING, even after a failure. */
bool choose_layers(Bench *bench, const ChoiceLimits *limits, Choosing *choosing, Error *error);
void choosing_free(Choosing *choosing);
