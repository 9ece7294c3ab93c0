/* Known causes of lost accuracy, each with its evidence and its remedy. */
#pragma once

#include <cjson/cJSON.h>

#include "tuner/accuracy/accuracy.h"

typedef enum {
    CAUSE_UNLIKE_RANGES,
    CAUSE_UNLIKE_CHANNELS,
    CAUSE_PER_TENSOR_WEIGHTS,
    CAUSE_CLIPPING
} CauseKind;

typedef struct {
    CauseKind kind;
    int layer;
    const char *evidence, *remedy; /* whole sentences */
} Cause;

/* The most harmful first. */
typedef struct {
    Cause *items;
    int count;
    Arena arena;
} Causes;

/* Examines the layers that harm the outputs. It may run the float model again, on HOST, which is
 * this machine's CPU. The caller frees CAUSES, even after a failure. */
bool causes_find(const Pairing *pairing, const Samples *samples, const Accuracy *accuracy,
                 Device *host, Causes *causes, Error *error);
void causes_free(Causes *causes);

/* Such as "heavy clipping". */
const char *cause_title(CauseKind kind);

/* For the terminal. */
void causes_describe(const Causes *causes, const Pairing *pairing, const Accuracy *accuracy,
                     Text *text);

/* An array, for the caller to delete. */
cJSON *causes_to_json(const Causes *causes, const Pairing *pairing, const Accuracy *accuracy);
