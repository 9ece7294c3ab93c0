/* Whole files and folders. Every error names the path. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* The content with a NUL after it, for the caller to free. A file that is missing or longer than
 * LIMIT is an input error. SIZE may be NULL. */
char *file_read(const char *path, size_t limit, size_t *size, Error *error);

/* Atomic: a reader sees the old content or the new, even after a crash. */
bool file_write(const char *path, const void *data, size_t size, Error *error);

/* Whether both paths lead to one file that exists. */
bool file_is_same(const char *left, const char *right);

/* Makes PATH and its parents. */
bool file_make_folder(const char *path, Error *error);

/* A new private folder under $TMPDIR. The caller frees the path. */
char *file_make_temporary_folder(Error *error);
void file_remove_tree(const char *path);

/* Our folder in the user's cache, which may not exist yet, for the caller to free. NULL without a
 * home. */
char *file_cache_folder(void);
