#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/log.h"
#include "results/header.h"
#include "results/merge.h"
#include "tuner/cli/bundles.h"
#include "tuner/targets.h"

static const char *const format_names[] = {"json", "csv", "c", "bundle", NULL};
static void (*const formatters[])(const Table *, Text *) = {table_format_json, table_format_csv};

/* Writing replaces the path, which must not happen to a device, a folder or the store. */
static bool check_destination(const char *folder, const char *path, Error *error) {
    struct stat destination, store;
    if (stat(path, &destination) != 0)
        return true;
    if (!S_ISREG(destination.st_mode))
        return fail_input(error, "%s: not a regular file; '--out -' prints the table", path);
    Arena arena = {0};
    bool is_store = stat(arena_printf(&arena, "%s/trials.db", folder), &store) == 0 &&
                    store.st_dev == destination.st_dev && store.st_ino == destination.st_ino;
    arena_free(&arena);
    if (stat(folder, &store) == 0 && store.st_dev == destination.st_dev &&
        store.st_ino == destination.st_ino)
        return fail_input(error, "%s: is the table itself; give another --out", path);
    return !is_store || fail_input(error, "%s: is the store itself; give another --out", path);
}

static bool deliver(const Arguments *arguments, const Table *table, const Text *text,
                    Error *error) {
    const char *path = option_text(arguments, "out", "");
    if (strcmp(path, "-") == 0) {
        if (arguments->json)
            return fail_input(error, "--json and '--out -' would both use standard output");
        fputs(text_string(text), stdout);
        return true;
    }
    if (!check_destination(arguments->operands[0], path, error) ||
        !file_write(path, text->data, text->length, error))
        return false;
    log_note("Wrote %d entries to %s", table->entry_count, path);
    if (arguments->json) {
        cJSON *json = cJSON_CreateObject();
        cJSON_AddStringToObject(json, "path", path);
        cJSON_AddNumberToObject(json, "entries", table->entry_count);
        command_print_json(json);
    }
    return true;
}

static bool export_text(const Arguments *arguments, const Table *table, Error *error) {
    static const char *const for_bundles[] = {"shape", "dim", "hw", "precision", "strict", NULL};
    for (const char *const *name = for_bundles; *name; name++)
        if (option_given(arguments, *name))
            return fail_input(error, "--%s is for --format bundle", *name);
    Text text = {0};
    bool ok = true;
    if (strcmp(option_text(arguments, "format", ""), "c") == 0)
        ok = table_format_header(table, option_text(arguments, "prefix", HEADER_DEFAULT_PREFIX),
                                 &text, error);
    else
        formatters[option_choice(arguments, "format", 0)](table, &text);
    ok = ok && deliver(arguments, table, &text, error);
    text_free(&text);
    return ok;
}

static bool export_table(const Arguments *arguments, const Table *table, Error *error) {
    const char *path = option_text(arguments, "out", "");
    if (option_given(arguments, "prefix") && strcmp(option_text(arguments, "format", ""), "c") != 0)
        return fail_input(error, "--prefix is for --format c");
    if (strcmp(option_text(arguments, "format", ""), "bundle") != 0)
        return export_text(arguments, table, error);
    if (strcmp(path, "-") == 0)
        return fail_input(error, "a bundle is not text; give --out a file");
    return check_destination(arguments->operands[0], path, error) &&
           export_bundle(arguments, table, path, error);
}

static bool holds(const char *folder, const char *name) {
    Arena arena = {0};
    bool found = access(arena_printf(&arena, "%s/%s", folder, name), F_OK) == 0;
    arena_free(&arena);
    return found;
}

/* The source is a tuned folder, or a table that was kept without its store. Both give the same. */
static bool load_table(const char *source, Table *table, Error *error) {
    struct stat status;
    if ((stat(source, &status) == 0 && S_ISREG(status.st_mode)) ||
        (holds(source, "table.json") && !holds(source, "trials.db")))
        return table_read_or_folder(source, table, error);
    Store *store = store_open_existing(source, error);
    bool ok = store && store_warn_if_shard(store, source, error) &&
              table_from_store(store, table, error) && table_check_hangs(table, error) &&
              table_round_as_file(table, error);
    store_close(store);
    return ok;
}

static bool run_export(const Arguments *arguments, Error *error) {
    Table table = {0};
    bool ok =
        load_table(arguments->operands[0], &table, error) && export_table(arguments, &table, error);
    table_free(&table);
    return ok;
}

const Command export_command = {
    .name = "export",
    .operands = "DIR",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "write a tuned folder's table, or a bundle to deploy",
    .options =
        (const Option[]){
            {"format", "FORMAT", "the file's format (default: json)", format_names},
            {"out", "PATH", "the file to write, or - for standard output", .required = true},
            {"prefix", "NAME",
             "what a C header's names start with (default: " HEADER_DEFAULT_PREFIX ")"},
            {"model", "MODEL.onnx", "the model that a bundle is made of"},
            {"shape", "INPUT=SIZES", "bind an input's shape (default: as tuned)",
             .repeatable = true},
            {"dim", "NAME=SIZE", "bind a symbolic dimension (default: as tuned)",
             .repeatable = true},
            {"hw", "HW",
             "build a bundle's CPU steps for this CPU beside the NPU (default: the table's)"},
            {"precision", "TYPE", "run fp32 layers in this type (default: as tuned)",
             precision_names},
            {"strict", NULL, "fail if the table lacks one of the model's layers"},
            {0},
        },
    .examples =
        (const char *const[]){
            "nputune export tuned --format csv --out winners.csv",
            "nputune export table.json --format c --prefix yolo --out yolo_table.h",
            "nputune export tuned --format bundle --model model.onnx --out model.bundle", NULL},
    .run = run_export,
};
