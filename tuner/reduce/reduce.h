/* Finds the step that makes a result wrong, and saves a small case that shows it. */
#pragma once

#include "kernels/generator.h"
#include "tuner/passes/manager.h"
#include "tuner/plan/model.h"

typedef struct {
    Device *device;
    const Hardware *hardware;
    const char *folder; /* exists; gets the reproducer */
    const char *flags;  /* end the saved command, each after a space */
    double deadline;    /* by clock_seconds; after it a fault is still named, but no more shrunk */
} Reducer;

typedef enum {
    FAULT_NONE,
    FAULT_PLAINEST, /* with everything switched off */
    FAULT_PASS,
    FAULT_REWRITE,
    FAULT_FUSION,
    FAULT_PLACEMENT,
    FAULT_MEMORY_PLAN,
    FAULT_CONFIGURATION,
    FAULT_KNOB,
    FAULT_EPILOGUE,
    FAULT_THREADS,
} FaultKind;

/* Zero it to start, and free its arena, which holds the strings. */
typedef struct {
    FaultKind kind;
    const char *step;    /* the name of the pass, rule, node or knob */
    const char *symptom; /* the first wrong element, or how the run ended */
    const char *smallest, *command;
    const char **notes, **files;
    int note_count, file_count;
    int runs;
    bool cut_short; /* by the deadline */
    Arena arena;
} Finding;

/* A kernel: an operator and one point of its space. */
typedef struct {
    const Generator *generator;
    Op op;
    int threads;
    const char *config; /* as point_parse takes it, over the default */
} Suspect;

typedef struct {
    const Graph *graph;     /* as model_load leaves it */
    const Tensor *inputs;   /* in the graph's order */
    const Tensor *expected; /* NULL, or for each output; those without content are unknown */
    PlanOptions options;
    const PassRow *passes; /* as PassOptions.list */
} SuspectModel;

/* Each is true also if it finds no fault, and then saves nothing. */
bool reduce_kernel(const Reducer *reducer, const Suspect *suspect, Finding *finding, Error *error);
bool reduce_model(const Reducer *reducer, const SuspectModel *model, Finding *finding,
                  Error *error);

const char *fault_kind_name(FaultKind kind);

/* WORD as a shell reads it back, held by ARENA. */
const char *shell_word(const char *word, Arena *arena);
