/* Turns generated C into a freestanding shared object. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/memory.h"
#include "kernels/command.h"
#include "kernels/generator.h"
#include "kernels/guard.h"
#include "kernels/module_cache.h"
#include "kernels/toolchain.h"

enum { MAX_MODULE_BYTES = 256 << 20, BASE_TIMEOUT_S = 60, SOURCE_BYTES_PER_SECOND = 5000 };
enum { CACHE_SLOTS = 32, MAX_SLOT_BYTES = 1 << 20 };

/* Contraction is off because int8 results are exact; kernels ask for each fused multiply-add. */
static const char common_flags[] =
    "-O2 -pipe -std=gnu11 -shared -nostdlib -fPIC -ffreestanding -fno-stack-protector "
    "-fno-asynchronous-unwind-tables -fno-strict-aliasing -ffp-contract=off -fno-math-errno "
    "-fwrapv -s -Wl,-z,defs,-Bsymbolic";

static const char untimed_flags[] = "-O1";

/* These passes take a quarter of a compilation. They find little in code that is already hoisted
 * and unrolled, for a core that reorders instructions itself, which not every ARM core does. */
static const char *const skipped_passes[ARCH_COUNT] = {
    [ARCH_X86_64] = "-fno-gcse -fno-tree-vrp -fno-schedule-insns2 -fno-expensive-optimizations",
    [ARCH_AARCH64] = "",
    [ARCH_OTHER] = "",
};

static const char *const isa_flags[ISA_COUNT] = {
    [ISA_PORTABLE] = "",
    [ISA_AVX2] = "-mavx2 -mfma -mf16c",
    [ISA_AVX512] = "-mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl",
    [ISA_AVX512_VNNI] = "-mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni",
    [ISA_NEON] = "-march=armv8-a",
    [ISA_NEON_DOT] = "-march=armv8.2-a+dotprod+fp16",
};

/* A compiler may call these two even from freestanding code. */
static const char support_source[] =
    "\n__attribute__((visibility(\"hidden\")))\n"
    "void *memcpy(void *to, const void *from, __SIZE_TYPE__ size) {\n"
    "    while (size--)\n"
    "        ((volatile char *)to)[size] = ((const char *)from)[size];\n"
    "    return to;\n"
    "}\n"
    "__attribute__((visibility(\"hidden\")))\n"
    "void *memset(void *to, int byte, __SIZE_TYPE__ size) {\n"
    "    while (size--)\n"
    "        ((volatile char *)to)[size] = (char)byte;\n"
    "    return to;\n"
    "}\n";

static const char checked_hooks[] = {
#include "kernels/cpu/prelude/checked_hooks.h.inc"
};

/* A call before each load and store, and no shadow memory. Each compiler has its own words. */
static const char gcc_checks[] =
    "-fsanitize=kernel-address --param=asan-stack=0 "
    "--param=asan-globals=0 --param=asan-instrumentation-with-call-threshold=0";
static const char clang_checks[] =
    "-fsanitize=kernel-address -mllvm -asan-stack=0 "
    "-mllvm -asan-globals=0 -mllvm -asan-instrumentation-with-call-threshold=0";

static bool write_source(const char *path, const Build *build, Error *error) {
    FILE *file = fopen(path, "we");
    if (!file)
        return fail_work(error, "cannot write %s: %s", path, strerror(errno));
    bool written = fputs(text_string(&build->source), file) >= 0 &&
                   fputs(build->checked ? checked_hooks : "", file) >= 0 &&
                   fputs(support_source, file) >= 0;
    if (fclose(file) != 0 || !written)
        return fail_work(error, "cannot write %s: %s", path, strerror(errno));
    return true;
}

/* The caller frees the array; its words belong to ARENA or to the caller. */
static char **compiler_arguments(const CpuDescription *cpu, const char *checks, char *source,
                                 char *module, Arena *arena) {
    char *words =
        arena_printf(arena, "%s %s %s %s %s -o", toolchain_compiler(cpu->arch), common_flags,
                     skipped_passes[cpu->arch], isa_flags[cpu->isa], checks);
    char **arguments = NULL, *rest = NULL;
    int count = 0;
    for (char *word = strtok_r(words, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        *ARRAY_PUSH(arguments, count) = word;
    *ARRAY_PUSH(arguments, count) = module;
    *ARRAY_PUSH(arguments, count) = source;
    *ARRAY_PUSH(arguments, count) = NULL;
    return arguments;
}

/* GCC otherwise collects no garbage until it holds 128 MB. Clang ignores these. */
static char **make_frugal(char **arguments) {
    int count = 0;
    while (arguments[count])
        count++;
    arguments[count++] = "--param=ggc-min-heapsize=8192";
    *ARRAY_PUSH(arguments, count) = "--param=ggc-min-expand=40";
    *ARRAY_PUSH(arguments, count) = NULL;
    return arguments;
}

static Blob *read_module(Arch arch, const char *path, Error *error) {
    size_t size = 0;
    char *code = file_read(path, MAX_MODULE_BYTES, &size, error);
    Blob *module = NULL;
    if (code && toolchain_is_code_for(arch, code, size))
        module = blob_copy(code, size, error);
    else
        error_set(error, ERROR_FAILURE, "%s made no shared object for %s", toolchain_compiler(arch),
                  arch_name(arch));
    free(code);
    return module;
}

/* Only Clang takes Clang's flags. */
static const char *choose_checks(const char *folder, const CpuDescription *cpu, Arena *arena) {
    char *flags = arena_printf(arena, "%s -E -x c", clang_checks);
    char **arguments =
        compiler_arguments(cpu, flags, "/dev/null", arena_printf(arena, "%s/probe", folder), arena);
    bool is_clang = command_run(&(Command){arguments, folder, BASE_TIMEOUT_S}, &(Error){0});
    free(arguments);
    return is_clang ? clang_checks : gcc_checks;
}

static Blob *compile_in(const char *folder, const Build *build, const CpuDescription *cpu,
                        Error *error) {
    const Text *text = &build->source;
    Arena arena = {0};
    char *source = arena_printf(&arena, "%s/kernel.c", folder);
    char *path = arena_printf(&arena, "%s/kernel.so", folder);
    const char *checks = build->checked ? choose_checks(folder, cpu, &arena) : "";
    char *flags = arena_printf(&arena, "%s %s", checks, build->untimed ? untimed_flags : "");
    char **arguments = compiler_arguments(cpu, flags, source, path, &arena);
    if (build->frugal)
        arguments = make_frugal(arguments);
    Command command = {arguments, folder,
                       BASE_TIMEOUT_S + (double)text->length / SOURCE_BYTES_PER_SECOND};
    bool compiled = write_source(source, build, error) && command_run(&command, error);
    Blob *module = compiled ? read_module(cpu->arch, path, error) : NULL;
    free(arguments);
    arena_free(&arena);
    return module;
}

static Blob *compile(const Build *build, const CpuDescription *cpu, Error *error) {
    Guard guard;
    char *folder = guard_folder(&guard, error);
    if (!folder)
        return NULL;
    Blob *module = compile_in(folder, build, cpu, error);
    if (!module)
        toolchain_explain(cpu->arch, folder, error);
    file_remove_tree(folder);
    guard_dismiss(&guard);
    free(folder);
    return module;
}

/* The latest modules, by all that went into them. A slot with a key and no module is being
 * compiled, and belongs to the thread that compiles it. */
typedef struct {
    char *key;
    Blob *module;
    uint64_t last_use;
} Slot;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t settled;
    Slot slots[CACHE_SLOTS];
    uint64_t uses;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER, .settled = PTHREAD_COND_INITIALIZER};

/* The slot of KEY, or else the idle one that was used longest ago, or else NULL. */
static Slot *find_slot(const char *key, bool *found) {
    Slot *oldest = NULL;
    for (Slot *slot = cache.slots; slot < cache.slots + CACHE_SLOTS; slot++) {
        *found = slot->key && strcmp(slot->key, key) == 0;
        if (*found)
            return slot;
        if ((slot->module || !slot->key) && (!oldest || slot->last_use < oldest->last_use))
            oldest = slot;
    }
    return oldest;
}

static void empty_slot(Slot *slot) {
    free(slot->key);
    blob_release(slot->module);
    *slot = (Slot){0};
}

/* Returns the module of KEY, waiting for a thread that is compiling it. If there is none, the
 * caller compiles it and settles CLAIMED, which is NULL when every slot is busy. */
static Blob *take_or_claim(const char *key, Slot **claimed) {
    pthread_mutex_lock(&cache.lock);
    bool found = false;
    Slot *slot = find_slot(key, &found);
    for (; found && !slot->module; slot = find_slot(key, &found))
        pthread_cond_wait(&cache.settled, &cache.lock);
    Blob *module = found ? blob_retain(slot->module) : NULL;
    if (slot && !found) {
        empty_slot(slot);
        slot->key = xstrdup(key);
        *claimed = slot;
    }
    if (slot)
        slot->last_use = ++cache.uses;
    pthread_mutex_unlock(&cache.lock);
    return module;
}

/* Neither a failure nor an outsize module is kept. */
static void settle(Slot *slot, Blob *module) {
    pthread_mutex_lock(&cache.lock);
    if (module && module->size + strlen(slot->key) <= MAX_SLOT_BYTES)
        slot->module = blob_retain(module);
    else
        empty_slot(slot);
    pthread_cond_broadcast(&cache.settled);
    pthread_mutex_unlock(&cache.lock);
}

/* All that decides what BUILD compiles to, for the caller to free. */
static char *module_key(const Build *build, const CpuDescription *cpu) {
    Text key = {0};
    char *compiler = xstrdup(toolchain_compiler(cpu->arch)), *rest = NULL;
    text_printf(&key, "%s %s %s %s %s\n", arch_name(cpu->arch), compiler, common_flags,
                skipped_passes[cpu->arch], isa_flags[cpu->isa]);
    for (char *word = strtok_r(compiler, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        command_identify(word, &key);
    free(compiler);
    if (build->untimed)
        text_printf(&key, "%s\n", untimed_flags);
    if (build->checked)
        text_printf(&key, "%s %s\n%s", gcc_checks, clang_checks, checked_hooks);
    text_printf(&key, "%s%s", text_string(&build->source), support_source);
    return text_take(&key);
}

static Blob *load_or_compile(const char *key, const Build *build, const CpuDescription *cpu,
                             Error *error) {
    Blob *module = module_cache_load(key);
    if (module)
        return module;
    module = compile(build, cpu, error);
    if (module)
        module_cache_save(key, module);
    return module;
}

static Blob *recall_or_compile(const Build *build, const CpuDescription *cpu, Error *error) {
    char *key = module_key(build, cpu);
    Slot *claimed = NULL;
    Blob *module = take_or_claim(key, &claimed);
    if (!module)
        module = load_or_compile(key, build, cpu, error);
    if (claimed)
        settle(claimed, module);
    free(key);
    return module;
}

bool build_compile(Build *build, const CpuDescription *cpu, Error *error) {
    if (build->source.length == 0)
        return true;
    Blob *module = (build->uncached ? compile : recall_or_compile)(build, cpu, error);
    if (!module)
        return fail_within(error, "cannot compile a kernel (%s names the compiler)",
                           toolchain_variable(cpu->arch));
    program_add_module(&build->program, module);
    blob_release(module);
    return true;
}

void build_free(Build *build) {
    program_free(&build->program);
    text_free(&build->source);
    *build = (Build){0};
}
