#include "base/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RESERVE_BYTES = 1 << 20 };

typedef struct {
    MemoryGuard *guard;
    jmp_buf escape;
} GuardedCall;

static _Thread_local GuardedCall *guarded;

/* Returns only if the allocation that failed is worth another try. */
static void run_short(void) {
    if (!guarded) {
        fputs("nputune: out of memory\n", stderr);
        _Exit(ERROR_FAILURE);
    }
    MemoryGuard *guard = guarded->guard;
    if (!guard->reserve) {
        guard->cut_short = true;
        longjmp(guarded->escape, 1);
    }
    memory_guard_free(guard);
}

bool memory_guard_call(MemoryGuard *guard, bool (*work)(void *context, Error *error), void *context,
                       Error *error) {
    if (!guard->reserve && !guard->cut_short)
        guard->reserve = malloc(RESERVE_BYTES);
    if (!guard->reserve)
        return fail_work(error, "out of memory");
    GuardedCall call = {guard}, *outer = guarded;
    if (setjmp(call.escape)) {
        guarded = outer;
        return fail_work(error, "out of memory");
    }
    guarded = &call;
    bool ok = work(context, error);
    guarded = outer;
    return ok;
}

void memory_guard_free(MemoryGuard *guard) {
    free(guard->reserve);
    guard->reserve = NULL;
}

void *xcalloc(size_t count, size_t size) {
    for (;; run_short()) {
        void *pointer = calloc(count ? count : 1, size ? size : 1);
        if (pointer)
            return pointer;
    }
}

void *xrealloc(void *pointer, size_t size) {
    for (;; run_short()) {
        void *moved = realloc(pointer, size ? size : 1);
        if (moved)
            return moved;
    }
}

char *xstrdup(const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(xrealloc(NULL, size), text, size);
}

char *xprintf(const char *format, ...) {
    for (;; run_short()) {
        char *text;
        va_list arguments;
        va_start(arguments, format);
        int length = vasprintf(&text, format, arguments);
        va_end(arguments);
        if (length >= 0)
            return text;
    }
}

void *array_grow(void *items, size_t count, size_t size) {
    if ((count & (count - 1)) == 0)
        items = xrealloc(items, (count ? 2 * count : 1) * size);
    memset((char *)items + count * size, 0, size);
    return items;
}
