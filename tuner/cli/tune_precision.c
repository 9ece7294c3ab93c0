#include "tuner/cli/tune_precision.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/memory.h"
#include "hw/json_parse.h"
#include "results/json.h"
#include "tuner/onnx/export.h"
#include "tuner/passes/passes.h"
#include "tuner/precision/describe.h"
#include "tuner/precision/record.h"

static bool check_options(const TunePrecision *job, const Arguments *arguments, bool changing,
                          Error *error) {
    static const char *const together[] = {"reference", "inputs", "min-snr"};
    for (int i = 0; i < COUNT_OF(together); i++)
        if (!option_given(arguments, together[i]))
            return fail_input(error,
                              "--%s is missing: mixed precision needs --reference FLOAT.onnx, "
                              "--inputs DIR and --min-snr DB together",
                              together[i]);
    if (!workload_is_model(job->model))
        return fail_input(error, "%s: --min-snr needs an int8 ONNX model, not an operator list",
                          job->model);
    if (changing)
        return fail_input(error, "--min-snr takes no --dim with a range or a list: precisions are "
                                 "chosen for the one shape of the samples");
    if (option_given(arguments, "shard"))
        return fail_input(error, "--min-snr takes no --shard, since it checks the whole model");
    if (strcmp(option_text(arguments, "device", ""), "none") == 0)
        return fail_input(error, "--min-snr runs the samples, which --device none cannot");
    return (!file_is_same(job->model, job->mixed_path) &&
            !file_is_same(job->reference, job->mixed_path)) ||
           fail_input(error, "%s: would be overwritten; give another --out", job->mixed_path);
}

static void add_sample_shapes(TunePrecision *job, ShapeOptions *shapes) {
    const ShapeOptions *more = &job->samples.shapes;
    const char **all =
        arena_alloc(&job->arena, (size_t)(shapes->shape_count + more->shape_count) * sizeof *all);
    for (int i = 0; i < shapes->shape_count; i++)
        all[i] = shapes->shapes[i];
    for (int i = 0; i < more->shape_count; i++)
        all[shapes->shape_count++] = more->shapes[i];
    shapes->shapes = all;
}

bool precision_read(TunePrecision *job, const Arguments *arguments, bool changing,
                    ShapeOptions *shapes, Error *error) {
    const char *inputs = option_text(arguments, "inputs", NULL);
    job->model = arguments->operands[0];
    job->reference = option_text(arguments, "reference", NULL);
    job->folder = option_text(arguments, "out", NULL);
    job->mixed_path = arena_printf(&job->arena, "%s/" MIXED_MODEL_NAME, job->folder);
    job->record_path = arena_printf(&job->arena, "%s/" MIXED_RECORD_NAME, job->folder);
    job->asked = job->reference || inputs || option_given(arguments, "min-snr");
    if (!job->asked)
        return !mixed_is_chosen_in(job->folder) ||
               fail_input(error,
                          "%s holds a choice of precisions. To keep it, give --reference, --inputs "
                          "and --min-snr again; to drop it, delete %s",
                          job->folder, job->record_path);
    if (!check_options(job, arguments, changing, error) ||
        !option_real(arguments, "min-snr", 0, PART_SNR_LIMIT, &job->min_snr_db, error) ||
        !samples_open(inputs, job->model, &job->samples, error))
        return false;
    add_sample_shapes(job, shapes);
    return pairing_load(job->reference, job->model, shapes, &job->pairing, error);
}

static bool hash_samples(const Samples *samples, uint64_t *hash, Error *error) {
    for (int i = 0; i < samples->count * samples->input_count; i++) {
        size_t size;
        char *bytes = file_read(samples->paths[i], 2 * MAX_TENSOR_BYTES, &size, error);
        if (!bytes)
            return false;
        *hash = hash_bytes(bytes, size, *hash);
        free(bytes);
    }
    return true;
}

/* Starts the record with what was asked for. */
static bool record_request(TunePrecision *job, const PlanOptions *planning, Error *error) {
    Checksum model, reference;
    uint64_t hash = 0;
    if (!model_checksum(job->model, &model, error) ||
        !model_checksum(job->reference, &reference, error) ||
        !hash_samples(&job->samples, &hash, error))
        return false;
    Text text = {0};
    text_printf(&text, "%d %s %s %a %s %d %d %d %d", MIXED_FORMAT, model.digits, reference.digits,
                job->min_snr_db, planning->hardware->identity, planning->threads, planning->fp16,
                planning->selection, planning->placement);
    for (int i = 0; i < planning->pass_count; i++)
        text_printf(&text, " %s", planning->passes[i]);
    job->record = cJSON_CreateObject();
    cJSON_AddNumberToObject(job->record, "format", MIXED_FORMAT);
    cJSON_AddNumberToObject(job->record, "min_snr_db", job->min_snr_db);
    cJSON_AddNumberToObject(job->record, "samples", job->samples.count);
    cJSON_AddStringToObject(job->record, "model_checksum", model.digits);
    cJSON_AddStringToObject(job->record, "request_checksum",
                            checksum_digits(hash_bytes(text.data, text.length, hash)).digits);
    text_free(&text);
    return true;
}

static const char *text_of(const cJSON *json, const char *name) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(json, name));
    return text ? text : "";
}

static bool has_moves(const cJSON *record) {
    return cJSON_GetArraySize(cJSON_GetObjectItem(record, "layers")) > 0;
}

/* Takes the folder's record if it answers the same request, and its mixed model is whole. */
static bool resume(TunePrecision *job) {
    Error ignored;
    Checksum mixed;
    char *text = file_read(job->record_path, TABLE_MAX_BYTES, NULL, &ignored);
    cJSON *saved = text ? json_parse(text, &ignored) : NULL;
    free(text);
    bool fits =
        strcmp(text_of(saved, "request_checksum"), text_of(job->record, "request_checksum")) == 0 &&
        (!has_moves(saved) || (model_checksum(job->mixed_path, &mixed, &ignored) &&
                               strcmp(text_of(saved, "mixed_checksum"), mixed.digits) == 0));
    cJSON_Delete(fits ? job->record : saved);
    if (fits) {
        job->record = saved;
        log_note("keeping the precisions in %s", job->record_path);
    }
    return fits;
}

static bool open_judge(TunePrecision *job, Error *error) {
    return job->judge.host ||
           judge_open(&job->judge, &job->pairing.reference, &job->samples, error) ||
           fail_within(error, "%s", job->reference);
}

static bool save_mixed_model(TunePrecision *job, const Choosing *choosing, Error *error) {
    Graph graph;
    Checksum checksum;
    bool ok = promote_layers(&job->pairing, choosing->trials[choosing->chosen].moved,
                             &choosing->accuracy, &graph, error) &&
              onnx_export(&graph, job->mixed_path, error) &&
              model_checksum(job->mixed_path, &checksum, error);
    if (ok)
        cJSON_AddStringToObject(job->record, "mixed_checksum", checksum.digits);
    graph_free(&graph);
    return ok;
}

static bool save_choice(TunePrecision *job, const Choosing *choosing, Error *error) {
    describe_choice(&job->pairing, choosing, job->record);
    if (has_moves(job->record) && !save_mixed_model(job, choosing, error))
        return false;
    char *text = cJSON_Print(job->record);
    bool ok = file_write(job->record_path, text, strlen(text), error);
    free(text);
    return ok;
}

static bool search_layers(TunePrecision *job, const TuneOptions *tuning, PlanOptions planning,
                          Error *error) {
    Bench bench = {&job->pairing, &job->judge, tuning->device, &planning};
    Choosing choosing = {0};
    Table table;
    bool ok = table_from_store(tuning->store, &table, error);
    table.plan = NULL; /* it is of another graph, but the times hold */
    planning.table = &table;
    ok = ok && open_judge(job, error) &&
         (choose_layers(&bench, job->min_snr_db, &choosing, error) ||
          fail_within(error, "%s", job->model)) &&
         save_choice(job, &choosing, error);
    choosing_free(&choosing);
    arena_free(&bench.arena);
    table_free(&table);
    return ok;
}

static bool load_chosen(const TunePrecision *job, const PlanOptions *planning, Graph *graph,
                        Error *error) {
    return has_moves(job->record) ? model_load(job->mixed_path, NULL, graph, error)
                                  : model_load(job->model, &planning->shapes, graph, error);
}

bool precision_choose(TunePrecision *job, const TuneOptions *tuning, PlanOptions *planning,
                      Graph *graph, Error *error) {
    if (!record_request(job, planning, error) ||
        !(resume(job) || search_layers(job, tuning, *planning, error)))
        return false;
    planning->fp16 |= has_moves(job->record) && moves_to_fp16(planning->hardware);
    planning->mixed = json_take_text(cJSON_Duplicate(job->record, true), &job->arena);
    return load_chosen(job, planning, graph, error);
}

static bool store_record(TunePrecision *job, const Table *table, Store *store, Error *error) {
    cJSON *plan = cJSON_Parse(table->plan);
    cJSON_ReplaceItemInObject(plan, "mixed", cJSON_Duplicate(job->record, true));
    return store_set_plan(store, json_take_text(plan, &job->arena), error);
}

bool precision_measure_tuned(TunePrecision *job, const TuneOptions *tuning,
                             const PlanOptions *planning, Error *error) {
    if (!job->asked)
        return true;
    Table table;
    Graph graph = {0};
    Session session = {0};
    Verdict verdict;
    PlanOptions tuned = *planning;
    tuned.table = &table;
    tuned.skip_configs = tuned.keep_unsupported = false;
    log_note("checking the limit with the tuned kernels");
    bool ok = table_from_store(tuning->store, &table, error) && open_judge(job, error) &&
              load_chosen(job, planning, &graph, error) &&
              session_open(&session, &graph, NULL, 0, tuning->device, &tuned, error) &&
              judge_session(&job->judge, &session, &verdict, error);
    if (ok)
        describe_verdict(verdict, job->record);
    ok = ok && store_record(job, &table, tuning->store, error);
    session_close(&session);
    graph_free(&graph);
    table_free(&table);
    return ok;
}

bool precision_check(const TunePrecision *job, Error *error) {
    double snr_db = cJSON_GetNumberValue(cJSON_GetObjectItem(job->record, "snr_db"));
    return !job->asked || snr_db >= round_for_output(job->min_snr_db) ||
           fail_work(error,
                     "the tuned kernels reach only %.2f dB in %s, short of --min-snr %g; tune "
                     "again with a slightly higher limit",
                     snr_db, text_of(job->record, "worst_part"), job->min_snr_db);
}

void precision_format(const TunePrecision *job, Text *text) {
    if (!job->record)
        return;
    text_printf(text, "\n");
    mixed_describe(job->record, text);
    text_printf(text, " (worst part: %s)\n", text_of(job->record, "worst_part"));
    for (const cJSON *layer = cJSON_GetArrayItem(cJSON_GetObjectItem(job->record, "layers"), 0);
         layer; layer = layer->next)
        text_printf(text, "  %s on %-5s %s%s\n", text_of(layer, "type"), text_of(layer, "target"),
                    text_of(layer, "name"),
                    cJSON_IsTrue(cJSON_GetObjectItem(layer, "rescaled"))
                        ? " (with a new scale for its int8 readers)"
                        : "");
}

void precision_free(TunePrecision *job) {
    cJSON_Delete(job->record);
    judge_close(&job->judge);
    pairing_free(&job->pairing);
    samples_free(&job->samples);
    arena_free(&job->arena);
}
