#include "tuner/accuracy/summary.h"

#include "results/json.h"

static void add_number(cJSON *json, const char *name, double number) {
    cJSON_AddNumberToObject(json, name, round_for_output(number));
}

static cJSON *figures_to_json(const Figures *figures) {
    cJSON *json = cJSON_CreateObject();
    add_number(json, "cosine", figures->cosine);
    add_number(json, "snr_db", figures->snr_db);
    add_number(json, "saturated", figures->saturated);
    return json;
}

static void add_names(cJSON *json, const char *name, const Graph *graph, const NodeId *nodes,
                      int count) {
    cJSON *names = cJSON_AddArrayToObject(json, name);
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(names, cJSON_CreateString(graph->nodes[nodes[i]].name));
}

static cJSON *output_to_json(const Graph *reference, const LayerValue *value, ValueRange range) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "name", reference->values[value->twin].name);
    add_number(json, "low", range.low);
    add_number(json, "high", range.high);
    if (value->integers != NO_VALUE) {
        add_number(json, "scale", value->scale);
        add_number(json, "zero_point", value->zero_point);
    }
    return json;
}

static cJSON *layer_to_json(const Pairing *pairing, const Accuracy *accuracy, int index) {
    const Layer *layer = &pairing->layers[index];
    const LayerAccuracy *result = &accuracy->layers[index];
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "name", layer->name);
    cJSON_AddStringToObject(json, "type", layer->type);
    add_number(json, "position", index);
    add_names(json, "nodes", &pairing->quantised, layer->nodes, layer->node_count);
    add_names(json, "float_nodes", &pairing->reference, layer->float_nodes,
              layer->float_node_count);
    add_number(json, "effect_snr_db", result->effect_snr_db);
    cJSON_AddStringToObject(json, "effect_part", accuracy->parts.items[result->effect_part].name);
    cJSON_AddItemToObject(json, "alone", figures_to_json(&result->alone));
    cJSON_AddItemToObject(json, "accumulated", figures_to_json(&result->accumulated));
    cJSON *outputs = cJSON_AddArrayToObject(json, "outputs");
    for (int i = 0; i < layer->output_count; i++)
        cJSON_AddItemToArray(outputs, output_to_json(&pairing->reference, &layer->outputs[i],
                                                     result->output_ranges[i]));
    return json;
}

cJSON *accuracy_to_json(const Pairing *pairing, const Accuracy *accuracy) {
    const Graph *reference = &pairing->reference;
    cJSON *json = cJSON_CreateObject();
    add_number(json, "samples", accuracy->sample_count);
    add_number(json, "effect_samples", accuracy->effect_sample_count);
    add_number(
        json, "snr_db",
        part_snr(&accuracy->outputs[output_parts_worst(&accuracy->parts, accuracy->outputs)]));
    cJSON *outputs = cJSON_AddArrayToObject(json, "outputs");
    for (int i = 0; i < accuracy->parts.count; i++) {
        const OutputPart *part = &accuracy->parts.items[i];
        cJSON *item = cJSON_CreateObject();
        cJSON_AddStringToObject(item, "output",
                                reference->values[reference->outputs[part->output]].name);
        cJSON_AddStringToObject(item, "part", part->name);
        add_number(item, "cosine", part_cosine(&accuracy->outputs[i]));
        add_number(item, "snr_db", part_snr(&accuracy->outputs[i]));
        cJSON_AddItemToArray(outputs, item);
    }
    cJSON *layers = cJSON_AddArrayToObject(json, "layers");
    for (int i = 0; i < accuracy->layer_count; i++)
        cJSON_AddItemToArray(layers, layer_to_json(pairing, accuracy, accuracy->ranking[i]));
    return json;
}

static void describe_ratio(double snr_db, Text *text) {
    if (snr_db >= PART_SNR_LIMIT)
        text_printf(text, " %6s", "exact");
    else
        text_printf(text, " %6.1f", snr_db);
}

static void describe_figures(const Figures *figures, Text *text) {
    text_printf(text, "  %8.5f", figures->cosine);
    describe_ratio(figures->snr_db, text);
    text_printf(text, " %8.2f%%", 100 * figures->saturated);
}

void accuracy_describe_layers(const Pairing *pairing, const Accuracy *accuracy, Text *text) {
    text_printf(text,
                "Layers, the most harmful first. The effect is the SNR of the outputs' worst part "
                "with only\n"
                "that layer in int8, on %d of %d samples.\n\n",
                accuracy->effect_sample_count, accuracy->sample_count);
    text_printf(text, "     effect  --------- alone ---------  ------ accumulated ------\n"
                      "rank     dB    cosine SNR dB saturated    cosine SNR dB saturated  layer\n");
    for (int rank = 0; rank < accuracy->layer_count; rank++) {
        const Layer *layer = &pairing->layers[accuracy->ranking[rank]];
        const LayerAccuracy *result = &accuracy->layers[accuracy->ranking[rank]];
        text_printf(text, "%4d", rank + 1);
        describe_ratio(result->effect_snr_db, text);
        describe_figures(&result->alone, text);
        describe_figures(&result->accumulated, text);
        text_printf(text, "  %s (", layer->name);
        for (int i = 0; i < layer->node_count; i++)
            text_printf(text, "%s%s", i ? ", " : "",
                        pairing->quantised.nodes[layer->nodes[i]].type);
        text_printf(text, ")\n");
    }
}

void accuracy_describe_outputs(const Accuracy *accuracy, const char *device, Text *text) {
    text_printf(text, "The whole int8 model on %s:\n  cosine SNR dB  part\n", device);
    for (int i = 0; i < accuracy->parts.count; i++) {
        text_printf(text, "%8.5f", part_cosine(&accuracy->outputs[i]));
        describe_ratio(part_snr(&accuracy->outputs[i]), text);
        text_printf(text, "  %s\n", accuracy->parts.items[i].name);
    }
}
