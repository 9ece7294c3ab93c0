#include "kernels/dma/plan.h"

#include <string.h>

#include "base/numbers.h"

enum { WORD = 4 }; /* the bytes of a sum, a bias or a gain, and the alignment of every copy */

const char *dma_buffer_name(DmaBufferKind kind) {
    static const char *const names[DMA_BUFFER_COUNT] = {
        "input", "weights", "sums", "constants", "residual", "table", "scratch"};
    return names[kind];
}

static void cut_loops(DmaPlan *plan, const Config *config) {
    static const DmaLoop channels_first[] = {DMA_G, DMA_K, DMA_N, DMA_Y, DMA_X};
    static const DmaLoop images_first[] = {DMA_N, DMA_G, DMA_K, DMA_Y, DMA_X};
    static const DmaLoop points_first[] = {DMA_N, DMA_Y, DMA_X, DMA_G, DMA_K};
    const Op *op = plan->op;
    const int extent[DMA_LOOP_COUNT] = {
        [DMA_G] = op->groups, [DMA_K] = op->out_c / op->groups, [DMA_C] = op->in_c / op->groups,
        [DMA_R] = op->kh,     [DMA_X] = op_out_w(op),           [DMA_Y] = op_out_h(op),
        [DMA_N] = op->batch,
    };
    plan->steps = 1;
    for (int loop = 0; loop < DMA_LOOP_COUNT; loop++) {
        plan->extent[loop] = extent[loop];
        plan->tile[loop] = loop == DMA_N ? 1 : config->values[loop];
        plan->count[loop] = (extent[loop] - 1) / plan->tile[loop] + 1;
        plan->steps *= plan->count[loop];
    }
    plan->chunks = (int64_t)plan->count[DMA_R] * plan->count[DMA_C];
    plan->tiles = plan->steps / plan->chunks;
    const DmaLoop *order = op->const_b ? channels_first : images_first;
    memcpy(plan->order, plan->keep == DMA_KEEP_INPUT ? points_first : order, sizeof plan->order);
    plan->skip_y = plan->tile[DMA_R] == 1 ? op->stride_h : 1;
    plan->skip_x = op->kw == 1 ? op->stride_w : 1;
}

static int window_rows(const DmaPlan *plan, const int *size) {
    const Op *op = plan->op;
    return (size[DMA_Y] - 1) * (op->stride_h / plan->skip_y) + (size[DMA_R] - 1) * op->dilation_h +
           1;
}

static int window_columns(const DmaPlan *plan, const int *size) {
    const Op *op = plan->op;
    return (size[DMA_X] - 1) * (op->stride_w / plan->skip_x) + (op->kw - 1) * op->dilation_w + 1;
}

static int64_t reduction(const DmaPlan *plan, const int *size) {
    return (int64_t)size[DMA_R] * plan->op->kw * size[DMA_C];
}

static int constant_bytes(const DmaPlan *plan) {
    return plan->op->dtype == DTYPE_INT8 ? 2 * WORD : WORD;
}

/* The ring of the input or weights. A load runs DEPTH - 1 steps ahead, so the copy that it replaces
 * must have been idle for DEPTH steps. */
static DmaBuffer operand_ring(const DmaPlan *plan, int64_t elements, int64_t reuse) {
    int64_t copies = plan->depth;
    if (reuse > 1)
        copies = plan->chunks == 1 ? 1 + ceil_div(plan->depth - 1, reuse)
                                   : max_int(plan->chunks, plan->depth);
    return (DmaBuffer){.bytes = elements * plan->element,
                       .copies = min_int(copies, plan->steps / reuse),
                       .reuse = reuse};
}

static DmaBuffer tile_ring(const DmaPlan *plan, int64_t bytes, int64_t copies, int64_t reuse) {
    return (DmaBuffer){
        .bytes = bytes, .copies = bytes ? min_int(copies, plan->tiles / reuse) : 0, .reuse = reuse};
}

static void size_buffers(DmaPlan *plan) {
    const Op *op = plan->op;
    const int *tile = plan->tile, *count = plan->count;
    int64_t channels = (int64_t)tile[DMA_G] * tile[DMA_K];
    int64_t outputs = channels * tile[DMA_Y] * tile[DMA_X];
    int64_t window = (int64_t)window_rows(plan, tile) * window_columns(plan, tile);
    int64_t sweep = (int64_t)count[DMA_Y] * count[DMA_X] * (op->const_b ? count[DMA_N] : 1);
    bool keep_input = plan->keep == DMA_KEEP_INPUT;
    int64_t same_channels = keep_input ? 1 : sweep;
    if (count[DMA_G] == 1 && count[DMA_K] == 1)
        same_channels = plan->tiles;
    int64_t pair = min_int(plan->depth, 2);

    DmaBuffer *buffers = plan->buffers;
    buffers[DMA_INPUT] =
        operand_ring(plan, window * tile[DMA_G] * tile[DMA_C], keep_input ? count[DMA_K] : 1);
    buffers[DMA_WEIGHTS] = operand_ring(plan, channels * reduction(plan, tile),
                                        plan->keep == DMA_KEEP_WEIGHTS ? sweep : 1);
    buffers[DMA_SUMS] = tile_ring(plan, outputs * WORD, plan->chunks > 1 ? pair : plan->depth, 1);
    buffers[DMA_CONSTANTS] = tile_ring(plan, channels * constant_bytes(plan), pair, same_channels);
    buffers[DMA_RESIDUAL] = tile_ring(plan, op->residual ? outputs * plan->element : 0, pair, 1);
    buffers[DMA_TABLE] = tile_ring(plan, op_uses_table(op) ? DMA_TABLE_BYTES : 0, 1, plan->tiles);
    int temporaries = plan->epilogue->temporaries;
    buffers[DMA_SCRATCH] =
        (DmaBuffer){.bytes = temporaries ? outputs * WORD : 0, .copies = temporaries, .reuse = 1};
}

/* With two channels, stores share that of the operand which is kept, and so seldom loaded. */
static void assign_channels(DmaPlan *plan) {
    int channels = plan->chip->dma_channels, second = channels > 1;
    DmaBuffer *buffers = plan->buffers;
    buffers[DMA_WEIGHTS].channel = second;
    buffers[DMA_SUMS].channel = channels > 2 ? 2 : plan->keep == DMA_KEEP_INPUT ? 0 : second;
    for (int kind = DMA_CONSTANTS; kind <= DMA_TABLE; kind++)
        buffers[kind].channel = channels > 3 ? 3 : second;
}

void dma_plan(const Space *space, const Config *config, DmaPlan *plan) {
    plan->op = &space->op;
    plan->chip = &space->hardware->dma;
    plan->epilogue = space->facts;
    plan->keep = (DmaKeep)config->values[DMA_KNOB_KEEP];
    plan->spread = (DmaSpread)config->values[DMA_KNOB_SPREAD];
    plan->depth = config->values[DMA_KNOB_DEPTH];
    plan->element = (int)dtype_size(space->op.dtype);
    cut_loops(plan, config);
    size_buffers(plan);
    assign_channels(plan);
    plan->sram_bytes = 0;
    for (int kind = 0; kind < DMA_BUFFER_COUNT; kind++) {
        DmaBuffer *buffer = &plan->buffers[kind];
        buffer->address = plan->sram_bytes;
        buffer->stride = round_up(buffer->bytes, WORD);
        plan->sram_bytes += buffer->copies * buffer->stride;
    }
}

/* Of the COUNT places START, START + SKIP, ..., those from 0 to EXTENT - 1 are inside. */
static DmaSpan clip_span(int start, int count, int skip, int extent) {
    int before = (int)min_int(ceil_div(max_int(-start, 0), skip), count);
    int end = (int)clamp_int(ceil_div(max_int(extent - start, 0), skip), before, count);
    return (DmaSpan){start + before * skip, before, end - before, count - end};
}

/* Takes LOOP's tile from the lowest digit of INDEX, and returns the other digits. */
static int64_t take_digit(const DmaPlan *plan, DmaLoop loop, int64_t index, DmaStep *step) {
    step->first[loop] = (int)(index % plan->count[loop]) * plan->tile[loop];
    step->size[loop] = (int)min_int(plan->tile[loop], plan->extent[loop] - step->first[loop]);
    return index / plan->count[loop];
}

DmaStep dma_step(const DmaPlan *plan, int64_t step) {
    const Op *op = plan->op;
    DmaStep at = {.tile = step / plan->chunks, .chunk = step % plan->chunks};
    step = take_digit(plan, DMA_R, take_digit(plan, DMA_C, step, &at), &at);
    for (int level = DMA_TILE_LOOPS - 1; level >= 0; level--)
        step = take_digit(plan, plan->order[level], step, &at);
    int top = at.first[DMA_Y] * op->stride_h + at.first[DMA_R] * op->dilation_h - op->pad_t;
    int left = at.first[DMA_X] * op->stride_w - op->pad_l;
    at.rows = clip_span(top, window_rows(plan, at.size), plan->skip_y, op->in_h);
    at.columns = clip_span(left, window_columns(plan, at.size), plan->skip_x, op->in_w);
    return at;
}

static NpuTransfer input_transfer(const DmaPlan *plan, const DmaStep *step) {
    int pixel = plan->op->in_c * plan->element;
    if (!step->rows.inside || !step->columns.inside)
        return (NpuTransfer){0};
    return (NpuTransfer){.bytes = step->size[DMA_G] * step->size[DMA_C] * plan->element,
                         .loops = {{step->columns.inside, pixel * plan->skip_x},
                                   {step->rows.inside, pixel * plan->op->in_w * plan->skip_y}}};
}

NpuTransfer dma_transfer(const DmaPlan *plan, const DmaStep *step, DmaBufferKind kind) {
    const int *size = step->size;
    int channels = size[DMA_G] * size[DMA_K], pixel = plan->op->out_c * plan->element;
    NpuTransfer transfer = {.bytes = channels * plan->element};
    if (!plan->buffers[kind].bytes || kind == DMA_SCRATCH) {
        transfer.bytes = 0;
    } else if (kind == DMA_INPUT) {
        transfer = input_transfer(plan, step);
    } else if (kind == DMA_WEIGHTS && plan->op->const_b) {
        transfer.bytes *= (int)reduction(plan, size);
    } else if (kind == DMA_WEIGHTS) {
        transfer.loops[0] = (NpuTransferLoop){size[DMA_C], pixel};
    } else if (kind == DMA_CONSTANTS) {
        transfer.bytes = channels * constant_bytes(plan);
    } else if (kind == DMA_TABLE) {
        transfer.bytes = DMA_TABLE_BYTES;
    } else {
        transfer.loops[0] = (NpuTransferLoop){size[DMA_X], pixel};
        transfer.loops[1] = (NpuTransferLoop){size[DMA_Y], pixel * plan->extent[DMA_X]};
    }
    transfer.channel = plan->buffers[kind].channel;
    return transfer;
}

void dma_fills(const DmaStep *step, int64_t elements[4]) {
    DmaSpan rows = step->rows, columns = step->columns;
    int64_t channels = (int64_t)step->size[DMA_G] * step->size[DMA_C];
    int64_t row = channels * (columns.before + columns.inside + columns.after);
    elements[0] = rows.before * row;
    elements[1] = rows.after * row;
    elements[2] = channels * rows.inside * columns.before;
    elements[3] = channels * rows.inside * columns.after;
}

int64_t dma_array_turns(const DmaPlan *plan, const DmaStep *step) {
    const int *size = step->size;
    int64_t channels = (int64_t)size[DMA_G] * size[DMA_K];
    int64_t points = (int64_t)size[DMA_Y] * size[DMA_X];
    int columns = plan->chip->columns;
    return ceil_div(reduction(plan, size), plan->chip->rows) *
           (plan->spread == DMA_SPREAD_POINTS ? ceil_div(channels * points, columns)
                                              : ceil_div(channels, columns) * points);
}
