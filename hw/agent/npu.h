/* The NPU that an agent serves: a board's, or an emulated one. */
#pragma once

#include "hw/emulator/board.h"
#include "hw/probe/probe.h"
#include "hw/rknpu/driver.h"

/* An open driver. A zeroed one is closed. */
typedef struct {
    NpuSystem *system;
    Board *board; /* that SYSTEM belongs to, or NULL for Linux */
    NpuDriver *driver;
} Npu;

/* Makes MACHINE, which describes this CPU, describe the NPU that the device NAME stands for. */
bool npu_identify(Machine *machine, const char *name, Error *error);

/* Opens the NPU of MACHINE in this process. The caller closes it even after a failure. */
bool npu_open(Npu *npu, const Machine *machine, Error *error);
void npu_close(Npu *npu);

/* Totals since it was opened; all 0 on a board. */
NpuCounts npu_counts(const Npu *npu);
NpuCounts npu_counts_since(const Npu *npu, NpuCounts before);

Conditions npu_conditions(const Npu *npu, const CoreSet *cores, int processor);
