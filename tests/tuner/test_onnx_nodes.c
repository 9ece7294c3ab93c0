/* ONNX's own node tests, through the whole pipeline. NPUTUNE_NODE_TESTS names another folder of the
 * same layout, and NPUTUNE_NODE_FILTER a part of the names to run. */
#include "tests/support/support.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "tuner/onnx/import.h"
#include "tuner/onnx/reader.h"
#include "tuner/passes/passes.h"
#include "tuner/runner/runner.h"

enum { MAX_TENSORS = 16, NONE_FIXED = 99, MAX_BYTES = 1 << 28 };

/* Inputs that decide shapes or hold weights must be constant: those from this slot on. */
static const struct {
    const char *prefix;
    int slot;
} fixed_inputs[] = {
    {"BatchNormalization", 1},
    {"ConstantOfShape", 0},
    {"Conv", 1},
    {"DequantizeLinear", 1},
    {"Dropout", 1},
    {"Expand", 1},
    {"If", 0},
    {"Pad", 1},
    {"QLinear", 1},
    {"QuantizeLinear", 1},
    {"Range", 0},
    {"Reduce", 1},
    {"Reshape", 1},
    {"Resize", 1},
    {"Slice", 1},
    {"Split", 1},
    {"Squeeze", 1},
    {"Tile", 1},
    {"Unsqueeze", 1},
    {"Upsample", 1},
};

/* The forms of listed operators that docs/reference/operators.md leaves out, by a part of their
 * cases' names.
 */
static const char *const excluded[] = {
    "_expanded", /* another operator's case, written out in its parts */
    "training",
    "dropout_default_mask",
    "maxpool_with_argmax",
    "_cubic",
    "antialias",
    "tf_crop_and_resize",
    "count_include_pad_is_1_ceil_mode_is_True",
    "tril_zero",
    "triu_zero",
    "allowzero_reordered",
    "zero_size",
    "empty_set",
};

typedef struct {
    const char *root, *manual;
    struct dirent **names;
    int count;
    atomic_int next, passed, failed, left_out;
} Suite;

typedef struct {
    Onnx__ModelProto *model;
    Onnx__TensorProto *inputs[MAX_TENSORS], *outputs[MAX_TENSORS];
    Arena arena;
} Case;

/* The manual's list is what is tested. */
static bool is_listed(const Suite *suite, const char *type, Arena *arena) {
    return strstr(suite->manual, arena_printf(arena, "`%s`", type)) != NULL;
}

static bool is_held(const Onnx__ValueInfoProto *info) {
    return info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE &&
           element_size(element_type(info->type->tensor_type->elem_type)) > 0;
}

static bool is_in_scope(const Suite *suite, Case *test) {
    const Onnx__GraphProto *graph = test->model->graph;
    bool ok = test->model->opset_import[0]->version <= ONNX_LAST_OPSET &&
              graph->n_input <= MAX_TENSORS && graph->n_output <= MAX_TENSORS;
    for (size_t i = 0; i < graph->n_node; i++)
        ok &= !*onnx_string(graph->node[i]->domain) &&
              is_listed(suite, graph->node[i]->op_type, &test->arena);
    for (size_t i = 0; i < graph->n_input; i++)
        ok &= is_held(graph->input[i]);
    for (size_t i = 0; i < graph->n_output; i++)
        ok &= is_held(graph->output[i]);
    return ok;
}

static bool read_tensors(const char *folder, const char *role, size_t count,
                         Onnx__TensorProto **tensors, Arena *arena, Error *error) {
    for (size_t i = 0, size; i < count; i++) {
        char *path = arena_printf(arena, "%s/test_data_set_0/%s_%zu.pb", folder, role, i);
        char *bytes = file_read(path, MAX_BYTES, &size, error);
        tensors[i] = bytes ? onnx__tensor_proto__unpack(NULL, size, (uint8_t *)bytes) : NULL;
        free(bytes);
        if (!tensors[i])
            return fail_work(error, "cannot read %s", path);
    }
    return true;
}

static bool must_be_constant(const Onnx__GraphProto *graph, const char *name) {
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        size_t first = NONE_FIXED;
        for (int row = 0; row < COUNT_OF(fixed_inputs); row++)
            if (strncmp(node->op_type, fixed_inputs[row].prefix,
                        strlen(fixed_inputs[row].prefix)) == 0)
                first = (size_t)fixed_inputs[row].slot;
        for (size_t slot = first; slot < node->n_input; slot++)
            if (strcmp(node->input[slot], name) == 0)
                return true;
    }
    return false;
}

/* A case has the opset at which its operator last changed, which may be older than we read. */
static bool save_with_constants(Case *test, const char *path, Error *error) {
    Onnx__ModelProto model = *test->model;
    Onnx__GraphProto graph = *model.graph;
    Onnx__TensorProto *constants[MAX_TENSORS];
    graph.initializer = constants;
    graph.n_initializer = 0;
    for (size_t i = 0; i < graph.n_input; i++)
        if (must_be_constant(&graph, graph.input[i]->name))
            constants[graph.n_initializer++] = test->inputs[i];
    model.graph = &graph;
    if (model.opset_import[0]->version < ONNX_FIRST_OPSET)
        model.opset_import[0]->version = ONNX_FIRST_OPSET;
    uint8_t *bytes = arena_alloc(&test->arena, onnx__model_proto__get_packed_size(&model));
    return file_write(path, bytes, onnx__model_proto__pack(&model, bytes), error);
}

/* ONNX's own tolerance, with room for the last bit of a half and for sums near zero. */
static bool compare(const Tensor *got, const Tensor *expected, Error *error) {
    if (got->type != expected->type || got->rank != expected->rank ||
        memcmp(got->dims, expected->dims, (size_t)got->rank * sizeof(Dim)) != 0)
        return fail_work(error, "an output has the wrong type or shape");
    double relative = got->type == ELEMENT_HALF ? 2e-3 : 1e-3;
    for (int64_t i = 0; i < tensor_count(got); i++) {
        double a = tensor_real(got, i), b = tensor_real(expected, i);
        bool near =
            element_is_real(got->type) && isfinite(b) && fabs(a - b) <= 2e-6 + relative * fabs(b);
        if (a != b && !near && !(isnan(a) && isnan(b)))
            return fail_work(error, "element %ld is %g, not %g", (long)i, a, b);
    }
    return true;
}

static bool read_values(Onnx__TensorProto *proto, Tensor *tensor, Error *error) {
    Value value = {.name = "data"};
    bool ok = onnx_read_tensor(proto, "", &value, error);
    *tensor = value.tensor;
    return ok;
}

static bool run_case(Case *test, const char *path, Device *device, Error *error) {
    const Onnx__GraphProto *proto = test->model->graph;
    Tensor inputs[MAX_TENSORS] = {0}, outputs[MAX_TENSORS] = {0}, expected[MAX_TENSORS] = {0};
    Graph graph = {0};
    bool ok = save_with_constants(test, path, error) && model_load(path, NULL, &graph, error);
    for (size_t i = 0, given = 0; ok && i < proto->n_input; i++)
        if (!must_be_constant(proto, proto->input[i]->name))
            ok = read_values(test->inputs[i], &inputs[given++], error);
    ok = ok && run_graph(&graph, device, inputs, outputs, error);
    for (size_t i = 0; ok && i < proto->n_output; i++)
        ok = read_values(test->outputs[i], &expected[i], error) &&
             compare(&outputs[i], &expected[i], error);
    for (int i = 0; i < MAX_TENSORS; i++) {
        tensor_release(&inputs[i]);
        tensor_release(&outputs[i]);
        tensor_release(&expected[i]);
    }
    graph_free(&graph);
    return ok;
}

static bool is_excluded(const char *name) {
    /* ONNX has since corrected what this case expects. */
    if (!getenv("NPUTUNE_NODE_TESTS") && strstr(name, "downsample_scales_linear_align_corners"))
        return true;
    for (int i = 0; i < COUNT_OF(excluded); i++)
        if (strstr(name, excluded[i]))
            return true;
    return false;
}

static void try_case(Suite *suite, const char *name, const char *path, Device *device) {
    Case test = {0};
    Error error;
    const char *folder = arena_printf(&test.arena, "%s/%s", suite->root, name);
    test.model = onnx_unpack(arena_printf(&test.arena, "%s/model.onnx", folder), &error);
    if (test.model && is_in_scope(suite, &test)) {
        const Onnx__GraphProto *graph = test.model->graph;
        if (is_excluded(name)) {
            suite->left_out++;
        } else if (read_tensors(folder, "input", graph->n_input, test.inputs, &test.arena,
                                &error) &&
                   read_tensors(folder, "output", graph->n_output, test.outputs, &test.arena,
                                &error) &&
                   run_case(&test, path, device, &error)) {
            suite->passed++;
        } else {
            suite->failed++;
            fprintf(stderr, "%s: %s\n", name, error.message);
        }
    }
    for (int i = 0; i < MAX_TENSORS; i++) {
        onnx__tensor_proto__free_unpacked(test.inputs[i], NULL);
        onnx__tensor_proto__free_unpacked(test.outputs[i], NULL);
    }
    onnx__model_proto__free_unpacked(test.model, NULL);
    arena_free(&test.arena);
}

static const char *scratch_model;

static void work(void *context, int worker) {
    Suite *suite = context;
    Error error;
    const char *filter = getenv("NPUTUNE_NODE_FILTER");
    char *path = xprintf("%s%d.onnx", scratch_model, worker);
    Device *device = device_open("cpu", &error);
    for (int i = suite->next++; device && i < suite->count; i = suite->next++)
        if (!filter || strstr(suite->names[i]->d_name, filter))
            try_case(suite, suite->names[i]->d_name, path, device);
    if (device)
        device->close(device);
    free(path);
}

static void listed_operators_pass_their_node_tests(void **state) {
    (void)state;
    Error error;
    const char *root = getenv("NPUTUNE_NODE_TESTS");
    Suite suite = {.root = root ? root : "/usr/share/libonnx-testdata/data/node"};
    suite.count = scandir(suite.root, &suite.names, NULL, alphasort);
    if (suite.count < 0)
        skip();
    char *manual = file_read(SOURCE_DIR "/docs/reference/operators.md", MAX_BYTES, NULL, &error);
    assert_ok(manual, error);
    char *end_of_list = strstr(manual, "\n## ");
    if (end_of_list)
        *end_of_list = '\0';
    suite.manual = manual;
    scratch_model = scratch_path("case");
    parallel_for(parallel_processors(), work, &suite);
    printf("node cases: %d right, %d wrong, %d left out\n", suite.passed, suite.failed,
           suite.left_out);
    for (int i = 0; i < suite.count; i++)
        free(suite.names[i]);
    free((void *)suite.names);
    free(manual);
    assert_int_equal(suite.failed, 0);
    assert_true(suite.passed > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(listed_operators_pass_their_node_tests)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
