/* A graph that is planned and compiled once, and then run on any number of inputs. */
#pragma once

#include "tuner/plan/model.h"
#include "tuner/runner/network.h"

typedef struct {
    Device *device;
    Network network;
    int input_count, output_count;
    int *sources; /* of each output, among the network's */
    Blob *zeros;
} Session;

/* GRAPH is as model_load leaves it, and does not change. The session's outputs are the graph's, and
 * then the TAP_COUNT values of TAPS, which may repeat. OPTIONS may be NULL, for the device's own
 * hardware and all its cores. The caller closes SESSION, even after a failure. */
bool session_open(Session *session, const Graph *graph, const ValueId *taps, int tap_count,
                  Device *device, const PlanOptions *options, Error *error);
void session_close(Session *session);

/* INPUTS are in the graph's order; one without content is all zeros. The caller releases OUTPUTS,
 * which start zeroed, even after a failure. */
bool session_run(Session *session, const Tensor *inputs, Tensor *outputs, Error *error);

/* COUNT tensors without content. The second releases each, and the third frees the array too. */
Tensor *tensors_new(int count);
void tensors_release(Tensor *tensors, int count);
void tensors_free(Tensor *tensors, int count);
