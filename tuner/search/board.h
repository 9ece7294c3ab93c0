/* One device of a run, and what the search knows about it. */
#pragma once

#include "tuner/search/care_state.h"

typedef struct Batch Batch;

typedef struct Board {
    Device *device;   /* replaced when a lost link comes back, so keep no copy across calls */
    const char *name; /* for messages and the store; NULL if it has none */
    double speed;     /* times on it, multiplied by this, compare with those on a usual board */
    bool lost;        /* the latest call of the device failed */
    bool hung;        /* its NPU did, so it gets no more work */

    int64_t first_mark, last_mark; /* in the store, of what is on its NPU now; or 0 */
    Care care;

    /* The pool's own. */
    Device *first;          /* as the caller opened it; borrowed */
    int retries;            /* since it last finished a batch */
    bool abandoned;         /* lost for good */
    Error error;            /* why it was last lost */
    const Batch *reference; /* that it has yet to time, or NULL */
    double reference_us;    /* or 0 */
} Board;

/* Borrows both. NAME is what TuneOptions.reopen gets. */
Board board_new(Device *device, const char *name);

/* Closes any device that took the place of the first. */
void board_release(Board *board);
bool board_works(const Board *board);

/* What turns a time on BOARD into one on OTHER, or on a usual board if that is NULL. */
double board_ratio(const Board *board, const Board *other);

/* Whether it times by this machine's clock, so that other work here would disturb it. */
bool board_needs_quiet(const Board *board);

/* Whether the times of both may stand in one ranking. If not, ERROR says how they differ. */
bool board_check_alike(const Hardware *one, Source one_source, const Hardware *other,
                       Source other_source, Error *error);
