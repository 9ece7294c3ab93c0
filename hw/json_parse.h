/* JSON from outside. cJSON recurses and allocates for each value, so their depth and number are
 * checked first. */
#pragma once

#include <cjson/cJSON.h>

#include "base/error.h"

enum { JSON_MAX_NESTING = 64, JSON_MAX_VALUES = 5000000 };

/* Reads TEXT up to its NUL. The caller deletes the result. An error names the line or the limit. */
cJSON *json_parse(const char *text, Error *error);

/* The limits alone. */
bool json_check_limits(const char *text, Error *error);
