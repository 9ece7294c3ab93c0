#include "results/csv_writer.h"

#include <csv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "results/json.h"

static void begin_cell(CsvWriter *writer) {
    if (writer->in_row)
        text_append(writer->text, ",", 1);
    writer->in_row = true;
}

/* Also with apostrophes before it, so that a reader can tell the one that we add from those. */
static bool is_formula(const char *value) {
    value += strspn(value, "' \t\r\n");
    if (!*value || !strchr("=+-@", *value))
        return false;
    char *end;
    (void)strtod(value, &end);
    return *end != '\0' || value[strspn(value, "+-.0123456789eE")] != '\0';
}

const char *csv_unguarded(const char *cell) {
    return cell + (*cell == '\'' && is_formula(cell));
}

void csv_put_text(CsvWriter *writer, const char *value) {
    begin_cell(writer);
    Text cell = {0};
    text_printf(&cell, "%s%s", is_formula(value) ? "'" : "", value);
    utf8_repair(&cell);
    const char *safe = text_string(&cell);
    size_t length = strlen(safe);
    if (strpbrk(safe, ",;\"\t\r\n")) {
        size_t capacity = 2 * length + 2;
        char *quoted = xcalloc(capacity, 1);
        text_append(writer->text, quoted, csv_write(quoted, capacity, safe, length));
        free(quoted);
    } else {
        text_append(writer->text, safe, length);
    }
    text_free(&cell);
}

void csv_put_number(CsvWriter *writer, double value) {
    begin_cell(writer);
    if (isfinite(value))
        text_printf(writer->text, "%.15g", round_for_output(value));
}

void csv_put_texts(CsvWriter *writer, const char *const *values, int count) {
    for (int i = 0; i < count; i++)
        csv_put_text(writer, values[i]);
}

void csv_put_joined(CsvWriter *writer, const char *const *names, int count) {
    Text joined = {0};
    for (int i = 0; i < count; i++)
        text_printf(&joined, "%s%s", i ? " " : "", names[i]);
    csv_put_text(writer, text_string(&joined));
    text_free(&joined);
}

void csv_end_row(CsvWriter *writer) {
    text_append(writer->text, "\n", 1);
    writer->in_row = false;
}
