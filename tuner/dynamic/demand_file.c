/* Reads --shape-counts. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "results/op_columns.h"
#include "results/sheet.h"
#include "tuner/dynamic/demand.h"

typedef struct {
    const char *path;
    const Shapes *shapes;
    const Record *header;
    int columns[DEPLOYMENT_MAX_SYMBOLS], count_column;
    NameTable seen; /* finds a shape by its sizes */
    double total, outside;
    int outside_rows, first_outside;
} Reader;

static int count_headings(const Record *header, const char *name, bool exactly, int *column) {
    int found = 0;
    for (int i = 0; i < header->cell_count; i++) {
        if (exactly ? strcmp(header->cells[i], name) == 0 : same_word(header->cells[i], name)) {
            *column = i;
            found++;
        }
    }
    return found;
}

/* Two symbols may differ only in letter case. */
static bool find_column(const Record *header, const char *name, int *column, Error *error) {
    int found = count_headings(header, name, true, column);
    if (found == 0)
        found = count_headings(header, name, false, column);
    return found == 1 || fail_input(error,
                                    found ? "the header has column %.60s twice"
                                          : "the header has no column %.60s",
                                    name);
}

static bool is_known(const Reader *reader, int column) {
    for (int i = 0; i < reader->shapes->symbol_count; i++)
        if (reader->columns[i] == column)
            return true;
    return column == reader->count_column;
}

static bool read_header(Reader *reader, Error *error) {
    const Record *header = reader->header;
    for (int i = 0; i < reader->shapes->symbol_count; i++)
        if (!find_column(header, reader->shapes->symbols[i].name, &reader->columns[i], error))
            return false;
    if (!find_column(header, "count", &reader->count_column, error))
        return false;
    for (int i = 0; i < header->cell_count; i++)
        if (*header->cells[i] && !is_known(reader, i))
            log_warning("%s: column '%.60s' is ignored: no --dim gives it a range or a list",
                        reader->path, header->cells[i]);
    return true;
}

static const char *cell_at(const Record *record, int column) {
    return column < record->cell_count ? record->cells[column] : "";
}

/* A line of comment, but not a spreadsheet's #N/A; or the header again where files were joined. */
static bool is_decoration(const Reader *reader, const Record *record) {
    const char *first = record->cells[0];
    bool is_comment = first[0] == '#' && (first[1] == ' ' || record->cell_count == 1);
    return is_comment || same_word(cell_at(record, reader->count_column), "count");
}

static void add_shape(Reader *reader, const Shape *shape, Demand *demand) {
    int index = names_find(&reader->seen, shape->sizes, sizeof shape->sizes);
    if (index < 0) {
        names_add(&reader->seen, shape->sizes, sizeof shape->sizes, demand->count);
        demand->shapes[demand->count++] = *shape;
    } else {
        demand->shapes[index].share += shape->share;
    }
    reader->total += shape->share;
}

static bool read_row(Reader *reader, const Record *record, Demand *demand, Error *error) {
    for (int i = 0; i < record->cell_count; i++)
        if (*record->cells[i] && i >= reader->header->cell_count)
            return fail_input(error, "%d cells, but the header has %d", record->cell_count,
                              reader->header->cell_count);
    Shape shape = {0};
    bool inside = true;
    int value;
    for (int i = 0; i < reader->shapes->symbol_count; i++) {
        const Symbol *symbol = &reader->shapes->symbols[i];
        if (!cell_to_int(symbol->name, cell_at(record, reader->columns[i]), 0, INT_MAX, &value,
                         error))
            return false;
        shape.sizes[i] = value;
        inside &= symbol_holds(symbol, value);
    }
    if (!cell_to_int("count", cell_at(record, reader->count_column), 0, INT_MAX, &value, error))
        return false;
    shape.share = value;
    if (value > 0 && inside) {
        add_shape(reader, &shape, demand);
    } else if (value > 0) {
        reader->outside += value;
        if (reader->outside_rows++ == 0)
            reader->first_outside = record->row;
    }
    return true;
}

static bool read_rows(Reader *reader, const Sheet *sheet, Demand *demand, Error *error) {
    if (!read_header(reader, error))
        return fail_within(error, "row %d", reader->header->row);
    for (const Record *record = sheet->records + 1; record < sheet->records + sheet->record_count;
         record++)
        if (!is_decoration(reader, record) && !read_row(reader, record, demand, error))
            return fail_within(error, "row %d", record->row);
    if (demand->count == 0)
        return fail_input(error, "no row counts a shape that --dim allows");
    if (reader->outside_rows > 0)
        log_warning("%s: left out %d row%s that --dim does not allow, with %.3g%% of the runs; the "
                    "first is row %d",
                    reader->path, reader->outside_rows, reader->outside_rows == 1 ? "" : "s",
                    100 * reader->outside / (reader->outside + reader->total),
                    reader->first_outside);
    for (int i = 0; i < demand->count; i++)
        demand->shapes[i].share /= reader->total;
    return true;
}

bool demand_read(const char *path, const Shapes *shapes, Demand *demand, Error *error) {
    static const SheetFormat format = {"count", 16 << 20, DEMAND_MAX_ROWS, 256};
    *demand = (Demand){0};
    Sheet sheet;
    if (!sheet_read(path, &format, &demand->arena, &sheet, error))
        return false;
    demand->shapes = arena_alloc(&demand->arena, (size_t)sheet.record_count * sizeof(Shape));
    Reader reader = {path, shapes, sheet.records};
    bool ok = read_rows(&reader, &sheet, demand, error) || fail_within(error, "%s", path);
    names_free(&reader.seen);
    return ok;
}

void demand_free(Demand *demand) {
    arena_free(&demand->arena);
    *demand = (Demand){0};
}
