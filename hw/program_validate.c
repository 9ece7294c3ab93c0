#include "hw/program.h"
#include "hw/rknpu/expand.h"

static bool validate_buffer(const Buffer *buffer, Error *error) {
    if (buffer->size > BUFFER_MAX_BYTES)
        return fail_input(error, "%zu bytes are more than the limit of %zu", buffer->size,
                          BUFFER_MAX_BYTES);
    if (buffer->space < 0 || buffer->space > NPU_MAX_CORES)
        return fail_input(error, "there is no address space %d", buffer->space);
    if (buffer->role == BUFFER_CONSTANT && !buffer->content)
        return fail_input(error, "a constant needs content");
    if (buffer->content && buffer->content->size != buffer->size)
        return fail_input(error, "it has %zu bytes but its content has %zu", buffer->size,
                          buffer->content->size);
    return true;
}

static bool validate_range(const Program *program, BufferRange range, Error *error) {
    if (range.buffer < 0 || range.buffer >= program->buffer_count)
        return fail_input(error, "there is no buffer %d", range.buffer);
    const Buffer *buffer = &program->buffers[range.buffer];
    if (range.offset > buffer->size)
        return fail_input(error, "offset %zu is outside buffer '%s'", range.offset, buffer->name);
    if (range.size > buffer->size - range.offset)
        return fail_input(error, "%zu bytes from offset %zu overrun buffer '%s'", range.size,
                          range.offset, buffer->name);
    return true;
}

static bool validate_reference(const Program *program, BufferRef reference, Error *error) {
    return validate_range(program, (BufferRange){reference.buffer, reference.offset}, error);
}

static bool validate_call(const Program *program, const Step *step, Error *error) {
    const CpuCall *call = &step->call;
    if (step->queue != 0)
        return fail_input(error, "a CPU step belongs on queue 0, not %d", step->queue);
    if (call->module < 0 || call->module >= program->module_count)
        return fail_input(error, "there is no module %d", call->module);
    if (call->parts < 1)
        return fail_input(error, "it has %d parts and needs at least one", call->parts);
    if (call->scratch_bytes > BUFFER_MAX_BYTES)
        return fail_input(error, "%zu bytes of scratch are too many", call->scratch_bytes);
    if (!(call->estimated_us >= 0))
        return fail_input(error, "its estimate of %g us is not a time", call->estimated_us);
    for (int i = 0; i < call->argument_count; i++)
        if (!validate_reference(program, call->arguments[i], error))
            return fail_within(error, "argument %d", i);
    return true;
}

static bool lists_buffer(const BufferRange *ranges, int count, int buffer) {
    for (int i = 0; i < count; i++)
        if (ranges[i].buffer == buffer)
            return true;
    return false;
}

/* Whether the job of STEP may use buffer INDEX. */
static bool validate_use(const Program *program, const Step *step, int index, Error *error) {
    const Buffer *buffer = &program->buffers[index];
    int space = program->buffers[step->job.commands].space;
    if (buffer->space != space)
        return fail_input(error, "buffer '%s' is in space %d, but the job's commands are in %d",
                          buffer->name, buffer->space, space);
    if (buffer->role != BUFFER_CONSTANT && !lists_buffer(step->reads, step->read_count, index) &&
        !lists_buffer(step->writes, step->write_count, index))
        return fail_input(error, "buffer '%s' is listed as neither read nor written", buffer->name);
    return true;
}

static bool validate_uses(const Program *program, const Step *step, int words, Error *error) {
    for (int i = 0; i < step->job.relocation_count; i++) {
        const Relocation *relocation = &step->job.relocations[i];
        if (relocation->word < 0 || relocation->word >= words)
            return fail_input(error, "relocation %d: there is no word %d", i, relocation->word);
        if (!validate_reference(program, relocation->target, error) ||
            !validate_use(program, step, relocation->target.buffer, error))
            return fail_within(error, "relocation %d", i);
    }
    bool ok = true;
    for (int i = 0; ok && i < step->read_count; i++)
        ok = validate_use(program, step, step->reads[i].buffer, error);
    for (int i = 0; ok && i < step->write_count; i++)
        ok = validate_use(program, step, step->writes[i].buffer, error);
    return ok;
}

static bool validate_job(const Program *program, const Step *step, Error *error) {
    const NpuJob *job = &step->job;
    if (step->queue < 1 || step->queue > NPU_MAX_CORES)
        return fail_input(error, "a job belongs on queues 1 to %d, not %d", NPU_MAX_CORES,
                          step->queue);
    if (!validate_reference(program, (BufferRef){job->commands}, error))
        return fail_within(error, "commands");
    const Buffer *commands = &program->buffers[job->commands];
    if (commands->role != BUFFER_CONSTANT || commands->space == SPACE_CPU)
        return fail_input(error, "commands '%s' must be a constant in an NPU space",
                          commands->name);
    if (job->task_count < 1 || step->write_count < 1)
        return fail_input(error, "a job needs a task, and something that it writes");
    int words = (int)(commands->size / sizeof(uint64_t));
    for (int i = 0; i < job->task_count; i++) {
        JobTask task = job->tasks[i];
        if (task.first_word < 0 || task.words < 1 || task.words > words - task.first_word)
            return fail_input(error, "task %d: %d words from word %d are not within buffer '%s'", i,
                              task.words, task.first_word, commands->name);
    }
    return validate_uses(program, step, words, error);
}

static bool validate_accesses(const Program *program, const Step *step, Error *error) {
    for (int i = 0; i < step->read_count; i++)
        if (!validate_range(program, step->reads[i], error))
            return fail_within(error, "read %d", i);
    for (int i = 0; i < step->write_count; i++) {
        if (!validate_range(program, step->writes[i], error))
            return fail_within(error, "write %d", i);
        const Buffer *buffer = &program->buffers[step->writes[i].buffer];
        if (buffer->role == BUFFER_CONSTANT)
            return fail_input(error, "write %d: buffer '%s' is a constant", i, buffer->name);
    }
    return true;
}

static bool validate_step(const Program *program, int index, Error *error) {
    const Step *step = &program->steps[index];
    for (int i = 0; i < step->wait_count; i++)
        if (step->waits[i] < 0 || step->waits[i] >= index)
            return fail_input(error, "it waits for step %d, which is not an earlier one",
                              step->waits[i]);
    return validate_accesses(program, step, error) &&
           (step->kind == STEP_NPU ? validate_job : validate_call)(program, step, error) &&
           (step->kind != STEP_RULE || rknpu_validate_rule_step(program, step, error));
}

bool program_validate(const Program *program, Error *error) {
    if (program->threads < 0 || program->threads > PROGRAM_MAX_THREADS)
        return fail_input(error, "a program may use up to %d threads, not %d", PROGRAM_MAX_THREADS,
                          program->threads);
    for (int i = 0; i < program->buffer_count; i++)
        if (!validate_buffer(&program->buffers[i], error))
            return fail_within(error, "buffer '%s'", program->buffers[i].name);
    for (int i = 0; i < program->step_count; i++)
        if (!validate_step(program, i, error))
            return fail_within(error, "step '%s'", program->steps[i].name);
    return true;
}
