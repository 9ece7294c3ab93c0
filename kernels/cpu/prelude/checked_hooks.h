/* Ends a checked module. The compiler calls these before each load and store, and they pass it on
 * to the runtime. */
#define HOOK __attribute__((visibility("hidden"), used, noinline, no_sanitize("kernel-address")))

static void (*judge_access)(unsigned long address, unsigned long size, int write);
static void (*judge_value)(const char *what, const void *place, double value, double low,
                           double high);

__attribute__((visibility("default"), no_sanitize("kernel-address"))) void
checked_attach(void *const *arguments, const long *sizes, void *scratch, int part, int parts) {
    judge_access = arguments[0];
    judge_value = arguments[1];
}

HOOK void *checked_access(const void *address, unsigned long size, int write) {
    judge_access((unsigned long)address, size, write);
    return (void *)address;
}

HOOK void checked_refuse(const char *what, const void *place, double value, double low,
                         double high) {
    judge_value(what, place, value, low, high);
}

#define HOOKS(suffix, size, ...)                                                                   \
    HOOK void __asan_load##suffix##_noabort(__VA_ARGS__) {                                         \
        judge_access(address, size, 0);                                                            \
    }                                                                                              \
    HOOK void __asan_store##suffix##_noabort(__VA_ARGS__) {                                        \
        judge_access(address, size, 1);                                                            \
    }
HOOKS(1, 1, unsigned long address)
HOOKS(2, 2, unsigned long address)
HOOKS(4, 4, unsigned long address)
HOOKS(8, 8, unsigned long address)
HOOKS(16, 16, unsigned long address)
HOOKS(N, size, unsigned long address, unsigned long size)

HOOK void __asan_handle_no_return(void) {
}
