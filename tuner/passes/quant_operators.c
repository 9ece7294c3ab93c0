/* QOperator forms, as the quantisers and the float operators that they stand for. */
#include <stdlib.h>

#include "base/memory.h"
#include "tuner/passes/quant_parts.h"

enum { TRIPLE = 3, ALL_OPERANDS = 0, SOFTMAX_BY_AXIS = 13 /* the first such opset */ };

/* An operand is three inputs: integers, scale and zero point. Slots of 0 are absent. */
typedef struct {
    const char *type, *plain;
    int first_operand, operand_count;
    int output_slot; /* of the output's scale, which its zero point follows */
    int bias_slot;
    int axes[2]; /* along which the first two operands' scales may vary */
} Form;

static const Form forms[] = {
    {"QLinearConv", "Conv", 0, 2, 6, 8, {1, 0}},
    {"QLinearMatMul", "MatMul", 0, 2, 6, 0, {-2, -1}},
    {"com.microsoft.QGemm", "Gemm", 0, 2, 7, 6, {0, 1}},
    {"com.microsoft.QLinearAdd", "Add", 0, 2, 6},
    {"com.microsoft.QLinearAveragePool", "AveragePool", 0, 1, 3},
    {"com.microsoft.QLinearConcat", "Concat", 2, ALL_OPERANDS, 0},
    {"com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool", 0, 1, 3},
    {"com.microsoft.QLinearLeakyRelu", "LeakyRelu", 0, 1, 3},
    {"com.microsoft.QLinearMul", "Mul", 0, 2, 6},
    {"com.microsoft.QLinearSigmoid", "Sigmoid", 0, 1, 3},
    {"com.microsoft.QLinearSoftmax", "Softmax", 0, 1, 3},
};

static ValueId dequantise(Graph *graph, const char *name, const ValueId inputs[TRIPLE], int axis) {
    ValueId real = graph_fresh_value(graph, name);
    node_set_integer(graph, quant_add_node(graph, name, DEQUANTISE, inputs, TRIPLE, real), "axis",
                     axis);
    return real;
}

static ValueId operand(Graph *graph, const Node *node, const Form *form, int index) {
    int slot = form->first_operand + TRIPLE * index, axis = form->axes[index > 0];
    ValueId inputs[] = {node_input(node, slot), node_input(node, slot + 1),
                        node_input(node, slot + 2)};
    return dequantise(graph, node->name, inputs,
                      index == 1 && node_integer(node, "transB", 0) ? 0 : axis);
}

/* A bias counts in the product of the operands' scales. */
static ValueId bias(Graph *graph, const Node *node, int slot) {
    ValueId scales[] = {node_input(node, 1), node_input(node, 1 + TRIPLE)};
    ValueId inputs[] = {node->inputs[slot], graph_fresh_value(graph, node->name), NO_VALUE};
    quant_add_node(graph, node->name, "Mul", scales, 2, inputs[1]);
    return dequantise(graph, node->name, inputs, -1);
}

/* QGemm's alpha scales its bias too. */
static void copy_attributes(Node *to, const Node *from) {
    for (int i = 0; i < from->attribute_count; i++)
        *ARRAY_PUSH(to->attributes, to->attribute_count) = from->attributes[i];
    const Attribute *alpha = node_attribute(from, "alpha");
    if (alpha && node_is(to, "Gemm"))
        *ARRAY_PUSH(to->attributes, to->attribute_count) =
            (Attribute){"beta", alpha->count, .reals = alpha->reals};
}

/* Without a zero point the output has the type of the first operand's. */
static void quantise(Graph *graph, const Node *node, const Form *form, ValueId real) {
    ValueId inputs[] = {real, node->inputs[form->output_slot],
                        node_input(node, form->output_slot + 1)};
    NodeId id = quant_add_node(graph, node->name, QUANTISE, inputs, TRIPLE, node->outputs[0]);
    ValueId like = node_input(node, form->first_operand + 2);
    if (like == NO_VALUE)
        like = node_input(node, form->first_operand);
    if (inputs[2] == NO_VALUE && like != NO_VALUE)
        node_set_integer(graph, id, "output_dtype", graph->values[like].tensor.type);
}

static bool expand(Graph *graph, NodeId id, const Form *form, Error *error) {
    Node node = graph->nodes[id];
    bool quantised = node_input(&node, form->output_slot) != NO_VALUE;
    if (node.output_count != 1 || node.outputs[0] == NO_VALUE ||
        !(quantised || node_is(&node, "com.microsoft.QGemm")))
        return fail_input(error, "node '%s' (%s): it needs one output, and a scale for it",
                          node.name, node.type);
    int count = form->operand_count ? form->operand_count : node.input_count / TRIPLE;
    ValueId *inputs = xcalloc((size_t)count + 1, sizeof *inputs);
    for (int i = 0; i < count; i++)
        inputs[i] = operand(graph, &node, form, i);
    if (form->bias_slot && node_input(&node, form->bias_slot) != NO_VALUE)
        inputs[count++] = bias(graph, &node, form->bias_slot);
    ValueId real = quantised ? graph_fresh_value(graph, node.name) : node.outputs[0];
    NodeId plain = quant_add_node(graph, node.name, form->plain, inputs, count, real);
    free(inputs);
    copy_attributes(&graph->nodes[plain], &node);
    /* QLinearSoftmax names the opset of the Softmax that it replaced. */
    if (node_integer(&node, "opset", SOFTMAX_BY_AXIS) < SOFTMAX_BY_AXIS)
        node_set_integer(graph, plain, "flatten", 1);
    if (quantised)
        quantise(graph, &node, form, real);
    graph_remove_node(graph, id);
    return true;
}

bool pass_expand_qoperators(Graph *graph, Error *error) {
    for (int i = 0; i < graph->order_count; i++) {
        NodeId id = graph->order[i];
        for (const Form *form = forms; form < forms + COUNT_OF(forms); form++)
            if (node_is(&graph->nodes[id], form->type) &&
                !node_integer(&graph->nodes[id], "channels_last", 0) &&
                !expand(graph, id, form, error))
                return false;
    }
    return graph_sort(graph, error);
}
