/* What checked builds share between targets. */
#pragma once

#include "kernels/generator.h"

/* Asks for checked kernels on HARDWARE. The mark is part of its identity, so that no store, table
 * or cache mixes their times with ordinary ones. Marking twice changes nothing. */
void checked_mark(Hardware *hardware);
bool checked_is_marked(const Hardware *hardware);

/* For output that shows such times. */
extern const char checked_note[];

/* Where an int8 tensor keeps each pixel and each surface of 16 channels, in bytes. */
typedef struct {
    int64_t image_pixels, image, pixel, surface;
} TensorPitches;

/* For an int8 layer in a checked build: refuses quantisation constants that are out of range, and
 * adds a step that asserts that each true sum fits int32, unless no input could make one overflow.
 * Otherwise does nothing. */
bool checked_add_sums(const Space *space, const OpConstants *constants, const Bindings *bindings,
                      TensorPitches input, TensorPitches output, Build *build, Error *error);
