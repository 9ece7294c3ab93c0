/* The explain command: what each stage makes of a workload. */
#include <stdio.h>
#include <string.h>

#include "kernels/checked.h"
#include "kernels/poly/statements.h"
#include "kernels/sample.h"
#include "results/json.h"
#include "tuner/cli/planning.h"
#include "tuner/passes/manager.h"
#include "tuner/passes/passes.h"
#include "tuner/search/enumerate.h"
#include "tuner/targets.h"

typedef enum {
    STAGE_GRAPH,
    STAGE_FUSED,
    STAGE_LOOPS,
    STAGE_ISL,
    STAGE_SCHEDULE,
    STAGE_CODE,
    STAGE_COST
} Stage;

static const char *const stage_names[] = {"graph",    "fused", "loops", "isl",
                                          "schedule", "code",  "cost",  NULL};

typedef struct {
    const Arguments *arguments;
    const char *path, *op;
    Stage stage;
    Planning planning;
    Graph graph;
    Plan plan;
    Text text;
} Explaining;

static bool explain_graph(Explaining *job, Error *error) {
    const PlanOptions *options = &job->planning.options;
    if (!model_load(job->path, &options->shapes, &job->graph, error))
        return false;
    if (!passes_run(&job->graph, &(PassOptions){options->passes, options->pass_count}, error))
        return fail_within(error, "%s", job->path);
    graph_dump(&job->graph, &job->text);
    return true;
}

static bool is_chosen(const Explaining *job, const char *const *names, int count) {
    for (int i = 0; job->op && i < count; i++)
        if (strcmp(names[i], job->op) == 0)
            return true;
    return !job->op;
}

static bool fail_unknown_op(const Explaining *job, Error *error) {
    return fail_input(error, "%s: --op: nothing at this stage is called '%s'", job->path, job->op);
}

static const char *reason_of(const Explaining *job, const NetworkStep *step) {
    return step->plan_step >= 0 && step->kind != WORK_VIEW ? job->plan.steps[step->plan_step].reason
                                                           : NULL;
}

static bool print_steps(const Explaining *job, const Network *network, Error *error) {
    cJSON *json = cJSON_CreateObject(), *steps = cJSON_AddArrayToObject(json, "steps");
    int shown = 0;
    for (int i = 0; i < network->step_count; i++) {
        const NetworkStep *step = &network->steps[i];
        const char *reason = reason_of(job, step);
        if (!is_chosen(job, step->nodes, step->node_count))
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
    bool ok = shown > 0 || !job->op || fail_unknown_op(job, error);
    (ok && job->arguments->json ? command_print_json : cJSON_Delete)(json);
    return ok;
}

static bool explain_fused(Explaining *job, Error *error) {
    Network network = {0};
    bool ok = model_plan(job->path, &job->planning.options, &job->graph, &job->plan, error) &&
              (network_outline(&job->graph, &job->plan, &job->planning.hardware, &network, error) ||
               fail_within(error, "%s", job->path)) &&
              print_steps(job, &network, error);
    network_free(&network);
    return ok;
}

static void describe_loops(const Op *op, Text *text) {
    for (LoopDim dim = 0; dim < DIM_COUNT; dim++)
        text_printf(text, "%*sfor %s in 0..%d\n", 2 * (int)dim, "", loop_dim_name(dim),
                    loop_dim_extent(op, dim) - 1);
    text_printf(text, "%*sSum[n, g, oy, ox, k] += Input * Weights\n", 2 * DIM_COUNT, "");
}

static void describe_cost(const Space *space, const Config *config, Text *text) {
    const CostModel *model = target_for(space->hardware)->model;
    Prediction prediction;
    model->predict(space, config, &prediction);
    text_printf(text, "predicted %.2f us; lower bound %.2f us; at peak %.2f us\n",
                prediction.time_us, model->bound_us(space, config, 0), model->peak_us(space));
    for (int i = 0; i < model->term_count; i++)
        text_printf(text, "  %-20s %12.2f us\n", model->terms[i], prediction.terms_us[i]);
    for (int i = 0; i < model->count_count; i++)
        text_printf(text, "  %-20s %12.0f\n", model->counts[i], prediction.counts[i]);
}

static bool describe_code(const Space *space, const Config *config, Text *text, Error *error) {
    Sample sample;
    Build build = {.checked = checked_is_marked(space->hardware)};
    Bindings bindings = {0};
    for (int i = 0; i < OPERAND_COUNT; i++)
        bindings.tensors[i].buffer =
            program_add_buffer(&build.program, "operand", BUFFER_TEMPORARY, 0, NULL);
    bool ok = sample_draw(&space->op, 1, &sample, error) &&
              space->generator->emit(space, config, &sample.constants, &bindings, &build, error);
    for (const Step *step = build.program.steps;
         ok && step < build.program.steps + build.program.step_count; step++)
        if (step->kind == STEP_NPU)
            text_printf(text, "// a job of %d tasks on core %d\n", step->job.task_count,
                        step->queue - 1);
        else
            text_printf(text, "// %s in %d parts\n", step->call.symbol, step->call.parts);
    text_printf(text, "%s", text_string(&build.source));
    build_free(&build);
    sample_free(&sample);
    return ok;
}

/* The table's configuration if it has one, and otherwise the model's pick. */
static bool pick_config(Explaining *job, const Space *space, Config *config, Error *error) {
    Text key = {0};
    space_key(space, &key);
    const TableEntry *entry = table_find(&job->planning.table, text_string(&key));
    text_free(&key);
    cJSON *knobs = entry ? cJSON_Parse(entry->config) : NULL;
    bool ok = !entry || config_from_json(space, knobs, config, error);
    cJSON_Delete(knobs);
    if (!ok)
        return false;
    if (!entry)
        *config = enumerate_best(space, target_for(space->hardware)->model).config;
    text_printf(&job->text, "// %s: ", entry ? "the table's" : "the cost model's pick");
    config_describe(space, config, &job->text);
    text_printf(&job->text, "\n");
    return true;
}

static bool describe_kernel(Explaining *job, const Op *op, Error *error) {
    const Hardware *hardware = &job->planning.hardware;
    Space space;
    Config config;
    if (!space_open(&space, target_for(hardware)->generator, hardware, op,
                    job->planning.options.threads, error))
        return false;
    bool ok = pick_config(job, &space, &config, error);
    if (ok && job->stage == STAGE_COST)
        describe_cost(&space, &config, &job->text);
    else if (ok)
        ok = describe_code(&space, &config, &job->text, error);
    space_close(&space);
    return ok;
}

static bool describe_task(Explaining *job, const Task *task, Error *error) {
    text_printf(&job->text, "%s// ", job->text.length ? "\n" : "");
    op_describe(&task->op, &job->text);
    text_printf(&job->text, "\n");
    switch (job->stage) {
    case STAGE_LOOPS:
        describe_loops(&task->op, &job->text);
        return true;
    case STAGE_ISL:
        return poly_describe_sets(&task->op, &job->text, error);
    case STAGE_SCHEDULE:
        return poly_describe_schedule(&task->op, &job->text, error);
    default:
        return describe_kernel(job, &task->op, error);
    }
}

static bool find_tasks(Explaining *job, Workload *workload, Error *error) {
    const PlanOptions *options = &job->planning.options;
    if (!workload_is_model(job->path)) {
        bool ok = workload_load(job->path, &options->shapes, workload, error);
        if (ok && options->fp16)
            workload_to_fp16(workload);
        return ok;
    }
    if (!model_plan(job->path, options, &job->graph, &job->plan, error))
        return false;
    for (int i = 0; i < job->plan.step_count; i++) {
        const PlanStep *step = &job->plan.steps[i];
        for (int node = 0;
             step->group.kind == GROUP_DENSE && !step->fallback && node < step->group.node_count;
             node++)
            workload_add(workload, &step->group.op, job->graph.nodes[step->group.nodes[node]].name,
                         node == 0);
    }
    return true;
}

static bool explain_tasks(Explaining *job, Error *error) {
    Workload workload = {0};
    bool ok = find_tasks(job, &workload, error);
    for (int i = 0; ok && i < workload.task_count; i++) {
        const Task *task = &workload.tasks[i];
        if (is_chosen(job, task->names, task->name_count))
            ok = describe_task(job, task, error) || fail_within(error, "%s", task->names[0]);
    }
    workload_free(&workload);
    return ok && (job->text.length || !job->op || fail_unknown_op(job, error));
}

static void print_text(const Explaining *job) {
    if (!job->arguments->json) {
        fputs(text_string(&job->text), stdout);
        return;
    }
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "stage", stage_names[job->stage]);
    cJSON_AddStringToObject(json, "text", text_string(&job->text));
    command_print_json(json);
}

static bool explain(Explaining *job, Error *error) {
    if (job->stage <= STAGE_FUSED && !workload_is_model(job->path))
        return fail_input(error, "%s: --stage %s needs an ONNX model", job->path,
                          stage_names[job->stage]);
    if (!planning_open(&job->planning, job->arguments, option_text(job->arguments, "hw", NULL),
                       error))
        return false;
    job->planning.options.skip_configs = true;
    if (job->stage == STAGE_FUSED)
        return explain_fused(job, error);
    if (!(job->stage == STAGE_GRAPH ? explain_graph : explain_tasks)(job, error))
        return false;
    print_text(job);
    return true;
}

static bool run_explain(const Arguments *arguments, Error *error) {
    Explaining job = {arguments, arguments->operands[0], option_text(arguments, "op", NULL),
                      option_choice(arguments, "stage", STAGE_FUSED)};
    bool ok = explain(&job, error);
    text_free(&job.text);
    plan_free(&job.plan);
    graph_free(&job.graph);
    planning_close(&job.planning);
    return ok;
}

static const Option explain_options[] = {
    {"stage", "STAGE", "what to show", stage_names, .required = true},
    {"op", "NAME", "only what serves this row or node (not for the stage graph)"},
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
    .examples = (const char *const[]){"nputune explain model.onnx --stage fused",
                                      "nputune explain ops.csv --op conv3 --stage code", NULL},
    .run = run_explain,
};
