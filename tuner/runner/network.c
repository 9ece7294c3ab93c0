/* Walks a plan, and adds each step and the copies that it needs. */
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "kernels/checked.h"
#include "tuner/runner/arena.h"
#include "tuner/runner/builder.h"

enum { STEPS_PER_MODULE = 24 };

const char *work_kind_name(WorkKind kind) {
    static const char *const names[] = {"dense", "loops", "view", "copy", "conversion"};
    return names[kind];
}

static bool lowering_storage(void *context, ValueId value, Storage *storage, Error *error) {
    (void)error;
    Builder *builder = context;
    Array array;
    if (!builder->graph->values[value].is_constant)
        array = builder_write(builder, value);
    else if (!builder_read(builder, value, &array))
        return false;
    *storage = array.storage;
    return true;
}

static bool lowering_workspace(void *context, size_t size, BufferRef *start, Error *error) {
    (void)error;
    Builder *builder = context;
    *start = (BufferRef){
        program_add_buffer(builder->program, "workspace", BUFFER_TEMPORARY, size, NULL)};
    return true;
}

static bool lowering_emit(void *context, const Region *region, const BufferRef *arguments,
                          Error *error) {
    (void)error;
    return builder_emit(context, region, arguments, "loops");
}

/* Brings what the group reads out of the NPU's layout, before its own step begins. */
static bool fetch_inputs(Builder *builder, const Group *group) {
    for (int i = 0; i < group->node_count; i++) {
        const Node *node = &builder->graph->nodes[group->nodes[i]];
        for (int slot = 0; slot < node->input_count; slot++) {
            ValueId value = node->inputs[slot];
            if (value != NO_VALUE && builder->places[value].cube.images &&
                !builder_read(builder, value, &(Array){0}))
                return false;
        }
    }
    return true;
}

static bool add_loops(Builder *builder, const Group *group) {
    if (!fetch_inputs(builder, group))
        return false;
    uint64_t family = 0;
    for (int i = 0; i < group->output_count; i++) {
        Array output = builder_write(builder, group->outputs[i]);
        family = builder_family(builder, &output.tensor, family);
    }
    Lowering lowering = {lowering_storage, lowering_workspace, lowering_emit, builder,
                         builder->trace != NULL};
    builder_begin(builder, family);
    bool ok = builder->outline || lower_group(builder->graph, group, &lowering, builder->error);
    builder_end_planned(builder, WORK_LOOPS);
    return ok;
}

static bool end_view(Builder *builder) {
    builder_begin(builder, 0);
    builder_end_planned(builder, WORK_VIEW);
    return true;
}

static bool add_concat(Builder *builder, const Node *node) {
    Array rest = builder_write(builder, node->outputs[0]), part;
    int axis = view_axis(node, &rest.tensor);
    for (int slot = 0; slot < node->input_count; slot++) {
        if (!builder_read(builder, node->inputs[slot], &part))
            return false;
        rest.tensor = part.tensor;
        if (!builder_copy(builder, &part, &rest, node->inputs[slot], "into a Concat"))
            return false;
        rest.storage = storage_from(&rest.tensor, rest.storage, axis, part.tensor.dims[axis]);
    }
    return end_view(builder);
}

/* For a reshape that the input's strides cannot express. */
static bool copy_reshape(Builder *builder, const Node *node, const Array *input) {
    ValueId output = node->outputs[0];
    const Place *place = &builder->places[output];
    Array target = *input;
    Storage storage = place->wish;
    if (!place->wish_kind || !view_backward(builder->graph, node, &storage, &target.storage)) {
        storage = builder_temporary(builder, builder_tensor(builder, output));
        target.storage = storage_contiguous(&input->tensor, storage.start);
    }
    builder_settle(builder, output, storage);
    return builder_copy(builder, input, &target, node->inputs[0], "for a reshape") &&
           end_view(builder);
}

static bool add_view(Builder *builder, const Group *group) {
    const Node *node = &builder->graph->nodes[group->nodes[0]];
    if (node_is(node, "Concat"))
        return add_concat(builder, node);
    Array input;
    if (!builder_read(builder, node->inputs[0], &input))
        return false;
    for (int slot = 0; slot < node->output_count; slot++) {
        Storage storage;
        if (node->outputs[slot] == NO_VALUE)
            continue;
        if (!view_forward(builder->graph, node, slot, &input.storage, &storage))
            return view_is_reshape(node) ? copy_reshape(builder, node, &input)
                                         : add_loops(builder, group);
        builder_settle(builder, node->outputs[slot], storage);
    }
    return end_view(builder);
}

static bool deliver(Builder *builder, ValueId value) {
    const Place *place = &builder->places[value];
    Array array;
    return place->wish_kind != WISH_OUTPUT ||
           (builder_read(builder, value, &array) &&
            builder_copy(builder, &array, &(Array){array.tensor, place->wish}, value,
                         "into the output"));
}

static bool add_step(Builder *builder) {
    const Group *group = &builder->step->group;
    bool ok = group->kind == GROUP_DENSE  ? builder_add_dense(builder)
              : group->kind == GROUP_VIEW ? add_view(builder, group)
                                          : add_loops(builder, group);
    for (int i = 0; ok && i < group->output_count; i++)
        ok = deliver(builder, group->outputs[i]);
    return ok ||
           fail_within(builder->error, "node '%s'", builder->graph->nodes[group->nodes[0]].name);
}

static bool check_input(const Graph *graph, const Value *input, const Tensor *given, Error *error) {
    const Tensor *wanted = &input->tensor;
    if (given->content && given->type == wanted->type && given->rank == wanted->rank &&
        memcmp(given->dims, wanted->dims, (size_t)given->rank * sizeof(Dim)) == 0)
        return true;
    Text text = {0};
    tensor_describe(&graph->dims, wanted, &text);
    text_printf(&text, ", not ");
    tensor_describe(&graph->dims, given, &text);
    error_set(error, ERROR_INPUT, "input '%s' must be %s", input->name, text_string(&text));
    text_free(&text);
    return false;
}

static bool add_inputs(Builder *builder, const Tensor *inputs) {
    const Graph *graph = builder->graph;
    for (int i = 0; i < graph->input_count; i++) {
        const Value *input = &graph->values[graph->inputs[i]];
        if (inputs && !check_input(graph, input, &inputs[i], builder->error))
            return false;
        Blob *content = inputs ? inputs[i].content : NULL;
        int buffer = program_add_buffer(builder->program, input->name, BUFFER_INPUT,
                                        content ? content->size : 0, content);
        builder_settle(builder, graph->inputs[i],
                       storage_contiguous(&input->tensor, (BufferRef){buffer}));
    }
    return true;
}

static void add_outputs(Builder *builder) {
    Network *network = builder->network;
    for (int i = 0; i < builder->graph->output_count; i++) {
        const Value *value = &builder->graph->values[builder->graph->outputs[i]];
        Place *place = &builder->places[builder->graph->outputs[i]];
        if (!place->wish_kind) {
            int buffer = program_add_buffer(builder->program, value->name, BUFFER_OUTPUT,
                                            tensor_bytes(&value->tensor), NULL);
            place->wish_kind = WISH_OUTPUT;
            place->wish = storage_contiguous(&value->tensor, (BufferRef){buffer});
        }
        NetworkOutput output = {arena_strdup(&network->arena, value->name), value->tensor,
                                place->wish.start.buffer};
        output.tensor.content = NULL;
        *ARRAY_PUSH(network->outputs, network->output_count) = output;
    }
}

static bool check_sizes(const Graph *graph, Error *error) {
    for (ValueId id = 0; id < graph->value_count; id++) {
        const Value *value = &graph->values[id];
        if (value->use_count == 0 && !value->is_output)
            continue;
        if (!tensor_is_sized(&value->tensor))
            return fail_input(error, "the shape of '%s' is not known before the model runs",
                              value->name);
        int size = element_size(value->tensor.type);
        if (size == 0 || tensor_count(&value->tensor) > MAX_TENSOR_BYTES / size)
            return fail_input(error, "'%s' is not a tensor of numbers within the limit of 2 GiB",
                              value->name);
    }
    return true;
}

static bool add_steps(Builder *builder, const Tensor *inputs) {
    const Graph *graph = builder->graph;
    if (!check_sizes(graph, builder->error) || !add_inputs(builder, inputs))
        return false;
    add_outputs(builder);
    builder_make_wishes(builder);
    bool ok = true;
    for (int i = 0; ok && i < graph->output_count; i++)
        if (graph->values[graph->outputs[i]].producer == NO_NODE)
            ok = deliver(builder, graph->outputs[i]);
    for (int i = 0; ok && i < builder->plan->step_count; i++) {
        builder->step = &builder->plan->steps[i];
        ok = add_step(builder);
    }
    return ok;
}

/* Makes the network afresh. Code that the sources have already is not added again. */
static bool walk_plan(Builder *builder, const Tensor *inputs) {
    network_free(builder->network);
    builder->network->build.checked = checked_is_marked(builder->hardware);
    builder->program = &builder->network->build.program;
    builder->program->threads = builder->plan->threads;
    builder->step = NULL;
    builder->places = xcalloc((size_t)builder->graph->value_count + 1, sizeof(Place));
    bool ok = add_steps(builder, inputs);
    if (ok && builder->network->build.checked)
        builder_name_parts(builder);
    free(builder->places);
    return ok;
}

/* A CPU's code is compiled from a draft, so that the compilers and the packed weights are never in
 * memory together. */
static bool compile_and_pack(Builder *builder, const Tensor *inputs) {
    bool drafted = builder->draft = builder->hardware->target == TARGET_CPU;
    if (!walk_plan(builder, inputs) || !builder_compile(builder))
        return false;
    builder->draft = false;
    if (drafted && !walk_plan(builder, inputs))
        return false;
    builder_link(builder);
    if (!builder->network->build
             .checked) /* where each tensor has a buffer, and so bounds, of its own */
        builder->network->arena_bytes = builder->plan->unshared ? 0 : arena_plan(builder->program);
    return true;
}

static bool walk_sample(Builder *builder, const Tensor *inputs) {
    if (!walk_plan(builder, inputs) || (builder->compiles && !builder_compile(builder)))
        return false;
    if (builder->compiles)
        builder_link(builder);
    return true;
}

bool builder_run(Builder builder, const Tensor *inputs) {
    builder.module_count =
        (int)min_int(1 + builder.plan->step_count / STEPS_PER_MODULE, MAX_MODULES);
    bool ok = builder.trace ? walk_sample(&builder, inputs)
                            : (builder.outline ? walk_plan : compile_and_pack)(&builder, inputs);
    for (int i = 0; i < MAX_MODULES; i++) {
        text_free(&builder.sources[i]);
        blob_release(builder.modules[i]);
    }
    return ok;
}

bool network_build(const Graph *graph, const Plan *plan, const Hardware *hardware,
                   const Tensor *inputs, Network *network, Error *error) {
    *network = (Network){0};
    return builder_run((Builder){graph, plan, hardware, network, .error = error}, inputs);
}

bool network_outline(const Graph *graph, const Plan *plan, const Hardware *hardware,
                     Network *network, Error *error) {
    *network = (Network){0};
    return builder_run((Builder){graph, plan, hardware, network, .outline = true, .error = error},
                       NULL);
}

void network_free(Network *network) {
    build_free(&network->build);
    free(network->steps);
    free(network->outputs);
    arena_free(&network->arena);
    *network = (Network){0};
}
