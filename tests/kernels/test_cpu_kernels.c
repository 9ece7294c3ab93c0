/* Random operators at random legal points, compiled and checked against the reference. */
#include <stdio.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "kernels/checked.h"
#include "kernels/cpu/generator.h"
#include "kernels/cpu/lowering.h"
#include "kernels/trial.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

typedef struct {
    Space space;
    Config config;
    TrialData *data;
    Build build;
    Candidate candidate;
    bool built;
    Error error;
} Case;

static void build_case(void *context, int index) {
    Case *test = (Case *)context + index;
    test->data = trial_data_new(&test->space, (uint64_t)index, &test->error);
    test->built = test->data && trial_build(test->data, &test->config, &test->build,
                                            &test->candidate, &test->error);
}

static void run_case(Device *device, Case *test) {
    TimingOptions options = {.min_runs = 1, .max_runs = 1, .deadline_s = 60};
    Timing timing;
    assert_ok(device->time(device, &test->candidate, 1, &options, &timing, &test->error),
              test->error);
    if (timing.outcome != OUTCOME_OK)
        fail_case(&test->space, &test->config, timing.detail);
}

/* Few random operators suit Winograd, so some cases are drawn until one does. Native halves have
 * kernels of their own, and get the later cases. */
static bool draw_case(Random *random, const Hardware *hardware, int index, Case *test) {
    DType dtype = index % 2 ? DTYPE_INT8 : index % 6 ? DTYPE_FP32 : DTYPE_FP16;
    bool native_halves = hardware->cpu.isa == ISA_NEON_DOT && index >= 24;
    Op op = random_op(random, native_halves ? DTYPE_FP16 : dtype);
    int threads = random_between(random, 1, 2);
    assert_ok(space_open(&test->space, &cpu_generator, hardware, &op, threads, &test->error),
              test->error);
    test->config = index % 7 == 6 ? cpu_generator.default_config(&test->space)
                                  : random_config(random, &test->space);
    if (index % 7 > 1 || is_winograd(test->config.values[CPU_LOWERING]))
        return true;
    space_close(&test->space);
    return false;
}

/* Without a DEVICE the kernels are only compiled. */
static void check_kernels(Device *device, const Hardware *hardware, int count) {
    Random random = {1 + hardware->cpu.isa};
    Case *cases = xcalloc((size_t)count, sizeof *cases);
    for (int i = 0; i < count;)
        i += draw_case(&random, hardware, i, &cases[i]);
    parallel_for(count, build_case, cases);
    for (Case *test = cases; test < cases + count; test++) {
        if (!test->built)
            fail_case(&test->space, &test->config, test->error.message);
        if (device)
            run_case(device, test);
        build_free(&test->build);
        trial_data_free(test->data);
        space_close(&test->space);
    }
    free(cases);
}

/* ISA_COUNT stands for the device's own. One that the device lacks is only compiled. */
static void check_on(const char *spec, Isa isa, bool checked, int count) {
    Error error;
    Device *device = device_open(spec, &error);
    assert_ok(device, error);
    Hardware hardware = device->hardware;
    if (checked)
        checked_mark(&hardware);
    bool runs = isa == ISA_COUNT || isa <= hardware.cpu.isa;
    if (isa != ISA_COUNT)
        hardware.cpu.isa = isa;
    check_kernels(runs ? device : NULL, &hardware, property_cases(count));
    device->close(device);
}

static void host_kernels_match_the_reference(void **state) {
    (void)state;
    check_on("cpu", ISA_COUNT, false, 42);
}

static void portable_kernels_match_the_reference(void **state) {
    (void)state;
    check_on("cpu", ISA_PORTABLE, false, 12);
}

static void checked_kernels_raise_no_false_alarm(void **state) {
    (void)state;
    check_on("cpu", ISA_COUNT, true, 10);
    check_on("cpu", ISA_PORTABLE, true, 3);
}

static void every_x86_variant_compiles_and_matches_where_it_runs(void **state) {
    (void)state;
#ifndef __x86_64__
    skip();
#endif
    for (Isa isa = ISA_AVX2; isa <= ISA_AVX512_VNNI; isa++)
        check_on("cpu", isa, false, 6);
    check_on("cpu", ISA_AVX2, true, 2);
}

static void aarch64_kernels_match_the_reference(void **state) {
    (void)state;
    const char *spec = aarch64_device("cpu");
    check_on(spec, ISA_NEON, false, 12);
    check_on(spec, ISA_NEON_DOT, false, 40);
    check_on(spec, ISA_NEON, true, 2);
    check_on(spec, ISA_NEON_DOT, true, 4);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_kernels_match_the_reference),
        cmocka_unit_test(portable_kernels_match_the_reference),
        cmocka_unit_test(checked_kernels_raise_no_false_alarm),
        cmocka_unit_test(every_x86_variant_compiles_and_matches_where_it_runs),
        cmocka_unit_test(aarch64_kernels_match_the_reference),
    };
    setenv("NPUTUNE_AGENT", BINARY_DIR "/nputune-agent", 0);
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
