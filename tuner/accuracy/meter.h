/* The state of accuracy_measure. */
#pragma once

#include "tuner/accuracy/accuracy.h"
#include "tuner/accuracy/session.h"

typedef enum {
    PROGRAM_FLOAT,        /* the float model, with each layer's inputs and outputs as taps */
    PROGRAM_INT8,         /* the same taps of the int8 model */
    PROGRAM_WHOLE,        /* the int8 model as `run` has it, since taps prevent some fusions */
    PROGRAM_FLOAT_PIECES, /* see pieces.h */
    PROGRAM_INT8_PIECES,
    PROGRAM_WITH_ERRORS,
    PROGRAM_COUNT
} ProgramKind;

/* Over all samples. */
typedef struct {
    PartSums sums;
    int64_t *clipped; /* for each of the layer's inputs, outputs and inner values, in that order */
} Tally;

/* Where a layer's tensors start in the lists of the programs. */
typedef struct {
    int tap, piece_input, float_output, int8_output;
    Tally alone, accumulated;
} LayerState;

typedef struct {
    const Pairing *pairing;
    const Samples *samples;
    Accuracy *accuracy;
    Session sessions[PROGRAM_COUNT];
    LayerState *layers;
    bool has_pieces; /* some layer does not keep its scale */
} Meter;

/* Adds sample INDEX to the tallies, the ranges and the outputs' sums, and WITH_EFFECT to each
 * layer's effect. */
bool meter_add_sample(Meter *meter, int index, bool with_effect, Error *error);
