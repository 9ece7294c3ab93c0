/* Register programs for the RK3588's NPU, with CPU steps for what it cannot do. */
#pragma once

#include "kernels/generator.h"

extern const Generator rknpu_generator;

/* For an operator whose sizes vary: a tiling rule, on plain tensors. */
extern const Generator rknpu_generic_generator;
