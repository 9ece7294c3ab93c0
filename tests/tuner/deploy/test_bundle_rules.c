/* A bundle with tiling rules, tuned on the emulated RK3588 and run at shapes that were not tuned.
 */
#include <math.h>

#include "base/memory.h"
#include "hw/bundle/bundle.h"
#include "tests/tuner/deploy/small_bundle.h"

static int count_rules(const char *path) {
    Bundle bundle;
    Error error;
    assert_ok(bundle_read(path, false, &bundle, &error), error);
    const Deployment *deployment = &bundle.deployment;
    const Program *program = &deployment->variants[deployment->variant_count - 1].program;
    int rules = 0;
    for (int i = 0; i < program->step_count; i++)
        rules += program->steps[i].kind == STEP_RULE;
    bundle_free(&bundle);
    return rules;
}

static const NputuneTensor *run_at(NputuneModel *model, const int64_t *sizes) {
    if (nputune_set_sizes(model, sizes, 2))
        fail_msg("%s", nputune_error());
    fill_input(model);
    if (nputune_run(model))
        fail_msg("%s", nputune_error());
    return nputune_output(model, 0);
}

/* The outputs are sigmoids, and three roundings to fp16 move them by far less than this. */
static void assert_close(const NputuneTensor *got, const NputuneTensor *expected) {
    assert_int_equal(got->bytes, expected->bytes);
    for (size_t i = 0; i < got->bytes / sizeof(float); i++)
        assert_true(fabsf(((float *)got->data)[i] - ((float *)expected->data)[i]) < 2e-3F);
}

static void rules_follow_each_change_of_shape(void **state) {
    (void)state;
    static const char *const devices[] = {"rknpu-emu:rknpu", "rknpu-emu:rocket"};
    static const int64_t shapes[][2] = {{13, 19}, {1, 1}, {24, 7}, {24, 7}, {24, 24}, {2, 23}};
    const char *path = small_model("changing.onnx", "1,8,height,width", 40);
    const char *options[] = {"--dim", "height=8..24", "--dim", "width=8..24", "--max-shapes",
                             "0",     NULL,           NULL,    "--precision", "fp16",
                             NULL};
    NputuneModel *on_cpu = open_bundle(tuned_bundle("cpu", path, options), 0);
    for (int i = 0; i < COUNT_OF(devices); i++) {
        options[6] = "--device";
        options[7] = devices[i];
        const char *bundle = tuned_bundle(i ? "rocket" : "rknpu", path, options);
        assert_int_equal(count_rules(bundle), 2);
        NputuneModel *on_npu = open_bundle(bundle, NPUTUNE_EMULATE);
        for (int shape = 0; shape < COUNT_OF(shapes); shape++)
            assert_close(run_at(on_npu, shapes[shape]), run_at(on_cpu, shapes[shape]));
        nputune_close(on_npu);
    }
    nputune_close(on_cpu);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rules_follow_each_change_of_shape)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
