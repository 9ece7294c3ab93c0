/* How large a tensor's values are at each position along one axis. */
#pragma once

#include "tuner/graph/tensor.h"

/* Values that are not finite are left out. */
typedef struct {
    int axis;
    int64_t length;                 /* of the axis */
    int64_t count;                  /* of the values seen at each position */
    double *squares, *lows, *highs; /* for each position; the last two enclose 0 */
} Magnitudes;

/* For tensors of LIKE's shape, which is sized. */
Magnitudes magnitudes_new(const Tensor *like, int axis);

/* Measures TENSOR's values from ORIGIN. */
void magnitudes_add(Magnitudes *magnitudes, const Tensor *tensor, double origin);
void magnitudes_free(Magnitudes *magnitudes);

/* The root mean square and the largest absolute value over positions FIRST up to END. */
double magnitudes_typical(const Magnitudes *magnitudes, int64_t first, int64_t end);
double magnitudes_peak(const Magnitudes *magnitudes, int64_t first, int64_t end);

/* Whether positions can be told apart by size: each has enough values, and they are not
 * probabilities, where unlikely classes are small and yet of the same kind. */
bool magnitudes_are_telling(const Magnitudes *magnitudes);

/* Two kinds of position: the small ones peak at SMALL or below, and the typical value of each of
 * the others is RATIO times that, or more. Positions that are always zero are of neither kind. */
typedef struct {
    double small, ratio;
} MagnitudeGap;

/* The widest gap that is too wide for chance and has a fair share of the positions below it. Its
 * ratio is 0 if there is none, as in logits, probabilities and ordinary feature maps. */
MagnitudeGap magnitudes_gap(const Magnitudes *magnitudes);
