// Small matrices in local memory. A group holds MATRICES of them, each with a team of TEAM
// work-items that share out its columns. The matrices are interleaved element by element, so
// neighbouring work-items touch neighbouring words: a CPU, whose teams have one member, gets a
// matrix in each vector lane.

#include "linalg_scalar.cl"

#define MATRICES $matrices
#define TEAM $team
#define CAPACITY $capacity

#define TEAM_KERNEL kernel __attribute__((reqd_work_group_size(MATRICES * TEAM, 1, 1))) void

// The last group's spare teams repeat the last matrix, to reach every barrier, and store nothing.
#define JOIN_TEAM(count, row_length)                                     \
    local T tiles[CAPACITY * MATRICES];                                  \
    const int id = get_local_id(0), pitch = row_length;                  \
    const int slot = MATRICES == 1 ? 0 : TEAM == 1 ? id : id % MATRICES; \
    const int member = TEAM == 1 ? 0 : id / MATRICES;                    \
    const long wanted = get_group_id(0) * MATRICES + slot;               \
    const long matrix = min(wanted, count - 1);                          \
    const bool is_spare = wanted >= count;

#define TILE(row, column) tiles[((row) * pitch + (column)) * MATRICES + slot]
#define SHARE(index, begin, end) for (int index = (begin) + member; index < (end); index += TEAM)

#if TEAM == 1
#define MEET()
#else
#define MEET() barrier(CLK_LOCAL_MEM_FENCE)
#endif

// A stack of matrices with any strides, as parameters, and an element of this team's matrix.
#define STACK(x) global T *x, long x##_offset, long x##_batch, long x##_row, long x##_column
#define AT(x, row, column) \
    x[x##_offset + matrix * x##_batch + (row) * x##_row + (column) * x##_column]

// Copies a column of `x` into the tile. The loads of one round are in flight together.
#define LOAD_COLUMN(tile_column, x, column, rows)                                                 \
    for (int top = 0; top < rows; top += ROUND) {                                                 \
        T values[ROUND];                                                                          \
        UNROLL for (int i = 0; i < ROUND; i++) values[i] = AT(x, min(top + i, rows - 1), column); \
        UNROLL for (int i = 0; i < ROUND; i++)                                                    \
            if (top + i < rows) TILE(top + i, tile_column) = values[i];                           \
    }
#define ROUND (TEAM < 8 ? TEAM : TEAM < 64 ? 8 : 16)

// TILE(row, column) -= TILE(row, source) * factor, for the rows from `begin` to `end`. Loading
// before storing tells the compiler that the rows are independent.
#define SUBTRACT_COLUMN(column, source, factor, begin, end) {                                \
    int row = begin;                                                                         \
    for (; row + 4 <= end; row += 4) {                                                       \
        T values[4];                                                                         \
        UNROLL for (int i = 0; i < 4; i++)                                                   \
            values[i] = minus_product(TILE(row + i, column), TILE(row + i, source), factor); \
        UNROLL for (int i = 0; i < 4; i++) TILE(row + i, column) = values[i];                \
    }                                                                                        \
    for (; row < end; row++)                                                                 \
        TILE(row, column) = minus_product(TILE(row, column), TILE(row, source), factor);     \
}
