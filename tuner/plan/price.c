#include "tuner/plan/price.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "costmodel/loop.h"
#include "kernels/rknpu/host_step.h"
#include "results/json.h"
#include "tuner/fusion/pattern.h"
#include "tuner/search/enumerate.h"
#include "tuner/targets.h"

enum { DESCENT_ROUNDS = 4, MAX_VIEWS = 6 };

/* For each element, in LoopWork's units. Any other type counts 1. */
static const struct {
    const char *type;
    double operations;
} efforts[] = {
    {"Div", 4},
    {"Sqrt", 4},
    {"Reciprocal", 4},
    {"Exp", 10},
    {"Log", 12},
    {"Pow", 12},
    {"Erf", 14},
    {"Tanh", 14},
    {"Sigmoid", 14},
    {"Softplus", 22},
    {"Softmax", 16},
    {"LogSoftmax", 16},
    {"LayerNormalization", 8},
    {"InstanceNormalization", 8},
    {"QuantizeLinear", 5},
    {"DequantizeLinear", 3},
    {"Resize", 2},
    {"Transpose", 0},
    {"Reshape", 0},
    {TABLE_NODE, 4},
};

/* Improves the default one knob at a time: some hundreds of predictions, not a walk of the space.
 */
static double descend_us(const Space *space, const CostModel *model) {
    Config start = space->generator->default_config(space);
    Point best = point_rate(space, model, &start);
    double before = INFINITY;
    for (int round = 0; round < DESCENT_ROUNDS && best.predicted_us < before; round++) {
        before = best.predicted_us;
        for (int knob = 0; knob < space->knob_count; knob++) {
            for (int index = 0; index < space->knobs[knob].count; index++) {
                Config config = best.config;
                config.values[knob] = space->knobs[knob].values[index];
                if (space->generator->check(space, &config, space->knob_count))
                    continue;
                Point point = point_rate(space, model, &config);
                best = point.predicted_us < best.predicted_us ? point : best;
            }
        }
    }
    return best.predicted_us;
}

/* SPACE borrows HARDWARE, which this fills. */
static bool open_space(const Pricer *pricer, const DensePrice *price, Hardware *hardware,
                       Space *space, Error *error) {
    *hardware = *pricer->options->hardware;
    hardware->target = price->target;
    return space_open(space, target_for_op(hardware, &price->op)->generator, hardware, &price->op,
                      pricer->options->threads, error);
}

static void fill_price(Pricer *pricer, DensePrice *price) {
    Hardware hardware;
    Space space;
    Error why;
    if (!open_space(pricer, price, &hardware, &space, &why)) {
        price->refusal = arena_strdup(pricer->arena, why.message);
        return;
    }
    Text key = {0};
    space_key(&space, &key);
    price->key = arena_strdup(pricer->arena, text_string(&key));
    price->predicted_us = descend_us(&space, target_for_op(&hardware, &price->op)->model);
    price->entry = pricer->options->table ? table_find(pricer->options->table, price->key) : NULL;
    text_free(&key);
    space_close(&space);
}

DensePrice *price_dense(Pricer *pricer, const Op *op, TargetKind target) {
    Text name = {0};
    op_describe(op, &name);
    text_printf(&name, " %s", target_name(target));
    int index = names_find(&pricer->index, name.data, name.length);
    if (index < 0) {
        index = pricer->count;
        names_add(&pricer->index, name.data, name.length, index);
        DensePrice *price = arena_copy(pricer->arena, &(DensePrice){*op, target}, sizeof *price);
        fill_price(pricer, price);
        pricer->prices = array_grow((void *)pricer->prices, (size_t)index, sizeof(DensePrice *));
        pricer->prices[pricer->count++] = price;
    }
    text_free(&name);
    return pricer->prices[index];
}

void pricer_free(Pricer *pricer) {
    free((void *)pricer->prices);
    names_free(&pricer->index);
}

const char *price_config(Pricer *pricer, DensePrice *price) {
    Hardware hardware;
    Space space;
    Error ignored;
    if (price->config)
        return price->config;
    if (price->entry) {
        price->config = arena_strdup(pricer->arena, price->entry->config);
    } else if (!pricer->options->skip_configs &&
               open_space(pricer, price, &hardware, &space, &ignored)) {
        Point best = enumerate_best(&space, target_for_op(&hardware, &price->op)->model);
        price->config = json_take_text(config_to_json(&space, &best.config), pricer->arena);
        space_close(&space);
    }
    return price->config;
}

static double elements_of(const Graph *graph, ValueId id) {
    if (id == NO_VALUE || !tensor_is_sized(&graph->values[id].tensor))
        return 0;
    return (double)tensor_count(&graph->values[id].tensor);
}

static double bytes_of(const Graph *graph, ValueId id) {
    return elements_of(graph, id) * element_size(graph->values[id].tensor.type);
}

/* Whether NODE is a Transpose after which other elements are neighbours. */
static bool scatters(const Graph *graph, const Node *node) {
    if (!node_is(node, "Transpose"))
        return false;
    const Tensor *input = &graph->values[node->inputs[0]].tensor;
    int inner = input->rank - 1;
    while (inner > 0 && input->dims[inner] == 1)
        inner--;
    for (int axis = input->rank - 1; axis >= 0; axis--) {
        int64_t from = node_integer_at(node, "perm", axis, input->rank - 1 - axis);
        if (from >= 0 && from < input->rank && input->dims[from] != 1)
            return from != inner;
    }
    return false;
}

static double operations_of(const Graph *graph, const Node *node) {
    double outputs = node->output_count ? elements_of(graph, node->outputs[0]) : 0, each = 1;
    const Attribute *window = node_is(node, POOL_NODE) ? node_attribute(node, "kernel") : NULL;
    for (int axis = 0; window && axis < window->count; axis++)
        each *= (double)window->integers[axis];
    if (window || node_is(node, "Gather"))
        return outputs * each;
    if (node_is(node, ACTIVATION_NODE) && node_integer(node, "activation", 0) >= ACTIVATION_SILU)
        each = 14;
    for (int index = 0; index < COUNT_OF(efforts); index++)
        each = node_is(node, efforts[index].type) ? efforts[index].operations : each;
    return each * fmax(outputs, elements_of(graph, node_input(node, 0)));
}

/* A view is free, unless its reader will have to gather it. */
double price_loops_us(const Graph *graph, const Group *group, const PlanOptions *options, int *seen,
                      int stamp) {
    if (group->kind == GROUP_VIEW && !scatters(graph, &graph->nodes[group->nodes[0]]))
        return 0;
    LoopWork work = {0};
    for (int index = 0; index < group->node_count; index++) {
        const Node *node = &graph->nodes[group->nodes[index]];
        for (int slot = 0; slot < node->input_count; slot++) {
            ValueId input = node->inputs[slot];
            if (input != NO_VALUE && seen[input] != stamp) {
                seen[input] = stamp;
                work.bytes += bytes_of(graph, input);
            }
        }
        for (int slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] != NO_VALUE)
                seen[node->outputs[slot]] = stamp;
        work.operations += operations_of(graph, node);
        work.gathered += scatters(graph, node) ? elements_of(graph, node->inputs[0]) : 0;
    }
    for (int index = 0; index < group->output_count; index++)
        work.bytes += bytes_of(graph, group->outputs[index]);
    return loop_estimate_us(&options->hardware->cpu, options->threads, work);
}

/* Whether VALUE belongs in a Concat or an output, perhaps reshaped or transposed. */
static bool has_own_place(const Graph *graph, ValueId id) {
    for (int views = 0; views <= MAX_VIEWS; views++) {
        const Value *value = &graph->values[id];
        for (int index = 0; index < value->use_count; index++)
            if (has_type(graph, value->uses[index].node, "Concat"))
                return true;
        NodeId reader = sole_reader(graph, id);
        if (!has_type(graph, reader, "Transpose") && !only_reshapes(graph, reader))
            return value->is_output;
        id = graph->nodes[reader].outputs[0];
    }
    return false;
}

/* Whether USE is the first of the slots in which a Concat joins GROUP's results by channel. */
static bool joins_results(const Graph *graph, const Group *group, Use use) {
    const Node *node = &graph->nodes[use.node];
    int64_t axis = node_integer(node, "axis", 0);
    bool joins = node_is(node, "Concat") &&
                 (axis == -1 || axis == graph->values[group->outputs[0]].tensor.rank - 1);
    for (int index = 0; joins && index < group->output_count; index++)
        joins = node_input(node, use.slot + index) == group->outputs[index];
    return joins;
}

double price_merge_copies_us(const Graph *graph, const Group *group, const PlanOptions *options) {
    if (group->output_count < 2)
        return 0;
    const Value *lead = &graph->values[group->outputs[0]];
    for (int index = 0; index < lead->use_count; index++)
        if (joins_results(graph, group, lead->uses[index]))
            return 0;
    double time_us = 0;
    for (int index = 0; index < group->output_count; index++) {
        LoopWork work = {.bytes = 2 * bytes_of(graph, group->outputs[index])};
        if (has_own_place(graph, group->outputs[index]))
            time_us += loop_estimate_us(&options->hardware->cpu, options->threads, work);
    }
    return time_us;
}

/* The NPU's own price has its syncs, so only the copy is left. */
double price_conversion_us(const Tensor *tensor, const PlanOptions *options) {
    int64_t bytes = tensor_count(tensor) * min_int(element_size(tensor->type), 2);
    return host_step_us(&options->hardware->cpu, options->threads, host_copy_cost(false),
                        ceil_div(bytes, 16));
}
