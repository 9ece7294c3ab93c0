/* One convolution task of the RK3588 NPU, its limits, and its 64-bit command words. A matmul is a
 * 1x1 convolution. See docs/internals/npu-kernels.md. */
#pragma once

#include "base/text.h"
#include "hw/rknpu/arithmetic.h"
#include "hw/rknpu/layout.h"

enum {
    RKNPU_BANKS = 12,
    RKNPU_BANK_BYTES = 32768,
    RKNPU_ENTRY_BYTES = 64,
    RKNPU_TASK_WORDS = 130,      /* without a table */
    RKNPU_LUT_TASK_WORDS = 1156, /* with one */
    RKNPU_TASK_ALIGNMENT = 64,   /* bytes */
    RKNPU_MAX_TASK_ADDRESSES = 8
};

typedef enum { RKNPU_INT8, RKNPU_INT8_TO_INT32, RKNPU_FP16, RKNPU_FP16_TO_FP32 } RknpuMode;

/* What a task's addresses point into. */
typedef enum {
    RKNPU_AT_INPUT,
    RKNPU_AT_WEIGHTS,
    RKNPU_AT_BIAS, /* or records */
    RKNPU_AT_OUTPUT,
    RKNPU_AT_RESIDUAL, /* or partial sums; never the buffer being written */
    RKNPU_AT_NEXT_TASK,
    RKNPU_AT_COUNT
} RknpuPlace;

typedef struct {
    /* The layer: whole cubes, never the tile. Taps below or right of the input read pad_value. */
    RknpuMode mode;
    bool depthwise;
    int in_h, in_w, out_h, out_w;
    int channels; /* summed by this task, padded; not read for depthwise */
    int kh, kw, stride_h, stride_w, dilation_h, dilation_w, pad_t, pad_l;
    int pad_value;       /* int8: the input's zero point; fp16: 0 */
    bool partial_groups; /* allows channel and kernel counts that are not padded, as Mesa does */
    RknpuEpilogue epilogue;

    /* The tile: output rows at full width, for a range of kernels (depthwise: of channels). */
    int out_row, out_rows;
    int first_kernel, kernels;
    int in_rows;    /* rows to load, or 0 for just those that the tile needs */
    int data_banks; /* the weights get the others */
    bool weight_reuse, data_reuse;

    /* Where the layer's tensors start, at row 0 and kernel 0; the encoder adds the tile's offset.
     * Either device addresses, or offsets in buffers that are relocated later. */
    uint32_t at[RKNPU_AT_COUNT];
    int next_words; /* of the task to link to, or 0 */
} RknpuConv;

static inline int rknpu_input_element(RknpuMode mode) {
    return mode == RKNPU_INT8 || mode == RKNPU_INT8_TO_INT32 ? 1 : 2;
}

static inline int rknpu_output_element(RknpuMode mode) {
    return mode == RKNPU_INT8 ? 1 : mode == RKNPU_FP16 ? 2 : 4;
}

static inline int rknpu_task_words(const RknpuConv *task) {
    return task->epilogue.lut ? RKNPU_LUT_TASK_WORDS : RKNPU_TASK_WORDS;
}

/* What follows from a task's geometry. */
typedef struct {
    int in_row, in_rows, pad_top; /* the input rows loaded, and the padding above them */
    int channels, kernels;        /* padded */
    int weight_kernels;           /* as stored: 1 for depthwise */
    int64_t row_entries;          /* of 64 bytes, for one input row */
    int64_t kernel_bytes, weight_bytes;
    int data_banks;     /* the fewest that hold the input rows, with none to spare */
    int resident_banks; /* the fewest that hold all the task's weights */
    int streamed_banks; /* the fewest to stream them through: a kernel group and a spare */
} RknpuExtent;

RknpuExtent rknpu_task_extent(const RknpuConv *task);

/* NULL, or the name of a limit that TASK breaks, as a static string such as "stride above 7".
 * The first checks only geometry and banks, and is cheap enough for enumeration. Neither asks for
 * what only probes settle: four input rows, a spare data bank for int8, a proved epilogue. */
const char *rknpu_geometry_refusal(const RknpuConv *task);
const char *rknpu_task_refusal(const RknpuConv *task);

/* The words whose value, bits 16 to 47, is an address in a place. */
typedef struct {
    struct {
        int word;
        RknpuPlace place;
    } items[RKNPU_MAX_TASK_ADDRESSES];
    int count;
} RknpuAddresses;

/* Writes rknpu_task_words(TASK) words, and their ADDRESSES unless that is NULL. Fails with the
 * refusal as its message. */
bool rknpu_task_encode(const RknpuConv *task, uint64_t *words, RknpuAddresses *addresses,
                       Error *error);

static inline uint32_t rknpu_word_value(uint64_t word) {
    return (uint32_t)(word >> 16);
}

static inline uint64_t rknpu_word_with(uint64_t word, uint32_t value) {
    return (word & 0xFFFF00000000FFFFU) | (uint64_t)value << 16;
}

/* Changes every write to the register at OFFSET, unchecked: for probes that try what the encoder
 * refuses. Returns how many there were. */
int rknpu_words_patch(uint64_t *words, int count, int offset, uint32_t value);

/* Appends a line for each word: block, register, value and its non-zero fields. A table's entries
 * share one line. */
void rknpu_words_describe(const uint64_t *words, int count, Text *text);

/* The same for the line that starts at word INDEX, without its end. Returns the next line's. */
int rknpu_word_describe(const uint64_t *words, int count, int index, Text *text);
