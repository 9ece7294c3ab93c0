/* Arithmetic on the values of layers. Where a tensor holds integers, VALUE says what they mean. */
#pragma once

#include "tuner/accuracy/accuracy.h"

/* Each makes RESULT, which the caller releases: the integers of REALS, the float numbers that
 * TENSOR stands for, and ACTUAL less REFERENCE, with the channels last if the rank is 4. */
bool values_quantise(const LayerValue *value, const Tensor *reals, Tensor *result, Error *error);
bool values_dequantise(const LayerValue *value, const Tensor *tensor, Tensor *result, Error *error);
bool values_subtract(const LayerValue *value, const Tensor *actual, const Tensor *reference,
                     Tensor *result, Error *error);

void values_compare(const LayerValue *value, const Tensor *actual, const Tensor *reference,
                    PartSums *sums);
void values_widen(const Tensor *reals, ValueRange *range);

/* How many of REALS the quantiser clips, other than as a Relu or Clip that follows in the float
 * GRAPH would. */
int64_t values_count_clipped(const Graph *graph, const LayerValue *value, const Tensor *reals);
