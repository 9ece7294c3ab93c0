/* Descriptions of a dma-npu whose kernels are compiled for this machine. */
#pragma once

#include "base/random.h"
#include "hw/hardware.h"

Hardware npu_256(void);

/* Has every type, and SRAM enough for any random_op. */
Hardware random_dma_npu(Random *random);
