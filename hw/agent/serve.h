#pragma once

#include "hw/frame.h"

/* Greets the tuner and answers its requests until it closes the channel. After a failure, TOLD
 * says whether it could be sent to the tuner. */
bool serve(Channel *channel, bool *told, Error *error);
