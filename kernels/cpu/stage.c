/* Code that copies operands into the form that micro-kernels read. */
#include "base/numbers.h"
#include "kernels/cpu/kernel.h"

/* The expression for one staged vector, from the input at "from". */
static const char *staged_vector(const Kernel *kernel) {
    if (kernel->facts->halves)
        return "*(const vs *)from";
    if (kernel->op->dtype != DTYPE_INT8)
        return kernel->op->dtype == DTYPE_FP32 ? "*(const vf *)from" : "load_halves(from)";
    return kernel->facts->form == WORD_PAIR ? "load_bytes_as_shorts(from) - (short)zero"
                                            : "*(const vb *)from ^ QUAD_FLIP";
}

/* Both helpers run on to a whole vector. What follows is written later, or is scratch's margin. */
static void emit_copy_and_pad(const Kernel *kernel) {
    Text *text = kernel->text;
    long input_step = kernel->vector / kernel->facts->operand_bytes * kernel->element;
    text_line(text, "INLINE char *%s_copy(char *to, const char *from, long bytes, int zero) {",
              kernel->name);
    text_line(text, "for (long i = 0; i < bytes; i += %ld, from += %ld) {", kernel->vector,
              input_step);
    text_line(text, "vi staged = (vi)(%s);", staged_vector(kernel));
    text_line(text, "__asm__(\"\" : \"+r\"(i)); /* or the compiler would call memcpy */");
    text_line(text, "*(vi *)(to + i) = staged;");
    text_line(text, "}");
    text_line(text, "return to + bytes;");
    text_line(text, "}\n");
    text_line(text, "INLINE char *%s_pad(char *to, long bytes, int zero) {", kernel->name);
    text_line(text, "for (long i = 0; i < bytes; i += %ld) {", kernel->vector);
    text_line(text, "__asm__(\"\" : \"+r\"(i));");
    text_line(text, "*(vb *)(to + i) = (vb){0}%s;",
              kernel->facts->form == WORD_QUAD ? " + (signed char)(zero ^ QUAD_FLIP)" : "");
    text_line(text, "}");
    text_line(text, "return to + bytes;");
    text_line(text, "}\n");
}

static void emit_row_copy(const Kernel *kernel) {
    Text *text = kernel->text;
    int skip = kernel->facts->column_skip;
    if (!cpu_strides_vary(kernel) &&
        kernel->pixel[OPERAND_INPUT] * skip == kernel->plan.input_channels * kernel->element) {
        text_line(text, "to = %s_copy(to, from, (end - start) * pixel, zero);", kernel->name);
        return;
    }
    text_line(text, "for (long x = start; x < end; x++, from += %dL * %s)", skip,
              cpu_pixel(kernel, OPERAND_INPUT).text);
    text_line(text, "    to = %s_copy(to, from, pixel, zero);", kernel->name);
}

void cpu_emit_stage(const Kernel *kernel) {
    Text *text = kernel->text;
    const CpuFacts *facts = kernel->facts;
    const char *name = kernel->name;
    int height = facts->flat ? 1 : kernel->op->in_h;
    int width = facts->flat ? facts->width : kernel->op->in_w, skip = facts->column_skip;
    emit_copy_and_pad(kernel);
    text_line(text, "/* Y and LEFT may lie in the padding. */");
    text_line(
        text,
        "INLINE void %s_stage(const Tile *tile, const char *input, char *staged, int zero, long y, "
        "long rows, long left, long columns) {",
        name);
    text_line(text, "const long height = %s, width = %s, pixel = %s;",
              cpu_extent(kernel, "in_h", height).text, cpu_extent(kernel, "in_w", width).text,
              cpu_source_pixel(kernel).text);
    text_line(text, "long start = min(max(floord(%d - left, %d), 0), columns);", skip - 1, skip);
    text_line(text, "long end = max(min(floord(width + %d - left, %d), columns), start);", skip - 1,
              skip);
    text_line(text, "for (long row = 0; row < rows; row++, y += %d) {", facts->row_skip);
    text_line(text, "char *to = staged + row * %ld;", kernel->source_row);
    text_line(text, "if (y < 0 || y >= height) {");
    text_line(text, "%s_pad(to, columns * pixel, zero);", name);
    text_line(text, "continue;");
    text_line(text, "}");
    text_line(text, "const char *from = input + (y * width + left + start * %d) * %s;", skip,
              cpu_pixel(kernel, OPERAND_INPUT).text);
    text_line(text, "to = %s_pad(to, start * pixel, zero);", name);
    emit_row_copy(kernel);
    text_line(text, "%s_pad(to, (columns - end) * pixel, zero);", name);
    text_line(text, "}");
    text_line(text, "}\n");
}

static void emit_packed_vector(const Kernel *kernel) {
    Text *text = kernel->text;
    if (kernel->op->dtype != DTYPE_INT8) {
        text_line(text, "*to++ = (vi)%s;", staged_vector(kernel));
        return;
    }
    text_line(text, "vi zeros = *(const vi *)(records + vector * %ld + %ld), second = zeros;",
              cpu_outputs_vary(kernel) ? 0 : kernel->record, RECORD_WEIGHT_ZERO * kernel->vector);
    text_line(text, "if (k + 1 < depth)");
    text_line(text, "    second = load_bytes(from + pixel);");
    text_line(text, "*to++ = make_pairs(load_bytes(from) - zeros, second - zeros);");
}

/* Lanes past the last column get whatever follows it, and their sums are never stored. */
static void emit_panel_packing(const Kernel *kernel) {
    Text *text = kernel->text;
    text_line(text,
              "INLINE vi *%s_pack_vectors(vi *to, const char *b, const char *records, long depth, "
              "long pixel, long first, long end) {",
              kernel->name);
    text_line(text, "for (long k = 0; k < depth; k += %d) {", kernel->facts->form);
    text_line(text, "for (long vector = first; vector < end; vector++) {");
    text_line(text, "const char *from = b + k * pixel + vector * %ld;",
              kernel->facts->lanes * kernel->element);
    emit_packed_vector(kernel);
    text_line(text, "}");
    text_line(text, "}");
    text_line(text, "return to;");
    text_line(text, "}\n");
}

/* Packs the panel numbered ITEM, counting through the images. */
static void emit_item_packing(const Kernel *kernel) {
    Text *text = kernel->text;
    const CpuPlan *plan = &kernel->plan;
    int lanes = kernel->facts->lanes;
    text_line(text, "long image = item / panels, panel = item %% panels;");
    text_line(text, "long first = panel * %d, end = min(first + %d, (channels + %d) / %d);",
              plan->vectors, plan->vectors, lanes - 1, lanes);
    text_line(text, "const char *b = (char *)arguments[%d] + image * depth * pixel;",
              ARGUMENT_INPUT);
    text_line(text, "const char *records = (char *)arguments[%d] + sizeof(Scalars);",
              ARGUMENT_CONSTANTS);
    text_line(text, "vi *to = (vi *)((char *)arguments[%d] + image * %s + panel * %s);",
              ARGUMENT_WEIGHTS, cpu_stride(kernel, "group_weights", kernel->group_weights).text,
              cpu_stride(kernel, "panel_bytes", plan->panel_bytes).text);
    if (cpu_outputs_vary(kernel)) {
        text_line(text, "if ((first + %d) * %d > channels) {", plan->vectors, lanes);
        text_line(text, "for (; first < end; first++)");
        text_line(text, "    to = %s_pack_vectors(to, b, records, depth, pixel, first, first + 1);",
                  kernel->name);
        text_line(text, "continue;");
        text_line(text, "}");
    }
    text_line(text, "%s_pack_vectors(to, b, records, depth, pixel, first, end);", kernel->name);
}

/* A part packs one panel of one image, or its share of them if the kernel is generic. */
void cpu_emit_pack(const Kernel *kernel) {
    Text *text = kernel->text;
    int width = kernel->plan.vectors * kernel->facts->lanes;
    emit_panel_packing(kernel);
    text_line(text,
              "EXPORT void %s_pack(void *const *arguments, const long *sizes, void *scratch, "
              "int part, int parts) {",
              kernel->name);
    if (kernel->generic)
        cpu_emit_sizes(kernel);
    text_line(text, "const long depth = %s, channels = %s, pixel = %s;",
              cpu_stride(kernel, "depth", kernel->op->in_c).text,
              cpu_stride(kernel, "channels", kernel->op->out_c).text,
              cpu_pixel(kernel, OPERAND_B).text);
    text_line(text, "const long panels = (channels + %d) / %d;", width - 1, width);
    if (kernel->generic) {
        text_line(text, "long last = images * panels * (part + 1) / parts;");
        text_line(text, "for (long item = images * panels * part / parts; item < last; item++) {");
    } else {
        text_line(text, "int item = part;");
    }
    emit_item_packing(kernel);
    if (kernel->generic)
        text_line(text, "}");
    text_line(text, "}\n");
}
