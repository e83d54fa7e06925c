// Solves with the upper triangle of each matrix in `work`, for the one column that follows it.
//
// A group takes a matrix, BLOCK rows at a time from the bottom. LANES work-items share each row's
// product with the unknowns found so far, and the first of them then finishes the row.

#include "linalg_scalar.cl"

#define GROUP $group
#define BLOCK 16
#define LANES (GROUP / BLOCK)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void substitute_vector(global const T *work, long size, long pitch, global T *solutions) {
    local T triangle[BLOCK][BLOCK + 1], shares[BLOCK][LANES + 1], found[BLOCK];
    const int line = get_local_id(0) / LANES, lane = get_local_id(0) % LANES;
    global const T *matrix = work + get_group_id(0) * size * pitch;
    global T *x = solutions + get_group_id(0) * size;

    for (long end = size; end > 0; end -= BLOCK) {
        const int count = min(end, (long)BLOCK);
        const long start = end - count;
        // Past `count`, the last row repeats, and is not stored.
        global const T *row = matrix + (start + min(line, count - 1)) * pitch;
        for (int j = lane; j < count; j += LANES) triangle[line][j] = row[start + j];
        T sum = lane ? from_real(0) : row[size];
        _Pragma("unroll 8")
        for (long j = end + lane; j < size; j += LANES) sum = minus_product(sum, row[j], x[j]);
        shares[line][lane] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!lane) UNROLL for (int other = 1; other < LANES; other++) sum += shares[line][other];

        _Pragma("unroll 1")
        for (int step = count - 1; step >= 0; step--) {
            if (!lane && line == step)
                x[start + step] = found[step] = over(sum, triangle[step][step]);
            barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
            if (!lane && line < step) sum = minus_product(sum, triangle[line][step], found[step]);
        }
    }
}
