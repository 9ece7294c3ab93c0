/* With every feature of the chip at hand, no knob but the tiling is left: how the cores divide the
 * layer, how the banks are split, and whether the weights stay in theirs or stream through them. */
#include "costmodel/rknpu_chip.h"

#include <math.h>

#include "costmodel/rknpu_core.h"

enum {
    ATOM_BYTES = 16,
    /* An image of up to four channels is read packed, and widened on its way into the banks. */
    PACKED_CHANNELS = 4,
    PACKED_PIXEL_BYTES = 8,
};

/* One core's part of a layer. Kernels are counted in groups, which the array takes at once. */
typedef struct {
    double images, rows, width; /* of the output */
    double groups;
    double bundles;      /* sets of input channels that no two groups of different sets share */
    double pixel_bytes;  /* of one bundle's input */
    double group_bytes;  /* of one group's weights */
    double group_cycles; /* for one pixel of one group */
    int cores;           /* that have such a part */
} Part;

static double element_bytes(const Op *op) {
    return op->dtype == DTYPE_INT8 ? 1 : 2;
}

static double group_kernels(const RknpuDescription *npu, const Op *op) {
    return op->dtype == DTYPE_INT8 ? npu->int8_kernels : npu->fp16_kernels;
}

/* Slopes and clamps are the DPU's own arithmetic; curves need its table. */
static bool needs_table(const Op *op) {
    return op->activation > ACTIVATION_LEAKY_RELU;
}

/* A grouped convolution's groups are bundled until they fill the array's kernels. */
static Part whole_layer(const RknpuDescription *npu, const Op *op) {
    double element = element_bytes(op), kernels = group_kernels(npu, op), taps = op->kh * op->kw;
    double outputs = (double)op->out_c / op->groups;
    double bundled = fmin(op->groups, fmax(floor(kernels / outputs), 1));
    double channels = bundled * op->in_c / op->groups, bundles = ceil(op->groups / bundled);
    double pixel_bytes = ceil(channels * element / ATOM_BYTES) * ATOM_BYTES;
    bool depthwise = op_is_depthwise(op), matmul = op->kind == OP_MATMUL;
    return (Part){
        .images = matmul && op->const_b ? 1 : op->batch,
        .rows = matmul ? (double)op->in_w * (op->const_b ? op->batch : 1) : op_out_h(op),
        .width = matmul ? 1 : op_out_w(op),
        .groups = bundles * ceil(bundled * outputs / kernels),
        .bundles = bundles,
        .pixel_bytes = op->in_c <= PACKED_CHANNELS ? PACKED_PIXEL_BYTES : pixel_bytes,
        .group_bytes = taps * kernels * (depthwise ? element : pixel_bytes),
        .group_cycles = taps * (depthwise ? 1 : ceil(channels / npu->array_channels)),
        .cores = 1,
    };
}

/* The input of one bundle and image as it is cut to fit BYTES of banks. */
typedef struct {
    double tiles, bytes; /* loaded in all, with the halos */
} InputTiles;

/* Rows too wide for the banks are cut into columns, whose halos are neglected. */
static InputTiles tile_input(const Op *op, const Part *part, double bytes) {
    double extent = (op->kh - 1) * op->dilation_h + 1, halo = fmax(extent - op->stride_h, 0);
    double row_bytes = (op->kind == OP_MATMUL ? 1 : op->in_w) * part->pixel_bytes;
    double columns = ceil(extent * row_bytes / bytes);
    double fitting = floor((bytes * columns / row_bytes - extent) / op->stride_h) + 1;
    double tiles = ceil(part->rows / fmax(fitting, 1));
    double rows = part->rows * op->stride_h + halo * (tiles - (part->rows == op_out_h(op)));
    return (InputTiles){tiles * columns, rows * row_bytes};
}

/* Weights that stay in their banks are read once, but each tile of them reads the input again.
 * Streamed weights are read again for each tile of the input. */
static double tiling_us(const RknpuDescription *npu, const Op *op, const Part *part,
                        int weight_banks, bool resident) {
    double held = floor((double)weight_banks * npu->bank_bytes / part->group_bytes);
    /* Half the banks stream any kernel, in slices of its channels if need be. */
    if (held < 1 && (resident || 2 * weight_banks < npu->banks))
        return INFINITY;
    InputTiles input = tile_input(op, part, (double)(npu->banks - weight_banks) * npu->bank_bytes);
    double passes = part->bundles * (resident ? ceil(part->groups / part->bundles / held) : 1);
    double pixel_groups = part->images * part->rows * part->width * part->groups;
    double outputs = pixel_groups * group_kernels(npu, op), bytes = outputs * element_bytes(op);
    double weight_reads = part->images * (resident ? 1 : input.tiles);
    /* One task takes as many depthwise bundles as its banks hold. */
    double tasks = op_is_depthwise(op)
                       ? ceil(passes * input.bytes / npu->bank_bytes / (npu->banks - weight_banks))
                       : passes * input.tiles;
    RknpuCoreLoad load = {
        .fp16 = op->dtype != DTYPE_INT8,
        .depthwise = op_is_depthwise(op),
        .tasks = part->images * tasks,
        .cycles = pixel_groups * part->group_cycles,
        .feature_bytes = part->images * passes * input.bytes,
        .streamed_bytes =
            weight_reads * part->groups * part->group_bytes + (op->residual ? bytes : 0),
        .outputs = outputs,
        .output_bytes = bytes,
        .table_bytes = needs_table(op) ? bytes : 0,
        .added_values = op->residual ? outputs : 0,
        .dram_share = 1.0 / part->cores,
    };
    return rknpu_core_time(npu, &load).busy_us;
}

static double best_tiling_us(const RknpuDescription *npu, const Op *op, const Part *part) {
    double best = INFINITY;
    for (int banks = 1; banks < npu->banks; banks++)
        best = fmin(best, fmin(tiling_us(npu, op, part, banks, true),
                               tiling_us(npu, op, part, banks, false)));
    return best;
}

static Part split_rows(Part part, int cores) {
    part.cores = (int)fmin(cores, part.rows);
    part.rows = ceil(part.rows / cores);
    return part;
}

static Part split_kernels(Part part, int cores) {
    part.cores = (int)fmin(cores, part.groups);
    part.groups = ceil(part.groups / cores);
    part.bundles = ceil(part.bundles / cores);
    return part;
}

double rknpu_chip_us(const RknpuDescription *npu, const Op *op) {
    Part whole = whole_layer(npu, op), rows = split_rows(whole, npu->cores);
    double busy = best_tiling_us(npu, op, &rows);
    if (npu->cores == 1)
        return npu->layer_us + busy;
    Part kernels = split_kernels(whole, npu->cores);
    return npu->layer_us + npu->join_us + fmin(busy, best_tiling_us(npu, op, &kernels));
}
