/* An operator tiled by LoopLevels, outermost first. A level cuts the tile of the last level over
 * the same loop, and is left out if it makes just one tile. */
#pragma once

#include "kernels/poly/footprint.h"

/* Appends its isl schedule tree, as block YAML. Refuses what poly_check_nest does. */
bool poly_describe_tree(const Op *op, const LoopLevel *levels, int count, Text *text, Error *error);

/* Appends its loops, one a line, and then the size of the innermost tile. */
void poly_describe_nest(const Op *op, const LoopLevel *levels, int count, Text *text);

/* The distinct elements that the tile of SIZE iterations from FIRST touches, counted by isl from
 * the access relations. The operator's extents clip the tile. Input includes any padding. */
bool poly_count_footprint(const Op *op, const int first[DIM_COUNT], const int size[DIM_COUNT],
                          Footprint *footprint, Error *error);
