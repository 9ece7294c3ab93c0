#include "kernels/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"

/* SCRIPT's `read` ends when the lifeline closes. It finds ARGUMENT, which may be NULL, in $1. */
static bool start(Guard *guard, char *script, char *argument, Error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_work(error, "cannot make a pipe: %s", strerror(errno));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    char *arguments[] = {"/bin/sh", "-c", script, "nputune-guard", argument, NULL};
    int failure =
        posix_spawn(&guard->process, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    guard->lifeline = ends[1];
    if (failure)
        close(ends[1]);
    return !failure || fail_work(error, "cannot start /bin/sh: %s", strerror(failure));
}

bool guard_group(Guard *guard, Error *error) {
    return start(guard, "read end; kill -KILL 0", NULL, error);
}

/* The guard comes before the folder, so that the folder is never without one. Its second try is for
 * a file that a dying compiler made during the first. */
char *guard_folder(Guard *guard, Error *error) {
    uint64_t name = 0;
    if (getentropy(&name, sizeof name) != 0) {
        error_set(error, ERROR_FAILURE, "cannot name a temporary folder: %s", strerror(errno));
        return NULL;
    }
    const char *root = getenv("TMPDIR");
    char *path = xprintf("%s/nputune-%016" PRIx64, root && *root ? root : "/tmp", name);
    if (start(guard, "read end; rm -rf -- \"$1\" || { sleep 1; rm -rf -- \"$1\"; }", path, error)) {
        if (mkdir(path, 0700) == 0)
            return path;
        error_set(error, ERROR_FAILURE, "%s: cannot make a temporary folder: %s", path,
                  strerror(errno));
        guard_dismiss(guard);
    }
    free(path);
    return NULL;
}

void guard_dismiss(Guard *guard) {
    kill(guard->process, SIGKILL);
    while (waitpid(guard->process, NULL, 0) < 0 && errno == EINTR)
        continue;
    close(guard->lifeline);
}
