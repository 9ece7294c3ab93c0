/* A real sshd on loopback, with keys, settings and a home in the scratch folder. */
#pragma once

#include <sys/types.h>

/* Starts it, and puts first on PATH an ssh that reads only its configuration. The hosts are
 * "board", "far" (through a jump host), "locked" (our key is refused), "stranger" (its host key is
 * unknown) and "off" (the connection fails). Their home is scratch_path("home"). */
pid_t sshd_start(void);
void sshd_stop(pid_t sshd);

/* Writes an executable scratch file NAME, whose folder may be new, and returns its path. */
const char *scratch_script(const char *name, const char *text);

/* Runs a shell command that must end with STATUS. */
void expect_shell(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
