/* The part of a loop that one tile takes. */
typedef struct {
    int first, size;
} DmaRange;

/* One array command: its image, output rows and columns, groups, output channels, kernel rows and
 * input channels. A tile's sums are complete after its last chunk. */
typedef struct {
    int tile, chunk;
    DmaRange n, y, x, g, k, r, c;
} DmaWork;

/* One axis of an input window: SIZE places, of which INSIDE lie in the input, from its row or
 * column FIRST. The others are padding. */
typedef struct {
    int first, size, before, inside;
} DmaAxis;

/* The last commands that one step's operands depend on. */
typedef struct {
    NpuTicket fill, channel[4];
} DmaLoads;

static inline DmaRange dma_range(int index, int tile, int extent) {
    int first = index * tile;
    return (DmaRange){first, extent - first < tile ? extent - first : tile};
}

/* How many of the SIZE places START, START + SKIP, ... are below LIMIT. */
static inline int dma_count_below(int start, int size, int skip, int limit) {
    int count = start < limit ? (limit - start - 1) / skip + 1 : 0;
    return count < size ? count : size;
}

static inline DmaAxis dma_axis(int start, int size, int skip, int extent) {
    int before = dma_count_below(start, size, skip, 0);
    int end = dma_count_below(start, size, skip, extent);
    return (DmaAxis){start + before * skip, size, before, end - before};
}

/* Fills the padding of a window whose points each hold CHANNELS elements of ELEMENT bytes. Returns
 * the last command, or 0 if there is no padding. */
static inline NpuTicket dma_fill_padding(Npu *npu, NpuType type, int element, float value, int sram,
                                         DmaAxis rows, DmaAxis columns, int channels) {
    int bottom = rows.before + rows.inside, right = columns.before + columns.inside;
    const DmaRange sides[4][2] = {
        {{0, rows.before}, {0, columns.size}},
        {{bottom, rows.size - bottom}, {0, columns.size}},
        {{rows.before, rows.inside}, {0, columns.before}},
        {{rows.before, rows.inside}, {right, columns.size - right}},
    };
    int point = channels * element, row = columns.size * point;
    NpuTicket last = 0;
    for (int side = 0; side < 4; side++) {
        DmaRange y = sides[side][0], x = sides[side][1];
        NpuVector fill = {.operation = NPU_COPY,
                          .rows = y.size,
                          .width = x.size * channels,
                          .to = {type, sram + y.first * row + x.first * point, row},
                          .a = {NPU_FP32, .is_constant = 1, .constant = value}};
        if (fill.rows && fill.width)
            last = npu_start_vector(npu, &fill);
    }
    return last;
}

static inline NpuOperand dma_number(float value) {
    return (NpuOperand){NPU_FP32, .is_constant = 1, .constant = value};
}
