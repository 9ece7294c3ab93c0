#include "tuner/search/history.h"

#include <stdlib.h>

#include "base/memory.h"
#include "kernels/generator.h"

int history_find(const History *history, const Config *config) {
    for (int index = 0; index < history->trial_count; index++)
        if (config_equal(&history->trials[index].point.config, config))
            return index;
    return -1;
}

int history_add(History *history, const Config *config) {
    Point point = point_rate(&history->space, history->model, config);
    *ARRAY_PUSH(history->trials, history->trial_count) = (Trial){point, TRIAL_PENDING};
    return history->trial_count - 1;
}

static bool is_allowed(const History *history, const Config *config) {
    for (int index = 0; index < history->allowed_count; index++)
        if (config_equal(&history->allowed[index], config))
            return true;
    return !history->allowed;
}

bool history_is_new(const History *history, const Config *config) {
    const Space *space = &history->space;
    return space->generator->check(space, config, space->knob_count) == 0 &&
           history_find(history, config) < 0 && is_allowed(history, config);
}

int history_rank(const History *history, int *best, int limit) {
    const Trial *trials = history->trials;
    int count = 0;
    for (int index = 0; index < history->trial_count; index++) {
        if (trials[index].state != TRIAL_GOOD)
            continue;
        int rank = count < limit ? count++ : limit;
        for (; rank > 0 && trials[index].levelled_us < trials[best[rank - 1]].levelled_us; rank--)
            if (rank < limit)
                best[rank] = best[rank - 1];
        if (rank < limit)
            best[rank] = index;
    }
    return count;
}

int history_incumbent(const History *history) {
    int best = -1;
    history_rank(history, &best, 1);
    return best;
}

int history_first_good(const History *history) {
    for (int index = 0; index < history->trial_count; index++)
        if (history->trials[index].state == TRIAL_GOOD)
            return index;
    return -1;
}

void history_free(History *history) {
    if (history->space.generator)
        space_close(&history->space);
    shortlist_free(&history->shortlist);
    free(history->trials);
}
