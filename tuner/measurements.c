#include "tuner/measurements.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "tuner/targets.h"
#include "tuner/workload.h"

static const double least_us = 1e-3, most_us = 1e10;

struct LayerName {
    const char *name;
    int layer;
};

static int add_layer(Measurements *measurements, const char *name) {
    ARRAY_PUSH(measurements->layers, measurements->layer_count)->name =
        arena_strdup(&measurements->arena, name);
    return measurements->layer_count - 1;
}

static void add_name(Measurements *measurements, const char *name, int layer) {
    *ARRAY_PUSH(measurements->names, measurements->name_count) =
        (struct LayerName){arena_strdup(&measurements->arena, name), layer};
}

/* An exported table says where each time came from. Other text, such as a credit, says nothing. */
static Source row_source(const OpList *list, const OpRow *row) {
    int column = oplist_column(list, "source");
    const char *cell = column < 0 ? "" : row->cells[column];
    if (strcasecmp(cell, source_name(SOURCE_PREDICTED)) == 0)
        return SOURCE_PREDICTED;
    return strcasecmp(cell, source_name(SOURCE_EMULATED)) == 0 ? SOURCE_EMULATED : SOURCE_MEASURED;
}

static bool check_time(Measurements *measurements, Source source, double time_us, Error *error) {
    if (source == SOURCE_PREDICTED)
        return fail_input(error, "its time is predicted, and a model learns nothing from itself");
    if (measurements->count > 0 && source != measurements->source)
        return fail_input(error, "its time is %s, but those above it are %s", source_name(source),
                          source_name(measurements->source));
    measurements->source = source;
    return (time_us >= least_us && time_us <= most_us) ||
           fail_input(error, "column time_us: %g is not between %g and %g", time_us, least_us,
                      most_us);
}

static int layer_of_row(Measurements *measurements, const Observation *newest, const char *name) {
    for (const Observation *other = measurements->observations; other < newest; other++)
        if (rows_agree(other, newest))
            return other->layer;
    return add_layer(measurements, name);
}

static bool read_row(const RowOptions *options, const OpList *list, const OpRow *row,
                     Measurements *measurements, Error *error) {
    double time_us;
    if (!oplist_number(list, row, "time_us", &time_us, error))
        return false;
    if (isnan(time_us)) {
        measurements->skipped++;
        return true;
    }
    if (!check_time(measurements, row_source(list, row), time_us, error))
        return fail_within(error, "%s: row %d", list->path, row->line);
    Observation *observation = ARRAY_PUSH(measurements->observations, measurements->count);
    if (!row_open(options, list, row, &measurements->arena, observation, error))
        return false;
    observation->time_us = time_us;
    observation->layer = layer_of_row(measurements, observation, row->name);
    add_name(measurements, row->name, observation->layer);
    return true;
}

static bool check_list(const OpList *list, Error *error) {
    if (oplist_column(list, "time_us") < 0)
        return fail_input(error, "%s: has no column time_us, with each row's time in microseconds",
                          list->path);
    return list->row_count <= MEASUREMENTS_MAX_ROWS ||
           fail_input(error, "%s: has %d rows, but calibration takes at most %d", list->path,
                      list->row_count, MEASUREMENTS_MAX_ROWS);
}

bool measurements_read_list(const char *path, const RowOptions *options, Measurements *measurements,
                            Error *error) {
    OpList list = {0};
    bool ok = oplist_read(path, &list, error) && check_list(&list, error);
    for (int i = 0; ok && i < list.row_count; i++)
        ok = read_row(options, &list, &list.rows[i], measurements, error);
    oplist_free(&list);
    return ok;
}

static double levelled_us(const StoredTrial *trial) {
    for (int i = 0; i < trial->counters.count; i++)
        if (strcmp(trial->counters.items[i].name, "levelled_us") == 0)
            return trial->counters.items[i].value;
    return trial->timing.time_us;
}

static bool read_trial(const StoredTrial *trial, Observation *observation) {
    observation->time_us = levelled_us(trial);
    cJSON *json = cJSON_Parse(trial->config);
    bool usable = trial->finished && trial->timing.outcome == OUTCOME_OK &&
                  !trial->timing.dropped && observation->time_us > 0 && json &&
                  config_from_json(observation->space, json, &observation->config, &(Error){0});
    cJSON_Delete(json);
    return usable;
}

/* Finals are left out: they repeat trials of the search, and are not levelled. */
static bool read_task(Store *store, const StoredTask *task, Space *space,
                      Measurements *measurements, Error *error) {
    Arena arena = {0};
    StoredTrial *trials = NULL;
    int count = 0, before = measurements->count;
    bool ok = store_trials(store, task->id, &arena, &trials, &count, error);
    int layer = add_layer(measurements, task->name_count ? task->names[0] : task->key);
    for (int i = 0; i < task->name_count; i++)
        add_name(measurements, task->names[i], layer);
    for (int i = 0; ok && i < count; i++) {
        Observation observation = {.kind = OBSERVED_POINT, .space = space, .layer = layer};
        if (trials[i].phase != PHASE_SEARCH || trials[i].superseded)
            continue;
        if (read_trial(&trials[i], &observation))
            *ARRAY_PUSH(measurements->observations, measurements->count) = observation;
        else
            measurements->skipped++;
    }
    if (measurements->count == before)
        space_close(space);
    arena_free(&arena);
    return ok;
}

static bool check_store(const Store *store, const Hardware *hardware, Error *error) {
    if (store_source(store) == SOURCE_PREDICTED)
        return fail_input(error, "holds only predicted times, and a model learns nothing from "
                                 "itself; tune on a device first");
    const Hardware *timed = store_hardware(store);
    return (timed->target == hardware->target &&
            strcmp(timed->identity, hardware->identity) == 0) ||
           fail_input(error, "was timed on \"%s\", but --hw describes \"%s\"; leave --hw out",
                      timed->identity, hardware->identity);
}

bool measurements_read_store(Store *store, const Hardware *hardware, Measurements *measurements,
                             Error *error) {
    StoredTask *tasks = NULL;
    int count = 0;
    if (!check_store(store, hardware, error) ||
        !store_tasks(store, &measurements->arena, &tasks, &count, error))
        return false;
    measurements->source = store_source(store);
    const size_t *bytes = stored_network_bytes(store, tasks, count, &measurements->arena, error);
    if (!bytes)
        return false;
    note_generic_tasks(tasks, count);
    for (int i = 0; i < count; i++) {
        if (tasks[i].op.varying)
            continue;
        Space *space = arena_alloc(&measurements->arena, sizeof *space);
        if (!space_open(space, target_for(hardware)->generator, hardware, &tasks[i].op,
                        tasks[i].threads, error))
            return fail_within(error, "%s", tasks[i].key);
        space->network_bytes = bytes[i];
        if (!read_task(store, &tasks[i], space, measurements, error))
            return false;
    }
    return true;
}

bool measurements_hold_out(Measurements *measurements, const char *name, Error *error) {
    bool found = false;
    for (int i = 0; i < measurements->name_count; i++)
        if (strcmp(measurements->names[i].name, name) == 0)
            found = measurements->layers[measurements->names[i].layer].held_out = true;
    return found || fail_input(error, "--hold-out: no timed layer is called '%s'", name);
}

void measurements_free(Measurements *measurements) {
    for (int i = 0; i < measurements->count; i++)
        row_close(&measurements->observations[i]);
    free(measurements->observations);
    free(measurements->layers);
    free(measurements->names);
    arena_free(&measurements->arena);
}
