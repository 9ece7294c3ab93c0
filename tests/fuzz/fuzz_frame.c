/* A stream of frames, and what their headers carry in either direction. Nothing is run. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hw/frame.h"
#include "hw/wire.h"
#include "tests/fuzz/fuzz.h"

enum { PREFIX_BYTES = 16, BLOB_BYTES = 64 };

/* The one blob that programs can name. */
static BlobList *known_blobs(void) {
    static Blob *blob;
    static BlobList blobs = {&blob, 1};
    if (!blob)
        blob = blob_new(BLOB_BYTES, &(Error){0});
    return &blobs;
}

static void seed(const char *type, const char *key, cJSON *value, const Blob *payload) {
    static char bytes[1 << 14];
    Channel channel = {.output = memfd_create("seed", MFD_CLOEXEC)};
    cJSON *header = frame_new(type);
    cJSON_AddItemToObject(header, key, value);
    fuzz_require(frame_send(&channel, header, payload, &(Error){0}), "a seed can be sent");
    fuzz_seed(bytes, (size_t)pread(channel.output, bytes, sizeof bytes, 0));
    close(channel.output);
}

static void seed_programs(Blob *blob) {
    Program program = {0};
    int words =
        program_add_npu_buffer(&program, "words", BUFFER_CONSTANT, SPACE_NPU, BLOB_BYTES, blob);
    int x = program_add_npu_buffer(&program, "x", BUFFER_INPUT, SPACE_NPU, BLOB_BYTES, blob);
    int y = program_add_npu_buffer(&program, "y", BUFFER_OUTPUT, SPACE_NPU, BLOB_BYTES, NULL);
    int call = program_add_call(
        &program, "call",
        &(CpuCall){program_add_module(&program, blob), "kernel", &(BufferRef){x}, 1, .parts = 2});
    int job = program_add_job(&program, "job", 1,
                              &(NpuJob){words, &(JobTask){0, 4}, 1, &(Relocation){1, {y}}, 1});
    program_add_wait(&program, job, call);
    program_add_read(&program, job, (BufferRange){x, 0, BLOB_BYTES});
    program_add_write(&program, job, (BufferRange){y, 0, BLOB_BYTES});
    seed("load", "program", program_to_json(&program, known_blobs()), NULL);
    Candidate candidate = {&program, {y, DTYPE_INT8, blob, blob, 1, 0}};
    seed("time", "candidate", candidate_to_json(&candidate, known_blobs()), NULL);
    program_free(&program);
}

static void make_seeds(void) {
    Hardware hardware = hardware_rk3588(RKNPU_DRIVER_RKNPU);
    Timing timing = {.time_us = 2, .dma.cycles = 9, .counters.present = {true}};
    seed_programs(known_blobs()->items[0]);
    seed("blob", "note", cJSON_CreateNull(), known_blobs()->items[0]);
    seed("description", "hardware", hardware_to_json(&hardware), NULL);
    seed("description", "platform",
         fields_write(platform_fields, &(Platform){0}, cJSON_CreateObject()), NULL);
    seed("timings", "timing", timing_to_json(&timing), NULL);
    seed("time", "options", timing_options_to_json(&(TimingOptions){.deadline_s = 1}), NULL);
    seed("run", "run",
         fields_write(run_option_fields, &(RunOptions){.repeat = 1}, cJSON_CreateObject()), NULL);
}

static void check_round_trip(const Program *program) {
    Program again;
    Error error;
    cJSON *json = program_to_json(program, known_blobs());
    fuzz_require(program_from_json(json, known_blobs(), &again, &error), error.message);
    program_free(&again);
    cJSON_Delete(json);
}

static bool read_program(const cJSON *json, bool is_candidate, Error *error) {
    Program program = {0};
    bool ok = is_candidate
                  ? candidate_from_json(json, known_blobs(), &program, &(Candidate){0}, error)
                  : program_from_json(json, known_blobs(), &program, error);
    if (ok)
        check_round_trip(&program);
    program_free(&program);
    return ok;
}

static bool read_member(const cJSON *json, Error *error) {
    const char *key = json->string ? json->string : "";
    if (strcmp(key, "program") == 0 || strcmp(key, "candidate") == 0)
        return read_program(json, *key == 'c', error);
    if (strcmp(key, "hardware") == 0)
        return hardware_from_json(json, &(Hardware){0}, error);
    if (strcmp(key, "platform") == 0)
        return fields_read(platform_fields, json, &(Platform){0}, error);
    if (strcmp(key, "timing") == 0)
        return timing_from_json(json, &(Timing){0}, error);
    if (strcmp(key, "options") == 0)
        return timing_options_from_json(json, &(TimingOptions){0}, error);
    return strcmp(key, "run") != 0 || fields_read(run_option_fields, json, &(RunOptions){0}, error);
}

static bool read_frame(Channel *channel, Error *error) {
    size_t size;
    cJSON *header = frame_receive(channel, &size, error);
    bool ok = header != NULL;
    for (const cJSON *item = ok ? header->child : NULL; ok && item; item = item->next)
        ok = read_member(item, error);
    char payload[BLOB_BYTES];
    if (ok && frame_is(header, "blob") && size <= sizeof payload)
        ok = frame_receive_payload(channel, payload, size, error);
    cJSON_Delete(header);
    return ok;
}

static bool run(const uint8_t *data, size_t size, Error *error) {
    Channel channel = {open(fuzz_file(data, size), O_RDONLY | O_CLOEXEC)};
    while (read_frame(&channel, error))
        continue;
    lseek(channel.input, 0, SEEK_SET);
    bool ended = channel.ended;
    frame_receive_blob(&channel, (char[BLOB_BYTES]){0}, BLOB_BYTES, &(Error){0});
    close(channel.input);
    return ended;
}

/* Leaves one frame, with another header. */
static size_t mutate(uint8_t *data, size_t size, size_t room, Random *random) {
    if (size <= PREFIX_BYTES || room <= PREFIX_BYTES)
        return 0;
    uint32_t header =
        mutate_json(data + PREFIX_BYTES, size - PREFIX_BYTES, room - PREFIX_BYTES, random);
    if (header)
        memcpy(data + strlen("NPUT"), &header, sizeof header);
    return header ? PREFIX_BYTES + header : 0;
}

static const char *const words[] = {"NPUT", "npu", "cpu", "constant", "temporary", "blob", NULL};

const FuzzTarget fuzz_target = {make_seeds, run, mutate, words};
