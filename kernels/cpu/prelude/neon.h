/* AArch64. One load gives a pixel's input for four steps, and each step multiplies by one lane. */
#define UNARY(code, result, in) __asm__(code : "=w"(result) : "w"(in))
#define BINARY(code, result, a, b) __asm__(code : "=w"(result) : "w"(a), "w"(b))

#define LOAD_WEIGHTS(w, from) ((w) = *(const vi *)(from))

/* These loads and multiplies are volatile to keep their order: a compiler that moves them spills.
 */
#define LOAD_WORDS(x, from) __asm__ volatile("ldr %q0, %1" : "=w"(x) : "m"(READ(vi, from)))
#define MAC_FLOAT(sum, w, x, lane)                                                                 \
    __asm__ volatile("fmla %0.4s, %1.4s, %2.s[" #lane "]" : "+w"(sum) : "w"(w), "w"(x))
#define MAC_QUAD(sum, w, x, lane)                                                                  \
    __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sum) : "w"(w), "w"(x))
#define MAC_PAIR(sum, w, x, lane)                                                                  \
    __asm__ volatile("smlal %0.4s, %1.4h, %2.h[%c3]; smlal2 %0.4s, %1.8h, %2.h[%c4]"               \
                     : "+&w"(sum)                                                                  \
                     : "w"(w), "x"(x), "i"(2 * (lane)), "i"(2 * (lane) + 1))

/* Eight sums of halves to a register, each four of which widen into a vector of fp32 sums. */
#define LOAD_FOUR_HALVES(w, from)                                                                  \
    __asm__ volatile("ldr %d0, %1" : "=w"(w) : "m"(READ(half_vs, from)))
#define MAC_HALF(sum, w, x, lane)                                                                  \
    __asm__ volatile("fmla %0.8h, %1.8h, %2.h[" #lane "]" : "+w"(sum) : "w"(w), "x"(x))
#define WIDEN(code, wide, sum)                                                                     \
    __asm__ volatile("ldr %q1, %0; " code "; fadd %1.4s, %1.4s, %2.4s; str %q1, %0"                \
                     : "+m"(wide), "=&w"(w[0]), "=&w"(w[1])                                        \
                     : "w"(sum))
#define WIDEN_LOW(wide, sum) WIDEN("fcvtl %2.4s, %3.4h", wide, sum)
#define WIDEN_HIGH(wide, sum) WIDEN("fcvtl2 %2.4s, %3.8h", wide, sum)
#define CLEAR(sum) __asm__ volatile("movi %0.2d, #0" : "+w"(sum))
#define IN_MEMORY(array) __asm__ volatile("" : "+m"(array))

#define MAC_LANES(sum, w, x) ((sum) = multiply_add((vf)(w), (vf)(x), sum))

#ifdef CHECKED /* the calls of its checks would overwrite the register */
#define IN_REGISTER(number)
#else
#define IN_REGISTER(number) __asm__("v" #number)
#endif
#define QUAD_FLIP 0

INLINE vf multiply_add(vf a, vf b, vf c) {
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
}

INLINE vf at_least(vf x, vf low) {
    BINARY("fmax %0.4s, %1.4s, %2.4s", x, x, low);
    return x;
}

INLINE vf at_most(vf x, vf high) {
    BINARY("fmin %0.4s, %1.4s, %2.4s", x, x, high);
    return x;
}

INLINE vi round_to_ints(vf x) {
    vi result;
    UNARY("fcvtns %0.4s, %1.4s", result, x);
    return result;
}

INLINE vf load_halves(const void *from) {
    vf result;
    UNARY("fcvtl %0.4s, %1.4h", result, *(const half_vs *)from);
    return result;
}

INLINE half_vs to_halves(vf x) {
    half_vs result;
    UNARY("fcvtn %0.4h, %1.4s", result, x);
    return result;
}

INLINE vs load_bytes_as_shorts(const void *from) {
    vs result;
    UNARY("sxtl %0.8h, %1.8b", result, *(const half_vb *)from);
    return result;
}

INLINE vi load_bytes(const void *from) {
    vi result;
    UNARY("sxtl %0.8h, %1.8b; sxtl %0.4s, %0.4h", result, *(const word *)from);
    return result;
}

/* Here a vector of pairs holds its four first halves, and then its four second halves. */
INLINE vi make_pairs(vi first, vi second) {
    BINARY("uzp1 %0.8h, %1.8h, %2.8h", first, first, second);
    return first;
}

INLINE vs narrow_to_shorts(vi a, vi b, int zero) {
    vs result;
    __asm__("sqxtn %0.4h, %1.4s; sqxtn2 %0.8h, %2.4s" : "=&w"(result) : "w"(a), "w"(b));
    BINARY("sqadd %0.8h, %1.8h, %2.8h", result, result, (short)zero + (vs){0});
    return result;
}

/* The bytes of A, B, C and D in order, plus ZERO, saturated and no lower than LOW. */
INLINE vb narrow(vi a, vi b, vi c, vi d, int zero, int low) {
    vb bytes;
    __asm__("sqxtn %0.8b, %1.8h; sqxtn2 %0.16b, %2.8h"
            : "=&w"(bytes)
            : "w"(narrow_to_shorts(a, b, zero)), "w"(narrow_to_shorts(c, d, zero)));
    BINARY("smax %0.16b, %1.16b, %2.16b", bytes, bytes, (signed char)low + (vb){0});
    return bytes;
}

/* A table instruction reads 64 entries from four adjacent registers, and leaves other indices. */
INLINE vb look_up(vb x, const signed char *table) {
    vb result = {0}, index = x ^ -128;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++, index -= 64)
        __asm__("ld1 {v28.16b-v31.16b}, [%2]; tbx %0.16b, {v28.16b-v31.16b}, %1.16b"
                : "+w"(result)
                : "w"(index), "r"(TOUCH(table + 64 * i, 64, 0))
                : "v28", "v29", "v30", "v31");
    return result;
}
