/* Polynomials in a model's symbols, fitted exactly to lists of numbers taken at sample shapes. */
#pragma once

#include "base/arena.h"
#include "hw/deployment.h"

enum { GRID_POINTS = 3 }; /* for each symbol, so that powers go up to 2 */

/* Sample shapes: every combination of the first GRID_POINTS sizes of each symbol, and then one
 * shape of the last sizes, as a check. A symbol whose range has one size keeps that size. */
typedef struct {
    int symbol_count;
    const char *names[DEPLOYMENT_MAX_SYMBOLS];
    SizeRange ranges[DEPLOYMENT_MAX_SYMBOLS];
    int64_t points[DEPLOYMENT_MAX_SYMBOLS][GRID_POINTS + 1];
} Grid;

enum { GRID_STYLES = 3 };

/* Sets the points from the ranges, in general position: none is 1 or equals another. Each STYLE
 * gives others, for when these meet a coincidence. They may lie above a range that is too short. */
void grid_place(Grid *grid, int style);
int grid_sample_count(const Grid *grid);
void grid_sample(const Grid *grid, int index, int64_t *sizes);
void grid_top(const Grid *grid, int64_t *sizes);

typedef enum {
    NUMBER_FIXED,  /* part of the structure: equal at every shape */
    NUMBER_FREE,   /* may follow the shape */
    NUMBER_EXTENT, /* likewise, but if it does, it is positive and greatest at the ranges' tops */
} NumberKind;

typedef struct {
    int64_t value;
    NumberKind kind;
    const char *owner; /* the node, for messages */
} Number;

typedef struct Fit Fit;

/* A zeroed one is empty and ready. */
typedef struct {
    Number *items;
    int count;
    const char *owner; /* of the next numbers */
    const Fit *source; /* or NULL; see numbers_pass */
    const int64_t *sizes;
    Arena arena;
} Numbers;

void numbers_own(Numbers *numbers, const char *node);

/* Adds VALUE and returns it. With a source, returns what that gives for it at the sizes instead: so
 * one walk serves both to read a structure's numbers and to change them. */
int64_t numbers_pass(Numbers *numbers, NumberKind kind, int64_t value);
void numbers_fix_bytes(Numbers *numbers, const void *data, size_t size);
void numbers_free(Numbers *numbers);

/* Lists the numbers at SIZES. */
typedef bool Probe(void *context, const int64_t *sizes, Numbers *numbers, Error *error);

struct Fit {
    Grid grid;
    Numbers first;         /* at sample 0 */
    SizeFormula *formulas; /* for each; without terms if it never changes */
};

/* Probes each of GRID's samples in order. An error names the node whose numbers fit no polynomial.
 * The caller frees FIT, even after a failure. */
bool fit_make(const Grid *grid, Probe *probe, void *context, Fit *fit, Error *error);

/* Whether the fit gives what PROBE does at SIZES. */
bool fit_check(const Fit *fit, Probe *probe, void *context, const int64_t *sizes, Error *error);
int64_t fit_value(const Fit *fit, int index, const int64_t *sizes);

/* Number INDEX plus SHIFT. The caller frees its terms. */
SizeFormula fit_formula(const Fit *fit, int index, int64_t shift);
void fit_free(Fit *fit);
