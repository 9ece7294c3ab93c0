/* Points as users type them. */
#pragma once

#include "kernels/generator.h"
#include "results/table.h"

/* Reads "knob=value,knob=value" (spaces separate too) or a JSON object. A knob that is left out
 * keeps BASE's value, or the default's after the word "default". A size may be one that the
 * generator takes without listing it. An unknown knob or value is an input error that lists the
 * valid ones. The point may be illegal. */
bool point_parse(const Space *space, const char *text, const Config *base, Config *config,
                 Error *error);

/* NULL for a legal point, and otherwise the rule that it breaks. */
const char *point_refusal(const Space *space, const Config *config);

/* An illegal point is an input error that gives the rule and the tile's footprint. */
bool point_check(const Space *space, const Config *config, Error *error);

/* TABLE's point, or else the cost model's pick, with *ENTRY set to NULL. TABLE may be empty. */
bool point_winner(const Space *space, const Table *table, Config *config, const TableEntry **entry,
                  Error *error);

void knob_describe_value(const Knob *knob, int value, Text *text);
