/* Charts as inline SVG. Each is one figure, to be put in a "div class='grid'". */
#pragma once

#include "results/html/page.h"

enum { CHART_MAX_POINTS = 500 }; /* drawn of one series; more are thinned evenly */

typedef struct {
    double x, y;
    const char *tip; /* shown under the pointer; may be NULL */
} ChartPoint;

typedef enum { MARK_DOTS, MARK_KEY_DOTS, MARK_LINE, MARK_KEY_LINE, MARK_GUIDE } Mark;

typedef struct {
    Mark mark;
    const ChartPoint *points;
    int count;
} Series;

typedef struct {
    const char *title;
    bool logarithmic; /* otherwise linear, and taking in 0 */
    const char *(*format)(Page *page, double value);
} Axis;

typedef struct {
    const char *label;
    double value;
    const char *figure; /* written beside the bar */
} Bar;

/* The axes fit all series. Points that an axis cannot show are left out. */
void chart_plot(Page *page, const char *title, const char *note, Axis x, Axis y,
                const Series *series, int count);
void chart_bars(Page *page, const char *title, const char *note, const Bar *bars, int count);
