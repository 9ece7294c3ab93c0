#include "tests/tuner/faults/proxy.h"

#include <cjson/cJSON.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "hw/frame.h"

enum { PREFIX_BYTES = 16, MAX_FILE = 16 << 20 };

typedef struct {
    const char *folder;
    int board;
    Fault fault;
    pid_t agent;
    Channel to_tuner, to_agent;
    Text in_flight; /* the line of the request that has no answer yet */
    bool due;
} Proxy;

/* The proxy is a test program, whose scratch folder is kept out of the tuner's TMPDIR. */
char *proxy_device(const char *unit, const char *folder, int board, const Fault *fault) {
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        abort();
    return xprintf("%s@exec:TMPDIR='%s' exec '%s' '%s' %d %d %d %d %d %d %d", unit, folder, self,
                   folder, board, fault->kind, fault->moment, fault->percent, fault->restarts,
                   fault->as_board, fault->remote);
}

char *proxy_read(const char *folder, const char *name) {
    char *path = xprintf("%s/%s", folder, name);
    char *text = file_read(path, MAX_FILE, NULL, &(Error){0});
    free(path);
    return text ? text : xstrdup("");
}

int proxy_count_requests(const char *folder) {
    char *text = proxy_read(folder, "requests");
    int count = 0;
    for (const char *letter = text; *letter; letter++)
        count += *letter == '\n';
    free(text);
    return count;
}

static int add_line(void *lines, int count, char **values, char **names) {
    (void)count, (void)names;
    text_printf(lines, "%s\n", values[0] ? values[0] : "");
    return 0;
}

/* Read-only, so that recovery after a kill is left to the tuner. */
char *store_lines(const char *folder, const char *query) {
    char *path = xprintf("%s/out/trials.db", folder);
    sqlite3 *store;
    Text lines = {0};
    if (sqlite3_open_v2(path, &store, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK) {
        sqlite3_busy_timeout(store, 5000);
        sqlite3_exec(store, query, add_line, &lines, NULL);
    }
    sqlite3_close(store);
    free(path);
    char *copy = xstrdup(text_string(&lines));
    text_free(&lines);
    return copy;
}

char *finished_trials(const char *folder) {
    return store_lines(folder,
                       "SELECT printf('<%d %d %s %s %s>', id, task, config, outcome, time_us)"
                       " FROM trials WHERE outcome NOT NULL");
}

static bool append(const Proxy *proxy, const char *name, int flags, const char *text) {
    char *path = xprintf("%s/%s", proxy->folder, name);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | flags, 0600);
    free(path);
    bool ok = file >= 0 && write(file, text, strlen(text)) >= 0;
    if (file >= 0)
        close(file);
    return ok;
}

/* True for only one proxy of a case, and only once. */
static bool claim_fault(Proxy *proxy) {
    proxy->due = false;
    char *note = xprintf("%d %s", proxy->board, text_string(&proxy->in_flight));
    bool claimed = append(proxy, "fired", O_EXCL, note);
    free(note);
    if (claimed) {
        append(proxy, "requests", 0, "fault ");
        char *finished = finished_trials(proxy->folder);
        append(proxy, "finished", 0, finished);
        free(finished);
    }
    return claimed;
}

static void note_request(Proxy *proxy, const cJSON *request) {
    const cJSON *candidate;
    text_free(&proxy->in_flight);
    cJSON_ArrayForEach(candidate, cJSON_GetObjectItem(request, "candidates")) {
        char *text = cJSON_PrintUnformatted(candidate);
        text_printf(&proxy->in_flight, "%016" PRIx64 " ", hash_bytes(text, strlen(text), 0));
        free(text);
    }
    text_printf(&proxy->in_flight, "\n");
    append(proxy, "requests", 0, text_string(&proxy->in_flight));
    proxy->due = proxy_count_requests(proxy->folder) >= proxy->fault.moment;
}

static void disguise(const Proxy *proxy, cJSON *description) {
    char *fired = proxy_read(proxy->folder, "fired");
    bool restarted = proxy->fault.restarts && *fired && strtol(fired, NULL, 10) == proxy->board;
    char *boot = xprintf("board %d, boot %d", proxy->board, restarted);
    cJSON_ReplaceItemInObject(cJSON_GetObjectItem(description, "platform"), "boot",
                              cJSON_CreateString(boot));
    if (proxy->fault.remote)
        cJSON_ReplaceItemInObject(description, "boot", cJSON_CreateString(boot));
    if (proxy->fault.as_board)
        cJSON_ReplaceItemInObject(description, "deterministic", cJSON_CreateFalse());
    free(boot);
    free(fired);
}

/* Like ssh, it leaves the agent to end by itself when its input does. */
static _Noreturn void hang_up(const Proxy *proxy) {
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    close(proxy->to_agent.input);
    waitpid(proxy->agent, NULL, 0);
    _exit(0);
}

static _Noreturn void cut(const Proxy *proxy, const Channel *to, const cJSON *header, size_t size) {
    char *text = cJSON_PrintUnformatted(header);
    uint32_t length = (uint32_t)strlen(text);
    uint64_t payload = size;
    Text bytes = {0};
    text_printf(&bytes, "NPUT");
    text_append(&bytes, (const char *)&length, sizeof length);
    text_append(&bytes, (const char *)&payload, sizeof payload);
    text_printf(&bytes, "%s", text);
    size_t passed = 1 + (PREFIX_BYTES + length - 2) * (size_t)proxy->fault.percent / 100;
    send(to->output, bytes.data, passed, MSG_NOSIGNAL);
    hang_up(proxy);
}

static void relay_frame(Proxy *proxy, Channel *from, Channel *to) {
    Error error;
    size_t size = 0;
    cJSON *header = frame_receive(from, &size, &error);
    Blob *payload = header ? blob_new(size, &error) : NULL;
    if (!payload || !frame_receive_payload(from, payload->data, size, &error))
        hang_up(proxy);
    if (frame_is(header, "time"))
        note_request(proxy, header);
    if (frame_is(header, "description"))
        disguise(proxy, header);
    FaultKind kind = proxy->fault.kind;
    bool is_request = to == &proxy->to_agent;
    bool fits = kind != FAULT_KILL_TUNER && is_request == (kind != FAULT_CUT_REPLY);
    if (proxy->due && fits && claim_fault(proxy)) {
        if (kind == FAULT_CUT_REQUEST || kind == FAULT_CUT_REPLY)
            cut(proxy, to, header, size);
        kill(proxy->agent, kind == FAULT_STALL ? SIGSTOP : SIGKILL);
    }
    if (!frame_send(to, header, size ? payload : NULL, &error))
        hang_up(proxy);
    blob_release(payload);
}

static void start_agent(Proxy *proxy) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        (proxy->agent = fork()) < 0)
        abort();
    if (proxy->agent == 0) {
        dup2(ends[1], STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        execl(BINARY_DIR "/nputune-agent", "nputune-agent", (char *)NULL);
        _exit(127);
    }
    close(ends[1]);
    proxy->to_agent = (Channel){ends[0], ends[0]};
}

_Noreturn void proxy_main(char **arguments) {
    int numbers[7];
    for (int index = 0; index < COUNT_OF(numbers); index++)
        numbers[index] = (int)strtol(arguments[2 + index], NULL, 10);
    Proxy proxy = {
        .folder = arguments[1],
        .board = numbers[0],
        .fault = {numbers[1], numbers[2], numbers[3], numbers[4], numbers[5], numbers[6]},
        .to_tuner = {STDIN_FILENO, STDOUT_FILENO},
        .due = numbers[2] == 0,
    };
    start_agent(&proxy);
    for (;;) {
        struct pollfd files[] = {{STDIN_FILENO, POLLIN}, {proxy.to_agent.input, POLLIN}};
        poll(files, 2, -1);
        if (files[0].revents)
            relay_frame(&proxy, &proxy.to_tuner, &proxy.to_agent);
        else if (files[1].revents)
            relay_frame(&proxy, &proxy.to_agent, &proxy.to_tuner);
    }
}
