/* A model made ready for a device: programs for its shapes, and the arithmetic that fits a generic
 * one to a shape. It is what a bundle holds. */
#pragma once

#include "hw/hardware.h"
#include "hw/program.h"

enum { DEPLOYMENT_MAX_SYMBOLS = 4, PORT_MAX_RANK = 8 };

/* The multiples of STEP from LOW to HIGH. */
typedef struct {
    int64_t low, high, step;
} SizeRange;

/* COEFFICIENT times, for each symbol, (its size / the variant's step for it) to its power. */
typedef struct {
    int64_t coefficient;
    int powers[DEPLOYMENT_MAX_SYMBOLS];
} SizeTerm;

/* A sum of terms; with none, it is 0. */
typedef struct {
    SizeTerm *terms;
    int term_count;
} SizeFormula;

typedef enum {
    PATCH_SIZE,   /* of the step's run-time sizes, number INDEX */
    PATCH_OFFSET, /* of the step's argument INDEX */
} PatchKind;

/* A number of a program that follows the shape. */
typedef struct {
    PatchKind kind;
    int step, index;
    SizeFormula value;
} Patch;

/* An input or output. It lies dense at the start of its buffer. */
typedef struct {
    char *name;
    int type; /* as ONNX numbers them */
    int buffer;
    int rank;
    SizeFormula dims[PORT_MAX_RANK];
} Port;

/* A program for some shapes. Its buffers and scratch suffice for the largest. One that is
 * specialised to a single shape has no patches. */
typedef struct {
    SizeRange ranges[DEPLOYMENT_MAX_SYMBOLS];
    Program program;
    Patch *patches;
    Port *inputs, *outputs;
    int patch_count, input_count, output_count;
} Variant;

/* A zeroed one is empty and ready. It owns its strings and arrays. Variants share equal blobs. */
typedef struct {
    Hardware hardware;
    char *symbols[DEPLOYMENT_MAX_SYMBOLS]; /* the model's names for its changing dimensions */
    int symbol_count;
    Variant *variants; /* the most specialised first */
    int variant_count;
    char *mixed; /* the record of a choice of precisions, as JSON; or NULL */
} Deployment;

enum { DEPLOYMENT_LIST_BYTES = 1024 };

/* Appends SEPARATOR and, for example, "height=32..640 in steps of 32, batch=1", as far as it fits.
 */
void deployment_describe_ranges(const Deployment *deployment, const SizeRange *ranges,
                                const char *separator, char list[DEPLOYMENT_LIST_BYTES]);

/* Throughout, SIZES has a size for each symbol. */

/* The first variant that fits. Otherwise NULL, and ERROR says which sizes there are. */
Variant *deployment_choose(const Deployment *deployment, const int64_t *sizes, Error *error);

/* False if the arithmetic overflows. */
bool formula_value(const SizeFormula *formula, const Variant *variant, const int64_t *sizes,
                   int64_t *value);

/* Applies the patches, for sizes that the variant fits. */
bool variant_resize(Variant *variant, const int64_t *sizes, Error *error);

/* The sizes of the largest shape that VARIANT takes. */
void variant_largest(const Variant *variant, int64_t sizes[DEPLOYMENT_MAX_SYMBOLS]);

/* Gives the dimensions and the BYTES of a port of VARIANT. Fails if they overrun its buffer. */
bool port_measure(const Port *port, const Variant *variant, const int64_t *sizes,
                  int64_t dims[PORT_MAX_RANK], size_t *bytes, Error *error);

/* Checks every program, range, patch and port, and that all variants have the same ports. */
bool deployment_validate(const Deployment *deployment, Error *error);

void variant_free(Variant *variant);
void deployment_free(Deployment *deployment);
