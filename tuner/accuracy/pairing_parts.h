/* What the steps of pairing share. */
#pragma once

#include "tuner/accuracy/pairing.h"

enum { MAX_READERS = 64 };

/* TYPES is such as "Relu Clip". */
bool node_is_among(const Node *node, const char *types);

/* A convolution or a matrix product. */
bool node_is_product(const Node *node);

/* QuantizeLinear, DequantizeLinear, or a node that does nothing. */
bool node_is_conversion(const Node *node);

/* Whether the value is present, and neither a constant nor a converted one. */
bool value_varies(const Graph *graph, ValueId id);

/* The value from which conversions alone lead to ID. */
ValueId value_origin(const Graph *graph, ValueId id);

/* The nodes that compute from the value, after any conversions. */
typedef struct {
    NodeId nodes[MAX_READERS];
    int count;
    bool escapes; /* it is an output too, or has more readers than fit */
} Readers;

Readers value_readers(const Graph *graph, ValueId id);

/* How the constants of a node of the int8 graph compare with those of a float node. */
typedef struct {
    double distance; /* from 0 to 1, whatever factor each channel has */
    bool agree;      /* they differ by no more than rounding explains */
} Likeness;

/* False if their shapes do not fit. */
bool weights_compare(Pairing *pairing, const Node *node, const Node *twin, Likeness *likeness);

/* The steps of pairing_load, in order. */
bool pairing_find_twins(Pairing *pairing, Error *error);
bool pairing_find_layers(Pairing *pairing, Error *error);
