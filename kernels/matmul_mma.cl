// The matrix product on NVIDIA's tensor cores through mma.sync: float16 from compute capability
// 8.0, and float64 on 9.0. Reads tiles from matmul_tensor_pack.cl.
//
// A work-group computes 128 x 128 results, and each warp 64 x WARP_COLUMNS of them. There is no
// staging in local memory: a slab holds 64 bytes of depth for each line, so one coalesced load
// gives the four threads of a line their fragments. Which depth lands in which register does not
// matter, since it is the same for both operands.

#define IS_DOUBLE $is_double
#define LANES $lanes
#define WARP_COLUMNS (IS_DOUBLE ? 32 : 64)
#define SLABS_PER_TILE (IS_DOUBLE ? 8 : 2)
#define SLAB_UNITS 512
#define ROW(lower) (seat / 4 + 8 * (lower))

#if IS_DOUBLE
typedef double2 Fragment;

INLINE void multiply(double *sums, Fragment upper, Fragment lower, Fragment b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(upper.x), "d"(lower.x), "d"(upper.y), "d"(lower.y), "d"(b.x), "d"(b.y));
}
#else
typedef uint4 Fragment;

INLINE void multiply_half(float *sums, uint2 upper, uint2 lower, uint2 b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(b.x), "r"(b.y));
}

INLINE void multiply(float *sums, Fragment upper, Fragment lower, Fragment b) {
    multiply_half(sums, upper.lo, lower.lo, b.lo);
    multiply_half(sums, upper.hi, lower.hi, b.hi);
}
#endif

kernel __attribute__((reqd_work_group_size(2 * 128 / WARP_COLUMNS * 32, 1, 1)))
void matmul_mma($parameters) {
    $enter
    const index_t tile = get_group_id(0);
    $locate_tile
    const int seat = get_local_id(0) % 32, warp = get_local_id(0) / 32;
    const int warp_row = warp % 2 * 64, warp_column = warp / 2 * WARP_COLUMNS;
    const index_t first_tile = split * $split_tiles;
    const index_t slabs = min($split_tiles, $depth_tiles - first_tile) * SLABS_PER_TILE;
    const size_t a_tile = (size_t)(batch * $a_batch_blocks + tile_row) * $depth_tiles + first_tile;
    const size_t b_tile = (size_t)(batch * $b_batch_blocks + tile_column) * $depth_tiles + first_tile;
    global const Fragment *a = (global const Fragment *)$a_packed
        + a_tile * (SLABS_PER_TILE * SLAB_UNITS) + warp_row * 4 + seat;
    global const Fragment *b = (global const Fragment *)$b_packed
        + b_tile * (SLABS_PER_TILE * SLAB_UNITS) + warp_column * 4 + seat;

    $T sums[4][WARP_COLUMNS / 2];
    Fragment a_lines[8], b_lines[2][WARP_COLUMNS / 8];
    UNROLL for (int i = 0; i < 4; i++)
        UNROLL for (int j = 0; j < WARP_COLUMNS / 2; j++) sums[i][j] = 0;
    UNROLL for (int i = 0; i < 8; i++) a_lines[i] = a[32 * i];
    UNROLL for (int j = 0; j < WARP_COLUMNS / 8; j++) b_lines[0][j] = b[32 * j];

    // Each fragment is replaced by the next slab's as soon as it has been used.
    for (index_t slab = 0; slab < slabs; slab += 2)
        UNROLL for (int side = 0; side < 2; side++) {
            if (slab + side + 1 < slabs) a += SLAB_UNITS, b += SLAB_UNITS;
            UNROLL for (int j = 0; j < WARP_COLUMNS / 8; j++) b_lines[1 - side][j] = b[32 * j];
            UNROLL for (int i = 0; i < 4; i++) {
                UNROLL for (int j = 0; j < WARP_COLUMNS / 8; j++)
                    multiply(&sums[i][4 * j], a_lines[2 * i], a_lines[2 * i + 1], b_lines[side][j]);
                a_lines[2 * i] = a[64 * i], a_lines[2 * i + 1] = a[64 * i + 32];
            }
        }

    UNROLL for (int strip = 0; strip < 4; strip++) {
        const index_t first_row = tile_row * 128 + warp_row + 16 * strip;
        const index_t first_column = tile_column * 128 + warp_column;
        $store
    }
}
