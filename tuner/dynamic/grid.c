/* The choice of sample shapes. */
#include "base/numbers.h"
#include "tuner/dynamic/fit.h"

/* In units of the step. Smaller ones are common as kernel sizes, channels and indices. */
enum { LEAST_PRIME = 7 };

static bool changes(const Grid *grid, int symbol) {
    return grid->ranges[symbol].low < grid->ranges[symbol].high;
}

static bool is_prime(int64_t number) {
    for (int64_t factor = 2; factor * factor <= number; factor++)
        if (number % factor == 0)
            return false;
    return true;
}

static bool is_taken(const Grid *grid, int64_t units) {
    for (int symbol = 0; symbol < grid->symbol_count; symbol++)
        for (int point = 0; point <= GRID_POINTS; point++)
            if (grid->points[symbol][point] == units * grid->ranges[symbol].step)
                return true;
    return false;
}

/* Style 0 takes primes from the middle of the range down, style 1 any sizes from its top down, and
 * style 2 primes from its top down. What the range lacks is taken from further up. */
static void place_symbol(Grid *grid, int symbol, int style) {
    SizeRange range = grid->ranges[symbol];
    int64_t top = range.high / range.step, start = style == 0 ? top / 2 : top - 1;
    int64_t least = style == 1 ? max_int(range.low / range.step, 2) : LEAST_PRIME;
    int found = 0;
    for (int64_t tried = 0; found <= GRID_POINTS; tried++) {
        int64_t units = start - tried >= least ? start - tried : least + tried;
        if (units != top && (style == 1 || is_prime(units)) && !is_taken(grid, units))
            grid->points[symbol][found++] = units * range.step;
    }
}

static int64_t units_of(const Grid *grid, int symbol) {
    return grid->ranges[symbol].high / grid->ranges[symbol].step;
}

/* The shortest range chooses first. */
void grid_place(Grid *grid, int style) {
    for (int symbol = 0; symbol < grid->symbol_count; symbol++)
        for (int point = 0; point <= GRID_POINTS; point++)
            grid->points[symbol][point] = changes(grid, symbol) ? 0 : grid->ranges[symbol].high;
    for (;;) {
        int next = -1;
        for (int symbol = 0; symbol < grid->symbol_count; symbol++)
            if (!grid->points[symbol][0] &&
                (next < 0 || units_of(grid, symbol) < units_of(grid, next)))
                next = symbol;
        if (next < 0)
            return;
        place_symbol(grid, next, style);
    }
}

int grid_sample_count(const Grid *grid) {
    int count = 1;
    for (int symbol = 0; symbol < grid->symbol_count; symbol++)
        count *= changes(grid, symbol) ? GRID_POINTS : 1;
    return count + 1;
}

void grid_sample(const Grid *grid, int index, int64_t *sizes) {
    bool is_check = index == grid_sample_count(grid) - 1;
    for (int symbol = 0; symbol < grid->symbol_count; symbol++) {
        sizes[symbol] = grid->points[symbol][is_check ? GRID_POINTS : index % GRID_POINTS];
        index /= changes(grid, symbol) ? GRID_POINTS : 1;
    }
}

void grid_top(const Grid *grid, int64_t *sizes) {
    for (int symbol = 0; symbol < grid->symbol_count; symbol++)
        sizes[symbol] = grid->ranges[symbol].high;
}
