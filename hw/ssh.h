/* Reaching an agent through the user's own ssh. */
#pragma once

#include "hw/frame.h"
#include "hw/process.h"

/* Follows the name of nputune-install-agent in a message. */
#define SSH_INSTALLER_NOTE " (in the source tree it is scripts/install-agent.sh)"

typedef struct {
    char *host;       /* NULL if the link is not through ssh */
    int log;          /* what ssh and the board have written to standard error */
    char machine[32]; /* the board's `uname -m`; empty until the login has worked */
} Ssh;

/* Refuses a name that ssh, or a shell that its configuration starts, could take as anything else.
 */
bool ssh_check_host(const char *host, Error *error);

/* Starts ssh, which starts the agent on HOST. The caller frees SSH even after a failure. */
bool ssh_start(Ssh *ssh, const char *host, Process *process, Error *error);

/* Reads past whatever the board's login scripts print, up to the agent's first byte. */
bool ssh_await_login(Ssh *ssh, Channel *channel, Error *error);

/* Rewrites ERROR, a failure of the link, with the cause and remedy if they are known, and with
 * ssh's last lines. STATUS is that of process_stop. GREETED says whether the agent ever spoke. */
void ssh_explain(const Ssh *ssh, int status, bool greeted, Error *error);
void ssh_free(Ssh *ssh);
