// The matrix product for CPUs, on panels from matmul_cpu_pack.cl.
//
// A work-item is a whole thread's task: DOWN panels of `a` by ACROSS panels of `b`. For one pair of
// panels it holds ROWS x VECTORS vectors of sums in registers, and for each depth adds one
// broadcast element of `a` per row times one line of `b`:
//
//                   b panel: [ vector 0 | vector 1 ]  one line for each depth
//     a panel: [a0]          [   sum    |   sum    ]
//              [a1]          [   sum    |   sum    ]
//
// Patches, and an `a` whose depths are contiguous, can be read where they are, unpacked. The epilogue
// runs last, in loops along the task's rows that are long enough for the compiler to vectorise.

#define PACKS_A $packs_a
#define ROWS $rows_at_once
#define WIDTH $width
#define VECTORS 2
#define DOWN $down
#define ACROSS $across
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
    const index_t first_row = tile_row * DOWN * ROWS, first_column = tile_column * ACROSS * VECTORS * WIDTH;
    const index_t height = min((index_t)(DOWN * ROWS), $rows - first_row);
    const index_t width = min((index_t)(ACROSS * VECTORS * WIDTH), $columns - first_column);
    union { Vector vectors[ACROSS][VECTORS]; T lanes[ACROSS * VECTORS * WIDTH]; } finished[DOWN * ROWS];

    for (int across = 0; across * VECTORS * WIDTH < width; across++)
        for (int down = 0; down * ROWS < height; down++) {
            const index_t b_panel = batch * $b_batch_blocks + tile_column * ACROSS + across;
            global const Vector *lines = (global const Vector *)$b_packed + (b_panel * $depth + depth_begin) * VECTORS;
            Vector sums[ROWS][VECTORS];
            UNROLL for (int i = 0; i < ROWS; i++)
                UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = (Vector)(0);

#if !PACKS_A && !a_ALONG_DEPTH
            // A filter's gradient gets padded images, so each entry is at one place in every patch.
            index_t entries[ROWS], corner;
            a_locate(a, 0, 0, &corner);
            UNROLL for (int i = 0; i < ROWS; i++)
                a_locate(a, min(first_row + down * ROWS + i, a.outers - 1), 0, entries + i);
#endif
            for (index_t depth = depth_begin, count; depth < depth_end; depth += count) {
                global const T *rows[ROWS];
#if PACKS_A
                const index_t a_panel = batch * $a_batch_blocks + tile_row * DOWN + down;
                const index_t step = ROWS;
                count = depth_end - depth;
                UNROLL for (int i = 0; i < ROWS; i++) rows[i] = $a_packed + (a_panel * $depth + depth) * ROWS + i;
#else
                count = min(a.segment - (depth == depth_begin ? depth % a.segment : 0), depth_end - depth);
#if a_ALONG_DEPTH
                // A segment is one tap of a convolution. Padding reads the last panel of `b`: zeros.
                const index_t step = 1;
                global const T *zeros = $b_packed + ($b_count - 1) * $depth * VECTORS * WIDTH;
                UNROLL for (int i = 0; i < ROWS; i++) {
                    index_t at;
                    const index_t row = min(first_row + down * ROWS + i, a.outers - 1);
                    rows[i] = a_locate(a, row, depth, &at) ? a.data + at : zeros;
                }
#else
                // A segment is one line of patches.
                const index_t step = a.depth_stride;
                index_t patch;
                a_locate(a, 0, depth, &patch);
                UNROLL for (int i = 0; i < ROWS; i++) rows[i] = a.data + (patch - corner) + entries[i];
#endif
#endif
                _Pragma("unroll 4")
                for (index_t k = 0; k < count; k++, lines += VECTORS)
                    UNROLL for (int i = 0; i < ROWS; i++) {
                        const Vector element = (Vector)(rows[i][k * step]);
                        UNROLL for (int j = 0; j < VECTORS; j++)
                            sums[i][j] = MULTIPLY_ADD(element, lines[j], sums[i][j]);
                    }
            }
            UNROLL for (int i = 0; i < ROWS; i++)
                UNROLL for (int j = 0; j < VECTORS; j++) finished[down * ROWS + i].vectors[across][j] = sums[i][j];
        }

    const index_t column_end = $columns, lane_step = 1;
    const bool is_whole = true;
    for (index_t i = 0; i < height; i++)
        for (index_t j = 0; j < width; j++) {
            const index_t row = first_row + i, column = first_column + j;
            const T *product = finished[i].lanes + j;
            $epilogue
        }
}
