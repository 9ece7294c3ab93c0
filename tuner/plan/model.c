#include "tuner/plan/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "results/json.h"
#include "tuner/lower/lower.h"
#include "tuner/ops/operator.h"
#include "tuner/passes/manager.h"
#include "tuner/passes/passes.h"

typedef struct {
    const char *type, *name; /* the least name of its nodes */
    int count;
} Missing;

static int compare_missing(const void *left, const void *right) {
    return strcmp(((const Missing *)left)->type, ((const Missing *)right)->type);
}

static bool has_sized_inputs(const Graph *graph, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++)
        if (node->inputs[slot] != NO_VALUE &&
            !tensor_is_sized(&graph->values[node->inputs[slot]].tensor))
            return false;
    return true;
}

/* A known operator is not to blame for a shape that an earlier one left unknown. */
static bool is_missing(const Graph *graph, NodeId id) {
    const Node *node = &graph->nodes[id];
    if (!operator_find(node->type))
        return true;
    return !node_dense(node) && has_sized_inputs(graph, node) &&
           lower_fusibility(graph, id) == FUSES_UNSUPPORTED;
}

bool graph_check_support(const Graph *graph, Error *error) {
    NameTable types = {0};
    Missing *missing = xcalloc((size_t)graph->order_count + 1, sizeof *missing);
    int count = 0;
    for (int index = 0; index < graph->order_count; index++) {
        const Node *node = &graph->nodes[graph->order[index]];
        if (!is_missing(graph, graph->order[index]))
            continue;
        if (names_find(&types, node->type, strlen(node->type)) < 0) {
            names_add(&types, node->type, strlen(node->type), count);
            missing[count++] = (Missing){node->type, node->name};
        }
        Missing *one = &missing[names_find(&types, node->type, strlen(node->type))];
        one->name = strcmp(node->name, one->name) < 0 ? node->name : one->name;
        one->count++;
    }
    names_free(&types);
    qsort(missing, (size_t)count, sizeof *missing, compare_missing);
    Text list = {0};
    for (int index = 0; index < count; index++) {
        text_printf(&list, "%s%.60s (node '%.40s'", index ? ", " : "", missing[index].type,
                    missing[index].name);
        if (missing[index].count > 1)
            text_printf(&list, " and %d more", missing[index].count - 1);
        text_printf(&list, ")");
    }
    if (count > 0)
        error_set(error, ERROR_INPUT, "unsupported operators: %s", text_string(&list));
    text_free(&list);
    free(missing);
    return count == 0;
}

/* The table's plan was made of the graph that its own switches gave. */
static bool run_passes(Graph *graph, const PlanOptions *options, Error *error) {
    PassOptions passes = {options->passes, options->pass_count};
    Arena arena = {0};
    if (passes.switch_count == 0 && options->table && options->table->plan) {
        cJSON *frozen = cJSON_Parse(options->table->plan);
        if (!json_to_names(cJSON_GetObjectItem(frozen, "passes"), &arena, &passes.switches,
                           &passes.switch_count))
            passes = (PassOptions){0};
        cJSON_Delete(frozen);
    }
    bool ok = passes_run(graph, &passes, error);
    arena_free(&arena);
    return ok;
}

bool graph_prepare(Graph *graph, const PlanOptions *options, Error *error) {
    return run_passes(graph, options, error) && fusion_simplify(graph, error);
}

bool plan_is_fp16(const PlanOptions *options) {
    cJSON *frozen = options->table ? cJSON_Parse(options->table->plan) : NULL;
    const char *precision = cJSON_GetStringValue(cJSON_GetObjectItem(frozen, "precision"));
    bool fp16 = options->fp16 || (precision && strcmp(precision, "fp16") == 0);
    cJSON_Delete(frozen);
    return fp16;
}

bool graph_plan(Graph *graph, const PlanOptions *options, Plan *plan, Error *error) {
    *plan = (Plan){0};
    return graph_prepare(graph, options, error) &&
           (options->keep_unsupported || graph_check_support(graph, error)) &&
           plan_select(graph, options, plan, error);
}

bool model_plan(const char *path, const PlanOptions *options, Graph *graph, Plan *plan,
                Error *error) {
    *plan = (Plan){0};
    return model_load(path, &options->shapes, graph, error) &&
           (graph_plan(graph, options, plan, error) || fail_within(error, "%s", path));
}

void plan_add_tasks(const Graph *graph, const Plan *plan, TargetKind target, Workload *workload) {
    for (const PlanStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        int occurrences = 1;
        for (int index = 0; step->key && step->target == target && index < step->group.node_count;
             index++) {
            const Node *node = &graph->nodes[step->group.nodes[index]];
            if (node_dense(node)) {
                workload_add(workload, &step->group.op, node->name, occurrences);
                occurrences = 0;
            }
        }
    }
}
