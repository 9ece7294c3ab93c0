/* Moves through any target's tile space, knowing only its knobs and its check. */
#pragma once

#include "kernels/generator.h"

/* A choice's first value, a tile's whole extent, and otherwise the least. */
int knob_plainest(const Knob *knob);

/* The legal point nearest to WANTED, the early knobs first. Knob PINNED, unless it is -1, has
 * exactly its wanted value. False if a bounded search finds none. */
bool point_nearest(const Space *space, const Config *wanted, int pinned, Config *point);

/* POINT with KNOB as plain as is legal. Other knobs move only if they must, and MAY_MOVE_OTHERS.
 * False if it can be no plainer. */
bool point_plainer(const Space *space, const Config *point, int knob, bool may_move_others,
                   Config *plainer);

/* The point of TO that is most like POINT of FROM. What was plainest stays so. */
bool point_adapt(const Space *from, const Config *point, const Space *to, Config *adapted);
