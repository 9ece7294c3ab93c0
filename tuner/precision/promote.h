/* Rewrites an int8 model with some of its layers in float. Throughout, MOVED has a flag for each of
 * the pairing's layers. */
#pragma once

#include "tuner/accuracy/accuracy.h"

/* Whether LAYER is a convolution or product, and so needs its inputs quantised to stay in int8. */
bool layer_is_dense(const Layer *layer);

/* Fills LEADERS with the moved layer that takes each layer to float, or NO_LAYER. That is the layer
 * itself, or its producer's if it only moves values under their scale. */
void promote_find_leaders(const Pairing *pairing, const bool *moved, int *leaders);

/* The quantiser for a moved layer's OUTPUT, whose values have RANGE, where an int8 convolution or
 * product reads it. False if that is its own, which stays unless it is far too coarse or narrow. */
bool promote_rescale(const LayerValue *output, ValueRange range, Quantisation *quantisation);

/* Makes MIXED, as model_load would leave it, in which the moved layers are the float model's. Their
 * results are quantised only for the int8 convolutions and products that read them. Without
 * ACCURACY, no scale changes. MIXED points into PAIRING, and the caller frees it, even after a
 * failure. */
bool promote_layers(const Pairing *pairing, const bool *moved, const Accuracy *accuracy,
                    Graph *mixed, Error *error);
