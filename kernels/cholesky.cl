// HEIGHT rows of U, where A = U^H U, once the rows above them have been subtracted from A.
//
// Each group takes a chunk of the columns beyond the diagonal block, and factors that block again
// for itself rather than wait for another launch:
//
//     [ diagonal block | chunk 0 | chunk 1 | ... ]
//
// A work-item holds one column in registers. Each step finishes the top element and moves the
// others up as it updates them, so that no register is chosen at run time.

#include "linalg_scalar.cl"

#define HEIGHT $height
#define CHUNK $chunk
#define STAGE 32

// `work` and `u` are stacks of matrices with `size` rows, each `pitch` elements long.
kernel __attribute__((reqd_work_group_size(HEIGHT + CHUNK, 1, 1)))
void cholesky(global const T *work, long size, long pitch, long start, global T *u,
              global int *flags, int flag) {
    // The top row of the diagonal block, from the diagonal on. Steps use the two in turn.
    local T tops[2][HEIGHT] __attribute__((aligned(16)));
    const int id = get_local_id(0), rows = min(size - start, (long)HEIGHT);
    const long column = start + id + (id < HEIGHT ? 0 : get_group_id(0) * CHUNK);
    const long corner = (get_group_id(1) * size + start) * pitch + column;
    const bool is_inside = column < size;
    const bool is_owner = is_inside && (id >= HEIGHT || !get_group_id(0));

    T elements[HEIGHT];
    UNROLL for (int row = 0; row < HEIGHT; row++)
        elements[row] = is_inside && row < rows ? work[corner + row * pitch] : from_real(0);

    // Each stage has fewer elements left to update than the one before.
    UNROLL for (int begin = 0; begin < HEIGHT; begin += STAGE)
        for (int step = begin; step < min(begin + STAGE, rows); step++) {
            local T *top = tops[step & 1];
            const T finished = elements[0];
            if (id < HEIGHT) top[(id - step) & (HEIGHT - 1)] = id < step ? from_real(0) : finished;
            barrier(CLK_LOCAL_MEM_FENCE);
            const R diagonal = real_part(top[0]), root = sqrt(diagonal);
            const T factor = id <= step ? from_real(0) : finished / diagonal;
            UNROLL for (int row = 1; row < HEIGHT; row++)
                if (row < HEIGHT - begin)
                    elements[row - 1] = minus_product(elements[row], conjugate(top[row]), factor);
            if (is_owner && id >= step)
                u[corner + step * pitch] = id == step ? from_real(root) : finished / root;
            if (diagonal <= 0 && !id) atomic_or(flags + flag, 1);
        }
}
