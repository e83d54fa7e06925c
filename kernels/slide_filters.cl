// The gradient of depthwise filters: for each tap and channel, the sum over all output pixels of the
// input under that tap times the output's gradient, `b`.
//
// A work-item sums LANES channels of TAPS taps over one split of the pixels. Neighbouring taps read
// the same inputs a pixel apart, so most of their loads come from the cache.

#include "channel_vectors.cl"

#define TAPS $taps
#define ALL_TAPS (WINDOW_HEIGHT * WINDOW_WIDTH)

kernel $attributes void slide_filters($parameters) {
    $enter
    const Images images = $images;
    const index_t split = get_global_id(1), column_end = $columns, lane_step = 1, batch = 0;
    const uint first_tap = TAPS == ALL_TAPS ? 0 : get_global_id(2) * TAPS;
    const bool is_whole = false;
    if (split >= $splits) return;
    const index_t begin = split * $split_depth, end = begin + min($split_depth, $depth - begin);

    for (index_t column = get_global_id(0) * LANES; column < column_end; column += get_global_size(0) * LANES) {
        Vector totals[TAPS];
        UNROLL for (int i = 0; i < TAPS; i++) totals[i] = (Vector)(0);
        for (index_t patch = begin, line_end; patch < end;) {
            Pixel pixel = output_pixel(images, patch);
            line_end = min((divide(patch, images.output_width) + 1) * images.output_width.value, end);
            for (; patch < line_end; patch++, pixel.x += STRIDE_ACROSS) {
                const Vector gradient = load_channels(
                    $b + patch * $depth_stride, $b_aligned, $b_stride, 1, column, column_end);
                Vector inputs[TAPS];
                UNROLL for (int i = 0; i < TAPS; i++) {
                    const uint tap = first_tap + i;
                    index_t at;
                    const bool is_present = locate_tap(
                        images, pixel, tap / WINDOW_WIDTH * DILATION_DOWN, tap % WINDOW_WIDTH * DILATION_ACROSS, &at);
                    inputs[i] = is_present
                        ? load_channels($a + at, $aligned, $channel_stride, $multiplier, column, column_end)
                        : (Vector)(0);
                }
                UNROLL for (int i = 0; i < TAPS; i++) totals[i] = fma(inputs[i], gradient, totals[i]);
            }
        }
        UNROLL for (int i = 0; i < TAPS; i++) {
            const index_t row = first_tap + i;
            const union { Vector vector; T lane[LANES]; } total = {totals[i]};
            const T *product = total.lane;
            if (row < ALL_TAPS) $epilogue
        }
    }
}
