/* Vectors of LANES 4-byte words, and what needs no particular instruction. */
#define INLINE static inline __attribute__((always_inline))
#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(1), may_alias))
#define EXPORT __attribute__((visibility("default")))
#define ROLLED _Pragma("GCC unroll 1")

/* An operand that assembly reads from memory. */
#ifndef CHECKED
#define TOUCH(address, size, write) (address)
#endif
#define READ(type, from) (*(const type *)TOUCH(from, sizeof(type), 0))

typedef float vf VECTOR(4 * LANES);
typedef int vi VECTOR(4 * LANES);
typedef short vs VECTOR(4 * LANES);
typedef signed char vb VECTOR(4 * LANES);
typedef short half_vs VECTOR(2 * LANES);
typedef signed char half_vb VECTOR(2 * LANES);
typedef signed char quarter_vb VECTOR(LANES);
typedef int word __attribute__((aligned(1), may_alias));

/* Lane i of the result is lane i ^ BITS of X, for BITS below 4. */
#define FOUR_LANES(first, bits)                                                                    \
    (first) ^ (bits), ((first) + 1) ^ (bits), ((first) + 2) ^ (bits), ((first) + 3) ^ (bits)
#if LANES == 4
#define ALL_LANES(bits) FOUR_LANES(0, bits)
#elif LANES == 8
#define ALL_LANES(bits) FOUR_LANES(0, bits), FOUR_LANES(4, bits)
#else
#define ALL_LANES(bits)                                                                            \
    FOUR_LANES(0, bits), FOUR_LANES(4, bits), FOUR_LANES(8, bits), FOUR_LANES(12, bits)
#endif
#ifdef __clang__
#define SWAP_LANES(x, bits) __builtin_shufflevector(x, x, ALL_LANES(bits))
#else
#define SWAP_LANES(x, bits) __builtin_shuffle(x, (vi){ALL_LANES(bits)})
#endif

/* What the micro-kernels of one part share. INPUT and PARTIAL start at the tile's first row, block
 * (whose first pixel is COLUMN) and panel; the other pointers, at the image and group. */
typedef struct {
    const char *input, *weights, *records, *residual, *ahead;
    const Scalars *scalars;
    char *output, *partial;
    long row, block, column, panel;

    /* The rest is for generic kernels. A flat one sees its input and output as one row. */
    long in_h, in_w, rows, width, patch_rows, patch_columns, end_column;
    long covered; /* pixels of a row's last block that are done */

    /* Only where channels vary. VECTOR counts within the last panel, and has LANES channels. */
    long depth, channels, steps, vector, lanes;
    long input_pixel, b_pixel, residual_pixel, output_pixel, source_pixel; /* bytes */
    long panel_bytes, group_weights;
} Tile;

INLINE long min(long a, long b) {
    return a < b ? a : b;
}

INLINE long max(long a, long b) {
    return a > b ? a : b;
}

INLINE long floord(long n, long d) {
    return (n < 0 ? n - d + 1 : n) / d;
}

#define COPY_PIECE(size)                                                                           \
    if (bytes & (size))                                                                            \
    __builtin_memcpy(to, from, size), to += (size), from += (size)

/* Copies fewer than 64 bytes. */
INLINE void copy_some(char *to, const char *from, long bytes) {
    COPY_PIECE(32);
    COPY_PIECE(16);
    COPY_PIECE(8);
    COPY_PIECE(4);
    COPY_PIECE(2);
    COPY_PIECE(1);
}

/* Stores the first BYTES of each of COUNT rows, which are WHOLE bytes apart at FROM. */
static __attribute__((noinline, unused)) void store_rows(char *to, long pitch, const char *from,
                                                         long whole, long bytes, long count) {
    for (; count--; to += pitch, from += whole)
        copy_some(to, from, bytes);
}

INLINE vf splat(float x) {
    return x - (vf){0};
}

INLINE vi splat_int(int x) {
    return x + (vi){0};
}

INLINE vf to_floats(vi x) {
    return __builtin_convertvector(x, vf);
}
