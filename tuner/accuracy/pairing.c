#include "tuner/accuracy/pairing.h"

#include <stdlib.h>
#include <string.h>

#include "tuner/accuracy/pairing_parts.h"
#include "tuner/onnx/import.h"
#include "tuner/passes/lift.h"
#include "tuner/passes/passes.h"

static bool has_node(const Graph *graph, const char *types) {
    for (int i = 0; i < graph->order_count; i++)
        if (node_is_among(&graph->nodes[graph->order[i]], types))
            return true;
    return false;
}

static bool is_quantised(const Graph *graph) {
    return has_node(graph, "QuantizeLinear DynamicQuantizeLinear");
}

static bool check_roles(const Graph *reference, const Graph *quantised, const char *float_path,
                        const char *int8_path, Error *error) {
    if (is_quantised(reference) && !is_quantised(quantised))
        return fail_input(error,
                          "the models are swapped: %s is the quantised one, and %s the float one",
                          float_path, int8_path);
    if (is_quantised(reference))
        return fail_input(error, "%s is quantised too; the reference must be the float model",
                          float_path);
    if (has_node(quantised, "DynamicQuantizeLinear"))
        return fail_input(
            error, "%s is quantised dynamically; only static quantisation is supported", int8_path);
    return is_quantised(quantised) ||
           fail_input(error, "%s is not quantised: it has no QuantizeLinear node", int8_path);
}

/* A model's inputs or its outputs. */
typedef struct {
    const Graph *graph;
    ValueId *ids;
    int count;
} Ports;

static Ports ports_of(const Graph *graph, bool outputs) {
    return outputs ? (Ports){graph, graph->outputs, graph->output_count}
                   : (Ports){graph, graph->inputs, graph->input_count};
}

static void describe_ports(Ports ports, Text *text) {
    for (int i = 0; i < ports.count; i++) {
        text_printf(text, "%s'%s' ", i ? ", " : "", ports.graph->values[ports.ids[i]].name);
        tensor_describe(&ports.graph->dims, &ports.graph->values[ports.ids[i]].tensor, text);
    }
}

/* Those of the same name come to the same position. */
static void align_ports(Ports fixed, Ports moved) {
    for (int i = 0; i < fixed.count; i++)
        for (int j = 0; j < moved.count; j++)
            if (strcmp(fixed.graph->values[fixed.ids[i]].name,
                       moved.graph->values[moved.ids[j]].name) == 0) {
                ValueId id = moved.ids[j];
                moved.ids[j] = moved.ids[i];
                moved.ids[i] = id;
            }
}

static bool may_be_equal(const Tensor *a, const Tensor *b) {
    bool equal = a->type == b->type && (a->rank == b->rank || a->rank < 0 || b->rank < 0);
    for (int axis = 0; equal && axis < a->rank && axis < b->rank; axis++)
        equal = a->dims[axis] == b->dims[axis] || !dim_is_number(a->dims[axis]) ||
                !dim_is_number(b->dims[axis]);
    return equal;
}

static bool match_ports(const Graph *reference, const Graph *quantised, bool outputs,
                        Error *error) {
    Ports theirs = ports_of(reference, outputs), ours = ports_of(quantised, outputs);
    bool equal = theirs.count == ours.count;
    if (equal)
        align_ports(theirs, ours);
    for (int i = 0; equal && i < ours.count; i++)
        equal = may_be_equal(&reference->values[theirs.ids[i]].tensor,
                             &quantised->values[ours.ids[i]].tensor);
    if (equal)
        return true;
    Text text = {0};
    describe_ports(theirs, &text);
    text_printf(&text, " against ");
    describe_ports(ours, &text);
    error_set(error, ERROR_INPUT, "their %s differ: %s", outputs ? "outputs" : "inputs",
              text_string(&text));
    text_free(&text);
    return false;
}

/* The int8 model takes the float model's shapes, whatever it calls its inputs and their sizes. */
static bool load_like(const char *path, const Graph *declared, Pairing *pairing, Error *error) {
    Arena arena = {0};
    const char **options =
        (const char **)arena_alloc(&arena, ((size_t)declared->input_count + 1) * sizeof *options);
    ShapeOptions shapes = {options};
    for (int i = 0; i < declared->input_count; i++) {
        const Value *input = &declared->values[declared->inputs[i]];
        const Tensor *bound = &pairing->reference.values[pairing->reference.inputs[i]].tensor;
        if (!tensor_is_sized(&input->tensor) && bound->rank > 0)
            options[shapes.shape_count++] = shape_option(input->name, bound, &arena);
    }
    bool ok = model_load(path, &shapes, &pairing->quantised, error) &&
              pass_lift_integer_moves(&pairing->quantised, error);
    arena_free(&arena);
    return ok;
}

bool pairing_load(const char *float_path, const char *int8_path, const ShapeOptions *shapes,
                  Pairing *pairing, Error *error) {
    *pairing = (Pairing){0};
    Graph declared = {0}, *reference = &pairing->reference, *quantised = &pairing->quantised;
    bool ok = onnx_import(int8_path, &declared, error) &&
              model_load(float_path, shapes, reference, error) &&
              check_roles(reference, &declared, float_path, int8_path, error);
    bool alike = !ok || match_ports(reference, &declared, false, error);
    ok = ok && alike && load_like(int8_path, &declared, pairing, error);
    graph_free(&declared);
    if (ok)
        alike = match_ports(reference, quantised, false, error) &&
                match_ports(reference, quantised, true, error) &&
                pairing_find_twins(pairing, error) && pairing_find_layers(pairing, error);
    if (!alike)
        return fail_within(error, "%s and %s do not correspond", float_path, int8_path);
    return ok &&
           (pairing->layer_count > 0 ||
            fail_input(error, "%s is not quantised: no operator works on integers", int8_path));
}

void pairing_free(Pairing *pairing) {
    for (int i = 0; i < pairing->layer_count; i++) {
        Layer *layer = &pairing->layers[i];
        free(layer->nodes);
        free(layer->float_nodes);
        free(layer->inputs);
        free(layer->outputs);
        free(layer->inner);
    }
    free(pairing->layers);
    free(pairing->twins);
    free(pairing->layer_of);
    graph_free(&pairing->reference);
    graph_free(&pairing->quantised);
    *pairing = (Pairing){0};
}
