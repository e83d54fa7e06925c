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
#define CPU_TEAM $cpu_team
#define ON_GPU !CPU_TEAM
#define BLOCK_TURNS $block_turns
// If not zero, a row takes at most this many turns, and stays in registers between passes.
#define HELD_TURNS $held_turns
// A CPU needs independent sums to hide their latency; a GPU has other work-items for that.
#define STATES (ALONG && ON_GPU ? 1 : LANES)
#define EACH_STATE UNROLL for (int lane = 0; lane < STATES; lane++)

kernel
#if CPU_TEAM
__attribute__((reqd_work_group_size(CPU_TEAM, 1, 1)))
#endif
#if CPU_TEAM == 32  // A vector of bytes. Unasked, Intel's compiler takes as many as it would floats.
__attribute__((intel_reqd_sub_group_size(32)))
#endif
void reduce($parameters) {
    $enter
    const int width = ON_GPU ? get_local_size(0) : CPU_TEAM;
    const int across = CPU_TEAM == 1 ? 0 : get_local_id(0);
    const index_t lane_step = PACKED ? 1 : width, lane_zero = (index_t)across * (PACKED ? LANES : 1);
    const index_t column_end = $columns;
#if ALONG
    const index_t column = get_global_id(1), row = 0, split = get_global_id(2);
    const int team = width, member = across, seat_step = 1;
    const index_t first_step = lane_zero, turn_steps = team * LANES;
    const bool has_whole_columns = true;
#else
    const index_t first_column = get_group_id(0) * width * LANES, column = first_column + lane_zero;
    const index_t row = (index_t)get_global_id(2) % $rows, split = (index_t)get_global_id(2) / $rows;
    const int team = IN_TEAMS ? get_local_size(1) : 1, member = IN_TEAMS ? get_local_id(1) : 0;
    const int seat_step = width;
    const index_t first_step = member, turn_steps = team;
    const bool has_whole_columns = first_column + width * LANES <= column_end;
#endif
    const int seat = get_local_id(1) * width + across, leader_seat = seat - member * seat_step;
    const index_t step_begin = split * $split_steps;
    const index_t step_end = step_begin + min($split_steps, $steps - step_begin);
    const index_t block_steps = BLOCK_TURNS * turn_steps;
    const index_t edge = has_whole_columns ? step_end - (step_end - step_begin) % turn_steps : step_begin;
    const bool is_whole = false;

    $passes

    if (member == 0 && column < column_end) $finish
}
