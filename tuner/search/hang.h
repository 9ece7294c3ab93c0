/* An NPU job can take the whole machine down, so each runs under a mark in the store: an unfinished
 * trial that names the board's boot. A candidate is barred while its mark stands, and for good once
 * the mark has become a hung trial. Other targets get no marks. */
#pragma once

#include "tuner/search/tuning.h"

/* board_time for the COUNT candidates at PLACES of BATCH, whose timings go to RESULTS in that
 * order. A hang is stored here, ends the board's work and is a failure. A board that falls silent
 * counts as hung by all of them; a link that closes leaves their marks standing. */
bool hang_time(Tuning *tuning, const Batch *batch, const int *places, int count,
               const TimingOptions *options, Timing *results, Error *error);

/* Runs each new candidate of BATCH whose timing is still OK once and alone, so that a hang has one
 * suspect, and leaves the result in TIMINGS. */
bool hang_screen(Tuning *tuning, const Batch *batch, TimingOptions options, Timing *timings,
                 Error *error);

/* Clears the task's marks whose board has come back without a restart. Then takes barred candidates
 * out of BATCH, which may leave it empty. */
bool hang_admit(Tuning *tuning, Batch *batch, Error *error);

/* Clears the marks that BOARD left, if it has not restarted. */
void hang_welcome_back(Tuning *tuning, Board *board);

/* Decides on a trial of an earlier run, before it is loaded. A mark is cleared or becomes a hung
 * trial, and with retry_hung a hung trial is superseded. STORED is changed to match. */
bool hang_settle(Tuning *tuning, const TaskState *task, StoredTrial *stored, Error *error);

/* Whether a table would give CONFIG, for want of a good trial, although the NPU failed on it. */
bool hang_rules_out(const TaskState *task, const Config *config);
