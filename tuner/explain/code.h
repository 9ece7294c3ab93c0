/* A point's program, without a device: built, listed and simulated. */
#pragma once

#include "hw/dma/simulator.h"
#include "kernels/generator.h"
#include "results/html/document.h"

/* Appends the steps, with each NPU task's command words decoded, and then the C source. */
bool code_describe(const Space *space, const Config *config, Text *text, Error *error);

/* Compiles a dma-npu's point for this machine, and runs it in the simulator. TRACE may be NULL. */
bool code_simulate(const Space *space, const Config *config, DmaCounts *counts, DmaTrace *trace,
                   Error *error);

Replay code_replay;
