#include "results/oplist.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "results/op_columns.h"
#include "results/sheet.h"

/* Where the known columns are in the file, or -1. */
typedef struct {
    int op[OP_COLUMN_COUNT];
    int name, count;
    int needed_cells; /* to reach the last of them */
} Positions;

/* Frameworks' names for optional columns. Taken as unknown, they would change the shape silently.
 */
static const struct {
    const char *alias, *column;
} aliases[] = {
    {"strides", "stride"}, {"padding", "pad"},        {"pads", "pad"},         {"group", "groups"},
    {"act", "activation"}, {"dilations", "dilation"}, {"batch_size", "batch"},
};

static bool names_column(const char *heading, const char *column) {
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(column, aliases[i].column) == 0 && same_word(heading, aliases[i].alias))
            return true;
    return same_word(heading, column);
}

int oplist_column(const OpList *list, const char *name) {
    for (int i = 0; i < list->column_count; i++)
        if (names_column(list->columns[i], name))
            return i;
    return -1;
}

static bool locate(const OpList *list, const char *name, int *position, int *needed_cells,
                   Error *error) {
    *position = oplist_column(list, name);
    for (int i = *position + 1; i < list->column_count; i++)
        if (names_column(list->columns[i], name))
            return fail_input(error, "the header has column %s twice", name);
    if (*position >= *needed_cells)
        *needed_cells = *position + 1;
    return true;
}

static bool locate_all(const OpList *list, Positions *at, Error *error) {
    for (int i = 0; i < OP_COLUMN_COUNT; i++)
        if (!locate(list, op_column_name(i), &at->op[i], &at->needed_cells, error))
            return false;
    return locate(list, "name", &at->name, &at->needed_cells, error) &&
           locate(list, "count", &at->count, &at->needed_cells, error);
}

/* A line of comment, or the header again where files were joined. */
static bool is_decoration(const Record *record, const Positions *at) {
    const char *kind = at->op[0] < record->cell_count ? record->cells[at->op[0]] : "";
    return same_word(kind, op_column_name(0)) ||
           (record->cells[0][0] == '#' && record->cell_count < at->needed_cells);
}

static bool copy_cells(OpList *list, const Record *record, const Positions *at, OpRow *row,
                       Error *error) {
    int filled = record->cell_count;
    while (filled > 0 && !*record->cells[filled - 1])
        filled--;
    if (record->cell_count < at->needed_cells || filled > list->column_count)
        return fail_input(error, "%d cells, but the header has %d", record->cell_count,
                          list->column_count);
    row->cells = (const char **)arena_alloc(&list->arena, list->column_count * sizeof(char *));
    for (int i = 0; i < list->column_count; i++)
        row->cells[i] = i < filled ? csv_unguarded(record->cells[i]) : "";
    return true;
}

static bool add_row(OpList *list, const Record *record, const Positions *at, Error *error) {
    OpRow *row = &list->rows[list->row_count++];
    *row = (OpRow){.line = record->row, .count = 1};
    if (!copy_cells(list, record, at, row, error))
        return false;
    const char *cells[OP_COLUMN_COUNT];
    for (int i = 0; i < OP_COLUMN_COUNT; i++)
        cells[i] = at->op[i] < 0 ? NULL : row->cells[at->op[i]];
    row->name = at->name >= 0 && *row->cells[at->name]
                    ? row->cells[at->name]
                    : arena_printf(&list->arena, "op%d", list->row_count);
    return op_from_cells(cells, &row->op, error) &&
           (at->count < 0 || !*row->cells[at->count] ||
            cell_to_int("count", row->cells[at->count], 1, OPLIST_MAX_COUNT, &row->count, error));
}

bool oplist_read(const char *path, OpList *list, Error *error) {
    static const SheetFormat format = {"op", OPLIST_MAX_BYTES, OPLIST_MAX_ROWS, OPLIST_MAX_COLUMNS};
    *list = (OpList){0};
    list->path = arena_strdup(&list->arena, path);
    Sheet sheet;
    if (!sheet_read(path, &format, &list->arena, &sheet, error))
        return false;
    list->columns = sheet.records[0].cells;
    list->column_count = sheet.records[0].cell_count;
    while (!*list->columns[list->column_count - 1])
        list->column_count--;
    Positions at = {0};
    if (!locate_all(list, &at, error))
        return fail_within(error, "%s: row %d", path, sheet.records[0].row);
    list->rows = arena_alloc(&list->arena, sheet.record_count * sizeof *list->rows);
    for (int i = 1; i < sheet.record_count; i++)
        if (!is_decoration(&sheet.records[i], &at) && !add_row(list, &sheet.records[i], &at, error))
            return fail_within(error, "%s: row %d", path, sheet.records[i].row);
    return list->row_count || fail_input(error, "%s: no operators below the header", path);
}

void oplist_free(OpList *list) {
    arena_free(&list->arena);
    *list = (OpList){0};
}

/* Takes a decimal comma too, unless it could as well separate thousands. */
static bool parse_positive(const char *cell, double *value) {
    char *copy = xstrdup(cell);
    char *comma = strchr(copy, ',');
    if (comma && strlen(comma + 1) != 3)
        *comma = '.';
    char *end;
    *value = strtod(copy, &end);
    bool ok = !*end && isfinite(*value) && *value > 0;
    free(copy);
    return ok;
}

bool oplist_number(const OpList *list, const OpRow *row, const char *column, double *value,
                   Error *error) {
    int position = oplist_column(list, column);
    *value = NAN;
    if (position < 0 || !*row->cells[position] || parse_positive(row->cells[position], value))
        return true;
    return fail_input(error,
                      "%s: row %d: column %s: '%.40s' is not a positive number written like 1234.5",
                      list->path, row->line, column, row->cells[position]);
}
