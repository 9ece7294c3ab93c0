#include "tuner/explain/code.h"

#include "hw/rknpu/task.h"
#include "kernels/checked.h"
#include "kernels/sample.h"
#include "tuner/targets.h"

/* Emits CONFIG on seeded constants, with plain tensors that have no content. */
static bool emit(const Space *space, const Config *config, Build *build, Error *error) {
    static const char *const names[OPERAND_COUNT] = {"input", "b", "residual", "output"};
    const Op *op = &space->op;
    const int64_t elements[OPERAND_COUNT] = {
        op_input_elements(op), op->const_b ? 0 : op_weight_elements(op),
        op->residual ? op_output_elements(op) : 0, op_output_elements(op)};
    Bindings bindings = {0};
    for (int i = 0; i < OPERAND_COUNT; i++)
        if (elements[i])
            bindings.tensors[i].buffer = program_add_buffer(
                &build->program, names[i], i == OPERAND_OUTPUT ? BUFFER_OUTPUT : BUFFER_INPUT,
                (size_t)elements[i] * (size_t)dtype_size(op->dtype), NULL);
    Sample sample;
    bool ok = sample_draw(op, 1, &sample, error) &&
              space->generator->emit(space, config, &sample.constants, &bindings, build, error);
    sample_free(&sample);
    return ok;
}

typedef struct {
    const NpuJob *job;
    const uint64_t *words;
    JobTask place;
} ListedTask;

/* What the task's word INDEX points to, or NULL. */
static const BufferRef *target_of(const ListedTask *task, int index) {
    for (int i = 0; i < task->job->relocation_count; i++)
        if (task->job->relocations[i].word == task->place.first_word + index)
            return &task->job->relocations[i].target;
    return NULL;
}

static bool is_same_word(const ListedTask *a, const ListedTask *b, int index) {
    if (a->words[index] != b->words[index])
        return false;
    const BufferRef *left = target_of(a, index), *right = target_of(b, index);
    return left && right ? left->buffer == right->buffer : left == right;
}

/* Lists the words that differ from BEFORE's, or all if that is NULL. */
static void list_words(const Program *program, const ListedTask *task, const ListedTask *before,
                       Text *text) {
    for (int i = 0, next; i < task->place.words; i = next) {
        next = i + 1;
        if (before && is_same_word(task, before, i))
            continue;
        text_printf(text, "// ");
        next = rknpu_word_describe(task->words, task->place.words, i, text);
        const BufferRef *target = target_of(task, i);
        if (target)
            text_printf(text, " -> %s#%d + %zu", program->buffers[target->buffer].name,
                        target->buffer, target->offset);
        text_printf(text, "\n");
    }
}

/* LAST is the task listed before, which starts zeroed. */
static void list_job(const Program *program, const NpuJob *job, ListedTask *last, Text *text) {
    const uint64_t *words = program->buffers[job->commands].content->data;
    for (int i = 0; i < job->task_count; i++) {
        ListedTask task = {job, words + job->tasks[i].first_word, job->tasks[i]};
        bool alike = last->job && last->place.words == task.place.words;
        text_printf(text, "// task %d: %d words%s\n", i, task.place.words,
                    alike ? ", as in the task before except for" : "");
        list_words(program, &task, alike ? last : NULL, text);
        *last = task;
    }
}

static void list_steps(const Program *program, Text *text) {
    ListedTask last = {0};
    for (int i = 0; i < program->step_count; i++) {
        const Step *step = &program->steps[i];
        if (step->kind == STEP_NPU)
            text_printf(text, "// step %d: a job of %d tasks on core %d", i, step->job.task_count,
                        step->queue - 1);
        else
            text_printf(text, "// step %d: %s in %d parts", i, step->call.symbol, step->call.parts);
        for (int wait = 0; wait < step->wait_count; wait++)
            text_printf(text, "%s %d", wait ? "," : ", after step", step->waits[wait]);
        text_printf(text, "\n");
        if (step->kind == STEP_NPU)
            list_job(program, &step->job, &last, text);
    }
}

bool code_describe(const Space *space, const Config *config, Text *text, Error *error) {
    Build build = {.checked = checked_is_marked(space->hardware)};
    bool ok = emit(space, config, &build, error);
    if (ok) {
        list_steps(&build.program, text);
        text_printf(text, "%s", text_string(&build.source));
    }
    build_free(&build);
    return ok;
}

bool code_simulate(const Space *space, const Config *config, DmaCounts *counts, DmaTrace *trace,
                   Error *error) {
    Build build = {.checked = checked_is_marked(space->hardware)};
    Hardware here; /* the built-in chip's CPU is this machine's */
    bool ok = hardware_load("npu-256", &here, error) && emit(space, config, &build, error) &&
              build_compile(&build, &here.cpu, error) &&
              dma_simulate(&build.program, &space->hardware->dma, NULL, counts, trace, error);
    build_free(&build);
    return ok;
}

bool code_replay(const Hardware *hardware, const TableEntry *entry, DmaCounts *counts,
                 DmaTrace *trace, Error *error) {
    Space space;
    if (!space_open(&space, target_for_op(hardware, &entry->op)->generator, hardware, &entry->op,
                    entry->threads, error))
        return false;
    Config config;
    cJSON *knobs = cJSON_Parse(entry->config);
    bool ok = config_from_json(&space, knobs, &config, error) &&
              code_simulate(&space, &config, counts, trace, error);
    cJSON_Delete(knobs);
    space_close(&space);
    return ok;
}
