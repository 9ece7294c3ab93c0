/* Input at and past the limits of docs/reference/limits.md, and what the fuzzers found. */
#include <unistd.h>

#include "hw/json_parse.h"
#include "results/npy.h"
#include "results/oplist.h"
#include "results/table.h"
#include "tests/support/support.h"
#include "tests/tuner/model_builder.h"
#include "tuner/onnx/import.h"
#include "tuner/passes/manager.h"
#include "tuner/passes/passes.h"

static void assert_input_error(bool ok, const Error *error, const char *cause) {
    assert_false(ok);
    assert_int_equal(error->kind, ERROR_INPUT);
    assert_contains(error->message, cause);
}

static void repeat(Text *text, const char *part, int count) {
    for (int i = 0; i < count; i++)
        text_append(text, part, strlen(part));
}

static void json_is_bounded(void **state) {
    (void)state;
    Error error;
    Text text = {0};
    repeat(&text, "[", JSON_MAX_NESTING);
    repeat(&text, "\"[{\\\"[\\\\\"", 1);
    assert_ok(json_check_limits(text.data, &error), error);
    repeat(&text, ",[", 1);
    assert_input_error(json_check_limits(text.data, &error), &error, "limit of 64");
    text_free(&text);
    repeat(&text, ",,,,,,,,,,", JSON_MAX_VALUES / 10);
    assert_ok(json_check_limits(text.data + 1, &error), error);
    assert_input_error(json_check_limits(text.data, &error), &error, "JSON values");
    text_free(&text);
    assert_input_error(json_parse("\n\"\\", &error), &error, "line 2");
}

/* The list is BEFORE, COUNT times PART, and AFTER. CAUSE is NULL for a good one. */
static void check_list(const char *before, const char *part, int count, const char *after,
                       const char *cause) {
    Error error;
    OpList list;
    Text text = {0};
    repeat(&text, before, 1);
    repeat(&text, part, count);
    repeat(&text, after, 1);
    bool ok = oplist_read(scratch_file("ops.csv", text.data), &list, &error);
    oplist_free(&list);
    text_free(&text);
    if (cause)
        assert_input_error(ok, &error, cause);
    else
        assert_ok(ok, error);
}

static void cells_and_headers_are_bounded(void **state) {
    (void)state;
    const char *start = "op,dtype,m,k,n,name\nmatmul,fp32,1,1,1,";
    check_list(start, "x", 65536, "\n", NULL);
    check_list(start, "x", 65537, "\n", "row 2: a cell is longer");
    check_list("op,dtype,m,k,n", ",x", 251, "\nmatmul,fp32,1,1,1\n", NULL);
    check_list("op,dtype,m,k,n", ",x", 252, "\nmatmul,fp32,1,1,1\n", "256 columns");
    check_list("", "a title, ", 300, "\nop,dtype,m,k,n\nmatmul,fp32,1,1,1\n", NULL);
}

static void a_large_array_is_judged_by_its_header(void **state) {
    (void)state;
    Error error;
    const char *path = scratch_path("large.npy");
    NpyArray array = {'u', 1, 1, {1 << 20}, blob_new(1 << 20, &error)}, read;
    assert_ok(npy_write(path, &array, &error) && npy_read(path, &read, &error), error);
    assert_int_equal(read.content->size, 1 << 20);
    blob_release(read.content);
    blob_release(array.content);
    assert_int_equal(truncate(path, (off_t)3 << 30), 0);
    assert_input_error(npy_read(path, &read, &error), &error, "needs 1048576 bytes");
}

static void a_plan_has_one_list_of_steps(void **state) {
    (void)state;
    Error error;
    Table table = {hardware_rk3588(RKNPU_DRIVER_RKNPU), .plan = "{\"steps\":[],\"Steps\":1}"};
    assert_ok(table_write(&table, scratch_path("table.json"), &error), error);
    assert_input_error(table_read(scratch_path("table.json"), &table, &error), &error, "'plan'");
    table_free(&table);
}

static void assert_model_refused(ModelBuilder *model, const char *cause) {
    Graph graph;
    Error error;
    bool ok = model_load(model_save(model, "m.onnx"), NULL, &graph, &error) &&
              pass_require_small_interface(&graph, &error) && passes_run(&graph, NULL, &error);
    graph_free(&graph);
    assert_input_error(ok, &error, cause);
}

static void names_ranks_and_inputs_are_bounded(void **state) {
    (void)state;
    ModelBuilder model = {.opset = 13};
    model_input(&model, arena_printf(&model.arena, "%065537d", 0), "1");
    assert_model_refused(&model, "a name is longer");
    model = (ModelBuilder){.opset = 13};
    model_input(&model, "x", "1,1,1,1,1,1,1,1,1");
    assert_model_refused(&model, "input 'x': its rank");
    model = (ModelBuilder){.opset = 13};
    model_input(&model, "x", "536870913");
    assert_model_refused(&model, "'x' is larger than the limit");
}

static void external_data_is_summed_before_it_is_read(void **state) {
    (void)state;
    ModelBuilder model = {.opset = 13};
    for (int i = 0; i < 9; i++) {
        Onnx__TensorProto *weight = model_constant(&model, arena_printf(&model.arena, "w%d", i),
                                                   ELEMENT_FLOAT, "536870912", NULL, 0);
        weight->has_data_location = true;
        weight->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    }
    assert_model_refused(&model, "16 GiB in all");
}

static void folding_has_one_budget_for_all_sweeps(void **state) {
    (void)state;
    Graph graph;
    Error error;
    ModelBuilder model = {.opset = 13};
    model_constant(&model, "shape", ELEMENT_INT64, "1", (int64_t[]){1000}, 8);
    model_node(&model, "ConstantOfShape", "shape", "a", "");
    model_node(&model, "Neg", "a", "y", "");
    model_node(&model, "Shape", "y", "size", "");
    assert_ok(onnx_import(model_save(&model, "m.onnx"), &graph, &error), error);
    graph.folded_bytes = FOLDING_MAX_BYTES - 6000;
    assert_ok(pass_infer(&graph, &error) && pass_infer(&graph, &error), error);
    assert_true(graph.values[graph_find_value(&graph, "a")].is_constant);
    assert_false(graph.values[graph_find_value(&graph, "y")].is_constant);
    assert_true(graph.values[graph_find_value(&graph, "size")].is_constant);
    graph_free(&graph);
}

static void a_file_cannot_use_internal_operators(void **state) {
    (void)state;
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "1");
    model_node(&model, "nputune.Dense", "x", "y", "");
    assert_model_refused(&model, "(nputune.Dense): that domain");
}

static void a_vast_window_is_not_folded(void **state) {
    (void)state;
    Graph graph;
    Error error;
    ModelBuilder model = {.opset = 13};
    model_constant(&model, "x", ELEMENT_FLOAT, "1,1,1,1", NULL, 4);
    model_node(&model, "MaxPool", "x", "y",
               "kernel_shape=1000001,1000001 pads=0,0,1000000,1000000");
    assert_ok(model_load(model_save(&model, "m.onnx"), NULL, &graph, &error), error);
    assert_false(graph.values[graph_find_value(&graph, "y")].is_constant);
    graph_free(&graph);
}

static void empty_tensors_of_vast_extent_fold(void **state) {
    (void)state;
    Graph graph;
    Error error;
    ModelBuilder model = {.opset = 13};
    model_constant(&model, "x", ELEMENT_FLOAT, "1,0,4611686018427387904", NULL, 0);
    model_constant(&model, "w", ELEMENT_FLOAT, "0,1,1", NULL, 0);
    model_node(&model, "Concat", "x,x,x", "y", "axis=2");
    model_node(&model, "ConvTranspose", "x,w", "z", "strides=9 output_shape=1");
    assert_ok(model_load(model_save(&model, "m.onnx"), NULL, &graph, &error), error);
    assert_true(graph.values[graph_find_value(&graph, "y")].is_constant);
    assert_true(graph.values[graph_find_value(&graph, "z")].is_constant);
    graph_free(&graph);
}

static void surplus_pads_are_refused(void **state) {
    (void)state;
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "1,1,4,4");
    model_constant(&model, "w", ELEMENT_FLOAT, "1,1,1,1", NULL, 4);
    model_constant(&model, "pads", ELEMENT_INT64, "64", (int64_t[64]){[63] = 1}, 512);
    model_node(&model, "Pad", "x,pads", "p", "");
    model_node(&model, "Conv", "p,w", "y", "");
    model_output(&model, "y");
    assert_model_refused(&model, "node 'p' (Pad): it has more pads");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_cannot_use_internal_operators),
        cmocka_unit_test(a_vast_window_is_not_folded),
        cmocka_unit_test(empty_tensors_of_vast_extent_fold),
        cmocka_unit_test(surplus_pads_are_refused),
        cmocka_unit_test(json_is_bounded),
        cmocka_unit_test(cells_and_headers_are_bounded),
        cmocka_unit_test(a_large_array_is_judged_by_its_header),
        cmocka_unit_test(a_plan_has_one_list_of_steps),
        cmocka_unit_test(names_ranks_and_inputs_are_bounded),
        cmocka_unit_test(external_data_is_summed_before_it_is_read),
        cmocka_unit_test(folding_has_one_budget_for_all_sweeps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
