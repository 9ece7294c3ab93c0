/* An entry is a module followed by a checksum of it and its key. */
#include "kernels/module_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"

enum { FORMAT_VERSION = 1 };

typedef struct {
    const char *name;
    int64_t bytes, used_ns;
} Entry;

static uint64_t hash_key(const char *key) {
    return hash_bytes(key, strlen(key), FORMAT_VERSION);
}

/* For the caller to free. NULL without a home. */
static char *entry_path(uint64_t hash) {
    char *folder = file_cache_folder();
    if (!folder)
        return NULL;
    char *path =
        xprintf("%s/modules/%x/%016" PRIx64, folder, (unsigned)(hash % MODULE_CACHE_SHELVES), hash);
    free(folder);
    return path;
}

Blob *module_cache_load(const char *key) {
    uint64_t hash = hash_key(key);
    Error ignored;
    size_t size = 0;
    char *path = entry_path(hash);
    char *entry = path ? file_read(path, MODULE_CACHE_SHELF_BYTES, &size, &ignored) : NULL;
    Blob *module = NULL;
    if (entry && size > sizeof hash) {
        size -= sizeof hash;
        uint64_t checksum = hash_bytes(entry, size, hash);
        if (memcmp(entry + size, &checksum, sizeof checksum) == 0)
            module = blob_copy(entry, size, &ignored);
    }
    if (module)
        utimensat(AT_FDCWD, path, NULL, 0);
    free(entry);
    free(path);
    return module;
}

static int latest_first(const void *left, const void *right) {
    const Entry *a = left, *b = right;
    return (a->used_ns < b->used_ns) - (a->used_ns > b->used_ns);
}

/* Keeps the latest files of SHELF that fit in ROOM bytes. */
static void trim(const char *shelf, int64_t room) {
    DIR *folder = opendir(shelf);
    if (!folder)
        return;
    int descriptor = dirfd(folder), count = 0;
    Arena arena = {0};
    Entry *entries = NULL;
    struct stat status;
    for (const struct dirent *file = readdir(folder); file; file = readdir(folder))
        if (fstatat(descriptor, file->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            *ARRAY_PUSH(entries, count) =
                (Entry){arena_strdup(&arena, file->d_name), status.st_size,
                        status.st_mtim.tv_sec * INT64_C(1000000000) + status.st_mtim.tv_nsec};
    if (entries)
        qsort(entries, (size_t)count, sizeof *entries, latest_first);
    for (int index = 0; index < count; index++) {
        room -= entries[index].bytes;
        if (room < 0)
            unlinkat(descriptor, entries[index].name, 0);
    }
    free(entries);
    arena_free(&arena);
    closedir(folder);
}

void module_cache_save(const char *key, const Blob *module) {
    uint64_t hash = hash_key(key), checksum = hash_bytes(module->data, module->size, hash);
    int64_t room = MODULE_CACHE_SHELF_BYTES - (int64_t)(module->size + sizeof checksum);
    char *path = room >= 0 ? entry_path(hash) : NULL;
    if (!path)
        return;
    char *shelf = xprintf("%.*s", (int)(strrchr(path, '/') - path), path);
    Text entry = {0};
    text_append(&entry, module->data, module->size);
    text_append(&entry, (const char *)&checksum, sizeof checksum);
    Error ignored;
    trim(shelf, room);
    if (file_make_folder(shelf, &ignored))
        file_write(path, entry.data, entry.length, &ignored);
    text_free(&entry);
    free(shelf);
    free(path);
}
