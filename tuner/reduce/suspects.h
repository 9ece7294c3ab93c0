/* The kernels that a command line asks to have reduced. */
#pragma once

#include "tuner/reduce/reduce.h"

typedef struct {
    const char *name; /* of a row or node that it serves */
    Suspect kernel;
} NamedSuspect;

/* Set the first fields and zero the rest. The caller frees ITEMS and ARENA. */
typedef struct {
    const Hardware *hardware;
    const char *only; /* the value of --op, or NULL */
    NamedSuspect *items;
    int count;
    Arena arena;
} Suspects;

/* The workload's one operator, or the one that is asked for, at CONFIG. */
bool suspects_from_config(Suspects *suspects, const Workload *workload, const char *config,
                          int threads, Error *error);

/* The winners of the table's entries; with a WORKLOAD, only those of its operators. */
bool suspects_from_table(Suspects *suspects, const Workload *workload, const Table *table,
                         Error *error);

/* The trials in FOLDER that failed; with a WORKLOAD, only those of its operators. HARDWARE, which
 * is that of SUSPECTS, becomes the description that they were tried under. */
bool suspects_from_store(Suspects *suspects, const Workload *workload, const char *folder,
                         Hardware *hardware, Error *error);
