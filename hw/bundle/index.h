/* A bundle's index: all of a deployment but the bytes of its blobs. */
#pragma once

#include "hw/bundle/stream.h"
#include "hw/deployment.h"

/* The distinct blobs, which the index names by number. */
typedef struct {
    Blob **items;
    int count;
} BlobTable;

/* Writing adds to BLOBS, borrowing them; reading retains those that it names. The caller frees what
 * was read, even after a failure. */
void stream_deployment(Stream *stream, Deployment *deployment, BlobTable *blobs);
void stream_hardware(Stream *stream, Hardware *hardware);
void stream_record(Stream *stream, const char *name, const Field *fields, void *record);
