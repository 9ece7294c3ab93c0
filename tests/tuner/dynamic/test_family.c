/* Generic programs against the static program of each shape. */
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/support.h"
#include "tests/tuner/model_builder.h"
#include "tuner/dynamic/request.h"
#include "tuner/passes/passes.h"
#include "tuner/runner/files.h"
#include "tuner/runner/runner.h"

static Device *device;

static void add_weights(ModelBuilder *model, const char *name, const char *shape, int count) {
    float *values = xcalloc((size_t)count, sizeof *values);
    Random random = {(uint64_t)count + (uint64_t)name[1]};
    for (int i = 0; i < count; i++)
        values[i] = (float)(random_unit(&random) - 0.5);
    model_constant(model, name, ELEMENT_FLOAT, shape, values, (size_t)count * sizeof *values);
    free(values);
}

static void add_integer(ModelBuilder *model, const char *name, const char *shape, int64_t value) {
    model_constant(model, name, ELEMENT_INT64, shape, &value, sizeof value);
}

/* Input "x" of SHAPE, its "shape", and the scalars and lists "0", "[0]", "1", "[1]" and so on. */
static ModelBuilder start_model(const char *shape) {
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", shape);
    model_node(&model, "Shape", "x", "shape", "");
    for (int i = 0; i < 4; i++) {
        add_integer(&model, arena_printf(&model.arena, "%d", i), "", i);
        add_integer(&model, arena_printf(&model.arena, "[%d]", i), "1", i);
    }
    return model;
}

static const char *finish_model(ModelBuilder *model) {
    model_output(model, "y");
    return model_save(model, "model.onnx");
}

typedef struct {
    const char *path;
    const char *symbols[2];
    SizeRange ranges[2];
} Subject;

static int symbol_count(const Subject *subject) {
    return subject->symbols[1] ? 2 : 1;
}

static Family *open_family(const Subject *subject, Error *error) {
    PlanOptions options = {.hardware = &device->hardware, .threads = 1};
    return family_open(subject->path, &options, subject->symbols, subject->ranges,
                       symbol_count(subject), error);
}

static void run_static(const Subject *subject, const int64_t *sizes, Tensor *input,
                       Tensor *output) {
    Arena arena = {0};
    const char *dims[2];
    for (int i = 0; i < symbol_count(subject); i++)
        dims[i] = arena_printf(&arena, "%s=%" PRId64, subject->symbols[i], sizes[i]);
    Graph graph;
    Error error;
    ShapeOptions shapes = {.dims = dims, .dim_count = symbol_count(subject)};
    assert_ok(model_load(subject->path, &shapes, &graph, &error), error);
    *input = graph.values[graph.inputs[0]].tensor;
    assert_ok(tensor_randomise(input, 1, &error), error);
    assert_ok(run_graph(&graph, device, input, output, &error), error);
    graph_free(&graph);
    arena_free(&arena);
}

static void check_shape(const Subject *subject, Family *family, const int64_t *sizes) {
    Tensor input, wanted = {0};
    run_static(subject, sizes, &input, &wanted);
    FamilyReport report;
    RunResult result = {0};
    Error error;
    assert_true(family_takes(family, sizes));
    assert_ok(family_network(family, sizes, &input, &report, &error), error);
    assert_ok(device->run(device, &report.network.build.program, &(RunOptions){.repeat = 1},
                          &result, &error),
              error);
    Tensor got = network_output(&report.network, &result, 0);
    assert_int_equal(got.rank, wanted.rank);
    assert_memory_equal(got.dims, wanted.dims, (size_t)got.rank * sizeof(Dim));
    for (int64_t i = 0; i < tensor_count(&got); i++)
        assert_true(fabs(tensor_real(&got, i) - tensor_real(&wanted, i)) <=
                    1e-4 * (1 + fabs(tensor_real(&wanted, i))));
    tensor_release(&got);
    tensor_release(&wanted);
    tensor_release(&input);
    run_result_free(&result);
    family_report_free(&report);
}

/* The first symbol's range must come out as FOUND. */
static void check_model(Subject subject, SizeRange found,
                        const int64_t (*shapes)[DEPLOYMENT_MAX_SYMBOLS], int count) {
    Error error;
    Family *family = open_family(&subject, &error);
    assert_ok(family, error);
    SizeRange range = family_range(family, 0);
    assert_memory_equal(&range, &found, sizeof range);
    for (int i = 0; i < count; i++)
        check_shape(&subject, family, shapes[i]);
    family_close(family);
}

#define SHAPES(...) ((const int64_t[][DEPLOYMENT_MAX_SYMBOLS]){__VA_ARGS__})

/* With a table of positions, all of which the longest shape takes, and a scale from the length. */
static const char *attention_model(void) {
    ModelBuilder model = start_model("batch,length,8");
    add_weights(&model, "positions", "1,40,8", 320);
    add_weights(&model, "wq", "8,8", 64);
    model_node(&model, "Gather", "shape,[1]", "length", "");
    model_node(&model, "Slice", "positions,[0],length,[1]", "used", "");
    model_node(&model, "Add", "x,used", "placed", "");
    model_node(&model, "MatMul", "placed,wq", "q", "");
    model_node(&model, "Transpose", "placed", "k", "perm=0,2,1");
    model_node(&model, "MatMul", "q,k", "scores", "");
    model_node(&model, "Cast", "length", "real", "to=1");
    model_node(&model, "Sqrt", "real", "root", "");
    model_node(&model, "Div", "scores,root", "scaled", "");
    model_node(&model, "Softmax", "scaled", "weights", "");
    model_node(&model, "MatMul", "weights,placed", "y", "");
    return finish_model(&model);
}

static void attention_follows_its_length(void **state) {
    (void)state;
    check_model((Subject){attention_model(), {"length", "batch"}, {{16, 40}, {1, 3}}},
                (SizeRange){1, 40, 1}, SHAPES({1, 1}, {8, 2}, {40, 3}), 3);
}

static void layers_have_the_sizes_of_any_shape(void **state) {
    (void)state;
    Error error;
    Family *family = open_family(
        &(Subject){attention_model(), {"length", "batch"}, {{16, 40}, {2, 2, 2}}}, &error);
    assert_ok(family, error);
    assert_int_equal(family_layer_count(family), 3);
    FamilyLayer query = family_layer(family, 0, (int64_t[]){33, 2});
    FamilyLayer scores = family_layer(family, 1, (int64_t[]){33, 2});
    assert_string_equal(query.names[0], "q");
    assert_int_equal(query.op.varying, VARY_IN_W);
    assert_int_equal(query.op.in_w, 66);
    assert_int_equal(scores.op.varying, VARY_IN_W | VARY_OUT_C);
    assert_int_equal(scores.op.out_c, 33);
    family_close(family);
}

/* Halves, doubles and joins an image, and adds each column's number. */
static void a_detector_finds_its_step(void **state) {
    (void)state;
    ModelBuilder model = start_model("1,4,height,width");
    add_weights(&model, "w1", "4,4,3,3", 144);
    model_constant(&model, "scales", ELEMENT_FLOAT, "4", (float[]){1, 1, 2, 2}, 4 * sizeof(float));
    model_node(&model, "Conv", "x,w1", "half", "strides=2,2 pads=1,1,1,1");
    model_node(&model, "Resize", "half,,scales", "whole", "");
    model_node(&model, "Concat", "whole,x", "joined", "axis=1");
    model_node(&model, "Gather", "shape,3", "width", "");
    model_node(&model, "Range", "0,width,1", "columns", "");
    model_node(&model, "Cast", "columns", "grid", "to=1");
    model_node(&model, "Add", "joined,grid", "moved", "");
    model_node(&model, "Concat", "moved,joined", "y", "axis=2");
    check_model((Subject){finish_model(&model), {"height", "width"}, {{10, 25}, {8, 32}}},
                (SizeRange){2, 24, 2}, SHAPES({2, 2}, {24, 6}, {24, 32}), 3);
}

/* The product's rows lie a whole sequence apart, and its weights are the same for each batch. */
static void views_and_broadcasts_follow_the_shape(void **state) {
    (void)state;
    ModelBuilder model = start_model("3,length,8");
    add_weights(&model, "w1", "8,8", 64);
    add_weights(&model, "w3", "3,8,5", 120);
    model_node(&model, "Slice", "x,[0],[1],[1]", "first", "");
    model_node(&model, "MatMul", "first,w1", "summary", "");
    model_node(&model, "Add", "x,summary", "mixed", "");
    model_node(&model, "Transpose", "mixed", "turned", "perm=1,0,2");
    model_node(&model, "Unsqueeze", "turned,[2]", "rows", "");
    model_node(&model, "MatMul", "rows,w3", "y", "");
    check_model((Subject){finish_model(&model), {"length"}, {{4, 30}}}, (SizeRange){1, 30, 1},
                SHAPES({1}, {30}), 2);
}

static void a_window_raises_the_least_size(void **state) {
    (void)state;
    ModelBuilder model = start_model("1,4,length");
    add_weights(&model, "w1", "4,4,5", 80);
    model_node(&model, "Conv", "x,w1", "y", "");
    check_model((Subject){finish_model(&model), {"length"}, {{5, 50}}}, (SizeRange){5, 50, 1},
                SHAPES({5}, {37}), 2);
}

static void assert_refused(const char *path, SizeRange range, const char *node) {
    Error error;
    assert_null(open_family(&(Subject){path, {"length"}, {range}}, &error));
    assert_int_equal(error.kind, ERROR_INPUT);
    assert_contains(error.message, node);
    assert_contains(error.message, "list the shapes");
}

static void a_clamp_inside_the_range_is_refused(void **state) {
    (void)state;
    for (int64_t limit = 70; limit < 200; limit += 129) {
        ModelBuilder model = start_model("length,4");
        add_integer(&model, "limit", "1", limit);
        model_node(&model, "Slice", "x,[0],limit,[0]", "cut", "");
        model_node(&model, "Relu", "cut", "y", "");
        assert_refused(finish_model(&model), (SizeRange){10, 200, 1}, "node 'cut'");
    }
}

/* Every size is a polynomial, but below 20 the index counts from the other end. */
static void an_index_that_changes_sign_is_refused(void **state) {
    (void)state;
    ModelBuilder model = start_model("length,4");
    add_integer(&model, "back", "", 20);
    model_node(&model, "Gather", "shape,0", "length", "");
    model_node(&model, "Sub", "length,back", "index", "");
    model_node(&model, "Gather", "x,index", "y", "");
    assert_refused(finish_model(&model), (SizeRange){12, 200, 1}, "node 'y'");
}

static void a_test_for_one_size_is_found(void **state) {
    (void)state;
    ModelBuilder model = start_model("length,4");
    add_integer(&model, "special", "", 21);
    model_node(&model, "Gather", "shape,0", "length", "");
    model_node(&model, "Equal", "length,special", "is", "");
    model_node(&model, "Cast", "is", "real", "to=1");
    model_node(&model, "Add", "x,real", "y", "");
    assert_refused(finish_model(&model), (SizeRange){2, 48, 1}, "node '");
}

static int open_device(void **state) {
    (void)state;
    device = device_open("cpu", &(Error){0});
    return device == NULL;
}

static int close_device(void **state) {
    (void)state;
    device->close(device);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_follows_its_length),
        cmocka_unit_test(layers_have_the_sizes_of_any_shape),
        cmocka_unit_test(a_detector_finds_its_step),
        cmocka_unit_test(views_and_broadcasts_follow_the_shape),
        cmocka_unit_test(a_window_raises_the_least_size),
        cmocka_unit_test(a_test_for_one_size_is_found),
        cmocka_unit_test(a_clamp_inside_the_range_is_refused),
        cmocka_unit_test(an_index_that_changes_sign_is_refused),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
