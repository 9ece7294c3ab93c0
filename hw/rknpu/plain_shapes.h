/* What the CPU steps of a tiling rule find in their sizes. This is also part of their source. */
#ifndef PLAIN_SHAPES_H
#define PLAIN_SHAPES_H

typedef struct {
    int kh, kw, stride_h, stride_w, dilation_h, dilation_w, pad_t, pad_l;
} PlainWindow;

/* Where the operator's pixels lie in the stacked cube. With no STRIPS, they are in their own order.
 * Otherwise each image has so many panels, of COLUMNS by ROWS outputs. */
typedef struct {
    int images, in_h, in_w, out_h, out_w;
    int strips, rows, columns;
} Panels;

/* Fills PIXELS pixels of the stacked input from FIRST_PIXEL on, whose rows have COLUMNS. Each of
 * BUNDLES has BUNDLE_BYTES of channels: RUN from each tap, and then FILL. A stack of panels has one
 * tap. The arguments are the plain input and the cube. */
typedef struct {
    Panels panels;
    PlainWindow window;
    int first_pixel, pixels, columns;
    int first_byte, bundles, bundle_bytes, run;
    int pitch; /* bytes */
    int fill;
} PackShape;

/* Finishes PIXELS pixels of the stacked output from FIRST_PIXEL on, and BYTES of their channels
 * from FIRST_BYTE on. The arguments are the cube, the plain output, the constants and the residual.
 */
typedef struct {
    Panels panels;
    int first_pixel, pixels, first_byte, bytes;
    int output_pitch, residual_pitch; /* bytes */
    int element, partials, partial_pitch;
    int activation, has_bias, has_residual, residual_relu;
} UnpackShape;

enum { UNPACK_SCRATCH_BYTES = 49152 };

#endif
