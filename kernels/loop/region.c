/* A region's function: its parts, isl's outer loops, and a body that holds the inner ones. */
#include "kernels/loop/region.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "kernels/cpu/prelude.h"
#include "kernels/loop/writer.h"
#include "kernels/poly/loops.h"

static const char scalar_prelude[] = {
#include "kernels/loop/prelude/loop_scalars.h.inc"
};
static const char vector_prelude[] = {
#include "kernels/loop/prelude/loop_vectors.h.inc"
};

/* The bounds are parameters, so isl is asked once for each depth. */
static struct {
    pthread_mutex_t lock;
    Text loops[REGION_MAX_AXES + 1];
} outer = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void own_positions(Arena *arena, Access *access) {
    if (access->position_count == 0)
        return;
    access->positions =
        arena_copy(arena, access->positions, access->position_count * sizeof(Position));
    for (Position *at = access->positions; at < access->positions + access->position_count; at++)
        if (at->table)
            at->table = arena_copy(arena, at->table, at->table_count * sizeof *at->table);
}

Region region_copy(const Region *region) {
    Region copy = {.axis_count = region->axis_count, .argument_count = region->argument_count};
    memcpy(copy.extents, region->extents, sizeof copy.extents);
    for (int i = 0; i < region->expression_count; i++) {
        Expression expression = region->expressions[i];
        own_positions(&copy.arena, &expression.access);
        if (expression.table)
            expression.table = arena_copy(&copy.arena, expression.table, UINT8_MAX + 1);
        region_add(&copy, expression);
    }
    for (int i = 0; i < region->store_count; i++) {
        RegionStore store = region->stores[i];
        own_positions(&copy.arena, &store.access);
        *ARRAY_PUSH(copy.stores, copy.store_count) = store;
    }
    return copy;
}

void region_free(Region *region) {
    free(region->expressions);
    free(region->stores);
    arena_free(&region->arena);
    *region = (Region){0};
}

static bool make_outer_loops(int depth, Text *text, Arena *arena, Error *error) {
    const char *names = "", *point = "", *box = "true", *context = "true";
    for (int i = 0; i < depth; i++) {
        names = arena_printf(arena, "%s%slow%d, high%d", names, i ? ", " : "", i, i);
        point = arena_printf(arena, "%s%si%d", point, i ? ", " : "", i);
        box = arena_printf(arena, "%s and low%d <= i%d < high%d", box, i, i, i);
        context = arena_printf(arena, "%s and low%d < high%d", context, i, i);
    }
    text->depth = 1;
    return poly_emit_loops(
        arena_printf(arena, "[%s] -> { BODY[%s] -> [%s] : %s }", names, point, point, box),
        arena_printf(arena, "[%s] -> { : %s }", names, context), "&frame", text, error);
}

static bool write_outer_loops(int depth, Text *text, Arena *arena, Error *error) {
    pthread_mutex_lock(&outer.lock);
    Text *loops = &outer.loops[depth];
    bool ok = loops->length || make_outer_loops(depth, loops, arena, error);
    text_printf(text, "%s", text_string(loops));
    pthread_mutex_unlock(&outer.lock);
    return ok;
}

/* The body keeps the loops that step by vectors, and at least one, to have somewhere to hoist to.
 */
static int outer_depth(const Nest *nest) {
    int depth = 0;
    while (depth < nest->outer_count - 1 && nest_step(nest, nest->order[depth]) == 1)
        depth++;
    return depth;
}

static bool write_entry(Nest *nest, Text *text, Error *error) {
    int depth = outer_depth(nest), divisor = nest->parts;
    text_line(text, "EXPORT void ENTRY(void *const *arguments, const long *sizes, void *scratch, "
                    "int part, int parts) {");
    text_line(text, "void *pointers[%d];", nest->region->argument_count + 1);
    for (int i = 0; i < nest->region->argument_count; i++)
        text_line(text, "pointers[%d] = arguments[%d];", i, i);
    text_line(text, "RegionFrame frame;");
    text_line(text, "frame.arguments = pointers, frame.scratch = scratch;");
    for (int i = 0; i < nest->outer_count; i++) {
        int axis = nest->order[i], splits = nest->splits[axis], step = nest_step(nest, axis);
        long steps = (nest->extents[axis] + step - 1) / step;
        divisor /= splits;
        for (int high = 0; high < 2; high++)
            text_line(text, "long %s%d = frame.%s[%d] = (part / %d %% %d + %d) * %ldL / %d * %d;",
                      high ? "high" : "low", i, high ? "high" : "low", axis, divisor, splits, high,
                      steps, splits, step);
    }
    bool ok = write_outer_loops(depth, text, &nest->arena, error);
    text_line(text, "}");
    return ok;
}

/* Writes the functions BODY and ENTRY. */
static bool write_functions(Nest *nest, Isa isa, Text *text, long *scratch_bytes, Error *error) {
    int variables = 0;
    Scope scope = {nest, text, .variables = &variables, .scratch_bytes = scratch_bytes};
    scope.known = arena_alloc(&nest->arena, nest->region->expression_count * sizeof(Known));
    const char *coordinates = "";
    for (int i = 0; i < outer_depth(nest); i++) {
        coordinates = FORMAT(&scope, "%s, long i%d", coordinates, nest->order[i]);
        scope.bound |= axis_bit(nest->order[i]);
    }
    text_line(text, "INLINE void BODY(const RegionFrame *frame%s) {", coordinates);
    write_tables(&scope, isa);
    write_body(&scope);
    text_line(text, "}");
    return write_entry(nest, text, error);
}

/* The symbol is a hash of the code, so that equal regions share it. */
static char *add_source(const Text *code, Isa isa, Build *build, Arena *arena) {
    char *symbol =
        arena_printf(arena, "region_%016" PRIx64, hash_bytes(code->data, code->length, 0));
    cpu_start_source(build, isa);
    Text *source = &build->source;
    if (!strstr(text_string(source), "} RegionFrame;"))
        text_printf(source,
                    "\n%s\n%s\ntypedef struct {\n    void **arguments;\n    char *scratch;\n"
                    "    long low[%d], high[%d];\n} RegionFrame;\n",
                    scalar_prelude, vector_prelude, REGION_MAX_AXES, REGION_MAX_AXES);
    if (!strstr(text_string(source), symbol))
        text_printf(source,
                    "\n#define ENTRY %s\n#define BODY %s_body\n%s#undef ENTRY\n#undef BODY\n",
                    symbol, symbol, text_string(code));
    return symbol;
}

bool region_emit(const Region *region, const CpuDescription *cpu, int threads,
                 const BufferRef *arguments, const char *name, Build *build, Error *error) {
    Nest nest;
    Text code = {0};
    long scratch_bytes = 0;
    bool ok = nest_open(&nest, region, error);
    if (ok) {
        nest.checked = build->checked;
        nest_schedule(&nest, cpu, threads);
        ok = write_functions(&nest, cpu->isa, &code, &scratch_bytes, error);
    }
    if (ok) {
        int sharing = nest.parts > 1 ? threads : 1;
        program_add_call(&build->program, name,
                         &(CpuCall){.symbol = add_source(&code, cpu->isa, build, &nest.arena),
                                    .arguments = (BufferRef *)arguments,
                                    .argument_count = region->argument_count,
                                    .scratch_bytes = (size_t)scratch_bytes,
                                    .parts = nest.parts,
                                    .estimated_us = nest_estimate_us(&nest, cpu) / sharing});
    }
    text_free(&code);
    arena_free(&nest.arena);
    return ok || fail_within(error, "region %s", name);
}
