/* Views, the arena, .npy files, and the commands run and explain. */
#include <stdio.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "hw/fields.h"
#include "results/npy.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/model_builder.h"
#include "tuner/graph/evaluate.h"
#include "tuner/passes/passes.h"
#include "tuner/runner/arena.h"
#include "tuner/runner/files.h"
#include "tuner/runner/views.h"

enum { BUFFERS = 30, STEPS = 25, ARGUMENTS = 3 };

static int64_t address_of(const Tensor *tensor, const Storage *storage, int64_t index) {
    int64_t position[MAX_RANK], address = 0;
    tensor_position(tensor, index, position);
    for (int axis = 0; axis < tensor->rank; axis++)
        address += position[axis] * storage->strides[axis];
    return address;
}

static Tensor random_shape(Random *random) {
    static const int factors[] = {2, 2, 3, 5};
    Tensor shape = {ELEMENT_FLOAT, random_between(random, 1, 4), {1, 1, 1, 1}};
    for (int i = 0; i < COUNT_OF(factors); i++)
        shape.dims[random_between(random, 0, shape.rank - 1)] *= factors[i];
    return shape;
}

/* The only strides that could work are the distances from the first element to its neighbours. */
static void a_reshape_is_a_view_exactly_when_strides_exist(void **state) {
    (void)state;
    Random random = {1};
    for (int trial = 0; trial < property_cases(2000); trial++) {
        Tensor from = random_shape(&random), to = random_shape(&random), wider = from;
        wider.dims[random_between(&random, 0, from.rank - 1)] += random_between(&random, 0, 1);
        Storage storage = storage_contiguous(&wider, (BufferRef){0}), found, only = {0};
        storage.strides[0] *= random_between(&random, -1, 2);
        for (int axis = 0; axis < to.rank; axis++)
            if (to.dims[axis] > 1)
                only.strides[axis] =
                    address_of(&from, &storage, tensor_span(&to, axis + 1, to.rank));
        bool exists = true;
        for (int64_t i = 0; i < tensor_count(&to); i++)
            exists &= address_of(&to, &only, i) == address_of(&from, &storage, i);
        assert_int_equal(storage_reshape(&from, &storage, &to, &found), exists);
        assert_true(!exists || storage_equal(&to, &found, &only));
    }
}

typedef struct {
    int first, last;
    size_t offset, size;
} Life;

static void assert_apart(const Life *a, const Life *b) {
    if (a->last >= 0 && b->last >= 0 && a->first <= b->last && b->first <= a->last)
        assert_true(a->offset + a->size <= b->offset || b->offset + b->size <= a->offset);
}

static void live_temporaries_never_share_bytes(void **state) {
    (void)state;
    Random random = {2};
    for (int trial = 0; trial < property_cases(100); trial++) {
        Program program = {0};
        Life lives[BUFFERS];
        BufferRef uses[STEPS][ARGUMENTS];
        size_t total = 0;
        for (int i = 0; i < BUFFERS; i++) {
            lives[i] = (Life){STEPS, -1, .size = (size_t)random_between(&random, 1, 50000)};
            total += lives[i].size;
            program_add_buffer(&program, "t", BUFFER_TEMPORARY, lives[i].size, NULL);
        }
        for (int step = 0; step < STEPS; step++) {
            for (int i = 0; i < ARGUMENTS; i++) {
                uses[step][i] = (BufferRef){step + random_between(&random, 0, BUFFERS - STEPS)};
                Life *life = &lives[uses[step][i].buffer];
                life->first = life->last < 0 ? step : life->first;
                life->last = step;
            }
            program_add_call(&program, "f", &(CpuCall){0, "f", uses[step], ARGUMENTS});
        }
        size_t size = arena_plan(&program);
        assert_true(size < total * 2 / 3);
        for (int step = 0; step < STEPS; step++)
            for (int i = 0; i < ARGUMENTS; i++)
                lives[uses[step][i].buffer].offset = program.steps[step].call.arguments[i].offset;
        for (int i = 0; i < BUFFERS; i++) {
            assert_true(lives[i].last < 0 || lives[i].offset + lives[i].size <= size);
            for (int j = 0; j < i; j++)
                assert_apart(&lives[i], &lives[j]);
        }
        program_free(&program);
    }
}

static const char *npy_file(const char *header, const void *data, size_t size) {
    Text file = {0};
    Error error;
    const char *path = scratch_path("array.npy");
    text_append(&file, "\x93NUMPY\1\0", 8);
    text_append(&file, (char[]){(char)(strlen(header) + 1), 0}, 2);
    text_printf(&file, "%s\n", header);
    text_append(&file, data, size);
    assert_ok(file_write(path, file.data, file.length, &error), error);
    text_free(&file);
    return path;
}

static void npy_takes_fortran_order_and_big_endian(void **state) {
    (void)state;
    const char *path = npy_file("{\"shape\":(2L,3L),'fortran_order':True,'descr':'>i2'}",
                                (char[]){0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6}, 12);
    NpyArray array;
    Error error;
    assert_ok(npy_read(path, &array, &error), error);
    assert_memory_equal(array.content->data, ((int16_t[]){1, 2, 3, 4, 5, 6}), 12);
    blob_release(array.content);
}

static void bad_npy_files_are_refused_with_the_cause(void **state) {
    static const char *const cases[][2] = {
        {"'descr': '<f4', 'shape': (3,)", "needs 12 bytes of data, but it has 4"},
        {"'descr': '|O', 'shape': (1,)", "type '|O'"},
        {"'descr': [('a', '<f4')], 'shape': (1,)", "not a type of number"},
        {"'descr': '<f4', 'shape': (99999999999999999999, 4)", "limit of 2 GiB"},
        {"'descr': '<f4', 'shape': (-1,)", "not a list of sizes"},
        {"'descr': '<f4', 'shape': (1,1,1,1,1,1,1,1,1)", "more than 8"},
    };
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char header[120];
        Error error;
        snprintf(header, sizeof header, "{'fortran_order': False, %s}", cases[i][0]);
        assert_false(npy_read(npy_file(header, "1234", 4), &(NpyArray){0}, &error));
        assert_contains(error.message, "array.npy");
        assert_contains(error.message, cases[i][1]);
    }
}

static void add_conv(ModelBuilder *model, const char *input, const char *name, int in_c, int out_c,
                     int side) {
    float weights[20 * 20 * 9];
    Random random = {(uint64_t)name[0]};
    int count = out_c * in_c * side * side;
    for (int i = 0; i < count; i++)
        weights[i] = (float)(random_unit(&random) - 0.5) / (float)side;
    Arena *arena = &model->arena;
    model_constant(model, arena_printf(arena, "w_%s", name), ELEMENT_FLOAT,
                   arena_printf(arena, "%d,%d,%d,%d", out_c, in_c, side, side), weights,
                   (size_t)count * sizeof *weights);
    model_node(model, "Conv", arena_printf(arena, "%s,w_%s", input, name), name,
               side == 3 ? "pads=1,1,1,1" : "");
}

/* Siblings, a pitched input, Concats in a chain, one value in two, and outputs that are views. */
static const char *tangled_model(void) {
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "batch,5,9,7");
    add_conv(&model, "x", "a", 5, 8, 3);
    add_conv(&model, "x", "b", 5, 3, 3);
    add_conv(&model, "a", "c", 8, 6, 1);
    model_node(&model, "Concat", "a,c", "inner", "axis=1");
    model_node(&model, "Concat", "b,inner,b", "outer", "axis=1");
    add_conv(&model, "outer", "d", 20, 6, 3);
    model_node(&model, "Concat", "c,d", "../rows", "axis=2");
    model_node(&model, "Flatten", "d", "flat", "axis=1");
    model_constant(&model, "back", ELEMENT_INT64, "1", (int64_t[]){-2}, 8);
    model_constant(&model, "end", ELEMENT_INT64, "1", (int64_t[]){-99}, 8);
    model_node(&model, "Slice", "inner,back,end,back,back", "odd", "");
    const char *outputs[] = {"../rows", "flat", "odd", "x"};
    for (int i = 0; i < COUNT_OF(outputs); i++)
        model_output(&model, outputs[i]);
    return model_save(&model, "tangled.onnx");
}

static void assert_file_holds(const char *path, const Tensor *expected, double tolerance) {
    Tensor got;
    Error error;
    assert_ok(tensor_read_npy(path, &got, &error), error);
    assert_int_equal(got.rank, expected->rank);
    assert_memory_equal(got.dims, expected->dims, (size_t)got.rank * sizeof(Dim));
    for (int64_t i = 0; i < tensor_count(&got); i++)
        assert_true(fabs(tensor_real(&got, i) - tensor_real(expected, i)) <= tolerance);
    tensor_release(&got);
}

/* The input is saved as doubles, and its batch of 2 is known only from the file. */
static cJSON *run_tangled(const char *device, const char *option, double tolerance) {
    const char *path = tangled_model();
    Graph graph;
    Error error;
    Tensor input = {ELEMENT_FLOAT, 4, {2, 5, 9, 7}}, expected[4] = {0};
    assert_ok(model_load(path, &(ShapeOptions){NULL, 0, (const char *[]){"batch=2"}, 1}, &graph,
                         &error) &&
                  tensor_randomise(&input, 3, &error) &&
                  graph_evaluate(&graph, &input, expected, &error) &&
                  tensor_convert(&input, ELEMENT_DOUBLE, &error) &&
                  tensor_write_npy(scratch_path("x.npy"), &input, &error),
              error);
    char *given = xprintf("x=%s", scratch_path("x.npy"));
    CliRun run = cli_run("run", path, "--input", given, "--output-dir", scratch_path("out"),
                         "--device", device, "--json", option);
    assert_cli(run, 0, "cost model's picks");
    cJSON *json = cli_json(run), *outputs = cJSON_GetObjectItem(json, "outputs");
    for (int i = 0; i < graph.output_count; i++) {
        const char *file = json_text(outputs, graph.values[graph.outputs[i]].name);
        assert_null(strstr(file, "/.."));
        assert_file_holds(file, &expected[i], tolerance);
        tensor_release(&expected[i]);
    }
    free(given);
    tensor_release(&input);
    graph_free(&graph);
    return json;
}

static int count_steps(const cJSON *json, const char *field, const char *part) {
    int count = 0;
    const cJSON *step;
    cJSON_ArrayForEach(step, cJSON_GetObjectItem(json, "steps")) count +=
        strstr(json_text(step, field), part) != NULL;
    return count;
}

static void a_tangle_of_views_matches_the_oracle(void **state) {
    (void)state;
    cJSON *json = run_tangled("cpu", "--selection=cost", 1e-4);
    assert_string_equal(json_text(json, "source"), "measured");
    cJSON_Delete(json);
    cJSON_Delete(run_tangled("cpu", "--selection=greedy", 1e-4));
}

static void the_same_runs_on_the_emulated_npu(void **state) {
    static const char *const devices[] = {"rknpu-emu:rknpu", "rknpu-emu:rocket"};
    (void)state;
    for (int i = 0; i < COUNT_OF(devices); i++) {
        cJSON *json = run_tangled(devices[i], "--precision=fp16", 0.02);
        assert_string_equal(json_text(json, "source"), "emulated");
        assert_int_equal(count_steps(json, "source", "measured"), 0);
        cJSON_Delete(json);
    }
}

static void the_same_runs_on_a_dma_npu_without_conversions(void **state) {
    (void)state;
    const char *chip = scratch_file(
        "chip.json", "{\"format\": 1, \"name\": \"floats\", \"target\": \"dma-npu\","
                     "\"chip\": {\"mhz\": 200, \"sram_bytes\": 4096},"
                     "\"array\": {\"rows\": 4, \"columns\": 4, \"fp32_cycles\": 1},"
                     "\"dma\": {\"channels\": 2, \"latency_cycles\": 20, \"bytes_per_cycle\": 8,"
                     "\"burst_bytes\": 8}, \"vector\": {\"lanes\": 4, \"slow_lanes\": 1}}");
    char *option = xprintf("--hw=%s", chip);
    cJSON *json = run_tangled("dma-sim", option, 1e-4);
    assert_int_equal(count_steps(json, "target", "dma-npu"), count_steps(json, "kind", "dense"));
    assert_int_equal(count_steps(json, "kind", "conversion"), 0);
    assert_int_equal(count_steps(json, "source", "measured"), 0);
    cJSON_Delete(json);
    free(option);
}

static void layers_that_the_npu_refuses_are_explained(void **state) {
    (void)state;
    assert_cli(cli_run("run", tangled_model(), "--dim", "batch=1", "--device", "dma-sim"), 0,
               "fp32, which this NPU's array does not have");
}

static void concat_inputs_are_written_in_place(void **state) {
    (void)state;
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "4,6");
    model_node(&model, "Relu", "x", "a", "");
    model_node(&model, "Exp", "x", "b", "");
    model_node(&model, "Concat", "a,b", "inner", "axis=1");
    model_node(&model, "Transpose", "inner", "turned", "perm=1,0");
    model_input(&model, "z", "2,4");
    model_node(&model, "Concat", "turned,z", "y", "axis=0");
    model_output(&model, "y");
    cJSON *json = cli_json(
        cli_run("explain", model_save(&model, "chain.onnx"), "--stage", "fused", "--json"));
    assert_int_equal(count_steps(json, "kind", "copy"), 1);
    assert_int_equal(count_steps(json, "detail", "'z' into a Concat"), 1);
    cJSON_Delete(json);
}

/* Two narrow pieces of a split value each become a function of the other. */
static const char *patched_model(const char *joined, const char *second_output) {
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "7,24");
    model_node(&model, "Sigmoid", "x", "whole", "");
    model_constant(&model, "sizes", ELEMENT_INT64, "3", (int64_t[]){2, 2, 20}, 24);
    model_node(&model, "Split", "whole,sizes", "a,b,rest", "axis=1");
    model_node(&model, "Exp", "b", "c", "");
    model_node(&model, "Neg", "a", "d", "");
    model_node(&model, "Concat", joined, "y", "axis=1");
    model_output(&model, "y");
    if (second_output)
        model_output(&model, second_output);
    return model_save(&model, "patched.onnx");
}

static void a_split_value_is_patched_only_where_that_is_safe(void **state) {
    static const struct {
        const char *joined, *second_output;
        int copies_of_rest;
    } cases[] = {{"c,d,rest", NULL, 0}, {"c,a,rest", NULL, 1}, {"c,d,rest", "whole", 1}};
    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *path = patched_model(cases[i].joined, cases[i].second_output);
        Graph graph;
        Error error;
        Tensor input = {ELEMENT_FLOAT, 2, {7, 24}}, expected[2] = {0};
        assert_ok(model_load(path, &(ShapeOptions){0}, &graph, &error) &&
                      tensor_randomise(&input, 3, &error) &&
                      graph_evaluate(&graph, &input, expected, &error) &&
                      tensor_write_npy(scratch_path("x.npy"), &input, &error),
                  error);
        char *given = xprintf("x=%s", scratch_path("x.npy"));
        cJSON *json = cli_json(
            cli_run("run", path, "--input", given, "--output-dir", scratch_path("out"), "--json"));
        assert_int_equal(count_steps(json, "detail", "'rest' into"), cases[i].copies_of_rest);
        assert_file_holds(json_text(cJSON_GetObjectItem(json, "outputs"), "y"), expected, 1e-5);
        cJSON_Delete(json);
        free(given);
        tensor_release(&expected[0]);
        tensor_release(&expected[1]);
        tensor_release(&input);
        graph_free(&graph);
    }
}

static void siblings_are_not_merged_at_the_price_of_a_copy(void **state) {
    (void)state;
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "1,16,96,96");
    add_conv(&model, "x", "a", 16, 16, 1);
    add_conv(&model, "x", "b", 16, 16, 1);
    add_conv(&model, "a", "c", 16, 16, 1);
    model_node(&model, "Concat", "c,b", "joined", "axis=1");
    add_conv(&model, "joined", "y", 32, 8, 1);
    model_output(&model, "y");
    cJSON *json = cli_json(cli_run("explain", model_save(&model, "siblings.onnx"), "--stage",
                                   "fused", "--hw", "rk3588-a76", "--json"));
    assert_true(count_steps(json, "kind", "dense") > 0);
    assert_int_equal(count_steps(json, "detail", "into a Concat"), 0);
    cJSON_Delete(json);
}

static const char *one_layer(const char *name, const char *shape) {
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", shape);
    add_conv(&model, "x", name, 8, 16, 3);
    model_output(&model, name);
    return model_save(&model, "layer.onnx");
}

static void a_table_hits_by_shape_and_misses_by_name(void **state) {
    (void)state;
    const char *table = scratch_path("tuned"), *path = one_layer("first", "1,8,6,6");
    assert_cli(cli_run("tune", path, "--out", table, "--trials", "1", "--threads", "1"), 0, "");
    path = one_layer("renamed", "1,8,6,6");
    assert_cli(cli_run("run", path, "--table", table, "--strict"), 0, "random values");
    assert_cli(cli_run("run", path, "--table", table, "--device", "rknpu-emu"), 2, "tuned for '");
    CliRun cost = cli_run("explain", path, "--table", table, "--stage", "cost", "--op", "renamed");
    assert_contains(cost.out, "the table's");
    path = one_layer("wider", "1,8,6,7");
    assert_cli(cli_run("run", path, "--table", table, "--strict"), 2, "wider (conv2d");
    assert_cli(cli_run("run", path, "--table", table), 0, "wider (conv2d");
}

static void a_wrong_input_is_named(void **state) {
    (void)state;
    char *given = xprintf(
        "x=%s", npy_file("{'descr': '<f4', 'fortran_order': False, 'shape': (1,)}", "1234", 4));
    assert_cli(cli_run("run", one_layer("y", "1,8,6,6"), "--input", given), 2,
               "array.npy, of shape 1: the input has 4 dimensions");
    free(given);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reshape_is_a_view_exactly_when_strides_exist),
        cmocka_unit_test(live_temporaries_never_share_bytes),
        cmocka_unit_test(npy_takes_fortran_order_and_big_endian),
        cmocka_unit_test(bad_npy_files_are_refused_with_the_cause),
        cmocka_unit_test(a_tangle_of_views_matches_the_oracle),
        cmocka_unit_test(the_same_runs_on_the_emulated_npu),
        cmocka_unit_test(the_same_runs_on_a_dma_npu_without_conversions),
        cmocka_unit_test(layers_that_the_npu_refuses_are_explained),
        cmocka_unit_test(concat_inputs_are_written_in_place),
        cmocka_unit_test(a_split_value_is_patched_only_where_that_is_safe),
        cmocka_unit_test(siblings_are_not_merged_at_the_price_of_a_copy),
        cmocka_unit_test(a_table_hits_by_shape_and_misses_by_name),
        cmocka_unit_test(a_wrong_input_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
