#include "hw/bundle/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "hw/bundle/index.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are read in place");

static const char magic[8] = {'\x89', 'N', 'P', 'U', 'T', 'B', '\r', '\n'};

/* One for each blob follows the header, and the index follows them. */
typedef struct {
    uint64_t offset, size;
} BlobPlace;

uint64_t bundle_checksum(const void *bytes, size_t size) {
    size_t start = offsetof(BundleHeader, file_bytes);
    return hash_bytes((const char *)bytes + start, size - start, 0);
}

static size_t index_offset(size_t blob_count) {
    return sizeof(BundleHeader) + blob_count * sizeof(BlobPlace);
}

/* Returns the file's size. Copies the blobs into BYTES, unless that is NULL. */
static size_t place_blobs(const BlobTable *blobs, size_t index_bytes, char *bytes) {
    size_t end = index_offset((size_t)blobs->count) + index_bytes;
    for (int i = 0; i < blobs->count; i++) {
        const Blob *blob = blobs->items[i];
        BlobPlace place = {(uint64_t)round_up((int64_t)end, BUFFER_ALIGNMENT), blob->size};
        end = place.offset + place.size + BUFFER_SLACK;
        if (!bytes)
            continue;
        memcpy(bytes + index_offset((size_t)i), &place, sizeof place);
        memcpy(bytes + place.offset, blob->data, blob->size);
    }
    return end;
}

static bool check_limits(uint64_t file_bytes, uint64_t index_bytes, Error *error) {
    if (file_bytes > BUNDLE_MAX_BYTES)
        return fail_input(error, "larger than the limit of 16 GiB for a bundle");
    return index_bytes <= BUNDLE_MAX_INDEX_BYTES ||
           fail_input(error, "its index is larger than the limit of 256 MiB");
}

static bool write_file(const char *path, const Text *index, const BlobTable *blobs, size_t size,
                       uint64_t format, Error *error) {
    char *bytes = calloc(size, 1);
    if (!bytes)
        return fail_work(error, "%s: out of memory for %zu bytes", path, size);
    BundleHeader header = {.format = format,
                           .file_bytes = size,
                           .index_bytes = index->length,
                           .blob_count = (uint64_t)blobs->count};
    memcpy(header.magic, magic, sizeof magic);
    memcpy(bytes, &header, sizeof header);
    memcpy(bytes + index_offset(header.blob_count), text_string(index), index->length);
    place_blobs(blobs, index->length, bytes);
    ((BundleHeader *)bytes)->checksum = bundle_checksum(bytes, size);
    bool ok = file_write(path, bytes, size, error);
    free(bytes);
    return ok;
}

bool bundle_write(const Deployment *deployment, const char *path, size_t *size, Error *error) {
    Text index = {0};
    BlobTable blobs = {0};
    Stream stream = {&index, .error = error};
    Deployment streamed = *deployment;
    stream_deployment(&stream, &streamed, &blobs);
    if (streamed.mixed)
        stream_long_text(&stream, &streamed.mixed);
    *size = place_blobs(&blobs, index.length, NULL);
    bool ok = (!stream.failed && deployment_validate(deployment, error) &&
               check_limits(*size, index.length, error)) ||
              fail_within(error, "%s", path);
    ok = ok && write_file(path, &index, &blobs, *size,
                          streamed.mixed ? BUNDLE_FORMAT : BUNDLE_PLAIN_FORMAT, error);
    text_free(&index);
    free(blobs.items);
    return ok;
}

/* Opening a pipe must not wait for its writer. */
static int open_file(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool bundle_recognise(const char *path) {
    char start[sizeof magic];
    struct stat status;
    int descriptor = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open_file(path) : -1;
    if (descriptor < 0)
        return false;
    bool found = pread(descriptor, start, sizeof start, 0) == sizeof start &&
                 memcmp(start, magic, sizeof magic) == 0;
    close(descriptor);
    return found;
}

static bool read_bytes(int descriptor, void *bytes, size_t size, Error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(descriptor, (char *)bytes + done, size - done, (off_t)done);
        if (got == 0 || (got < 0 && errno != EINTR))
            return fail_input(error, "cannot read: %s", got ? strerror(errno) : "it has shrunk");
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static bool check_header(int descriptor, size_t size, Error *error) {
    BundleHeader header = {0};
    if (!read_bytes(descriptor, &header, size < sizeof header ? size : sizeof header, error))
        return false;
    if (memcmp(header.magic, magic, sizeof magic) != 0)
        return fail_input(error, "not a bundle; 'nputune export --format bundle' makes one");
    if (size < sizeof header)
        return fail_input(error, "truncated within its header");
    if (header.format > BUNDLE_FORMAT)
        return fail_input(error, "a newer bundle, of format %" PRIu64 "; this release reads %d",
                          header.format, BUNDLE_FORMAT);
    if (header.format == 0)
        return fail_input(error, "damaged: there is no format 0");
    if (header.file_bytes != size)
        return fail_input(error, "%s: it has %zu bytes, and should have %" PRIu64,
                          size < header.file_bytes ? "truncated" : "damaged", size,
                          header.file_bytes);
    return check_limits(size, header.index_bytes, error);
}

static bool load_bytes(int descriptor, bool mapped, Bundle *bundle, Error *error) {
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return fail_input(error, "cannot read: %s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail_input(error, "not a regular file, and so not a bundle");
    size_t size = bundle->size = (size_t)status.st_size;
    if (!check_header(descriptor, size, error))
        return false;
    if (mapped) {
        void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, descriptor, 0);
        bundle->bytes = bytes == MAP_FAILED ? NULL : bytes;
        return bundle->bytes || fail_work(error, "cannot map it: %s", strerror(errno));
    }
    if (!region_map(&bundle->copy, size, 0, error) ||
        !read_bytes(descriptor, bundle->copy.data, size, error))
        return false;
    region_seal(&bundle->copy);
    bundle->bytes = bundle->copy.data;
    return true;
}

/* The bundle keeps a reference to each, so that none is ever freed as a blob. */
static bool find_blobs(Bundle *bundle, BlobTable *table, Error *error) {
    const BundleHeader *header = bundle->bytes;
    const BlobPlace *places = (const BlobPlace *)(header + 1);
    bundle->blobs = calloc(header->blob_count + 1, sizeof(Blob));
    table->items = calloc(header->blob_count + 1, sizeof(Blob *));
    if (!bundle->blobs || !table->items)
        return fail_work(error, "out of memory");
    for (uint64_t i = 0; i < header->blob_count; i++) {
        BlobPlace place = places[i];
        if (place.offset % BUFFER_ALIGNMENT || place.offset > bundle->size ||
            place.size > bundle->size || place.offset + place.size + BUFFER_SLACK > bundle->size)
            return fail_input(error, "blob %" PRIu64 " is out of place", i);
        bundle->blobs[i] = (Blob){(char *)bundle->bytes + place.offset, place.size, 1};
        table->items[table->count++] = &bundle->blobs[i];
    }
    return true;
}

static bool parse(Bundle *bundle, Error *error) {
    const BundleHeader *header = bundle->bytes;
    if (header->checksum != bundle_checksum(header, bundle->size))
        return fail_input(error, "its checksum does not match");
    if (header->blob_count > bundle->size / BUFFER_SLACK || header->index_bytes > bundle->size ||
        index_offset(header->blob_count) + header->index_bytes > bundle->size)
        return fail_input(error, "its index is out of place");
    const uint8_t *index = (const uint8_t *)header + index_offset(header->blob_count);
    Stream stream = {NULL, index, index + header->index_bytes, .error = error};
    BlobTable table = {0};
    stream.failed = !find_blobs(bundle, &table, error);
    stream_deployment(&stream, &bundle->deployment, &table);
    if (header->format > BUNDLE_PLAIN_FORMAT)
        stream_long_text(&stream, &bundle->deployment.mixed);
    if (stream.next != stream.end)
        stream_refuse(&stream, "end");
    free(table.items);
    return !stream.failed && deployment_validate(&bundle->deployment, error);
}

bool bundle_read(const char *path, bool mapped, Bundle *bundle, Error *error) {
    *bundle = (Bundle){0};
    int descriptor = open_file(path);
    bool loaded = load_bytes(descriptor, mapped, bundle, error);
    if (descriptor >= 0)
        close(descriptor);
    if (loaded && parse(bundle, error))
        return true;
    return fail_within(error, "%s%s", path,
                       loaded && error->kind == ERROR_INPUT ? ": damaged" : "");
}

void bundle_free(Bundle *bundle) {
    deployment_free(&bundle->deployment);
    free(bundle->blobs);
    if (bundle->bytes && !bundle->copy.data)
        munmap(bundle->bytes, bundle->size);
    region_unmap(&bundle->copy);
    *bundle = (Bundle){0};
}
