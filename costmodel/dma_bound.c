/* Each engine's least work. A loop whose knob is open is taken as one tile. */
#include "costmodel/dma_bound.h"

#include <math.h>

#include "base/numbers.h"
#include "costmodel/dma_work.h"

typedef struct {
    const Space *space;
    const Config *config;
    int fixed;
    DmaPlan plan;
} Prefix;

static bool may_be(const Prefix *prefix, int knob, int value) {
    const Knob *values = &prefix->space->knobs[knob];
    if (knob < prefix->fixed)
        return prefix->config->values[knob] == value;
    return value <= values->values[values->count - 1];
}

/* The turns that the tiles of loops A and B take on one side of the array, at SCALE cells a point.
 */
static double side_turns(const DmaPlan *plan, DmaLoop a, DmaLoop b, int64_t scale, int side) {
    double turns = 0;
    for (int last_a = 0; last_a <= 1; last_a++) {
        for (int last_b = 0; last_b <= 1; last_b++) {
            int64_t whole_a = plan->count[a] - 1, whole_b = plan->count[b] - 1;
            int64_t size_a = last_a ? plan->extent[a] - whole_a * plan->tile[a] : plan->tile[a];
            int64_t size_b = last_b ? plan->extent[b] - whole_b * plan->tile[b] : plan->tile[b];
            turns += (double)((last_a ? 1 : whole_a) * (last_b ? 1 : whole_b)) *
                     (double)ceil_div(size_a * size_b * scale, side);
        }
    }
    return turns;
}

static double array_cycles(const Prefix *prefix) {
    const DmaPlan *plan = &prefix->plan;
    const DmaDescription *chip = plan->chip;
    const Op *op = plan->op;
    double points = (double)op->batch * plan->extent[DMA_Y] * plan->extent[DMA_X];
    double columns = may_be(prefix, DMA_KNOB_SPREAD, DMA_SPREAD_POINTS)
                         ? (double)op->out_c / chip->columns
                         : side_turns(plan, DMA_G, DMA_K, 1, chip->columns);
    double turns = points * columns * side_turns(plan, DMA_R, DMA_C, op->kw, chip->rows);
    return turns * chip->step_cycles[op->dtype] + (double)plan->steps * chip->start_cycles;
}

static double vector_cycles(const DmaPlan *plan) {
    double cycles = 0, outputs = (double)op_output_elements(plan->op);
    for (int index = 0; index < plan->epilogue->count; index++)
        cycles += outputs / dma_operation_lanes(plan->chip, plan->epilogue->ops[index].operation) +
                  (double)plan->tiles * plan->chip->start_cycles;
    return cycles;
}

/* Of an axis of the input, at least so many places are read. With gaps, those of the middle tap. */
static int64_t places_read(int extent, int outputs, int kernel, int stride, int dilation, int pad) {
    if (dilation == 1 && stride <= kernel)
        return clamp_int((int64_t)(outputs - 1) * stride + kernel - pad, 0, extent);
    int64_t start = (int64_t)(kernel / 2) * dilation - pad;
    int64_t end = min_int(ceil_div(max_int(extent - start, 0), stride), outputs);
    return max_int(end - ceil_div(max_int(-start, 0), stride), 0);
}

static double input_elements(const DmaPlan *plan) {
    const Op *op = plan->op;
    return (double)op->batch * op->in_c *
           (double)places_read(op->in_h, plan->extent[DMA_Y], op->kh, op->stride_h, op->dilation_h,
                               op->pad_t) *
           (double)places_read(op->in_w, plan->extent[DMA_X], op->kw, op->stride_w, op->dilation_w,
                               op->pad_l);
}

/* The longer of the bus's time and the busiest channel's, which bears a latency for each load. */
static double transfer_cycles(const DmaPlan *plan, DmaKeep keep) {
    const Op *op = plan->op;
    const DmaDescription *chip = plan->chip;
    const int *count = plan->count;
    double each = plan->element / chip->dma_bytes_per_cycle, latency = chip->dma_latency_cycles;
    double sweep = (double)count[DMA_Y] * count[DMA_X] * (op->const_b ? count[DMA_N] : 1);
    double input_reads = keep == DMA_KEEP_INPUT ? 1 : count[DMA_K];
    double weight_reads = keep == DMA_KEEP_WEIGHTS ? 1 : sweep;
    double input = each * input_elements(plan) * input_reads;
    double weights = each * (double)op_weight_elements(op) * weight_reads;
    double output = each * (double)op_output_elements(op);
    double bus = latency + input + weights + output * (op->residual ? 2 : 1);

    bool always_loads = !op_is_padded(op); /* a window of padding alone loads nothing */
    double steps = (double)plan->steps;
    input += always_loads ? latency * steps / count[DMA_K] * input_reads : 0;
    weights += latency * steps / sweep * weight_reads;
    output += latency * (double)plan->tiles;
    return fmax(fmax(bus, input), fmax(weights, output));
}

double dma_bound_cycles(const Space *space, const Config *config, int fixed) {
    const Op *op = &space->op;
    Config widest = {{[DMA_G] = op->groups,
                      [DMA_K] = op->out_c / op->groups,
                      [DMA_C] = op->in_c / op->groups,
                      [DMA_R] = op->kh,
                      [DMA_X] = op_out_w(op),
                      [DMA_Y] = op_out_h(op),
                      [DMA_KNOB_DEPTH] = 1}};
    for (int knob = 0; knob < fixed; knob++)
        widest.values[knob] = config->values[knob];
    Prefix prefix = {space, config, fixed};
    dma_plan(space, &widest, &prefix.plan);
    double transfers = INFINITY;
    for (int keep = DMA_KEEP_NONE; keep <= DMA_KEEP_INPUT; keep++)
        if (may_be(&prefix, DMA_KNOB_KEEP, keep))
            transfers = fmin(transfers, transfer_cycles(&prefix.plan, keep));
    return fmax(transfers, fmax(array_cycles(&prefix), vector_cycles(&prefix.plan)));
}
