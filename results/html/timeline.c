/* The section on a dma-npu's timelines: each engine's commands in three stretches of a run. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "results/html/findings.h"

enum { MAX_TIMELINES = 6, MAX_EVENTS = 1 << 20, STEPS_SHOWN = 10 };
enum { WIDTH = 1080, LEFT = 56, TOP = 18, GAP = 24, LANE_PITCH = 20, LANE_HEIGHT = 14 };

typedef struct {
    const char *title;
    int64_t from, to; /* cycles */
    int left, width;  /* pixels */
} Stretch;

static int lane_of(const DmaDescription *chip, int engine) {
    return engine < DMA_ENGINE_ARRAY ? engine : chip->dma_channels + engine - DMA_ENGINE_ARRAY;
}

static double place(const Stretch *stretch, int64_t cycle) {
    int64_t within = clamp_int(cycle, stretch->from, stretch->to) - stretch->from;
    return stretch->left +
           (double)(stretch->width * within) / (double)(stretch->to - stretch->from);
}

static void put_bar(Page *page, const char *kind, const char *shade, double from, double to,
                    int lane) {
    if (to > from)
        text_printf(page->html, "<rect class='%s%s' x='%.1f' y='%d' width='%.1f' height='%d'/>",
                    kind, shade, from, TOP + lane * LANE_PITCH, fmax(to - from - 0.4, 0.6),
                    LANE_HEIGHT);
}

static void put_label(Page *page, int x, int y, const char *anchor, const char *label) {
    page_element(page,
                 arena_printf(&page->arena, "text x='%d' y='%d' text-anchor='%s'", x, y, anchor),
                 "%s", label);
}

/* A command that ends within a pixel of the last one drawn in its lane is left out. */
static void put_stretch(Page *page, const DmaDescription *chip, const DmaTrace *trace,
                        const Stretch *stretch) {
    int bottom = TOP + (chip->dma_channels + 2) * LANE_PITCH,
        right = stretch->left + stretch->width;
    double drawn[DMA_ENGINE_COUNT] = {0};
    put_label(page, stretch->left + stretch->width / 2, TOP - 7, "middle", stretch->title);
    put_label(page, stretch->left, bottom + 9, "start",
              arena_printf(&page->arena, "cycle %" PRId64, stretch->from));
    put_label(page, right, bottom + 9, "end", arena_printf(&page->arena, "%" PRId64, stretch->to));
    text_printf(page->html, "<path class='rule' d='M%d %dV%dM%d %dV%d'/>", stretch->left, TOP - 3,
                bottom - 3, right, TOP - 3, bottom - 3);
    for (const DmaEvent *event = trace->events; event < trace->events + trace->count; event++) {
        if (event->end <= stretch->from || event->start >= stretch->to)
            continue;
        double work = place(stretch, event->work), end = place(stretch, event->end);
        if (end < drawn[event->engine] + 1)
            continue;
        drawn[event->engine] = end;
        const char *kind = dma_event_name(event->kind);
        int lane = lane_of(chip, event->engine);
        put_bar(page, kind, " latency", place(stretch, event->start), work, lane);
        put_bar(page, kind, "", work, end, lane);
    }
}

/* Fills in one stretch or three, each about STEPS_SHOWN array commands long, and says how many. */
static int choose_stretches(const DmaTrace *trace, int64_t cycles, Stretch *stretches) {
    int64_t steps = 0, known = trace->truncated ? 1 : max_int(cycles, 1);
    for (int i = 0; i < trace->count; i++) {
        steps += trace->events[i].kind == DMA_EVENT_ARRAY;
        if (trace->truncated && trace->events[i].kind == DMA_EVENT_ARRAY)
            known = max_int(known, trace->events[i].start);
    }
    if (steps <= 3L * STEPS_SHOWN) {
        stretches[0] = (Stretch){trace->truncated ? "the start" : "the whole run", 0, known, LEFT,
                                 WIDTH - LEFT - 1};
        return 1;
    }
    int64_t span = max_int(known * STEPS_SHOWN / steps, 1), middle = (known - span) / 2;
    int width = (WIDTH - LEFT - 2 * GAP - 1) / 3;
    stretches[0] = (Stretch){"the start", 0, span, LEFT, width};
    stretches[1] = (Stretch){"the steady state", middle, middle + span, LEFT + width + GAP, width};
    stretches[2] = (Stretch){trace->truncated ? "the end of the trace, not of the run" : "the end",
                             known - span, known, LEFT + 2 * (width + GAP), width};
    return 3;
}

static void put_lanes(Page *page, const DmaDescription *chip, const DmaTrace *trace,
                      int64_t cycles) {
    int lanes = chip->dma_channels + 2;
    text_printf(page->html,
                "<div class='scroll'><svg class='timeline' viewBox='0 0 %d %d' role='img' "
                "aria-label='Simulated timeline of transfers and compute'>\n",
                WIDTH, TOP + lanes * LANE_PITCH + 13);
    for (int lane = 0; lane < lanes; lane++)
        put_label(page, LEFT - 6, TOP + lane * LANE_PITCH + 11, "end",
                  lane < chip->dma_channels ? arena_printf(&page->arena, "DMA %d", lane)
                  : lane == lanes - 1       ? "vector"
                                            : "array");
    Stretch stretches[3];
    int count = choose_stretches(trace, cycles, stretches);
    for (int i = 0; i < count; i++)
        put_stretch(page, chip, trace, &stretches[i]);
    text_printf(page->html, "</svg></div>\n");
}

static void figure_timeline(Page *page, const Findings *findings, const Layer *layer,
                            DmaTrace *trace) {
    const Hardware *hardware = &findings->table.hardware;
    DmaCounts counts;
    Error error;
    page_open(page, "figure class='wide'");
    page_element(page, "figcaption", "%s, simulated", layer->name);
    if (findings->replay(hardware, layer->entry, &counts, trace, &error)) {
        double cycles = (double)counts.cycles;
        put_lanes(page, &hardware->dma, trace, (int64_t)counts.cycles);
        page_element(page, "p class='note'",
                     "%zu cycles. The array is busy for %s of them, the bus for %s and the vector "
                     "unit for %s. It uses %zu of the SRAM's %d bytes.",
                     counts.cycles, page_percent(page, (double)counts.mac_busy_cycles / cycles),
                     page_percent(page, (double)counts.dma_busy_cycles / cycles),
                     page_percent(page, (double)counts.vector_busy_cycles / cycles),
                     counts.sram_bytes, hardware->dma.sram_bytes);
    } else {
        page_element(page, "p class='warning'", "The winner was not replayed: %s", error.message);
    }
    page_close(page, "figure");
}

static void put_legend(Page *page) {
    page_open(page, "p class='note'");
    for (DmaEventKind kind = DMA_EVENT_LOAD; kind <= DMA_EVENT_VECTOR; kind++)
        text_printf(page->html, "<i class='%s'></i>%s ", dma_event_name(kind),
                    dma_event_name(kind));
    page_text(page, "· A faint part is a command's latency, with any wait for the bus.");
    page_close(page, "p");
}

void section_timelines(Page *page, const Findings *findings) {
    if (findings->table.hardware.target != TARGET_DMA || findings->source != SOURCE_EMULATED ||
        !findings->replay || !findings->sample_count)
        return;
    page_element(page, "h2", "Timelines");
    page_element(page, "p class='note'",
                 "The transfers and compute of the costliest winners, up to %d, replayed in the "
                 "simulator. They follow the description's rules, and were not measured on a chip.",
                 MAX_TIMELINES);
    put_legend(page);
    DmaTrace trace = {xcalloc(MAX_EVENTS, sizeof(DmaEvent)), MAX_EVENTS};
    for (int i = 0, drawn = 0; i < findings->layer_count && drawn < MAX_TIMELINES; i++)
        if (findings->layers[i].winner) {
            figure_timeline(page, findings, &findings->layers[i], &trace);
            drawn++;
        }
    free(trace.events);
}
