#pragma once

#include "kernels/generator.h"

/* Vector kernels for x86-64, AArch64 and, more slowly, anything else. Tensors are channels-last. */
extern const Generator cpu_generator;

/* The same kernels for an operator whose `varying` sizes are given at run time, as are its pitches
 * if channels vary. Every shape has the same knobs, legal points, source, steps, parts and
 * constants. Only the steps' sizes, which are extents and pitches, differ, and the temporaries and
 * scratch, which grow with the shape. Output channels that vary must share one bias and scale. */
extern const Generator cpu_generic_generator;
