// Reads LANES neighbouring channels of a pixel as one vector.

#define LANES $lanes

typedef $T T;
typedef $T$lanes Vector;

// Lane `i` is channel `(column + i) / multiplier`, or the last channel where there is none.
INLINE Vector load_channels(
    global const $stored *pixel, bool is_aligned, index_t stride, uint multiplier, index_t column, index_t end
) {
    union { $stored$lanes vector; $stored lane[LANES]; } stored;
    if (is_aligned)
        stored.vector = *(global const $stored$lanes *)(pixel + column);
    else
        UNROLL for (int i = 0; i < LANES; i++)
            stored.lane[i] = pixel[(index_t)((unsigned_index_t)min(column + i, end - 1) / multiplier) * stride];
    union { Vector vector; T lane[LANES]; } channels;
    UNROLL for (int i = 0; i < LANES; i++) {
        const $stored value = stored.lane[i];
        channels.lane[i] = $widen;
    }
    return channels.vector;
}
