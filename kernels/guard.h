/* A small shell that waits for this process to die, however it does, and then cleans up. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

typedef struct {
    pid_t process; /* leads a process group of its own */
    int lifeline;
} Guard;

/* Starts a guard that kills whatever has joined its process group. */
bool guard_group(Guard *guard, Error *error);

/* Makes a private folder under $TMPDIR, and a guard that removes it. The caller frees the path. */
char *guard_folder(Guard *guard, Error *error);

/* Ends GUARD, which then does nothing. */
void guard_dismiss(Guard *guard);
