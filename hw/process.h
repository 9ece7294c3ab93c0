/* The process that carries a link: the agent itself, ssh, or a user's command. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    char *const *arguments; /* ends with NULL; the first is looked up in PATH */
    int log;                /* its standard error */
    bool detached;          /* without a controlling terminal, so that it cannot prompt on one */
    bool guarded;           /* it may not notice the end of its input, as in a queue */
} ProcessOptions;

typedef struct {
    pid_t id;     /* 0 unless it runs; it leads its own group, which Ctrl-C does not reach */
    int stream;   /* its standard input and output */
    pid_t guard;  /* 0, or a process that ends the group if this one dies */
    int lifeline; /* whose closing tells the guard so */
} Process;

/* Returns an errno value, or 0. Any thread may call this, and may end before the process does. */
int process_start(Process *process, const ProcessOptions *options);

/* Closes the stream and ends the whole group. Returns the exit status, or -1 if the process did
 * not exit by itself. */
int process_stop(Process *process);
