/* The sections on the workload: its totals, where its time goes, and its layers. */
#include <math.h>

#include "base/memory.h"
#include "results/html/findings.h"
#include "results/json.h"

enum { MAX_BARS = 12 };

typedef struct {
    double time_us, default_us;
    int tasks;
} Total;

static Total total_of(const Findings *findings, Source source) {
    Total total = {0};
    for (int i = 0; i < findings->layer_count; i++) {
        const TableEntry *entry = findings->layers[i].entry;
        int count = findings->layers[i].summed_count;
        if (entry->source != source || count == 0)
            continue;
        total.time_us += count * entry->time_us;
        total.default_us += count * entry->default_us;
        total.tasks++;
    }
    return total;
}

void section_summary(Page *page, const Findings *findings) {
    Arena *arena = &page->arena;
    page_element(page, "p class='note'",
                 "%s. Sums cover the tuned layers, and are not the time of the whole network.",
                 findings->table.hardware.name);
    if (findings->networks.items->serves)
        page_element(page, "p class='note'",
                     "The model's shapes change. Sums, shares and the plan are for %s alone, and "
                     "each layer's name says what it serves. A generic kernel's time is its mean "
                     "over several shapes.",
                     findings->networks.items->serves);
    if (findings->source == SOURCE_EMULATED)
        page_element(page, "p class='warning'",
                     "%s Agreement between the model and the emulator says nothing about a chip.",
                     emulated_note);
    if (!findings->sample_count)
        page_element(page, "p class='warning'", "Nothing was timed: every time here is predicted.");
    Text noticed = {0};
    steadiness_describe(&findings->steadiness, &noticed);
    if (noticed.length)
        page_element(page, "p class='warning'", "%s", text_string(&noticed));
    text_free(&noticed);
    page_open(page, "div class='cards'");
    for (Source source = 0; source < SOURCE_COUNT; source++) {
        Total total = total_of(findings, source);
        if (!total.tasks)
            continue;
        page_card(page, page_time(page, total.time_us),
                  arena_printf(arena, "%s, over %d task%s", source_name(source), total.tasks,
                               total.tasks == 1 ? "" : "s"));
        page_card(page, page_ratio(page, total.default_us / total.time_us),
                  arena_printf(arena, "speed-up over the defaults, %s", source_name(source)));
    }
    if (findings->sample_count) {
        page_card(page, arena_printf(arena, "%d", findings->sample_count),
                  arena_printf(arena, "candidates %s", source_name(findings->source)));
        page_card(page,
                  page_percent(page, median_error(page, findings->layers, findings->layer_count)),
                  "median error of the predictions");
    }
    page_close(page, "div");
}

static void figure_shares(Page *page, const Findings *findings, Source source) {
    Total total = total_of(findings, source);
    Bar bars[MAX_BARS] = {0};
    int count = 0;
    for (int i = 0; i < findings->layer_count; i++) {
        const Layer *layer = &findings->layers[i];
        if (layer->entry->source != source || layer->summed_count == 0)
            continue;
        bool full = count == MAX_BARS;
        Bar *bar = &bars[full ? count - 1 : count++];
        bar->label = full ? "all others" : layer->name;
        bar->value += layer->summed_count * layer->entry->time_us;
        bar->figure = page_percent(page, bar->value / total.time_us);
    }
    if (count)
        chart_bars(page, "Where the time goes",
                   arena_printf(&page->arena,
                                "Shares of %s, %s. A task counts once for each layer "
                                "that it serves.",
                                page_time(page, total.time_us), source_name(source)),
                   bars, count);
}

static double tensor_bytes(const Op *op) {
    int64_t elements = op_input_elements(op) + op_weight_elements(op) +
                       op_output_elements(op) * (op->residual ? 2 : 1);
    return (double)elements * dtype_size(op->dtype);
}

static double dram_gbps(const Hardware *hardware, int threads) {
    const CpuDescription *cpu = &hardware->cpu;
    if (hardware->target == TARGET_DMA)
        return hardware->dma.dma_bytes_per_cycle * hardware->dma.mhz / 1e3;
    return hardware->target == TARGET_RKNPU
               ? hardware->rknpu.shared_dram_gbps
               : fmin(cpu->shared_dram_gbps, threads * cpu->ghz * cpu->dram_bytes_per_cycle);
}

/* One for each type, since each has its own peak. */
static void figure_roofline(Page *page, const Findings *findings, DType dtype) {
    ChartPoint *points = arena_alloc(&page->arena, findings->listed_count * sizeof *points);
    int count = 0;
    double peak = 0, gbps = 0, least = INFINITY, most = 0;
    for (int i = 0; i < findings->listed_count; i++) {
        const TableEntry *entry = findings->layers[i].entry;
        if (entry->op.dtype != dtype || entry->source != findings->source || entry->op.varying)
            continue;
        double macs = (double)op_macs(&entry->op), intensity = macs / tensor_bytes(&entry->op);
        points[count++] =
            (ChartPoint){intensity, macs / entry->time_us / 1e3, findings->layers[i].name};
        peak = fmax(peak, macs / entry->peak_us / 1e3);
        gbps = fmax(gbps, dram_gbps(&findings->table.hardware, entry->threads));
        least = fmin(least, intensity);
        most = fmax(most, intensity);
    }
    if (!count)
        return;
    double ridge = peak / gbps, start = fmin(least, ridge) / 2;
    const ChartPoint roof[] = {
        {start, start * gbps, NULL}, {ridge, peak, NULL}, {2 * fmax(most, ridge), peak, NULL}};
    const Series series[] = {{MARK_GUIDE, roof, COUNT_OF(roof)}, {MARK_KEY_DOTS, points, count}};
    chart_plot(page, arena_printf(&page->arena, "Roofline, %s", dtype_name(dtype)),
               findings->table.hardware.target == TARGET_DMA
                   ? "Each winner under the description's DMA and MAC rates."
                   : "Each winner under the description's DRAM and MAC rates. A layer that stays "
                     "in cache can pass the slope.",
               (Axis){"MACs for each byte of the tensors", true, page_amount},
               (Axis){arena_printf(&page->arena, "GMAC/s, %s", source_name(findings->source)), true,
                      page_amount},
               series, COUNT_OF(series));
}

void section_overview(Page *page, const Findings *findings) {
    static const DType dtypes[] = {DTYPE_FP32, DTYPE_FP16, DTYPE_INT8};
    page_open(page, "div class='grid'");
    for (Source source = 0; source < SOURCE_COUNT; source++)
        figure_shares(page, findings, source);
    figure_times(page, findings);
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        figure_roofline(page, findings, dtypes[i]);
    page_close(page, "div");
}

static void put_configs(Page *page, const Findings *findings) {
    static const char *const headings[] = {"Layer", "Operator", "Winning knobs"};
    page_open(page, "details");
    page_element(page, "summary", "Shapes and winning knobs");
    page_table_begin(page, headings, COUNT_OF(headings), 3);
    for (int i = 0; i < findings->listed_count; i++) {
        const Layer *layer = &findings->layers[i];
        const char *cells[] = {layer->name, layer->entry->key,
                               json_describe_config(layer->entry->config, &page->arena)};
        page_table_row(page, cells, COUNT_OF(cells), 3);
    }
    page_table_end(page);
    page_close(page, "details");
}

void section_layers(Page *page, const Findings *findings) {
    static const char *const headings[] = {
        "Layer", "Bottleneck and choice", "Count", "Time", "Source", "Of peak"};
    page_element(page, "h2", "Layers");
    if (findings->listed_count < findings->layer_count)
        page_element(page, "p class='note'", "The %d costliest of %d tasks; table.json has all.",
                     findings->listed_count, findings->layer_count);
    page_table_begin(page, headings, COUNT_OF(headings), 2);
    for (int i = 0; i < findings->listed_count; i++) {
        const Layer *layer = &findings->layers[i];
        const TableEntry *entry = layer->entry;
        const char *cells[] = {
            layer->name,
            layer_sentence(page, layer),
            arena_printf(&page->arena, "%d", entry->count),
            page_time(page, entry->time_us),
            source_name(entry->source),
            page_percent(page, entry->peak_us / entry->time_us),
        };
        page_table_row(page, cells, COUNT_OF(cells), 2);
    }
    page_table_end(page);
    put_configs(page, findings);
}
