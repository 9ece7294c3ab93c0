#include "tuner/mean_model.h"

#include "tuner/targets.h"

/* Callers change the hardware and the caches of a space after it is open. */
static Space at_shape(const Space *space, int index) {
    Space shape = space->shapes[index];
    shape.hardware = space->hardware;
    shape.network_bytes = space->network_bytes;
    return shape;
}

static const CostModel *inner_model(const Space *space) {
    return target_for_op(space->hardware, &space->shapes[0].op)->model;
}

static void predict(const Space *space, const Config *config, Prediction *mean) {
    const CostModel *model = inner_model(space);
    int count = space->op.shape_count;
    *mean = (Prediction){0};
    for (int index = 0; index < count; index++) {
        Space shape = at_shape(space, index);
        Prediction one = {0};
        model->predict(&shape, config, &one);
        mean->time_us += one.time_us / count;
        for (int term = 0; term < model->term_count; term++)
            mean->terms_us[term] += one.terms_us[term] / count;
        for (int at = 0; at < model->count_count; at++)
            mean->counts[at] += one.counts[at] / count;
    }
}

static double bound_us(const Space *space, const Config *config, int fixed) {
    double mean = 0;
    for (int index = 0; index < space->op.shape_count; index++) {
        Space shape = at_shape(space, index);
        mean += inner_model(space)->bound_us(&shape, config, fixed) / space->op.shape_count;
    }
    return mean;
}

static double peak_us(const Space *space) {
    double mean = 0;
    for (int index = 0; index < space->op.shape_count; index++) {
        Space shape = at_shape(space, index);
        mean += inner_model(space)->peak_us(&shape) / space->op.shape_count;
    }
    return mean;
}

CostModel mean_model(const CostModel *model) {
    CostModel mean = *model;
    mean.predict = predict;
    mean.bound_us = bound_us;
    mean.peak_us = peak_us;
    return mean;
}
