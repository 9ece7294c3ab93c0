#include "hw/link.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

static const double default_patience_s = 8, default_login_s = 15;

static char *local_agent_path(void) {
    const char *chosen = getenv("NPUTUNE_AGENT");
    if (chosen && *chosen)
        return xstrdup(chosen);
    char self[PATH_MAX] = "";
    const char *slash =
        readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    return xprintf("%.*snputune-agent", slash ? (int)(slash + 1 - self) : 0, self);
}

/* Ends the agent, and makes it the subject of ERROR's message. */
static bool fail_agent(Link *link, Error *error) {
    Error cause = *error;
    int status = process_stop(&link->process);
    if (link->channel.ended && (status == 126 || status == 127))
        error_set(error, ERROR_FAILURE,
                  "cannot start the agent '%s': command not found or not executable",
                  link->command);
    else if (link->channel.ended && status >= 0)
        error_set(error, ERROR_FAILURE, "the agent '%s' exited with status %d before it answered",
                  link->command, status);
    else
        error_set(error, cause.kind, "the agent '%s' %s", link->command, cause.message);
    if (link->ssh.host)
        ssh_explain(&link->ssh, status, link->greeted, error);
    return false;
}

static bool check_version(const Link *link, const cJSON *hello, Error *error) {
    double protocol = cJSON_GetNumberValue(cJSON_GetObjectItem(hello, "protocol"));
    const char *version = json_text(hello, "version"), *host = link->ssh.host;
    if (frame_is(hello, "hello") && protocol == PROTOCOL_VERSION &&
        (!*version || strcmp(version, NPUTUNE_VERSION) == 0))
        return true;
    return fail_work(error,
                     "is version %.20s with protocol %g, but this nputune is %s with protocol %d; "
                     "use the agent that was built with it%s%s%s",
                     version, protocol, NPUTUNE_VERSION, PROTOCOL_VERSION,
                     host ? ": run `nputune-install-agent " : "", host ? host : "",
                     host ? "`" SSH_INSTALLER_NOTE : "");
}

static bool await_greeting(Link *link, Error *error) {
    double end = clock_seconds() + link->channel.patience_s;
    bool logged_in = !link->ssh.host || ssh_await_login(&link->ssh, &link->channel, error);
    cJSON *hello = logged_in ? frame_receive(&link->channel, NULL, error) : NULL;
    if (!hello && clock_seconds() >= end) {
        Error cause = *error;
        error_set(error, cause.kind,
                  "%s; if it is only slow to start, set NPUTUNE_START_TIMEOUT to more seconds",
                  cause.message);
    }
    link->greeted = hello != NULL;
    bool ok = hello && check_version(link, hello, error);
    cJSON_Delete(hello);
    return ok;
}

/* Leaves SECONDS as it is if VARIABLE is not set. */
static bool read_seconds(const char *variable, double *seconds, Error *error) {
    const char *text = getenv(variable);
    if (!text || !*text)
        return true;
    char *end;
    *seconds = strtod(text, &end);
    return (*seconds > 0 && !*end) ||
           fail_input(error, "%s must be a positive number of seconds", variable);
}

static bool start(Link *link, Route route, Error *error) {
    if (route.host) {
        link->command = xprintf("ssh %s", route.host);
        return ssh_start(&link->ssh, route.host, &link->process, error);
    }
    link->command = route.command ? xstrdup(route.command) : local_agent_path();
    char *shell[] = {"/bin/sh", "-c", link->command, NULL}, *direct[] = {link->command, NULL};
    ProcessOptions options = {route.command ? shell : direct, STDERR_FILENO,
                              .guarded = route.command != NULL};
    int failure = process_start(&link->process, &options);
    return !failure || fail_work(error,
                                 "cannot start the agent '%s': %s; install it beside nputune, or "
                                 "give its path in NPUTUNE_AGENT",
                                 link->command, strerror(failure));
}

bool link_open(Link *link, Route route, Error *error) {
    *link = (Link){0};
    double patience_s = default_patience_s;
    if (!read_seconds("NPUTUNE_AGENT_TIMEOUT", &patience_s, error))
        return false;
    double start_s = route.host && patience_s < default_login_s ? default_login_s : patience_s;
    if (!read_seconds("NPUTUNE_START_TIMEOUT", &start_s, error) || !start(link, route, error))
        return false;
    link->channel = (Channel){link->process.stream, link->process.stream, start_s};
    if (!await_greeting(link, error))
        return fail_agent(link, error);
    link->channel.patience_s = patience_s;
    return true;
}

static bool send_blobs(Link *link, const cJSON *names, const BlobList *blobs, Error *error) {
    for (const cJSON *name = cJSON_GetArrayItem(names, 0); name; name = name->next) {
        Blob *blob =
            blobs && cJSON_IsString(name) ? blob_list_find(blobs, name->valuestring) : NULL;
        if (!blob)
            return fail_work(error, "asked for a blob that the request does not name");
        if (!frame_send(&link->channel, frame_new("blob"), blob, error))
            return false;
        for (int i = 0; blobs->owned && i < blobs->count; i++) {
            if (blobs->items[i] == blob) {
                blobs->items[i] = NULL;
                blob_release(blob);
                break;
            }
        }
    }
    return true;
}

/* Handles a frame that comes before the reply. */
static bool handle_interim(Link *link, const cJSON *frame, const BlobList *blobs, Error *error) {
    if (frame_is(frame, "need"))
        return send_blobs(link, cJSON_GetObjectItem(frame, "blobs"), blobs, error);
    if (frame_is(frame, "error")) {
        bool bad_input = cJSON_IsTrue(cJSON_GetObjectItem(frame, "bad_input"));
        error_set(error, bad_input ? ERROR_INPUT : ERROR_FAILURE, "failed: %s",
                  json_text(frame, "message"));
        return false;
    }
    return frame_is(frame, "busy") ||
           fail_work(error, "sent an unexpected '%.40s'", json_text(frame, "type"));
}

cJSON *link_ask(Link *link, cJSON *request, const BlobList *blobs, const char *reply,
                Error *error) {
    if (!link->process.id) {
        cJSON_Delete(request);
        error_set(error, ERROR_FAILURE, "the agent '%s' has already failed", link->command);
        return NULL;
    }
    for (bool ok = frame_send(&link->channel, request, NULL, error); ok;) {
        cJSON *frame = frame_receive(&link->channel, NULL, error);
        if (frame && frame_is(frame, reply))
            return frame;
        ok = frame && handle_interim(link, frame, blobs, error);
        cJSON_Delete(frame);
    }
    fail_agent(link, error);
    return NULL;
}

Blob *link_receive_blob(Link *link, size_t size, Error *error) {
    Blob *blob = blob_new(size, error);
    if (blob && frame_receive_blob(&link->channel, blob->data, size, error))
        return blob;
    blob_release(blob);
    fail_agent(link, error);
    return NULL;
}

void link_close(Link *link) {
    process_stop(&link->process);
    ssh_free(&link->ssh);
    free(link->command);
    link->command = NULL;
}
