/* The objects of a dma-npu's description. Each table is of a DmaDescription. */
#pragma once

#include "hw/fields.h"

extern const Field dma_chip_fields[], dma_array_fields[], dma_transfer_fields[],
    dma_vector_fields[], dma_unit_fields[];
