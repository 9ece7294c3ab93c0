/* Plants faults in a pass, a tiling and the compiled code, and has the reducer find them. */
#include <signal.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "results/oplist.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/model_builder.h"
#include "tuner/graph/edit.h"
#include "tuner/passes/passes.h"
#include "tuner/reduce/plain.h"
#include "tuner/reduce/reduce.h"
#include "tuner/runner/files.h"
#include "tuner/targets.h"

static Reducer open_reducer(const char *folder) {
    Error error;
    Device *device = device_open("cpu", &error);
    assert_ok(device && file_make_folder(scratch_path(folder), &error), error);
    return (Reducer){device, &device->hardware, scratch_path(folder), .deadline = INFINITY};
}

static void add_weights(ModelBuilder *model, const char *name, const char *shape, int count) {
    float values[512];
    Random random = {(uint64_t)count};
    for (int i = 0; i < count; i++)
        values[i] = (float)random_unit(&random) - 0.4F;
    model_constant(model, name, ELEMENT_FLOAT, shape, values, (size_t)count * sizeof(float));
}

static const char *save_network(void) {
    static const int64_t pads[] = {0, 0, 1, 0, 0, 0, 1, 0};
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "1,4,9,9");
    add_weights(&model, "w", "4,4,1,1", 16);
    add_weights(&model, "v", "6,4,3,3", 216);
    model_constant(&model, "pads", ELEMENT_INT64, "8", pads, sizeof pads);
    model_node(&model, "Conv", "x,w", "a", "");
    model_node(&model, "Tanh", "a", "b", "");
    model_node(&model, "Conv", "b,w", "c", "");
    model_node(&model, "Conv", "c,w", "d", "");
    model_node(&model, "Pad", "d,pads", "e", "");
    model_node(&model, "Conv", "e,v", "f", "");
    model_node(&model, "Relu", "f", "y", "");
    model_output(&model, "y");
    return model_save(&model, "network.onnx");
}

/* Folds a Pad, but puts all its rows below. */
static bool misplace_padding(Graph *graph, Error *error) {
    for (NodeId id = 0; id < graph->node_count; id++) {
        const Node *node = &graph->nodes[id];
        if (!node->removed && node_is(node, "Conv") &&
            graph_producer(graph, node->inputs[0], "Pad"))
            node_replace_input(graph, graph->values[node->inputs[0]].producer, 1,
                               graph_integers(graph, (int64_t[]){0, 0, 0, 0, 0, 0, 2, 0}, 8));
    }
    return pass_fold_pad(graph, error);
}

static bool crash_on_tanh(Graph *graph, Error *error) {
    for (NodeId id = 0; id < graph->node_count; id++)
        if (node_is(&graph->nodes[id], "Tanh"))
            raise(SIGKILL);
    return pass_common(graph, error);
}

/* Reduces the model at PATH with FAULTY in place of the pass NAME. Without an INPUT it is random.
 */
static Finding reduce_with(const Reducer *reducer, const char *path, const char *input,
                           const char *name, Pass *faulty) {
    PassRow list[PASS_COUNT];
    for (int i = 0; i < PASS_COUNT; i++) {
        list[i] = pass_list[i];
        list[i].run = strcmp(list[i].name, name) == 0 ? faulty : list[i].run;
    }
    Error error;
    Graph graph = {0};
    assert_ok(model_load(path, NULL, &graph, &error), error);
    Tensor x = graph.values[graph.inputs[0]].tensor;
    assert_ok(input ? tensor_read_npy(input, &x, &error) : tensor_randomise(&x, 1, &error), error);
    Finding finding = {0};
    SuspectModel model = {&graph, &x, .options = {.threads = 1}, .passes = list};
    assert_ok(reduce_model(reducer, &model, &finding, &error), error);
    tensor_release(&x);
    graph_free(&graph);
    return finding;
}

static void assert_blames(Finding finding, FaultKind kind, const char *step) {
    assert_string_equal(fault_kind_name(finding.kind), fault_kind_name(kind));
    assert_string_equal(finding.step, step);
    arena_free(&finding.arena);
}

static void a_faulty_pass_is_named(void **state) {
    (void)state;
    Reducer reducer = open_reducer("pass");
    Finding finding = reduce_with(&reducer, save_network(), NULL, "pad", misplace_padding);
    assert_string_equal(finding.smallest, "2 nodes (Pad 'e', Conv 'f') on float[1,1,1,3]");
    assert_contains(finding.symptom, "output 'f' at [0,0,0,0]");
    assert_blames(finding, FAULT_PASS, "pad");

    const char *saved = scratch_path("pass/reproducer.onnx");
    const char *input = scratch_path("pass/reproducer-input0.npy");
    char *given = xprintf("d=%s", input);
    char *expected = xprintf("f=%s", scratch_path("pass/reproducer-expect0.npy"));
    assert_contains(cli_run("reduce", saved, "--input", given, "--expect", expected, "--out",
                            scratch_path("healthy"))
                        .out,
                    "No fault found");
    free(given);
    free(expected);
    reducer.deadline = 0;
    finding = reduce_with(&reducer, saved, input, "pad", misplace_padding);
    assert_true(finding.cut_short);
    assert_blames(finding, FAULT_PASS, "pad");
    reducer.device->close(reducer.device);
}

static void a_crashing_pass_is_named(void **state) {
    (void)state;
    Reducer reducer = open_reducer("crash");
    Finding finding = reduce_with(&reducer, save_network(), NULL, "common", crash_on_tanh);
    assert_string_equal(finding.smallest, "1 node (Tanh 'b') on float[1,1,1,1]");
    assert_contains(finding.symptom, "planning crashed");
    assert_blames(finding, FAULT_PASS, "common");
    reducer.device->close(reducer.device);
}

/* Where tiles do not divide the rows, emits the kernel of the whole tiles alone. */
static bool skip_partial_tile(const Space *space, const Config *config,
                              const OpConstants *constants, const Bindings *bindings, Build *build,
                              Error *error) {
    const Generator *real = target_for(space->hardware)->generator;
    Op op = space->op;
    for (int i = 0; i < space->knob_count; i++)
        if (strcmp(space->knobs[i].name, "tile_rows") == 0 && config->values[i] < op_out_h(&op) &&
            knob_plainest(&space->knobs[i]) == op_out_h(&op))
            op.in_h -= op_out_h(&op) % config->values[i];
    Space shorter;
    Config point;
    assert_ok(space_open(&shorter, real, space->hardware, &op, space->threads, error), *error);
    assert_true(point_adapt(space, config, &shorter, &point));
    bool ok = real->emit(&shorter, &point, constants, bindings, build, error);
    space_close(&shorter);
    return ok;
}

static void a_faulty_tiling_is_named(void **state) {
    (void)state;
    Reducer reducer = open_reducer("tiling");
    Generator faulty = *target_for(reducer.hardware)->generator;
    faulty.emit = skip_partial_tile;
    Suspect suspect = {&faulty, op_conv2d(DTYPE_FP32, 8, 9, 6, 8, 3, 3), 1, "tile_rows=2"};
    suspect.op.activation = ACTIVATION_TANH;
    Error error;
    Finding finding = {0};
    assert_ok(reduce_kernel(&reducer, &suspect, &finding, &error), error);
    assert_contains(finding.symptom, outcome_name(OUTCOME_WRONG_RESULT));
    assert_blames(finding, FAULT_KNOB, "tile_rows");

    OpList list;
    assert_ok(oplist_read(scratch_path("tiling/reproducer.csv"), &list, &error), error);
    char *config = file_read(scratch_path("tiling/reproducer.json"), 4096, NULL, &error);
    assert_ok(config, error);
    suspect = (Suspect){&faulty, list.rows[0].op, 1, config};
    assert_int_equal(suspect.op.activation, ACTIVATION_NONE);
    assert_in_range(op_macs(&suspect.op), 3, 12);
    reducer.deadline = 0;
    finding = (Finding){0};
    assert_ok(reduce_kernel(&reducer, &suspect, &finding, &error), error);
    assert_blames(finding, FAULT_KNOB, "tile_rows");
    assert_contains(cli_run("reduce", list.path, "--config", config, "--threads=1", "--out",
                            scratch_path("healthy"))
                        .out,
                    "No fault found");
    free(config);
    oplist_free(&list);
    reducer.device->close(reducer.device);
}

static void wrong_expectations_are_told_apart(void **state) {
    (void)state;
    Error error;
    Tensor x = {ELEMENT_FLOAT, 4, {1, 4, 9, 9}}, y = {ELEMENT_FLOAT, 4, {1, 6, 9, 7}};
    assert_ok(tensor_randomise(&x, 1, &error) && tensor_randomise(&y, 2, &error) &&
                  tensor_write_npy(scratch_path("x.npy"), &x, &error) &&
                  tensor_write_npy(scratch_path("y.npy"), &y, &error),
              error);
    char *input = xprintf("--input=x=%s", scratch_path("x.npy"));
    char *expect = xprintf("--expect=y=%s", scratch_path("y.npy"));
    char *misshapen = xprintf("--expect=y=%s", scratch_path("x.npy"));
    const char *model = save_network(), *out = scratch_path("expect");
    CliRun run = cli_run("reduce", model, "--out", out, input, expect, "--threads=1");
    assert_cli(run, 0, "");
    assert_contains(run.out, "Even the plainest run differs from --expect");
    assert_cli(cli_run("reduce", model, "--out", out, expect), 2, "--expect needs --input x");
    assert_cli(cli_run("reduce", model, "--out", out, input, misshapen), 2, "x.npy: its shape");
    free(input);
    free(expect);
    free(misshapen);
    tensor_release(&x);
    tensor_release(&y);
}

static void failed_trials_are_taken_from_the_store(void **state) {
    (void)state;
    const char *list = scratch_file("ops.csv", "name,op,dtype,m,k,n\nfc,matmul,fp32,5,6,7\n");
    const char *folder = scratch_path("tuned");
    assert_cli(cli_run("reduce", list, "--out", folder), 2, "trials.db");
    assert_cli(cli_run("reduce", list, "--out", folder, "--config=x=1", "--op=other"), 2,
               "'other'");
    const char *wrapper = scratch_file("cc", "#!/bin/sh\nexec cc \"$@\" -Dchar=short\n");
    assert_int_equal(chmod(wrapper, 0700), 0);
    char *compiler = xprintf("CC=%s", wrapper);
    cli_run(compiler, "tune", list, "--out", folder, "--trials=2");
    cJSON *json = cli_json(cli_run(compiler, "reduce", list, "--out", folder, "--json"));
    free(compiler);
    assert_true(cJSON_IsTrue(cJSON_GetObjectItem(json, "fault")));
    assert_string_equal(cJSON_GetStringValue(cJSON_GetObjectItem(json, "op")), "fc");
    cJSON_Delete(json);
    assert_contains(cli_run("reduce", folder, "--out", folder).out, "No fault found");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faulty_pass_is_named),
        cmocka_unit_test(a_crashing_pass_is_named),
        cmocka_unit_test(a_faulty_tiling_is_named),
        cmocka_unit_test(wrong_expectations_are_told_apart),
        cmocka_unit_test(failed_trials_are_taken_from_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
