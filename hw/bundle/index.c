/* The order of the calls here, and the numbers of the enumerations that they stream, are format 1.
 * Anything added needs a new format, and must be passed over when reading an older one. */
#include "hw/bundle/index.h"

#include <limits.h>
#include <string.h>

#include "base/memory.h"

enum { MAX_POWER = 64 };

static void stream_index(Stream *stream, int *value) {
    stream_int(stream, value, 0, INT_MAX, "index");
}

static int number_blob(BlobTable *blobs, Blob *blob) {
    for (int i = 0; i < blobs->count; i++) {
        Blob *other = blobs->items[i];
        if (other == blob || (other->size == blob->size && blob_hash(other) == blob_hash(blob) &&
                              memcmp(other->data, blob->data, blob->size) == 0))
            return i;
    }
    *ARRAY_PUSH(blobs->items, blobs->count) = blob;
    return blobs->count - 1;
}

static void stream_blob(Stream *stream, Blob **blob, bool optional, BlobTable *blobs) {
    int number = stream->written && *blob ? number_blob(blobs, *blob) : -1;
    stream_int(stream, &number, optional ? -1 : 0, blobs->count - 1, "blob");
    if (!stream->written && !stream->failed && number >= 0)
        *blob = blob_retain(blobs->items[number]);
}

static void stream_buffer(Stream *stream, Buffer *buffer, BlobTable *blobs) {
    int role = (int)buffer->role;
    stream_text(stream, &buffer->name);
    stream_int(stream, &role, BUFFER_CONSTANT, BUFFER_TEMPORARY, "role");
    buffer->role = (BufferRole)role;
    stream_index(stream, &buffer->space);
    stream_size(stream, &buffer->size);
    stream_blob(stream, &buffer->content, true, blobs);
}

static void stream_reference(Stream *stream, BufferRef *reference) {
    stream_index(stream, &reference->buffer);
    stream_size(stream, &reference->offset);
}

static void stream_ranges(Stream *stream, BufferRange **ranges, int *count) {
    STREAM_ARRAY(stream, *ranges, *count);
    for (int i = 0; i < *count; i++) {
        stream_index(stream, &(*ranges)[i].buffer);
        stream_size(stream, &(*ranges)[i].offset);
        stream_size(stream, &(*ranges)[i].size);
    }
}

static void stream_call(Stream *stream, CpuCall *call) {
    stream_index(stream, &call->module);
    stream_text(stream, &call->symbol);
    STREAM_ARRAY(stream, call->arguments, call->argument_count);
    for (int i = 0; i < call->argument_count; i++)
        stream_reference(stream, &call->arguments[i]);
    int count = STEP_MAX_SIZES;
    while (count > 0 && call->sizes[count - 1] == 0)
        count--;
    stream_int(stream, &count, 0, STEP_MAX_SIZES, "number of sizes");
    for (int i = 0; i < count; i++)
        stream_int64(stream, &call->sizes[i]);
    stream_size(stream, &call->scratch_bytes);
    stream_index(stream, &call->parts);
    stream_double(stream, &call->estimated_us);
    stream_bool(stream, &call->drives_npu);
}

static void stream_job(Stream *stream, NpuJob *job) {
    stream_index(stream, &job->commands);
    STREAM_ARRAY(stream, job->tasks, job->task_count);
    for (int i = 0; i < job->task_count; i++) {
        stream_index(stream, &job->tasks[i].first_word);
        stream_index(stream, &job->tasks[i].words);
    }
    STREAM_ARRAY(stream, job->relocations, job->relocation_count);
    for (int i = 0; i < job->relocation_count; i++) {
        stream_index(stream, &job->relocations[i].word);
        stream_reference(stream, &job->relocations[i].target);
    }
}

static void stream_step(Stream *stream, Step *step) {
    int kind = (int)step->kind;
    stream_text(stream, &step->name);
    stream_int(stream, &kind, STEP_CPU, STEP_RULE, "kind of step");
    step->kind = (StepKind)kind;
    stream_index(stream, &step->queue);
    STREAM_ARRAY(stream, step->waits, step->wait_count);
    for (int i = 0; i < step->wait_count; i++)
        stream_index(stream, &step->waits[i]);
    stream_ranges(stream, &step->reads, &step->read_count);
    stream_ranges(stream, &step->writes, &step->write_count);
    if (step->kind == STEP_NPU)
        stream_job(stream, &step->job);
    else
        stream_call(stream, &step->call);
    if (step->kind == STEP_RULE)
        stream_record(stream, "rule", rknpu_rule_fields, &step->rule);
}

static void stream_program(Stream *stream, Program *program, BlobTable *blobs) {
    stream_index(stream, &program->threads);
    STREAM_ARRAY(stream, program->buffers, program->buffer_count);
    for (int i = 0; i < program->buffer_count; i++)
        stream_buffer(stream, &program->buffers[i], blobs);
    program->modules =
        stream_array(stream, program->modules, &program->module_count, sizeof(Blob *));
    for (int i = 0; i < program->module_count; i++)
        stream_blob(stream, &program->modules[i], false, blobs);
    STREAM_ARRAY(stream, program->steps, program->step_count);
    for (int i = 0; i < program->step_count; i++)
        stream_step(stream, &program->steps[i]);
}

static void stream_formula(Stream *stream, SizeFormula *formula, int symbols) {
    STREAM_ARRAY(stream, formula->terms, formula->term_count);
    for (int i = 0; i < formula->term_count; i++) {
        stream_int64(stream, &formula->terms[i].coefficient);
        for (int symbol = 0; symbol < symbols; symbol++)
            stream_int(stream, &formula->terms[i].powers[symbol], 0, MAX_POWER, "power");
    }
}

static void stream_patch(Stream *stream, Patch *patch, int symbols) {
    int kind = (int)patch->kind;
    stream_int(stream, &kind, PATCH_SIZE, PATCH_OFFSET, "kind of patch");
    patch->kind = (PatchKind)kind;
    stream_index(stream, &patch->step);
    stream_index(stream, &patch->index);
    stream_formula(stream, &patch->value, symbols);
}

static void stream_ports(Stream *stream, Port **ports, int *count, int symbols) {
    STREAM_ARRAY(stream, *ports, *count);
    for (int i = 0; i < *count; i++) {
        Port *port = &(*ports)[i];
        stream_text(stream, &port->name);
        stream_index(stream, &port->type);
        stream_index(stream, &port->buffer);
        stream_int(stream, &port->rank, 0, PORT_MAX_RANK, "rank");
        for (int axis = 0; axis < port->rank; axis++)
            stream_formula(stream, &port->dims[axis], symbols);
    }
}

static void stream_variant(Stream *stream, Variant *variant, int symbols, BlobTable *blobs) {
    for (int i = 0; i < symbols; i++) {
        stream_int64(stream, &variant->ranges[i].low);
        stream_int64(stream, &variant->ranges[i].high);
        stream_int64(stream, &variant->ranges[i].step);
    }
    stream_ports(stream, &variant->inputs, &variant->input_count, symbols);
    stream_ports(stream, &variant->outputs, &variant->output_count, symbols);
    stream_program(stream, &variant->program, blobs);
    STREAM_ARRAY(stream, variant->patches, variant->patch_count);
    for (int i = 0; i < variant->patch_count; i++)
        stream_patch(stream, &variant->patches[i], symbols);
}

void stream_deployment(Stream *stream, Deployment *deployment, BlobTable *blobs) {
    stream_hardware(stream, &deployment->hardware);
    stream_int(stream, &deployment->symbol_count, 0, DEPLOYMENT_MAX_SYMBOLS, "number of symbols");
    for (int i = 0; i < deployment->symbol_count; i++)
        stream_text(stream, &deployment->symbols[i]);
    STREAM_ARRAY(stream, deployment->variants, deployment->variant_count);
    for (int i = 0; i < deployment->variant_count; i++)
        stream_variant(stream, &deployment->variants[i], deployment->symbol_count, blobs);
}
