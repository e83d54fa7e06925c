// An operand that is the patches under a convolution's filter, found in the images as they are
// read; see matmul_operand.cl. The outer index counts (image, output row, output column), and the
// depth counts (filter row, filter column, channel).

#include "window.cl"

typedef struct {
    global const $stored *data;
    index_t outers, depth_stride, segment;
    Divisor channels;
    Images images;
} Operand_$name;

INLINE bool ${name}_locate(const Operand_$name x, index_t outer, index_t depth, index_t *at) {
    const Pixel pixel = output_pixel(x.images, outer);
    const unsigned_index_t tap = divide(depth, x.channels);
    const bool is_present = locate_tap(
        x.images, pixel, tap / WINDOW_WIDTH * DILATION_DOWN, tap % WINDOW_WIDTH * DILATION_ACROSS, at);
    *at += (depth - (index_t)tap * x.channels.value) * x.depth_stride;
    return is_present;
}
