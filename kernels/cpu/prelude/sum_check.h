/* The true sum of one output, in 64 bits. */
UNCHECKED long true_sum(const SumShape *s, const signed char *input, const signed char *weights,
                        long pixel, long k) {
    const SumChannel *channel = (const SumChannel *)(s + 1) + k;
    long image = pixel / s->out_w / s->out_h, sum = channel->bias;
    long top = pixel / s->out_w % s->out_h * s->stride_h - s->pad_t;
    long left = pixel % s->out_w * s->stride_w - s->pad_l, first = k / s->group_outputs * s->depth;
    weights += image * s->weight_image_pitch + k * s->weight_channel_pitch;
    for (long tap = 0; tap < s->kh * s->kw; tap++) {
        long y = top + tap / s->kw * s->dilation_h, x = left + tap % s->kw * s->dilation_w;
        if (y < 0 || y >= s->in_h || x < 0 || x >= s->in_w)
            continue;
        long at = (image * s->in_h + y) * s->in_w + x;
        at = at / s->image_pixels * s->image_pitch + at % s->image_pixels * s->pixel_pitch;
        for (long c = first, i = tap * s->depth; c < first + s->depth; c++, i++)
            sum += (input[at + c / 16 * s->surface_pitch + c % 16] - s->input_zero) *
                   (weights[i * s->weight_pitch] - channel->weight_zero);
    }
    return sum;
}

/* Each part is one output channel. The arguments are the shape, input, weights and output. */
EXPORT void checked_sums(void *const *arguments, const long *sizes, void *scratch, int part,
                         int parts) {
    const SumShape *s = arguments[0];
    for (long pixel = 0; pixel < s->batch * s->out_h * s->out_w; pixel++) {
        long sum = true_sum(s, arguments[1], arguments[2], pixel, part);
        long at = pixel / sizes[0] * sizes[1] + pixel % sizes[0] * sizes[2] + part / 16 * sizes[3];
        if (sum != (int)sum)
            checked_refuse("int32 overflow: sum", (char *)arguments[3] + at + part % 16, sum,
                           -0x1p31, 0x1p31 - 1);
    }
}
