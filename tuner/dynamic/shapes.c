#include "tuner/dynamic/shapes.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "results/json.h"

enum { MAX_SIZE = 1 << 26 };

static bool skip(const char **text, const char *word) {
    *text += strspn(*text, " ");
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool read_size(const char **text, int64_t *size) {
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *size = strtoll(*text, &end, 10);
    *text = end;
    return *size >= 1 && *size <= MAX_SIZE;
}

static bool refuse_form(Error *error) {
    return fail_input(error,
                      "expected sizes from 1 to %d, written as in sequence=128, "
                      "sequence=16..512, height=320..640:32 or batch=1,4,8",
                      MAX_SIZE);
}

static bool parse_range(const char *text, Symbol *symbol, Error *error) {
    SizeRange *range = &symbol->range;
    range->step = 1;
    if (!read_size(&text, &range->low) || !skip(&text, "..") || !read_size(&text, &range->high))
        return refuse_form(error);
    symbol->has_step = skip(&text, ":");
    if ((symbol->has_step && !read_size(&text, &range->step)) || *text)
        return refuse_form(error);
    if (range->low > range->high)
        return fail_input(error, "the range is empty; put the smaller size first");
    return (range->low % range->step == 0 && range->high % range->step == 0) ||
           fail_input(error, "both ends must be multiples of the step, %" PRId64, range->step);
}

static int compare_sizes(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static bool parse_list(const char *text, Symbol *symbol, Error *error) {
    do {
        int64_t size;
        if (!read_size(&text, &size))
            return refuse_form(error);
        if (symbol->value_count > 0 && symbol_holds(symbol, size))
            continue;
        if (symbol->value_count == SYMBOL_MAX_VALUES)
            return fail_input(error, "a list has at most %d sizes; give a range",
                              SYMBOL_MAX_VALUES);
        symbol->values[symbol->value_count++] = size;
    } while (skip(&text, ","));
    qsort(symbol->values, (size_t)symbol->value_count, sizeof *symbol->values, compare_sizes);
    symbol->range = (SizeRange){symbol->values[0], symbol->values[symbol->value_count - 1], 1};
    return !*text || refuse_form(error);
}

static bool is_changing(const char *option) {
    const char *equals = strrchr(option, '=');
    return equals && strpbrk(equals, ".,:");
}

static bool add_symbol(Shapes *shapes, const char *name, const char *sizes, Error *error) {
    if (shapes->symbol_count == DEPLOYMENT_MAX_SYMBOLS)
        return fail_input(error, "at most %d dimensions can change", DEPLOYMENT_MAX_SYMBOLS);
    for (int index = 0; index < shapes->symbol_count; index++)
        if (strcmp(shapes->symbols[index].name, name) == 0)
            return fail_input(error, "that dimension is given twice");
    Symbol *symbol = &shapes->symbols[shapes->symbol_count++];
    *symbol = (Symbol){.name = arena_strdup(&shapes->arena, name)};
    return (strstr(sizes, "..") ? parse_range : parse_list)(sizes, symbol, error);
}

/* A range or list of one size is that size. */
static bool parse_dim(Shapes *shapes, const char *option, const char **fixed, Error *error) {
    char *copy = arena_strdup(&shapes->arena, option);
    if (is_changing(option)) {
        char *equals = strrchr(copy, '=');
        *equals = '\0';
        if (!add_symbol(shapes, copy, equals + 1, error))
            return fail_within(error, "--dim %.100s", option);
        SizeRange range = shapes->symbols[shapes->symbol_count - 1].range;
        if (range.low < range.high)
            return true;
        shapes->symbol_count--;
        copy = arena_printf(&shapes->arena, "%s=%" PRId64, copy, range.low);
    }
    fixed[shapes->fixed.dim_count++] = copy;
    return true;
}

static const char **new_texts(Arena *arena, int count) {
    return (const char **)arena_alloc(arena, (size_t)(count + 1) * sizeof(char *));
}

bool shapes_parse(const ShapeOptions *typed, Shapes *shapes, Error *error) {
    *shapes = (Shapes){0};
    const char **inputs = new_texts(&shapes->arena, typed->shape_count);
    const char **dims = new_texts(&shapes->arena, typed->dim_count);
    shapes->fixed = (ShapeOptions){inputs, typed->shape_count, dims, 0};
    for (int index = 0; index < typed->shape_count; index++)
        inputs[index] = arena_strdup(&shapes->arena, typed->shapes[index]);
    for (int index = 0; index < typed->dim_count; index++)
        if (!parse_dim(shapes, typed->dims[index], dims, error))
            return false;
    return true;
}

void shapes_free(Shapes *shapes) {
    arena_free(&shapes->arena);
    *shapes = (Shapes){0};
}

ShapeOptions shapes_bind(const Shapes *shapes, const int64_t *sizes, Arena *arena) {
    ShapeOptions options = shapes->fixed;
    const char **dims = new_texts(arena, options.dim_count + shapes->symbol_count);
    for (int index = 0; index < options.dim_count; index++)
        dims[index] = options.dims[index];
    for (int index = 0; index < shapes->symbol_count; index++)
        dims[options.dim_count++] =
            arena_printf(arena, "%s=%" PRId64, shapes->symbols[index].name, sizes[index]);
    options.dims = dims;
    return options;
}

const char *shapes_describe(const Shapes *shapes, const int64_t *sizes, Arena *arena) {
    const char *text = "";
    for (int index = 0; index < shapes->symbol_count; index++)
        text = arena_printf(arena, "%s%s%s=%" PRId64, text, index ? " " : "",
                            shapes->symbols[index].name, sizes[index]);
    return text;
}

const char *symbol_describe(const Symbol *symbol, Arena *arena) {
    const SizeRange *range = &symbol->range;
    const char *text = "";
    for (int index = 0; index < symbol->value_count; index++)
        text = arena_printf(arena, "%s%s%" PRId64, text, index ? "," : "", symbol->values[index]);
    if (symbol->value_count > 0)
        return text;
    text = arena_printf(arena, "%" PRId64 "..%" PRId64, range->low, range->high);
    return symbol->has_step ? arena_printf(arena, "%s:%" PRId64, text, range->step) : text;
}

bool symbol_holds(const Symbol *symbol, int64_t size) {
    for (int index = 0; index < symbol->value_count; index++)
        if (symbol->values[index] == size)
            return true;
    const SizeRange *range = &symbol->range;
    return symbol->value_count == 0 && size >= range->low && size <= range->high &&
           size % range->step == 0;
}

const Shape *shapes_find_hot(const Shapes *shapes, const int64_t *sizes) {
    for (const Shape *shape = shapes->hot; shape < shapes->hot + shapes->hot_count; shape++)
        if (memcmp(shape->sizes, sizes, (size_t)shapes->symbol_count * sizeof *sizes) == 0)
            return shape;
    return NULL;
}

const Shape *shapes_find_band(const Shapes *shapes, const int64_t *sizes) {
    for (const Shape *shape = shapes->bands; shape < shapes->bands + shapes->band_count; shape++)
        if (sizes[0] >= shape->band.low && sizes[0] <= shape->band.high)
            return shape;
    return NULL;
}

Table shape_table(const Table *table, const Shape *shape) {
    Table view = *table;
    view.plan = shape->plan;
    view.arena = (Arena){0};
    return view;
}

const TableEntry *table_find_generic(const Table *table, const Op *op) {
    Op wanted = *op;
    wanted.shape_count = 0;
    for (int index = 0; index < table->entry_count; index++) {
        Op listed = table->entries[index].op;
        listed.shape_count = 0;
        if (op_equal(&listed, &wanted))
            return &table->entries[index];
    }
    return NULL;
}

const char *shapes_describe_served(const Shapes *shapes, Arena *arena) {
    const char *text = "";
    for (int index = 0; index < shapes->symbol_count; index++) {
        SizeRange range = shapes->served[index];
        Symbol served = {.range = range, .has_step = range.step > 1};
        text = arena_printf(arena, "%s%s%s=%s", text, index ? " " : "", shapes->symbols[index].name,
                            symbol_describe(&served, arena));
    }
    return text;
}

static const char *describe_band(SizeRange band, Arena *arena) {
    return symbol_describe(&(Symbol){.range = band, .has_step = band.step > 1}, arena);
}

const char *shapes_describe_part(const Shapes *shapes, const Shape *shape, Arena *arena) {
    if (shape->band.step)
        return arena_printf(arena, "%s=%s", shapes->symbols[0].name,
                            describe_band(shape->band, arena));
    return shape == &shapes->generic ? shapes_describe_served(shapes, arena)
                                     : shapes_describe(shapes, shape->sizes, arena);
}

static cJSON *shape_to_json(const Shapes *shapes, const Shape *shape, Arena *arena) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "serves", shapes_describe_part(shapes, shape, arena));
    if (shape->band.step)
        cJSON_AddStringToObject(json, "range", describe_band(shape->band, arena));
    cJSON *sizes = cJSON_AddObjectToObject(json, "sizes");
    for (int index = 0; index < shapes->symbol_count; index++)
        cJSON_AddNumberToObject(sizes, shapes->symbols[index].name, (double)shape->sizes[index]);
    if (shape->share > 0)
        cJSON_AddNumberToObject(json, "share", round_for_output(shape->share));
    cJSON_AddNumberToObject(json, "network_bytes", (double)shape->network_bytes);
    cJSON *tasks = cJSON_AddObjectToObject(json, "tasks");
    for (int index = 0; index < shape->task_count; index++)
        cJSON_AddNumberToObject(tasks, shape->tasks[index].key, shape->tasks[index].count);
    if (shape->plan)
        cJSON_AddItemToObject(json, "plan", cJSON_Parse(shape->plan));
    return json;
}

static void add_changing(const Shapes *shapes, cJSON *json, Arena *arena) {
    cJSON *ranges = cJSON_AddObjectToObject(json, "ranges");
    for (const Symbol *symbol = shapes->symbols; symbol < shapes->symbols + shapes->symbol_count;
         symbol++)
        cJSON_AddStringToObject(ranges, symbol->name, symbol_describe(symbol, arena));
    cJSON *hot = cJSON_AddArrayToObject(json, "hot");
    for (int index = 0; index < shapes->hot_count; index++)
        cJSON_AddItemToArray(hot, shape_to_json(shapes, &shapes->hot[index], arena));
    cJSON *bands = shapes->band_count ? cJSON_AddArrayToObject(json, "bands") : NULL;
    for (int index = 0; index < shapes->band_count; index++)
        cJSON_AddItemToArray(bands, shape_to_json(shapes, &shapes->bands[index], arena));
    if (shapes->has_generic)
        cJSON_AddItemToObject(json, "generic", shape_to_json(shapes, &shapes->generic, arena));
}

const char *shapes_freeze(const Shapes *shapes, const char *plan, Arena *arena) {
    const ShapeOptions *fixed = &shapes->fixed;
    if (fixed->shape_count + fixed->dim_count + shapes->symbol_count == 0)
        return arena_strdup(arena, plan);
    cJSON *whole = cJSON_Parse(plan);
    cJSON_DeleteItemFromObject(whole, "shapes");
    cJSON *json = cJSON_AddObjectToObject(whole, "shapes");
    cJSON_AddItemToObject(json, "inputs", json_from_names(fixed->shapes, fixed->shape_count));
    cJSON_AddItemToObject(json, "dims", json_from_names(fixed->dims, fixed->dim_count));
    if (shapes->symbol_count > 0)
        add_changing(shapes, json, arena);
    return json_take_text(whole, arena);
}

static bool read_shape(Shapes *shapes, const cJSON *json, Shape *shape, Error *error) {
    const cJSON *sizes = cJSON_GetObjectItem(json, "sizes");
    for (int index = 0; index < shapes->symbol_count; index++) {
        const char *name = shapes->symbols[index].name;
        double size = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(sizes, name));
        if (!(size >= 1 && size <= MAX_SIZE) || size != floor(size))
            return fail_input(error, "a shape has no size for %.60s", name);
        shape->sizes[index] = (int64_t)size;
    }
    shape->share = fmax(cJSON_GetNumberValue(cJSON_GetObjectItem(json, "share")), 0);
    const cJSON *plan = cJSON_GetObjectItem(json, "plan");
    if (cJSON_IsObject(plan))
        shape->plan = json_take_text(cJSON_Duplicate(plan, true), &shapes->arena);
    return true;
}

static bool read_band(Shapes *shapes, const cJSON *json, Error *error) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(json, "range"));
    if (!text || shapes->symbol_count != 1 || shapes->band_count == SHAPES_MAX_HOT)
        return fail_input(error, "expected at most %d, each with a range of the one dimension",
                          SHAPES_MAX_HOT);
    Symbol symbol = {0};
    if (!parse_range(text, &symbol, error))
        return false;
    Shape *shape = &shapes->bands[shapes->band_count++];
    shape->band = symbol.range;
    return read_shape(shapes, json, shape, error);
}

static bool read_shapes(const cJSON *json, Shapes *shapes, Error *error) {
    ShapeOptions *fixed = &shapes->fixed;
    Arena *arena = &shapes->arena;
    if (!json_to_names(cJSON_GetObjectItem(json, "inputs"), arena, &fixed->shapes,
                       &fixed->shape_count) ||
        !json_to_names(cJSON_GetObjectItem(json, "dims"), arena, &fixed->dims, &fixed->dim_count))
        return fail_input(error, "inputs and dims must be lists of texts");
    const cJSON *item;
    cJSON_ArrayForEach(item, cJSON_GetObjectItem(json, "ranges")) {
        if (!item->string || !cJSON_IsString(item))
            return fail_input(error, "ranges must give a text for each name");
        if (!add_symbol(shapes, item->string, item->valuestring, error))
            return fail_within(error, "ranges: %.60s", item->string);
    }
    cJSON_ArrayForEach(item, cJSON_GetObjectItem(json, "hot")) {
        if (shapes->hot_count == SHAPES_MAX_HOT)
            return fail_input(error, "more than %d hot shapes", SHAPES_MAX_HOT);
        if (!read_shape(shapes, item, &shapes->hot[shapes->hot_count++], error))
            return false;
    }
    cJSON_ArrayForEach(item, cJSON_GetObjectItem(json, "bands")) {
        if (!read_band(shapes, item, error))
            return fail_within(error, "bands");
    }
    item = cJSON_GetObjectItem(json, "generic");
    shapes->has_generic = item != NULL;
    return !item || read_shape(shapes, item, &shapes->generic, error);
}

bool shapes_from_table(const Table *table, Shapes *shapes, Error *error) {
    *shapes = (Shapes){0};
    cJSON *plan = table->plan ? cJSON_Parse(table->plan) : NULL;
    const cJSON *json = cJSON_GetObjectItem(plan, "shapes");
    bool ok = !json || read_shapes(json, shapes, error) || fail_within(error, "plan: shapes");
    cJSON_Delete(plan);
    return ok;
}
