/* The layers of a quantised model, and what each stands for in the float model. */
#pragma once

#include "tuner/accuracy/samples.h"

enum { NO_LAYER = -1 };

/* A value that a layer reads or computes, other than a constant. */
typedef struct {
    ValueId value;    /* in the int8 graph: the real value that the layer's node reads or writes */
    ValueId integers; /* its quantised form there; NO_VALUE if it has none, and then no scale */
    ValueId twin;     /* in the float graph; after any Relu or Clip that the quantiser stands for */
    double scale;
    int zero_point, lowest, highest; /* the last two are the limits of the integers' type */
    int producer;                    /* of an input: the layer whose output it is, or NO_LAYER */
} LayerValue;

/* One quantised operator. A convolution or product takes in its batch norm, bias and activation. */
typedef struct {
    const char *name, *type;     /* of its first node */
    NodeId *nodes, *float_nodes; /* in each graph's order; no QuantizeLinear or DequantizeLinear */
    int node_count, float_node_count;
    LayerValue *inputs, *outputs;
    LayerValue *inner; /* quantised between its own nodes */
    int input_count, output_count, inner_count;
    bool keeps_scale; /* it only moves values under its input's scale, and so adds no error */
} Layer;

typedef struct {
    Graph reference, quantised; /* the float and the int8 model, as model_load leaves them */
    Layer *layers;              /* producers first */
    int layer_count;
    ValueId *twins; /* for each value of the int8 graph: the float graph's, or NO_VALUE */
    int *layer_of;  /* for each node of the int8 graph: its layer, or NO_LAYER */
} Pairing;

/* Loads and pairs two models, or says how they differ. Their inputs and outputs then correspond by
 * position. The caller frees PAIRING, even after a failure. */
bool pairing_load(const char *float_path, const char *int8_path, const ShapeOptions *shapes,
                  Pairing *pairing, Error *error);
void pairing_free(Pairing *pairing);
