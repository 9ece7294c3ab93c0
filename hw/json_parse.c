#include "hw/json_parse.h"

/* From the quotation mark that opens a string to its last character. */
static const char *skip_string(const char *at) {
    while (at[1] && *++at != '"')
        at += *at == '\\' && at[1];
    return at;
}

bool json_check_limits(const char *text, Error *error) {
    int depth = 0, values = 1;
    for (const char *at = text; *at; at++) {
        if (*at == '"')
            at = skip_string(at);
        else if (*at == ']' || *at == '}')
            depth--;
        else if ((*at == '[' || *at == '{') && ++depth > JSON_MAX_NESTING)
            return fail_input(error, "JSON nested deeper than the limit of %d", JSON_MAX_NESTING);
        else if ((*at == '[' || *at == '{' || *at == ',') && ++values > JSON_MAX_VALUES)
            return fail_input(error, "more than the limit of %d JSON values", JSON_MAX_VALUES);
    }
    return true;
}

cJSON *json_parse(const char *text, Error *error) {
    if (!json_check_limits(text, error))
        return NULL;
    const char *end = text;
    cJSON *json = cJSON_ParseWithOpts(text, &end, true);
    if (json)
        return json;
    int line = 1;
    for (const char *at = text; at < end; at++)
        line += *at == '\n';
    error_set(error, ERROR_INPUT, "line %d: cut short, or not valid JSON in UTF-8", line);
    return NULL;
}
