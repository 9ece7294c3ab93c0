#include "hw/bundle/stream.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { DIGIT_BITS = 7, MORE = 1 << DIGIT_BITS };

void stream_refuse(Stream *stream, const char *what) {
    if (!stream->failed)
        error_set(stream->error, ERROR_INPUT, "its index has no valid %s", what);
    stream->failed = true;
}

/* Seven bits to a byte, the lowest first. */
static void write_digits(Text *text, uint64_t bits) {
    do {
        uint8_t digit = (uint8_t)(bits % MORE | (bits >= MORE ? MORE : 0));
        text_append(text, (const char *)&digit, 1);
        bits /= MORE;
    } while (bits);
}

static uint64_t read_digits(Stream *stream) {
    uint64_t bits = 0;
    for (int shift = 0; !stream->failed && shift < 64 && stream->next < stream->end;
         shift += DIGIT_BITS) {
        uint8_t digit = *stream->next++;
        bits |= (uint64_t)(digit % MORE) << shift;
        if (digit < MORE)
            return bits;
    }
    stream_refuse(stream, "number");
    return 0;
}

/* The sign is the lowest bit. */
void stream_int64(Stream *stream, int64_t *value) {
    if (stream->written) {
        write_digits(stream->written, (uint64_t)*value << 1 ^ (*value < 0 ? UINT64_MAX : 0));
        return;
    }
    uint64_t bits = read_digits(stream);
    *value = (int64_t)(bits >> 1 ^ (bits & 1 ? UINT64_MAX : 0));
}

static int64_t bounded(Stream *stream, int64_t value, int64_t low, int64_t high, const char *what) {
    stream_int64(stream, &value);
    if (value < low || value > high)
        stream_refuse(stream, what);
    return stream->failed && !stream->written ? low : value;
}

void stream_int(Stream *stream, int *value, int low, int high, const char *what) {
    *value = (int)bounded(stream, *value, low, high, what);
}

void stream_size(Stream *stream, size_t *value) {
    *value = (size_t)bounded(stream, (int64_t)*value, 0, INT64_MAX, "size");
}

void stream_bool(Stream *stream, bool *value) {
    *value = bounded(stream, *value, 0, 1, "truth value");
}

void stream_double(Stream *stream, double *value) {
    int64_t bits;
    memcpy(&bits, value, sizeof bits);
    stream_int64(stream, &bits);
    memcpy(value, &bits, sizeof bits);
}

/* Every item takes a byte or more of what is left. */
static void *allocate(Stream *stream, size_t count, size_t size) {
    stream->allocated += (count + 1) * size;
    if (count > (size_t)(stream->end - stream->next) || stream->allocated > STREAM_MAX_ALLOCATED)
        stream_refuse(stream, "length");
    if (stream->failed)
        return NULL;
    void *items = calloc(count + 1, size);
    stream->failed = !items;
    if (!items)
        error_set(stream->error, ERROR_FAILURE, "out of memory");
    return items;
}

static void stream_text_within(Stream *stream, char **text, int64_t limit, const char *what) {
    size_t length = stream->written ? strlen(*text) : 0;
    length = (size_t)bounded(stream, (int64_t)length, 0, limit, what);
    if (stream->written) {
        text_append(stream->written, *text, length);
        return;
    }
    *text = allocate(stream, length, 1);
    if (!*text)
        return;
    memcpy(*text, stream->next, length);
    stream->next += length;
}

void stream_text(Stream *stream, char **text) {
    stream_text_within(stream, text, STREAM_MAX_TEXT, "name of up to 64 KiB");
}

void stream_long_text(Stream *stream, char **text) {
    stream_text_within(stream, text, STREAM_MAX_ALLOCATED, "length");
}

void *stream_array(Stream *stream, void *items, int *count, size_t size) {
    stream_int(stream, count, 0, INT_MAX, "length");
    if (stream->written || *count == 0)
        return items;
    items = allocate(stream, (size_t)*count, size);
    *count = items ? *count : 0;
    return items;
}
