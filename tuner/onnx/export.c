#include "tuner/onnx/export.h"

#include <onnx.pb-c.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"

enum { EXPORT_OPSET = 21, EXPORT_IR_VERSION = 10 };

static void *new_message(Arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    void *message = arena_alloc(arena, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

static void *new_list(Arena *arena, int count) {
    return arena_alloc(arena, (size_t)count * sizeof(void *));
}

/* A graph does not tell a number from a list of one. */
static bool is_list(const Attribute *attribute) {
    static const char *const lists[] = {"axes",           "dilations",    "kernel_shape",
                                        "output_padding", "output_shape", "pads",
                                        "perm",           "strides"};
    for (int i = 0; i < COUNT_OF(lists); i++)
        if (strcmp(attribute->name, lists[i]) == 0)
            return true;
    return attribute->count != 1;
}

static Onnx__AttributeProto *write_attribute(Arena *arena, const Attribute *attribute) {
    Onnx__AttributeProto *proto = new_message(arena, &onnx__attribute_proto__descriptor);
    proto->name = (char *)attribute->name;
    proto->has_type = true;
    if (attribute->text) {
        proto->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING;
        proto->has_s = true;
        proto->s = (ProtobufCBinaryData){strlen(attribute->text), (uint8_t *)attribute->text};
    } else if (attribute->reals && is_list(attribute)) {
        proto->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOATS;
        proto->n_floats = (size_t)attribute->count;
        proto->floats = (float *)attribute->reals;
    } else if (attribute->reals) {
        proto->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT;
        proto->has_f = true;
        proto->f = attribute->reals[0];
    } else if (is_list(attribute)) {
        proto->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS;
        proto->n_ints = (size_t)attribute->count;
        proto->ints = (int64_t *)attribute->integers;
    } else {
        proto->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
        proto->has_i = true;
        proto->i = attribute->integers[0];
    }
    return proto;
}

static char **write_names(Arena *arena, const Graph *graph, const ValueId *ids, int count) {
    char **names = (char **)new_list(arena, count);
    for (int i = 0; i < count; i++)
        names[i] = ids[i] == NO_VALUE ? "" : (char *)graph->values[ids[i]].name;
    return names;
}

/* The importer's mark of an old Softmax means nothing on the last axis. */
static bool is_idle(const Graph *graph, const Node *node, const Attribute *attribute) {
    int64_t axis = node_integer(node, "axis", -1);
    return strcmp(attribute->name, "flatten") == 0 &&
           (axis == -1 || axis == graph->values[node->inputs[0]].tensor.rank - 1);
}

static Onnx__NodeProto *write_node(Arena *arena, const Graph *graph, const Node *node) {
    Onnx__NodeProto *proto = new_message(arena, &onnx__node_proto__descriptor);
    proto->name = (char *)node->name;
    proto->op_type = (char *)node->type;
    proto->n_input = (size_t)node->input_count;
    proto->input = write_names(arena, graph, node->inputs, node->input_count);
    proto->n_output = (size_t)node->output_count;
    proto->output = write_names(arena, graph, node->outputs, node->output_count);
    proto->attribute = (Onnx__AttributeProto **)new_list(arena, node->attribute_count + 1);
    for (int i = 0; i < node->attribute_count; i++)
        if (!is_idle(graph, node, &node->attributes[i]))
            proto->attribute[proto->n_attribute++] = write_attribute(arena, &node->attributes[i]);
    int64_t parts = node->output_count;
    if (node_is(node, "Split") && node_input(node, 1) == NO_VALUE &&
        !node_attribute(node, "num_outputs"))
        proto->attribute[proto->n_attribute++] =
            write_attribute(arena, &(Attribute){"num_outputs", 1, &parts});
    return proto;
}

static Onnx__TensorProto *write_constant(Arena *arena, const Value *value) {
    const Tensor *tensor = &value->tensor;
    Onnx__TensorProto *proto = new_message(arena, &onnx__tensor_proto__descriptor);
    proto->name = (char *)value->name;
    proto->has_data_type = proto->has_raw_data = true;
    proto->data_type = (int32_t)tensor->type;
    proto->n_dims = (size_t)tensor->rank;
    proto->dims = (int64_t *)tensor->dims;
    proto->raw_data = (ProtobufCBinaryData){
        (size_t)(tensor_count(tensor) * element_size(tensor->type)), tensor->content->data};
    return proto;
}

static Onnx__ValueInfoProto *write_declaration(Arena *arena, const Value *value) {
    Onnx__TensorShapeProto *shape = new_message(arena, &onnx__tensor_shape_proto__descriptor);
    shape->n_dim = (size_t)value->tensor.rank;
    shape->dim = (Onnx__TensorShapeProto__Dimension **)new_list(arena, value->tensor.rank);
    for (int axis = 0; axis < value->tensor.rank; axis++) {
        shape->dim[axis] = new_message(arena, &onnx__tensor_shape_proto__dimension__descriptor);
        shape->dim[axis]->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        shape->dim[axis]->dim_value = value->tensor.dims[axis];
    }
    Onnx__TypeProto__Tensor *tensor = new_message(arena, &onnx__type_proto__tensor__descriptor);
    tensor->has_elem_type = true;
    tensor->elem_type = (int32_t)value->tensor.type;
    tensor->shape = shape;
    Onnx__ValueInfoProto *proto = new_message(arena, &onnx__value_info_proto__descriptor);
    proto->name = (char *)value->name;
    proto->type = new_message(arena, &onnx__type_proto__descriptor);
    proto->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    proto->type->tensor_type = tensor;
    return proto;
}

static Onnx__GraphProto *write_graph(Arena *arena, const Graph *graph) {
    Onnx__GraphProto *proto = new_message(arena, &onnx__graph_proto__descriptor);
    proto->name = "graph";
    proto->node = (Onnx__NodeProto **)new_list(arena, graph->order_count);
    proto->initializer = (Onnx__TensorProto **)new_list(arena, graph->value_count);
    proto->input = (Onnx__ValueInfoProto **)new_list(arena, graph->input_count);
    proto->output = (Onnx__ValueInfoProto **)new_list(arena, graph->output_count);
    for (int i = 0; i < graph->order_count; i++)
        proto->node[proto->n_node++] = write_node(arena, graph, &graph->nodes[graph->order[i]]);
    for (const Value *value = graph->values; value < graph->values + graph->value_count; value++)
        if (value->is_constant && value->tensor.content && (value->use_count || value->is_output))
            proto->initializer[proto->n_initializer++] = write_constant(arena, value);
    for (int i = 0; i < graph->input_count; i++)
        proto->input[proto->n_input++] = write_declaration(arena, &graph->values[graph->inputs[i]]);
    for (int i = 0; i < graph->output_count; i++)
        proto->output[proto->n_output++] =
            write_declaration(arena, &graph->values[graph->outputs[i]]);
    return proto;
}

bool onnx_export(const Graph *graph, const char *path, Error *error) {
    Arena arena = {0};
    Onnx__OperatorSetIdProto *opset = new_message(&arena, &onnx__operator_set_id_proto__descriptor);
    opset->domain = "";
    opset->has_version = true;
    opset->version = EXPORT_OPSET;
    Onnx__ModelProto *model = new_message(&arena, &onnx__model_proto__descriptor);
    model->has_ir_version = true;
    model->ir_version = EXPORT_IR_VERSION;
    model->producer_name = "nputune";
    model->n_opset_import = 1;
    model->opset_import = &opset;
    model->graph = write_graph(&arena, graph);
    Blob *bytes = blob_new(onnx__model_proto__get_packed_size(model), error);
    bool ok =
        bytes && file_write(path, bytes->data, onnx__model_proto__pack(model, bytes->data), error);
    blob_release(bytes);
    arena_free(&arena);
    return ok;
}
