#include "kernels/cpu/lowering.h"

#include "base/numbers.h"

enum { MAX_PATCH_ELEMENTS = 1 << 16, FREE_WEIGHT_GROWTH = 1 << 20 };

static void describe_product(const Op *op, Isa isa, int reduction, Patches *patches) {
    int count = op->batch * patches->patch_rows * patches->patch_columns;
    Op *product = &patches->product;
    *product = op_matmul(op->dtype, count, reduction, op->out_c);
    product->asymmetric_weights = op->asymmetric_weights;
    product->activation = op->activation;
    product->residual = op->residual;
    product->residual_relu = op->residual_relu;
    patches->facts = cpu_derive_facts(product, isa);
    patches->facts.staged = true;
    patches->offered = true;
}

static void derive_im2col(const Op *op, Isa isa, Patches *patches) {
    *patches = (Patches){
        .points = 1, .filters = 1, .patch_rows = op_out_h(op), .patch_columns = op_out_w(op)};
    if (op_reduction(op) <= MAX_PATCH_ELEMENTS)
        describe_product(op, isa, (int)op_reduction(op), patches);
}

/* Both transformed operands must fit int16. Sums may wrap on the way, as long as the result times
 * the divisor's power of two fits int32: its odd factor has an inverse. */
static bool is_exact(const Op *op, const Winograd *down, const Winograd *across) {
    int input = UINT8_MAX, weight = op->asymmetric_weights ? UINT8_MAX : -INT8_MIN;
    int shift = __builtin_ctz((unsigned)(down->divisor * across->divisor));
    return input * winograd_growth(down->input) * winograd_growth(across->input) <= INT16_MAX &&
           weight * winograd_growth(down->weights) * winograd_growth(across->weights) <=
               INT16_MAX &&
           op_reduction(op) * input * weight << shift <= INT32_MAX;
}

/* Half precision cannot bear the cancellation in the transforms. */
static Isa winograd_isa(const Op *op, Isa isa) {
    return isa == ISA_NEON_DOT && op->dtype == DTYPE_FP16 ? ISA_NEON : isa;
}

/* Transformed weights may grow by a million elements, or by as many as the layer reads and writes
 * if that is known. */
static bool weights_are_bearable(const Op *op, const Patches *patches) {
    int64_t growth = (int64_t)patches->filters * op->in_c * op->out_c - op_weight_elements(op);
    int64_t moved = op->varying ? 0 : op_input_elements(op) + op_output_elements(op);
    return growth <= max_int(FREE_WEIGHT_GROWTH, moved);
}

/* The patches that overhang count, if the shape is known. */
static bool saves_a_fifth(const Op *op, const Patches *patches) {
    int64_t count = op->varying ? 1 : (int64_t)patches->patch_rows * patches->patch_columns;
    int64_t outputs = op->varying ? (int64_t)patches->down.outputs * patches->across.outputs
                                  : (int64_t)op_out_h(op) * op_out_w(op);
    return 5 * count * patches->points <= 4 * outputs * op->kh * op->kw;
}

static void derive_winograd(const Op *op, Isa isa, int outputs, Patches *patches) {
    Winograd *down = &patches->down, *across = &patches->across;
    if (op->dilation_h > 1 || op->dilation_w > 1 ||
        !winograd_make(op->kh > op->stride_h ? outputs : 1, op->kh, op->stride_h, down) ||
        !winograd_make(op->kw > op->stride_w ? outputs : 1, op->kw, op->stride_w, across) ||
        (op->dtype == DTYPE_INT8 && !is_exact(op, down, across)))
        return;
    patches->points = down->points * across->points;
    patches->filters = down->filters * across->filters;
    patches->patch_rows = (int)ceil_div(op_out_h(op), down->outputs);
    patches->patch_columns = (int)ceil_div(op_out_w(op), across->outputs);
    if (weights_are_bearable(op, patches) && saves_a_fifth(op, patches))
        describe_product(op, winograd_isa(op, isa), op->in_c, patches);
}

void cpu_derive_lowerings(const Op *op, Isa isa, CpuLowerings *lowerings) {
    *lowerings = (CpuLowerings){.direct = cpu_derive_facts(op, isa)};
    const CpuFacts *direct = &lowerings->direct;
    if (direct->flat || op->groups > 1)
        return;
    derive_im2col(op, isa, &lowerings->patches[LOWERING_IM2COL]);
    /* Transformed bytes would no longer suit a dot product, and transforms work on whole vectors.
     */
    if (direct->form == WORD_QUAD || op->in_c < direct->lanes)
        return;
    derive_winograd(op, isa, 2, &lowerings->patches[LOWERING_WINOGRAD2]);
    derive_winograd(op, isa, 4, &lowerings->patches[LOWERING_WINOGRAD4]);
}

void cpu_lower(const Space *space, const Config *config, Space *inner, Config *inner_config) {
    const Patches *patches = cpu_patches(space, config->values[CPU_LOWERING]);
    inner->generator = space->generator;
    inner->hardware = space->hardware;
    inner->threads = space->threads;
    inner->network_bytes = space->network_bytes;
    inner->knob_count = 0;
    inner->op = patches->product;
    inner->facts = (void *)&patches->facts;
    *inner_config = *config;
    int *knobs = inner_config->values;
    knobs[CPU_LOWERING] = LOWERING_DIRECT;
    knobs[CPU_TILE_ROWS] = 1;
    knobs[CPU_TILE_WIDTH] =
        (int)min_int((int64_t)knobs[CPU_TILE_BLOCKS] * knobs[CPU_PIXELS],
                     patches->facts.any_width ? INT32_MAX : patches->facts.width);
    knobs[CPU_TILE_REDUCTION] = patches->product.in_c;
}
