/* The public functions: they check their arguments, and keep the caller's thread as it was. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "hw/library/model.h"

enum {
    KNOWN_FLAGS = NPUTUNE_EMULATE | NPUTUNE_OTHER_CPU | NPUTUNE_LITTLE_CORES | NPUTUNE_NO_PINNING |
                  NPUTUNE_MAP_FILE,
    MAX_OPTIONS_BYTES = 4096,
};

typedef struct {
    NputuneModel *model;
    const char *path;
    NputuneOptions options;
    const int64_t *sizes;
} Request;

static _Thread_local Error latest;

const char *nputune_version(void) {
    return NPUTUNE_VERSION;
}

const char *nputune_error(void) {
    return latest.message;
}

static NputuneStatus status_of(bool ok) {
    return ok ? NPUTUNE_OK : latest.kind == ERROR_INPUT ? NPUTUNE_REFUSED : NPUTUNE_FAILED;
}

/* Kernels were checked with the default rounding and no traps, which new threads inherit here. */
static bool perform(bool (*work)(void *request, Error *error), Request *request) {
    NputuneModel *model = request->model;
    Error error;
    fenv_t environment;
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    bool ok = memory_guard_call(&model->guard, work, request, &error);
    fesetenv(&environment);
    if (ok)
        return true;
    if (model->pool)
        pool_leave(model->pool);
    latest = error;
    return false;
}

/* The structure of a later release is taken if the fields that this one lacks are zero. */
static bool read_options(const NputuneOptions *given, NputuneOptions *options) {
    if (!given)
        return true;
    if (given->size < offsetof(NputuneOptions, threads) + sizeof given->threads ||
        given->size > MAX_OPTIONS_BYTES)
        return fail_input(&latest, "options: 'size' must be sizeof(NputuneOptions)");
    memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
    bool unknown = options->flags & ~(unsigned)KNOWN_FLAGS;
    for (size_t i = sizeof *options; i < given->size; i++)
        unknown |= ((const char *)given)[i] != 0;
    if (unknown)
        return fail_input(&latest, "options: one is unknown to release %s", NPUTUNE_VERSION);
    return (options->threads >= 0 && options->threads <= PROGRAM_MAX_THREADS) ||
           fail_input(&latest, "options: 'threads' must be from 0 to %d", PROGRAM_MAX_THREADS);
}

static bool load(void *context, Error *error) {
    Request *request = context;
    return library_load(request->model, request->path, &request->options, error);
}

NputuneStatus nputune_open(const char *path, const NputuneOptions *options, NputuneModel **model) {
    Request request = {.path = path};
    if (model)
        *model = NULL;
    if (!path || !model)
        return status_of(fail_input(&latest, "nputune_open needs a path and a place for a model"));
    if (!read_options(options, &request.options))
        return NPUTUNE_REFUSED;
    request.model = calloc(1, sizeof *request.model);
    if (!request.model)
        return status_of(fail_work(&latest, "out of memory"));
    bool ok = perform(load, &request);
    if (ok)
        *model = request.model;
    else
        nputune_close(request.model);
    return status_of(ok);
}

void nputune_close(NputuneModel *model) {
    if (!model)
        return;
    fenv_t environment;
    feholdexcept(&environment);
    memory_guard_free(&model->guard);
    library_unload(model);
    free(model);
    fesetenv(&environment);
}

int nputune_input_count(const NputuneModel *model) {
    return model ? model->variant->input_count : 0;
}

int nputune_output_count(const NputuneModel *model) {
    return model ? model->variant->output_count : 0;
}

int nputune_symbol_count(const NputuneModel *model) {
    return model ? model->bundle.deployment.symbol_count : 0;
}

const NputuneTensor *nputune_input(const NputuneModel *model, int index) {
    return index >= 0 && index < nputune_input_count(model) ? &model->ports[index].tensor : NULL;
}

const NputuneTensor *nputune_output(const NputuneModel *model, int index) {
    return index >= 0 && index < nputune_output_count(model)
               ? &model->ports[nputune_input_count(model) + index].tensor
               : NULL;
}

const NputuneSymbol *nputune_symbol(const NputuneModel *model, int index) {
    return index >= 0 && index < nputune_symbol_count(model) ? &model->symbols[index] : NULL;
}

static bool resize(void *context, Error *error) {
    const Request *request = context;
    return library_resize(request->model, request->sizes, error);
}

NputuneStatus nputune_set_sizes(NputuneModel *model, const int64_t *sizes, int count) {
    if (!model)
        return status_of(fail_input(&latest, "nputune_set_sizes needs a model"));
    if (count != nputune_symbol_count(model) || (count && !sizes))
        return status_of(fail_input(&latest, "the model needs %d sizes, and was given %d",
                                    nputune_symbol_count(model), sizes ? count : 0));
    return status_of(perform(resize, &(Request){model, .sizes = sizes}));
}

int nputune_is_specialised(const NputuneModel *model) {
    return model && model->variant->patch_count == 0;
}

static bool run(void *context, Error *error) {
    return library_run(((Request *)context)->model, error);
}

NputuneStatus nputune_run(NputuneModel *model) {
    return status_of(model ? perform(run, &(Request){model})
                           : fail_input(&latest, "nputune_run needs a model"));
}

double nputune_run_seconds(const NputuneModel *model) {
    return model ? model->run_seconds : 0;
}

const char *nputune_time_source(const NputuneModel *model) {
    return model ? source_name(model->machine.source) : "";
}
