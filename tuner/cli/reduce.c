/* The reduce command: from a wrong result to the step that causes it, and a small reproducer. */
#include "tuner/reduce/reduce.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "results/json.h"
#include "tuner/cli/planning.h"
#include "tuner/cli/tensor_files.h"
#include "tuner/passes/passes.h"
#include "tuner/reduce/finding.h"
#include "tuner/reduce/suspects.h"
#include "tuner/runner/files.h"
#include "tuner/targets.h"

enum { DEFAULT_TIME_LIMIT_S = 300, MAX_TIME_LIMIT_S = 1000000 };

typedef struct {
    const Arguments *arguments;
    const char *workload;
    Planning planning;
    Reducer reducer;
    Finding finding;
    const char *subject; /* the row or node at fault, where kernels are reduced */
    TensorFiles inputs, expected;
    Arena arena;
} Reducing;

/* Leaves TENSOR alone unless one of FILES names VALUE. */
static bool take_file(const TensorFiles *files, const Value *value, Tensor *tensor, Error *error) {
    TensorFile *file = tensor_files_find(files, value->name);
    if (!file)
        return true;
    *tensor = file->tensor;
    file->tensor.content = NULL;
    if (tensor->rank != value->tensor.rank ||
        memcmp(tensor->dims, value->tensor.dims, (size_t)tensor->rank * sizeof(Dim)) != 0)
        return fail_input(error, "%s: its shape is not that of '%s'", file->path, file->name);
    return tensor->type == value->tensor.type ||
           tensor_convert(tensor, value->tensor.type, error) ||
           fail_within(error, "%s", file->path);
}

static bool take_files(Reducing *job, const Graph *graph, Tensor *inputs, Tensor *expected,
                       Error *error) {
    for (int i = 0; i < graph->input_count; i++)
        if (!take_file(&job->inputs, &graph->values[graph->inputs[i]], &inputs[i], error))
            return false;
    for (int i = 0; i < graph->output_count; i++)
        if (!take_file(&job->expected, &graph->values[graph->outputs[i]], &expected[i], error))
            return false;
    const TensorFile *stray = tensor_files_left_over(&job->inputs);
    if (stray)
        return fail_input(error, "--input: there is no input '%s'", stray->name);
    stray = tensor_files_left_over(&job->expected);
    if (stray)
        return fail_input(error, "--expect: there is no output '%s'", stray->name);
    for (int i = 0; i < graph->input_count; i++) {
        const Value *value = &graph->values[graph->inputs[i]];
        if (inputs[i].content)
            continue;
        if (option_given(job->arguments, "expect"))
            return fail_input(error, "--expect needs --input %s=FILE.npy", value->name);
        inputs[i] = value->tensor;
        if (!tensor_randomise(&inputs[i], (uint64_t)i, error))
            return false;
    }
    return true;
}

static bool reduce_whole_model(Reducing *job, Error *error) {
    if (!tensor_files_read(job->arguments, "input", &job->inputs, error) ||
        !tensor_files_read(job->arguments, "expect", &job->expected, error))
        return false;
    Graph graph = {0};
    ShapeOptions shapes = job->planning.options.shapes;
    tensor_files_bind_shapes(&job->inputs, &shapes);
    bool ok = model_load(job->workload, &shapes, &graph, error) &&
              planning_follow_shape(&job->planning, job->workload, shapes, error);
    int count = graph.input_count + graph.output_count;
    Tensor *inputs = arena_alloc(&job->arena, (size_t)count * sizeof *inputs);
    Tensor *expected = inputs + graph.input_count;
    SuspectModel model = {&graph, inputs, expected, job->planning.options};
    ok = ok && ((take_files(job, &graph, inputs, expected, error) &&
                 reduce_model(&job->reducer, &model, &job->finding, error)) ||
                fail_within(error, "%s", job->workload));
    for (int i = 0; i < count; i++)
        tensor_release(&inputs[i]);
    graph_free(&graph);
    return ok;
}

/* A model's tasks depend on its plan, so its entries and trials are found by name alone. */
static bool find_suspects(Reducing *job, Workload *workload, Suspects *suspects, Error *error) {
    Planning *planning = &job->planning;
    const char *config = option_text(job->arguments, "config", NULL);
    struct stat status;
    bool is_folder = stat(job->workload, &status) == 0 && S_ISDIR(status.st_mode);
    if (option_given(job->arguments, "input") || option_given(job->arguments, "expect"))
        return fail_input(error, "--input and --expect are for a whole model");
    if ((!is_folder || config) &&
        !workload_load(job->workload, &planning->options.shapes, workload, error))
        return false;
    const Workload *rows = is_folder || workload_is_model(job->workload) ? NULL : workload;
    if (config && planning->options.fp16)
        workload_to_fp16(workload);
    if (config)
        return suspects_from_config(suspects, workload, config, planning->options.threads, error);
    if (option_given(job->arguments, "table"))
        return suspects_from_table(suspects, rows, planning->options.table, error);
    return suspects_from_store(suspects, rows, is_folder ? job->workload : job->reducer.folder,
                               &planning->hardware, error);
}

/* Reduces the first that fails. */
static bool reduce_kernels(Reducing *job, Error *error) {
    Finding *finding = &job->finding;
    Workload workload = {0};
    Suspects suspects = {&job->planning.hardware, option_text(job->arguments, "op", NULL)};
    bool ok = find_suspects(job, &workload, &suspects, error);
    int done = 0;
    for (; ok && done < suspects.count && finding->kind == FAULT_NONE &&
           (done == 0 || finding_has_time(finding, &job->reducer));
         done++) {
        job->subject = arena_strdup(&job->arena, suspects.items[done].name);
        ok = reduce_kernel(&job->reducer, &suspects.items[done].kernel, finding, error) ||
             fail_within(error, "%s", job->subject);
    }
    if (suspects.count == 0)
        finding_note(finding, "No trial of the tuning failed.");
    else if (done < suspects.count)
        finding_note(finding, arena_printf(&finding->arena, "Kernels not looked at: %d.",
                                           suspects.count - done));
    free(suspects.items);
    arena_free(&suspects.arena);
    workload_free(&workload);
    return ok;
}

/* The options that a reproducer needs again. Kernels carry their own point and type. */
static const char *lasting_flags(Reducing *job, bool whole_model) {
    static const char *const names[] = {"device",    "hw",        "table",    "pass",
                                        "precision", "selection", "placement"};
    const char *flags = option_given(job->arguments, "checked") ? " --checked" : "";
    for (int i = 0; i < (whole_model ? COUNT_OF(names) : 3); i++) {
        int count;
        const char *const *values = option_list(job->arguments, names[i], &count);
        for (int j = 0; j < count; j++)
            flags = arena_printf(&job->arena, "%s --%s %s", flags, names[i],
                                 shell_word(values[j], &job->arena));
    }
    return flags;
}

static void print_json(const Reducing *job) {
    const Finding *finding = &job->finding;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddBoolToObject(json, "fault", finding->kind != FAULT_NONE);
    cJSON_AddStringToObject(json, "kind", fault_kind_name(finding->kind));
    const char *const texts[][2] = {{"step", finding->step},
                                    {"op", finding->step ? job->subject : NULL},
                                    {"symptom", finding->symptom},
                                    {"smallest", finding->smallest},
                                    {"command", finding->command}};
    for (int i = 0; i < COUNT_OF(texts); i++)
        if (texts[i][1])
            cJSON_AddStringToObject(json, texts[i][0], texts[i][1]);
    cJSON_AddItemToObject(json, "files", json_from_names(finding->files, finding->file_count));
    cJSON_AddItemToObject(json, "notes", json_from_names(finding->notes, finding->note_count));
    cJSON_AddNumberToObject(json, "runs", finding->runs);
    cJSON_AddBoolToObject(json, "complete", !finding->cut_short);
    command_print_json(json);
}

static void print_text(const Reducing *job) {
    const Finding *finding = &job->finding;
    if (finding->kind == FAULT_NONE)
        printf("No fault found (runs: %d).\n", finding->runs);
    else if (finding->kind == FAULT_PLAINEST)
        printf("Fault found: even %s is wrong.\n", finding->step);
    else
        printf("Fault found: the first step that breaks it is %s '%s'.\n",
               fault_kind_name(finding->kind), finding->step);
    if (finding->step && job->subject)
        printf("  Operator:  %s\n", job->subject);
    if (finding->symptom)
        printf("  Symptom:   %s\n", finding->symptom);
    if (finding->command)
        printf("  Smallest:  %s\n  Reproduce: %s\n", finding->smallest, finding->command);
    for (int i = 0; i < finding->note_count; i++)
        puts(finding->notes[i]);
    if (finding->cut_short)
        puts("The time limit ended the search early; a larger --time-limit looks further.");
}

/* The table in a folder that is to be reduced, which describes a simulated chip; or NULL. */
static const char *own_table(Reducing *job) {
    const char *path = arena_printf(&job->arena, "%s/table.json", job->workload);
    return !option_given(job->arguments, "table") && access(path, F_OK) == 0 ? path : NULL;
}

static bool execute(Reducing *job, Error *error) {
    const Arguments *arguments = job->arguments;
    double start = clock_seconds(), limit = DEFAULT_TIME_LIMIT_S;
    const char *own = own_table(job);
    if (!option_real(arguments, "time-limit", 0, MAX_TIME_LIMIT_S, &limit, error) ||
        !planning_open_with(&job->planning, arguments, NULL, option_text(arguments, "table", own),
                            error))
        return false;
    job->reducer = (Reducer){job->planning.device, &job->planning.hardware,
                             option_text(arguments, "out", NULL), .deadline = start + limit};
    bool whole_model = workload_is_model(job->workload) && !option_given(arguments, "op") &&
                       !option_given(arguments, "config");
    job->reducer.flags = lasting_flags(job, whole_model);
    if (own)
        job->reducer.flags = arena_printf(&job->arena, "%s --table %s", job->reducer.flags,
                                          shell_word(own, &job->arena));
    return file_make_folder(job->reducer.folder, error) &&
           (whole_model ? reduce_whole_model : reduce_kernels)(job, error);
}

static bool reduce(const Arguments *arguments, Error *error) {
    Reducing job = {arguments, arguments->operands[0]};
    bool ok = execute(&job, error);
    if (ok)
        (arguments->json ? print_json : print_text)(&job);
    tensor_files_free(&job.inputs);
    tensor_files_free(&job.expected);
    arena_free(&job.finding.arena);
    planning_close(&job.planning);
    arena_free(&job.arena);
    return ok;
}

static const Option reduce_options[] = {
    {"out", "DIR", "where the reproducer is saved", .required = true},
    {"table", "FILE", "a tuned table or its folder"},
    {"op", "NAME", "reduce only the kernel of this row or node"},
    {"config", "KNOBS", "that kernel's point, as knob=value,... or JSON"},
    {"device", "DEV", "where to run (default: cpu)"},
    {"hw", "HW", "the chip that a simulator stands for"},
    {"input", "NAME=FILE.npy", "a model's input (default: random values)", .repeatable = true},
    {"expect", "NAME=FILE.npy", "what a model's output should be", .repeatable = true},
    {"checked", NULL, "build kernels that assert their bounds and ranges"},
    {"time-limit", "SECONDS", "then name the step and save what there is (default: 300)"},
    {"threads", "N", "for each kernel (default: the table's, or all the device's cores)"},
    {"shape", "INPUT=SIZES", "bind an input's shape, such as x=1x3x640x640", .repeatable = true},
    {"dim", "NAME=SIZE", "bind a symbolic dimension", .repeatable = true},
    {"pass", "NAME=on|off", "switch a graph pass", .repeatable = true},
    {"precision", "TYPE", "run fp32 layers in this type, as an NPU needs", precision_names},
    {"selection", "HOW", "how fusions are chosen (default: cost)", selection_names},
    {"placement", "HOW", "cost lets layers leave the NPU (default: npu)", placement_names},
    {0},
};

const Command reduce_command = {
    .name = "reduce",
    .operands = "WORKLOAD",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "name the step that makes a result wrong, and save a small reproducer",
    .options = reduce_options,
    .examples =
        (const char *const[]){"nputune reduce model.onnx --table tuned --input x=x.npy --out bug",
                              "nputune reduce ops.csv --op conv1 --config tile_rows=4 --out bug",
                              "nputune reduce tuned --out bug", NULL},
    .run = reduce,
};
