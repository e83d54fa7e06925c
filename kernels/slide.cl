// Depthwise convolution and pooling, which treat each channel alone, with a fused epilogue.
//
// A work-item computes LANES neighbouring channels of PIXELS neighbouring outputs. For each row of
// the filter it reads the stretch of input that those outputs share once.

#include "channel_vectors.cl"

#define PIXELS $pixels
#define IS_WEIGHTED $is_weighted
// How many taps of a filter row are handled, and unrolled, at once.
#define TAPS $taps
#define SPAN ((PIXELS - 1) * STRIDE_ACROSS + (TAPS - 1) * DILATION_ACROSS + 1)

INLINE Vector absorb(Vector total, Vector x, Vector weight) { return $absorb; }

kernel $attributes void slide($parameters) {
    $enter
    const Images images = $images;
    const index_t stretch = get_global_id(1), column_end = $columns, lane_step = 1, split = 0, batch = 0;
    const bool is_whole = false;
    if (stretch >= $stretches) return;
    const index_t line = stretch / $stretches_per_line, x = (stretch - line * $stretches_per_line) * PIXELS;
    const index_t first_row = line * images.output_width.value + x;
    const Pixel pixel = output_pixel(images, first_row);

    for (index_t column = get_global_id(0) * LANES; column < column_end; column += get_global_size(0) * LANES) {
        Vector totals[PIXELS];
        UNROLL for (int p = 0; p < PIXELS; p++) totals[p] = (Vector)($identity);
        $unroll_rows for (int down = 0; down < WINDOW_HEIGHT; down++)
            _Pragma("unroll 1") for (int across = 0; across < WINDOW_WIDTH; across += TAPS) {
                Vector inputs[SPAN];
                UNROLL for (int i = 0; i < SPAN; i++) {
                    index_t at;
                    const bool is_present = locate_tap(
                        images, pixel, down * DILATION_DOWN, across * DILATION_ACROSS + i, &at);
                    inputs[i] = is_present
                        ? load_channels($a + at, $aligned, $channel_stride, $multiplier, column, column_end)
                        : (Vector)($identity);
                }
                UNROLL for (int tap = 0; tap < TAPS; tap++) {
#if IS_WEIGHTED
                    const index_t at = (down * WINDOW_WIDTH + across + tap) * $depth_stride;
                    const Vector weight = load_channels($b + at, $b_aligned, $b_stride, 1, column, column_end);
#else
                    const Vector weight = (Vector)(0);
#endif
                    UNROLL for (int p = 0; p < PIXELS; p++)
                        totals[p] = absorb(totals[p], inputs[p * STRIDE_ACROSS + tap * DILATION_ACROSS], weight);
                }
            }
        UNROLL for (int p = 0; p < PIXELS; p++) {
            const index_t row = first_row + p;
            const union { Vector vector; T lane[LANES]; } total = {totals[p]};
            const T *product = total.lane;
            if (x + p < images.output_width.value) $epilogue
        }
    }
}
