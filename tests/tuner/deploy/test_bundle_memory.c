/* The library when allocations fail. The linker sends this program's through the functions here. */
#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/tuner/deploy/small_bundle.h"

enum { STATUS_SPARED = 40, STATUS_STARVED };

static atomic_long allocations;
static long first_failure = -1, last_failure = -1;

static bool fails(void) {
    long number = allocations++;
    errno = ENOMEM;
    return number >= first_failure && number <= last_failure;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(realloc) __real_realloc, __wrap_realloc;
__typeof__(aligned_alloc) __real_aligned_alloc, __wrap_aligned_alloc;
__typeof__(mmap) __real_mmap, __wrap_mmap;

void *__wrap_malloc(size_t size) {
    return fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *pointer, size_t size) {
    return fails() ? NULL : __real_realloc(pointer, size);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return fails() ? NULL : __real_aligned_alloc(alignment, size);
}

void *__wrap_mmap(void *at, size_t size, int access, int flags, int descriptor, off_t offset) {
    return fails() ? MAP_FAILED : __real_mmap(at, size, access, flags, descriptor, offset);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* Opens, runs and closes PATH while allocations FIRST to LAST fail. */
static NputuneStatus use_bundle(const char *path, long first, long last) {
    NputuneModel *model;
    allocations = 0;
    first_failure = first;
    last_failure = last;
    NputuneStatus status =
        nputune_open(path, &(NputuneOptions){sizeof(NputuneOptions), NPUTUNE_EMULATE}, &model);
    status = status ? status : nputune_run(model);
    nputune_close(model);
    first_failure = last_failure = -1;
    return status;
}

/* A call that is cut short keeps an NPU's memory, so each of these is a process. */
static void starve_from(const char *path, long first) {
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(use_bundle(path, first, INT32_MAX) == NPUTUNE_FAILED ? STATUS_STARVED
                                                                   : STATUS_SPARED);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), STATUS_STARVED);
}

static void fail_each_allocation(const char *device, const char *option, const char *value) {
    const char *path = tuned_bundle(device, small_model("small.onnx", "1,8,4,4", 16),
                                    (const char *[]){"--device", device, option, value, NULL});
    assert_int_equal(use_bundle(path, -1, -1), NPUTUNE_OK);
    long count = allocations, refusals = 0;
    for (long number = 0; number < count; number++) {
        NputuneStatus status = use_bundle(path, number, number);
        assert_int_not_equal(status, NPUTUNE_REFUSED);
        refusals += status == NPUTUNE_FAILED;
        if (status && !strstr(nputune_error(), "cannot allocate"))
            assert_contains(nputune_error(), "memory");
    }
    assert_true(refusals > count / 2);
    for (long number = count - 1; number >= 0; number -= 1 + (count - number) / 40)
        starve_from(path, number);
}

static void on_the_cpu(void **state) {
    (void)state;
    fail_each_allocation("cpu", "--threads", "1");
}

static void on_the_emulator(void **state) {
    (void)state;
    fail_each_allocation("rknpu-emu", "--precision", "fp16");
}

static void on_the_simulator(void **state) {
    (void)state;
    fail_each_allocation("dma-sim", "--hw", float_chip());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_the_cpu),
        cmocka_unit_test(on_the_emulator),
        cmocka_unit_test(on_the_simulator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
