/* Structures with tables of fields, in a bundle's index. The fields go by name, so that a structure
 * may lose some and gain optional ones within one format. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hw/bundle/index.h"
#include "hw/names.h"

enum { WORD_SIZE = 256 };

static void stream_word(Stream *stream, char *word, size_t size) {
    char *text = word;
    stream_text(stream, &text);
    if (stream->written)
        return;
    if (snprintf(word, size, "%s", text ? text : "") >= (int)size)
        stream_refuse(stream, "description");
    free(text);
}

/* A field's value: a word for a text or a choice, and otherwise a number. */
typedef struct {
    char section[WORD_SIZE], name[WORD_SIZE], word[WORD_SIZE];
    double number;
} Entry;

static void stream_entry(Stream *stream, Entry *entry) {
    stream_word(stream, entry->section, WORD_SIZE);
    stream_word(stream, entry->name, WORD_SIZE);
    stream_word(stream, entry->word, WORD_SIZE);
    stream_double(stream, &entry->number);
}

static Entry make_entry(const char *section, const Field *field, const void *value) {
    Entry entry = {0};
    snprintf(entry.section, WORD_SIZE, "%s", section);
    snprintf(entry.name, WORD_SIZE, "%s", field->name);
    if (field->type == FIELD_TEXT || field->type == FIELD_ENUM)
        snprintf(entry.word, WORD_SIZE, "%s",
                 field->type == FIELD_TEXT ? (const char *)value
                                           : field->choices[*(const int *)value]);
    else if (field->type == FIELD_DOUBLE)
        entry.number = *(const double *)value;
    else if (field->type == FIELD_SIZE)
        entry.number = (double)*(const size_t *)value;
    else
        entry.number = field->type == FIELD_INT ? *(const int *)value : *(const bool *)value;
    return entry;
}

static bool set_choice(const char *const *choices, const char *word, int *value) {
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], word) == 0) {
            *value = i;
            return true;
        }
    return false;
}

static bool set_field(const Field *field, const Entry *entry, void *value) {
    if (field->type == FIELD_ENUM)
        return set_choice(field->choices, entry->word, value);
    if (field->type == FIELD_TEXT)
        return snprintf(value, (size_t)field->high, "%s", entry->word) < field->high;
    if (field->type == FIELD_BOOL) {
        *(bool *)value = entry->number != 0;
        return true;
    }
    bool valid = entry->number >= field->low && entry->number <= field->high;
    if (field->type == FIELD_DOUBLE)
        *(double *)value = entry->number;
    else if (valid && field->type == FIELD_INT)
        *(int *)value = (int)entry->number;
    else if (valid)
        *(size_t *)value = (size_t)entry->number;
    return valid || field->flags & FIELD_OPTIONAL;
}

static void read_fields(Stream *stream, const HardwareSection *sections, char *record) {
    for (Entry entry = {0}; stream_entry(stream, &entry), !stream->failed && *entry.section;)
        for (const HardwareSection *section = sections; section->name; section++) {
            const Field *field = strcmp(section->name, entry.section) == 0
                                     ? fields_find(section->fields, entry.name)
                                     : NULL;
            if (field && !set_field(field, &entry, record + section->offset + field->offset))
                stream_refuse(stream, field->name);
        }
}

/* Of the sections that TARGET has. Reading must leave each field with a valid value. */
static void stream_sections(Stream *stream, const HardwareSection *sections, TargetKind target,
                            char *record) {
    if (!stream->written)
        read_fields(stream, sections, record);
    for (const HardwareSection *section = sections; section->name; section++)
        for (const Field *field = section->fields; section->targets >> target & 1 && field->name;
             field++) {
            void *value = record + section->offset + field->offset;
            Entry entry = make_entry(section->name, field, value);
            if (stream->written)
                stream_entry(stream, &entry);
            else if (!set_field(field, &entry, value))
                stream_refuse(stream, field->name);
        }
    if (stream->written)
        stream_entry(stream, &(Entry){0});
}

void stream_record(Stream *stream, const char *name, const Field *fields, void *record) {
    stream_sections(stream, (HardwareSection[]){{name, 0, fields, ~0U}, {0}}, TARGET_CPU, record);
}

void stream_hardware(Stream *stream, Hardware *hardware) {
    char target[WORD_SIZE];
    int kind = 0;
    snprintf(target, sizeof target, "%s", target_name(hardware->target));
    stream_word(stream, hardware->name, sizeof hardware->name);
    stream_word(stream, hardware->identity, sizeof hardware->identity);
    stream_word(stream, target, sizeof target);
    if (!set_choice(target_names, target, &kind))
        stream_refuse(stream, "target");
    hardware->target = (TargetKind)kind;
    stream_sections(stream, hardware_sections, hardware->target, (char *)hardware);
}
