// Solves with a triangular block on the diagonal of `work`, for other columns of the same rows.
//
// A work-item takes one column. The lower triangle has ones for its diagonal. The upper triangle is
// a lower one too, when counted from its last row and column.

#include "linalg_scalar.cl"

#define BLOCK $block
#define GROUP $group
#define IS_UPPER $is_upper
// A GPU keeps the triangle in local memory and the unknowns in registers. For a CPU, that would
// gain little and take seconds to compile.
#define IS_GPU $is_gpu

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void substitute(global T *work, long size, long pitch, long start, int count, long first,
                long end) {
    const long origin = IS_UPPER ? start + count - 1 : start, direction = IS_UPPER ? -1 : 1;
    const long column = first + get_global_id(0), down = direction * pitch;
    global T *rows = work + (get_group_id(1) * size + origin) * pitch;
#if IS_GPU
    // Past `count`, the last row and column repeat. No unknown that is stored depends on them.
    local T triangle[BLOCK][BLOCK];
    _Pragma("unroll 8")
    for (int index = get_local_id(0); index < BLOCK * BLOCK; index += GROUP) {
        const int i = index / BLOCK, j = index % BLOCK;
        triangle[i][j] = rows[min(i, count - 1) * down + origin + min(j, count - 1) * direction];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (column >= end) return;

    T unknowns[BLOCK];
    UNROLL for (int i = 0; i < BLOCK; i++) unknowns[i] = rows[min(i, count - 1) * down + column];
    UNROLL for (int j = 0; j < BLOCK; j++) {
        if (IS_UPPER) unknowns[j] = over(unknowns[j], triangle[j][j]);
        if (j < count) rows[j * down + column] = unknowns[j];
        UNROLL for (int i = 0; i < BLOCK; i++)
            if (i > j) unknowns[i] = minus_product(unknowns[i], triangle[i][j], unknowns[j]);
    }
#else
    if (column >= end) return;
    for (int i = 0; i < count; i++) {
        global const T *line = rows + i * down + origin;
        T sum = rows[i * down + column];
        _Pragma("unroll 4")
        for (int j = 0; j < i; j++)
            sum = minus_product(sum, line[j * direction], rows[j * down + column]);
        rows[i * down + column] = IS_UPPER ? over(sum, line[i * direction]) : sum;
    }
#endif
}
