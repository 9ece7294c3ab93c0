#include "kernels/cpu/code.h"

#include <stdarg.h>
#include <stdio.h>

#include "kernels/cpu/kernel.h"

Code cpu_code(const char *format, ...) {
    Code code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(code.text, sizeof code.text, format, arguments);
    va_end(arguments);
    return code;
}

Code cpu_extent(const Kernel *kernel, const char *field, long value) {
    return kernel->generic ? cpu_code("tile->%s", field) : cpu_code("%ld", value);
}

Code cpu_stride(const Kernel *kernel, const char *field, long value) {
    return cpu_strides_vary(kernel) ? cpu_code("tile->%s", field) : cpu_code("%ld", value);
}

Code cpu_pixel(const Kernel *kernel, Operand operand) {
    static const char *const fields[OPERAND_COUNT] = {"input_pixel", "b_pixel", "residual_pixel",
                                                      "output_pixel"};
    return cpu_stride(kernel, fields[operand], kernel->pixel[operand]);
}

Code cpu_source_pixel(const Kernel *kernel) {
    return cpu_stride(kernel, "source_pixel", kernel->source_pixel);
}

Code cpu_source_row(const Kernel *kernel) {
    if (kernel->generic && kernel->facts->flat)
        return cpu_code("0");
    if (kernel->generic && !kernel->facts->staged)
        return cpu_code("(tile->in_w * %ld)", kernel->source_pixel);
    return cpu_code("%ldL", kernel->source_row);
}

Code cpu_column(const Kernel *kernel, int pixels) {
    if (pixels == kernel->plan.pixels)
        return cpu_code("block * %d", pixels);
    return kernel->generic ? cpu_code("block * %d + tile->covered", kernel->plan.pixels)
                           : cpu_code("block * %d + %d", pixels, kernel->plan.wide_blocks);
}

Code cpu_word_offset(const Kernel *kernel, int pixel, long offset) {
    if (cpu_strides_vary(kernel))
        return cpu_code("%d * source_pixel + %ld", pixel, offset);
    return cpu_code("%ld", pixel * kernel->source_pixel * kernel->facts->column_step + offset);
}
