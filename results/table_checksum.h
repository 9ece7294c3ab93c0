/* A table's checksum covers its values, and not how they are spelled: line ends, indentation,
 * escapes, the form of numbers and the order of an object's fields do not count. */
#pragma once

#include <cjson/cJSON.h>

#include "base/error.h"

typedef struct {
    char digits[17];
} TableChecksum;

/* Of everything in TABLE but its field "checksum". Tables in use depend on every detail of it. */
TableChecksum table_checksum(const cJSON *table);

/* A table that has no checksum passes. */
bool table_verify_checksum(const cJSON *table, Error *error);
