/* One choice of moved layers, planned for the device and run on the samples. */
#pragma once

#include "tuner/precision/judge.h"
#include "tuner/precision/promote.h"

typedef struct {
    const Pairing *pairing;
    Judge *judge;
    Device *device;
    const PlanOptions *planning; /* its table, if any, gives times and configurations */
    const Accuracy *accuracy;    /* or NULL, until it is measured */
    Arena arena;                 /* holds the trials' arrays */
} Bench;

/* The arrays have an item for each layer. */
typedef struct {
    bool *moved;
    double *layer_us;
    TargetKind *targets;
    int moved_count;
    Verdict verdict;
    double time_us; /* the sum of the planned steps, conversions included */
    double int8_mac_share;
} ChoiceTrial;

bool trial_run(Bench *bench, const bool *moved, ChoiceTrial *trial, Error *error);

/* Whether moved layers take half precision on HARDWARE. */
bool moves_to_fp16(const Hardware *hardware);
