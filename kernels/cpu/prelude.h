/* The vector primitives that all generated CPU code calls. Their text is in prelude/. */
#pragma once

#include "kernels/generator.h"

/* Starts BUILD's source with the primitives of ISA, unless it has been started. */
void cpu_start_source(Build *build, Isa isa);

/* Adds what generic kernels share to a source that has been started, unless it is there. */
void cpu_add_walk(Build *build);

/* Adds a constant buffer. Takes CONTENT, which is NULL after a failure. */
bool cpu_add_constant(Build *build, const char *name, Blob *content, BufferRef *reference);

/* The floats in one vector. */
int cpu_lanes(Isa isa);

/* Writes a 256-entry table, indexed by value + 128, in the order that ISA's look_up reads. */
void cpu_pack_table(Isa isa, const int8_t *table, signed char *packed);
