/* A search's outcome as a record. */
#pragma once

#include <cjson/cJSON.h>

#include "tuner/precision/choose.h"

/* Adds the chosen layers, their share of MACs and the curve to RECORD. */
void describe_choice(const Pairing *pairing, const Choosing *choosing, cJSON *record);

/* Sets the ratio that was reached. */
void describe_verdict(Verdict verdict, cJSON *record);
