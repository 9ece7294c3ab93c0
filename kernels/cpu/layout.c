/* The strides and sizes of a kernel's operands and scratch. */
#include <stdio.h>

#include "base/numbers.h"
#include "kernels/cpu/generator.h"
#include "kernels/cpu/kernel.h"

/* Prefetching follows the input only where consecutive parts read one dense stretch of it. */
static long input_advance(const Kernel *kernel) {
    const CpuPlan *plan = &kernel->plan;
    const CpuFacts *facts = kernel->facts;
    long pixel = kernel->pixel[OPERAND_INPUT];
    if (!plan->prefetch || facts->depthwise || pixel != facts->in_channels * kernel->element)
        return 0;
    if (facts->flat)
        return plan->column_tiles > 1 ? pixel * plan->tile_blocks * plan->pixels : 0;
    if (plan->column_tiles > 1 || plan->row_tiles == 1)
        return 0;
    return pixel * kernel->op->in_w * plan->tile_rows * kernel->op->stride_h;
}

static Kernel lay_out(const Space *space, const Config *config, const Bindings *bindings,
                      const char *name, Text *text) {
    const Op *op = &space->op;
    const CpuFacts *facts = cpu_facts(space);
    Kernel kernel = {.op = op,
                     .facts = facts,
                     .text = text,
                     .generic = space->generator == &cpu_generic_generator,
                     .isa = space->hardware->cpu.isa,
                     .plan = cpu_plan(space, config, bindings->pitches[OPERAND_INPUT]),
                     .element = dtype_size(op->dtype),
                     .vector = 4L * facts->lanes};
    const CpuPlan *plan = &kernel.plan;
    snprintf(kernel.name, sizeof kernel.name, "%s", name);
    kernel.record = kernel.vector * (op->dtype == DTYPE_INT8 ? RECORD_VECTORS : 1);
    for (int operand = 0; operand < OPERAND_COUNT; operand++)
        kernel.pixel[operand] = kernel.element * cpu_pitch(op, bindings, operand);
    kernel.source_pixel = facts->staged ? (long)plan->input_channels * facts->operand_bytes
                                        : kernel.pixel[OPERAND_INPUT];
    kernel.source_row = kernel.source_pixel * (facts->staged ? plan->input_columns : op->in_w);
    kernel.group_weights =
        plan->panel_bytes / plan->vectors * ceil_div(facts->channels, facts->lanes);
    kernel.partial_offset = round_up(plan->staged_bytes + kernel.vector, BUFFER_ALIGNMENT);
    kernel.scratch = kernel.partial_offset + plan->partial_bytes;
    kernel.input_advance = input_advance(&kernel);
    return kernel;
}

/* Staging copies any window of the input, so one patch is a small tile. */
static void lay_out_gather(Layout *layout, int rows, int columns) {
    Kernel *gather = &layout->gather;
    *gather = layout->kernels.outer;
    layout->gather_facts = *gather->facts;
    layout->gather_facts.halves = layout->kernels.inner.facts->halves;
    layout->gather_facts.form = layout->kernels.inner.facts->form;
    layout->gather_facts.operand_bytes = layout->kernels.inner.facts->operand_bytes;
    layout->gather_facts.row_skip = gather->op->dilation_h;
    layout->gather_facts.column_skip = gather->op->dilation_w;
    gather->facts = &layout->gather_facts;
    gather->plan.input_rows = rows;
    gather->plan.input_columns = columns;
    gather->source_pixel = (long)gather->op->in_c * gather->facts->operand_bytes;
    gather->source_row = columns * gather->source_pixel;
}

/* An odd number of lines from point to point spreads them over the cache's sets. */
static long point_stride(long bytes) {
    return (ceil_div(bytes, CACHE_LINE) | 1) * CACHE_LINE;
}

static void lay_out_winograd(Layout *layout) {
    WinogradKernel *kernel = &layout->kernels;
    Kernel *inner = &kernel->inner;
    const Patches *patches = kernel->patches;
    lay_out_gather(layout, patches->down.window, patches->across.window);
    inner->source_pixel = round_up(inner->source_pixel, inner->vector);
    kernel->transformed_point = point_stride(inner->plan.input_columns * inner->source_pixel);
    kernel->product_point =
        point_stride(cpu_product_bytes(patches, &inner->plan) / patches->points);
    kernel->product_offset = patches->points * kernel->transformed_point;
    kernel->patch_offset = kernel->product_offset + patches->points * kernel->product_point;
    inner->scratch =
        kernel->patch_offset + patches->down.window * layout->gather.source_row + inner->vector;
}

void cpu_lay_out(const Space *space, const Config *config, const Bindings *bindings,
                 const char *name, Text *text, Layout *layout) {
    int lowering = config->values[CPU_LOWERING];
    WinogradKernel *kernels = &layout->kernels;
    *kernels = (WinogradKernel){.outer = lay_out(space, config, bindings, name, text)};
    layout->main = &kernels->outer;
    if (lowering == LOWERING_DIRECT)
        return;
    Config inner_config;
    cpu_lower(space, config, &layout->inner_space, &inner_config);
    kernels->inner = lay_out(&layout->inner_space, &inner_config, bindings, name, text);
    kernels->inner.patches = kernels->patches = cpu_patches(space, lowering);
    kernels->inner.gather = &layout->gather;
    kernels->inner.input_advance = 0;
    layout->main = &kernels->inner;
    if (is_winograd(lowering))
        lay_out_winograd(layout);
    else
        lay_out_gather(layout, space->op.kh, space->op.kw);
}
