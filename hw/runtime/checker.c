#include "hw/runtime/checker.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

typedef struct {
    const char *name;
    uintptr_t start;
    size_t size;
    bool writable;
} Extent;

typedef struct {
    const CheckedCall *call;
    Extent *extents; /* the buffer of each argument */
    atomic_bool failed;
    Error *error;
} Checker;

typedef struct {
    Checker *checker;
    Extent scratch;
    uintptr_t stack_top;
    jmp_buf escape;
} Part;

/* NULL while a thread runs no checked part. */
static _Thread_local Part *current;

static bool holds(const Extent *extent, uintptr_t address, size_t size, bool write) {
    size_t limit = extent->size + (write ? 0 : BUFFER_SLACK), offset = address - extent->start;
    return offset <= limit && size <= limit - offset && (extent->writable || !write);
}

static uintptr_t distance(const Extent *extent, uintptr_t address) {
    if (address < extent->start)
        return extent->start - address;
    return address - extent->start < extent->size ? 0 : address - extent->start - extent->size + 1;
}

static const Extent *nearest(const Part *part, uintptr_t address) {
    const Extent *best = &part->scratch, *extents = part->checker->extents;
    for (int i = 0; i < part->checker->call->call->argument_count; i++)
        if (distance(&extents[i], address) < distance(best, address))
            best = &extents[i];
    return best;
}

static const char verdict[] = "assertion failed: ";

static _Noreturn void abandon(Part *part, const char *message) {
    if (!atomic_exchange(&part->checker->failed, true))
        error_set(part->checker->error, ERROR_FAILURE, "%s%s", verdict, message);
    longjmp(part->escape, 1);
}

bool checker_gave(const Error *error) {
    return strstr(error->message, verdict) != NULL;
}

static _Noreturn void refuse_access(Part *part, uintptr_t address, size_t size, bool write) {
    const Extent *extent = nearest(part, address);
    char message[400];
    snprintf(message, sizeof message,
             "bounds: %s of %zu bytes at offset %ld of '%.200s', which %s %zu bytes",
             write ? "write" : "read", size, (long)(address - extent->start), extent->name,
             write && !extent->writable ? "is a constant of" : "has", extent->size);
    abandon(part, message);
}

/* Besides its buffers and scratch, a part has its own stack frames and its module's tables. */
static void check_access(uintptr_t address, size_t size, int write) {
    Part *part = current;
    if (!part || size == 0)
        return;
    const CheckedCall *call = part->checker->call;
    if ((address >= (uintptr_t)__builtin_frame_address(0) && address < part->stack_top) ||
        holds(&part->scratch, address, size, write))
        return;
    for (int i = 0; i < call->call->argument_count; i++)
        if (holds(&part->checker->extents[i], address, size, write))
            return;
    bool is_own =
        address - (uintptr_t)call->module->base < call->module->size ||
        address - (uintptr_t)call->call->sizes < sizeof call->call->sizes ||
        address - (uintptr_t)call->arguments < call->call->argument_count * sizeof(void *);
    if (write || !is_own)
        refuse_access(part, address, size, write);
}

/* PLACE points into the tensor that VALUE belongs to, or is NULL for a value between tensors. */
static void refuse_value(const char *what, const void *place, double value, double low,
                         double high) {
    if (!current)
        return;
    char message[400];
    int length = snprintf(message, sizeof message, "%.80s %.10g is outside [%.10g, %.10g]", what,
                          value, low, high);
    const Extent *extent = nearest(current, (uintptr_t)place);
    if (place)
        snprintf(message + length, sizeof message - (size_t)length, ", at offset %ld of '%.200s'",
                 (long)((uintptr_t)place - extent->start), extent->name);
    abandon(current, message);
}

bool checker_attach(const Module *module) {
    CpuFunction *attach = module_function(module, "checked_attach");
    if (attach)
        attach((void *[]){(void *)check_access, (void *)refuse_value}, NULL, NULL, 0, 1);
    return attach != NULL;
}

static void run_part(void *context, int index, int thread) {
    Checker *checker = context;
    const CheckedCall *call = checker->call;
    void *scratch = call->scratch[thread].data;
    Part part = {checker,
                 {"scratch", (uintptr_t)scratch, call->call->scratch_bytes, true},
                 (uintptr_t)__builtin_frame_address(0)};
    current = &part;
    if (!checker->failed) {
        if (setjmp(part.escape) == 0)
            call->function(call->arguments, call->call->sizes, scratch, index, call->call->parts);
    }
    current = NULL;
}

bool checker_run(const CheckedCall *call, Pool *pool, Error *error) {
    int count = call->call->argument_count;
    Checker checker = {call, xcalloc((size_t)count + 1, sizeof(Extent)), false, error};
    for (int i = 0; i < count; i++) {
        BufferRef argument = call->call->arguments[i];
        const Buffer *buffer = &call->program->buffers[argument.buffer];
        checker.extents[i] = (Extent){buffer->name, (uintptr_t)call->arguments[i] - argument.offset,
                                      buffer->size, buffer->role != BUFFER_CONSTANT};
    }
    pool_run(pool, call->call->parts, run_part, &checker);
    free(checker.extents);
    return !checker.failed;
}
