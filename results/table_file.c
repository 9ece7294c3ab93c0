/* The table as JSON and as CSV. */
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "hw/json_parse.h"
#include "results/database.h"
#include "results/json.h"
#include "results/networks.h"
#include "results/op_columns.h"
#include "results/table.h"
#include "results/table_checksum.h"
#include "results/table_ranges.h"

/* More than TABLE_MAX_BYTES can hold of valid ones. */
enum { TABLE_MAX_ENTRIES = 500000 };

static const struct {
    const char *name;
    size_t offset;
} times[] = {
    {"time_us", offsetof(TableEntry, time_us)},
    {"default_us", offsetof(TableEntry, default_us)},
    {"predicted_us", offsetof(TableEntry, predicted_us)},
    {"bound_us", offsetof(TableEntry, bound_us)},
    {"peak_us", offsetof(TableEntry, peak_us)},
};

static double entry_time(const TableEntry *entry, int index) {
    return *(const double *)((const char *)entry + times[index].offset);
}

static cJSON *entry_to_json(const TableEntry *entry, const char *serves) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "key", entry->key);
    cJSON_AddItemToObject(json, "op", op_to_json(&entry->op));
    cJSON_AddItemToObject(json, "names", json_from_names(entry->names, entry->name_count));
    if (serves)
        cJSON_AddStringToObject(json, "serves", serves);
    cJSON_AddNumberToObject(json, "count", entry->count);
    cJSON_AddStringToObject(json, "target", target_name(entry->target));
    cJSON_AddNumberToObject(json, "threads", entry->threads);
    cJSON_AddItemToObject(json, "config", cJSON_Parse(entry->config));
    cJSON_AddStringToObject(json, "source", source_name(entry->source));
    for (int i = 0; i < COUNT_OF(times); i++)
        cJSON_AddNumberToObject(json, times[i].name, round_for_output(entry_time(entry, i)));
    cJSON_AddNumberToObject(json, "trials", entry->trials);
    return json;
}

/* Prints a field on each line, so that tables compare well in version control. Deletes OBJECT. */
static void append_object(cJSON *object, int indent, Text *text) {
    text_printf(text, "{\n");
    for (const cJSON *field = object->child; field; field = field->next) {
        char *value = cJSON_PrintUnformatted(field);
        text_printf(text, "%*s\"%s\": %s%s\n", indent + 2, "", field->string, value,
                    field->next ? "," : "");
        free(value);
    }
    text_printf(text, "%*s}", indent, "");
    cJSON_Delete(object);
}

static bool is_steps(const cJSON *json) {
    return json->string && strcmp(json->string, "steps") == 0 && cJSON_IsArray(json);
}

static bool holds_steps(const cJSON *json) {
    for (const cJSON *item = json->child; item; item = item->next)
        if (holds_steps(item))
            return true;
    return is_steps(json);
}

static void append_on_one_line(const cJSON *json, Text *text) {
    char *line = cJSON_PrintUnformatted(json);
    text_printf(text, "%s", line);
    free(line);
}

/* A plan or a part of one, with a step or a setting on each line. Each hot shape has its plan. */
static void append_plan(const cJSON *json, int indent, Text *text) {
    if (!json->child || !holds_steps(json)) {
        append_on_one_line(json, text);
        return;
    }
    text_printf(text, "%c\n", cJSON_IsArray(json) ? '[' : '{');
    for (const cJSON *item = json->child; item; item = item->next) {
        text_printf(text, "%*s", indent + 2, "");
        if (item->string) {
            append_on_one_line(&(cJSON){.type = cJSON_String, .valuestring = item->string}, text);
            text_printf(text, ": ");
        }
        append_plan(item, indent + 2, text);
        text_printf(text, "%s\n", item->next ? "," : "");
    }
    text_printf(text, "%*s%c", indent, "", cJSON_IsArray(json) ? ']' : '}');
}

/* All that follows the checksum's line. */
static void append_contents(const Table *table, Text *text) {
    text_printf(text, "  \"hardware\": ");
    append_object(hardware_to_json(&table->hardware), 2, text);
    if (table_has_source(table, SOURCE_EMULATED))
        text_printf(text, ",\n  \"note\": \"%s\"", emulated_note);
    text_printf(text, ",\n  \"entries\": [");
    Arena arena = {0};
    TableNetworks networks = table_networks(table, &arena);
    for (int i = 0; i < table->entry_count; i++) {
        text_printf(text, "%s\n    ", i ? "," : "");
        append_object(entry_to_json(&table->entries[i], networks_served(networks, i, &arena)), 4,
                      text);
    }
    arena_free(&arena);
    text_printf(text, "\n  ]");
    cJSON *plan = cJSON_Parse(table->plan);
    if (plan) {
        text_printf(text, ",\n  \"plan\": ");
        append_plan(plan, 2, text);
    }
    cJSON_Delete(plan);
    text_printf(text, "\n}\n");
}

/* The checksum is taken from the text, as a reader will take it. Its line comes early, where it can
 * be deleted without leaving a comma behind. */
void table_format_json(const Table *table, Text *text) {
    Text plain = {0};
    text_printf(&plain, "{\n  \"format\": %d,\n", TABLE_FORMAT);
    size_t head = plain.length;
    append_contents(table, &plain);
    utf8_repair(&plain);
    cJSON *json = cJSON_Parse(plain.data);
    text_append(text, plain.data, head);
    text_printf(text, "  \"checksum\": \"%s\",\n", table_checksum(json).digits);
    text_append(text, plain.data + head, plain.length - head);
    cJSON_Delete(json);
    text_free(&plain);
}

static void put_entry(CsvWriter *writer, const TableEntry *entry) {
    Arena arena = {0};
    csv_put_joined(writer, entry->names, entry->name_count);
    op_put_cells(writer, &entry->op);
    csv_put_number(writer, entry->count);
    csv_put_number(writer, entry->threads);
    csv_put_number(writer, entry->trials);
    const char *cells[] = {entry->key, target_name(entry->target),
                           json_describe_config(entry->config, &arena), source_name(entry->source)};
    csv_put_texts(writer, cells, COUNT_OF(cells));
    for (int i = 0; i < COUNT_OF(times); i++)
        csv_put_number(writer, entry_time(entry, i));
    csv_put_text(writer, entry->source == SOURCE_EMULATED ? emulated_note : "");
    Text ranges = {0};
    op_describe_ranges(&entry->op, &ranges);
    csv_put_text(writer, text_string(&ranges));
    text_free(&ranges);
    csv_end_row(writer);
    arena_free(&arena);
}

void table_format_csv(const Table *table, Text *text) {
    static const char *const headings[] = {"count",  "threads", "trials", "key",
                                           "target", "config",  "source"};
    CsvWriter writer = {text};
    csv_put_text(&writer, "name");
    op_put_header(&writer);
    csv_put_texts(&writer, headings, COUNT_OF(headings));
    for (int i = 0; i < COUNT_OF(times); i++)
        csv_put_text(&writer, times[i].name);
    csv_put_text(&writer, "note");
    csv_put_text(&writer, "ranges");
    csv_end_row(&writer);
    for (int i = 0; i < table->entry_count; i++)
        put_entry(&writer, &table->entries[i]);
}

bool table_write(const Table *table, const char *path, Error *error) {
    Text text = {0};
    table_format_json(table, &text);
    bool ok = file_write(path, text.data, text.length, error);
    text_free(&text);
    return ok;
}

static const cJSON *field(const cJSON *json, const char *name) {
    return cJSON_GetObjectItemCaseSensitive(json, name);
}

static const char *text_field(const cJSON *json, const char *name) {
    const char *text = cJSON_GetStringValue(field(json, name));
    return text ? text : "";
}

static bool require(bool valid, const char *name, Error *error) {
    return valid || fail_input(error, "field '%s' is missing or wrong", name);
}

static bool read_int(const cJSON *json, const char *name, int low, int *value, Error *error) {
    double number = cJSON_GetNumberValue(field(json, name));
    if (!require(number >= low && number <= INT_MAX && number == floor(number), name, error))
        return false;
    *value = (int)number;
    return true;
}

static bool read_times(const cJSON *json, TableEntry *entry, Error *error) {
    for (int i = 0; i < COUNT_OF(times); i++) {
        const cJSON *item = field(json, times[i].name);
        double value = cJSON_GetNumberValue(item);
        if (!require(cJSON_IsNull(item) || value >= 0, times[i].name, error))
            return false;
        memcpy((char *)entry + times[i].offset, &value, sizeof value);
    }
    return true;
}

/* Without a copy of the tree, which may be most of a large file. */
static const char *object_text(const cJSON *json, Arena *arena) {
    return json_take_text(cJSON_IsObject(json) ? cJSON_CreateObjectReference(json->child) : NULL,
                          arena);
}

static bool read_entry(const cJSON *json, Arena *arena, TableEntry *entry, Error *error) {
    entry->key = arena_strdup(arena, text_field(json, "key"));
    entry->config = object_text(field(json, "config"), arena);
    return require(*entry->key, "key", error) &&
           (op_from_json(field(json, "op"), &entry->op, error) || fail_within(error, "op")) &&
           require(json_to_names(field(json, "names"), arena, &entry->names, &entry->name_count),
                   "names", error) &&
           require(cJSON_IsObject(field(json, "config")), "config", error) &&
           require(target_from_name(text_field(json, "target"), &entry->target), "target", error) &&
           require(source_from_name(text_field(json, "source"), &entry->source), "source", error) &&
           read_int(json, "count", 1, &entry->count, error) &&
           read_int(json, "threads", 1, &entry->threads, error) &&
           read_int(json, "trials", 0, &entry->trials, error) && read_times(json, entry, error);
}

/* Its readers ignore letter case, so one "steps" must not hide another. */
static bool is_plan(const cJSON *plan) {
    int count = 0;
    for (const cJSON *item = cJSON_IsObject(plan) ? plan->child : NULL; item; item = item->next)
        count += strcasecmp(item->string, "steps") == 0;
    return count == 1 && cJSON_IsArray(field(plan, "steps"));
}

static bool read_table(const cJSON *json, Table *table, Error *error) {
    int format;
    if (!read_int(json, "format", 1, &format, error))
        return fail_within(error, "not a table");
    if (format > TABLE_FORMAT)
        return fail_input(error, "made by a newer nputune (table format %d; this reads %d)", format,
                          TABLE_FORMAT);
    if (!field(json, "hardware") && !field(json, "entries"))
        return fail_input(error, "not a table: it has neither 'hardware' nor 'entries'");
    if (!hardware_from_json(field(json, "hardware"), &table->hardware, error))
        return fail_within(error, "hardware");
    const cJSON *entries = field(json, "entries");
    if (!require(cJSON_IsArray(entries), "entries", error))
        return false;
    int count = cJSON_GetArraySize(entries);
    if (count > TABLE_MAX_ENTRIES)
        return fail_input(error, "more than the limit of %d entries", TABLE_MAX_ENTRIES);
    table->entries = arena_alloc(&table->arena, count * sizeof(TableEntry));
    for (const cJSON *entry = entries->child; entry; entry = entry->next)
        if (!read_entry(entry, &table->arena, &table->entries[table->entry_count++], error))
            return fail_within(error, "entry %d", table->entry_count);
    const cJSON *plan = field(json, "plan");
    if (plan)
        table->plan = object_text(plan, &table->arena);
    return !plan || require(is_plan(plan), "plan", error);
}

static bool parse_table(const char *text, Table *table, Error *error) {
    cJSON *json = json_parse(text, error);
    bool ok = json && read_table(json, table, error) && table_verify_checksum(json, error);
    cJSON_Delete(json);
    return ok;
}

bool table_round_as_file(Table *table, Error *error) {
    Text text = {0};
    table_format_json(table, &text);
    table_free(table);
    bool ok = parse_table(text_string(&text), table, error);
    text_free(&text);
    return ok;
}

bool table_read(const char *path, Table *table, Error *error) {
    *table = (Table){0};
    char *text = file_read(path, TABLE_MAX_BYTES, NULL, error);
    if (!text)
        return false;
    bool ok = parse_table(text, table, error);
    free(text);
    return ok || fail_within(error, "%s", path);
}
