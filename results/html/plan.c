/* The section on a model's plan: its steps, and why each is as it is. */
#include "base/memory.h"
#include "results/html/findings.h"

enum { MAX_LISTED_STEPS = 500, MAX_LISTED_NODES = 4, TEXT_COLUMNS = 5 };

static const char *list_nodes(Page *page, const cJSON *step) {
    const cJSON *nodes = cJSON_GetObjectItem(step, "nodes"), *node;
    const char *list = "";
    int listed = 0;
    cJSON_ArrayForEach(node, nodes) {
        if (listed == MAX_LISTED_NODES)
            return arena_printf(&page->arena, "%s and %d more", list,
                                cJSON_GetArraySize(nodes) - listed);
        list = arena_printf(&page->arena, "%s%s%s", list, listed++ ? ", " : "",
                            cJSON_IsString(node) ? node->valuestring : "");
    }
    return list;
}

static bool is_fallback(const cJSON *step) {
    return cJSON_IsTrue(cJSON_GetObjectItem(step, "fallback"));
}

static bool takes_time(const cJSON *step) {
    return plan_number(step, "time_us") > 0 || plan_number(step, "transfer_us") > 0;
}

static int count_steps(const cJSON *steps, bool (*wanted)(const cJSON *)) {
    const cJSON *step;
    int count = 0;
    cJSON_ArrayForEach(step, steps) count += wanted(step);
    return count;
}

static void list_steps(Page *page, const cJSON *steps, bool (*wanted)(const cJSON *)) {
    static const char *const headings[] = {"Nodes",  "Kind", "Target",   "Why",
                                           "Source", "Time", "Transfers"};
    page_table_begin(page, headings, COUNT_OF(headings), TEXT_COLUMNS);
    const cJSON *step;
    int count = 0;
    cJSON_ArrayForEach(step, steps) {
        if (!wanted(step) || ++count > MAX_LISTED_STEPS)
            continue;
        double transfer_us = plan_number(step, "transfer_us");
        const char *cells[] = {list_nodes(page, step),
                               plan_text(step, "kind"),
                               plan_text(step, "target"),
                               plan_text(step, "reason"),
                               plan_text(step, "source"),
                               page_time(page, plan_number(step, "time_us")),
                               page_time(page, transfer_us > 0 ? transfer_us : NAN)};
        page_table_row(page, cells, COUNT_OF(cells), TEXT_COLUMNS);
    }
    page_table_end(page);
    if (count > MAX_LISTED_STEPS)
        page_element(page, "p class='note'", "table.json has the other %d.",
                     count - MAX_LISTED_STEPS);
}

void section_plan(Page *page, const Findings *findings) {
    if (!findings->table.plan)
        return;
    cJSON *plan = cJSON_Parse(findings->table.plan);
    const cJSON *steps = cJSON_GetObjectItem(plan, "steps");
    page_element(page, "h2", "The plan");
    page_element(page, "p class='note'",
                 "Selection: %s. Steps: %d, and %d views that cost nothing and are not listed. "
                 "Transfers convert between the NPU's layout and the CPU's, and are predicted.",
                 plan_text(plan, "selection"), count_steps(steps, takes_time),
                 cJSON_GetArraySize(steps) - count_steps(steps, takes_time));
    if (count_steps(steps, is_fallback) > 0) {
        page_element(page, "h3", "Layers that fall back to the CPU");
        list_steps(page, steps, is_fallback);
        page_element(page, "h3", "All steps");
    }
    list_steps(page, steps, takes_time);
    cJSON_Delete(plan);
}
