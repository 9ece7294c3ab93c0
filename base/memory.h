/* Allocation for bookkeeping. These end the process when memory runs out, except under a
 * MemoryGuard, so anything whose size comes from a tensor or a file uses malloc and reports an
 * error instead. */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *pointer, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));

/* ITEMS with room for a zeroed item at index COUNT. Capacity is the next power of two, so an array
 * needs no capacity field as long as only this function allocates it. */
void *array_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Appends a zeroed item to ITEMS, increments COUNT and is a pointer to the item. */
#define ARRAY_PUSH(items, count)                                                                   \
    ((items) = array_grow(items, (size_t)(count), sizeof *(items)), &(items)[(count)++])

/* For a library, which must not end the process. A zeroed one is ready. */
typedef struct {
    void *reserve;
    bool
        cut_short; /* what the work was changing may be half made or locked: never touch it again */
} MemoryGuard;

/* Calls WORK. When a function above lacks memory on this thread meanwhile, it gives up the guard's
 * reserve. If that is not enough, WORK is cut short, and this call and all later ones fail. */
bool memory_guard_call(MemoryGuard *guard, bool (*work)(void *context, Error *error), void *context,
                       Error *error);
void memory_guard_free(MemoryGuard *guard);
