/* Puts a dma-npu kernel's source, constants and step into a program. */
#include "kernels/dma/generator.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "kernels/dma/kernel.h"
#include "kernels/dma/poly.h"
#include "kernels/dma/unlisted.h"

static const char interface[] = {
#include "hw/dma/npu.h.inc"
};
static const char calls[] = {
#include "hw/dma/calls.h.inc"
};
static const char layer[] = {
#include "kernels/dma/prelude/layer.h.inc"
};
static const char tiles[] = {
#include "kernels/dma/prelude/tiles.h.inc"
};

/* The source may already hold CPU steps. */
static void start_source(Text *source) {
    if (!strstr(text_string(source), "NPUTUNE_NPU_H"))
        text_printf(source, "%s\n%s\n%s\n%s", interface, calls, layer, tiles);
}

/* The interface's strides are int32. */
static bool set_pitches(DmaKernel *kernel, const Bindings *bindings, Error *error) {
    const DmaPlan *plan = &kernel->plan;
    const Op *op = plan->op;
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        bool input = operand == OPERAND_INPUT;
        int dense = input ? op->in_c : op->out_c;
        kernel->pitches[operand] = bindings->pitches[operand] ? bindings->pitches[operand] : dense;
        double pixels = input ? (double)op->in_w * plan->skip_y : op_out_w(op);
        if (pixels * kernel->pitches[operand] * plan->element > INT32_MAX)
            return fail_input(error, "a tensor's rows are 2 GB apart or more, which is past the "
                                     "strides of a transfer");
    }
    return true;
}

static void describe_settings(const Space *space, const Config *config, const DmaPlan *plan,
                              Text *text) {
    op_describe(&space->op, text);
    text_printf(text, "\n * ");
    config_describe(space, config, text);
    text_printf(text, "\n *\n * SRAM        address  copies   bytes  channel");
    for (int kind = 0; kind < DMA_BUFFER_COUNT; kind++) {
        const DmaBuffer *buffer = &plan->buffers[kind];
        if (!buffer->bytes)
            continue;
        text_printf(text, "\n * %-10s %8" PRId64 " %7" PRId64 " %7" PRId64, dma_buffer_name(kind),
                    buffer->address, buffer->copies, buffer->bytes);
        if (kind != DMA_SCRATCH)
            text_printf(text, " %8d", buffer->channel);
    }
}

/* A kernel is named after all that shapes its code, so that equal layers share one function. */
static void emit_source(const Space *space, const Config *config, DmaKernel *kernel) {
    Text title = {0};
    describe_settings(space, config, &kernel->plan, &title);
    uint64_t hash = hash_bytes(kernel->pitches, sizeof kernel->pitches, kernel->checked);
    snprintf(kernel->name, sizeof kernel->name, "%s_%012" PRIx64, op_kind_name(space->op.kind),
             hash_bytes(title.data, title.length, hash) >> 16);
    start_source(kernel->text);
    if (!strstr(text_string(kernel->text), kernel->name)) {
        text_printf(kernel->text, "\n/* %s */\n\n", text_string(&title));
        dma_emit_commands(kernel);
        dma_emit_loop(kernel);
    }
    text_free(&title);
}

/* Takes CONTENT, which is NULL after a failure. */
static bool bind_constant(Program *program, const char *name, Blob *content, BufferRef *argument) {
    if (content)
        *argument =
            (BufferRef){program_add_buffer(program, name, BUFFER_CONSTANT, content->size, content)};
    blob_release(content);
    return content != NULL;
}

static bool add_step(const DmaKernel *kernel, const OpConstants *constants,
                     const Bindings *bindings, Program *program, Error *error) {
    const DmaPlan *plan = &kernel->plan;
    BufferRef arguments[] = {[DMA_ARGUMENT_INPUT] = bindings->tensors[OPERAND_INPUT],
                             [DMA_ARGUMENT_WEIGHTS] = bindings->tensors[OPERAND_B],
                             [DMA_ARGUMENT_OUTPUT] = bindings->tensors[OPERAND_OUTPUT],
                             [DMA_ARGUMENT_RESIDUAL] = bindings->tensors[OPERAND_RESIDUAL]};
    if (plan->op->const_b &&
        !bind_constant(program, "weights", dma_pack_weights(plan, constants, error),
                       &arguments[DMA_ARGUMENT_WEIGHTS]))
        return false;
    if (!bind_constant(program, "constants", dma_pack_constants(plan, constants, error),
                       &arguments[DMA_ARGUMENT_CONSTANTS]) ||
        !bind_constant(program, "layer", dma_pack_layer(plan->op, constants, error),
                       &arguments[DMA_ARGUMENT_LAYER]))
        return false;
    char symbol[sizeof kernel->name + 8];
    snprintf(symbol, sizeof symbol, "%s_call", kernel->name);
    program_add_call(program, kernel->name,
                     &(CpuCall){.symbol = symbol,
                                .arguments = arguments,
                                .argument_count = DMA_ARGUMENT_RESIDUAL + plan->op->residual,
                                .parts = 1,
                                .drives_npu = true});
    return true;
}

static bool emit(const Space *space, const Config *config, const OpConstants *constants,
                 const Bindings *bindings, Build *build, Error *error) {
    DmaKernel kernel = {.checked = build->checked, .text = &build->source};
    dma_plan(space, config, &kernel.plan);
    if (!dma_prove_pipeline(space, config, error) || !set_pitches(&kernel, bindings, error))
        return false;
    kernel.waits = dma_needed_waits(&kernel.plan);
    emit_source(space, config, &kernel);
    return !constants || add_step(&kernel, constants, bindings, &build->program, error);
}

const Generator dma_generator = {
    .layout = "nhwc",
    .reasons = dma_reasons,
    .reason_count = DMA_REASON_COUNT,
    .open = dma_open_space,
    .check = dma_check,
    .default_config = dma_default_config,
    .emit = emit,
    .unlisted = dma_unlisted,
    .describe = dma_describe,
};
