#include "kernels/cpu/plan.h"

#include "base/numbers.h"
#include "kernels/cpu/prelude.h"

/* A float holds every integer below 2^24, and an int8 product less its zero points is below 2^16.
 */
enum { EXACT_FLOAT_TAPS = 256 };

static const struct {
    int registers, reach;
    bool quads;
} units[ISA_COUNT] = {
    [ISA_PORTABLE] = {16, 1, false},   [ISA_AVX2] = {16, 1, false}, [ISA_AVX512] = {32, 1, false},
    [ISA_AVX512_VNNI] = {32, 1, true}, [ISA_NEON] = {32, 4, false}, [ISA_NEON_DOT] = {32, 4, true},
};

/* Dot products of bytes fold the input's zero point into the bias, which takes constant weights
 * with no zero point of their own. Pairs of int16 have room to subtract both. */
static WordForm choose_form(const Op *op, Isa isa, bool depthwise) {
    if (op->dtype != DTYPE_INT8 || depthwise)
        return WORD_FLOAT;
    return units[isa].quads && op->const_b && !op->asymmetric_weights ? WORD_QUAD : WORD_PAIR;
}

/* Groups narrower than a vector would leave lanes idle in the dense kernel. */
static bool suits_depthwise(const Op *op, int lanes) {
    int group = op->in_c / op->groups;
    return op->groups > 1 && op->in_c == op->out_c && group < lanes && 4 % group == 0 &&
           op_reduction(op) <= EXACT_FLOAT_TAPS;
}

CpuFacts cpu_derive_facts(const Op *op, Isa isa) {
    int taps = op->kh * op->kw;
    CpuFacts facts = {
        .depthwise = suits_depthwise(op, cpu_lanes(isa)),
        .lanes = cpu_lanes(isa),
        .registers = units[isa].registers,
        .reach = units[isa].reach,

        .flat = taps == 1 && op->stride_h == 1 && op->stride_w == 1 && !op_is_padded(op),
        .images = op->batch,
        .rows = op_out_h(op),
        .width = op_out_w(op),
        .in_channels = op->in_c / op->groups,
        .row_window = (op->kh - 1) * op->dilation_h + 1,
        .column_window = (op->kw - 1) * op->dilation_w + 1,
    };
    facts.staged = !facts.depthwise && (op->dtype != DTYPE_FP32 || op_is_padded(op));
    facts.form = choose_form(op, isa, facts.depthwise);
    facts.halves =
        isa == ISA_NEON_DOT && op->dtype == DTYPE_FP16 && op->const_b && !facts.depthwise;
    if (facts.halves) {
        facts.form = WORD_PAIR;
        facts.staged = op_is_padded(op);
    }
    facts.operand_bytes = 4 / (int)facts.form;
    facts.groups = facts.depthwise ? 1 : op->groups;
    facts.channels = op->out_c / facts.groups;
    facts.row_skip = facts.staged && op->kh == 1 ? op->stride_h : 1;
    facts.column_skip = facts.staged && op->kw == 1 ? op->stride_w : 1;
    facts.row_step = op->stride_h / facts.row_skip;
    facts.column_step = op->stride_w / facts.column_skip;
    if (facts.flat) {
        facts.images = op->const_b ? 1 : op->batch;
        facts.width *= facts.rows * (op->batch / facts.images);
        facts.rows = 1;
    }
    return facts;
}

int cpu_registers_needed(const Space *space, const CpuFacts *facts, int vectors, int pixels) {
    if (facts->depthwise)
        return vectors * pixels + (int)min_int(space->op.kw, 7) + 1 +
               (space->op.dtype == DTYPE_INT8);
    if (facts->reach > 1)
        return cpu_sum_columns(facts, vectors) * pixels + pixels + 2;
    return vectors * pixels + vectors + 1 + (facts->form == WORD_PAIR);
}

/* Division in 32 bits, since enumeration spends most of its time here. */
static int pieces(int extent, int size) {
    return (int)(((unsigned)extent + (unsigned)size - 1) / (unsigned)size);
}

static void plan_tiles(const CpuFacts *facts, const int *knobs, CpuPlan *plan) {
    int vectors = pieces(facts->channels, facts->lanes);
    plan->blocks = pieces(facts->width, plan->pixels);
    plan->wide_blocks = facts->width - plan->blocks * (plan->pixels - 1);
    plan->panels = pieces(vectors, plan->vectors);
    plan->last_vectors = vectors - (plan->panels - 1) * plan->vectors;

    plan->tile_rows = knobs[CPU_TILE_ROWS];
    plan->tile_blocks = pieces(knobs[CPU_TILE_WIDTH], plan->pixels);
    plan->tile_panels = pieces(knobs[CPU_TILE_CHANNELS], plan->vectors * facts->lanes);
    plan->row_tiles = pieces(facts->rows, plan->tile_rows);
    plan->column_tiles = pieces(plan->blocks, plan->tile_blocks);
    plan->channel_tiles = pieces(plan->panels, plan->tile_panels);
    plan->parts = (int64_t)facts->images * facts->groups * plan->row_tiles * plan->column_tiles *
                  plan->channel_tiles;
}

static void plan_reduction(const Space *space, int chunk_channels, int pitch, CpuPlan *plan) {
    const CpuFacts *facts = cpu_facts(space);
    const Op *op = &space->op;
    bool adjacent = facts->staged || (pitch ? pitch : op->in_c) == facts->in_channels;
    plan->chunk_channels = chunk_channels;
    plan->chunks = pieces(facts->in_channels, chunk_channels);
    plan->joined = !facts->depthwise && plan->chunks == 1 && op->dilation_w == 1 && adjacent;
    plan->runs = plan->joined ? op->kh : op->kh * op->kw;
    plan->run_steps = pieces(chunk_channels * (plan->joined ? op->kw : 1), (int)facts->form);
    plan->panel_bytes =
        (int64_t)plan->chunks * plan->runs * plan->run_steps * plan->vectors * facts->lanes * 4;
}

static void plan_scratch(const CpuFacts *facts, CpuPlan *plan) {
    int tile_width =
        (int)min_int(plan->tile_blocks * plan->pixels, facts->any_width ? INT32_MAX : facts->width);
    int tile_channels = plan->tile_panels * plan->vectors * facts->lanes;
    plan->input_rows = (plan->tile_rows - 1) * facts->row_step + facts->row_window;
    plan->input_columns = (tile_width - 1) * facts->column_step + facts->column_window;
    plan->input_channels =
        facts->depthwise ? (int)min_int(tile_channels, facts->channels) : facts->in_channels;
    if (facts->staged)
        plan->staged_bytes = (int64_t)plan->input_rows * plan->input_columns *
                             plan->input_channels * facts->operand_bytes;
    if (plan->chunks > 1)
        plan->partial_bytes =
            (int64_t)plan->tile_rows * plan->tile_blocks * plan->pixels * tile_channels * 4;
}

CpuPlan cpu_plan(const Space *space, const Config *config, int input_pitch) {
    const int *knobs = config->values;
    CpuPlan plan = {
        .vectors = knobs[CPU_VECTORS],
        .pixels = knobs[CPU_PIXELS],
        .unroll = knobs[CPU_UNROLL],
        .prefetch = knobs[CPU_PREFETCH],
        .order = (CpuOrder)knobs[CPU_ORDER],
        .split = (CpuSplit)knobs[CPU_SPLIT],
    };
    plan_tiles(cpu_facts(space), knobs, &plan);
    plan_reduction(space, knobs[CPU_TILE_REDUCTION], input_pitch, &plan);
    plan_scratch(cpu_facts(space), &plan);
    return plan;
}
