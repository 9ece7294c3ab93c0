/* The device behind an agent. */
#include "hw/device.h"

#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "hw/link.h"
#include "hw/names.h"
#include "hw/system.h"

typedef struct {
    Device device;
    Link link;
    char *spec;
} AgentDevice;

static const char *const device_names[] = {
    "cpu",       "cpu:big",         "cpu:little",       "rknpu",
    "rknpu-emu", "rknpu-emu:rknpu", "rknpu-emu:rocket", "dma-sim"};

const char *device_known_name(int index) {
    return index < COUNT_OF(device_names) ? device_names[index] : NULL;
}

static const Field description_fields[] = {
    {FIELD_OF(Device, source), FIELD_ENUM, .choices = source_names},
    {FIELD_OF(Device, deterministic), FIELD_BOOL, .flags = FIELD_OPTIONAL},
    {0},
};

static cJSON *time_request(const Candidate *candidates, int count, const TimingOptions *options,
                           BlobList *blobs) {
    cJSON *request = frame_new("time");
    cJSON_AddItemToObject(request, "options", timing_options_to_json(options));
    cJSON *list = cJSON_AddArrayToObject(request, "candidates");
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(list, candidate_to_json(&candidates[i], blobs));
    cJSON *names = cJSON_AddArrayToObject(request, "blobs");
    for (int i = 0; i < blobs->count; i++) {
        char name[BLOB_NAME_SIZE];
        blob_name(blobs->items[i], name);
        cJSON_AddItemToArray(names, cJSON_CreateString(name));
    }
    return request;
}

static bool time_candidates(Device *device, const Candidate *candidates, int count,
                            const TimingOptions *options, Timing *timings, Error *error) {
    Link *link = &((AgentDevice *)device)->link;
    BlobList blobs = {0};
    cJSON *reply =
        link_ask(link, time_request(candidates, count, options, &blobs), &blobs, "timings", error);
    free(blobs.items);
    device->stalled = link->channel.stalled;
    const cJSON *list = cJSON_GetObjectItem(reply, "timings");
    bool ok = reply != NULL;
    for (int i = 0; ok && i < count; i++)
        ok = timing_from_json(cJSON_GetArrayItem(list, i), &timings[i], error) ||
             fail_work(error, "the agent '%s' sent no valid timing for candidate %d", link->command,
                       i);
    cJSON_Delete(reply);
    return ok;
}

/* Each blob is freed as soon as the agent has it, so that no weights are held twice. */
static bool load_network(Link *link, Program *program, Error *error) {
    BlobList blobs = {.owned = true};
    cJSON *request = frame_new("load");
    cJSON_AddItemToObject(request, "program", program_to_json(program, &blobs));
    cJSON *names = cJSON_AddArrayToObject(request, "blobs");
    cJSON *sizes = cJSON_AddArrayToObject(request, "sizes");
    for (int i = 0; i < blobs.count; i++) {
        char name[BLOB_NAME_SIZE];
        blob_name(blobs.items[i], name);
        cJSON_AddItemToArray(names, cJSON_CreateString(name));
        cJSON_AddItemToArray(sizes, cJSON_CreateNumber((double)blobs.items[i]->size));
        blob_retain(blobs.items[i]);
    }
    for (int i = 0; i < program->buffer_count; i++) {
        blob_release(program->buffers[i].content);
        program->buffers[i].content = NULL;
    }
    malloc_trim(0);
    cJSON *reply = link_ask(link, request, &blobs, "loaded", error);
    bool ok = reply != NULL;
    cJSON_Delete(reply);
    for (int i = 0; i < blobs.count; i++)
        blob_release(blobs.items[i]);
    free(blobs.items);
    malloc_trim(0);
    return ok;
}

static bool read_run_times(const cJSON *reply, int steps, RunResult *result) {
    result->min_us = cJSON_GetNumberValue(cJSON_GetObjectItem(reply, "min_us"));
    result->median_us = cJSON_GetNumberValue(cJSON_GetObjectItem(reply, "median_us"));
    result->step_us = xcalloc((size_t)steps + 1, sizeof(double));
    const cJSON *item = cJSON_GetArrayItem(cJSON_GetObjectItem(reply, "step_us"), 0);
    int count = 0;
    for (; count < steps && cJSON_IsNumber(item); item = item->next)
        result->step_us[count++] = item->valuedouble;
    return count == steps && result->min_us >= 0 && result->median_us >= 0;
}

static bool run_network(Device *device, Program *program, const RunOptions *options,
                        RunResult *result, Error *error) {
    Link *link = &((AgentDevice *)device)->link;
    if (!load_network(link, program, error))
        return false;
    cJSON *reply = link_ask(link, fields_write(run_option_fields, options, frame_new("run")), NULL,
                            "ran", error);
    if (!reply)
        return false;
    const char *failure = json_text(reply, "failure");
    bool ok = (!*failure || fail_work(error, "%s", failure)) &&
              (read_run_times(reply, program->step_count, result) ||
               fail_work(error, "the agent '%s' sent no valid times", link->command));
    cJSON_Delete(reply);
    result->buffers = xcalloc((size_t)program->buffer_count + 1, sizeof(Blob *));
    result->buffer_count = program->buffer_count;
    for (int i = 0; ok && i < program->buffer_count; i++) {
        if (program->buffers[i].role != BUFFER_OUTPUT)
            continue;
        result->buffers[i] = link_receive_blob(link, program->buffers[i].size, error);
        ok = result->buffers[i] != NULL;
    }
    return ok;
}

void run_result_free(RunResult *result) {
    for (int i = 0; i < result->buffer_count; i++)
        blob_release(result->buffers[i]);
    free(result->buffers);
    free(result->step_us);
    *result = (RunResult){0};
}

static void close_device(Device *device) {
    link_close(&((AgentDevice *)device)->link);
    free(((AgentDevice *)device)->spec);
    free(device);
}

static bool ask_description(AgentDevice *agent, cJSON *request, Error *error) {
    cJSON *reply = link_ask(&agent->link, request, NULL, "description", error);
    if (!reply)
        return false;
    char boot[SYSTEM_TEXT_SIZE];
    const char *agent_boot = json_text(reply, "boot");
    agent->device.local =
        !system_text(boot, BOOT_ID) || !*agent_boot || strcmp(boot, agent_boot) == 0;
    bool ok =
        fields_read(description_fields, reply, &agent->device, error) &&
        fields_read(platform_fields, cJSON_GetObjectItem(reply, "platform"),
                    &agent->device.platform, error) &&
        hardware_from_json(cJSON_GetObjectItem(reply, "hardware"), &agent->device.hardware, error);
    cJSON_Delete(reply);
    return ok || fail_within(error, "the description from agent '%s'", agent->link.command);
}

/* Where the probed rates of HARDWARE are kept, for the caller to free; NULL without a home. */
static char *cache_path(const Hardware *hardware) {
    char *folder = file_cache_folder();
    uint64_t hash = hash_bytes(hardware->identity, strlen(hardware->identity), 0);
    char *path =
        folder ? xprintf("%s/cpu-%016" PRIx64 "-%d.json", folder, hash, hardware->cpu.cores) : NULL;
    free(folder);
    return path;
}

/* A cache that cannot be written only costs another probe. */
static void save_description(const Hardware *hardware, const char *path) {
    Error ignored;
    cJSON *json = hardware_to_json(hardware);
    char *text = cJSON_Print(json),
         *folder = xprintf("%.*s", (int)(strrchr(path, '/') - path), path);
    if (text && file_make_folder(folder, &ignored))
        file_write(path, text, strlen(text), &ignored);
    free(folder);
    free(text);
    cJSON_Delete(json);
}

/* One at a time: probes of one machine would disturb each other, and like boards share a result. */
static bool learn_rates(AgentDevice *agent, Error *error) {
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    Hardware *hardware = &agent->device.hardware, cached;
    char *path = cache_path(hardware);
    bool ok = true;
    if (path && hardware_load(path, &cached, &(Error){0}) &&
        strcmp(cached.identity, hardware->identity) == 0) {
        hardware->cpu = cached.cpu;
        cpu_assume_overheads(&hardware->cpu); /* not probed, so a newer version's replace them */
    } else {
        ok = ask_description(agent, frame_new("probe"), error);
        if (ok && path)
            save_description(hardware, path);
    }
    free(path);
    pthread_mutex_unlock(&turn);
    return ok;
}

/* SUFFIX is what follows the unit in SPEC. */
static bool parse_route(const char *spec, const char *suffix, Route *route, Error *error) {
    static const char exec[] = "@exec:", ssh[] = "@ssh:";
    if (strncasecmp(suffix, ssh, strlen(ssh)) == 0) {
        route->host = suffix + strlen(ssh);
        return ssh_check_host(route->host, error) || fail_within(error, "device '%.300s'", spec);
    }
    if (strncasecmp(suffix, exec, strlen(exec)) != 0 || !suffix[strlen(exec)])
        return fail_input(error,
                          "device '%s': expected @exec:COMMAND, where COMMAND starts "
                          "nputune-agent, or @ssh:HOST",
                          spec);
    route->command = suffix + strlen(exec);
    return true;
}

/* Both results borrow their text. */
static bool parse_spec(const char *spec, const char **name, Route *route, Error *error) {
    size_t length = strcspn(spec, "@");
    *name = NULL;
    *route = (Route){0};
    for (int i = 0; i < COUNT_OF(device_names); i++)
        if (strlen(device_names[i]) == length && strncasecmp(spec, device_names[i], length) == 0)
            *name = device_names[i];
    if (!*name)
        return fail_input(error,
                          "unknown device '%.*s'; the devices are cpu, cpu:big, cpu:little, rknpu, "
                          "rknpu-emu, rknpu-emu:rknpu, rknpu-emu:rocket and dma-sim",
                          (int)length, spec);
    return !spec[length] || parse_route(spec, spec + length, route, error);
}

bool device_takes_chip(const char *spec) {
    const char *name;
    Route route;
    return parse_spec(spec, &name, &route, &(Error){0}) && strcmp(name, "dma-sim") == 0;
}

static bool open_on_agent(AgentDevice *agent, const char *name, const Hardware *chip,
                          Error *error) {
    Hardware built_in;
    if (!chip && device_takes_chip(name) && !hardware_load("npu-256", &built_in, error))
        return false;
    cJSON *request = frame_new("open");
    cJSON_AddStringToObject(request, "device", name);
    if (device_takes_chip(name))
        cJSON_AddItemToObject(request, "hardware", hardware_to_json(chip ? chip : &built_in));
    return ask_description(agent, request, error) &&
           (agent->device.source != SOURCE_MEASURED || learn_rates(agent, error));
}

Device *device_open(const char *spec, Error *error) {
    return device_open_for(spec, NULL, error);
}

Device *device_open_for(const char *spec, const Hardware *chip, Error *error) {
    const char *name;
    Route route;
    if (!parse_spec(spec, &name, &route, error))
        return NULL;
    AgentDevice *agent = xcalloc(1, sizeof *agent);
    agent->spec = xstrdup(spec);
    agent->device = (Device){
        .name = agent->spec, .time = time_candidates, .run = run_network, .close = close_device};
    if (link_open(&agent->link, route, error) && open_on_agent(agent, name, chip, error))
        return &agent->device;
    close_device(&agent->device);
    return NULL;
}
