// The matrix product for any GPU, in OpenCL C 1.2.
//
// A work-group computes one tile of the result, and each work-item ITEM_ROWS x ITEM_COLUMNS of it
// in registers. A work-item's share is made of 4 x 4 blocks, spread out so that neighbouring
// work-items read and write neighbouring vectors:
//
//                  TILE_COLUMNS
//                +---------------+
//                | 0 1 2 3 0 1 2 3        each digit: a 4 x 4 block of that work-item
//     TILE_ROWS  | 4 5 6 7 4 5 6 7
//                | 0 1 2 3 0 1 2 3
//
// With TILE_DEPTH > 0, slices of both operands pass through local memory, twice buffered: the next
// slice is fetched into registers while the current one is multiplied. With TILE_DEPTH = 0 each
// work-item reads global memory itself, for GPUs whose local memory is no faster.

#define TILE_ROWS $tile_rows
#define TILE_COLUMNS $tile_columns
#define TILE_DEPTH $tile_depth
#define ITEM_ROWS $item_rows
#define ITEM_COLUMNS $item_columns
#define MULTIPLY_ADD(x, y, z) $multiply_add

#define DOWN (TILE_ROWS / ITEM_ROWS)
#define ACROSS (TILE_COLUMNS / ITEM_COLUMNS)
#define ITEMS (DOWN * ACROSS)
// Consecutive work-items cover a patch 8 wide, not a line, and so share more of what they read.
#define PATCH (ACROSS < 8 ? ACROSS : 8)

typedef $T T;
typedef ${T}4 T4;

// How many runs of four each work-item moves for a slice `extent` wide, and where run `n` of
// the operand `m` starts.
#define RUNS(extent) ((extent * TILE_DEPTH / 4 + ITEMS - 1) / ITEMS)
#define RUN_OUTER(m, extent, n) (m##_ALONG_DEPTH ? n / (TILE_DEPTH / 4) : n % (extent / 4) * 4)
#define RUN_DEPTH(m, extent, n) (m##_ALONG_DEPTH ? n % (TILE_DEPTH / 4) * 4 : n / (extent / 4))
#define EACH_RUN(extent)                                              \
    UNROLL for (uint i = 0, n = item; i < RUNS(extent); i++, n += ITEMS) \
        if (extent * TILE_DEPTH / 4 % ITEMS == 0 || n < extent * TILE_DEPTH / 4)

#define FETCH(m, extent, first, depth)                                                   \
    EACH_RUN(extent) m##_runs[i] = m##_stored_run(                                       \
        m, first + (int)RUN_OUTER(m, extent, n), depth + (int)RUN_DEPTH(m, extent, n), depth_end)

#define STAGE(m, extent, side)                                                           \
    EACH_RUN(extent) {                                                                   \
        local T *to = (local T *)m##_slice[side][RUN_DEPTH(m, extent, n)] + RUN_OUTER(m, extent, n); \
        const T4 run = m##_widen(m##_runs[i]);                                           \
        const int line = extent + 4;                                                     \
        if (m##_ALONG_DEPTH) to[0] = run.x, to[line] = run.y, to[2 * line] = run.z, to[3 * line] = run.w; \
        else *(local T4 *)to = run;                                                      \
    }

INLINE void add_outer_product(T4 sums[ITEM_ROWS][ITEM_COLUMNS / 4], int i, int j, T4 a, T4 b) {
    sums[4 * i + 0][j] = MULTIPLY_ADD((T4)(a.x), b, sums[4 * i + 0][j]);
    sums[4 * i + 1][j] = MULTIPLY_ADD((T4)(a.y), b, sums[4 * i + 1][j]);
    sums[4 * i + 2][j] = MULTIPLY_ADD((T4)(a.z), b, sums[4 * i + 2][j]);
    sums[4 * i + 3][j] = MULTIPLY_ADD((T4)(a.w), b, sums[4 * i + 3][j]);
}

#define EACH_BLOCK                                   \
    UNROLL for (int i = 0; i < ITEM_ROWS / 4; i++)   \
        UNROLL for (int j = 0; j < ITEM_COLUMNS / 4; j++)

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void matmul_portable($parameters) {
    $enter
    const uint item = get_local_id(0);
    const int down = item / PATCH % DOWN, across = item / (PATCH * DOWN) * PATCH + item % PATCH;
    const index_t tile = get_group_id(0);
    $locate_tile
    $locate_operands
    const index_t first_row = tile_row * TILE_ROWS, first_column = tile_column * TILE_COLUMNS;
    const index_t depth_begin = split * $split_depth;
    const index_t depth_end = depth_begin + min($split_depth, $depth - depth_begin);

    T4 sums[ITEM_ROWS][ITEM_COLUMNS / 4];
    UNROLL for (int i = 0; i < ITEM_ROWS; i++)
        UNROLL for (int j = 0; j < ITEM_COLUMNS / 4; j++) sums[i][j] = (T4)(0);

#if TILE_DEPTH
    // One vector of padding a line spreads the transposing stores over the banks.
    local T4 a_slice[2][TILE_DEPTH][TILE_ROWS / 4 + 1], b_slice[2][TILE_DEPTH][TILE_COLUMNS / 4 + 1];
    Run_a a_runs[RUNS(TILE_ROWS)];
    Run_b b_runs[RUNS(TILE_COLUMNS)];
    FETCH(a, TILE_ROWS, first_row, depth_begin);
    FETCH(b, TILE_COLUMNS, first_column, depth_begin);
    int side = 0;
    for (index_t depth = depth_begin; depth < depth_end; depth += TILE_DEPTH, side ^= 1) {
        STAGE(a, TILE_ROWS, side);
        STAGE(b, TILE_COLUMNS, side);
        barrier(CLK_LOCAL_MEM_FENCE);
        FETCH(a, TILE_ROWS, first_row, depth + TILE_DEPTH);
        FETCH(b, TILE_COLUMNS, first_column, depth + TILE_DEPTH);
        UNROLL for (int k = 0; k < TILE_DEPTH; k++)
            EACH_BLOCK add_outer_product(
                sums, i, j, a_slice[side][k][i * DOWN + down], b_slice[side][k][j * ACROSS + across]);
    }
#else
    for (index_t depth = depth_begin; depth < depth_end; depth += 4) {
        T a_blocks[ITEM_ROWS / 4][4][4], b_blocks[ITEM_COLUMNS / 4][4][4];
        UNROLL for (int i = 0; i < ITEM_ROWS / 4; i++)
            a_block(a_blocks[i], a, first_row + 4 * (i * DOWN + down), depth, depth_end);
        UNROLL for (int j = 0; j < ITEM_COLUMNS / 4; j++)
            b_block(b_blocks[j], b, first_column + 4 * (j * ACROSS + across), depth, depth_end);
        UNROLL for (int k = 0; k < 4; k++) EACH_BLOCK {
            const T *x = a_blocks[i][k], *y = b_blocks[j][k];
            add_outer_product(sums, i, j, (T4)(x[0], x[1], x[2], x[3]), (T4)(y[0], y[1], y[2], y[3]));
        }
    }
#endif

    const index_t column_end = b.outers, lane_step = 1;
    const bool is_whole = false;
    EACH_BLOCK UNROLL for (int line = 0; line < 4; line++) {
        const index_t row = first_row + 4 * (i * DOWN + down) + line;
        const index_t column = first_column + 4 * (j * ACROSS + across);
        const T4 sum = sums[4 * i + line][j];
        const T product[] = {sum.x, sum.y, sum.z, sum.w};
        if (row < a.outers && column < column_end) $epilogue
    }
}
