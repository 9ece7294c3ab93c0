/* tune --min-snr, and what run and export make of its folder. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/tuner/cli.h"
#include "tests/tuner/precision/flawed_network.h"
#include "tuner/runner/files.h"

#define LIMIT "25"
#define chain_float() chain_network(FORM_FLOAT, FLAW_NONE)
#define tune_mixed(model, reference, folder, ...)                                                  \
    cli_run("tune", model, "--reference", reference, "--inputs", network_samples(), "--out",       \
            scratch_path(folder), "--trials", "1", "--threads", "1", __VA_ARGS__)

static double number_of(const cJSON *json, const char *name) {
    return cJSON_GetNumberValue(cJSON_GetObjectItem(json, name));
}

/* MOVES is such as "conv1=fp32 ". */
static void assert_moves(CliRun run, const char *moves) {
    cJSON *json = cli_json(run);
    const cJSON *record = cJSON_GetObjectItem(json, "mixed");
    Text text = {0};
    for (const cJSON *layer = cJSON_GetArrayItem(cJSON_GetObjectItem(record, "layers"), 0); layer;
         layer = layer->next)
        text_printf(&text, "%s=%s ", cJSON_GetStringValue(cJSON_GetObjectItem(layer, "name")),
                    cJSON_GetStringValue(cJSON_GetObjectItem(layer, "type")));
    assert_string_equal(text_string(&text), moves);
    assert_true(number_of(record, "snr_db") >= number_of(record, "min_snr_db"));
    text_free(&text);
    cJSON_Delete(json);
}

static double snr_between(const char *expected_name, const char *actual_name) {
    Error error;
    Tensor expected, actual;
    assert_ok(tensor_read_npy(scratch_path(expected_name), &expected, &error), error);
    assert_ok(tensor_read_npy(scratch_path(actual_name), &actual, &error), error);
    double signal = 0, noise = 0;
    for (int64_t i = 0; i < tensor_count(&expected); i++) {
        signal += pow(tensor_real(&expected, i), 2);
        noise += pow(tensor_real(&expected, i) - tensor_real(&actual, i), 2);
    }
    tensor_release(&expected);
    tensor_release(&actual);
    return 10 * log10(signal / noise);
}

static void check_deployment(const char *model, const char *folder) {
    char input[512];
    snprintf(input, sizeof input, "x=%s/0.npy", network_samples());
    assert_cli(cli_run("run", chain_float(), "--input", input, "--output-dir", scratch_path("f")),
               0, "");
    assert_cli(cli_run("run", model, "--table", folder, "--strict", "--input", input,
                       "--output-dir", scratch_path("t")),
               0, "Mixed precision: 1 layer moved");
    assert_true(snr_between("f/y.npy", "t/y.npy") > 24);
    const char *bundle = scratch_path("mixed.bundle");
    assert_cli(cli_run("export", folder, "--format", "bundle", "--model", model, "--out", bundle),
               0, "Mixed precision: 1 layer moved");
    CliRun run = cli_run("run", bundle, "--input", input, "--output-dir", scratch_path("b"));
    assert_contains(run.out, "Mixed precision: 1 layer moved");
    assert_true(snr_between("t/y.npy", "b/y.npy") > 100);
}

static void check_ties(const char *model, const char *folder) {
    assert_cli(cli_run("run", chain_network(FORM_QDQ, FLAW_NONE), "--table", folder), 2,
               "is not the model that the precisions");
    assert_cli(cli_run("run", model, "--table", folder, "--dim", "batch=2"), 2,
               "chosen for an input 'x' of float[1,16,8,8]");
    assert_cli(cli_run("tune", model, "--out", folder), 2, "holds a choice of precisions");
    const char *mixed = scratch_file("weights/mixed-precision.onnx", "spoilt");
    assert_cli(cli_run("run", model, "--table", folder), 2, "checksum does not match");
    unlink(mixed);
    assert_cli(cli_run("run", model, "--table", folder), 2, "mixed-precision.onnx: is missing");
}

static void ruined_weights_move_alone_and_deploy(void **state) {
    (void)state;
    const char *model = chain_network(FORM_QDQ, FLAW_WEIGHTS);
    assert_moves(tune_mixed(model, chain_float(), "weights", "--min-snr", LIMIT, "--json"),
                 "conv1=fp32 ");
    CliRun again = tune_mixed(model, chain_float(), "weights", "--min-snr", LIMIT);
    assert_cli(again, 0, "keeping the precisions");
    assert_null(strstr(again.err, "layers in float"));
    assert_contains(again.out, "fp32 on cpu   conv1");
    check_deployment(model, scratch_path("weights"));
    check_ties(model, scratch_path("weights"));
}

static void a_ruined_output_moves_alone(void **state) {
    (void)state;
    assert_moves(tune_mixed(chain_network(FORM_QOPERATOR, FLAW_COARSE_OUTPUT), chain_float(),
                            "coarse", "--min-snr", LIMIT, "--json"),
                 "conv1=fp32 ");
}

static void an_npu_takes_the_layer_in_fp16(void **state) {
    (void)state;
    assert_moves(tune_mixed(chain_network(FORM_QDQ, FLAW_NARROW_OUTPUT), chain_float(), "npu",
                            "--min-snr", LIMIT, "--device", "rknpu-emu", "--json"),
                 "conv1=fp16 ");
}

static void layers_that_mask_each_other_both_move(void **state) {
    (void)state;
    assert_moves(tune_mixed(decode_network(FORM_QDQ), decode_network(FORM_FLOAT), "decode",
                            "--min-snr", LIMIT, "--json"),
                 "inner=fp32 outer=fp32 ");
}

static void a_limit_that_is_met_moves_nothing(void **state) {
    (void)state;
    assert_moves(tune_mixed(chain_network(FORM_QDQ, FLAW_NONE), chain_float(), "sound", "--min-snr",
                            LIMIT, "--json"),
                 "");
}

static void bad_requests_are_refused(void **state) {
    (void)state;
    const char *model = chain_network(FORM_QDQ, FLAW_NONE), *out = scratch_path("bad");
    assert_cli(tune_mixed(model, chain_float(), "bad", "--min-snr", "150", "--device", "rknpu-emu"),
               2, "cannot be met on rk3588: the best is");
    assert_cli(cli_run("tune", model, "--out", out, "--min-snr", "9"), 2, "--reference is missing");
    assert_cli(cli_run("tune", model, "--out", out, "--reference", model), 2,
               "--inputs is missing");
    assert_cli(tune_mixed(model, chain_float(), "bad", "--json"), 2, "--min-snr is missing");
    assert_cli(tune_mixed(chain_float(), chain_float(), "bad", "--min-snr", LIMIT), 2,
               "is not quantised");
    assert_cli(
        tune_mixed(scratch_file("ops.csv", "op\n"), chain_float(), "bad", "--min-snr", LIMIT), 2,
        "not an operator list");
    assert_cli(tune_mixed(model, chain_float(), "bad", "--min-snr", LIMIT, "--dim", "batch=1..4"),
               2, "no --dim with a range");
    assert_cli(tune_mixed(model, decode_network(FORM_FLOAT), "bad", "--min-snr", LIMIT), 2,
               "do not correspond");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ruined_weights_move_alone_and_deploy),
        cmocka_unit_test(a_ruined_output_moves_alone),
        cmocka_unit_test(an_npu_takes_the_layer_in_fp16),
        cmocka_unit_test(layers_that_mask_each_other_both_move),
        cmocka_unit_test(a_limit_that_is_met_moves_nothing),
        cmocka_unit_test(bad_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
