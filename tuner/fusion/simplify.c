/* The rules that are always good. */
#include <math.h>

#include "base/memory.h"
#include "tuner/fusion/candidates.h"
#include "tuner/fusion/pattern.h"

enum { MAX_VIEWS = 6 };

/* SCALE times the factors. */
typedef struct {
    ValueId factors[3];
    int count;
    double scale;
} Product;

/* Whether GATE is a rule's function of X. Adds the function's nodes to MATCH. */
typedef bool GateTest(const Graph *graph, ValueId gate, ValueId x, Match *match);

/* Whether a constant stored in the type of VALUE is EXACT, as exporters round it. */
static bool is_near(const Graph *graph, ValueId value, double constant, double exact) {
    double tolerance = graph->values[value].tensor.type == ELEMENT_HALF ? 1e-3 : 1e-5;
    return fabs(constant - exact) <= tolerance * exact;
}

/* Multiplies PRODUCT by a Mul, or a Div by a scalar, apart from its input at SKIPPED. */
static bool take_factors(const Graph *graph, NodeId id, int skipped, Product *product) {
    bool divides = has_type(graph, id, "Div");
    if (!divides && !has_type(graph, id, "Mul"))
        return false;
    for (int slot = 0; slot < 2; slot++) {
        ValueId input = graph->nodes[id].inputs[slot];
        double scalar = scalar_constant(graph, input);
        if (divides && slot == 1)
            product->scale /= scalar;
        else if (!isnan(scalar))
            product->scale *= scalar;
        else if (slot != skipped)
            product->factors[product->count++] = input;
    }
    return !isnan(product->scale);
}

/* Reads ANCHOR as two factors and a scale, opening its input at slot NESTED unless that is -1. */
static bool read_product(const Graph *graph, NodeId anchor, int nested, Product *product,
                         Match *match) {
    *product = (Product){.scale = 1};
    if (!take_factors(graph, anchor, nested, product))
        return false;
    if (nested >= 0) {
        NodeId inner = private_producer(graph, graph->nodes[anchor].inputs[nested]);
        if (!take_factors(graph, inner, -1, product))
            return false;
        match_add(match, inner);
    }
    return product->count == 2;
}

/* SCALE * x * gate(x), in any order and grouping. */
static bool match_gated(const Graph *graph, NodeId anchor, GateTest *is_gate, double scale,
                        Match *match) {
    if (!has_type(graph, anchor, "Mul") && !has_type(graph, anchor, "Div"))
        return false;
    ValueId result = graph->nodes[anchor].outputs[0];
    ElementType type = graph->values[result].tensor.type;
    for (int form = 0; form < 6 && (type == ELEMENT_FLOAT || type == ELEMENT_HALF); form++) {
        Product product;
        match->count = 1;
        if (!read_product(graph, anchor, form / 2 - 1, &product, match) ||
            !is_near(graph, result, product.scale, scale))
            continue;
        match->source = product.factors[form % 2];
        if (same_type_and_shape(graph, match->source, result) &&
            is_gate(graph, product.factors[1 - form % 2], match->source, match))
            return true;
    }
    return false;
}

/* The input of the activation KIND that privately gives VALUE, or NO_VALUE. */
static ValueId before_activation(const Graph *graph, ValueId value, Activation kind, Match *match) {
    NodeId id = private_producer(graph, value);
    if (activation_of(graph, id).kind != kind)
        return NO_VALUE;
    match_add(match, id);
    return graph->nodes[id].inputs[0];
}

/* The value to which ADDEND is privately added to give SUM, or NO_VALUE. */
static ValueId before_adding(const Graph *graph, ValueId sum, double addend, Match *match) {
    NodeId id = sum == NO_VALUE ? NO_NODE : private_producer(graph, sum);
    for (int slot = 0; slot < 2 && has_type(graph, id, "Add"); slot++) {
        if (scalar_constant(graph, graph->nodes[id].inputs[slot]) == addend) {
            match_add(match, id);
            return graph->nodes[id].inputs[1 - slot];
        }
    }
    return NO_VALUE;
}

static bool is_sigmoid(const Graph *graph, ValueId gate, ValueId x, Match *match) {
    return before_activation(graph, gate, ACTIVATION_SIGMOID, match) == x;
}

static bool is_hard_sigmoid(const Graph *graph, ValueId gate, ValueId x, Match *match) {
    ActivationCall call = activation_of(graph, private_producer(graph, gate));
    return call.beta == 0.5F && is_near(graph, x, call.alpha, 1.0 / 6) &&
           before_activation(graph, gate, ACTIVATION_HARDSIGMOID, match) == x;
}

/* clip(x + 3, 0, 6) */
static bool is_shifted_relu6(const Graph *graph, ValueId gate, ValueId x, Match *match) {
    ValueId shifted = before_activation(graph, gate, ACTIVATION_RELU6, match);
    return before_adding(graph, shifted, 3, match) == x;
}

/* 1 + erf(x / sqrt(2)) */
static bool is_raised_erf(const Graph *graph, ValueId gate, ValueId x, Match *match) {
    ValueId raised = before_adding(graph, gate, 1, match);
    NodeId erf = raised == NO_VALUE ? NO_NODE : private_producer(graph, raised);
    if (!has_type(graph, erf, "Erf"))
        return false;
    NodeId scaling = private_producer(graph, graph->nodes[erf].inputs[0]);
    Product product = {.scale = 1};
    match_add(match, erf);
    match_add(match, scaling);
    return take_factors(graph, scaling, -1, &product) && product.count == 1 &&
           product.factors[0] == x && is_near(graph, x, product.scale, sqrt(0.5));
}

static bool match_silu(const Graph *graph, NodeId anchor, Match *match) {
    match->activation.kind = ACTIVATION_SILU;
    return match_gated(graph, anchor, is_sigmoid, 1, match);
}

static bool match_gelu(const Graph *graph, NodeId anchor, Match *match) {
    match->activation.kind = ACTIVATION_GELU;
    return match_gated(graph, anchor, is_raised_erf, 0.5, match);
}

static bool match_hard_swish(const Graph *graph, NodeId anchor, Match *match) {
    match->activation.kind = ACTIVATION_HARDSWISH;
    return match_gated(graph, anchor, is_hard_sigmoid, 1, match) ||
           match_gated(graph, anchor, is_shifted_relu6, 1.0 / 6, match);
}

static bool match_activation(const Graph *graph, NodeId anchor, Match *match) {
    match->activation = activation_of(graph, anchor);
    match->source = node_input(&graph->nodes[anchor], 0);
    return match->activation.kind != ACTIVATION_NONE && !has_type(graph, anchor, ACTIVATION_NODE);
}

static void describe_activation(Graph *graph, NodeId id, ActivationCall call) {
    const int64_t *kind = arena_copy(&graph->arena, &(int64_t){call.kind}, sizeof *kind);
    const float *reals =
        arena_copy(&graph->arena, (float[]){call.alpha, call.beta}, 2 * sizeof *reals);
    const Attribute attributes[] = {
        {"activation", 1, .integers = kind},
        {"alpha", 1, .reals = &reals[0]},
        {"beta", 1, .reals = &reals[1]},
    };
    Node *node = &graph->nodes[id];
    for (int i = 0; i < COUNT_OF(attributes); i++)
        *ARRAY_PUSH(node->attributes, node->attribute_count) = attributes[i];
}

static bool replace_by_activation(Transaction *transaction, const Match *match, Error *error) {
    (void)error;
    const Node *anchor = &transaction->graph->nodes[match->nodes[0]];
    ValueId result = anchor->outputs[0];
    NodeId id = transaction_add_node(transaction, anchor->name, ACTIVATION_NODE);
    describe_activation(transaction->graph, id, match->activation);
    for (int i = 0; i < match->count; i++)
        transaction_remove_node(transaction, match->nodes[i]);
    transaction_set_input(transaction, id, 0, match->source);
    transaction_set_output(transaction, id, 0, result);
    return true;
}

/* An activation or table, then the views before it from last to first, after a dense node. */
static bool match_late_activation(const Graph *graph, NodeId anchor, Match *match) {
    if (!has_type(graph, anchor, ACTIVATION_NODE) && !has_type(graph, anchor, TABLE_NODE))
        return false;
    NodeId id = private_producer(graph, graph->nodes[anchor].inputs[0]);
    while (match->count <= MAX_VIEWS &&
           (has_type(graph, id, "Transpose") || only_reshapes(graph, id))) {
        match_add(match, id);
        match->source = graph->nodes[id].inputs[0];
        id = private_producer(graph, match->source);
    }
    return match->count > 1 && has_type(graph, id, DENSE_NODE);
}

/* The values between the views change, so they get new names. */
static bool move_activation(Transaction *transaction, const Match *match, Error *error) {
    (void)error;
    Graph *graph = transaction->graph;
    NodeId anchor = match->nodes[0];
    ValueId result = graph->nodes[anchor].outputs[0];
    NodeId last = transaction_copy_node(transaction, anchor, graph->nodes[anchor].name);
    transaction_remove_node(transaction, anchor);
    transaction_set_input(transaction, last, 0, match->source);
    for (int i = match->count - 1; i > 0; i--) {
        NodeId view = match->nodes[i];
        ValueId old = graph->nodes[view].inputs[0];
        const char *name = arena_printf(&graph->arena, "%s#activated", graph->values[old].name);
        ValueId activated = transaction_add_value(transaction, name, old);
        transaction_set_output(transaction, last, 0, activated);
        transaction_set_input(transaction, view, 0, activated);
        last = view;
    }
    transaction_set_output(transaction, last, 0, result);
    return true;
}

/* An Add of two dequantised values, one of which has other readers. A kernel can take in the
 * DequantizeLinear of a residual only if that is the Add's own. */
static bool match_shared_residual(const Graph *graph, NodeId anchor, Match *match) {
    const Node *add = &graph->nodes[anchor];
    if (!node_is(add, "Add") || add->inputs[0] == add->inputs[1])
        return false;
    for (int slot = 0; slot < 2; slot++) {
        if (!has_type(graph, graph->values[add->inputs[slot]].producer, "DequantizeLinear"))
            return false;
        if (sole_reader(graph, add->inputs[slot]) == NO_NODE)
            match->source = add->inputs[slot];
    }
    return match->source != NO_VALUE;
}

static bool copy_dequantisation(Transaction *transaction, const Match *match, Error *error) {
    (void)error;
    Graph *graph = transaction->graph;
    NodeId add = match->nodes[0];
    int slot = graph->nodes[add].inputs[1] == match->source;
    const char *name = arena_printf(&graph->arena, "%s#input%d",
                                    graph->values[graph->nodes[add].outputs[0]].name, slot);
    NodeId copy = transaction_copy_node(transaction, graph->values[match->source].producer, name);
    ValueId own = transaction_add_value(transaction, name, match->source);
    transaction_set_output(transaction, copy, 0, own);
    transaction_set_input(transaction, add, slot, own);
    return true;
}

static const Rule silu = {"SiLU", 3, match_silu, replace_by_activation};
static const Rule gelu = {"GELU", 3, match_gelu, replace_by_activation};
static const Rule hard_swish = {"hard-swish", 3, match_hard_swish, replace_by_activation};
static const Rule activation = {"activation", 2, match_activation, replace_by_activation};
static const Rule late_activation = {"late activation", 1, match_late_activation, move_activation};
static const Rule shared_residual = {"shared residual", 1, match_shared_residual,
                                     copy_dequantisation};

static const Rule *const rules[] = {
    &silu, &gelu, &hard_swish, &activation, &late_activation, &shared_residual};

const char *fusion_rewrite_name(int index) {
    return index < COUNT_OF(rules) ? rules[index]->name : NULL;
}

bool fusion_simplify_without(Graph *graph, unsigned skipped, Error *error) {
    const Rule *chosen[COUNT_OF(rules)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (!(skipped >> i & 1))
            chosen[count++] = rules[i];
    return engine_run(graph, chosen, count, error);
}

bool fusion_simplify(Graph *graph, Error *error) {
    return fusion_simplify_without(graph, 0, error);
}
