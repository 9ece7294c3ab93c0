UNCHECKED long output_rows(const SumShape *s) {
    return (s->in_h + s->pad_t + s->pad_b - (s->kh - 1) * s->dilation_h - 1) / s->stride_h + 1;
}

UNCHECKED long output_columns(const SumShape *s) {
    return (s->in_w + s->pad_l + s->pad_r - (s->kw - 1) * s->dilation_w - 1) / s->stride_w + 1;
}

/* The true sum of one output, in 64 bits. */
UNCHECKED long true_sum(const SumShape *s, const SumChannel *channel, const signed char *input,
                        const signed char *weights, long pixel, long k) {
    long out_h = output_rows(s), out_w = output_columns(s);
    long image = pixel / out_w / out_h, sum = channel->bias;
    long top = pixel / out_w % out_h * s->stride_h - s->pad_t;
    long left = pixel % out_w * s->stride_w - s->pad_l, first = k / s->group_outputs * s->depth;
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

/* Parts share the output channels. The arguments are their SumChannels, the input, the weights and
 * the output. */
EXPORT void checked_sums(void *const *arguments, const long *sizes, void *scratch, int part,
                         int parts) {
    const SumShape *s = (const SumShape *)sizes;
    const SumChannel *channels = arguments[0];
    long pixels = s->batch * output_rows(s) * output_columns(s);
    for (long k = part; k < s->out_c; k += parts)
        for (long pixel = 0; pixel < pixels; pixel++) {
            long sum =
                true_sum(s, channels + k * s->channel_step, arguments[1], arguments[2], pixel, k);
            long at = pixel / s->output_image_pixels * s->output_image_pitch +
                      pixel % s->output_image_pixels * s->output_pixel_pitch +
                      k / 16 * s->output_surface_pitch;
            if (sum != (int)sum)
                checked_refuse("int32 overflow: sum", (char *)arguments[3] + at + k % 16, sum,
                               -0x1p31, 0x1p31 - 1);
        }
}
