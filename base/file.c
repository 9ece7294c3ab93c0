#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

/* Reads until the end or past LIMIT. The size that stat gives is only a hint: pipes and system
 * files have none. Returns NULL with errno set. */
static char *read_all(int descriptor, size_t hint, size_t limit, size_t *size) {
    char *data = NULL;
    size_t capacity = 0;
    for (*size = 0; *size <= limit;) {
        if (*size + 1 >= capacity) {
            capacity = capacity ? 2 * capacity : hint + 4096;
            char *larger = realloc(data, capacity);
            if (!larger)
                break;
            data = larger;
        }
        ssize_t got = read(descriptor, data + *size, capacity - *size - 1);
        if (got == 0) {
            data[*size] = '\0';
            return data;
        }
        if (got < 0 && errno != EINTR)
            break;
        *size += got > 0 ? (size_t)got : 0;
    }
    free(data);
    return NULL;
}

char *file_read(const char *path, size_t limit, size_t *size, Error *error) {
    struct stat status;
    char *data = NULL;
    size_t length = 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        length = (size_t)status.st_size;
        if (length <= limit)
            data = read_all(descriptor, length, limit, &length);
    }
    if (length > limit)
        error_set(error, ERROR_INPUT, "%s: larger than the limit of %zu bytes", path, limit);
    else if (!data)
        error_set(error, ERROR_INPUT, "%s: cannot read: %s", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    if (size)
        *size = length;
    return data;
}

/* Opens TEMPORARY empty, and locked against other writers. Returns NULL with errno set. */
static FILE *claim_temporary(const char *temporary) {
    for (;;) {
        struct stat held, named;
        int descriptor = open(temporary, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        if (descriptor < 0)
            return NULL;
        bool ok = flock(descriptor, LOCK_EX) == 0 && fstat(descriptor, &held) == 0;
        bool moved = ok && (stat(temporary, &named) != 0 || named.st_ino != held.st_ino);
        FILE *file = ok && !moved && ftruncate(descriptor, 0) == 0 ? fdopen(descriptor, "w") : NULL;
        if (!file)
            close(descriptor);
        if (!moved) /* by the writer that held the lock */
            return file;
    }
}

/* The temporary name is fixed, so that the next write takes away what a killed one left. */
bool file_write(const char *path, const void *data, size_t size, Error *error) {
    char *temporary = xprintf("%s.nputune.tmp", path);
    FILE *file = claim_temporary(temporary);
    bool ok = file && (size == 0 || fwrite(data, size, 1, file) == 1) && fflush(file) == 0 &&
              fsync(fileno(file)) == 0 && rename(temporary, path) == 0;
    if (!ok)
        error_set(error, ERROR_FAILURE, "%s: cannot write: %s", path, strerror(errno));
    if (file && !ok)
        unlink(temporary);
    if (file)
        fclose(file);
    free(temporary);
    return ok;
}

bool file_is_same(const char *left, const char *right) {
    struct stat a, b;
    return stat(left, &a) == 0 && stat(right, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool file_make_folder(const char *path, Error *error) {
    char *partial = xprintf("%s/", path);
    int cause = ENOTDIR;
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0777) != 0 && errno != EEXIST && cause == ENOTDIR)
            cause = errno;
        *slash = '/';
    }
    free(partial);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return fail_work(error, "%s: cannot make the folder: %s", path, strerror(cause));
    return true;
}

char *file_make_temporary_folder(Error *error) {
    const char *root = getenv("TMPDIR");
    char *path = xprintf("%s/nputune-XXXXXX", root && *root ? root : "/tmp");
    if (mkdtemp(path))
        return path;
    error_set(error, ERROR_FAILURE, "%s: cannot make a temporary folder: %s", path,
              strerror(errno));
    free(path);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

void file_remove_tree(const char *path) {
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

char *file_cache_folder(void) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache)
        return xprintf("%s/nputune", cache);
    return home ? xprintf("%s/.cache/nputune", home) : NULL;
}
