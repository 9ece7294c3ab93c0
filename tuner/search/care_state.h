/* What is known of a board's state: its clocks, its heat and how its times wander. */
#pragma once

#include "hw/device.h"

enum { CARE_REASON_SIZE = 160 };

/* Zero it to start. */
typedef struct {
    bool known;       /* USUAL is */
    Conditions usual; /* the state in which timings are accepted */
    bool runs_hot;    /* it did not cool, so heat alone is no longer waited out */
    bool unsteady;    /* it changed too often to be followed */
    bool announced;   /* the user has been told of a wait */
    int changes;      /* lasting ones, in this run */
    double waited_s;

    /* A shift is the logarithm of an anchor's time over its usual time. */
    double noise_squares; /* of the shifts that did not last */
    int noise_count;
    double streak_sum, streak_squares; /* of the latest shifts, all large and to one side */
    int streak;
} Care;

/* Whether NOW is at or past its trip point, or throttled. */
bool care_is_hot(const Conditions *now);

/* Whether a clock that matters to TARGET differs between the two, and if so REASON says which.
 * Clocks that are unknown, or that follow the load, say nothing. */
bool care_clocks_differ(const Conditions *usual, const Conditions *now, TargetKind target,
                        char reason[CARE_REASON_SIZE]);

/* Enters an anchor's SHIFT. Returns the mean of the latest shifts once they show a lasting change,
 * and otherwise 0. */
double care_follow_shift(Care *care, double shift);

/* Says which governors move clocks and how to fix them, for the caller to free; NULL if none does.
 */
char *care_governor_advice(const Conditions *conditions, TargetKind target);
