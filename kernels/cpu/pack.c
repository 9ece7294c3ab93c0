/* Weights and per-channel constants, in the order in which micro-kernels read them. */
#include <string.h>

#include "base/half.h"
#include "base/numbers.h"
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/prelude.h"
#include "kernels/cpu/prelude/scalars.h"

/* Weight INDEX of output CHANNEL, less its zero point. */
static float weight_at(const Op *op, const OpConstants *constants, int channel, int64_t index) {
    index += channel * op_reduction(op);
    if (op->dtype == DTYPE_FP32)
        return ((const float *)constants->weights)[index];
    if (op->dtype == DTYPE_FP16)
        return half_to_float(((const uint16_t *)constants->weights)[index]);
    int zero = op->asymmetric_weights ? constants->weight_zero_points[channel] : 0;
    return (float)(((const int8_t *)constants->weights)[index] - zero);
}

static void put_weight(const Kernel *kernel, void *vector, int lane, int place, float value) {
    bool by_element = kernel->facts->reach > 1; /* see make_pairs */
    if (kernel->facts->form == WORD_FLOAT)
        ((float *)vector)[lane] = value;
    else if (kernel->facts->halves)
        ((uint16_t *)vector)[lane] = half_from_float(value);
    else if (kernel->facts->form == WORD_QUAD)
        ((int8_t *)vector)[4 * lane + place] = (int8_t)value;
    else
        ((int16_t *)vector)[by_element ? 4 * place + lane : 2 * lane + place] = (int16_t)value;
}

/* A panel is [chunk][run][step][vector], and CHANNEL is one lane of one of those vectors. */
static void pack_channel(const Kernel *kernel, const OpConstants *constants, int channel,
                         char *packed) {
    const CpuFacts *facts = kernel->facts;
    const CpuPlan *plan = &kernel->plan;
    int within = channel % facts->channels, vector = within / facts->lanes;
    int panel = vector / plan->vectors, lane = within % facts->lanes, depth = (int)facts->form;
    long step = (panel == plan->panels - 1 ? plan->last_vectors : plan->vectors) * kernel->vector;
    int swap = facts->depthwise ? channel % facts->in_channels : 0;
    int taps = plan->joined ? kernel->op->kw : 1, length = taps * plan->chunk_channels;
    packed += channel / facts->channels * kernel->group_weights + panel * plan->panel_bytes +
              vector % plan->vectors * kernel->vector / (1 + facts->halves);
    long place_bytes = facts->halves ? step / 2 : 0; /* a step of halves is [place][vector] */
    for (int chunk = 0; chunk < plan->chunks; chunk++)
        for (int run = 0; run < plan->runs; run++) {
            int64_t first = (int64_t)run * taps * facts->in_channels + chunk * plan->chunk_channels;
            for (int i = 0; i < length; i += depth, packed += step)
                for (int place = 0; place < depth && i + place < length; place++)
                    put_weight(
                        kernel, packed + place * place_bytes, lane, place,
                        weight_at(kernel->op, constants, channel, first + ((i + place) ^ swap)));
        }
}

Blob *cpu_pack_weights(const Kernel *kernel, const OpConstants *constants, Error *error) {
    Blob *blob = blob_new((size_t)(kernel->facts->groups * kernel->group_weights), error);
    for (int channel = 0; blob && channel < kernel->op->out_c; channel++)
        pack_channel(kernel, constants, channel, blob->data);
    return blob;
}

/* The filters of one pair of channels. Floats take their scales here, and integers in the sums. */
static void transform_taps(const WinogradKernel *kernel, const OpConstants *constants, int channel,
                           int input, float filters[WINOGRAD_MAX][WINOGRAD_MAX]) {
    const Op *op = kernel->outer.op;
    const Winograd *down = &kernel->patches->down, *across = &kernel->patches->across;
    float taps[WINOGRAD_MAX][WINOGRAD_MAX], divisor = (float)(down->divisor * across->divisor);
    for (int ky = 0; ky < op->kh; ky++)
        for (int kx = 0; kx < op->kw; kx++)
            taps[ky][kx] =
                weight_at(op, constants, channel, (int64_t)(ky * op->kw + kx) * op->in_c + input);
    for (int y = 0; y < down->filters; y++) {
        float row[WINOGRAD_MAX] = {0};
        for (int ky = 0; ky < op->kh; ky++)
            for (int kx = 0; kx < op->kw; kx++)
                row[kx] += (float)down->weights[y][ky] * taps[ky][kx];
        for (int x = 0; x < across->filters; x++) {
            float sum = 0, scale = (float)(down->scales[y] * across->scales[x]);
            for (int kx = 0; kx < op->kw; kx++)
                sum += (float)across->weights[x][kx] * row[kx];
            filters[y][x] = op->dtype == DTYPE_INT8 ? sum : sum * scale / divisor;
        }
    }
}

/* A panel is [filter][step][vector]. */
Blob *cpu_pack_filters(const WinogradKernel *kernel, const OpConstants *constants, Error *error) {
    const Kernel *inner = &kernel->inner;
    const CpuPlan *plan = &inner->plan;
    const Patches *patches = kernel->patches;
    int lanes = inner->facts->lanes, depth = (int)inner->facts->form, width = plan->vectors * lanes;
    Blob *blob = blob_new((size_t)(patches->filters * inner->group_weights), error);
    for (int panel = 0; blob && panel < plan->panels; panel++) {
        long step =
            (panel == plan->panels - 1 ? plan->last_vectors : plan->vectors) * inner->vector;
        int channels = (int)min_int(width, inner->op->out_c - panel * width);
        for (int input = 0; input < inner->op->in_c; input++)
            for (int i = 0; i < channels; i++) {
                float filters[WINOGRAD_MAX][WINOGRAD_MAX];
                transform_taps(kernel, constants, panel * width + i, input, filters);
                char *to = (char *)blob->data + panel * plan->panel_bytes * patches->filters +
                           input / depth * step + i / lanes * inner->vector;
                for (int y = 0; y < patches->down.filters; y++)
                    for (int x = 0; x < patches->across.filters; x++, to += plan->run_steps * step)
                        put_weight(inner, to, i % lanes, input % depth, filters[y][x]);
            }
    }
    return blob;
}

static Scalars make_scalars(const Kernel *kernel, const OpConstants *constants) {
    Scalars scalars = {.alpha = constants->alpha, .beta = constants->beta};
    if (kernel->op->dtype != DTYPE_INT8)
        return scalars;
    scalars.input_zero = constants->input.zero_point;
    scalars.linear_zero = constants->linear.zero_point;
    scalars.linear_low = constants->q_min;
    scalars.linear_high = (float)(constants->q_max - scalars.linear_zero);
    cpu_pack_table(kernel->isa, constants->table, scalars.table);
    if (kernel->op->residual) {
        scalars.activated_zero = constants->activated.zero_point;
        scalars.activated_gain = constants->activated.scale / constants->output.scale;
        scalars.residual_zero = constants->residual.zero_point;
        scalars.residual_gain = constants->residual.scale / constants->output.scale;
        scalars.output_zero = constants->output.zero_point;
        scalars.output_low = kernel->op->residual_relu ? scalars.output_zero : INT8_MIN;
        scalars.output_high = (float)(INT8_MAX - scalars.output_zero);
    }
    return scalars;
}

/* Quads multiply the stored input, so its zero point comes out of the bias. The sum wraps as the
 * kernel's does. */
static uint32_t integer_bias(const Kernel *kernel, const OpConstants *constants, int channel) {
    uint32_t bias = ((const uint32_t *)constants->bias)[channel];
    if (kernel->facts->form != WORD_QUAD)
        return bias;
    int zero = constants->input.zero_point + (kernel->isa == ISA_AVX512_VNNI ? 128 : 0);
    for (int64_t i = 0; i < op_reduction(kernel->op); i++)
        bias -= (uint32_t)(zero * (int)weight_at(kernel->op, constants, channel, i));
    return bias;
}

static void pack_record(const Kernel *kernel, const OpConstants *constants, int channel,
                        char *lane) {
    if (kernel->op->dtype != DTYPE_INT8) {
        memcpy(lane, (const float *)constants->bias + channel, sizeof(float));
        return;
    }
    *(float *)(lane + RECORD_GAIN * kernel->vector) = op_gain(constants, channel);
    if (kernel->facts->depthwise) {
        /* Floats hold both parts exactly. The sums start from the low byte and stay exact, so
         * adding the rest rounds once, just as converting the integer would. */
        int32_t bias = ((const int32_t *)constants->bias)[channel];
        *(float *)(lane + RECORD_BIAS * kernel->vector) = (float)(bias & 0xFF);
        *(float *)(lane + RECORD_HIGH_BIAS * kernel->vector) = (float)(bias & ~0xFF);
        return;
    }
    *(uint32_t *)(lane + RECORD_BIAS * kernel->vector) = integer_bias(kernel, constants, channel);
    if (kernel->op->asymmetric_weights)
        *(int32_t *)(lane + RECORD_WEIGHT_ZERO * kernel->vector) =
            (int32_t)constants->weight_zero_points[channel];
}

Blob *cpu_pack_constants(const Kernel *kernel, const OpConstants *constants, Error *error) {
    const CpuFacts *facts = kernel->facts;
    long group_records = ceil_div(facts->channels, facts->lanes) * kernel->record;
    Blob *blob = blob_new(sizeof(Scalars) + (size_t)(facts->groups * group_records), error);
    if (!blob)
        return NULL;
    *(Scalars *)blob->data = make_scalars(kernel, constants);
    for (int channel = 0; channel < kernel->op->out_c; channel++) {
        int within = channel % facts->channels;
        long offset = channel / facts->channels * group_records +
                      within / facts->lanes * kernel->record + within % facts->lanes * 4L;
        pack_record(kernel, constants, cpu_outputs_vary(kernel) ? 0 : channel,
                    (char *)blob->data + sizeof(Scalars) + offset);
    }
    return blob;
}
