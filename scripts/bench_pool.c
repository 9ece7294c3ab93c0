/* Tunes the same 64 layers on one board and on sixteen, and prints the ratio of the times.
 *
 *     cmake --build build --target bench_pool nputune-agent
 *     build/bench_pool FOLDER mock:rk3588 0.1
 *     build/bench_pool FOLDER rknpu-emu 0.1
 *
 * Each call of a board takes the given seconds more. A mock board of the named chip answers with
 * made-up times and runs nothing; any other name is a device, with a real agent for each board.
 * Planning, test data, kernels and the store are real. FOLDER must be new, and holds the stores and
 * a fresh cache of modules for each run. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "tuner/search/driver.h"

enum { BOARDS = 16, LAYERS = 64, TRIALS = 13 };

static const char MOCK[] = "mock:";

typedef struct {
    Device device;
    Device *agent; /* NULL for a mock */
    double latency_s;
    Random random;
} SlowBoard;

static bool time_slowly(Device *device, const Candidate *candidates, int count,
                        const TimingOptions *options, Timing *timings, Error *error) {
    SlowBoard *board = (SlowBoard *)device;
    usleep((useconds_t)(1e6 * board->latency_s));
    if (board->agent)
        return board->agent->time(board->agent, candidates, count, options, timings, error);
    for (int index = 0; index < count; index++) {
        double time_us = 1000 + 10 * random_unit(&board->random);
        timings[index] = (Timing){.time_us = time_us,
                                  .min_us = time_us,
                                  .median_us = time_us,
                                  .runs = options->min_runs,
                                  .conditions = CONDITIONS_UNKNOWN};
    }
    return true;
}

static bool open_board(SlowBoard *board, const char *name, Error *error) {
    if (strncmp(name, MOCK, strlen(MOCK)) != 0) {
        board->agent = device_open(name, error);
        if (!board->agent)
            return false;
        board->device = *board->agent;
    } else if (!hardware_load(name + strlen(MOCK), &board->device.hardware, error)) {
        return false;
    }
    board->device.time = time_slowly;
    return true;
}

/* Random search spends the same number of trials whatever the boards answer. */
static bool tune_on(Board *boards, int count, const char *folder, double *seconds, Error *error) {
    Workload workload = {0};
    for (int layer = 0; layer < LAYERS; layer++) {
        Op op = op_matmul(DTYPE_INT8, 16 + layer, 64, 64);
        workload_add(&workload, &op, "layer", 1);
    }
    char *out = xprintf("%s/%d", folder, count);
    setenv("XDG_CACHE_HOME", out, 1);
    Device *device = boards->device;
    TuneOptions options = {target_for(&device->hardware),
                           &device->hardware,
                           device,
                           store_open(out, &device->hardware, device->source, error),
                           &random_strategy,
                           .threads = 1,
                           .trials = TRIALS,
                           .boards = boards,
                           .board_count = count};
    TuneSummary summary;
    double start = clock_seconds();
    bool ok = options.store && store_begin_run(options.store, "bench", "random", 0, error) &&
              tune_workload(&workload, &options, &summary, error);
    *seconds = clock_seconds() - start;
    if (ok)
        printf("%2d boards: %d trials (%d failed) and %d finalists in %.1f s\n", count,
               summary.measured, summary.failed, summary.retimed, *seconds);
    fflush(stdout);
    store_close(options.store);
    workload_free(&workload);
    free(out);
    return ok;
}

int main(int count, char **arguments) {
    if (count != 4 || access(arguments[1], F_OK) == 0) {
        fprintf(stderr, "usage: %s NEW-FOLDER mock:CHIP|DEVICE SECONDS\n", arguments[0]);
        return 2;
    }
    static SlowBoard slow[BOARDS];
    static Board boards[BOARDS];
    Error error;
    bool ok = true;
    for (int index = 0; ok && index < BOARDS; index++) {
        slow[index].latency_s = strtod(arguments[3], NULL);
        boards[index] = board_new(&slow[index].device, arguments[2]);
        ok = open_board(&slow[index], arguments[2], &error);
    }
    double pool_s, alone_s;
    ok = ok && tune_on(boards, BOARDS, arguments[1], &pool_s, &error) &&
         tune_on(boards, 1, arguments[1], &alone_s, &error);
    if (ok)
        printf("the pool is %.1f times as fast\n", alone_s / pool_s);
    else
        fprintf(stderr, "error: %s\n", error.message);
    for (int index = 0; index < BOARDS; index++)
        if (slow[index].agent)
            slow[index].agent->close(slow[index].agent);
    return !ok;
}
