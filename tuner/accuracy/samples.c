#include "tuner/accuracy/samples.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "tuner/onnx/import.h"
#include "tuner/runner/files.h"

typedef struct {
    const char **paths;
    int count;
} Listing;

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_array(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".npy") == 0 && !is_folder(path);
}

static int by_name(const struct dirent **left, const struct dirent **right) {
    return strcmp((*left)->d_name, (*right)->d_name);
}

/* The paths in FOLDER that are WANTED and not hidden, by name. ARENA holds them. */
static bool list_folder(const char *folder, bool (*wanted)(const char *path), Arena *arena,
                        Listing *listing, Error *error) {
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, by_name);
    if (count < 0)
        return fail_input(error, "%s: cannot read the folder of samples: %s", folder,
                          strerror(errno));
    *listing = (Listing){(const char **)arena_alloc(arena, ((size_t)count + 1) * sizeof(char *))};
    for (int i = 0; i < count; i++) {
        const char *path = arena_printf(arena, "%s/%s", folder, entries[i]->d_name);
        if (entries[i]->d_name[0] != '.' && wanted(path))
            listing->paths[listing->count++] = path;
        free(entries[i]);
    }
    free((void *)entries);
    return true;
}

/* A sample's own folder has a file for each input, named as `run` names its outputs' files. */
static bool add_subfolder(Samples *samples, const char *folder, Error *error) {
    Listing files;
    if (!list_folder(folder, is_array, &samples->arena, &files, error))
        return false;
    if (files.count == 0)
        return true;
    const char **paths = &samples->paths[(size_t)samples->count++ * (size_t)samples->input_count];
    NameTable taken = {0};
    bool ok = true;
    for (int i = 0; ok && i < samples->input_count; i++) {
        const char *plain = output_path(folder, samples->names[i], &taken, &samples->arena);
        const char *exact = arena_printf(&samples->arena, "%s/%s.npy", folder, samples->names[i]);
        for (int file = 0; file < files.count; file++)
            if (strcmp(files.paths[file], plain) == 0 || strcmp(files.paths[file], exact) == 0)
                paths[i] = files.paths[file];
        ok = paths[i] || fail_input(error, "%s is missing: the model has an input '%s'", plain,
                                    samples->names[i]);
    }
    names_free(&taken);
    return ok;
}

static bool find_paths(Samples *samples, const char *folder, Error *error) {
    Listing files, folders;
    if (!list_folder(folder, is_array, &samples->arena, &files, error) ||
        !list_folder(folder, is_folder, &samples->arena, &folders, error))
        return false;
    if (samples->input_count == 1 && files.count > 0) {
        samples->paths = files.paths;
        samples->count = files.count;
        return true;
    }
    samples->paths = (const char **)arena_alloc(&samples->arena, ((size_t)folders.count + 1) *
                                                                     (size_t)samples->input_count *
                                                                     sizeof(char *));
    if (files.count > 0 && folders.count == 0)
        return add_subfolder(samples, folder, error) ||
               fail_within(error, "a model with %d inputs needs a subfolder for each sample",
                           samples->input_count);
    for (int i = 0; i < folders.count; i++)
        if (!add_subfolder(samples, folders.paths[i], error))
            return false;
    return samples->count > 0 ||
           fail_input(error, "%s: no samples: expected %s", folder,
                      samples->input_count == 1
                          ? "a .npy file for each"
                          : "a subfolder for each, with NAME.npy for each input");
}

/* Gives SAMPLE a batch axis if it lacks one. Symbols in WANTED fit any size. */
static bool fit_shape(const Tensor *wanted, Tensor *sample) {
    Tensor fitted = *sample;
    if (wanted->rank == sample->rank + 1) {
        memcpy(fitted.dims + 1, sample->dims, (size_t)sample->rank * sizeof(Dim));
        fitted.dims[0] = 1;
        fitted.rank++;
    }
    if (tensor_count(sample) == 0 || (wanted->rank != RANK_UNKNOWN && wanted->rank != fitted.rank))
        return false;
    for (int axis = 0; axis < wanted->rank; axis++)
        if (dim_is_number(wanted->dims[axis]) && wanted->dims[axis] != fitted.dims[axis])
            return false;
    *sample = fitted;
    return true;
}

static bool refuse_shape(const DimPool *pool, const char *name, const Tensor *wanted,
                         const Tensor *sample, Error *error) {
    Text text = {0};
    tensor_describe(pool, sample, &text);
    text_printf(&text, ", but input '%s' is ", name);
    tensor_describe(pool, wanted, &text);
    error_set(error, ERROR_INPUT, "wrong shape: the sample is %s", text_string(&text));
    text_free(&text);
    return false;
}

static bool check_finite(const Tensor *sample, Error *error) {
    for (int64_t i = 0, count = tensor_count(sample); i < count; i++)
        if (!isfinite(tensor_real(sample, i)))
            return fail_input(error, "element %" PRId64 " is not a finite number", i);
    return true;
}

/* Integers for a float input are most likely pixels that have not been scaled. */
static bool fit_type(ElementType type, Tensor *sample, Error *error) {
    if (element_is_real(type) && !element_is_real(sample->type))
        return fail_input(error,
                          "the sample is %s, but the model takes %s; save it as the model "
                          "gets it, after any scaling",
                          element_name(sample->type), element_name(type));
    return sample->type == type || tensor_convert(sample, type, error);
}

static bool read_input(const char *path, const DimPool *pool, const char *name,
                       const Tensor *wanted, Tensor *sample, Error *error) {
    if (!tensor_read_npy(path, sample, error))
        return false;
    return ((fit_shape(wanted, sample) || refuse_shape(pool, name, wanted, sample, error)) &&
            fit_type(wanted->type, sample, error) && check_finite(sample, error)) ||
           fail_within(error, "%s", path);
}

bool samples_read(const Samples *samples, int index, Tensor *inputs, Error *error) {
    for (int i = 0; i < samples->input_count; i++)
        if (!read_input(samples->paths[index * samples->input_count + i], &(DimPool){0},
                        samples->names[i], &samples->inputs[i], &inputs[i], error))
            return false;
    return true;
}

const char *shape_option(const char *name, const Tensor *tensor, Arena *arena) {
    const char *option = arena_printf(arena, "%s=", name);
    for (int axis = 0; axis < tensor->rank; axis++)
        option = arena_printf(arena, "%s%s%" PRId64, option, axis ? "x" : "", tensor->dims[axis]);
    return option;
}

static bool bind_shapes(Samples *samples, const Graph *graph, Error *error) {
    const char **options =
        (const char **)arena_alloc(&samples->arena, (size_t)graph->input_count * sizeof *options);
    samples->shapes.shapes = options;
    for (int i = 0; i < graph->input_count; i++) {
        const Tensor *declared = &graph->values[graph->inputs[i]].tensor;
        Tensor *input = &samples->inputs[i];
        bool ok =
            read_input(samples->paths[i], &graph->dims, samples->names[i], declared, input, error);
        tensor_release(input);
        if (!ok)
            return false;
        if (!tensor_is_sized(declared) && input->rank > 0)
            options[samples->shapes.shape_count++] =
                shape_option(samples->names[i], input, &samples->arena);
    }
    return true;
}

static bool check_all(const Samples *samples, Error *error) {
    Tensor *inputs = xcalloc((size_t)samples->input_count, sizeof *inputs);
    bool ok = true;
    for (int index = 1; ok && index < samples->count; index++) {
        ok = samples_read(samples, index, inputs, error);
        for (int i = 0; i < samples->input_count; i++)
            tensor_release(&inputs[i]);
    }
    free(inputs);
    return ok || samples->shapes.shape_count == 0 ||
           fail_within(error, "all samples must be like the first, %s", samples->paths[0]);
}

static bool take_inputs(Samples *samples, const Graph *graph, const char *model, Error *error) {
    size_t count = (size_t)graph->input_count;
    if (count == 0)
        return fail_input(error, "%s: the model has no inputs", model);
    samples->input_count = graph->input_count;
    samples->names = (const char **)arena_alloc(&samples->arena, count * sizeof(char *));
    samples->inputs = arena_alloc(&samples->arena, count * sizeof(Tensor));
    for (int i = 0; i < graph->input_count; i++)
        samples->names[i] = arena_strdup(&samples->arena, graph->values[graph->inputs[i]].name);
    return true;
}

bool samples_open(const char *folder, const char *model, Samples *samples, Error *error) {
    *samples = (Samples){0};
    Graph graph = {0};
    bool ok = onnx_import(model, &graph, error) && take_inputs(samples, &graph, model, error) &&
              find_paths(samples, folder, error) && bind_shapes(samples, &graph, error) &&
              check_all(samples, error);
    graph_free(&graph);
    return ok;
}

void samples_free(Samples *samples) {
    arena_free(&samples->arena);
    *samples = (Samples){0};
}
