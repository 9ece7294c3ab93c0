/* A region's function: its parts, isl's outer loops, and a body that holds the inner ones. */
#include "kernels/loop/region.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"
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

static const char entry_head[] =
    "void ENTRY(void *const *arguments, const long *sizes, void *scratch, int part, int parts) {";

static void write_fixed_shares(const Nest *nest, Text *text) {
    int divisor = nest->parts;
    for (int i = 0; i < nest->outer_count; i++) {
        int axis = nest->order[i], splits = nest->splits[axis], step = nest_step(nest, axis);
        long steps = (nest->extents[axis].value + step - 1) / step;
        divisor /= splits;
        for (int high = 0; high < 2; high++)
            text_line(text, "long %s%d = frame.%s[%d] = (part / %d %% %d + %d) * %ldL / %d * %d;",
                      high ? "high" : "low", i, high ? "high" : "low", axis, divisor, splits, high,
                      steps, splits, step);
    }
}

/* Each axis in turn takes as many of the parts as it can. Those that are left over return. */
static void write_varying_shares(const Nest *nest, Text *text) {
    text_line(text, "unsigned spare = %d, rest = %s;", nest->parts, nest->parts > 1 ? "part" : "0");
    for (int i = 0; i < nest->outer_count; i++) {
        int axis = nest->order[i], step = nest_step(nest, axis);
        text_line(text, "long steps%d = (%s + %d) / %d;", i,
                  number_spell(nest->samples, nest->extents[axis]), step - 1, step);
        text_line(text, "if (steps%d < 1) return;", i);
        text_line(text, "unsigned splits%d = spare > 1 ? min(steps%d, spare) : 1;", i, i);
        text_line(text, "spare /= splits%d;", i);
    }
    for (int i = nest->outer_count - 1; i >= 0; i--) {
        int axis = nest->order[i];
        for (int high = 0; high < 2; high++)
            text_line(
                text,
                "long %s%d = frame.%s[%d] = (rest %% splits%d + %d) * steps%d / splits%d * %d;",
                high ? "high" : "low", i, high ? "high" : "low", axis, i, high, i, i,
                nest_step(nest, axis));
        text_line(text, "rest /= splits%d;", i);
    }
    text_line(text, "if (rest) return;");
}

/* The arguments and sizes are copied, so that the compiler knows that no store changes them. */
static bool write_entry(Nest *nest, Text *text, Error *error) {
    int size_count = nest->samples->size_count;
    text_line(text, "LINKAGE %s", entry_head);
    text_line(text, "void *pointers[%d];", nest->region->argument_count + 1);
    for (int i = 0; i < nest->region->argument_count; i++)
        text_line(text, "pointers[%d] = arguments[%d];", i, i);
    text_line(text, "RegionFrame frame;");
    text_line(text, "frame.arguments = pointers, frame.scratch = scratch;");
    if (size_count) {
        text_line(text, "long size[%d];", size_count);
        for (int i = 0; i < size_count; i++)
            text_line(text, "size[%d] = sizes[%d];", i, i);
        text_line(text, "frame.sizes = size;");
        write_varying_shares(nest, text);
    } else {
        write_fixed_shares(nest, text);
    }
    bool ok = write_outer_loops(outer_depth(nest), text, &nest->arena, error);
    text_line(text, "}");
    return ok;
}

/* The functions BODY and ENTRY for one nest, and what they need. */
typedef struct {
    Nest nest;
    Text code, assumptions;
    long scratch_bytes;
} Version;

static void version_free(Version *version) {
    text_free(&version->code);
    text_free(&version->assumptions);
    arena_free(&version->nest.arena);
}

static bool write_functions(Version *version, Isa isa, Error *error) {
    Nest *nest = &version->nest;
    Text *text = &version->code;
    int variables = 0;
    Scope scope = {nest, text, .variables = &variables, .scratch_bytes = &version->scratch_bytes,
                   .assumptions = &version->assumptions};
    scope.known = arena_alloc(&nest->arena, nest->region->expression_count * sizeof(Known));
    const char *coordinates = "";
    for (int i = 0; i < outer_depth(nest); i++) {
        coordinates = FORMAT(&scope, "%s, long i%d", coordinates, nest->order[i]);
        scope.bound |= axis_bit(nest->order[i]);
    }
    text_line(text, "INLINE void BODY(const RegionFrame *frame%s) {", coordinates);
    if (nest->samples->size_count)
        text_line(text, "const long *size = frame->sizes;");
    write_tables(&scope, isa);
    write_body(&scope);
    text_line(text, "}");
    return write_entry(nest, text, error);
}

/* Writes the version that suits the typical sample, or with USUAL one that has as many parts as
 * that and is right at any size. */
static bool write_version(Version *version, const Version *usual, Samples *samples,
                          const CpuDescription *cpu, int threads, bool checked, Error *error) {
    Nest *nest = &version->nest;
    if (!nest_open_samples(nest, samples, error))
        return false;
    if (samples->size_count > STEP_MAX_SIZES)
        return fail_work(error, "more than %d of its numbers change with the shape",
                         STEP_MAX_SIZES);
    nest->checked = checked;
    nest->any_size = usual != NULL;
    nest_schedule(nest, cpu, threads);
    if (usual)
        nest->parts = usual->nest.parts;
    for (int i = 0; samples->size_count && i < nest->outer_count; i++)
        nest->splits[nest->order[i]] = nest->parts;
    return write_functions(version, cpu->isa, error);
}

/* The symbol is a hash of the code, so that equal regions share it. */
static char *add_source(const Text *code, bool exported, Isa isa, Build *build, Arena *arena) {
    char *symbol = arena_printf(arena, "%s_%016" PRIx64, exported ? "region" : "version",
                                hash_bytes(code->data, code->length, 0));
    cpu_start_source(build, isa);
    Text *source = &build->source;
    if (!strstr(text_string(source), "} RegionFrame;"))
        text_printf(source,
                    "\n%s\n%s\ntypedef struct {\n    void **arguments;\n    char *scratch;\n"
                    "    const long *sizes;\n    long low[%d], high[%d];\n} RegionFrame;\n",
                    scalar_prelude, vector_prelude, REGION_MAX_AXES, REGION_MAX_AXES);
    if (!strstr(text_string(source), symbol))
        text_printf(source,
                    "\n#define ENTRY %s\n#define BODY %s_body\n#define LINKAGE %s\n"
                    "%s#undef ENTRY\n#undef BODY\n#undef LINKAGE\n",
                    symbol, symbol, exported ? "EXPORT" : "static __attribute__((noinline))",
                    text_string(code));
    return symbol;
}

/* Adds a function that calls USUAL where its assumptions hold, and otherwise FALLBACK. */
static char *add_choice(const Version *usual, const Version *fallback, Isa isa, Build *build,
                        Arena *arena) {
    const char *first = add_source(&usual->code, false, isa, build, arena);
    const char *second = add_source(&fallback->code, false, isa, build, arena);
    Text code = {0};
    text_line(&code, "LINKAGE %s", entry_head);
    text_line(&code, "const long *size = sizes;");
    text_line(&code, "(%s1 ? %s : %s)(arguments, sizes, scratch, part, parts);",
              text_string(&usual->assumptions), first, second);
    text_line(&code, "}");
    char *symbol = add_source(&code, true, isa, build, arena);
    text_free(&code);
    return symbol;
}

static void fill_sizes(const Samples *samples, int sample, int64_t *sizes) {
    for (int i = 0; i < STEP_MAX_SIZES; i++)
        sizes[i] = i < samples->size_count ? samples->sizes[i]->values[sample] : 0;
}

static bool emit_samples(Samples *samples, const CpuDescription *cpu, int threads,
                         const BufferRef *arguments, const char *name, Build *build, Error *error) {
    Version usual = {0}, fallback = {0};
    bool ok = write_version(&usual, NULL, samples, cpu, threads, build->checked, error);
    bool assumes = usual.assumptions.length > 0;
    if (ok && assumes)
        ok = write_version(&fallback, &usual, samples, cpu, threads, build->checked, error);
    if (ok) {
        int sharing = usual.nest.parts > 1 ? threads : 1;
        CpuCall call = {
            .symbol = assumes ? add_choice(&usual, &fallback, cpu->isa, build, &samples->arena)
                              : add_source(&usual.code, true, cpu->isa, build, &samples->arena),
            .arguments = (BufferRef *)arguments,
            .argument_count = samples->regions->argument_count,
            .scratch_bytes = (size_t)max_int(usual.scratch_bytes, fallback.scratch_bytes),
            .parts = usual.nest.parts,
            .estimated_us = nest_estimate_us(&usual.nest, cpu) / sharing};
        fill_sizes(samples, samples->typical, call.sizes);
        program_add_call(&build->program, name, &call);
    }
    version_free(&usual);
    version_free(&fallback);
    return ok;
}

bool region_emit(const Region *region, const CpuDescription *cpu, int threads,
                 const BufferRef *arguments, const char *name, Build *build, Error *error) {
    int64_t sizes[STEP_MAX_SIZES];
    return region_emit_generic(region, 1, 0, cpu, threads, arguments, name, build, &sizes, error);
}

bool region_emit_generic(const Region *samples, int count, int typical, const CpuDescription *cpu,
                         int threads, const BufferRef *arguments, const char *name, Build *build,
                         int64_t (*sizes)[STEP_MAX_SIZES], Error *error) {
    Samples all = {samples, count, typical};
    bool ok = samples_check(&all, error) &&
              emit_samples(&all, cpu, threads, arguments, name, build, error);
    for (int i = 0; ok && i < count; i++)
        fill_sizes(&all, i, sizes[i]);
    arena_free(&all.arena);
    return ok || fail_within(error, "region %s", name);
}
