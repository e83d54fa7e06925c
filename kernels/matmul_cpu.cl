// The matrix product for CPUs, on panels from matmul_cpu_pack.cl.
//
// A work-item is a whole thread's task. It holds ROWS x VECTORS vectors of sums in registers, and
// for each depth adds one broadcast element of `a` per row times one line of `b`:
//
//                   b panel: [ vector 0 | vector 1 ]  one line for each depth
//     a panel: [a0]          [   sum    |   sum    ]
//              [a1]          [   sum    |   sum    ]
//
// It does so for PANELS panels of `a` in turn, while its panel of `b` stays in cache. An `a`
// whose depths are contiguous can be read where it is, unpacked.

#define PACKS_A $packs_a
#define ROWS $rows_at_once
#define WIDTH $width
#define VECTORS 2
#define PANELS $panels
#define MULTIPLY_ADD(x, y, z) $multiply_add

typedef $T T;
typedef $T$width Vector;

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void matmul_cpu($parameters) {
    $enter
    const index_t tile = get_global_id(0);
    $locate_tile
    $locate_operands
    const index_t depth_begin = split * $split_depth, depth_end = min(depth_begin + $split_depth, $depth);
    const index_t column_end = $columns, lane_step = 1;
    const bool is_whole = false;
    global const Vector *b_panel = (global const Vector *)$b_packed
        + ((batch * $b_batch_blocks + tile_column) * $depth + depth_begin) * VECTORS;

    for (index_t panel = tile_row * PANELS; panel < min((tile_row + 1) * PANELS, $a_blocks); panel++) {
        global const Vector *lines = b_panel;
        Vector sums[ROWS][VECTORS];
        UNROLL for (int i = 0; i < ROWS; i++)
            UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = (Vector)(0);

        for (index_t depth = depth_begin, count; depth < depth_end; depth += count) {
            global const T *rows[ROWS];
#if PACKS_A
            count = depth_end - depth;
            UNROLL for (int i = 0; i < ROWS; i++)
                rows[i] = $a_packed + ((batch * $a_batch_blocks + panel) * $depth + depth) * ROWS + i;
#else
            // One segment is one tap of a convolution. Padding reads the last panel of `b`: zeros.
            count = min(a.segment - (depth == depth_begin ? depth % a.segment : 0), depth_end - depth);
            UNROLL for (int i = 0; i < ROWS; i++) {
                index_t at;
                const bool is_present = a_locate(a, min(panel * ROWS + i, a.outers - 1), depth, &at);
                rows[i] = is_present ? a.data + at : $b_packed + ($b_count - 1) * $depth * VECTORS * WIDTH;
            }
#endif
            _Pragma("unroll 4")
            for (index_t k = 0; k < count; k++, lines += VECTORS)
                UNROLL for (int i = 0; i < ROWS; i++) {
                    const Vector element = (Vector)(rows[i][PACKS_A ? k * ROWS : k]);
                    UNROLL for (int j = 0; j < VECTORS; j++)
                        sums[i][j] = MULTIPLY_ADD(element, lines[j], sums[i][j]);
                }
        }

        union { Vector vectors[ROWS][VECTORS]; T lanes[ROWS][VECTORS][WIDTH]; } finished;
        UNROLL for (int i = 0; i < ROWS; i++)
            UNROLL for (int j = 0; j < VECTORS; j++) finished.vectors[i][j] = sums[i][j];
        for (int i = 0; i < ROWS; i++)
            for (int j = 0; j < VECTORS; j++) {
                const index_t row = panel * ROWS + i, column = (tile_column * VECTORS + j) * WIDTH;
                const T *product = finished.lanes[i][j];
                if (row < $rows && column < column_end) $epilogue
            }
    }
}
