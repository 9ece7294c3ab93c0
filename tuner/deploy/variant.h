/* A network of one shape as a variant of a deployment. */
#pragma once

#include "hw/deployment.h"
#include "tuner/runner/network.h"

/* Moves the program of NETWORK, which was built from GRAPH with or without inputs, into VARIANT,
 * and describes its ports. Its inputs lose any content. The caller sets the ranges, and frees
 * both. */
void variant_from_network(const Graph *graph, Network *network, Variant *variant);

/* Builds and compiles PLAN into VARIANT, which the caller frees even after a failure. */
bool variant_build(const Graph *graph, const Plan *plan, const Hardware *hardware, Variant *variant,
                   Error *error);

/* Makes the constants and modules of equal content share one blob. */
void deployment_share_blobs(Deployment *deployment);
