/* The graph and the plan that all of a family's shapes share. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tuner/dynamic/graph_numbers.h"
#include "tuner/dynamic/members.h"
#include "tuner/passes/passes.h"
#include "tuner/plan/price.h"
#include "tuner/targets.h"

bool family_refuse(const Family *family, Error *error) {
    Error cause = *error;
    if (cause.kind == ERROR_INPUT)
        error_set(error, ERROR_INPUT,
                  "%s: %s. No one program serves these ranges: narrow them, or list the shapes "
                  "instead, as in --dim %s=A,B,C, with a --max-shapes that covers them all",
                  family->path, cause.message, family->source.grid.names[0]);
    return false;
}

/* Keeps the first sample's graph. */
static bool probe_passes(void *context, const int64_t *sizes, Numbers *numbers, Error *error) {
    Family *family = context;
    Graph graph;
    bool ok = source_bind(&family->source, sizes, &graph, error) &&
              graph_prepare(&graph, &family->options, error);
    if (ok)
        graph_pass_numbers(&graph, numbers);
    if (ok && family->graph.value_count == 0)
        family->graph = graph;
    else
        graph_free(&graph);
    return ok;
}

/* The passes run only at samples in general position. Every other shape gets their result. */
static bool fit_graph(Family *family, Error *error) {
    Grid grid = family->source.grid;
    bool ok = false;
    for (int style = 0; !ok && style < GRID_STYLES; style++) {
        graph_free(&family->graph);
        fit_free(&family->fit);
        grid_place(&grid, style);
        ok = fit_make(&grid, probe_passes, family, &family->fit, style ? &(Error){0} : error);
    }
    if (!ok)
        return family_refuse(family, error);
    return graph_check_support(&family->graph, error) || fail_within(error, "%s", family->path);
}

static void name_member(Family *family, const Group *group, FamilyLayer *layer) {
    const char **names = arena_alloc(&family->arena, (size_t)group->node_count * sizeof *names);
    for (int i = 0; i < group->node_count; i++)
        if (node_dense(&family->graph.nodes[group->nodes[i]]))
            names[layer->name_count++] = family->graph.nodes[group->nodes[i]].name;
    layer->names = names;
}

/* A generic layer stays on the chip only if that has a generic kernel for it. */
static void place_generic(Family *family, Pricer *pricer, PlanStep *step) {
    const Hardware *chip = family->options.hardware;
    if (step->target == TARGET_CPU)
        return;
    const char *refusal =
        target_for_op(chip, &step->group.op)->generator == target_for(chip)->generator
            ? "the chip has no kernels for changing shapes"
            : price_dense(pricer, &step->group.op, step->target)->refusal;
    if (!refusal)
        return;
    step->target = TARGET_CPU;
    step->fallback = true;
    step->refusal = refusal;
    step->reason = arena_printf(&family->arena, "on the CPU because %s", refusal);
    step->group.op.dtype = node_dense(&family->graph.nodes[step->group.nodes[0]])->op.dtype;
}

static void add_member(Family *family, Pricer *pricer, int index, const int *dense_numbers) {
    PlanStep *step = &family->plan.steps[index];
    DenseMember *member = ARRAY_PUSH(family->members, family->member_count);
    member->step = index;
    for (int i = 0; i < OP_VARYING_SIZES; i++) {
        member->numbers[i] = dense_numbers[step->group.nodes[0]] + i;
        if (family->fit.formulas[member->numbers[i]].term_count)
            step->group.op.varying |= 1U << i;
    }
    if (step->group.op.varying)
        place_generic(family, pricer, step);
    member->layer = (FamilyLayer){step->group.op, step->target};
    name_member(family, &step->group, &member->layer);
}

static bool select_plan(Family *family, Error *error) {
    PlanOptions options = family->options;
    options.fp16 = plan_is_fp16(&options);
    options.table = NULL;
    options.skip_configs = true;
    options.optimism = 0;
    options.tuned_only = false;
    if (!plan_select(&family->graph, &options, &family->plan, error))
        return fail_within(error, "%s", family->path);
    int *dense_numbers = graph_find_dense_numbers(&family->graph);
    Pricer pricer = {&options, &family->arena};
    for (int i = 0; i < family->plan.step_count; i++)
        if (family->plan.steps[i].group.kind == GROUP_DENSE)
            add_member(family, &pricer, i, dense_numbers);
    pricer_free(&pricer);
    free(dense_numbers);
    return true;
}

static bool open_source(Family *family, const Grid *wanted, Error *error) {
    ModelSource *source = &family->source;
    return source_import(family->path, &family->options.shapes, wanted, source, error) &&
           (source_settle(source, error) || family_refuse(family, error));
}

Family *family_open(const char *path, const PlanOptions *options, const char *const *symbols,
                    const SizeRange *ranges, int count, Error *error) {
    if (count < 1 || count > DEPLOYMENT_MAX_SYMBOLS) {
        error_set(error, ERROR_INPUT, "from 1 to %d dimensions may change", DEPLOYMENT_MAX_SYMBOLS);
        return NULL;
    }
    Family *family = xcalloc(1, sizeof *family);
    family->path = arena_strdup(&family->arena, path);
    family->options = *options;
    Grid wanted = {count};
    for (int symbol = 0; symbol < count; symbol++) {
        wanted.names[symbol] = arena_strdup(&family->arena, symbols[symbol]);
        wanted.ranges[symbol] = ranges[symbol];
    }
    if (open_source(family, &wanted, error) && fit_graph(family, error) &&
        select_plan(family, error))
        return family;
    family_close(family);
    return NULL;
}

void family_close(Family *family) {
    if (!family)
        return;
    free(family->members);
    fit_free(&family->fit);
    plan_free(&family->plan);
    graph_free(&family->graph);
    graph_free(&family->source.graph);
    arena_free(&family->arena);
    free(family);
}

SizeRange family_range(const Family *family, int symbol) {
    return family->source.grid.ranges[symbol];
}

int family_layer_count(const Family *family) {
    return family->member_count;
}

FamilyLayer family_layer(const Family *family, int index, const int64_t *sizes) {
    const DenseMember *member = &family->members[index];
    FamilyLayer layer = member->layer;
    OpShape shape = op_shape(&layer.op);
    for (int i = 0; i < OP_VARYING_SIZES; i++)
        if (layer.op.varying >> i & 1)
            shape.sizes[i] = (int)fit_value(&family->fit, member->numbers[i], sizes);
    layer.op = op_at_shape(&layer.op, &shape);
    return layer;
}

void family_reshape(Family *family, const int64_t *sizes) {
    Numbers numbers = {.source = &family->fit, .sizes = sizes};
    graph_pass_numbers(&family->graph, &numbers);
    numbers_free(&numbers);
    for (int i = 0; i < family->member_count; i++)
        family->plan.steps[family->members[i].step].group.op = family_layer(family, i, sizes).op;
}
