/* What a choice of moved layers would give, without running it. Each layer's effect was measured
 * alone, so their noises add up, and a layer that another masks still counts. */
#pragma once

#include "tuner/plan/model.h"
#include "tuner/precision/promote.h"

/* For each layer. */
typedef struct {
    double extra_us;      /* in float, beyond its time in int8 */
    double conversion_us; /* of its results, for a reader in the other precision */
    double rounding;      /* the share of its noise that stays while int8 reads its results */
} LayerPrice;

typedef struct {
    const Pairing *pairing;
    const Accuracy *accuracy;
    LayerPrice *prices;
    double *noises; /* [layer * parts + part], as shares of the part's signal */
    /* Scratch. */
    int *leaders;
    bool *converted, *rounded;
    double *sums;
    Arena arena;
} Estimator;

typedef struct {
    double snr_db;   /* of the worst part */
    double excess;   /* the sum of the parts' noises above the one allowed */
    double extra_us; /* beyond the int8 model's time */
} Estimate;

/* INT8_US and FLOAT_US have each layer's time. */
void estimator_open(Estimator *estimator, const Pairing *pairing, const Accuracy *accuracy,
                    const double *int8_us, const double *float_us, const PlanOptions *options);
void estimator_close(Estimator *estimator);

/* A part is allowed the noise that gives it AIM_DB. */
Estimate estimate_choice(Estimator *estimator, const bool *moved, double aim_db);
