#include "results/table_checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"

static uint64_t hash_text(const char *text, uint64_t seed) {
    return hash_bytes(text, strlen(text), seed);
}

/* An object is the sum of its fields, so that their order does not count. SKIPPED may be NULL. */
static uint64_t hash_value(const cJSON *json, const cJSON *skipped) {
    if (cJSON_IsString(json))
        return hash_text(json->valuestring, 's');
    if (cJSON_IsNumber(json)) {
        double value = json->valuedouble == 0 ? 0 : json->valuedouble; /* never -0 */
        return hash_bytes(&value, sizeof value, 'n');
    }
    if (!cJSON_IsArray(json) && !cJSON_IsObject(json))
        return hash_text(cJSON_IsNull(json) ? "null" : cJSON_IsTrue(json) ? "true" : "false", 'w');
    uint64_t hash = cJSON_IsArray(json) ? 'a' : 'o';
    for (const cJSON *item = json->child; item; item = item->next) {
        if (item == skipped)
            continue;
        uint64_t part = hash_value(item, NULL);
        hash = cJSON_IsArray(json) ? hash_bytes(&part, sizeof part, hash)
                                   : hash + hash_text(item->string, part);
    }
    return hash;
}

static const cJSON *recorded_checksum(const cJSON *table) {
    return cJSON_GetObjectItemCaseSensitive(table, "checksum");
}

TableChecksum table_checksum(const cJSON *table) {
    TableChecksum checksum;
    snprintf(checksum.digits, sizeof checksum.digits, "%016" PRIx64,
             hash_value(table, recorded_checksum(table)));
    return checksum;
}

bool table_verify_checksum(const cJSON *table, Error *error) {
    const cJSON *recorded = recorded_checksum(table);
    if (!recorded)
        return true;
    TableChecksum actual = table_checksum(table);
    return (cJSON_IsString(recorded) && strcmp(recorded->valuestring, actual.digits) == 0) ||
           fail_input(error,
                      "damaged or edited: its checksum does not match. To keep a deliberate edit "
                      "or merge, set \"checksum\" to \"%s\", or delete that field",
                      actual.digits);
}
