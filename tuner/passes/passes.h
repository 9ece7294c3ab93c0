/* What is done to an imported graph, in the order of use. */
#pragma once

#include "tuner/graph/graph.h"
#include "tuner/workload.h"

/* Folding makes at most this much in one graph, and so many times its own weights' bytes more. */
enum { FOLDING_MAX_BYTES = 256 << 20, FOLDING_WEIGHT_FACTOR = 16 };
enum { FOLDING_MAX_ELEMENTS = 1 << 24 }; /* in one result */

/* Puts the sizes of OPTIONS, which may be NULL, in place of symbols in the declared shapes. */
bool pass_bind(Graph *graph, const ShapeOptions *options, Error *error);

/* Refuses a graph whose inputs are not all sized, naming each gap and the option that fills it. */
bool pass_require_bound(const Graph *graph, Error *error);

/* Refuses a graph with an input or output past MAX_TENSOR_BYTES, which can be tuned but not run. */
bool pass_require_small_interface(const Graph *graph, Error *error);

/* Gives values their types and shapes, and replaces nodes with constant results by those results.
 * DequantizeLinear stays, since it marks an int8 operator. Where a shape cannot be inferred, the
 * declared one is kept. Leaves the graph sorted. */
bool pass_infer(Graph *graph, Error *error);

/* Imports the ONNX file, binds its sizes and infers its shapes. Warns once of unknown operators.
 * The caller frees GRAPH, even after a failure. */
bool model_load(const char *path, const ShapeOptions *options, Graph *graph, Error *error);
