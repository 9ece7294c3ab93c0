/* What every candidate of a task is checked and timed on: random data and its reference result. */
#pragma once

#include "hw/device.h"
#include "kernels/sample.h"

typedef struct TrialData TrialData;

/* Draws the data and computes the reference, once. SPACE must outlive the result. */
TrialData *trial_data_new(const Space *space, uint64_t seed, Error *error);

/* The same for given values. Takes over SAMPLE's blobs, even if it fails. */
TrialData *trial_data_of_sample(const Space *space, const Sample *sample, Error *error);
void trial_data_free(TrialData *data);

/* Emits and compiles CONFIG into a zeroed BUILD, which the caller frees even after a failure. The
 * candidate borrows from BUILD and DATA. Safe from several threads. */
bool trial_build(const TrialData *data, const Config *config, Build *build, Candidate *candidate,
                 Error *error);

/* The arguments and results of one trial_build. */
typedef struct {
    Config config;
    Build build;
    Candidate candidate; /* borrows from BUILD, so a TrialBuild never moves */
    bool built;
    Error error; /* why not */
} TrialBuild;

/* Like trial_build for each, but with one call of the compiler and one module for all. If any
 * fails, each is built alone, so that a failure and its message are the culprit's only. */
void trial_build_together(const TrialData *data, TrialBuild *const *trials, int count);

/* A generic task's candidate runs once at each of OP's shapes. Turns its TIMING into their mean. */
void trial_take_mean(const Op *op, Timing *timing);
