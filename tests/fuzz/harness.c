/* Joins a target to libFuzzer. With $NPUTUNE_FUZZ_SEEDS, a folder, the program first writes the
 * target's seeds there, and its dictionary beside it as FOLDER.dict. */
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/fuzz/fuzz.h"

static FILE *create(char *path) {
    FILE *file = fopen(path, "we");
    fuzz_require(file, path);
    free(path);
    return file;
}

static void write_seed(const void *data, size_t size) {
    static int count;
    FILE *file = create(xprintf("%s/%d", getenv("NPUTUNE_FUZZ_SEEDS"), count++));
    fwrite(data, 1, size, file);
    fclose(file);
}

static void (*take_seed)(const void *data, size_t size) = write_seed;

void fuzz_send_seeds_to(void (*take)(const void *data, size_t size)) {
    take_seed = take;
}

void fuzz_seed(const void *data, size_t size) {
    take_seed(data, size);
}

void fuzz_seed_text(const char *text) {
    fuzz_seed(text, strlen(text));
}

void fuzz_seed_json(cJSON *json) {
    char *text = cJSON_PrintUnformatted(json);
    fuzz_seed_text(text);
    free(text);
    cJSON_Delete(json);
}

void fuzz_seed_files(const char *pattern, size_t most, bool text) {
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        size_t size;
        char *data = file_read(found.gl_pathv[i], text ? SIZE_MAX / 2 : most, &size, &(Error){0});
        while (data && size > 0 && text && (size > most || data[size - 1] != '\n'))
            size--;
        if (data)
            fuzz_seed(data, size);
        free(data);
    }
    globfree(&found);
}

const char *fuzz_file(const void *data, size_t size) {
    static int file;
    static char path[32];
    if (!*path) {
        file = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    fuzz_require(pwrite(file, data, size, 0) == (ssize_t)size && ftruncate(file, (off_t)size) == 0,
                 "the input can be written");
    return path;
}

void fuzz_require(bool kept, const char *promise) {
    if (kept)
        return;
    printf("Broken promise: %s\n", promise);
    fflush(stdout);
    abort();
}

int64_t fuzz_edge_number(Random *random) {
    int kind = random_between(random, 0, 7);
    if (kind < 5)
        return random_between(random, -2, 9);
    uint64_t near_power =
        ((uint64_t)1 << random_between(random, 0, 63)) - random_between(random, 0, 1);
    return (int64_t)(kind == 5 ? -near_power : near_power);
}

static void write_dictionary(FILE *file) {
    for (const char *const *word = fuzz_target.words; word && *word; word++) {
        fputc('"', file);
        for (const char *at = *word; *at; at++)
            fprintf(file, "\\x%02x", (unsigned char)*at);
        fputs("\"\n", file);
    }
    fputs("\"2147483647\"\n\"1e999\"\n", file);
    fclose(file);
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    const char *folder = getenv("NPUTUNE_FUZZ_SEEDS");
    if (folder) {
        fuzz_target.make_seeds();
        write_dictionary(create(xprintf("%s.dict", folder)));
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Error error = {0};
    fuzz_require(fuzz_target.run(data, size, &error) || *error.message, "a refusal has a message");
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    Random random = {seed};
    size_t changed = fuzz_target.mutate && random_between(&random, 0, 4) > 0
                         ? fuzz_target.mutate(data, size, room, &random)
                         : 0;
    return changed ? changed : LLVMFuzzerMutate(data, size, room);
}
