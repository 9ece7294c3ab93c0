#include "tuner/accuracy/output_parts.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tuner/accuracy/magnitudes.h"
#include "tuner/accuracy/output_parts_seams.h"

enum {
    MAX_PARTS = 64,    /* of one output */
    UNLIKE_PIECES = 4, /* the ratio of typical values from which a Concat's pieces stay apart */
    LONGEST_AXIS = 1 << 20
};

/* One way to cut an output: part N ends before ENDS[N]. */
typedef struct {
    int axis, count;
    int64_t ends[MAX_PARTS];
    double contrast; /* the largest part's typical value over the smallest's */
} Split;

static void mark_changes_of_kind(const Magnitudes *magnitudes, bool *starts) {
    MagnitudeGap gap = magnitudes_gap(magnitudes);
    double last = 0;
    for (int64_t at = 0; gap.ratio > 0 && at < magnitudes->length; at++) {
        double peak = magnitudes_peak(magnitudes, at, at + 1);
        if (peak == 0)
            continue;
        starts[at] |= last > 0 && (peak <= gap.small) != (last <= gap.small);
        last = peak;
    }
}

/* Cuts at the seams and where the magnitude leaps. The contrast is 0 if that makes too many parts.
 */
static Split split_along(const Magnitudes *magnitudes, const Seams *seams) {
    bool *starts = xcalloc((size_t)magnitudes->length + 1, sizeof *starts);
    for (int i = 0; i < seams->count; i++)
        if (seams->items[i].axis == magnitudes->axis &&
            seams->items[i].position < magnitudes->length)
            starts[seams->items[i].position] = true;
    mark_changes_of_kind(magnitudes, starts);
    starts[magnitudes->length] = true;
    Split split = {.axis = magnitudes->axis};
    double least = INFINITY, most = 0;
    int64_t first = 0;
    for (int64_t end = 1; end <= magnitudes->length && split.count < MAX_PARTS; end++) {
        if (!starts[end])
            continue;
        double typical = magnitudes_typical(magnitudes, first, end);
        least = fmin(least, typical);
        most = fmax(most, typical);
        first = split.ends[split.count++] = end;
    }
    if (first == magnitudes->length && most > 0)
        split.contrast = least > 0 ? most / least : UNLIKE_PIECES;
    free(starts);
    return split;
}

/* The split with the most contrast; of no parts if the output is all of a kind. */
static Split best_split(const Graph *graph, int output, const Tensor *outputs, int sample_count) {
    const Tensor *shape = &outputs[output];
    Seams seams = seams_find(graph, graph->outputs[output]);
    Split best = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 2 || shape->dims[axis] > LONGEST_AXIS)
            continue;
        Magnitudes magnitudes = magnitudes_new(shape, axis);
        for (int64_t sample = 0; sample < sample_count; sample++)
            magnitudes_add(&magnitudes, &outputs[sample * graph->output_count + output], 0);
        Split split = split_along(&magnitudes, &seams);
        if (split.contrast >= UNLIKE_PIECES && split.contrast > best.contrast)
            best = split;
        magnitudes_free(&magnitudes);
    }
    free(seams.items);
    return best;
}

static char *part_name(const char *name, int rank, int axis, int64_t first, int64_t end) {
    Text text = {0};
    text_printf(&text, "%s[", name);
    if (axis == rank - 1 && axis > 1)
        text_printf(&text, "..., ");
    else
        for (int i = 0; i < axis; i++)
            text_printf(&text, ":, ");
    text_printf(&text, "%" PRId64 ":%" PRId64 "]", first, end);
    return text_take(&text);
}

void output_parts_find(const Graph *graph, const Tensor *outputs, int sample_count,
                       OutputParts *parts) {
    *parts = (OutputParts){0};
    for (int output = 0; output < graph->output_count; output++) {
        const char *name = graph->values[graph->outputs[output]].name;
        Split split = best_split(graph, output, outputs, sample_count);
        if (!split.count)
            *ARRAY_PUSH(parts->items, parts->count) = (OutputPart){xstrdup(name), output, -1};
        for (int i = 0; i < split.count; i++) {
            int64_t first = i ? split.ends[i - 1] : 0, end = split.ends[i];
            *ARRAY_PUSH(parts->items, parts->count) =
                (OutputPart){part_name(name, outputs[output].rank, split.axis, first, end), output,
                             split.axis, first, end};
        }
    }
}

void output_parts_free(OutputParts *parts) {
    for (int i = 0; i < parts->count; i++)
        free(parts->items[i].name);
    free(parts->items);
    *parts = (OutputParts){0};
}

/* A part in row-major order: COUNT runs of LENGTH elements, PERIOD apart, from START. */
typedef struct {
    int64_t start, length, period, count;
} Runs;

static Runs runs_of(const OutputPart *part, const Tensor *tensor) {
    if (part->axis < 0)
        return (Runs){0, tensor_count(tensor), 0, 1};
    int64_t stride = tensor_span(tensor, part->axis + 1, tensor->rank);
    return (Runs){part->first * stride, (part->end - part->first) * stride,
                  tensor->dims[part->axis] * stride, tensor_span(tensor, 0, part->axis)};
}

static inline void add_pair(PartSums *sums, double reference, double actual) {
    sums->signal += reference * reference;
    sums->noise += (actual - reference) * (actual - reference);
    sums->energy += actual * actual;
    sums->product += actual * reference;
}

/* The quick way. It leaves SUMS alone and gives false if it meets a value that is not finite. */
static bool add_floats(Runs runs, const float *reference, const float *actual, PartSums *sums) {
    PartSums added = *sums;
    for (int64_t run = 0; run < runs.count; run++)
        for (int64_t i = runs.start + run * runs.period, end = i + runs.length; i < end; i++)
            add_pair(&added, reference[i], actual[i]);
    if (!isfinite(added.noise))
        return false;
    *sums = added;
    return true;
}

static void add_any(Runs runs, const Tensor *reference, const Tensor *actual, PartSums *sums) {
    static const double largest = 1e100; /* whose squares can still be summed and multiplied */
    for (int64_t run = 0; run < runs.count; run++) {
        for (int64_t i = runs.start + run * runs.period, end = i + runs.length; i < end; i++) {
            double wanted = tensor_real(reference, i), got = tensor_real(actual, i);
            if (fabs(wanted) < largest && fabs(got) < largest)
                add_pair(sums, wanted, got);
            else
                sums->broken += wanted != got && !(isnan(wanted) && isnan(got));
        }
    }
}

void output_parts_add(const OutputParts *parts, const Tensor *reference, const Tensor *actual,
                      PartSums *sums) {
    for (int i = 0; i < parts->count; i++) {
        const OutputPart *part = &parts->items[i];
        const Tensor *wanted = &reference[part->output], *got = &actual[part->output];
        Runs runs = runs_of(part, wanted);
        if (wanted->type != ELEMENT_FLOAT || got->type != ELEMENT_FLOAT ||
            !add_floats(runs, wanted->content->data, got->content->data, &sums[i]))
            add_any(runs, wanted, got, &sums[i]);
        sums[i].count += runs.count * runs.length;
    }
}

double part_snr(const PartSums *sums) {
    if (sums->broken)
        return -PART_SNR_LIMIT;
    if (sums->noise == 0)
        return PART_SNR_LIMIT;
    double signal = sums->signal > 0 ? sums->signal : (double)sums->count;
    return fmax(-PART_SNR_LIMIT, fmin(PART_SNR_LIMIT, 10 * log10(signal / sums->noise)));
}

double part_cosine(const PartSums *sums) {
    if (sums->broken)
        return 0;
    if (sums->noise == 0)
        return 1;
    double norms = sqrt(sums->signal) * sqrt(sums->energy);
    return norms > 0 ? fmax(-1, fmin(1, sums->product / norms)) : 0;
}

int output_parts_worst(const OutputParts *parts, const PartSums *sums) {
    int worst = 0;
    for (int i = 1; i < parts->count; i++)
        if (part_snr(&sums[i]) < part_snr(&sums[worst]))
            worst = i;
    return worst;
}
