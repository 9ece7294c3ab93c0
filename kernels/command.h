/* Runs a tool, such as the compiler, to its end. Safe from several threads. */
#pragma once

#include "base/error.h"
#include "base/text.h"

typedef struct {
    char *const *arguments;       /* ends with NULL; the first is looked up in PATH */
    const char *temporary_folder; /* its TMPDIR, so that a killed tool leaves nothing elsewhere */
    double timeout_s;
} Command;

/* The command has a process group of its own: Ctrl-C does not reach it, and a time-out or the
 * death of this process ends all of it. Unless it exits with 0, the error shows the command and
 * what it printed. */
bool command_run(const Command *command, Error *error);

/* Whether ERROR, of a command or of writing its files, tells of a full disk or a like limit. */
bool command_lacked_space(const Error *error);

/* Adds the place, size and date of each program that WORD may name, so that TEXT changes when one
 * does. All of PATH counts, since its first match may be a wrapper of a later one. */
void command_identify(const char *word, Text *text);
