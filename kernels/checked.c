#include "kernels/checked.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "kernels/cpu/prelude.h"
#include "kernels/cpu/prelude/sum_shape.h"

enum { LEVEL_SPAN = 255 }; /* the most by which an int8 value differs from a zero point */

static const char mark[] = "checked kernels on ";

const char checked_note[] =
    "These kernels are checked, and so slow: do not compare their times with ordinary ones.";

bool checked_is_marked(const Hardware *hardware) {
    return strncmp(hardware->identity, mark, sizeof mark - 1) == 0;
}

void checked_mark(Hardware *hardware) {
    if (checked_is_marked(hardware))
        return;
    char *identity = xprintf("%s%s", mark, hardware->identity);
    snprintf(hardware->identity, sizeof hardware->identity, "%s", identity);
    free(identity);
}

static bool check_quantisation(const Op *op, const OpConstants *constants, Error *error) {
    const struct {
        const char *name;
        int level;
    } levels[] = {{"the input's zero point", constants->input.zero_point},
                  {"the result's zero point", constants->linear.zero_point},
                  {"the residual's zero point", op->residual ? constants->residual.zero_point : 0},
                  {"the output's zero point", op->residual ? constants->output.zero_point : 0},
                  {"the lowest level", constants->q_min},
                  {"the highest level", constants->q_max}};
    for (int i = 0; i < COUNT_OF(levels); i++)
        if (levels[i].level < INT8_MIN || levels[i].level > INT8_MAX)
            return fail_work(error, "assertion failed: range: %s, %d, is outside [-128, 127]",
                             levels[i].name, levels[i].level);
    for (int k = 0; k < op->out_c; k++)
        if (!isfinite(op_gain(constants, k)))
            return fail_work(error, "assertion failed: range: channel %d is scaled by %g", k,
                             (double)op_gain(constants, k));
    return true;
}

static SumChannel channel_of(const Op *op, const OpConstants *constants, int k) {
    return (SumChannel){((const int32_t *)constants->bias)[k],
                        op->asymmetric_weights ? constants->weight_zero_points[k] : 0};
}

static bool can_overflow(const Op *op, const OpConstants *constants) {
    if (op->varying & VARY_IN_C)
        return true;
    const int8_t *weights = constants->weights;
    int64_t reduction = op_reduction(op);
    for (int k = 0; k < op->out_c; k++) {
        SumChannel channel = channel_of(op, constants, k);
        int64_t total = op->const_b ? 0 : reduction * LEVEL_SPAN;
        for (int64_t i = 0; op->const_b && i < reduction; i++)
            total += labs(weights[k * reduction + i] - channel.weight_zero);
        if (total * LEVEL_SPAN + labs(channel.bias) > INT32_MAX)
            return true;
    }
    return false;
}

static int distinct_channels(const Op *op) {
    return op->varying & VARY_OUT_C ? 1 : op->out_c;
}

static Blob *describe_channels(const Op *op, const OpConstants *constants, Error *error) {
    Blob *blob = blob_new((size_t)distinct_channels(op) * sizeof(SumChannel), error);
    for (int k = 0; blob && k < distinct_channels(op); k++)
        ((SumChannel *)blob->data)[k] = channel_of(op, constants, k);
    return blob;
}

/* B_PITCH is as in Bindings. */
static SumShape describe_sums(const Op *op, const OpConstants *constants, TensorPitches input,
                              int b_pitch, TensorPitches output) {
    int b_row = b_pitch ? b_pitch : op->out_c;
    return (SumShape){.batch = op->batch,
                      .in_h = op->in_h,
                      .in_w = op->in_w,
                      .out_c = op->out_c,
                      .kh = op->kh,
                      .kw = op->kw,
                      .depth = op->in_c / op->groups,
                      .group_outputs = op->out_c / op->groups,
                      .stride_h = op->stride_h,
                      .stride_w = op->stride_w,
                      .dilation_h = op->dilation_h,
                      .dilation_w = op->dilation_w,
                      .pad_t = op->pad_t,
                      .pad_l = op->pad_l,
                      .pad_b = op->pad_b,
                      .pad_r = op->pad_r,
                      .input_zero = constants->input.zero_point,
                      .image_pixels = input.image_pixels,
                      .image_pitch = input.image,
                      .pixel_pitch = input.pixel,
                      .surface_pitch = input.surface,
                      .weight_image_pitch = op->const_b ? 0 : op_reduction(op) * b_row,
                      .weight_channel_pitch = op->const_b ? op_reduction(op) : 1,
                      .weight_pitch = op->const_b ? 1 : b_row,
                      .channel_step = !(op->varying & VARY_OUT_C),
                      .output_image_pixels = output.image_pixels,
                      .output_image_pitch = output.image,
                      .output_pixel_pitch = output.pixel,
                      .output_surface_pitch = output.surface};
}

bool checked_add_sums(const Space *space, const OpConstants *constants, const Bindings *bindings,
                      TensorPitches input, TensorPitches output, Build *build, Error *error) {
    const Op *op = &space->op;
    if (!build->checked || op->dtype != DTYPE_INT8)
        return true;
    if (!check_quantisation(op, constants, error))
        return false;
    if (!can_overflow(op, constants))
        return true;
    BufferRef arguments[] = {{0},
                             bindings->tensors[OPERAND_INPUT],
                             bindings->tensors[OPERAND_B],
                             bindings->tensors[OPERAND_OUTPUT]};
    if (!cpu_add_constant(build, "sum_channels", describe_channels(op, constants, error),
                          &arguments[0]) ||
        (op->const_b &&
         !cpu_add_constant(build, "plain_weights",
                           blob_copy(constants->weights, (size_t)op_weight_elements(op), error),
                           &arguments[2])))
        return false;
    cpu_start_source(build, space->hardware->cpu.isa);
    Program *program = &build->program;
    CpuCall call = {.symbol = "checked_sums",
                    .arguments = arguments,
                    .argument_count = COUNT_OF(arguments),
                    .parts = distinct_channels(op)};
    SumShape shape = describe_sums(op, constants, input, bindings->pitches[OPERAND_B], output);
    _Static_assert(sizeof shape <= sizeof call.sizes, "a step's sizes hold the shape");
    memcpy(call.sizes, &shape, sizeof shape);
    int step = program_add_call(program, call.symbol, &call);
    BufferRef read = arguments[1];
    if (space->hardware->target == TARGET_RKNPU)
        program_add_read(program, step,
                         (BufferRange){read.buffer, read.offset,
                                       program->buffers[read.buffer].size - read.offset});
    return true;
}
