/* Puts a CPU kernel's source, constants and steps into a program. */
#include "kernels/cpu/generator.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/checked.h"
#include "kernels/cpu/describe.h"
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/prelude.h"
#include "kernels/cpu/space.h"
#include "kernels/poly/schedule.h"
#include "kernels/sample.h"

enum { WINOGRAD_ERROR_FACTOR = 8 };

/* The dependences have the last word on the nest that part.c will emit. */
static bool check_nest(const Kernel *kernel, Error *error) {
    const CpuPlan *plan = &kernel->plan;
    LoopDim channel = kernel->facts->depthwise ? DIM_G : DIM_K;
    int width = plan->vectors * kernel->facts->lanes;
    LoopLevel panels = {channel, width, false}, rows = {DIM_OY, 1, false};
    LoopLevel blocks = {DIM_OX, plan->pixels, false};
    bool keep_weights = plan->order == ORDER_KEEP_WEIGHTS;
    LoopLevel nest[] = {
        {DIM_N, 1, true},
        {DIM_OY, plan->tile_rows, true},
        {DIM_OX, plan->tile_blocks * plan->pixels, true},
        {channel == DIM_K ? DIM_G : DIM_K, 1, true},
        {channel, plan->tile_panels * width, true},
        {DIM_C, plan->chunk_channels, false},
        keep_weights ? panels : rows,
        keep_weights ? rows : blocks,
        keep_weights ? blocks : panels,
    };
    return poly_check_nest(kernel->op, nest, COUNT_OF(nest), error);
}

static bool emit_source(const Layout *layout, bool winograd, Error *error) {
    const Kernel *kernel = layout->main;
    if (kernel->facts->staged)
        cpu_emit_stage(kernel->gather ? kernel->gather : kernel);
    if (!kernel->op->const_b)
        cpu_emit_pack(kernel);
    return check_nest(kernel, error) && (winograd ? cpu_emit_winograd_part(&layout->kernels, error)
                                                  : cpu_emit_part(kernel, error));
}

/* A kernel is named after all that shapes its code, so that equal layers share one function. */
static bool lay_out_and_emit(const Space *space, const Config *config, const Bindings *bindings,
                             Build *build, Layout *layout, Error *error) {
    Text title = {0};
    op_describe(&space->op, &title);
    text_printf(&title, "\n * ");
    config_describe(space, config, &title);
    uint64_t hash = hash_bytes(bindings->pitches, sizeof bindings->pitches, 0);
    char name[sizeof layout->main->name];
    snprintf(name, sizeof name, "%s_%012" PRIx64, op_kind_name(space->op.kind),
             hash_bytes(title.data, title.length, hash) >> 16);
    cpu_start_source(build, space->hardware->cpu.isa);
    cpu_lay_out(space, config, bindings, name, &build->source, layout);
    layout->kernels.outer.checked = layout->kernels.inner.checked = build->checked;
    bool known = strstr(text_string(&build->source), name) != NULL;
    if (!known)
        text_printf(&build->source, "\n/* %s */\n\n", text_string(&title));
    text_free(&title);
    return known || emit_source(layout, is_winograd(config->values[CPU_LOWERING]), error);
}

static TensorPitches pitches_of(const Kernel *kernel, Operand operand) {
    return (TensorPitches){INT64_MAX, 0, kernel->pixel[operand], 16};
}

static void add_packing_step(const Kernel *kernel, BufferRef b, BufferRef *arguments,
                             Build *build) {
    size_t size = (size_t)(kernel->op->batch * kernel->group_weights);
    arguments[ARGUMENT_WEIGHTS].buffer =
        program_add_buffer(&build->program, "packed_b", BUFFER_TEMPORARY, size, NULL);
    char symbol[sizeof kernel->name + 8];
    snprintf(symbol, sizeof symbol, "%s_pack", kernel->name);
    BufferRef own[] = {b, arguments[ARGUMENT_WEIGHTS], arguments[ARGUMENT_CONSTANTS]};
    program_add_call(&build->program, symbol,
                     &(CpuCall){.symbol = symbol,
                                .arguments = own,
                                .argument_count = COUNT_OF(own),
                                .parts = kernel->op->batch * kernel->plan.panels});
}

static Blob *pack_weights(const Layout *layout, const Config *config, const OpConstants *constants,
                          Error *error) {
    return is_winograd(config->values[CPU_LOWERING])
               ? cpu_pack_filters(&layout->kernels, constants, error)
               : cpu_pack_weights(layout->main, constants, error);
}

static bool emit(const Space *space, const Config *config, const OpConstants *constants,
                 const Bindings *bindings, Build *build, Error *error) {
    Layout layout;
    BufferRef arguments[] = {[ARGUMENT_INPUT] = bindings->tensors[OPERAND_INPUT],
                             [ARGUMENT_OUTPUT] = bindings->tensors[OPERAND_OUTPUT],
                             [ARGUMENT_RESIDUAL] = bindings->tensors[OPERAND_RESIDUAL]};
    if (!constants)
        return lay_out_and_emit(space, config, bindings, build, &layout, error);
    if (!lay_out_and_emit(space, config, bindings, build, &layout, error) ||
        !checked_add_sums(space, constants, bindings,
                          pitches_of(&layout.kernels.outer, OPERAND_INPUT),
                          pitches_of(&layout.kernels.outer, OPERAND_OUTPUT), build, error) ||
        !cpu_add_constant(build, "constants",
                          cpu_pack_constants(&layout.kernels.outer, constants, error),
                          &arguments[ARGUMENT_CONSTANTS]))
        return false;
    Kernel *kernel = layout.main;
    if (!space->op.const_b)
        add_packing_step(kernel, bindings->tensors[OPERAND_B], arguments, build);
    else if (!cpu_add_constant(build, "weights", pack_weights(&layout, config, constants, error),
                               &arguments[ARGUMENT_WEIGHTS]))
        return false;
    program_add_call(&build->program, kernel->name,
                     &(CpuCall){.symbol = kernel->name,
                                .arguments = arguments,
                                .argument_count = ARGUMENT_RESIDUAL + space->op.residual,
                                .scratch_bytes = (size_t)kernel->scratch,
                                .parts = (int)kernel->plan.parts});
    return true;
}

/* Each fused multiply-add rounds a span's sum by at most 2^-11 of it, or 2^-11 / sqrt(3) in the
 * mean. Over spans of N products these errors add up to 2^-11 sqrt((N + 1) / 6) of the outputs'
 * deviation, however many spans there are. That deviation is under 2 on a sample, and 12 times the
 * error is allowed. */
static double half_sum_error(const Op *op) {
    return 12 * 2 * 0x1p-11 * sqrt((double)(min_int(op_reduction(op), HALF_SPAN) + 1) / 6);
}

/* Winograd's transforms enlarge values before they cancel, and rounding errors with them. */
static Tolerance tolerance(const Space *space) {
    Tolerance allowed = sample_tolerance(&space->op);
    if (cpu_patches(space, LOWERING_WINOGRAD2)->offered ||
        cpu_patches(space, LOWERING_WINOGRAD4)->offered)
        allowed.absolute *= WINOGRAD_ERROR_FACTOR;
    if (cpu_facts(space)->halves)
        allowed.absolute += half_sum_error(&space->op);
    return allowed;
}

const Generator cpu_generator = {
    .layout = "nhwc",
    .reasons = cpu_reasons,
    .reason_count = CPU_REASON_COUNT,
    .open = cpu_open_space,
    .check = cpu_check,
    .default_config = cpu_default_config,
    .emit = emit,
    .tolerance = tolerance,
    .unlisted = cpu_unlisted,
    .describe = cpu_describe,
};
