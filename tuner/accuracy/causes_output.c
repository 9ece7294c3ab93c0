/* Causes as text and as JSON. */
#include "results/json.h"
#include "tuner/accuracy/causes.h"

enum { MAX_DESCRIBED = 8 };

static const struct {
    const char *key, *title;
} kinds[] = {
    [CAUSE_UNLIKE_RANGES] = {"unlike_ranges", "very different ranges under one scale"},
    [CAUSE_UNLIKE_CHANNELS] = {"unlike_channels", "very different channels under one scale"},
    [CAUSE_PER_TENSOR_WEIGHTS] = {"per_tensor_weights",
                                  "per-tensor weights whose channels differ widely"},
    [CAUSE_CLIPPING] = {"clipping", "heavy clipping"},
};

const char *cause_title(CauseKind kind) {
    return kinds[kind].title;
}

void causes_describe(const Causes *causes, const Pairing *pairing, const Accuracy *accuracy,
                     Text *text) {
    text_printf(text, causes->count ? "Known causes, the most harmful first:\n"
                                    : "No known cause was found.\n");
    for (int i = 0; i < causes->count && i < MAX_DESCRIBED; i++) {
        const Cause *cause = &causes->items[i];
        const Layer *layer = &pairing->layers[cause->layer];
        const LayerAccuracy *figures = &accuracy->layers[cause->layer];
        text_printf(text, "%d. %s (%s): %s\n   %s\n   By itself it leaves %s at %.1f dB.\n   %s\n",
                    i + 1, layer->name, layer->type, cause_title(cause->kind), cause->evidence,
                    accuracy->parts.items[figures->effect_part].name, figures->effect_snr_db,
                    cause->remedy);
    }
    if (causes->count > MAX_DESCRIBED)
        text_printf(text, "--json lists the other %d.\n", causes->count - MAX_DESCRIBED);
}

cJSON *causes_to_json(const Causes *causes, const Pairing *pairing, const Accuracy *accuracy) {
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < causes->count; i++) {
        const Cause *cause = &causes->items[i];
        const LayerAccuracy *figures = &accuracy->layers[cause->layer];
        cJSON *item = cJSON_CreateObject();
        cJSON_AddStringToObject(item, "kind", kinds[cause->kind].key);
        cJSON_AddStringToObject(item, "layer", pairing->layers[cause->layer].name);
        cJSON_AddStringToObject(item, "type", pairing->layers[cause->layer].type);
        cJSON_AddStringToObject(item, "part", accuracy->parts.items[figures->effect_part].name);
        cJSON_AddNumberToObject(item, "effect_snr_db", round_for_output(figures->effect_snr_db));
        cJSON_AddStringToObject(item, "evidence", cause->evidence);
        cJSON_AddStringToObject(item, "remedy", cause->remedy);
        cJSON_AddItemToArray(list, item);
    }
    return list;
}
