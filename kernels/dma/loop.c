/* Writes a kernel's loop, with its waits, in the order that plan.h gives. */
#include "base/numbers.h"
#include "kernels/dma/kernel.h"

static void emit_operand_waits(const DmaKernel *kernel, const char *loads) {
    if (kernel->waits.operands[DMA_MAX_CHANNELS])
        text_line(kernel->text, "npu_wait(npu, %s.fill);", loads);
    for (int channel = 0; channel < DMA_MAX_CHANNELS; channel++)
        if (kernel->waits.operands[channel])
            text_line(kernel->text, "npu_wait(npu, %s.channel[%d]);", loads, channel);
}

static const char *extras(const DmaKernel *kernel) {
    return kernel->plan.op->residual ? "constants, residual" : "constants";
}

/* A tile of one chunk needs no test for its first or last step. */
static void open_at_chunk(const DmaKernel *kernel, const char *chunk) {
    if (kernel->plan.chunks > 1)
        text_line(kernel->text, "if (step %% CHUNKS == %s) {", chunk);
}

static void close_at_chunk(const DmaKernel *kernel) {
    if (kernel->plan.chunks > 1)
        text_line(kernel->text, "}");
}

static void emit_serial_loop(const DmaKernel *kernel) {
    const DmaPlan *plan = &kernel->plan;
    const char *name = kernel->name;
    Text *text = kernel->text;
    text_line(text, "for (int step = 0; step < STEPS; step++) {");
    text_line(text, "DmaLoads loads = %s_load(npu, layer, step, input, weights);", name);
    open_at_chunk(kernel, "0");
    text_line(text, "%s_load_extras(npu, step, &loads.channel[%d], %s);", name,
              plan->buffers[DMA_CONSTANTS].channel, extras(kernel));
    close_at_chunk(kernel);
    emit_operand_waits(kernel, "loads");
    text_line(text, "NpuTicket product = %s_multiply(npu, layer, step);", name);
    text_line(text, "npu_wait(npu, product);");
    open_at_chunk(kernel, "CHUNKS - 1");
    text_line(text, "NpuTicket store = %s_finish(npu, layer, step, output);", name);
    text_line(text, "npu_wait(npu, store);");
    close_at_chunk(kernel);
    text_line(text, "}");
}

static void emit_compute(const DmaKernel *kernel) {
    Text *text = kernel->text;
    text_line(text, "if (step < STEPS) {");
    open_at_chunk(kernel, "0");
    if (kernel->waits.sums)
        text_line(text, "npu_wait(npu, stores[tile %% SUMS]);");
    text_line(text, "%s_load_extras(npu, step, &extras[tile %% 2], %s);", kernel->name,
              extras(kernel));
    close_at_chunk(kernel);
    emit_operand_waits(kernel, "loads[step % DEPTH]");
    text_line(text, "product = %s_multiply(npu, layer, step);", kernel->name);
    text_line(text, "}");
}

static void emit_pipelined_loop(const DmaKernel *kernel) {
    const DmaPlan *plan = &kernel->plan;
    const char *name = kernel->name;
    Text *text = kernel->text;
    text_line(text, "enum { DEPTH = %d, SUMS = %d };", plan->depth,
              (int)plan->buffers[DMA_SUMS].copies);
    text_line(text, "DmaLoads loads[DEPTH];");
    text_line(text, "NpuTicket product = 0, extras[2] = {0}, stores[SUMS] = {0};");
    text_line(text, "for (int step = 0; step < %d; step++)",
              (int)min_int(plan->depth - 1, plan->steps));
    text_line(text, "    loads[step] = %s_load(npu, layer, step, input, weights);", name);
    text_line(text, "for (int step = 0; step <= STEPS; step++) {");
    text_line(text, "int tile = step / CHUNKS, ahead = step + DEPTH - 1;");
    text_line(text, "NpuTicket previous = product;");
    emit_compute(kernel);
    text_line(text, "/* While the array runs, refill the last step's buffers and end its tile. */");
    text_line(text, "npu_wait(npu, previous);");
    text_line(text, "if (ahead < STEPS)");
    text_line(text, "    loads[ahead %% DEPTH] = %s_load(npu, layer, ahead, input, weights);",
              name);
    text_line(text, "if (step > 0%s) {", plan->chunks > 1 ? " && step % CHUNKS == 0" : "");
    if (kernel->waits.extras)
        text_line(text, "npu_wait(npu, extras[(tile - 1) %% 2]);");
    text_line(text, "stores[(tile - 1) %% SUMS] = %s_finish(npu, layer, step - 1, output);", name);
    text_line(text, "}");
    text_line(text, "}");
    text_line(text, "npu_wait(npu, stores[(STEPS / CHUNKS - 1) %% SUMS]);");
}

static void emit_glue(const DmaKernel *kernel) {
    Text *text = kernel->text;
    text_line(text, "/* For nputune's agent. */");
    text_line(text, "__attribute__((visibility(\"default\")))");
    text_line(text, "void %s_call(void *const *arguments, const int64_t *sizes, void *npu,",
              kernel->name);
    text_line(text, "        int part, int parts) {");
    if (kernel->checked)
        text_line(text, "npu_check_overflow(npu);");
    text_line(text, "%s(npu, arguments[0], arguments[1], arguments[2], arguments[3],",
              kernel->name);
    text_line(text, "        arguments[4]%s);", kernel->plan.op->residual ? ", arguments[5]" : "");
    text_line(text, "}");
}

void dma_emit_loop(const DmaKernel *kernel) {
    const DmaPlan *plan = &kernel->plan;
    const DmaBuffer *table = &plan->buffers[DMA_TABLE];
    const char *type = dma_element_type(kernel);
    Text *text = kernel->text;
    text_line(text, "void %s(Npu *npu, const %s *input, const %s *weights,", kernel->name, type,
              type);
    if (plan->op->residual)
        text_line(text,
                  "        const char *constants, const DmaLayer *layer, %s *output, "
                  "const %s *residual) {",
                  type, type);
    else
        text_line(text, "        const char *constants, const DmaLayer *layer, %s *output) {",
                  type);
    if (table->bytes) {
        text_line(text, "NpuTransfer table = {.channel = %d, .sram = %d, .bytes = %d};",
                  table->channel, (int)table->address, (int)table->bytes);
        text_line(text, "npu_start_load(npu, layer->table, &table);");
    }
    text_line(text, "enum { STEPS = %d, CHUNKS = %d };", (int)plan->steps, (int)plan->chunks);
    if (plan->depth == 1)
        emit_serial_loop(kernel);
    else
        emit_pipelined_loop(kernel);
    text_line(text, "}\n");
    emit_glue(kernel);
}
