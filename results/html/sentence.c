/* One sentence for a layer: its bottleneck, and why its winner won. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "results/html/findings.h"

enum { MAX_NAMED_KNOBS = 3 };

/* A smaller gain is a tie, and a term must save this share of a gain to be named as its cause. */
static const double least_gain = 0.02, least_explained = 0.25;

typedef struct {
    const char *term, *phrase;
    const char *counter; /* that bears the term out, or NULL */
} Meaning;

static const Meaning meanings[] = {
    {"macs", "arithmetic", "macs"},
    {"loops", "loop overhead", "instructions"},
    {"epilogue", "the epilogue", "instructions"},
    {"staging", "input staging", NULL},
    {"l2", "L2 traffic", "l1d_misses"},
    {"l3", "L3 traffic", NULL},
    {"dram", "DRAM traffic", "cache_misses"},
    {"imbalance", "thread imbalance", NULL},
    {"handoff", "thread hand-off", NULL},
    {"dma", "DMA", "read_bytes"},
    {"tasks", "task start-up", "tasks"},
    {"jobs", "job start-up", "submits"},
    {"submits", "job submission", "submits"},
    {"syncs", "cache syncing", "synced_bytes"},
    {"array", "the MAC array", "mac_busy_cycles"},
    {"channel", "the busiest DMA channel", "transfers"},
    {"vector", "the vector unit", "vector_busy_cycles"},
    {"issue", "issuing commands", "transfers"},
    {"fill", "filling and draining the pipeline", "stall_cycles"},
    {"finish", "finishing on the CPU", NULL},
};

static Meaning meaning_of(const char *term) {
    for (int i = 0; i < COUNT_OF(meanings); i++)
        if (strcmp(meanings[i].term, term) == 0)
            return meanings[i];
    return (Meaning){term, term, NULL};
}

const NamedValue *layer_bottleneck(const Layer *layer) {
    const NamedValue *largest = NULL;
    for (int i = 0; layer->winner && i < layer->winner->terms.count; i++)
        if (!largest || layer->winner->terms.items[i].value > largest->value)
            largest = &layer->winner->terms.items[i];
    return largest;
}

static void put_changes(Page *page, const Layer *layer, Text *text) {
    cJSON *chosen = cJSON_Parse(layer->winner->config);
    cJSON *standard = cJSON_Parse(layer->standard->config);
    int changes = 0;
    for (const cJSON *knob = chosen ? chosen->child : NULL; knob; knob = knob->next) {
        const cJSON *before = cJSON_GetObjectItem(standard, knob->string);
        if (before && !cJSON_Compare(knob, before, true) && changes++ < MAX_NAMED_KNOBS)
            text_printf(text, "%s%s %s → %s", changes > 1 ? ", " : "", knob->string,
                        knob_text(page, before), knob_text(page, knob));
    }
    if (changes > MAX_NAMED_KNOBS)
        text_printf(text, " and %d more", changes - MAX_NAMED_KNOBS);
    cJSON_Delete(chosen);
    cJSON_Delete(standard);
}

/* On a dma-npu a deeper pipeline shortens no term, but overlaps them more. */
static bool put_overlap(Page *page, const Layer *layer, Text *text) {
    double before = named_value(layer->standard->counters, "stall_cycles");
    double after = named_value(layer->winner->counters, "stall_cycles");
    if (!(after < before))
        return false;
    text_printf(text, ", as the engines overlap more and stall_cycles fall from %s to %s (%s)",
                page_amount(page, before), page_amount(page, after),
                source_name(layer->winner->source));
    return true;
}

static void put_cause(Page *page, const Layer *layer, Text *text) {
    const StoredTrial *winner = layer->winner, *standard = layer->standard;
    const NamedValue *cause = NULL;
    double saved = least_explained * (layer->entry->default_us - layer->entry->time_us);
    for (int i = 0; i < winner->terms.count; i++) {
        const NamedValue *term = &winner->terms.items[i];
        double saving = named_value(standard->terms, term->name) - term->value;
        if (saving > saved) {
            saved = saving;
            cause = term;
        }
    }
    bool foreseen = winner->predicted_us < standard->predicted_us;
    if (!cause && foreseen && put_overlap(page, layer, text))
        return;
    if (!cause || !foreseen) {
        text_printf(text, ", a gain that the model does not explain");
        return;
    }
    Meaning meaning = meaning_of(cause->name);
    text_printf(text, ", as %s falls from %s to %s (predicted)", meaning.phrase,
                page_time(page, cause->value + saved), page_time(page, cause->value));
    if (!meaning.counter)
        return;
    double before = named_value(standard->counters, meaning.counter);
    double after = named_value(winner->counters, meaning.counter);
    if (after < before * (1 - least_gain))
        text_printf(text, " and %s from %s to %s (%s)", meaning.counter, page_amount(page, before),
                    page_amount(page, after), source_name(winner->source));
}

static void put_choice(Page *page, const Layer *layer, Text *text) {
    const TableEntry *entry = layer->entry;
    const char *source = source_name(entry->source);
    double gain = entry->default_us / entry->time_us - 1;
    if (layer->winner->is_default && entry->trials <= 1) {
        text_printf(text, "only the default was tried");
    } else if (layer->winner->is_default) {
        text_printf(text, "the default was the best of %d candidates (%s)", entry->trials, source);
    } else if (!layer->standard || isnan(gain)) {
        text_printf(text, "the default gave no time to compare with");
    } else if (gain < least_gain ||
               gain < 2 * hypot(layer->winner->timing.spread, layer->standard->timing.spread)) {
        text_printf(text, "the default was as good, within %s (%s)", page_percent(page, gain),
                    source);
    } else {
        text_printf(text, "with ");
        put_changes(page, layer, text);
        text_printf(text, " it is %s as fast as the default (%s)", page_ratio(page, 1 + gain),
                    source);
        put_cause(page, layer, text);
    }
}

const char *layer_sentence(Page *page, const Layer *layer) {
    const NamedValue *bottleneck = layer_bottleneck(layer);
    if (!bottleneck)
        return layer->entry->trials ? "No candidate gave a good result; report.csv says why."
                                    : "Not tried yet, so this is the default's predicted time.";
    Text text = {0};
    text_printf(&text, "The largest cost is %s (%s of the predicted time); ",
                meaning_of(bottleneck->name).phrase,
                page_percent(page, bottleneck->value / layer->winner->predicted_us));
    put_choice(page, layer, &text);
    const char *sentence = arena_printf(&page->arena, "%s.", text_string(&text));
    text_free(&text);
    return sentence;
}
