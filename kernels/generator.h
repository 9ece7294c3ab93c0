/* What a target must provide for its kernels to be searched, checked and built. */
#pragma once

#include "hw/program.h"
#include "kernels/space.h"

typedef enum { OPERAND_INPUT, OPERAND_B, OPERAND_RESIDUAL, OPERAND_OUTPUT, OPERAND_COUNT } Operand;

/* Where a kernel's tensors are, in the target's layout. OPERAND_B is used only without const_b. */
typedef struct {
    BufferRef tensors[OPERAND_COUNT];
    /* The channels of the wider tensor of which this is a view, or 0 if it is dense. */
    int pitches[OPERAND_COUNT];
} Bindings;

/* A program under construction. Its CPU steps name functions of SOURCE, which build_compile turns
 * into the module that they refer to. Zero it to start. */
typedef struct {
    Program program;
    Text source;
    int functions; /* made so far: keeps their names apart */
    bool frugal;   /* compile in less memory, and a little more time */
    bool untimed;  /* the code's own speed does not count, so compile it sooner */
    bool uncached; /* always run the compiler, as a check of it must */
    bool checked;  /* kernels assert bounds, ranges and that no int32 sum overflows */
} Build;

/* An operator's plain tensors (see op.h). Those that it lacks are NULL. */
typedef struct {
    const void *input, *b, *residual;
} OpInputs;

/* A right kernel is within absolute + relative * |reference|. */
typedef struct {
    double absolute, relative;
} Tolerance;

typedef enum {
    VIEW_LOOPS,     /* the tiled nest, in a few lines */
    VIEW_SETS,      /* the isl sets and dependences that the point adds to the operator's */
    VIEW_SCHEDULE,  /* its isl schedule tree */
    VIEW_FOOTPRINT, /* the bytes of one tile, and the memory that must hold them */
} View;

/* The multiples of MULTIPLE from LOW to HIGH that divide DIVIDEND. All zero stands for none. */
typedef struct {
    int low, high, multiple, dividend;
} Sizes;

typedef struct Generator {
    const char *layout; /* its name in keys */

    /* Why points are refused: reasons[check(...)], where index 0 stands for "legal". */
    const char *const *reasons;
    int reason_count;

    /* Adds the knobs to a space whose other fields are set. */
    bool (*open)(Space *space, Error *error);

    /* Looks only at the first FIXED knobs, and returns a reason only if it rules out every point
     * that begins so. With all knobs fixed, 0 means legal. Takes well under a microsecond. */
    int (*check)(const Space *space, const Config *config, int fixed);

    /* A legal point chosen by a simple rule: what a user would get without tuning. */
    Config (*default_config)(const Space *space);

    /* Adds the constants, temporaries, source and steps of one kernel. Safe from several threads,
     * each with its own Build. The CPU's takes NULL for CONSTANTS, and then adds just the source.
     */
    bool (*emit)(const Space *space, const Config *config, const OpConstants *constants,
                 const Bindings *bindings, Build *build, Error *error);

    /* A plain tensor in the target's layout, for the caller to release. If PADDING is not NULL it
     * gets an Expectation's "ignored" blob. NULL where the layout is the plain one. */
    Blob *(*arrange)(const Space *space, Operand operand, const void *plain, Blob **padding,
                     Error *error);

    /* The plain output by the target's own arithmetic. NULL where that is reference_run's. */
    bool (*reference)(const Space *space, const OpConstants *constants, const OpInputs *inputs,
                      void *output, Error *error);

    /* On a sample. NULL where that is sample_tolerance's. */
    Tolerance (*tolerance)(const Space *space);

    /* The values of a size knob, beyond those listed, that all the members here can take. May be
     * NULL. */
    Sizes (*unlisted)(const Space *space, int knob);

    /* Appends one view of a legal point, for explain. VIEW_FOOTPRINT also takes an illegal one. */
    bool (*describe)(const Space *space, const Config *config, View view, Text *text, Error *error);
} Generator;

/* Compiles the source, if any, for CPU with $CC (or the usual compiler for its architecture) and
 * adds it to the program as module 0. An error shows the command and what it printed. Modules are
 * cached in memory and on disk, so the same source is compiled once. Safe from several threads. */
bool build_compile(Build *build, const CpuDescription *cpu, Error *error);
void build_free(Build *build);
