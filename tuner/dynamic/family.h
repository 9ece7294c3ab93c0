/* A model whose shapes follow a few symbols, under one plan for all of them. */
#pragma once

#include "hw/deployment.h"
#include "tuner/dynamic/shapes.h"
#include "tuner/runner/network.h"

typedef struct Family Family;

/* One dense step of the generic program, at one shape. */
typedef struct {
    Op op; /* with its varying bits, which are 0 if the layer is the same at every shape */
    TargetKind target;
    const char *const *names; /* of its dense nodes; they last as long as the family */
    int name_count;
} FamilyLayer;

/* Traces the model at PATH, for COUNT SYMBOLS with these RANGES, in which a step of 0 is to be
 * found. OPTIONS' shapes bind the other dimensions, and must not name these. The plan depends on
 * the ranges and the options, and a table gives it only its passes, its precision and its kernels:
 * so tuning and deployment find the same one. Borrows what OPTIONS points to. NULL if no one
 * program serves the ranges. */
Family *family_open(const char *path, const PlanOptions *options, const char *const *symbols,
                    const SizeRange *ranges, int count, Error *error);

/* The same for the symbols and the fixed sizes of SHAPES, which it borrows. */
Family *family_open_shapes(const char *path, const PlanOptions *options, const Shapes *shapes,
                           Error *error);
void family_close(Family *family);

/* The sizes of SYMBOL that the generic program takes. They may start below those asked for. */
SizeRange family_range(const Family *family, int symbol);

int family_layer_count(const Family *family);

/* Layer INDEX at SIZES, which has a size from family_range for each symbol. It is cheap. */
FamilyLayer family_layer(const Family *family, int index, const int64_t *sizes);

/* What a generic program was built from, for reports. */
typedef struct {
    Network network;     /* its steps and outputs; the program is the variant's */
    const char **misses; /* each a node and its key, of the layers that the table lacks */
    int miss_count;
    Arena arena;
} FamilyReport;

/* Makes family_build take the kernels of BAND, for its sizes alone. NULL is the whole range. */
void family_use_band(Family *family, const Shape *band);

/* Builds and compiles the generic program. The caller frees VARIANT, as part of a Deployment, and
 * REPORT, even after a failure. */
bool family_build(Family *family, Variant *variant, FamilyReport *report, Error *error);
void family_report_free(FamilyReport *report);

/* The layers that a table lacks. A zeroed one is empty; its owner frees LINES. */
typedef struct {
    int count, hits; /* the latter: those that it has */
    Text lines;      /* for each of the first few, a line that starts with its newline */
} Misses;

enum { MISSES_NAMED = 8 };

void misses_add_plan(Misses *misses, const Graph *graph, const Plan *plan);

/* Everything for a table that records ranges or lists of sizes, which is OPTIONS' table: a variant
 * for each hot shape and each band, and then the generic one. Adds the layers that the table lacks
 * to MISSES. The caller frees DEPLOYMENT, even after a failure. */
bool family_deploy(const char *path, const PlanOptions *options, Deployment *deployment,
                   Misses *misses, Error *error);
