/* What a fuzz target defines, and what it may call. scripts/fuzz.sh runs the targets. */
#pragma once

#include <cjson/cJSON.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/random.h"

/* Changes the SIZE bytes of DATA, which has ROOM, and returns their new size, or 0 to decline. */
typedef size_t Mutator(uint8_t *data, size_t size, size_t room, Random *random);

typedef struct {
    void (*make_seeds)(void); /* calls the fuzz_seed functions */
    /* Whether the input was accepted. It aborts where a promise is broken. */
    bool (*run)(const uint8_t *data, size_t size, Error *error);
    Mutator *mutate;          /* keeps the format's structure; or NULL */
    const char *const *words; /* a dictionary that ends with NULL; or NULL */
} FuzzTarget;

extern const FuzzTarget fuzz_target;

void fuzz_seed(const void *data, size_t size);
void fuzz_seed_text(const char *text);
void fuzz_seed_json(cJSON *json); /* deletes JSON */
/* Each file that matches the glob PATTERN, cut to MOST bytes at a line's end if it is TEXT, or else
 * left out if it is longer. */
void fuzz_seed_files(const char *pattern, size_t most, bool text);

/* The path of a file in memory that holds DATA until the next call. */
const char *fuzz_file(const void *data, size_t size);

/* Aborts with the promise that was broken. */
void fuzz_require(bool kept, const char *promise);

/* A size or count at which code tends to change its behaviour. */
int64_t fuzz_edge_number(Random *random);

Mutator mutate_json, mutate_onnx;

/* libFuzzer's interface. */
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/* Has each later seed passed to TAKE. */
void fuzz_send_seeds_to(void (*take)(const void *data, size_t size));
