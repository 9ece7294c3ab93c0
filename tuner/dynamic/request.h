/* One run of a model whose table records ranges: which shape is meant, and its generic network. */
#pragma once

#include "tuner/dynamic/family.h"

/* Finds the SIZES that OPTIONS gives the symbols of SHAPES in the model at PATH; any that it leaves
 * open are those of the hottest shape. Then adds those, and the fixed sizes, to OPTIONS, held by
 * ARENA and SHAPES. False, with OPTIONS unchanged, if they do not bind that model together. */
bool request_find_sizes(const char *path, const Shapes *shapes, ShapeOptions *options,
                        int64_t *sizes, Arena *arena);

/* If the model at PATH is bound by SHAPES but for its inputs' first axes, fixes those at 1, with a
 * warning. Leaves any fault of the model or of SHAPES for its loading to report. */
void request_default_batch(const char *path, Shapes *shapes);

/* Whether the generic program takes SIZES. */
bool family_takes(const Family *family, const int64_t *sizes);

/* The generic program, patched for SIZES as a bundle's would be, in REPORT's network. INPUTS have
 * that shape. The caller frees REPORT, even after a failure. */
bool family_network(Family *family, const int64_t *sizes, const Tensor *inputs,
                    FamilyReport *report, Error *error);
