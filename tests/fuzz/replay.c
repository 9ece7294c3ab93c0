/* Stands in for libFuzzer in the ordinary build: runs the files that are named, or else the seeds
 * and a mutation of each. Most seeds must be accepted, or the fuzzer would start far from the code
 * that it is for. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/fuzz/fuzz.h"

static int seeds, accepted;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) {
    static Random random;
    (void)room;
    if (size)
        data[random_between(&random, 0, (int)size - 1)] ^= 1 << random_between(&random, 0, 7);
    return size;
}

static void try_seed(const void *data, size_t size) {
    uint8_t *copy = memcpy(xcalloc(size + 1, 2), data, size);
    accepted += fuzz_target.run(copy, size, &(Error){0});
    LLVMFuzzerTestOneInput(copy, LLVMFuzzerCustomMutator(copy, size, 2 * size, seeds++));
    free(copy);
}

static void try_file(const char *path) {
    Error error;
    size_t size;
    char *data = file_read(path, SIZE_MAX / 2, &size, &error);
    bool ok = data && fuzz_target.run((uint8_t *)data, size, &error);
    printf("%s: %s\n", path, ok ? "accepted" : error.message);
    free(data);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        try_file(argv[i]);
    if (argc > 1)
        return 0;
    fuzz_send_seeds_to(try_seed);
    fuzz_target.make_seeds();
    printf("%d of %d seeds were accepted\n", accepted, seeds);
    return 2 * accepted > seeds ? 0 : 1;
}
