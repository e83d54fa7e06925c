// What the sorting kernels share. They move elements as raw bits, so that a zero keeps its sign and
// a NaN its payload, and order them by an unsigned key that is worked out where it is needed.

typedef $bits_type bits_t;
typedef u$key_type sort_key_t;  // At least 32 bits.
typedef $index_type index_t;    // Holds the length of a row.

#define BITS $bits
#define INFINITY_BITS $infinity_bits  // Zero for integers.
#define WITH_ORDER $with_order        // Whether each element's first position travels with it.
#define SIGN ((sort_key_t)1 << (BITS - 1))
#define RADIX 256

// `flip` is the bits to invert. The host uses it for signed integers and for descending order.
INLINE sort_key_t key_of(const bits_t bits, const bits_t flip) {
#if INFINITY_BITS
    const sort_key_t magnitude = bits & (SIGN - 1);
    const sort_key_t key = (bits ^ flip) & SIGN ? SIGN - magnitude : SIGN + magnitude;
    return magnitude > INFINITY_BITS ? (bits_t)-1 : key;
#else
    return bits ^ flip;
#endif
}

INLINE uint digit_of(const bits_t bits, const bits_t flip, const int shift) {
    return (uint)(key_of(bits, flip) >> shift) & (RADIX - 1);
}

// An element that nothing sorts after: the last integer, or a NaN.
INLINE bits_t last_element(const bits_t flip) { return ~flip; }

// A long row is cut into tiles, and sorted in one pass for each byte of the key, lowest first:
//
//   count_digits   counts[row][tile][digit]
//   the host       ends = the running sum of the counts over the tiles
//   move_digits    an element goes after those with lower digits, then those in earlier tiles
#define TILE_PARAMETERS \
    const long length, const long tile_length, const long tiles, const long flip, const long shift

#define COUNT_PARAMETERS \
    global index_t *restrict counts, global const bits_t *restrict source, TILE_PARAMETERS

#define MOVE_PARAMETERS                                                                  \
    global bits_t *restrict sorted, global index_t *restrict order,                      \
        global const bits_t *restrict source, global const index_t *restrict old_order, \
        global const index_t *restrict ends, TILE_PARAMETERS

// The tile that a work-group has.
typedef struct {
    long row_start;  // In the array.
    index_t start;   // In the row.
    int size;
    long digits, last_digits;  // Where this tile, and the row's last, are in `counts` and `ends`.
} Tile;

INLINE Tile find_tile(const long length, const long tile_length, const long tiles) {
    const long number = get_group_id(0), row = number / tiles;
    const long start = (number - row * tiles) * tile_length;
    const Tile tile = {row * length, start, min(tile_length, length - start), number * RADIX,
                       ((row + 1) * tiles - 1) * RADIX};
    return tile;
}
