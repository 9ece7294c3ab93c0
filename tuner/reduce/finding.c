#include "tuner/reduce/finding.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"

const char *fault_kind_name(FaultKind kind) {
    static const char *const names[] = {"none",   "plainest",  "pass",   "rewrite",
                                        "fusion", "placement", "memory", "configuration",
                                        "knob",   "epilogue",  "threads"};
    return names[kind];
}

const char *shell_word(const char *word, Arena *arena) {
    Text quoted = {0};
    bool plain = *word;
    for (const char *at = word; *at; at++) {
        plain &= isalnum((unsigned char)*at) || strchr("_-./=:,+@", *at);
        text_append(&quoted, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    }
    const char *result = arena_printf(arena, plain ? "%s" : "'%s'", text_string(&quoted));
    text_free(&quoted);
    return result;
}

int smaller_sizes(int64_t size, int64_t least, int64_t sizes[SMALLER_SIZES]) {
    const int64_t all[SMALLER_SIZES] = {least, size / 2, size * 3 / 4, size - 1};
    int count = 0;
    for (int i = 0; i < SMALLER_SIZES; i++)
        if (all[i] < size && all[i] > (count ? sizes[count - 1] : least - 1))
            sizes[count++] = all[i];
    return count;
}

bool finding_has_time(Finding *finding, const Reducer *reducer) {
    finding->cut_short |= clock_seconds() > reducer->deadline;
    return !finding->cut_short;
}

static const char **with_item(Arena *arena, const char **items, int *count, const char *item) {
    const char **longer = (const char **)arena_alloc(arena, (size_t)(*count + 1) * sizeof *longer);
    for (int i = 0; i < *count; i++)
        longer[i] = items[i];
    longer[(*count)++] = item;
    return longer;
}

void finding_note(Finding *finding, const char *note) {
    finding->notes = with_item(&finding->arena, finding->notes, &finding->note_count, note);
}

void finding_list_file(Finding *finding, const char *path) {
    finding->files = with_item(&finding->arena, finding->files, &finding->file_count, path);
}

const char *finding_path(Finding *finding, const Reducer *reducer, const char *name) {
    return arena_printf(&finding->arena, "%s/%s", reducer->folder, name);
}

bool finding_save(Finding *finding, const Reducer *reducer, const char *name, const char *text,
                  Error *error) {
    const char *path = finding_path(finding, reducer, name);
    finding_list_file(finding, path);
    return file_write(path, text, strlen(text), error);
}

bool finding_save_command(Finding *finding, const Reducer *reducer, const char *workload,
                          const char *options, Error *error) {
    Arena *arena = &finding->arena;
    finding->command = arena_printf(arena, "nputune reduce %s --out %s%s%s",
                                    shell_word(finding_path(finding, reducer, workload), arena),
                                    shell_word(finding_path(finding, reducer, "again"), arena),
                                    options, reducer->flags ? reducer->flags : "");
    return finding_save(finding, reducer, "reproducer.txt",
                        arena_printf(arena, "%s\n", finding->symptom), error) &&
           finding_save(finding, reducer, "reproducer.sh",
                        arena_printf(arena, "#!/bin/sh\n%s\n", finding->command), error);
}
