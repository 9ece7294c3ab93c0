#include "kernels/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "kernels/guard.h"

enum { KEPT_OUTPUT_BYTES = 1200 };

/* This process's variables with SETTING, a TMPDIR, in place of its own, and with messages in
 * English, which command_lacked_space reads. Free only the array. */
static char **environment_with(char *setting) {
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    char **variables = xcalloc(count + 3, sizeof *variables);
    for (size_t i = 0; i < count; i++)
        if (strncmp(environ[i], "TMPDIR=", strlen("TMPDIR=")) != 0 &&
            strncmp(environ[i], "LC_ALL=", strlen("LC_ALL=")) != 0)
            variables[kept++] = environ[i];
    variables[kept++] = "LC_ALL=C";
    variables[kept] = setting;
    return variables;
}

/* Returns 0 or an errno. */
static int spawn(const Command *command, int output, pid_t group, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    posix_spawnattr_setpgroup(&attributes, group);
    char *setting = xprintf("TMPDIR=%s", command->temporary_folder);
    char **variables = environment_with(setting);
    int failure = posix_spawnp(child, command->arguments[0], &actions, &attributes,
                               command->arguments, variables);
    free(variables);
    free(setting);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* Reads until every writer has gone. False if DEADLINE comes first. */
static bool drain(int input, double deadline, Text *printed) {
    while (clock_seconds() < deadline) {
        struct pollfd wanted = {.fd = input, .events = POLLIN};
        if (poll(&wanted, 1, 50) <= 0)
            continue;
        char piece[KEPT_OUTPUT_BYTES];
        ssize_t size = read(input, piece, sizeof piece);
        if (size == 0 || (size < 0 && errno != EINTR))
            return true;
        if (size > 0 && printed->length < KEPT_OUTPUT_BYTES)
            text_append(printed, piece, (size_t)size);
    }
    return false;
}

/* False if CHILD is still running at DEADLINE. */
static bool reap(pid_t child, double deadline, int *status) {
    while (waitpid(child, status, WNOHANG) == 0) {
        if (clock_seconds() > deadline)
            return false;
        usleep(200);
    }
    return true;
}

static bool supervise(const Command *command, pid_t group, pid_t child, int input, Text *printed,
                      Error *error) {
    double deadline = clock_seconds() + command->timeout_s;
    int status = 0;
    if (!drain(input, deadline, printed) || !reap(child, deadline, &status)) {
        kill(-group, SIGKILL);
        kill(child, SIGKILL); /* it may have left the group */
        while (waitpid(child, &status, 0) < 0 && errno == EINTR)
            continue;
        return fail_work(error, "did not end within %g s", command->timeout_s);
    }
    if (WIFSIGNALED(status))
        return fail_work(error, "was ended by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ||
           fail_work(error, "exited with status %d", WEXITSTATUS(status));
}

/* The cause comes before the long command line, since callers may keep only the beginning. */
static void report(const Command *command, const Error *cause, const Text *printed, Error *error) {
    Text message = {0};
    text_printf(&message, "%s %s", command->arguments[0], cause->message);
    size_t length = printed->length < KEPT_OUTPUT_BYTES ? printed->length : KEPT_OUTPUT_BYTES;
    while (length && printed->data[length - 1] == '\n')
        length--;
    if (length)
        text_printf(&message, ":\n%.*s", (int)length, printed->data);
    text_printf(&message, "\ncommand:");
    for (char *const *argument = command->arguments; *argument; argument++)
        text_printf(&message, " %s", *argument);
    error_set(error, ERROR_FAILURE, "%s", text_string(&message));
    text_free(&message);
}

static bool run_in_group(const Command *command, pid_t group, Error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_work(error, "cannot make a pipe: %s", strerror(errno));
    pid_t child;
    int failure = spawn(command, ends[1], group, &child);
    close(ends[1]);
    Text printed = {0};
    Error cause;
    bool ok = failure ? fail_work(&cause, "cannot be started: %s", strerror(failure))
                      : supervise(command, group, child, ends[0], &printed, &cause);
    close(ends[0]);
    if (!ok)
        report(command, &cause, &printed, error);
    text_free(&printed);
    return ok;
}

bool command_run(const Command *command, Error *error) {
    Guard guard;
    if (!guard_group(&guard, error))
        return false;
    bool ok = run_in_group(command, guard.process, error);
    guard_dismiss(&guard);
    return ok;
}

bool command_lacked_space(const Error *error) {
    static const char *const signs[] = {"No space left on device", "Disk quota exceeded",
                                        "File too large", "File size limit exceeded"};
    for (int index = 0; index < COUNT_OF(signs); index++)
        if (strstr(error->message, signs[index]))
            return true;
    return false;
}

static void identify_file(const char *path, Text *text) {
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        text_printf(text, "%s %lld %lld.%09ld\n", path, (long long)status.st_size,
                    (long long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

void command_identify(const char *word, Text *text) {
    if (strchr(word, '/')) {
        identify_file(word, text);
        return;
    }
    const char *search = getenv("PATH");
    char *folders = xstrdup(search ? search : "/bin:/usr/bin"), *rest = folders;
    for (const char *folder = strsep(&rest, ":"); folder; folder = strsep(&rest, ":")) {
        char *path = xprintf("%s/%s", *folder ? folder : ".", word);
        identify_file(path, text);
        free(path);
    }
    free(folders);
}
