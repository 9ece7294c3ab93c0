#include "tuner/onnx/import.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "tuner/onnx/reader.h"

/* The names that one branch of an If defines. */
typedef struct Scope {
    NameTable values;
    const struct Scope *outer;
} Scope;

typedef struct {
    Graph *graph;
    const Scope *scope;
    const char *path;
    int opset;
    Error *error;
} Importer;

static bool is_default_domain(const char *domain) {
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

static bool read_opset(Importer *importer, const Onnx__ModelProto *model) {
    int64_t version = 0;
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (is_default_domain(model->opset_import[i]->domain))
            version = model->opset_import[i]->version;
    if (version < ONNX_FIRST_OPSET || version > ONNX_LAST_OPSET)
        return fail_input(importer->error,
                          "opset %" PRId64 " is not supported; export with one from %d to %d",
                          version, ONNX_FIRST_OPSET, ONNX_LAST_OPSET);
    importer->opset = (int)version;
    return true;
}

static ValueId named_value(const Importer *importer, const char *name) {
    for (const Scope *scope = importer->scope; scope; scope = scope->outer) {
        ValueId id = names_find(&scope->values, name, strlen(name));
        if (id >= 0)
            return id;
    }
    return graph_value(importer->graph, name);
}

static ValueId optional_value(const Importer *importer, const char *name) {
    return *onnx_string(name) ? named_value(importer, name) : NO_VALUE;
}

/* Keeps numbers and text; an attribute of another kind keeps only its name. */
static Attribute read_attribute(Arena *arena, const Onnx__AttributeProto *proto) {
    Attribute attribute = {arena_strdup(arena, onnx_string(proto->name))};
    if (proto->n_ints || proto->has_i ||
        proto->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT) {
        attribute.count = proto->n_ints ? (int)proto->n_ints : 1;
        attribute.integers = arena_copy(arena, proto->n_ints ? proto->ints : &proto->i,
                                        attribute.count * sizeof(int64_t));
    } else if (proto->n_floats || proto->has_f ||
               proto->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT) {
        attribute.count = proto->n_floats ? (int)proto->n_floats : 1;
        attribute.reals = arena_copy(arena, proto->n_floats ? proto->floats : &proto->f,
                                     attribute.count * sizeof(float));
    } else if (proto->s.len) {
        attribute.text = arena_printf(arena, "%.*s", (int)proto->s.len, (char *)proto->s.data);
    }
    return attribute;
}

static bool read_constant(Importer *importer, const Onnx__AttributeProto *proto, ValueId id) {
    Value *value = &importer->graph->values[id];
    if (proto->t)
        return onnx_read_tensor(proto->t, importer->path, value, importer->error);
    Attribute numbers = read_attribute(&importer->graph->arena, proto);
    if (proto->sparse_tensor || numbers.text || proto->n_strings)
        return fail_input(importer->error, "constant '%s' is sparse or text", value->name);
    return onnx_attribute_constant(&numbers, !proto->n_ints && !proto->n_floats, value,
                                   importer->error);
}

static bool read_attributes(Importer *importer, const Onnx__NodeProto *proto, NodeId id) {
    Graph *graph = importer->graph;
    Node *node = &graph->nodes[id];
    if (node_is(node, "ConstantOfShape") && proto->n_attribute == 1) {
        graph_set_input(graph, id, 1, graph_fresh_value(graph, "value"));
        return read_constant(importer, proto->attribute[0], node->inputs[1]);
    }
    for (size_t i = 0; i < proto->n_attribute; i++)
        *ARRAY_PUSH(node->attributes, node->attribute_count) =
            read_attribute(&graph->arena, proto->attribute[i]);
    return true;
}

static bool read_node(Importer *importer, const Onnx__NodeProto *proto);

static bool read_initializers(Importer *importer, const Onnx__GraphProto *proto) {
    if (proto->n_sparse_initializer)
        return fail_input(importer->error, "sparse weights are not supported");
    for (size_t i = 0; i < proto->n_initializer; i++) {
        ValueId id = named_value(importer, onnx_string(proto->initializer[i]->name));
        if (!onnx_read_tensor(proto->initializer[i], importer->path, &importer->graph->values[id],
                              importer->error))
            return false;
    }
    return true;
}

/* The outer graph may use the same name later, so the value's own name marks it as a branch's. */
static void define_in_scope(Graph *graph, Scope *scope, const char *name) {
    if (*name && names_find(&scope->values, name, strlen(name)) < 0)
        names_add(&scope->values, name, strlen(name),
                  graph_fresh_value(graph, arena_printf(&graph->arena, "%s (in a branch)", name)));
}

/* Adds the nodes of a branch to the graph itself, and gives the values of its RESULTS. */
static bool read_branch(Importer *importer, const Onnx__GraphProto *proto, ValueId *results) {
    Scope scope = {.outer = importer->scope};
    for (size_t i = 0; i < proto->n_initializer; i++)
        define_in_scope(importer->graph, &scope, onnx_string(proto->initializer[i]->name));
    for (size_t i = 0; i < proto->n_node; i++)
        for (size_t j = 0; j < proto->node[i]->n_output; j++)
            define_in_scope(importer->graph, &scope, proto->node[i]->output[j]);
    importer->scope = &scope;
    bool ok = read_initializers(importer, proto);
    for (size_t i = 0; ok && i < proto->n_node; i++)
        ok = read_node(importer, proto->node[i]);
    for (size_t i = 0; i < proto->n_output; i++)
        results[i] = named_value(importer, onnx_string(proto->output[i]->name));
    importer->scope = scope.outer;
    names_free(&scope.values);
    return ok;
}

static const Onnx__GraphProto *subgraph(const Onnx__NodeProto *proto, const char *name) {
    for (size_t i = 0; i < proto->n_attribute; i++)
        if (strcmp(onnx_string(proto->attribute[i]->name), name) == 0)
            return proto->attribute[i]->g;
    return NULL;
}

/* See import.h for the form that an If takes. */
static bool read_if(Importer *importer, const Onnx__NodeProto *proto, const char *name) {
    Graph *graph = importer->graph;
    const Onnx__GraphProto *branches[2] = {subgraph(proto, "then_branch"),
                                           subgraph(proto, "else_branch")};
    int count = (int)proto->n_output;
    if (proto->n_input != 1 || !branches[0] || !branches[1] ||
        branches[0]->n_output != proto->n_output || branches[1]->n_output != proto->n_output)
        return fail_input(importer->error,
                          "it needs a condition, and two branches with its outputs");
    NodeId marker = graph_add_node(graph, name, "If", 1, 0);
    graph_set_input(graph, marker, 0, named_value(importer, proto->input[0]));
    int64_t *ends = arena_alloc(&graph->arena, 3 * sizeof *ends);
    ValueId *results = arena_alloc(&graph->arena, 2 * proto->n_output * sizeof *results);
    for (int side = 0; side < 2; side++) {
        if (!read_branch(importer, branches[side], results + side * count))
            return false;
        ends[side] = graph->node_count;
    }
    for (int i = 0; i < count; i++) {
        NodeId join = graph_add_node(graph, name, "Identity", 2, 1);
        graph_set_input(graph, join, 0, results[i]);
        graph_set_input(graph, join, 1, results[count + i]);
        graph_set_output(graph, join, 0, named_value(importer, proto->output[i]));
    }
    ends[2] = graph->node_count;
    Node *node = &graph->nodes[marker];
    *ARRAY_PUSH(node->attributes, node->attribute_count) = (Attribute){"ends", 3, ends};
    return true;
}

static bool read_node(Importer *importer, const Onnx__NodeProto *proto) {
    Graph *graph = importer->graph;
    const char *type = onnx_string(proto->op_type), *name = onnx_string(proto->name);
    if (!is_default_domain(proto->domain))
        type = arena_printf(&graph->arena, "%s.%s", proto->domain, type);
    if (strcmp(type, "Constant") == 0 && proto->n_attribute == 1 && proto->n_output == 1)
        return read_constant(importer, proto->attribute[0],
                             named_value(importer, proto->output[0]));
    if (!*name)
        name = proto->n_output && *proto->output[0] ? proto->output[0] : type;
    if (strcmp(type, "If") == 0)
        return read_if(importer, proto, name) ||
               fail_within(importer->error, "node '%s' (If)", name);
    if (strncmp(type, "nputune.", strlen("nputune.")) == 0)
        return fail_input(importer->error, "node '%s' (%s): that domain is kept for the passes",
                          name, type);
    if (subgraph(proto, "body"))
        return fail_input(importer->error, "node '%s' (%s): control flow is not supported", name,
                          type);
    int room = (int)max_int((int64_t)proto->n_input, onnx_input_room(type));
    NodeId id = graph_add_node(graph, name, type, room, (int)proto->n_output);
    for (int slot = 0; slot < (int)proto->n_input; slot++)
        graph_set_input(graph, id, slot, optional_value(importer, proto->input[slot]));
    for (int slot = 0; slot < (int)proto->n_output; slot++)
        graph_set_output(graph, id, slot, optional_value(importer, proto->output[slot]));
    return (read_attributes(importer, proto, id) &&
            onnx_normalise(graph, id, importer->opset, importer->error)) ||
           fail_within(importer->error, "node '%s' (%s)", name, type);
}

static Dim read_dimension(Graph *graph, const Onnx__TensorShapeProto__Dimension *proto,
                          const Value *value, int axis) {
    if (proto->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
        proto->dim_value > 0)
        return dim_number(proto->dim_value);
    if (proto->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM &&
        *proto->dim_param && strcmp(proto->dim_param, "?") != 0 &&
        strcmp(proto->dim_param, "-1") != 0 && strcmp(proto->dim_param, "None") != 0)
        return dim_symbol(&graph->dims, proto->dim_param);
    return dim_symbol(&graph->dims, arena_printf(&graph->arena, "%s[%d]", value->name, axis));
}

/* Records a declared type and shape, unless the value is a constant or has them already. */
static ValueId declare(Graph *graph, const Onnx__ValueInfoProto *info) {
    ValueId id = graph_value(graph, onnx_string(info->name));
    Value *value = &graph->values[id];
    if (value->is_constant || value->tensor.rank != RANK_UNKNOWN || !info->type ||
        info->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
        return id;
    const Onnx__TensorShapeProto *shape = info->type->tensor_type->shape;
    value->tensor.type = element_type(info->type->tensor_type->elem_type);
    if (shape && shape->n_dim <= MAX_RANK)
        value->tensor.rank = (int)shape->n_dim;
    for (int axis = 0; shape && axis < value->tensor.rank; axis++)
        value->tensor.dims[axis] = read_dimension(graph, shape->dim[axis], value, axis);
    return id;
}

static size_t declared_rank(const Onnx__TypeProto *type) {
    bool shaped =
        type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE && type->tensor_type->shape;
    return shaped ? type->tensor_type->shape->n_dim : 0;
}

static bool read_interface(Graph *graph, const Onnx__GraphProto *proto, Error *error) {
    for (size_t i = 0; i < proto->n_input; i++) {
        ValueId id = declare(graph, proto->input[i]);
        if (declared_rank(proto->input[i]->type) > MAX_RANK)
            return fail_input(error, "input '%s': its rank is above the limit of %d",
                              graph->values[id].name, MAX_RANK);
        /* Older files list their weights among the inputs. */
        if (!graph->values[id].is_constant && !graph->values[id].is_input) {
            graph->values[id].is_input = true;
            *ARRAY_PUSH(graph->inputs, graph->input_count) = id;
        }
    }
    for (size_t i = 0; i < proto->n_output; i++) {
        ValueId id = declare(graph, proto->output[i]);
        graph->values[id].is_output = true;
        *ARRAY_PUSH(graph->outputs, graph->output_count) = id;
    }
    for (size_t i = 0; i < proto->n_value_info; i++)
        declare(graph, proto->value_info[i]);
    return true;
}

static bool read_graph(Importer *importer, const Onnx__GraphProto *proto) {
    Graph *graph = importer->graph;
    if (!onnx_check_external_total(proto, importer->error) || !read_initializers(importer, proto))
        return false;
    if (!read_interface(graph, proto, importer->error))
        return false;
    for (size_t i = 0; i < proto->n_node; i++)
        if (!read_node(importer, proto->node[i]))
            return false;
    return graph_sort(graph, importer->error) && graph_verify(graph, importer->error);
}

bool onnx_import(const char *path, Graph *graph, Error *error) {
    *graph = (Graph){0};
    Onnx__ModelProto *model = onnx_unpack(path, error);
    if (!model)
        return false;
    Importer importer = {graph, .path = path, .error = error};
    bool ok = read_opset(&importer, model) && read_graph(&importer, model->graph);
    onnx__model_proto__free_unpacked(model, NULL);
    return ok || fail_within(error, "%s", path);
}
