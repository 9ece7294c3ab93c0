#include "tuner/accuracy/chart.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "results/html/chart.h"

enum { MAX_BARS = 12, MAX_LISTED = 200, MAX_CAUSES = 20 };
enum { CEILING_DB = 60 }; /* of the plot: 8 bits give about 50, so more is as good as exact */

static const char *decibels(Page *page, double snr) {
    return snr >= PART_SNR_LIMIT ? "exact" : arena_printf(&page->arena, "%.1f dB", snr);
}

static const char *cosine(Page *page, double value) {
    return arena_printf(&page->arena, "%.5f", value);
}

static const char *share(Page *page, double value) {
    return arena_printf(&page->arena, "%.3g%%", 100 * value);
}

static void section_summary(Page *page, const Accuracy *accuracy, const Causes *causes) {
    page_open(page, "div class='cards'");
    if (accuracy->parts.count) {
        int worst = output_parts_worst(&accuracy->parts, accuracy->outputs);
        page_card(page, decibels(page, part_snr(&accuracy->outputs[worst])),
                  arena_printf(&page->arena, "SNR of the worst part, %s",
                               accuracy->parts.items[worst].name));
    }
    page_card(page, page_amount(page, causes->count), "known causes");
    page_card(page, page_amount(page, accuracy->layer_count), "quantised layers");
    page_card(page, page_amount(page, accuracy->sample_count), "samples");
    page_close(page, "div");
}

static void section_causes(Page *page, const Pairing *pairing, const Causes *causes) {
    if (causes->count)
        page_element(page, "h2", "Known causes");
    for (int i = 0; i < causes->count && i < MAX_CAUSES; i++) {
        const Cause *cause = &causes->items[i];
        const Layer *layer = &pairing->layers[cause->layer];
        page_open(page, "p class='warning'");
        page_element(page, "b", "%s (%s): %s.", layer->name, layer->type, cause_title(cause->kind));
        page_text(page, cause->evidence);
        page_open(page, "br");
        page_text(page, cause->remedy);
        page_close(page, "p");
    }
    if (causes->count > MAX_CAUSES)
        page_element(page, "p class='note'", "The JSON has the other %d.",
                     causes->count - MAX_CAUSES);
}

static void section_parts(Page *page, const Accuracy *accuracy) {
    static const char *const headings[] = {"Part", "SNR", "Cosine"};
    page_element(page, "h2", "The outputs, by their parts");
    page_table_begin(page, headings, COUNT_OF(headings), 1);
    for (int i = 0; i < accuracy->parts.count && i < MAX_LISTED; i++) {
        const char *cells[] = {accuracy->parts.items[i].name,
                               decibels(page, part_snr(&accuracy->outputs[i])),
                               cosine(page, part_cosine(&accuracy->outputs[i]))};
        page_table_row(page, cells, COUNT_OF(cells), 1);
    }
    page_table_end(page);
}

static void figure_ranking(Page *page, const Pairing *pairing, const Accuracy *accuracy) {
    Bar bars[MAX_BARS];
    int count = (int)min_int(accuracy->layer_count, MAX_BARS);
    for (int rank = 0; rank < count; rank++) {
        int index = accuracy->ranking[rank];
        double snr = accuracy->layers[index].effect_snr_db;
        bars[rank] = (Bar){pairing->layers[index].name, pow(10, -snr / 20), decibels(page, snr)};
    }
    chart_bars(page, "Effect on the outputs",
               "The noise that each layer by itself puts in the outputs' worst part, and the SNR "
               "that it leaves.",
               bars, count);
}

static ChartPoint point_of(Page *page, const Pairing *pairing, int index, double y,
                           const char *figure) {
    return (ChartPoint){index + 1, y,
                        arena_printf(&page->arena, "%s: %s", pairing->layers[index].name, figure)};
}

static void figure_snr(Page *page, const Pairing *pairing, const Accuracy *accuracy) {
    int count = accuracy->layer_count;
    ChartPoint *alone = arena_alloc(&page->arena, count * sizeof *alone);
    ChartPoint *accumulated = arena_alloc(&page->arena, count * sizeof *accumulated);
    for (int i = 0; i < count; i++) {
        double own = accuracy->layers[i].alone.snr_db, all = accuracy->layers[i].accumulated.snr_db;
        alone[i] = point_of(page, pairing, i, fmax(-CEILING_DB, fmin(own, CEILING_DB)),
                            decibels(page, own));
        accumulated[i] = (ChartPoint){i + 1, fmax(-CEILING_DB, fmin(all, CEILING_DB)), NULL};
    }
    const Series series[] = {{MARK_LINE, accumulated, count}, {MARK_KEY_DOTS, alone, count}};
    chart_plot(page, "SNR along the network",
               arena_printf(&page->arena,
                            "Orange: each layer alone. Blue: accumulated. Figures past %d dB are "
                            "drawn there.",
                            CEILING_DB),
               (Axis){"layer", false, page_amount}, (Axis){"SNR in dB", false, page_amount}, series,
               COUNT_OF(series));
}

static void figure_saturation(Page *page, const Pairing *pairing, const Accuracy *accuracy) {
    int count = accuracy->layer_count;
    ChartPoint *alone = arena_alloc(&page->arena, count * sizeof *alone);
    ChartPoint *accumulated = arena_alloc(&page->arena, count * sizeof *accumulated);
    for (int i = 0; i < count; i++) {
        double own = accuracy->layers[i].alone.saturated;
        alone[i] = point_of(page, pairing, i, own, share(page, own));
        accumulated[i] = (ChartPoint){i + 1, accuracy->layers[i].accumulated.saturated, NULL};
    }
    const Series series[] = {{MARK_LINE, accumulated, count}, {MARK_KEY_DOTS, alone, count}};
    chart_plot(page, "Saturation", "Orange: each layer alone. Blue: accumulated.",
               (Axis){"layer", false, page_amount}, (Axis){"values clipped", false, share}, series,
               COUNT_OF(series));
}

static void list_layers(Page *page, const Pairing *pairing, const Accuracy *accuracy) {
    static const char *const headings[] = {"Layer",

                                           "Worst part",
                                           "Number",
                                           "Effect",
                                           "SNR alone",
                                           "Cosine alone",
                                           "Saturated alone",
                                           "SNR accumulated",
                                           "Cosine accumulated",
                                           "Saturated accumulated"};
    enum { TEXT_COLUMNS = 2 };
    page_table_begin(page, headings, COUNT_OF(headings), TEXT_COLUMNS);
    for (int rank = 0; rank < accuracy->layer_count && rank < MAX_LISTED; rank++) {
        int index = accuracy->ranking[rank];
        const LayerAccuracy *layer = &accuracy->layers[index];
        const char *cells[] = {pairing->layers[index].name,

                               accuracy->parts.items[layer->effect_part].name,
                               arena_printf(&page->arena, "%d", index + 1),
                               decibels(page, layer->effect_snr_db),
                               decibels(page, layer->alone.snr_db),
                               cosine(page, layer->alone.cosine),
                               share(page, layer->alone.saturated),
                               decibels(page, layer->accumulated.snr_db),
                               cosine(page, layer->accumulated.cosine),
                               share(page, layer->accumulated.saturated)};
        page_table_row(page, cells, COUNT_OF(cells), TEXT_COLUMNS);
    }
    page_table_end(page);
    if (accuracy->layer_count > MAX_LISTED)
        page_element(page, "p class='note'", "The JSON has the other %d.",
                     accuracy->layer_count - MAX_LISTED);
}

static void section_layers(Page *page, const Pairing *pairing, const Accuracy *accuracy) {
    page_element(page, "h2", "Layers, the most harmful first");
    page_open(page, "div class='grid'");
    figure_ranking(page, pairing, accuracy);
    figure_snr(page, pairing, accuracy);
    figure_saturation(page, pairing, accuracy);
    page_close(page, "div");
    list_layers(page, pairing, accuracy);
}

void accuracy_format_html(const char *subject, const Pairing *pairing, const Accuracy *accuracy,
                          const Causes *causes, Text *text) {
    Page page = {.html = text};
    page_begin(&page, "nputune accuracy");
    page_element(&page, "p class='note'", "%s", subject);
    section_summary(&page, accuracy, causes);
    section_causes(&page, pairing, causes);
    section_parts(&page, accuracy);
    if (accuracy->layer_count)
        section_layers(&page, pairing, accuracy);
    page_end(&page);
}
