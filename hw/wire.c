#include "hw/wire.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "hw/names.h"

enum { PROGRAM_FORMAT = 1 };

static const char *const role_names[] = {"constant", "input", "output", "temporary", NULL};
static const char *const kind_names[] = {"cpu", "npu", "rule", NULL};

static const Field program_fields[] = {
    {FIELD_OF(Program, threads), FIELD_INT, 0, PROGRAM_MAX_THREADS},
    {0},
};
static const Field buffer_fields[] = {
    {FIELD_OF(Buffer, role), FIELD_ENUM, .choices = role_names},
    {FIELD_OF(Buffer, space), FIELD_INT, 0, INT_MAX},
    {FIELD_OF(Buffer, size), FIELD_SIZE, 0, BUFFER_MAX_BYTES},
    {0},
};
static const Field step_fields[] = {
    {FIELD_OF(Step, kind), FIELD_ENUM, .choices = kind_names},
    {FIELD_OF(Step, queue), FIELD_INT, 0, INT_MAX},
    {0},
};
static const Field call_fields[] = {
    {FIELD_OF(CpuCall, module), FIELD_INT, 0, INT_MAX},
    {FIELD_OF(CpuCall, scratch_bytes), FIELD_SIZE, 0, BUFFER_MAX_BYTES},
    {FIELD_OF(CpuCall, parts), FIELD_INT, 1, INT_MAX},
    {FIELD_OF(CpuCall, drives_npu), FIELD_BOOL, .flags = FIELD_OPTIONAL},
    {FIELD_OF(CpuCall, estimated_us), FIELD_DOUBLE, 0, INFINITY, FIELD_OPTIONAL},
    {0},
};
static const Field job_fields[] = {
    {FIELD_OF(NpuJob, commands), FIELD_INT, 0, INT_MAX},
    {0},
};
static const Field task_fields[] = {
    {"at", offsetof(JobTask, first_word), FIELD_INT, 0, INT_MAX},
    {FIELD_OF(JobTask, words), FIELD_INT, 0, INT_MAX},
    {0},
};
static const Field relocation_fields[] = {
    {FIELD_OF(Relocation, word), FIELD_INT, 0, INT_MAX},
    {"buffer", offsetof(Relocation, target.buffer), FIELD_INT, 0, INT_MAX},
    {"offset", offsetof(Relocation, target.offset), FIELD_SIZE, 0, BUFFER_MAX_BYTES},
    {0},
};
static const Field range_fields[] = {
    {FIELD_OF(BufferRange, buffer), FIELD_INT, 0, INT_MAX},
    {FIELD_OF(BufferRange, offset), FIELD_SIZE, 0, BUFFER_MAX_BYTES},
    {FIELD_OF(BufferRange, size), FIELD_SIZE, 0, BUFFER_MAX_BYTES},
    {0},
};
static const Field argument_fields[] = {
    {FIELD_OF(BufferRef, buffer), FIELD_INT, 0, INT_MAX},
    {FIELD_OF(BufferRef, offset), FIELD_SIZE, 0, BUFFER_MAX_BYTES},
    {0},
};
static const Field expectation_fields[] = {
    {FIELD_OF(Expectation, buffer), FIELD_INT, 0, INT_MAX},
    {FIELD_OF(Expectation, dtype), FIELD_INT, 0, DTYPE_COUNT - 1},
    {FIELD_OF(Expectation, absolute), FIELD_DOUBLE, 0, INFINITY},
    {FIELD_OF(Expectation, relative), FIELD_DOUBLE, 0, INFINITY},
    {0},
};

void blob_name(Blob *blob, char name[BLOB_NAME_SIZE]) {
    snprintf(name, BLOB_NAME_SIZE, "%016" PRIx64, blob_hash(blob));
}

Blob *blob_list_find(const BlobList *blobs, const char *name) {
    uint64_t hash = strtoull(name, NULL, 16);
    for (int i = 0; i < blobs->count; i++)
        if (blobs->items[i] && blob_hash(blobs->items[i]) == hash)
            return blobs->items[i];
    return NULL;
}

static cJSON *blob_to_json(Blob *blob, BlobList *blobs) {
    if (!blob)
        return cJSON_CreateNull();
    char name[BLOB_NAME_SIZE];
    blob_name(blob, name);
    if (!blob_list_find(blobs, name))
        *ARRAY_PUSH(blobs->items, blobs->count) = blob;
    return cJSON_CreateString(name);
}

/* Borrows the blob that JSON names, or gives NULL for a JSON null. */
static bool blob_from_json(const cJSON *json, const BlobList *blobs, Blob **blob, Error *error) {
    *blob = cJSON_IsString(json) ? blob_list_find(blobs, json->valuestring) : NULL;
    return *blob || cJSON_IsNull(json) ||
           fail_input(error, "blob '%.40s' is missing",
                      cJSON_IsString(json) ? json->valuestring : "");
}

static void write_records(cJSON *json, const char *key, const Field *fields, const void *records,
                          int count, size_t size) {
    cJSON *list = cJSON_AddArrayToObject(json, key);
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(
            list, fields_write(fields, (const char *)records + i * size, cJSON_CreateObject()));
}

static void write_job(const NpuJob *job, cJSON *json) {
    fields_write(job_fields, job, json);
    write_records(json, "tasks", task_fields, job->tasks, job->task_count, sizeof(JobTask));
    write_records(json, "relocations", relocation_fields, job->relocations, job->relocation_count,
                  sizeof(Relocation));
}

static void write_call(const CpuCall *call, cJSON *json) {
    cJSON_AddStringToObject(json, "symbol", call->symbol);
    fields_write(call_fields, call, json);
    write_records(json, "arguments", argument_fields, call->arguments, call->argument_count,
                  sizeof(BufferRef));
    cJSON *sizes = cJSON_AddArrayToObject(json, "sizes");
    int count = STEP_MAX_SIZES;
    while (count > 0 && call->sizes[count - 1] == 0)
        count--;
    for (int i = 0; i < count; i++) {
        char digits[24]; /* a JSON number would lose bits */
        snprintf(digits, sizeof digits, "%" PRId64, call->sizes[i]);
        cJSON_AddItemToArray(sizes, cJSON_CreateString(digits));
    }
}

static cJSON *step_to_json(const Step *step) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "name", step->name);
    fields_write(step_fields, step, json);
    cJSON *waits = cJSON_AddArrayToObject(json, "waits");
    for (int i = 0; i < step->wait_count; i++)
        cJSON_AddItemToArray(waits, cJSON_CreateNumber(step->waits[i]));
    write_records(json, "reads", range_fields, step->reads, step->read_count, sizeof(BufferRange));
    write_records(json, "writes", range_fields, step->writes, step->write_count,
                  sizeof(BufferRange));
    if (step->kind == STEP_NPU)
        write_job(&step->job, json);
    else
        write_call(&step->call, json);
    if (step->kind == STEP_RULE)
        cJSON_AddItemToObject(json, "rule", rknpu_rule_to_json(&step->rule));
    return json;
}

cJSON *program_to_json(const Program *program, BlobList *blobs) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "format", PROGRAM_FORMAT);
    fields_write(program_fields, program, json);
    cJSON *buffers = cJSON_AddArrayToObject(json, "buffers");
    for (int i = 0; i < program->buffer_count; i++) {
        const Buffer *buffer = &program->buffers[i];
        cJSON *item = cJSON_CreateObject();
        cJSON_AddStringToObject(item, "name", buffer->name);
        cJSON_AddItemToObject(item, "content", blob_to_json(buffer->content, blobs));
        cJSON_AddItemToArray(buffers, fields_write(buffer_fields, buffer, item));
    }
    cJSON *modules = cJSON_AddArrayToObject(json, "modules");
    for (int i = 0; i < program->module_count; i++)
        cJSON_AddItemToArray(modules, blob_to_json(program->modules[i], blobs));
    cJSON *steps = cJSON_AddArrayToObject(json, "steps");
    for (int i = 0; i < program->step_count; i++)
        cJSON_AddItemToArray(steps, step_to_json(&program->steps[i]));
    return json;
}

static const cJSON *first_of(const cJSON *object, const char *key) {
    return cJSON_GetArrayItem(cJSON_GetObjectItem(object, key), 0);
}

static bool read_buffer(const cJSON *json, const BlobList *blobs, Program *program, Error *error) {
    Blob *content;
    if (!blob_from_json(cJSON_GetObjectItem(json, "content"), blobs, &content, error))
        return false;
    int index = program_add_buffer(program, json_text(json, "name"), BUFFER_TEMPORARY, 0, content);
    return fields_read(buffer_fields, json, &program->buffers[index], error);
}

static bool read_call(const cJSON *json, CpuCall *call, Error *error) {
    call->symbol = xstrdup(json_text(json, "symbol"));
    for (const cJSON *item = first_of(json, "arguments"); item; item = item->next)
        if (!fields_read(argument_fields, item, ARRAY_PUSH(call->arguments, call->argument_count),
                         error))
            return false;
    int count = 0;
    for (const cJSON *item = first_of(json, "sizes"); item; item = item->next) {
        if (count == STEP_MAX_SIZES || !cJSON_IsString(item))
            return fail_input(error, "field 'sizes' must hold up to %d strings", STEP_MAX_SIZES);
        call->sizes[count++] = strtoll(item->valuestring, NULL, 10);
    }
    return fields_read(call_fields, json, call, error);
}

static bool read_job(const cJSON *json, NpuJob *job, Error *error) {
    for (const cJSON *item = first_of(json, "tasks"); item; item = item->next)
        if (!fields_read(task_fields, item, ARRAY_PUSH(job->tasks, job->task_count), error))
            return fail_within(error, "task %d", job->task_count - 1);
    for (const cJSON *item = first_of(json, "relocations"); item; item = item->next)
        if (!fields_read(relocation_fields, item,
                         ARRAY_PUSH(job->relocations, job->relocation_count), error))
            return fail_within(error, "relocation %d", job->relocation_count - 1);
    return fields_read(job_fields, json, job, error);
}

static bool read_ranges(const cJSON *json, const char *key, BufferRange **ranges, int *count,
                        Error *error) {
    for (const cJSON *item = first_of(json, key); item; item = item->next)
        if (!fields_read(range_fields, item, ARRAY_PUSH(*ranges, *count), error))
            return fail_within(error, "%s", key);
    return true;
}

static bool read_step(const cJSON *json, Step *step, Error *error) {
    step->name = xstrdup(json_text(json, "name"));
    for (const cJSON *item = first_of(json, "waits"); item; item = item->next)
        *ARRAY_PUSH(step->waits, step->wait_count) = cJSON_IsNumber(item) ? item->valueint : -1;
    return fields_read(step_fields, json, step, error) &&
           read_ranges(json, "reads", &step->reads, &step->read_count, error) &&
           read_ranges(json, "writes", &step->writes, &step->write_count, error) &&
           (step->kind == STEP_NPU ? read_job(json, &step->job, error)
                                   : read_call(json, &step->call, error)) &&
           (step->kind != STEP_RULE ||
            rknpu_rule_from_json(cJSON_GetObjectItem(json, "rule"), &step->rule, error));
}

bool program_from_json(const cJSON *json, const BlobList *blobs, Program *program, Error *error) {
    *program = (Program){0};
    if (cJSON_GetNumberValue(cJSON_GetObjectItem(json, "format")) != PROGRAM_FORMAT)
        return fail_input(error, "not a program of format %d", PROGRAM_FORMAT);
    for (const cJSON *item = first_of(json, "buffers"); item; item = item->next)
        if (!read_buffer(item, blobs, program, error))
            return fail_within(error, "buffer '%s'", json_text(item, "name"));
    for (const cJSON *item = first_of(json, "modules"); item; item = item->next) {
        Blob *code = cJSON_IsString(item) ? blob_list_find(blobs, item->valuestring) : NULL;
        if (!code)
            return fail_input(error, "the code of module %d is missing", program->module_count);
        program_add_module(program, code);
    }
    for (const cJSON *item = first_of(json, "steps"); item; item = item->next)
        if (!read_step(item, ARRAY_PUSH(program->steps, program->step_count), error))
            return fail_within(error, "step '%s'", json_text(item, "name"));
    return fields_read(program_fields, json, program, error) && program_validate(program, error);
}

cJSON *candidate_to_json(const Candidate *candidate, BlobList *blobs) {
    const Expectation *expectation = &candidate->expectation;
    cJSON *json = fields_write(expectation_fields, expectation, cJSON_CreateObject());
    cJSON_AddItemToObject(json, "expected", blob_to_json(expectation->expected, blobs));
    cJSON_AddItemToObject(json, "ignored", blob_to_json(expectation->ignored, blobs));
    cJSON_AddItemToObject(json, "program", program_to_json(candidate->program, blobs));
    return json;
}

static bool validate_expectation(const Program *program, const Expectation *expectation,
                                 Error *error) {
    if (expectation->buffer >= program->buffer_count || !expectation->expected)
        return fail_input(error, "there is no expected output for a buffer of the program");
    const Buffer *buffer = &program->buffers[expectation->buffer];
    size_t size = expectation->expected->size;
    if (buffer->role != BUFFER_OUTPUT)
        return fail_input(error, "buffer '%s' is not an output", buffer->name);
    if (size != buffer->size)
        return fail_input(error, "buffer '%s' has %zu bytes, but %zu are expected", buffer->name,
                          buffer->size, size);
    if (expectation->ignored && expectation->ignored->size != size / dtype_size(expectation->dtype))
        return fail_input(error, "the mask of buffer '%s' needs a byte for each element",
                          buffer->name);
    return true;
}

bool candidate_from_json(const cJSON *json, const BlobList *blobs, Program *program,
                         Candidate *candidate, Error *error) {
    Expectation *expectation = &candidate->expectation;
    candidate->program = program;
    return program_from_json(cJSON_GetObjectItem(json, "program"), blobs, program, error) &&
           fields_read(expectation_fields, json, expectation, error) &&
           blob_from_json(cJSON_GetObjectItem(json, "expected"), blobs, &expectation->expected,
                          error) &&
           blob_from_json(cJSON_GetObjectItem(json, "ignored"), blobs, &expectation->ignored,
                          error) &&
           validate_expectation(program, expectation, error);
}
