/* nputune tune with several real agents. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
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

/* Each agent starts only once the other's command has. */
static void devices_open_together(void **state) {
    (void)state;
    const char *script = scratch_file(
        "meet.sh", "touch $0.$1; until test -e $0.$2; do sleep 0.01; done; \"$NPUTUNE_AGENT\"\n");
    char *one = xprintf("rknpu-emu@exec:sh %s a b", script);
    char *two = xprintf("rknpu-emu@exec:sh %s b a", script);
    CliRun run = cli_run("tune", operators(), "--out", scratch_path("together"), "--device", one,
                         "--device", two, "--trials", "1");
    assert_cli(run, 0, "2 trials");
    assert_null(strstr(run.err, "starts without"));
    free(one);
    free(two);
}

static void a_pool_starts_without_a_device_that_does_not_open(void **state) {
    (void)state;
    const char *out = scratch_path("short"), *dead = "rknpu-emu@exec:false";
    assert_cli(cli_run("tune", operators(), "--out", out, "--device", dead, "--device", dead), 1,
               "the agent 'false'");
    assert_cli(cli_run("tune", operators(), "--out", out, "--device", "rknpu-emu", "--device",
                       "rknpu-emo"),
               2, "unknown device");
    assert_cli(cli_run("tune", operators(), "--out", out, "--device", dead, "--device", "rknpu-emu",
                       "--trials", "1"),
               0, "starts without rknpu-emu@exec:false");
}

/* The first agent's input ends once it is open, and a huge frame seems to follow. */
static void a_garbled_frame_is_a_lost_link(void **state) {
    (void)state;
    char *device =
        xprintf("rknpu-emu@exec:if mkdir %s 2>/dev/null; then dd bs=1 count=%zu "
                "2>/dev/null | \"$NPUTUNE_AGENT\"; printf NPUTzzzzzzzzzzzz; cat "
                ">/dev/null; else exec \"$NPUTUNE_AGENT\"; fi",
                scratch_path("garbled-once"), 16 + strlen("{'type':'open','device':'rknpu-emu'}"));
    CliRun run = cli_run("tune", operators(), "--out", scratch_path("garbled"), "--device", device,
                         "--trials", "2");
    assert_cli(run, 0, "over the size limit");
    assert_contains(run.err, "is back");
    free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(three_emulators_share_the_trials),
        cmocka_unit_test(unlike_devices_are_refused),
        cmocka_unit_test(an_interrupt_ends_the_wait_for_a_silent_agent),
        cmocka_unit_test(devices_open_together),
        cmocka_unit_test(a_pool_starts_without_a_device_that_does_not_open),
        cmocka_unit_test(a_garbled_frame_is_a_lost_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
