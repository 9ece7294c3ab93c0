/* From quantised models to int8 operators. Each pass takes a sorted graph and leaves it sorted. */
#pragma once

#include "tuner/graph/graph.h"

/* Rewrites QLinearConv and its kin as DequantizeLinear, a float operator and QuantizeLinear. Part
 * of loading, since it needs no shapes and inference needs its result. */
bool pass_expand_qoperators(Graph *graph, Error *error);

/* Warns once of the Concats whose one scale leaves an input only a few levels. Part of loading. */
void pass_check_ranges(const Graph *graph);

/* Makes uint8 signed, moves and pools in int8, and makes int8 dense nodes and tables. Comes before
 * constants are dequantised and float operators are lowered. */
bool pass_quantised(Graph *graph, Error *error);
