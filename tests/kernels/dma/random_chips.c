#include "tests/kernels/dma/random_chips.h"

#include "tests/support/support.h"

Hardware npu_256(void) {
    Hardware hardware;
    Error error;
    assert_ok(hardware_load("npu-256", &hardware, &error), error);
    return hardware;
}

Hardware random_dma_npu(Random *random) {
    Hardware hardware = npu_256();
    DmaDescription *chip = &hardware.dma;
    chip->rows = random_between(random, 1, 24);
    chip->columns = random_between(random, 1, 24);
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        chip->step_cycles[dtype] = random_between(random, 1, 4);
    chip->sram_bytes = random_between(random, 512, 1024) << random_between(random, 0, 6);
    chip->dma_channels = random_between(random, 1, 5);
    chip->dma_latency_cycles = random_between(random, 0, 1 << random_between(random, 2, 9));
    chip->dma_burst_bytes = 1 << random_between(random, 0, 6);
    chip->dma_bytes_per_cycle = random_between(random, 2, 80) / 4.0;
    chip->vector_lanes = random_between(random, 1, 32);
    chip->slow_lanes = random_between(random, 1, 8);
    chip->issue_cycles = random_between(random, 0, 8);
    chip->start_cycles = random_between(random, 0, 8);
    for (int unit = 0; unit < DMA_UNIT_COUNT; unit++)
        chip->unit_lanes[unit] = random_between(random, 0, 2) ? 0 : 8;
    return hardware;
}
