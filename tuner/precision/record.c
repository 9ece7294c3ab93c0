#include "tuner/precision/record.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "tuner/onnx/import.h"
#include "tuner/passes/passes.h"

Checksum checksum_digits(uint64_t hash) {
    Checksum checksum;
    snprintf(checksum.digits, sizeof checksum.digits, "%016" PRIx64, hash);
    return checksum;
}

bool model_checksum(const char *path, Checksum *checksum, Error *error) {
    Graph graph = {0};
    size_t size;
    char *bytes =
        onnx_import(path, &graph, error) ? file_read(path, MAX_TENSOR_BYTES, &size, error) : NULL;
    bool ok = bytes != NULL;
    uint64_t hash = ok ? hash_bytes(bytes, size, 0) : 0;
    for (const Value *value = graph.values; ok && value < graph.values + graph.value_count; value++)
        if (value->tensor.content && value->tensor.rank > 1)
            hash += hash_bytes(value->tensor.content->data, value->tensor.content->size, 0);
    *checksum = checksum_digits(hash);
    free(bytes);
    graph_free(&graph);
    return ok;
}

cJSON *mixed_record(const Table *table) {
    cJSON *plan = table ? cJSON_Parse(table->plan) : NULL;
    cJSON *record = cJSON_DetachItemFromObject(plan, "mixed");
    cJSON_Delete(plan);
    return record;
}

bool mixed_is_chosen_in(const char *folder) {
    char *path = xprintf("%s/" MIXED_RECORD_NAME, folder);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

static double number_of(const cJSON *record, const char *name) {
    return cJSON_GetNumberValue(cJSON_GetObjectItem(record, name));
}

static bool field_is(const cJSON *record, const char *name, Checksum checksum) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(record, name));
    return text && strcmp(text, checksum.digits) == 0;
}

static int moved_count(const cJSON *record) {
    return cJSON_GetArraySize(cJSON_GetObjectItem(record, "layers"));
}

void mixed_describe(const cJSON *record, Text *text) {
    int count = moved_count(record);
    text_printf(text,
                "Mixed precision: %d layer%s moved to float, %.1f%% of MACs in int8, "
                "SNR %.1f dB for a limit of %g dB",
                count, count == 1 ? "" : "s", 100 * number_of(record, "int8_mac_share"),
                number_of(record, "snr_db"), number_of(record, "min_snr_db"));
}

static char *find_mixed_model(const char *source) {
    struct stat status;
    bool is_folder = stat(source, &status) == 0 && S_ISDIR(status.st_mode);
    char *copy = xstrdup(source);
    char *path = xprintf("%s/" MIXED_MODEL_NAME, is_folder ? copy : dirname(copy));
    free(copy);
    return path;
}

static bool check_model(const cJSON *record, const char *source, const char *path, Error *error) {
    Checksum checksum;
    return model_checksum(path, &checksum, error) &&
           (field_is(record, "model_checksum", checksum) ||
            field_is(record, "mixed_checksum", checksum) ||
            fail_input(error,
                       "%s: is not the model that the precisions in %s were chosen for; tune it "
                       "with --reference, --inputs and --min-snr",
                       path, source));
}

static bool check_mixed_model(const cJSON *record, const char *mixed, Error *error) {
    if (access(mixed, F_OK) != 0)
        return fail_input(error,
                          "%s: is missing, and has the float weights that the table needs; copy "
                          "it from the tuned folder, or tune again",
                          mixed);
    Checksum checksum;
    return (model_checksum(mixed, &checksum, error) &&
            field_is(record, "mixed_checksum", checksum)) ||
           fail_input(error,
                      "%s: is damaged, or belongs to another table: its checksum does not match; "
                      "tune again",
                      mixed);
}

/* The mixed model is bound to the shapes that it was tuned at. */
static bool check_shapes(const char *path, const ShapeOptions *shapes, const Graph *mixed,
                         Error *error) {
    Graph graph = {0};
    bool ok = onnx_import(path, &graph, error) &&
              ((pass_bind(&graph, shapes, error) && pass_require_bound(&graph, error)) ||
               fail_within(error, "%s", path));
    for (int i = 0; ok && i < graph.input_count && i < mixed->input_count; i++) {
        const Value *asked = &graph.values[graph.inputs[i]];
        const Tensor *tuned = &mixed->values[mixed->inputs[i]].tensor;
        if (asked->tensor.rank == tuned->rank &&
            memcmp(asked->tensor.dims, tuned->dims, (size_t)tuned->rank * sizeof(Dim)) == 0)
            continue;
        Text text = {0};
        tensor_describe(&mixed->dims, tuned, &text);
        ok = fail_input(error, "%s: its precisions were chosen for an input '%s' of %s only", path,
                        asked->name, text_string(&text));
        text_free(&text);
    }
    graph_free(&graph);
    return ok;
}

static bool load_recorded(const cJSON *record, const char *source, const char *path,
                          const ShapeOptions *shapes, Graph *graph, Error *error) {
    if (number_of(record, "format") != MIXED_FORMAT)
        return fail_input(error, "%s: its field 'mixed' is damaged, or of a newer nputune", source);
    if (!check_model(record, source, path, error))
        return false;
    if (moved_count(record) == 0)
        return model_load(path, shapes, graph, error);
    char *mixed = find_mixed_model(source);
    bool ok = check_mixed_model(record, mixed, error) && model_load(mixed, NULL, graph, error) &&
              check_shapes(path, shapes, graph, error);
    free(mixed);
    return ok;
}

bool mixed_load_model(const Table *table, const char *source, const char *path,
                      const ShapeOptions *shapes, Graph *graph, Error *error) {
    cJSON *record = mixed_record(table);
    if (!record)
        return model_load(path, shapes, graph, error);
    bool ok = load_recorded(record, source, path, shapes, graph, error);
    if (ok) {
        Text text = {0};
        mixed_describe(record, &text);
        log_note("%s, as %s records", text_string(&text), source);
        text_free(&text);
    }
    cJSON_Delete(record);
    return ok;
}
