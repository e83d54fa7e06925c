// A pass of a Fourier transform on a GPU, for lines whose length is a power of two from 32 to 4096.
//
// Each work-item holds 16 elements in registers, straight from global memory and straight back:
//
//     load -> radix 16 -> tile -> [radix 16 -> tile] -> radix LAST_RADIX -> store
//
// The middle stage works in place, so each exchange through local memory costs one barrier, and
// the last stage undoes the digit reversal as it reads.

#define LENGTH_BITS $length_bits
#define GROUP_BITS $group_bits
#define BATCH 16
#define LARGEST_RADIX 16

#define LENGTH (1 << LENGTH_BITS)
#define TEAM (LENGTH / 16)  // The work-items that share a line.
#define LINE_BITS (GROUP_BITS + 4 - LENGTH_BITS)
#define HAS_MIDDLE (LENGTH > 256)
#define LAST_RADIX (HAS_MIDDLE ? LENGTH / 256 : LENGTH / 16)

#include "fft_pass.cl"

typedef real part;
typedef number bundle;

#include "fft_butterflies.cl"

// Where an element of the tile is in local memory. Folding the higher bits into the bank number
// keeps every power-of-two stride free of conflicts, and needs no padding.
INLINE int slot(int index) { return index ^ ((index >> 4 ^ index >> 8) & 15); }

// `index` and `offset` have no bit in common, and so the offset's share is found at compile time.
#define AT(index, offset) tile[slot(index) ^ slot(offset)]

kernel __attribute__((reqd_work_group_size(1 << GROUP_BITS, 1, 1)))
void fft_power_of_two(PASS_PARAMETERS) {
    local number tile[16 << GROUP_BITS];
    const long first_line = (long)get_group_id(0) << LINE_BITS;
    number x[16], opposite[16];

    Seat seat = take_seat(LINE_BITS, loads_across(&pass));
    load(x, &pass, find_line(&pass, first_line + seat.line), seat.rank, TEAM, LENGTH, source,
         source_factors);
    split(x, 16, TEAM, seat.rank, twiddles);
    EACH(q) AT(seat.line * LENGTH + seat.rank, q * TEAM) = x[q];
    barrier(CLK_LOCAL_MEM_FENCE);

#if HAS_MIDDLE
    const int item = get_local_id(0), offset = item % LAST_RADIX;
    const int corner = (item - offset) * 16 + offset;
    EACH(q) x[q] = AT(corner, q * LAST_RADIX);
    split(x, 16, LAST_RADIX, offset, twiddles + LENGTH - TEAM);
    EACH(q) AT(corner, q * LAST_RADIX) = x[q];
    barrier(CLK_LOCAL_MEM_FENCE);
#endif

    // x[u] becomes element `rank` + u * TEAM of the result.
    seat = take_seat(LINE_BITS, stores_across(&pass));
    const int origin = seat.line * LENGTH, turns = 16 / LAST_RADIX;
    UNROLL for (int turn = 0; turn < turns; turn++) {
        const int k = seat.rank + turn * TEAM;
        const int block = origin + k % 16 * TEAM + k / 16 * LAST_RADIX;
        UNROLL for (int q = 0; q < LAST_RADIX; q++) x[turn + q * turns] = AT(block, q);
        butterfly(x + turn, turns, LAST_RADIX);
    }

    if (pass.target_form == TANGLED) {
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(u) AT(origin + seat.rank, u * TEAM) = x[u];
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(u) opposite[u] = tile[slot(origin + (-(seat.rank + u * TEAM) & (LENGTH - 1)))];
    }
    if (first_line + seat.line < pass.lines) {
        store(x, opposite, &pass, find_line(&pass, first_line + seat.line), seat.rank, TEAM, LENGTH,
              target, target_factors);
    }
}
