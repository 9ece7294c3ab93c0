#include "tuner/passes/dense.h"

#include <string.h>

#include "base/numbers.h"
#include "tuner/graph/edit.h"
#include "tuner/ops/operator.h"

/* A transposed convolution along one axis is a plain one that gives, for each of its positions,
 * STRIDE neighbouring outputs as further channels. The first CROP of them are unwanted. */
typedef struct {
    int64_t kernel, stride, dilation, size, crop;
} Phases;

/* A copy of what is needed from the graph, whose arrays move as it grows. */
typedef struct {
    const char *name;
    Tensor a, b, out;
    bool transposed, flip_a, flip_b, held;
    Phases phases[2]; /* rows, columns */
    Op op;
} Form;

bool is_dense_type(const Node *node) {
    return node_is(node, "Conv") || node_is(node, "ConvTranspose") || node_is(node, "Gemm") ||
           node_is(node, "MatMul");
}

/* A size too large for an int is left for op_validate to refuse. */
static int narrow(int64_t size) {
    return (int)min_int(size, INT32_MAX);
}

static int64_t phase_count(const Form *form) {
    return form->transposed ? form->phases[0].stride * form->phases[1].stride : 1;
}

/* Sets spatial axis I of WINDOW to that of the plain convolution. */
static Phases split_phases(const Node *node, const Form *form, int i, Window *window) {
    Phases phases = {form->b.dims[2 + i], node_integer_at(node, "strides", i, 1),
                     node_integer_at(node, "dilations", i, 1), form->out.dims[2 + i]};
    int64_t size = form->a.dims[2 + i], reach = (phases.kernel - 1) * phases.dilation + 1;
    int64_t before = node_integer_at(node, "pads", i, 0), taps = ceil_div(reach, phases.stride);
    if (node_attribute(node, "auto_pad") || node_attribute(node, "output_shape")) {
        int64_t full =
            (size - 1) * phases.stride + reach + node_integer_at(node, "output_padding", i, 0);
        bool upper = strcmp(node_text(node, "auto_pad", ""), "SAME_UPPER") == 0;
        before = (max_int(full - phases.size, 0) + !upper) / 2;
    }
    int64_t first = min_int(before / phases.stride, taps - 1);
    window->kernel[i] = taps;
    window->before[i] = taps - 1 - first;
    window->after[i] = max_int((before + phases.size - 1) / phases.stride - (size - 1), 0);
    phases.crop = before - first * phases.stride;
    return phases;
}

static bool describe_conv(const Node *node, DType dtype, Form *form, Error *why) {
    Window window = {form->a.rank - 2, .stride = {1, 1}, .dilation = {1, 1}};
    const Dim *dims = form->a.dims;
    int w = window.rank - 1;
    if (window.rank > 2 || !tensor_is_constant(&form->b))
        return fail_input(why, "only 1-D and 2-D convolutions with constant weights are tuned");
    if (!form->transposed && !window_of(NULL, node, &form->a, &form->b, &window, why))
        return false;
    if (form->transposed && form->b.dims[0] != dims[1])
        return fail_input(why, "the channels of input and weights differ");
    for (int i = 0; form->transposed && i <= w; i++)
        form->phases[1 - w + i] = split_phases(node, form, i, &window);
    Op *op = &form->op;
    *op = op_conv2d(dtype, narrow(dims[1]), w ? narrow(dims[2]) : 1, narrow(dims[2 + w]),
                    narrow(dim_multiply(NULL, form->out.dims[1], phase_count(form))),
                    w ? narrow(window.kernel[0]) : 1, narrow(window.kernel[w]));
    op->batch = narrow(dims[0]);
    op->groups = narrow(node_integer(node, "group", 1));
    op->stride_w = narrow(window.stride[w]);
    op->dilation_w = narrow(window.dilation[w]);
    op->pad_l = narrow(window.before[w]);
    op->pad_r = narrow(window.after[w]);
    if (window.rank == 2) {
        op->stride_h = narrow(window.stride[0]);
        op->dilation_h = narrow(window.dilation[0]);
        op->pad_t = narrow(window.before[0]);
        op->pad_b = narrow(window.after[0]);
    }
    return true;
}

/* Batches that share one second operand become further rows. */
static void describe_product(DType dtype, Form *form) {
    const Tensor *b = &form->b, *out = &form->out;
    int batch_rank = (int)max_int(b->rank - 2, 0);
    int64_t k = b->dims[batch_rank + form->flip_b], n = b->rank > 1 ? out->dims[out->rank - 1] : 1;
    bool shared = tensor_span(b, 0, batch_rank) == 1;
    int64_t batch = shared ? 1 : tensor_span(out, 0, out->rank - 1 - (form->a.rank > 1));
    int64_t m = dim_divide(NULL, tensor_count(out), dim_multiply(NULL, batch, n));
    Op op = op_matmul(dtype, narrow(m), narrow(k), narrow(n));
    op.batch = narrow(batch);
    op.const_b = shared && tensor_is_constant(b);
    form->op = op;
}

static bool describe(const Graph *graph, const DenseRequest *request, Form *form, Error *why) {
    const Node *node = &graph->nodes[request->node];
    bool gemm = node_is(node, "Gemm");
    form->name = node->name;
    form->held = node->held;
    form->a = graph->values[request->a].tensor;
    form->b = graph->values[request->b].tensor;
    form->out = graph->values[request->output].tensor;
    form->transposed = node_is(node, "ConvTranspose");
    form->flip_a = gemm && node_integer(node, "transA", 0);
    form->flip_b = gemm && node_integer(node, "transB", 0);
    form->phases[0] = form->phases[1] = (Phases){1, 1, 1, 1};
    if (!tensor_is_sized(&form->a) || !tensor_is_sized(&form->b) || !tensor_is_sized(&form->out))
        return fail_input(why, "its shape is unknown");
    if (form->a.type != form->b.type || element_size(form->b.type) != dtype_size(request->dtype))
        return fail_input(why, "its operands are %s and %s", element_name(form->a.type),
                          element_name(form->b.type));
    if (gemm || node_is(node, "MatMul"))
        describe_product(request->dtype, form);
    else if (!describe_conv(node, request->dtype, form, why))
        return false;
    form->op.activation = request->activation;
    form->op.asymmetric_weights = request->constants.weight_zero_points != NULL;
    return op_validate(&form->op, why);
}

bool dense_describe(const Graph *graph, const DenseRequest *request, Op *op, Error *why) {
    Form form;
    if (!describe(graph, request, &form, why))
        return false;
    *op = form.op;
    return true;
}

/* The node's output channel that the dense node's CHANNEL belongs to. */
static int64_t own_channel(const Form *form, int64_t channel) {
    int64_t wide = form->op.out_c / form->op.groups, own = wide / phase_count(form);
    return channel / wide * own + channel % own;
}

/* Where the weights for one output CHANNEL and TAP start in the node's own, or -1 if they are all
 * zero. STEP is the distance between input channels. */
static int64_t find_weights(const Form *form, int64_t channel, int64_t tap, int64_t *step) {
    const Op *op = &form->op;
    int64_t depth = op->in_c / op->groups, taps = (int64_t)op->kh * op->kw;
    if (!form->transposed) {
        bool by_column = op->kind == OP_MATMUL && !form->flip_b;
        *step = by_column ? op->out_c : taps;
        return by_column ? channel : channel * depth * taps + tap;
    }
    const Phases *rows = &form->phases[0], *columns = &form->phases[1];
    int64_t wide = op->out_c / op->groups, own = form->b.dims[1], phase = channel % wide / own;
    int64_t y = (op->kh - 1 - tap / op->kw) * rows->stride + phase / columns->stride;
    int64_t x = (op->kw - 1 - tap % op->kw) * columns->stride + phase % columns->stride;
    int64_t area = rows->kernel * columns->kernel;
    *step = own * area;
    if (y % rows->dilation || x % columns->dilation || y / rows->dilation >= rows->kernel ||
        x / columns->dilation >= columns->kernel)
        return -1;
    return channel / wide * depth * *step + channel % own * area +
           y / rows->dilation * columns->kernel + x / columns->dilation;
}

static inline void gather(char *to, const char *from, int64_t count, int64_t step, int size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * size, from + i * step * size, (size_t)size);
}

static void repack(const Form *form, const int8_t *zero_points, char *to) {
    const Op *op = &form->op;
    int size = dtype_size(op->dtype);
    int64_t depth = op->in_c / op->groups, step;
    const char *from = form->b.content->data;
    for (int channel = 0; channel < op->out_c; channel++) {
        for (int tap = 0; tap < op->kh * op->kw; tap++, to += depth * size) {
            int64_t start = find_weights(form, channel, tap, &step);
            if (start < 0)
                memset(to, zero_points ? zero_points[channel] : 0, (size_t)(depth * size));
            else if (size == 4) /* a constant size makes each copy one instruction */
                gather(to, from + start * 4, depth, step, 4);
            else
                gather(to, from + start * size, depth, step, size);
        }
    }
}

/* ITEMS of SIZE bytes, one for each of the node's channels or NULL for zeros, for the dense node.
 */
static const void *spread(Graph *graph, const Form *form, const void *items, size_t size,
                          Error *error) {
    char *to = graph_allocate(graph, (size_t)form->op.out_c * size, error);
    for (int channel = 0; to && items && channel < form->op.out_c; channel++)
        memcpy(to + channel * size, (const char *)items + own_channel(form, channel) * size, size);
    return to;
}

static bool own_constants(Graph *graph, const Form *form, OpConstants *constants, Error *error) {
    const Op *op = &form->op;
    constants->bias = spread(graph, form, constants->bias, sizeof(float), error);
    bool ok = constants->bias != NULL;
    if (ok && constants->weight_scales) {
        constants->weight_scales =
            spread(graph, form, constants->weight_scales, sizeof(float), error);
        ok = constants->weight_scales != NULL;
    }
    if (ok && op->asymmetric_weights) {
        constants->weight_zero_points =
            spread(graph, form, constants->weight_zero_points, 1, error);
        ok = constants->weight_zero_points != NULL;
    }
    if (!ok || !op->const_b)
        return ok;
    char *weights =
        graph_allocate(graph, (size_t)op_weight_elements(op) * dtype_size(op->dtype), error);
    if (weights)
        repack(form, constants->weight_zero_points, weights);
    constants->weights = weights;
    return weights != NULL;
}

static const char *part_name(Graph *graph, const Form *form, const char *part) {
    return arena_printf(&graph->arena, "%s/%s", form->name, part);
}

static ValueId add_dense(Graph *graph, const Form *form, const Dense *dense, ValueId a, ValueId b,
                         Tensor result) {
    ValueId inputs[DENSE_SLOTS] = {a, form->op.const_b ? NO_VALUE : b, NO_VALUE};
    ValueId output = graph_apply(graph, form->name, DENSE_NODE, inputs, DENSE_SLOTS, result);
    graph->nodes[graph->values[output].producer].payload = dense;
    return output;
}

/* Moves the phases of a transposed convolution from the channels to their places. */
static ValueId interleave(Graph *graph, const Form *form, ValueId value) {
    const Op *op = &form->op;
    const Phases *rows = &form->phases[0], *columns = &form->phases[1];
    const char *name = part_name(graph, form, "interleave");
    Dim height = op_out_h(op), width = op_out_w(op), channels = form->out.dims[1];
    Dim apart[] = {
        op->batch, height, width, op->groups, rows->stride, columns->stride, channels / op->groups};
    Tensor image = {
        form->out.type, 4, {op->batch, height * rows->stride, width * columns->stride, channels}};
    if (phase_count(form) > 1) {
        value = graph_reshape(graph, name, value, apart, 7);
        value = graph_transpose(graph, name, value, (int64_t[]){0, 1, 4, 2, 5, 3, 6});
    }
    value = graph_reshape(graph, name, value, image.dims, 4);
    if (image.dims[1] != rows->size || image.dims[2] != columns->size) {
        int64_t ends[] = {rows->crop + rows->size, columns->crop + columns->size};
        ValueId inputs[4] = {value};
        inputs[1] = graph_integers(graph, (int64_t[]){rows->crop, columns->crop}, 2);
        inputs[2] = graph_integers(graph, ends, 2);
        inputs[3] = graph_integers(graph, (int64_t[]){1, 2}, 2);
        image.dims[1] = rows->size;
        image.dims[2] = columns->size;
        value = graph_apply(graph, name, "Slice", inputs, 4, image);
    }
    Dim line[] = {op->batch, columns->size, channels};
    return form->out.rank == 4 ? value : graph_reshape(graph, name, value, line, 3);
}

static ValueId lower_conv(Graph *graph, const Form *form, const Dense *dense, ValueId input) {
    static const int64_t to_last[2][4] = {{0, 2, 1}, {0, 2, 3, 1}};
    static const int64_t to_first[2][4] = {{0, 2, 1}, {0, 3, 1, 2}};
    const Op *op = &form->op;
    bool planar = form->out.rank == 4;
    Tensor result = {form->out.type, form->out.rank, {op->batch, op_out_h(op)}};
    result.dims[1 + planar] = op_out_w(op);
    result.dims[2 + planar] = op->out_c;
    input = graph_transpose(graph, part_name(graph, form, "input"), input, to_last[planar]);
    ValueId value = add_dense(graph, form, dense, input, NO_VALUE, result);
    if (form->transposed)
        value = interleave(graph, form, value);
    return graph_transpose(graph, part_name(graph, form, "output"), value, to_first[planar]);
}

/* Gives an operand of a batched product a matrix of ROWS by COLUMNS for each of the result's. */
static ValueId broadcast(Graph *graph, const Form *form, ValueId operand, Dim rows, Dim columns) {
    Tensor whole = form->out;
    whole.type = graph->values[operand].tensor.type;
    whole.rank += form->a.rank == 1;
    whole.dims[whole.rank - 2] = rows;
    whole.dims[whole.rank - 1] = columns;
    if (tensor_count(&whole) == tensor_count(&graph->values[operand].tensor))
        return operand;
    ValueId inputs[] = {operand, graph_integers(graph, whole.dims, whole.rank)};
    operand = graph_apply(graph, part_name(graph, form, "broadcast"), "Expand", inputs, 2, whole);
    graph->nodes[graph->values[operand].producer].held = form->held;
    return operand;
}

static ValueId lower_product(Graph *graph, const Form *form, const Dense *dense, ValueId a,
                             ValueId b) {
    static const int64_t flip[] = {1, 0};
    const Op *op = &form->op;
    Tensor result = form->out;
    if (form->flip_a)
        a = graph_transpose(graph, part_name(graph, form, "input"), a, flip);
    if (form->flip_b && !op->const_b)
        b = graph_transpose(graph, part_name(graph, form, "b"), b, flip);
    if (op->batch > 1) {
        a = broadcast(graph, form, a, op->in_w, op->in_c);
        b = broadcast(graph, form, b, op->in_c, op->out_c);
    }
    if (form->b.rank == 1) {
        result.dims[result.rank++] = 1;
        if (!op->const_b)
            b = graph_reshape(graph, part_name(graph, form, "b"), b, (Dim[]){op->in_c, 1}, 2);
    }
    ValueId value = add_dense(graph, form, dense, a, b, result);
    return graph_reshape(graph, part_name(graph, form, "output"), value, form->out.dims,
                         form->out.rank);
}

bool dense_lower(Graph *graph, const DenseRequest *request, Error *error) {
    Form form;
    if (!describe(graph, request, &form, error))
        return false;
    Dense *dense = arena_alloc(&graph->arena, sizeof *dense);
    *dense = (Dense){form.op, request->constants};
    if (!own_constants(graph, &form, &dense->constants, error))
        return false;
    graph_replace(graph, request->output,
                  form.op.kind == OP_MATMUL
                      ? lower_product(graph, &form, dense, request->a, request->b)
                      : lower_conv(graph, &form, dense, request->a));
    return true;
}
