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
#include "kernels/cpu/generic_space.h"
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/prelude.h"
#include "kernels/cpu/space.h"
#include "kernels/poly/schedule.h"
#include "kernels/sample.h"

enum { WINOGRAD_ERROR_FACTOR = 8 };

/* The dependences have the last word on the nest that part.c will emit. */
static bool check_nest(const Kernel *kernel, Error *error) {
    TiledNest nest = cpu_nest(kernel->op, kernel->facts, &kernel->plan);
    return poly_check_nest(&nest.op, nest.levels, nest.count, error);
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

static bool is_generic(const Space *space) {
    return space->generator == &cpu_generic_generator;
}

/* A kernel is named after all that shapes its code, so that equal layers share one function. */
static bool lay_out_and_emit(const Space *space, const Config *config, const Bindings *bindings,
                             Build *build, Layout *layout, Error *error) {
    bool generic = is_generic(space);
    space = generic ? cpu_nominal(space) : space;
    Bindings fixed = {0};
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        if (!generic || !cpu_channels_vary(&space->op))
            fixed.pitches[operand] = cpu_pitch(&space->op, bindings, operand);
    Text title = {0};
    if (generic)
        text_printf(&title, "generic, laid out as ");
    op_describe(&space->op, &title);
    text_printf(&title, "\n * ");
    config_describe(space, config, &title);
    uint64_t hash = hash_bytes(fixed.pitches, sizeof fixed.pitches, space->op.varying);
    char name[sizeof layout->main->name];
    snprintf(name, sizeof name, "%s_%012" PRIx64, op_kind_name(space->op.kind),
             hash_bytes(title.data, title.length, hash) >> 16);
    cpu_start_source(build, space->hardware->cpu.isa);
    if (generic)
        cpu_add_walk(build);
    cpu_lay_out(space, config, &fixed, name, &build->source, layout);
    layout->kernels.outer.checked = layout->kernels.inner.checked = build->checked;
    bool known = strstr(text_string(&build->source), name) != NULL;
    if (!known)
        text_printf(&build->source, "\n/* %s */\n\n", text_string(&title));
    text_free(&title);
    return known || emit_source(layout, is_winograd(config->values[CPU_LOWERING]), error);
}

static TensorPitches pitches_of(const Op *op, const Bindings *bindings, Operand operand) {
    return (TensorPitches){INT64_MAX, 0,
                           (int64_t)cpu_pitch(op, bindings, operand) * dtype_size(op->dtype), 16};
}

/* The bytes of a second operand that is not constant, once packed. */
static size_t packed_bytes(const Op *op, const Kernel *kernel) {
    if (!cpu_strides_vary(kernel))
        return (size_t)(op->batch * kernel->group_weights);
    return (size_t)(op->batch * ceil_div(op->in_c, kernel->facts->form) *
                    ceil_div(op->out_c, kernel->facts->lanes) * kernel->vector);
}

static size_t scratch_bytes(const Op *op, const Kernel *kernel) {
    if (!cpu_strides_vary(kernel) || !kernel->facts->staged)
        return (size_t)kernel->scratch;
    return (size_t)((long)kernel->plan.input_columns * op->in_c * kernel->facts->operand_bytes +
                    kernel->vector);
}

/* CALL has the parts of a static kernel. */
static void add_step(const Space *space, const Bindings *bindings, CpuCall call, Build *build) {
    if (is_generic(space)) {
        call.parts = cpu_generic_parts(space);
        cpu_fill_sizes(&space->op, bindings, call.sizes);
    }
    program_add_call(&build->program, call.symbol, &call);
}

static void add_packing_step(const Space *space, const Kernel *kernel, const Bindings *bindings,
                             BufferRef *arguments, Build *build) {
    arguments[ARGUMENT_WEIGHTS].buffer = program_add_buffer(
        &build->program, "packed_b", BUFFER_TEMPORARY, packed_bytes(&space->op, kernel), NULL);
    char symbol[sizeof kernel->name + 8];
    snprintf(symbol, sizeof symbol, "%s_pack", kernel->name);
    BufferRef own[] = {bindings->tensors[OPERAND_B], arguments[ARGUMENT_WEIGHTS],
                       arguments[ARGUMENT_CONSTANTS]};
    add_step(space, bindings,
             (CpuCall){.symbol = symbol,
                       .arguments = own,
                       .argument_count = COUNT_OF(own),
                       .parts = kernel->op->batch * kernel->plan.panels},
             build);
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
                          pitches_of(&space->op, bindings, OPERAND_INPUT),
                          pitches_of(&space->op, bindings, OPERAND_OUTPUT), build, error) ||
        !cpu_add_constant(build, "constants",
                          cpu_pack_constants(&layout.kernels.outer, constants, error),
                          &arguments[ARGUMENT_CONSTANTS]))
        return false;
    Kernel *kernel = layout.main;
    if (!space->op.const_b)
        add_packing_step(space, kernel, bindings, arguments, build);
    else if (!cpu_add_constant(build, "weights", pack_weights(&layout, config, constants, error),
                               &arguments[ARGUMENT_WEIGHTS]))
        return false;
    add_step(space, bindings,
             (CpuCall){.symbol = kernel->name,
                       .arguments = arguments,
                       .argument_count = ARGUMENT_RESIDUAL + space->op.residual,
                       .scratch_bytes = scratch_bytes(&space->op, kernel),
                       .parts = (int)kernel->plan.parts},
             build);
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

static bool channels_are_alike(const Op *op, const OpConstants *constants) {
    const uint32_t *bias = constants->bias;
    for (int k = 1; k < op->out_c; k++)
        if (bias[k] != bias[0] ||
            (op->dtype == DTYPE_INT8 &&
             constants->weight_scales[k] != constants->weight_scales[0]) ||
            (op->asymmetric_weights &&
             constants->weight_zero_points[k] != constants->weight_zero_points[0]))
            return false;
    return true;
}

static bool emit_generic(const Space *space, const Config *config, const OpConstants *constants,
                         const Bindings *bindings, Build *build, Error *error) {
    if (constants && space->op.varying & VARY_OUT_C && !channels_are_alike(&space->op, constants))
        return fail_input(
            error, "output channels whose number varies must share one bias, scale and zero point");
    return emit(space, config, constants, bindings, build, error);
}

static int check_generic(const Space *space, const Config *config, int fixed) {
    return cpu_check(cpu_nominal(space), config, fixed);
}

static Config default_generic_config(const Space *space) {
    return cpu_default_config(cpu_nominal(space));
}

/* The tiles are those that the kernel cuts at the operator's own shape. */
static bool describe_generic(const Space *space, const Config *config, View view, Text *text,
                             Error *error) {
    Config given = *config;
    given.values[CPU_TILE_BLOCKS] = (int)max_int(given.values[CPU_TILE_BLOCKS], 1);
    Config concrete = cpu_concrete_config(space, &given, CPU_KNOB_COUNT);
    return cpu_describe(space, &concrete, view, text, error);
}

const Generator cpu_generic_generator = {
    .layout = "nhwc",
    .reasons = cpu_reasons,
    .reason_count = CPU_REASON_COUNT,
    .open = cpu_open_generic_space,
    .check = check_generic,
    .default_config = default_generic_config,
    .emit = emit_generic,
    .tolerance = tolerance,
    .describe = describe_generic,
};
