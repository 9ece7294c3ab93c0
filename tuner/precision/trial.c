#include "tuner/precision/trial.h"

#include <string.h>

#include "tuner/targets.h"

bool moves_to_fp16(const Hardware *hardware) {
    Error ignored;
    return hardware->target != TARGET_CPU && target_check_type(hardware, DTYPE_FP16, &ignored);
}

static double node_macs(const Graph *graph, const Node *node) {
    bool transposed = node_is(node, "ConvTranspose"),
         convolves = transposed || node_is(node, "Conv");
    if (!convolves && !node_is(node, "Gemm") && !node_is(node, "MatMul"))
        return 0;
    const Tensor *a = &graph->values[node->inputs[0]].tensor;
    const Tensor *b = &graph->values[node->inputs[1]].tensor;
    const Tensor *result = &graph->values[node->outputs[0]].tensor;
    int64_t depth = convolves ? tensor_span(b, 1, b->rank)
                              : a->dims[node_integer(node, "transA", 0) ? 0 : a->rank - 1];
    return (double)tensor_count(transposed ? a : result) * (double)depth;
}

static double int8_mac_share(const Pairing *pairing, const int *leaders) {
    const Graph *graph = &pairing->reference;
    double all = 0, int8 = 0;
    for (int i = 0; i < graph->order_count; i++)
        all += node_macs(graph, &graph->nodes[graph->order[i]]);
    for (int index = 0; index < pairing->layer_count; index++) {
        const Layer *layer = &pairing->layers[index];
        for (int i = 0; leaders[index] == NO_LAYER && i < layer->float_node_count; i++)
            int8 += node_macs(graph, &graph->nodes[layer->float_nodes[i]]);
    }
    return all > 0 ? int8 / all : 0;
}

/* Files each layer under the names that its nodes have in the mixed graph. */
static void name_layers(const Pairing *pairing, const int *leaders, NameTable *names) {
    for (int index = 0; index < pairing->layer_count; index++) {
        const Layer *layer = &pairing->layers[index];
        bool in_float = leaders[index] != NO_LAYER;
        for (int i = 0; i < (in_float ? layer->float_node_count : layer->node_count); i++) {
            const char *name = in_float ? pairing->reference.nodes[layer->float_nodes[i]].name
                                        : pairing->quantised.nodes[layer->nodes[i]].name;
            if (names_find(names, name, strlen(name)) < 0)
                names_add(names, name, strlen(name), index);
        }
    }
}

static int layer_named(const NameTable *names, const char *name) {
    return names_find(names, name, strlen(name));
}

/* A step's time is shared evenly among its nodes that belong to a layer. */
static void share_step(const NetworkStep *step, const NameTable *names, ChoiceTrial *trial) {
    int known = 0;
    for (int i = 0; i < step->node_count; i++)
        known += layer_named(names, step->nodes[i]) >= 0;
    trial->time_us += step->time_us;
    for (int i = 0; known > 0 && i < step->node_count; i++) {
        int layer = layer_named(names, step->nodes[i]);
        if (layer >= 0)
            trial->layer_us[layer] += step->time_us / known;
        if (layer >= 0 && step->kind == WORK_DENSE)
            trial->targets[layer] = step->target;
    }
}

static void account(Bench *bench, const Network *network, ChoiceTrial *trial) {
    const Pairing *pairing = bench->pairing;
    size_t count = (size_t)pairing->layer_count;
    int *leaders = arena_alloc(&bench->arena, count * sizeof *leaders);
    promote_find_leaders(pairing, trial->moved, leaders);
    trial->int8_mac_share = int8_mac_share(pairing, leaders);
    trial->layer_us = arena_alloc(&bench->arena, count * sizeof *trial->layer_us);
    trial->targets = arena_alloc(&bench->arena, count * sizeof *trial->targets);
    for (size_t index = 0; index < count; index++)
        trial->targets[index] = TARGET_CPU;
    NameTable names = {0};
    name_layers(pairing, leaders, &names);
    for (int i = 0; i < network->step_count; i++)
        share_step(&network->steps[i], &names, trial);
    names_free(&names);
}

bool trial_run(Bench *bench, const bool *moved, ChoiceTrial *trial, Error *error) {
    int count = bench->pairing->layer_count;
    *trial = (ChoiceTrial){arena_copy(&bench->arena, moved, (size_t)count * sizeof *moved)};
    for (int index = 0; index < count; index++)
        trial->moved_count += moved[index];
    PlanOptions planning = *bench->planning;
    planning.fp16 |= trial->moved_count > 0 && moves_to_fp16(planning.hardware);
    Graph graph;
    Session session = {0};
    bool ok = promote_layers(bench->pairing, moved, bench->accuracy, &graph, error) &&
              session_open(&session, &graph, NULL, 0, bench->device, &planning, error) &&
              judge_session(bench->judge, &session, &trial->verdict, error);
    if (ok)
        account(bench, &session.network, trial);
    session_close(&session);
    graph_free(&graph);
    return ok;
}
