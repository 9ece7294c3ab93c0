/* Judges a network's outputs by their parts, since large values, such as coordinates, hide ruined
 * small ones, such as scores, in a figure for the whole. */
#pragma once

#include "tuner/graph/graph.h"

/* Signal-to-noise ratios lie within +-PART_SNR_LIMIT dB. Equality gives the upper limit. */
#define PART_SNR_LIMIT 200.0

/* Positions FIRST up to END along AXIS of one output. A whole output has an AXIS of -1. */
typedef struct {
    char *name; /* such as "output0[..., 4:85]" */
    int output; /* an index of the graph's outputs */
    int axis;
    int64_t first, end;
} OutputPart;

/* In the outputs' order. Each element of each output is in exactly one. */
typedef struct {
    OutputPart *items;
    int count;
} OutputParts;

/* Over one part of any number of samples. A zeroed one is empty and ready. */
typedef struct {
    double signal, noise; /* squares of the reference, and of the differences */
    double energy,
        product; /* squares of the actual values, and their products with the reference */
    int64_t count;
    int64_t broken; /* elements that differ where one of the two is not finite */
} PartSums;

/* Splits the outputs of the float GRAPH, as model_load leaves it. OUTPUTS holds their contents:
 * OUTPUTS[sample * graph->output_count + output], for at least one sample. */
void output_parts_find(const Graph *graph, const Tensor *outputs, int sample_count,
                       OutputParts *parts);
void output_parts_free(OutputParts *parts);

/* Adds one sample to SUMS, which has an item for each part. REFERENCE and ACTUAL each have a tensor
 * with content for each output, of the shapes that the parts were found from and of any type. */
void output_parts_add(const OutputParts *parts, const Tensor *reference, const Tensor *actual,
                      PartSums *sums);

/* Both are always finite. A broken part has the lowest ratio and a cosine of 0. Noise in a part
 * whose reference is all zero is measured against a signal of 1 in each element. */
double part_snr(const PartSums *sums);
double part_cosine(const PartSums *sums);

/* The index of the part with the lowest ratio, which is the figure for the whole network. */
int output_parts_worst(const OutputParts *parts, const PartSums *sums);
