/* export --format bundle. */
#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "hw/bundle/bundle.h"
#include "kernels/checked.h"
#include "tuner/cli/bundles.h"
#include "tuner/deploy/variant.h"
#include "tuner/dynamic/family.h"
#include "tuner/dynamic/shapes.h"
#include "tuner/passes/passes.h"
#include "tuner/precision/record.h"

typedef struct {
    const Arguments *arguments;
    const char *folder, *model;
    Hardware hardware;
    PlanOptions options;
    Deployment deployment;
    Misses misses;
} Export;

static bool choose_hardware(Export *job, const Table *table, Error *error) {
    Hardware *hardware = &job->hardware, host;
    const char *name = option_text(job->arguments, "hw", NULL);
    *hardware = table->hardware;
    if (checked_is_marked(hardware))
        return fail_input(error, "%s: tuned with --checked, which is not for deployment",
                          job->folder);
    if (!name)
        return true;
    if (hardware->target == TARGET_CPU)
        return fail_input(error, "--hw is for the CPU beside an NPU, but %s was tuned for '%s'",
                          job->folder, hardware->identity);
    if (!hardware_load(name, &host, error))
        return false;
    hardware->cpu = host.cpu;
    return true;
}

/* Refuses the table of another model, and with --strict one that lacks any layer. */
static bool check_misses(Export *job, Error *error) {
    int count = job->misses.count, hits = job->misses.hits;
    if (count > MISSES_NAMED)
        text_printf(&job->misses.lines, "\n  and %d more", count - MISSES_NAMED);
    const char *lines = text_string(&job->misses.lines);
    /* A table of an operator list may well cover only a part of a model. */
    if (job->options.table->plan ? count > hits : count && !hits)
        return fail_input(
            error, "%s was tuned for another model or shape: it lacks %d of these %d layers:%s",
            job->folder, count, count + hits, lines);
    return !count || !option_given(job->arguments, "strict") ||
           fail_input(error, "--strict: %s has no entry for %d of the model's layers%s",
                      job->folder, count, lines);
}

static bool check_plan(Export *job, const Graph *graph, const Plan *plan, Error *error) {
    misses_add_plan(&job->misses, graph, plan);
    return check_misses(job, error);
}

static bool deploy_static(Export *job, Error *error) {
    Deployment *deployment = &job->deployment;
    deployment->hardware = job->hardware;
    cJSON *record = mixed_record(job->options.table);
    deployment->mixed = record ? cJSON_PrintUnformatted(record) : NULL;
    cJSON_Delete(record);
    Graph graph = {0};
    Plan plan = {0};
    bool ok =
        mixed_load_model(job->options.table, job->folder, job->model, &job->options.shapes, &graph,
                         error) &&
        ((pass_require_small_interface(&graph, error) &&
          graph_plan(&graph, &job->options, &plan, error) &&
          check_plan(job, &graph, &plan, error) &&
          variant_build(&graph, &plan, &deployment->hardware,
                        ARRAY_PUSH(deployment->variants, deployment->variant_count), error)) ||
         fail_within(error, "%s", job->model));
    plan_free(&plan);
    graph_free(&graph);
    return ok;
}

/* The shapes that are typed replace those that the table records. */
static bool deploy(Export *job, const Table *table, Error *error) {
    ShapeOptions *bound = &job->options.shapes;
    Shapes recorded;
    bool ok = shapes_from_table(table, &recorded, error) || fail_within(error, "%s", job->folder);
    bound->shapes = option_list(job->arguments, "shape", &bound->shape_count);
    bound->dims = option_list(job->arguments, "dim", &bound->dim_count);
    bool typed = bound->shape_count || bound->dim_count;
    if (ok && typed && recorded.symbol_count)
        ok = fail_input(error, "%s records the ranges of its shapes; leave out --shape and --dim",
                        job->folder);
    if (!typed)
        *bound = recorded.fixed;
    if (ok && recorded.symbol_count) {
        ok = family_deploy(job->model, &job->options, &job->deployment, &job->misses, error) &&
             check_misses(job, error);
    } else if (ok) {
        ok = deploy_static(job, error);
    }
    shapes_free(&recorded);
    return ok;
}

static void announce_sizes(const Deployment *deployment, const Variant *variant) {
    char list[DEPLOYMENT_LIST_BYTES] = "";
    deployment_describe_ranges(deployment, variant->ranges, "", list);
    log_note("  for %s", list);
}

static void announce(const Export *job, const char *path, size_t size) {
    const Deployment *deployment = &job->deployment;
    if (job->misses.count)
        log_warning(
            "%s has no entry for %d of the model's layers, which use the cost model's picks%s",
            job->folder, job->misses.count, text_string(&job->misses.lines));
    log_note("Wrote %s: %.1f MB for '%s' (programs: %d)", path, (double)size / 1e6,
             deployment->hardware.identity, deployment->variant_count);
    for (int i = 0; deployment->symbol_count && i < deployment->variant_count; i++)
        announce_sizes(deployment, &deployment->variants[i]);
    if (!job->arguments->json)
        return;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "path", path);
    cJSON_AddNumberToObject(json, "entries", job->options.table->entry_count);
    cJSON_AddNumberToObject(json, "bytes", (double)size);
    cJSON_AddStringToObject(json, "hardware", deployment->hardware.identity);
    cJSON_AddNumberToObject(json, "programs", deployment->variant_count);
    cJSON_AddNumberToObject(json, "table_misses", job->misses.count);
    cJSON_AddItemToObject(json, "mixed", cJSON_Parse(deployment->mixed));
    command_print_json(json);
}

bool export_bundle(const Arguments *arguments, const Table *table, const char *path, Error *error) {
    Export job = {arguments, arguments->operands[0], option_text(arguments, "model", NULL)};
    if (!job.model)
        return fail_input(error, "--format bundle needs --model MODEL.onnx, for the weights");
    if (file_is_same(job.model, path))
        return fail_input(error, "%s: is the model itself; give another --out", path);
    job.options = (PlanOptions){.hardware = &job.hardware,
                                .threads = table->entry_count ? table->entries[0].threads
                                                              : table->hardware.cpu.cores,
                                .table = table,
                                .fp16 = option_given(arguments, "precision")};
    if (!table->plan && mixed_is_chosen_in(job.folder))
        return fail_input(
            error, "%s: its mixed-precision tuning did not end; run that 'nputune tune' again",
            job.folder);
    size_t size;
    bool ok = choose_hardware(&job, table, error) && deploy(&job, table, error) &&
              bundle_write(&job.deployment, path, &size, error);
    if (ok)
        announce(&job, path, size);
    deployment_free(&job.deployment);
    text_free(&job.misses.lines);
    return ok;
}
