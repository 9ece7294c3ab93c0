#pragma once

#include "costmodel/model.h"

/* For spaces of cpu_generator. */
extern const CostModel cpu_model;

/* For spaces of cpu_generic_generator, at the one shape that their operator holds. */
extern const CostModel cpu_generic_model;
