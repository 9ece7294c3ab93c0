/* Notices throttling and drift, waits for them to pass, and retakes what they spoilt.
 *
 * A run's states are numbered from 0, and each lasting change of a board starts the next. A trial
 * of an earlier state is outdated, and is timed again if it is near its task's best. */
#pragma once

#include "tuner/search/tuning.h"

/* Times the batch's candidates whose TIMINGS are OK, once. */
typedef bool Take(Tuning *tuning, const Batch *batch, Timing *timings, Error *error);

/* Repeats TAKE, with pauses, until the board is in its usual state or another has been adopted.
 * The takes before go to the store as superseded. */
bool care_take(Tuning *tuning, const Batch *batch, Take *take, Timing *timings, Error *error);

/* Compares the batch's first trial with its usual time. Call it before TIMINGS are entered. */
void care_watch_anchor(Tuning *tuning, const Batch *batch, const Timing *timings);

/* A batch of TASK's best outdated trials, after an anchor; empty if none needs a retake. */
Batch care_plan_retakes(const Tuning *tuning, TaskState *task);

/* Marks the stored timings from earlier states of RETAKEN's trials as superseded. */
bool care_supersede(Tuning *tuning, const Batch *retaken, Error *error);

/* Takes the state of an earlier run from STORED, a timing of TRIAL. Give it the oldest first. */
void care_load(Tuning *tuning, Trial *trial, const StoredTrial *stored);

enum { CARE_COUNTERS = 5 };

/* What the store keeps of the state in which TIMING was taken. Returns how many. */
int care_counters(const Tuning *tuning, const Batch *batch, const Timing *timing,
                  NamedValue *counters);
