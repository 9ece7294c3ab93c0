/* The run command: a whole model on a device. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "hw/bundle/bundle.h"
#include "kernels/checked.h"
#include "results/json.h"
#include "tuner/cli/bundles.h"
#include "tuner/cli/planning.h"
#include "tuner/cli/tensor_files.h"
#include "tuner/dynamic/request.h"
#include "tuner/passes/passes.h"
#include "tuner/precision/record.h"
#include "tuner/runner/files.h"
#include "tuner/targets.h"

enum { MISSES_SHOWN = 8, MAPPED_FROM_BYTES = 128 << 10 };

typedef struct {
    const Arguments *arguments;
    const char *model;
    Planning planning;
    RunOptions options;
    TensorFiles inputs;
    const char **misses; /* each a node and its key */
    int miss_count;
    Table table;   /* as it is read before the device is opened */
    Shapes shapes; /* the table's */
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS];
    bool has_sizes;      /* the run's shape is one of those that their symbols span */
    const char *program; /* "static", "specialised" or "generic" */
    Network network;
    RunResult result;
    const char **paths; /* of the outputs, or NULL */
    Arena arena;
} Running;

static bool read_shapes(Running *job, Error *error) {
    const char *path = option_text(job->arguments, "table", NULL);
    return !path || (table_read_or_folder(path, &job->table, error) &&
                     (shapes_from_table(&job->table, &job->shapes, error) ||
                      fail_within(error, "%s", path)));
}

static bool load_model(Running *job, Graph *graph, Error *error) {
    ShapeOptions options;
    options.shapes = option_list(job->arguments, "shape", &options.shape_count);
    options.dims = option_list(job->arguments, "dim", &options.dim_count);
    tensor_files_bind_shapes(&job->inputs, &options);
    job->has_sizes =
        job->shapes.symbol_count &&
        request_find_sizes(job->model, &job->shapes, &options, job->sizes, &job->arena);
    if (mixed_load_model(&job->table, option_text(job->arguments, "table", NULL), job->model,
                         &options, graph, error))
        return pass_require_small_interface(graph, error) || fail_within(error, "%s", job->model);
    for (int i = 0; i < job->inputs.count; i++) {
        const TensorFile *input = &job->inputs.items[i];
        const char *option =
            arena_printf(&job->arena, "--shape %s:", input->shape ? input->shape : "");
        Error cause = *error;
        const char *at = strstr(cause.message, option);
        if (at && input->shape)
            return fail_input(error, "%s: --input %s=%s, of shape %s:%s", job->model, input->name,
                              input->path, strrchr(input->shape, '=') + 1, at + strlen(option));
    }
    return false;
}

static bool make_input(Running *job, const Value *value, int index, Tensor *tensor, Error *error) {
    TensorFile *given = tensor_files_find(&job->inputs, value->name);
    if (!given) {
        log_note("Input '%s' gets random values; give it with --input %s=FILE.npy", value->name,
                 value->name);
        *tensor = value->tensor;
        tensor->content = NULL;
        return tensor_randomise(tensor, (uint64_t)index, error);
    }
    *tensor = given->tensor;
    given->tensor.content = NULL;
    if (tensor->type == value->tensor.type)
        return true;
    log_note("%s holds %s, and is converted to the model's %s", given->path,
             element_name(tensor->type), element_name(value->tensor.type));
    return tensor_convert(tensor, value->tensor.type, error) ||
           fail_within(error, "%s", given->path);
}

static bool make_inputs(Running *job, const Graph *graph, Tensor *inputs, Error *error) {
    for (int i = 0; i < graph->input_count; i++)
        if (!make_input(job, &graph->values[graph->inputs[i]], i, &inputs[i], error))
            return false;
    const TensorFile *stray = tensor_files_left_over(&job->inputs);
    return !stray || fail_input(error, "%s has no input '%s'", job->model, stray->name);
}

static bool check_misses(Running *job, Error *error) {
    Text list = {0};
    for (int i = 0; i < job->miss_count && i < MISSES_SHOWN; i++)
        text_printf(&list, "\n  %s", job->misses[i]);
    if (job->miss_count > MISSES_SHOWN)
        text_printf(&list, "\n  and %d more", job->miss_count - MISSES_SHOWN);
    const char *table = option_text(job->arguments, "table", NULL);
    bool fatal = job->miss_count && option_given(job->arguments, "strict");
    if (!table)
        log_note("No table: using the cost model's picks. 'nputune tune' makes one for --table.");
    else if (fatal)
        error_set(error, ERROR_INPUT, "--strict: %s has no entry for:%s", table, list.data);
    else if (job->miss_count)
        log_warning("%s has no entry for these, which use the cost model's picks:%s", table,
                    list.data);
    text_free(&list);
    return !fatal;
}

/* Names the first layer that the NPU cannot run. */
static void show_refusals(const Graph *graph, const Plan *plan) {
    const PlanStep *first = NULL;
    int count = 0;
    for (const PlanStep *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->refusal && count++ == 0)
            first = step;
    if (first)
        log_warning("the NPU cannot take %d of the layers, so the CPU does; 'nputune explain "
                    "--stage fused' has each reason. %s: %s",
                    count, graph->nodes[first->group.nodes[0]].name, first->refusal);
}

static bool build_static(Running *job, Graph *graph, const Tensor *inputs, Error *error) {
    const Shape *hot = job->has_sizes ? shapes_find_hot(&job->shapes, job->sizes) : NULL;
    PlanOptions options = job->planning.options;
    Table table;
    if (hot) {
        table = shape_table(options.table, hot);
        options.table = &table;
    } else if (job->shapes.symbol_count) {
        log_warning("the table has no program for this shape, so one is made for it");
    }
    job->program = hot ? "specialised" : "static";
    Plan plan = {0};
    bool ok = graph_plan(graph, &options, &plan, error) || fail_within(error, "%s", job->model);
    for (const PlanStep *step = plan.steps; ok && step < plan.steps + plan.step_count; step++)
        if (plan_step_is_miss(step))
            *ARRAY_PUSH(job->misses, job->miss_count) = arena_printf(
                &job->arena, "%s (%s)", graph->nodes[step->group.nodes[0]].name, step->key);
    if (ok)
        show_refusals(graph, &plan);
    ok = ok && check_misses(job, error) &&
         (network_build(graph, &plan, options.hardware, inputs, &job->network, error) ||
          fail_within(error, "%s", job->model));
    plan_free(&plan);
    return ok;
}

static bool build_generic(Running *job, Family *family, const Tensor *inputs, Error *error) {
    FamilyReport report;
    bool ok = family_network(family, job->sizes, inputs, &report, error);
    for (int i = 0; i < report.miss_count; i++)
        *ARRAY_PUSH(job->misses, job->miss_count) = arena_strdup(&job->arena, report.misses[i]);
    job->program = "generic";
    job->network = report.network;
    report.network = (Network){0};
    family_report_free(&report);
    return ok && check_misses(job, error);
}

/* Takes the program that a bundle would, if there is one. */
static bool build_program(Running *job, Graph *graph, const Tensor *inputs, Error *error) {
    if (!job->has_sizes || !job->shapes.has_generic || shapes_find_hot(&job->shapes, job->sizes))
        return build_static(job, graph, inputs, error);
    Family *family = family_open_shapes(job->model, &job->planning.options, &job->shapes, error);
    if (family)
        family_use_band(family, shapes_find_band(&job->shapes, job->sizes));
    bool ok =
        family && (family_takes(family, job->sizes) ? build_generic(job, family, inputs, error)
                                                    : build_static(job, graph, inputs, error));
    family_close(family);
    return ok;
}

/* A bad model is refused before the device is opened and probed. The graph, with its own copy of
 * the weights, is gone before the device loads the program. */
static bool build_network(Running *job, Error *error) {
    Graph graph = {0};
    bool ok = read_shapes(job, error) && load_model(job, &graph, error) &&
              planning_open(&job->planning, job->arguments, NULL, error);
    int count = graph.input_count;
    Tensor *inputs = arena_alloc(&job->arena, (size_t)count * sizeof *inputs);
    ok = ok && make_inputs(job, &graph, inputs, error) && build_program(job, &graph, inputs, error);
    for (int i = 0; i < count; i++)
        tensor_release(&inputs[i]);
    graph_free(&graph);
    return ok;
}

static bool write_outputs(Running *job, const char *folder, Error *error) {
    const Network *network = &job->network;
    NameTable taken = {0};
    job->paths = arena_alloc(&job->arena, (size_t)network->output_count * sizeof(char *));
    bool ok = true;
    for (int i = 0; ok && i < network->output_count; i++) {
        Tensor tensor = network_output(network, &job->result, i);
        job->paths[i] = output_path(folder, network->outputs[i].name, &taken, &job->arena);
        ok = tensor_write_npy(job->paths[i], &tensor, error);
        tensor_release(&tensor);
    }
    names_free(&taken);
    return ok;
}

/* On the emulator the CPU's steps take their estimates. */
static Source step_source(const Running *job, const NetworkStep *step) {
    Source source = job->planning.device->source;
    return job->planning.device->deterministic && step->target == TARGET_CPU ? SOURCE_PREDICTED
                                                                             : source;
}

static double steps_ms(const Running *job) {
    double sum_us = 0;
    for (int i = 0; i < job->network.step_count; i++)
        sum_us += network_step_us(&job->network, &job->result, &job->network.steps[i]);
    return sum_us / 1e3;
}

static void print_json(const Running *job) {
    const Network *network = &job->network;
    Source source = job->planning.device->source;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "min_ms", round_for_output(job->result.min_us / 1e3));
    cJSON_AddNumberToObject(json, "median_ms", round_for_output(job->result.median_us / 1e3));
    cJSON_AddNumberToObject(json, "steps_ms", round_for_output(steps_ms(job)));
    cJSON_AddStringToObject(json, "source", source_name(source));
    if (source == SOURCE_EMULATED)
        cJSON_AddStringToObject(json, "note", emulated_note);
    cJSON_AddStringToObject(json, "program", job->program);
    cJSON_AddItemToObject(json, "mixed", mixed_record(&job->table));
    cJSON *sizes = job->has_sizes ? cJSON_AddObjectToObject(json, "sizes") : NULL;
    for (int i = 0; sizes && i < job->shapes.symbol_count; i++)
        cJSON_AddNumberToObject(sizes, job->shapes.symbols[i].name, (double)job->sizes[i]);
    cJSON_AddBoolToObject(json, "checked", network->build.checked);
    cJSON_AddNumberToObject(json, "threads", job->planning.options.threads);
    cJSON_AddNumberToObject(json, "arena_bytes", (double)network->arena_bytes);
    cJSON_AddNumberToObject(json, "table_misses", job->miss_count);
    cJSON_AddItemToObject(json, "misses", json_from_names(job->misses, job->miss_count));
    cJSON *outputs = cJSON_AddObjectToObject(json, "outputs");
    for (int i = 0; job->paths && i < network->output_count; i++)
        cJSON_AddStringToObject(outputs, network->outputs[i].name, job->paths[i]);
    cJSON *steps = cJSON_AddArrayToObject(json, "steps");
    for (int i = 0; i < network->step_count; i++) {
        const NetworkStep *step = &network->steps[i];
        cJSON_AddItemToArray(steps, step_to_json(step, network_step_us(network, &job->result, step),
                                                 step_source(job, step)));
    }
    command_print_json(json);
}

static void print_text(const Running *job) {
    const Network *network = &job->network;
    const Device *device = job->planning.device;
    step_print_heading();
    for (const NetworkStep *step = network->steps; step < network->steps + network->step_count;
         step++)
        if (step->kind != WORK_VIEW)
            step_print(step, network_step_us(network, &job->result, step), step_source(job, step));
    for (int i = 0; job->paths && i < network->output_count; i++)
        printf("Output '%s': %s\n", network->outputs[i].name, job->paths[i]);
    if (job->has_sizes) {
        Arena arena = {0};
        printf("Program: %s, at %s\n", job->program,
               shapes_describe(&job->shapes, job->sizes, &arena));
        arena_free(&arena);
    }
    printf("Sum of steps: %.3f ms\n", steps_ms(job));
    printf("Whole model: median %.3f ms, least %.3f ms (%s; runs: %d, threads: %d)\n",
           job->result.median_us / 1e3, job->result.min_us / 1e3, source_name(device->source),
           device->deterministic ? 1 : job->options.repeat, job->planning.options.threads);
    if (device->source == SOURCE_EMULATED)
        puts(emulated_note);
    if (network->build.checked)
        puts(checked_note);
}

static bool execute(Running *job, Error *error) {
    const Arguments *arguments = job->arguments;
    const char *folder = option_text(arguments, "output-dir", NULL);
    if (option_given(arguments, "strict") && !option_given(arguments, "table"))
        return fail_input(error, "--strict needs --table");
    if (!option_int(arguments, "repeat", 1, RUN_MAX_REPEAT, &job->options.repeat, error) ||
        !option_int(arguments, "warm-up", 0, RUN_MAX_REPEAT, &job->options.warm_up, error) ||
        !tensor_files_read(job->arguments, "input", &job->inputs, error) ||
        (folder && !file_make_folder(folder, error)) || !build_network(job, error))
        return false;
    Device *device = job->planning.device;
    if (!device->run(device, &job->network.build.program, &job->options, &job->result, error))
        return fail_within(error, "%s", job->model);
    return !folder || write_outputs(job, folder, error);
}

static bool run_model(const Arguments *arguments, Error *error) {
    if (bundle_recognise(arguments->operands[0]))
        return run_bundle(arguments, error);
    Running job = {arguments, arguments->operands[0],
                   .options = {.warm_up = 2, .repeat = 10, .time_steps = true}};
    if (option_given(arguments, "checked"))
        job.options = (RunOptions){.repeat = 1, .time_steps = true};
    mallopt(M_MMAP_THRESHOLD, MAPPED_FROM_BYTES); /* so that freed weights return to the system */
    bool ok = execute(&job, error);
    if (ok)
        (arguments->json ? print_json : print_text)(&job);
    tensor_files_free(&job.inputs);
    free(job.misses);
    run_result_free(&job.result);
    network_free(&job.network);
    shapes_free(&job.shapes);
    table_free(&job.table);
    planning_close(&job.planning);
    arena_free(&job.arena);
    return ok;
}

static const Option run_options[] = {
    {"table", "FILE", "a tuned table or its folder (default: the cost model's picks)"},
    {"strict", NULL, "fail if the table lacks a layer"},
    {"other-cpu", NULL, "accept a bundle that was tuned for another model of CPU"},
    {"checked", NULL, "build slow kernels that assert bounds, ranges and int32 sums"},
    {"device", "DEV", "where to run (default: cpu, or dma-sim for a dma-npu)"},
    {"hw", "HW", "the chip that dma-sim simulates (default: the table's, or npu-256)"},
    {"threads", "N", "for each kernel (default: the table's, or all the device's cores)"},
    {"input", "NAME=FILE.npy", "an input, which also binds its shape (default: random values)",
     .repeatable = true},
    {"output-dir", "DIR", "write each output there as a .npy file"},
    {"repeat", "N", "timed runs (default: 10)"},
    {"warm-up", "N", "untimed runs before them (default: 2)"},
    {"shape", "INPUT=SIZES", "bind an input's shape, such as x=1x3x640x640", .repeatable = true},
    {"dim", "NAME=SIZE", "bind a symbolic dimension", .repeatable = true},
    {"pass", "NAME=on|off", "switch a graph pass", .repeatable = true},
    {"precision", "TYPE", "run fp32 layers in this type, as an NPU needs", precision_names},
    {"selection", "HOW", "how fusions are chosen (default: cost)", selection_names},
    {"placement", "HOW", "cost lets layers leave the NPU (default: npu)", placement_names},
    {0},
};

const Command run_command = {
    .name = "run",
    .operands = "MODEL.onnx|BUNDLE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "run a whole model, and time each step",
    .options = run_options,
    .examples = (const char *const[]){"nputune run model.onnx --input x=x.npy --output-dir out",
                                      "nputune run model.onnx --table tuned/table.json --strict",
                                      "nputune run model.bundle --input x=x.npy --output-dir out",
                                      "nputune run model-int8.onnx --device rknpu-emu", NULL},
    .run = run_model,
};
