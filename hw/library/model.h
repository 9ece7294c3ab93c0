/* An open bundle. The public functions call these under the model's guard. */
#pragma once

#include "base/memory.h"
#include "hw/agent/npu.h"
#include "hw/bundle/bundle.h"
#include "hw/library/nputune_rt.h"
#include "hw/runtime/executor.h"

/* A variant is loaded when a shape first needs it, and stays so. */
typedef struct {
    Executor *executor;
    DmaSimulator *simulator;               /* or NULL */
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS]; /* for which it was loaded */
} LoadedVariant;

typedef struct {
    NputuneTensor tensor;
    int64_t dims[PORT_MAX_RANK];
} ShownPort;

struct NputuneModel {
    MemoryGuard guard;
    Bundle bundle;
    Machine machine;
    Npu npu;
    Pool *pool;
    LoadedVariant *loaded; /* for each variant */
    Variant *variant;      /* that takes the present shape */
    ShownPort *ports;      /* its inputs, and then its outputs */
    NputuneSymbol symbols[DEPLOYMENT_MAX_SYMBOLS];
    double run_seconds;
};

/* MODEL starts zeroed, and the caller unloads it even after a failure. */
bool library_load(NputuneModel *model, const char *path, const NputuneOptions *options,
                  Error *error);
void library_unload(NputuneModel *model);

bool library_resize(NputuneModel *model, const int64_t *sizes, Error *error);
bool library_run(NputuneModel *model, Error *error);
