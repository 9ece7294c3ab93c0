/* The members of cpu_generator that serve explain. See Generator for the contracts. */
#pragma once

#include "kernels/generator.h"

Sizes cpu_unlisted(const Space *space, int knob);
bool cpu_describe(const Space *space, const Config *config, View view, Text *text, Error *error);
