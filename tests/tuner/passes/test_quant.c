/* The int8 passes, against the graph as it was loaded. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/support/support.h"
#include "tests/tuner/model_builder.h"
#include "tuner/graph/evaluate.h"
#include "tuner/graph/internal.h"
#include "tuner/passes/manager.h"
#include "tuner/passes/passes.h"

enum { MAX_OUTPUTS = 4 };

static uint32_t seed = 1;

static int pick(int count) {
    seed = seed * 1664525 + 1013904223;
    return (int)((seed >> 8) % (uint32_t)count);
}

static const char *named(ModelBuilder *model, const char *pattern, const char *name) {
    return arena_printf(&model->arena, "%s%s", name, pattern);
}

/* Adds the constants NAME.s and NAME.z. ZERO_POINT is as in int8, whatever the type. */
static void parameters(ModelBuilder *model, const char *name, ElementType type, float scale,
                       int zero_point) {
    uint8_t level = (uint8_t)(zero_point + (type == ELEMENT_UINT8 ? 128 : 0));
    model_constant(model, named(model, ".s", name), ELEMENT_FLOAT, "", &scale, sizeof scale);
    model_constant(model, named(model, ".z", name), (int)type, "", &level, 1);
}

/* Quantises NAME to NAME.q, and dequantises that to NAME.d. */
static void pair(ModelBuilder *model, const char *name, ElementType type, float scale,
                 int zero_point) {
    parameters(model, name, type, scale, zero_point);
    model_node(model, "QuantizeLinear",
               arena_printf(&model->arena, "%s,%s.s,%s.z", name, name, name),
               named(model, ".q", name), "");
    model_node(model, "DequantizeLinear",
               arena_printf(&model->arena, "%s.q,%s.s,%s.z", name, name, name),
               named(model, ".d", name), "");
}

/* Adds w, w.s and w.z for four channels, and the int32 bias b with its scales b.s. */
static void weights(ModelBuilder *model, ElementType type, const char *shape, int count,
                    float input_scale) {
    uint8_t levels[256], points[4];
    float scales[4], bias_scales[4];
    int32_t bias[4];
    for (int i = 0; i < count; i++)
        levels[i] = (uint8_t)pick(256);
    for (int k = 0; k < 4; k++) {
        scales[k] = 0.001F * (float)(1 + pick(6));
        points[k] = (uint8_t)(type == ELEMENT_UINT8 ? 120 + pick(16) : 0);
        bias[k] = pick(8000) - 4000;
        bias_scales[k] = input_scale * scales[k];
    }
    model_constant(model, "w", (int)type, shape, levels, (size_t)count);
    model_constant(model, "w.s", ELEMENT_FLOAT, "4", scales, sizeof scales);
    model_constant(model, "w.z", (int)type, "4", points, sizeof points);
    model_constant(model, "b", ELEMENT_INT32, "4", bias, sizeof bias);
    model_constant(model, "b.s", ELEMENT_FLOAT, "4", bias_scales, sizeof bias_scales);
}

static ModelBuilder start(const char *shape, ElementType type) {
    ModelBuilder model = {.opset = 17};
    model_input(&model, "x", shape);
    pair(&model, "x", type, 0.03F, pick(40) - 20);
    return model;
}

static int count_of(const Graph *graph, const char *type) {
    int count = 0;
    for (int i = 0; i < graph->order_count; i++)
        count += node_is(&graph->nodes[graph->order[i]], type);
    return count;
}

/* Leaves the rewritten model in GRAPH, having checked that its outputs keep their types and move by
 * no more than TOLERANCE. */
static void rewrite(ModelBuilder *model, Graph *graph, double tolerance) {
    Error error;
    Tensor before[MAX_OUTPUTS] = {0}, after[MAX_OUTPUTS] = {0};
    *graph = (Graph){0};
    assert_ok(model_load(model_save(model, "int8.onnx"), NULL, graph, &error), error);
    Tensor input = graph->values[graph->inputs[0]].tensor;
    assert_ok(tensor_allocate(&input, &error), error);
    for (int64_t i = 0; i < tensor_count(&input); i++)
        tensor_set_real(&input, i, (pick(3000) - 1500) * 0.003);
    assert_ok(graph_evaluate(graph, &input, before, &error), error);
    assert_ok(passes_run(graph, NULL, &error), error);
    assert_ok(graph_evaluate(graph, &input, after, &error), error);
    for (int k = 0; k < graph->output_count; k++) {
        assert_int_equal(before[k].type, after[k].type);
        assert_int_equal(tensor_count(&before[k]), tensor_count(&after[k]));
        for (int64_t i = 0; i < tensor_count(&before[k]); i++)
            assert_true(fabs(tensor_real(&before[k], i) - tensor_real(&after[k], i)) <= tolerance);
        tensor_release(&before[k]);
        tensor_release(&after[k]);
    }
    tensor_release(&input);
}

static const Node *only(const Graph *graph, const char *type) {
    assert_int_equal(count_of(graph, type), 1);
    int i = 0;
    while (!node_is(&graph->nodes[graph->order[i]], type))
        i++;
    return &graph->nodes[graph->order[i]];
}

static void convolutions_become_int8(void **state) {
    (void)state;
    static const char *const tails[][2] = {{"Identity", "c"}, {"Relu", "c"}, {"Clip", "c,,top"}};
    for (int round = 0; round < property_cases(24); round++) {
        ElementType type = pick(2) ? ELEMENT_UINT8 : ELEMENT_INT8;
        ModelBuilder model = start("1,4,6,5", type);
        int tail = pick(3);
        bool plain = pick(4);
        weights(&model, type, "4,4,3,3", 144, 0.03F);
        model_constant(&model, "top", ELEMENT_FLOAT, "", &(float){1.5F}, sizeof(float));
        model_node(&model, "DequantizeLinear", "w,w.s,w.z", "w.d", plain ? "axis=0" : "axis=1");
        model_node(&model, "DequantizeLinear", "b,b.s", "b.d", "axis=0");
        model_node(&model, "Conv", "x.d,w.d,b.d", "c", "pads=1,1,1,1");
        model_node(&model, tails[tail][0], tails[tail][1], "y", "");
        pair(&model, "y", type, 0.1F, pick(40) - 20);
        model_output(&model, "y.q");
        Graph graph;
        rewrite(&model, &graph, 1);
        /* Axis 1 of the weights is summed over, so its scales cannot be factored out. */
        const Op *op = &node_dense(only(&graph, DENSE_NODE))->op;
        assert_int_equal(op->dtype, plain ? DTYPE_INT8 : DTYPE_FP32);
        graph_free(&graph);
    }
}

static void transposed_weights_and_added_bias_fold(void **state) {
    (void)state;
    ModelBuilder model = start("2,5,4", ELEMENT_INT8);
    weights(&model, ELEMENT_INT8, "4,4", 16, 0.03F);
    model_node(&model, "DequantizeLinear", "w,w.s,w.z", "w.d", "axis=0");
    model_node(&model, "DequantizeLinear", "b,b.s", "b.d", "axis=0");
    model_node(&model, "Transpose", "w.d", "w.t", "");
    model_node(&model, "MatMul", "x.d,w.t", "p", "");
    model_node(&model, "Add", "b.d,p", "y", "");
    pair(&model, "y", ELEMENT_INT8, 0.05F, 3);
    model_output(&model, "y.q");
    Graph graph;
    rewrite(&model, &graph, 1);
    assert_int_equal(node_dense(only(&graph, DENSE_NODE))->op.dtype, DTYPE_INT8);
    assert_int_equal(count_of(&graph, "Add"), 0);
    graph_free(&graph);
}

static void qoperators_become_int8(void **state) {
    (void)state;
    ModelBuilder model = start("1,4,6,6", ELEMENT_UINT8);
    weights(&model, ELEMENT_UINT8, "4,4,1,1", 16, 0.03F);
    parameters(&model, "c", ELEMENT_UINT8, 0.05F, 7);
    model_node(&model, "QLinearConv", "x.q,x.s,x.z,w,w.s,w.z,c.s,c.z,b", "c", "");
    model_node(&model, "MaxPool", "c", "y", "kernel_shape=2,2");
    model_output(&model, "y");
    Graph graph;
    rewrite(&model, &graph, 1);
    assert_true(node_dense(only(&graph, DENSE_NODE))->op.asymmetric_weights);
    assert_int_equal(graph.values[only(&graph, POOL_NODE)->outputs[0]].tensor.type, ELEMENT_INT8);
    graph_free(&graph);
}

static void a_qlinear_softmax_follows_the_opset_that_it_names(void **state) {
    (void)state;
    for (int flattens = 0; flattens < 2; flattens++) {
        ModelBuilder model = start("2,3,4", ELEMENT_UINT8);
        parameters(&model, "y", ELEMENT_UINT8, 1.0F / 256, -128);
        model_node(&model, "com.microsoft.QLinearSoftmax", "x.q,x.s,x.z,y.s,y.z", "y",
                   flattens ? "axis=1 opset=11" : "axis=1 opset=13");
        model_output(&model, "y");
        Graph graph;
        rewrite(&model, &graph, 0);
        assert_int_equal(node_integer(only(&graph, "Softmax"), "flatten", 0), flattens);
        graph_free(&graph);
    }
}

static void gated_activations_are_one_exact_table(void **state) {
    (void)state;
    for (int round = 0; round < property_cases(8); round++) {
        ElementType type = pick(2) ? ELEMENT_UINT8 : ELEMENT_INT8;
        ModelBuilder model = start("3000", type);
        model_node(&model, round % 2 ? "HardSigmoid" : "Sigmoid", "x.d", "gate", "");
        pair(&model, "gate", type, 1.0F / 255, -128);
        model_node(&model, "Mul", "x.d,gate.d", "y", "");
        pair(&model, "y", type, 0.01F * (float)(1 + pick(4)), -100);
        model_output(&model, "y.d");
        Graph graph;
        rewrite(&model, &graph, 0);
        assert_int_equal(node_integer(only(&graph, TABLE_NODE), "activation", 0),
                         round % 2 ? ACTIVATION_HARDSWISH : ACTIVATION_SILU);
        assert_int_equal(count_of(&graph, "Mul"), 0);
        graph_free(&graph);
    }
}

static void movement_stays_in_int8(void **state) {
    (void)state;
    ModelBuilder model = start("1,2,4,4", ELEMENT_INT8);
    model_constant(&model, "pads", ELEMENT_INT64, "8", (int64_t[]){0, 0, 1, 0, 0, 0, 0, 1}, 64);
    model_node(&model, "Pad", "x.d,pads", "padded", "");
    model_node(&model, "MaxPool", "padded", "pooled", "kernel_shape=2,2");
    pair(&model, "pooled", ELEMENT_INT8, 0.04F, 9);
    model_node(&model, "Concat", "pooled.d,x.d", "y", "axis=1");
    pair(&model, "y", ELEMENT_INT8, 0.04F, 9);
    model_output(&model, "y.q");
    Graph graph;
    rewrite(&model, &graph, 0);
    assert_int_equal(count_of(&graph, "DequantizeLinear"), 0);
    assert_int_equal(count_of(&graph, "QuantizeLinear"), 1);
    assert_int_equal(graph.values[only(&graph, "Concat")->outputs[0]].tensor.type, ELEMENT_INT8);
    graph_free(&graph);
}

/* Runs the rewritten model of one input on NUMBERS, and compares its one output. */
static void expect(ModelBuilder *model, const double *numbers, const double *expected, int count) {
    Graph graph;
    Error error;
    Tensor output = {0};
    rewrite(model, &graph, 0);
    Tensor input = graph.values[graph.inputs[0]].tensor;
    assert_ok(tensor_allocate(&input, &error), error);
    for (int i = 0; i < count; i++)
        tensor_set_real(&input, i, numbers[i]);
    assert_ok(graph_evaluate(&graph, &input, &output, &error), error);
    for (int i = 0; i < count; i++)
        assert_true(tensor_real(&output, i) == expected[i]);
    tensor_release(&input);
    tensor_release(&output);
    graph_free(&graph);
}

static void scales_follow_their_axis(void **state) {
    (void)state;
    static const double expected[2][4] = {{16, 16, 2, 2}, {16, 2, 16, 2}};
    for (int axis = 0; axis < 2; axis++) {
        ModelBuilder model = {.opset = 17};
        model_input(&model, "x", "2,2");
        model_constant(&model, "s", ELEMENT_FLOAT, "2", (float[]){0.5F, 4}, 2 * sizeof(float));
        model_node(&model, "QuantizeLinear", "x,s", "y", axis ? "axis=1" : "axis=0");
        model_output(&model, "y");
        expect(&model, (double[]){8, 8, 8, 8}, expected[axis], 4);
    }
}

static void ties_round_to_even_in_tables_too(void **state) {
    (void)state;
    ModelBuilder model = {.opset = 17};
    model_input(&model, "x", "3");
    pair(&model, "x", ELEMENT_INT8, 0.5F, 0);
    pair(&model, "x.d", ELEMENT_INT8, 1, 0);
    model_output(&model, "x.d.q");
    expect(&model, (double[]){0.5, 1.5, 2.5}, (double[]){0, 2, 2}, 3);
}

static void shared_models_keep_no_float_layer(void **state) {
    (void)state;
    static const struct {
        const char *file;
        int layers, silus, quantisers;
    } models[] = {{"models/yolov5n-int8.onnx", 60, 57, 8},
                  {"models/resnet18-int8.onnx", 21, 0, 10},
                  {"models/mobilenetv2-int8.onnx", 53, 0, 12}};
    for (int m = 0; m < COUNT_OF(models); m++) {
        const char *path = shared_path(models[m].file);
        Graph graph = {0};
        Error error;
        int layers = 0, silus = 0;
        assert_ok(model_load(path, NULL, &graph, &error) && passes_run(&graph, NULL, &error),
                  error);
        for (int i = 0; i < graph.order_count; i++) {
            const Node *node = &graph.nodes[graph.order[i]];
            layers += node_dense(node) && node_dense(node)->op.dtype == DTYPE_INT8;
            silus += node_integer(node, "activation", 0) == ACTIVATION_SILU;
        }
        assert_int_equal(layers, models[m].layers);
        assert_int_equal(silus, models[m].silus);
        assert_int_equal(count_of(&graph, "QuantizeLinear"), models[m].quantisers);
        graph_free(&graph);
    }
}

/* Starts a model with scores, and boxes that are GAIN times as large. */
static ModelBuilder start_detector(float gain) {
    ModelBuilder model = {.opset = 17};
    model_input(&model, "x", "1,4");
    model_constant(&model, "gain", ELEMENT_FLOAT, "", &gain, sizeof gain);
    model_node(&model, "Sigmoid", "x", "scores", "");
    model_node(&model, "Mul", "scores,gain", "boxes", "");
    return model;
}

static void add_concat(ModelBuilder *model, const char *name, float gain) {
    model_node(model, "Concat", "boxes,scores", name, "axis=1");
    pair(model, name, ELEMENT_INT8, gain / 255, -128);
    model_output(model, named(model, ".d", name));
}

/* What loading MODEL writes to standard error. */
static void load_aloud(ModelBuilder *model, char *said, size_t size) {
    const char *path = model_save(model, "ranges.onnx");
    FILE *log = tmpfile();
    int saved = dup(STDERR_FILENO);
    Graph graph = {0};
    Error error;
    assert_ok(log && saved >= 0, (Error){0});
    dup2(fileno(log), STDERR_FILENO);
    bool ok = model_load(path, NULL, &graph, &error);
    dup2(saved, STDERR_FILENO);
    close(saved);
    ssize_t length = pread(fileno(log), said, size - 1, 0);
    said[length > 0 ? length : 0] = '\0';
    fclose(log);
    graph_free(&graph);
    assert_ok(ok, error);
}

static void a_concat_of_unlike_ranges_is_named(void **state) {
    (void)state;
    char said[1024];
    ModelBuilder model = start_detector(640);
    add_concat(&model, "detections", 640);
    load_aloud(&model, said, sizeof said);
    assert_contains(said, "nputune accuracy");
    assert_contains(said, "node 'detections' (Concat)");
    assert_contains(said, "'scores'");
    model = start_detector(4);
    add_concat(&model, "detections", 4);
    load_aloud(&model, said, sizeof said);
    assert_string_equal(said, "");
}

static void many_such_concats_draw_one_warning(void **state) {
    (void)state;
    char said[1024];
    ModelBuilder model = start_detector(640);
    for (int i = 0; i < 20; i++)
        add_concat(&model, arena_printf(&model.arena, "head%d", i), 640);
    load_aloud(&model, said, sizeof said);
    assert_contains(said, "'head7' and 12 more");
    assert_ptr_equal(strchr(said, '\n'), said + strlen(said) - 1);
}

static void a_qlinear_concat_is_named_too(void **state) {
    (void)state;
    char said[1024];
    ModelBuilder model = start_detector(640);
    pair(&model, "boxes", ELEMENT_UINT8, 2.5F, -128);
    pair(&model, "scores", ELEMENT_UINT8, 1.0F / 255, -128);
    model_node(&model, "com.microsoft.QLinearConcat",
               "boxes.s,boxes.z,boxes.q,boxes.s,boxes.z,scores.q,scores.s,scores.z", "detections",
               "axis=1");
    model_output(&model, "detections");
    load_aloud(&model, said, sizeof said);
    assert_contains(said, "node 'detections' (Concat) puts very different ranges");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolutions_become_int8),
        cmocka_unit_test(transposed_weights_and_added_bias_fold),
        cmocka_unit_test(qoperators_become_int8),
        cmocka_unit_test(a_qlinear_softmax_follows_the_opset_that_it_names),
        cmocka_unit_test(gated_activations_are_one_exact_table),
        cmocka_unit_test(movement_stays_in_int8),
        cmocka_unit_test(scales_follow_their_axis),
        cmocka_unit_test(ties_round_to_even_in_tables_too),
        cmocka_unit_test(shared_models_keep_no_float_layer),
        cmocka_unit_test(a_concat_of_unlike_ranges_is_named),
        cmocka_unit_test(many_such_concats_draw_one_warning),
        cmocka_unit_test(a_qlinear_concat_is_named_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
