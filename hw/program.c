#include "hw/program.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

int program_add_buffer(Program *program, const char *name, BufferRole role, size_t size,
                       Blob *content) {
    *ARRAY_PUSH(program->buffers, program->buffer_count) = (Buffer){
        .name = xstrdup(name), .role = role, .size = size, .content = blob_retain(content)};
    return program->buffer_count - 1;
}

int program_add_npu_buffer(Program *program, const char *name, BufferRole role, int space,
                           size_t size, Blob *content) {
    int index = program_add_buffer(program, name, role, size, content);
    program->buffers[index].space = space;
    return index;
}

int program_add_module(Program *program, Blob *code) {
    *ARRAY_PUSH(program->modules, program->module_count) = blob_retain(code);
    return program->module_count - 1;
}

int program_add_call(Program *program, const char *name, const CpuCall *call) {
    Step step = {.name = xstrdup(name), .kind = STEP_CPU, .call = *call};
    step.call.symbol = xstrdup(call->symbol);
    step.call.arguments = xcalloc((size_t)call->argument_count + 1, sizeof(BufferRef));
    for (int i = 0; i < call->argument_count; i++)
        step.call.arguments[i] = call->arguments[i];
    *ARRAY_PUSH(program->steps, program->step_count) = step;
    return program->step_count - 1;
}

int program_add_job(Program *program, const char *name, int queue, const NpuJob *job) {
    NpuJob copy = {job->commands};
    for (int i = 0; i < job->task_count; i++)
        *ARRAY_PUSH(copy.tasks, copy.task_count) = job->tasks[i];
    for (int i = 0; i < job->relocation_count; i++)
        *ARRAY_PUSH(copy.relocations, copy.relocation_count) = job->relocations[i];
    *ARRAY_PUSH(program->steps, program->step_count) =
        (Step){.name = xstrdup(name), .kind = STEP_NPU, .queue = queue, .job = copy};
    return program->step_count - 1;
}

int program_add_rule(Program *program, const char *name, const CpuCall *call,
                     const RknpuRule *rule) {
    int index = program_add_call(program, name, call);
    program->steps[index].kind = STEP_RULE;
    program->steps[index].rule = *rule;
    return index;
}

void program_add_wait(Program *program, int step, int earlier_step) {
    Step *waiter = &program->steps[step];
    *ARRAY_PUSH(waiter->waits, waiter->wait_count) = earlier_step;
}

void program_add_read(Program *program, int step, BufferRange range) {
    Step *reader = &program->steps[step];
    *ARRAY_PUSH(reader->reads, reader->read_count) = range;
}

void program_add_write(Program *program, int step, BufferRange range) {
    Step *writer = &program->steps[step];
    *ARRAY_PUSH(writer->writes, writer->write_count) = range;
}

bool program_uses_npu(const Program *program) {
    for (int i = 0; i < program->buffer_count; i++)
        if (program->buffers[i].space != SPACE_CPU)
            return true;
    return false;
}

void program_free(Program *program) {
    for (int i = 0; i < program->buffer_count; i++) {
        free(program->buffers[i].name);
        blob_release(program->buffers[i].content);
    }
    for (int i = 0; i < program->module_count; i++)
        blob_release(program->modules[i]);
    for (int i = 0; i < program->step_count; i++) {
        Step *step = &program->steps[i];
        free(step->name);
        free(step->waits);
        free(step->reads);
        free(step->writes);
        free(step->job.tasks);
        free(step->job.relocations);
        free(step->call.symbol);
        free(step->call.arguments);
    }
    free(program->buffers);
    free(program->modules);
    free(program->steps);
    *program = (Program){0};
}
