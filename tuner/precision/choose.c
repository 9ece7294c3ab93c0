#include "tuner/precision/choose.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "tuner/precision/estimate.h"

enum { MOST_FAILED_RETURNS = 4 };

/* How far past the limit the first choice aims. It doubles after each that falls short. */
static const double FIRST_MARGIN_DB = 0.25;
/* By so much an estimate may overstate what one layer's return to int8 loses. */
static const double DOUBT_DB = 0.5;
/* No move counts as cheaper than this share of the int8 model's time. */
static const double LEAST_COST_SHARE = 1e-3;

typedef struct {
    Bench *bench;
    double min_snr_db;
    Choosing *choosing;
    Estimator estimator;
    int count;    /* of layers */
    bool *moved;  /* the choice in the making */
    bool *needed; /* a run has shown that it cannot return */
    Error *error;
} Search;

/* The trial of the choice in the making, or NULL if it has not been run. */
static const ChoiceTrial *outcome(const Search *search) {
    const Choosing *choosing = search->choosing;
    for (int index = 0; index < choosing->trial_count; index++)
        if (memcmp(choosing->trials[index].moved, search->moved,
                   (size_t)search->count * sizeof(bool)) == 0)
            return &choosing->trials[index];
    return NULL;
}

static const ChoiceTrial *chosen(const Search *search) {
    return &search->choosing->trials[search->choosing->chosen];
}

static bool meets_limit(const Search *search, const ChoiceTrial *trial) {
    return trial->verdict.snr_db >= search->min_snr_db;
}

static bool run_choice(Search *search) {
    Choosing *choosing = search->choosing;
    ChoiceTrial *trial = ARRAY_PUSH(choosing->trials, choosing->trial_count);
    if (!trial_run(search->bench, search->moved, trial, search->error))
        return false;
    log_note("with %d of %d layers in float: SNR %.1f dB in %s, %.3f ms predicted",
             trial->moved_count, search->count, trial->verdict.snr_db, trial->verdict.part,
             trial->time_us / 1e3);
    return true;
}

/* Runs the choice in the making, unless it has been. It is chosen if it meets the limit. NULL after
 * a failure. */
static const ChoiceTrial *try_choice(Search *search) {
    if (!outcome(search) && !run_choice(search))
        return NULL;
    const ChoiceTrial *trial = outcome(search);
    if (meets_limit(search, trial))
        search->choosing->chosen = (int)(trial - search->choosing->trials);
    return trial;
}

static Estimate estimate(Search *search, double aim_db) {
    return estimate_choice(&search->estimator, search->moved, aim_db);
}

static Estimate estimate_with_other(Search *search, int layer, double aim_db) {
    search->moved[layer] = !search->moved[layer];
    Estimate other = estimate(search, aim_db);
    search->moved[layer] = !search->moved[layer];
    return other;
}

static double cost_us(const Search *search, double extra_us) {
    return fmax(extra_us, 0) + LEAST_COST_SHARE * search->choosing->trials[0].time_us;
}

/* The layer that removes the most noise above AIM_DB for its time; NO_LAYER if none removes any. */
static int best_move(Search *search, double aim_db) {
    Estimate now = estimate(search, aim_db);
    int best = NO_LAYER;
    double best_gain = 0;
    for (int layer = 0; now.excess > 0 && layer < search->count; layer++) {
        if (search->moved[layer])
            continue;
        Estimate then = estimate_with_other(search, layer, aim_db);
        double gain = (now.excess - then.excess) / cost_us(search, then.extra_us - now.extra_us);
        if (gain > best_gain) {
            best = layer;
            best_gain = gain;
        }
    }
    return best;
}

/* The layer whose return saves the most time for its noise, and leaves an estimate of LEAST_DB. */
static int best_return(Search *search, double least_db) {
    Estimate now = estimate(search, least_db);
    int best = NO_LAYER;
    double best_loss = INFINITY;
    for (int layer = 0; layer < search->count; layer++) {
        if (!search->moved[layer] || search->needed[layer])
            continue;
        Estimate then = estimate_with_other(search, layer, least_db);
        double loss = (now.snr_db - then.snr_db) / cost_us(search, now.extra_us - then.extra_us);
        if (then.snr_db >= least_db && loss < best_loss) {
            best = layer;
            best_loss = loss;
        }
    }
    return best;
}

/* Each returns how many layers it changed. */
static int move_until(Search *search, double aim_db) {
    int count = 0;
    for (int layer; (layer = best_move(search, aim_db)) != NO_LAYER; count++)
        search->moved[layer] = true;
    return count;
}

static int return_until(Search *search, double least_db, int most) {
    int count = 0;
    for (int layer; count < most && (layer = best_return(search, least_db)) != NO_LAYER; count++)
        search->moved[layer] = false;
    return count;
}

/* What the estimate must be for a run to meet the limit, if it errs as it does for TRIAL, which is
 * the choice in the making. */
static double estimate_at_limit(Search *search, const ChoiceTrial *trial) {
    return search->min_snr_db + estimate(search, 0).snr_db - trial->verdict.snr_db;
}

/* If the estimates run out of moves, the whole model in float stays the chosen one. */
static bool move_layers(Search *search) {
    memset(search->moved, 0, (size_t)search->count * sizeof(bool));
    double margin_db = FIRST_MARGIN_DB;
    double aim_db = fmax(search->min_snr_db, estimate(search, 0).snr_db) + margin_db;
    while (move_until(search, aim_db) > 0) {
        return_until(search, fmin(aim_db, estimate(search, 0).snr_db), search->count);
        const ChoiceTrial *trial = try_choice(search);
        if (!trial)
            return false;
        if (meets_limit(search, trial))
            break;
        aim_db = fmax(aim_db, estimate_at_limit(search, trial)) + margin_db;
        margin_db *= 2;
    }
    return true;
}

/* Layers return in batches while the estimates allow it, and then the doubtful ones singly. */
static bool return_layers(Search *search) {
    int most = search->count;
    for (int failures = 0; failures < MOST_FAILED_RETURNS;) {
        const bool *before = chosen(search)->moved;
        memcpy(search->moved, before, (size_t)search->count * sizeof(bool));
        double least_db = estimate_at_limit(search, chosen(search));
        int returned = return_until(search, least_db, most);
        if (returned == 0 && return_until(search, least_db - DOUBT_DB, 1) == 0)
            break;
        const ChoiceTrial *trial = try_choice(search);
        if (!trial)
            return false;
        if (meets_limit(search, trial))
            continue;
        failures++;
        most = returned > 1 ? returned / 2 : most;
        for (int layer = 0; returned <= 1 && layer < search->count; layer++)
            search->needed[layer] |= before[layer] && !search->moved[layer];
    }
    return true;
}

static bool try_all_in_float(Search *search) {
    for (int layer = 0; layer < search->count; layer++)
        search->moved[layer] = true;
    if (!try_choice(search))
        return false;
    const ChoiceTrial *trials = search->choosing->trials;
    bool float_is_best = trials[1].verdict.snr_db >= trials[0].verdict.snr_db;
    Verdict best = trials[float_is_best].verdict;
    return meets_limit(search, &trials[1]) ||
           fail_input(search->error,
                      "--min-snr %g cannot be met on %s: the best is %.1f dB, in %s, with %s layer "
                      "in float",
                      search->min_snr_db, search->bench->planning->hardware->name,
                      floor(best.snr_db * 10) / 10, best.part, float_is_best ? "every" : "no");
}

static bool measure_layers(Search *search) {
    Bench *bench = search->bench;
    Choosing *choosing = search->choosing;
    log_note("measuring the effect of each layer");
    if (!accuracy_measure(bench->pairing, bench->judge->samples, bench->device, &choosing->accuracy,
                          search->error))
        return false;
    bench->accuracy = &choosing->accuracy;
    estimator_open(&search->estimator, bench->pairing, bench->accuracy,
                   choosing->trials[0].layer_us, choosing->trials[1].layer_us, bench->planning);
    return true;
}

bool choose_layers(Bench *bench, double min_snr_db, Choosing *choosing, Error *error) {
    *choosing = (Choosing){0};
    Search search = {bench, min_snr_db, choosing, .count = bench->pairing->layer_count,
                     .error = error};
    search.moved = arena_alloc(&bench->arena, (size_t)search.count * sizeof(bool));
    search.needed = arena_alloc(&bench->arena, (size_t)search.count * sizeof(bool));
    const ChoiceTrial *int8 = try_choice(&search);
    bool ok = int8 && (meets_limit(&search, int8) ||
                       (try_all_in_float(&search) && measure_layers(&search) &&
                        move_layers(&search) && return_layers(&search)));
    estimator_close(&search.estimator);
    return ok;
}

void choosing_free(Choosing *choosing) {
    free(choosing->trials);
    accuracy_free(&choosing->accuracy);
    *choosing = (Choosing){0};
}
