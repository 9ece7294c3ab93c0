/* How outputs are split and scored. */
#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "tests/support/support.h"
#include "tests/tuner/model_builder.h"
#include "tuner/accuracy/output_parts.h"
#include "tuner/passes/passes.h"

enum { SAMPLES = 8 };

typedef struct {
    Graph graph;
    Tensor outputs[SAMPLES];
    OutputParts parts;
} Case;

/* The largest value at POSITION along the axis that varies. */
typedef double Size(int64_t position);

/* Finds the parts of MODEL's output y, given random values of SIZE along AXIS. */
static Case split(ModelBuilder *model, int axis, Size *size) {
    Case c = {0};
    Error error;
    Random random = {1};
    model_output(model, "y");
    assert_ok(model_load(model_save(model, "parts.onnx"), NULL, &c.graph, &error), error);
    for (int sample = 0; sample < SAMPLES; sample++) {
        Tensor *tensor = &c.outputs[sample];
        *tensor = c.graph.values[c.graph.outputs[0]].tensor;
        assert_ok(tensor_allocate(tensor, &error), error);
        for (int64_t i = 0; i < tensor_count(tensor); i++) {
            int64_t position[MAX_RANK];
            tensor_position(tensor, i, position);
            tensor_set_real(tensor, i,
                            size(position[axis]) * (double)random_between(&random, 1, 1000) / 1000);
        }
    }
    output_parts_find(&c.graph, c.outputs, SAMPLES, &c.parts);
    return c;
}

static Case split_plain(const char *shape, int axis, Size *size) {
    ModelBuilder model = {.opset = 17};
    model_input(&model, "x", shape);
    model_node(&model, "Relu", "x", "y", "");
    return split(&model, axis, size);
}

static void release(Case *c) {
    for (int sample = 0; sample < SAMPLES; sample++)
        tensor_release(&c->outputs[sample]);
    output_parts_free(&c->parts);
    graph_free(&c->graph);
}

static void expect_names(Case c, const char *expected) {
    Text names = {0};
    for (int i = 0; i < c.parts.count; i++)
        text_printf(&names, "%s%s", i ? " " : "", c.parts.items[i].name);
    assert_string_equal(text_string(&names), expected);
    text_free(&names);
    release(&c);
}

static double detections(int64_t position) {
    return position < 2 ? 640 : position < 4 ? 200 : 1;
}

static double even(int64_t position) {
    return 5 + (double)(position % 7);
}

static double one_likely_class(int64_t position) {
    return position == 3 ? 1 : 1e-4;
}

static double idle_channels(int64_t position) {
    return position == 5 ? 1e-3 : position % 4 ? 6 : 0;
}

/* Two scales, each of centres, sizes and scores on axis 1, flattened and joined. */
static ModelBuilder decoder(void) {
    static const int64_t flat[] = {1, 9, -1};
    ModelBuilder model = {.opset = 17};
    model_input(&model, "centres", "1,2,4,4");
    model_input(&model, "sizes", "1,2,4,4");
    model_input(&model, "scores", "1,5,4,4");
    model_constant(&model, "flat", ELEMENT_INT64, "3", flat, sizeof flat);
    model_node(&model, "Concat", "centres,sizes", "boxes", "axis=-3");
    model_node(&model, "Concat", "boxes,scores", "grid", "axis=1");
    model_node(&model, "Reshape", "grid,flat", "columns", "");
    model_node(&model, "Transpose", "columns", "rows", "perm=0,2,1");
    model_node(&model, "Concat", "rows,rows", "y", "axis=1");
    return model;
}

static void concats_are_followed_through_movement(void **state) {
    (void)state;
    ModelBuilder model = decoder();
    expect_names(split(&model, 2, detections), "y[..., 0:2] y[..., 2:4] y[..., 4:9]");
    model = decoder();
    expect_names(split(&model, 2, even), "y");
}

static void magnitudes_tell_where_the_graph_does_not(void **state) {
    (void)state;
    expect_names(split_plain("1,84,50", 1, detections), "y[:, 0:4] y[:, 4:84]");
    expect_names(split_plain("30,5", 1, detections), "y[:, 0:4] y[:, 4:5]");
}

static void values_of_one_kind_stay_whole(void **state) {
    (void)state;
    expect_names(split_plain("1,1000", 1, even), "y");
    expect_names(split_plain("1,10", 1, one_likely_class), "y");
    expect_names(split_plain("1,32,6,6", 1, idle_channels), "y");
}

static void ruined_scores_are_not_hidden_by_coordinates(void **state) {
    (void)state;
    Case c = split_plain("1,20,9", 2, detections);
    Tensor rounded = c.outputs[0];
    Error error;
    rounded.content = NULL;
    assert_ok(tensor_allocate(&rounded, &error), error);
    for (int64_t i = 0; i < tensor_count(&rounded); i++)
        tensor_set_real(&rounded, i, 2.5 * round(tensor_real(&c.outputs[0], i) / 2.5));
    PartSums sums[2] = {0};
    assert_int_equal(c.parts.count, 2);
    output_parts_add(&c.parts, c.outputs, &rounded, sums);
    assert_int_equal(sums[0].count + sums[1].count, tensor_count(&rounded));
    assert_int_equal(output_parts_worst(&c.parts, sums), 1);
    assert_true(part_snr(&sums[0]) > 45 && part_cosine(&sums[0]) > 0.9999);
    assert_true(part_snr(&sums[1]) == 0 && part_cosine(&sums[1]) == 0);
    tensor_release(&rounded);
    release(&c);
}

static void odd_values_give_finite_figures(void **state) {
    (void)state;
    static const struct {
        ElementType type;
        double reference[2], actual[2], snr, cosine;
    } rows[] = {
        {ELEMENT_FLOAT, {3, 4}, {3, 4}, PART_SNR_LIMIT, 1},
        {ELEMENT_FLOAT, {0, 0}, {0, 0}, PART_SNR_LIMIT, 1},
        {ELEMENT_FLOAT, {0, 0}, {0.01, -0.01}, 40, 0},
        {ELEMENT_FLOAT, {3, 4}, {3, NAN}, -PART_SNR_LIMIT, 0},
        {ELEMENT_FLOAT, {3, 4}, {INFINITY, 4}, -PART_SNR_LIMIT, 0},
        {ELEMENT_FLOAT, {-INFINITY, 10}, {-INFINITY, 11}, 20, 1},
        {ELEMENT_FLOAT, {NAN, 10}, {NAN, 9}, 20, 1},
        {ELEMENT_DOUBLE, {1e300, 1}, {-1e300, 1}, -PART_SNR_LIMIT, 0},
        {ELEMENT_INT64, {30, 40}, {33, 44}, 20, 1},
    };
    OutputPart whole = {.axis = -1};
    for (int row = 0; row < COUNT_OF(rows); row++) {
        Tensor reference = {rows[row].type, 1, {2}}, actual = reference;
        Error error;
        assert_ok(tensor_allocate(&reference, &error) && tensor_allocate(&actual, &error), error);
        for (int i = 0; i < 2; i++) {
            tensor_set_real(&reference, i, rows[row].reference[i]);
            tensor_set_real(&actual, i, rows[row].actual[i]);
        }
        PartSums sums = {0};
        output_parts_add(&(OutputParts){&whole, 1}, &reference, &actual, &sums);
        assert_true(fabs(part_snr(&sums) - rows[row].snr) < 1e-4);
        assert_true(fabs(part_cosine(&sums) - rows[row].cosine) < 1e-9);
        tensor_release(&reference);
        tensor_release(&actual);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concats_are_followed_through_movement),
        cmocka_unit_test(magnitudes_tell_where_the_graph_does_not),
        cmocka_unit_test(values_of_one_kind_stay_whole),
        cmocka_unit_test(ruined_scores_are_not_hidden_by_coordinates),
        cmocka_unit_test(odd_values_give_finite_figures),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
