/* isl's objects as text for people. */
#pragma once

#include <isl/schedule.h>

#include "base/text.h"

/* Appends NOTATION under TITLE, with each statement's part on a line of its own. Frees NOTATION. */
void poly_print_notation(const char *title, char *notation, Text *text);

/* Appends SCHEDULE as block YAML, and frees it. False if it is NULL. */
bool poly_print_tree(isl_schedule *schedule, Text *text);
