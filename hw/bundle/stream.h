/* A bundle's index as bytes. Each function here writes its value or reads it, as the stream goes,
 * so that one description of the format serves both. After a failure they do nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/text.h"

enum { STREAM_MAX_TEXT = 1 << 16, STREAM_MAX_ALLOCATED = 1 << 30 };

typedef struct {
    Text *written; /* or NULL when reading */
    const uint8_t *next, *end;
    size_t allocated;
    bool failed;
    Error *error;
} Stream;

/* Fails the stream, unless it has failed already, because WHAT is not valid. */
void stream_refuse(Stream *stream, const char *what);

void stream_int64(Stream *stream, int64_t *value);
void stream_int(Stream *stream, int *value, int low, int high, const char *what);
void stream_size(Stream *stream, size_t *value);
void stream_bool(Stream *stream, bool *value);
void stream_double(Stream *stream, double *value);

/* A reader frees the text. It may be NULL after a failure. */
void stream_text(Stream *stream, char **text);

/* The same for a text that is not a name, and may be longer than STREAM_MAX_TEXT. */
void stream_long_text(Stream *stream, char **text);

/* The length of an array, whose items the caller streams next. Returns ITEMS, or when reading as
 * many zeroed ones, for the caller to free. */
void *stream_array(Stream *stream, void *items, int *count, size_t size);

#define STREAM_ARRAY(stream, items, count)                                                         \
    ((items) = stream_array(stream, items, &(count), sizeof *(items)))
