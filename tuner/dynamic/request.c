#include "tuner/dynamic/request.h"

#include <string.h>

#include "base/log.h"
#include "tuner/deploy/dispatch.h"
#include "tuner/dynamic/members.h"
#include "tuner/onnx/import.h"
#include "tuner/passes/passes.h"

/* DECLARED has the graph's values from before they were bound. */
static void read_size(Graph *graph, const Value *declared, const char *symbol, int64_t *size) {
    Dim wanted = dim_symbol(&graph->dims, symbol);
    for (int i = 0; i < graph->input_count; i++) {
        const Tensor *before = &declared[graph->inputs[i]].tensor;
        const Tensor *after = &graph->values[graph->inputs[i]].tensor;
        for (int axis = 0; axis < before->rank; axis++)
            if (before->dims[axis] == wanted && dim_is_number(after->dims[axis]))
                *size = after->dims[axis];
    }
}

static const char *const *join(Arena *arena, const char *const *head, int *count,
                               const char *const *tail, int added) {
    const char **all = arena_alloc(arena, (size_t)(*count + added) * sizeof *all);
    for (int i = 0; i < *count + added; i++)
        all[i] = i < *count ? head[i] : tail[i - *count];
    *count += added;
    return all;
}

static bool bind_together(Graph *graph, const Shapes *shapes, ShapeOptions *options, int64_t *sizes,
                          Arena *arena) {
    size_t bytes = (size_t)graph->value_count * sizeof(Value);
    const Value *declared = arena_copy(arena, graph->values, bytes);
    if (!pass_bind(graph, options, &(Error){0}))
        return false;
    for (int symbol = 0; symbol < shapes->symbol_count; symbol++) {
        sizes[symbol] = (shapes->hot_count ? shapes->hot : &shapes->generic)->sizes[symbol];
        read_size(graph, declared, shapes->symbols[symbol].name, &sizes[symbol]);
    }
    memcpy(graph->values, declared, bytes);
    ShapeOptions all = *options, own = shapes_bind(shapes, sizes, arena);
    all.dims = join(arena, all.dims, &all.dim_count, own.dims, own.dim_count);
    all.shapes = join(arena, all.shapes, &all.shape_count, own.shapes, own.shape_count);
    if (!pass_bind(graph, &all, &(Error){0}))
        return false;
    *options = all;
    return true;
}

bool request_find_sizes(const char *path, const Shapes *shapes, ShapeOptions *options,
                        int64_t *sizes, Arena *arena) {
    Graph graph = {0};
    bool ok = onnx_import(path, &graph, &(Error){0}) &&
              bind_together(&graph, shapes, options, sizes, arena);
    graph_free(&graph);
    return ok;
}

/* Adds to FIXED a size of 1 for each first axis of GRAPH's inputs that is open, and binds it. */
static void bind_first_axes(Graph *graph, ShapeOptions *fixed, Arena *arena) {
    for (int i = 0; i < graph->input_count; i++) {
        const Tensor *input = &graph->values[graph->inputs[i]].tensor;
        if (input->rank < 2 || dim_is_number(input->dims[0]))
            continue;
        Text name = {0};
        dim_describe(&graph->dims, input->dims[0], &name);
        const char *option = arena_printf(arena, "%s=1", text_string(&name));
        text_free(&name);
        if (pass_bind(graph, &(ShapeOptions){.dims = &option, .dim_count = 1}, &(Error){0}))
            fixed->dims = join(arena, fixed->dims, &fixed->dim_count, &option, 1);
    }
}

void request_default_batch(const char *path, Shapes *shapes) {
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS] = {0};
    for (int symbol = 0; symbol < shapes->symbol_count; symbol++)
        sizes[symbol] = shapes->symbols[symbol].range.high;
    ShapeOptions typed = shapes_bind(shapes, sizes, &shapes->arena), fixed = shapes->fixed;
    Graph graph = {0};
    if (onnx_import(path, &graph, &(Error){0}) && pass_bind(&graph, &typed, &(Error){0})) {
        bind_first_axes(&graph, &fixed, &shapes->arena);
        if (pass_require_bound(&graph, &(Error){0})) {
            for (int i = shapes->fixed.dim_count; i < fixed.dim_count; i++)
                log_warning("assuming --dim %s, as that axis was given no size", fixed.dims[i]);
            shapes->fixed = fixed;
        }
    }
    graph_free(&graph);
}

bool family_takes(const Family *family, const int64_t *sizes) {
    for (int symbol = 0; symbol < family->source.grid.symbol_count; symbol++) {
        SizeRange range = family_range(family, symbol);
        if (sizes[symbol] < range.low || sizes[symbol] > range.high || sizes[symbol] % range.step)
            return false;
    }
    return true;
}

static bool fill_input(Variant *variant, const Port *port, const int64_t *sizes,
                       const Tensor *given, Error *error) {
    Buffer *buffer = &variant->program.buffers[port->buffer];
    Tensor wanted;
    if (!port_tensor(port, variant, sizes, &wanted, error))
        return false;
    if (given->type != wanted.type || given->rank != wanted.rank ||
        memcmp(given->dims, wanted.dims, (size_t)wanted.rank * sizeof(Dim)) != 0)
        return fail_input(error, "input '%s' does not have the model's shape", port->name);
    buffer->content = blob_new(buffer->size, error);
    if (buffer->content)
        memcpy(buffer->content->data, given->content->data, given->content->size);
    return buffer->content != NULL;
}

bool family_network(Family *family, const int64_t *sizes, const Tensor *inputs,
                    FamilyReport *report, Error *error) {
    Variant variant;
    Network *network = &report->network;
    bool ok =
        family_build(family, &variant, report, error) && variant_resize(&variant, sizes, error);
    for (int i = 0; ok && i < variant.input_count; i++)
        ok = fill_input(&variant, &variant.inputs[i], sizes, &inputs[i], error);
    for (int i = 0; ok && i < variant.output_count; i++)
        ok = port_tensor(&variant.outputs[i], &variant, sizes, &network->outputs[i].tensor, error);
    if (ok) {
        network->build.program = variant.program;
        variant.program = (Program){0};
    }
    variant_free(&variant);
    return ok;
}
