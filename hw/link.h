/* The tuner's end of the connection to one agent process. */
#pragma once

#include "hw/frame.h"
#include "hw/ssh.h"
#include "hw/wire.h"

typedef struct {
    Channel channel;
    Process process;
    Ssh ssh;
    char *command; /* for messages */
    bool greeted;
} Link;

/* How an agent is reached. With neither, it is the local one. */
typedef struct {
    const char *command; /* for sh */
    const char *host;    /* for ssh, once ssh_check_host has passed it */
} Route;

/* Starts the agent and checks its greeting. The caller closes LINK even after a failure. Links
 * share nothing, so each thread may have its own. */
bool link_open(Link *link, Route route, Error *error);

/* Sends and deletes REQUEST, supplies those of BLOBS that the agent asks for, and returns its reply
 * of type REPLY for the caller to delete. A failure ends the agent. */
cJSON *link_ask(Link *link, cJSON *request, const BlobList *blobs, const char *reply, Error *error);

/* Receives the blob of SIZE bytes that follows a reply. A failure ends the agent. */
Blob *link_receive_blob(Link *link, size_t size, Error *error);
void link_close(Link *link);
