/* A target, a device and a clock for testing the search. The space has two knobs, a and b, each
 * from 0 to 7; the default is (0, 0), and (7, 7) is illegal. */
#pragma once

#include "results/table.h"
#include "tuner/search/driver.h"

enum { MOCK_VALUES = 8, MOCK_POINTS = MOCK_VALUES * MOCK_VALUES - 1 };

typedef struct {
    Device device; /* first, so that the device's functions can find the rest */
    Generator generator;
    Target target;
    Workload workload;
    TuneOptions options;
    TuneSummary summary;
    Table table;
    Error error;
    const char *folder;

    /* The truth, by a and b: 100 us and OK unless a test says otherwise. */
    double time_us[MOCK_VALUES][MOCK_VALUES];
    Outcome outcomes[MOCK_VALUES][MOCK_VALUES];
    double noise; /* the relative deviation of one run */
    Random random;
    int slow_after; /* timings, after which all are 30% slower; 0 for never */

    double now;     /* a run takes 10 ms of it */
    int timings;    /* made so far */
    int stop_after; /* timings, after which the user interrupts; 0 for never */
    int kill_after; /* likewise, with SIGKILL */
    TimingOptions last_options;
    char refusal[128]; /* the latest task that the target refused, and why */
} Mock;

/* With a fresh folder, the model strategy and no tasks. The model predicts 120 - a - b us. */
void mock_init(Mock *mock);

/* An RK3588 with one layer and a grid of nine trials. Point 1 takes 80 us, and point 7 takes 60. */
void mock_init_npu(Mock *mock);
void mock_free(Mock *mock);

/* For cmocka, where STATE is an allocated structure that starts with a Mock. */
int mock_tear_down(void **state);

/* Adds a matmul of M rows. */
void mock_add_layer(Mock *mock, const char *name, int m, int count);

/* One run of the driver, which leaves the summary and the table in MOCK. */
bool mock_tune(Mock *mock);
void assert_tunes(Mock *mock);

/* The winner of an entry as the decimal digits "ab". */
int mock_winner(const Mock *mock, int entry);

/* The first task's stored trials of PHASE that ended in OUTCOME. */
int mock_count_trials(const Mock *mock, Phase phase, Outcome outcome);

/* For a generator's emit: a real 13x17x19 matmul that runs the C of START, and then computes only
 * the first COLUMNS. */
bool mock_emit_matmul(const Space *space, const OpConstants *constants, const Bindings *bindings,
                      const char *start, int columns, Build *build, Error *error);
