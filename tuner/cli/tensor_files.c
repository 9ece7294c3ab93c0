#include "tuner/cli/tensor_files.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tuner/runner/files.h"

static const char *shape_option(const TensorFile *file, Arena *arena) {
    if (file->tensor.rank == 0 || tensor_count(&file->tensor) == 0)
        return NULL;
    const char *text = file->name;
    for (int axis = 0; axis < file->tensor.rank; axis++)
        text = arena_printf(arena, "%s%c%" PRId64, text, axis ? 'x' : '=', file->tensor.dims[axis]);
    return text;
}

static bool read_file(const char *option, const char *text, TensorFiles *files, Error *error) {
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1])
        return fail_input(error, "--%s %s: expected NAME=FILE.npy", option, text);
    TensorFile file = {arena_printf(&files->arena, "%.*s", (int)(equals - text), text), equals + 1};
    if (tensor_files_find(files, file.name))
        return fail_input(error, "--%s: '%s' is given twice", option, file.name);
    if (!tensor_read_npy(file.path, &file.tensor, error))
        return false;
    file.shape = shape_option(&file, &files->arena);
    *ARRAY_PUSH(files->items, files->count) = file;
    return true;
}

bool tensor_files_read(const Arguments *arguments, const char *option, TensorFiles *files,
                       Error *error) {
    int count;
    const char *const *texts = option_list(arguments, option, &count);
    for (int i = 0; i < count; i++)
        if (!read_file(option, texts[i], files, error))
            return false;
    return true;
}

void tensor_files_free(TensorFiles *files) {
    for (int i = 0; i < files->count; i++)
        tensor_release(&files->items[i].tensor);
    free(files->items);
    arena_free(&files->arena);
    *files = (TensorFiles){0};
}

TensorFile *tensor_files_find(const TensorFiles *files, const char *name) {
    for (int i = 0; i < files->count; i++)
        if (strcmp(files->items[i].name, name) == 0)
            return &files->items[i];
    return NULL;
}

const TensorFile *tensor_files_left_over(const TensorFiles *files) {
    for (int i = 0; i < files->count; i++)
        if (files->items[i].tensor.content)
            return &files->items[i];
    return NULL;
}

void tensor_files_bind_shapes(TensorFiles *files, ShapeOptions *options) {
    const char **shapes = (const char **)arena_alloc(
        &files->arena, (size_t)(options->shape_count + files->count) * sizeof *shapes);
    for (int i = 0; i < options->shape_count; i++)
        shapes[i] = options->shapes[i];
    for (int i = 0; i < files->count; i++)
        if (files->items[i].shape)
            shapes[options->shape_count++] = files->items[i].shape;
    options->shapes = shapes;
}
