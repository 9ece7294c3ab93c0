#include "tuner/search/network.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"

enum { CLOSE_TRIALS = 9, TASKS_PER_CLOSE_CALL = 6, LEAST_CLOSE_CALLS = 2 };

static const double CLOSE_TIME_SHARE = 0.1;
/* A step is a close call if it would be chosen were its prediction lower by such a share. */
static const double OPTIMISMS[] = {0, 0.04, 0.1};

typedef struct {
    const Graph *graph;
    const PlanOptions *planning;
    const TuneOptions *options;
    StoredTask *tasks; /* all that were tuned */
    int task_count;
    Arena arena;
} Network;

static double now(const TuneOptions *options) {
    return options->clock ? options->clock(options->context) : clock_seconds();
}

/* Adds the store's current tasks. A close call that was never timed has shown nothing. */
static bool collect_tasks(Network *network, bool only_timed, Error *error) {
    Store *store = network->options->store;
    StoredTask *tasks;
    Table table;
    int count;
    bool ok = table_from_store(store, &table, error) &&
              store_tasks(store, &network->arena, &tasks, &count, error);
    for (int index = 0; ok && index < count; index++)
        if (!only_timed || table.entries[index].source != SOURCE_PREDICTED)
            *ARRAY_PUSH(network->tasks, network->task_count) = tasks[index];
    table_free(&table);
    return ok;
}

/* NULL if OP was not tuned. */
static const StoredTask *find_task(const Network *network, const Op *op) {
    for (int index = 0; index < network->task_count; index++)
        if (op_equal(&network->tasks[index].op, op))
            return &network->tasks[index];
    return NULL;
}

static bool is_listed(const Workload *workload, const Op *op) {
    for (int index = 0; index < workload->task_count; index++)
        if (op_equal(&workload->tasks[index].op, op))
            return true;
    return false;
}

static bool add_close_calls(const Network *network, const PlanOptions *planning, Workload *close,
                            Error *error) {
    int64_t most = max_int(network->task_count / TASKS_PER_CLOSE_CALL, LEAST_CLOSE_CALLS);
    Plan plan;
    Workload wanted = {0};
    bool ok = plan_select(network->graph, planning, &plan, error);
    plan_add_tasks(network->graph, &plan, planning->hardware->target, &wanted);
    for (int index = 0; index < wanted.task_count && close->task_count < most; index++) {
        const Task *task = &wanted.tasks[index];
        if (!find_task(network, &task->op) && !is_listed(close, &task->op))
            workload_add(close, &task->op, task->names[0], task->count);
    }
    workload_free(&wanted);
    plan_free(&plan);
    return ok;
}

static bool find_close_calls(const Network *network, Workload *close, Error *error) {
    Table table;
    PlanOptions planning = *network->planning;
    planning.table = &table;
    bool ok = table_from_store(network->options->store, &table, error);
    for (int index = 0; ok && index < COUNT_OF(OPTIMISMS); index++) {
        planning.optimism = OPTIMISMS[index];
        ok = add_close_calls(network, &planning, close, error);
    }
    table_free(&table);
    return ok;
}

/* START is the time by the options' clock at which their SPENT_S held. */
static bool tune_close_calls(Network *network, const Workload *workload, double start,
                             TuneSummary *summary, Error *error) {
    Workload close = {0};
    bool ok = find_close_calls(network, &close, error);
    TuneOptions options = *network->options;
    options.spent_s += now(&options) - start;
    options.trials = (int)min_int(options.trials ? options.trials : CLOSE_TRIALS, CLOSE_TRIALS);
    options.first_state = summary->last_state;
    options.network_bytes = workload_network_bytes(workload);
    if (ok && close.task_count > 0) {
        log_note("measuring %d close call%s", close.task_count, close.task_count == 1 ? "" : "s");
        TuneSummary more;
        Error later;
        ok = tune_workload(&close, &options, &more, error);
        summary_add(summary, &more);
        ok = (!more.started || collect_tasks(network, true, ok ? error : &later)) && ok;
    }
    workload_free(&close);
    return ok;
}

static bool keep_tasks(Network *network, const Workload *workload, Error *error) {
    StoredTask *kept = arena_alloc(&network->arena, (size_t)workload->task_count * sizeof *kept);
    int count = 0;
    for (int index = 0; index < workload->task_count; index++) {
        const Task *task = &workload->tasks[index];
        const StoredTask *stored = find_task(network, &task->op);
        if (!stored)
            continue;
        kept[count] = *stored;
        kept[count].names = task->names;
        kept[count].name_count = task->name_count;
        kept[count++].count = task->count;
    }
    return store_set_workload(network->options->store, kept, count, error);
}

/* Selects among all that was tuned, and leaves the store with that plan and its tasks. */
static bool freeze(Network *network, Error *error) {
    Store *store = network->options->store;
    Table table = {0};
    Plan plan = {0};
    Workload chosen = {0};
    PlanOptions planning = *network->planning;
    planning.table = &table;
    planning.tuned_only = true;
    planning.skip_configs = false;
    bool ok = store_set_workload(store, network->tasks, network->task_count, error) &&
              table_from_store(store, &table, error) &&
              plan_select(network->graph, &planning, &plan, error);
    plan_add_tasks(network->graph, &plan, planning.hardware->target, &chosen);
    ok = ok && keep_tasks(network, &chosen, error) &&
         store_set_plan(store, plan_freeze(network->graph, &plan, &planning, &network->arena),
                        error);
    workload_free(&chosen);
    plan_free(&plan);
    table_free(&table);
    return ok;
}

bool tune_network(const Graph *graph, const PlanOptions *planning, const Workload *workload,
                  const TuneOptions *options, TuneSummary *summary, Error *error) {
    Network network = {graph, planning, options};
    bool reselects = options->device && planning->selection == SELECTION_COST;
    double start = now(options);
    TuneOptions first = *options;
    first.time_limit_s *= reselects ? 1 - CLOSE_TIME_SHARE : 1;
    bool ok = tune_workload(workload, &first, summary, error);
    if (!summary->started)
        return false;
    Error later;
    bool collected = collect_tasks(&network, false, ok ? error : &later);
    ok = ok && collected &&
         (!reselects || tune_close_calls(&network, workload, start, summary, error));
    ok = collected && freeze(&network, ok ? error : &later) && ok;
    free(network.tasks);
    arena_free(&network.arena);
    return ok;
}
