/* Shape inference and constant folding, in one sweep because each feeds the other. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "tuner/graph/internal.h"
#include "tuner/ops/operator.h"
#include "tuner/passes/list.h"
#include "tuner/passes/passes.h"

enum {
    MAX_SYMBOLIC_ELEMENTS = 64,
    FOLDING_BUDGET = 1 << 27, /* elements made in one sweep */
};

typedef struct {
    int64_t budget; /* of elements still to be made */
    int64_t bytes;  /* that the graph may still spend */
    int64_t terms;  /* that sums and windows may still take */
    bool weights;   /* whether DequantizeLinear is folded like any other node */
} Folding;

/* Also makes absent each optional input that is an empty constant. */
static bool gather_inputs(Graph *graph, NodeId id, Call *call) {
    const Node *node = call->node;
    int least = call->definition->least_inputs, most = call->definition->most_inputs;
    if (most != VARIADIC && node->input_count > most)
        return fail_input(call->error, "it has %d inputs but takes %d", node->input_count, most);
    if (node->output_count == 0 || node->outputs[0] == NO_VALUE)
        return fail_input(call->error, "it has no output");
    for (int slot = 0; slot < max_int(least, node->input_count); slot++) {
        bool optional = slot >= least && most != VARIADIC;
        ValueId value = node_input(node, slot);
        const Tensor *tensor = value == NO_VALUE ? NULL : &graph->values[value].tensor;
        if (!tensor && !optional)
            return fail_input(call->error, "input %d is missing", slot);
        if (optional && tensor && tensor->content && tensor_count(tensor) == 0)
            graph_set_input(graph, id, slot, NO_VALUE);
        else
            call->in[slot] = tensor;
    }
    return true;
}

/* Whether the content can take part in arithmetic on expressions. */
static bool is_like_sizes(const Tensor *tensor) {
    int64_t count = tensor_count(tensor);
    for (int64_t i = 0; i < count && count <= MAX_SYMBOLIC_ELEMENTS; i++)
        if (tensor_real(tensor, i) != (double)tensor_integer(tensor, i))
            return false;
    return count <= MAX_SYMBOLIC_ELEMENTS;
}

static bool has_operands(const Call *call, bool *symbolic) {
    *symbolic = call->definition->flags & OPERATOR_SHAPE_ONLY;
    if (*symbolic)
        return true;
    for (int slot = 0; slot < call->node->input_count; slot++) {
        if (call->in[slot] && !call->in[slot]->content)
            return false;
        *symbolic |= call->in[slot] && call->in[slot]->symbolic;
    }
    for (int slot = 0; *symbolic && slot < call->node->input_count; slot++)
        if (call->in[slot] && !is_like_sizes(call->in[slot]))
            return false;
    return !*symbolic || call->definition->flags & OPERATOR_SYMBOLIC;
}

static int64_t window_taps(const Node *node, int rank) {
    bool general = node_is(node, POOL_NODE);
    int64_t taps = 1;
    for (int i = 0; i < (general ? rank : rank - 2); i++)
        taps = dim_multiply(
            NULL, taps,
            max_int(node_integer_at(node, general ? "kernel" : "kernel_shape", i, 1), 1));
    return taps;
}

/* How many terms go into one element of a product, a window or a variadic operator; else 0. */
static int64_t terms_per_element(const Call *call) {
    const Node *node = call->node;
    const Tensor *x = call->in[0], *weights = call->in[1];
    if (node_dense(node))
        return op_macs(&node_dense(node)->op) / op_output_elements(&node_dense(node)->op);
    if (strncmp(node->type, "Conv", strlen("Conv")) == 0)
        return dim_multiply(NULL, weights->dims[!node_is(node, "ConvTranspose")],
                            tensor_span(weights, 2, weights->rank));
    if (node_is(node, "Gemm") || strncmp(node->type, "MatMul", strlen("MatMul")) == 0)
        return x->dims[node_is(node, "Gemm") && node_integer(node, "transA", 0) ? 0 : x->rank - 1];
    if (strstr(node->type, "Pool"))
        return window_taps(node, x->rank);
    return call->definition->most_inputs == VARIADIC && !node_is(node, "Concat") ? node->input_count
                                                                                 : 0;
}

/* Charges the outputs to the budgets if they can be held. Arithmetic on sizes is always done. */
static bool afford_outputs(const Call *call, bool symbolic, Folding *folding) {
    int64_t total = 0, bytes = 0, most = symbolic ? MAX_SYMBOLIC_ELEMENTS : FOLDING_MAX_ELEMENTS;
    for (const Tensor *out = call->out; out < call->out + call->node->output_count; out++) {
        if (!tensor_is_sized(out) || !element_size(out->type) || tensor_count(out) > most)
            return false;
        total += tensor_count(out);
        bytes += tensor_count(out) * element_size(out->type);
    }
    if (total > MAX_SYMBOLIC_ELEMENTS && (total > folding->budget || bytes > folding->bytes) &&
        !symbolic)
        return false;
    int64_t terms = symbolic ? 0 : dim_multiply(NULL, total, terms_per_element(call));
    if (terms > max_int(folding->terms, MAX_SYMBOLIC_ELEMENTS))
        return false;
    folding->terms -= terms;
    folding->budget -= total;
    folding->bytes -= bytes;
    return true;
}

/* Turns symbolic content that holds only numbers into plain content. */
static bool settle(const DimPool *pool, Tensor *tensor, Error *error) {
    if (!tensor->symbolic)
        return true;
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        if (!dim_is_number(tensor_dim(pool, tensor, i)))
            return true;
    Tensor plain = *tensor;
    plain.symbolic = false;
    if (!tensor_allocate(&plain, error))
        return false;
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        tensor_copy_element(&plain, i, tensor, i);
    tensor_release(tensor);
    *tensor = plain;
    return true;
}

/* An empty tensor's other dimensions may be too large to compute with. */
static bool has_only_empty_outputs(const Call *call) {
    for (int slot = 0; slot < call->node->output_count; slot++)
        if (tensor_count(&call->out[slot]) > 0)
            return false;
    return true;
}

/* Gives the outputs content where that is possible; fails only for want of memory. */
static bool evaluate(Call *call, Folding *folding) {
    int count = call->node->output_count;
    bool symbolic, ok = true;
    if (call->definition->flags & OPERATOR_VIEW && tensor_is_sized(call->out)) {
        call->out->content = blob_retain(call->in[0]->content);
        call->out->symbolic = call->in[0]->symbolic;
    }
    /* Quantisers also wrap arithmetic on sizes, so dequantised vectors are computed. */
    bool weights =
        !folding->weights && node_is(call->node, "DequantizeLinear") && call->out->rank > 1;
    if (!call->definition->evaluate || weights || !has_operands(call, &symbolic) ||
        !afford_outputs(call, symbolic, folding))
        return true;
    for (int slot = 0; ok && slot < count; slot++) {
        call->out[slot].symbolic = symbolic;
        ok = tensor_allocate(&call->out[slot], call->error);
    }
    bool known = ok && (has_only_empty_outputs(call) || call->definition->evaluate(call));
    for (int slot = 0; slot < count; slot++) {
        if (known)
            ok = ok && settle(call->pool, &call->out[slot], call->error);
        else
            tensor_release(&call->out[slot]);
    }
    return ok;
}

/* Moves the results into the graph, and removes the node if they are all constant. */
static void store_outputs(Graph *graph, NodeId id, const Folding *folding, Tensor *results) {
    const Node *node = &graph->nodes[id];
    bool constant = folding->weights || !node_is(node, "DequantizeLinear");
    for (int slot = 0; slot < node->output_count; slot++)
        constant &= tensor_is_constant(&results[slot]);
    for (int slot = 0; slot < node->output_count; slot++) {
        if (node->outputs[slot] == NO_VALUE || results[slot].rank == RANK_UNKNOWN) {
            tensor_release(&results[slot]);
            continue;
        }
        Value *value = &graph->values[node->outputs[slot]];
        tensor_release(&value->tensor);
        value->tensor = results[slot];
        value->is_constant = constant;
    }
    if (constant)
        graph_remove_node(graph, id);
}

/* Keeps the branch that the condition takes; onnx/import.h describes the form. */
static bool decide_if(Graph *graph, NodeId id, Error *error) {
    const Node *node = &graph->nodes[id];
    const Tensor *condition = &graph->values[node->inputs[0]].tensor;
    if (!tensor_is_constant(condition) || tensor_count(condition) != 1)
        return fail_input(
            error,
            "node '%s' (If): its condition is not constant, and control flow is not supported",
            node->name);
    const int64_t *ends = node_attribute(node, "ends")->integers;
    bool taken = tensor_integer(condition, 0) != 0;
    for (NodeId join = (NodeId)ends[1]; join < ends[2]; join++) {
        graph_set_input(graph, join, 0, graph->nodes[join].inputs[!taken]);
        graph_set_input(graph, join, 1, NO_VALUE);
        graph->nodes[join].input_count = 1;
    }
    for (NodeId other = taken ? (NodeId)ends[0] : id + 1; other < ends[taken]; other++)
        graph_remove_node(graph, other);
    graph_remove_node(graph, id);
    return true;
}

static bool infer_node(Graph *graph, NodeId id, Folding *folding, Error *error) {
    const Node *node = &graph->nodes[id];
    if (node->removed)
        return true;
    if (node_is(node, "If"))
        return decide_if(graph, id, error);
    Call call = {operator_find(node->type), node, &graph->dims, .error = error};
    if (!call.definition)
        return true;
    call.in = xcalloc((size_t)node->input_count + MAX_FIXED_INPUTS, sizeof *call.in);
    call.out = xcalloc((size_t)node->output_count + 1, sizeof *call.out);
    bool ok = gather_inputs(graph, id, &call) && call_infer(&call);
    if (ok) {
        ok = node->held || evaluate(&call, folding);
        store_outputs(graph, id, folding, call.out);
    }
    free((void *)call.in);
    free(call.out);
    return ok || fail_within(error, "node '%s' (%s)", node->name, node->type);
}

static int64_t constant_bytes(const Graph *graph) {
    int64_t bytes = 0;
    for (ValueId id = 0; id < graph->value_count; id++)
        if (graph->values[id].tensor.content)
            bytes += (int64_t)graph->values[id].tensor.content->size;
    return bytes;
}

static bool sweep(Graph *graph, bool weights, Error *error) {
    if (!graph->weight_bytes)
        graph->weight_bytes = max_int(constant_bytes(graph), 1);
    int64_t allowed = FOLDING_MAX_BYTES + FOLDING_WEIGHT_FACTOR * graph->weight_bytes;
    int64_t left = allowed - graph->folded_bytes;
    Folding folding = {FOLDING_BUDGET, left, left, weights};
    for (int i = 0; i < graph->order_count; i++)
        if (!infer_node(graph, graph->order[i], &folding, error))
            return false;
    graph->folded_bytes = allowed - folding.bytes;
    return graph_sort(graph, error);
}

bool pass_infer(Graph *graph, Error *error) {
    return sweep(graph, false, error);
}

bool pass_float_weights(Graph *graph, Error *error) {
    return sweep(graph, true, error);
}
