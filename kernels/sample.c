#include "kernels/sample.h"

#include <float.h>
#include <math.h>

#include "base/half.h"
#include "base/random.h"
#include "kernels/activation.h"

/* The standard deviation of a sum of products, in real units. */
static const double sum_deviation = 1.8;
/* The root mean square of a uniform int8 less a small zero point. */
static const double level_deviation = 76;

static double random_signed(Random *random, double limit) {
    return (2 * random_unit(random) - 1) * limit;
}

static int random_zero_point(Random *random, int limit) {
    int size = random_between(random, 1, limit);
    return random_between(random, 0, 1) ? size : -size;
}

/* Floats are uniform within LIMIT, and int8 over its whole range. */
static bool draw_tensor(DType dtype, int64_t count, double limit, Random *random, Blob **blob,
                        Error *error) {
    *blob = blob_new((size_t)count * (size_t)dtype_size(dtype), error);
    if (!*blob)
        return false;
    void *data = (*blob)->data;
    for (int64_t i = 0; i < count; i++) {
        if (dtype == DTYPE_INT8)
            ((uint8_t *)data)[i] = (uint8_t)random_next(random);
        else if (dtype == DTYPE_FP16)
            ((uint16_t *)data)[i] = half_from_float((float)random_signed(random, limit));
        else
            ((float *)data)[i] = (float)random_signed(random, limit);
    }
    return true;
}

static bool draw_tensors(const Op *op, Random *random, Sample *sample, Error *error) {
    /* A product of two values uniform within 1 has a deviation of 1/3. */
    double weight_limit = 3 * sum_deviation / sqrt((double)op_reduction(op));
    DType dtype = op->dtype;
    return draw_tensor(dtype, op_input_elements(op), 1, random, &sample->input, error) &&
           draw_tensor(dtype, op_weight_elements(op), weight_limit, random, &sample->weights,
                       error) &&
           draw_tensor(DTYPE_FP32, op->out_c, 1, random, &sample->bias, error) &&
           draw_tensor(DTYPE_FP32, op->out_c, 1, random, &sample->scales, error) &&
           draw_tensor(DTYPE_INT8, op->out_c, 1, random, &sample->zero_points, error) &&
           (!op->residual ||
            draw_tensor(dtype, op_output_elements(op), 2, random, &sample->residual, error));
}

/* Spreads what the activation makes of the linear range over most of int8. */
static Quantisation fit_activation(Activation activation, const OpConstants *constants) {
    float low = 0, high = 0;
    for (int level = INT8_MIN; level <= INT8_MAX; level++) {
        float x = (float)(level - constants->linear.zero_point) * constants->linear.scale;
        float y = activation_apply(activation, constants->alpha, constants->beta, x);
        low = fminf(low, y);
        high = fmaxf(high, y);
    }
    float scale = (high - low) / 240;
    return (Quantisation){scale, -115 - (int)(low / scale)};
}

static void draw_quantisations(const Op *op, Random *random, OpConstants *constants) {
    constants->input = (Quantisation){0.0213F, random_zero_point(random, 30)};
    constants->linear = (Quantisation){0.0571F, random_zero_point(random, 15)};
    constants->residual = (Quantisation){0.0173F, random_zero_point(random, 30)};
    constants->activated =
        op_uses_table(op) ? fit_activation(op->activation, constants) : constants->linear;
    constants->output = constants->activated;
    if (op->residual)
        constants->output = (Quantisation){0.9F * constants->activated.scale + 0.0131F,
                                           random_zero_point(random, 20)};
    activation_quantise(op->activation, constants);
}

/* The bias also cancels the mean that two zero points give a long sum. */
static void draw_channels(const Op *op, Random *random, Sample *sample) {
    OpConstants *constants = &sample->constants;
    double reduction = (double)op_reduction(op);
    double deviation = sqrt(reduction) * level_deviation * level_deviation;
    float *scales = sample->scales->data;
    int8_t *zero_points = sample->zero_points->data;
    int32_t *bias = sample->bias->data;
    for (int k = 0; k < op->out_c; k++) {
        zero_points[k] = (int8_t)(op->asymmetric_weights ? random_zero_point(random, 12) : 0);
        double mean = reduction * (constants->input.zero_point + 0.5) * (zero_points[k] + 0.5);
        bias[k] = (int32_t)(random_signed(random, deviation / 2) - mean);
        scales[k] = (float)((1 + random_signed(random, 0.3)) * sum_deviation /
                            (deviation * constants->input.scale));
    }
    constants->weight_scales = scales;
    constants->weight_zero_points = op->asymmetric_weights ? zero_points : NULL;
}

/* A generic kernel has one set of constants for however many channels there are. */
static void make_channels_alike(const Op *op, Sample *sample) {
    uint32_t *bias = sample->bias->data, *scales = sample->scales->data;
    int8_t *zero_points = sample->zero_points->data;
    for (int k = 1; k < op->out_c; k++)
        bias[k] = bias[0], scales[k] = scales[0], zero_points[k] = zero_points[0];
}

bool sample_draw(const Op *op, uint64_t seed, Sample *sample, Error *error) {
    Random random = {seed};
    *sample = (Sample){0};
    if (!draw_tensors(op, &random, sample, error))
        return false;
    sample->inputs = (OpInputs){.input = sample->input->data,
                                .b = op->const_b ? NULL : sample->weights->data,
                                .residual = op->residual ? sample->residual->data : NULL};
    sample->constants = (OpConstants){.weights = op->const_b ? sample->weights->data : NULL,
                                      .bias = sample->bias->data,
                                      .alpha = activation_default_alpha(op->activation),
                                      .beta = activation_default_beta(op->activation)};
    if (op->dtype == DTYPE_INT8) {
        draw_quantisations(op, &random, &sample->constants);
        draw_channels(op, &random, sample);
    }
    if (op->varying & VARY_OUT_C)
        make_channels_alike(op, sample);
    return true;
}

void sample_free(Sample *sample) {
    blob_release(sample->input);
    blob_release(sample->weights);
    blob_release(sample->residual);
    blob_release(sample->bias);
    blob_release(sample->scales);
    blob_release(sample->zero_points);
    *sample = (Sample){0};
}

/* Each addition rounds a partial sum, nearly always below 8, by up to 2 * FLT_EPSILON. The errors
 * add like a random walk, of which this allows more than 10 deviations; the 16 further steps stand
 * for the epilogue. A kernel may approximate a transcendental activation to 2e-5, and two
 * roundings to fp16 may fall one place apart. */
Tolerance sample_tolerance(const Op *op) {
    if (op->dtype == DTYPE_INT8)
        return (Tolerance){0, 0};
    double rounding = 16 * FLT_EPSILON * sqrt((double)op_reduction(op) + 16);
    double approximation = op->activation > ACTIVATION_LEAKY_RELU ? 2e-5 : 0;
    return (Tolerance){rounding + approximation,
                       approximation + (op->dtype == DTYPE_FP16 ? 0x1p-10 : 0)};
}
