#include "tuner/cli/tune_output.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "results/json.h"
#include "results/networks.h"

enum { BAR_WIDTH = 24, PLAIN_LINE_PERIOD_S = 10, NAME_WIDTH = 28 };

/* The figures of one row, or the sums of several. */
typedef struct {
    int count;
    double default_us, time_us, peak_us;
} Figures;

void tune_show_progress(void *context, const Progress *progress) {
    double *last_line_s = &((TuneDisplay *)context)->last_line_s;
    double share = progress->elapsed_s / fmax(progress->elapsed_s + progress->left_s, 1e-9);
    int left = (int)fmin(ceil(progress->left_s), 1e9);
    char bar[BAR_WIDTH + 1] = {0}, words[96], line[160];
    for (int cell = 0; cell < BAR_WIDTH; cell++)
        bar[cell] = cell < (int)(share * BAR_WIDTH) ? '#' : '-';
    snprintf(words, sizeof words, "%3.0f%% %s, %d trials, about %d:%02d left", 100 * share,
             progress->stage, progress->measured, left / 60, left % 60);
    snprintf(line, sizeof line, "[%s] %s", bar, words);
    if (!log_status(line) && progress->elapsed_s >= *last_line_s + PLAIN_LINE_PERIOD_S) {
        log_note("%s", words);
        *last_line_s = progress->elapsed_s;
    }
}

void tune_show_refusal(void *context, const Task *task, const char *reason) {
    TuneDisplay *display = context;
    for (int index = 0; index < task->name_count; index++)
        log_warning("%s is not tuned: %s", task->names[index], reason);
    if (!display->refused)
        display->refused = cJSON_CreateArray();
    cJSON *json = cJSON_CreateObject();
    cJSON_AddItemToObject(json, "names", json_from_names(task->names, task->name_count));
    cJSON_AddStringToObject(json, "reason", reason);
    cJSON_AddItemToArray(display->refused, json);
}

/* The end of a long name, which is what tells nodes apart, with no control characters. */
static void append_name(const char *name, int width, Text *text) {
    size_t length = strlen(name);
    if (length > (size_t)width) {
        text_printf(text, "..");
        width -= 2;
        name += length - (size_t)width;
        while ((*name & 0xC0) == 0x80)
            name++;
    }
    for (; *name; name++) {
        text_append(text, iscntrl((unsigned char)*name) ? " " : name, 1);
        width -= (*name & 0xC0) != 0x80;
    }
    text_printf(text, "%*s", width, "");
}

static void append_figures(const Figures *figures, Source source, Text *text) {
    text_printf(text, " %5d", figures->count);
    if (isnan(figures->default_us))
        text_printf(text, " %11s %11.1f %8s", "-", figures->time_us, "-");
    else
        text_printf(text, " %11.1f %11.1f %7.2fx", figures->default_us, figures->time_us,
                    figures->default_us / figures->time_us);
    text_printf(text, " %6.0f%%  %s", 100 * figures->peak_us / figures->time_us,
                source_name(source));
}

static int name_width(const Table *table) {
    size_t width = strlen("layer");
    for (int index = 0; index < table->entry_count; index++)
        if (strlen(table->entries[index].names[0]) > width)
            width = strlen(table->entries[index].names[0]);
    return width < NAME_WIDTH ? (int)width : NAME_WIDTH;
}

static void append_heading(const TableNetwork *network, Text *text) {
    text_printf(text, "%s%s", text->length ? "\n" : "", network->serves);
    if (network->share > 0)
        text_printf(text, ", %.3g%% of runs", 100 * network->share);
    text_printf(text, "%s\n",
                network->generic ? ": generic kernels, with mean times over the sizes in any()"
                                 : ": specialised kernels");
}

static void append_network(const Table *table, const TableNetwork *network, Text *text) {
    int width = name_width(table);
    Figures totals[SOURCE_COUNT] = {0};
    text_printf(text, "%-*s %5s %11s %11s %8s %7s  %-9s  %s\n", width, "layer", "count",
                "default us", "best us", "speed-up", "of peak", "source", "operator");
    for (int index = 0; index < table->entry_count; index++) {
        const TableEntry *entry = &table->entries[index];
        int count = network->counts[index];
        if (count == 0)
            continue;
        append_name(entry->names[0], width, text);
        append_figures(&(Figures){count, entry->default_us, entry->time_us, entry->peak_us},
                       entry->source, text);
        text_printf(text, "%*s", 11 - (int)strlen(source_name(entry->source)), "");
        op_describe(&entry->op, text);
        text_printf(text, "\n");

        Figures *total = &totals[entry->source];
        total->count += count;
        total->default_us += count * entry->default_us;
        total->time_us += count * entry->time_us;
        total->peak_us += count * entry->peak_us;
    }
    for (Source source = 0; source < SOURCE_COUNT; source++) {
        if (totals[source].count > 0) {
            append_name("total", width, text);
            append_figures(&totals[source], source, text);
            text_printf(text, "\n");
        }
    }
}

void tune_format_table(const Table *table, const TuneDisplay *display, Text *text) {
    Arena arena = {0};
    TableNetworks networks = table_networks(table, &arena);
    for (int index = 0; index < networks.count; index++) {
        if (networks.items[index].serves)
            append_heading(&networks.items[index], text);
        append_network(table, &networks.items[index], text);
    }
    arena_free(&arena);
    if (table_has_source(table, SOURCE_EMULATED))
        text_printf(text, "%s\n", emulated_note);
    size_t length = text->length;
    steadiness_describe(&display->steadiness, text);
    if (text->length > length)
        text_printf(text, "\n");
    if (display->refused)
        text_printf(text, "Tasks that this chip cannot run, which no total includes: %d\n",
                    cJSON_GetArraySize(display->refused));
}

static void add_shapes(const Table *table, cJSON *json) {
    Arena arena = {0};
    TableNetworks networks = table_networks(table, &arena);
    cJSON *list = networks.items->serves ? cJSON_AddArrayToObject(json, "shapes") : NULL;
    for (int index = 0; list && index < networks.count; index++) {
        cJSON *item = cJSON_CreateObject();
        cJSON_AddStringToObject(item, "serves", networks.items[index].serves);
        cJSON_AddBoolToObject(item, "generic", networks.items[index].generic);
        cJSON_AddItemToArray(list, item);
    }
    arena_free(&arena);
}

cJSON *tune_summary_json(const Table *table, const TuneSummary *summary, const TuneDisplay *display,
                         double elapsed_s) {
    const Funnel *funnel = &summary->funnel;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "tasks", table->entry_count);
    cJSON_AddNumberToObject(json, "enumerated", (double)funnel->enumerated);
    cJSON_AddNumberToObject(json, "pruned", (double)(funnel->enumerated - funnel->kept));
    cJSON_AddNumberToObject(json, "measured", summary->measured);
    cJSON_AddNumberToObject(json, "failed", summary->failed);
    cJSON_AddNumberToObject(json, "elapsed_s", elapsed_s);
    Source timed = table_has_source(table, SOURCE_EMULATED) ? SOURCE_EMULATED : SOURCE_MEASURED;
    cJSON_AddStringToObject(json, "source",
                            source_name(table_has_source(table, timed) ? timed : SOURCE_PREDICTED));
    cJSON_AddNumberToObject(json, "retimed", summary->retimed);
    cJSON_AddNumberToObject(json, "bounded", (double)funnel->bounded);
    cJSON_AddNumberToObject(json, "rated", (double)funnel_rated(funnel));
    cJSON_AddNumberToObject(json, "enumerate_s", summary->enumerate_s);
    cJSON_AddNumberToObject(json, "waited_s", summary->waited_s);
    cJSON_AddItemToObject(json, "steadiness", steadiness_to_json(&display->steadiness));
    cJSON_AddBoolToObject(json, "out_of_time", summary->out_of_time);
    cJSON_AddItemToObject(json, "refused",
                          display->refused ? cJSON_Duplicate(display->refused, true)
                                           : cJSON_CreateArray());
    add_shapes(table, json);
    return json;
}
