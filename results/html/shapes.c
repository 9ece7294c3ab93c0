/* The section on a model whose shapes change: its ranges, hot shapes and generic kernels. */
#include "base/memory.h"
#include "results/database.h"
#include "results/html/findings.h"
#include "results/table_ranges.h"

/* Such as "height=320 width=640", from an object of numbers or texts. */
static const char *list_settings(Page *page, const cJSON *object) {
    const char *list = "";
    for (const cJSON *item = cJSON_IsObject(object) ? object->child : NULL; item; item = item->next)
        list = arena_printf(&page->arena, "%s%s%s=%s", list, *list ? " " : "", item->string,
                            knob_text(page, item));
    return list;
}

/* Such as "1.2 ms measured + 80 µs predicted". */
static const char *sum_steps(Page *page, const cJSON *plan) {
    double totals[SOURCE_COUNT] = {0};
    const cJSON *step;
    cJSON_ArrayForEach(step, cJSON_GetObjectItem(plan, "steps")) {
        Source source;
        if (source_from_name(json_text(step, "source"), &source))
            totals[source] += cJSON_GetNumberValue(cJSON_GetObjectItem(step, "time_us"));
        totals[SOURCE_PREDICTED] += cJSON_GetNumberValue(cJSON_GetObjectItem(step, "transfer_us"));
    }
    const char *sum = "";
    for (Source source = 0; source < SOURCE_COUNT; source++)
        if (totals[source] > 0)
            sum = arena_printf(&page->arena, "%s%s%s %s", sum, *sum ? " + " : "",
                               page_time(page, totals[source]), source_name(source));
    return *sum ? sum : "–";
}

static void put_shape(Page *page, const cJSON *shape, bool is_hot) {
    const char *sizes = list_settings(page, cJSON_GetObjectItem(shape, "sizes"));
    const char *cells[] = {
        is_hot ? sizes : arena_printf(&page->arena, "all others, typically %s", sizes),
        is_hot ? "specialised" : "generic",
        sum_steps(page, cJSON_GetObjectItem(shape, "plan")),
        page_percent(page, cJSON_GetNumberValue(cJSON_GetObjectItem(shape, "share"))),
    };
    page_table_row(page, cells, COUNT_OF(cells), 3);
}

static void put_generic_layers(Page *page, const Findings *findings) {
    static const char *const headings[] = {"Generic layer", "Serves", "Source", "Mean time"};
    page_table_begin(page, headings, COUNT_OF(headings), 3);
    for (int i = 0, listed = 0; i < findings->layer_count && listed < MAX_LISTED_LAYERS; i++) {
        const TableEntry *entry = findings->layers[i].entry;
        if (!entry->op.varying)
            continue;
        Text ranges = {0};
        op_describe_ranges(&entry->op, &ranges);
        const char *cells[] = {findings->layers[i].name, text_string(&ranges),
                               source_name(entry->source), page_time(page, entry->time_us)};
        page_table_row(page, cells, COUNT_OF(cells), 3);
        text_free(&ranges);
        listed++;
    }
    page_table_end(page);
}

void section_shapes(Page *page, const Findings *findings) {
    static const char *const headings[] = {"Shape", "Kernels", "Sum of steps", "Share of runs"};
    cJSON *plan = cJSON_Parse(findings->table.plan);
    const cJSON *shapes = cJSON_GetObjectItem(plan, "shapes"), *shape;
    const cJSON *ranges = cJSON_GetObjectItem(shapes, "ranges");
    const cJSON *generic = cJSON_GetObjectItem(shapes, "generic");
    if (ranges) {
        page_element(page, "h2", "Shapes");
        page_element(page, "p class='note'", "Tuned for %s.", list_settings(page, ranges));
        page_table_begin(page, headings, COUNT_OF(headings), 3);
        cJSON_ArrayForEach(shape, cJSON_GetObjectItem(shapes, "hot")) put_shape(page, shape, true);
        cJSON_ArrayForEach(shape, cJSON_GetObjectItem(shapes, "bands"))
            put_shape(page, shape, false);
        if (generic)
            put_shape(page, generic, false);
        page_table_end(page);
    }
    if (generic)
        put_generic_layers(page, findings);
    cJSON_Delete(plan);
}
