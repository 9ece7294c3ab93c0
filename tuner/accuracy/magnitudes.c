#include "tuner/accuracy/magnitudes.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"

enum {
    FEWEST_VALUES = 8, /* at each position, for its magnitude to mean anything */
    NARROWEST_GAP = 16,
    SMALLEST_SHARE = 8, /* one position in so many is small; fewer are just idle channels */
};

Magnitudes magnitudes_new(const Tensor *like, int axis) {
    size_t length = (size_t)like->dims[axis];
    double *all = xcalloc(3 * length + 1, sizeof *all);
    return (Magnitudes){axis, like->dims[axis], 0, all, all + length, all + 2 * length};
}

void magnitudes_free(Magnitudes *magnitudes) {
    free(magnitudes->squares);
    *magnitudes = (Magnitudes){0};
}

void magnitudes_add(Magnitudes *magnitudes, const Tensor *tensor, double origin) {
    int64_t outer = tensor_span(tensor, 0, magnitudes->axis), index = 0;
    int64_t inner = tensor_span(tensor, magnitudes->axis + 1, tensor->rank);
    const float *floats =
        tensor->type == ELEMENT_FLOAT && !tensor->symbolic ? tensor->content->data : NULL;
    for (int64_t row = 0; row < outer; row++) {
        for (int64_t at = 0; at < magnitudes->length; at++) {
            double squares = 0, low = magnitudes->lows[at], high = magnitudes->highs[at];
            for (int64_t end = index + inner; index < end; index++) {
                double value = floats ? floats[index] : tensor_real(tensor, index);
                value = isfinite(value) ? value - origin : 0;
                squares += value * value;
                low = value < low ? value : low;
                high = value > high ? value : high;
            }
            magnitudes->squares[at] += squares;
            magnitudes->lows[at] = low;
            magnitudes->highs[at] = high;
        }
    }
    magnitudes->count += outer * inner;
}

double magnitudes_typical(const Magnitudes *magnitudes, int64_t first, int64_t end) {
    double squares = 0;
    for (int64_t at = first; at < end; at++)
        squares += magnitudes->squares[at];
    return squares > 0 ? sqrt(squares / (double)(magnitudes->count * (end - first))) : 0;
}

double magnitudes_peak(const Magnitudes *magnitudes, int64_t first, int64_t end) {
    double peak = 0;
    for (int64_t at = first; at < end; at++)
        peak = fmax(peak, fmax(magnitudes->highs[at], -magnitudes->lows[at]));
    return peak;
}

bool magnitudes_are_telling(const Magnitudes *magnitudes) {
    for (int64_t at = 0; at < magnitudes->length; at++)
        if (magnitudes->lows[at] < 0 || magnitudes->highs[at] > 1)
            return magnitudes->count >= FEWEST_VALUES;
    return false;
}

typedef struct {
    double peak, typical;
} Position;

static int by_peak(const void *a, const void *b) {
    double left = ((const Position *)a)->peak, right = ((const Position *)b)->peak;
    return (left > right) - (left < right);
}

MagnitudeGap magnitudes_gap(const Magnitudes *magnitudes) {
    MagnitudeGap widest = {0};
    if (!magnitudes_are_telling(magnitudes))
        return widest;
    Position *positions = xcalloc((size_t)magnitudes->length + 1, sizeof *positions);
    int64_t count = 0;
    for (int64_t at = 0; at < magnitudes->length; at++)
        if (magnitudes->squares[at] > 0)
            positions[count++] = (Position){magnitudes_peak(magnitudes, at, at + 1),
                                            magnitudes_typical(magnitudes, at, at + 1)};
    qsort(positions, (size_t)count, sizeof *positions, by_peak);
    double least_large = INFINITY;
    for (int64_t small = count - 1; small > 0 && small * SMALLEST_SHARE >= count; small--) {
        least_large = fmin(least_large, positions[small].typical);
        double ratio = least_large / positions[small - 1].peak;
        if (ratio >= NARROWEST_GAP && ratio > widest.ratio)
            widest = (MagnitudeGap){positions[small - 1].peak, ratio};
    }
    free(positions);
    return widest;
}
