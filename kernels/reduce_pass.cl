// One pass of reduce.cl. Elements merge into blocks, blocks into totals, and totals in a tree, so
// that rounding errors grow as slowly as in pairwise summation.

$totals
$held
#if HELD_TURNS
{
    $blocks
    UNROLL for (index_t turn = 0, step = first_step; turn < HELD_TURNS; turn++, step += turn_steps)
        if (step < step_end && column < column_end) $absorb
    EACH_STATE { $merge_block }
}
#elif ON_GPU
// With no test in the inner loop, several turns' loads are in flight together.
for (index_t block = step_begin; block < step_end && column < column_end; block += block_steps) {
    $blocks
    const index_t block_end = min(step_end, block + block_steps);
    _Pragma("unroll 4")
    for (index_t step = block + first_step; step < block_end; step += turn_steps) $absorb
    EACH_STATE { $merge_block }
}
#else
// As in elementwise.cl, the whole turns come first and need no masks.
for (index_t block = step_begin; block < edge; block += block_steps) {
    $blocks
    const bool is_whole = true;
    for (index_t turn = block; turn < min(edge, block + block_steps); turn += turn_steps) {
        const index_t step = turn + first_step;
        $absorb
    }
    EACH_STATE { $merge_block }
}
for (index_t block = edge; block < step_end; block += block_steps) {
    $blocks
    for (index_t turn = block; turn < min(step_end, block + block_steps); turn += turn_steps) {
        const index_t step = turn + first_step;
        if (step < step_end && column < column_end) $absorb
    }
    EACH_STATE { $merge_block }
}
if (CPU_TEAM > 1 && !ALONG) barrier(CLK_LOCAL_MEM_FENCE);  // Ends the masking for the next pass.
#endif

#if ALONG
UNROLL for (int lane = 1; lane < STATES; lane++) { $merge_lanes }
#endif
#if IN_TEAMS && $folds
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
