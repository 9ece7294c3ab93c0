/* Checks and times a group of programs on the simulated dma-npu, in the agent's child. */
#pragma once

#include "hw/agent/bench.h"

/* Makes MACHINE, which describes this CPU, describe the dma-npu in DESCRIPTION. */
bool dma_identify(Machine *machine, const cJSON *description, Error *error);

/* Like bench_run. One run of a candidate is both its check and its time. */
void dma_bench_run(const Group *group, Progress *progress);
