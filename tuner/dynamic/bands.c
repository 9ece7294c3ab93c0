/* Bands: narrow ranges that hold much of the work, though no size in them is hot alone. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tuner/dynamic/demand.h"

enum { BAND_MAX_RATIO = 3, BAND_LEAST_SIZES = 3 };

/* An assumption: the part of a specialised kernel's gain that the narrowest band would give. */
static const double BAND_GAIN = 0.5;

typedef struct {
    int64_t size;
    double heat;
} Row;

static int compare_rows(const void *left, const void *right) {
    const Row *a = left, *b = right;
    return (a->size > b->size) - (a->size < b->size);
}

/* The counted sizes that are not hot, ascending. The caller frees them. */
static Row *list_rows(const Demand *demand, ShapeCost *cost, const void *context,
                      const Shapes *shapes, int *count) {
    Row *rows = xcalloc((size_t)demand->count + 1, sizeof *rows);
    for (const Shape *shape = demand->shapes; shape < demand->shapes + demand->count; shape++)
        if (!shapes_find_hot(shapes, shape->sizes))
            rows[(*count)++] = (Row){
                shape->sizes[0], shape->share * shape_cost(shapes, shape->sizes, cost, context)};
    qsort(rows, (size_t)*count, sizeof *rows, compare_rows);
    return rows;
}

/* Finds the BEST band that overlaps no other, and returns its likely gain; or 0. */
static double find_band(const Row *rows, int count, const Shapes *shapes, SizeRange *best) {
    SizeRange whole = shapes->symbols[0].range;
    double most = 0, heat = 0, span = log((double)whole.high / (double)whole.low);
    for (int first = 0, last = 0; last < count; last++) {
        if (shapes_find_band(shapes, &rows[last].size)) {
            first = last + 1;
            heat = 0;
            continue;
        }
        heat += rows[last].heat;
        while (rows[first].size * BAND_MAX_RATIO < rows[last].size)
            heat -= rows[first++].heat;
        double width = log((double)rows[last].size / (double)rows[first].size) / span;
        double gain = BAND_GAIN * heat * (1 - width);
        if (last - first + 1 >= BAND_LEAST_SIZES && gain > most) {
            most = gain;
            *best = (SizeRange){rows[first].size, rows[last].size, shapes->served[0].step};
        }
    }
    return most;
}

void demand_choose_bands(const Demand *demand, ShapeCost *cost, const void *context,
                         Shapes *shapes) {
    Symbol served = {.range = shapes->served[0]};
    while (shapes->has_generic && shapes->symbol_count == 1 && shapes->hot_count > 0) {
        const Shape *coolest = &shapes->hot[shapes->hot_count - 1];
        if (!symbol_holds(&served, coolest->sizes[0]))
            return;
        shapes->hot_count--;
        int count = 0;
        Row *rows = list_rows(demand, cost, context, shapes, &count);
        SizeRange range = {0};
        double gain = find_band(rows, count, shapes, &range);
        free(rows);
        if (gain <= coolest->share * cost(context, coolest->sizes)) {
            shapes->hot_count++;
            return;
        }
        shapes->bands[shapes->band_count++] = (Shape){.band = range};
    }
}
