#include "results/html/page.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"

static const char *const style[] = {
    ":root{color-scheme:light dark;--page:#fff;--panel:#f5f7fa;--ink:#1b2430;--soft:#576373;"
    "--rule:#d9dfe7;--main:#2468c8;--accent:#c9560c;--third:#178a5b;--fourth:#8a4fc7}",
    "@media(prefers-color-scheme:dark){:root{--page:#11161d;--panel:#1a212b;--ink:#e4e9f0;"
    "--soft:#9ba8b8;--rule:#323d4b;--main:#66a6f7;--accent:#f7a55c;--third:#4cc795;--fourth:#"
    "c09af0}}",
    "body{font:15px/1.5 system-ui,sans-serif;max-width:1120px;margin:0 auto;padding:20px 24px;"
    "background:var(--page);color:var(--ink);overflow-wrap:break-word}",
    "h1{font-size:26px;margin:0}h2{font-size:19px;margin:32px 0 4px}p{margin:4px 0 12px}",
    ".note,.card span{color:var(--soft);font-size:13.5px}",
    ".warning{border-left:4px solid var(--accent);background:var(--panel);padding:8px 12px}",
    ".grid{display:grid;gap:12px;margin:12px 0;"
    "grid-template-columns:repeat(auto-fill,minmax(min(330px,100%),1fr))}",
    ".cards{display:flex;flex-wrap:wrap;gap:12px}.card{flex:1 1 150px}",
    ".card b{display:block;font-size:23px}",
    ".card,figure{background:var(--panel);border-radius:8px;padding:12px 14px;margin:0}",
    "figcaption{font-weight:600;font-size:14px;margin-bottom:6px}figure p{margin:4px 0 0}",
    "svg{display:block;width:100%}svg text{font-size:11px;fill:var(--soft)}",
    ".rule{stroke:var(--rule)}.main{fill:var(--main)}.accent{fill:var(--accent)}",
    "circle.main{opacity:.45}polyline{fill:none;stroke-width:2}",
    "polyline.main{stroke:var(--main)}polyline.accent{stroke:var(--accent)}",
    "polyline.guide{stroke:var(--soft);stroke-width:1;stroke-dasharray:4 3}",
    ".wide{margin:12px 0}.timeline{min-width:760px}.latency{opacity:.35}",
    ".load{color:var(--main)}.store{color:var(--accent)}.array{color:var(--third)}",
    ".vector{color:var(--fourth)}.timeline rect{fill:currentColor}",
    "i{display:inline-block;width:10px;height:10px;margin:0 4px;background:currentColor}",
    ".scroll{overflow-x:auto}table{border-collapse:collapse;width:100%;font-size:13.5px}",
    "th,td{padding:5px 10px;border-bottom:1px solid var(--rule);text-align:left;"
    "vertical-align:top}th{color:var(--soft)}td{max-width:560px}",
    ".n{text-align:right;font-variant-numeric:tabular-nums}td.n{white-space:nowrap}",
    "summary{cursor:pointer;color:var(--main);margin:10px 0}",
};

static const char dash[] = "–";

void page_text(Page *page, const char *text) {
    static const char special[] = "&<>\"'";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
    const char *at = text;
    for (; *at && (at - text < PAGE_MAX_TEXT || (*at & 0xc0) == 0x80); at++) {
        const char *found = strchr(special, *at);
        if (found)
            text_printf(page->html, "%s", entities[found - special]);
        else if (iscntrl((unsigned char)*at))
            text_append(page->html, " ", 1);
        else
            text_append(page->html, at, 1);
    }
    if (*at)
        text_printf(page->html, "…");
}

void page_open(Page *page, const char *tag) {
    text_printf(page->html, "<%s>", tag);
}

void page_close(Page *page, const char *name) {
    text_printf(page->html, "</%.*s>\n", (int)strcspn(name, " "), name);
}

void page_element(Page *page, const char *tag, const char *format, ...) {
    char text[PAGE_MAX_TEXT + 8];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    page_open(page, tag);
    page_text(page, text);
    page_close(page, tag);
}

void page_begin(Page *page, const char *title) {
    text_printf(page->html, "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
                            "<meta name='viewport' content='width=device-width'>\n");
    page_element(page, "title", "%s", title);
    page_open(page, "style");
    for (int i = 0; i < COUNT_OF(style); i++)
        text_printf(page->html, "%s\n", style[i]);
    text_printf(page->html, "</style></head><body>\n");
    page_element(page, "h1", "%s", title);
}

void page_end(Page *page) {
    text_printf(page->html, "</body></html>\n");
    utf8_repair(page->html);
    arena_free(&page->arena);
}

void page_card(Page *page, const char *figure, const char *caption) {
    page_open(page, "div class='card'");
    page_element(page, "b", "%s", figure);
    page_element(page, "span", "%s", caption);
    page_close(page, "div");
}

void page_table_begin(Page *page, const char *const *headings, int count, int text_columns) {
    text_printf(page->html, "<div class='scroll'><table><tr>");
    for (int i = 0; i < count; i++)
        page_element(page, i < text_columns ? "th" : "th class='n'", "%s", headings[i]);
    page_close(page, "tr");
}

void page_table_row(Page *page, const char *const *cells, int count, int text_columns) {
    page_open(page, "tr");
    for (int i = 0; i < count; i++)
        page_element(page, i < text_columns ? "td" : "td class='n'", "%s", cells[i]);
    page_close(page, "tr");
}

void page_table_end(Page *page) {
    text_printf(page->html, "</table></div>\n");
}

/* Three significant digits, in the first of UNITS (steps of 1000) that leaves under 1000. */
static const char *scaled(Page *page, double value, const char *const *units, int count) {
    if (!isfinite(value))
        return dash;
    int unit = 0;
    for (; unit + 1 < count && fabs(value) >= 999.5; unit++)
        value /= 1000;
    return arena_printf(&page->arena, "%.3g%s", value, units[unit]);
}

const char *page_time(Page *page, double microseconds) {
    static const char *const units[] = {" µs", " ms", " s"};
    return scaled(page, microseconds, units, COUNT_OF(units));
}

const char *page_amount(Page *page, double value) {
    static const char *const units[] = {"", "k", "M", "G", "T"};
    return scaled(page, value, units, COUNT_OF(units));
}

const char *page_percent(Page *page, double share) {
    return isfinite(share) ? arena_printf(&page->arena, "%.1f%%", 100 * share) : dash;
}

const char *page_ratio(Page *page, double ratio) {
    return isfinite(ratio) ? arena_printf(&page->arena, "%.2f×", ratio) : dash;
}
