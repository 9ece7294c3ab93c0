#include "tuner/reduce/oracle.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "tuner/graph/evaluate.h"
#include "tuner/reduce/cut.h"

enum {
    MARGIN = 3, /* over the disturbed evaluations' errors */
    MISCOUNTED_ONE_IN = 8,
    FEW_ELEMENTS = 4096, /* one evaluation of so few says too little, */
    MORE_ROUNDS = 8,     /* so a graph with little to compute gets this many */
    LITTLE_WORK = 1 << 18,
    MEAN_FROM_ELEMENTS = 256,
};

/* Relative: that of each node's result, and the least allowed of an output's largest magnitude. */
static const double NOISE[2] = {1e-5, 2e-3}, FLOOR[2] = {2e-4, 5e-3};

typedef struct {
    Random random;
    bool half;
} Noise;

static bool disturb(Tensor *tensor, bool quantised, Noise *noise, Error *error) {
    if (!tensor->content || (!quantised && !element_is_real(tensor->type)))
        return true;
    Tensor result = *tensor;
    result.content = NULL;
    if (!tensor_allocate(&result, error))
        return false;
    double size = NOISE[noise->half || tensor->type == ELEMENT_HALF];
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        double value = tensor_real(tensor, i), draw = 2 * random_unit(&noise->random) - 1;
        double step = fabs(draw) * MISCOUNTED_ONE_IN < 1 ? copysign(1, draw) : 0;
        tensor_set_real(&result, i, quantised ? value + step : value * (1 + size * draw));
        double stored = tensor_real(&result, i);
        if (quantised ? stored != value + step : !isfinite(stored))
            tensor_set_real(&result, i, value);
    }
    tensor_release(tensor);
    *tensor = result;
    return true;
}

/* Evaluates the node at POSITION in the order, from the contents of GRAPH's values and into them.
 */
static bool evaluate_at(Graph *graph, int position, Noise *noise, Error *error) {
    const Node *node = &graph->nodes[graph->order[position]];
    Graph alone = *graph;
    alone.order += position;
    alone.order_count = 1;
    alone.input_count = alone.output_count = 0;
    alone.outputs = xcalloc((size_t)node->output_count + 1, sizeof(ValueId));
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] != NO_VALUE)
            alone.outputs[alone.output_count++] = node->outputs[slot];
    Tensor *results = xcalloc((size_t)node->output_count + 1, sizeof *results);
    bool ok = graph_evaluate(&alone, NULL, results, error);
    graph->dims = alone.dims;
    for (int i = 0; i < alone.output_count; i++) {
        Tensor *tensor = &graph->values[alone.outputs[i]].tensor;
        tensor_release(tensor);
        *tensor = results[i];
        ok = ok && (!noise || disturb(tensor, node_is(node, "QuantizeLinear"), noise, error));
    }
    free(results);
    free(alone.outputs);
    return ok;
}

static bool evaluate(Graph *graph, Noise *noise, Error *error) {
    for (int position = 0; position < graph->order_count; position++)
        if (!evaluate_at(graph, position, noise, error))
            return false;
    return true;
}

/* Dense nodes are evaluated by the reference kernels, which a real model needs for their speed. */
static bool prepare(Problem *problem, Error *error) {
    Graph *graph = &problem->computed;
    if (!graph_cut(&problem->graph, NULL, graph, error))
        return false;
    for (ValueId id = 0; id < graph->value_count; id++) {
        Value *value = &graph->values[id];
        if (value->producer != NO_NODE && !value->is_output &&
            !node_is_weight(graph, &graph->nodes[value->producer])) {
            value->is_output = true;
            *ARRAY_PUSH(graph->outputs, graph->output_count) = id;
        }
    }
    if (!pass_float_weights(graph, error) || !pass_dense(graph, error) || !graph_sort(graph, error))
        return false;
    for (int i = 0; i < graph->input_count; i++) {
        Value *value = &graph->values[graph->inputs[i]];
        value->is_input = false;
        value->tensor.content = blob_retain(problem->inputs[i].content);
    }
    return true;
}

const Tensor *problem_value(const Problem *problem, const char *name) {
    ValueId id = graph_find_value(&problem->computed, name);
    return id != NO_VALUE && problem->computed.values[id].tensor.content
               ? &problem->computed.values[id].tensor
               : NULL;
}

static double distance(double a, double b) {
    if (a == b || (isnan(a) && isnan(b)))
        return 0;
    return isfinite(a - b) ? fabs(a - b) : INFINITY;
}

static void widen(Allowance *allowance, const Tensor *exact, const Tensor *disturbed, bool half) {
    int64_t count = tensor_count(exact);
    double largest = 0, sum = 0, magnitude = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = tensor_real(exact, i), off = distance(value, tensor_real(disturbed, i));
        if (isfinite(value) && isfinite(off)) {
            largest = fmax(largest, off);
            magnitude = fmax(magnitude, fabs(value));
            sum += off;
        }
    }
    double least =
        element_is_real(exact->type) ? magnitude * FLOOR[half || exact->type == ELEMENT_HALF] : 0;
    allowance->largest = fmax(allowance->largest, least + MARGIN * largest);
    allowance->mean = fmax(allowance->mean, least + MARGIN * sum / fmax((double)count, 1));
}

static int count_rounds(const Graph *graph) {
    int64_t work = 0, fewest = INT64_MAX;
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++) {
        int64_t count = tensor_is_sized(&value->tensor) ? tensor_count(&value->tensor) : 0;
        work += value->is_constant ? 0 : count;
        fewest = value->is_output && count < fewest ? count : fewest;
    }
    return fewest < FEW_ELEMENTS && work < LITTLE_WORK ? MORE_ROUNDS : 1;
}

/* Evaluates with noise in a second set of values, beside the exact ones. */
static bool find_allowances(Problem *problem, bool half, Error *error) {
    Graph *graph = &problem->computed;
    Value *exact = graph->values, *noisy = xcalloc((size_t)graph->value_count, sizeof *noisy);
    for (ValueId id = 0; id < graph->value_count; id++) {
        noisy[id] = exact[id];
        blob_retain(noisy[id].tensor.content);
    }
    graph->values = noisy;
    Noise noise = {{1}, half};
    bool ok = true;
    for (int round = count_rounds(&problem->graph); ok && round > 0; round--) {
        ok = evaluate(graph, &noise, error);
        for (int i = 0; ok && i < problem->graph.output_count; i++)
            widen(&problem->allowances[i], &exact[graph->outputs[i]].tensor,
                  &noisy[graph->outputs[i]].tensor, half);
    }
    graph->values = exact;
    for (ValueId id = 0; id < graph->value_count; id++)
        tensor_release(&noisy[id].tensor);
    free(noisy);
    return ok;
}

bool problem_solve(Problem *problem, bool half, Error *error) {
    problem->allowances = xcalloc((size_t)problem->graph.output_count + 1, sizeof(Allowance));
    return prepare(problem, error) && evaluate(&problem->computed, NULL, error) &&
           find_allowances(problem, half, error);
}

void problem_free(Problem *problem) {
    for (int i = 0; problem->inputs && i < problem->graph.input_count; i++)
        tensor_release(&problem->inputs[i]);
    free(problem->inputs);
    free(problem->allowances);
    graph_free(&problem->computed);
    graph_free(&problem->graph);
    *problem = (Problem){0};
}

static bool refuse_element(const char *name, const Tensor *got, const Tensor *expected,
                           int64_t index, double allowed, Error *why) {
    int64_t position[MAX_RANK];
    tensor_position(expected, index, position);
    Text place = {0};
    for (int axis = 0; axis < expected->rank; axis++)
        text_printf(&place, "%s%" PRId64, axis ? "," : "", position[axis]);
    error_set(why, ERROR_FAILURE, "output '%s' at [%s] is %.7g, not %.7g within %.3g", name,
              text_string(&place), tensor_real(got, index), tensor_real(expected, index), allowed);
    text_free(&place);
    return false;
}

bool problem_accepts(const Problem *problem, int index, const Tensor *got, const Tensor *expected,
                     Error *why) {
    const char *name = problem->graph.values[problem->graph.outputs[index]].name;
    Allowance allowance = problem->allowances[index];
    int64_t count = tensor_count(expected);
    if (tensor_count(got) != count)
        return fail_work(why, "output '%s' has %" PRId64 " elements, not %" PRId64, name,
                         tensor_count(got), count);
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        double off = distance(tensor_real(got, i), tensor_real(expected, i));
        if (off > allowance.largest)
            return refuse_element(name, got, expected, i, allowance.largest, why);
        sum += off;
    }
    return count < MEAN_FROM_ELEMENTS || sum <= allowance.mean * (double)count ||
           fail_work(why, "output '%s' is off by %.3g on average, where rounding explains %.3g",
                     name, sum / (double)count, allowance.mean);
}
