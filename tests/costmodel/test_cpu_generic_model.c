/* The model of generic CPU kernels, on random operators and points. */
#include "costmodel/cpu.h"
#include "kernels/cpu/generator.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

static void no_bound_passes_a_prediction(void **state) {
    (void)state;
    Random random = {1};
    for (int i = 0; i < property_cases(600); i++) {
        Hardware hardware = made_up_cpu((Isa)(i % ISA_COUNT));
        Op op = random_op(&random, (DType)random_between(&random, 0, DTYPE_COUNT - 1));
        op.varying = VARY_BATCH | VARY_IN_W | (op.const_b ? 0 : VARY_IN_C | VARY_OUT_C);
        Space space;
        Error error;
        assert_ok(space_open(&space, &cpu_generic_generator, &hardware, &op, 1 + i % 5, &error),
                  error);
        Config config =
            i % 7 ? random_config(&random, &space) : cpu_generic_generator.default_config(&space);
        assert_int_equal(cpu_generic_generator.check(&space, &config, space.knob_count), 0);
        Prediction prediction;
        cpu_generic_model.predict(&space, &config, &prediction);
        assert_true(prediction.time_us > 0 && prediction.time_us < 1e9);
        for (int fixed = 0; fixed <= space.knob_count; fixed++)
            if (!(cpu_generic_model.bound_us(&space, &config, fixed) <= prediction.time_us))
                fail_case(&space, &config, "a bound passes the prediction");
        space_close(&space);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_bound_passes_a_prediction)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
