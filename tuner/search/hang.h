/* An NPU job can take the whole machine down, so each runs under a mark in the store. A candidate
 * whose mark outlives its board is barred. On other targets these functions add nothing. */
#pragma once

#include "tuner/search/tuning.h"

/* board_time for the COUNT candidates at PLACES of BATCH, whose timings go to RESULTS in that
 * order. A hang is stored here, ends the board's work and is a failure. */
bool hang_time(Tuning *tuning, const Batch *batch, const int *places, int count,
               const TimingOptions *options, Timing *results, Error *error);

/* Runs each new candidate of BATCH whose timing is still OK once and alone, so that a hang has one
 * suspect, and leaves the result in TIMINGS. */
bool hang_screen(Tuning *tuning, const Batch *batch, TimingOptions options, Timing *timings,
                 Error *error);

/* Takes barred candidates out of BATCH, which may leave it empty. */
bool hang_admit(Tuning *tuning, Batch *batch, Error *error);
