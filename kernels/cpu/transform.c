/* Code for Winograd's transforms of a patch of input, and of its products into outputs. */
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/kernel.h"

static void append_term(Text *sum, bool floats, int coefficient, int index) {
    char *before = text_take(sum);
    if (!*before && abs(coefficient) == 1)
        text_printf(sum, "%sv%d", coefficient < 0 ? "-" : "", index);
    else if (!*before)
        text_printf(sum, "v%d * %d", index, coefficient);
    else if (abs(coefficient) == 1)
        text_printf(sum, "%s %c v%d", before, coefficient < 0 ? '-' : '+', index);
    else if (floats)
        text_printf(sum, "multiply_add(v%d, splat(%d), %s)", index, coefficient, before);
    else
        text_printf(sum, "%s + v%d * %d", before, index, coefficient);
    free(before);
}

/* Declares NAME and NUMBER as the sum of each vI times ROW[I]. A term with no factor goes first. */
static void emit_sum(Text *text, const char *type, const char *name, int number, const int *row) {
    Text sum = {0};
    for (int plain = 1; plain >= 0; plain--)
        for (int i = 0; i < WINOGRAD_MAX; i++)
            if (row[i] && (row[i] == 1) == plain)
                append_term(&sum, strcmp(type, "vf") == 0, row[i], i);
    text_line(text, "%s %s%d = %s;", type, name, number, sum.length ? sum.data : "{0}");
    text_free(&sum);
}

/* Opposite abscissas give lines that differ only in some signs, and those share their work. */
static bool mirrors(const int *first, const int *second, int step) {
    bool flipped = false;
    for (int i = 0; i < WINOGRAD_MAX * step; i += step) {
        if (abs(first[i]) != abs(second[i]))
            return false;
        flipped |= first[i] != second[i];
    }
    return flipped;
}

/* From the window v0, v1... to the points r0, r1... */
static void emit_to_points(Text *text, const char *type, const Winograd *w) {
    for (int point = 0; point < w->points; point++) {
        const int *row = w->input[point], *next = row + WINOGRAD_MAX;
        if (point + 1 == w->points || !mirrors(row, next, 1)) {
            emit_sum(text, type, "r", point, row);
            continue;
        }
        int same[WINOGRAD_MAX], flipped[WINOGRAD_MAX];
        for (int i = 0; i < WINOGRAD_MAX; i++) {
            same[i] = (row[i] + next[i]) / 2;
            flipped[i] = row[i] - same[i];
        }
        emit_sum(text, type, "even", point, same);
        emit_sum(text, type, "odd", point, flipped);
        text_line(text, "%s r%d = even%d + odd%d, r%d = even%d - odd%d;", type, point, point, point,
                  point + 1, point, point);
        point++;
    }
}

/* From the points v0, v1... to the outputs r0, r1... Floats have their scales in their weights. */
static void emit_to_outputs(Text *text, const char *type, const Winograd *w) {
    int matrix[WINOGRAD_MAX * WINOGRAD_MAX] = {0};
    for (int i = 0; i < w->outputs; i++)
        for (int point = 0; point < w->points; point++)
            matrix[i * WINOGRAD_MAX + point] =
                w->output[i][point] * (strcmp(type, "vf") ? w->scales[w->filter_of[point]] : 1);
    for (int point = 0; point + 1 < w->points; point++) {
        if (!mirrors(matrix + point, matrix + point + 1, WINOGRAD_MAX))
            continue;
        text_line(text, "%s odd%d = v%d - v%d;", type, point, point, point + 1);
        text_line(text, "v%d += v%d, v%d = odd%d;", point, point + 1, point + 1, point);
        for (int i = 0; i < w->outputs; i++) {
            int *pair = matrix + i * WINOGRAD_MAX + point, first = pair[0];
            pair[0] = (first + pair[1]) / 2;
            pair[1] = first - pair[0];
        }
        point++;
    }
    for (int i = 0; i < w->outputs; i++)
        emit_sum(text, type, "r", i, matrix + i * WINOGRAD_MAX);
}

void cpu_emit_input_transform(const WinogradKernel *kernel) {
    const Kernel *inner = &kernel->inner;
    const Winograd *down = &kernel->patches->down, *across = &kernel->patches->across;
    const char *type = inner->facts->form == WORD_FLOAT ? "vf" : "vs";
    Text *text = inner->text;
    text_line(text,
              "static __attribute__((noinline)) void %s_transform(const char *patch, long row, "
              "long pixel, char *to) {",
              inner->name);
    text_line(text, "ROLLED for (long c = 0; c < %ld; c += %ld) {", inner->source_pixel,
              inner->vector);
    text_line(text, "%s half[%d][%d];", type, down->points, across->window);
    text_line(text, "ROLLED for (long x = 0; x < %d; x++) {", across->window);
    for (int y = 0; y < down->window; y++)
        text_line(text, "%s v%d = *(const %s *)(patch + c + x * pixel + %d * row);", type, y, type,
                  y);
    emit_to_points(text, type, down);
    for (int point = 0; point < down->points; point++)
        text_line(text, "half[%d][x] = r%d;", point, point);
    text_line(text, "}");
    text_line(text, "ROLLED for (long y = 0; y < %d; y++) {", down->points);
    for (int x = 0; x < across->window; x++)
        text_line(text, "%s v%d = half[y][%d];", type, x, x);
    emit_to_points(text, type, across);
    for (int point = 0; point < across->points; point++)
        text_line(text, "*(%s *)(to + c + (y * %d + %d) * %ld) = r%d;", type, across->points, point,
                  kernel->transformed_point, point);
    text_line(text, "}");
    text_line(text, "}");
    text_line(text, "}\n");
}

/* The inverse of an odd number modulo 2^32, by Newton's method. */
static int32_t inverse(uint32_t odd) {
    uint32_t result = odd;
    while (odd * result != 1)
        result *= 2 - odd * result;
    return (int32_t)result;
}

static void emit_sums(const WinogradKernel *kernel, const char *type, RegisterTile tile,
                      int vector) {
    const Winograd *across = &kernel->patches->across;
    unsigned divisor = (unsigned)(kernel->patches->down.divisor * across->divisor);
    int shift = __builtin_ctz(divisor);
    Text *text = kernel->outer.text;
    text_line(text, "{");
    for (int point = 0; point < across->points; point++)
        text_line(text, "%s v%d = half[y][%d][%d];", type, point, point, vector);
    emit_to_outputs(text, type, across);
    text_line(text, "%s bias = *(const %s *)(records + %ld);", type, type,
              vector * kernel->outer.record);
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        if (kernel->inner.facts->form == WORD_FLOAT)
            text_line(text, "sum%d_%d = r%d + bias;", pixel, vector, pixel);
        else
            text_line(text, "sum%d_%d = (r%d * %d >> %d) + bias;", pixel, vector, pixel,
                      inverse(divisor >> shift), shift);
    text_line(text, "}");
}

/* As many pixels of a row of sums as the output has left, one at a time. */
static void emit_overhang(const Kernel *outer, const char *type, RegisterTile tile) {
    Text *text = outer->text;
    text_line(text, "%s sums[%d][%d];", type, tile.pixels, tile.vectors);
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        for (int vector = 0; vector < tile.vectors; vector++)
            text_line(text, "sums[%d][%d] = sum%d_%d;", pixel, vector, pixel, vector);
    text_line(text,
              "ROLLED for (long first = column, column = first; column < tile->width; column++) {");
    for (int vector = 0; vector < tile.vectors; vector++)
        text_line(text, "sum0_%d = sums[column - first][%d];", vector, vector);
    tile.pixels = 1;
    cpu_emit_epilogue(outer, tile);
    text_line(text, "}");
}

void cpu_emit_output_transform(const WinogradKernel *kernel, const char *name, RegisterTile tile) {
    const Kernel *outer = &kernel->outer;
    const Winograd *down = &kernel->patches->down, *across = &kernel->patches->across;
    const char *type = kernel->inner.facts->form == WORD_FLOAT ? "vf" : "vi";
    Text *text = outer->text;
    bool overhangs = tile.pixels == 0;
    if (overhangs)
        tile.pixels = across->outputs - 1;
    text_line(text,
              "static __attribute__((noinline)) void %s(Tile *tile, const char *products, long "
              "row, long rows, long column, long panel) {",
              name);
    text_line(text, "const char *records = tile->records + panel * %ld;",
              outer->plan.vectors * outer->record);
    text_line(text, "%s half[%d][%d][%d];", type, down->outputs, across->points, tile.vectors);
    text_line(text, "ROLLED for (long x = 0; x < %d; x++, products += %ld) {", across->points,
              kernel->product_point);
    text_line(text, "for (long vector = 0; vector < %d; vector++) {", tile.vectors);
    for (int point = 0; point < down->points; point++)
        text_line(text, "%s v%d = ((const %s *)(products + %ld))[vector];", type, point, type,
                  point * across->points * kernel->product_point);
    emit_to_outputs(text, type, down);
    for (int y = 0; y < down->outputs; y++)
        text_line(text, "half[%d][x][vector] = r%d;", y, y);
    text_line(text, "}");
    text_line(text, "}");
    text_line(text, "ROLLED for (long y = 0; y < rows; y++, row++) {");
    for (int i = 0; i < tile.pixels * tile.vectors; i++)
        text_line(text, "%s sum%d_%d;", type, i / tile.vectors, i % tile.vectors);
    for (int vector = 0; vector < tile.vectors; vector++)
        emit_sums(kernel, type, tile, vector);
    if (overhangs)
        emit_overhang(outer, type, tile);
    else
        cpu_emit_epilogue(outer, tile);
    text_line(text, "}");
    text_line(text, "}\n");
}
