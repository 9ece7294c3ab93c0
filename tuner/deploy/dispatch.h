/* From the shapes that a user gives to the variant that takes them. */
#pragma once

#include "hw/deployment.h"
#include "tuner/graph/tensor.h"

/* Finds the SIZES of the symbols at which the deployment's inputs have the shapes of INPUTS, and
 * the variant for them. An input of unknown rank says nothing. SIZES starts with those that are
 * fixed, and 0 for the rest; those that nothing decides come from the first variant that fits. */
Variant *deployment_dispatch(const Deployment *deployment, const Tensor *inputs,
                             int64_t sizes[DEPLOYMENT_MAX_SYMBOLS], Error *error);

/* The type and shape of a port of VARIANT at SIZES, without content. */
bool port_tensor(const Port *port, const Variant *variant, const int64_t *sizes, Tensor *tensor,
                 Error *error);
