#include "hw/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static const double farewell_s = 0.5, last_words_s = 0.25;

/* PR_SET_PDEATHSIG would not do: it fires when the starting thread ends, and spares the group. */
static const char guard_script[] =
    "read -r _; kill -s TERM -- -$1 && sleep 0.25 && kill -s KILL -- -$1";

/* Starts ARGUMENTS on one end of a new socket pair, and gives the other in STREAM. A LOG of -1
 * discards standard error. */
static int spawn(char *const *arguments, int log, bool detached, pid_t *id, int *stream) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (log < 0)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    else if (log != STDERR_FILENO)
        posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, detached
                                              ? POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID
                                              : POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    pid_t started;
    int failure = posix_spawnp(&started, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        return failure;
    }
    *id = started;
    *stream = ends[0];
    return 0;
}

int process_start(Process *process, const ProcessOptions *options) {
    *process = (Process){0};
    int failure =
        spawn(options->arguments, options->log, options->detached, &process->id, &process->stream);
    if (failure || !options->guarded)
        return failure;
    char group[16];
    snprintf(group, sizeof group, "%d", (int)process->id);
    char *guard[] = {"/bin/sh", "-c", (char *)guard_script, "nputune-guard", group, NULL};
    failure = spawn(guard, -1, false, &process->guard, &process->lifeline);
    if (failure)
        process_stop(process);
    return failure;
}

/* Does not reap it, so that its group's number stays ours. */
static siginfo_t await_end(pid_t id, double seconds) {
    siginfo_t ended = {0};
    for (double end = clock_seconds() + seconds; !ended.si_pid && clock_seconds() < end;
         usleep(500))
        waitid(P_PID, (id_t)id, &ended, WEXITED | WNOHANG | WNOWAIT);
    return ended;
}

static void reap(pid_t id) {
    while (waitpid(id, NULL, 0) < 0 && errno == EINTR)
        continue;
}

int process_stop(Process *process) {
    if (!process->id)
        return -1;
    close(process->stream);
    siginfo_t ended = await_end(process->id, farewell_s);
    if (!ended.si_pid && process->guard) { /* lets srun give up its place in the queue */
        kill(-process->id, SIGTERM);
        await_end(process->id, last_words_s);
    }
    kill(-process->id, SIGKILL);
    if (process->guard) {
        kill(process->guard, SIGKILL);
        reap(process->guard);
        close(process->lifeline);
    }
    reap(process->id);
    *process = (Process){0};
    return ended.si_pid && ended.si_code == CLD_EXITED ? ended.si_status : -1;
}
