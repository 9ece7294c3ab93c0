/* How often each shape occurs, and what follows from that: the shapes to specialise, and those at
 * which generic kernels are timed. */
#pragma once

#include "tuner/dynamic/shapes.h"

enum { DEMAND_MAX_ROWS = 100000 };

/* A zeroed one stands for "every shape is as likely as any other". */
typedef struct {
    Shape *shapes; /* distinct, with shares that sum to 1 */
    int count;
    Arena arena;
} Demand;

/* Reads a CSV file with a column for each symbol of SHAPES, and "count". Adds up rows of one shape.
 * Warns of rows outside the ranges and of other columns, and leaves them out. The caller frees
 * DEMAND, even after a failure. */
bool demand_read(const char *path, const Shapes *shapes, Demand *demand, Error *error);
void demand_free(Demand *demand);

/* Whether more than MOST shapes can occur, so that some need generic kernels. */
bool shapes_need_generic(const Shapes *shapes, int most);

/* The work of one run at SIZES, in any unit. */
typedef double ShapeCost(const void *context, const int64_t *sizes);

/* COST at SIZES; or, if there are generic kernels, at the nearest shape that they serve. */
double shape_cost(const Shapes *shapes, const int64_t *sizes, ShapeCost *cost, const void *context);

/* Warns of each symbol that has sizes between the steps that the generic kernels take. */
void shapes_warn_of_steps(const Shapes *shapes);

/* Chooses at most MOST hot shapes, by share times COST. If SHAPES has generic kernels, its served
 * ranges must be set; a shape outside them that is counted, listed or a corner of the ranges then
 * comes first, and it is an error if there is no room for it. */
bool demand_choose_hot(const Demand *demand, int most, ShapeCost *cost, const void *context,
                       Shapes *shapes, Error *error);

/* Gives the slots of the coolest hot shapes to bands, while those are likely to gain more. There
 * are none without counts, or if several dimensions change. */
void demand_choose_bands(const Demand *demand, ShapeCost *cost, const void *context,
                         Shapes *shapes);

/* Shapes that each stand for an equal share of BAND's runs. The middle one becomes its typical
 * shape. */
void demand_sample_band(const Demand *demand, const Shapes *shapes, Shape *band,
                        Shape samples[OP_MAX_SHAPES]);

/* After those: shapes that each stand for an equal share of the runs that are left to the generic
 * kernels, ascending. The first is small and odd, to try their edges. The middle one becomes the
 * typical shape. */
void demand_choose_samples(const Demand *demand, Shapes *shapes, Shape samples[OP_MAX_SHAPES]);
