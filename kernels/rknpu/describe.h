/* The members of rknpu_generator that serve explain. See Generator for the contracts. */
#pragma once

#include "kernels/rknpu/plan.h"

Sizes rknpu_unlisted(const Space *space, int knob);
bool rknpu_describe(const Space *space, const Config *config, View view, Text *text, Error *error);
bool rknpu_describe_plan(const Space *space, const RknpuPlan *plan, View view, Text *text,
                         Error *error);
