/* nputune-agent: checks and times programs for a tuner on standard input and output. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hw/agent/serve.h"
#include "hw/probe/probe.h"

static const char usage[] =
    "usage: nputune-agent [--probe | --peak | --version | --help]\n"
    "With no option, serves nputune on standard input and output.\n"
    "  --probe  measure this CPU and print its description as JSON\n"
    "  --peak   measure one core's fp32 multiply-add peak and print it in GFLOP/s\n";

static bool print_description(Error *error) {
    Machine machine;
    if (!probe_identify(&machine, false, error) || !probe_rates(&machine, error))
        return false;
    cJSON *json = hardware_to_json(&machine.hardware);
    cJSON_AddStringToObject(json, "source",
                            machine.source == SOURCE_MEASURED ? "measured"
                                                              : "emulated: the rates are assumed");
    char *text = cJSON_Print(json);
    puts(text);
    free(text);
    cJSON_Delete(json);
    return true;
}

static bool print_peak(Error *error) {
    Machine machine;
    double gflops;
    if (!probe_identify(&machine, false, error) || !probe_peak(&machine, &gflops, error))
        return false;
    printf("%.2f\n", gflops);
    return true;
}

/* The stream moves to descriptors that children close, so that a kernel cannot write into it. */
static bool serve_standard_streams(bool *told, Error *error) {
    Channel channel = {dup(STDIN_FILENO), dup(STDOUT_FILENO)};
    int nothing = open("/dev/null", O_RDWR);
    if (channel.input < 0 || channel.output < 0 || nothing < 0)
        return fail_work(error, "cannot open the standard streams and /dev/null");
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    close(nothing);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    return serve(&channel, told, error) || fail_within(error, "the tuner");
}

int main(int argc, char **argv) {
    const char *option = argc == 2 ? argv[1] : "";
    Error error;
    bool ok = true, told = false;
    if (argc == 1 && !isatty(STDIN_FILENO))
        ok = serve_standard_streams(&told, &error);
    else if (strcmp(option, "--probe") == 0)
        ok = print_description(&error);
    else if (strcmp(option, "--peak") == 0)
        ok = print_peak(&error);
    else if (strcmp(option, "--version") == 0)
        printf("nputune-agent %s (protocol %d)\n", NPUTUNE_VERSION, PROTOCOL_VERSION);
    else if (strcmp(option, "--help") == 0)
        fputs(usage, stdout);
    else {
        fputs(usage, stderr);
        return ERROR_INPUT;
    }
    if (!ok && !told)
        fprintf(stderr, "nputune-agent: %s\n", error.message);
    return ok ? 0 : (int)error.kind;
}
