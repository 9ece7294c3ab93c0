#include "hw/ssh.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

enum { MAX_HOST_BYTES = 255, MAX_BANNER_BYTES = 64 << 10, LAST_LINES_BYTES = 900 };
enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_SSH_FAILED = 255 };

#define MARKER "nputune-agent-follows "

/* Every login shell reads this alike. ~/.local/bin is where scripts/install-agent.sh puts the
 * agent. */
static const char remote_command[] = "exec sh -c 'PATH=\"$HOME/.local/bin:$PATH\"; echo; "
                                     "echo " MARKER "$(uname -m); exec nputune-agent'";

bool ssh_check_host(const char *host, Error *error) {
    if (!*host || strlen(host) > MAX_HOST_BYTES)
        return fail_input(error, "@ssh: needs a host name of 1 to %d bytes", MAX_HOST_BYTES);
    if (*host == '-' || strstr(host, "@-") || strstr(host, "/-"))
        return fail_input(error, "an ssh host name may not start with '-'");
    const char *start = strncmp(host, "ssh://", 6) == 0 ? host + 6 : host;
    for (const unsigned char *at = (const unsigned char *)start; *at; at++) {
        if (isspace(*at))
            return fail_input(error, "an ssh host name may not hold white space; put options in "
                                     "~/.ssh/config, or use @exec:COMMAND");
        if (!isascii(*at) || iscntrl(*at))
            return fail_input(error, "an ssh host name may not hold the byte 0x%02x", *at);
        if (!isalnum(*at) && !strchr("._-@:%+", *at))
            return fail_input(error, "an ssh host name may not hold the character '%c'", *at);
    }
    const char *colon = strchr(host, ':');
    if (start == host && colon && colon == strrchr(host, ':'))
        return fail_input(error, "ssh takes a port as ssh://%s, or from ~/.ssh/config", host);
    return true;
}

bool ssh_start(Ssh *ssh, const char *host, Process *process, Error *error) {
    int log = memfd_create("ssh", MFD_CLOEXEC);
    if (log < 0)
        return fail_work(error, "cannot start ssh: %s", strerror(errno));
    *ssh = (Ssh){.host = xstrdup(host), .log = log};
    char *arguments[] = {"ssh",
                         "-T",
                         "-oBatchMode=yes",
                         "-oServerAliveInterval=5",
                         "-oServerAliveCountMax=3",
                         "-oClearAllForwardings=yes",
                         "-oRemoteCommand=none",
                         "--",
                         ssh->host,
                         (char *)remote_command,
                         NULL};
    ProcessOptions options = {arguments, log, .detached = true, .guarded = true};
    int failure = process_start(process, &options);
    return !failure ||
           fail_work(error, "cannot start ssh: %s; install openssh-client", strerror(failure));
}

bool ssh_await_login(Ssh *ssh, Channel *channel, Error *error) {
    char line[sizeof MARKER + sizeof ssh->machine - 1];
    size_t length = 0, marker = strlen(MARKER);
    for (int count = 0; count < MAX_BANNER_BYTES; count++) {
        char byte;
        if (!frame_receive_payload(channel, &byte, 1, error))
            return fail_work(error, "had not started after %g s", channel->patience_s);
        if (byte != '\n') {
            if (length < sizeof line - 1)
                line[length++] = isprint((unsigned char)byte) ? byte : '?';
        } else if (length > marker && memcmp(line, MARKER, marker) == 0) {
            memcpy(ssh->machine, line + marker, length - marker);
            return true;
        } else {
            length = 0;
        }
    }
    return fail_work(error, "never started: a login script printed over %d KiB to standard output",
                     MAX_BANNER_BYTES >> 10);
}

/* Whole lines where there are several, without control characters. */
static void read_last_lines(int log, char lines[LAST_LINES_BYTES]) {
    char raw[LAST_LINES_BYTES - 1];
    struct stat status = {0};
    fstat(log, &status);
    off_t start = status.st_size > (off_t)sizeof raw ? status.st_size - (off_t)sizeof raw : 0;
    ssize_t size = pread(log, raw, sizeof raw, start);
    const char *cut = start && size > 0 ? memchr(raw, '\n', (size_t)size - 1) : NULL;
    size_t length = 0;
    for (ssize_t i = cut ? cut + 1 - raw : 0; i < size; i++)
        if (raw[i] == '\n' || !iscntrl((unsigned char)raw[i]))
            lines[length++] = raw[i];
    while (length && lines[length - 1] == '\n')
        length--;
    lines[length] = '\0';
}

static void explain_login(const char *host, int status, const char *lines, Error *error) {
    if (status == STATUS_SSH_FAILED &&
        (strstr(lines, "Permission denied (") || strstr(lines, "Too many authentication")))
        error_set(error, ERROR_FAILURE,
                  "%s refused your key, and nputune cannot ask for a password; run `ssh-copy-id "
                  "%s`, or `ssh-add` if the key has a passphrase",
                  host, host);
    else if (status == STATUS_SSH_FAILED && strstr(lines, "Host key verification failed"))
        error_set(error, ERROR_FAILURE,
                  "the host key of %s is unknown or has changed; run `ssh %s` once to check it",
                  host, host);
    else if (status == STATUS_SSH_FAILED)
        error_set(error, ERROR_FAILURE, "ssh cannot reach %s; make `ssh %s true` work first", host,
                  host);
    else if (status >= 0)
        error_set(error, ERROR_FAILURE,
                  "the login on %s ended with status %d before the agent started; check the "
                  "account's shell and login scripts",
                  host, status);
}

static void explain_start(const Ssh *ssh, int status, const char *lines, Error *error) {
    const char *host = ssh->host;
    if (status == STATUS_NOT_FOUND && !strstr(lines, "shared librar"))
        error_set(error, ERROR_FAILURE,
                  "%s has no nputune-agent in ~/.local/bin or on its PATH; run "
                  "`nputune-install-agent %s`" SSH_INSTALLER_NOTE,
                  host, host);
    else if (status == STATUS_CANNOT_RUN || status == STATUS_NOT_FOUND || strstr(lines, "GLIBC_"))
        error_set(error, ERROR_FAILURE,
                  "the nputune-agent on %s cannot run there: it is not executable, or was built "
                  "for another architecture or system than this %s one; run "
                  "`nputune-install-agent %s`" SSH_INSTALLER_NOTE,
                  host, ssh->machine, host);
}

void ssh_explain(const Ssh *ssh, int status, bool greeted, Error *error) {
    char lines[LAST_LINES_BYTES];
    read_last_lines(ssh->log, lines);
    if (!*ssh->machine)
        explain_login(ssh->host, status, lines, error);
    else if (status == STATUS_SSH_FAILED)
        error_set(error, ERROR_FAILURE, "ssh lost the connection to %s, or its agent was killed",
                  ssh->host);
    else if (!greeted)
        explain_start(ssh, status, lines, error);
    Error cause = *error;
    if (*lines)
        error_set(error, cause.kind, "%s\nssh said:\n%s", cause.message, lines);
}

void ssh_free(Ssh *ssh) {
    if (ssh->host)
        close(ssh->log);
    free(ssh->host);
    *ssh = (Ssh){0};
}
