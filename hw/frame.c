#include "hw/frame.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "hw/fields.h"
#include "hw/json_parse.h"
#include "hw/program.h"

typedef struct {
    char magic[4];
    uint32_t header_size;
    uint64_t payload_size;
} Prefix;

static const Prefix blank_prefix = {{'N', 'P', 'U', 'T'}};

cJSON *frame_new(const char *type) {
    cJSON *header = cJSON_CreateObject();
    cJSON_AddStringToObject(header, "type", type);
    return header;
}

bool frame_is(const cJSON *header, const char *type) {
    return strcmp(json_text(header, "type"), type) == 0;
}

static _Thread_local bool (*gives_up)(void *context);
static _Thread_local void *gives_up_context;

void frame_give_up_when(bool (*give_up)(void *context), void *context) {
    gives_up = give_up;
    gives_up_context = context;
}

static bool wait_until_ready(Channel *channel, int file, short event) {
    double end = clock_seconds() + channel->patience_s;
    while (poll(&(struct pollfd){file, event}, 1, channel->patience_s > 0 ? 100 : -1) <= 0)
        if ((channel->patience_s > 0 && clock_seconds() > end) ||
            (gives_up && gives_up(gives_up_context))) {
            channel->stalled = true;
            return false;
        }
    return true;
}

static bool send_bytes(Channel *channel, const char *data, size_t size, Error *error) {
    for (size_t done = 0; done < size;) {
        if (!wait_until_ready(channel, channel->output, POLLOUT))
            return fail_work(error, "took no data for %g s", channel->patience_s);
        ssize_t sent = send(channel->output, data + done, size - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && errno == ENOTSOCK)
            sent = write(channel->output, data + done, size - done);
        if (sent < 0 && errno != EINTR && errno != EAGAIN)
            return fail_work(error, "closed the connection");
        done += sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

bool frame_send(Channel *channel, cJSON *header, const Blob *payload, Error *error) {
    char *text = cJSON_PrintUnformatted(header);
    cJSON_Delete(header);
    if (!text)
        return fail_work(error, "got no frame, because memory ran out");
    size_t size = strlen(text);
    Prefix prefix = blank_prefix;
    prefix.header_size = htole32((uint32_t)size);
    prefix.payload_size = htole64(payload ? payload->size : 0);
    bool ok = (size <= FRAME_MAX_HEADER_BYTES ||
               fail_work(error, "cannot take a header of %zu bytes", size)) &&
              send_bytes(channel, (const char *)&prefix, sizeof prefix, error) &&
              send_bytes(channel, text, size, error) &&
              (!payload || send_bytes(channel, payload->data, payload->size, error));
    free(text);
    return ok;
}

static bool receive_bytes(Channel *channel, char *data, size_t size, bool starts_frame,
                          Error *error) {
    for (size_t done = 0; done < size;) {
        bool within = done > 0 || !starts_frame;
        if (!wait_until_ready(channel, channel->input, POLLIN))
            return fail_work(error, "was silent for %g s%s", channel->patience_s,
                             within ? " in the middle of a frame" : "");
        ssize_t got = read(channel->input, data + done, size - done);
        if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN)) {
            channel->ended = !within;
            return fail_work(error, within ? "was cut off in the middle of a frame"
                                           : "closed the connection");
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

bool frame_receive_payload(Channel *channel, void *data, size_t size, Error *error) {
    return receive_bytes(channel, data, size, false, error);
}

static bool receive_prefix(Channel *channel, Prefix *prefix, Error *error) {
    char *bytes = (char *)prefix;
    size_t magic = sizeof prefix->magic;
    if (!receive_bytes(channel, bytes, magic, true, error))
        return false;
    if (memcmp(bytes, blank_prefix.magic, magic) != 0) {
        for (size_t i = 0; i < magic; i++)
            bytes[i] = isprint((unsigned char)bytes[i]) ? bytes[i] : '?';
        return fail_work(error,
                         "sent \"%.4s...\" instead of a frame; does something else print to its "
                         "standard output?",
                         bytes);
    }
    return receive_bytes(channel, bytes + magic, sizeof *prefix - magic, false, error);
}

/* The text grows as it arrives, so that a size which is only claimed costs nothing. */
static cJSON *receive_header(Channel *channel, size_t size, Error *error) {
    Text text = {0};
    char piece[1 << 14];
    bool ok = true;
    while (ok && text.length < size) {
        size_t length = size - text.length < sizeof piece ? size - text.length : sizeof piece;
        ok = receive_bytes(channel, piece, length, false, error);
        text_append(&text, piece, ok ? length : 0);
    }
    ok = ok && (json_check_limits(text_string(&text), error) ||
                fail_within(error, "sent a header that is refused"));
    cJSON *header = ok ? cJSON_Parse(text_string(&text)) : NULL;
    if (ok && !header)
        error_set(error, ERROR_FAILURE, "sent a header that is not JSON");
    text_free(&text);
    return header;
}

cJSON *frame_receive(Channel *channel, size_t *payload_size, Error *error) {
    Prefix prefix = {0};
    if (!receive_prefix(channel, &prefix, error))
        return NULL;
    size_t header = le32toh(prefix.header_size), payload = le64toh(prefix.payload_size);
    size_t most = payload_size ? BUFFER_MAX_BYTES : 0;
    if (header > FRAME_MAX_HEADER_BYTES || payload > most) {
        error_set(error, ERROR_INPUT,
                  "sent a frame over the size limit (header %zu bytes of at most %d, payload %zu "
                  "of at most %zu)",
                  header, FRAME_MAX_HEADER_BYTES, payload, most);
        return NULL;
    }
    if (payload_size)
        *payload_size = payload;
    return receive_header(channel, header, error);
}

bool frame_receive_blob(Channel *channel, void *data, size_t size, Error *error) {
    size_t sent = 0;
    cJSON *header = frame_receive(channel, &sent, error);
    if (!header)
        return false;
    bool expected = frame_is(header, "blob") && sent == size;
    cJSON_Delete(header);
    return expected ? frame_receive_payload(channel, data, size, error)
                    : fail_work(error, "sent something else than a blob of %zu bytes", size);
}
