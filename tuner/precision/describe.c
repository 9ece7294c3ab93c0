#include "tuner/precision/describe.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "results/json.h"

/* Whether an int8 convolution or product reads a result of layer PRODUCER under a new scale. */
static bool is_rescaled(const Pairing *pairing, const Accuracy *accuracy, const int *leaders,
                        int producer) {
    const Layer *source = &pairing->layers[producer];
    bool changes = false, is_read = false;
    Quantisation fitted;
    for (int slot = 0; slot < source->output_count; slot++)
        changes |= promote_rescale(&source->outputs[slot],
                                   accuracy->layers[producer].output_ranges[slot], &fitted);
    for (int index = producer + 1; changes && index < pairing->layer_count; index++) {
        const Layer *layer = &pairing->layers[index];
        for (int slot = 0; slot < layer->input_count; slot++)
            is_read |= layer->inputs[slot].producer == producer && leaders[index] == NO_LAYER &&
                       layer_is_dense(layer);
    }
    return is_read;
}

static cJSON *describe_move(const Pairing *pairing, const Choosing *choosing, const int *leaders,
                            int leader) {
    TargetKind target = choosing->trials[choosing->chosen].targets[leader];
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "name", pairing->layers[leader].name);
    cJSON_AddStringToObject(json, "type", target == TARGET_CPU ? "fp32" : "fp16");
    cJSON_AddStringToObject(json, "target", target_name(target));
    cJSON *nodes = cJSON_AddArrayToObject(json, "nodes");
    bool rescaled = false;
    for (int index = leader; index < pairing->layer_count; index++) {
        const Layer *layer = &pairing->layers[index];
        if (leaders[index] != leader)
            continue;
        rescaled |= is_rescaled(pairing, &choosing->accuracy, leaders, index);
        for (int i = 0; i < layer->node_count; i++)
            cJSON_AddItemToArray(
                nodes, cJSON_CreateString(pairing->quantised.nodes[layer->nodes[i]].name));
    }
    cJSON_AddBoolToObject(json, "rescaled", rescaled);
    return json;
}

static int compare_times(const void *left, const void *right) {
    double a = ((const ChoiceTrial *)left)->time_us, b = ((const ChoiceTrial *)right)->time_us;
    return (a > b) - (a < b);
}

static cJSON *describe_curve(const Choosing *choosing) {
    size_t count = (size_t)choosing->trial_count;
    ChoiceTrial *trials = xcalloc(count, sizeof *trials);
    memcpy(trials, choosing->trials, count * sizeof *trials);
    qsort(trials, count, sizeof *trials, compare_times);
    cJSON *curve = cJSON_CreateArray();
    for (const ChoiceTrial *trial = trials; trial < trials + count; trial++) {
        cJSON *json = cJSON_CreateObject();
        cJSON_AddNumberToObject(json, "time_us", round_for_output(trial->time_us));
        cJSON_AddNumberToObject(json, "snr_db", round_for_output(trial->verdict.snr_db));
        cJSON_AddNumberToObject(json, "int8_mac_share", round_for_output(trial->int8_mac_share));
        cJSON_AddNumberToObject(json, "moved", trial->moved_count);
        cJSON_AddBoolToObject(json, "chosen",
                              trial->moved == choosing->trials[choosing->chosen].moved);
        cJSON_AddItemToArray(curve, json);
    }
    free(trials);
    return curve;
}

void describe_choice(const Pairing *pairing, const Choosing *choosing, cJSON *record) {
    const ChoiceTrial *chosen = &choosing->trials[choosing->chosen];
    int *leaders = xcalloc((size_t)pairing->layer_count + 1, sizeof *leaders);
    promote_find_leaders(pairing, chosen->moved, leaders);
    cJSON_AddNumberToObject(record, "int8_mac_share", round_for_output(chosen->int8_mac_share));
    cJSON *layers = cJSON_AddArrayToObject(record, "layers");
    for (int index = 0; index < pairing->layer_count; index++)
        if (chosen->moved[index])
            cJSON_AddItemToArray(layers, describe_move(pairing, choosing, leaders, index));
    cJSON_AddStringToObject(record, "time_source", source_name(SOURCE_PREDICTED));
    cJSON_AddItemToObject(record, "curve", describe_curve(choosing));
    describe_verdict(chosen->verdict, record);
    free(leaders);
}

void describe_verdict(Verdict verdict, cJSON *record) {
    cJSON_DeleteItemFromObject(record, "snr_db");
    cJSON_DeleteItemFromObject(record, "worst_part");
    cJSON_AddNumberToObject(record, "snr_db", round_for_output(verdict.snr_db));
    cJSON_AddStringToObject(record, "worst_part", verdict.part);
}
