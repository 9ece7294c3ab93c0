#include "results/html/chart.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

enum { WIDTH = 330, HEIGHT = 250, LEFT = 62, RIGHT = 314, TOP = 8, BOTTOM = 212 };
enum { BAR_PITCH = 20, LABEL_BYTES = 20 };

/* LOW and HIGH are logarithms on a logarithmic axis. FROM and TO are pixels. */
typedef struct {
    Axis axis;
    double low, high, from, to;
} Scale;

static double transform(const Scale *scale, double value) {
    return scale->axis.logarithmic ? log10(value) : value;
}

static double place(const Scale *scale, double value) {
    double share = (transform(scale, value) - scale->low) / (scale->high - scale->low);
    return scale->from + share * (scale->to - scale->from);
}

static void include(Scale *scale, double value) {
    value = transform(scale, value);
    if (isfinite(value)) {
        scale->low = fmin(scale->low, value);
        scale->high = fmax(scale->high, value);
    }
}

static void pad(Scale *scale) {
    if (scale->low > scale->high)
        scale->low = scale->high = 0;
    if (scale->axis.logarithmic) {
        double margin =
            fmax(0.04 * (scale->high - scale->low), 0.2 - (scale->high - scale->low) / 4);
        scale->low -= margin;
        scale->high += margin;
    } else {
        scale->low = fmin(0, 1.04 * scale->low);
        scale->high = scale->high > 0 ? 1.04 * scale->high : 1;
    }
}

static void put_tick(Page *page, const Scale *scale, double value) {
    double at = place(scale, value);
    if (!(at >= fmin(scale->from, scale->to) && at <= fmax(scale->from, scale->to)))
        return;
    if (scale->from < scale->to)
        text_printf(
            page->html,
            "<path class='rule' d='M%.0f %dV%d'/><text x='%.0f' y='%d' text-anchor='middle'>", at,
            TOP, BOTTOM, at, BOTTOM + 14);
    else
        text_printf(page->html,
                    "<path class='rule' d='M%d %.0fH%d'/><text x='%d' y='%.0f' text-anchor='end'>",
                    LEFT, at, RIGHT, LEFT - 5, at + 4);
    page_text(page, scale->axis.format(page, value));
    page_close(page, "text");
}

static void put_ticks(Page *page, const Scale *scale) {
    double span = scale->high - scale->low;
    if (!scale->axis.logarithmic) {
        double step = pow(10, floor(log10(span / 2)));
        step *= span / step > 12 ? 5 : span / step > 6 ? 2 : 1;
        for (int tick = -6; tick <= 6; tick++)
            put_tick(page, scale, tick * step);
        return;
    }
    for (int power = (int)floor(scale->low); power <= scale->high; power += 1 + (int)(span / 6)) {
        put_tick(page, scale, pow(10, power));
        if (span < 0.8) {
            put_tick(page, scale, 3 * pow(10, power));
            put_tick(page, scale, 7 * pow(10, power));
        }
        if (span < 2) {
            put_tick(page, scale, 2 * pow(10, power));
            put_tick(page, scale, 5 * pow(10, power));
        }
    }
}

static void put_dot(Page *page, Mark mark, double x, double y, const char *tip) {
    text_printf(page->html, "<circle class='%s' cx='%.1f' cy='%.1f' r='%d'>",
                mark == MARK_DOTS ? "main" : "accent", x, y, mark == MARK_DOTS ? 2 : 3);
    if (tip)
        page_element(page, "title", "%s", tip);
    page_close(page, "circle");
}

static void put_series(Page *page, const Scale *x, const Scale *y, const Series *series) {
    static const char *const line_classes[] = {
        [MARK_LINE] = "main", [MARK_KEY_LINE] = "accent", [MARK_GUIDE] = "guide"};
    const char *line = line_classes[series->mark];
    if (line)
        text_printf(page->html, "<polyline class='%s' style='fill:none' points='", line);
    int64_t drawn = min_int(series->count, CHART_MAX_POINTS);
    for (int64_t i = 0; i < drawn; i++) {
        const ChartPoint *point = &series->points[i * (series->count - 1) / max_int(drawn - 1, 1)];
        double across = place(x, point->x), down = place(y, point->y);
        if (!isfinite(across) || !isfinite(down))
            continue;
        if (line)
            text_printf(page->html, "%.1f,%.1f ", across, down);
        else
            put_dot(page, series->mark, across, down, point->tip);
    }
    if (line)
        text_printf(page->html, "'/>\n");
}

static void begin_figure(Page *page, const char *title, int height) {
    page_open(page, "figure");
    page_element(page, "figcaption", "%s", title);
    text_printf(page->html, "<svg viewBox='0 0 %d %d' role='img' aria-label='", WIDTH, height);
    page_text(page, title);
    text_printf(page->html, "'>\n");
}

static void end_figure(Page *page, const char *note) {
    page_close(page, "svg");
    if (note)
        page_element(page, "p class='note'", "%s", note);
    page_close(page, "figure");
}

static void put_label(Page *page, int x, int y, const char *attributes, const char *label) {
    const char *tag = arena_printf(&page->arena, "text x='%d' y='%d' %s", x, y, attributes);
    page_element(page, tag, "%s", label);
}

void chart_plot(Page *page, const char *title, const char *note, Axis x, Axis y,
                const Series *series, int count) {
    Scale across = {x, INFINITY, -INFINITY, LEFT, RIGHT};
    Scale down = {y, INFINITY, -INFINITY, BOTTOM, TOP};
    for (int i = 0; i < count; i++)
        for (int at = 0; at < series[i].count; at++) {
            include(&across, series[i].points[at].x);
            include(&down, series[i].points[at].y);
        }
    pad(&across);
    pad(&down);
    begin_figure(page, title, HEIGHT);
    put_ticks(page, &across);
    put_ticks(page, &down);
    put_label(page, (LEFT + RIGHT) / 2, HEIGHT - 5, "text-anchor='middle'", x.title);
    put_label(page, -(TOP + BOTTOM) / 2, 10, "text-anchor='middle' transform='rotate(-90)'",
              y.title);
    for (int i = 0; i < count; i++)
        put_series(page, &across, &down, &series[i]);
    end_figure(page, note);
}

/* The start of a long label. The whole shows under the pointer. */
static const char *shorten(Page *page, const char *label) {
    if (strlen(label) <= LABEL_BYTES)
        return label;
    int length = LABEL_BYTES - 1;
    while (length > 0 && (label[length] & 0xc0) == 0x80)
        length--;
    return arena_printf(&page->arena, "%.*s…", length, label);
}

void chart_bars(Page *page, const char *title, const char *note, const Bar *bars, int count) {
    double most = 0;
    int left = 0, figure_room = 0;
    for (int i = 0; i < count; i++) {
        most = fmax(most, bars[i].value);
        left = (int)max_int(left, 10 + 7 * min_int((int64_t)strlen(bars[i].label), LABEL_BYTES));
        figure_room = (int)max_int(figure_room, 10 + 7 * (int64_t)strlen(bars[i].figure));
    }
    begin_figure(page, title, BAR_PITCH * count);
    for (int i = 0; i < count; i++) {
        int top = BAR_PITCH * i;
        int width = (int)fmax(1, (WIDTH - left - figure_room) * bars[i].value / most);
        page_open(page, "g");
        page_element(page, "title", "%s", bars[i].label);
        put_label(page, left - 5, top + 14, "text-anchor='end'", shorten(page, bars[i].label));
        text_printf(page->html, "<rect class='main' x='%d' y='%d' width='%d' height='13' rx='2'/>",
                    left, top + 3, width);
        put_label(page, left + width + 4, top + 14, "", bars[i].figure);
        page_close(page, "g");
    }
    end_figure(page, note);
}
