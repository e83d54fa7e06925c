// An operand that is the patches under a convolution's filter, found in the images as they are
// read; see matmul_operand.cl. One index counts patches, as (image, output row, output column), and
// the other their entries, as (filter row, filter column, channel). The depth counts the entries in
// a convolution, and the patches in the gradient of its filter.

#include "window.cl"

// This many patches, from a multiple of it, lie on one line. Spelling that out lets the compiler
// divide once for all of them.
#define PATCHES_IN_LINE $patches_in_line
// This many entries, from a multiple of it, are in one tap and side by side in memory.
#define ENTRIES_IN_TAP $entries_in_tap

typedef struct {
    global const $stored *data;
    index_t outers, depth_stride, segment, channel_stride;
    Divisor channels;
    Images images;
} Operand_$name;

INLINE bool ${name}_locate(const Operand_$name x, index_t outer, index_t depth, index_t *at) {
    const index_t patch = $along_depth ? outer : depth, entry = $along_depth ? depth : outer;
    const index_t along = patch & (PATCHES_IN_LINE - 1);
    const Pixel pixel = output_pixel(x.images, patch & -PATCHES_IN_LINE);
    const unsigned_index_t tap = divide(entry, x.channels);
    const bool is_present = locate_tap(
        x.images, pixel, tap / WINDOW_WIDTH * DILATION_DOWN,
        tap % WINDOW_WIDTH * DILATION_ACROSS + along * STRIDE_ACROSS, at);
    *at += (entry - (index_t)tap * x.channels.value) * x.channel_stride;
    return is_present;
}
