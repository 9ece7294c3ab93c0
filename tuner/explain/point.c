#include "tuner/explain/point.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tuner/search/enumerate.h"
#include "tuner/targets.h"

static const char separators[] = ", \t\r\n";

void knob_describe_value(const Knob *knob, int value, Text *text) {
    if (knob->labels)
        text_printf(text, "%s", knob->labels[value]);
    else
        text_printf(text, "%d", value);
}

static Sizes unlisted_sizes(const Space *space, int knob) {
    return space->generator->unlisted && !space->knobs[knob].labels
               ? space->generator->unlisted(space, knob)
               : (Sizes){0};
}

static bool refuse_knob(const Space *space, const char *name, Error *error) {
    Text names = {0};
    for (int i = 0; i < space->knob_count; i++)
        text_printf(&names, "%s%s", i ? ", " : "", space->knobs[i].name);
    error_set(error, ERROR_INPUT, "unknown knob '%.80s'; the knobs are %s", name,
              text_string(&names));
    text_free(&names);
    return false;
}

static bool refuse_value(const Knob *knob, Sizes sizes, const char *word, Error *error) {
    Text valid = {0};
    for (int i = 0; i < knob->count; i++) {
        text_printf(&valid, "%s", i ? ", " : "");
        knob_describe_value(knob, knob->values[i], &valid);
    }
    if (sizes.multiple > 0 && sizes.low < sizes.high) {
        text_printf(&valid, ", or any number from %d to %d", sizes.low, sizes.high);
        if (sizes.multiple > 1)
            text_printf(&valid, " in steps of %d", sizes.multiple);
        if (sizes.dividend)
            text_printf(&valid, " that divides %d", sizes.dividend);
    }
    error_set(error, ERROR_INPUT, "knob %s is '%.80s', but must be one of %s", knob->name, word,
              text_string(&valid));
    text_free(&valid);
    return false;
}

static bool is_among(Sizes sizes, long value) {
    return sizes.multiple > 0 && value >= sizes.low && value <= sizes.high &&
           value % sizes.multiple == 0 && (!sizes.dividend || sizes.dividend % value == 0);
}

static bool read_value(const Space *space, int index, const char *word, int *value, Error *error) {
    const Knob *knob = &space->knobs[index];
    char *end;
    long number = strtol(word, &end, 10);
    bool numeric = *word && !*end;
    for (int i = 0; i < knob->count; i++) {
        *value = knob->values[i];
        if (knob->labels ? strcmp(word, knob->labels[*value]) == 0 : numeric && number == *value)
            return true;
    }
    Sizes sizes = unlisted_sizes(space, index);
    *value = (int)number;
    return (numeric && is_among(sizes, number)) || refuse_value(knob, sizes, word, error);
}

typedef struct {
    const Space *space;
    Config point;
    bool given[SPACE_MAX_KNOBS];
} Reading;

static bool set_knob(Reading *reading, const char *name, const char *word, Error *error) {
    const Space *space = reading->space;
    int index = 0;
    while (index < space->knob_count && strcmp(space->knobs[index].name, name) != 0)
        index++;
    if (index == space->knob_count)
        return refuse_knob(space, name, error);
    if (reading->given[index])
        return fail_input(error, "knob %s is given twice", name);
    reading->given[index] = true;
    return read_value(space, index, word, &reading->point.values[index], error);
}

static bool read_json(Reading *reading, const char *text, Error *error) {
    cJSON *json = cJSON_ParseWithOpts(text, NULL, true);
    bool ok = json || fail_input(error, "'%.80s' is not valid JSON", text);
    for (const cJSON *item = ok ? json->child : NULL; ok && item; item = item->next) {
        char *printed = cJSON_PrintUnformatted(item);
        ok = set_knob(reading, item->string, cJSON_IsString(item) ? item->valuestring : printed,
                      error);
        cJSON_free(printed);
    }
    cJSON_Delete(json);
    return ok;
}

static bool read_word(Reading *reading, char *word, Error *error) {
    const Space *space = reading->space;
    if (strcmp(word, "default") == 0) {
        Config standard = space->generator->default_config(space);
        for (int i = 0; i < space->knob_count; i++)
            if (!reading->given[i])
                reading->point.values[i] = standard.values[i];
        return true;
    }
    char *equals = strchr(word, '=');
    if (!equals)
        return fail_input(error, "'%.80s' is neither KNOB=VALUE nor 'default'", word);
    *equals = '\0';
    return set_knob(reading, word, equals + 1, error);
}

static bool read_words(Reading *reading, const char *text, Error *error) {
    char *copy = xstrdup(text), *rest;
    bool ok = true;
    for (char *word = strtok_r(copy, separators, &rest); ok && word;
         word = strtok_r(NULL, separators, &rest))
        ok = read_word(reading, word, error);
    free(copy);
    return ok;
}

bool point_parse(const Space *space, const char *text, const Config *base, Config *config,
                 Error *error) {
    Reading reading = {space, *base};
    text += strspn(text, separators);
    if (!(*text == '{' ? read_json : read_words)(&reading, text, error))
        return false;
    *config = reading.point;
    return true;
}

const char *point_refusal(const Space *space, const Config *config) {
    int reason = space->generator->check(space, config, space->knob_count);
    return reason ? space->generator->reasons[reason] : NULL;
}

bool point_check(const Space *space, const Config *config, Error *error) {
    const char *refusal = point_refusal(space, config);
    if (!refusal)
        return true;
    Text text = {0};
    text_printf(&text, "illegal point: %s\n", refusal);
    config_describe(space, config, &text);
    text_printf(&text, "\n");
    if (space->generator->describe(space, config, VIEW_FOOTPRINT, &text, error))
        error_set(error, ERROR_INPUT, "%.*s", (int)text.length - 1, text.data);
    text_free(&text);
    return false;
}

bool point_winner(const Space *space, const Table *table, Config *config, const TableEntry **entry,
                  Error *error) {
    Text key = {0};
    space_key(space, &key);
    *entry = table_find(table, text_string(&key));
    text_free(&key);
    if (!*entry) {
        *config = enumerate_best(space, target_for(space->hardware)->model).config;
        return true;
    }
    cJSON *knobs = cJSON_Parse((*entry)->config);
    bool ok = config_from_json(space, knobs, config, error);
    cJSON_Delete(knobs);
    return ok;
}
