/* A whole program on the simulator, in this process. */
#include <string.h>

#include "hw/dma/simulator.h"
#include "hw/runtime/executor.h"

bool dma_simulate(const Program *program, const DmaDescription *chip, void *const *outputs,
                  DmaCounts *counts, DmaTrace *trace, Error *error) {
    DmaSimulator *simulator = dma_simulator_new(chip, trace);
    Pool *pool = pool_create(1, NULL, error);
    Executor *executor = pool ? executor_load_dma(program, NULL, pool, simulator, error) : NULL;
    bool ok =
        executor && executor_run(executor, NULL, error) && executor_check_guards(executor, error);
    for (int i = 0; ok && outputs && i < program->buffer_count; i++)
        if (outputs[i])
            memcpy(outputs[i], executor_buffer(executor, i), program->buffers[i].size);
    *counts = dma_simulator_counts(simulator);
    executor_free(executor);
    pool_destroy(pool);
    dma_simulator_free(simulator);
    return ok;
}
