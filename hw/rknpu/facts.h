/* What is settled about a layer on the NPU before it is cut into tiles. */
#pragma once

#include <stdbool.h>

#include "hw/dtype.h"

/* What the NPU leaves to the CPU, in this order. With nothing set, a finish is a copy. */
typedef struct {
    DType dtype;
    /* 0 if the source has the operator's type. Otherwise it is this many int32 or fp32 cubes, to be
     * summed; int8 then always gets its bias and is requantised as the NPU would. */
    int partials;
    bool bias; /* fp16 only */
    /* In int8, ReLU, ReLU6 and clip stand for the clamp to [q_min, q_max], and the later
     * activations for that clamp and then the table. */
    int activation;               /* an Activation */
    bool residual, residual_relu; /* by the operator's formulas */
} HostEpilogue;

/* The part of the epilogue that the DPU does. It is the same at every point of a space, so int8
 * results never depend on the tiling. The int8 bias and requantisation are always the DPU's
 * arithmetic, even where the CPU does them to summed partials. */
typedef struct {
    bool bias;
    bool clamp;    /* ReLU or ReLU6 */
    bool table;    /* an int8 activation through the LUT */
    bool residual; /* and the ReLU after it, if any */
} RknpuFused;

/* The convolution that the NPU runs, which is not always the operator's: a 6x6 kernel may have
 * grown to 7x7, and groups are bundled until they fill whole groups of the array. */
typedef struct {
    /* The CPU first lays every tap's input side by side, so that the NPU runs a 1x1 convolution.
     * This serves whatever the NPU's fields or banks cannot hold. */
    bool unfolded;
    bool flat; /* 1x1 with no stride or padding: any width that divides the pixels will do */
    bool depthwise;
    int images;
    int in_h, in_w, out_h, out_w; /* if flat, the widths are 1 */
    int pixels;                   /* real outputs of an image; out_h * out_w may be padded */
    int kh, kw, stride_h, stride_w, dilation_h, dilation_w, pad_t, pad_l;
    int extent;   /* input rows under one output row */
    int min_rows; /* of input in a task */
    int element;  /* bytes */
    int group;    /* kernels that the array takes at once */
    int bundles;  /* independent dense convolutions; 1 for depthwise */
    int channels; /* padded inputs of a bundle */
    int kernels;  /* padded outputs of a bundle */
    int passes;   /* over each slice of partial sums: 3 spell out weights less their zero point */
    int spare_data_banks, spare_weight_banks;
    int operand_bytes; /* of bias or record for each kernel, where weights have a scale each */
    bool weight_reuse, data_reuse; /* may be used */
    bool shared_cube;              /* kernel tiles may write straight into one cube */
    bool cpu_scaling;              /* tasks write int32 even when the reduction is whole */
    bool separate_spaces;          /* each core has its own memory */
    RknpuFused fused;
    HostEpilogue host; /* the rest of the epilogue */
} RknpuFacts;
