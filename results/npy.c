#include "results/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 1 << 16, DATA_ALIGNMENT = 64 };
static const char magic[] = "\x93NUMPY";

typedef struct {
    bool big_endian, fortran_order;
    size_t count;
} Layout;

static const char *skip_spaces(const char *text) {
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static bool is_quote(char character) {
    return character == '\'' || character == '"';
}

/* What follows KEY in the header's dictionary, or "". */
static const char *field(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at || !is_quote(at[strlen(key)]))
        return "";
    at = skip_spaces(at + strlen(key) + 1);
    return *at == ':' ? skip_spaces(at + 1) : "";
}

static bool read_type(const char *text, NpyArray *array, Layout *layout, Error *error) {
    if (!is_quote(*text))
        return fail_input(error, "its header's 'descr' is not a type of number");
    const char *type = text + 1, *kind = type + (*type && strchr("<>|=", *type));
    long bytes = *kind ? kind[1] - '0' : 0;
    bool known = bytes == 1 ? strchr("iub", *kind) != NULL
                            : (bytes == 2 || bytes == 4 || bytes == 8) && strchr("iuf", *kind);
    if (!known || !is_quote(kind[2]))
        return fail_input(error, "its type '%.*s' is not a float, an integer or a bool",
                          (int)min_int((int64_t)strcspn(type, "'\""), 20), type);
    array->kind = *kind;
    array->element_bytes = (int)bytes;
    layout->big_endian = *type == '>';
    return true;
}

static bool read_shape(const char *text, NpyArray *array, Layout *layout, Error *error) {
    if (*text != '(')
        return fail_input(error, "its header has no 'shape'");
    layout->count = 1;
    for (text = skip_spaces(text + 1); *text != ')';) {
        char *end;
        int64_t size = strtoll(text, &end, 10);
        if (!isdigit((unsigned char)*text))
            return fail_input(error, "its header's 'shape' is not a list of sizes");
        if (array->rank == NPY_MAX_RANK)
            return fail_input(error, "it has more than %d dimensions, the limit", NPY_MAX_RANK);
        if ((size_t)size > NPY_MAX_BYTES ||
            layout->count * (size_t)size > NPY_MAX_BYTES / (size_t)array->element_bytes)
            return fail_input(error, "its shape is past the limit of 2 GiB");
        array->dims[array->rank++] = size;
        layout->count *= (size_t)size;
        text = skip_spaces(end + (*end == 'L'));
        text = skip_spaces(text + (*text == ','));
    }
    return true;
}

static bool read_header(const char *header, NpyArray *array, Layout *layout, Error *error) {
    const char *order = field(header, "fortran_order");
    layout->fortran_order = strncmp(order, "True", strlen("True")) == 0;
    if (!layout->fortran_order && strncmp(order, "False", strlen("False")) != 0)
        return fail_input(error, "its header has no 'fortran_order'");
    return read_type(field(header, "descr"), array, layout, error) &&
           read_shape(field(header, "shape"), array, layout, error);
}

static size_t fortran_index(const NpyArray *array, size_t index) {
    size_t result = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)array->dims[axis];
        result = result * size + index % size;
        index /= size;
    }
    return result;
}

static void rearrange(const char *data, const Layout *layout, const NpyArray *array) {
    size_t bytes = (size_t)array->element_bytes;
    char *to = array->content->data;
    for (size_t i = 0; i < layout->count; i++) {
        const char *from = data + bytes * (layout->fortran_order ? fortran_index(array, i) : i);
        for (size_t byte = 0; byte < bytes; byte++)
            *to++ = from[layout->big_endian ? bytes - 1 - byte : byte];
    }
}

/* Gives where the header starts and ends. */
static bool find_header(const unsigned char *file, size_t size, size_t *start, size_t *end,
                        Error *error) {
    if (size >= 2 && memcmp(file, "PK", 2) == 0)
        return fail_input(error,
                          "this is a .npz or other zip archive; save one array with np.save");
    if (size < MAGIC_BYTES + 6 || memcmp(file, magic, MAGIC_BYTES) != 0)
        return fail_input(error, "not a .npy file; save the array with np.save");
    int version = file[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return fail_input(error, "version %d of the .npy format is unknown", version);
    *start = MAGIC_BYTES + (version == 1 ? 4 : 6);
    size_t length = 0;
    for (size_t i = *start; i > MAGIC_BYTES + 2; i--)
        length = length << 8 | file[i - 1];
    *end = *start + length;
    if (length > MAX_HEADER_BYTES)
        return fail_input(error, "its header is longer than the limit of 64 KiB");
    return (length > 0 && *end <= size) || fail_input(error, "its header is cut short");
}

/* FILE holds the first HELD of the file's SIZE bytes. Gives the END of the header. */
static bool check(char *file, size_t held, size_t size, NpyArray *array, Layout *layout,
                  size_t *end, Error *error) {
    size_t start;
    if (!find_header((unsigned char *)file, held, &start, end, error))
        return false;
    file[*end - 1] = '\0';
    if (!read_header(file + start, array, layout, error))
        return false;
    size_t bytes = layout->count * (size_t)array->element_bytes;
    return size - *end == bytes ||
           fail_input(error, "its shape needs %zu bytes of data, but it has %zu", bytes,
                      size - *end);
}

/* Judges a large file by its header, before memory is spent on the rest. */
static bool check_if_large(const char *path, Error *error) {
    struct stat status;
    char head[2 * MAX_HEADER_BYTES];
    bool large = stat(path, &status) == 0 && status.st_size > (off_t)sizeof head;
    FILE *file = large ? fopen(path, "re") : NULL;
    if (!file)
        return true;
    size_t held = fread(head, 1, sizeof head, file), end;
    fclose(file);
    return check(head, held, (size_t)status.st_size, &(NpyArray){0}, &(Layout){0}, &end, error);
}

static bool parse(char *file, size_t size, NpyArray *array, Error *error) {
    size_t end;
    Layout layout = {0};
    if (!check(file, size, size, array, &layout, &end, error))
        return false;
    array->content = blob_copy(file + end, size - end, error);
    if (array->content && (layout.big_endian || layout.fortran_order))
        rearrange(file + end, &layout, array);
    return array->content != NULL;
}

bool npy_read(const char *path, NpyArray *array, Error *error) {
    *array = (NpyArray){0};
    if (!check_if_large(path, error))
        return fail_within(error, "%s", path);
    size_t size;
    char *file = file_read(path, NPY_MAX_BYTES + 2 * (size_t)MAX_HEADER_BYTES, &size, error);
    bool ok = file && (parse(file, size, array, error) || fail_within(error, "%s", path));
    free(file);
    return ok;
}

bool npy_write(const char *path, const NpyArray *array, Error *error) {
    Text file = {0};
    text_append(&file, "\x93NUMPY\1\0\0\0", MAGIC_BYTES + 4);
    text_printf(&file, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                array->element_bytes == 1 ? '|' : '<', array->kind, array->element_bytes);
    for (int axis = 0; axis < array->rank; axis++)
        text_printf(&file, "%s%" PRId64, axis ? ", " : "", array->dims[axis]);
    text_printf(&file, "%s), }", array->rank == 1 ? "," : "");
    text_printf(&file, "%*s\n", DATA_ALIGNMENT - 1 - (int)(file.length % DATA_ALIGNMENT), "");
    size_t length = file.length - (MAGIC_BYTES + 4);
    file.data[MAGIC_BYTES + 2] = (char)(length & 0xFF);
    file.data[MAGIC_BYTES + 3] = (char)(length >> 8);
    text_append(&file, array->content->data, array->content->size);
    bool ok = file_write(path, file.data, file.length, error);
    text_free(&file);
    return ok;
}
