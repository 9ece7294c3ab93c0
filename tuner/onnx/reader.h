/* The parts of the ONNX importer. */
#pragma once

#include <onnx.pb-c.h>

#include "tuner/graph/graph.h"

/* The caller frees the result with onnx__model_proto__free_unpacked. Errors name the path. */
Onnx__ModelProto *onnx_unpack(const char *path, Error *error);

/* Makes VALUE a constant. External data must lie within the folder of MODEL_PATH. */
bool onnx_read_tensor(const Onnx__TensorProto *proto, const char *model_path, Value *value,
                      Error *error);

/* Refuses a graph whose external data is past the limit in all, before any of it is read. */
bool onnx_check_external_total(const Onnx__GraphProto *proto, Error *error);

/* How many input slots onnx_normalise needs in a node of this type. */
int onnx_input_room(const char *type);

/* Rewrites a node of OPSET in the newest form of its operator. */
bool onnx_normalise(Graph *graph, NodeId id, int opset, Error *error);

/* Makes VALUE a constant of the numbers in ATTRIBUTE. */
bool onnx_attribute_constant(const Attribute *attribute, bool scalar, Value *value, Error *error);

static inline const char *onnx_string(const char *text) {
    return text ? text : "";
}
