/* Smaller graphs made from a graph as model_load leaves it. Each borrows its source's attributes,
 * and the caller frees it, even after a failure. */
#pragma once

#include "tuner/graph/graph.h"

/* Whether the node only dequantises a constant. A cut has such a node if it needs it. */
bool node_is_weight(const Graph *graph, const Node *node);

/* The nodes that KEEP marks, by id. What the rest gave them becomes inputs, and what the rest read
 * of them becomes outputs. If KEEP is NULL it is a copy, with the same inputs and outputs. */
bool graph_cut(const Graph *graph, const bool *keep, Graph *cut, Error *error);

/* Every AXIS of an input that has the size FROM gets the size TO. Axis -1 stands for channels: all
 * axes of the inputs, and the weights' too. */
typedef struct {
    int axis;
    int64_t from, to;
} Resizing;

/* Fails if the smaller graph is not a valid model. */
bool graph_resize(const Graph *graph, Resizing resizing, Graph *resized, Error *error);

/* The corner of FROM that has the shape of PART becomes PART's content. */
bool tensor_crop(const Tensor *from, Tensor *part, Error *error);
