/* What the check of an int8 layer's sums knows of it. It is the step's sizes. */
typedef struct {
    long batch, in_h, in_w, out_c, kh, kw;
    long depth, group_outputs; /* channels of one group */
    long stride_h, stride_w, dilation_h, dilation_w, pad_t, pad_l, pad_b, pad_r;
    long input_zero;
    long image_pixels, image_pitch, pixel_pitch, surface_pitch; /* a surface has 16 channels */
    long weight_image_pitch, weight_channel_pitch, weight_pitch;
    long channel_step; /* 1 if each output has its own SumChannel, and 0 if they share one */
    long output_image_pixels, output_image_pitch, output_pixel_pitch, output_surface_pitch;
} SumShape;

typedef struct {
    long bias, weight_zero;
} SumChannel;
