/* Lowers a graph at three sizes into one program, and runs that at others against static regions.
 */
#include "base/random.h"
#include "hw/runtime/executor.h"
#include "tests/support/support.h"
#include "tests/tuner/model_builder.h"
#include "tuner/lower/lower.h"
#include "tuner/passes/passes.h"
#include "tuner/runner/runner.h"

enum { SAMPLES = 3, MOST_REGIONS = 64, MOST_ARGUMENTS = 8, MOST_ENDS = 40, BUFFER_BYTES = 1 << 18 };

/* The largest comes last. Every size is a polynomial in these, of degree 2 at most. */
static const int sampled[SAMPLES] = {7, 16, 21};

static const char *const nodes[][4] = {
    {"Add", "x,row", "masked", ""},
    {"Softmax", "masked", "softmax", "axis=3"},
    {"LayerNormalization", "x,row", "normalised", ""},
    {"ReduceMean", "x,rows", "mean", ""},
    {"Div", "x,sixteen", "divided", ""},
    {"Transpose", "x", "turned", "perm=0,3,2,1"},
    {"Trilu", "x", "triangle", ""},
    {"Cast", "row", "indices", "to=7"},
    {"Max", "one,indices,two", "range", ""},
    {"Cast", "range", "counted", "to=1"},
    {"Greater", "x,counted", "above", ""},
    {"Where", "above,x,counted", "chosen", ""},
    {"Add", "x,sixteen", "filled", ""},
    {"Expand", "row,shape", "expanded", ""},
    {"Tile", "row,twice", "tiled", ""},

    {"Gather", "x,indices", "gathered", "axis=2"},
    {"Concat", "x,masked", "joined", "axis=2"},
    {"Flatten", "x", "flat", "axis=2"},
    {"MaxPool", "x", "peaks", "kernel_shape=5,5 pads=2,2,2,2"},
    {"AveragePool", "x", "average", "kernel_shape=3,3 pads=1,1,1,1"},
    {"Resize", "x,,scales", "doubled",
     "coordinate_transformation_mode=asymmetric nearest_mode=floor"},
    {"Resize", "x,,scales", "ceiled", "nearest_mode=ceil"},
    {"Resize", "x,,scales", "smooth", "mode=linear"},
    {"Resize", "x,,scales", "aligned", "mode=linear coordinate_transformation_mode=align_corners"},
    {"Resize", "x,,,fixed", "fitted", ""},
    {"Resize", "x,,,fixed", "blended",
     "mode=linear coordinate_transformation_mode=pytorch_half_pixel"},
    {"Pad", "x,pads", "padded", ""},
    {"Pad", "x,pads", "edged", "mode=edge"},
    {"Pad", "x,pads", "mirrored", "mode=reflect"},
    {"Pad", "x,pads", "wrapped", "mode=wrap"},
};

static void add_list(ModelBuilder *model, const char *name, int count, const int64_t *items) {
    model_constant(model, name, ELEMENT_INT64, arena_printf(&model->arena, "%d", count), items,
                   (size_t)count * sizeof *items);
}

static Node *producer_of(const Graph *graph, const char *name) {
    return &graph->nodes[graph->values[graph_find_value(graph, name)].producer];
}

/* Two nodes get their types after loading, which would have folded them. */
static void load_graph(int size, Graph *graph) {
    ModelBuilder model = {.opset = 19};
    int width = 2 * size - 1;
    Error error;
    model_input(&model, "x", arena_printf(&model.arena, "2,3,%d,%d", size, width));
    model_input(&model, "row", arena_printf(&model.arena, "%d", width));
    model_constant(&model, "sixteen", ELEMENT_FLOAT, "", &(float){16}, sizeof(float));
    model_constant(&model, "scales", ELEMENT_FLOAT, "4", (float[]){1, 1, 2, 2}, 4 * sizeof(float));
    model_constant(&model, "one", ELEMENT_INT64, "", &(int64_t){1}, sizeof(int64_t));
    model_constant(&model, "two", ELEMENT_INT64, "", &(int64_t){2}, sizeof(int64_t));
    add_list(&model, "rows", 1, (int64_t[]){2});
    add_list(&model, "twice", 1, (int64_t[]){2});
    add_list(&model, "shape", 2, (int64_t[]){size, width});
    add_list(&model, "fixed", 4, (int64_t[]){2, 3, 14, 10});
    add_list(&model, "pads", 8, (int64_t[]){0, 0, 2, 1, 0, 0, 1, 3});
    for (int i = 0; i < COUNT_OF(nodes); i++) {
        model_node(&model, nodes[i][0], nodes[i][1], nodes[i][2], nodes[i][3]);
        model_output(&model, nodes[i][2]);
    }
    assert_ok(model_load(model_save(&model, "generic.onnx"), NULL, graph, &error), error);
    producer_of(graph, "range")->type = "Range";
    producer_of(graph, "filled")->type = "ConstantOfShape";
}

static Group whole(const Graph *graph) {
    return (Group){GROUP_LOOPS,
                   "whole",
                   .nodes = graph->order,
                   .node_count = graph->order_count,
                   .outputs = graph->outputs,
                   .output_count = graph->output_count};
}

/* A value's buffer is its id. */
typedef struct {
    Graph graph;
    Region regions[MOST_REGIONS];
    BufferRef arguments[MOST_REGIONS][MOST_ARGUMENTS];
    int count;
} Trace;

static bool trace_storage(void *context, ValueId value, Storage *storage, Error *error) {
    const Tensor *tensor = &((Trace *)context)->graph.values[value].tensor;
    (void)error;
    *storage = (Storage){{value}};
    for (int i = 0; i < tensor->rank; i++)
        storage->strides[i] = tensor_span(tensor, i + 1, tensor->rank);
    return true;
}

static bool trace_region(void *context, const Region *region, const BufferRef *arguments,
                         Error *error) {
    Trace *trace = context;
    (void)error;
    assert_true(trace->count < MOST_REGIONS && region->argument_count <= MOST_ARGUMENTS);
    memcpy(trace->arguments[trace->count], arguments, region->argument_count * sizeof *arguments);
    trace->regions[trace->count++] = region_copy(region);
    return true;
}

static int64_t interpolate(int64_t first, int64_t second, int64_t third, int size) {
    double sum = 0, values[SAMPLES] = {(double)first, (double)second, (double)third};
    for (int i = 0; i < SAMPLES; i++) {
        for (int j = 0; j < SAMPLES; j++)
            values[i] *= i == j ? 1 : (double)(size - sampled[j]) / (sampled[i] - sampled[j]);
        sum += values[i];
    }
    return llround(sum);
}

typedef struct {
    Trace traces[SAMPLES];
    int64_t sizes[MOST_REGIONS][SAMPLES][STEP_MAX_SIZES];
    Build build;
} Generic;

static void build_generic(Generic *generic, const CpuDescription *cpu) {
    Trace *traces = generic->traces;
    Error error;
    for (int i = 0; i < SAMPLES; i++) {
        load_graph(sampled[i], &traces[i].graph);
        Group group = whole(&traces[i].graph);
        Lowering lowering = {trace_storage, NULL, trace_region, &traces[i], .generic = true};
        assert_ok(lower_group(&traces[i].graph, &group, &lowering, &error), error);
        assert_int_equal(traces[i].count, traces->count);
    }
    for (int i = 0; i < traces->graph.value_count; i++)
        program_add_buffer(&generic->build.program, "value", BUFFER_INPUT, BUFFER_BYTES, NULL);
    for (int i = 0; i < traces->count; i++) {
        Region samples[] = {traces[0].regions[i], traces[1].regions[i], traces[2].regions[i]};
        assert_ok(region_emit_generic(samples, SAMPLES, 1, cpu, 1, traces->arguments[i], "region",
                                      &generic->build, generic->sizes[i], &error),
                  error);
    }
    assert_ok(build_compile(&generic->build, cpu, &error), error);
}

static void bind_size(Generic *generic, int size) {
    const Trace *traces = generic->traces;
    for (int i = 0; i < traces->count; i++) {
        CpuCall *call = &generic->build.program.steps[i].call;
        for (int k = 0; k < STEP_MAX_SIZES; k++)
            call->sizes[k] = interpolate(generic->sizes[i][0][k], generic->sizes[i][1][k],
                                         generic->sizes[i][2][k], size);
        for (int k = 0; k < call->argument_count; k++)
            call->arguments[k].offset =
                (size_t)interpolate((int64_t)traces[0].arguments[i][k].offset,
                                    (int64_t)traces[1].arguments[i][k].offset,
                                    (int64_t)traces[2].arguments[i][k].offset, size);
    }
}

static size_t bytes_of(const Tensor *tensor) {
    return (size_t)tensor_count(tensor) * (size_t)element_size(tensor->type);
}

static void assert_output(const Executor *executor, const Graph *graph, ValueId value,
                          const Tensor *expected) {
    Tensor got = graph->values[value].tensor;
    Error error;
    got.content = NULL;
    assert_ok(tensor_allocate(&got, &error), error);
    memcpy(got.content->data, executor_buffer(executor, value), bytes_of(&got));
    for (int64_t i = 0; i < tensor_count(&got); i++)
        if (!(fabs(tensor_real(&got, i) - tensor_real(expected, i)) <= 1e-4))
            fail_msg("%s[%d] is %g, not %g", graph->values[value].name, (int)i,
                     tensor_real(&got, i), tensor_real(expected, i));
    tensor_release(&got);
}

static void assert_matches_static(const Program *program, int size, Device *device, Pool *pool) {
    Tensor inputs[MOST_ENDS] = {0}, expected[MOST_ENDS] = {0};
    Random random = {1};
    Graph graph = {0};
    Error error;
    load_graph(size, &graph);
    Executor *executor = executor_load(program, NULL, pool, &error);
    assert_ok(executor, error);
    for (int i = 0; i < graph.input_count; i++) {
        inputs[i] = graph.values[graph.inputs[i]].tensor;
        assert_ok(tensor_allocate(&inputs[i], &error), error);
        for (int64_t j = 0; j < tensor_count(&inputs[i]); j++)
            tensor_set_real(&inputs[i], j, 4 * random_unit(&random) - 2);
        memcpy(executor_buffer(executor, graph.inputs[i]), inputs[i].content->data,
               bytes_of(&inputs[i]));
    }
    PlanStep step = {whole(&graph), TARGET_CPU};
    assert_ok(run_plan(&graph, &(Plan){&step, 1, 1}, device, inputs, expected, &error), error);
    assert_ok(executor_run(executor, NULL, &error), error);
    for (int i = 0; i < graph.output_count; i++)
        assert_output(executor, &graph, graph.outputs[i], &expected[i]);
    const int64_t *range = executor_buffer(executor, graph_find_value(&graph, "range"));
    const float *filled = executor_buffer(executor, graph_find_value(&graph, "filled"));
    for (int i = 0; i < 2 * size - 1; i++)
        assert_true(range[i] == 1 + 2 * i && filled[i] == 16);
    for (int i = 0; i < MOST_ENDS; i++) {
        tensor_release(&inputs[i]);
        tensor_release(&expected[i]);
    }
    executor_free(executor);
    graph_free(&graph);
}

static void one_lowering_serves_sizes_that_were_no_samples(void **state) {
    const int sizes[] = {1, 3, 19};
    Generic *generic = xcalloc(1, sizeof *generic);
    CoreSet cores;
    Error error;
    (void)state;
    system_cores(&cores, false);
    Pool *pool = pool_create(1, &cores, &error);
    Device *device = device_open("cpu", &error);
    assert_ok(pool && device, error);
    build_generic(generic, &device->hardware.cpu);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        bind_size(generic, sizes[i]);
        assert_matches_static(&generic->build.program, sizes[i], device, pool);
    }
    for (Trace *trace = generic->traces; trace < generic->traces + SAMPLES; trace++) {
        for (int i = 0; i < trace->count; i++)
            region_free(&trace->regions[i]);
        graph_free(&trace->graph);
    }
    build_free(&generic->build);
    free(generic);
    device->close(device);
    pool_destroy(pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_lowering_serves_sizes_that_were_no_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
