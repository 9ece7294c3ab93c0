/* nputune tune */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "kernels/checked.h"
#include "results/html/document.h"
#include "results/report.h"
#include "tuner/cli/command.h"
#include "tuner/cli/tune_devices.h"
#include "tuner/cli/tune_output.h"
#include "tuner/cli/tune_precision.h"
#include "tuner/dynamic/request.h"
#include "tuner/explain/code.h"
#include "tuner/passes/manager.h"
#include "tuner/passes/passes.h"
#include "tuner/search/changing.h"
#include "tuner/search/feedback.h"
#include "tuner/search/network.h"
#include "tuner/search/shard.h"

enum { MAX_TRIALS = 100000, MAX_THREADS = 1024, MAX_SECONDS = 10000000, USUAL_SHAPES = 4 };

typedef struct {
    const Arguments *arguments;
    const char *folder;
    double start;
    TuneDisplay display;
    Workload workload;
    Shard shard;
    bool is_model;
    Graph graph;
    PlanOptions planning;
    Changing changing; /* it has symbols only if a --dim is a range or a list */
    int max_shapes;
    TunePrecision precision;
    Hardware hardware;
    Table start_from;
    TuneOptions options;
    TuneSummary summary;
} TuneRun;

static atomic_bool stop_requested;

static void request_stop(int number) {
    (void)number;
    stop_requested = true;
}

static bool interrupted(void *context) {
    (void)context;
    return stop_requested;
}

static void handle_interrupts(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static bool read_options(const Arguments *arguments, TuneOptions *options, Error *error) {
    int64_t seed = 0;
    bool ok =
        option_int(arguments, "trials", 1, MAX_TRIALS, &options->trials, error) &&
        option_real(arguments, "time-limit", 0.001, MAX_SECONDS, &options->time_limit_s, error) &&
        option_int(arguments, "threads", 1, MAX_THREADS, &options->threads, error) &&
        option_int64(arguments, "seed", 0, INT64_MAX, &seed, error);
    options->seed = (uint64_t)seed;
    options->retry_hung = option_given(arguments, "retry-hung");
    options->strategy = strategies[option_choice(arguments, "strategy", 0)];
    return ok;
}

static bool load_start(TuneRun *run, Error *error) {
    const char *path = option_text(run->arguments, "start-from", NULL);
    run->options.start_from = path ? &run->start_from : NULL;
    return !path || table_read_or_folder(path, &run->start_from, error);
}

static bool is_changing(const TuneRun *run) {
    return run->changing.shapes.symbol_count > 0;
}

/* Binds a changing model at its largest shape, at which it is then checked like any other. */
static bool read_shapes(TuneRun *run, Error *error) {
    Shapes *shapes = &run->changing.shapes;
    const char *counts = option_text(run->arguments, "shape-counts", NULL);
    run->max_shapes = USUAL_SHAPES;
    if (!shapes_parse(&run->planning.shapes, shapes, error) ||
        !option_int(run->arguments, "max-shapes", 0, SHAPES_MAX_HOT, &run->max_shapes, error))
        return false;
    if (!is_changing(run) && (counts || option_given(run->arguments, "max-shapes")))
        return fail_input(error, "--shape-counts and --max-shapes need a --dim with a range or a "
                                 "list, such as --dim sequence=16..512");
    if (is_changing(run) && run->is_model)
        request_default_batch(run->arguments->operands[0], shapes);
    int64_t largest[DEPLOYMENT_MAX_SYMBOLS];
    for (int index = 0; index < shapes->symbol_count; index++)
        largest[index] = shapes->symbols[index].range.high;
    run->planning.shapes = shapes_bind(shapes, largest, &shapes->arena);
    return !counts || demand_read(counts, shapes, &run->changing.demand, error);
}

/* A model's tasks come later, from its plan for the chip. */
static bool load_workload(TuneRun *run, Error *error) {
    const Arguments *arguments = run->arguments;
    PlanOptions *planning = &run->planning;
    ShapeOptions *shapes = &planning->shapes;
    shapes->shapes = option_list(arguments, "shape", &shapes->shape_count);
    shapes->dims = option_list(arguments, "dim", &shapes->dim_count);
    planning->passes = option_list(arguments, "pass", &planning->pass_count);
    planning->selection = option_choice(arguments, "selection", SELECTION_COST);
    planning->placement = option_choice(arguments, "placement", PLACEMENT_NPU);
    planning->fp16 = option_given(arguments, "precision");
    const char *path = arguments->operands[0];
    run->is_model = workload_is_model(path);
    if (!read_shapes(run, error) ||
        !precision_read(&run->precision, arguments, is_changing(run), shapes, error))
        return false;
    if (run->is_model)
        return passes_check(&(PassOptions){planning->passes, planning->pass_count}, error) &&
               (run->precision.asked || model_load(path, shapes, &run->graph, error));
    if (planning->pass_count > 0 || option_given(arguments, "selection") ||
        option_given(arguments, "placement"))
        return fail_input(
            error, "%s: --pass, --selection and --placement apply only to ONNX models", path);
    if (!workload_load(path, shapes, &run->workload, error))
        return false;
    if (planning->fp16)
        workload_to_fp16(&run->workload);
    return run->workload.task_count > 0 || fail_input(error, "%s: no operator to tune", path);
}

static bool check_precision(const TuneRun *run, Error *error) {
    for (int index = 0; index < run->workload.task_count; index++) {
        const Task *task = &run->workload.tasks[index];
        if (!target_check_type(&run->hardware, task->op.dtype, error))
            return fail_within(error, "%s: %s", run->arguments->operands[0], task->names[0]);
    }
    return true;
}

static bool choose_threads(TuneRun *run, Error *error) {
    int cores = run->hardware.cpu.cores;
    if (run->options.threads == 0)
        run->options.threads = cores;
    return run->options.threads <= cores ||
           fail_input(error, "--threads %d is more than the %d cores of %s", run->options.threads,
                      cores, run->hardware.name);
}

/* Says why no step of PLAN is on the chip. */
static bool refuse_plan(const TuneRun *run, const Plan *plan, Error *error) {
    for (const PlanStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!step->fallback)
            continue;
        if (plan->fp16 || target_check_type(&run->hardware, step->group.op.dtype, error))
            error_set(error, ERROR_INPUT, "%s", step->reason);
        return fail_within(error, "no layer is on the NPU: %s",
                           run->graph.nodes[step->group.nodes[0]].name);
    }
    return fail_input(error, "%s", nothing_to_tune);
}

static void show_refusals(TuneRun *run, const Plan *plan) {
    for (const PlanStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const char *name = run->graph.nodes[step->group.nodes[0]].name;
        if (step->refusal)
            tune_show_refusal(&run->display, &(Task){.names = &name, .name_count = 1},
                              step->refusal);
    }
    Error missing;
    if (!graph_check_support(&run->graph, &missing))
        log_warning("%s: the rest is tuned, but 'nputune run' will refuse it for its %s",
                    run->arguments->operands[0], missing.message);
}

static bool plan_tasks(TuneRun *run, Error *error) {
    PlanOptions *planning = &run->planning;
    planning->hardware = &run->hardware;
    planning->threads = run->options.threads;
    planning->skip_configs = planning->keep_unsupported = true;
    Plan plan;
    bool ok = graph_plan(&run->graph, planning, &plan, error);
    plan_add_tasks(&run->graph, &plan, run->hardware.target, &run->workload);
    ok = ok && (run->workload.task_count > 0 || refuse_plan(run, &plan, error));
    if (ok)
        show_refusals(run, &plan);
    plan_free(&plan);
    return ok || fail_within(error, "%s", run->arguments->operands[0]);
}

static bool choose_shapes(TuneRun *run, Error *error) {
    graph_free(&run->graph);
    run->changing.path = run->arguments->operands[0];
    run->changing.planning = &run->planning;
    return changing_choose(&run->changing, run->max_shapes, error);
}

static bool open_store(TuneRun *run, Error *error) {
    TuneOptions *options = &run->options;
    if (option_given(run->arguments, "checked")) {
        checked_mark(&run->hardware);
        log_note("%s", checked_note);
    }
    Source source = options->device ? options->device->source : SOURCE_PREDICTED;
    options->store = store_open(run->folder, &run->hardware, source, error);
    return options->store &&
           store_begin_run(options->store, run->arguments->operands[0],
                           option_text(run->arguments, "strategy", strategy_names[0]),
                           options->seed, error);
}

/* The choice needs the store's times and its lock, so the store opens before the tasks are known.
 */
static bool choose_precisions(TuneRun *run, Error *error) {
    run->planning.hardware = &run->hardware;
    run->planning.threads = run->options.threads;
    if (!open_store(run, error))
        return false;
    handle_interrupts(SIG_DFL); /* there is nothing to save yet */
    bool ok = precision_choose(&run->precision, &run->options, &run->planning, &run->graph, error);
    handle_interrupts(request_stop);
    double limit_s = run->options.time_limit_s;
    if (ok && limit_s > 0 && clock_seconds() - run->start > limit_s)
        log_warning("choosing precisions took all of --time-limit; the same command again keeps "
                    "the choice, and tunes the kernels");
    return ok;
}

static void show_results(const TuneRun *run, const Table *table, const char *path) {
    const TuneSummary *summary = &run->summary;
    double elapsed_s = clock_seconds() - run->start;
    if (run->arguments->json) {
        cJSON *json = tune_summary_json(table, summary, &run->display, elapsed_s);
        cJSON_AddItemToObject(json, "mixed", cJSON_Duplicate(run->precision.record, true));
        command_print_json(json);
    } else {
        Text text = {0};
        tune_format_table(table, &run->display, &text);
        precision_format(&run->precision, &text);
        fputs(text_string(&text), stdout);
        fflush(stdout);
        text_free(&text);
    }
    log_note("%d trials (%d failed) in %.1f s%s; wrote %s", summary->measured, summary->failed,
             elapsed_s, summary->out_of_time ? ", ended by --time-limit" : "", path);
}

static bool write_results(TuneRun *run, bool show, Error *error) {
    Table table = {0};
    char *path = xprintf("%s/table.json", run->folder);
    bool ok = table_from_store(run->options.store, &table, error) &&
              table_write(&table, path, error) &&
              steadiness_from_store(run->options.store, &run->display.steadiness, error) &&
              report_write(run->options.store, run->folder, error) &&
              report_write_html(run->options.store, code_replay, run->folder, error);
    if (ok && show)
        show_results(run, &table, path);
    free(path);
    table_free(&table);
    return ok;
}

static bool search(TuneRun *run, Error *error) {
    if (is_changing(run))
        return tune_changing(&run->changing, run->shard, &run->options, &run->summary, error);
    const Graph *graph = run->is_model ? &run->graph : NULL;
    if (run->shard.count > 0)
        return tune_shard(run->shard, graph, &run->planning, &run->workload, &run->options,
                          &run->summary, error);
    if (graph)
        return tune_network(graph, &run->planning, &run->workload, &run->options, &run->summary,
                            error);
    return tune_workload(&run->workload, &run->options, &run->summary, error);
}

/* Whatever ends the search, the table holds the best so far. */
static bool tune_and_write(TuneRun *run, Error *error) {
    TuneOptions *options = &run->options;
    options->hardware = &run->hardware;
    options->target = target_for(&run->hardware);
    options->interrupted = interrupted;
    options->progress = tune_show_progress;
    options->refused = tune_show_refusal;
    options->context = &run->display;
    options->spent_s = clock_seconds() - run->start;
    char work[32] = "changing shapes";
    if (!is_changing(run))
        snprintf(work, sizeof work, "%d task%s", run->workload.task_count,
                 run->workload.task_count == 1 ? "" : "s");
    log_note("tuning %s for %s on %d thread%s", work, run->hardware.name, options->threads,
             options->threads == 1 ? "" : "s");
    char *feedback_path = NULL;
    if (options->device && !option_given(run->arguments, "no-feedback-cache"))
        feedback_path = feedback_cache_path(&run->hardware, source_name(options->device->source));
    options->feedback_path = feedback_path;
    bool ok = search(run, error);
    free(feedback_path);
    log_status("");
    if (ok && precision_measure_tuned(&run->precision, options, &run->planning, error))
        return write_results(run, true, error) && precision_check(&run->precision, error);
    Error later;
    if (run->summary.started && !write_results(run, error->kind == ERROR_INTERRUPT, &later))
        log_warning("%s", later.message);
    return false;
}

static bool run_tune(const Arguments *arguments, Error *error) {
    TuneRun run = {.arguments = arguments,
                   .folder = option_text(arguments, "out", NULL),
                   .start = clock_seconds()};
    handle_interrupts(request_stop);
    bool ok = read_options(arguments, &run.options, error) &&
              shard_parse(option_text(arguments, "shard", NULL), &run.shard, error) &&
              load_start(&run, error) && load_workload(&run, error) &&
              tune_open_devices(arguments, &run.hardware, &run.options, error) &&
              check_precision(&run, error) && choose_threads(&run, error) &&
              (!run.precision.asked || choose_precisions(&run, error)) &&
              (!run.is_model || plan_tasks(&run, error)) &&
              (!is_changing(&run) || choose_shapes(&run, error)) &&
              (run.options.store || open_store(&run, error)) && tune_and_write(&run, error);
    if (!ok && stop_requested && error->kind != ERROR_INTERRUPT)
        error_set(error, ERROR_INTERRUPT, "interrupted");
    store_close(run.options.store);
    tune_close_devices(&run.options);
    table_free(&run.start_from);
    workload_free(&run.workload);
    graph_free(&run.graph);
    changing_free(&run.changing);
    precision_free(&run.precision);
    cJSON_Delete(run.display.refused);
    return ok;
}

static const Option tune_options[] = {
    {"out", "DIR", "the folder for the results; tuning into it again resumes", .required = true},
    {"device", "DEV",
     "what times the kernels: cpu (the default), rknpu, rknpu-emu, dma-sim, or none to predict; "
     "several make a pool",
     .repeatable = true},
    {"hw", "HW", "a built-in chip or a JSON description (default: the device's own)"},
    {"trials", "N", "the most measurements for one task, those of earlier runs included"},
    {"time-limit", "SECONDS", "end by then with a full table"},
    {"strategy", "NAME", "how candidates are chosen (default: bayes)", strategy_names},
    {"threads", "N", "the threads that a kernel may use (default: all the device's cores)"},
    {"seed", "N", "for random choices and test data (default: 0)"},
    {"start-from", "TABLE", "first try the winners of this table, which may be of other hardware"},
    {"retry-hung", NULL, "allow candidates that were on the NPU when a board hung"},
    {"shard", "I/N", "tune only part I of N, from 0/N, for 'nputune merge' to join"},
    {"checked", NULL, "build slow kernels that assert bounds, ranges and int32 sums"},
    {"no-feedback-cache", NULL, "neither use nor update what earlier runs learnt about this chip"},
    {"precision", "TYPE", "tune fp32 operators in this type, as an NPU needs", precision_names},
    {"min-snr", "DB", "move an int8 model's layers to float until its outputs reach this ratio"},
    {"reference", "FLOAT.onnx", "the float model that --min-snr compares with"},
    {"inputs", "DIR", "the .npy samples that --min-snr runs"},
    {"shape", "INPUT=1x3x640x640", "the shape of a model's input", .repeatable = true},
    {"dim", "NAME=SIZES", "a model's symbolic dimension: 128, 16..512, 320..640:32 or 1,4,8",
     .repeatable = true},
    {"shape-counts", "FILE", "a CSV file of how often each shape occurs"},
    {"max-shapes", "N", "the most shapes or bands with kernels of their own (default: 4)"},
    {"pass", "NAME=on|off", "switch one of the passes over a model", .repeatable = true},
    {"selection", "NAME", "how a model's fusions are chosen (default: cost)", selection_names},
    {"placement", "NAME", "cost lets layers leave the NPU (default: npu)", placement_names},
    {NULL},
};

static const char *const tune_examples[] = {
    "nputune tune model.onnx --out tuned",
    "nputune tune ops.csv --out tuned --threads 1 --time-limit 60",
    "nputune tune model.onnx --out tuned --device rknpu --precision fp16",
    "nputune tune int8.onnx --out tuned --reference float.onnx --inputs samples --min-snr 13",
    "nputune tune bert.onnx --out tuned --dim batch=1 --dim sequence=16..512",
    "nputune tune ops.csv --out guessed --device none --hw rk3588-a76",
    NULL,
};

const Command tune_command = {
    .name = "tune",
    .operands = "WORKLOAD",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "find the fastest kernel for each operator of a model or list",
    .description = "WORKLOAD is an ONNX file or a CSV list of operators. CC names the compiler.",
    .options = tune_options,
    .examples = tune_examples,
    .run = run_tune,
};
