// Reduces a fused expression along `step`, once for every row and column, and finishes each result
// with a fused epilogue. Several passes make softmax or layer norm one kernel.
//
// A team of work-items shares each result. Neighbouring work-items always read neighbouring
// memory, so the team lies along dimension 0 or across it:
//
//   ALONG          step ->                 across         column ->
//     column   [0 1 2 3 0 1 2 3] team a       step    [a b c d]  first members of teams a to d
//       |      [0 1 2 3 0 1 2 3] team b         |     [a b c d]  second members
//
// A long row can be split; a second launch then merges the pieces.

#define ALONG $along
#define IN_TEAMS $in_teams
#define LANES $lanes
#define PACKED $packed
#define MAX_GROUP $max_group
// A CPU needs independent sums to hide their latency; a GPU has other work-items for that.
#define STATES (ALONG && $on_gpu ? 1 : LANES)
#define BLOCK_TURNS (STATES < LANES ? 8 : 16)
// If not zero, a row takes at most this many turns, and stays in registers between passes.
#define HELD_TURNS $held_turns

#if HELD_TURNS
#define EACH_STEP                                                            \
    UNROLL for (index_t turn = 0, step = first_step; turn < HELD_TURNS; turn++, step += turn_steps) \
        if (step < step_end && column < column_end)
#elif $on_gpu  // With no test in the loop, several turns' loads are in flight together.
#define EACH_STEP                                                            \
    if (column < column_end) _Pragma("unroll 4")                             \
        for (index_t step = block + first_step; step < block_end; step += turn_steps)
#else  // A CPU's vectoriser needs all work-items to take the same number of turns.
#define EACH_STEP                                                            \
    for (index_t turn = block, step; turn < block_end; turn += turn_steps)   \
        if (step = turn + first_step, step < step_end && column < column_end)
#endif

kernel void reduce($parameters) {
    $enter
    const index_t lane_step = PACKED ? 1 : get_local_size(0);
    const index_t lane_zero = get_local_id(0) * (PACKED ? LANES : 1);
#if ALONG
    const index_t column = get_global_id(1), row = 0, split = get_global_id(2);
    const int team = get_local_size(0), member = get_local_id(0), seat_step = 1;
    const index_t first_step = lane_zero, turn_steps = team * LANES;
#else
    const index_t column = get_group_id(0) * get_local_size(0) * LANES + lane_zero;
    const index_t row = (index_t)get_global_id(2) % $rows, split = (index_t)get_global_id(2) / $rows;
    const int team = IN_TEAMS ? get_local_size(1) : 1, member = IN_TEAMS ? get_local_id(1) : 0;
    const int seat_step = get_local_size(0);
    const index_t first_step = member, turn_steps = team;
#endif
    const int seat = get_local_id(1) * get_local_size(0) + get_local_id(0);
    const int leader_seat = seat - member * seat_step;
    const index_t column_end = $columns, step_begin = split * $split_steps;
    const index_t step_end = step_begin + min($split_steps, $steps - step_begin);

    $passes

    if (member == 0 && column < column_end) $finish
}
