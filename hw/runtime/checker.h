/* Judges what the code of a checked module does. Such a module reports each access to memory, and
 * each value that is out of range, through two functions that it is given at load. */
#pragma once

#include "hw/runtime/module.h"
#include "hw/runtime/pool.h"
#include "hw/runtime/region.h"

/* Gives MODULE those functions. False if it was not built checked. */
bool checker_attach(const Module *module);

typedef struct {
    const Program *program;
    const CpuCall *call;
    const Module *module;
    CpuFunction *function;
    void *const *arguments;
    const Region *scratch; /* for each thread */
} CheckedCall;

/* Runs the parts of CALL. A part ends at a failed assertion, before the access that it is about,
 * and the first failure is the error. */
bool checker_run(const CheckedCall *call, Pool *pool, Error *error);

/* Whether ERROR, from a run, is a failed assertion. */
bool checker_gave(const Error *error);
