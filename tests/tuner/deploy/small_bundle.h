/* A small model, tuned and exported as a user would. The strings live until exit. */
#pragma once

#include "hw/library/nputune_rt.h"
#include "tests/tuner/cli.h"

/* Two convolutions of CHANNELS and a sigmoid, from input "x" of SHAPE, which has 8 channels. */
const char *small_model(const char *name, const char *shape, int channels);

/* Tunes MODEL into the scratch folder NAME with the OPTIONS of tune, which end with NULL, and
 * returns the path of its bundle. */
const char *tuned_bundle(const char *name, const char *model, const char *const *options);

/* The description of a dma-npu that has fp32. */
const char *float_chip(void);

/* Fails the test if it cannot. */
NputuneModel *open_bundle(const char *path, unsigned flags);

/* Gives the first input the same values for the same shape. */
void fill_input(const NputuneModel *model);
