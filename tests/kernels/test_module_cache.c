#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "kernels/generator.h"
#include "kernels/module_cache.h"
#include "tests/support/support.h"

static int empty_cache(void **state) {
    (void)state;
    file_remove_tree(scratch_path("test-cache"));
    return 0;
}

static glob_t list_entries(void) {
    glob_t found;
    assert_int_equal(glob(scratch_path("test-cache/nputune/modules/*/*"), 0, NULL, &found), 0);
    return found;
}

static void install_compiler(const char *comment) {
    char script[128];
    snprintf(script, sizeof script, "#!/bin/sh\n# %s\necho >>\"$0.calls\"\nexec cc \"$@\"\n",
             comment);
    const char *path = scratch_file("compiler", script);
    assert_int_equal(chmod(path, 0700), 0);
    setenv("CC", path, 1);
}

/* Builds SOURCE in a process that remembers nothing, and says whether the compiler ran. */
static bool compiles(const char *source, bool uncached) {
    const char *calls = scratch_path("compiler.calls");
    unlink(calls);
    pid_t child = fork();
    if (child == 0) {
        Build build = {.uncached = uncached};
        text_printf(&build.source, "%s", source);
        _exit(!build_compile(&build, &(CpuDescription){.arch = ARCH_OTHER}, &(Error){0}));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    return access(calls, F_OK) == 0;
}

static void only_a_new_source_or_compiler_is_compiled(void **state) {
    (void)state;
    install_compiler("old");
    assert_true(compiles("int a;", false));
    assert_false(compiles("int a;", false));
    assert_true(compiles("int a;", true));
    assert_true(compiles("int b;", false));
    install_compiler("upgraded");
    assert_true(compiles("int a;", false));
}

static void a_damaged_entry_is_replaced(void **state) {
    (void)state;
    install_compiler("old");
    assert_true(compiles("int a;", false));
    glob_t found = list_entries();
    const char *path = found.gl_pathv[0];
    for (int damage = 0; damage < 3; damage++) {
        Error error;
        size_t size;
        char *entry = file_read(path, 1 << 20, &size, &error);
        assert_ok(entry, error);
        entry[size - 100] ^= 1;
        assert_ok(file_write(path, entry, size * (size_t)damage / 2, &error), error);
        free(entry);
        assert_true(compiles("int a;", false));
        assert_false(compiles("int a;", false));
    }
    globfree(&found);
}

static void a_cache_that_cannot_be_written_stops_nothing(void **state) {
    (void)state;
    install_compiler("old");
    scratch_file("test-cache", "a file, not a folder");
    assert_true(compiles("int a;", false));
    assert_true(compiles("int a;", false));
}

static void a_full_shelf_makes_room_for_the_latest(void **state) {
    (void)state;
    Error error;
    Blob *small = blob_small("module", 6);
    module_cache_save("key", small);
    glob_t found = list_entries();
    char *filler = xprintf("%s.filler", found.gl_pathv[0]);
    assert_ok(file_write(filler, "", 0, &error), error);
    assert_int_equal(truncate(filler, MODULE_CACHE_SHELF_BYTES / 2), 0);
    module_cache_save("key", small);
    assert_int_equal(access(filler, F_OK), 0);
    assert_int_equal(truncate(filler, MODULE_CACHE_SHELF_BYTES), 0);
    module_cache_save("key", small);
    assert_int_not_equal(access(filler, F_OK), 0);
    Blob *loaded = module_cache_load("key");
    assert_non_null(loaded);
    assert_memory_equal(loaded->data, "module", 6);
    blob_release(loaded);
    blob_release(small);
    free(filler);
    globfree(&found);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(only_a_new_source_or_compiler_is_compiled, empty_cache),
        cmocka_unit_test_setup(a_damaged_entry_is_replaced, empty_cache),
        cmocka_unit_test_setup(a_cache_that_cannot_be_written_stops_nothing, empty_cache),
        cmocka_unit_test_setup(a_full_shelf_makes_room_for_the_latest, empty_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
