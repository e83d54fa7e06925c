// One pass of reduce.cl. Elements merge into blocks, blocks into totals, and totals in a tree, so
// that rounding errors grow as slowly as in pairwise summation.

$totals
$held
for (index_t block = step_begin; block < step_end; block += BLOCK_TURNS * turn_steps) {
    $blocks
    const index_t block_end = min(step_end, block + BLOCK_TURNS * turn_steps);
    EACH_STEP $absorb
    UNROLL for (int lane = 0; lane < STATES; lane++) { $merge_block }
    if (HELD_TURNS) break;
}

#if IN_TEAMS && $folds
#if ALONG
UNROLL for (int lane = 1; lane < STATES; lane++) { $merge_lanes }
#endif
$shared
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
