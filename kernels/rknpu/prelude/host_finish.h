/* Finishes tiles of cubes. A run is a row of atoms, or a piece of one. Loads may pass its end. */
enum { ATOM = 16, PIECE = 256 /* atoms of partial sums that are kept in L1 */ };

typedef signed char atom_bytes VECTOR(ATOM);
typedef unsigned atom_words VECTOR(ATOM);
typedef float atom_floats VECTOR(ATOM);
typedef int int_pair VECTOR(8);
typedef long long long_pair VECTOR(16);
typedef double double_pair VECTOR(16);

typedef struct {
    long surface, row, column, count, left;
} Walk;

/* The atoms of one part, in the order of memory. */
INLINE Walk start_walk(long surfaces, long rows, long columns, int part, int parts) {
    long total = surfaces * rows * columns, first = total * part / parts;
    return (Walk){first / columns / rows, first / columns % rows, first % columns, 0,
                  total * (part + 1) / parts - first};
}

INLINE int next_run(Walk *walk, long rows, long columns, long most) {
    walk->left -= walk->count;
    walk->column += walk->count;
    if (walk->column == columns)
        walk->column = 0, walk->row++;
    if (walk->row == rows)
        walk->row = 0, walk->surface++;
    walk->count = min(min(columns - walk->column, walk->left), most);
    return walk->count > 0;
}

INLINE char *atom_at(void *cube, Pitches pitches, long surface, long row, long column) {
    return (char *)cube + (surface * pitches.surface + row * pitches.row + column) * ATOM;
}

/* Stores what fits of SIZE bytes, where LEFT is a whole number of atoms. */
INLINE void store_within(char *to, const void *from, long size, long left) {
    if (size <= ATOM || left >= size)
        __builtin_memcpy(to, from, size);
    else
        for (long i = 0; i < left; i += ATOM)
            *(volatile atom_bytes *)(to + i) = *(const atom_bytes *)((const char *)from + i);
}

/* Rounds to even and saturates to int32. Doubles hold every product of 32 and 16 bits exactly. */
INLINE double_pair round_to_word(double_pair x) {
    const double_pair low = {-0x1p31, -0x1p31}, high = -low - 1;
    long_pair below = x<low, above = x> high;
    x = (double_pair)(((long_pair)x & ~(below | above)) | ((long_pair)low & below) |
                      ((long_pair)high & above));
    return x + 0x1.8p52 - 0x1.8p52;
}

/* Leaves the 16 rounded words of each atom in WORDS. */
static void requantise(const FinishShape *shape, const char *source, const SurfaceValues *values,
                       double output_gain, long count, int *words) {
    for (long quarter = 0; quarter < 4; quarter++, source += (long)shape->source.surface * ATOM) {
        const double_pair *gains = (const double_pair *)values->integer.gain + 2 * quarter;
        for (long i = 0; i < count; i++) {
            atom_words sum = ((const atom_words *)values->integer.bias)[quarter];
            for (long partial = 0; partial < shape->partials; partial++)
                sum += ((const atom_words *)source)[partial * shape->partial_pitch + i];
#pragma GCC unroll 2
            for (int half = 0; half < 2; half++) {
                double_pair v = {(int)sum[2 * half], (int)sum[2 * half + 1]};
                v = round_to_word(round_to_word(v * gains[half]) * output_gain);
                ((int_pair *)words)[8 * i + 2 * quarter + half] =
                    __builtin_convertvector(v, int_pair);
            }
        }
    }
}

INLINE vi limit_word(const int *words) {
    return round_to_ints(clip(to_floats(*(const vi *)words), -256, 256));
}

static void narrow_words(const int *words, long bytes, int zero, char *to) {
    for (long i = 0; i < bytes; i += 4 * LANES, words += 4 * LANES)
        *(vb *)(to + i) =
            narrow(limit_word(words), limit_word(words + LANES), limit_word(words + 2 * LANES),
                   limit_word(words + 3 * LANES), zero, -128);
}

INLINE void finish_bytes_as(int table, int sum, const Scalars *restrict scalars, const char *source,
                            const char *residual, char *target, long bytes, int low, int high) {
    const vb lows = (signed char)low + (vb){0}, highs = (signed char)high + (vb){0};
    for (long i = 0; i < bytes; i += 4 * LANES) {
        vb x = *(const vb *)(source + i);
        if (table) {
            x = look_up(x, scalars->table);
        } else {
            x ^= (x ^ lows) & (x < lows);
            x ^= (x ^ highs) & (x > highs);
        }
        if (sum) {
            const char *a = (const char *)&x, *b = residual + i;
            x = narrow(add_residual(a, b, scalars), add_residual(a + LANES, b + LANES, scalars),
                       add_residual(a + 2 * LANES, b + 2 * LANES, scalars),
                       add_residual(a + 3 * LANES, b + 3 * LANES, scalars), scalars->output_zero,
                       scalars->output_low);
        }
        store_within(target + i, &x, sizeof x, bytes - i);
    }
}

#ifdef __aarch64__
/* The whole table stays in registers. Each quarter gives 0 for the indices of the others. */
INLINE void look_up_run(const Scalars *scalars, const char *source, char *target, long bytes) {
    const signed char *table = scalars->table;
#ifdef CHECKED
    TOUCH(table, 256, 0), TOUCH(source, bytes, 0), TOUCH(target, bytes, 1);
#endif
    __asm__ volatile("ld1 {v16.16b-v19.16b}, [%3], 64; ld1 {v20.16b-v23.16b}, [%3], 64\n"
                     "ld1 {v24.16b-v27.16b}, [%3], 64; ld1 {v28.16b-v31.16b}, [%3]\n"
                     "movi v4.16b, 128; movi v5.16b, 192; movi v6.16b, 64\n"
                     "1: ldr q2, [%0], 16\n"
                     "eor v0.16b, v2.16b, v4.16b; tbl v0.16b, {v16.16b-v19.16b}, v0.16b\n"
                     "eor v1.16b, v2.16b, v5.16b; tbl v1.16b, {v20.16b-v23.16b}, v1.16b\n"
                     "eor v3.16b, v2.16b, v6.16b; tbl v3.16b, {v28.16b-v31.16b}, v3.16b\n"
                     "tbl v2.16b, {v24.16b-v27.16b}, v2.16b; orr v0.16b, v0.16b, v1.16b\n"
                     "orr v2.16b, v2.16b, v3.16b; orr v0.16b, v0.16b, v2.16b\n"
                     "str q0, [%1], 16; subs %2, %2, 16; b.gt 1b"
                     : "+r"(source), "+r"(target), "+r"(bytes), "+r"(table)
                     :
                     : "cc", "memory", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v16", "v17",
                       "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28",
                       "v29", "v30", "v31");
}
#else
INLINE void look_up_run(const Scalars *scalars, const char *source, char *target, long bytes) {
    finish_bytes_as(1, 0, scalars, source, 0, target, bytes, 0, 0);
}
#endif

/* The table has the clamp folded in. */
static void finish_bytes(const FinishShape *shape, const Scalars *scalars, const char *source,
                         const char *residual, char *target, long bytes) {
    int table = shape->activation > CLIP, low = -128, high = 127;
    if (shape->activation != NONE)
        low = scalars->linear_low, high = (int)scalars->linear_high + scalars->linear_zero;
    if (shape->has_residual)
        finish_bytes_as(table, 1, scalars, source, residual, target, bytes, low, high);
    else if (table)
        look_up_run(scalars, source, target, bytes);
    else
        finish_bytes_as(0, 0, scalars, source, residual, target, bytes, low, high);
}

/* The arguments are the source, the target, the constants and any residual. */
EXPORT void npu_finish_int8(void *const *arguments, const void *sizes, void *scratch, int part,
                            int parts) {
    const FinishShape *shape = sizes;
    const HostConstants *constants = arguments[2];
    Scalars scalars = constants->scalars;
    scalars.output_low = shape->residual_relu ? scalars.output_zero : -128;
    Walk at = start_walk(shape->surfaces, shape->rows, shape->columns, part, parts);
    while (next_run(&at, shape->rows, shape->columns, shape->partials ? PIECE : shape->columns)) {
        const char *source = atom_at(arguments[0], shape->source,
                                     at.surface * (shape->partials ? 4 : 1), at.row, at.column),
                   *residual = 0;
        if (shape->partials) {
            requantise(shape, source, &constants->surfaces[shape->first_surface + at.surface],
                       constants->output_gain, at.count, scratch);
            narrow_words(scratch, at.count * ATOM, scalars.linear_zero, scratch);
            source = scratch;
        }
        if (shape->has_residual)
            residual = atom_at(arguments[3], shape->residual, at.surface, at.row, at.column);
        finish_bytes(shape, &scalars, source, residual,
                     atom_at(arguments[1], shape->target, at.surface, at.row, at.column),
                     at.count * ATOM);
    }
}

/* Leaves the 8 sums of each atom in SUMS. */
static void sum_floats(const FinishShape *shape, const char *source, long count,
                       atom_floats *sums) {
    for (long half = 0; half < 2; half++, source += (long)shape->source.surface * ATOM) {
        for (long i = 0; i < count; i++) {
            atom_floats sum = ((const atom_floats *)source)[i];
            for (long partial = 1; partial < shape->partials; partial++)
                sum += ((const atom_floats *)source)[partial * shape->partial_pitch + i];
            sums[2 * i + half] = sum;
        }
    }
}

INLINE vf activate(int activation, vf y, float alpha, float beta) {
    switch (activation) {
    case RELU:
        return relu(y);
    case RELU6:
        return clip(y, 0, 6);
    case CLIP:
        return clip(y, alpha, beta);
    case LEAKY_RELU:
        return leaky_relu(y, alpha);
    case SILU:
        return silu(y);
    case SIGMOID:
        return sigmoid(y);
    case GELU:
        return gelu(y);
    case HARDSWISH:
        return y * hardsigmoid(y, 1.0F / 6, 0.5F);
    case HARDSIGMOID:
        return hardsigmoid(y, alpha, beta);
    case TANH:
        return hyperbolic_tangent(y);
    default:
        return y;
    }
}

typedef struct {
    const char *source, *residual;
    char *target;
    const float *bias;
    long count; /* of elements */
    float alpha, beta;
    int summed, residual_relu;
} HalfRun;

INLINE void finish_halves_as(int activation, HalfRun run) {
    for (long i = 0; i < run.count; i += LANES) {
        vf y = run.summed ? *(const vf *)(run.source + 4 * i) : load_halves(run.source + 2 * i);
        y = activate(activation, y + *(const vf *)(run.bias + i % 8), run.alpha, run.beta);
        if (run.residual) {
            y += load_halves(run.residual + 2 * i);
            y = run.residual_relu ? relu(y) : y;
        }
#ifdef CHECKED
        for (long lane = 0; lane < min(LANES, run.count - i); lane++)
            checked_half(y[lane], run.target + 2 * (i + lane));
#endif
        half_vs halves = to_halves(y);
        store_within(run.target + 2 * i, &halves, sizeof halves, 2 * (run.count - i));
    }
}

/* The costly activations get loops of their own, which keep their constants in registers. */
static void finish_halves(int activation, HalfRun run) {
    if (activation == NONE)
        finish_halves_as(NONE, run);
    else if (activation == SILU)
        finish_halves_as(SILU, run);
    else if (activation == GELU)
        finish_halves_as(GELU, run);
    else
        finish_halves_as(activation, run);
}

EXPORT void npu_finish_fp16(void *const *arguments, const void *sizes, void *scratch, int part,
                            int parts) {
    static const float no_bias[24];
    const FinishShape *shape = sizes;
    const HostConstants *constants = arguments[2];
    HalfRun run = {.bias = no_bias,
                   .alpha = constants->scalars.alpha,
                   .beta = constants->scalars.beta,
                   .summed = shape->partials > 0,
                   .residual_relu = shape->residual_relu};
    Walk at = start_walk(shape->surfaces, shape->rows, shape->columns, part, parts);
    while (next_run(&at, shape->rows, shape->columns, run.summed ? PIECE : shape->columns)) {
        run.source =
            atom_at(arguments[0], shape->source, at.surface << run.summed, at.row, at.column);
        run.target = atom_at(arguments[1], shape->target, at.surface, at.row, at.column);
        run.count = at.count * 8;
        if (run.summed) {
            sum_floats(shape, run.source, at.count, scratch);
            run.source = scratch;
        }
        if (shape->has_bias)
            run.bias = constants->surfaces[shape->first_surface + at.surface].float_bias;
        if (shape->has_residual)
            run.residual = atom_at(arguments[3], shape->residual, at.surface, at.row, at.column);
        finish_halves(shape->activation, run);
    }
}
