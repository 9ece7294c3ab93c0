#include "hw/agent/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "hw/agent/dma_bench.h"
#include "hw/agent/npu_bench.h"

enum { WATCH_MS = 50 };
static const double heartbeat_s = 0.25;

typedef enum { CHILD_ENDED, CHILD_LATE, TUNER_GONE } Ending;

typedef struct {
    const Group *group;
    Channel *channel;
    Progress *progress;
    double last_heartbeat;
} Supervisor;

static _Noreturn void become_child(const Supervisor *supervisor, pid_t parent) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    close(supervisor->channel->input);
    close(supervisor->channel->output);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    prctl(PR_SET_DUMPABLE, 0);
    for (int i = 0; i < COUNT_OF(faults); i++)
        signal(faults[i], SIG_DFL); /* a sanitizer's handler would turn them into exits */
    const Group *group = supervisor->group;
    static void (*const benches[TARGET_COUNT])(const Group *, Progress *) = {
        [TARGET_CPU] = bench_run, [TARGET_RKNPU] = npu_bench_run, [TARGET_DMA] = dma_bench_run};
    (group->work ? group->work : benches[group->machine->hardware.target])(group,
                                                                           supervisor->progress);
    _exit(0);
}

/* LIFELINE is a pipe whose other end closes with the child. */
static Ending watch(Supervisor *supervisor, int lifeline, Error *error) {
    for (;;) {
        struct pollfd files[] = {{lifeline, 0}, {supervisor->channel->input, POLLRDHUP}};
        poll(files, 2, WATCH_MS);
        double now = clock_seconds();
        if (now > supervisor->last_heartbeat + heartbeat_s) {
            supervisor->last_heartbeat = now;
            if (!frame_send(supervisor->channel, frame_new("busy"), NULL, error))
                return TUNER_GONE;
        }
        if (files[0].revents)
            return CHILD_ENDED;
        if (files[1].revents) {
            supervisor->channel->ended = true;
            error_set(error, ERROR_FAILURE, "closed the connection");
            return TUNER_GONE;
        }
        if (now > supervisor->progress->deadline)
            return CHILD_LATE;
    }
}

static void blame(const Supervisor *supervisor, Ending ending, int status, Timing *timing) {
    char *detail = timing->detail;
    size_t size = sizeof timing->detail;
    const Machine *machine = supervisor->group->machine;
    if (ending == CHILD_LATE && machine->hardware.target != TARGET_CPU) {
        timing->outcome = machine->emulated_npu ? OUTCOME_TIMED_OUT : OUTCOME_HUNG;
        snprintf(detail, size, "still running a minute after its deadline");
    } else if (ending == CHILD_LATE) {
        timing->outcome = OUTCOME_TIMED_OUT;
        snprintf(detail, size, "still running after %g s", supervisor->group->options.deadline_s);
    } else if (WIFSIGNALED(status)) {
        timing->outcome =
            WTERMSIG(status) == SIGILL ? OUTCOME_ILLEGAL_INSTRUCTION : OUTCOME_CRASHED;
        snprintf(detail, size, "signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
    } else {
        timing->outcome = OUTCOME_EXITED;
        snprintf(detail, size, "exited with status %d", WEXITSTATUS(status));
    }
}

/* Afterwards the group is finished, or its current candidate has a failure. */
static bool run_child(Supervisor *supervisor, Error *error) {
    Progress *progress = supervisor->progress;
    int lifeline[2], status = 0;
    if (pipe(lifeline) != 0)
        return fail_work(error, "cannot make a pipe: %s", strerror(errno));
    pid_t parent = getpid(), child = fork();
    if (child == 0)
        become_child(supervisor, parent);
    if (child < 0)
        error_set(error, ERROR_FAILURE, "cannot start a process: %s", strerror(errno));
    close(lifeline[1]);
    Ending ending = child > 0 ? watch(supervisor, lifeline[0], error) : TUNER_GONE;
    close(lifeline[0]);
    if (child > 0) {
        kill(child, SIGKILL); /* one that is already ending keeps its own status */
        waitpid(child, &status, 0);
    }
    Timing *current = &progress->timings[progress->current];
    if (!progress->finished && current->outcome == OUTCOME_OK)
        blame(supervisor, ending, status, current);
    return ending != TUNER_GONE;
}

static int first_standing(const Timing *timings, int count) {
    for (int i = 0; i < count; i++)
        if (timings[i].outcome == OUTCOME_OK && timings[i].runs == 0)
            return i;
    return -1;
}

/* After a hang nothing more may run, so what has no time yet gets none. */
static void abandon_rest(Timing *timings, int count) {
    for (int i = 0; i < count; i++) {
        if (timings[i].outcome != OUTCOME_OK || timings[i].runs > 0)
            continue;
        timings[i].outcome = OUTCOME_NOT_RUN;
        snprintf(timings[i].detail, sizeof timings[i].detail, "another candidate hung the NPU");
    }
}

bool supervise(const Group *group, Channel *channel, Timing *timings, Error *error) {
    size_t timings_size = (size_t)group->count * sizeof *timings,
           size = sizeof(Progress) + timings_size;
    Progress *progress =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED)
        return fail_work(error, "out of memory for %d candidates", group->count);
    memcpy(progress->timings, timings, timings_size);
    Supervisor supervisor = {group, channel, progress, clock_seconds()};
    bool ok = true;
    while (ok && !progress->finished) {
        progress->current = first_standing(progress->timings, group->count);
        if (progress->current < 0)
            break;
        progress->deadline = INFINITY;
        ok = run_child(&supervisor, error);
        if (progress->timings[progress->current].outcome == OUTCOME_HUNG) {
            abandon_rest(progress->timings, group->count);
            break;
        }
    }
    memcpy(timings, progress->timings, timings_size);
    munmap(progress, size);
    return ok;
}
