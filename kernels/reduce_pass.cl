// One pass of reduce.cl. Elements merge into blocks, blocks into totals, and totals in a tree, so
// that rounding errors grow as slowly as in pairwise summation.

$declare_totals
for (index_t block = step_begin; block < step_end; block += BLOCK_TURNS * turn_steps) {
    $declare_blocks
    const index_t block_end = min(step_end, block + BLOCK_TURNS * turn_steps);
    for (index_t turn = block; turn < block_end; turn += turn_steps) {
        const index_t step = turn + first_step;
        if (step < step_end && column < column_end) $absorb
    }
    UNROLL for (int lane = 0; lane < LANES; lane++) { $merge_block }
}

#if IN_TEAMS && $folds
#if ALONG
UNROLL for (int lane = 1; lane < LANES; lane++) { $merge_lanes }
#endif
$declare_shared
UNROLL for (int lane = 0; lane < (ALONG ? 1 : LANES); lane++) {
    if (lane > 0) barrier(CLK_LOCAL_MEM_FENCE);
    $share
    for (int distance = team / 2; distance > 0; distance /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        const int partner = seat + distance * seat_step;
        if (member < distance) { $merge_shared }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    $collect
}
#endif
