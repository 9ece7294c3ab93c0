/* A model as its file gives it, from which a graph is made for each sample shape. */
#pragma once

#include "tuner/dynamic/fit.h"
#include "tuner/graph/graph.h"
#include "tuner/workload.h"

typedef struct {
    Graph graph;
    ShapeOptions fixed; /* borrowed */
    Grid grid;          /* its symbols, and the ranges that one program can serve */
    bool singles_out;   /* a size, by testing for it; then every size is checked */
} ModelSource;

/* Imports PATH, and checks that FIXED and the symbols of WANTED bind its inputs. The caller frees
 * the graph, even after a failure. */
bool source_import(const char *path, const ShapeOptions *fixed, const Grid *wanted,
                   ModelSource *source, Error *error);

/* Settles the ranges' least sizes, and their steps where those are 0. Then every shape in them has
 * the same nodes, whose sizes follow polynomials. */
bool source_settle(ModelSource *source, Error *error);

/* The model at SIZES as model_load would leave it, but with no constant that follows the shape,
 * except for a few whole numbers. It borrows from SOURCE. The caller frees GRAPH, even after a
 * failure. */
bool source_bind(const ModelSource *source, const int64_t *sizes, Graph *graph, Error *error);
