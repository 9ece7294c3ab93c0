/* Expressions for the sizes in a kernel's source: numbers in a static kernel, and fields of its
 * Tile where a generic one has them only at run time. */
#pragma once

#include "kernels/generator.h"

struct Kernel;

typedef struct {
    char text[128];
} Code;

__attribute__((format(printf, 1, 2))) Code cpu_code(const char *format, ...);

/* A size that follows from the rows and columns, and one that follows from channels or pitches. */
Code cpu_extent(const struct Kernel *kernel, const char *field, long value);
Code cpu_stride(const struct Kernel *kernel, const char *field, long value);

/* Kernel's fields of the same names. */
Code cpu_pixel(const struct Kernel *kernel, Operand operand);
Code cpu_source_pixel(const struct Kernel *kernel);
Code cpu_source_row(const struct Kernel *kernel);

/* The first pixel of a micro-kernel that has PIXELS of them, in terms of its block. */
Code cpu_column(const struct Kernel *kernel, int pixels);

/* Bytes from a micro-kernel's first input to that of PIXEL, and OFFSET more. */
Code cpu_word_offset(const struct Kernel *kernel, int pixel, long offset);
