#include "tests/tuner/faults/remains.h"

#include <glob.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "tests/support/support.h"
#include "tests/tuner/faults/proxy.h"

static const double PATIENCE_S = 10;

int remains_watch(void **state) {
    (void)state;
    const char *temporary = scratch_path("tmp");
    return mkdir(temporary, 0700) || setenv("TMPDIR", temporary, 1) ||
           prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static void assert_no_match(const char *folder, const char *pattern) {
    char *path = xprintf("%s/%s", folder, pattern);
    glob_t found;
    if (glob(path, 0, NULL, &found) == 0)
        fail_msg("%s was left behind", found.gl_pathv[0]);
    globfree(&found);
    free(path);
}

void assert_nothing_remains(void) {
    double end = clock_seconds() + PATIENCE_S;
    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (ended > 0)
            continue;
        if (clock_seconds() > end)
            fail_msg("a process was left behind");
        usleep(2000);
    }
    assert_no_match(scratch_path("tmp"), "*");
}

void assert_store_intact(const char *folder) {
    char *verdict = store_lines(folder, "PRAGMA integrity_check");
    assert_string_equal(verdict, "ok\n");
    free(verdict);
}

void assert_results_intact(const char *folder) {
    assert_no_match(folder, "out/*.tmp");
    assert_store_intact(folder);
}
