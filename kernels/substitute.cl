// Solves with a triangular block on the diagonal of `work`, for other columns of the same rows.
//
// A work-item keeps one column's unknowns in registers. The lower triangle has ones for its
// diagonal. The upper triangle is a lower one too, when counted from its last row and column.

#include "linalg_scalar.cl"

#define BLOCK $block
#define GROUP $group
#define IS_UPPER $is_upper
#define IS_STAGED $is_staged  // Whether the triangle goes through local memory.

// Past `count`, the last row and column repeat. No unknown that is stored depends on them.
#define IN_WORK(row, column) \
    rows[origin + direction * (min(row, count - 1) * pitch + min(column, count - 1))]

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void substitute(global T *work, long size, long pitch, long start, int count, long first, long end) {
    const long origin = IS_UPPER ? start + count - 1 : start, direction = IS_UPPER ? -1 : 1;
    global T *rows = work + (get_group_id(1) * size + origin) * pitch;
#if IS_STAGED
#define TRIANGLE(row, column) triangle[column][row]
    local T triangle[BLOCK][BLOCK];
    _Pragma("unroll 8")
    for (int index = get_local_id(0); index < BLOCK * BLOCK; index += GROUP) {
        const int row = index % BLOCK, column = index / BLOCK;
        TRIANGLE(row, column) = IN_WORK(row, column);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#else
#define TRIANGLE IN_WORK
#endif

    const long column = first + get_global_id(0);
    if (column >= end) return;
    T unknowns[BLOCK];
    UNROLL for (int i = 0; i < BLOCK; i++)
        unknowns[i] = rows[direction * min(i, count - 1) * pitch + column];
    UNROLL for (int i = 0; i < BLOCK; i++) {
        if (IS_UPPER) unknowns[i] = over(unknowns[i], TRIANGLE(i, i));
        if (i < count) rows[direction * i * pitch + column] = unknowns[i];
        UNROLL for (int later = 0; later < BLOCK; later++)
            if (later > i)
                unknowns[later] = minus_product(unknowns[later], TRIANGLE(later, i), unknowns[i]);
    }
}
