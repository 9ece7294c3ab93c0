/* Movement of quantised values as QDQ models write it. */
#pragma once

#include "tuner/graph/graph.h"

/* QOperator models pool, reshape and split the integers themselves. Puts each such node between a
 * DequantizeLinear and a QuantizeLinear of its input's scale, which changes no result. GRAPH is as
 * model_load leaves it, and stays so. */
bool pass_lift_integer_moves(Graph *graph, Error *error);
