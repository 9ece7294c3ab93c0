#include "tuner/dynamic/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "tuner/dynamic/graph_numbers.h"
#include "tuner/onnx/import.h"
#include "tuner/passes/passes.h"
#include "tuner/passes/quant.h"

enum { LARGEST_STEP = 64, CHECKS_AT_EACH_END = 3, CHECKS_BETWEEN = 5, MOST_CHECKS = 4096 };

static void copy_value(const Graph *from, const Value *value, Graph *to) {
    ValueId id = graph_value(to, value->name);
    Value *copy = &to->values[id];
    *copy = (Value){copy->name,       value->tensor,     NO_NODE, .is_input = value->is_input,
                    value->is_output, value->is_constant};
    blob_retain(copy->tensor.content);
    for (int axis = 0; axis < copy->tensor.rank; axis++) {
        if (dim_is_number(copy->tensor.dims[axis]))
            continue;
        Text name = {0};
        dim_describe(&from->dims, copy->tensor.dims[axis], &name);
        copy->tensor.dims[axis] = dim_symbol(&to->dims, text_string(&name));
        text_free(&name);
    }
}

static void copy_node(const Node *node, Graph *to) {
    NodeId id = graph_add_node(to, node->name, node->type, node->input_count, node->output_count);
    for (int slot = 0; slot < node->input_count; slot++)
        graph_set_input(to, id, slot, node->inputs[slot]);
    for (int slot = 0; slot < node->output_count; slot++)
        graph_set_output(to, id, slot, node->outputs[slot]);
    Node *copy = &to->nodes[id];
    for (int i = 0; i < node->attribute_count; i++)
        *ARRAY_PUSH(copy->attributes, copy->attribute_count) = node->attributes[i];
    copy->removed = node->removed;
    copy->held = node->held;
}

/* Keeps the ids. TO shares the constants, and borrows the attributes' contents. */
static bool copy_graph(const Graph *from, Graph *to, Error *error) {
    *to = (Graph){0};
    for (ValueId id = 0; id < from->value_count; id++)
        copy_value(from, &from->values[id], to);
    for (NodeId id = 0; id < from->node_count; id++)
        copy_node(&from->nodes[id], to);
    for (int i = 0; i < from->input_count; i++)
        *ARRAY_PUSH(to->inputs, to->input_count) = from->inputs[i];
    for (int i = 0; i < from->output_count; i++)
        *ARRAY_PUSH(to->outputs, to->output_count) = from->outputs[i];
    return graph_sort(to, error);
}

static bool bind_copy(const ModelSource *source, const int64_t *sizes, Graph *graph, Error *error) {
    Arena arena = {0};
    ShapeOptions options = source->fixed;
    const char **dims =
        arena_alloc(&arena, (size_t)(options.dim_count + DEPLOYMENT_MAX_SYMBOLS) * sizeof *dims);
    for (int i = 0; i < options.dim_count; i++)
        dims[i] = options.dims[i];
    for (int symbol = 0; symbol < source->grid.symbol_count; symbol++)
        dims[options.dim_count++] =
            arena_printf(&arena, "%s=%" PRId64, source->grid.names[symbol], sizes[symbol]);
    options.dims = dims;
    bool ok = copy_graph(&source->graph, graph, error) && pass_bind(graph, &options, error) &&
              pass_require_bound(graph, error);
    arena_free(&arena);
    return ok;
}

bool source_bind(const ModelSource *source, const int64_t *sizes, Graph *graph, Error *error) {
    return bind_copy(source, sizes, graph, error) && pass_infer(graph, error);
}

static bool same_shape(const Tensor *a, const Tensor *b) {
    return a->rank == b->rank &&
           (a->rank < 0 || memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(Dim)) == 0);
}

static bool same_content(const Tensor *a, const Tensor *b) {
    return !a->content || !b->content || blob_hash(a->content) == blob_hash(b->content);
}

/* Whether an operator takes input SLOT as sizes, which must be known before the model runs. */
static bool takes_sizes(const Node *node, int slot) {
    static const char *const after_first[] = {"Reshape", "Expand", "Tile", "Slice",
                                              "Split",   "Resize", "TopK"};
    for (int i = 0; i < COUNT_OF(after_first); i++)
        if (node_is(node, after_first[i]))
            return slot > 0;
    return node_is(node, "Range") || node_is(node, "If") || (node_is(node, "Pad") && slot != 2) ||
           (node_is(node, "ConstantOfShape") && slot == 0);
}

/* Arithmetic on sizes whose result is data is left for run time, back to an integer scalar. So no
 * pass takes such a number for a weight. SAMPLE has been folded, and FOLLOWS is by value. */
static void hold_data(Graph *graph, const Graph *sample, const bool *follows) {
    for (int i = graph->order_count - 1; i >= 0; i--) {
        const Node *node = &graph->nodes[graph->order[i]];
        if (!node->held && sample->nodes[graph->order[i]].removed)
            continue;
        for (int slot = 0; slot < node->input_count; slot++) {
            ValueId id = node->inputs[slot];
            if (id == NO_VALUE || !follows[id] || takes_sizes(node, slot))
                continue;
            const Tensor *tensor = &sample->values[id].tensor;
            Node *producer = &graph->nodes[graph->values[id].producer];
            if (element_is_real(tensor->type) || tensor_count(tensor) > 1)
                producer->held |= !node_is(producer, "Shape");
        }
    }
}

/* Exporters compare every Expand's sizes with -1 or 1, which says nothing about a range's inside.
 */
static bool exceeds_one(const Tensor *tensor) {
    for (int64_t i = 0; tensor->content && i < tensor_count(tensor); i++)
        if (tensor_real(tensor, i) > 1)
            return true;
    return false;
}

/* Whether a folded Equal tests a size, so that its result may differ at just one of them. */
static bool tests_a_size(const Graph *graph, const Graph *sample, const bool *follows) {
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->removed || node->held || !node_is(node, "Equal"))
            continue;
        for (int slot = 0; slot < 2; slot++) {
            const Tensor *other = &sample->values[node->inputs[1 - slot]].tensor;
            if (follows[node->inputs[slot]] && exceeds_one(other))
                return true;
        }
    }
    return false;
}

/* Marks the nodes whose results differ between two folded samples. */
static void hold_differences(ModelSource *source, const Graph *a, const Graph *b) {
    Graph *graph = &source->graph;
    bool *follows = xcalloc((size_t)graph->value_count + 1, sizeof *follows);
    for (ValueId id = 0; id < graph->value_count; id++) {
        const Tensor *one = &a->values[id].tensor, *other = &b->values[id].tensor;
        if (graph->values[id].producer == NO_NODE)
            continue;
        if (same_shape(one, other))
            follows[id] = !same_content(one, other);
        else
            graph->nodes[graph->values[id].producer].held = true;
    }
    hold_data(graph, a, follows);
    source->singles_out = tests_a_size(graph, a, follows);
    free(follows);
}

static bool hold_followers(ModelSource *source, Error *error) {
    Graph samples[2] = {0};
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS] = {0};
    for (NodeId id = 0; id < source->graph.node_count; id++)
        source->graph.nodes[id].held = false;
    grid_top(&source->grid, sizes);
    bool ok = source_bind(source, sizes, &samples[0], error);
    grid_sample(&source->grid, 0, sizes);
    ok = ok && source_bind(source, sizes, &samples[1], error);
    if (ok)
        hold_differences(source, &samples[0], &samples[1]);
    graph_free(&samples[0]);
    graph_free(&samples[1]);
    return ok;
}

static bool probe_source(void *context, const int64_t *sizes, Numbers *numbers, Error *error) {
    Graph graph;
    bool ok = source_bind(context, sizes, &graph, error);
    if (ok)
        graph_pass_numbers(&graph, numbers);
    graph_free(&graph);
    return ok;
}

/* A clamp shows at an end, and a rounding among neighbours. The other symbols are at their tops. */
static bool check_along(ModelSource *source, const Fit *fit, int symbol, Error *error) {
    SizeRange range = source->grid.ranges[symbol];
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS] = {0}, last = (range.high - range.low) / range.step;
    int64_t leap = (last / (source->singles_out ? MOST_CHECKS : CHECKS_BETWEEN)) | 1;
    grid_top(&source->grid, sizes);
    for (int64_t at = 0; at < last;) {
        sizes[symbol] = range.low + at * range.step;
        if (!fit_check(fit, probe_source, source, sizes, error))
            return false;
        at = at < CHECKS_AT_EACH_END
                 ? at + 1
                 : max_int(at + 1, min_int(at + leap, last - CHECKS_AT_EACH_END));
    }
    return true;
}

static bool check_ranges(ModelSource *source, const Fit *fit, Error *error) {
    const Grid *grid = &source->grid;
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS] = {0};
    grid_top(grid, sizes);
    bool ok = fit_check(fit, probe_source, source, sizes, error);
    for (int symbol = 0; ok && symbol < grid->symbol_count; symbol++) {
        ok = check_along(source, fit, symbol, error);
        sizes[symbol] = grid->ranges[symbol].low;
    }
    return ok && fit_check(fit, probe_source, source, sizes, error);
}

/* Whether one structure serves the grid's ranges. Samples that lie outside them may fail where the
 * ranges would not, so the error is that of the style that keeps closest. */
static bool try_ranges(ModelSource *source, Error *error) {
    bool ok = false;
    for (int style = 0; !ok && style < 2; style++) {
        Fit fit = {0};
        grid_place(&source->grid, style);
        ok = hold_followers(source, error) &&
             fit_make(&source->grid, probe_source, source, &fit, error) &&
             check_ranges(source, &fit, error);
        fit_free(&fit);
    }
    return ok;
}

/* Tries the multiples of STEP up to WANTED's top: all of them, or else those from its bottom. */
static bool try_step(ModelSource *source, int symbol, SizeRange wanted, int64_t step,
                     Error *error) {
    SizeRange *range = &source->grid.ranges[symbol];
    int64_t low = round_up(wanted.low, step);
    *range = (SizeRange){step, wanted.high / step * step, step};
    if (try_ranges(source, error))
        return true;
    range->low = low;
    return low > step && try_ranges(source, error);
}

/* A step must leave the range two sizes. The first failure says most about the model. */
static bool settle_symbol(ModelSource *source, int symbol, SizeRange wanted, Error *error) {
    if (try_step(source, symbol, wanted, wanted.step ? wanted.step : 1, error))
        return true;
    for (int64_t step = 2; !wanted.step && step <= LARGEST_STEP; step *= 2)
        if (round_up(wanted.low, step) + step <= wanted.high &&
            try_step(source, symbol, wanted, step, &(Error){0}))
            return true;
    return false;
}

/* The size in a range that is most likely to suit the model, while another's step is sought. */
static SizeRange roundest(SizeRange range) {
    int64_t step = range.step ? range.step : LARGEST_STEP;
    while (!range.step && range.high / step * step < range.low)
        step /= 2;
    return (SizeRange){range.high / step * step, range.high / step * step, step};
}

bool source_settle(ModelSource *source, Error *error) {
    Grid wanted = source->grid;
    SizeRange settled[DEPLOYMENT_MAX_SYMBOLS] = {0};
    for (int symbol = 0; symbol < wanted.symbol_count; symbol++)
        source->grid.ranges[symbol] = roundest(wanted.ranges[symbol]);
    for (int symbol = 0; symbol < wanted.symbol_count; symbol++) {
        if (!settle_symbol(source, symbol, wanted.ranges[symbol], error))
            return false;
        settled[symbol] = source->grid.ranges[symbol];
        source->grid.ranges[symbol] = roundest(wanted.ranges[symbol]);
    }
    memcpy(source->grid.ranges, settled, sizeof settled);
    return wanted.symbol_count == 1 || try_ranges(source, error);
}

bool source_import(const char *path, const ShapeOptions *fixed, const Grid *wanted,
                   ModelSource *source, Error *error) {
    *source = (ModelSource){.fixed = *fixed, .grid = *wanted};
    for (int symbol = 0; symbol < wanted->symbol_count; symbol++) {
        SizeRange range = wanted->ranges[symbol];
        if (range.low < 1 || range.step < 0 ||
            round_up(range.low, max_int(range.step, 1)) > range.high)
            return fail_input(error, "the range of '%s' is empty", wanted->names[symbol]);
    }
    if (!onnx_import(path, &source->graph, error))
        return false;
    Graph graph = {0};
    int64_t top[DEPLOYMENT_MAX_SYMBOLS] = {0};
    grid_top(wanted, top);
    bool ok = pass_expand_qoperators(&source->graph, error) && graph_sort(&source->graph, error) &&
              bind_copy(source, top, &graph, error);
    graph_free(&graph);
    return ok || fail_within(error, "%s", path);
}
