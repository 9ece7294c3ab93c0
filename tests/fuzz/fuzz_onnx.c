/* ONNX models, through import, binding, inference and the passes. The seeds are the installed ONNX
 * node tests, each also with its inputs as constants so that folding runs, and small networks. */
#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/fuzz/fuzz.h"
#include "tests/tuner/model_builder.h"
#include "tuner/onnx/import.h"
#include "tuner/passes/manager.h"
#include "tuner/passes/passes.h"
#include "tuner/passes/quant.h"

enum { MAX_SEED_BYTES = 4096, MAX_INPUTS = 16, FOLDED_BYTES = 1 << 14 };

static void seed_model(const Onnx__ModelProto *model) {
    static uint8_t bytes[MAX_SEED_BYTES];
    if (onnx__model_proto__get_packed_size(model) <= sizeof bytes)
        fuzz_seed(bytes, onnx__model_proto__pack(model, bytes));
}

/* NULL if the file is missing or large. Frees PATH. */
static void *read_message(char *path, const ProtobufCMessageDescriptor *descriptor) {
    size_t size;
    char *bytes = file_read(path, MAX_SEED_BYTES, &size, &(Error){0});
    void *message =
        bytes ? protobuf_c_message_unpack(descriptor, NULL, size, (uint8_t *)bytes) : NULL;
    free(bytes);
    free(path);
    return message;
}

/* With every input a constant, and then with all but the first. */
static void seed_with_constants(const char *folder, const Onnx__ModelProto *model) {
    Onnx__TensorProto *inputs[MAX_INPUTS];
    Onnx__ModelProto copy = *model;
    Onnx__GraphProto graph = *model->graph;
    size_t count = 0;
    while (count < MAX_INPUTS &&
           (inputs[count] = read_message(xprintf("%s/test_data_set_0/input_%zu.pb", folder, count),
                                         &onnx__tensor_proto__descriptor)))
        count++;
    copy.graph = &graph;
    for (size_t first = 0; first < 2 && first < count; first++) {
        graph.initializer = inputs + first;
        graph.n_initializer = count - first;
        seed_model(&copy);
    }
    while (count > 0)
        onnx__tensor_proto__free_unpacked(inputs[--count], NULL);
}

static void seed_node_test(const char *folder) {
    Onnx__ModelProto *model =
        read_message(xprintf("%s/model.onnx", folder), &onnx__model_proto__descriptor);
    if (!model)
        return;
    seed_model(model);
    seed_with_constants(folder, model);
    onnx__model_proto__free_unpacked(model, NULL);
}

/* NODES has a type, inputs, an output and attributes for each node, and ends with the output y. */
static void seed_network(const char *const nodes[][4], int count) {
    ModelBuilder model = {.opset = 17};
    model_input(&model, "x", "batch,2,4,4");
    model_constant(&model, "w", ELEMENT_FLOAT, "2,2,1,1", (float[]){1, 2, 3, 4}, 16);
    model_constant(&model, "b", ELEMENT_FLOAT, "2", (float[]){1, 2}, 8);
    model_constant(&model, "m", ELEMENT_FLOAT, "4,2", NULL, 32);
    model_constant(&model, "wq", ELEMENT_INT8, "2,2,1,1", (int8_t[]){1, 2, 3, 4}, 4);
    model_constant(&model, "s", ELEMENT_FLOAT, "", &(float){0.5f}, 4);
    model_constant(&model, "z", ELEMENT_INT8, "", NULL, 1);
    model_constant(&model, "pads", ELEMENT_INT64, "8", (int64_t[8]){0, 0, 1, 1, 0, 0, 1, 1}, 64);
    model_constant(&model, "sv", ELEMENT_FLOAT, "2", (float[]){0.5f, 0.25f}, 8);
    model_constant(&model, "zv", ELEMENT_INT8, "2", NULL, 2);
    model_constant(&model, "scales", ELEMENT_FLOAT, "4", (float[]){1, 1, 2, 2}, 16);
    model_constant(&model, "one", ELEMENT_INT64, "1", (int64_t[]){1}, 8);
    model_constant(&model, "two", ELEMENT_INT64, "1", (int64_t[]){2}, 8);
    for (int i = 0; i < count; i++)
        model_node(&model, nodes[i][0], nodes[i][1], nodes[i][2], nodes[i][3]);
    model_output(&model, "y");
    fuzz_seed_files(model_save(&model, "seed.onnx"), MAX_SEED_BYTES, false);
}

static const char *const float_network[][4] = {
    {"Pad", "x,pads", "p", ""},
    {"Conv", "p,w,b", "c", "strides=1,1 group=1"},
    {"BatchNormalization", "c,b,b,b,b", "n", ""},
    {"Relu", "n", "r", ""},
    {"MaxPool", "r", "o", "kernel_shape=3,3"},
    {"Add", "o,x", "a", ""},
    {"Concat", "a,x", "k", "axis=1"},
    {"GlobalAveragePool", "k", "g", ""},
    {"Flatten", "g", "f", ""},
    {"Gemm", "f,m,b", "y", "transB=0"},
};
static const char *const sequence_network[][4] = {
    {"Shape", "x", "d", ""},     {"Transpose", "x", "t", "perm=0,2,1,3"},
    {"Reshape", "t,d", "r", ""}, {"MatMul", "r,m", "p", ""},
    {"Mul", "p,s", "u", ""},     {"Softmax", "u", "y", "axis=-1"},
};
static const char *const int8_network[][4] = {
    {"QuantizeLinear", "x,s,z", "q", ""},
    {"DequantizeLinear", "q,s,z", "d", ""},
    {"DequantizeLinear", "wq,s,z", "v", "axis=0"},
    {"Conv", "d,v,b", "c", ""},
    {"QuantizeLinear", "c,s,z", "e", ""},
    {"DequantizeLinear", "e,s,z", "f", ""},
    {"Sigmoid", "f", "g", ""},
    {"QuantizeLinear", "g,s,z", "h", ""},
    {"QLinearConv", "h,s,z,wq,s,z,s,z", "i", ""},
    {"DequantizeLinear", "i,s,z", "y", ""},
};

static const char *const layout_network[][4] = {
    {"Conv", "x,w", "c", ""},
    {"Resize", "c,,scales", "r", "mode=nearest"},
    {"Pad", "r,pads", "p", "mode=edge"},
    {"Slice", "p,one,two,two", "l", ""},
    {"Gather", "l,one", "g", "axis=3"},
    {"ReduceMean", "g", "e", "axes=2"},
    {"ArgMax", "e", "y", "axis=1"},
};
static const char *const per_channel_network[][4] = {
    {"QuantizeLinear", "x,s,z", "q", ""},
    {"DequantizeLinear", "q,s,z", "d", ""},
    {"DequantizeLinear", "wq,sv,zv", "v", "axis=0"},
    {"Conv", "d,v,b", "c", ""},
    {"Clip", "c,s", "k", ""},
    {"QuantizeLinear", "k,s,z", "e", ""},
    {"DequantizeLinear", "e,s,z", "f", ""},
    {"Add", "f,d", "a", ""},
    {"QuantizeLinear", "a,s,z", "h", ""},
    {"DequantizeLinear", "h,s,z", "i", ""},
    {"MaxPool", "i", "o", "kernel_shape=2,2"},
    {"Transpose", "o", "t", "perm=0,2,3,1"},
    {"Tanh", "t", "u", ""},
    {"Neg", "u", "n", ""},
    {"QuantizeLinear", "n,s,z", "y", ""},
};

static void make_seeds(void) {
    glob_t found = {0};
    glob("/usr/share/libonnx-testdata/data/node/*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        seed_node_test(found.gl_pathv[i]);
    globfree(&found);
    seed_network(float_network, COUNT_OF(float_network));
    seed_network(sequence_network, COUNT_OF(sequence_network));
    seed_network(layout_network, COUNT_OF(layout_network));
    seed_network(per_channel_network, COUNT_OF(per_channel_network));
    seed_network(int8_network, COUNT_OF(int8_network));
}

/* As model_load and passes_run, but with little left of the budget for folding, to stay fast. */
static bool run(const uint8_t *data, size_t size, Error *error) {
    Graph graph;
    bool ok = onnx_import(fuzz_file(data, size), &graph, error);
    graph.folded_bytes = FOLDING_MAX_BYTES - FOLDED_BYTES;
    ShapeOptions options = {.dims = (const char *[]){"batch=1"},
                            .dim_count = names_find(&graph.dims.symbols, "batch", 5) >= 0};
    ok = ok && pass_expand_qoperators(&graph, error) && pass_bind(&graph, &options, error);
    bool bound = ok && pass_require_bound(&graph, error);
    ok = ok && pass_infer(&graph, error) && graph_verify(&graph, error) && bound;
    if (ok)
        pass_check_ranges(&graph);
    ok = ok && passes_run(&graph, NULL, error);
    Text dump = {0};
    if (ok)
        graph_dump(&graph, &dump);
    text_free(&dump);
    graph_free(&graph);
    return ok;
}

static const char *const words[] = {"nputune.",   "com.microsoft", "QLinear",
                                    "SAME_UPPER", "batch",         NULL};

const FuzzTarget fuzz_target = {make_seeds, run, mutate_onnx, words};
