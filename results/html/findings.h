/* A store as the sections of report.html see it. */
#pragma once

#include "results/html/chart.h"
#include "results/html/document.h"
#include "results/networks.h"
#include "results/steadiness.h"

enum { MAX_LISTED_LAYERS = 100 };

typedef struct {
    const StoredTrial *trial;
    double time_us; /* levelled for drift, where the search did that */
    int number;     /* among the layer's finished search trials, failures included, from 1 */
} Sample;

typedef struct {
    const char *name;
    const StoredTask *task;
    const TableEntry *entry;
    int summed_count;                     /* in the network that sums cover */
    const StoredTrial *winner, *standard; /* their latest good trials, or NULL */
    Sample *samples;                      /* the search's good trials on a device, in order */
    int sample_count;
    int outcomes[OUTCOME_COUNT]; /* of the search's trials on a device */
    double best_us;              /* of the samples */
} Layer;

typedef struct {
    Table table;
    TableNetworks networks; /* sums cover the first */
    Source source;
    Steadiness steadiness;
    Replay *replay; /* or NULL */
    Layer *layers;  /* the largest count times time first */
    int layer_count, listed_count, sample_count;
} Findings;

/* The caller frees findings->table, which holds everything, even after a failure. */
bool findings_load(Store *store, Findings *findings, Error *error);

/* Adds VALUE to NAME's total in TOTALS, which has room for LIMIT names. Later ones are ignored. */
void tally(NamedValue *totals, int *count, int limit, const char *name, double value);
void tally_sort(NamedValue *totals, int count); /* the largest first */

/* Reorders VALUES. NAN if there are none. */
double median_of(double *values, int count);

/* The median of |predicted / time - 1| over the samples of COUNT layers. */
double median_error(Page *page, const Layer *layers, int count);

/* A field of a JSON object; empty or NAN if it has none of that type. */
const char *plan_text(const cJSON *json, const char *name);
double plan_number(const cJSON *json, const char *name);

/* A knob's value as text. */
const char *knob_text(Page *page, const cJSON *knob);

/* The largest term of the winner's prediction; NULL without one. */
const NamedValue *layer_bottleneck(const Layer *layer);
const char *layer_sentence(Page *page, const Layer *layer);

typedef void Section(Page *page, const Findings *findings);
Section section_summary, section_overview, section_layers, section_ranking, section_counters,
    section_knobs, section_search, section_plan, section_timelines, section_shapes,
    section_precision;
Section figure_times;
