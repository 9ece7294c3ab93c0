/* Compiled modules in the user's cache folder, by a text that names all that went into them. Safe
 * from several threads and processes. A cache that cannot be read or written is just empty. */
#pragma once

#include "base/blob.h"

/* Modules are spread over shelves, each of which drops its least recently used to stay in size. */
enum { MODULE_CACHE_SHELVES = 16, MODULE_CACHE_SHELF_BYTES = 8 << 20 };

/* For the caller to release. NULL if the entry is missing or damaged. */
Blob *module_cache_load(const char *key);
void module_cache_save(const char *key, const Blob *module);
