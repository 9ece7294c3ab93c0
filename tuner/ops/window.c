/* Convolutions and pools. */
#include <math.h>
#include <string.h>

#include "tuner/ops/rules.h"

static bool is_within(Dim dim, int64_t low) {
    return dim >= low && dim <= INT32_MAX;
}

/* Everything but automatic padding and the output's size. */
static bool read_window(const Node *node, const Tensor *input, const Tensor *weights,
                        Window *window, Error *error) {
    *window = (Window){input->rank - 2};
    if (input->rank < 3 || (weights && weights->rank != input->rank))
        return fail_input(error, "the input needs rank 3 or more, and any weights the same rank");
    for (int i = 0; i < window->rank; i++) {
        window->kernel[i] =
            weights ? weights->dims[2 + i] : node_integer_at(node, "kernel_shape", i, 0);
        window->stride[i] = node_integer_at(node, "strides", i, 1);
        window->dilation[i] = node_integer_at(node, "dilations", i, 1);
        window->before[i] = node_integer_at(node, "pads", i, 0);
        window->after[i] = node_integer_at(node, "pads", window->rank + i, 0);
        if ((dim_is_number(window->kernel[i]) && !is_within(window->kernel[i], 1)) ||
            !is_within(window->stride[i], 1) || !is_within(window->dilation[i], 1) ||
            !is_within(window->before[i], 0) || !is_within(window->after[i], 0))
            return fail_input(error, "impossible kernel, stride, dilation or padding on axis %d",
                              2 + i);
    }
    return true;
}

static Dim reach(DimPool *pool, const Window *window, int i) {
    Dim gaps = dim_add(pool, window->kernel[i], -1);
    return dim_add(pool, dim_multiply(pool, gaps, window->dilation[i]), 1);
}

static void pad_same(DimPool *pool, Dim size, bool upper, Window *window, int i) {
    Dim last = dim_add(pool, dim_divide_up(pool, size, window->stride[i]), -1);
    Dim needed = dim_add(pool, dim_multiply(pool, last, window->stride[i]), reach(pool, window, i));
    Dim total = dim_apply(pool, DIM_MAX, dim_subtract(pool, needed, size), 0);
    Dim less = dim_divide(pool, total, 2), more = dim_divide_up(pool, total, 2);
    window->before[i] = upper ? less : more;
    window->after[i] = upper ? more : less;
}

static Dim output_size(DimPool *pool, Dim size, bool ceiling, const Window *window, int i) {
    Dim end = dim_add(pool, size, window->before[i]), stride = window->stride[i];
    Dim slack = dim_subtract(pool, dim_add(pool, end, window->after[i]), reach(pool, window, i));
    if (!ceiling)
        return dim_add(pool, dim_divide(pool, slack, stride), 1);
    /* No window starts in the padding after the input. */
    return dim_apply(pool, DIM_MIN, dim_add(pool, dim_divide_up(pool, slack, stride), 1),
                     dim_divide_up(pool, end, stride));
}

bool window_of(DimPool *pool, const Node *node, const Tensor *input, const Tensor *weights,
               Window *window, Error *error) {
    const char *mode = node_text(node, "auto_pad", NULL);
    if (!read_window(node, input, weights, window, error))
        return false;
    for (int i = 0; i < window->rank; i++) {
        Dim size = input->dims[2 + i];
        if (mode)
            pad_same(pool, size, strcmp(mode, "SAME_UPPER") == 0, window, i);
        window->output[i] = output_size(pool, size, node_integer(node, "ceil_mode", 0), window, i);
        if (dim_is_number(window->output[i]) && window->output[i] < 1)
            return fail_input(error, "the kernel is larger than the padded input on axis %d",
                              2 + i);
    }
    return true;
}

static void set_window_shape(Call *call, Dim channels, const Window *window) {
    infer_same(call);
    call->out->dims[1] = channels;
    memcpy(call->out->dims + 2, window->output, (size_t)window->rank * sizeof(Dim));
}

bool infer_conv(Call *call) {
    const Tensor *x = call->in[0], *weights = call->in[1], *bias = call->in[2];
    int64_t groups = node_integer(call->node, "group", 1);
    Window window;
    if (!window_of(call->pool, call->node, x, weights, &window, call->error))
        return false;
    if (groups < 1 || (dim_is_number(weights->dims[0]) && weights->dims[0] % groups != 0))
        return fail_input(call->error, "group does not divide the output channels");
    set_window_shape(call, weights->dims[0], &window);
    return call_agree(call, x->dims[1], dim_multiply(call->pool, weights->dims[1], groups),
                      "the channels of input and weights") &&
           (!bias || call_agree(call, dim_product(call->pool, bias->dims, bias->rank),
                                weights->dims[0], "the channels of bias and weights"));
}

bool infer_conv_transpose(Call *call) {
    const Node *node = call->node;
    DimPool *pool = call->pool;
    Window window;
    if (!read_window(node, call->in[0], call->in[1], &window, call->error))
        return false;
    for (int i = 0; i < window.rank; i++) {
        Dim size = dim_multiply(pool, call->in[0]->dims[2 + i], window.stride[i]);
        Dim extra = dim_add(pool, reach(pool, &window, i),
                            dim_subtract(pool, node_integer_at(node, "output_padding", i, 0),
                                         window.stride[i] + window.before[i] + window.after[i]));
        size = node_attribute(node, "auto_pad") ? size : dim_add(pool, size, extra);
        window.output[i] = node_integer_at(node, "output_shape", i, size);
    }
    set_window_shape(call, dim_multiply(pool, call->in[1]->dims[1], node_integer(node, "group", 1)),
                     &window);
    return true;
}

bool infer_pool(Call *call) {
    Window window;
    if (!window_of(call->pool, call->node, call->in[0], NULL, &window, call->error))
        return false;
    set_window_shape(call, call->in[0]->dims[1], &window);
    return true;
}

typedef enum { TAP_INSIDE, TAP_PADDING, TAP_BEYOND } TapPlace;

/* Sets the spatial part of SOURCE to where the window at TARGET has its TAP. */
static TapPlace locate(const Window *window, const Tensor *x, const int64_t *target, int64_t tap,
                       int64_t *source) {
    TapPlace place = TAP_INSIDE;
    int first = x->rank - window->rank;
    for (int i = window->rank - 1; i >= 0; tap /= window->kernel[i--]) {
        int64_t at = source[first + i] = target[first + i] * window->stride[i] - window->before[i] +
                                         tap % window->kernel[i] * window->dilation[i];
        if (at >= x->dims[first + i] + window->after[i])
            return TAP_BEYOND;
        if (at < 0 || at >= x->dims[first + i])
            place = TAP_PADDING;
    }
    return place;
}

bool evaluate_conv(Call *call) {
    const Tensor *x = call->in[0], *weights = call->in[1];
    Window window;
    window_of(call->pool, call->node, x, weights, &window, call->error);
    int64_t taps = tensor_span(weights, 2, weights->rank), channels = weights->dims[1];
    int64_t per_group = weights->dims[0] / node_integer(call->node, "group", 1);
    int64_t target[MAX_RANK] = {0}, source[MAX_RANK] = {0};
    for (int64_t i = 0, count = tensor_count(call->out); i < count; i++) {
        tensor_position(call->out, i, target);
        double sum = call->in[2] ? tensor_real(call->in[2], target[1]) : 0;
        for (int64_t k = 0; k < channels * taps; k++) {
            source[0] = target[0];
            source[1] = target[1] / per_group * channels + k / taps;
            if (locate(&window, x, target, k % taps, source) == TAP_INSIDE)
                sum += tensor_real(x, tensor_index(x, source)) *
                       tensor_real(weights, target[1] * channels * taps + k);
        }
        tensor_set_real(call->out, i, sum);
    }
    return true;
}

void pool_windows(Call *call, const Window *window, bool greatest) {
    const Tensor *x = call->in[0];
    bool counts_padding = node_integer(call->node, "count_include_pad", 0);
    int64_t taps = dim_product(call->pool, window->kernel, window->rank);
    int64_t target[MAX_RANK] = {0}, source[MAX_RANK] = {0};
    for (int64_t i = 0, count = tensor_count(call->out); i < count; i++) {
        double sum = 0, most = -INFINITY, seen = 0;
        tensor_position(call->out, i, target);
        memcpy(source, target, sizeof source);
        for (int64_t tap = 0; tap < taps; tap++) {
            TapPlace place = locate(window, x, target, tap, source);
            seen += place == TAP_INSIDE || (place == TAP_PADDING && counts_padding);
            if (place == TAP_INSIDE) {
                sum += tensor_real(x, tensor_index(x, source));
                most = fmax(most, tensor_real(x, tensor_index(x, source)));
            }
        }
        tensor_set_real(call->out, i, greatest ? most : sum / seen);
    }
}

/* Padding that follows from the output's size. */
static void pad_transposed(const Call *call, Window *window) {
    const Node *node = call->node;
    bool upper = strcmp(node_text(node, "auto_pad", ""), "SAME_UPPER") == 0;
    for (int i = 0; i < window->rank; i++) {
        Dim last = dim_multiply(NULL, window->stride[i], call->in[0]->dims[2 + i] - 1);
        Dim rest =
            dim_add(NULL, node_integer_at(node, "output_padding", i, 0), reach(NULL, window, i));
        Dim total = dim_add(NULL, last, rest) - call->out->dims[2 + i];
        window->before[i] = total < 0 ? 0 : upper ? total / 2 : total - total / 2;
    }
}

/* Sets the spatial part of SOURCE to the input that TAP carries to TARGET, if there is one. */
static bool locate_transposed(const Window *window, const Tensor *x, const int64_t *target,
                              int64_t tap, int64_t *source) {
    for (int i = window->rank - 1; i >= 0; tap /= window->kernel[i--]) {
        int64_t at =
            target[2 + i] + window->before[i] - tap % window->kernel[i] * window->dilation[i];
        source[2 + i] = at / window->stride[i];
        if (at < 0 || at % window->stride[i] != 0 || source[2 + i] >= x->dims[2 + i])
            return false;
    }
    return true;
}

bool evaluate_conv_transpose(Call *call) {
    const Tensor *x = call->in[0], *weights = call->in[1], *bias = call->in[2];
    Window window;
    if (!read_window(call->node, x, weights, &window, call->error) ||
        weights->dims[0] != x->dims[1] || (bias && tensor_count(bias) != call->out->dims[1]))
        return false;
    if (node_attribute(call->node, "auto_pad") || node_attribute(call->node, "output_shape"))
        pad_transposed(call, &window);
    int64_t taps = tensor_span(weights, 2, weights->rank), own = weights->dims[1];
    int64_t channels = dim_divide(NULL, x->dims[1], node_integer(call->node, "group", 1));
    int64_t target[MAX_RANK] = {0}, source[MAX_RANK] = {0};
    for (int64_t i = 0, count = tensor_count(call->out); i < count; i++) {
        tensor_position(call->out, i, target);
        double sum = bias ? tensor_real(bias, target[1]) : 0;
        for (int64_t k = 0; k < channels * taps; k++) {
            source[0] = target[0];
            source[1] = target[1] / own * channels + k / taps;
            if (locate_transposed(&window, x, target, k % taps, source))
                sum += tensor_real(x, tensor_index(x, source)) *
                       tensor_real(weights, (source[1] * own + target[1] % own) * taps + k % taps);
        }
        tensor_set_real(call->out, i, sum);
    }
    return true;
}

bool evaluate_pool(Call *call) {
    Window window;
    window_of(call->pool, call->node, call->in[0], NULL, &window, call->error);
    pool_windows(call, &window, node_is(call->node, "MaxPool"));
    return true;
}

/* Its third input is a zero point, and not a bias. */
bool infer_conv_integer(Call *call) {
    const Tensor *operands[] = {call->in[0], call->in[1], NULL};
    Call plain = *call;
    plain.in = operands;
    call->out->type = ELEMENT_INT32;
    return infer_conv(&plain);
}
