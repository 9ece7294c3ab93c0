#include "tests/support/support.h"

#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"

static Arena strings;
static char *folder;
static pid_t owner;

static void remove_scratch(void) {
    if (getpid() == owner)
        file_remove_tree(folder);
}

void assert_contains(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_msg("expected \"%s\" in \"%s\"", part, text ? text : "(null)");
}

const char *scratch_path(const char *name) {
    if (!folder) {
        Error error;
        folder = file_make_temporary_folder(&error);
        assert_ok(folder, error);
        owner = getpid();
        atexit(remove_scratch);
    }
    return arena_printf(&strings, "%s/%s", folder, name);
}

/* No test, and no program that one starts, may read or write the user's cache. */
__attribute__((constructor)) static void use_scratch_cache(void) {
    setenv("XDG_CACHE_HOME", scratch_path("test-cache"), 1);
}

const char *scratch_file(const char *name, const char *text) {
    Error error;
    const char *path = scratch_path(name);
    assert_ok(file_write(path, text, strlen(text), &error), error);
    return path;
}

const char *shared_path(const char *name) {
    const char *root = getenv("NPUTUNE_SHARED");
    const char *path = arena_printf(&strings, "%s/%s", root ? root : SOURCE_DIR "/../shared", name);
    if (access(path, R_OK) != 0)
        skip();
    return path;
}

int property_cases(int quick) {
    const char *scale = getenv("NPUTUNE_TEST_SCALE");
    return scale ? (int)(quick * strtod(scale, NULL)) : quick;
}

const char *aarch64_device(const char *kind) {
    const char *agent = getenv("NPUTUNE_AARCH64_AGENT");
    if (!agent || !*agent)
        skip();
    setenv("NPUTUNE_CC_AARCH64", "aarch64-linux-gnu-gcc", 0);
    return arena_printf(&strings, "%s@exec:qemu-aarch64 -cpu cortex-a76 '%s'", kind, agent);
}
