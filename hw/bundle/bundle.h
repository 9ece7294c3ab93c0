/* A deployment as one file; docs/internals/agent.md gives its layout. Reading never ends the
 * process. Every error names the file. */
#pragma once

#include "hw/deployment.h"
#include "hw/runtime/region.h"

/* Only a bundle with a record of mixed precision needs the later format. */
enum { BUNDLE_PLAIN_FORMAT = 1, BUNDLE_FORMAT = 2, BUNDLE_MAX_INDEX_BYTES = 256 << 20 };
#define BUNDLE_MAX_BYTES ((uint64_t)16 << 30)

/* Little-endian. Every format starts with the first three fields. */
typedef struct {
    char magic[8];
    uint64_t format;
    uint64_t checksum; /* of all that follows this field */
    uint64_t file_bytes, index_bytes, blob_count;
} BundleHeader;

/* The deployment's blobs lie in the file's bytes, aligned and with slack, and last as long as the
 * bundle. */
typedef struct {
    Deployment deployment;
    Blob *blobs;
    Region copy; /* of the file, unless it is mapped */
    void *bytes;
    size_t size;
} Bundle;

/* Atomic. SIZE receives the file's. */
bool bundle_write(const Deployment *deployment, const char *path, size_t *size, Error *error);

/* Whether PATH is a file that starts as a bundle does. */
bool bundle_recognise(const char *path);

/* Reads and checks all of PATH. MAPPED uses the page cache in place of a copy on huge pages. The
 * caller frees BUNDLE, even after a failure. */
bool bundle_read(const char *path, bool mapped, Bundle *bundle, Error *error);
void bundle_free(Bundle *bundle);

/* Of a file of SIZE bytes, which include a header. */
uint64_t bundle_checksum(const void *bytes, size_t size);

/* Refuses to run code built for TUNED beside the CPU of HERE. With OTHER_CPU, that need only have
 * the instruction set. HINT names the option that sets it. */
bool bundle_check_cpu(const Hardware *tuned, const Hardware *here, bool other_cpu, const char *hint,
                      Error *error);

/* Refuses to run an RK3588 bundle under another DRIVER, or ON_BOARD with unproved features. */
bool bundle_check_npu(const Hardware *tuned, const char *driver, bool on_board, Error *error);
