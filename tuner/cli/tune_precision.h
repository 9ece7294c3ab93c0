/* tune's --reference, --inputs and --min-snr.  */
#pragma once

#include "tuner/cli/command.h"
#include "tuner/precision/choose.h"
#include "tuner/search/driver.h"

/* Zero it to start. */
typedef struct {
    bool asked;
    const char *model, *reference, *folder;
    const char *mixed_path, *record_path;
    double min_snr_db;
    Samples samples;
    Pairing pairing;
    Judge judge;
    cJSON *record;
    Arena arena;
} TunePrecision;

/* Checks the options, and adds the samples' shapes to SHAPES. CHANGING says whether a --dim has a
 * range or a list. Without the options, refuses a folder that holds a choice of precisions. */
bool precision_read(TunePrecision *job, const Arguments *arguments, bool changing,
                    ShapeOptions *shapes, Error *error);

/* Chooses the layers, unless the folder has the choice already, and loads the mixed model into
 * GRAPH. PLANNING gets its precision and record. TUNING has the device and the open store. */
bool precision_choose(TunePrecision *job, const TuneOptions *tuning, PlanOptions *planning,
                      Graph *graph, Error *error);

/* The rest do nothing unless the options were given. */

/* Runs the samples again with the store's winners, and records the ratio that they reach. */
bool precision_measure_tuned(TunePrecision *job, const TuneOptions *tuning,
                             const PlanOptions *planning, Error *error);

/* Fails if that ratio misses the limit. */
bool precision_check(const TunePrecision *job, Error *error);

/* Appends a row for each move, and the totals. */
void precision_format(const TunePrecision *job, Text *text);
void precision_free(TunePrecision *job);
