/* Shares a stage's batches among the boards. */
#include <math.h>
#include <unistd.h>

#include "tuner/search/tuning.h"

static const double NAP_S = 0.05; /* between two looks for an interrupt */

bool board_time(Tuning *tuning, Board *board, const Candidate *candidates, int count,
                const TimingOptions *options, Timing *timings, Error *error) {
    (void)tuning;
    board->lost = !board->device->time(board->device, candidates, count, options, timings, error);
    return !board->lost;
}

void tuning_sleep(Tuning *tuning, double seconds) {
    const TuneOptions *options = tuning->options;
    int naps = (int)ceil(seconds / NAP_S);
    for (int nap = 0; nap < naps && tuning_may_go_on(tuning, &(Error){0}) && budget_fits(tuning, 0);
         nap++) {
        if (options->sleep)
            options->sleep(options->context, seconds / naps);
        else
            usleep((useconds_t)(1e6 * seconds / naps));
    }
}
