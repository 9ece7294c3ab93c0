#include "results/html/document.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "results/html/findings.h"

static Section *const sections[] = {
    section_summary,   section_shapes,    section_overview, section_layers,
    section_timelines, section_precision, section_plan,     section_ranking,
    section_counters,  section_search,    section_knobs,
};

bool report_format_html(Store *store, Replay *replay, Text *text, Error *error) {
    Findings findings;
    bool ok = findings_load(store, &findings, error);
    findings.replay = replay;
    if (ok) {
        Page page = {.html = text};
        page_begin(&page, "nputune report");
        for (int i = 0; i < COUNT_OF(sections); i++)
            sections[i](&page, &findings);
        page_end(&page);
    }
    table_free(&findings.table);
    return ok;
}

bool report_write_html(Store *store, Replay *replay, const char *folder, Error *error) {
    Text text = {0};
    char *path = xprintf("%s/report.html", folder);
    bool ok = report_format_html(store, replay, &text, error) &&
              file_write(path, text.data, text.length, error);
    free(path);
    text_free(&text);
    return ok;
}
