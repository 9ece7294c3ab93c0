/* Kernels for a dma-npu: C against hw/dma/npu.h, on plain tensors. */
#pragma once

#include "kernels/generator.h"

extern const Generator dma_generator;
