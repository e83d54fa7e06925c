// A pass of a Fourier transform, for lines of any length whose prime factors are small.
//
// The lines are copied to a tile in local memory and transformed there in place, one radix at a
// time; `places` says where that leaves each element. The length and its radices are run-time
// arguments. On a GPU, several work-items share each line. On a CPU, a group is one work-item, and
// each lane of its vectors holds another line.

#define GROUP_BITS $group_bits
#define GROUP (1 << GROUP_BITS)
#define IS_PLAIN $is_plain
#define LANES $lanes
#define BATCH 8
#define LARGEST_RADIX 10  // Beyond this, radices are primes, and take `prime_stage`.
#define LARGEST_PRIME $largest_prime  // Zero leaves that stage out.
#define PAIRS $pairs

#include "fft_pass.cl"

typedef $R$W part;
typedef $R$bundle_width bundle;

#include "fft_butterflies.cl"

#if GROUP_BITS
#define SHARE_TILE() barrier(CLK_LOCAL_MEM_FENCE)
#else
#define SHARE_TILE()
#endif

// Exact for numbers as small as a tile's indices, and cheaper than an integer division.
INLINE int quotient(int dividend, int divisor) { return (dividend + 0.5f) * (1.0f / divisor); }

// The lines of a tile start an odd `pitch` apart, which puts them in different banks.
typedef struct {
    local bundle *elements;
    int length, pitch, lines;
} Tile;

// The element at `index`, counting through the lines.
INLINE local bundle *find_element(Tile tile, int index) {
    const int line = GROUP_BITS ? quotient(index, tile.length) : 0;
    return tile.elements + index + line * (tile.pitch - tile.length);
}

// The first element of a stage's butterfly number `index`, and its `offset` in its block.
INLINE local bundle *find_corner(Tile tile, int radix, int gap, int index, int *offset) {
    const int block = quotient(index, gap);
    *offset = index - block * gap;
    return find_element(tile, block * gap * radix + *offset);
}

// Splits each block of `radix` * `gap` elements.
INLINE void stage(const int radix, int gap, Tile tile, global const number *twiddles) {
    const int count = tile.lines * tile.length / radix;
    for (int index = get_local_id(0), offset; index < count; index += GROUP) {
        local bundle *corner = find_corner(tile, radix, gap, index, &offset);
        bundle x[LARGEST_RADIX];
        UNROLL for (int q = 0; q < radix; q++) x[q] = corner[q * gap];
        split(x, radix, gap, offset, twiddles);
        UNROLL for (int q = 0; q < radix; q++) corner[q * gap] = x[q];
    }
}

// `stage` for an odd radix that is not known at compile time, as a product with a matrix of roots
// that follows the twiddles. A chunk is PAIRS of outputs k and radix - k. On a GPU, each work-item
// holds one chunk until all have read the inputs; on a CPU, the only work-item holds them all.
// Returns the size of the matrix.
INLINE int prime_stage(int radix, int gap, Tile tile, global const number *twiddles) {
    const int count = tile.lines * tile.length / radix;
    const int middle = radix / 2, chunks = middle / PAIRS + 1;
    const int held = GROUP_BITS ? 1 : chunks, at_once = GROUP_BITS ? GROUP / chunks : 1;
    const int first_chunk = quotient(get_local_id(0), at_once);
    global const number *matrix = twiddles + (radix - 1) * gap + first_chunk * PAIRS;
    for (int first = 0, offset; first < count; first += at_once) {
        const int index = first + get_local_id(0) - first_chunk * at_once;
        local bundle *corner = find_corner(tile, radix, gap, index, &offset);
        const bool is_working = index < count && first_chunk < chunks;
        bundle results[GROUP_BITS ? 1 : LARGEST_PRIME / 2 / PAIRS + 1][PAIRS][2];
        for (int chunk = 0; is_working && chunk < held; chunk++) {
            bundle even[PAIRS], odd[PAIRS];
            UNROLL for (int p = 0; p < PAIRS; p++) even[p] = odd[p] = 0;
            for (int q = 1; q <= middle; q++) {
                const bundle low = corner[q * gap];
                const bundle high = corner[(radix - q) * gap];
                UNROLL for (int p = 0; p < PAIRS; p++) {
                    const number w = matrix[((q - 1) * chunks + chunk) * PAIRS + p];
                    even[p] = fma(high + low, (bundle)w.x, even[p]);
                    odd[p] = fma(high - low, (bundle)w.y, odd[p]);
                }
            }
            UNROLL for (int p = 0; p < PAIRS; p++) {
                even[p] += corner[0];
                results[chunk][p][0] = even[p] + times_minus_i(odd[p]);
                results[chunk][p][1] = even[p] - times_minus_i(odd[p]);
            }
        }
        SHARE_TILE();
        for (int chunk = 0; is_working && chunk < held; chunk++) {
            UNROLL for (int p = 0; p < 2 * PAIRS; p++) {
                const int k = (first_chunk + chunk) * PAIRS + p / 2, q = p % 2 ? radix - k : k;
                if (k > middle || q == radix) continue;
                const bundle y = results[chunk][p / 2][p % 2];
                corner[q * gap] =
                    q && gap > 1 ? rotate_by(y, twiddles[(q - 1) * gap + offset]) : y;
            }
        }
    }
    return middle * chunks * PAIRS;
}

#if IS_PLAIN
#include "fft_plain.cl"
#else
#include "fft_general.cl"
#endif

// The hint keeps a CPU driver from vectorising across work-items what is vectorised already.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1), vec_type_hint(bundle)))
void fft_mixed(PASS_PARAMETERS) {
    local bundle elements[$capacity];
    const long first_line = ((long)get_group_id(0) << pass.line_bits) * LANES;
    const int lines = GROUP_BITS ? min(pass.lines - first_line, 1l << pass.line_bits) : 1;
    const Tile tile = {elements, pass.length, pass.length | 1, lines};
    load_tile(tile, &pass, first_line, source, source_factors);
    SHARE_TILE();

    int gap = pass.length;
    for (ulong radices = pass.radices; radices; radices >>= 8) {
        const int radix = radices & 255;
        gap /= radix;
#define STAGE(r) case r: stage(r, gap, tile, twiddles); break;
        switch (radix) {
            STAGE(2) STAGE(3) STAGE(4) STAGE(5) STAGE(6) STAGE(7) STAGE(8) STAGE(9) STAGE(10)
        }
#if LARGEST_PRIME
        if (radix > LARGEST_RADIX) twiddles += prime_stage(radix, gap, tile, twiddles);
#endif
        twiddles += (radix - 1) * gap;
        SHARE_TILE();
    }
    store_tile(tile, places, &pass, first_line, target, target_factors);
}
