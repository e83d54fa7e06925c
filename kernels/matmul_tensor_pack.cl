// Copies both operands into tiles of LINES outer indices by 64 depths, laid out as NVIDIA's tensor
// cores want them, and padded, so that the multiplying kernels never see a stride or an edge.
//
// A work-group makes one tile, and a work-item 4 outer indices by 8 depths of it. The first
// `a_count` blocks of LINES are of `a`.
//
// With PARTS = 3, each float is split exactly into three bfloat16, stored one tile after another,
// and the least exponent of each tile is noted.

#define PARTS $parts
#define LINES $lines
#define ELEMENT_BYTES $element_bytes
#define SWIZZLED $swizzled
#define LANES $lanes
#define PART_UNITS (LINES * 64 * ELEMENT_BYTES / 16)

// Where a line's `unit`th 16 bytes go: in 128-byte lines with wgmma's swizzle, or in slabs of
// 64-byte lines, which a warp reads straight into the registers of mma.sync.
INLINE int place(int line, int unit) {
    return SWIZZLED ? line * 8 + ((unit ^ line) & 7) : unit / 4 * 512 + line * 4 + unit % 4;
}

// A thread's sums are pairs of columns, 8 apart. Shuffling the columns of `b` to match gives it
// runs of LANES columns instead, which it can store as vectors.
INLINE int line_of_column(int column) {
    const int within = column % (4 * LANES);
    return column - within + within % LANES / 2 * 8 + within / LANES * 2 + within % 2;
}

// Stores eight 16-bit depths. For matmul_hopper_direct.cl, every 16 are in the order of its registers.
INLINE void store_chunk(global uint4 *tile, int line, int chunk, uint4 pairs) {
#if $direct
    // Neighbouring work-items swap halves, so that each stores a whole unit.
    uint first = chunk & 1 ? pairs.x : pairs.y, second = chunk & 1 ? pairs.z : pairs.w;
    asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, 0xFFFFFFFF;" : "+r"(first));
    asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, 0xFFFFFFFF;" : "+r"(second));
    pairs = chunk & 1 ? (uint4)(first, second, pairs.yw) : (uint4)(pairs.xz, first, second);
#endif
    tile[place(line, chunk)] = pairs;
}

#if PARTS == 3
#include "matmul_split.cl"

INLINE void store_line(global uint4 *tile, int line, int chunk, float8 values) {
    // A huge value becomes NaN, as infinity does by itself when it is split. That sends the
    // results that it touches down the plain path.
    values = select((float8)(NAN), values, fabs(values) < HUGE_VALUE);
    float x[] = {values.s0, values.s1, values.s2, values.s3, values.s4, values.s5, values.s6, values.s7};
    UNROLL for (int part = 0; part < 3; part++) {
        const uint4 pairs = (uint4)(
            split_off(x, x + 1), split_off(x + 2, x + 3), split_off(x + 4, x + 5), split_off(x + 6, x + 7));
        store_chunk(tile + part * PART_UNITS, line, chunk, pairs);
    }
}
#elif ELEMENT_BYTES == 2
INLINE void store_line(global uint4 *tile, int line, int chunk, float8 values) {
    const ushort8 bits = (ushort8)(
        float_to_half(values.s0), float_to_half(values.s1), float_to_half(values.s2),
        float_to_half(values.s3), float_to_half(values.s4), float_to_half(values.s5),
        float_to_half(values.s6), float_to_half(values.s7));
    store_chunk(tile, line, chunk, as_uint4(bits));
}
#else
INLINE void store_line(global uint4 *tile, int line, int chunk, double8 values) {
    tile[place(line, 4 * chunk + 0)] = as_uint4(values.s01);
    tile[place(line, 4 * chunk + 1)] = as_uint4(values.s23);
    tile[place(line, 4 * chunk + 2)] = as_uint4(values.s45);
    tile[place(line, 4 * chunk + 3)] = as_uint4(values.s67);
}
#endif

kernel __attribute__((reqd_work_group_size(2 * LINES, 1, 1)))
void matmul_tensor_pack($parameters) {
    $enter
    const index_t depth_tile = (index_t)get_group_id(0) % $depth_tiles;
    const index_t any_block = (index_t)get_group_id(0) / $depth_tiles;
    const bool is_a = !$direct && any_block < $a_count;
    const index_t block = any_block - (is_a ? 0 : $a_count), blocks = is_a ? $a_blocks : $b_blocks;
    const index_t batch = block / blocks;
    $locate_operands

    const int chunk = get_local_id(0) % 8, first_line = get_local_id(0) / 8 * 4;
    const index_t outer = block % blocks * LINES + first_line, depth = depth_tile * 64 + chunk * 8;
    $T low[4][4], high[4][4];
#if !$direct
    if (is_a) {
        a_block(low, a, outer, depth, $depth);
        a_block(high, a, outer, depth + 4, $depth);
    }
#endif
    if (!is_a) {
        b_block(low, b, outer, depth, $depth);
        b_block(high, b, outer, depth + 4, $depth);
    }

    const size_t tile = (size_t)block * $depth_tiles + depth_tile;
    global uint4 *to = (global uint4 *)(is_a ? $a_packed : $b_packed) + tile * (PARTS * PART_UNITS);
    UNROLL for (int i = 0; i < 4; i++) {
        const ${T}8 values = (${T}8)(
            low[0][i], low[1][i], low[2][i], low[3][i], high[0][i], high[1][i], high[2][i], high[3][i]);
        store_line(to, is_a ? first_line + i : line_of_column(first_line + i), chunk, values);
    }

#if PARTS == 3
    local uint exponents[LINES / 16];
    uint least = UINT_MAX;
    UNROLL for (int i = 0; i < 16; i++)
        least = min(least, min(smallness(low[i / 4][i % 4]), smallness(high[i / 4][i % 4])));
    uint exponent = least_exponent(least);
    if (get_local_id(0) % 32 == 0) exponents[get_local_id(0) / 32] = exponent;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int warp = 0; warp < LINES / 16; warp++) exponent = min(exponent, exponents[warp]);
    if (get_local_id(0) == 0) $least_exponents[get_group_id(0)] = exponent;
#endif
}
