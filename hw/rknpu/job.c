/* One job: its tasks, their command words and the addresses to relocate. */
#include "hw/rknpu/job.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { INPUT_SURFACE_STRIDE = 0x1080, STRIDE_MASK = 0xFFFFFFF };

typedef struct {
    int partial, row, kernel;
} Tile;

/* Partials are outermost, so that each of them reuses what it can. */
static Tile tile_at(const RknpuPlan *plan, RknpuBlock block, int index) {
    int rows = block.row_end - block.row, kernels = block.kernel_end - block.kernel;
    int partial = index / (rows * kernels), rest = index % (rows * kernels);
    if (plan->order == RKNPU_KEEP_WEIGHTS)
        return (Tile){partial, block.row + rest % rows, block.kernel + rest / rows};
    return (Tile){partial, block.row + rest / kernels, block.kernel + rest % kernels};
}

static RknpuBlock tile_block(Tile tile) {
    return (RknpuBlock){tile.row, tile.row + 1, tile.kernel, tile.kernel + 1};
}

/* What all the operator's tasks have in common. */
static RknpuConv common_task(const JobLayer *layer) {
    const RknpuPlan *plan = layer->plan;
    const RknpuFacts *facts = plan->facts;
    bool int8 = facts->element == 1;
    RknpuMode narrow = int8 ? RKNPU_INT8 : RKNPU_FP16;
    RknpuMode wide = int8 ? RKNPU_INT8_TO_INT32 : RKNPU_FP16_TO_FP32;
    return (RknpuConv){.mode = plan->partials ? wide : narrow,
                       .depthwise = facts->depthwise,
                       .in_w = plan->in_w,
                       .out_w = plan->out_w,
                       .kh = facts->kh,
                       .kw = facts->kw,
                       .stride_h = facts->stride_h,
                       .stride_w = facts->stride_w,
                       .dilation_h = facts->dilation_h,
                       .dilation_w = facts->dilation_w,
                       .pad_l = facts->pad_l,
                       .pad_value = layer->pad_value,
                       .epilogue = plan->partials ? (RknpuEpilogue){0} : *layer->epilogue,
                       .data_banks = plan->data_banks};
}

static void place_input(RknpuConv *task, const RknpuPlan *plan, const InputCube *cube, Tile tile) {
    RknpuRange slice = rknpu_partial_channels(plan, tile.partial);
    size_t row = (size_t)(rknpu_input_rows(plan, tile.row, tile.row + 1).first - cube->first_row);
    size_t channel = (size_t)rknpu_input_channel_range(plan, tile_block(tile)).first + slice.first -
                     cube->first_channel;
    task->in_h = cube->rows - (int)row;
    task->pad_t = tile.row == 0 ? plan->facts->pad_t : 0;
    task->channels = slice.count;
    task->at[RKNPU_AT_INPUT] =
        (uint32_t)(cube->range.offset +
                   (channel * plan->facts->element * cube->rows + row * RKNPU_ATOM) * plan->in_w);
}

static void place_output(RknpuConv *task, const JobLayer *layer, const CoreJob *job, Tile tile) {
    const RknpuPlan *plan = layer->plan;
    int row = rknpu_tile_row(plan, tile.row);
    size_t row_bytes = (size_t)plan->out_w * RKNPU_ATOM;
    task->out_rows = rknpu_tile_row(plan, tile.row + 1) - row;
    if (plan->staged_output) {
        int first = rknpu_tile_row(plan, job->block.row);
        task->out_h = rknpu_tile_row(plan, job->block.row_end) - first;
        task->at[RKNPU_AT_OUTPUT] =
            (uint32_t)(tile.partial * rknpu_partial_bytes(plan, job->block) +
                       rknpu_staged_offset(plan, job->block, tile.kernel) +
                       (row - first) * row_bytes);
        return;
    }
    size_t offset =
        (size_t)rknpu_tile_kernel(plan, tile.kernel) * plan->output_element * plan->facts->pixels +
        row * row_bytes;
    task->out_h = plan->out_h;
    task->at[RKNPU_AT_OUTPUT] = (uint32_t)(job->output.offset + offset);
    task->at[RKNPU_AT_RESIDUAL] = (uint32_t)(layer->residual.offset + offset);
}

/* Each tile is a layer of its own that starts inside larger cubes. */
static RknpuConv make_task(const JobLayer *layer, const CoreJob *job, Tile tile) {
    const RknpuPlan *plan = layer->plan;
    RknpuConv task = common_task(layer);
    int kernel = rknpu_tile_kernel(plan, tile.kernel);
    task.kernels = rknpu_block_kernels(plan, tile_block(tile));
    task.weight_reuse = plan->weight_reuse && tile.row > job->block.row;
    task.data_reuse = plan->data_reuse && tile.kernel > job->block.kernel;
    task.at[RKNPU_AT_WEIGHTS] = (uint32_t)rknpu_weight_offset(plan, tile.partial, kernel);
    task.at[RKNPU_AT_BIAS] = (uint32_t)(kernel * rknpu_operand_bytes(layer->epilogue));
    place_input(&task, plan, &job->input, tile);
    place_output(&task, layer, job, tile);
    return task;
}

/* In words, from one task to the next. */
static int task_pitch(int words) {
    return (int)round_up(words, RKNPU_TASK_ALIGNMENT / 8);
}

/* Encodes COUNT linked tasks into COMMANDS, and lists them and their relocations in NPU_JOB. */
static bool encode_tasks(const JobLayer *layer, const CoreJob *job, int count, uint64_t *commands,
                         NpuJob *npu_job, Error *error) {
    const int buffers[RKNPU_AT_COUNT] = {[RKNPU_AT_INPUT] = job->input.range.buffer,
                                         [RKNPU_AT_WEIGHTS] = layer->weights,
                                         [RKNPU_AT_BIAS] = layer->operands,
                                         [RKNPU_AT_OUTPUT] = job->output.buffer,
                                         [RKNPU_AT_RESIDUAL] = layer->residual.buffer,
                                         [RKNPU_AT_NEXT_TASK] = npu_job->commands};
    for (int index = 0; index < count; index++) {
        RknpuConv task = make_task(layer, job, tile_at(layer->plan, job->block, index));
        int words = rknpu_task_words(&task), first = index * task_pitch(words);
        task.next_words = index + 1 < count ? words : 0;
        task.at[RKNPU_AT_NEXT_TASK] = (uint32_t)(first + task_pitch(words)) * 8;
        RknpuAddresses addresses;
        if (!rknpu_task_encode(&task, commands + first, &addresses, error))
            return false;
        /* The task's input ends where the cube does, but its surfaces lie a whole cube apart. */
        rknpu_words_patch(commands + first, words, INPUT_SURFACE_STRIDE,
                          (uint32_t)(task.in_w * (job->input.rows - 4)) & STRIDE_MASK);
        *ARRAY_PUSH(npu_job->tasks, npu_job->task_count) = (JobTask){first, words};
        for (int i = 0; i < addresses.count; i++) {
            int word = first + addresses.items[i].word;
            *ARRAY_PUSH(npu_job->relocations, npu_job->relocation_count) = (Relocation){
                word, {buffers[addresses.items[i].place], rknpu_word_value(commands[word])}};
        }
    }
    return true;
}

/* A staged output has a buffer for each job, because rocket can wait only for whole buffers. */
static BufferRange add_output(Program *program, const JobLayer *layer, const CoreJob *job) {
    const RknpuPlan *plan = layer->plan;
    if (!plan->staged_output)
        return job->output;
    size_t size = rknpu_partial_bytes(plan, job->block) * max_int(plan->partials, 1);
    int buffer = program_add_npu_buffer(program, "staged_output", BUFFER_TEMPORARY,
                                        rknpu_core_space(layer->plan, layer->core), size, NULL);
    return (BufferRange){buffer, 0, size};
}

static void add_step(Program *program, const JobLayer *layer, CoreJob *job, const NpuJob *npu_job) {
    job->step = program_add_job(program, "convolution", 1 + layer->core, npu_job);
    program_add_read(program, job->step, job->input.range);
    if (layer->plan->facts->fused.residual)
        program_add_read(program, job->step, layer->residual);
    program_add_write(program, job->step, job->output);
}

bool rknpu_add_job(Program *program, const JobLayer *layer, CoreJob *job, Error *error) {
    RknpuConv common = common_task(layer);
    RknpuBlock block = job->block;
    int count = (block.row_end - block.row) * (block.kernel_end - block.kernel) *
                (int)max_int(layer->plan->partials, 1);
    Blob *commands = blob_new((size_t)count * task_pitch(rknpu_task_words(&common)) * 8, error);
    if (!commands)
        return false;
    job->output = add_output(program, layer, job);
    NpuJob npu_job = {.commands = program_add_npu_buffer(program, "commands", BUFFER_CONSTANT,
                                                         rknpu_core_space(layer->plan, layer->core),
                                                         commands->size, commands)};
    bool ok = encode_tasks(layer, job, count, commands->data, &npu_job, error);
    if (ok)
        add_step(program, layer, job, &npu_job);
    free(npu_job.tasks);
    free(npu_job.relocations);
    blob_release(commands);
    return ok;
}
