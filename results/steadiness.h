/* What a store says about throttling and drift during its timings. */
#pragma once

#include <cjson/cJSON.h>

#include "base/text.h"
#include "results/store.h"

/* A trial's counters, which are absent where they would be 0. */
#define STEADINESS_STATE "board_state" /* how many lasting changes came before it */
#define STEADINESS_HOT "hot"           /* throttled, or at the trip point */
#define STEADINESS_UNSTEADY "unsteady" /* its board changed too often to be followed */

typedef struct {
    int superseded;  /* timings */
    int changes;     /* lasting ones */
    int hot;         /* timings that were kept although the board was hot */
    int mixed_tasks; /* whose times in the table are not known to be of the last state */
    char cause[160]; /* of the latest timing that was set aside, or "" */
} Steadiness;

int steadiness_state(const StoredTrial *trial);
bool steadiness_from_store(Store *store, Steadiness *steadiness, Error *error);

/* Appends a few sentences, or nothing if nothing was noticed. */
void steadiness_describe(const Steadiness *steadiness, Text *text);

/* The caller deletes the result. */
cJSON *steadiness_to_json(const Steadiness *steadiness);
