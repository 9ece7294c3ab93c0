/* Each of these checks a command against CHIP, and gives COMMAND its cycles and its accesses. */
#pragma once

#include "hw/dma/engines.h"
#include "hw/dma/npu.h"

/* COMMAND has its kind. Its second access is the one to DRAM, and lacks the buffer. */
bool command_of_transfer(const DmaDescription *chip, const NpuTransfer *transfer, const void *dram,
                         DmaCommand *command, int64_t *bytes, Error *error);
bool command_of_product(const DmaDescription *chip, const NpuProduct *product, DmaCommand *command,
                        int64_t *macs, Error *error);
bool command_of_vector(const DmaDescription *chip, const NpuVector *vector, DmaCommand *command,
                       Error *error);
