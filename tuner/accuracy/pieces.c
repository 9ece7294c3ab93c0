#include "tuner/accuracy/pieces.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tuner/graph/edit.h"
#include "tuner/passes/quant_parts.h"
#include "tuner/reduce/cut.h"

/* One layer on its way from a model into the graph of pieces. */
typedef struct {
    const Graph *from;
    Graph *to;
    ValueId *copies; /* for each value of FROM, or NO_VALUE */
    bool *needed;    /* for each value of FROM: it has no copy yet, and the outputs depend on it */
    ValueId *outputs;
    int output_count;
} Piece;

static Piece piece_start(const Graph *from, Graph *to) {
    Piece piece = {from, to, xcalloc((size_t)from->value_count, sizeof(ValueId)),
                   xcalloc((size_t)from->value_count, sizeof(bool))};
    for (ValueId id = 0; id < from->value_count; id++)
        piece.copies[id] = NO_VALUE;
    return piece;
}

static ValueId copy_of(Piece *piece, ValueId id) {
    if (id == NO_VALUE || piece->copies[id] != NO_VALUE)
        return id == NO_VALUE ? NO_VALUE : piece->copies[id];
    const Value *value = &piece->from->values[id];
    ValueId copy = graph_fresh_value(piece->to, value->name);
    piece->to->values[copy].tensor = value->tensor;
    piece->to->values[copy].is_constant = value->is_constant;
    blob_retain(value->tensor.content);
    return piece->copies[id] = copy;
}

static void make_input(Graph *graph, ValueId id) {
    graph->values[id].is_input = true;
    *ARRAY_PUSH(graph->inputs, graph->input_count) = id;
}

/* Given twice, a value gets a second input, and the first stays unread. */
static void piece_input(Piece *piece, ValueId id) {
    piece->copies[id] = NO_VALUE;
    make_input(piece->to, copy_of(piece, id));
}

static void piece_output(Piece *piece, ValueId id) {
    piece->needed[id] = piece->copies[id] == NO_VALUE;
    *ARRAY_PUSH(piece->outputs, piece->output_count) = id;
}

static bool is_needed(const Piece *piece, const Node *node) {
    for (int slot = 0; slot < node->output_count; slot++)
        if (node->outputs[slot] != NO_VALUE && piece->needed[node->outputs[slot]])
            return true;
    return false;
}

static void copy_node(Piece *piece, const Node *node) {
    Graph *to = piece->to;
    NodeId id = graph_add_node(to, node->name, node->type, node->input_count, node->output_count);
    for (int slot = 0; slot < node->input_count; slot++)
        graph_set_input(to, id, slot, copy_of(piece, node->inputs[slot]));
    for (int slot = 0; slot < node->output_count; slot++)
        graph_set_output(to, id, slot, copy_of(piece, node->outputs[slot]));
    for (int i = 0; i < node->attribute_count; i++)
        *ARRAY_PUSH(to->nodes[id].attributes, to->nodes[id].attribute_count) = node->attributes[i];
}

/* Copies what lies between the inputs and the outputs, and frees PIECE. */
static void piece_finish(Piece *piece) {
    const Graph *from = piece->from;
    for (int i = from->order_count - 1; i >= 0; i--) {
        const Node *node = &from->nodes[from->order[i]];
        for (int slot = 0; is_needed(piece, node) && slot < node->input_count; slot++)
            if (node->inputs[slot] != NO_VALUE && piece->copies[node->inputs[slot]] == NO_VALUE)
                piece->needed[node->inputs[slot]] = true;
    }
    for (int i = 0; i < from->order_count; i++)
        if (is_needed(piece, &from->nodes[from->order[i]]))
            copy_node(piece, &from->nodes[from->order[i]]);
    Graph *to = piece->to;
    for (int i = 0; i < piece->output_count; i++) {
        ValueId id = copy_of(piece, piece->outputs[i]);
        if (to->values[id].is_output)
            id = graph_apply(to, to->values[id].name, "Identity", &id, 1, to->values[id].tensor);
        to->values[id].is_output = true;
        *ARRAY_PUSH(to->outputs, to->output_count) = id;
    }
    free(piece->copies);
    free(piece->needed);
    free(piece->outputs);
}

bool piece_takes_integers(const Layer *layer, const LayerValue *input) {
    return input->integers != NO_VALUE &&
           (input->producer == NO_LAYER || strcmp(layer->type, "Concat") != 0);
}

bool pieces_of_quantised(const Pairing *pairing, Graph *pieces, Error *error) {
    *pieces = (Graph){0};
    for (const Layer *layer = pairing->layers; layer < pairing->layers + pairing->layer_count;
         layer++) {
        if (layer->keeps_scale)
            continue;
        Piece piece = piece_start(&pairing->quantised, pieces);
        for (const LayerValue *in = layer->inputs; in < layer->inputs + layer->input_count; in++)
            piece_input(&piece, piece_takes_integers(layer, in) ? in->integers : in->value);
        for (const LayerValue *out = layer->outputs; out < layer->outputs + layer->output_count;
             out++)
            piece_output(&piece, out->integers != NO_VALUE ? out->integers : out->value);
        piece_finish(&piece);
    }
    return graph_sort(pieces, error) && graph_verify(pieces, error);
}

bool pieces_of_reference(const Pairing *pairing, Graph *pieces, Error *error) {
    *pieces = (Graph){0};
    for (const Layer *layer = pairing->layers; layer < pairing->layers + pairing->layer_count;
         layer++) {
        if (layer->keeps_scale)
            continue;
        Piece piece = piece_start(&pairing->reference, pieces);
        for (int i = 0; i < layer->input_count; i++)
            piece_input(&piece, layer->inputs[i].twin);
        for (int i = 0; i < layer->output_count; i++)
            piece_output(&piece, layer->outputs[i].twin);
        for (int i = 0; i < layer->inner_count; i++)
            piece_output(&piece, layer->inner[i].twin);
        piece_finish(&piece);
    }
    return graph_sort(pieces, error) && graph_verify(pieces, error);
}

static ValueId add_error_input(Graph *graph, const char *name, Tensor like) {
    Tensor stored = like;
    for (int axis = 1; like.rank == 4 && axis < 4; axis++)
        stored.dims[axis] = like.dims[axis % 3 + 1];
    ValueId input = graph_value_like(graph, name, stored);
    make_input(graph, input);
    return like.rank == 4 ? graph_transpose(graph, name, input, (const int64_t[]){0, 3, 1, 2})
                          : input;
}

static void add_error(Graph *graph, const char *name) {
    ValueId sum = graph_find_value(graph, name);
    Tensor like = graph->values[sum].tensor;
    NodeId producer = graph->values[sum].producer;
    ValueId terms[] = {graph_value_like(graph, name, like), add_error_input(graph, name, like)};
    for (int slot = 0; slot < graph->nodes[producer].output_count; slot++)
        if (graph->nodes[producer].outputs[slot] == sum)
            graph_set_output(graph, producer, slot, terms[0]);
    quant_add_node(graph, name, "Add", terms, 2, sum);
}

bool reference_with_errors(const Pairing *pairing, Graph *graph, Error *error) {
    if (!graph_cut(&pairing->reference, NULL, graph, error))
        return false;
    for (const Layer *layer = pairing->layers; layer < pairing->layers + pairing->layer_count;
         layer++)
        for (int i = 0; !layer->keeps_scale && i < layer->output_count; i++)
            add_error(graph, pairing->reference.values[layer->outputs[i].twin].name);
    return graph_sort(graph, error) && graph_verify(graph, error);
}
