/* The steps of a micro-kernel that multiplies by element, as NEON does. The pixels' inputs wait in
 * registers while each vector of weights passes, loaded one turn ahead for in-order cores. */
#include "kernels/cpu/kernel.h"

/* The INDEXth vector of weights goes to one of two registers in turn. */
static void emit_weight_load(const Kernel *kernel, RegisterTile tile, int index) {
    int columns = cpu_sum_columns(kernel->facts, tile.vectors), column = index % columns;
    bool halves = kernel->facts->halves;
    text_line(kernel->text, "LOAD_%s(w[%d], weights + %ld);",
              halves && 2 * column + 1 == tile.vectors ? "FOUR_HALVES" : "WORDS", index % 2,
              index / columns * tile.vectors * kernel->vector / (1 + halves) +
                  column * kernel->vector);
}

void cpu_emit_element_rounds(const Kernel *kernel, RegisterTile tile, int rounds) {
    const CpuFacts *facts = kernel->facts;
    int columns = cpu_sum_columns(facts, tile.vectors), reach = facts->reach * (1 + facts->halves);
    emit_weight_load(kernel, tile, 0);
    for (int index = 0; index < rounds * columns; index++) {
        int round = index / columns, column = index % columns;
        for (int pixel = 0; index % (reach * columns) == 0 && pixel < tile.pixels; pixel++)
            text_line(kernel->text, "LOAD_WORDS(x[%d], words + %s);", pixel,
                      cpu_word_offset(kernel, pixel, round / reach * kernel->vector).text);
        for (int pixel = 0; pixel < tile.pixels; pixel++) {
            text_line(kernel->text, "MAC_%s(held%d_%d, w[%d], x[%d], %d);", cpu_mac_name(facts),
                      pixel, column, index % 2, pixel, round % reach);
            if (pixel == 0 && index + 1 < rounds * columns)
                emit_weight_load(kernel, tile, index + 1);
        }
    }
}

void cpu_emit_half_hold(const Kernel *kernel, RegisterTile tile) {
    int columns = cpu_sum_columns(kernel->facts, tile.vectors);
    text_line(kernel->text, "vf wide[%d][%d];", tile.pixels, 2 * columns);
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        for (int vector = 0; vector < tile.vectors; vector++)
            text_line(kernel->text, "wide[%d][%d] = sum%d_%d;", pixel, vector, pixel, vector);
    text_line(kernel->text, "IN_MEMORY(wide);");
    for (int i = 0; i < tile.pixels * columns; i++)
        text_line(kernel->text, "register vi held%d_%d IN_REGISTER(%d) = {0};", i / columns,
                  i % columns, kernel->facts->registers - 1 - i);
}

void cpu_emit_widening(const Kernel *kernel, RegisterTile tile) {
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        for (int vector = 0; vector < tile.vectors; vector++) {
            text_line(kernel->text, "WIDEN_%s(wide[%d][%d], held%d_%d);",
                      vector % 2 ? "HIGH" : "LOW", pixel, vector, pixel, vector / 2);
            if (vector % 2 || vector + 1 == tile.vectors)
                text_line(kernel->text, "CLEAR(held%d_%d);", pixel, vector / 2);
        }
}

void cpu_emit_half_release(const Kernel *kernel, RegisterTile tile) {
    text_line(kernel->text, "IN_MEMORY(wide);");
    for (int pixel = 0; pixel < tile.pixels; pixel++)
        for (int vector = 0; vector < tile.vectors; vector++)
            text_line(kernel->text, "sum%d_%d = wide[%d][%d];", pixel, vector, pixel, vector);
}
