// The gradient of pooling, under the adjoint window: each pixel adds up the gradients, `a`, of the
// windows that cover it. With `b`, from find_winners.cl, it takes only those that it won. Both are dense.

#include "pool_gradient.cl"

// Without dilation, the taps that meet a pixel are `spacing` apart, and the others need no test.
#define TAP_STEP(way) (DILATION_##way == 1 ? SPACING_##way : 1)
#define FIRST_TAP(way, start) ((TAP_STEP(way) - (start) % TAP_STEP(way)) % TAP_STEP(way))

INLINE Mask load_taps(global const Tap *pixel, index_t column, index_t column_end) {
    Taps taps;
    if ($aligned) taps.vector = *(global const $tap$lanes *)(pixel + column);
    else UNROLL for (int i = 0; i < LANES; i++) taps.lane[i] = pixel[min(column + i, column_end - 1)];
    return convert_$mask$lanes(taps.vector);
}

kernel $attributes void unpool($parameters) {
    $enter
    const Images images = $images;
    const index_t row = get_global_id(1), column_end = $columns, lane_step = 1, split = 0, batch = 0;
    const bool is_whole = false;
    if (row >= $rows) return;
    const Pixel pixel = output_pixel(images, row);
    EACH_COLUMN {
        union { Vector vector; T lane[LANES]; } total = {(Vector)(0)};
        $unroll for (int top = 0; top < WINDOW_HEIGHT; top += TAP_STEP(DOWN))
            $unroll for (int left = 0; left < WINDOW_WIDTH; left += TAP_STEP(ACROSS)) {
                const int down = top + FIRST_TAP(DOWN, pixel.y), across = left + FIRST_TAP(ACROSS, pixel.x);
                index_t at;
                const bool is_present = locate_tap(images, pixel, down * DILATION_DOWN, across * DILATION_ACROSS, &at)
                    & (down < WINDOW_HEIGHT) & (across < WINDOW_WIDTH);
                Vector share = is_present ? LOAD_CHANNELS(at) : (Vector)(0);
#if $has_winners
                const Mask winner = is_present ? load_taps($b + at, column, column_end) : (Mask)(0);
                share = winner == (Mask)(ALL_TAPS - 1 - down * WINDOW_WIDTH - across) ? share : (Vector)(0);
#endif
                total.vector += share;
            }
        const T *product = total.lane;
        $epilogue
    }
}
