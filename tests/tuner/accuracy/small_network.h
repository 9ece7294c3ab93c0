/* A chain of 1x1 convolutions "conv0", "conv1" and so on, from "x" to "y", in float and in QDQ
 * form. All but the last have a Relu, which the int8 model leaves to its quantiser. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { SMALL_LAYERS = 4, SMALL_CHANNELS = 16, SMALL_SIDE = 8, SMALL_SAMPLES = 3 };
enum { SMALL_PIXELS = SMALL_SIDE * SMALL_SIDE, SMALL_VALUES = SMALL_CHANNELS * SMALL_PIXELS };

typedef enum {
    RUIN_NONE,
    RUIN_WEIGHTS,  /* they are rounded to a few levels */
    RUIN_COARSE,   /* the output's range is 40 times too wide */
    RUIN_CLIPPING, /* it is 5 times too narrow */
    RUIN_COUNT
} Ruin;

typedef struct {
    float scale;
    int zero_point;
} SmallScale;

typedef struct {
    float samples[SMALL_SAMPLES][SMALL_VALUES];
    float weights[SMALL_LAYERS][SMALL_CHANNELS * SMALL_CHANNELS];
    int8_t integers[SMALL_LAYERS][SMALL_CHANNELS * SMALL_CHANNELS];
    float weight_scales[SMALL_LAYERS];
    SmallScale scales[SMALL_LAYERS + 1]; /* of the input, and then of each layer's output */
} SmallNetwork;

/* Calibrates on its own samples, and then ruins the layer numbered RUINED. */
void small_network_make(SmallNetwork *network, uint64_t seed, Ruin ruin, int ruined);

/* One layer in real numbers, with its float or its dequantised weights. */
void small_network_apply(const SmallNetwork *network, int layer, bool quantised, const float *input,
                         float *output);

/* Each writes the scratch file or folder NAME, and returns its path. */
const char *small_network_save(const SmallNetwork *network, bool quantised, const char *name);
const char *small_network_save_samples(const SmallNetwork *network, const char *name);
