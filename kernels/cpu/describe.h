/* The members of cpu_generator that serve explain. See Generator for the contracts. */
#pragma once

#include "kernels/cpu/plan.h"
#include "kernels/poly/views.h"

Sizes cpu_unlisted(const Space *space, int knob);
bool cpu_describe(const Space *space, const Config *config, View view, Text *text, Error *error);

/* The loops of a direct point of OP, as part.c emits them. */
TiledNest cpu_nest(const Op *op, const CpuFacts *facts, const CpuPlan *plan);
