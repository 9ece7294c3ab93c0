#include "costmodel/observation.h"

#include "costmodel/rknpu.h"
#include "costmodel/rknpu_chip.h"

const Hardware *observation_hardware(const Observation *observation, const Hardware *hardware,
                                     Hardware *scratch) {
    const RowConditions *row = &observation->row;
    if (row->npu_mhz == 0)
        return hardware;
    *scratch = *hardware;
    if (hardware->target == TARGET_DMA)
        scratch->dma.mhz = row->npu_mhz;
    else
        rknpu_set_conditions(scratch, row->cores, row->npu_mhz, row->ddr_mhz);
    return scratch;
}

double observation_predict_us(const Observation *observation, const CostModel *model,
                              const Hardware *hardware) {
    Hardware scratch;
    hardware = observation_hardware(observation, hardware, &scratch);
    if (observation->kind == OBSERVED_CHIP)
        return rknpu_chip_us(&hardware->rknpu, observation->row.op);
    Space space = *observation->space;
    space.hardware = hardware;
    Prediction prediction;
    model->predict(&space, &observation->config, &prediction);
    return prediction.time_us;
}
