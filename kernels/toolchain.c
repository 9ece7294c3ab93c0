#include "kernels/toolchain.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/memory.h"
#include "kernels/command.h"

enum { PROBE_TIMEOUT_S = 20, MAX_PROBE_BYTES = 1 << 20 };

#if defined(__x86_64__)
static const Arch host_arch = ARCH_X86_64;
#elif defined(__aarch64__)
static const Arch host_arch = ARCH_AARCH64;
#else
static const Arch host_arch = ARCH_OTHER;
#endif

static const struct {
    const char *variable, *gcc, *package, *clang;
    int machine;
} toolchains[ARCH_COUNT] = {
    [ARCH_X86_64] = {"NPUTUNE_CC_X86_64", "x86_64-linux-gnu-gcc", "gcc-x86-64-linux-gnu",
                     "clang --target=x86_64-linux-gnu -fuse-ld=lld", EM_X86_64},
    [ARCH_AARCH64] = {"NPUTUNE_CC_AARCH64", "aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu",
                      "clang --target=aarch64-linux-gnu -fuse-ld=lld", EM_AARCH64},
    [ARCH_OTHER] = {"CC", "cc", "gcc", "clang", EM_NONE},
};

static const char *setting(const char *variable) {
    const char *value = getenv(variable);
    return value && value[strspn(value, " \t")] ? value : NULL;
}

static bool is_installed(const char *program) {
    Text found = {0};
    command_identify(program, &found);
    bool installed = found.length > 0;
    text_free(&found);
    return installed;
}

/* The variable that names ARCH's compiler, or NULL if none is set. */
static const char *variable_in_force(Arch arch) {
    if (setting(toolchains[arch].variable))
        return toolchains[arch].variable;
    return setting("CC") ? "CC" : NULL;
}

const char *toolchain_compiler(Arch arch) {
    const char *variable = variable_in_force(arch);
    if (variable)
        return setting(variable);
    if (arch == host_arch)
        return "cc";
    bool use_clang =
        !is_installed(toolchains[arch].gcc) && is_installed("clang") && is_installed("ld.lld");
    return use_clang ? toolchains[arch].clang : toolchains[arch].gcc;
}

const char *toolchain_variable(Arch arch) {
    const char *variable = variable_in_force(arch);
    if (variable)
        return variable;
    return arch == host_arch ? "CC" : toolchains[arch].variable;
}

/* EM_NONE unless CODE is an ELF file. */
static int machine_of(const char *code, size_t size) {
    Elf64_Ehdr header;
    if (size < sizeof header || memcmp(code, ELFMAG, SELFMAG) != 0)
        return EM_NONE;
    memcpy(&header, code, sizeof header);
    return header.e_machine;
}

bool toolchain_is_code_for(Arch arch, const char *code, size_t size) {
    int machine = machine_of(code, size);
    return machine != EM_NONE && (arch == ARCH_OTHER || machine == toolchains[arch].machine);
}

/* What COMPILER makes of an empty file with no flags of ours; EM_NONE if it makes nothing. */
static int probe_machine(const char *compiler, const char *folder) {
    Arena arena = {0};
    char *words = arena_printf(&arena, "%s -c -x c /dev/null -o", compiler), *rest = NULL;
    char *path = arena_printf(&arena, "%s/empty.o", folder), **arguments = NULL;
    int count = 0;
    for (char *word = strtok_r(words, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        *ARRAY_PUSH(arguments, count) = word;
    *ARRAY_PUSH(arguments, count) = path;
    *ARRAY_PUSH(arguments, count) = NULL;
    Error ignored;
    size_t size = 0;
    char *code = command_run(&(Command){arguments, folder, PROBE_TIMEOUT_S}, &ignored)
                     ? file_read(path, MAX_PROBE_BYTES, &size, &ignored)
                     : NULL;
    int machine = code ? machine_of(code, size) : EM_NONE;
    free(code);
    free(arguments);
    arena_free(&arena);
    return machine;
}

static const char *machine_name(int machine) {
    for (Arch arch = 0; arch < ARCH_COUNT; arch++)
        if (toolchains[arch].machine == machine)
            return arch_name(arch);
    return "another architecture";
}

void toolchain_explain(Arch arch, const char *folder, Error *error) {
    const char *variable = variable_in_force(arch), *compiler = toolchain_compiler(arch);
    if (!variable) {
        if (compiler != toolchains[arch].clang && !is_installed(compiler))
            error_set(error, ERROR_FAILURE, "no compiler for %s is installed; install %s",
                      arch_name(arch), arch == host_arch ? "gcc" : toolchains[arch].package);
        return;
    }
    int machine = arch == ARCH_OTHER ? EM_NONE : probe_machine(compiler, folder);
    if (machine != EM_NONE && machine != toolchains[arch].machine)
        error_set(error, ERROR_FAILURE,
                  "%s is '%s', which builds for %s, but the device is %s; unset it, or set %s=%s",
                  variable, compiler, machine_name(machine), arch_name(arch),
                  toolchains[arch].variable, toolchains[arch].gcc);
}
