/* The options that run and explain share, and how both show a network's steps. */
#pragma once

#include "tuner/cli/command.h"
#include "tuner/plan/model.h"
#include "tuner/runner/network.h"

/* OPTIONS points into the rest, so it must stay in place. */
typedef struct {
    Table table;
    Device *device; /* or NULL */
    Hardware hardware;
    PlanOptions options;
} Planning;

/* Reads --table, --threads, --shape, --dim, --pass, --precision, --selection and --placement. Opens
 * --device unless HARDWARE, a name or a file, is given. The caller closes PLANNING, even after a
 * failure. */
bool planning_open(Planning *planning, const Arguments *arguments, const char *hardware,
                   Error *error);

/* The same with TABLE, which may be NULL, in place of --table. */
bool planning_open_with(Planning *planning, const Arguments *arguments, const char *hardware,
                        const char *table, Error *error);

/* If BOUND gives the model at PATH one of the table's hot shapes, makes that shape's plan the
 * table's. */
bool planning_follow_shape(Planning *planning, const char *path, ShapeOptions bound, Error *error);
void planning_close(Planning *planning);

/* For the caller to delete. */
cJSON *step_to_json(const NetworkStep *step, double time_us, Source source);

/* Each prints one line. */
void step_print_heading(void);
void step_print(const NetworkStep *step, double time_us, Source source);
