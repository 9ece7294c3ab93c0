#include "hw/agent/serve.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "hw/agent/dma_bench.h"
#include "hw/agent/network.h"
#include "hw/agent/npu.h"
#include "hw/agent/stock.h"
#include "hw/agent/supervisor.h"

typedef struct {
    Channel *channel;
    Machine machine;
    bool opened;
    char hang[sizeof(((Timing *)0)->detail)]; /* why the NPU may not be used again, or "" */
    Stock stock;
    HeldNetwork network; /* between "load" and "run" */
} Agent;

static bool send_description(Agent *agent, Error *error) {
    char boot[SYSTEM_TEXT_SIZE];
    system_text(boot, BOOT_ID);
    cJSON *reply = frame_new("description");
    cJSON_AddStringToObject(reply, "boot", boot);
    cJSON_AddStringToObject(reply, "source", source_name(agent->machine.source));
    cJSON_AddBoolToObject(reply, "deterministic", agent->machine.emulated_npu);
    fields_write(platform_fields, &agent->machine.platform,
                 cJSON_AddObjectToObject(reply, "platform"));
    cJSON_AddItemToObject(reply, "hardware", hardware_to_json(&agent->machine.hardware));
    return frame_send(agent->channel, reply, NULL, error);
}

static bool identify_npu(Machine *machine, const char *name, const cJSON *request, Error *error) {
    return strcmp(name, "dma-sim") == 0
               ? dma_identify(machine, cJSON_GetObjectItem(request, "hardware"), error)
               : npu_identify(machine, name, error);
}

static bool answer_open(Agent *agent, const cJSON *request, Error *error) {
    const char *name = json_text(request, "device");
    bool is_cpu = strncmp(name, "cpu", strlen("cpu")) == 0;
    agent->opened = probe_identify(&agent->machine, strcmp(name, "cpu:little") == 0, error) &&
                    (is_cpu || identify_npu(&agent->machine, name, request, error));
    return agent->opened && send_description(agent, error);
}

static bool answer_probe(Agent *agent, const cJSON *request, Error *error) {
    (void)request;
    return probe_rates(&agent->machine, error) && send_description(agent, error);
}

static bool send_timings(Agent *agent, const Timing *timings, int count, Error *error) {
    cJSON *reply = frame_new("timings"), *list = cJSON_AddArrayToObject(reply, "timings");
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(list, timing_to_json(&timings[i]));
    return frame_send(agent->channel, reply, NULL, error);
}

static bool time_group(Agent *agent, const cJSON *list, const TimingOptions *options,
                       const BlobList *blobs, Error *error) {
    int count = cJSON_GetArraySize(list);
    Program *programs = xcalloc((size_t)count + 1, sizeof *programs);
    Candidate *candidates = xcalloc((size_t)count + 1, sizeof *candidates);
    Timing *timings = xcalloc((size_t)count + 1, sizeof *timings);
    for (int i = 0; i < count; i++) {
        timings[i].conditions = (Conditions)CONDITIONS_UNKNOWN;
        if (!candidate_from_json(cJSON_GetArrayItem(list, i), blobs, &programs[i], &candidates[i],
                                 error)) {
            timings[i].outcome = OUTCOME_LOAD_FAILED;
            snprintf(timings[i].detail, sizeof timings[i].detail, "%.500s", error->message);
        }
    }
    Group group = {&agent->machine, candidates, count, *options};
    bool ok = supervise(&group, agent->channel, timings, error) &&
              send_timings(agent, timings, count, error);
    for (int i = 0; i < count; i++) {
        if (timings[i].outcome == OUTCOME_HUNG)
            memcpy(agent->hang, timings[i].detail, sizeof agent->hang);
        program_free(&programs[i]);
    }
    free(programs);
    free(candidates);
    free(timings);
    return ok;
}

static bool check_not_hung(const Agent *agent, Error *error) {
    return !*agent->hang || fail_work(error,
                                      "the NPU is not used again after a hung job (%s); restart "
                                      "the board before you resume",
                                      agent->hang);
}

static bool answer_time(Agent *agent, const cJSON *request, Error *error) {
    TimingOptions options;
    BlobList blobs = {0};
    bool ok =
        check_not_hung(agent, error) &&
        timing_options_from_json(cJSON_GetObjectItem(request, "options"), &options, error) &&
        stock_gather(&agent->stock, agent->channel, cJSON_GetObjectItem(request, "blobs"), &blobs,
                     error) &&
        time_group(agent, cJSON_GetObjectItem(request, "candidates"), &options, &blobs, error);
    free(blobs.items);
    return ok;
}

static bool answer_load(Agent *agent, const cJSON *request, Error *error) {
    stock_free(&agent->stock);
    held_network_free(&agent->network);
    return check_not_hung(agent, error) &&
           held_network_receive(&agent->network, agent->channel, request, error) &&
           frame_send(agent->channel, frame_new("loaded"), NULL, error);
}

static bool answer_run(Agent *agent, const cJSON *request, Error *error) {
    RunOptions options;
    Timing verdict = {0};
    bool ok = (agent->network.memory.data || fail_work(error, "no network is loaded")) &&
              fields_read(run_option_fields, request, &options, error) &&
              held_network_run(&agent->network, &agent->machine, &options, agent->channel, &verdict,
                               error);
    if (verdict.outcome == OUTCOME_HUNG)
        memcpy(agent->hang, verdict.detail, sizeof agent->hang);
    held_network_free(&agent->network);
    return ok;
}

static const struct {
    const char *type;
    bool (*answer)(Agent *agent, const cJSON *request, Error *error);
} requests[] = {
    {"open", answer_open}, {"probe", answer_probe}, {"time", answer_time},
    {"load", answer_load}, {"run", answer_run},
};

static bool answer(Agent *agent, const cJSON *request, Error *error) {
    if (!agent->opened && !frame_is(request, "open"))
        return fail_work(error, "the first request must be 'open'");
    for (int i = 0; i < COUNT_OF(requests); i++)
        if (frame_is(request, requests[i].type))
            return requests[i].answer(agent, request, error);
    return fail_work(error, "unknown request '%.40s'", json_text(request, "type"));
}

static bool send_error(Channel *channel, const Error *failure) {
    cJSON *reply = frame_new("error");
    cJSON_AddStringToObject(reply, "message", failure->message);
    cJSON_AddBoolToObject(reply, "bad_input", failure->kind == ERROR_INPUT);
    return frame_send(channel, reply, NULL, &(Error){0});
}

bool serve(Channel *channel, bool *told, Error *error) {
    Agent agent = {channel};
    cJSON *hello = frame_new("hello");
    cJSON_AddNumberToObject(hello, "protocol", PROTOCOL_VERSION);
    cJSON_AddStringToObject(hello, "version", NPUTUNE_VERSION);
    for (bool ok = frame_send(channel, hello, NULL, error); ok;) {
        cJSON *request = frame_receive(channel, NULL, error);
        ok = request && answer(&agent, request, error);
        cJSON_Delete(request);
    }
    stock_free(&agent.stock);
    held_network_free(&agent.network);
    *told = !channel->ended && send_error(channel, error);
    return channel->ended;
}
