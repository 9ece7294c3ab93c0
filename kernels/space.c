#include "kernels/space.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "kernels/generator.h"

static bool open_shapes(Space *space, Error *error) {
    const Op *op = &space->op;
    if (op->shape_count > 0)
        space->shapes = xcalloc((size_t)op->shape_count, sizeof *space->shapes);
    for (int i = 0; i < op->shape_count; i++) {
        Op sized = op_at_shape(op, &op->shapes[i]);
        if (!space_open(&space->shapes[i], space->generator, space->hardware, &sized,
                        space->threads, error))
            return false;
    }
    return true;
}

bool space_open(Space *space, const Generator *generator, const Hardware *hardware, const Op *op,
                int threads, Error *error) {
    *space = (Space){.generator = generator, .hardware = hardware, .op = *op, .threads = threads};
    if (threads < 1)
        return fail_input(error, "threads is %d, but must be at least 1", threads);
    if (op_validate(op, error) && generator->open(space, error) && open_shapes(space, error))
        return true;
    space_close(space);
    return false;
}

void space_close(Space *space) {
    for (int i = 0; space->shapes && i < space->op.shape_count; i++)
        space_close(&space->shapes[i]);
    free(space->shapes);
    space->shapes = NULL;
    free(space->facts);
    space->facts = NULL;
}

Knob *space_add_knob(Space *space, const char *name, const char *const *labels) {
    assert(space->knob_count < SPACE_MAX_KNOBS);
    Knob *knob = &space->knobs[space->knob_count++];
    *knob = (Knob){.name = name, .labels = labels};
    return knob;
}

void knob_add(Knob *knob, int value) {
    int at = 0;
    while (at < knob->count && knob->values[at] < value)
        at++;
    if (knob->count == KNOB_MAX_VALUES || (at < knob->count && knob->values[at] == value))
        return;
    memmove(&knob->values[at + 1], &knob->values[at], (size_t)(knob->count - at) * sizeof(int));
    knob->values[at] = value;
    knob->count++;
}

void space_key(const Space *space, Text *text) {
    op_describe(&space->op, text);
    text_printf(text, " %s t%d", space->generator->layout, space->threads);
}

bool config_equal(const Config *a, const Config *b) {
    return memcmp(a->values, b->values, sizeof a->values) == 0;
}

static void describe_value(const Knob *knob, int value, Text *text) {
    if (knob->labels)
        text_printf(text, "%s", knob->labels[value]);
    else
        text_printf(text, "%d", value);
}

void config_describe(const Space *space, const Config *config, Text *text) {
    for (int i = 0; i < space->knob_count; i++) {
        text_printf(text, "%s%s=", i ? " " : "", space->knobs[i].name);
        describe_value(&space->knobs[i], config->values[i], text);
    }
}

cJSON *config_to_json(const Space *space, const Config *config) {
    cJSON *json = cJSON_CreateObject();
    for (int i = 0; i < space->knob_count; i++) {
        const Knob *knob = &space->knobs[i];
        if (knob->labels)
            cJSON_AddStringToObject(json, knob->name, knob->labels[config->values[i]]);
        else
            cJSON_AddNumberToObject(json, knob->name, config->values[i]);
    }
    return json;
}

static bool names_value(const Knob *knob, int value, const cJSON *item) {
    if (knob->labels)
        return cJSON_IsString(item) && strcmp(item->valuestring, knob->labels[value]) == 0;
    return cJSON_IsNumber(item) && item->valuedouble == value;
}

static bool refuse_value(const Knob *knob, const cJSON *item, Error *error) {
    Text choices = {0};
    for (int i = 0; i < knob->count; i++) {
        text_printf(&choices, "%s", i ? ", " : "");
        describe_value(knob, knob->values[i], &choices);
    }
    char *given = cJSON_PrintUnformatted(item);
    error_set(error, ERROR_INPUT, "knob %s is %.80s, but must be one of %s", knob->name,
              given ? given : "unreadable", text_string(&choices));
    cJSON_free(given);
    text_free(&choices);
    return false;
}

static bool read_knob(const Space *space, const cJSON *item, Config *config, Error *error) {
    int index = 0;
    while (index < space->knob_count && strcmp(space->knobs[index].name, item->string) != 0)
        index++;
    if (index == space->knob_count)
        return fail_input(error, "unknown knob \"%.80s\"", item->string);
    const Knob *knob = &space->knobs[index];
    for (int i = 0; i < knob->count; i++) {
        if (names_value(knob, knob->values[i], item)) {
            config->values[index] = knob->values[i];
            return true;
        }
    }
    return refuse_value(knob, item, error);
}

bool config_from_json(const Space *space, const cJSON *json, Config *config, Error *error) {
    if (!cJSON_IsObject(json))
        return fail_input(error, "config must be an object of knobs");
    const Generator *generator = space->generator;
    Config point = generator->default_config(space);
    for (const cJSON *item = json->child; item; item = item->next)
        if (!read_knob(space, item, &point, error))
            return false;
    int reason = generator->check(space, &point, space->knob_count);
    if (reason)
        return fail_input(error, "illegal config: %s", generator->reasons[reason]);
    *config = point;
    return true;
}
