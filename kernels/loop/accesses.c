/* Loads, stores and their tables as C. */
#include <inttypes.h>
#include <string.h>

#include "kernels/cpu/prelude.h"
#include "kernels/loop/writer.h"

enum { MAX_INTERLEAVED = 4 };

static const char *spell_sum(const Scope *scope, Number start, const Number *steps, int without) {
    const char *sum = spell_size(scope, start);
    for (int axis = 0; axis < REGION_MAX_AXES; axis++) {
        bool by_lane = scope->by_lane && axis == scope->nest->vector_axis;
        if (!number_is(steps[axis], 0) && axis != without)
            sum = FORMAT(scope, by_lane ? "%s + (i%d + lane) * %s" : "%s + i%d * %s", sum, axis,
                         spell_size(scope, steps[axis]));
    }
    return sum;
}

const char *spell_position(const Scope *scope, const Coordinate *position, int without) {
    return spell_sum(scope, position->start, position->steps, without);
}

static bool can_leave(const Coordinate *position) {
    if (position->index != NO_EXPRESSION)
        return number_is(position->size, 0);
    if (!position->table || (position->size.variable && !position->clamps))
        return true;
    for (int64_t i = 0; i < position->table_count; i++)
        if (position->table[i] < 0 ||
            (position->table[i] >= position->size.value && !position->clamps))
            return true;
    return number_is(position->size, 0);
}

const char *spell_tensor(const Scope *scope, const Access *access) {
    return FORMAT(scope, "frame->arguments[%d]", access->argument);
}

/* INDEX, which a checked nest asserts to be from LOW to below END. */
static const char *spell_index(const Scope *scope, const Address *address, const char *index,
                               const char *low, Number end) {
    if (!scope->nest->checked)
        return index;
    return FORMAT(scope, "checked_index(%s, %s, %s - 1, %s)", index, low, spell_size(scope, end),
                  spell_tensor(scope, address->access));
}

static const char *spell_lookup(const Scope *scope, const Address *address,
                                const Coordinate *position) {
    const char *index = spell_value(scope, position->index, false);
    const char *size = spell_size(scope, position->size);
    if (!position->clamps)
        index = spell_index(scope, address, index, FORMAT(scope, "-%s", size), position->size);
    return FORMAT(scope, "clamp_index(%s, %s)", index, size);
}

/* An element as an lvalue, and the condition under which it exists, which may be NULL. */
typedef struct {
    const char *element, *guard;
} Place;

/* OWNER numbers the expressions and then the stores. */
static Place locate(const Scope *scope, const Address *address, int owner, uint32_t trimmed) {
    const char *sum = spell_sum(scope, address->offset, address->strides, NO_AXIS), *guard = NULL;
    for (int i = 0; i < address->irregular_count; i++) {
        const Coordinate *position = &address->irregular[i];
        const char *at = spell_position(scope, position, NO_AXIS);
        if (position->index != NO_EXPRESSION)
            at = spell_lookup(scope, address, position);
        else if (position->table)
            at = FORMAT(scope, "places%d_%d[%s]", owner, i,
                        spell_index(scope, address, at, "0", (Number){position->table_count}));
        if (position->index == NO_EXPRESSION && position->table && position->clamps)
            at = FORMAT(scope, "min(%s, %s - 1)", at, spell_size(scope, position->size));
        sum = FORMAT(scope, "%s + (%s) * %s", sum, at, spell_size(scope, position->stride));
        if (!(trimmed >> i & 1) && can_leave(position))
            guard = FORMAT(scope, "%s%s(unsigned long)(%s) < %s", guard ? guard : "",
                           guard ? " && " : "", at, spell_size(scope, position->size));
    }
    return (Place){FORMAT(scope, "((%s *)frame->arguments[%d])[%s]",
                          scalar_facts[address->access->type].memory, address->access->argument,
                          sum),
                   guard};
}

static void write_places(const Scope *scope, const Address *address, int owner) {
    for (int i = 0; i < address->irregular_count; i++) {
        const Coordinate *position = &address->irregular[i];
        if (!position->table)
            continue;
        text_printf(scope->text, "    static const long places%d_%d[] = {", owner, i);
        for (int64_t k = 0; k < position->table_count; k++)
            text_printf(scope->text, "%" PRId64 ",", position->table[k]);
        text_printf(scope->text, "};\n");
    }
}

void write_tables(const Scope *scope, Isa isa) {
    const Nest *nest = scope->nest;
    const Region *region = nest->region;
    for (int i = 0; i < region->store_count; i++)
        write_places(scope, &nest->stores[i], region->expression_count + i);
    for (int i = 0; i < region->expression_count; i++) {
        write_places(scope, &nest->terms[i].address, i);
        if (!nest->terms[i].live || region->expressions[i].kind != EXPRESSION_TABLE)
            continue;
        signed char table[256];
        memcpy(table, region->expressions[i].table, sizeof table);
        if (nest->bytes && is_vector(scope, i))
            cpu_pack_table(isa, region->expressions[i].table, table);
        text_printf(scope->text, "    static const signed char table%d[] = {", i);
        for (int k = 0; k < COUNT_OF(table); k++)
            text_printf(scope->text, "%d,", table[k]);
        text_printf(scope->text, "};\n");
    }
}

/* Reads whole vectors, even past the last element: buffers have slack. */
static const char *spell_read(const Scope *scope, ScalarType type, const char *element,
                              bool vector) {
    static const char *const reads[SCALAR_COUNT][2] = {
        [SCALAR_FLOAT] = {"*(vf *)(&", ")"},
        [SCALAR_HALF] = {"load_halves(&", ")"},
        [SCALAR_BOOL] = {"-(load_bytes(&", ") != 0)"},
        [SCALAR_INT8] = {"load_bytes(&", ")"},
        [SCALAR_UINT8] = {"(load_bytes(&", ") & 0xFF)"},
        [SCALAR_INT16] = {"__builtin_convertvector(*(half_vs *)&", ", vi)"},
        [SCALAR_UINT16] = {"(__builtin_convertvector(*(half_vs *)&", ", vi) & 0xFFFF)"},
        [SCALAR_INT32] = {"*(vi *)(&", ")"},
    };
    if (!vector)
        return FORMAT(scope, "(%s)(%s)",
                      type == SCALAR_HALF ? "widen_half" : scalar_facts[type].value, element);
    if (scope->nest->bytes)
        return FORMAT(scope, "*(vb *)&%s", element);
    return FORMAT(scope, "%s%s%s", reads[type][0], element, reads[type][1]);
}

static const char *spell_load(const Scope *scope, int index, bool vector) {
    const Address *address = &scope->nest->terms[index].address;
    ScalarType type = address->access->type;
    Place place = locate(scope, address, index, scope->known[index].trimmed);
    const char *value = spell_read(scope, type, place.element, vector);
    if (place.guard) {
        const char *outside = spell_number(scope, type, address->access->outside);
        const char *held = spell_type(scope, type, vector);
        value = FORMAT(scope, "(%s ? (%s)(%s) : (%s)(%s))", place.guard, held, value, held,
                       vector ? spell_splat(scope, type, outside) : outside);
    }
    return spell_cast(scope, type, type_of(scope, index), value, vector);
}

/* Whether only bounds keep ADDRESS from being contiguous along AXIS. */
static bool is_contiguous_inside(Samples *samples, const Address *address, int axis) {
    Number stride = address->strides[axis];
    for (int i = 0; i < address->irregular_count; i++) {
        const Coordinate *position = &address->irregular[i];
        if (position->index != NO_EXPRESSION ||
            (position->table && !number_is(position->steps[axis], 0)))
            return false;
        stride = number_sum(samples, stride,
                            number_product(samples, position->steps[axis], position->stride));
    }
    return number_is(stride, 1);
}

void write_load(const Scope *scope, int index, const char *name) {
    const Address *address = &scope->nest->terms[index].address;
    int axis = scope->nest->vector_axis;
    bool vector = is_vector(scope, index);
    const char *type = spell_type(scope, type_of(scope, index), vector);
    if (!vector || address_is_contiguous(address, axis)) {
        text_line(scope->text, "%s %s = %s;", type, name, spell_load(scope, index, vector));
        return;
    }
    text_line(scope->text, "%s %s = {0};", type, name);
    if (is_contiguous_inside(scope->nest->samples, address, axis)) {
        Scope last = *scope;
        last.by_lane = true;
        text_line(scope->text, "if (({ int lane = %s - 1; %s; }) && %s)", spell_lanes(scope),
                  locate(&last, address, index, 0).guard, locate(scope, address, index, 0).guard);
        text_line(scope->text, "    %s = %s;", name, spell_load(scope, index, true));
        text_line(scope->text, "else");
    }
    Scope lane = write_lane_loop(scope);
    text_line(scope->text, "    %s[lane] = %s;", name, spell_load(&lane, index, false));
}

/* For a count of lanes that is in the variable "live". */
enum { LIVE_LANES = -1 };

/* Writes the first COUNT lanes of VALUE, and nothing beyond them. */
static void write_lanes(const Scope *scope, ScalarType type, const char *pointer, const char *value,
                        int count) {
    const char *held = spell_type(scope, type, true);
    int bytes = scope->nest->bytes ? 4 : scalar_facts[type].bytes;
    if (bytes == 1)
        value = FORMAT(scope, "low_bytes(%s)", value);
    else if (bytes == 2)
        value = FORMAT(
            scope, type == SCALAR_HALF ? "to_halves(%s)" : "__builtin_convertvector(%s, half_vs)",
            value);
    held = bytes == 1 ? "vb" : bytes == 2 ? "half_vs" : held;
    if (count == LIVE_LANES)
        text_line(
            scope->text,
            "{ %s held = %s; ROLLED for (int k = 0; k < live; k++) (%s)[k] = ((%s *)&held)[k]; }",
            held, value, pointer, scalar_facts[type].memory);
    else if (bytes > 1 && count == nest_step(scope->nest, scope->nest->vector_axis))
        text_line(scope->text, "*(%s *)(%s) = %s;", held, pointer, value);
    else
        text_line(scope->text, "__builtin_memcpy(%s, (%s[]){%s}, %d);", pointer, held, value,
                  count * scalar_facts[type].bytes);
}

static const char *spell_stored(const Scope *scope, const RegionStore *store, bool vector) {
    return spell_cast(scope, type_of(scope, store->value), store->access.type,
                      spell_value(scope, store->value, vector), vector);
}

void write_store(const Scope *scope, int store) {
    const Nest *nest = scope->nest;
    const Address *address = &nest->stores[store];
    const RegionStore *source = &nest->region->stores[store];
    bool along = address->axes & axis_bit(nest->vector_axis);
    bool vector = along && address_is_contiguous(address, nest->vector_axis);
    write_conversion_check(scope, source->value, source->access.type, false,
                           spell_tensor(scope, &source->access));
    Scope inner = along && !vector ? write_lane_loop(scope) : *scope;
    Place place = locate(&inner, address, nest->region->expression_count + store, 0);
    const char *value = spell_stored(&inner, source, vector);
    if (place.guard)
        text_line(scope->text, "if (%s)", place.guard);
    if (vector)
        write_lanes(scope, source->access.type, FORMAT(scope, "&%s", place.element), value,
                    scope->partial ? LIVE_LANES : scope->lanes);
    else if (source->access.type == SCALAR_HALF)
        text_line(scope->text, "%s = to_halves(splat(%s))[0];", place.element, value);
    else
        text_line(scope->text, "%s = %s;", place.element, value);
}

void write_tile_store(const Scope *scope, int rows) {
    const Nest *nest = scope->nest;
    ScalarType type = nest->stores->access->type;
    const char *held = spell_type(scope, type, true);
    Number stride = nest->stores->strides[nest->vector_axis];
    text_line(scope->text, "%s *to = &%s;", scalar_facts[type].memory,
              locate(scope, nest->stores, 0, 0).element);
    if (rows <= MAX_INTERLEAVED && number_is(stride, rows) && scope->lanes == nest->lanes &&
        !scope->partial) {
        for (int k = 0; k < rows; k++)
            write_lanes(scope, type, FORMAT(scope, "to + %d", k * nest->lanes),
                        FORMAT(scope, "(%s)INTERLEAVED(tile, %d, %d)", held, rows, k), nest->lanes);
        return;
    }
    text_line(scope->text, "transpose_lanes(tile);");
    write_lane_loop(scope);
    write_lanes(scope, type, FORMAT(scope, "to + lane * %s", spell_size(scope, stride)),
                FORMAT(scope, "(%s)tile[lane]", held), rows);
}
