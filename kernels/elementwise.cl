// Computes a fused expression at every point of a grid of rows and columns.
//
// The columns are the output's innermost axis, and the rows all the others. A transposed operand
// needs no staging: the host then gives each work-group a narrow patch of the grid, which uses all
// of every cache line that it touches in both directions.

#define LANES $lanes
#define PACKED $packed
#define CPU_TEAM $cpu_team

#if !CPU_TEAM

kernel void elementwise($parameters) {
    $enter
#if PACKED || LANES == 1
    const index_t column = get_global_id(0) * LANES, lane_step = 1;
#else
    const index_t lane_step = get_local_size(0);
    const index_t column = get_group_id(0) * lane_step * LANES + get_local_id(0);
#endif
    const index_t row = get_global_id(1), column_end = $columns;
    const bool is_whole = false;
    if (column >= column_end || row >= $rows) return;
    $body
}

#else

// On a CPU a work-group loops over its patch, one vector wide. The edge has a copy of the body to
// itself, and comes last: Intel's compiler masks everything in or after a loop in which work-items
// diverge, and masked stores are several times slower on some processors.
kernel __attribute__((reqd_work_group_size(CPU_TEAM, 1, 1)))
#if CPU_TEAM == 32
__attribute__((intel_reqd_sub_group_size(32)))
#endif
void elementwise($parameters) {
    $enter
    const index_t first_row = get_group_id(1) * $patch_rows;
    const index_t first_column = get_group_id(0) * $patch_columns;
    const index_t row_end = min(first_row + $patch_rows, $rows);
    const index_t column_end = min(first_column + $patch_columns, $columns), lane_step = 1;
    const index_t edge = column_end - (column_end - first_column) % CPU_TEAM;
    const index_t member = CPU_TEAM > 1 ? get_local_id(0) : 0;
    const bool is_whole = true;
    for (index_t row = first_row; row < row_end; row++)
        for (index_t turn = first_column; turn < edge; turn += CPU_TEAM) {
            const index_t column = turn + member;
            $body
        }
#if CPU_TEAM > 1
    const index_t column = edge + member;
    if (column < column_end)
        for (index_t row = first_row; row < row_end; row++) $body
#endif
}

#endif
