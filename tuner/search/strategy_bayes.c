/* Expected improvement under a Gaussian process on log(measured / predicted). Deviations and gains
 * are logarithms of time, so 0.05 is about 5%. */
#include <math.h>

#include "base/memory.h"
#include "costmodel/gp.h"
#include "tuner/search/strategy.h"

enum { OPENING_TRIALS = 9, FINISH_PERIOD = 2, LEADERS = 3, MAX_PENDING = 8 };

/* Prior deviations: of the model's scale, of its slope, of a term that is all of the time, of one
 * knob alone, of all knobs together, and of a timing. */
static const double SCALE = 1, SLOPE = 0.3, TERM = 0.25, KNOB = 0.03, JOINT = 0.05, NOISE = 0.02;
static const double KNOB_REACH = 1.2; /* in log(1 + size) */
static const double JOINT_REACH = 3;  /* in knobs that differ wholly */
static const double TIE_BREAK = 0.05;

typedef struct {
    double knobs[SPACE_MAX_KNOBS], shares[MODEL_MAX_TERMS];
    double log_ratio; /* of the prediction to the incumbent's */
} Features;

typedef struct {
    const History *history;
    const Trial *incumbent;
    Space space;             /* the history's, with the refitted constants */
    double incumbent_log_us; /* as predicted */
    Features seen[GP_MAX_POINTS];
    GaussianProcess process;
    double target;  /* the least expected log time of any trial, over the incumbent's time */
    Random *random; /* breaks near ties; may be NULL */
    Config best;
    double best_gain;
} Surrogate;

/* The logarithm of the predicted time, corrected by feedback. */
static double predict(const Surrogate *surrogate, const Config *config, Prediction *prediction) {
    const Space *space = &surrogate->space;
    surrogate->history->model->predict(space, config, prediction);
    double log_us = log(prediction->time_us);
    for (int knob = 0; knob < space->knob_count; knob++)
        for (int index = 0; index < space->knobs[knob].count; index++)
            if (space->knobs[knob].values[index] == config->values[knob])
                log_us += surrogate->history->knob_errors[knob][index];
    return log_us;
}

static Features describe(const Surrogate *surrogate, const Config *config) {
    const History *history = surrogate->history;
    Prediction prediction = {0};
    Features features = {.log_ratio =
                             predict(surrogate, config, &prediction) - surrogate->incumbent_log_us};
    for (int knob = 0; knob < history->space.knob_count; knob++) {
        int value = config->values[knob];
        features.knobs[knob] =
            history->space.knobs[knob].labels ? value : log1p(value) / KNOB_REACH;
    }
    for (int term = 0; term < history->model->term_count; term++)
        features.shares[term] = prediction.terms_us[term] / prediction.time_us;
    return features;
}

static double covariance(const History *history, const Features *a, const Features *b) {
    double apart = 0, shared = 0;
    for (int knob = 0; knob < history->space.knob_count; knob++) {
        double gap = fabs(a->knobs[knob] - b->knobs[knob]);
        apart += history->space.knobs[knob].labels ? gap > 0 : 1 - exp(-gap);
    }
    for (int term = 0; term < history->model->term_count; term++)
        shared += a->shares[term] * b->shares[term];
    return SCALE * SCALE + SLOPE * SLOPE * a->log_ratio * b->log_ratio + TERM * TERM * shared +
           KNOB * KNOB * (history->space.knob_count - apart) +
           JOINT * JOINT * exp(-apart / JOINT_REACH);
}

/* About the logarithm of a point's time over the incumbent's. */
static Belief believe(const Surrogate *surrogate, const Features *point) {
    double cross[GP_MAX_POINTS];
    for (int index = 0; index < surrogate->process.count; index++)
        cross[index] = covariance(surrogate->history, point, &surrogate->seen[index]);
    Belief belief =
        gp_predict(&surrogate->process, cross, covariance(surrogate->history, point, point));
    belief.mean += point->log_ratio;
    return belief;
}

/* Fits the first COUNT points that were seen to their log TIMES. Slow ones are timed less well. */
static void fit(Surrogate *surrogate, const double *times, int count) {
    GaussianProcess *process = &surrogate->process;
    const Features *seen = surrogate->seen;
    for (int row = 0; row < count; row++) {
        for (int column = 0; column <= row; column++)
            process->covariance[row][column] =
                covariance(surrogate->history, &seen[row], &seen[column]);
        process->covariance[row][row] += pow(NOISE + 0.1 * fmax(times[row], 0), 2);
        process->values[row] = times[row] - seen[row].log_ratio;
    }
    process->count = count;
    gp_fit(process);
}

/* Learns from the fastest trials, then takes each pending one to come out as expected. That leaves
 * little to gain beside it, so a batch is varied. False without a good trial. */
static bool learn(Surrogate *surrogate) {
    const History *history = surrogate->history;
    int ranked[GP_MAX_POINTS];
    double times[GP_MAX_POINTS] = {0};
    int count = history_rank(history, ranked, GP_MAX_POINTS - MAX_PENDING);
    if (count == 0)
        return false;
    surrogate->incumbent = &history->trials[ranked[0]];
    surrogate->space = history->space;
    if (history->refitted)
        surrogate->space.hardware = history->refitted;
    surrogate->incumbent_log_us =
        predict(surrogate, &surrogate->incumbent->point.config, &(Prediction){0});
    for (int index = 0; index < count; index++) {
        const Trial *trial = &history->trials[ranked[index]];
        surrogate->seen[index] = describe(surrogate, &trial->point.config);
        times[index] = log(trial->levelled_us / surrogate->incumbent->levelled_us);
    }
    fit(surrogate, times, count);
    for (int index = 0; index < history->trial_count && count < GP_MAX_POINTS; index++) {
        if (history->trials[index].state == TRIAL_PENDING) {
            surrogate->seen[count] = describe(surrogate, &history->trials[index].point.config);
            times[count] = believe(surrogate, &surrogate->seen[count]).mean;
            count++;
        }
    }
    fit(surrogate, times, count);
    surrogate->target = INFINITY;
    for (int index = 0; index < count; index++)
        surrogate->target =
            fmin(surrogate->target, believe(surrogate, &surrogate->seen[index]).mean);
    return true;
}

static void consider(Surrogate *surrogate, const Config *config) {
    if (!history_is_new(surrogate->history, config))
        return;
    Features features = describe(surrogate, config);
    double gain = belief_improvement(believe(surrogate, &features), surrogate->target);
    if (surrogate->random)
        gain *= 1 + TIE_BREAK * random_unit(surrogate->random);
    if (gain > surrogate->best_gain) {
        surrogate->best = *config;
        surrogate->best_gain = gain;
    }
}

static void consider_neighbours(Surrogate *surrogate, Config centre) {
    const Space *space = &surrogate->history->space;
    for (int knob = 0; knob < space->knob_count; knob++) {
        Config config = centre;
        for (int index = 0; index < space->knobs[knob].count; index++) {
            config.values[knob] = space->knobs[knob].values[index];
            consider(surrogate, &config);
        }
    }
}

static void consider_widely(Surrogate *surrogate) {
    const History *history = surrogate->history;
    for (int index = 0; index < history->allowed_count; index++)
        consider(surrogate, &history->allowed[index]);
    if (history->allowed)
        return;
    for (int index = 0; index < history->shortlist.count; index++)
        consider(surrogate, &history->shortlist.points[index].config);
    int leaders[LEADERS];
    int count = history_rank(history, leaders, COUNT_OF(leaders));
    for (int rank = 0; rank < count; rank++)
        consider_neighbours(surrogate, history->trials[leaders[rank]].point.config);
}

/* A first knob with labels, such as the CPU's lowering, chooses between algorithms, and the model's
 * error for one says little of another. Finds the best shortlisted point of one with no trial. */
static bool untried_algorithm(const History *history, Config *config) {
    if (!history->space.knobs[0].labels)
        return false;
    for (int index = 0; index < history->shortlist.count; index++) {
        const Config *point = &history->shortlist.points[index].config;
        bool tried = false;
        for (int trial = 0; trial < history->trial_count; trial++)
            tried |= history->trials[trial].point.config.values[0] == point->values[0];
        if (!tried && history_is_new(history, point)) {
            *config = *point;
            return true;
        }
    }
    return false;
}

/* The model's favourite follows the default, and then each promising algorithm. After the opening,
 * every other trial is a neighbour. */
static bool propose(const History *history, Random *random, Config *config) {
    Surrogate surrogate = {.history = history, .random = random, .best_gain = -1};
    const Shortlist *shortlist = &history->shortlist;
    if (shortlist->count > 0 && history_is_new(history, &shortlist->points[0].config)) {
        *config = shortlist->points[0].config;
        return true;
    }
    if (history->trial_count <= 1 || !learn(&surrogate))
        return model_strategy.propose(history, random, config);
    if (untried_algorithm(history, config))
        return true;
    if (history->trial_count >= OPENING_TRIALS && history->trial_count % FINISH_PERIOD == 0 &&
        !history->allowed)
        consider_neighbours(&surrogate, surrogate.incumbent->point.config);
    if (surrogate.best_gain < 0)
        consider_widely(&surrogate);
    if (surrogate.best_gain < 0)
        return random_strategy.propose(history, random, config);
    *config = surrogate.best;
    return true;
}

static double likely_gain(const History *history) {
    Surrogate surrogate = {.history = history};
    if (!learn(&surrogate))
        return 1;
    consider_widely(&surrogate);
    return surrogate.best_gain;
}

const Strategy bayes_strategy = {
    .propose = propose, .likely_gain = likely_gain, .guided = true, .advised = true};
