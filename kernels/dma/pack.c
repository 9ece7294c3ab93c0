/* A kernel's constants, in the order in which it loads them. */
#include <string.h>

#include "base/numbers.h"
#include "kernels/dma/kernel.h"
#include "kernels/dma/prelude/layer.h"

/* The output channels of the tile that begins at channel FIRST. */
static int tile_channels(const DmaPlan *plan, int first) {
    int per_group = plan->extent[DMA_K];
    return (int)(min_int(plan->tile[DMA_G], plan->extent[DMA_G] - first / per_group) *
                 min_int(plan->tile[DMA_K], per_group - first % per_group));
}

/* FROM is the weights of the first of CHANNELS. Returns the end of what it wrote. */
static char *pack_chunk(const DmaPlan *plan, const char *from, int channels, int row, int input,
                        char *to) {
    const Op *op = plan->op;
    size_t element = (size_t)plan->element, filter = (size_t)op_reduction(op);
    int inputs = plan->extent[DMA_C];
    int64_t last_tap = min_int(row + plan->tile[DMA_R], op->kh) * op->kw;
    int64_t last_input = min_int(input + plan->tile[DMA_C], inputs);
    for (int tap = row * op->kw; tap < last_tap; tap++)
        for (int c = input; c < last_input; c++)
            for (int k = 0; k < channels; k++, to += element)
                memcpy(to, from + (k * filter + (size_t)tap * inputs + c) * element, element);
    return to;
}

Blob *dma_pack_weights(const DmaPlan *plan, const OpConstants *constants, Error *error) {
    const Op *op = plan->op;
    size_t filter = (size_t)op_reduction(op) * (size_t)plan->element;
    Blob *blob = blob_new(filter * (size_t)op->out_c, error);
    if (!blob)
        return NULL;
    char *to = blob->data;
    for (int first = 0; first < op->out_c; first += tile_channels(plan, first))
        for (int row = 0; row < op->kh; row += plan->tile[DMA_R])
            for (int input = 0; input < plan->extent[DMA_C]; input += plan->tile[DMA_C])
                to = pack_chunk(plan, (const char *)constants->weights + first * filter,
                                tile_channels(plan, first), row, input, to);
    return blob;
}

Blob *dma_pack_constants(const DmaPlan *plan, const OpConstants *constants, Error *error) {
    const Op *op = plan->op;
    bool has_gains = op->dtype == DTYPE_INT8;
    Blob *blob = blob_new((size_t)op->out_c * (1 + has_gains) * sizeof(float), error);
    if (!blob)
        return NULL;
    float *to = blob->data;
    for (int first = 0; first < op->out_c; first += tile_channels(plan, first)) {
        int channels = tile_channels(plan, first);
        memcpy(to, (const float *)constants->bias + first, (size_t)channels * sizeof *to);
        to += channels;
        for (int k = 0; has_gains && k < channels; k++)
            *to++ = op_gain(constants, first + k);
    }
    return blob;
}

Blob *dma_pack_layer(const Op *op, const OpConstants *constants, Error *error) {
    DmaLayer layer = {.alpha = constants->alpha, .beta = constants->beta};
    if (op->dtype == DTYPE_INT8) {
        layer.input_zero = constants->input.zero_point;
        layer.linear_zero = constants->linear.zero_point;
        layer.linear_low = constants->q_min;
        layer.linear_high = constants->q_max;
        memcpy(layer.table, constants->table, sizeof layer.table);
    }
    if (op->dtype == DTYPE_INT8 && op->residual) {
        layer.activated_zero = constants->activated.zero_point;
        layer.residual_zero = constants->residual.zero_point;
        layer.output_zero = constants->output.zero_point;
        layer.output_low = op->residual_relu ? layer.output_zero : INT8_MIN;
        layer.activated_gain = constants->activated.scale / constants->output.scale;
        layer.residual_gain = constants->residual.scale / constants->output.scale;
    }
    return blob_copy(&layer, sizeof layer, error);
}
