/* Stands between a real tuner and a real agent, as an @exec command, and injects one fault. */
#pragma once

#include "base/text.h"

typedef enum {
    FAULT_KILL_TUNER, /* left to the test */
    FAULT_KILL_AGENT,
    FAULT_CUT_REQUEST,
    FAULT_CUT_REPLY,
    FAULT_STALL,
    FAULT_KINDS
} FaultKind;

typedef struct {
    FaultKind kind;
    int moment;    /* the timing request, counted over all boards, that sets it off; 0 is the first
                      frame */
    int percent;   /* of a frame that passes before a cut */
    bool restarts; /* the board then has another boot id */
    bool as_board; /* an emulator is shown as not deterministic, so it gets groups and finals */
    bool remote;   /* the tuner is not on the board */
} Fault;

/* The proxies of one case share FOLDER, whose store is out/trials.db. They write there:
 *   requests  a line for each timing request, with a hash of each candidate, and "fault"
 *   fired     the board that had the fault, and the line that was in flight
 *   finished  finished_trials at that moment
 * Returns the value of --device for the caller to free. The calling program must hand its arguments
 * to proxy_main when it has any. */
char *proxy_device(const char *unit, const char *folder, int board, const Fault *fault);
_Noreturn void proxy_main(char **arguments);

/* The content of FOLDER/NAME, or "" if there is none, for the caller to free. */
char *proxy_read(const char *folder, const char *name);
int proxy_count_requests(const char *folder);

/* The first column of QUERY on FOLDER's store, a row to a line, for the caller to free. It is "" if
 * the query fails, as on a store without tables. */
char *store_lines(const char *folder, const char *query);

/* The same for a query that describes each finished trial. */
char *finished_trials(const char *folder);
