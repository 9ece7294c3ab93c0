#include "results/table_ranges.h"

#include <limits.h>
#include <math.h>

static bool varies(const Op *op, int index) {
    return op->varying >> index & 1;
}

static bool has_range(const Op *op, int index) {
    return varies(op, index) && op->most.sizes[index] > 0;
}

int op_least_size(const Op *op, int index) {
    if (!varies(op, index))
        return op_shape(op).sizes[index];
    return has_range(op, index) ? op->least.sizes[index] : 1;
}

int op_most_size(const Op *op, int index) {
    if (!varies(op, index))
        return op_shape(op).sizes[index];
    return has_range(op, index) ? op->most.sizes[index] : INT_MAX;
}

void op_ranges_to_json(const Op *op, cJSON *json) {
    cJSON *ranges = NULL;
    for (int i = 0; i < OP_VARYING_SIZES; i++) {
        if (!has_range(op, i))
            continue;
        const int ends[] = {op->least.sizes[i], op->most.sizes[i]};
        ranges = ranges ? ranges : cJSON_AddObjectToObject(json, "ranges");
        cJSON_AddItemToObject(ranges, op_size_name(op->kind, i), cJSON_CreateIntArray(ends, 2));
    }
}

bool op_ranges_from_json(const cJSON *json, Op *op, Error *error) {
    const cJSON *ranges = cJSON_GetObjectItemCaseSensitive(json, "ranges");
    for (int i = 0; i < OP_VARYING_SIZES; i++) {
        const char *name = op_size_name(op->kind, i);
        const cJSON *ends = cJSON_GetObjectItemCaseSensitive(ranges, name);
        if (!ends)
            continue;
        double least = cJSON_GetNumberValue(cJSON_GetArrayItem(ends, 0));
        double most = cJSON_GetNumberValue(cJSON_GetArrayItem(ends, 1));
        if (!varies(op, i) || !(least >= 1 && least <= most && most <= INT_MAX) ||
            least != floor(least) || most != floor(most))
            return fail_input(error, "ranges: %s must be varying, and have a least and a most size",
                              name);
        op->least.sizes[i] = (int)least;
        op->most.sizes[i] = (int)most;
    }
    return true;
}

void op_describe_ranges(const Op *op, Text *text) {
    const char *before = "";
    for (int i = 0; i < OP_VARYING_SIZES; i++) {
        if (!varies(op, i))
            continue;
        text_printf(text, "%s%s=", before, op_size_name(op->kind, i));
        if (has_range(op, i))
            text_printf(text, "%d..%d", op->least.sizes[i], op->most.sizes[i]);
        else
            text_printf(text, "any");
        before = " ";
    }
}
