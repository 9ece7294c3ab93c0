#include "kernels/rknpu/host_step.h"

#include <assert.h>
#include <string.h>

#include "kernels/cpu/prelude.h"
#include "kernels/cpu/prelude/scalars.h"
#include "kernels/rknpu/prelude/host_shapes.h"

enum {
    ATOM = 16,
    PADDING_CHANNELS = 64,
    SCRATCH_BYTES = 257 * 64 + 256, /* a piece of summed words, and the vector that ends it */
};

static_assert(sizeof(FinishShape) <= sizeof(int64_t[STEP_MAX_SIZES]) &&
                  sizeof(CopyShape) <= sizeof(int64_t[STEP_MAX_SIZES]),
              "a shape travels in a step's sizes");

static const char shapes_source[] = {
#include "kernels/rknpu/prelude/host_shapes.h.inc"
};
static const char finish_source[] = {
#include "kernels/rknpu/prelude/host_finish.h.inc"
};
static const char copy_source[] = {
#include "kernels/rknpu/prelude/host_copy.h.inc"
};
static const char plain_shapes_source[] = {
#include "hw/rknpu/plain_shapes.h.inc"
};
static const char plain_source[] = {
#include "kernels/rknpu/prelude/host_plain.h.inc"
};

static const char *const activation_symbols[ACTIVATION_COUNT] = {
    [ACTIVATION_NONE] = "NONE",
    [ACTIVATION_RELU] = "RELU",
    [ACTIVATION_RELU6] = "RELU6",
    [ACTIVATION_CLIP] = "CLIP",
    [ACTIVATION_LEAKY_RELU] = "LEAKY_RELU",
    [ACTIVATION_SILU] = "SILU",
    [ACTIVATION_SIGMOID] = "SIGMOID",
    [ACTIVATION_GELU] = "GELU",
    [ACTIVATION_HARDSWISH] = "HARDSWISH",
    [ACTIVATION_HARDSIGMOID] = "HARDSIGMOID",
    [ACTIVATION_TANH] = "TANH",
};

/* Once for each source: a network's steps are spread over several. */
static void add_source(Build *build, Isa isa) {
    if (strstr(text_string(&build->source), "void npu_finish_int8("))
        return;
    cpu_start_source(build, isa);
    text_printf(&build->source, "\nenum { ");
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        text_printf(&build->source, "%s, ", activation_symbols[i]);
    text_printf(&build->source, "};\n\n%s\n%s\n%s\n", shapes_source, finish_source, copy_source);
}

void host_add_rule_source(Build *build, Isa isa) {
    add_source(build, isa);
    if (!strstr(text_string(&build->source), "void npu_unpack("))
        text_printf(&build->source, "%s\n%s\n", plain_shapes_source, plain_source);
}

static Scalars make_scalars(const Space *space, const OpConstants *constants) {
    Scalars scalars = {.alpha = constants->alpha, .beta = constants->beta};
    if (space->op.dtype != DTYPE_INT8)
        return scalars;
    scalars.linear_zero = constants->linear.zero_point;
    scalars.linear_low = constants->q_min;
    scalars.linear_high = (float)(constants->q_max - scalars.linear_zero);
    int8_t table[256];
    for (int level = INT8_MIN; level <= INT8_MAX; level++)
        table[level + 128] =
            constants->table[clamp_int(level, constants->q_min, constants->q_max) + 128];
    cpu_pack_table(space->hardware->cpu.isa, table, scalars.table);
    if (space->op.residual) {
        scalars.activated_zero = constants->activated.zero_point;
        scalars.activated_gain = constants->activated.scale / constants->output.scale;
        scalars.residual_zero = constants->residual.zero_point;
        scalars.residual_gain = constants->residual.scale / constants->output.scale;
        scalars.output_zero = constants->output.zero_point;
        scalars.output_high = (float)(INT8_MAX - scalars.output_zero);
    }
    return scalars;
}

static void pack_channel(DType dtype, const HostChannels *channels, int k,
                         SurfaceValues *surfaces) {
    if (dtype != DTYPE_INT8) {
        for (int i = k % 8; channels->bias && i < 24; i += 8)
            surfaces[k / 8].float_bias[i] = ((const float *)channels->bias)[k];
        return;
    }
    SurfaceValues *values = &surfaces[k / ATOM];
    values->integer.bias[k % ATOM] = channels->bias ? ((const int32_t *)channels->bias)[k] : 0;
    values->integer.gain[k % ATOM] = channels->gains ? channels->gains[k]
                                     : channels->multipliers
                                         ? ldexp(channels->multipliers[k], -channels->channel_shift)
                                         : 1;
}

bool host_add_constants(Build *build, const Space *space, const OpConstants *constants,
                        const HostChannels *channels, BufferRef *result, Error *error) {
    DType dtype = space->op.dtype;
    int64_t surfaces =
        channels ? ceil_div(channels->count + PADDING_CHANNELS, ATOM / (int)dtype_size(dtype)) : 0;
    Blob *blob = blob_new(sizeof(HostConstants) + (size_t)surfaces * sizeof(SurfaceValues), error);
    if (!blob)
        return false;
    HostConstants *packed = blob->data;
    packed->scalars = make_scalars(space, constants);
    if (channels) {
        packed->output_gain = ldexp(channels->multiplier, -channels->shift);
        for (int k = 0; k < channels->count; k++)
            pack_channel(dtype, channels, k, packed->surfaces);
    }
    *result = (BufferRef){.buffer = program_add_buffer(&build->program, "host_constants",
                                                       BUFFER_CONSTANT, blob->size, blob)};
    blob_release(blob);
    return true;
}

static Pitches pitches_of(HostView view) {
    return (Pitches){(int)view.row_pitch, (int)view.surface_pitch};
}

/* From the view's first atom to the last of so many surfaces, rows and columns. */
static BufferRange hull(HostView view, int64_t surfaces, int64_t rows, int64_t columns) {
    int64_t atoms = (surfaces - 1) * view.surface_pitch + (rows - 1) * view.row_pitch + columns;
    return (BufferRange){view.at.buffer, view.at.offset, (size_t)atoms * ATOM};
}

/* Completes CALL, whose symbol, arguments and sizes are set. */
static int add_step(Build *build, const Space *space, CpuCall *call, HostCost cost, int64_t atoms) {
    const CpuDescription *cpu = &space->hardware->cpu;
    add_source(build, cpu->isa);
    call->parts = host_step_threads(space->threads, cost, atoms);
    call->estimated_us = host_step_us(cpu, space->threads, cost, atoms);
    return program_add_call(&build->program, call->symbol, call);
}

static FinishShape finish_shape(const HostFinish *finish) {
    const HostEpilogue *epilogue = &finish->epilogue;
    FinishShape shape = {.surfaces = finish->surfaces,
                         .rows = finish->rows,
                         .columns = finish->columns,
                         .first_surface = finish->first_surface,
                         .source = pitches_of(finish->source),
                         .residual =
                             pitches_of(epilogue->residual ? finish->residual : finish->target),
                         .target = pitches_of(finish->target),
                         .partials = epilogue->partials,
                         .partial_pitch = (int)finish->partial_pitch,
                         .activation = epilogue->activation,
                         .has_bias = epilogue->bias,
                         .has_residual = epilogue->residual,
                         .residual_relu = epilogue->residual_relu};
    if (shape.source.row == shape.columns && shape.residual.row == shape.columns &&
        shape.target.row == shape.columns) {
        shape.columns *= shape.rows;
        shape.rows = 1;
    }
    return shape;
}

int host_add_finish(Build *build, const Space *space, const HostFinish *finish) {
    const HostEpilogue *epilogue = &finish->epilogue;
    int surfaces = finish->surfaces, rows = finish->rows, columns = finish->columns;
    BufferRef arguments[] = {finish->source.at, finish->target.at, finish->constants,
                             finish->residual.at};
    CpuCall call = {.symbol = epilogue->dtype == DTYPE_INT8 ? "npu_finish_int8" : "npu_finish_fp16",
                    .arguments = arguments,
                    .argument_count = 3 + epilogue->residual,
                    .scratch_bytes = epilogue->partials ? SCRATCH_BYTES : 0};
    FinishShape shape = finish_shape(finish);
    memcpy(call.sizes, &shape, sizeof shape);
    int step = add_step(build, space, &call, host_finish_cost(epilogue),
                        (int64_t)surfaces * rows * columns);

    int widening = epilogue->partials ? 4 / (int)dtype_size(epilogue->dtype) : 1;
    BufferRange source = hull(finish->source, (int64_t)surfaces * widening, rows, columns);
    source.size += (size_t)(max_int(epilogue->partials - 1, 0) * finish->partial_pitch) * ATOM;
    program_add_read(&build->program, step, source);
    if (epilogue->residual)
        program_add_read(&build->program, step, hull(finish->residual, surfaces, rows, columns));
    program_add_write(&build->program, step, hull(finish->target, surfaces, rows, columns));
    return step;
}

/* The same copy, with views that start at the first surfaces that it touches. */
static HostCopy skip_surfaces(HostCopy copy) {
    int lanes = ATOM / (int)dtype_size(copy.dtype);
    copy.source.at.offset +=
        (size_t)(copy.source_channel / lanes * copy.source.surface_pitch) * ATOM;
    copy.target.at.offset +=
        (size_t)(copy.target_channel / lanes * copy.target.surface_pitch) * ATOM;
    copy.source_channel %= lanes;
    copy.target_channel %= lanes;
    return copy;
}

static CopyShape copy_shape(const HostCopy *copy) {
    int element = (int)dtype_size(copy->dtype);
    CopyShape shape = {
        .rows = copy->rows,
        .columns = copy->columns,
        .top = copy->top,
        .left = copy->left,
        .inner_rows = copy->inner_rows,
        .inner_columns = copy->inner_columns,
        .source = pitches_of(copy->source),
        .target = pitches_of(copy->target),
        .column_step = copy->column_step,
        .groups = copy->groups,
        .run = copy->channels * element,
        .filled_run = (copy->channels + copy->fill_channels) * element,
        .source_group_pitch = copy->source_group_pitch * element,
        .source_start = (uint8_t)(copy->source_channel * element),
        .target_start = (uint8_t)(copy->target_channel * element),
        .fill = {(uint8_t)copy->fill, (uint8_t)((unsigned)copy->fill >> (8 * element - 8))}};
    if (shape.left == 0 && shape.inner_columns == shape.columns && shape.column_step == 1 &&
        shape.source.row == shape.columns && shape.target.row == shape.columns) {
        shape.left = shape.top * shape.columns;
        shape.inner_columns *= shape.inner_rows;
        shape.columns *= shape.rows;
        shape.top = 0;
        shape.rows = shape.inner_rows = 1;
    }
    return shape;
}

static bool regroups(const CopyShape *shape) {
    return shape->source_start != shape->target_start ||
           (shape->groups > 1 && (shape->filled_run % ATOM || shape->source_group_pitch % ATOM));
}

int host_add_copy(Build *build, const Space *space, const HostCopy *copy) {
    HostCopy near = skip_surfaces(*copy);
    CopyShape shape = copy_shape(&near);
    bool reads = near.inner_rows > 0 && near.inner_columns > 0 && near.channels > 0;
    BufferRef arguments[] = {reads ? near.source.at : near.target.at, near.target.at};
    CpuCall call = {.symbol = "npu_copy", .arguments = arguments, .argument_count = 2};
    if (!reads)
        shape.inner_rows = 0;
    memcpy(call.sizes, &shape, sizeof shape);
    int64_t surfaces =
        ceil_div(shape.target_start + (int64_t)shape.groups * shape.filled_run, ATOM);
    int step = add_step(build, space, &call, host_copy_cost(regroups(&shape)),
                        surfaces * near.rows * near.columns);

    int64_t source_bytes =
        shape.source_start + (int64_t)(shape.groups - 1) * shape.source_group_pitch + shape.run;
    if (reads)
        program_add_read(&build->program, step,
                         hull(near.source, ceil_div(source_bytes, ATOM), near.inner_rows,
                              (int64_t)(near.inner_columns - 1) * near.column_step + 1));
    program_add_write(&build->program, step, hull(near.target, surfaces, near.rows, near.columns));
    return step;
}
