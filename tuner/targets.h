/* The one place that pairs each kind of chip's generator with its cost model. */
#pragma once

#include "costmodel/model.h"
#include "kernels/generator.h"

typedef struct {
    const Generator *generator;
    const CostModel *model;
} Target;

const Target *target_for(const Hardware *hardware);

/* The same, unless OP is generic. */
const Target *target_for_op(const Hardware *hardware, const Op *op);

/* The values of --precision, with a NULL after them. */
extern const char *const precision_names[];

/* Refuses a type that the chip has no arithmetic for, and says what to do about it. */
bool target_check_type(const Hardware *hardware, DType dtype, Error *error);
