#include "kernels/rknpu/weights.h"

#include <string.h>

/* The 32-bit modes know no weight zero point, so each pass takes as much of what is left of
 * w - zero point as int8 holds. */
static Blob *offset_pass(RknpuWeights *weights, int pass, Error *error) {
    size_t count = (size_t)weights->kh * weights->kw * (weights->channels / weights->groups);
    Blob *blob = blob_new(count * weights->kernels, error);
    if (!blob)
        return NULL;
    const int8_t *plain = weights->data;
    int8_t *pieces = blob->data;
    for (size_t i = 0; i < blob->size; i++) {
        int64_t rest = plain[i] - weights->zero_points[i / count];
        for (int earlier = 0; earlier < pass; earlier++)
            rest -= clamp_int(rest, INT8_MIN, INT8_MAX);
        pieces[i] = (int8_t)clamp_int(rest, INT8_MIN, INT8_MAX);
    }
    weights->data = pieces;
    weights->zero_points = NULL;
    return blob;
}

/* Makes WEIGHTS a 1x1 convolution over one bundle's channels, tap after tap. */
static Blob *unfold(RknpuWeights *weights, int bundles, Error *error) {
    int taps = weights->kh * weights->kw, group_kernels = weights->kernels / weights->groups;
    size_t run = (size_t)(weights->channels / weights->groups) * weights->element;
    size_t groups = (size_t)(weights->groups / bundles);
    Blob *blob = blob_new(run * groups * taps * weights->kernels, error);
    if (!blob)
        return NULL;
    const char *plain = weights->data;
    for (size_t row = 0; row < (size_t)weights->kernels * taps; row++) {
        size_t kernel = row / taps;
        char *target = (char *)blob->data + row * groups * run;
        memset(target, weights->zero_points ? weights->zero_points[kernel] : 0, groups * run);
        memcpy(target + kernel / group_kernels % groups * run, plain + row * run, run);
    }
    weights->data = blob->data;
    weights->channels = weights->channels / bundles * taps;
    weights->kh = weights->kw = weights->groups = 1;
    return blob;
}

static void pack_slices(const RknpuWeights *weights, const RknpuPlan *plan, int pass,
                        char *packed) {
    const RknpuFacts *facts = plan->facts;
    RknpuWindow window = {.kernels = facts->kernels, .kh = facts->kh, .kw = facts->kw};
    if (facts->depthwise) {
        rknpu_pack_depthwise(weights, &window, packed);
        return;
    }
    for (int partial = pass * plan->slices; partial < (pass + 1) * plan->slices; partial++) {
        RknpuRange slice = rknpu_partial_channels(plan, partial);
        for (int bundle = 0; bundle < facts->bundles; bundle++) {
            window.first_kernel = bundle * facts->kernels;
            window.first_channel = (facts->unfolded ? 0 : bundle * facts->channels) + slice.first;
            window.channels = slice.count;
            rknpu_pack_direct(weights, &window,
                              packed + rknpu_weight_offset(plan, partial, window.first_kernel));
        }
    }
}

static bool pack_pass(RknpuWeights weights, const RknpuPlan *plan, int pass, char *packed,
                      Error *error) {
    Blob *pieces = NULL, *unfolded = NULL;
    bool ok = true;
    if (plan->partials > plan->slices) {
        pieces = offset_pass(&weights, pass, error);
        ok = pieces != NULL;
    }
    if (ok && plan->facts->unfolded) {
        unfolded = unfold(&weights, plan->facts->bundles, error);
        ok = unfolded != NULL;
    }
    if (ok)
        pack_slices(&weights, plan, pass, packed);
    blob_release(pieces);
    blob_release(unfolded);
    return ok;
}

Blob *rknpu_pack_weights(const Op *op, const OpConstants *constants, const RknpuPlan *plan,
                         Error *error) {
    int cubes = (int)max_int(plan->partials, 1);
    Blob *blob = blob_new(rknpu_weight_offset(plan, cubes, 0), error);
    for (int pass = 0; blob && pass < cubes / plan->slices; pass++) {
        if (!pack_pass(rknpu_plain_weights(op, constants), plan, pass, blob->data, error)) {
            blob_release(blob);
            return NULL;
        }
    }
    return blob;
}

Blob *rknpu_pack_operands(const Op *op, const OpConstants *constants, const RknpuScaling *scaling,
                          Error *error) {
    int padded = rknpu_output_channels(op);
    Blob *blob = blob_new(rknpu_operand_bytes(&scaling->epilogue) * padded, error);
    if (!blob)
        return NULL;
    if (scaling->epilogue.operands == RKNPU_RECORDS) {
        const int8_t *zero_points =
            scaling->epilogue.record_zero_points ? constants->weight_zero_points : NULL;
        RknpuRecords records = {scaling->bias, scaling->multipliers, zero_points, op->out_c};
        rknpu_pack_records(&records, padded, blob->data);
    } else {
        rknpu_pack_bias(scaling->bias ? scaling->bias : constants->bias, op->out_c, padded,
                        blob->data);
    }
    return blob;
}
