/* The devices of nputune tune. */
#pragma once

#include "tuner/cli/command.h"
#include "tuner/search/driver.h"

/* Opens each --device into OPTIONS, and fills HARDWARE from them or from --hw. Refuses devices that
 * are not alike. The caller closes them, even after a failure. */
bool tune_open_devices(const Arguments *arguments, Hardware *hardware, TuneOptions *options,
                       Error *error);
void tune_close_devices(TuneOptions *options);
