#include "tuner/reduce/ladder.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "results/json.h"
#include "tuner/reduce/cut.h"
#include "tuner/runner/network.h"
#include "tuner/targets.h"

enum { PLANNING_LIMIT_S = 120 };

static void add_rung(Ladder *ladder, FaultKind kind, const char *name, int index) {
    ladder->rungs[ladder->count++] = (Rung){kind, name, index};
}

void ladder_init(Ladder *ladder, const Reducer *reducer, const SuspectModel *model, Arena *arena) {
    const PlanOptions *options = &model->options;
    *ladder = (Ladder){reducer, model, .switches = options->passes,
                       .switch_count = options->pass_count, .half = options->fp16};
    cJSON *frozen =
        options->table && options->table->plan ? cJSON_Parse(options->table->plan) : NULL;
    const char *precision = cJSON_GetStringValue(cJSON_GetObjectItem(frozen, "precision"));
    ladder->half |= precision && strcmp(precision, "fp16") == 0;
    if (!ladder->switch_count && !json_to_names(cJSON_GetObjectItem(frozen, "passes"), arena,
                                                &ladder->switches, &ladder->switch_count))
        ladder->switch_count = 0;
    cJSON_Delete(frozen);
    for (ValueId id = 0; id < model->graph->value_count; id++)
        ladder->half |= model->graph->values[id].tensor.type == ELEMENT_HALF;

    add_rung(ladder, FAULT_PLAINEST, "the plainest run", 0);
    for (int i = 0; i < PASS_COUNT; i++)
        if (!(pass_list[i].flags & PASS_REQUIRED))
            add_rung(ladder, FAULT_PASS, pass_list[i].name, i);
    for (int i = 0; fusion_rewrite_name(i); i++)
        add_rung(ladder, FAULT_REWRITE, fusion_rewrite_name(i), i);
    for (int i = 0; fusion_rule_name(i); i++)
        add_rung(ladder, FAULT_FUSION, fusion_rule_name(i), i);
    if (reducer->hardware->target != TARGET_CPU)
        add_rung(ladder, FAULT_PLACEMENT, target_name(reducer->hardware->target), 0);
    add_rung(ladder, FAULT_MEMORY_PLAN, "shared buffers", 0);
    add_rung(ladder, FAULT_CONFIGURATION, "configurations", 0);
}

/* What one height comes to. OPTIONS points to HARDWARE. */
typedef struct {
    PassOptions passes;
    unsigned skipped_rewrites;
    Hardware hardware;
    PlanOptions options;
    bool unshared;
} Settings;

static void settle(const Ladder *ladder, int height, Arena *arena, Settings *settings) {
    const char **switches = (const char **)arena_alloc(
        arena, (size_t)(ladder->switch_count + PASS_COUNT) * sizeof *switches);
    for (int i = 0; i < ladder->switch_count; i++)
        switches[i] = ladder->switches[i];
    *settings =
        (Settings){.passes = {switches, ladder->switch_count, .list = ladder->model->passes},
                   .hardware = *ladder->reducer->hardware,
                   .options = ladder->model->options};
    settings->options.hardware = &settings->hardware;
    settings->options.skip_configs = height < ladder->count - 1;
    for (int at = ladder->count - 1; at > height; at--) {
        const Rung *rung = &ladder->rungs[at];
        if (rung->kind == FAULT_PASS)
            switches[settings->passes.switch_count++] = arena_printf(arena, "%s=off", rung->name);
        settings->skipped_rewrites |= (unsigned)(rung->kind == FAULT_REWRITE) << rung->index;
        settings->options.skipped_fusions |= (unsigned)(rung->kind == FAULT_FUSION) << rung->index;
        settings->unshared |= rung->kind == FAULT_MEMORY_PLAN;
        if (rung->kind == FAULT_PLACEMENT) {
            settings->hardware.target = TARGET_CPU;
            settings->options.table = NULL;
            settings->options.fp16 = false;
        }
    }
}

static VerdictKind make_plan(const Settings *settings, Graph *graph, Plan *plan, Error *why) {
    if (!passes_run(graph, &settings->passes, why) ||
        !fusion_simplify_without(graph, settings->skipped_rewrites, why))
        return VERDICT_WRONG;
    if (!graph_check_support(graph, why) || !plan_select(graph, &settings->options, plan, why))
        return VERDICT_REFUSED;
    plan->unshared = settings->unshared;
    return VERDICT_RIGHT;
}

/* Plans in a child first, so that a pass that crashes or spins is a verdict like any other. */
static bool planning_survives(Settings *settings, Graph *graph, Verdict *verdict, Error *error) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM};
    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < COUNT_OF(fatal); i++)
            signal(fatal[i], SIG_DFL);
        close(STDERR_FILENO);
        alarm(PLANNING_LIMIT_S);
        settings->options.skip_configs = true;
        make_plan(settings, graph, &(Plan){0}, error);
        _exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return fail_work(error, "cannot plan in a second process: %s", strerror(errno));
    if (status != 0) {
        verdict->kind = VERDICT_WRONG;
        error_set(&verdict->why, ERROR_FAILURE, "planning crashed: %s",
                  WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
    }
    return true;
}

/* The dense steps above HEIGHT get their defaults. */
static void limit_configs(const Ladder *ladder, const Graph *graph, int height, Plan *plan,
                          Arena *arena, Attempt *attempt) {
    attempt->top = ladder->count - 2;
    for (PlanStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->group.kind != GROUP_DENSE)
            continue;
        if (++attempt->top > height || !step->config) {
            step->config = "{}";
            continue;
        }
        Hardware hardware = *ladder->reducer->hardware;
        hardware.target = attempt->target = step->target;
        attempt->node = arena_strdup(arena, graph->nodes[step->group.nodes[0]].name);
        attempt->kernel = (Suspect){target_for(&hardware)->generator, step->group.op, plan->threads,
                                    arena_strdup(arena, step->config)};
    }
}

/* The agent starts a program's failure with its outcome. Any other is the device's own. */
static bool is_programs_failure(const Error *error) {
    for (Outcome outcome = OUTCOME_OK + 1; outcome < OUTCOME_COUNT; outcome++) {
        const char *at = strstr(error->message, outcome_name(outcome));
        if (at && at[strlen(outcome_name(outcome))] == ':')
            return true;
    }
    return false;
}

static bool outputs_agree(const Problem *problem, const Network *network, const RunResult *result,
                          const Tensor *expected, Error *why) {
    bool agree = true;
    for (int i = 0; agree && i < network->output_count; i++) {
        Tensor got = network_output(network, result, i);
        const Tensor *oracles = &problem->computed.values[problem->computed.outputs[i]].tensor;
        agree = problem_accepts(problem, i, &got,
                                expected && expected[i].content ? &expected[i] : oracles, why);
        tensor_release(&got);
    }
    return agree;
}

static bool run_and_compare(Device *device, const Problem *problem, Network *network,
                            const Tensor *expected, Verdict *verdict, Error *error) {
    RunResult result = {0};
    bool ran = device->run(device, &network->build.program, &(RunOptions){.repeat = 1}, &result,
                           &verdict->why);
    if (!ran || !outputs_agree(problem, network, &result, expected, &verdict->why))
        verdict->kind = VERDICT_WRONG;
    run_result_free(&result);
    return ran || is_programs_failure(&verdict->why) ||
           fail_work(error, "%s", verdict->why.message);
}

bool ladder_run(const Ladder *ladder, const Problem *problem, int height, const Tensor *expected,
                Arena *arena, Attempt *attempt, Error *error) {
    *attempt = (Attempt){0};
    Verdict *verdict = &attempt->verdict;
    Settings settings;
    settle(ladder, height, arena, &settings);
    Graph graph;
    Plan plan = {0};
    Network network = {0};
    bool ok = graph_cut(&problem->graph, NULL, &graph, error) &&
              planning_survives(&settings, &graph, verdict, error);
    if (ok && verdict->kind == VERDICT_RIGHT)
        verdict->kind = make_plan(&settings, &graph, &plan, &verdict->why);
    if (ok && verdict->kind == VERDICT_RIGHT) {
        limit_configs(ladder, &graph, height, &plan, arena, attempt);
        if (network_build(&graph, &plan, &settings.hardware, problem->inputs, &network,
                          &verdict->why))
            ok = run_and_compare(ladder->reducer->device, problem, &network, expected, verdict,
                                 error);
        else
            verdict->kind = verdict->why.kind == ERROR_INPUT ? VERDICT_REFUSED : VERDICT_WRONG;
    }
    network_free(&network);
    plan_free(&plan);
    graph_free(&graph);
    return ok;
}
