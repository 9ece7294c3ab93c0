#include "results/html/findings.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

void tally(NamedValue *totals, int *count, int limit, const char *name, double value) {
    int at = 0;
    while (at < *count && strcmp(totals[at].name, name) != 0)
        at++;
    if (at < *count)
        totals[at].value += value;
    else if (at < limit)
        totals[(*count)++] = (NamedValue){name, value};
}

static int compare_totals(const void *left, const void *right) {
    const NamedValue *a = left, *b = right;
    return a->value == b->value ? strcmp(a->name, b->name) : a->value > b->value ? -1 : 1;
}

void tally_sort(NamedValue *totals, int count) {
    qsort(totals, count, sizeof *totals, compare_totals);
}

double median_of(double *values, int count) {
    return count ? gsl_stats_median(values, 1, count) : NAN;
}

double median_error(Page *page, const Layer *layers, int count) {
    int total = 0;
    for (int i = 0; i < count; i++)
        total += layers[i].sample_count;
    double *errors = arena_alloc(&page->arena, total * sizeof *errors), *next = errors;
    for (const Layer *layer = layers; layer < layers + count; layer++)
        for (int i = 0; i < layer->sample_count; i++)
            *next++ = fabs(layer->samples[i].trial->predicted_us / layer->samples[i].time_us - 1);
    return median_of(errors, total);
}

const char *knob_text(Page *page, const cJSON *knob) {
    return cJSON_IsString(knob) ? arena_strdup(&page->arena, knob->valuestring)
                                : arena_printf(&page->arena, "%d", knob->valueint);
}

static void add_trial(Layer *layer, const StoredTrial *trial, int *number) {
    bool good = trial->timing.outcome == OUTCOME_OK;
    if (good && strcmp(trial->config, layer->entry->config) == 0)
        layer->winner = trial;
    if (good && trial->is_default)
        layer->standard = trial;
    if (trial->phase != PHASE_SEARCH || trial->source == SOURCE_PREDICTED)
        return;
    layer->outcomes[trial->timing.outcome]++;
    ++*number;
    double levelled_us = named_value(trial->counters, "levelled_us");
    double time_us = levelled_us > 0 ? levelled_us : trial->timing.time_us;
    if (good && time_us > 0) {
        layer->samples[layer->sample_count++] = (Sample){trial, time_us, *number};
        layer->best_us = fmin(layer->best_us, time_us);
    }
}

static bool load_layer(Store *store, Arena *arena, Layer *layer, Error *error) {
    StoredTrial *trials;
    int count, number = 0;
    if (!store_trials(store, layer->task->id, arena, &trials, &count, error))
        return false;
    layer->name = layer->task->name_count ? layer->task->names[0] : layer->task->key;
    if (layer->task->op.varying) /* the same nodes have specialised kernels too */
        layer->name = arena_printf(arena, "%s (generic)", layer->name);
    layer->samples = arena_alloc(arena, count * sizeof *layer->samples);
    layer->best_us = NAN;
    for (int i = 0; i < count; i++)
        if (trials[i].finished && !trials[i].superseded)
            add_trial(layer, &trials[i], &number);
    return true;
}

static int compare_layers(const void *left, const void *right) {
    const TableEntry *a = ((const Layer *)left)->entry, *b = ((const Layer *)right)->entry;
    double excess = a->count * a->time_us - b->count * b->time_us;
    return excess == 0 ? strcmp(a->key, b->key) : excess > 0 ? -1 : 1;
}

bool findings_load(Store *store, Findings *findings, Error *error) {
    *findings = (Findings){.source = store_source(store)};
    Arena *arena = &findings->table.arena;
    StoredTask *tasks;
    int count;
    if (!table_from_store(store, &findings->table, error) ||
        !steadiness_from_store(store, &findings->steadiness, error) ||
        !store_tasks(store, arena, &tasks, &count, error))
        return false;
    findings->networks = table_networks(&findings->table, arena);
    findings->layers = arena_alloc(arena, count * sizeof *findings->layers);
    for (int i = 0; i < count; i++) {
        Layer layer = {.task = &tasks[i], .entry = table_find(&findings->table, tasks[i].key)};
        if (!layer.entry) /* a tuner has just changed the workload */
            continue;
        if (!load_layer(store, arena, &layer, error))
            return false;
        int place = (int)(layer.entry - findings->table.entries);
        const char *served = networks_served(findings->networks, place, arena);
        if (served && !tasks[i].op.varying)
            layer.name = arena_printf(arena, "%s (%s)", layer.name, served);
        layer.summed_count = findings->networks.items->counts[place];
        findings->layers[findings->layer_count++] = layer;
        findings->sample_count += layer.sample_count;
    }
    qsort(findings->layers, findings->layer_count, sizeof(Layer), compare_layers);
    findings->listed_count = (int)min_int(findings->layer_count, MAX_LISTED_LAYERS);
    return true;
}

const char *plan_text(const cJSON *json, const char *name) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(json, name));
    return text ? text : "";
}

double plan_number(const cJSON *json, const char *name) {
    return cJSON_GetNumberValue(cJSON_GetObjectItem(json, name));
}
