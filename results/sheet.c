#include "results/sheet.h"

#include <csv.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "results/op_columns.h"

enum { MAX_TITLE_ROWS = 100, MAX_CELL_BYTES = 1 << 16 };

typedef struct {
    const SheetFormat *format;
    Arena *arena;
    Record *records;
    int record_count;
    const char **cells; /* of the row being read */
    int cell_count;
    int rows_ended;
    int terminator;          /* of the last row, or 0 once another has begun */
    bool too_wide, too_long; /* a title may be; any other row ends the reading */
} Reader;

/* Spreadsheets and web pages also pad with the no-break space. */
static const char *trimmed_copy(Arena *arena, const char *text, size_t size) {
    for (size_t before = 0; size && size != before;) {
        before = size;
        size_t head = strchr(" \t", *text) ? 1 : size > 1 && !memcmp(text, "\u00A0", 2) ? 2 : 0;
        text += head;
        size -= head;
        if (size && strchr(" \t", text[size - 1]))
            size -= 1;
        else if (size > 1 && !memcmp(text + size - 2, "\u00A0", 2))
            size -= 2;
    }
    return size ? arena_printf(arena, "%.*s", (int)size, text) : "";
}

static void on_cell(void *data, size_t size, void *context) {
    Reader *reader = context;
    reader->terminator = 0;
    reader->too_long |= size > MAX_CELL_BYTES;
    if (reader->cell_count < reader->format->max_columns)
        reader->cells[reader->cell_count++] = trimmed_copy(reader->arena, data, size);
    else if (size)
        reader->too_wide = true;
}

static bool is_wanted(const Reader *reader) {
    int filled = 0;
    bool has_key = false;
    for (int i = 0; i < reader->cell_count; i++) {
        filled += *reader->cells[i] != '\0';
        has_key |= !reader->record_count && same_word(reader->cells[i], reader->format->key_column);
    }
    return reader->record_count ? filled > 0 : has_key && filled > 1;
}

static void on_row(int terminator, void *context) {
    Reader *reader = context;
    bool rest_of_crlf = terminator == '\n' && reader->terminator == '\r';
    reader->terminator = terminator;
    reader->rows_ended += !rest_of_crlf;
    if (is_wanted(reader))
        *ARRAY_PUSH(reader->records, reader->record_count) = (Record){
            reader->rows_ended,
            (const char **)arena_copy(reader->arena, (const void *)reader->cells,
                                      reader->cell_count * sizeof(char *)),
            reader->cell_count,
        };
    reader->cell_count = 0;
    if (!reader->record_count)
        reader->too_wide = reader->too_long = false;
}

static bool check_limits(const Reader *reader, Error *error) {
    if (!reader->record_count)
        return true;
    if (reader->too_long)
        return fail_input(error, "row %d: a cell is longer than the limit of %d bytes",
                          reader->rows_ended + !reader->terminator, MAX_CELL_BYTES);
    if (reader->too_wide)
        return fail_input(error, "more than the limit of %d columns", reader->format->max_columns);
    if (reader->record_count > reader->format->max_rows + 1)
        return fail_input(error, "more than the limit of %d rows", reader->format->max_rows);
    return true;
}

/* Leaves the reader without records if SEPARATOR yields no header. */
static bool parse(Reader *reader, const char *text, char separator, Error *error) {
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, separator);
    csv_set_blk_size(&parser, 1 << 20);
    bool ok = true;
    while (ok && *text && (reader->record_count || reader->rows_ended < MAX_TITLE_ROWS)) {
        size_t length = strcspn(text, "\r\n");
        length += text[length] != '\0';
        ok = csv_parse(&parser, text, length, on_cell, on_row, reader) == length
                 ? check_limits(reader, error)
                 : fail_work(error, "%s", csv_strerror(csv_error(&parser)));
        text += length;
    }
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
    if (ok && csv_fini(&parser, on_cell, on_row, reader) != 0 && reader->record_count)
        ok = fail_input(error, "row %d: a quotation mark is never closed", reader->rows_ended + 1);
    csv_free(&parser);
    return ok && check_limits(reader, error);
}

static bool is_utf8(char *text, size_t size) {
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    char *copy = text;
    size_t unread = size, room = size;
    bool ok = iconv(converter, &text, &unread, &copy, &room) != (size_t)-1;
    iconv_close(converter);
    return ok;
}

static bool parse_any(const char *text, const SheetFormat *format, Arena *arena, Sheet *sheet,
                      Error *error) {
    const char **cells = (const char **)arena_alloc(arena, format->max_columns * sizeof *cells);
    for (const char *separator = ",;\t|"; *separator; separator++) {
        Reader reader = {.format = format, .arena = arena, .cells = cells};
        bool ok = parse(&reader, text, *separator, error);
        sheet->records = arena_copy(arena, reader.records, reader.record_count * sizeof(Record));
        sheet->record_count = reader.record_count;
        free(reader.records);
        if (!ok || sheet->record_count)
            return ok;
    }
    return fail_input(error,
                      "no header with a column '%s' in the first %d rows (cells may be separated "
                      "by commas, semicolons or tabs)",
                      format->key_column, MAX_TITLE_ROWS);
}

bool sheet_read(const char *path, const SheetFormat *format, Arena *arena, Sheet *sheet,
                Error *error) {
    size_t size;
    char *text = file_read(path, format->max_bytes, &size, error);
    if (!text)
        return false;
    bool ok;
    if (size == 0)
        ok = fail_input(error, "the file is empty");
    else if (strlen(text) != size || !is_utf8(text, size))
        ok = fail_input(error, "not UTF-8 text; save it as \"CSV UTF-8\"");
    else
        ok = parse_any(text + (strncmp(text, "\uFEFF", 3) ? 0 : 3), format, arena, sheet, error);
    free(text);
    return ok || fail_within(error, "%s", path);
}
