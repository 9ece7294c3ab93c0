/* One device of a run, and what the search knows about it. */
#pragma once

#include "hw/device.h"

typedef struct {
    Device *device;   /* replaced when a lost link comes back, so keep no copy across calls */
    const char *name; /* for messages and the store; NULL if it has none */
    double speed;     /* times on it, multiplied by this, compare with those on the first board */
    bool lost;        /* the latest call of the device failed */
    bool hung;        /* its NPU did, so it gets no more work */
} Board;
