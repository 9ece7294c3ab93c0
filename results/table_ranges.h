/* The sizes that a generic entry serves, which its operator keeps as "ranges": {"m": [1, 512]}. */
#pragma once

#include <cjson/cJSON.h>

#include "kernels/op.h"

/* Of size INDEX of OP. One that varies within no recorded range may be any. */
int op_least_size(const Op *op, int index);
int op_most_size(const Op *op, int index);

/* JSON is the operator's object. Ranges are optional, and are read after what varies. */
void op_ranges_to_json(const Op *op, cJSON *json);
bool op_ranges_from_json(const cJSON *json, Op *op, Error *error);

/* Appends such as "batch=1..8 m=1..512", or nothing if no size varies. */
void op_describe_ranges(const Op *op, Text *text);
