/* Where a quantised model loses accuracy: each layer's error, and its effect on the outputs. */
#pragma once

#include "hw/device.h"
#include "tuner/accuracy/output_parts.h"
#include "tuner/accuracy/pairing.h"

typedef struct {
    double cosine, snr_db;
    double saturated; /* the share of values past a quantiser's range; the worst quantiser's */
} Figures;

/* Of the float model's values, over all samples. */
typedef struct {
    double low, high;
} ValueRange;

typedef struct {
    /* The layer and its float twin are both fed the float model's values. Rounding that an earlier
     * layer's output brings is applied to both, so that it counts against that layer only. */
    Figures alone;
    Figures accumulated; /* in a run of the whole int8 model, against the float model */

    /* The outputs' worst part when only this layer's own error passes through the float model. */
    double effect_snr_db;
    int effect_part;
    PartSums *effect; /* for each part */

    ValueRange *input_ranges, *output_ranges; /* as the layer's inputs and outputs */
} LayerAccuracy;

typedef struct {
    LayerAccuracy *layers; /* as the pairing's */
    int *ranking;          /* their indices, the most harmful first */
    int layer_count;
    OutputParts parts;
    PartSums *outputs; /* for each part: the whole int8 model against the float model */
    int sample_count;
    int effect_sample_count; /* fewer for a large model, since each takes a run for each layer */
    Arena arena;
} Accuracy;

/* Int8 layers run on DEVICE, and the float model on this machine's CPU. The caller frees ACCURACY,
 * even after a failure. */
bool accuracy_measure(const Pairing *pairing, const Samples *samples, Device *device,
                      Accuracy *accuracy, Error *error);
void accuracy_free(Accuracy *accuracy);
