/* What is known about one task's space: the model's shortlist and the trials so far. */
#pragma once

#include "tuner/search/enumerate.h"

typedef enum { TRIAL_PENDING, TRIAL_GOOD, TRIAL_FAILED } TrialState;

typedef struct {
    Point point;
    TrialState state;
    double time_us; /* as measured */
    /* The time with drift taken out, which ranks a task's trials: the incumbent's levelled time,
     * times this trial's ratio to the incumbent timed alongside. */
    double levelled_us;
    const struct Board *board; /* that timed it in this run, or NULL */
    int board_state;           /* the run's state when TIME_US was taken */
    double usual_us;           /* its time on USUAL_ON in the present state, or 0 */
    const struct Board *usual_on;
    bool revived;   /* it was barred, lost its batch, and was then made pending again */
    bool in_flight; /* on some board's NPU now */
} Trial;

typedef struct {
    Space space;
    const CostModel *model;
    Shortlist shortlist;
    Trial *trials; /* from the oldest; no configuration occurs twice */
    int trial_count;

    /* If not NULL, the only points, all legal, that may be tried, such as those of a recorded
     * sweep. Borrowed. SHORTLIST should then be made of them too; any other point on it is passed
     * over. */
    const Config *allowed;
    int allowed_count;

    /* From feedback_advise, or zero: better constants to predict with, and the log error that
     * remains with each of a knob's values. */
    const Hardware *refitted;
    double knob_errors[SPACE_MAX_KNOBS][KNOB_MAX_VALUES];
    /* What this task's trials added to the shared errors. Advice leaves it out, because a strategy
     * that saw those trials twice would be too sure of them. */
    double own_errors[SPACE_MAX_KNOBS][KNOB_MAX_VALUES];
} History;

/* The index of CONFIG's trial, or -1. */
int history_find(const History *history, const Config *config);

/* Adds a pending trial and returns its index. */
int history_add(History *history, const Config *config);

/* Whether CONFIG is legal and allowed, and has no trial. */
bool history_is_new(const History *history, const Config *config);

/* Puts the indices of up to LIMIT good trials in BEST, the fastest first. Returns how many. */
int history_rank(const History *history, int *best, int limit);

/* The index of the fastest good trial, or -1. */
int history_incumbent(const History *history);

/* The index of the oldest good trial, or -1. */
int history_first_good(const History *history);
void history_free(History *history);
