/* nputune tune with several real agents. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "tests/tuner/cli.h"

static const char *operators(void) {
    return scratch_file("ops.csv", "name,op,dtype,m,n,k\n"
                                   "first,matmul,int8,24,64,64\n"
                                   "second,matmul,int8,40,32,96\n");
}

static int measured_by(CliRun run) {
    cJSON *json = cli_json(run);
    int measured = (int)cJSON_GetNumberValue(cJSON_GetObjectItem(json, "measured"));
    cJSON_Delete(json);
    return measured;
}

static void three_emulators_share_the_trials(void **state) {
    (void)state;
    for (int run = 0; run < 2; run++)
        assert_int_equal(
            measured_by(cli_run("tune", operators(), "--out", scratch_path("three"), "--device",
                                "rknpu-emu", "--device", "rknpu-emu", "--device", "rknpu-emu",
                                "--strategy", "random", "--trials", "9", "--json")),
            run == 0 ? 18 : 0);
}

static void unlike_devices_are_refused(void **state) {
    (void)state;
    const char *out = scratch_path("unlike");
    assert_cli(cli_run("tune", operators(), "--out", out, "--device", "rknpu-emu:rknpu", "--device",
                       "rknpu-emu:rocket"),
               2, "'rknpu-emu:rknpu' and 'rknpu-emu:rocket' cannot share a pool");
    assert_cli(cli_run("tune", operators(), "--out", out, "--device", "cpu", "--device", "none"), 2,
               "no other device");
    assert_int_not_equal(access(out, F_OK), 0);
}

/* The first agent's input ends within its first batch. The second never speaks. */
static void an_interrupt_ends_the_wait_for_a_silent_agent(void **state) {
    (void)state;
    const char *first = scratch_path("first"), *second = scratch_path("second");
    char *device = xprintf("rknpu-emu@exec:if mkdir %s 2>/dev/null; then dd bs=1 count=600 "
                           "2>/dev/null | \"$NPUTUNE_AGENT\"; else mkdir %s; exec sleep 900; fi",
                           first, second);
    CliRun run = cli_start("NPUTUNE_AGENT_TIMEOUT=900", "tune", operators(), "--out",
                           scratch_path("silent"), "--device", device);
    for (int waited = 0; waited < 6000 && access(second, F_OK) != 0; waited++)
        usleep(10000);
    kill(run.pid, SIGINT);
    run = cli_wait(run);
    assert_cli(run, 130, "will try it again");
    assert_contains(run.out, "second");
    free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_emulators_share_the_trials),
        cmocka_unit_test(unlike_devices_are_refused),
        cmocka_unit_test(an_interrupt_ends_the_wait_for_a_silent_agent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
