/* Chooses the layers to move: estimates propose, and runs on the samples decide. */
#pragma once

#include "tuner/precision/trial.h"

typedef struct {
    ChoiceTrial *trials; /* in the order in which they ran */
    int trial_count, chosen;
    Accuracy accuracy; /* zeroed if the int8 model meets the limit */
} Choosing;

/* Refuses a limit that even the whole model in float misses. BENCH gets CHOOSING's accuracy. The
 * caller frees CHOOSING, even after a failure. */
bool choose_layers(Bench *bench, double min_snr_db, Choosing *choosing, Error *error);
void choosing_free(Choosing *choosing);
