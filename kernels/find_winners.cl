// Notes which tap of each window holds its maximum: the first of equal values, or the last NaN.
// A window with no taps gets ALL_TAPS.

#include "pool_gradient.cl"

kernel $attributes void find_winners($parameters) {
    $enter
    const Images images = $images;
    const index_t row = get_global_id(1), column_end = $columns, lane_step = 1, split = 0, batch = 0;
    const bool is_whole = false;
    if (row >= $rows) return;
    const Pixel pixel = output_pixel(images, row);
    EACH_COLUMN {
        Vector largest = (Vector)(-INFINITY);
        Mask winner = (Mask)(ALL_TAPS);
        $unroll for (int tap = 0; tap < ALL_TAPS; tap++) {
            index_t at;
            const bool is_present = locate_tap(
                images, pixel, tap / WINDOW_WIDTH * DILATION_DOWN, tap % WINDOW_WIDTH * DILATION_ACROSS, &at);
            const Vector value = is_present ? LOAD_CHANNELS(at) : (Vector)(-INFINITY);
            const Mask is_first = (winner == (Mask)(ALL_TAPS)) & (Mask)(is_present ? -1 : 0);
            const Mask wins = (value > largest) | (value != value) | is_first;
            largest = wins ? value : largest;
            winner = wins ? (Mask)(tap) : winner;
        }
        const Taps taps = {convert_$tap$lanes(winner)};
        const Tap *product = taps.lane;
        $epilogue
    }
}
