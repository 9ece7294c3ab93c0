/* The graphs that measuring runs. Each borrows from the pairing, and the caller frees it. */
#pragma once

#include "tuner/accuracy/pairing.h"

/* Whether the int8 piece takes INPUT as integers. A Concat takes another layer's output as it is in
 * float: its own scale is to be judged even where an earlier one has already done the same harm. */
bool piece_takes_integers(const Layer *layer, const LayerValue *input);

/* Every layer that does not keep its scale, cut off from the others. The graph's inputs are those
 * layers' inputs, in order, and its outputs their outputs: as integers where they are quantised, or
 * in the float graph followed by each layer's inner values. */
bool pieces_of_quantised(const Pairing *pairing, Graph *pieces, Error *error);
bool pieces_of_reference(const Pairing *pairing, Graph *pieces, Error *error);

/* The float graph with a further input for each output of those layers, which is added to it. One
 * of rank 4 has its channels last, as kernels have, so that adding it takes no transposition. */
bool reference_with_errors(const Pairing *pairing, Graph *graph, Error *error);
