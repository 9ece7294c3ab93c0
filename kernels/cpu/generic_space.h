/* The space of a generic kernel. Its knobs, rules and code are those of a nominal shape, so they
 * are the same whatever shape the operator holds. */
#pragma once

#include "kernels/cpu/lowering.h"

/* Space.facts of the generic generator. */
typedef struct {
    CpuLowerings concrete; /* first, so that the space also reads as one of its own shape */
    CpuLowerings nominal_facts;
    Space nominal;
} GenericFacts;

static inline const Space *cpu_nominal(const Space *space) {
    return &((const GenericFacts *)space->facts)->nominal;
}

bool cpu_open_generic_space(Space *space, Error *error);

/* The parts of each step. */
int cpu_generic_parts(const Space *space);

/* The static point that is most like CONFIG at the operator's own shape, with the tiles that the
 * kernel would cut there. Only the first FIXED knobs are read. */
Config cpu_concrete_config(const Space *space, const Config *config, int fixed);
