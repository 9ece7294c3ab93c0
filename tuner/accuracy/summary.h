/* A measurement as JSON and for the terminal. Both list the most harmful layer first. */
#pragma once

#include <cjson/cJSON.h>

#include "tuner/accuracy/accuracy.h"

/* An object, for the caller to delete. */
cJSON *accuracy_to_json(const Pairing *pairing, const Accuracy *accuracy);

void accuracy_describe_layers(const Pairing *pairing, const Accuracy *accuracy, Text *text);
void accuracy_describe_outputs(const Accuracy *accuracy, const char *device, Text *text);
