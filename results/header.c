/* Users' text goes only into string literals, and never into a comment or a name. */
#include "results/header.h"
#include "results/networks.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "results/header_text.h"
#include "results/json.h"
#include "results/table_ranges.h"

enum { MAX_IDENTIFIER = 40, MAX_KNOB_NAMES = 64, C99_MAX_LITERAL = 4095 };

/* A field of the header's structure of knobs. */
typedef struct {
    const char *name;
    bool is_choice;
} KnobField;

typedef struct {
    const Table *table;
    const char *prefix, *capitals;
    KnobField fields[MAX_KNOB_NAMES]; /* by name */
    int field_count;
    Text types, arrays, entries; /* in the file's order */
    TableNetworks networks;      /* read when first needed */
    int long_texts;
    Arena arena;
} Header;

static bool is_identifier(const char *name) {
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return false;
    return isalpha((unsigned char)*name) && strlen(name) <= MAX_IDENTIFIER && !strstr(name, "__");
}

static const char *in_capitals(Header *header, const char *name) {
    char *capitals = arena_strdup(&header->arena, name);
    for (char *at = capitals; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return capitals;
}

static const char *constant(Header *header, const char *name) {
    return arena_printf(&header->arena, "%s_%s", header->capitals, in_capitals(header, name));
}

/* Appends SOURCE, with the prefix for each @ and its capitals for each $. */
static void expand(const Header *header, const char *source, Text *text) {
    for (; *source; source++)
        if (*source == '@' || *source == '$')
            text_printf(text, "%s", *source == '@' ? header->prefix : header->capitals);
        else
            text_append(text, source, 1);
}

/* A question mark may start a trigraph, and an octal escape cannot swallow what follows it. */
static void append_quoted(const char *value, Text *text) {
    text_printf(text, "\"");
    for (const unsigned char *at = (const unsigned char *)value; *at; at++)
        if (*at < ' ' || *at > '~')
            text_printf(text, "\\%03o", *at);
        else
            text_printf(text, "%s%c", strchr("\"\\?", *at) ? "\\" : "", *at);
    text_printf(text, "\"");
}

/* An expression for VALUE, which may be NULL. One too long for a literal becomes an array. */
static const char *literal(Header *header, const char *value) {
    if (!value)
        return "NULL";
    Text valid = {0}, source = {0};
    text_printf(&valid, "%s", value);
    utf8_repair(&valid);
    if (valid.length < C99_MAX_LITERAL) {
        append_quoted(text_string(&valid), &source);
    } else {
        text_printf(&source, "%s_text_%d", header->prefix, header->long_texts++);
        text_printf(&header->arrays, "static const char %s[] = {", source.data);
        for (size_t i = 0; i < valid.length; i++)
            text_printf(&header->arrays, "%s'\\%o',", i % 12 ? " " : "\n    ",
                        (unsigned char)valid.data[i]);
        text_printf(&header->arrays, " 0};\n");
    }
    const char *expression = arena_strdup(&header->arena, source.data);
    text_free(&valid);
    text_free(&source);
    return expression;
}

/* 0 for a specialised entry, 1 for a generic one, and 2 for a band's. */
static int generic_rank(Header *header, const TableEntry *entry) {
    if (!entry->op.varying)
        return 0;
    if (!header->networks.items)
        header->networks = table_networks(header->table, &header->arena);
    return table_entry_in_band(header->networks, (int)(entry - header->table->entries)) ? 2 : 1;
}

static bool is_size(const cJSON *knob) {
    return cJSON_IsNumber(knob) && knob->valueint >= 0 && knob->valuedouble == knob->valueint;
}

static bool add_field(Header *header, const cJSON *knob, Error *error) {
    if (!is_identifier(knob->string) || !(is_size(knob) || cJSON_IsString(knob)))
        return fail_input(error, "knob '%.60s' needs a plain name, and a size or a label",
                          knob->string);
    int at = 0;
    while (at < header->field_count && strcmp(header->fields[at].name, knob->string) != 0)
        at++;
    if (at == MAX_KNOB_NAMES)
        return fail_input(error, "more than the limit of %d different knobs", MAX_KNOB_NAMES);
    if (at == header->field_count)
        header->fields[header->field_count++].name = arena_strdup(&header->arena, knob->string);
    header->fields[at].is_choice |= cJSON_IsString(knob);
    return true;
}

static int compare_fields(const void *left, const void *right) {
    return strcmp(((const KnobField *)left)->name, ((const KnobField *)right)->name);
}

static bool collect_fields(Header *header, Error *error) {
    for (int i = 0; i < header->table->entry_count; i++) {
        cJSON *config = cJSON_Parse(header->table->entries[i].config);
        bool ok = true;
        for (const cJSON *knob = config ? config->child : NULL; ok && knob; knob = knob->next)
            ok = add_field(header, knob, error);
        cJSON_Delete(config);
        if (!ok)
            return fail_within(error, "entry %d", i + 1);
    }
    qsort(header->fields, header->field_count, sizeof(KnobField), compare_fields);
    return true;
}

static void put_enumerator(Header *header, const char *name, int index, int count) {
    text_printf(&header->types, "%s    %s%s", index ? "" : "\nenum {\n", constant(header, name),
                index + 1 < count ? ",\n" : "\n};\n");
}

static void put_types(Header *header) {
    Text *text = &header->types;
    for (int i = 0; i < OP_KIND_COUNT; i++)
        put_enumerator(header, op_kind_name((OpKind)i), i, OP_KIND_COUNT);
    for (int i = 0; i < DTYPE_COUNT; i++)
        put_enumerator(header, dtype_name((DType)i), i, DTYPE_COUNT);
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        put_enumerator(header, activation_name((Activation)i), i, ACTIVATION_COUNT);
    for (int i = 0; i < SOURCE_COUNT; i++)
        put_enumerator(header, source_name((Source)i), i, SOURCE_COUNT);
    expand(header, header_types, text);
    text_printf(text, "\n/* The knobs as fields. One that an entry lacks is -1 or NULL. */\n"
                      "typedef struct {\n");
    for (int i = 0; i < header->field_count; i++)
        text_printf(text, "    %s%s;\n", header->fields[i].is_choice ? "const char *" : "int ",
                    header->fields[i].name);
    text_printf(text, "%s} %s_config;\n", header->field_count ? "" : "    int none;\n",
                header->prefix);
    expand(header, header_entry_type, text);
    text_printf(text, "\n");
}

/* The initialiser of the structure of knobs. CONFIG may be NULL. */
static void put_config(Header *header, const cJSON *config) {
    Text *text = &header->entries;
    text_printf(text, "{%s", header->field_count ? "" : "-1");
    for (int i = 0; i < header->field_count; i++) {
        const cJSON *knob = cJSON_GetObjectItemCaseSensitive(config, header->fields[i].name);
        text_printf(text, "%s", i ? ", " : "");
        if (header->fields[i].is_choice)
            text_printf(text, "%s", literal(header, cJSON_GetStringValue(knob)));
        else
            text_printf(text, "%d", knob ? knob->valueint : -1);
    }
    text_printf(text, "}");
}

/* Defines an array of COUNT ITEMS, which it frees, and gives the entry its name and length. */
static void put_array(Header *header, const char *type, const char *name, Text *items, int count) {
    if (count)
        text_printf(&header->arrays, "static const %s %s[] = {%s\n};\n", type, name, items->data);
    text_printf(&header->entries, "%s, %d,\n     ", count ? name : "NULL", count);
    text_free(items);
}

static void put_names(Header *header, const TableEntry *entry, int index) {
    Text items = {0};
    for (int i = 0; i < entry->name_count; i++)
        text_printf(&items, "\n    %s,", literal(header, entry->names[i]));
    put_array(header, "char *const",
              arena_printf(&header->arena, "%s_names_%d", header->prefix, index), &items,
              entry->name_count);
}

static void put_knobs(Header *header, const cJSON *config, int index) {
    Text items = {0};
    int count = 0;
    for (int i = 0; i < header->field_count; i++) {
        const cJSON *knob = cJSON_GetObjectItemCaseSensitive(config, header->fields[i].name);
        if (!knob)
            continue;
        text_printf(&items, "\n    {\"%s\", %d, %s},", knob->string,
                    is_size(knob) ? knob->valueint : -1,
                    literal(header, cJSON_GetStringValue(knob)));
        count++;
    }
    put_array(header, arena_printf(&header->arena, "%s_knob", header->prefix),
              arena_printf(&header->arena, "%s_knobs_%d", header->prefix, index), &items, count);
}

static void put_op(Header *header, const TableEntry *entry) {
    const Op *op = &entry->op;
    Text *text = &header->entries;
    const int numbers[] = {
        op->batch,    op->in_h,          op->in_w,
        op->in_c,     op->out_c,         op->kh,
        op->kw,       op->groups,        op->stride_h,
        op->stride_w, op->dilation_h,    op->dilation_w,
        op->pad_t,    op->pad_l,         op->pad_b,
        op->pad_r,    op->const_b,       op->asymmetric_weights,
        op->residual, op->residual_relu,
    };
    text_printf(text, "{%s, %s, %s,\n     ", constant(header, op_kind_name(op->kind)),
                constant(header, dtype_name(op->dtype)),
                constant(header, activation_name(op->activation)));
    for (int i = 0; i < COUNT_OF(numbers); i++)
        text_printf(text, " %d%s", numbers[i], i + 1 < COUNT_OF(numbers) ? "," : "},");
    text_printf(text, "\n     %d, ", generic_rank(header, entry));
    for (int i = 0; i < OP_VARYING_SIZES; i++)
        text_printf(text, "%s%d", i ? ", " : "{", op_least_size(op, i));
    for (int i = 0; i < OP_VARYING_SIZES; i++)
        text_printf(text, "%s%d", i ? ", " : "}, {", op_most_size(op, i));
    text_printf(text, "},\n     ");
}

static void put_time(double time_us, Text *text) {
    text_printf(text, ", %.15g", isfinite(time_us) ? round_for_output(time_us) : -1);
}

static void put_entry(Header *header, const TableEntry *entry, int index) {
    Text *text = &header->entries;
    cJSON *config = cJSON_Parse(entry->config);
    text_printf(text, "    {%s,\n     ", literal(header, entry->key));
    put_op(header, entry);
    put_names(header, entry, index);
    put_knobs(header, config, index);
    put_config(header, config);
    text_printf(text, ",\n     \"%s\", %d, %d, %s", target_name(entry->target), entry->threads,
                entry->count, constant(header, source_name(entry->source)));
    put_time(entry->time_us, text);
    put_time(entry->default_us, text);
    put_time(entry->predicted_us, text);
    text_printf(text, "},\n");
    cJSON_Delete(config);
}

/* C has no empty arrays, so there is always an entry without a key at the end. */
static void put_entries(Header *header) {
    const Table *table = header->table;
    Text *text = &header->entries;
    text_printf(text, "\nstatic const %s_chip %s_tuned_chip = {\n    %s, %s, \"%s\"};\n",
                header->prefix, header->prefix, literal(header, table->hardware.name),
                literal(header, table->hardware.identity), target_name(table->hardware.target));
    text_printf(text, "\n#define %s_ENTRY_COUNT %d\n", header->capitals, table->entry_count);
    expand(header,
           "\n/* Ends with one whose key is NULL. */\nstatic const @_entry @_entries[] = {\n",
           text);
    for (int i = 0; i < table->entry_count; i++)
        put_entry(header, &table->entries[i], i);
    put_entry(header, &(TableEntry){.source = SOURCE_PREDICTED}, table->entry_count);
    text_printf(text, "};\n");
}

/* The guard holds a hash, so that a second table of the same prefix is an error, and not ignored.
 */
static void put_file(Header *header, Text *text) {
    uint64_t hash = hash_bytes(header->entries.data, header->entries.length, 0);
    hash = hash_bytes(text_string(&header->arrays), header->arrays.length, hash) & INT_MAX;
    text_printf(text,
                "/* Tuned kernels, written by 'nputune export --format c'. Do not edit. */\n");
    if (table_has_source(header->table, SOURCE_EMULATED))
        text_printf(text, "/* %s */\n", emulated_note);
    expand(
        header,
        arena_printf(&header->arena,
                     "#if defined($_ID) && $_ID != %d\n"
                     "#error \"Two tables have the prefix @. Export one with another --prefix.\"\n"
                     "#endif\n#ifndef $_ID\n#define $_ID %d\n#define $_FORMAT %d\n\n"
                     "#include <stddef.h>\n",
                     (int)hash, (int)hash, TABLE_FORMAT),
        text);
    text_printf(text, "%s%s%s", header->types.data, text_string(&header->arrays),
                header->entries.data);
    expand(header, header_makers, text);
    expand(header, header_finders, text);
    text_printf(text, "\n#endif\n");
}

/* The names get an underscore after it anyway. */
static bool set_prefix(Header *header, const char *prefix, Error *error) {
    if (!is_identifier(prefix))
        return fail_input(error,
                          "the prefix '%.60s' must start with a letter, and have at most %d "
                          "letters, digits and single underscores",
                          prefix, MAX_IDENTIFIER);
    int length = (int)strlen(prefix);
    header->prefix =
        arena_printf(&header->arena, "%.*s", length - (prefix[length - 1] == '_'), prefix);
    header->capitals = in_capitals(header, header->prefix);
    return true;
}

bool table_format_header(const Table *table, const char *prefix, Text *text, Error *error) {
    Header header = {.table = table};
    bool ok = set_prefix(&header, prefix, error) && collect_fields(&header, error);
    if (ok) {
        put_types(&header);
        put_entries(&header);
        put_file(&header, text);
    }
    text_free(&header.types);
    text_free(&header.arrays);
    text_free(&header.entries);
    arena_free(&header.arena);
    return ok;
}
