#include "results/op_columns.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/memory.h"
#include "results/table_ranges.h"

typedef enum { TYPE_INT, TYPE_FLAG, TYPE_KIND, TYPE_DTYPE, TYPE_ACTIVATION } ColumnType;

typedef enum {
    REQUIRED, /* must be given */
    USUAL,    /* may be left out, but is always written */
    RARE,     /* written only where it differs from the default */
} Presence;

enum { CONV = 1 << OP_CONV2D, MATMUL = 1 << OP_MATMUL, BOTH = CONV | MATMUL, MAX_FIELDS = 4 };

/* A column with several fields is shorthand: later columns override it, and it is written only
 * where its fields agree. */
typedef struct {
    const char *name;
    int kinds;
    Presence presence;
    ColumnType type;
    int low;
    int field_count;
    size_t fields[MAX_FIELDS];
} Column;

#define AT(field) offsetof(Op, field)

static const Column columns[] = {
    {"op", BOTH, REQUIRED, TYPE_KIND, 0, 1, {AT(kind)}},
    {"dtype", BOTH, REQUIRED, TYPE_DTYPE, 0, 1, {AT(dtype)}},
    {"batch", BOTH, USUAL, TYPE_INT, 1, 1, {AT(batch)}},
    {"in_c", CONV, REQUIRED, TYPE_INT, 1, 1, {AT(in_c)}},
    {"in_h", CONV, REQUIRED, TYPE_INT, 1, 1, {AT(in_h)}},
    {"in_w", CONV, REQUIRED, TYPE_INT, 1, 1, {AT(in_w)}},
    {"out_c", CONV, REQUIRED, TYPE_INT, 1, 1, {AT(out_c)}},
    {"kh", CONV, REQUIRED, TYPE_INT, 1, 1, {AT(kh)}},
    {"kw", CONV, REQUIRED, TYPE_INT, 1, 1, {AT(kw)}},
    {"stride", CONV, USUAL, TYPE_INT, 1, 2, {AT(stride_h), AT(stride_w)}},
    {"pad", CONV, USUAL, TYPE_INT, 0, 4, {AT(pad_t), AT(pad_l), AT(pad_b), AT(pad_r)}},
    {"groups", CONV, USUAL, TYPE_INT, 1, 1, {AT(groups)}},
    {"dilation", CONV, RARE, TYPE_INT, 1, 2, {AT(dilation_h), AT(dilation_w)}},
    {"stride_h", CONV, USUAL, TYPE_INT, 1, 1, {AT(stride_h)}},
    {"stride_w", CONV, USUAL, TYPE_INT, 1, 1, {AT(stride_w)}},
    {"dilation_h", CONV, USUAL, TYPE_INT, 1, 1, {AT(dilation_h)}},
    {"dilation_w", CONV, USUAL, TYPE_INT, 1, 1, {AT(dilation_w)}},
    {"pad_t", CONV, USUAL, TYPE_INT, 0, 1, {AT(pad_t)}},
    {"pad_l", CONV, USUAL, TYPE_INT, 0, 1, {AT(pad_l)}},
    {"pad_b", CONV, USUAL, TYPE_INT, 0, 1, {AT(pad_b)}},
    {"pad_r", CONV, USUAL, TYPE_INT, 0, 1, {AT(pad_r)}},
    {"m", MATMUL, REQUIRED, TYPE_INT, 1, 1, {AT(in_w)}},
    {"k", MATMUL, REQUIRED, TYPE_INT, 1, 1, {AT(in_c)}},
    {"n", MATMUL, REQUIRED, TYPE_INT, 1, 1, {AT(out_c)}},
    {"const_b", MATMUL, USUAL, TYPE_FLAG, 0, 1, {AT(const_b)}},
    {"activation", BOTH, USUAL, TYPE_ACTIVATION, 0, 1, {AT(activation)}},
    {"residual", BOTH, USUAL, TYPE_FLAG, 0, 1, {AT(residual)}},
    {"residual_relu", BOTH, RARE, TYPE_FLAG, 0, 1, {AT(residual_relu)}},
    {"asymmetric_weights", BOTH, RARE, TYPE_FLAG, 0, 1, {AT(asymmetric_weights)}},
};
_Static_assert(COUNT_OF(columns) == OP_COLUMN_COUNT, "OP_COLUMN_COUNT is out of date");
_Static_assert(sizeof(OpKind) == sizeof(int), "enumerations are copied as int");

static const struct {
    ColumnType type;
    int value;
    const char *word;
} synonyms[] = {
    {TYPE_FLAG, 0, "false"},
    {TYPE_FLAG, 1, "true"},
    {TYPE_FLAG, 0, "no"},
    {TYPE_FLAG, 1, "yes"},
    {TYPE_KIND, OP_CONV2D, "conv"},
    {TYPE_DTYPE, DTYPE_FP32, "float32"},
    {TYPE_DTYPE, DTYPE_FP16, "float16"},
    {TYPE_ACTIVATION, ACTIVATION_SILU, "swish"},
};

const char *op_column_name(int column) {
    return columns[column].name;
}

/* NULL past the last value, and for numbers. */
static const char *value_name(ColumnType type, int value) {
    if (type == TYPE_KIND && value < OP_KIND_COUNT)
        return op_kind_name((OpKind)value);
    if (type == TYPE_DTYPE && value < DTYPE_COUNT)
        return dtype_name((DType)value);
    if (type == TYPE_ACTIVATION && value < ACTIVATION_COUNT)
        return activation_name((Activation)value);
    return NULL;
}

static int get_field(const Op *op, const Column *column, int index) {
    const char *field = (const char *)op + column->fields[index];
    if (column->type == TYPE_FLAG)
        return *(const bool *)field;
    int value;
    memcpy(&value, field, sizeof value);
    return value;
}

static void set_fields(Op *op, const Column *column, int value) {
    for (int i = 0; i < column->field_count; i++) {
        char *field = (char *)op + column->fields[i];
        if (column->type == TYPE_FLAG)
            *(bool *)field = value != 0;
        else
            memcpy(field, &value, sizeof value);
    }
}

bool same_word(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, " _-");
        b += strspn(b, " _-");
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

bool cell_to_int(const char *column, const char *cell, int low, int high, int *value,
                 Error *error) {
    const char *mark = strpbrk(cell, ".,");
    if (mark && strspn(mark + 1, "0123456789") == 3 && !strpbrk(cell, "eE"))
        return fail_input(error,
                          "column %s: '%.40s' is ambiguous; write whole numbers without "
                          "thousands separators or decimals",
                          column, cell);
    char *end;
    double number = strtod(cell, &end);
    if (end != cell && *end == ',')
        end += 1 + strspn(end + 1, "0");
    if (end == cell || *end || !(number >= low && number <= high) || number != floor(number))
        return fail_input(error, "column %s: '%.40s' is not a whole number from %d to %d", column,
                          cell, low, high);
    *value = (int)number;
    return true;
}

static bool refuse_word(const Column *column, const char *cell, Error *error) {
    Text known = {0};
    for (int i = 0; value_name(column->type, i); i++)
        text_printf(&known, "%s%s", i ? ", " : "", value_name(column->type, i));
    error_set(error, ERROR_INPUT, "column %s: '%.40s' is not one of %s", column->name, cell,
              text_string(&known));
    text_free(&known);
    return false;
}

static bool parse_cell(const Column *column, const char *cell, int *value, Error *error) {
    for (int i = 0; i < COUNT_OF(synonyms); i++) {
        *value = synonyms[i].value;
        if (synonyms[i].type == column->type && same_word(cell, synonyms[i].word))
            return true;
    }
    if (column->type == TYPE_INT || column->type == TYPE_FLAG)
        return cell_to_int(column->name, cell, column->low, column->type == TYPE_FLAG ? 1 : INT_MAX,
                           value, error);
    for (*value = 0; value_name(column->type, *value); ++*value)
        if (same_word(cell, value_name(column->type, *value)))
            return true;
    return refuse_word(column, cell, error);
}

static Op default_op(void) {
    return op_conv2d(DTYPE_FP32, 1, 1, 1, 1, 1, 1);
}

static bool applies(const Column *column, const Op *op) {
    return column->kinds & (1 << op->kind);
}

bool op_from_cells(const char *const cells[OP_COLUMN_COUNT], Op *op, Error *error) {
    *op = default_op();
    for (int i = 0; i < OP_COLUMN_COUNT; i++) {
        const Column *column = &columns[i];
        bool given = cells[i] && *cells[i];
        if (!applies(column, op) || (!given && column->presence != REQUIRED))
            continue;
        if (!given)
            return fail_input(error, "column %s is %s", column->name,
                              cells[i] ? "empty" : "missing");
        int value;
        if (!parse_cell(column, cells[i], &value, error))
            return false;
        set_fields(op, column, value);
    }
    return op_validate(op, error);
}

static bool read_varying_size(const cJSON *values, int index, Op *op) {
    int count = cJSON_GetArraySize(values);
    if (!cJSON_IsArray(values) || count > OP_MAX_SHAPES ||
        (op->varying && count != op->shape_count))
        return false;
    op->varying |= 1U << index;
    op->shape_count = count;
    for (int shape = 0; shape < count; shape++) {
        double size = cJSON_GetNumberValue(cJSON_GetArrayItem(values, shape));
        if (!(size >= 1 && size <= INT_MAX) || size != floor(size))
            return false;
        op->shapes[shape].sizes[index] = (int)size;
    }
    return true;
}

/* VARYING has, for each size that varies, its value in each of the operator's shapes. */
static bool read_varying(const cJSON *varying, Op *op, Error *error) {
    for (int shape = 0; shape < OP_MAX_SHAPES; shape++)
        op->shapes[shape] = op_shape(op);
    int known = 0;
    for (int i = 0; i < OP_VARYING_SIZES; i++) {
        const cJSON *values = cJSON_GetObjectItem(varying, op_size_name(op->kind, i));
        known += values && read_varying_size(values, i, op);
    }
    if (known == 0 || known != cJSON_GetArraySize(varying))
        return fail_input(error,
                          "varying must give equally many sizes, at most %d, for each of "
                          "the columns that vary",
                          OP_MAX_SHAPES);
    return op_validate(op, error);
}

static void add_varying(const Op *op, cJSON *json) {
    cJSON *varying = cJSON_AddObjectToObject(json, "varying");
    for (int i = 0; i < OP_VARYING_SIZES; i++) {
        if (!(op->varying >> i & 1))
            continue;
        cJSON *values = cJSON_AddArrayToObject(varying, op_size_name(op->kind, i));
        for (int shape = 0; shape < op->shape_count; shape++)
            cJSON_AddItemToArray(values, cJSON_CreateNumber(op->shapes[shape].sizes[i]));
    }
}

bool op_from_json(const cJSON *json, Op *op, Error *error) {
    Arena arena = {0};
    const char *cells[OP_COLUMN_COUNT] = {0};
    for (int i = 0; i < OP_COLUMN_COUNT; i++) {
        const cJSON *item = cJSON_GetObjectItemCaseSensitive(json, columns[i].name);
        if (cJSON_IsBool(item))
            cells[i] = cJSON_IsTrue(item) ? "1" : "0";
        else if (cJSON_IsString(item))
            cells[i] = item->valuestring;
        else if (item)
            cells[i] = arena_printf(&arena, "%.17g", cJSON_GetNumberValue(item));
    }
    const cJSON *varying = cJSON_GetObjectItemCaseSensitive(json, "varying");
    bool ok = op_from_cells(cells, op, error) && (!varying || read_varying(varying, op, error)) &&
              op_ranges_from_json(json, op, error);
    arena_free(&arena);
    return ok;
}

static bool fields_agree(const Op *op, const Column *column) {
    for (int i = 1; i < column->field_count; i++)
        if (get_field(op, column, i) != get_field(op, column, 0))
            return false;
    return true;
}

static bool said_by_shorthand(const Op *op, const Column *column) {
    for (const Column *earlier = columns; earlier < column; earlier++)
        for (int i = 0; earlier->field_count > 1 && i < earlier->field_count; i++)
            if (earlier->fields[i] == column->fields[0])
                return fields_agree(op, earlier);
    return false;
}

static bool is_written(const Op *op, const Column *column) {
    Op plain = default_op();
    return applies(column, op) && fields_agree(op, column) && !said_by_shorthand(op, column) &&
           (column->presence != RARE || get_field(op, column, 0) != get_field(&plain, column, 0));
}

cJSON *op_to_json(const Op *op) {
    cJSON *json = cJSON_CreateObject();
    for (const Column *column = columns; column < columns + OP_COLUMN_COUNT; column++) {
        if (!is_written(op, column))
            continue;
        int value = get_field(op, column, 0);
        const char *name = value_name(column->type, value);
        cJSON_AddItemToObject(json, column->name,
                              name ? cJSON_CreateString(name) : cJSON_CreateNumber(value));
    }
    if (op->varying)
        add_varying(op, json);
    op_ranges_to_json(op, json);
    return json;
}

void op_put_header(CsvWriter *writer) {
    for (int i = 0; i < OP_COLUMN_COUNT; i++)
        csv_put_text(writer, columns[i].name);
}

void op_put_cells(CsvWriter *writer, const Op *op) {
    for (const Column *column = columns; column < columns + OP_COLUMN_COUNT; column++) {
        int value = get_field(op, column, 0);
        const char *name = is_written(op, column) ? value_name(column->type, value) : "";
        if (name)
            csv_put_text(writer, name);
        else
            csv_put_number(writer, value);
    }
}
