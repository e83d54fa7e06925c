// A pass of a Fourier transform, for lines of any length that is a product of the radices below.
//
// The lines are copied to a tile in local memory and transformed there in place, one radix at a
// time; `places` says where that leaves each element. The length and its radices are run-time
// arguments. On a GPU, several work-items share each line. On a CPU, a group is one work-item, and
// each lane of its vectors holds another line.

#define GROUP_BITS $group_bits
#define LANES $lanes
#define BATCH $batch
#define PRIME $prime  // One more radix, or zero.
#define LARGEST_RADIX (PRIME ? PRIME : 10)

#include "fft_pass.cl"

typedef $part part;
typedef $bundle bundle;

#include "fft_butterflies.cl"

#if GROUP_BITS
#define SHARE_TILE() barrier(CLK_LOCAL_MEM_FENCE)
#else
#define SHARE_TILE()
#endif

INLINE number get(local const bundle *element, int lane) {
#if LANES == 1
    return *element;
#else
    return (number)(((local const real *)element)[lane], ((local const real *)element)[LANES + lane]);
#endif
}

INLINE void put(local bundle *element, int lane, number value) {
#if LANES == 1
    *element = value;
#else
    ((local real *)element)[lane] = value.x;
    ((local real *)element)[LANES + lane] = value.y;
#endif
}

// Splits each block of `span` elements in the tile's first `size`, and returns the new span.
INLINE int stage(const int radix, local bundle *tile, int size, int span,
                 global const number *twiddles) {
    const int gap = span / radix;
    const float reciprocal = 1.0f / gap;
    for (int index = get_local_id(0); index < size / radix; index += 1 << GROUP_BITS) {
        const int block = (index + 0.5f) * reciprocal;  // Exact for numbers this small.
        const int offset = index - block * gap, corner = block * span + offset;
        bundle x[LARGEST_RADIX];
        UNROLL for (int q = 0; q < radix; q++) x[q] = tile[slot(corner + q * gap)];
        split(x, radix, gap, offset, twiddles);
        UNROLL for (int q = 0; q < radix; q++) tile[slot(corner + q * gap)] = x[q];
    }
    return gap;
}

// The hint keeps a CPU driver from vectorising across work-items what is vectorised already.
kernel __attribute__((reqd_work_group_size(1 << GROUP_BITS, 1, 1), vec_type_hint(bundle)))
void fft_mixed(PASS_PARAMETERS) {
    local bundle tile[$capacity];
    const int length = pass.length, line_bits = GROUP_BITS ? pass.line_bits : 0;
    const int team = 1 << (GROUP_BITS - line_bits);
    const long first_bundle = (long)get_group_id(0) << line_bits;
    Line lines[LANES];
    number x[BATCH], opposite[BATCH];

    Seat seat = take_seat(line_bits, loads_across(&pass));
    for (int lane = 0; lane < LANES; lane++) {
        lines[lane] = find_line(&pass, (first_bundle + seat.line) * LANES + lane);
    }
    for (int first = seat.rank; first < length; first += BATCH * team) {
        for (int lane = 0; lane < LANES; lane++) {
            load(x, &pass, lines[lane], first, team, length - first, source, source_factors);
            EACH(u) if (first + u * team < length) {
                put(tile + slot(seat.line * length + first + u * team), lane, x[u]);
            }
        }
    }
    SHARE_TILE();

    int span = length;
    for (ulong radices = pass.radices; radices; radices >>= 8) {
#define STAGE(radix)                                                                      \
    case radix:                                                                           \
        span = stage(radix, tile, length << line_bits, span, twiddles + (length - span)); \
        break;
        switch ((int)(radices & 255)) {
            STAGE(2) STAGE(3) STAGE(4) STAGE(5) STAGE(6) STAGE(7) STAGE(8) STAGE(9) STAGE(10)
#if PRIME
            STAGE(PRIME)
#endif
        }
        SHARE_TILE();
    }

    seat = take_seat(line_bits, stores_across(&pass));
    const long first_line = (first_bundle + seat.line) * LANES;
    if (GROUP_BITS) lines[0] = find_line(&pass, first_line);
#define RESULT(k) get(tile + slot(seat.line * length + places[k]), lane)
    for (int first = seat.rank; first < length; first += BATCH * team) {
        for (int lane = 0; lane < LANES && first_line + lane < pass.lines; lane++) {
            EACH(u) x[u] = RESULT(min(first + u * team, length));
            if (pass.target_form == TANGLED) {
                EACH(u) opposite[u] = RESULT(max(length - first - u * team, 0));
            }
            store(x, opposite, &pass, lines[lane], first, team, length - first, target,
                  target_factors);
        }
    }
}
