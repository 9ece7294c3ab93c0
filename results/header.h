/* A table as one self-contained header, valid as C99 and as C++. See docs/deployment.md. */
#pragma once

#include "results/table.h"

#define HEADER_DEFAULT_PREFIX "nputune_table"

/* Appends the whole file, in which every name starts with PREFIX. Refuses a prefix or a knob whose
 * name is no identifier. */
bool table_format_header(const Table *table, const char *prefix, Text *text, Error *error);
