/* The members of rknpu_generator that serve explain. See Generator for the contracts. */
#pragma once

#include "kernels/generator.h"

Sizes rknpu_unlisted(const Space *space, int knob);
bool rknpu_describe(const Space *space, const Config *config, View view, Text *text, Error *error);
