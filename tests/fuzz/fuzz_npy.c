/* .npy files. What is read has as many bytes as its shape says. */
#include "base/memory.h"
#include "base/text.h"
#include "results/npy.h"
#include "tests/fuzz/fuzz.h"

static void seed(int version, const char *type, const char *order, const char *shape, int bytes) {
    Text file = {0};
    text_printf(&file, "\x93NUMPY%c%c%c", version, 0, 80);
    text_append(&file, "\0\0\0", version == 1 ? 1 : 3);
    char *header =
        xprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }", type, order, shape);
    text_printf(&file, "%-79s\n%*s", header, bytes, "");
    fuzz_seed(file.data, file.length);
    free(header);
    text_free(&file);
}

static void make_seeds(void) {
    seed(1, "<f4", "False", "2, 3", 24);
    seed(2, ">i2", "True", "2, 1, 3L", 12);
    seed(3, "|b1", "False", "", 1);
    seed(1, "<u8", "True", "0, 7", 0);
}

static bool run(const uint8_t *data, size_t size, Error *error) {
    NpyArray array;
    if (!npy_read(fuzz_file(data, size), &array, error))
        return false;
    size_t bytes = (size_t)array.element_bytes;
    for (int axis = 0; axis < array.rank; axis++)
        bytes *= (size_t)array.dims[axis];
    fuzz_require(bytes == array.content->size, "the content has the shape's size");
    blob_release(array.content);
    return true;
}

static const char *const words[] = {"'descr'", "'shape'", "'fortran_order'", "True", "False",
                                    "1, ",     NULL};

const FuzzTarget fuzz_target = {make_seeds, run, NULL, words};
