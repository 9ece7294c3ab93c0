/* The networks that a table's entries make up. There is one, unless the model was tuned for
 * changing shapes: then each hot shape is one, and so is the generic program. Times of different
 * networks must not be added. */
#pragma once

#include "results/table.h"

typedef struct {
    const char *serves; /* such as "sequence=128" or "sequence=1..512"; NULL for the only one */
    bool generic;       /* its times are means over its shapes */
    double share;       /* of all runs, or 0 if that is unknown */
    size_t bytes;       /* as TimingOptions' network_bytes, or 0 for the only one */
    int *counts;        /* of each entry in one run; 0 for those that it does not use */
    bool band;          /* generic, for a part of the range */
} TableNetwork;

typedef struct {
    TableNetwork *items; /* at least one; the hottest first */
    int count;
} TableNetworks;

/* ARENA holds the result. */
TableNetworks table_networks(const Table *table, Arena *arena);

/* The first that uses entry number ENTRY, or else the first of all. */
const TableNetwork *networks_owner(TableNetworks networks, int entry);

/* What entry number ENTRY serves, joined by "; " and held by ARENA. NULL for a single network. */
const char *networks_served(TableNetworks networks, int entry, Arena *arena);

/* Whether a band uses entry number INDEX of the table. */
bool table_entry_in_band(TableNetworks networks, int index);
