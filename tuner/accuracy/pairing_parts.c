#include "tuner/accuracy/pairing_parts.h"

#include <string.h>

bool node_is_among(const Node *node, const char *types) {
    size_t length = strlen(node->type);
    for (const char *at = types; *at; at += strspn(at, " ")) {
        size_t word = strcspn(at, " ");
        if (word == length && strncmp(at, node->type, length) == 0)
            return true;
        at += word;
    }
    return false;
}

bool node_is_product(const Node *node) {
    return node_is_among(node, "Conv ConvTranspose Gemm MatMul");
}

bool node_is_conversion(const Node *node) {
    return node_is_among(node, "QuantizeLinear DequantizeLinear Identity Dropout");
}

ValueId value_origin(const Graph *graph, ValueId id) {
    while (graph->values[id].producer != NO_NODE &&
           node_is_conversion(&graph->nodes[graph->values[id].producer]))
        id = graph->nodes[graph->values[id].producer].inputs[0];
    return id;
}

bool value_varies(const Graph *graph, ValueId id) {
    return id != NO_VALUE && !graph->values[value_origin(graph, id)].is_constant;
}

static void add_reader(Readers *readers, NodeId id) {
    for (int i = 0; i < readers->count; i++)
        if (readers->nodes[i] == id)
            return;
    if (readers->count < MAX_READERS)
        readers->nodes[readers->count++] = id;
    else
        readers->escapes = true;
}

Readers value_readers(const Graph *graph, ValueId id) {
    Readers readers = {0};
    ValueId pending[MAX_READERS] = {id};
    for (int count = 1; count > 0;) {
        const Value *value = &graph->values[pending[--count]];
        readers.escapes |= value->is_output;
        for (const Use *use = value->uses; use < value->uses + value->use_count; use++) {
            const Node *node = &graph->nodes[use->node];
            if (!node_is_conversion(node))
                add_reader(&readers, use->node);
            else if (count == MAX_READERS)
                readers.escapes = true;
            else if (use->slot == 0 && node->outputs[0] != NO_VALUE)
                pending[count++] = node->outputs[0];
        }
    }
    return readers;
}
