/* The explain command: what each stage makes of a workload. */
#include "tuner/cli/explain.h"

#include <stdio.h>

#include "tuner/passes/manager.h"
#include "tuner/passes/passes.h"
#include "tuner/precision/record.h"
#include "tuner/targets.h"

static const char *const stage_names[] = {"graph", "fused", "loops", "isl", "schedule",
                                          "code",  "cost",  "all",   NULL};

static bool load_model(const Explaining *job, Graph *graph, Error *error) {
    const PlanOptions *options = &job->planning.options;
    return mixed_load_model(options->table, option_text(job->arguments, "table", NULL), job->path,
                            &options->shapes, graph, error);
}

static bool explain_graph(Explaining *job, Error *error) {
    const PlanOptions *options = &job->planning.options;
    Graph graph = {0};
    bool ok = load_model(job, &graph, error) &&
              (passes_run(&graph, &(PassOptions){options->passes, options->pass_count}, error) ||
               fail_within(error, "%s", job->path));
    if (ok)
        graph_dump(&graph, &job->text);
    graph_free(&graph);
    return ok;
}

static const char *reason_of(const Explaining *job, const NetworkStep *step) {
    return step->plan_step >= 0 && step->kind != WORK_VIEW ? job->plan.steps[step->plan_step].reason
                                                           : NULL;
}

static bool print_steps(const Explaining *job, const Network *network, Error *error) {
    cJSON *steps = cJSON_AddArrayToObject(job->json, "steps");
    int shown = 0;
    for (int i = 0; i < network->step_count; i++) {
        const NetworkStep *step = &network->steps[i];
        const char *reason = reason_of(job, step);
        if (!explain_is_chosen(job, step->nodes, step->node_count))
            continue;
        if (job->arguments->json) {
            cJSON *item = step_to_json(step, step->time_us, step->source);
            cJSON_AddStringToObject(item, "reason", reason ? reason : "");
            cJSON_AddItemToArray(steps, item);
        } else {
            if (shown == 0)
                step_print_heading();
            step_print(step, step->time_us, step->source);
            if (reason && *reason)
                printf("%39s%s\n", "", reason);
        }
        shown++;
    }
    return shown > 0 || !job->op || explain_fail_unknown_op(job, error);
}

static bool explain_fused(Explaining *job, Error *error) {
    Network network = {0};
    bool ok = (network_outline(&job->graph, &job->plan, &job->planning.hardware, &network, error) ||
               fail_within(error, "%s", job->path)) &&
              print_steps(job, &network, error);
    network_free(&network);
    return ok;
}

/* Prints the stage, or with --json puts it in the object JSON. */
static bool explain_stage(Explaining *job, Stage stage, cJSON *json, Error *error) {
    job->json = json;
    cJSON_AddStringToObject(json, "stage", stage_names[stage]);
    bool ok = stage > STAGE_FUSED || !workload_is_model(job->path)
                  ? explain_tasks(job, stage, error)
                  : (stage == STAGE_GRAPH ? explain_graph : explain_fused)(job, error);
    if (ok && job->arguments->json)
        cJSON_AddStringToObject(json, "text", text_string(&job->text));
    else if (ok)
        fputs(text_string(&job->text), stdout);
    text_free(&job->text);
    return ok;
}

static bool explain_all(Explaining *job, cJSON *json, Error *error) {
    cJSON *stages = cJSON_AddArrayToObject(json, "stages");
    for (Stage stage = 0; stage < STAGE_ALL && !job->refusal; stage++) {
        if (!job->arguments->json)
            printf("%s== %s ==\n", stage ? "\n" : "", stage_names[stage]);
        cJSON *item = cJSON_CreateObject();
        cJSON_AddItemToArray(stages, item);
        if (!explain_stage(job, stage, item, error))
            return false;
    }
    return true;
}

static bool prepare(Explaining *job, Stage stage, Error *error) {
    if (job->config && stage <= STAGE_FUSED)
        return fail_input(error, "--config has no bearing on --stage %s", stage_names[stage]);
    if (!planning_open(&job->planning, job->arguments, option_text(job->arguments, "hw", NULL),
                       error))
        return false;
    job->planning.options.skip_configs = true;
    if (!workload_is_model(job->path))
        return explain_find_tasks(job, error);
    if (!planning_follow_shape(&job->planning, job->path, job->planning.options.shapes, error))
        return false;
    return stage == STAGE_GRAPH ||
           (load_model(job, &job->graph, error) &&
            (graph_plan(&job->graph, &job->planning.options, &job->plan, error) ||
             fail_within(error, "%s", job->path)) &&
            (stage == STAGE_FUSED || explain_find_tasks(job, error)));
}

static bool run_explain(const Arguments *arguments, Error *error) {
    Explaining job = {arguments, arguments->operands[0], option_text(arguments, "op", NULL),
                      option_text(arguments, "config", NULL)};
    Stage stage = option_choice(arguments, "stage", job.config ? STAGE_COST : STAGE_ALL);
    cJSON *json = cJSON_CreateObject();
    bool ok = prepare(&job, stage, error) &&
              (stage == STAGE_ALL ? explain_all(&job, json, error)
                                  : explain_stage(&job, stage, json, error));
    (ok && arguments->json ? command_print_json : cJSON_Delete)(json);
    store_close(job.store);
    workload_free(&job.workload);
    plan_free(&job.plan);
    graph_free(&job.graph);
    planning_close(&job.planning);
    (void)fflush(stdout);
    return ok && (!job.refusal || fail_input(error, "--config is illegal: %s", job.refusal));
}

static const Option explain_options[] = {
    {"stage", "STAGE", "what to show (default: all, or cost with --config)", stage_names},
    {"op", "NAME", "only what serves this row or node (not for the stage graph)"},
    {"config", "POINT", "this point: KNOB=VALUE,..., JSON or default; the rest are the winner's"},
    {"table", "FILE", "take times and configurations from this table or folder"},
    {"checked", NULL, "build slow kernels that assert bounds, ranges and int32 sums"},
    {"device", "DEV", "the device to plan for (default: cpu)"},
    {"hw", "HW", "plan for this description, and open no device"},
    {"threads", "N", "for each kernel (default: the table's, or all the cores)"},
    {"shape", "INPUT=SIZES", "bind an input's shape, such as x=1x3x640x640", .repeatable = true},
    {"dim", "NAME=SIZE", "bind a symbolic dimension", .repeatable = true},
    {"pass", "NAME=on|off", "switch a graph pass", .repeatable = true},
    {"precision", "TYPE", "plan fp32 layers in this type, as an NPU needs", precision_names},
    {"selection", "HOW", "how fusions are chosen (default: cost)", selection_names},
    {"placement", "HOW", "cost lets layers leave the NPU (default: npu)", placement_names},
    {0},
};

const Command explain_command = {
    .name = "explain",
    .operands = "WORKLOAD",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "show a model's graph or plan, or an operator's loops, code or cost",
    .options = explain_options,
    .examples =
        (const char *const[]){
            "nputune explain model.onnx --stage fused",
            "nputune explain ops.csv --op conv3 --stage code",
            "nputune explain ops.csv --op conv3 --table tuned --config tile_rows=4", NULL},
    .run = run_explain,
};
