#include "tuner/runner/runner.h"

#include "tuner/plan/model.h"
#include "tuner/runner/network.h"

Tensor network_output(const Network *network, const RunResult *result, int index) {
    Tensor tensor = network->outputs[index].tensor;
    Blob *whole = result->buffers[network->outputs[index].buffer];
    size_t size = (size_t)(tensor_count(&tensor) * element_size(tensor.type));
    tensor.content =
        whole && whole->size > size ? blob_small(whole->data, size) : blob_retain(whole);
    return tensor;
}

double network_step_us(const Network *network, const RunResult *result, const NetworkStep *step) {
    double queues[NPU_MAX_CORES + 1] = {0}, busiest = 0;
    for (int i = step->first_call; i < step->first_call + step->call_count; i++)
        queues[network->build.program.steps[i].queue] += result->step_us[i];
    for (int queue = 1; queue <= NPU_MAX_CORES; queue++)
        busiest = fmax(busiest, queues[queue]);
    return queues[0] + busiest;
}

bool run_plan(const Graph *graph, const Plan *plan, Device *device, const Tensor *inputs,
              Tensor *outputs, Error *error) {
    Network network;
    RunResult result = {0};
    bool ok =
        network_build(graph, plan, &device->hardware, inputs, &network, error) &&
        device->run(device, &network.build.program, &(RunOptions){.repeat = 1}, &result, error);
    for (int i = 0; ok && i < network.output_count; i++)
        outputs[i] = network_output(&network, &result, i);
    run_result_free(&result);
    network_free(&network);
    return ok;
}

bool run_graph(Graph *graph, Device *device, const Tensor *inputs, Tensor *outputs, Error *error) {
    PlanOptions options = {.hardware = &device->hardware, .threads = 1};
    Plan plan = {0};
    bool ok = graph_plan(graph, &options, &plan, error) &&
              run_plan(graph, &plan, device, inputs, outputs, error);
    plan_free(&plan);
    return ok;
}
