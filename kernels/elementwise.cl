// Computes a fused expression at every point of a grid of rows and columns.
//
// The columns are the output's innermost axis, and the rows all the others. A transposed operand
// needs no staging: the host then picks a narrow work-group, whose patch of the grid uses all of
// every cache line that it touches in both directions.

#define LANES $lanes
#define PACKED $packed

kernel void elementwise($parameters) {
    $enter
#if PACKED || LANES == 1
    const index_t column = get_global_id(0) * LANES, lane_step = 1;
#else
    const index_t lane_step = get_local_size(0);
    const index_t column = get_group_id(0) * lane_step * LANES + get_local_id(0);
#endif
    const index_t row = get_global_id(1), column_end = $columns;
    if (column >= column_end || row >= $rows) return;
    $body
}
