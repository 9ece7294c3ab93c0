/* Between plain tensors and the stacked cubes of a tiling rule, a block of pixels at a time. */
enum { BLOCK_PIXELS = 64, BLOCK_SURFACES = 16, BLOCK_BYTES = BLOCK_PIXELS * BLOCK_SURFACES * ATOM };

typedef struct {
    long image, y, x;
} PlainPixel;

/* Copies a whole atom or its first BYTES. */
INLINE void copy_piece(char *to, const char *from, long bytes) {
    if (bytes >= ATOM)
        *(atom_bytes *)to = *(const atom_bytes *)from;
    else
        for (long i = 0; i < bytes; i++)
            ((volatile char *)to)[i] = from[i];
}

/* The input under the first tap of a pixel of the stack. It may lie outside the tensor. */
INLINE PlainPixel packed_origin(const PackShape *shape, int pixel) {
    const Panels *panels = &shape->panels;
    const PlainWindow *window = &shape->window;
    if (!panels->strips) {
        int row = pixel / panels->out_w;
        return (PlainPixel){row / panels->out_h,
                            (long)(row % panels->out_h) * window->stride_h - window->pad_t,
                            (long)(pixel % panels->out_w) * window->stride_w - window->pad_l};
    }
    int row = pixel / shape->columns, rows = panels->rows * window->stride_h, panel = row / rows;
    long left = (long)(panel % panels->strips) * panels->columns * window->stride_w;
    return (PlainPixel){panel / panels->strips, row % rows - window->pad_t,
                        left + pixel % shape->columns - window->pad_l};
}

/* Copies a run of channels to byte AT of COUNT pixels. Those with no source get the fill. */
static void pack_run(const PackShape *shape, const char *const *sources, long skip, char *cube,
                     long at, long count) {
    const atom_bytes fill = (signed char)shape->fill + (atom_bytes){0};
    for (long done = 0, bytes; done < shape->run; done += bytes, at += bytes) {
        bytes = min(ATOM - at % ATOM, shape->run - done);
        char *to = cube + at / ATOM * shape->pixels * ATOM + at % ATOM;
        for (long i = 0; i < count; i++)
            copy_piece(to + i * ATOM, sources[i] ? sources[i] + skip + done : (const char *)&fill,
                       bytes);
    }
}

static void pack_padding(const PackShape *shape, long used, char *cube, long count) {
    const atom_bytes fill = (signed char)shape->fill + (atom_bytes){0};
    long surfaces = shape->bundle_bytes / ATOM;
    for (long bundle = 0; bundle < shape->bundles; bundle++)
        for (long surface = used / ATOM; surface < surfaces; surface++)
            for (long i = 0; i < count; i++)
                ((volatile atom_bytes *)cube)[(bundle * surfaces + surface) * shape->pixels + i] =
                    fill;
}

static void pack_block(const PackShape *shape, const char *input, char *cube, long first,
                       long count) {
    const Panels *panels = &shape->panels;
    const PlainWindow *window = &shape->window;
    long taps = panels->strips ? 1 : (long)window->kh * window->kw;
    PlainPixel origins[BLOCK_PIXELS];
    const char *sources[BLOCK_PIXELS];
    for (long i = 0; i < count; i++)
        origins[i] = packed_origin(shape, (int)(shape->first_pixel + first + i));
    cube += first * ATOM;
    pack_padding(shape, taps * shape->run, cube, count);
    for (long tap = 0; tap < taps; tap++) {
        long down = tap / window->kw * window->dilation_h;
        long across = tap % window->kw * window->dilation_w;
        for (long i = 0; i < count; i++) {
            long image = origins[i].image, y = origins[i].y + down, x = origins[i].x + across;
            int inside =
                image < panels->images && y >= 0 && y < panels->in_h && x >= 0 && x < panels->in_w;
            sources[i] =
                inside ? input + ((image * panels->in_h + y) * panels->in_w + x) * shape->pitch : 0;
        }
        for (long bundle = 0; bundle < shape->bundles; bundle++)
            pack_run(shape, sources, shape->first_byte + bundle * shape->run, cube,
                     bundle * shape->bundle_bytes + tap * shape->run, count);
    }
}

EXPORT void npu_pack(void *const *arguments, const void *sizes, void *scratch, int part,
                     int parts) {
    const PackShape *shape = sizes;
    long end = (long)shape->pixels * (part + 1) / parts;
    for (long first = (long)shape->pixels * part / parts; first < end; first += BLOCK_PIXELS)
        pack_block(shape, arguments[0], arguments[1], first, min(BLOCK_PIXELS, end - first));
}

/* Which pixel of the plain output a pixel of the stack is, or -1. */
INLINE long plain_pixel(const Panels *panels, int pixel) {
    if (!panels->strips)
        return pixel < (long)panels->images * panels->out_h * panels->out_w ? pixel : -1;
    int row = pixel / panels->columns, panel = row / panels->rows;
    long image = panel / panels->strips, y = row % panels->rows;
    long x = (long)(panel % panels->strips) * panels->columns + pixel % panels->columns;
    return image < panels->images && y < panels->out_h && x < panels->out_w
               ? (image * panels->out_h + y) * panels->out_w + x
               : -1;
}

/* COUNT pixels from FIRST on, and BYTES of their channels from BYTE on, all counted in the cube. */
typedef struct {
    long first, count, byte, bytes;
    long places[BLOCK_PIXELS];
} UnpackBlock;

static void gather_residual(const UnpackShape *shape, const UnpackBlock *block, const char *plain,
                            char *cube) {
    plain += shape->first_byte + block->byte;
    for (long i = 0; i < block->count; i++) {
        for (long at = 0; at < block->bytes; at += ATOM) {
            char *to = cube + at * block->count + i * ATOM;
            if (block->places[i] < 0 || block->bytes - at < ATOM)
                *(volatile atom_bytes *)to = (atom_bytes){0};
            if (block->places[i] >= 0)
                copy_piece(to, plain + block->places[i] * shape->residual_pitch + at,
                           block->bytes - at);
        }
    }
}

static void scatter_output(const UnpackShape *shape, const UnpackBlock *block, const char *cube,
                           long surface_atoms, char *plain) {
    plain += shape->first_byte + block->byte;
    for (long i = 0; i < block->count; i++)
        for (long at = 0; block->places[i] >= 0 && at < block->bytes; at += ATOM)
            copy_piece(plain + block->places[i] * shape->output_pitch + at,
                       cube + at * surface_atoms + i * ATOM, block->bytes - at);
}

/* Finishes the block into a small cube in SCRATCH, unless the NPU has left nothing to do. */
static void unpack_block(const UnpackShape *shape, const UnpackBlock *block, void *const *arguments,
                         char *scratch) {
    long widening = shape->partials ? 4 / shape->element : 1;
    char *source =
        (char *)arguments[0] + block->byte * widening * shape->pixels + block->first * ATOM;
    if (!shape->partials && !shape->has_bias && !shape->has_residual && shape->activation == NONE) {
        scatter_output(shape, block, source, shape->pixels, arguments[1]);
        return;
    }
    Pitches small = {0, (int)block->count};
    FinishShape finish = {(int)((block->bytes + ATOM - 1) / ATOM),
                          1,
                          (int)block->count,
                          (int)((shape->first_byte + block->byte) / ATOM),
                          {0, shape->pixels},
                          small,
                          small,
                          shape->partials,
                          shape->partial_pitch,
                          shape->activation,
                          (char)shape->has_bias,
                          (char)shape->has_residual,
                          (char)shape->residual_relu};
    void *cubes[] = {source, scratch, arguments[2], scratch + BLOCK_BYTES};
    if (shape->has_residual)
        gather_residual(shape, block, arguments[3], cubes[3]);
    if (shape->element == 1)
        npu_finish_int8(cubes, &finish, scratch + 2 * BLOCK_BYTES, 0, 1);
    else
        npu_finish_fp16(cubes, &finish, scratch + 2 * BLOCK_BYTES, 0, 1);
    scatter_output(shape, block, scratch, block->count, arguments[1]);
}

EXPORT void npu_unpack(void *const *arguments, const void *sizes, void *scratch, int part,
                       int parts) {
    const UnpackShape *shape = sizes;
    long end = (long)shape->pixels * (part + 1) / parts;
    UnpackBlock block;
    for (block.first = (long)shape->pixels * part / parts; block.first < end;
         block.first += BLOCK_PIXELS) {
        block.count = min(BLOCK_PIXELS, end - block.first);
        for (long i = 0; i < block.count; i++)
            block.places[i] =
                plain_pixel(&shape->panels, (int)(shape->first_pixel + block.first + i));
        for (block.byte = 0; block.byte < shape->bytes; block.byte += BLOCK_SURFACES * ATOM) {
            block.bytes = min(BLOCK_SURFACES * ATOM, shape->bytes - block.byte);
            unpack_block(shape, &block, arguments, scratch);
        }
    }
}
