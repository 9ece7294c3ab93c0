#include "tuner/deploy/variant.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

_Static_assert((int)MAX_RANK <= (int)PORT_MAX_RANK, "a port holds any tensor's shape");

static Port make_port(const char *name, const Tensor *tensor, int buffer) {
    Port port = {xstrdup(name), (int)tensor->type, buffer, tensor->rank};
    for (int axis = 0; axis < tensor->rank; axis++) {
        SizeFormula *dim = &port.dims[axis];
        ARRAY_PUSH(dim->terms, dim->term_count)->coefficient = tensor->dims[axis];
    }
    return port;
}

/* The program's input buffers are in the graph's order. */
static void add_inputs(const Graph *graph, Variant *variant) {
    Program *program = &variant->program;
    for (int i = 0; i < program->buffer_count; i++) {
        Buffer *buffer = &program->buffers[i];
        if (buffer->role != BUFFER_INPUT)
            continue;
        const Value *value = &graph->values[graph->inputs[variant->input_count]];
        blob_release(buffer->content);
        buffer->content = NULL;
        buffer->size = (size_t)(tensor_count(&value->tensor) * element_size(value->tensor.type));
        *ARRAY_PUSH(variant->inputs, variant->input_count) =
            make_port(value->name, &value->tensor, i);
    }
}

void variant_from_network(const Graph *graph, Network *network, Variant *variant) {
    *variant = (Variant){.program = network->build.program};
    network->build.program = (Program){0};
    add_inputs(graph, variant);
    for (int i = 0; i < network->output_count; i++) {
        const NetworkOutput *output = &network->outputs[i];
        *ARRAY_PUSH(variant->outputs, variant->output_count) =
            make_port(output->name, &output->tensor, output->buffer);
    }
}

bool variant_build(const Graph *graph, const Plan *plan, const Hardware *hardware, Variant *variant,
                   Error *error) {
    Network network;
    *variant = (Variant){0};
    bool ok = network_build(graph, plan, hardware, NULL, &network, error);
    if (ok)
        variant_from_network(graph, &network, variant);
    network_free(&network);
    return ok;
}

typedef struct {
    Blob **items;
    int count;
} Distinct;

static void share(Distinct *distinct, Blob **place) {
    Blob *blob = *place;
    for (int i = 0; i < distinct->count; i++) {
        Blob *other = distinct->items[i];
        if (other == blob)
            return;
        if (other->size == blob->size && blob_hash(other) == blob_hash(blob) &&
            memcmp(other->data, blob->data, blob->size) == 0) {
            *place = blob_retain(other);
            blob_release(blob);
            return;
        }
    }
    *ARRAY_PUSH(distinct->items, distinct->count) = blob;
}

void deployment_share_blobs(Deployment *deployment) {
    Distinct distinct = {0};
    for (int index = 0; index < deployment->variant_count; index++) {
        Program *program = &deployment->variants[index].program;
        for (int i = 0; i < program->buffer_count; i++)
            if (program->buffers[i].content)
                share(&distinct, &program->buffers[i].content);
        for (int i = 0; i < program->module_count; i++)
            share(&distinct, &program->modules[i]);
    }
    free(distinct.items);
}
