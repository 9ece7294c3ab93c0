/* The section on mixed precision: time against error, and the layers moved. */
#include <math.h>

#include "base/memory.h"
#include "results/html/findings.h"

enum { CEILING_DB = 60, HEADROOM_DB = 10 }; /* of the plot, which an exact choice would stretch */

static void figure_curve(Page *page, const cJSON *record) {
    const cJSON *curve = cJSON_GetObjectItem(record, "curve"), *trial;
    double limit = plan_number(record, "min_snr_db"), longest_us = 0;
    double ceiling = fmax(CEILING_DB, limit + HEADROOM_DB);
    ChartPoint *points = arena_alloc(&page->arena, cJSON_GetArraySize(curve) * sizeof *points);
    const ChartPoint *chosen = NULL;
    int count = 0;
    cJSON_ArrayForEach(trial, curve) {
        double snr = plan_number(trial, "snr_db"), time_us = plan_number(trial, "time_us");
        points[count] = (ChartPoint){
            fmax(-ceiling, fmin(snr, ceiling)), time_us,
            arena_printf(&page->arena, "%.1f dB, %s %s, %.0f moved, %s of MACs in int8", snr,
                         page_time(page, time_us), plan_text(record, "time_source"),
                         plan_number(trial, "moved"),
                         page_percent(page, plan_number(trial, "int8_mac_share")))};
        if (cJSON_IsTrue(cJSON_GetObjectItem(trial, "chosen")))
            chosen = &points[count];
        longest_us = fmax(longest_us, time_us);
        count++;
    }
    const ChartPoint guide[] = {{limit, 0, NULL}, {limit, longest_us, NULL}};
    const Series series[] = {{MARK_GUIDE, guide, COUNT_OF(guide)},
                             {MARK_DOTS, points, count},
                             {MARK_KEY_DOTS, chosen, chosen != NULL}};
    chart_plot(page, "Time against error",
               arena_printf(&page->arena,
                            "Each dot is a choice that ran on the samples. Orange: the one taken. "
                            "Dashed: the limit. Figures past %g dB are drawn there.",
                            ceiling),
               (Axis){"SNR of the worst part, in dB", false, page_amount},
               (Axis){arena_printf(&page->arena, "time, %s", plan_text(record, "time_source")),
                      false, page_time},
               series, COUNT_OF(series));
}

static void list_moves(Page *page, const cJSON *layers) {
    static const char *const headings[] = {"Layer moved", "Type", "Target"};
    page_table_begin(page, headings, COUNT_OF(headings), COUNT_OF(headings));
    const cJSON *layer;
    int count = 0;
    cJSON_ArrayForEach(layer, layers) {
        const char *cells[] = {plan_text(layer, "name"), plan_text(layer, "type"),
                               plan_text(layer, "target")};
        if (++count <= MAX_LISTED_LAYERS)
            page_table_row(page, cells, COUNT_OF(cells), COUNT_OF(cells));
    }
    page_table_end(page);
    if (count > MAX_LISTED_LAYERS)
        page_element(page, "p class='note'", "table.json has the other %d.",
                     count - MAX_LISTED_LAYERS);
}

static void describe_record(Page *page, const cJSON *record) {
    const cJSON *layers = cJSON_GetObjectItem(record, "layers");
    page_element(page, "h2", "Mixed precision");
    page_element(page, "p",
                 "Layers moved to float: %d. MACs still in int8: %s. The outputs' worst part, %s, "
                 "has an SNR of %.1f dB, for a limit of %g dB.",
                 cJSON_GetArraySize(layers),
                 page_percent(page, plan_number(record, "int8_mac_share")),
                 plan_text(record, "worst_part"), plan_number(record, "snr_db"),
                 plan_number(record, "min_snr_db"));
    page_open(page, "div class='grid'");
    figure_curve(page, record);
    page_close(page, "div");
    if (cJSON_GetArraySize(layers) > 0)
        list_moves(page, layers);
}

void section_precision(Page *page, const Findings *findings) {
    cJSON *plan = cJSON_Parse(findings->table.plan);
    const cJSON *record = cJSON_GetObjectItem(plan, "mixed");
    if (record)
        describe_record(page, record);
    cJSON_Delete(plan);
}
