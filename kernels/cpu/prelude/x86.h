/* AVX2 (8 lanes) and AVX-512 (16). Assembly keeps compilation quick, since the header of intrinsics
 * takes longer to parse than a kernel takes to compile. */
#define UNARY(name, result, in) __asm__(name " %1, %0" : "=v"(result) : "vm"(in))
#define BINARY(name, result, a, b) __asm__(name " %2, %1, %0" : "=v"(result) : "v"(a), "vm"(b))

/* One step's input for one pixel, and its product with a vector of weights. Volatile keeps them in
 * the order written, which needs the fewest registers. */
#define LOAD_WORDS(x, from)                                                                        \
    __asm__ volatile("vbroadcastss %1, %0" : "=v"(x) : "m"(READ(word, from)))
#define LOAD_WEIGHTS(w, from) __asm__ volatile("vmovups %1, %0" : "=v"(w) : "m"(READ(vi, from)))
#define MAC_FLOAT(sum, w, x, lane)                                                                 \
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(w), "v"(x))
#define MAC_QUAD(sum, w, x, lane)                                                                  \
    __asm__ volatile("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(w), "v"(x))
#ifdef __AVX512VNNI__
#define MAC_PAIR(sum, w, x, lane)                                                                  \
    __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(w), "v"(x))
#else
#define MAC_PAIR(sum, w, x, lane)                                                                  \
    __asm__ volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"                                      \
                     : "+v"(sum), "=&v"(product)                                                   \
                     : "v"(w), "v"(x))
#endif

#define MAC_LANES(sum, w, x) MAC_FLOAT(sum, w, x, 0)

#ifdef CHECKED /* the calls of its checks would overwrite the register */
#define IN_REGISTER(number)
#elif LANES == 8
#define IN_REGISTER(number) __asm__("ymm" #number)
#else
#define IN_REGISTER(number) __asm__("zmm" #number)
#endif

/* The dot product takes unsigned input. */
#define QUAD_FLIP (-128)

INLINE vf multiply_add(vf a, vf b, vf c) {
#if LANES == 8
    return __builtin_ia32_vfmaddps256(a, b, c);
#else
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#endif
}

/* Both pass on a NaN in X. */
INLINE vf at_least(vf x, vf low) {
    __asm__("vmaxps %1, %2, %0" : "=v"(x) : "v"(x), "v"(low));
    return x;
}

INLINE vf at_most(vf x, vf high) {
    __asm__("vminps %1, %2, %0" : "=v"(x) : "v"(x), "v"(high));
    return x;
}

INLINE vi round_to_ints(vf x) {
    vi result;
    UNARY("vcvtps2dq", result, x);
    return result;
}

INLINE vf load_halves(const void *from) {
    vf result;
    __asm__("vcvtph2ps %1, %0" : "=v"(result) : "m"(READ(half_vs, from)));
    return result;
}

INLINE half_vs to_halves(vf x) {
    half_vs result;
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(result) : "v"(x));
    return result;
}

INLINE vi load_bytes(const void *from) {
    vi result;
    __asm__("vpmovsxbd %1, %0" : "=v"(result) : "m"(READ(quarter_vb, from)));
    return result;
}

INLINE vs load_bytes_as_shorts(const void *from) {
    vs result;
    __asm__("vpmovsxbw %1, %0" : "=v"(result) : "m"(READ(half_vb, from)));
    return result;
}

INLINE vi make_pairs(vi first, vi second) {
    return (first & 0xFFFF) | second << 16;
}

/* The bytes of A, B, C and D in order, plus ZERO, saturated and no lower than LOW. */
INLINE vb narrow(vi a, vi b, vi c, vi d, int zero, int low) {
#if LANES == 8
    const vi order = {0, 4, 1, 5, 2, 6, 3, 7};
#else
    const vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
#endif
    vs zeros = (short)zero + (vs){0};
    vb bytes, lows = (signed char)low + (vb){0};
    BINARY("vpackssdw", a, a, b);
    BINARY("vpackssdw", c, c, d);
    BINARY("vpaddsw", a, a, zeros);
    BINARY("vpaddsw", c, c, zeros);
    BINARY("vpacksswb", a, a, c);
    BINARY("vpermd", a, order, a);
    BINARY("vpmaxsb", bytes, a, lows);
    return bytes;
}

/* A shuffle reads 16 entries, and gives 0 for a negative index. So each half of the table holds the
 * differences between its rows, and an index collects them until it has counted down past zero. */
INLINE vb look_up(vb x, const signed char *table) {
    typedef signed char row_bytes VECTOR(16);
    const vb sixteen = 16 + (vb){0};
    vb result = {0}, index[2] = {x ^ -128, x}, entries;
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) {
        const row_bytes *row = (const row_bytes *)table + i % 2 * 8 + i / 2;
#if LANES == 8
        __asm__ volatile("vbroadcasti128 %1, %0" : "=v"(entries) : "m"(READ(row_bytes, row)));
#else
        __asm__ volatile("vbroadcasti32x4 %1, %0" : "=v"(entries) : "m"(READ(row_bytes, row)));
#endif
        BINARY("vpshufb", entries, entries, index[i % 2]);
        BINARY("vpsubsb", index[i % 2], index[i % 2], sixteen);
        result ^= entries;
        __asm__("" : "+v"(result));
    }
    return result;
}
