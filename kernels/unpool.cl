// The gradient of pooling, in two passes that only gather, and so need no atomics.
//
// `find_winners` notes which tap of each window holds its maximum. `unpool` runs under the adjoint
// window: each input pixel adds up the gradients of the windows that it won or, for sums, of all that
// cover it. A work-item takes LANES channels of one pixel, and all arrays are dense.

typedef $index index_t;
typedef u$index unsigned_index_t;

#include "window.cl"
#include "channel_vectors.cl"

#define ALL_TAPS (WINDOW_HEIGHT * WINDOW_WIDTH)
#define ALIGNED $aligned
#define HAS_WINNERS $has_winners

// A tap's number, as it is stored, and as wide as the values that it is selected with.
typedef $tap Tap;
typedef $mask$lanes Mask;

#define EACH_COLUMN \
    for (index_t column = get_global_id(0) * LANES; column < channels; column += get_global_size(0) * LANES)

#define STORE(type, to, values)                                                \
    if (ALIGNED) *(global type##$lanes *)(to + column) = values.vector;        \
    else for (int i = 0; i < LANES && column + i < channels; i++) (to)[column + i] = values.lane[i];

INLINE Mask load_taps(global const Tap *pixel, index_t column, index_t channels) {
    union { $tap$lanes vector; Tap lane[LANES]; } taps;
    if (ALIGNED) taps.vector = *(global const $tap$lanes *)(pixel + column);
    else UNROLL for (int i = 0; i < LANES; i++) taps.lane[i] = pixel[min(column + i, channels - 1)];
    return convert_$mask$lanes(taps.vector);
}

// The first of equal values wins, and the last NaN. A window with no taps gets ALL_TAPS.
kernel $attributes void find_winners(global Tap *restrict winners, global const $stored *restrict x,
                                     const Images images, const long pixels, const long all_channels) {
    const index_t position = get_global_id(1), channels = all_channels;
    if (position >= pixels) return;
    const Pixel pixel = output_pixel(images, position);
    EACH_COLUMN {
        Vector largest = (Vector)(-INFINITY);
        Mask winner = (Mask)(ALL_TAPS);
        $unroll for (int tap = 0; tap < ALL_TAPS; tap++) {
            index_t at;
            const bool is_present = locate_tap(
                images, pixel, tap / WINDOW_WIDTH * DILATION_DOWN, tap % WINDOW_WIDTH * DILATION_ACROSS, &at);
            const Vector value = is_present ? load_channels(x + at, ALIGNED, 1, 1, column, channels) : (Vector)(-INFINITY);
            const Mask is_first = (winner == (Mask)(ALL_TAPS)) & (Mask)(is_present ? -1 : 0);
            const Mask wins = (value > largest) | (value != value) | is_first;
            largest = wins ? value : largest;
            winner = wins ? (Mask)(tap) : winner;
        }
        const union { $tap$lanes vector; Tap lane[LANES]; } taps = {convert_$tap$lanes(winner)};
        STORE($tap, winners + position * channels, taps)
    }
}

// Without dilation, the taps that meet a pixel are `spacing` apart, and the others need no test.
#define TAP_STEP(way) (DILATION_##way == 1 ? SPACING_##way : 1)
#define FIRST_TAP(way, start) ((TAP_STEP(way) - (start) % TAP_STEP(way)) % TAP_STEP(way))

kernel $attributes void unpool(global T *restrict result, global const $stored *restrict upstream,
                               global const Tap *restrict winners, const Images images,
                               const long pixels, const long all_channels) {
    const index_t position = get_global_id(1), channels = all_channels;
    if (position >= pixels) return;
    const Pixel pixel = output_pixel(images, position);
    EACH_COLUMN {
        union { Vector vector; T lane[LANES]; } total = {(Vector)(0)};
        $unroll for (int top = 0; top < WINDOW_HEIGHT; top += TAP_STEP(DOWN))
            $unroll for (int left = 0; left < WINDOW_WIDTH; left += TAP_STEP(ACROSS)) {
                const int down = top + FIRST_TAP(DOWN, pixel.y), across = left + FIRST_TAP(ACROSS, pixel.x);
                index_t at;
                const bool is_present = locate_tap(images, pixel, down * DILATION_DOWN, across * DILATION_ACROSS, &at)
                    & (down < WINDOW_HEIGHT) & (across < WINDOW_WIDTH);
                Vector share = is_present ? load_channels(upstream + at, ALIGNED, 1, 1, column, channels) : (Vector)(0);
#if HAS_WINNERS
                const Mask winner = is_present ? load_taps(winners + at, column, channels) : (Mask)(0);
                share = winner == (Mask)(ALL_TAPS - 1 - down * WINDOW_WIDTH - across) ? share : (Vector)(0);
#endif
                total.vector += share;
            }
        STORE($T, result + position * channels, total)
    }
}
