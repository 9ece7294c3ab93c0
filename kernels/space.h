/* The tile space of one operator on one chip, as the search sees it: knobs and points. */
#pragma once

#include <cjson/cJSON.h>

#include "hw/hardware.h"
#include "kernels/op.h"

enum { SPACE_MAX_KNOBS = 16, KNOB_MAX_VALUES = 48 };

typedef struct {
    const char *name;
    /* NULL for a size, whose values are ascending and not negative. Otherwise the knob is a choice
     * with no order, and labels[value] is a value's name. */
    const char *const *labels;
    int values[KNOB_MAX_VALUES];
    int count;
    bool is_tile; /* a size whose largest value cuts least */
} Knob;

/* A value (not an index) for each knob; the rest are 0. */
typedef struct {
    int values[SPACE_MAX_KNOBS];
} Config;

/* Read-only once open, so threads may share it. */
typedef struct Space {
    const struct Generator *generator;
    const Hardware *hardware; /* borrowed: refitting it changes later predictions */
    Op op;
    int threads;
    size_t network_bytes; /* as in TimingOptions, for the cost model; 0 until the caller sets it */
    Knob knobs[SPACE_MAX_KNOBS];
    int knob_count;
    void *facts;          /* the generator's own, from malloc */
    struct Space *shapes; /* one for each of the operator's shapes, if it has any */
} Space;

/* An operator that the target cannot run is an input error that says what to do. */
bool space_open(Space *space, const struct Generator *generator, const Hardware *hardware,
                const Op *op, int threads, Error *error);
void space_close(Space *space);

/* For generators: adds a knob, or a value to one. Values are kept sorted and distinct. */
Knob *space_add_knob(Space *space, const char *name, const char *const *labels);
void knob_add(Knob *knob, int value);

/* Appends the task's key: the operator, its layouts and the threads. */
void space_key(const Space *space, Text *text);

bool config_equal(const Config *a, const Config *b);

/* Appends "name=value name=value ...". */
void config_describe(const Space *space, const Config *config, Text *text);

/* Knobs by name. The caller deletes the result. */
cJSON *config_to_json(const Space *space, const Config *config);

/* A knob that JSON leaves out takes the default's value. Refuses, by name, an unknown knob, a value
 * that the knob does not list, and an illegal point. */
bool config_from_json(const Space *space, const cJSON *json, Config *config, Error *error);
