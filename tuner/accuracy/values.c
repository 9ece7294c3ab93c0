#include "tuner/accuracy/values.h"

#include <math.h>

#include "tuner/passes/quant_parts.h"

enum { CHUNK = 1024 };

/* Elements FIRST onwards as reals, in place if they are floats and otherwise in SPARE. VALUE may be
 * NULL for a tensor that is not quantised. */
static const float *read_chunk(const LayerValue *value, const Tensor *tensor, int64_t first,
                               int count, float spare[CHUNK]) {
    if (tensor->type == ELEMENT_FLOAT)
        return (const float *)tensor->content->data + first;
    if (!value || value->integers == NO_VALUE) {
        for (int i = 0; i < count; i++)
            spare[i] = (float)tensor_real(tensor, first + i);
        return spare;
    }
    const uint8_t *bytes = (const uint8_t *)tensor->content->data + first;
    int sign = -value->lowest, zero = value->zero_point + sign;
    float scale = (float)value->scale;
    for (int i = 0; i < count; i++)
        spare[i] = (float)((bytes[i] ^ sign) - zero) * scale;
    return spare;
}

static int chunk_at(int64_t first, int64_t count) {
    return (int)(count - first < CHUNK ? count - first : CHUNK);
}

static bool allocate_like(const Tensor *like, ElementType type, Tensor *result, Error *error) {
    *result = *like;
    result->type = type;
    result->content = NULL;
    return tensor_allocate(result, error);
}

bool values_quantise(const LayerValue *value, const Tensor *reals, Tensor *result, Error *error) {
    if (!allocate_like(reals, value->lowest < 0 ? ELEMENT_INT8 : ELEMENT_UINT8, result, error))
        return false;
    const float rounder = 0x1.8p23F; /* adding it leaves no fraction, and ties go to even */
    float scale = (float)value->scale, spare[CHUNK];
    int zero = value->zero_point;
    float low = (float)(value->lowest - zero), high = (float)(value->highest - zero);
    for (int64_t first = 0, count = tensor_count(reals); first < count; first += CHUNK) {
        int length = chunk_at(first, count);
        const float *from = read_chunk(NULL, reals, first, length, spare);
        uint8_t *to = (uint8_t *)result->content->data + first;
        for (int i = 0; i < length; i++) {
            float steps = from[i] / scale;
            steps = steps > low ? steps : low;
            steps = steps < high ? steps : high;
            to[i] = (uint8_t)((int)(steps + rounder - rounder) + zero);
        }
    }
    return true;
}

bool values_dequantise(const LayerValue *value, const Tensor *tensor, Tensor *result,
                       Error *error) {
    if (value->integers == NO_VALUE) {
        *result = *tensor;
        blob_retain(result->content);
        return true;
    }
    if (!allocate_like(tensor, ELEMENT_FLOAT, result, error))
        return false;
    for (int64_t first = 0, count = tensor_count(tensor); first < count; first += CHUNK)
        read_chunk(value, tensor, first, chunk_at(first, count),
                   (float *)result->content->data + first);
    return true;
}

bool values_subtract(const LayerValue *value, const Tensor *actual, const Tensor *reference,
                     Tensor *result, Error *error) {
    if (!allocate_like(reference, ELEMENT_FLOAT, result, error))
        return false;
    int64_t count = tensor_count(reference), channels = 1, pixels = count;
    if (reference->rank == 4) {
        channels = reference->dims[1];
        pixels = tensor_span(reference, 2, 4);
        for (int axis = 1; axis < 4; axis++)
            result->dims[axis] = reference->dims[axis % 3 + 1];
    }
    float spares[2][CHUNK];
    for (int64_t plane = 0; plane * pixels < count; plane++) {
        float *to = (float *)result->content->data + plane / channels * channels * pixels +
                    plane % channels;
        for (int64_t first = 0; first < pixels; first += CHUNK) {
            int length = chunk_at(first, pixels);
            const float *a = read_chunk(value, actual, plane * pixels + first, length, spares[0]);
            const float *b = read_chunk(NULL, reference, plane * pixels + first, length, spares[1]);
            for (int i = 0; i < length; i++)
                to[(first + i) * channels] = a[i] - b[i];
        }
    }
    return true;
}

/* Sums that are not finite count as a broken chunk. */
static void add_chunk(const float *actual, const float *reference, int length, PartSums *sums) {
    double signal = 0, noise = 0, energy = 0;
    for (int i = 0; i < length; i++) {
        double a = actual[i], b = reference[i];
        signal += b * b;
        noise += (a - b) * (a - b);
        energy += a * a;
    }
    sums->count += length;
    if (!isfinite(noise)) {
        sums->broken++;
        return;
    }
    sums->signal += signal;
    sums->noise += noise;
    sums->energy += energy;
    sums->product += (signal + energy - noise) / 2;
}

void values_compare(const LayerValue *value, const Tensor *actual, const Tensor *reference,
                    PartSums *sums) {
    float spares[2][CHUNK];
    for (int64_t first = 0, count = tensor_count(reference); first < count; first += CHUNK) {
        int length = chunk_at(first, count);
        add_chunk(read_chunk(value, actual, first, length, spares[0]),
                  read_chunk(NULL, reference, first, length, spares[1]), length, sums);
    }
}

void values_widen(const Tensor *reals, ValueRange *range) {
    float low = (float)range->low, high = (float)range->high, spare[CHUNK];
    for (int64_t first = 0, count = tensor_count(reals); first < count; first += CHUNK) {
        int length = chunk_at(first, count);
        const float *from = read_chunk(NULL, reals, first, length, spare);
        for (int i = 0; i < length; i++) {
            low = from[i] < low ? from[i] : low;
            high = from[i] > high ? from[i] : high;
        }
    }
    *range = (ValueRange){low, high};
}

static double bound_of(const Graph *graph, const Node *clip, int slot, double fallback) {
    const Tensor *bound = graph_known(graph, node_input(clip, slot));
    return bound && tensor_count(bound) == 1 ? tensor_real(bound, 0) : fallback;
}

/* What the value's only reader lets through. */
static ValueRange range_that_matters(const Graph *graph, ValueId id) {
    NodeId reader = quant_only_reader(graph, id);
    const Node *node = reader == NO_NODE ? NULL : &graph->nodes[reader];
    if (node && node_is(node, "Clip"))
        return (ValueRange){bound_of(graph, node, 1, -INFINITY),
                            bound_of(graph, node, 2, INFINITY)};
    return (ValueRange){node && node_is(node, "Relu") ? 0 : -INFINITY, INFINITY};
}

int64_t values_count_clipped(const Graph *graph, const LayerValue *value, const Tensor *reals) {
    if (value->integers == NO_VALUE)
        return 0;
    ValueRange matters = range_that_matters(graph, value->twin);
    float low = (float)((value->lowest - value->zero_point - 0.5) * value->scale);
    float high = (float)((value->highest - value->zero_point + 0.5) * value->scale), spare[CHUNK];
    low = matters.low >= low ? -INFINITY : low;
    high = matters.high <= high ? INFINITY : high;
    int64_t clipped = 0;
    for (int64_t first = 0, count = tensor_count(reals); first < count; first += CHUNK) {
        int length = chunk_at(first, count);
        const float *from = read_chunk(NULL, reals, first, length, spare);
        for (int i = 0; i < length; i++)
            clipped += (from[i] < low) | (from[i] > high);
    }
    return clipped;
}
