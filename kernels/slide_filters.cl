// The gradient of depthwise filters: for each tap and channel, the sum over all output pixels of the
// input under that tap times the output's gradient, `b`.
//
// A work-item sums LANES channels of a block of ROWS by TAPS taps over one split of the pixels. As in
// slide.cl, it takes PIXELS of those at a time, and reads the stretch of input that they share once.

#include "channel_vectors.cl"

#define PIXELS $pixels
#define ROWS $rows_at_once
#define TAPS $taps
#define SPAN ((PIXELS - 1) * STRIDE_ACROSS + (TAPS - 1) * DILATION_ACROSS + 1)

kernel $attributes void slide_filters($parameters) {
    $enter
    const Images images = $images;
    const index_t split = get_global_id(1), column_end = $columns, lane_step = 1, batch = 0;
    const uint first_tap = ROWS * TAPS == WINDOW_HEIGHT * WINDOW_WIDTH ? 0 : get_global_id(2) * ROWS * TAPS;
    const uint top = first_tap / WINDOW_WIDTH, left = first_tap % WINDOW_WIDTH;
    const bool is_whole = false;
    if (split >= $splits) return;
    const index_t begin = split * $split_depth, end = begin + min($split_depth, $depth - begin);

    for (index_t column = get_global_id(0) * LANES; column < column_end; column += get_global_size(0) * LANES) {
        Vector totals[ROWS * TAPS];
        UNROLL for (int i = 0; i < ROWS * TAPS; i++) totals[i] = (Vector)(0);
        for (index_t patch = begin, line_end; patch < end; patch = line_end) {
            Pixel pixel = output_pixel(images, patch);
            line_end = min((divide(patch, images.output_width) + 1) * images.output_width.value, end);
            for (; patch < line_end; patch += PIXELS, pixel.x += PIXELS * STRIDE_ACROSS) {
                Vector gradients[PIXELS];
                UNROLL for (int p = 0; p < PIXELS; p++)
                    gradients[p] = load_channels(
                        $b + min(patch + p, line_end - 1) * $depth_stride, $b_aligned, $b_stride, 1, column, column_end);
                UNROLL for (int down = 0; down < ROWS; down++) {
                    Vector inputs[SPAN];
                    UNROLL for (int i = 0; i < SPAN; i++) {
                        index_t at;
                        const bool is_present = locate_tap(
                            images, pixel, (top + down) * DILATION_DOWN, left * DILATION_ACROSS + i, &at);
                        inputs[i] = is_present
                            ? load_channels($a + at, $aligned, $channel_stride, $multiplier, column, column_end)
                            : (Vector)(0);
                    }
                    UNROLL for (int p = 0; p < PIXELS; p++)
                        UNROLL for (int tap = 0; tap < TAPS; tap++) {
                            const Vector total = totals[down * TAPS + tap];
                            const Vector input = inputs[p * STRIDE_ACROSS + tap * DILATION_ACROSS];
                            totals[down * TAPS + tap] = patch + p < line_end ? fma(input, gradients[p], total) : total;
                        }
                }
            }
        }
        UNROLL for (int i = 0; i < ROWS * TAPS; i++) {
            const index_t row = first_tap + i;
            const union { Vector vector; T lane[LANES]; } total = {totals[i]};
            const T *product = total.lane;
            $epilogue
        }
    }
}
