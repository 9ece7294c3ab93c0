/* The CPU steps before and after jobs. */
#include "kernels/rknpu/emitter.h"

static BufferRef start_of(BufferRange range) {
    return (BufferRef){range.buffer, range.offset};
}

static int surfaces_of(const RknpuPlan *plan, int channels) {
    return channels / (RKNPU_ATOM / plan->facts->element);
}

/* The outputs of WANTED whose tap, at output * STRIDE + OFFSET, lies within an input of EXTENT. */
static RknpuRange inside(RknpuRange wanted, int stride, int64_t offset, int extent) {
    int64_t end = wanted.first + wanted.count;
    int64_t low = clamp_int(ceil_div(max_int(-offset, 0), stride), wanted.first, end);
    int64_t high = clamp_int(ceil_div(max_int(extent - offset, 0), stride), low, end);
    return (RknpuRange){(int)low, (int)(high - low)};
}

/* Completes COPY, whose target is set for ROWS, with the pixels that one tap reads. */
static void aim_at_tap(HostCopy *copy, const Op *op, BufferRef input, RknpuRange rows, int tap) {
    int height = op->kind == OP_MATMUL ? op->batch * op->in_w : op->in_h;
    int width = op->kind == OP_MATMUL ? 1 : op->in_w;
    int64_t down = (int64_t)(tap / op->kw) * op->dilation_h - op->pad_t;
    int64_t across = (int64_t)(tap % op->kw) * op->dilation_w - op->pad_l;
    RknpuRange y = inside(rows, op->stride_h, down, height);
    RknpuRange x = inside((RknpuRange){0, copy->columns}, op->stride_w, across, width);
    if (y.count == 0 || x.count == 0)
        return;
    copy->source = host_view(input, height, width, 0, (int64_t)y.first * op->stride_h + down,
                             (int64_t)x.first * op->stride_w + across);
    copy->source.row_pitch *= op->stride_h;
    copy->top = y.first - rows.first;
    copy->left = x.first;
    copy->inner_rows = y.count;
    copy->inner_columns = x.count;
}

static void unfold_input(const Emitter *emitter, RknpuBlock block, BufferRef input,
                         const InputCube *cube) {
    const Op *op = &emitter->space->op;
    const RknpuPlan *plan = &emitter->plan;
    const RknpuFacts *facts = plan->facts;
    RknpuRange rows = rknpu_unfolded_rows(op, plan, block);
    int width = rknpu_unfolded_width(op), taps = op->kh * op->kw, run = op->in_c / facts->bundles;
    HostView target = host_view(start_of(cube->range), 0, width, 0, rows.first, 0);
    target.surface_pitch = (int64_t)plan->in_h * plan->in_w;
    int bundles = rknpu_input_channel_range(plan, block).count / facts->channels;
    for (int bundle = 0; bundle < bundles; bundle++) {
        for (int tap = 0; tap < taps; tap++) {
            HostCopy copy = {
                .dtype = op->dtype,
                .target = target,
                .rows = rows.count,
                .columns = width,
                .column_step = op->stride_w,
                .groups = 1,
                .channels = run,
                .fill_channels = tap == taps - 1 ? facts->channels - taps * run : 0,
                .source_channel = (cube->first_channel / facts->channels + bundle) * run,
                .target_channel = bundle * facts->channels + tap * run,
                .fill = op->dtype == DTYPE_INT8 ? emitter->constants->input.zero_point : 0};
            aim_at_tap(&copy, op, input, rows, tap);
            host_add_copy(emitter->build, emitter->space, &copy);
        }
    }
}

static void copy_input(const Emitter *emitter, int channels, BufferRef input,
                       const InputCube *cube) {
    const RknpuPlan *plan = &emitter->plan;
    HostView source = host_view(input, plan->in_h, plan->in_w,
                                surfaces_of(plan, cube->first_channel), cube->first_row, 0);
    HostView target = host_view(start_of(cube->range), cube->rows, plan->in_w, 0, 0, 0);
    HostCopy copy = host_plain_copy(emitter->space->op.dtype, source, target,
                                    surfaces_of(plan, channels), cube->rows, plan->in_w);
    host_add_copy(emitter->build, emitter->space, &copy);
}

InputCube rknpu_emit_input(const Emitter *emitter, int core, int image) {
    const RknpuPlan *plan = &emitter->plan;
    BufferRange input = emitter_image(emitter, OPERAND_INPUT, image);
    InputCube cube = {.range = input, .rows = plan->in_h};
    if (!rknpu_stages_input(plan, core))
        return cube;
    RknpuBlock block = rknpu_core_block(plan, core);
    RknpuRange channels = rknpu_input_channel_range(plan, block);
    size_t size = rknpu_staged_input_bytes(plan, block);
    int buffer = program_add_npu_buffer(&emitter->build->program, "staged_input", BUFFER_TEMPORARY,
                                        rknpu_core_space(&emitter->plan, core), size, NULL);
    cube.range = (BufferRange){buffer, 0, size};
    cube.first_channel = channels.first;
    if (plan->facts->unfolded) {
        unfold_input(emitter, block, start_of(input), &cube);
        return cube;
    }
    RknpuRange rows = rknpu_input_rows(plan, block.row, block.row_end);
    cube.first_row = rows.first;
    cube.rows = rows.count;
    copy_input(emitter, channels.count, start_of(input), &cube);
    return cube;
}

/* Tiles have the full width, so each surface of one is a single run of pixels. */
static void finish_cube(const Emitter *emitter, const CoreJob *job, RknpuBlock cube) {
    const RknpuPlan *plan = &emitter->plan;
    int pixels = plan->facts->pixels, first = rknpu_tile_row(plan, cube.row) * plan->out_w;
    int surface = surfaces_of(plan, rknpu_tile_kernel(plan, cube.kernel));
    int64_t staged_pixels = rknpu_block_pixels(plan, cube);
    BufferRef source = {job->output.buffer, rknpu_staged_offset(plan, job->block, cube.kernel)};
    BufferRef target = start_of(emitter_image(emitter, OPERAND_OUTPUT, job->image));
    BufferRef residual = start_of(emitter_image(emitter, OPERAND_RESIDUAL, job->image));
    HostFinish finish = {.epilogue = plan->host,
                         .constants = emitter->host_constants,
                         .surfaces = surfaces_of(plan, rknpu_block_kernels(plan, cube)),
                         .rows = 1,
                         .columns = (int)min_int(staged_pixels, pixels),
                         .first_surface = surface,
                         .source = host_view(source, 1, staged_pixels, 0, 0, 0),
                         .residual = host_view(residual, 1, pixels, surface, 0, first),
                         .target = host_view(target, 1, pixels, surface, 0, first),
                         .partial_pitch =
                             (int64_t)(rknpu_partial_bytes(plan, job->block) / RKNPU_ATOM)};
    program_add_wait(&emitter->build->program,
                     host_add_finish(emitter->build, emitter->space, &finish), job->step);
}

void rknpu_emit_finish(const Emitter *emitter, const CoreJob *job) {
    RknpuBlock cube = job->block;
    for (; cube.kernel < job->block.kernel_end; cube.kernel = cube.kernel_end) {
        cube.kernel_end =
            emitter->plan.facts->shared_cube ? job->block.kernel_end : cube.kernel + 1;
        finish_cube(emitter, job, cube);
    }
}
