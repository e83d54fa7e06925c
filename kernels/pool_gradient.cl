// What the two passes of pooling's gradient share. They only gather, and so need no atomics.
// A work-item takes LANES channels of one pixel, and finishes them with a fused epilogue.

#include "channel_vectors.cl"

#define ALL_TAPS (WINDOW_HEIGHT * WINDOW_WIDTH)
#define LOAD_CHANNELS(at) load_channels($a + (at), $aligned, $channel_stride, 1, column, column_end)
#define EACH_COLUMN \
    for (index_t column = get_global_id(0) * LANES; column < column_end; column += get_global_size(0) * LANES)

// A tap's number, as it is stored, and as wide as the values that it is selected with.
typedef $tap Tap;
typedef union { $tap$lanes vector; Tap lane[LANES]; } Taps;
typedef $mask$lanes Mask;
