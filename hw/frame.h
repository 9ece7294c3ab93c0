/* The frames between tuner and agent: "NPUT", the sizes of header (32 bits) and payload (64 bits)
 * in little-endian order, a JSON object with a "type", and the payload. */
#pragma once

#include <cjson/cJSON.h>

#include "base/blob.h"

enum { PROTOCOL_VERSION = 6, FRAME_MAX_HEADER_BYTES = 64 << 20 };

typedef struct {
    int input, output;
    double patience_s; /* the longest wait for the peer to move a byte; 0 is for ever */
    bool ended;        /* the peer closed the stream between frames */
    bool stalled;      /* the peer outlasted that patience */
} Channel;

/* Makes this thread's waits for a peer fail once GIVE_UP(CONTEXT) is true. NULL undoes that. */
void frame_give_up_when(bool (*give_up)(void *context), void *context);

/* A header for the caller to fill and send. */
cJSON *frame_new(const char *type);
bool frame_is(const cJSON *header, const char *type);

/* Deletes HEADER. PAYLOAD may be NULL. The errors here say what the peer did, without a subject. */
bool frame_send(Channel *channel, cJSON *header, const Blob *payload, Error *error);

/* The caller deletes the header, and takes the payload with frame_receive_payload. PAYLOAD_SIZE is
 * NULL where there must be none. */
cJSON *frame_receive(Channel *channel, size_t *payload_size, Error *error);
bool frame_receive_payload(Channel *channel, void *data, size_t size, Error *error);

/* Receives a frame of type "blob" whose payload has exactly SIZE bytes. */
bool frame_receive_blob(Channel *channel, void *data, size_t size, Error *error);
