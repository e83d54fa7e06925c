// Runs the epilogue on a warp's 16 rows of tensor-core sums, which start at (first_row,
// first_column). Of every 16 x 8 fragment, a thread has two columns in each of two rows: ROW(0), ROW(1).
UNROLL for (int run = 0; run < $width / (4 * LANES); run++)
    UNROLL for (int lower = 0; lower < 2; lower++) {
        const index_t row = first_row + ROW(lower), column_end = $columns, lane_step = 1;
        const index_t column = first_column + (4 * run + seat % 4) * LANES;
        const bool is_whole = false;
        $T product[LANES];
        UNROLL for (int i = 0; i < LANES; i++)
            product[i] = $sums[4 * (run * LANES / 2 + i / 2) + 2 * lower + i % 2];
        if (row < $rows && column < column_end) $epilogue
    }
