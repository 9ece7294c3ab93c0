/* A region's inner loops, down to its stores. */

#include <stdlib.h>

#include "base/numbers.h"
#include "kernels/loop/writer.h"

enum { MAX_UNROLLED_TERMS = 16, STRIP_WIDTH = 32 };

typedef struct {
    const char *low, *high;
} Bounds;

/* This part's share of AXIS. */
static Bounds bounds_of(const Scope *scope, int axis) {
    if (scope->nest->splits[axis] > 1)
        return (Bounds){FORMAT(scope, "frame->low[%d]", axis),
                        FORMAT(scope, "frame->high[%d]", axis)};
    return (Bounds){"0", spell_size(scope, scope->nest->extents[axis])};
}

/* The elements along AXIS that one iteration takes. */
static int width_of(const Nest *nest, int axis) {
    Number extent = nest->extents[axis];
    return extent.variable ? nest_step(nest, axis)
                           : (int)min_int(extent.value, nest_step(nest, axis));
}

/* A last vector that would pass the end steps back instead, and writes some elements again. */
static Scope open_loop(const Scope *scope, int axis, Bounds bounds) {
    const Nest *nest = scope->nest;
    if (axis == nest->vector_axis && has_partial_vectors(nest))
        return open_partial_loop(scope, bounds.low, bounds.high);
    Number extent = nest->extents[axis];
    int step = nest_step(nest, axis), width = width_of(nest, axis);
    text_line(scope->text, "for (long at = %s; at < %s; at += %d) {", bounds.low, bounds.high,
              step);
    if (extent.variable ? step > 1 : extent.value % step != 0)
        text_line(scope->text, "long i%d = min(at, %s - %d);", axis, spell_size(scope, extent),
                  width);
    else
        text_line(scope->text, "long i%d = at;", axis);
    Scope inner = bind_axis(scope, axis);
    if (axis == nest->vector_axis)
        inner.lanes = width;
    if (axis == nest->tile_axis)
        inner.bound &= ~axis_bit(axis);
    return inner;
}

static void write_tile(const Scope *scope) {
    const Nest *nest = scope->nest;
    const RegionStore *store = nest->region->stores;
    int axis = nest->tile_axis;
    int rows = width_of(nest, axis);
    text_line(scope->text, "vf tile[LANES];");
    for (int row = rows; row < nest->lanes; row++)
        text_line(scope->text, "tile[%d] = splat(0);", row);
    text_line(scope->text, "%s for (long row = 0, first = i%d; row < %d; row++) {",
              term_count(scope) <= MAX_UNROLLED_TERMS ? "UNROLLED" : "ROLLED", axis, rows);
    text_line(scope->text, "long i%d = first + row;", axis);
    Scope inner = bind_axis(scope, axis);
    provide_term(&inner, store->value, NULL);
    write_conversion_check(&inner, store->value, store->access.type, false,
                           spell_tensor(scope, &store->access));
    text_line(scope->text, "tile[row] = (vf)(%s);",
              spell_cast(scope, type_of(scope, store->value), store->access.type,
                         spell_value(&inner, store->value, true), true));
    text_line(scope->text, "}");
    write_tile_store(scope, rows);
}

/* Whether LEFT are a transpose's two axes, and both are longer than a strip is wide. */
static bool needs_strips(const Nest *nest, AxisSet left) {
    return nest->tile_axis != NO_AXIS &&
           left == (axis_bit(nest->tile_axis) | axis_bit(nest->vector_axis)) &&
           nest->extents[nest->tile_axis].value > STRIP_WIDTH &&
           nest->extents[nest->vector_axis].value > STRIP_WIDTH;
}

/* Transposes in strips that use up each cache line at once. A line that was left for the next strip
 * would be evicted meanwhile if the stride is near a power of two. */
static void write_strips(const Scope *scope, AxisSet axes) {
    int outer = first_axis(scope->nest, axes),
        inner = first_axis(scope->nest, axes & ~axis_bit(outer));
    Bounds whole = bounds_of(scope, outer);
    text_line(scope->text, "for (long strip = %s; strip < %s; strip += %d) {", whole.low,
              whole.high, STRIP_WIDTH);
    Scope along = open_loop(scope, inner, bounds_of(scope, inner));
    provide_term(&along, scope->nest->region->stores->value, NULL);
    Scope across =
        open_loop(&along, outer,
                  (Bounds){"strip", FORMAT(scope, "min(strip + %d, %s)", STRIP_WIDTH, whole.high)});
    provide_term(&across, scope->nest->region->stores->value, NULL);
    write_tile(&across);
    for (int loop = 0; loop < 3; loop++)
        text_line(scope->text, "}");
}

/* Writes the COUNT STORES, all of which use the axes that are OPEN. Reorders STORES. */
static void write_stores(Scope *scope, int *stores, int count, AxisSet open) {
    const Nest *nest = scope->nest;
    AxisSet left = 0;
    for (int i = 0; i < count; i++) {
        const Address *address = &nest->stores[stores[i]];
        provide_term(scope, nest->region->stores[stores[i]].value, address);
        left |= address->axes & ~open;
        if (address->axes == open && nest->tile_axis != NO_AXIS)
            write_tile(scope);
        else if (address->axes == open)
            write_store(scope, stores[i]);
    }
    if (needs_strips(nest, left)) {
        write_strips(scope, left);
        return;
    }
    for (int axis = first_axis(nest, left); axis != NO_AXIS; axis = first_axis(nest, left)) {
        int rest = count;
        for (int i = count - 1; i >= 0; i--)
            if (nest->stores[stores[i]].axes & axis_bit(axis)) {
                int store = stores[i];
                stores[i] = stores[--rest];
                stores[rest] = store;
            }
        if (rest < count) {
            Scope inner = open_loop(scope, axis, bounds_of(scope, axis));
            write_stores(&inner, stores + rest, count - rest, open | axis_bit(axis));
            text_line(scope->text, "}");
        }
        count = rest;
        left &= ~axis_bit(axis);
    }
}

void write_body(Scope *scope) {
    for (int axis = 0; axis < REGION_MAX_AXES; axis++)
        if (!scope->nest->any_size && scope->nest->extents[axis].variable &&
            nest_step(scope->nest, axis) > 1)
            text_printf(scope->assumptions, "%s >= %d && ",
                        spell_size(scope, scope->nest->extents[axis]),
                        nest_step(scope->nest, axis));
    int count = 0;
    int *stores = arena_alloc(&scope->nest->arena, scope->nest->region->store_count * sizeof(int));
    for (int i = 0; i < scope->nest->region->store_count; i++)
        if (nest_volume(scope->nest, scope->nest->stores[i].axes) > 0)
            stores[count++] = i;
    write_stores(scope, stores, count, scope->bound);
}
