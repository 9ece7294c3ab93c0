/* Walks the int8 graph from its inputs, and finds the float value that each value stands for. A
 * node's twin has its type, reads its inputs' twins and has the nearest weights; names break ties,
 * and bridge what two exports compute in different ways. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "tuner/accuracy/pairing_parts.h"
#include "tuner/graph/edit.h"

typedef struct {
    Pairing *pairing;
    const Graph *ours, *theirs; /* the int8 graph and the float one */
    bool *taken;                /* for each float node */
    int weighted, strangers;    /* products, and those whose weights are not their twins' */
    const char *first_stranger;
} Matching;

static bool same_shape(const Tensor *a, const Tensor *b) {
    return a->rank == b->rank &&
           (a->rank <= 0 || memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(Dim)) == 0);
}

static bool same_kind(const Node *a, const Node *b) {
    return node_is(a, b->type) ||
           (node_is_among(a, "Gemm MatMul") && node_is_among(b, "Gemm MatMul"));
}

/* The inputs that vary. */
static int list_operands(const Graph *graph, const Node *node, ValueId *operands) {
    int count = 0;
    for (int slot = 0; slot < node->input_count; slot++)
        if (value_varies(graph, node->inputs[slot]))
            operands[count++] = value_origin(graph, node->inputs[slot]);
    return count;
}

/* An optimiser folds a Pad into the window that follows. */
static bool reads_twin(const Matching *matching, ValueId ours, ValueId theirs) {
    ValueId twin = matching->pairing->twins[ours];
    const Node *pad = graph_producer(matching->theirs, theirs, "Pad");
    return twin != NO_VALUE &&
           (twin == theirs || (pad && twin == value_origin(matching->theirs, pad->inputs[0])));
}

static bool reads_twins(const Matching *matching, const Node *node, const Node *twin) {
    ValueId *ours =
        xcalloc((size_t)node->input_count + (size_t)twin->input_count + 1, sizeof *ours);
    ValueId *theirs = ours + node->input_count;
    int count = list_operands(matching->ours, node, ours);
    bool equal = count == list_operands(matching->theirs, twin, theirs);
    bool swapped = equal && count == 2 && node_is_among(node, "Add Mul") &&
                   reads_twin(matching, ours[0], theirs[1]) &&
                   reads_twin(matching, ours[1], theirs[0]);
    for (int i = 0; equal && i < count; i++)
        equal = reads_twin(matching, ours[i], theirs[i]);
    free(ours);
    return equal || swapped;
}

static bool gives_alike(const Matching *matching, const Node *node, const Node *twin) {
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] != NO_VALUE &&
            (slot >= twin->output_count || twin->outputs[slot] == NO_VALUE ||
             !same_shape(&matching->ours->values[node->outputs[slot]].tensor,
                         &matching->theirs->values[twin->outputs[slot]].tensor)))
            return false;
    return true;
}

/* Of the lists of integers, such as a pool's window or a Slice's starts, that both nodes have. */
static int count_differences(const Matching *matching, const Node *node, const Node *twin) {
    int count = 0;
    for (const Attribute *a = node->attributes; a < node->attributes + node->attribute_count; a++) {
        const Attribute *b = node_attribute(twin, a->name);
        count += b && a->integers && b->integers && a->count == b->count &&
                 memcmp(a->integers, b->integers, (size_t)a->count * sizeof(int64_t)) != 0;
    }
    for (int slot = 0; slot < node->input_count; slot++) {
        const Tensor *a = graph_known(matching->ours, node->inputs[slot]);
        const Tensor *b = graph_known(matching->theirs, node_input(twin, slot));
        count += a && b && a->type == ELEMENT_INT64 && a->content->size == b->content->size &&
                 memcmp(a->content->data, b->content->data, a->content->size) != 0;
    }
    return count;
}

/* The quantiser adds to a node's name, as in "conv1_quant". */
static bool named_after(const char *name, const char *original) {
    size_t length = strlen(original);
    return strncmp(name, original, length) == 0 &&
           (!name[length] || strcmp(name + length, "_quant") == 0);
}

typedef struct {
    NodeId id;
    Likeness weights;
    double cost;
} Match;

static void consider(const Matching *matching, const Node *node, NodeId id, Match *best) {
    const Node *twin = &matching->theirs->nodes[id];
    Match match = {id};
    if (!same_kind(node, twin) || !gives_alike(matching, node, twin) ||
        !reads_twins(matching, node, twin) ||
        !weights_compare(matching->pairing, node, twin, &match.weights))
        return;
    match.cost = match.weights.distance + count_differences(matching, node, twin) +
                 (matching->taken[id] ? 1e-2 : 0) +
                 (named_after(node->name, twin->name) ? 0 : 1e-3);
    if (best->id == NO_NODE || match.cost < best->cost)
        *best = match;
}

static Match find_match(const Matching *matching, const Node *node) {
    Match best = {NO_NODE};
    int slot = 0;
    while (slot < node->input_count && !value_varies(matching->ours, node->inputs[slot]))
        slot++;
    ValueId source =
        slot < node->input_count ? matching->pairing->twins[node->inputs[slot]] : NO_VALUE;
    if (source == NO_VALUE)
        return best;
    Readers readers = value_readers(matching->theirs, source);
    for (int i = 0; i < readers.count; i++) {
        const Node *reader = &matching->theirs->nodes[readers.nodes[i]];
        consider(matching, node, readers.nodes[i], &best);
        if (!node_is(reader, "Pad"))
            continue;
        Readers padded = value_readers(matching->theirs, reader->outputs[0]);
        for (int j = 0; j < padded.count; j++)
            consider(matching, node, padded.nodes[j], &best);
    }
    return best;
}

static bool is_read_by(const Graph *graph, ValueId id, const char *type) {
    Readers readers = value_readers(graph, id);
    for (int i = 0; i < readers.count; i++) {
        const Node *reader = &graph->nodes[readers.nodes[i]];
        bool joins =
            value_varies(graph, reader->inputs[0]) && value_varies(graph, node_input(reader, 1));
        if (node_is(reader, type) && !joins)
            return true;
    }
    return false;
}

static bool is_quantised(const Graph *graph, ValueId id) {
    const Value *value = &graph->values[id];
    return value->use_count > 0 && node_is(&graph->nodes[value->uses[0].node], "QuantizeLinear");
}

/* Moves TWIN past the float nodes that were folded into NODE's weights or its output's range. */
static ValueId pass_folded(const Matching *matching, const Node *node, ValueId id, ValueId twin) {
    for (bool affine = node_is_product(node);;) {
        Readers readers = value_readers(matching->theirs, twin);
        if (readers.count != 1 || readers.escapes)
            return twin;
        const Node *next = &matching->theirs->nodes[readers.nodes[0]];
        affine &= node_is_among(next, "BatchNormalization Add Mul") &&
                  value_varies(matching->theirs, next->inputs[0]) !=
                      value_varies(matching->theirs, next->inputs[1]);
        bool bounds = node_is_among(next, "Relu Clip") && is_quantised(matching->ours, id);
        if (!(affine || bounds) || is_read_by(matching->ours, id, next->type) ||
            !same_shape(&matching->theirs->values[twin].tensor,
                        &matching->theirs->values[next->outputs[0]].tensor))
            return twin;
        twin = next->outputs[0];
    }
}

static ValueId twin_by_name(const Matching *matching, ValueId id) {
    const Value *value = &matching->ours->values[id];
    const char *suffix = strstr(value->name, "_quantized");
    ValueId twin = names_find(&matching->theirs->value_names, value->name,
                              suffix ? (size_t)(suffix - value->name) : strlen(value->name));
    if (twin == NO_VALUE || matching->theirs->values[twin].producer == NO_NODE ||
        !value_varies(matching->theirs, twin) ||
        !same_shape(&value->tensor, &matching->theirs->values[twin].tensor))
        return NO_VALUE;
    return value_origin(matching->theirs, twin);
}

static bool match_node(Matching *matching, const Node *node, Error *error) {
    ValueId *twins = matching->pairing->twins;
    Match match = find_match(matching, node);
    if (match.id == NO_NODE && node_is_product(node))
        return fail_input(error,
                          "their layers differ: the float model has nothing like node '%s' (%s) "
                          "at that place",
                          node->name, node->type);
    for (int slot = 0; slot < node->output_count; slot++) {
        ValueId id = node->outputs[slot];
        if (id != NO_VALUE)
            twins[id] = match.id == NO_NODE
                            ? twin_by_name(matching, id)
                            : pass_folded(matching, node, id,
                                          matching->theirs->nodes[match.id].outputs[slot]);
    }
    if (match.id != NO_NODE)
        matching->taken[match.id] = true;
    if (node_is_product(node) && !value_varies(matching->ours, node->inputs[1])) {
        matching->weighted++;
        if (!match.weights.agree && matching->strangers++ == 0)
            matching->first_stranger = node->name;
    }
    return true;
}

/* A few layers with other weights are what the figures are there to show. */
static bool check_weights(const Matching *matching, Error *error) {
    if (2 * matching->strangers > matching->weighted)
        return fail_input(error,
                          "their weights differ by more than rounding in %d of %d layers, "
                          "such as node '%s'",
                          matching->strangers, matching->weighted, matching->first_stranger);
    if (matching->strangers > 0)
        log_warning("the two models' weights differ by more than rounding in %d of %d layers, such "
                    "as node '%s'",
                    matching->strangers, matching->weighted, matching->first_stranger);
    return true;
}

static bool check_outputs(const Matching *matching, Error *error) {
    const Graph *ours = matching->ours, *theirs = matching->theirs;
    for (int i = 0; i < theirs->order_count; i++) {
        const Node *node = &theirs->nodes[theirs->order[i]];
        if (node_is_product(node) && !matching->taken[theirs->order[i]] &&
            (theirs->values[node->outputs[0]].use_count > 0 ||
             theirs->values[node->outputs[0]].is_output))
            return fail_input(error,
                              "their layers differ: the int8 model has nothing like node '%s' (%s)",
                              node->name, node->type);
    }
    for (int i = 0; i < ours->output_count; i++) {
        ValueId twin = matching->pairing->twins[ours->outputs[i]];
        if (twin != NO_VALUE && twin != value_origin(theirs, theirs->outputs[i]))
            return fail_input(error, "their layers differ: output '%s' is computed in another way",
                              ours->values[ours->outputs[i]].name);
    }
    return true;
}

bool pairing_find_twins(Pairing *pairing, Error *error) {
    const Graph *ours = &pairing->quantised, *theirs = &pairing->reference;
    Matching matching = {pairing, ours, theirs,
                         xcalloc((size_t)theirs->node_count + 1, sizeof(bool))};
    ValueId *twins = pairing->twins = xcalloc((size_t)ours->value_count, sizeof *twins);
    for (ValueId id = 0; id < ours->value_count; id++)
        twins[id] = NO_VALUE;
    for (int i = 0; i < ours->input_count; i++)
        twins[ours->inputs[i]] = theirs->inputs[i];
    bool ok = true;
    for (int i = 0; ok && i < ours->order_count; i++) {
        const Node *node = &ours->nodes[ours->order[i]];
        if (!node_is_conversion(node))
            ok = match_node(&matching, node, error);
        else if (node->outputs[0] != NO_VALUE && value_varies(ours, node->inputs[0]))
            twins[node->outputs[0]] = twins[node->inputs[0]] != NO_VALUE
                                          ? twins[node->inputs[0]]
                                          : twin_by_name(&matching, node->outputs[0]);
    }
    for (ValueId id = 0; ok && id < ours->value_count; id++)
        if (twins[id] != NO_VALUE)
            twins[value_origin(ours, id)] = twins[id];
    ok = ok && check_outputs(&matching, error) && check_weights(&matching, error);
    free(matching.taken);
    return ok;
}
